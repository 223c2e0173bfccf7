//! Decodes Shardy's attributes into their text, and lists its ops' properties.

use super::attrs::unknown;
use super::bytes::Reader;
use super::damaged;
use super::tables::{TableEntry, Tables};
use crate::stablehlo::syntax::{join, quote};
use crate::stablehlo::tree::MlirAttr;
use crate::support::error::Result;

/// An op's properties in the order they are stored; `?` marks one that may be absent.
/// `count` tells the layouts apart where Shardy has added one.
pub fn properties(op: &str, count: usize) -> Option<&'static str> {
    Some(match op {
        "mesh" => "mesh sym_name",
        "sharding_constraint" | "reshard" => "sharding",
        "manual_computation" => "in_shardings manual_axes out_shardings",
        "named_computation" => "in_shardings? name out_shardings?",
        "sharding_group" => "group_id",
        "constant" => "value",
        "data_flow_edge" => "sharding?",
        "propagation_barrier" => "allowed_direction",
        "all_gather" => "gathering_axes out_sharding",
        "all_slice" => "out_sharding slicing_axes",
        "all_to_all" => "out_sharding params",
        "collective_permute" => "out_sharding",
        "all_reduce" if count == 2 => "out_sharding reduction_axes",
        "all_reduce" => "out_sharding reduction_axes reduction_op?",
        "reduce_scatter" if count == 2 => "out_sharding reduce_scatter_axes",
        "reduce_scatter" => "out_sharding reduce_scatter_axes reduction_op?",
        "sharded_to_unreduced" | "replicated_to_unreduced" => "axes out_sharding",
        _ => return None,
    })
}

impl Tables<'_> {
    pub fn sdy_attr(&self, code: u64, data: &mut Reader) -> Result<String> {
        let (before, after) = match code {
            0 => ("#sdy<manual_axes", ">"),
            2 => ("#sdy.mesh", ""),
            6 | 15 | 17 => ("#sdy.sharding", ""),
            7 | 16 => ("#sdy.sharding_per_value", ""),
            10 => ("#sdy.op_sharding_rule", ""),
            11 => ("#sdy<axis_ref_list", ">"),
            12 => ("#sdy<list_of_axis_ref_lists", ">"),
            14 => ("#sdy<all_to_all_param_list", ">"),
            _ => return Err(unknown("sdy", code)),
        };
        Ok(format!("{before}{}{after}", self.stripped(code, data)?))
    }

    /// An attribute as it is written inside another.
    fn part(&self, index: usize) -> Result<String> {
        let TableEntry::Encoded {
            dialect: "sdy",
            mut data,
        } = self.attr_entry(index)?
        else {
            return Err(damaged("a sharding is malformed"));
        };
        self.nested(|| self.stripped(data.varint()?, &mut data))
    }

    fn parts(&self, data: &mut Reader) -> Result<String> {
        data.list(|data| self.part(data.index()?)).map(join)
    }

    fn stripped(&self, code: u64, data: &mut Reader) -> Result<String> {
        Ok(match code {
            0 => format!("{{{}}}", join(data.list(|data| self.read_attr(data))?)),
            1 => format!("{}={}", quote(self.string(data)?), data.signed()?),
            2 => match (self.parts(data)?, data.list(Reader::signed)?) {
                (axes, ids) if ids.is_empty() => format!("<[{axes}]>"),
                (axes, ids) => format!("<[{axes}], device_ids=[{}]>", join(ids)),
            },
            3 => format!("({}){}", data.signed()?, data.signed()?),
            4 => match (quote(self.string(data)?), data.optional()?) {
                (name, Some(part)) => format!("{name}:{}", self.part(part)?),
                (name, None) => name,
            },
            5 => {
                let axes = self.parts(data)?;
                let open = if data.byte()? != 0 {
                    ""
                } else {
                    [", ?", "?"][usize::from(axes.is_empty())]
                };
                format!(
                    "{{{axes}{open}}}{}",
                    data.optional()?
                        .map_or(String::new(), |priority| format!("p{priority}"))
                )
            }
            6 | 15 | 17 => self.sharding(code, data)?,
            7 | 16 => format!("<[{}]>", self.parts(data)?),
            8 => data.list(Reader::signed)?.into_iter().map(factor).collect(),
            9 | 12 | 14 => format!("[{}]", self.parts(data)?),
            10 => self.sharding_rule(data)?,
            11 => format!("{{{}}}", self.parts(data)?),
            13 => format!(
                "{{{}}}: {}->{}",
                self.parts(data)?,
                data.signed()?,
                data.signed()?
            ),
            _ => return Err(unknown("sdy", code)),
        })
    }

    fn sharding(&self, code: u64, data: &mut Reader) -> Result<String> {
        let mesh = match self.read_attr(data)? {
            MlirAttr::Raw(inline) => inline.replacen("#sdy.", "", 1),
            symbol => symbol.to_string(),
        };
        let mut text = format!("<{mesh}, [{}]", self.parts(data)?);
        let replicated = self.parts(data)?;
        if !replicated.is_empty() {
            text += &format!(", replicated={{{replicated}}}");
        }
        if code != 6 {
            let axes = self.parts(data)?;
            let reduction = if code == 17 {
                data.signed()? as usize
            } else {
                0
            };
            let reduction = ["", "max", "min"]
                .get(reduction)
                .ok_or_else(|| damaged("a reduction is unknown"))?;
            text += &format!(", unreduced={reduction}{{{axes}}}");
        }
        Ok(text + ">")
    }

    fn sharding_rule(&self, data: &mut Reader) -> Result<String> {
        let sizes = join(
            (0..)
                .zip(data.list(Reader::signed)?)
                .map(|(index, size)| format!("{}={size}", factor(index))),
        );
        let mut text = format!("<({})->({})", self.parts(data)?, self.parts(data)?);
        if !sizes.is_empty() {
            text += &format!(" {{{sizes}}}");
        }
        for kind in [
            "reduction",
            "need_replication",
            "permutation",
            "blocked_propagation",
        ] {
            let factors = data.list(Reader::signed)?;
            if !factors.is_empty() {
                text += &format!(" {kind}={{{}}}", join(factors.into_iter().map(factor)));
            }
        }
        Ok(text + if data.byte()? != 0 { ", custom>" } else { ">" })
    }
}

/// Factors are named `i` to `z`, then `z_1`, `z_2` and so on.
fn factor(index: i64) -> String {
    const LAST: i64 = (b'z' - b'i') as i64;
    if index > LAST {
        format!("z_{}", index - LAST)
    } else {
        char::from(b'i' + index.max(0) as u8).to_string()
    }
}
