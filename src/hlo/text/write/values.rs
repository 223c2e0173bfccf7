//! The values of attributes.

use std::fmt::{self, Display, Write};

use super::{Printer, literal};
use crate::hlo::quoting::{Quoted, dictionary_length};
use crate::hlo::*;

const BRACES: [&str; 3] = ["{", ",", "}"];
const SPACED: [&str; 3] = ["{", ", ", "}"];

impl Printer<'_> {
    pub(super) fn value(
        &mut self,
        computation: &Computation,
        attr: Attr,
        value: &Value,
    ) -> fmt::Result {
        let out = &mut self.out;
        let options = self.options;
        match value {
            Value::Bool(value) => write!(out, "{value}"),
            Value::Int(value) => write!(out, "{value}"),
            Value::Float(value) => literal::write_f32(out, value.0 as f32),
            Value::Text(text) => write!(out, "{}", Quoted(text.as_bytes())),
            Value::Bytes(bytes) if attr == Attr::BackendConfig => self.dictionary_or_string(bytes),
            Value::Bytes(bytes) => write!(out, "{}", Quoted(bytes)),
            Value::Bools(values) => write!(out, "{{{}}}", Joined(values, ",")),
            Value::Ints(values) => write!(out, "{{{}}}", Joined(values, ",")),
            Value::IntLists(lists) => self.list(BRACES, lists, |printer, list| {
                write!(printer.out, "{{{}}}", Joined(list, ","))
            }),
            Value::Pairs(pairs) => self.list(BRACES, pairs, |printer, (from, to)| {
                write!(printer.out, "{{{from},{to}}}")
            }),
            Value::Computation(id) => self.list(["", "", ""], [*id], Self::callee),
            Value::Computations(ids) => self.list(SPACED, ids.iter().copied(), Self::callee),
            Value::Instructions(ids) => self.list(SPACED, ids, |printer, &id| {
                printer.instruction_name(computation, id);
                Ok(())
            }),
            Value::Shape(shape) => write!(out, "{shape:#}"),
            Value::Constraints(shapes) => write!(out, "{{{:#}}}", Joined(&shapes.0, ", ")),
            Value::Literal(value) => literal::write_shaped(out, value, options.most_elements),
            Value::Window(window) => self.window(window),
            Value::Padding(padding) => {
                let has_interior = padding.iter().any(|dimension| dimension.interior != 0);
                self.list(
                    ["", "x", ""],
                    padding,
                    |printer,
                     PaddingDimension {
                         low,
                         high,
                         interior,
                     }| match has_interior {
                        true => write!(printer.out, "{low}_{high}_{interior}"),
                        false => write!(printer.out, "{low}_{high}"),
                    },
                )
            }
            Value::Slice(slice) => {
                let has_stride = slice.iter().any(|dimension| dimension.stride != 1);
                self.list(
                    SPACED,
                    slice,
                    |printer,
                     SliceDimension {
                         start,
                         limit,
                         stride,
                     }| match has_stride {
                        true => write!(printer.out, "[{start}:{limit}:{stride}]"),
                        false => write!(printer.out, "[{start}:{limit}]"),
                    },
                )
            }
            Value::Aliases(aliases) => self.list(SPACED, aliases, |printer, alias| {
                let output = Joined(&alias.output_index, ",");
                let index = Joined(&alias.operand_index, ",");
                write!(
                    printer.out,
                    "{{{output}}}: ({}, {{{index}}})",
                    alias.operand
                )
            }),
            Value::Precisions(precisions) => write!(out, "{{{}}}", Joined(precisions, ",")),
            Value::Unknown(unknown) => self.list(SPACED, unknown, |printer, each| {
                write!(printer.out, "{}={}", each.name, each.value)
            }),
            Value::Opaque(fields) => self.list(SPACED, fields, |printer, field| {
                printer.out.write_str(&field.name)
            }),
            Value::Direction(value) => out.write_str(value.name()),
            Value::ComparisonType(value) => out.write_str(value.name()),
            Value::FusionKind(value) => out.write_str(value.name()),
            Value::ShuffleMode(value) => out.write_str(value.name()),
            Value::FftType(value) => out.write_str(value.name()),
            Value::Distribution(value) => out.write_str(value.name()),
            Value::RngAlgorithm(value) => out.write_str(value.name()),
            Value::Transpose(value) => out.write_str(value.name()),
            Value::PaddingType(value) => out.write_str(value.name()),
            Value::ConvolutionKind(value) => out.write_str(value.name()),
            Value::CallSchedule(value) => out.write_str(value.name()),
            Value::ApiVersion(value) => out.write_str(value.name()),
            Value::DotAlgorithm(value) => out.write_str(value.name()),
            Value::DimLabels(labels) => write!(out, "{labels}"),
            Value::ReplicaGroups(groups) => write!(out, "{groups}"),
            Value::Accuracy(accuracy) => match **accuracy {
                ResultAccuracy::Default => out.write_str("{mode=default}"),
                ResultAccuracy::Highest => out.write_str("{mode=highest}"),
                ResultAccuracy::Tolerance { atol, rtol, ulps } => {
                    write!(
                        out,
                        "{{tolerance={{atol={:?},rtol={:?},ulps={ulps}}}}}",
                        atol.0, rtol.0
                    )
                }
            },
            Value::Domain(domain) => {
                write!(
                    out,
                    "{{kind=\"sharding\", entry={:#}, exit={:#}}}",
                    domain.entry, domain.exit
                )
            }
            Value::Sparsity(sides) => self.sides(sides, |out, side| {
                write!(
                    out,
                    "sparsity={}x{} dimension={} stride={}",
                    side.non_zero, side.block_size, side.dimension, side.stride
                )?;
                if side.index_operand == 0 {
                    Ok(())
                } else {
                    write!(out, " idx={}", side.index_operand)
                }
            }),
            Value::BlockScaling(sides) => self.sides(sides, |out, side| {
                write!(out, "scale_idx={}", side.scale_operand)?;
                [
                    ("zero_idx", side.zero_operand.as_slice()),
                    ("strides", &side.strides),
                    ("steps", &side.steps),
                    ("block_sizes", &side.block_sizes),
                ]
                .into_iter()
                .filter(|(_, values)| !values.is_empty())
                .try_for_each(|(name, values)| write!(out, " {name}={}", Joined(values, "x")))
            }),
            Value::Sharding(sharding) if options.metadata => write!(out, "{sharding:#}"),
            Value::Sharding(sharding) => write!(out, "{sharding}"),
            Value::Frontend(attributes) => self.frontend_attributes(attributes),
            Value::Metadata(metadata) => write!(out, "{metadata}"),
            Value::Statistics(statistics) => {
                write!(out, "{{visualizing_index={}", statistics.shown)?;
                statistics.values.iter().try_for_each(|(name, value)| {
                    write!(out, ",{}={:?}", names::legal(name), value.0)
                })?;
                out.write_char('}')
            }
            Value::Origin(origin) => self.origin(origin),
        }
    }

    fn callee(&mut self, id: CompId) -> fmt::Result {
        self.computation_name(id);
        Ok(())
    }

    pub(super) fn unknown_attributes(&mut self, unknown: &[UnknownAttribute]) -> fmt::Result {
        unknown
            .iter()
            .try_for_each(|each| write!(self.out, ", {}={}", each.name, each.value))
    }

    /// Of a module or a computation.
    pub(super) fn backend_config(&mut self, config: &[u8]) -> fmt::Result {
        if config.is_empty() {
            return Ok(());
        }
        self.out += ", backend_config=";
        self.dictionary_or_string(config)
    }

    fn dictionary_or_string(&mut self, bytes: &[u8]) -> fmt::Result {
        match str::from_utf8(bytes) {
            Ok(text)
                if dictionary_length(bytes) == Some(bytes.len())
                    && !text.contains(['\0', '\r']) =>
            {
                self.out.write_str(text)
            }
            _ => write!(self.out, "{}", Quoted(bytes)),
        }
    }

    pub(super) fn frontend_attributes(&mut self, attributes: &FrontendAttributes) -> fmt::Result {
        self.list(BRACES, attributes, |printer, (key, value)| {
            let is_word = key
                .starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
                && key
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
            if is_word {
                write!(printer.out, "{key}=")?
            } else {
                write!(printer.out, "{}=", Quoted(key.as_bytes()))?
            }
            printer.dictionary_or_string(value.as_bytes())
        })
    }

    fn window(&mut self, window: &[WindowDimension]) -> fmt::Result {
        type Spell = fn(&WindowDimension) -> String;
        let fields: [(&str, Spell); 6] = [
            ("size", |dimension| dimension.size.to_string()),
            (" stride", |dimension| dimension.stride.to_string()),
            (" pad", |dimension| {
                format!("{}_{}", dimension.padding_low, dimension.padding_high)
            }),
            (" lhs_dilate", |dimension| {
                dimension.base_dilation.to_string()
            }),
            (" rhs_dilate", |dimension| {
                dimension.window_dilation.to_string()
            }),
            (" rhs_reversal", |dimension| {
                u8::from(dimension.reversed).to_string()
            }),
        ];
        self.out.push('{');
        for (name, spell) in fields {
            let (values, usual): (Vec<_>, _) = (
                window.iter().map(spell).collect(),
                spell(&WindowDimension::of_size(1)),
            );
            if values.iter().any(|value| name == "size" || *value != usual) {
                write!(self.out, "{name}={}", values.join("x"))?;
            }
        }
        self.out.write_char('}')
    }

    fn sides<T>(
        &mut self,
        sides: &Sides<T>,
        write: impl Fn(&mut String, &T) -> fmt::Result,
    ) -> fmt::Result {
        let present = [("lhs", &sides.lhs), ("rhs", &sides.rhs)]
            .into_iter()
            .filter_map(|(name, side)| Some((name, side.as_ref()?)));
        self.list(["{", " ", "}"], present, |printer, (name, side)| {
            write!(printer.out, "{name}={{")?;
            write(&mut printer.out, side)?;
            printer.out.write_char('}')
        })
    }

    fn origin(&mut self, origin: &Origin) -> fmt::Result {
        self.out.push('{');
        if origin.is_synthetic_call {
            self.out += "[synthetic_call]"
        } else {
            self.origin_tree(&origin.leaves, 0)?
        }
        if let Some(hierarchy) = &origin.call_hierarchy {
            write!(self.out, ",[{}]", Quoted(hierarchy.as_bytes()))?;
        }
        self.out.write_char('}')
    }

    /// Leaves whose indices agree up to `depth`. A gap among them is an empty tuple.
    fn origin_tree(&mut self, leaves: &[(Vec<i64>, OriginalArray)], depth: usize) -> fmt::Result {
        if let Some((_, array)) = leaves.iter().find(|(index, _)| index.len() <= depth) {
            return write!(self.out, "{array}");
        }
        let mut next = 0;
        self.list(
            ["(", ", ", ")"],
            leaves.chunk_by(|(a, _), (b, _)| a[depth] == b[depth]),
            |printer, child| {
                let position = child[0].0[depth];
                (next..position).for_each(|_| printer.out += "(), ");
                next = position + 1;
                printer.origin_tree(child, depth + 1)
            },
        )
    }
}

