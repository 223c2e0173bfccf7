//! Carries over locations, shardings, layouts, aliases and frontend attributes.

use super::{ImportedResults, Importer, Scope};
use crate::hlo::{
    self, Alias, AliasKind, CompId, FrontendAttributes, Instruction, Layout, Metadata, Opcode,
    Shape, Sharding, ShardingKind, attr,
};
use crate::stablehlo::convert::shapes::MEMORY_KINDS;
use crate::stablehlo::tree::{Loc, Location, MlirAttr, MlirAttrs, Op};
use crate::support::error::Result;

impl<'m> Importer<'m> {
    /// JAX writes `"op_type:"("op_name"(callsite("function"(file) at ...)))`, each part optional.
    /// Of the stack, the user's own frame is kept.
    fn metadata(&self, location: Loc) -> Metadata {
        /// Far more than Python's frames, and few enough for locations that share their parts.
        const MOST_PARTS: usize = 4096;
        let mut metadata = Metadata::default();
        let mut frame = None;
        let mut pending = vec![(location, false)];
        for _ in 0..MOST_PARTS {
            let Some((location, in_stack)) = pending.pop() else {
                break;
            };
            match location.map(|index| &self.module.locations[index as usize]) {
                None => {}
                Some(Location::Name(name, child)) => {
                    match name.strip_suffix(':') {
                        Some(op_type) if metadata.op_type.is_empty() => {
                            metadata.op_type = op_type.to_owned()
                        }
                        _ if metadata.op_name.is_empty() && !in_stack => {
                            metadata.op_name = name.clone()
                        }
                        _ => {}
                    }
                    pending.push((*child, in_stack));
                }
                Some(Location::CallSite { callee, caller }) => {
                    pending.extend([(*caller, true), (*callee, true)])
                }
                Some(Location::Fused(parts)) => {
                    pending.push((parts.iter().copied().flatten().next(), in_stack))
                }
                Some(Location::File(span)) if hlo::is_users_file(&span.file) => {
                    frame = Some(span);
                    break;
                }
                Some(Location::File(span)) => frame = frame.or(Some(span)),
            }
        }
        if let Some(span) = frame {
            metadata.source_file = span.file.clone();
            (metadata.source_line, metadata.source_end_line) =
                (span.line as i32, span.end_line as i32);
            (metadata.source_column, metadata.source_end_column) =
                (span.column as i32, span.end_column as i32);
        }
        metadata
    }

    pub(super) fn name_parameter(&self, parameter: &mut Instruction, number: usize, location: Loc) {
        let metadata = self.metadata(location);
        parameter.set_name(&if metadata.op_name.is_empty() {
            format!("Arg_{number}")
        } else {
            metadata.op_name.clone()
        });
        parameter.set(attr::METADATA, metadata);
    }

    /// Annotates the instructions from number `first_new` on, which were made for `op`.
    pub(super) fn annotate(
        &self,
        op: &Op,
        made: &ImportedResults,
        first_new: usize,
        scope: &mut Scope,
    ) -> Result<()> {
        let metadata = self.metadata(op.location);
        let new = scope.computation.ids()[first_new..].to_vec();
        new.iter()
            .for_each(|&id| scope.computation[id].set(attr::METADATA, metadata.clone()));
        let (sharding, results) = match made {
            ImportedResults::Packed(id) => {
                (self.sharding(op, &op.attrs)?, std::slice::from_ref(id))
            }
            ImportedResults::Each(ids) => (
                self.sharding(op, &op.attrs)?,
                &ids[..op.results.len().min(ids.len())],
            ),
        };
        for (index, &id) in results
            .iter()
            .enumerate()
            .filter(|(_, id)| new.contains(id))
        {
            let own = if results.len() == 1 {
                sharding.as_ref()
            } else {
                sharding.as_ref().and_then(|all| all.leaf(index))
            };
            own.into_iter()
                .for_each(|own| scope.computation[id].set(attr::SHARDING, own.clone()));
        }
        // An op's frontend attributes belong on what does its work, not on the parts taken out of
        // that.
        let is_work = |&&id: &&hlo::InstrId| {
            op.kind() == "get_tuple_element"
                || scope.computation[id].opcode != Opcode::GetTupleElement
        };
        if let Some(&last) = new.iter().rev().find(is_work) {
            add_frontend_attributes(&mut scope.computation[last], &op.attrs);
        }
        Ok(())
    }

    pub(super) fn annotate_function(&mut self, function: &Op, id: CompId) -> Result<()> {
        let body = function.region(0)?;
        for (index, parameter) in self.out[id].parameters().into_iter().enumerate() {
            let Some(attrs) = function.attrs_of("arg_attrs", index) else {
                continue;
            };
            let sharding = self.sharding(function, attrs)?;
            let parameter = &mut self.out[id][parameter];
            sharding
                .into_iter()
                .for_each(|sharding| parameter.set(attr::SHARDING, sharding));
            add_frontend_attributes(parameter, attrs);
            if attrs.flag("mhlo.is_same_data_across_replicas") {
                parameter.set(
                    attr::PARAMETER_REPLICATION,
                    vec![true; parameter.shape.leaves().len()],
                );
            }
        }
        let of_result = |index| {
            function
                .attrs_of("res_attrs", index)
                .map_or(Ok(None), |attrs| self.sharding(function, attrs))
        };
        let shardings = (0..body.returned().len())
            .map(of_result)
            .collect::<Result<Vec<_>>>()?;
        if shardings.iter().any(Option::is_some) {
            shard_results(&mut self.out[id], shardings);
        }
        Ok(())
    }

