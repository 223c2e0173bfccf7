//! Chooses the op for each instruction.

use super::{Exporter, Site, ty};
use crate::hlo::{
    self, CompId, ComparisonType, Computation, ElementType, Literal, Opcode, Shape, WindowDimension,
};
use crate::stablehlo::convert::attrs;
use crate::stablehlo::convert::counterparts::{Counterpart, region_attrs, window_attrs};
use crate::stablehlo::tree::{Dense, MlirAttr, MlirAttrs, TensorType, Type, ValueId};
use crate::support::error::Result;

/// Attributes that change a result and that no StableHLO op holds.
const REFUSED: [hlo::Attr; 4] = [
    hlo::Attr::SparsityConfig,
    hlo::Attr::BlockScalingConfig,
    hlo::Attr::PermuteSliceSizes,
    hlo::Attr::ConvolutionKind,
];

impl<'m> Exporter<'m> {
    /// Gives the leaves of its result. The start of an asynchronous pair does all the work and
    /// gives the end's result.
    pub(super) fn instruction(
        &mut self,
        site: &mut Site<'m>,
        computation: &'m Computation,
    ) -> Result<Vec<ValueId>> {
        let instruction = site.instruction;
        if instruction.opcode == Opcode::Unknown && instruction.opcode_name().contains('.') {
            return self.unknown_op(site);
        }
        if let Some(values) = self.shardy_op(site, computation)? {
            return Ok(values);
        }
        let unknown = instruction
            .unknown_attributes()
            .first()
            .map(|unknown| unknown.name.as_str());
        let newer = instruction
            .opaque_fields()
            .iter()
            .find(|field| field.unknown)
            .map(|field| field.name.as_str());
        if let Some(name) = REFUSED
            .into_iter()
            .find(|&attr| instruction.has(attr))
            .map(hlo::Attr::name)
            .or(unknown)
            .or(newer)
        {
            return Err(site.error(format_args!(
                "has `{name}`, which has no counterpart in StableHLO"
            )));
        }
        let shape = &instruction.shape;
        let all = site.operands.concat();
        let source = |index: usize| &computation[instruction.operands[index]];
        let part = |index: usize| shape.tuple_elements().get(index).unwrap_or(shape);
        match instruction.opcode {
            Opcode::Constant => self.constant(site, instruction.literal()),
            Opcode::GetTupleElement if source(0).opcode.is_in_flight() => {
                Err(site.error("looks inside an unfinished operation"))
            }
            Opcode::GetTupleElement => Ok(all),
            Opcode::Copy if instruction.sharding().is_some() && shape.is_array() => self.emit(
                site,
                "custom_call",
                all,
                [("call_target_name", MlirAttr::string("Sharding"))]
                    .into_iter()
                    .collect(),
                shape,
            ),
            Opcode::Tuple | Opcode::Copy | Opcode::CopyStart | Opcode::Domain => Ok(all),
            Opcode::AllGatherDone
            | Opcode::AllReduceDone
            | Opcode::CollectivePermuteDone
            | Opcode::CopyDone
            | Opcode::AsyncUpdate
            | Opcode::AsyncDone
            | Opcode::SendDone
            | Opcode::RecvDone => {
                let is_paired = source(0).opcode.is_in_flight() && instruction.operands.len() == 1;
                if is_paired {
                    Ok(all)
                } else {
                    Err(site.error("is not given just its start, which StableHLO needs"))
                }
            }
            Opcode::AllReduceStart => self.counterpart(site, Opcode::AllReduce, computation, shape),
            Opcode::AllGatherStart => {
                self.counterpart(site, Opcode::AllGather, computation, part(1))
            }
            Opcode::CollectivePermuteStart => {
                self.counterpart(site, Opcode::CollectivePermute, computation, part(1))
            }
            Opcode::Send => self.counterpart(site, Opcode::Send, computation, &Shape::token()),
            Opcode::Recv => self.counterpart(
                site,
                Opcode::Recv,
                computation,
                &Shape::tuple([part(0).clone(), Shape::token()]),
            ),
            Opcode::AsyncStart => self.call(site, part(1)),
            Opcode::Call | Opcode::Fusion => self.call(site, shape),
            Opcode::CustomCall => self.custom_call(site, computation),
            Opcode::RaggedAllToAll => self.ragged_all_to_all(site),
            Opcode::While => {
                let callees = [instruction.condition(), instruction.body()]
                    .into_iter()
                    .flatten();
                self.with_regions(
                    site,
                    "while",
                    all,
                    callees.map(|callee| (callee, None)).collect(),
                )
            }
            Opcode::Conditional => {
                let name = if source(0).shape.element_type() == ElementType::Pred {
                    "if"
                } else {
                    "case"
                };
                let branches = instruction
                    .branch_computations()
                    .iter()
                    .copied()
                    .zip(site.operands[1..].iter().cloned().map(Some));
                self.with_regions(site, name, site.operands[0].clone(), branches.collect())
            }
            Opcode::AddDependency => {
                let both = Shape::tuple([shape.clone(), source(1).shape.clone()]);
                let results = self.emit(
                    site,
                    "optimization_barrier",
                    all,
                    MlirAttrs::default(),
                    &both,
                )?;
                Ok(results[..shape.leaves().len()].to_vec())
            }
            Opcode::DotGeneral => self.counterpart(site, Opcode::Dot, computation, shape),
            Opcode::Bitcast => self.bitcast(site, &source(0).shape),
            Opcode::DynamicReshape => self.dynamic_reshape(site),
            Opcode::TopK if !instruction.largest() => self.bottom_k(site, &source(0).shape),
            Opcode::AllToAll if instruction.dimensions().is_empty() => {
                self.all_to_all_of_tuple(site)
            }
            opcode => self.counterpart(site, opcode, computation, shape),
        }
    }

