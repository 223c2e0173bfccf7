//! Decodes `vhlo` and builtin attributes into StableHLO's.

use super::bytes::Reader;
use super::damaged;
use super::tables::{TableEntry, Tables};
use crate::hlo::numeric::FloatFormat;
use crate::stablehlo::tree::{Dense, MlirAttr, MlirAttrs, TensorType, Type, element_type, wrap};
use crate::support::error::Result;

/// The `vhlo` enums: the attribute's code, StableHLO's name for it, and its cases by value.
const ENUMS: [(u64, &str, &[&str]); 8] = [
    (
        3,
        "comparison_direction",
        &["EQ", "NE", "GE", "GT", "LE", "LT"],
    ),
    (
        4,
        "comparison_type",
        &[
            "NOTYPE",
            "FLOAT",
            "TOTALORDER",
            "SIGNED",
            "UNSIGNED",
            "WEAKORDER",
        ],
    ),
    (7, "fft_type", &["FFT", "IFFT", "RFFT", "IRFFT"]),
    (11, "precision", &["DEFAULT", "HIGH", "HIGHEST"]),
    (12, "rng_algorithm", &["DEFAULT", "THREE_FRY", "PHILOX"]),
    (13, "rng_distribution", &["", "UNIFORM", "NORMAL"]),
    (
        16,
        "transpose",
        &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"],
    ),
    (
        19,
        "result_accuracy_mode",
        &["DEFAULT", "HIGHEST", "TOLERANCE"],
    ),
];

