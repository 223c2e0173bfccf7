//! Carries over metadata, shardings, layouts, aliases and frontend attributes.

use super::{Exporter, Site};
use crate::hlo::{
    CompId, FrontendAttributes, Instruction, Metadata, Opcode, Shape, Sharding, ShardingKind,
    StackFrames,
};
use crate::stablehlo::convert::shapes::MEMORY_KINDS;
use crate::stablehlo::tree::{Loc, Location, MlirAttr, MlirAttrs, Op, Span};
use crate::support::error::Result;

impl<'m> Exporter<'m> {
    pub(super) fn location(&mut self, instruction: &'m Instruction) -> Loc {
        let metadata = instruction.metadata()?;
        if let Some(&known) = self.locations.get(metadata) {
            return known;
        }
        let mut location = span(metadata, &self.module.header.stack_frames)
            .and_then(|span| self.out.add_location(Location::File(span)));
        for (name, suffix) in [(&metadata.op_name, ""), (&metadata.op_type, ":")] {
            if !name.is_empty() {
                location = self
                    .out
                    .add_location(Location::Name(format!("{name}{suffix}"), location));
            }
        }
        self.locations.insert(metadata, location);
        location
    }

    pub(super) fn annotate(&mut self, site: &mut Site<'m>) -> Result<()> {
        let instruction = site.instruction;
        let location = self.location(site.instruction);
        let offset = instruction.opcode_span().map(|span| span.start);
        site.ops
            .iter_mut()
            .for_each(|op| (op.location, op.offset) = (location, offset));
        let Some(op) = site
            .ops
            .iter_mut()
            .rfind(|op| op.kind() != "get_tuple_element")
        else {
            return Ok(());
        };
        if op.name.starts_with("sdy.") {
            return Ok(());
        }
        set_frontend_attributes(&mut op.attrs, instruction.frontend_attributes());
        if !self.meshes.is_empty() {
            if let Some(shardings) = self.shardy_attr_of(instruction)
                && op.results.len() == instruction.shape.leaves().len()
            {
                op.attrs.set("sdy.sharding", shardings);
            }
            return Ok(());
        }
        let Some(sharding) = instruction.sharding() else {
            return Ok(());
        };
        match (&sharding.kind, op.results.len()) {
            // An op has a result for each leaf, unless it was one half of a pair.
            (ShardingKind::Tuple(leaves), count)
                if leaves.len() != count && instruction.opcode != Opcode::CustomCall =>
            {
                Ok(())
            }
            (ShardingKind::Tuple(leaves), 1) if instruction.opcode != Opcode::CustomCall => {
                set_sharding(&mut op.attrs, leaves.first())
            }
            _ => set_sharding(&mut op.attrs, Some(sharding)),
        }
    }

    pub(super) fn annotate_function(&self, id: CompId, function: &mut Op) -> Result<()> {
        let computation = &self.module[id];
        let is_entry = id == self.module.entry_id();
        let mut arguments = Vec::new();
        for parameter in computation
            .parameters()
            .into_iter()
            .map(|id| &computation[id])
        {
            for (leaf, shape) in parameter.shape.leaves().into_iter().enumerate() {
                let mut attrs = MlirAttrs::default();
                self.shard(
                    &mut attrs,
                    parameter
                        .sharding()
                        .and_then(|sharding| sharding.leaf(leaf)),
                    shape,
                )?;
                set_frontend_attributes(&mut attrs, parameter.frontend_attributes());
                if parameter.parameter_replication().get(leaf) == Some(&true) {
                    attrs.set("mhlo.is_same_data_across_replicas", MlirAttr::Bool(true));
                }
                arguments.push(attrs);
            }
        }
        let root = &computation[computation.root()];
        let mut results = vec![MlirAttrs::default(); root.shape.leaves().len()];
        if is_entry {
            for (leaf, (attrs, shape)) in results.iter_mut().zip(root.shape.leaves()).enumerate() {
                self.shard(
                    attrs,
                    root.sharding().and_then(|sharding| sharding.leaf(leaf)),
                    shape,
                )?;
            }
            self.annotate_entry(&mut arguments, &mut results);
        }
        for (name, list) in [("arg_attrs", arguments), ("res_attrs", results)] {
            function.attrs.set(
                name,
                MlirAttr::List(list.into_iter().map(MlirAttr::Dict).collect()),
            );
        }
        Ok(())
    }

    /// For an argument or a result.
    fn shard(
        &self,
        attrs: &mut MlirAttrs,
        sharding: Option<&Sharding>,
        shape: &Shape,
    ) -> Result<()> {
        if self.meshes.is_empty() {
            return set_sharding(attrs, sharding);
        }
        self.shardy_attr(sharding, shape)
            .into_iter()
            .for_each(|sharding| attrs.set("sdy.sharding", sharding));
        Ok(())
    }

