//! The fields of a legacy kernel's descriptor, which a migrated call holds as typed attributes.

use super::attributes::{self, FfiAttributes, FfiValue};
use crate::hlo::ElementType;
use crate::hlo::numeric::little_endian;
use crate::support::error::{Error, Result};

/// A descriptor is a small struct. More than this is a mistake.
const LARGEST: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Descriptor {
    pub fields: Vec<Field>,
    /// With the padding at its end.
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Field {
    pub name: String,
    /// As HLO names it.
    element: String,
    /// Of an array.
    pub length: Option<usize>,
    offset: usize,
}

impl Field {
    pub fn element(&self) -> ElementType {
        ElementType::from_name(&self.element).unwrap_or(ElementType::U8)
    }

    fn size(&self) -> usize {
        self.element().byte_width() * self.length.unwrap_or(1)
    }

    fn end(&self) -> usize {
        self.offset + self.size()
    }

    /// `of_type` is like `f32` or `s64[3]`.
    fn new(name: &str, of_type: &str, offset: usize) -> Result<Self> {
        use ElementType::*;
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name == "opaque" {
            return Err(Error::input(format!("a field cannot be called {name:?}"))
                .with_help("use a letter, then letters, digits and `_`; `opaque` is taken"));
        }
        let read = || {
            let (element, length) = match of_type.split_once('[') {
                Some((element, rest)) => (element, Some(rest.strip_suffix(']')?.parse().ok()?)),
                None => (of_type, None),
            };
            let is_known = match ElementType::from_name(element)? {
                Pred => length.is_none(),
                known => [S8, S16, S32, S64, U8, U16, U32, U64, F32, F64].contains(&known),
            };
            let fits = offset <= LARGEST && (1..=LARGEST).contains(&length.unwrap_or(1));
            (is_known && fits).then(|| Self {
                name: name.to_owned(),
                element: element.to_owned(),
                length,
                offset,
            })
        };
        read().ok_or_else(|| {
            Error::input(format!(
                "the field `{name}` cannot have the type {of_type:?}"
            ))
            .with_help(
                "the types are pred, s8 to s64, u8 to u64, f32, f64, and arrays such as s64[3]",
            )
        })
    }
}

impl Descriptor {
    /// Lays out names and types as a C compiler does, or without padding.
    pub fn lay_out(fields: &[(String, String)], is_packed: bool) -> Result<Self> {
        let mut descriptor = Self::default();
        let mut widest = 1;
        for (name, of_type) in fields {
            let mut field = Field::new(name, of_type, descriptor.size)?;
            let alignment = if is_packed {
                1
            } else {
                field.element().byte_width()
            };
            field.offset = field.offset.next_multiple_of(alignment);
            widest = widest.max(alignment);
            descriptor.size = field.end();
            descriptor.fields.push(field);
        }
        descriptor.size = descriptor.size.next_multiple_of(widest);
        Ok(descriptor)
    }

    /// As a call records it, and `cpp/from_typed.h` reads it: the size, then for each field
    /// `name:offset:size`.
    pub fn record(&self) -> String {
        let field = |field: &Field| format!(" {}:{}:{}", field.name, field.offset, field.size());
        self.size.to_string() + &self.fields.iter().map(field).collect::<String>()
    }

    /// Takes the recorded fields out of a call's attributes, and gives the bytes that they pack to.
    pub fn take(record: &str, attributes: &mut FfiAttributes) -> Option<(Self, Vec<u8>)> {
        let mut words = record.split(' ');
        let size = words
            .next()?
            .parse()
            .ok()
            .filter(|&size| size <= 16 * LARGEST)?;
        let mut bytes = vec![0; size];
        let mut fields = Vec::new();
        for word in words {
            let [name, offset, size] = word.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (element, length, items) = match attributes.remove(name)? {
                FfiValue::Scalar(element, bits) => (element, String::new(), vec![bits]),
                FfiValue::Array(element, items) => (element, format!("[{}]", items.len()), items),
                _ => return None,
            };
            let of_type = format!("{}{length}", element.name());
            let field = Field::new(name, &of_type, offset.parse().ok()?).ok()?;
            let width = element.byte_width();
            let room = bytes.get_mut(field.offset..field.end());
            let room = room.filter(|room| size.parse() == Ok(room.len()))?;
            for (slot, bits) in room.chunks_mut(width).zip(items) {
                slot.copy_from_slice(&bits.to_le_bytes()[..width]);
            }
            fields.push(field);
        }
        Some((Self { fields, size }, bytes))
    }

    /// The same fields in a descriptor of `size` bytes. Python's `struct` leaves the last padding
    /// out, and C does not.
    pub fn sized(&self, size: usize, kernel: &str) -> Result<Self> {
        let end = self.fields.last().map_or(0, Field::end);
        if !(end..=self.size).contains(&size) {
            return Err(Error::input(format!(
                "the descriptor of `{kernel}` has {size} bytes, and the manifest's fields take {}",
                self.size
            ))
            .with_help("correct `descriptor`; for a struct without padding, add `packed: true`"));
        }
        Ok(Self {
            size,
            ..self.clone()
        })
    }

    /// An entry of an MLIR dictionary for each field of `bytes`, which has [`Descriptor::size`].
    pub fn entries(&self, bytes: &[u8]) -> Vec<String> {
        let entry = |field: &Field| {
            let element = field.element();
            let stored = bytes[field.offset..field.end()].chunks(element.byte_width());
            let items: Vec<u64> = stored.map(little_endian).collect();
            let value = match field.length {
                Some(_) => attributes::spell_array(element, &items),
                None => attributes::spell_scalar(element, items[0]),
            };
            format!("{} = {value}", field.name)
        };
        self.fields.iter().map(entry).collect()
    }
}

#[test]
fn fields_lie_where_c_puts_them_and_pack_back_to_the_same_bytes() {
    let fields = [
        ("flag", "pred"),
        ("scale", "f64"),
        ("tiny", "f32"),
        ("dims", "s16[3]"),
    ];
    let fields = fields.map(|(name, of_type)| (name.to_owned(), of_type.to_owned()));
    let descriptor = Descriptor::lay_out(&fields, false).unwrap();
    assert_eq!(
        descriptor.record(),
        "32 flag:0:1 scale:8:8 tiny:16:4 dims:20:6"
    );
    assert_eq!(Descriptor::lay_out(&fields, true).unwrap().size, 19);

    let mut bytes = vec![0; 32];
    bytes[0] = 1;
    bytes[8..16].copy_from_slice(&f64::NAN.to_le_bytes());
    bytes[16..20].copy_from_slice(&1e-30_f32.to_le_bytes());
    bytes[20..22].copy_from_slice(&(-2_i16).to_le_bytes());
    let text = format!("{{{}}}", descriptor.entries(&bytes).join(", "));
    let mut read = attributes::parse(text.as_bytes()).unwrap();
    let taken = Descriptor::take(&descriptor.record(), &mut read);
    assert_eq!(taken, Some((descriptor, bytes)));
}
