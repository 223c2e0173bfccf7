//! The arrays of a safetensors file, as regions of it.

use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::storage::Storage;
use super::{StoredArray, Tensor};
use crate::hlo::ElementType::{self, *};
use crate::support::error::{Error, Result, clip};

pub(super) fn is_one(file: &[u8]) -> bool {
    matches!(file, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub(super) fn parse(name: &str, file: &Storage) -> Result<Vec<(String, StoredArray)>> {
    const LENGTH_BYTES: usize = size_of::<u64>();
    let cut_short = || Error::input(format!("{name} is cut short"));
    let (table_bytes, table) = SafeTensors::read_metadata(file).map_err(|error| match error {
        SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer => {
            cut_short()
        }
        _ => Error::input(format!(
            "{name}: its safetensors header is malformed: {}",
            clip(&error.to_string(), 200)
        )),
    })?;
    let data = file
        .part(LENGTH_BYTES + table_bytes..file.len())
        .ok_or_else(cut_short)?;
    let read = |key: String| {
        let name = format!("{name}:{key}");
        let entry = table.info(&key).ok_or_else(cut_short)?;
        let bytes = data
            .part(entry.data_offsets.0..entry.data_offsets.1)
            .ok_or_else(cut_short)?;
        let tensor = array(entry, bytes).map_err(|error| error.context(&name))?;
        Ok((
            key,
            StoredArray {
                name,
                tensor,
                is_opaque: false,
            },
        ))
    };
    table.offset_keys().into_iter().map(read).collect()
}

fn array(entry: &TensorInfo, bytes: Storage) -> Result<Tensor> {
    let element = element_of(entry.dtype)
        .ok_or_else(|| Error::input(format!("its dtype `{}` cannot be read", entry.dtype)))?;
    if element != F4E2M1FN {
        return Tensor::from_storage(element, &entry.shape, bytes);
    }
    // Two elements share a byte, the first in the low half.
    super::require_size(element, &entry.shape, bytes.len() * 2)?;
    Tensor::build(element, &entry.shape, |out| {
        out.as_chunks_mut()
            .0
            .iter_mut()
            .zip(bytes.iter())
            .for_each(|(pair, byte)| *pair = [byte & 0xf, byte >> 4]);
        Ok(())
    })
}

fn element_of(dtype: Dtype) -> Option<ElementType> {
    match dtype {
        Dtype::BOOL => Some(Pred),
        Dtype::F4 => Some(F4E2M1FN),
        Dtype::F8_E4M3 => Some(F8E4M3FN),
        Dtype::F8_E8M0 => Some(F8E8M0FNU),
        _ => ElementType::from_name(
            &dtype
                .to_string()
                .replace('I', "S")
                .replace('_', "")
                .to_lowercase(),
        )
        .filter(|element| element.bit_width() >= 8),
    }
}