    pub(super) fn annotate_entry(&mut self, entry: &Op) -> Result<()> {
        let mut signature = self.out.entry().signature();
        let attrs = &self.module.attrs;
        let result_count = entry.region(0)?.returned().len();
        let laid_out = |list, index, shape: &Shape| match entry.attrs_of(list, index) {
            Some(attrs) => with_layout(shape, attrs)
                .ok_or_else(|| entry.error("has a malformed `mhlo.layout_mode`")),
            None => Ok(shape.with_default_layout()),
        };
        let all = |list, shapes: &[Shape]| -> Result<Vec<Shape>> {
            shapes
                .iter()
                .enumerate()
                .map(|(index, shape)| laid_out(list, index, shape))
                .collect()
        };
        signature.parameters = all("arg_attrs", &signature.parameters)?;
        signature.result = match result_count {
            1 => laid_out("res_attrs", 0, &signature.result)?,
            _ => Shape::tuple(all("res_attrs", signature.result.tuple_elements())?),
        };
        let header = &mut self.out.header;
        for (parameter, attrs) in (0..)
            .zip(entry.attrs.items("arg_attrs"))
            .filter_map(|(at, attrs)| Some((at, attrs.fields()?)))
        {
            if let Some(output) = attrs.int("tf.aliasing_output") {
                let output_index = if result_count == 1 {
                    Vec::new()
                } else {
                    vec![output]
                };
                header.aliases.push(Alias {
                    output_index,
                    parameter,
                    parameter_index: Vec::new(),
                    kind: AliasKind::May,
                });
            } else if attrs.flag("jax.buffer_donor") {
                header.donors.push((parameter, Vec::new()));
            }
        }
        header.num_partitions = attrs.int("mhlo.num_partitions").unwrap_or(1);
        header.replica_count = attrs.int("mhlo.num_replicas").unwrap_or(1);
        header.frontend_attributes = frontend_attributes(attrs);
        if header.num_partitions > 1 {
            // What has no sharding is left to the partitioner, as JAX leaves it.
            let is_free = |list, index| {
                entry
                    .attrs_of(list, index)
                    .is_none_or(|attrs| attrs.iter().all(|(name, _)| !name.ends_with(".sharding")))
            };
            let free = |list, count| {
                Some(Vec::from_iter((0..count).map(|index| is_free(list, index))))
                    .filter(|free| free.contains(&true))
            };
            header.allow_spmd_sharding_propagation_to_parameters =
                free("arg_attrs", signature.parameters.len()).unwrap_or_default();
            header.allow_spmd_sharding_propagation_to_output =
                free("res_attrs", result_count).unwrap_or_default();
        }
        header.entry_layout = Some(signature);
        Ok(())
    }
}

fn frontend_attributes(attrs: &MlirAttrs) -> FrontendAttributes {
    let text = |value: &MlirAttr| {
        value
            .as_text()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    attrs
        .fields("mhlo.frontend_attributes")
        .iter()
        .map(|(name, value)| (name.to_owned(), text(value)))
        .collect()
}

fn add_frontend_attributes(instruction: &mut Instruction, attrs: &MlirAttrs) {
    let mut all = instruction
        .frontend_attributes()
        .cloned()
        .unwrap_or_default();
    all.extend(frontend_attributes(attrs));
    instruction.set(attr::FRONTEND_ATTRIBUTES, all);
}

/// A result's sharding goes on a copy of it, since the value may have a sharding of its own.
fn shard_results(computation: &mut hlo::Computation, shardings: Vec<Option<Sharding>>) {
    let root = computation.root();
    if let [Some(only)] = &*shardings {
        let copy = Instruction::new(Opcode::Copy, computation[root].shape.clone(), [root]);
        let copy = computation.add(copy.with(attr::SHARDING, only.clone()));
        return computation.set_root(copy);
    }
    let leaves = computation[root]
        .shape
        .tuple_elements()
        .iter()
        .zip(shardings)
        .flat_map(|(shape, sharding)| {
            let sharding = sharding.unwrap_or(ShardingKind::Replicated.into());
            (0..shape.leaves().len()).filter_map(move |leaf| sharding.leaf(leaf).cloned())
        });
    let sharding = ShardingKind::Tuple(leaves.collect());
    computation[root].set(attr::SHARDING, sharding);
}

fn with_layout(shape: &Shape, attrs: &MlirAttrs) -> Option<Shape> {
    if !shape.is_array() {
        return Some(shape.with_default_layout());
    }
    let mut layout = match attrs.text("mhlo.layout_mode") {
        None | Some("default" | "auto") => Layout::row_major(shape.rank()),
        Some(layout) => hlo::text::parse_shape(&format!("{shape}{layout}"))
            .ok()?
            .layout()?
            .clone(),
    };
    let kind = MEMORY_KINDS
        .iter()
        .find(|(name, _)| attrs.text("mhlo.memory_kind") == Some(name));
    layout.memory_space = kind.map_or(layout.memory_space, |&(_, space)| space);
    Some(shape.with_layout(Some(layout)))
}
