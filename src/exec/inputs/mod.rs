//! Finds an array for every parameter: from the user, from a snapshot, or from a seed.

mod fills;

use std::cell::LazyCell;

use super::program::{Code, Port, Program};
use crate::error::{Error, Result};
use crate::hlo::Module;
use crate::stablehlo::scan;
use crate::tensor::{self, Archive, Fill, InputSpec, Tensor};

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub specs: Vec<InputSpec>,
    /// An npz or safetensors file.
    pub archive: Option<Archive>,
    pub seed: u64,
}

/// Seeded, safe arguments for a module, with tuples flattened.
pub fn generate(module: &Module, seed: u64) -> Result<Vec<Tensor>> {
    Inputs { seed, ..Inputs::default() }.resolve(&[Program::from_module(module.clone())?])
}

/// The parameters of a chain that no earlier module feeds: the module's index, the parameter's, and its array.
fn open_parameters(chain: &[Program]) -> Vec<(usize, usize, Port)> {
    let mut open = Vec::new();
    for (stage, program) in chain.iter().enumerate() {
        let fed = stage.checked_sub(1).map_or(0, |before| chain[before].outline.results.len());
        let parameters = program.outline.parameters.iter().enumerate().skip(fed);
        open.extend(parameters.map(|(index, port)| (stage, index, port.whole(program.outline.grid))));
    }
    open
}

/// Leaves out the items at some positions.
pub(super) fn without<T>(items: impl IntoIterator<Item = T>, positions: &[usize]) -> impl Iterator<Item = T> {
    items.into_iter().enumerate().filter(|(position, _)| !positions.contains(position)).map(|(_, item)| item)
}

impl Inputs {
    /// The dimensions of the arrays that were given, in order.
    pub fn dims(&self) -> Result<Vec<Option<Vec<usize>>>> {
        let mut dims = self.specs.iter().map(InputSpec::dims).collect::<Result<Vec<_>>>()?;
        if let Some(archive) = &self.archive {
            // A module with symbolic shapes has no outline yet, so only positions can be matched.
            let names: Vec<String> = (0..archive.arrays().count()).map(|index| format!("arg{index}")).collect();
            let stored = archive.arrange(&names).unwrap_or_default();
            dims.extend(stored.iter().skip(dims.len()).map(|array| Some(array.as_ref()?.dims().to_vec())));
        }
        Ok(dims)
    }

    /// An array for each parameter of the first module, then for those of later ones that are not fed.
    pub fn resolve(&self, chain: &[Program]) -> Result<Vec<Tensor>> {
        let open = open_parameters(chain);
        let unused = chain.first().map_or(&[][..], |first| &first.unused_arguments);
        let arrays = open.iter().filter(|(_, _, port)| !port.is_token()).count() + unused.len();
        if self.specs.len() > arrays {
            let listed: Vec<String> = open.iter().map(|(_, _, port)| port.ty().to_string()).collect();
            return Err(Error::usage(format!(
                "{} inputs were given, and the module takes {arrays}: ({})",
                self.specs.len(),
                listed.join(", ")
            ))
            .with_help("give one --input for each array, with tuples flattened"));
        }
        let total = open.iter().map(|(_, _, port)| port.bytes()).fold(0, u64::saturating_add);
        tensor::check_allocation(total, "the parameters")?;

        let mut names: Vec<&str> =
            open.iter().filter(|(_, _, port)| !port.is_token()).map(|(_, _, port)| port.name.as_str()).collect();
        unused.iter().for_each(|&position| names.insert(position.min(names.len()), ""));
        let archived = self.archive.as_ref().map(|archive| archive.arrange(&names)).transpose()?;
        let (mut specs, mut archived) = (without(&self.specs, unused), without(archived.into_iter().flatten(), unused));
        let fills: Vec<_> = chain.iter().map(|program| LazyCell::new(|| fills_of(program))).collect();
        let mut resolve = |position: usize, stage: usize, index: usize, port: &Port| {
            if port.is_token() {
                return Ok(Tensor::token());
            }
            let seed = self.seed.wrapping_mul(0x1_0000_0001).wrapping_add(position as u64);
            let random = || {
                tensor::generate(
                    port.element,
                    &port.dims,
                    fills[stage].get(index).copied().unwrap_or(Fill::Default),
                    seed,
                )
            };
            match (specs.next(), archived.next().flatten(), chain[stage].recorded.get(index)) {
                (Some(spec), ..) => spec.resolve(port.element, &port.dims, random),
                (_, Some(stored), _) => stored.expect(port.element, &port.dims),
                (.., Some(recorded)) if recorded.ty() == port.ty() => Ok(recorded.clone()),
                (.., Some(recorded)) => {
                    Err(Error::input(format!("the snapshot recorded {}, not {}", recorded.ty(), port.ty())))
                }
                _ => random(),
            }
        };
        let named = |(position, (stage, index, port)): (usize, &(usize, usize, Port))| {
            resolve(position, *stage, *index, port)
                .map_err(|error| error.context(format!("parameter {index} (`{}`)", port.name)))
        };
        open.iter().enumerate().map(named).collect()
    }
}

/// Empty where the defaults do for all.
pub(super) fn fills_of(program: &Program) -> Vec<Fill> {
    const STEERED_BY_INTEGERS: [&str; 5] = [
        "stablehlo.gather",
        "stablehlo.scatter",
        "stablehlo.dynamic_",
        "stablehlo.while",
        "stablehlo.set_dimension_size",
    ];
    let parameters = &program.outline.parameters;
    match &program.code {
        Code::Hlo(module) => fills::for_parameters(module),
        Code::Executable(stored) => stored.header.fills.clone(),
        Code::Vmfb => Vec::new(),
        Code::Stablehlo => {
            let text = program.source.text().unwrap_or_default();
            let is_steered =
                || STEERED_BY_INTEGERS.iter().any(|op| scan::find_outside_strings(text, op).next().is_some());
            if !parameters.iter().any(|port| port.element.is_integer()) || !is_steered() {
                return Vec::new();
            }
            // Without MLIR the uses are unknown, and zero is an index into anything.
            let safe = |port: &Port| if port.element.is_integer() { Fill::Constant(0.0) } else { Fill::Default };
            let module = program.module().ok().filter(|module| crate::hlo::verify::verify(module).is_empty());
            module.map_or_else(|| parameters.iter().map(safe).collect(), |module| fills::for_parameters(&module))
        }
    }
}
