//! Finds an array for every parameter: from the user, from a snapshot, or from a seed.

mod fills;
pub(super) mod host_channels;

use std::cell::LazyCell;

use super::read::{Code, Positions, Program};
use crate::backends::Port;
use crate::hlo::Module;
use crate::stablehlo::scan;
use crate::support::error::{Error, Result, clip};
use crate::support::parallel;
use crate::tensor::{self, Archive, Fill, InputSpec, StoredArray, Tensor};
use crate::worker;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub specs: Vec<InputSpec>,
    /// An npz or safetensors file.
    pub archive: Option<Archive>,
    pub seed: u64,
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
struct Recipe<'p> {
    port: &'p Port,
    fill: Fill,
    seed: u64,
}

impl Recipe<'_> {
    fn generate(&self) -> Result<Tensor> {
        tensor::generate(self.port.element, &self.port.dims, self.fill, self.seed)
    }
}

fn open_parameters(chain: &[Program]) -> (Vec<Open>, Vec<Port>) {
    let mut open = Vec::new();
    for (stage, program) in chain.iter().enumerate() {
        let fed = stage
            .checked_sub(1)
            .map_or(0, |before| chain[before].outline.results.len());
        let parameters = program.outline.parameters.iter().enumerate().skip(fed);
        open.extend(
            parameters
                .map(|(index, port)| (Open { stage, index }, port.whole(program.outline.grid))),
        );
    }
    open.into_iter().unzip()
}

impl Inputs {
    /// The dimensions of the arrays that `specs` give, in order.
    pub fn dims(&self) -> Result<Vec<Option<Vec<usize>>>> {
        self.specs.iter().map(InputSpec::dims).collect()
    }

