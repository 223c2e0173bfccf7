//! Runs passes in order, and verifies the module after each that changes it.

use std::time::{Duration, Instant};

use super::catalog::{self, Action, Kind};
use super::context::Context;
use crate::hlo::{Module, verify};
use crate::support::error::{Error, Result};

/// What the names of XLA's own passes start with.
pub const XLA_PREFIX: &str = "xla:";

/// One run of one pass.
pub struct Step<'a> {
    pub pass: &'a str,
    pub changed: bool,
    pub running: Duration,
    pub verifying: Duration,
    /// As the pass left it.
    pub module: &'a Module,
}

pub struct Pipeline {
    stages: Vec<Stage>,
}

struct Stage {
    name: String,
    actions: Vec<(String, Action)>,
    repeats: bool,
}

impl Pipeline {
    /// Each item is `NAME` or `NAME=ARGUMENT`.
    pub fn from_names(names: &[impl AsRef<str>]) -> Result<Self> {
        Ok(Self {
            stages: names
                .iter()
                .map(|name| Stage::parse(name.as_ref().trim()))
                .collect::<Result<_>>()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// Of the passes as they were given, without arguments.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stages.iter().map(|stage| stage.name.as_str())
    }

    /// Whether it runs this pass, by itself or as a part of another.
    pub fn has(&self, pass: &str) -> bool {
        let mut actions = self.stages.iter().flat_map(|stage| &stage.actions);
        actions.any(|(name, _)| *name == pass)
    }

    /// The module must be valid. `observe` sees every step, and ends the run by failing.
    pub fn run(
        &self,
        module: &mut Module,
        context: &Context,
        mut observe: impl FnMut(Step) -> Result<()>,
    ) -> Result<()> {
        for stage in &self.stages {
            let mut unchanged = 0;
            let steps = if stage.repeats {
                usize::MAX
            } else {
                stage.actions.len()
            };
            for (pass, action) in stage.actions.iter().cycle().take(steps) {
                let step = run_one(pass, action, module, context)?;
                unchanged = if step.changed { 0 } else { unchanged + 1 };
                observe(step)?;
                if unchanged == stage.actions.len() {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Stage {
    fn parse(item: &str) -> Result<Self> {
        if let Some(name) = item.strip_prefix(XLA_PREFIX) {
            let name = name.to_owned();
            let action = move |module: &mut Module, context: &Context| {
                let changed = (context.run_xla)(&name, module)?;
                Ok(changed.map(|changed| *module = changed).is_some())
            };
            return Ok(Self::single(item, Box::new(action)));
        }
        let (name, argument) = item
            .split_once('=')
            .map_or((item, None), |(name, argument)| (name, Some(argument)));
        let pass = catalog::find(name)?;
        let action: Action = match (&pass.kind, argument) {
            (Kind::WithArgument(bind), _) => {
                bind(argument).map_err(|error| error.context(format!("pass `{name}`")))?
            }
            (Kind::Rewrite(rewrite), _) => catalog::rewriting(rewrite, argument)?,
            (_, Some(_)) => {
                return Err(Error::usage(format!("the pass `{name}` takes no argument")));
            }
            (Kind::Plain(run), None) => Box::new(*run),
            (Kind::FixedPoint(names), None) => {
                let stages = Pipeline::from_names(names)?.stages;
                return Ok(Self {
                    name: name.to_owned(),
                    actions: stages.into_iter().flat_map(|stage| stage.actions).collect(),
                    repeats: true,
                });
            }
        };
        Ok(Self::single(name, action))
    }

    fn single(name: &str, action: Action) -> Self {
        Self {
            name: name.to_owned(),
            actions: vec![(name.to_owned(), action)],
            repeats: false,
        }
    }
}

fn run_one<'m>(
    pass: &'m str,
    action: &Action,
    module: &'m mut Module,
    context: &Context,
) -> Result<Step<'m>> {
    let start = Instant::now();
    let changed = action(module, context)?;
    let running = start.elapsed();
    if changed {
        module.header.forget_compiler();
        let blame = |error: Error| {
            let help = match pass.starts_with(XLA_PREFIX) {
                true => {
                    "it may count on passes that XLA runs before it; `xlatool opt --list-passes` \
                     has their order"
                }
                false => "this is a bug in xlatool: please report it with the module",
            };
            error
                .context(format!("the pass `{pass}` made the module invalid"))
                .with_help(help)
        };
        Error::all(
            verify::verify_with(module, context.verify)
                .into_iter()
                .take(3)
                .map(blame),
        )?;
    }
    Ok(Step {
        pass,
        changed,
        running,
        verifying: start.elapsed() - running,
        module,
    })
}