impl Tables<'_> {
    pub fn read_attr(&self, reader: &mut Reader) -> Result<MlirAttr> {
        self.attr(reader.index()?)
    }

    pub fn read_text(&self, reader: &mut Reader) -> Result<String> {
        match self.read_attr(reader)? {
            MlirAttr::String(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            _ => Err(damaged("a name is not a string")),
        }
    }

    pub fn attr(&self, index: usize) -> Result<MlirAttr> {
        let (dialect, mut data) = match self.attr_entry(index)? {
            TableEntry::Encoded { dialect, data } => (dialect, data),
            TableEntry::Text(text) => {
                return crate::stablehlo::check_nesting(text).map(|()| MlirAttr::parse(text));
            }
        };
        let code = data.varint()?;
        let data = &mut data;
        self.nested(|| {
            Ok(match (dialect, code) {
                ("builtin", 0) | ("vhlo", 1) => {
                    MlirAttr::List(data.list(|data| self.read_attr(data))?)
                }
                ("builtin", 1) | ("vhlo", 6) => MlirAttr::Dict(MlirAttrs(
                    data.list(|data| Ok((self.read_text(data)?, self.read_attr(data)?)))?,
                )),
                ("builtin", 2 | 3) | ("vhlo", 14) => MlirAttr::string(self.string(data)?),
                ("builtin", 4) => MlirAttr::Symbol(self.read_text(data)?),
                ("builtin", 6) | ("vhlo", 17) => MlirAttr::Type(self.read_type(data)?),
                ("builtin", 7) => MlirAttr::Unit,
                ("builtin", 8 | 9) | ("vhlo", 8 | 9) => self.scalar(data)?,
                ("builtin", 17) => self.array(data)?,
                ("builtin", 18) | ("vhlo", 15) => MlirAttr::Dense(self.dense(data)?),
                ("vhlo", _) => self.vhlo_attr(code, data)?,
                ("sdy", _) => MlirAttr::Raw(self.sdy_attr(code, data)?),
                _ => return Err(unknown(dialect, code)),
            })
        })
    }

    fn vhlo_attr(&self, code: u64, data: &mut Reader) -> Result<MlirAttr> {
        let numbers = |data: &mut Reader| {
            data.list(Reader::signed)
                .map(|values| MlirAttr::numbers(&values))
        };
        let number = |data: &mut Reader| data.signed().map(MlirAttr::number);
        let double = |data: &mut Reader| {
            data.double()
                .map(|value| MlirAttr::Float(value, String::new()))
        };
        Ok(match code {
            2 => MlirAttr::Bool(data.varint()? != 0),
            5 => MlirAttr::int32(data.varint()? as i64),
            10 => MlirAttr::record(
                "output_operand_alias",
                [
                    ("output_tuple_indices", numbers(data)?),
                    ("operand_index", number(data)?),
                    ("operand_tuple_indices", numbers(data)?),
                ],
            ),
            18 => numbers(data)?,
            20 => {
                let atol = double(data)?;
                let rtol = double(data)?;
                let ulps = number(data)?;
                let mode = self.read_attr(data)?;
                let mode = MlirAttr::Raw(format!(
                    "#stablehlo.result_accuracy_mode<{}>",
                    mode.as_text().unwrap_or_default()
                ));
                MlirAttr::record(
                    "result_accuracy",
                    [
                        ("atol", atol),
                        ("rtol", rtol),
                        ("ulps", ulps),
                        ("mode", mode),
                    ],
                )
            }
            21 => MlirAttr::Raw(format!("({}){}", data.signed()?, data.signed()?)),
            22 => {
                let name = ("name", self.read_attr(data)?);
                let part = if data.varint()? != 0 {
                    Some(("sub_axis_info", self.read_attr(data)?))
                } else {
                    None
                };
                MlirAttr::record("axis_ref", [name].into_iter().chain(part))
            }
            23 => {
                let mesh = super::upgrade::symbol(self.read_attr(data)?);
                MlirAttr::record(
                    "replica_group_mesh_axes",
                    [("mesh", mesh), ("axes", self.read_attr(data)?)],
                )
            }
            24 => MlirAttr::record(
                "mesh_axis",
                [("name", self.read_attr(data)?), ("size", number(data)?)],
            ),
            25 => {
                let axes = ("axes", self.read_attr(data)?);
                let ids = data.optional()?.map(|index| self.attr(index)).transpose()?;
                MlirAttr::record(
                    "mesh",
                    [axes].into_iter().chain(ids.map(|ids| ("device_ids", ids))),
                )
            }
            _ => {
                let (_, kind, cases) = ENUMS
                    .iter()
                    .find(|(known, ..)| *known == code)
                    .ok_or_else(|| unknown("vhlo", code))?;
                MlirAttr::case(
                    kind,
                    cases
                        .get(data.index()?)
                        .ok_or_else(|| damaged(format_args!("a {kind} is unknown")))?,
                )
            }
        })
    }

    fn scalar(&self, data: &mut Reader) -> Result<MlirAttr> {
        let name = self.read_type(data)?.to_string();
        let element = element_type(name.trim_start_matches('s'));
        let element =
            element.ok_or_else(|| damaged(format_args!("a number has the type {name}")))?;
        let bits = data.bits(element.bit_width())?;
        Ok(match FloatFormat::of(element) {
            Some(format) => MlirAttr::Float(format.decode(bits), name),
            None if name == "i1" => MlirAttr::Bool(bits != 0),
            None => MlirAttr::Int(wrap(bits as i64, element), name),
        })
    }

    fn array(&self, data: &mut Reader) -> Result<MlirAttr> {
        let element = self.read_type(data)?.to_string();
        let size = data.varint()?;
        let dense = Dense {
            ty: TensorType::new([size as i64], &element),
            data: data.blob()?.into_bytes().to_vec(),
        };
        let values = dense
            .ints()
            .ok_or_else(|| damaged(format_args!("an array has the type {element}")))?;
        Ok(MlirAttr::Array(element, values))
    }

    fn dense(&self, data: &mut Reader) -> Result<Dense> {
        let ty = self.read_type(data)?;
        let blob = data.blob()?.into_bytes();
        let misfit = || damaged(format_args!("a constant does not fit its type {ty}"));
        let Type::Tensor(tensor) = &ty else {
            return Err(misfit());
        };
        let (count, element) = tensor
            .element_count()
            .zip(element_type(&tensor.element))
            .ok_or_else(misfit)?;
        let data = match blob {
            [0 | 0xff] if tensor.element == "i1" => vec![blob[0] & 1],
            _ if tensor.element == "i1" && blob.len() == count.div_ceil(8) => (0..count)
                .map(|index| blob[index / 8] >> (index % 8) & 1)
                .collect(),
            _ => blob.to_vec(),
        };
        let fits = [
            Some(element.byte_width()),
            count.checked_mul(element.byte_width()),
        ]
        .contains(&Some(data.len()));
        if fits {
            Ok(Dense {
                ty: tensor.clone(),
                data,
            })
        } else {
            Err(misfit())
        }
    }
}

pub fn unknown(dialect: &str, code: u64) -> crate::support::error::Error {
    damaged(format_args!(
        "attribute {code} of the dialect `{dialect}` is unknown"
    ))
}