impl Display for OriginalArray {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (Quoted(self.instruction.as_bytes()), &self.index[..]) {
            (Quoted([]), []) => out.write_str("{}"),
            (name, []) => write!(out, "{{{name}}}"),
            (name, index) => write!(out, "{{{name} {{{}}}}}", Joined(index, ",")),
        }
    }
}

impl Display for DimLabels {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A proto may claim any dimension.
        const WIDEST: i64 = 1024;
        let part = |letters: [(i64, char); 2], spatial: &[i64]| -> String {
            let labels: Vec<_> = letters
                .into_iter()
                .chain(spatial.iter().copied().zip('0'..='9'))
                .collect();
            let last = labels
                .iter()
                .map(|&(place, _)| place)
                .max()
                .unwrap_or(0)
                .min(WIDEST);
            (0..=last)
                .map(|place| {
                    labels
                        .iter()
                        .find(|label| label.0 == place)
                        .map_or('?', |label| label.1)
                })
                .collect()
        };
        let input = part(
            [(self.input_batch, 'b'), (self.input_feature, 'f')],
            &self.input_spatial,
        );
        let kernel = part(
            [
                (self.kernel_input_feature, 'i'),
                (self.kernel_output_feature, 'o'),
            ],
            &self.kernel_spatial,
        );
        let output = part(
            [(self.output_batch, 'b'), (self.output_feature, 'f')],
            &self.output_spatial,
        );
        write!(out, "{input}_{kernel}->{output}")
    }
}

