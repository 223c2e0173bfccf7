//! A convolution's dimension numbers: `#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>`.

use super::MlirAttr;
use crate::stablehlo::syntax::{self, Cursor, join};

/// The roles of the dimensions of the input, the kernel and the output.
pub struct ConvDimensions(pub [Roles; 3]);

#[derive(Default)]
pub struct Roles {
    /// Batch and feature; for the kernel, input feature and output feature.
    pub named: [i64; 2],
    pub spatial: Vec<i64>,
}

const LETTERS: [[&str; 2]; 3] = [["b", "f"], ["i", "o"], ["b", "f"]];

impl ConvDimensions {
    pub fn parse(attr: &MlirAttr) -> Option<Self> {
        let mut cursor = Cursor::new(attr.as_text()?.strip_prefix("#stablehlo.conv<")?, 0);
        let mut read = |separator, letters: [&str; 2]| {
            cursor.expect(separator)?;
            let labels = syntax::split(cursor.group('[')?);
            let find = |label: &str| {
                labels
                    .iter()
                    .position(|other| *other == label)
                    .map(|index| index as i64)
            };
            let spatial = (0..)
                .map_while(|index: usize| find(&index.to_string()))
                .collect();
            Some(Roles {
                named: [find(letters[0])?, find(letters[1])?],
                spatial,
            })
        };
        Some(Self([
            read("", LETTERS[0])?,
            read("x", LETTERS[1])?,
            read("->", LETTERS[2])?,
        ]))
    }

    pub fn to_attr(&self) -> MlirAttr {
        let [input, kernel, output] = [0, 1, 2].map(|operand| {
            let Roles { named, spatial } = &self.0[operand];
            join((0..2 + spatial.len() as i64).map(|dimension| {
                let find = |list: &[i64]| list.iter().position(|&other| other == dimension);
                let letter = find(named).map(|index| LETTERS[operand][index].to_owned());
                letter
                    .or_else(|| find(spatial).map(|index| index.to_string()))
                    .unwrap_or_else(|| "?".to_owned())
            }))
        });
        MlirAttr::Raw(format!("#stablehlo.conv<[{input}]x[{kernel}]->[{output}]>"))
    }
}
