//! A capture by function: where the start-up time went, and what would save it.

pub mod gate;

use serde::Serialize;

use crate::formats::capture::{Capture, Cause, Constant, Loop, NonFinite, Recompile, Record};
use crate::support::error::Result;

#[derive(Serialize)]
pub struct Summary {
    pub version: u32,
    #[serde(flatten)]
    pub times: Times,
    /// The one that took longest to start first.
    pub functions: Vec<Function>,
    /// What the hook could not record.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Times {
    pub trace_ms: f64,
    pub lower_ms: f64,
    pub compile_ms: f64,
}

/// All modules of one name.
#[derive(Serialize)]
pub struct Function {
    pub name: String,
    pub source: Option<String>,
    pub eager: bool,
    pub calls: u64,
    pub compiles: usize,
    #[serde(flatten)]
    pub times: Times,
    pub peak_bytes: Option<u64>,
    pub recompiles: Vec<Recompilation>,
    pub unrolled_loops: Vec<Loop>,
    pub large_constants: Vec<Constant>,
    pub modules: Vec<CompiledModule>,
}

#[derive(Serialize)]
pub struct Recompilation {
    pub module: u64,
    #[serde(flatten)]
    pub change: Recompile,
    /// The line that made the call.
    pub source: Option<String>,
    pub lost_ms: f64,
    pub cure: &'static str,
}

#[derive(Serialize)]
pub struct CompiledModule {
    pub number: u64,
    pub calls: u64,
    /// `None` when the compiler failed, or the process ended first.
    pub compile_ms: Option<f64>,
    pub from_cache: bool,
    /// Which call's arrays are recorded, from 1.
    pub recorded_call: Option<u64>,
    pub made: Option<NonFinite>,
    pub lacks: Vec<String>,
}

impl Times {
    fn of(record: &Record) -> Self {
        Self {
            trace_ms: record.trace_ms,
            lower_ms: record.lower_ms,
            compile_ms: record.compile_ms.unwrap_or(0.0),
        }
    }

    pub fn total_ms(self) -> f64 {
        self.trace_ms + self.lower_ms + self.compile_ms
    }
}

impl std::iter::Sum for Times {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, each| Self {
            trace_ms: sum.trace_ms + each.trace_ms,
            lower_ms: sum.lower_ms + each.lower_ms,
            compile_ms: sum.compile_ms + each.compile_ms,
        })
    }
}

pub fn summarize(capture: &Capture) -> Result<Summary> {
    let functions = capture.functions();
    let mut functions: Vec<Function> = functions
        .iter()
        .map(|records| function(records))
        .collect::<Result<_>>()?;
    functions.sort_by(|a, b| b.times.total_ms().total_cmp(&a.times.total_ms()));
    Ok(Summary {
        version: 1,
        times: functions.iter().map(|function| function.times).sum(),
        functions,
        problems: capture.problems.clone(),
    })
}

fn function(records: &[&Record]) -> Result<Function> {
    let all = || records.iter().copied();
    let modules: Vec<CompiledModule> = all().map(compiled_module).collect::<Result<_>>()?;
    // A recompilation finds the same loops and constants again.
    let mut unrolled_loops = Vec::from_iter(all().flat_map(|record| record.loops.clone()));
    unrolled_loops.sort_by_key(|each| (each.source.clone(), std::cmp::Reverse(each.ops)));
    unrolled_loops.dedup_by(|a, b| a.source == b.source);
    let mut large_constants = Vec::from_iter(all().flat_map(|record| record.constants.clone()));
    large_constants.sort_by_key(|each| (each.source.clone(), each.shape.clone()));
    large_constants.dedup_by(|a, b| (&a.source, &a.shape) == (&b.source, &b.shape));
    Ok(Function {
        name: records[0].function().to_owned(),
        source: records[0].defined.clone().or(records[0].source.clone()),
        eager: records[0].eager,
        calls: modules.iter().map(|module| module.calls).sum(),
        compiles: records.len(),
        times: all().map(Times::of).sum(),
        peak_bytes: all().filter_map(|record| record.peak_bytes).max(),
        recompiles: all().filter_map(recompilation).collect(),
        unrolled_loops,
        large_constants,
        modules,
    })
}

fn compiled_module(record: &Record) -> Result<CompiledModule> {
    let call = record.call.as_ref();
    Ok(CompiledModule {
        number: record.number,
        calls: record.calls()?,
        compile_ms: record.compile_ms,
        from_cache: record.from_cache,
        recorded_call: call
            .filter(|call| call.arguments.is_some())
            .map(|call| call.number),
        made: call.and_then(|call| call.made),
        lacks: record.lacks.clone(),
    })
}

fn recompilation(record: &Record) -> Option<Recompilation> {
    let change = record.recompile.clone()?;
    Some(Recompilation {
        module: record.number,
        cure: cure(change.cause),
        change,
        source: record.source.clone(),
        lost_ms: Times::of(record).total_ms(),
    })
}

fn cure(cause: Cause) -> &'static str {
    match cause {
        Cause::Shape => "pad the argument to one size, or to a few sizes",
        Cause::Dtype => "convert the argument to one type before the call",
        Cause::WeakType => {
            "start from an array with a stated type, such as jnp.asarray(0.0, jnp.float32), not \
             from a Python number"
        }
        Cause::Sharding => {
            "place the argument with jax.device_put, in the same way, before every call"
        }
        Cause::Structure => {
            "keep the same keys, lengths and static fields in every call, and use an array where \
             there is a None"
        }
        Cause::Static => {
            "pass it as an array if no shape or branch depends on it, and give a static object \
             __eq__ and __hash__"
        }
        Cause::NewFunction => {
            "define the function and call jax.jit once, outside the loop, and pass what changes as \
             arguments"
        }
        Cause::Other => {
            "look for a change in JAX's configuration, the mesh or jit's options, or for a call of \
             jax.clear_caches"
        }
    }
}