impl Display for Metadata {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        out.write_char('{')?;
        let mut field = |name: &str, is_set: bool, value: &dyn Display| match is_set {
            true => write!(
                out,
                "{}{name}={value}",
                std::mem::replace(&mut separator, " ")
            ),
            false => Ok(()),
        };
        for (name, text) in [
            ("op_type", &self.op_type),
            ("op_name", &self.op_name),
            ("source_file", &self.source_file),
        ] {
            field(name, !text.is_empty(), &Quoted(text.as_bytes()))?;
        }
        for (name, number) in [
            ("source_line", self.source_line),
            ("source_end_line", self.source_end_line),
            ("source_column", self.source_column),
            ("source_end_column", self.source_end_column),
        ] {
            field(name, number != 0, &number)?;
        }
        field(
            "profile_type",
            !self.profile_types.is_empty(),
            &format_args!("{{{}}}", Joined(&self.profile_types, ",")),
        )?;
        for (name, text) in [
            ("deduplicated_name", &self.deduplicated_name),
            ("scheduling_name", &self.scheduling_name),
        ] {
            field(name, !text.is_empty(), &Quoted(text.as_bytes()))?;
        }
        field(
            "stack_frame_id",
            self.stack_frame_id != 0,
            &self.stack_frame_id,
        )?;
        field(
            "metadata_payload",
            self.payload.is_some(),
            &Quoted(self.payload.as_deref().unwrap_or_default()),
        )?;
        self.unknown
            .iter()
            .try_for_each(|unknown| field(&unknown.name, true, &unknown.value))?;
        out.write_char('}')
    }
}
