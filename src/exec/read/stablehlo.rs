//! Makes a [`Program`] of StableHLO text, a portable artifact or a JAX export.
//!
//! Invariant: the text goes to the plugin as it is wherever it can, so that a run needs no MLIR
//! library.

use super::names::{copy_names, named_ports, unshaped};
use super::{Code, Program, ReadOptions, grid, hlo};
use crate::backends::{Grid, Port, ProgramSignature};
use crate::formats::several;
use crate::hlo::{ElementType, Module};
use crate::source::{Format, Source};
use crate::stablehlo::scan::{self, Aliases, Declaration, Function};
use crate::stablehlo::{self, DYNAMIC, Exported, Incompatibility, Specialization, Type};
use crate::support::error::{Error, Result};

pub(super) fn read(source: Source, options: &ReadOptions) -> Result<Program> {
    let format = source.format()?;
    let exported = (format == Format::JaxExport)
        .then(|| Exported::read(source.bytes()))
        .transpose();
    let exported = exported.map_err(|error| error.in_source(&source))?;
    let (mut platforms, unused_arguments): (Vec<String>, Vec<usize>) = match &exported {
        Some(exported) => {
            let unused =
                (0..exported.arguments).filter(|index| !exported.kept_arguments.contains(index));
            (exported.platforms.clone(), unused.collect())
        }
        None => (options.export_platforms.clone(), Vec::new()),
    };
    if !options.export_platforms.is_empty() && options.export_platforms != platforms {
        return Err(Error::usage(format!(
            "{} lists its own platforms: {}",
            source.name(),
            platforms.join(",")
        )));
    }
    let is_listed = platforms.iter().any(|listed| listed == options.platform);
    if let (false, Some(first)) = (is_listed, platforms.first_mut())
        && exported.is_some_and(|exported| exported.runs_anywhere)
    {
        options.platform.clone_into(first);
    }
    let decoded = (format != Format::MlirText)
        .then(|| stablehlo::text(&source))
        .transpose()?;
    let decoded = decoded.map(|text| Source::from_text(source.name(), text));
    let readable = decoded.as_ref().unwrap_or(&source);
    let specialized = specialized(
        &source,
        readable.text()?,
        &platforms,
        &unused_arguments,
        options,
    )
    .map_err(|error| several::explain(readable, error.in_source(readable)))?;
    let is_specialized = specialized.is_some();
    let has_symbolic_shapes = is_specialized && {
        let arguments = scan::entry_function(readable.text()?)?.arguments;
        arguments
            .iter()
            .any(|argument| argument.of_type.text.contains('?'))
    };
    let source = specialized.or(decoded).unwrap_or(source);
    let signature = signature(source.text()?, options).map_err(|error| error.in_source(&source))?;
    let convert = || crate::formats::read_hlo(&source);
    let mut program = match (signature, stablehlo::incompatibility(source.text()?)) {
        (Some(signature), None) => Program::new(source, Code::Stablehlo, signature),
        (Some(signature), Some(Incompatibility::ForeignOps)) => match convert() {
            Ok(module) => through_hlo(module, source, &unused_arguments, options)?,
            // The compiler knows some ops of other dialects, and else names the one that it lacks.
            Err(_) => Program::new(source, Code::Stablehlo, signature),
        },
        _ => through_hlo(convert()?, source, &unused_arguments, options)?,
    };
    program.has_open_shapes |= has_symbolic_shapes;
    if is_specialized {
        program
            .steps
            .insert(0, "fix its platform and its symbolic shapes".to_owned());
    }
    Ok(Program {
        platform: (!platforms.is_empty()).then_some(options.platform),
        unused_arguments,
        ..program
    })
}

fn through_hlo(
    module: Module,
    source: Source,
    unused: &[usize],
    options: &ReadOptions,
) -> Result<Program> {
    let named = named_ports(source.text()?)?;
    let shapes = options.dims_of(&named.0, unused).into_iter().zip(&named.0);
    let shapes = shapes
        .filter(|(_, port)| !port.is_token())
        .map(|(dims, _)| dims)
        .collect();
    let mut program = hlo::from_module(
        module,
        source,
        &None,
        &ReadOptions {
            shapes,
            arguments: Default::default(),
            ..options.clone()
        },
    )?;
    copy_names(&named, &mut program.signature);
    program.steps = vec![
        "convert from StableHLO to HLO, since XLA does not take its types or ops as they are"
            .to_owned(),
    ];
    Ok(program)
}

