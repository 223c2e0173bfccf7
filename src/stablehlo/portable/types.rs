//! Decodes `vhlo` and builtin types into StableHLO's.

use super::bytes::Reader;
use super::damaged;
use super::tables::{TableEntry, Tables};
use crate::stablehlo::syntax::join;
use crate::stablehlo::tree::{TensorType, Type, element_type, float_text};
use crate::support::error::Result;

/// The `vhlo` types without parameters, by their code.
const SCALARS: [(u64, &str); 32] = [
    (0, "i1"),
    (2, "bf16"),
    (3, "f16"),
    (4, "f32"),
    (5, "f64"),
    (6, "f8E4M3FN"),
    (7, "f8E5M2"),
    (9, "index"),
    (10, "i4"),
    (11, "i8"),
    (12, "i16"),
    (13, "i32"),
    (14, "i64"),
    (15, "ui4"),
    (16, "ui8"),
    (17, "ui16"),
    (18, "ui32"),
    (19, "ui64"),
    (26, "!shape.witness"),
    (27, "f8E4M3FNUZ"),
    (28, "f8E5M2FNUZ"),
    (29, "f8E4M3B11FNUZ"),
    (31, "i2"),
    (32, "ui2"),
    (33, "none"),
    (34, "tf32"),
    (35, "f8E4M3"),
    (36, "f8E3M4"),
    (37, "f4E2M1FN"),
    (38, "f6E2M3FN"),
    (39, "f6E3M2FN"),
    (40, "f8E8M0FNU"),
];

/// The builtin types from code 21 on.
const SMALL_FLOATS: [&str; 12] = [
    "tf32",
    "f8E5M2",
    "f8E4M3",
    "f8E4M3FN",
    "f8E5M2FNUZ",
    "f8E4M3FNUZ",
    "f8E4M3B11FNUZ",
    "f8E3M4",
    "f4E2M1FN",
    "f6E2M3FN",
    "f6E3M2FN",
    "f8E8M0FNU",
];

impl Tables<'_> {
    pub fn read_type(&self, reader: &mut Reader) -> Result<Type> {
        self.ty(reader.index()?)
    }

    pub fn ty(&self, index: usize) -> Result<Type> {
        let (dialect, mut data) = match self.type_entry(index)? {
            TableEntry::Encoded { dialect, data } => (dialect, data),
            TableEntry::Text(text) => {
                return crate::stablehlo::check_nesting(text).map(|()| Type::parse(text));
            }
        };
        let code = data.varint()?;
        let data = &mut data;
        let types = |data: &mut Reader| data.list(|data| self.read_type(data));
        let other = |text: &str| Type::Other(text.to_owned());
        self.nested(|| {
            Ok(match (dialect, code) {
                ("builtin", 0) => {
                    let packed = data.varint()?;
                    Type::Other(format!(
                        "{}i{}",
                        ["", "s", "u", ""][packed as usize & 3],
                        packed >> 2
                    ))
                }
                ("builtin", 1) => other("index"),
                ("builtin", 3..=6) => other(["bf16", "f16", "f32", "f64"][code as usize - 3]),
                ("builtin", 21..=32) => other(SMALL_FLOATS[code as usize - 21]),
                ("builtin", 12) => other("none"),
                ("builtin", 2) | ("vhlo", 8) => Type::Function(types(data)?, types(data)?),
                ("builtin", 9) | ("vhlo", 1) => {
                    Type::Other(format!("complex<{}>", self.read_type(data)?))
                }
                ("builtin", 13) | ("vhlo", 20) => Type::Tensor(self.tensor(data)?),
                ("builtin", 14) | ("vhlo", 21) => {
                    let bounds = self
                        .read_attr(data)?
                        .as_ints()
                        .ok_or_else(|| damaged("a tensor's encoding is unknown"))?;
                    Type::Tensor(TensorType {
                        bounds,
                        ..self.tensor(data)?
                    })
                }
                ("builtin", 15) | ("vhlo", 23) => Type::Tuple(types(data)?),
                ("builtin", 18) | ("vhlo", 25) => {
                    Type::Other(format!("tensor<*x{}>", self.read_type(data)?))
                }
                ("vhlo", 22) => Type::Token,
                ("vhlo", 24 | 30) => Type::Other(self.quantized(data, code == 30)?),
                ("vhlo", 41) => Type::Other(
                    self.tensor(data)?
                        .to_string()
                        .replacen("tensor", "memref", 1),
                ),
                ("vhlo", 42) => Type::Other(format!("!stablehlo.future<{}>", join(types(data)?))),
                _ => match SCALARS
                    .iter()
                    .find(|&&(known, _)| (dialect, code) == ("vhlo", known))
                {
                    Some((_, name)) => other(name),
                    None => {
                        return Err(damaged(format_args!(
                            "type {code} of the dialect `{dialect}` is unknown"
                        )));
                    }
                },
            })
        })
    }

    fn tensor(&self, data: &mut Reader) -> Result<TensorType> {
        let dims = data.list(Reader::signed)?;
        if dims.len() > crate::stablehlo::DEEPEST_NESTING {
            return Err(damaged("a tensor has too many dimensions"));
        }
        Ok(TensorType::new(dims, &self.read_type(data)?.to_string()))
    }

    fn quantized(&self, data: &mut Reader, per_axis: bool) -> Result<String> {
        let signed = data.varint()? & 1 == 1;
        let storage = element_type(&self.read_type(data)?.to_string())
            .map_or(0, |element| element.bit_width());
        let expressed = self.read_type(data)?;
        let pair = |(scale, zero): (f64, i64)| format!("{}:{zero}", float_text(scale, "f64"));
        let (min, max, parameters) = if per_axis {
            let axis = data.varint()?;
            let min = data.signed()?;
            let max = data.signed()?;
            let scales = data.list(Reader::double)?;
            let zeros = data.list(Reader::signed)?;
            (
                min,
                max,
                format!(
                    ":{axis}, {{{}}}",
                    join(scales.into_iter().zip(zeros).map(pair))
                ),
            )
        } else {
            let parameters = pair((data.double()?, data.signed()?));
            (data.signed()?, data.signed()?, format!(", {parameters}"))
        };
        Ok(format!(
            "!quant.uniform<{}{storage}<{min}:{max}>:{expressed}{parameters}>",
            if signed { 'i' } else { 'u' }
        ))
    }
}
