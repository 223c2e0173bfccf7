//! Reads safetensors files: a length, a JSON table of arrays, and their bytes.

use serde::Deserialize;

use super::storage::Storage;
use super::{StoredArray, Tensor};
use crate::hlo::ElementType::{self, *};
use crate::support::error::{Error, Result, clip};

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (usize, usize),
}

pub(super) fn is_one(file: &[u8]) -> bool {
    matches!(file, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub(super) fn parse(name: &str, file: &Storage) -> Result<Vec<(String, StoredArray)>> {
    let cut_short = || Error::input(format!("{name} is cut short"));
    let length = u32::from_le_bytes(*file.first_chunk().ok_or_else(cut_short)?) as usize;
    let table = file.get(8..8 + length).ok_or_else(cut_short)?;
    let data = file.part(8 + length..file.len()).ok_or_else(cut_short)?;
    let malformed = |error: serde_json::Error| {
        Error::input(format!("{name}: its safetensors header is malformed: {}", clip(&error.to_string(), 200)))
    };
    let table: serde_json::Map<String, serde_json::Value> = serde_json::from_slice(table).map_err(malformed)?;
    let read = |(key, entry): (String, serde_json::Value)| {
        let entry: Entry = serde_json::from_value(entry).map_err(malformed)?;
        let name = format!("{name}:{key}");
        let bytes = data.part(entry.data_offsets.0..entry.data_offsets.1).ok_or_else(cut_short)?;
        let tensor = array(&entry, bytes).map_err(|error| error.context(&name))?;
        Ok((key, StoredArray { name, tensor, is_opaque: false }))
    };
    table.into_iter().filter(|(key, _)| key != "__metadata__").map(read).collect()
}

fn array(entry: &Entry, bytes: Storage) -> Result<Tensor> {
    let element = element_of(&entry.dtype)
        .ok_or_else(|| Error::input(format!("its dtype `{}` cannot be read", clip(&entry.dtype, 40))))?;
    if element != F4E2M1FN {
        return Tensor::from_storage(element, &entry.shape, bytes);
    }
    // Two elements share a byte, the first in the low half.
    super::require_size(element, &entry.shape, bytes.len() * 2)?;
    Tensor::build(element, &entry.shape, |out| {
        out.as_chunks_mut().0.iter_mut().zip(bytes.iter()).for_each(|(pair, byte)| *pair = [byte & 0xf, byte >> 4]);
        Ok(())
    })
}

fn element_of(dtype: &str) -> Option<ElementType> {
    match dtype {
        "BOOL" => Some(Pred),
        "F4" => Some(F4E2M1FN),
        "F8_E4M3" => Some(F8E4M3FN),
        "F8_E8M0" => Some(F8E8M0FNU),
        _ => ElementType::from_name(&dtype.replace('I', "S").replace('_', "").to_lowercase())
            .filter(|element| element.bit_width() >= 8),
    }
}