/// The module for one platform and with static shapes, unless it is so already.
fn specialized(
    source: &Source,
    text: &str,
    platforms: &[String],
    unused: &[usize],
    options: &ReadOptions,
) -> Result<Option<Source>> {
    let entry = scan::entry_function(text)?;
    let selector = entry.arguments.first().filter(|argument| {
        argument
            .attribute("jax.global_constant")
            .is_some_and(|constant| constant.value.text.contains("_platform_index"))
    });
    if let (Some(selector), []) = (selector, platforms) {
        return Err(Error::input(
            "the module was exported for several platforms, and does not say which",
        )
        .with_label(selector.of_type.span(), "the platform's index")
        .with_help("list them in the order of the export, such as --export-platforms cpu,cuda"));
    }
    if selector.is_none() && platforms.len() > 1 {
        return Err(Error::usage("the module was exported for one platform")
            .with_help("leave --export-platforms out"));
    }
    let index = platforms
        .iter()
        .position(|platform| platform == options.platform);
    if index.is_none() && !platforms.is_empty() {
        return Err(Error::input(format!(
            "the module was exported for {}, not for {}",
            platforms.join(" and "),
            options.platform
        ))
        .with_help(
            "choose another --device, or export it again with this platform in `platforms=`",
        ));
    }
    let arguments = &entry.arguments[usize::from(selector.is_some())..];
    let symbolic = |argument: &Declaration<'_>| {
        argument.of_type.text.contains('?') && !argument.of_type.text.contains("bounds")
    };
    let given = options.dims_of(&unshaped(arguments, "arg", &Aliases::new(text)), unused);
    let unknown = |index: usize| given[index].is_none();
    if let Some((index, argument)) = arguments
        .iter()
        .enumerate()
        .find(|(index, argument)| symbolic(argument) && unknown(*index))
    {
        return Err(
            Error::input(format!("parameter {index} has a symbolic shape"))
                .with_label(argument.of_type.span(), "its size is not known")
                .with_help(
                    "give an --input for it, a --shape for each parameter, such as --shape 8x4, \
                     or for an export --shape NAME=SIZE",
                ),
        );
    }
    if selector.is_none() && !arguments.iter().any(symbolic) {
        return Ok(None);
    }
    let shape = |(index, argument): (usize, &Declaration<'_>)| {
        if !symbolic(argument) {
            return None;
        }
        let dims = given[index].as_ref()?;
        Some(dims.iter().map(|&size| size as i64).collect())
    };
    let shapes = arguments.iter().enumerate().map(shape).collect();
    let text = stablehlo::specialize(
        source,
        &Specialization {
            platform_index: selector.and(index),
            shapes,
        },
    )?;
    Ok(Some(Source::from_text(
        &format!("{} (specialized)", source.name()),
        text,
    )))
}

/// `None` when the plugin cannot take the text, and the way leads through HLO.
fn signature<'t>(text: &'t str, options: &ReadOptions) -> Result<Option<ProgramSignature>> {
    const HOST_TRANSFERS: [&str; 3] = [
        "stablehlo.infeed",
        "stablehlo.outfeed",
        "is_host_transfer = true",
    ];
    let Function {
        name,
        arguments,
        results,
        ..
    } = scan::entry_function(text)?;
    let aliases = Aliases::new(text);
    let ports = |values: &[Declaration<'t>], stem: &str| -> Result<Option<Vec<Port>>> {
        let port = |(value, named): (&Declaration<'t>, Port)| {
            let array = array_type(Type::read(aliases.resolve(value.of_type))?, stem == "out");
            Ok(array.map(|(element, dims)| Port {
                element,
                dims,
                ..named
            }))
        };
        values
            .iter()
            .zip(unshaped(values, stem, &aliases))
            .map(port)
            .collect()
    };
    let (Some(parameters), Some(results)) = (ports(&arguments, "arg")?, ports(&results, "out")?)
    else {
        return Ok(None);
    };
    if HOST_TRANSFERS
        .iter()
        .any(|op| scan::find_outside_strings(text, op).next().is_some())
    {
        return Ok(None);
    }
    let attributes = scan::module_attributes(text)?;
    let count = |asked: Option<usize>, name: &str| match (
        asked,
        attributes.as_ref().and_then(|all| all.get(name)),
    ) {
        (Some(asked), _) => Ok(asked),
        (None, Some(stated)) => stated
            .integer()
            .map(|count| usize::try_from(count).unwrap_or(0)),
        (None, None) => Ok(1),
    };
    let own = count(None, "mhlo.num_partitions")?;
    let partitions = count(options.partitions, "mhlo.num_partitions")?;
    if partitions < own
        && ["sdy.manual_computation", "SPMDFullToShardShape"]
            .iter()
            .any(|edge| text.contains(edge))
    {
        return Err(grid::fixed_by_shard_map(own, partitions));
    }
    let grid = Grid::new(count(options.replicas, "mhlo.num_replicas")?, partitions)?;
    Ok(Some(ProgramSignature {
        name: scan::module_name(text).unwrap_or(&name).to_owned(),
        parameters,
        results,
        grid,
        channels: Vec::new(),
    }))
}

/// A result's dynamic dimension counts as empty until the program has run.
fn array_type(of_type: Type, is_result: bool) -> Option<(ElementType, Vec<usize>)> {
    match of_type {
        Type::Token => Some((ElementType::Token, Vec::new())),
        Type::Tensor(tensor) => {
            let size = |&size: &i64| {
                if size == DYNAMIC {
                    is_result.then_some(0)
                } else {
                    size.try_into().ok()
                }
            };
            Some((
                ElementType::from_mlir_name(&tensor.element)?,
                tensor.dims.iter().map(size).collect::<Option<_>>()?,
            ))
        }
        _ => None,
    }
}
