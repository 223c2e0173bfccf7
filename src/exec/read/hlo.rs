//! Makes a [`Program`] of HLO, with what the rest of its dump adds.

use std::collections::HashSet;

use super::{
    Code, DumpOrigin, Program, ReadOptions, elided, entry, grid, names, siblings, whole_arrays,
};
use crate::backends::{Port, ProgramSignature};
use crate::formats;
use crate::hlo::{self, Instruction, Module, Opcode, verify};
use crate::source::{Format, Source};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

pub(super) fn read(source: Source, origin: &DumpOrigin, options: &ReadOptions) -> Result<Program> {
    if source.format()? != Format::HloProto {
        return from_module(formats::read_hlo(&source)?, source, origin, options);
    }
    let file = hlo::proto::decode_file(source.bytes()).map_err(|error| error.in_source(&source))?;
    let snapshot = file
        .arguments
        .iter()
        .map(Tensor::from_literal)
        .collect::<Result<Vec<_>>>()?
        .concat();
    Ok(Program {
        snapshot,
        ..from_module(file.module, source, origin, options)?
    })
}

pub(super) fn from_module(
    mut module: Module,
    source: Source,
    origin: &DumpOrigin,
    options: &ReadOptions,
) -> Result<Program> {
    let placed = |error: Error| error.in_source(&source);
    let stage = origin.as_ref().map(|&(_, stage)| stage).unwrap_or_default();
    let grid = grid::settle(&mut module, stage, options).map_err(placed)?;
    // An op that we do not know may be one that the compiler knows.
    let lenient = verify::Options {
        unknown_opcodes: true,
        ..Default::default()
    };
    Error::all(verify::verify_with(&module, lenient)).map_err(placed)?;
    module.remove_unreachable();
    if elided::first(&module).is_some()
        && let Err(reasons) = siblings::lend_constants(&mut module, &source, origin)
    {
        let around = source.path().and_then(formats::dump::DumpedModule::around);
        let is_captured = around.is_some_and(|(dump, _)| dump.is_captured());
        elided::fill(&mut module, options, &reasons, is_captured).map_err(placed)?;
    }

    entry::flatten(&mut module);
    let channels = module.instructions().filter_map(channel).collect();
    let parameters = parameters(&module);
    let results = results(&module);
    let mut signature = ProgramSignature {
        name: module.name.clone(),
        parameters,
        results,
        grid,
        channels,
    };
    if let Some(original) = origin.as_ref().and_then(|(dump, _)| dump.stablehlo()) {
        names::lend_names(original, &mut signature);
    }
    let given = options.dims_of(&signature.parameters, &[]);
    let is_bounded = !module
        .entry()
        .signature()
        .parameters
        .iter()
        .all(hlo::Shape::is_static);
    entry::fix_bounds(&mut module, &given, &mut signature.parameters).map_err(placed)?;
    if grid.is_per_partition {
        whole_arrays::adopt(&module, origin, &given, &mut signature);
    }
    Ok(Program {
        has_open_shapes: is_bounded || grid.is_per_partition,
        ..Program::new(source, Code::Hlo(Box::new(module)), signature)
    })
}

fn parameters(module: &Module) -> Vec<Port> {
    let entry = module.entry();
    let instructions: Vec<&Instruction> = entry
        .parameters()
        .into_iter()
        .map(|id| &entry[id])
        .collect();
    let mut ports: Vec<Port> = instructions
        .iter()
        .map(|each| Port::of_shape(each.name(), &each.shape))
        .collect();
    // JAX writes an argument's path as its op's name. Other producers write one name on all.
    let paths: Vec<Option<&str>> = instructions
        .iter()
        .map(|parameter| op_name(parameter))
        .collect();
    let mut seen = HashSet::new();
    if !paths.iter().flatten().all(|path| seen.insert(path)) {
        return ports;
    }
    for (port, path) in ports.iter_mut().zip(&paths) {
        port.jax_name = path.map(str::to_owned);
    }
    // Constants come first, and are the only arrays with no path.
    let leading = paths.iter().position(Option::is_some).unwrap_or(0);
    for port in &mut ports[..leading] {
        port.is_jax_constant = port.name.starts_with("Arg_") && !port.is_token();
    }
    ports
}

fn op_name(parameter: &Instruction) -> Option<&str> {
    let metadata = parameter.metadata()?;
    (!metadata.op_name.is_empty() && metadata.op_type.is_empty()).then_some(&metadata.op_name)
}

fn results(module: &Module) -> Vec<Port> {
    let entry = module.entry();
    let leaves = entry[entry.root()].shape.leaves().into_iter().enumerate();
    leaves
        .map(|(index, shape)| Port::of_shape(&format!("out{index}"), shape))
        .collect()
}

/// The name of the instruction's channel, if it starts a transfer with the host.
pub(in crate::exec) fn channel(instruction: &Instruction) -> Option<String> {
    match instruction.opcode {
        Opcode::Infeed | Opcode::Outfeed => Some(instruction.opcode.to_string()),
        Opcode::Recv | Opcode::Send if instruction.is_host_transfer() => Some(format!(
            "{}{}",
            instruction.opcode,
            instruction.channel_id().unwrap_or(0)
        )),
        _ => None,
    }
}