    /// An array for each parameter of the first module, then for those of later ones that are not
    /// fed.
    pub fn resolve(&self, chain: &[Program]) -> Result<Vec<Tensor>> {
        let (open, ports) = open_parameters(chain);
        let unused = chain
            .first()
            .map_or(&[][..], |first| &first.unused_arguments);
        let specs = self.specs_for(&ports, unused)?;
        tensor::check_allocation(
            ports.iter().map(Port::bytes).fold(0, u64::saturating_add),
            "the parameters",
        )?;
        let stored = self.stored_for(&ports, unused)?;
        if !unused.is_empty() && (self.archive.is_some() || !self.specs.is_empty()) {
            note_dropped(unused.iter().map(|position| format!("argument {position}")));
        }

        let fills: Vec<_> = chain
            .iter()
            .map(|program| LazyCell::new(|| fills_of(program)))
            .collect();
        let recipe = |position: usize| {
            let Open { stage, index } = open[position];
            let seed = self.seed.wrapping_mul(0x1_0000_0001);
            Recipe {
                port: &ports[position],
                fill: fills[stage].get(index).copied().unwrap_or(Fill::Default),
                seed: seed.wrapping_add(position as u64),
            }
        };
        let is_given = |position: usize| {
            let Open { stage, index } = open[position];
            specs[position].is_some()
                || stored[position].is_some()
                || index < chain[stage].recorded.len()
        };
        // One of these is too small to keep every core busy, so they are made side by side.
        const SMALL_BYTES: u64 = 128 << 20;
        let small = (0..ports.len()).map(|position| {
            let is_wanted = ports[position].bytes() < SMALL_BYTES && !is_given(position);
            is_wanted.then(|| recipe(position))
        });
        let mut ready = parallel::map(&small.collect::<Vec<_>>(), |recipe| {
            recipe.as_ref().map(Recipe::generate)
        });

        let mut arrays = Vec::new();
        let mut invented_constants = 0;
        for (position, (&Open { stage, index }, port)) in open.iter().zip(&ports).enumerate() {
            let mut random = || {
                invented_constants += usize::from(port.is_jax_constant);
                let made = ready[position].take();
                made.unwrap_or_else(|| recipe(position).generate())
            };
            let array = match (
                specs[position],
                &stored[position],
                chain[stage].recorded.get(index),
            ) {
                _ if port.is_token() => Ok(Tensor::token()),
                (Some(spec), ..) => spec.resolve(port.element, &port.dims, random),
                (_, Some(stored), _) => stored.expect(port.element, &port.dims),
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
        if invented_constants > 0 {
            worker::note(format!(
                "warning: the program's constants are made up, and so are the results: JAX passes {invented_constants} \
                 of them as `jax.const` parameters, and the module lacks their values"
            ));
        }
        Ok(arrays)
    }

    fn specs_for(&self, ports: &[Port], unused: &[usize]) -> Result<Vec<Option<&InputSpec>>> {
        let positions = Positions::new(ports, unused, self.specs.len());
        if self.specs.len() > positions.count() {
            let listed: Vec<String> = ports
                .iter()
                .map(|port| format!("{}: {}", port.names(), port.ty()))
                .collect();
            let given = self.specs.len();
            let taken = positions.count();
            let listed = clip(&listed.join(", "), 600);
            let help = match ports.iter().any(|port| port.jax_name.is_some()) {
                true => {
                    "JAX drops the arguments that a function does not use: give one --input for each of these"
                }
                false => "give one --input for each array, with tuples flattened",
            };
            let message =
                format!("{given} inputs were given, and the module takes {taken}: ({listed})");
            return Err(Error::usage(message).with_help(help));
        }
        let mut specs = vec![None; ports.len()];
        positions
            .place(&self.specs)
            .for_each(|(parameter, spec)| specs[parameter] = Some(spec));
        Ok(specs)
    }

    fn stored_for(&self, ports: &[Port], unused: &[usize]) -> Result<Vec<Option<StoredArray>>> {
        let mut stored = vec![None; ports.len()];
        let Some(archive) = &self.archive else {
            return Ok(stored);
        };
        let positions = Positions::for_archive(ports, unused, archive);
        let names = positions.names(ports);
        let found = archive.arrange(&names, "parameter")?;
        positions
            .place(found.arrays)
            .for_each(|(parameter, array)| stored[parameter] = array);
        if found.is_guessed {
            worker::note(format!(
                "warning: no name in {} is a parameter's, so its order decides",
                archive.name()
            ));
        }
        if !found.strays.is_empty() {
            // With a parameter left open, a stray is more likely its misspelt name.
            let mut named = ports
                .iter()
                .zip(&stored)
                .filter(|(port, _)| port.jax_name.is_some())
                .peekable();
            if named.peek().is_none() || named.any(|(_, array)| array.is_none()) {
                return Err(archive.refuse_strays(&found.strays, &names, "parameter"));
            }
            note_dropped(found.strays.iter().map(|key| format!("`{key}`")));
        }
        Ok(stored)
    }
}

fn note_dropped(arguments: impl Iterator<Item = String>) {
    let listed = clip(&arguments.collect::<Vec<_>>().join(", "), 400);
    worker::note(format!(
        "note: the module has no parameter for {listed}; JAX drops the arguments that a function does not use"
    ));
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
            let has = |op: &str| scan::find_outside_strings(text, op).next().is_some();
            let has_integers = parameters.iter().any(|port| port.element.is_integer());
            let is_steered = has_integers && STEERED_BY_INTEGERS.into_iter().any(has);
            let has_batch_norm = || {
                has("stablehlo.batch_norm")
                    || (has("stablehlo.convolution") && has("stablehlo.rsqrt"))
            };
            if !is_steered && !has_batch_norm() {
                return Vec::new();
            }
            // Without MLIR the uses are unknown, and zero is an index into anything.
            let safe = |port: &Port| {
                if port.element.is_integer() && is_steered {
                    Fill::Constant(0.0)
                } else {
                    Fill::Default
                }
            };
            let module = program
                .module()
                .ok()
                .filter(|module| crate::hlo::verify::verify(module).is_empty());
            module.map_or_else(
                || parameters.iter().map(safe).collect(),
                |module| fills::for_parameters(&module),
            )
        }
    }
}