    fn annotate_entry(&self, arguments: &mut [MlirAttrs], results: &mut [MlirAttrs]) {
        let signature = self.module.entry_signature();
        let header = &self.module.header;
        let parameters = Shape::tuple(signature.parameters);
        arguments
            .iter_mut()
            .zip(parameters.leaves())
            .for_each(|(attrs, shape)| set_layout(attrs, shape));
        results
            .iter_mut()
            .zip(signature.result.leaves())
            .for_each(|(attrs, shape)| set_layout(attrs, shape));
        let mut mark = |parameter: i64, index: &[i64], name, value| {
            let leaf = parameters.leaves_before(&[&[parameter], index].concat());
            arguments
                .get_mut(leaf)
                .into_iter()
                .for_each(|attrs| attrs.set(name, MlirAttr::clone(&value)));
        };
        for alias in &header.aliases {
            let output = signature.result.leaves_before(&alias.output_index);
            mark(
                alias.parameter,
                &alias.parameter_index,
                "tf.aliasing_output",
                MlirAttr::int32(output as i64),
            );
        }
        header.donors.iter().for_each(|(parameter, index)| {
            mark(*parameter, index, "jax.buffer_donor", MlirAttr::Bool(true))
        });
    }

    pub(super) fn annotate_module(&mut self) -> Result<()> {
        let header = &self.module.header;
        let attrs = &mut self.out.attrs;
        attrs.set("sym_name", MlirAttr::string(&self.module.name));
        // Text from XLA's converter leaves the count to the shardings.
        let shardings = self.module.instructions().filter_map(Instruction::sharding);
        let devices = match header.num_partitions {
            1 => shardings
                .filter_map(Sharding::device_count)
                .fold(1, i64::max),
            stated => stated,
        };
        attrs.set("mhlo.num_partitions", MlirAttr::int32(devices));
        attrs.set("mhlo.num_replicas", MlirAttr::int32(header.replica_count));
        set_frontend_attributes(attrs, Some(&header.frontend_attributes));
        Ok(())
    }
}

fn span(metadata: &Metadata, frames: &StackFrames) -> Option<Span> {
    let (file, line) = frames.source_of(metadata)?;
    let row = |id: i32| usize::try_from(id).ok()?.checked_sub(1);
    let frame = |id| frames.frames.get(row(id)?);
    // The line may be that of an outer frame, and the columns must be the same frame's.
    let in_table = std::iter::successors(frame(metadata.stack_frame_id), |inner| {
        frame(inner.parent_id)
    })
    .take(frames.frames.len())
    .filter_map(|frame| frames.locations.get(row(frame.location_id)?))
    .find(|at| {
        let name = row(at.file_name_id).and_then(|row| frames.file_names.get(row));
        at.line == line && name.is_some_and(|name| name == file)
    });
    let [line, column, end_line, end_column] = match in_table {
        Some(at) if metadata.source_file != file => {
            [line, at.column, at.end_line.max(line), at.end_column]
        }
        _ => [
            line,
            metadata.source_column,
            metadata.source_end_line.max(line),
            metadata.source_end_column,
        ],
    }
    .map(|number| number.max(0) as u32);
    // XLA's converter points into the text that it was given, which is gone.
    (file != "-").then(|| Span {
        file: file.to_owned(),
        line,
        column,
        end_line,
        end_column,
    })
}

/// Older plugins ignore a sharding over a mesh, so only tilings are written.
fn set_sharding(attrs: &mut MlirAttrs, sharding: Option<&Sharding>) -> Result<()> {
    if let Some(sharding) = sharding {
        attrs.set(
            "mhlo.sharding",
            MlirAttr::string(sharding.to_explicit()?.to_string()),
        );
    }
    Ok(())
}

fn set_frontend_attributes(attrs: &mut MlirAttrs, frontend: Option<&FrontendAttributes>) {
    let entries = frontend
        .into_iter()
        .flatten()
        .filter(|(name, _)| !name.starts_with("composite."));
    let entries: MlirAttrs = entries
        .map(|(name, value)| (name.as_str(), MlirAttr::string(value)))
        .collect();
    if !entries.0.is_empty() {
        attrs.set("mhlo.frontend_attributes", MlirAttr::Dict(entries));
    }
}

fn set_layout(attrs: &mut MlirAttrs, shape: &Shape) {
    let Some(mut layout) = shape.layout().cloned() else {
        return;
    };
    if let Some((kind, _)) = MEMORY_KINDS
        .iter()
        .find(|&&(_, space)| space == layout.memory_space)
    {
        attrs.set("mhlo.memory_kind", MlirAttr::string(kind));
        layout.memory_space = 0;
    }
    if !(layout.is_row_major() && layout.is_plain()) {
        attrs.set("mhlo.layout_mode", MlirAttr::string(layout.to_string()));
    }
}
