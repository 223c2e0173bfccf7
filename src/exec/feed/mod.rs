//! Finds an array for every parameter: from the user, from a capture or a snapshot, or from a seed.

mod fills;
pub(super) mod host_channels;
mod missing;

use std::cell::LazyCell;

use super::read::arguments::Given;
use super::read::{Arguments, Code, Program};
use crate::backends::Port;
use crate::hlo::Module;
use crate::support::error::{Error, Fault, Result};
use crate::support::parallel;
use crate::tensor::{self, Fill, Tensor};
use crate::worker;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub given: Arguments,
    pub seed: u64,
    /// Whatever has no array is generated, although real ones were given.
    pub fills_missing: bool,
    /// JAX's captured constants are generated, although their values matter.
    pub fills_constants: bool,
    /// The results will be compared with something.
    pub is_checked: bool,
}

/// Seeded, safe arguments for a module, with tuples flattened.
pub fn generate(module: &Module, seed: u64) -> Result<Vec<Tensor>> {
    Inputs {
        seed,
        ..Inputs::default()
    }
    .resolve(&[Program::from_module(module.clone())?])
}

/// A parameter of a chain that no earlier module feeds.
struct Open {
    /// Its module's place in the chain.
    stage: usize,
    index: usize,
}

/// How to make up a parameter's values.
struct GeneratorSpec<'p> {
    port: &'p Port,
    fill: Fill,
    seed: u64,
}

impl GeneratorSpec<'_> {
    fn generate(&self) -> Result<Tensor> {
        tensor::generate(self.port.element, &self.port.dims, self.fill, self.seed)
    }
}

fn open_parameters(chain: &[Program]) -> (Vec<Open>, Vec<Port>) {
    let mut open = Vec::new();
    for (stage, program) in chain.iter().enumerate() {
        let fed = stage
            .checked_sub(1)
            .map_or(0, |before| chain[before].signature.results.len());
        let parameters = program.signature.parameters.iter().enumerate().skip(fed);
        open.extend(
            parameters
                .map(|(index, port)| (Open { stage, index }, port.whole(program.signature.grid))),
        );
    }
    open.into_iter().unzip()
}

impl Inputs {
    /// An array for each parameter of the first module, then for those of later ones that are not
    /// fed.
    pub fn resolve(&self, chain: &[Program]) -> Result<Vec<Tensor>> {
        let (open, ports) = open_parameters(chain);
        let unused = chain
            .first()
            .map_or(&[][..], |first| &first.unused_arguments);
        let mut assignment = self.given.assign(&ports, unused);
        Error::all(std::mem::take(&mut assignment.problems))?;
        tensor::check_allocation(
            ports.iter().map(Port::bytes).fold(0, u64::saturating_add),
            "the parameters",
        )?;
        if !unused.is_empty() && !self.given.is_empty() {
            let dropped = unused.iter().map(|position| format!("argument {position}"));
            worker::note(format!(
                "note: the module has no parameter for {}; JAX drops the arguments that a \
                 function does not use",
                Vec::from_iter(dropped).join(", ")
            ));
        }
        let recorded = chain.iter().map(Program::recorded_arguments);
        let recorded = recorded.collect::<Result<Vec<_>>>()?;
        let is_given = |position: usize| {
            let Open { stage, index } = open[position];
            ports[position].is_token()
                || assignment.arrays[position].is_some()
                || index < recorded[stage].len()
        };
        let lacking = (0..ports.len()).filter(|&position| !is_given(position));
        let lacking = Vec::from_iter(lacking.map(|position| &ports[position]));
        missing::check_capture(self, &chain[0], &lacking)?;
        missing::check(self, &assignment, &lacking)?;

        let fills: Vec<_> = chain
            .iter()
            .map(|program| LazyCell::new(|| fills_of(program)))
            .collect();
        let recipe = |position: usize| {
            let Open { stage, index } = open[position];
            let seed = self.seed.wrapping_mul(0x1_0000_0001);
            GeneratorSpec {
                port: &ports[position],
                fill: fills[stage].get(index).copied().unwrap_or(Fill::Default),
                seed: seed.wrapping_add(position as u64),
            }
        };
        // One of these is too small to keep every core busy, so they are made side by side.
        const SMALL_BYTES: u64 = 128 << 20;
        let small = (0..ports.len()).map(|position| {
            let is_wanted = ports[position].bytes() < SMALL_BYTES && !is_given(position);
            is_wanted.then(|| recipe(position))
        });
        let mut ready = parallel::map(&small.collect::<Vec<_>>(), |recipe| {
            recipe.as_ref().map(GeneratorSpec::generate)
        });

        let mut arrays = Vec::new();
        for (position, (&Open { stage, index }, port)) in open.iter().zip(&ports).enumerate() {
            let mut random = || {
                let made = ready[position].take();
                made.unwrap_or_else(|| recipe(position).generate())
            };
            let array = match (assignment.arrays[position], recorded[stage].get(index)) {
                _ if port.is_token() => Ok(Tensor::token()),
                (Some(Given::Spec(spec)), _) => spec.resolve(port.element, &port.dims, random),
                (Some(Given::Stored(_, stored)), _) => stored.expect(port.element, &port.dims),
                (.., Some(recorded)) if recorded.ty() == port.ty() => Ok(recorded.clone()),
                (.., Some(recorded)) => Err(Error::input(format!(
                    "the snapshot recorded {}, not {}",
                    recorded.ty(),
                    port.ty()
                ))),
                _ => random(),
            };
            arrays.push(array.map_err(|error| {
                error.context(format!("parameter {index} (`{}`)", port.names()))
            })?);
        }
        Ok(arrays)
    }
}

/// Empty where the defaults do for all.
pub(super) fn fills_of(program: &Program) -> Vec<Fill> {
    match &program.code {
        Code::Hlo(module) => fills::for_parameters(module),
        Code::Executable(stored) => stored.header.fills.clone(),
        Code::Vmfb => Vec::new(),
        Code::Stablehlo => fills_of_stablehlo(program),
    }
}

/// Those of the same program in HLO. It is converted only when it has an op that they depend on.
fn fills_of_stablehlo(program: &Program) -> Vec<Fill> {
    const STEERED_BY_INTEGERS: [&str; 5] = [
        "stablehlo.gather",
        "stablehlo.scatter",
        "stablehlo.dynamic_",
        "stablehlo.while",
        "stablehlo.set_dimension_size",
    ];
    let parameters = &program.signature.parameters;
    let text = program.source.text().unwrap_or_default();
    if !fills::may_apply_to_stablehlo(text, parameters) {
        return Vec::new();
    }
    match program.module() {
        Ok(module) if crate::hlo::verify::verify(&module).is_empty() => {
            return fills::for_parameters(&module);
        }
        Err(error) if error.fault() == Fault::Environment => worker::note(
            "note: without MLIR, generated inputs ignore how the module uses them, and so differ \
             from those of its HLO",
        ),
        _ => {}
    }
    // The uses are unknown, and zero is an index into anything.
    let is_steered = STEERED_BY_INTEGERS.iter().any(|op| text.contains(op));
    let safe = |port: &Port| {
        if port.element.is_integer() && is_steered {
            Fill::Constant(0.0)
        } else {
            Fill::Default
        }
    };
    parameters.iter().map(safe).collect()
}