    /// An op that came from MLIR, with its attributes as strings of MLIR's text.
    fn unknown_op(&mut self, site: &mut Site<'m>) -> Result<Vec<ValueId>> {
        let instruction = site.instruction;
        let attribute = |unknown: &'m hlo::UnknownAttribute| {
            let text = hlo::text::unescape(
                unknown
                    .value
                    .strip_prefix('"')?
                    .strip_suffix('"')?
                    .as_bytes(),
            )
            .ok()?;
            Some((
                unknown.name.as_str(),
                MlirAttr::Raw(String::from_utf8(text.into()).ok()?),
            ))
        };
        let attrs: Option<MlirAttrs> = instruction
            .unknown_attributes()
            .iter()
            .map(attribute)
            .collect();
        let attrs = attrs
            .ok_or_else(|| site.error("has an attribute that is not a string of MLIR's text"))?;
        let regions = instruction.callees().map(|callee| (callee, None)).collect();
        let results = self.with_regions(
            site,
            instruction.opcode_name(),
            site.operands.concat(),
            regions,
        )?;
        site.ops
            .last_mut()
            .into_iter()
            .for_each(|op| op.attrs = attrs.clone());
        Ok(results)
    }

    pub(super) fn counterpart_attrs(
        site: &Site,
        opcode: Opcode,
    ) -> Result<(&'static str, MlirAttrs)> {
        let counterpart = Counterpart::of_opcode(opcode)
            .ok_or_else(|| site.error("has no counterpart in StableHLO"))?;
        let attrs = attrs::from_hlo(counterpart, site.instruction);
        Ok((
            counterpart.op,
            attrs.map_err(|name| {
                site.error(format_args!(
                    "has a `{name}` with no counterpart in StableHLO"
                ))
            })?,
        ))
    }

    fn counterpart(
        &mut self,
        site: &mut Site<'m>,
        opcode: Opcode,
        computation: &Computation,
        shape: &Shape,
    ) -> Result<Vec<ValueId>> {
        let instruction = site.instruction;
        let mut operands = site.operands.concat();
        let (name, mut attrs) = Self::counterpart_attrs(site, opcode)?;
        let mut columns = |names: [&str; 3], rows: Vec<[i64; 3]>| {
            (0..3).for_each(|at| {
                attrs.set(
                    names[at],
                    MlirAttr::array(Vec::from_iter(rows.iter().map(|row| row[at]))),
                )
            });
        };
        match opcode {
            Opcode::Pad => {
                let rows = instruction
                    .padding()
                    .iter()
                    .map(|side| [side.low, side.high, side.interior]);
                columns(
                    ["edge_padding_low", "edge_padding_high", "interior_padding"],
                    rows.collect(),
                );
            }
            Opcode::Slice => {
                let rows = instruction
                    .slice()
                    .iter()
                    .map(|bound| [bound.start, bound.limit, bound.stride]);
                columns(
                    ["start_indices", "limit_indices", "strides"],
                    rows.collect(),
                );
            }
            // Older compilers take a comparison that names no type for an unsigned one.
            Opcode::Compare if instruction.comparison_type().is_none() => {
                let usual = ComparisonType::default_for(
                    computation[instruction.operands[0]].shape.element_type(),
                );
                attrs.set(
                    "compare_type",
                    MlirAttr::case("comparison_type", usual.name()),
                );
            }
            Opcode::Convolution | Opcode::ReduceWindow | Opcode::SelectAndScatter => {
                window(site, opcode, &mut attrs)?
            }
            Opcode::Scan => {
                let carries = instruction.num_carries().unwrap_or(0);
                for (name, count) in [
                    ("operandSegmentSizes", operands.len()),
                    ("resultSegmentSizes", shape.leaves().len()),
                ] {
                    attrs.set(
                        name,
                        MlirAttr::Array("i32".to_owned(), vec![count as i64 - carries, carries]),
                    );
                }
            }
            Opcode::CollectivePermute if operands.len() > shape.leaves().len() => {
                return Err(site.error("works in place, which has no counterpart in StableHLO"));
            }
            Opcode::CollectivePermute => {
                let each =
                    |(operand, leaf)| self.emit(site, name, vec![operand], attrs.clone(), leaf);
                return Ok(operands
                    .into_iter()
                    .zip(shape.leaves())
                    .map(each)
                    .collect::<Result<Vec<_>>>()?
                    .concat());
            }
            Opcode::Map => attrs.set(
                "dimensions",
                MlirAttr::array(Vec::from_iter(0..shape.rank() as i64)),
            ),
            Opcode::Rng => {
                let sizes = Dense::from_ints(
                    TensorType::new([shape.rank() as i64], "i64"),
                    shape.dimensions(),
                );
                operands.push(self.dense(site, sizes));
            }
            Opcode::AllToAll => {
                let count = self.fill_groups(site, &mut attrs);
                attrs.set(
                    "concat_dimension",
                    MlirAttr::int(instruction.dimensions()[0]),
                );
                attrs.set("split_count", MlirAttr::int(count));
            }
            Opcode::AllGather | Opcode::ReduceScatter => _ = self.fill_groups(site, &mut attrs),
            Opcode::Send | Opcode::Recv => {
                let to_or_from_host = if opcode == Opcode::Send { 2 } else { 3 };
                let kind = if instruction.is_host_transfer() {
                    to_or_from_host
                } else {
                    1
                };
                attrs.set(
                    "channel_handle",
                    attrs::channel(instruction.channel_id().unwrap_or(0), kind),
                );
            }
            _ => {}
        }
        if opcode.is_elementwise() && !matches!(opcode, Opcode::Convert | Opcode::Map) {
            self.unify_precision(site, computation, &mut operands)?;
        }
        let regions = region_attrs(opcode).filter_map(|attr| match instruction.value(attr)? {
            hlo::Value::Computation(callee) => Some(self.region(*callee, None, "stablehlo.return")),
            _ => None,
        });
        let regions: Vec<_> = regions.collect::<Result<_>>()?;
        let results = self.emit(site, name, operands, attrs, shape)?;
        site.ops
            .last_mut()
            .into_iter()
            .for_each(|op| op.regions = regions.clone());
        Ok(results)
    }

    /// Spells out the group of everyone, and gives the size of a group.
    pub(super) fn fill_groups(&self, site: &Site, attrs: &mut MlirAttrs) -> i64 {
        let listed = site
            .instruction
            .replica_groups()
            .and_then(|groups| groups.to_lists().ok()?.first().map(Vec::len));
        if let Some(size) = listed {
            return size as i64;
        }
        let header = &self.module.header;
        let instruction = site.instruction;
        let size = match (instruction.channel_id(), instruction.opcode) {
            (Some(_), Opcode::AllToAll) => header.num_partitions,
            _ if instruction.use_global_device_ids() => {
                header.replica_count.saturating_mul(header.num_partitions)
            }
            _ => header.replica_count,
        };
        let size = size.clamp(1, hlo::MOST_DEVICES);
        attrs.set(
            "replica_groups",
            attrs::write_groups(&[(0..size).collect()]),
        );
        size
    }

    fn with_regions(
        &mut self,
        site: &mut Site,
        name: &str,
        operands: Vec<ValueId>,
        callees: Vec<(CompId, Option<Vec<ValueId>>)>,
    ) -> Result<Vec<ValueId>> {
        let region = |(callee, captured): (CompId, Option<Vec<ValueId>>)| {
            self.region(callee, captured.as_deref(), "stablehlo.return")
        };
        let mut regions = callees.into_iter().map(region).collect::<Result<_>>()?;
        let results = self.emit(
            site,
            name,
            operands,
            MlirAttrs::default(),
            &site.instruction.shape,
        )?;
        site.ops
            .last_mut()
            .into_iter()
            .for_each(|op| op.regions = std::mem::take(&mut regions));
        Ok(results)
    }

    fn constant(&mut self, site: &mut Site, literal: Option<&Literal>) -> Result<Vec<ValueId>> {
        let Some(literal) = literal.filter(|literal| !literal.is_elided()) else {
            let help = "convert a module that has its constants: a proto, or a dump made with \
                        --xla_dump_large_constants";
            return Err(site
                .error("is elided: its values were printed as `{...}`")
                .with_help(help));
        };
        match (ty(site.instruction, literal.shape())?, literal.bytes()) {
            (Type::Tensor(ty), Some(bytes)) => {
                let stored = if literal.is_splat() {
                    &bytes[..literal.shape().element_type().byte_width()]
                } else {
                    bytes
                };
                Ok(vec![self.dense(
                    site,
                    Dense {
                        ty,
                        data: stored.to_vec(),
                    },
                )])
            }
            (Type::Token, _) => self.emit(
                site,
                "after_all",
                Vec::new(),
                MlirAttrs::default(),
                literal.shape(),
            ),
            _ => {
                let leaves = literal
                    .tuple_elements()
                    .iter()
                    .map(|element| self.constant(site, Some(element)));
                Ok(leaves.collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }

    fn dense(&mut self, site: &mut Site, dense: Dense) -> ValueId {
        let result = self.out.add_value(Type::Tensor(dense.ty.clone()));
        let mut op =
            crate::stablehlo::tree::Op::new("stablehlo.constant", Vec::new(), vec![result]);
        op.attrs.set("value", MlirAttr::Dense(dense));
        site.ops.push(op);
        result
    }
}

fn window(site: &Site, opcode: Opcode, attrs: &mut MlirAttrs) -> Result<()> {
    let window = site.instruction.window();
    let column = |field: fn(&WindowDimension) -> i64| Vec::from_iter(window.iter().map(field));
    let [sizes, base, dilation] = window_attrs(opcode);
    sizes
        .into_iter()
        .for_each(|name| attrs.set(name, MlirAttr::array(column(|axis| axis.size))));
    let reversal = (opcode == Opcode::Convolution).then_some("window_reversal");
    let optional = [
        (Some("window_strides"), "i64", column(|axis| axis.stride), 1),
        (base, "i64", column(|axis| axis.base_dilation), 1),
        (dilation, "i64", column(|axis| axis.window_dilation), 1),
        (reversal, "i1", column(|axis| axis.reversed.into()), 0),
    ];
    for (name, element, values, usual) in optional {
        if values.iter().any(|&value| value != usual) {
            let name =
                name.ok_or_else(|| site.error("has a window with no counterpart in StableHLO"))?;
            attrs.set(name, MlirAttr::Array(element.to_owned(), values));
        }
    }
    let padding: Vec<_> = window
        .iter()
        .flat_map(|axis| [axis.padding_low, axis.padding_high])
        .collect();
    if padding.iter().any(|&side| side != 0) {
        attrs.set("padding", MlirAttr::Dense(Dense::table(&padding, 2)));
    }
    Ok(())
}
