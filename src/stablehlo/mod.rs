//! StableHLO: reading, verifying and printing it, and converting it to and from HLO.
//!
//! Invariant: every build has every function. The MLIR library installs itself when it is first
//! needed. Where it cannot, conversions use the MLIR in jaxlib.
//! Invariant: an error from a function that takes a [`Source`] is already tied to it.

mod convert;
mod dialects;
mod dimensions;
mod entry;
mod expand;
mod exported;
mod faults;
mod for_jax;
mod generic;
mod input;
mod jaxlib;
mod lower;
mod masks;
mod mlir;
mod newer;
mod normalize;
mod old_releases;
mod patterns;
mod portable;
mod refine;
pub mod scan;
mod sdy;
mod signature;
mod symbolic;
mod syntax;
mod tree;

use std::borrow::Cow;

pub use convert::shape_of;
pub use dialects::{Incompatibility, incompatibility};
pub use dimensions::{SIZE_NOT_ALLOWED, SymbolicShapes};
pub use exported::Exported;
pub use faults::avoid_folding_faults;
pub use lower::{NEWER_THAN_PLUGIN, lower};
pub use patterns::Patterns;
pub use portable::NEWEST;
pub use refine::Specialization;
pub use sdy::check::{check_hlo as check_meshes, shardings_in_string};
pub use symbolic::run_on_symbolic;
pub use tree::{DYNAMIC, Type};

use crate::hlo;
use crate::source::{Format, Source};
use crate::support::error::{Error, Result};
use input::Input;

/// The most brackets, regions or attributes that may lie inside one another. MLIR's parser has no
/// limit but its stack.
const DEEPEST_NESTING: usize = 500;

/// The code of an error that MLIR reports.
const INVALID: &str = "mlir::invalid";

/// A StableHLO version: major, minor, patch.
pub type Version = [u32; 3];

/// The newest version whose ops the MLIR library has.
const LIBRARY_VERSION: Version = [1, 22, 0];

/// What `--to bytecode` writes unless the program needs more. The standalone CPU plugin reads it.
const PORTABLE_VERSION: Version = [1, 13, 0];

/// A module as a file stores it.
enum Encoded<'s> {
    Text(&'s str),
    Portable(&'s [u8], Version),
    Bytecode(&'s [u8]),
}

impl<'s> Encoded<'s> {
    fn of(source: &'s Source) -> Result<Self> {
        let bytes = match source.format()? {
            Format::JaxExport => Exported::read(source.bytes())?.module,
            Format::MlirBytecode => source.bytes(),
            _ => return source.text().map(Self::Text),
        };
        Ok(
            portable::version(bytes).map_or(Self::Bytecode(bytes), |version| {
                Self::Portable(bytes, version)
            }),
        )
    }

    fn input(&self) -> Result<Input<'s>> {
        match *self {
            Self::Text(text)
                if scan::find_outside_strings(text, "vhlo.func_v1")
                    .next()
                    .is_some() =>
            {
                Input::generated(
                    &portable::decode(&mlir::bytecode(&Input::text(text)?)?)?.to_string(),
                )
            }
            Self::Text(text) => Input::text(text),
            Self::Portable(bytes, _) => Input::generated(&portable::decode(bytes)?.to_string()),
            Self::Bytecode(bytes) => Ok(Input::Bytecode(bytes)),
        }
    }
}

fn with_stored<'s, T>(source: &'s Source, job: impl FnOnce(Encoded<'s>) -> Result<T>) -> Result<T> {
    Encoded::of(source)
        .and_then(job)
        .map_err(|error| error.in_source(source))
}

/// Every error that MLIR finds, joined by [`Error::all`].
pub fn verify(source: &Source) -> Result<()> {
    with_stored(source, |stored| {
        mlir::verify(&stored.input()?)?;
        match stored {
            Encoded::Text(text) => sdy::check::check_text(text),
            _ => Ok(()),
        }
    })
}

/// Verifies, and prints as MLIR does. Source locations are printed if there were any.
pub fn print(source: &Source) -> Result<String> {
    run_pipeline(source, "")
}

/// Runs MLIR's registered passes, and prints the result.
pub fn run_pipeline(source: &Source, pipeline: &str) -> Result<String> {
    with_stored(source, |stored| mlir::print(&stored.input()?, pipeline))
}

/// Text for a plugin or for editing, unverified. Only bytecode that is no portable artifact needs
/// MLIR.
pub fn text(source: &Source) -> Result<Cow<'_, str>> {
    with_stored(source, |stored| match stored {
        Encoded::Text(text) => Ok(text.into()),
        Encoded::Portable(bytes, _) => Ok(plain_text(&portable::decode(bytes)?).into()),
        Encoded::Bytecode(bytes) => mlir::print(&Input::Bytecode(bytes), "").map(Cow::Owned),
    })
}

/// Encodes `edited`, a changed copy of [`text`], as bytecode of the kind that `source` has.
pub fn encode_like(source: &Source, edited: &str) -> Result<Vec<u8>> {
    with_stored(source, |stored| match stored {
        Encoded::Text(_) => Ok(edited.into()),
        Encoded::Bytecode(_) => mlir::bytecode(&Input::generated(edited)?),
        Encoded::Portable(_, version) => {
            let mut module = read(&Input::generated(edited)?)?;
            let version = portable::version_after_edit(&mut module, version);
            encode_portable(module, version)
        }
    })
}

/// A portable artifact.
pub fn bytecode(source: &Source) -> Result<Vec<u8>> {
    with_stored(source, |stored| match stored {
        Encoded::Portable(bytes, _) => mlir::verify(&stored.input()?).map(|()| bytes.to_vec()),
        _ => stored
            .input()?
            .placing_errors(|input| portable_artifact(input, PORTABLE_VERSION)),
    })
}

/// The way in for every conversion, so that all take the same dialects.
fn read(input: &Input) -> Result<tree::MlirModule> {
    normalize::normalize(jaxlib::read_with_any(input, "")?)
}

fn portable_artifact(input: &Input, oldest: Version) -> Result<Vec<u8>> {
    encode_portable(read(input)?, oldest)
}

fn encode_portable(module: tree::MlirModule, oldest: Version) -> Result<Vec<u8>> {
    let module = expand::expand(module, |op| op.name.starts_with("chlo."))?;
    let (text, version) = portable::downgrade(&module, oldest)?;
    let artifact = portable::stamp(&mlir::bytecode(&Input::verbatim(text))?, version)?;
    portable::check_floats(&module, &artifact).map(|()| artifact)
}

/// Fixes the platform and the shapes of a JAX export, and checks its shape assertions.
/// A portable artifact needs no MLIR for this.
pub fn specialize(source: &Source, specialization: &Specialization) -> Result<String> {
    let refined = |module: tree::MlirModule| {
        refine::refine(&module, specialization).map(|module| plain_text(&module))
    };
    with_stored(source, |stored| match stored {
        Encoded::Portable(bytes, _) => refined(portable::decode(bytes)?),
        _ => stored
            .input()?
            .placing_errors(|input| refined(read(input)?)),
    })
}

/// Verifies and converts. HLO needs every shape to be static or bounded, so symbolic ones are
/// refined.
pub fn to_hlo(source: &Source, specialization: &Specialization) -> Result<hlo::Module> {
    let import = |input: &Input| {
        let mut module = read(input)?;
        if refine::is_needed(&module) || specialization.platform_index.is_some() {
            module = refine::refine(&module, specialization)?;
        }
        let module = normalize::lower_quantized(module)?;
        convert::import(&expand::expand(module, convert::needs_expanding)?)
    };
    with_stored(source, |stored| stored.input()?.placing_errors(import))
}

/// Verifies and converts. Labels on an error refer to the text that `module` was read from.
pub fn from_hlo(module: &hlo::Module) -> Result<String> {
    with_exported(module, jaxlib::print_with_any)
}

/// Converts a verified module for a compiler, which checks the result. Needs no MLIR.
pub fn unchecked_from_hlo(module: &hlo::Module) -> Result<String> {
    convert::export(module).map(|exported| plain_text(&exported))
}

/// As [`from_hlo`], but gives a portable artifact.
pub fn bytecode_from_hlo(module: &hlo::Module) -> Result<Vec<u8>> {
    with_exported(module, |input| portable_artifact(input, PORTABLE_VERSION))
}

/// A new JAX export of the module.
pub fn export(source: &Source) -> Result<Vec<u8>> {
    let module = tree_of(source)?;
    let exported = match for_jax::has_tuples(&module) {
        Ok(true) => export_from_hlo(&to_hlo(source, &Specialization::default())?),
        _ => for_jax::wrap(module),
    };
    exported.map_err(|error| error.in_source(source))
}

/// As [`from_hlo`], but gives a JAX export.
pub fn export_from_hlo(module: &hlo::Module) -> Result<Vec<u8>> {
    let mut module = module.clone();
    module.header.num_partitions = for_jax::partitions(&module)?;
    with_exported(&module, |input| for_jax::wrap(read(input)?))
}

/// As [`from_hlo`], for a module that was made of `original`. It gets the names of that entry's
/// parameters and results back.
pub fn from_hlo_like(module: &hlo::Module, original: &Source) -> Result<String> {
    Error::all(hlo::verify::verify(module))?;
    let mut exported = convert::export(module)?;
    signature::copy_names(&tree_of(original)?, &mut exported)?;
    with_checked(exported, jaxlib::print_with_any)
}

/// Whether both take and give the same types, on as many devices.
pub fn has_same_signature(first: &Source, second: &Source) -> Result<bool> {
    signature::is_same(&tree_of(first)?, &tree_of(second)?)
}

/// The types of the entry's parameters.
pub fn parameter_types(source: &Source) -> Result<Vec<Type>> {
    signature::parameters(&tree_of(source)?).map_err(|error| error.in_source(source))
}

fn tree_of(source: &Source) -> Result<tree::MlirModule> {
    with_stored(source, |stored| match stored {
        Encoded::Portable(bytes, _) => portable::decode(bytes),
        _ => stored.input()?.placing_errors(read),
    })
}

fn with_exported<T>(module: &hlo::Module, job: impl Fn(&Input) -> Result<T>) -> Result<T> {
    Error::all(hlo::verify::verify(module))?;
    with_checked(convert::export(module)?, job)
}

fn with_checked<T>(module: tree::MlirModule, job: impl Fn(&Input) -> Result<T>) -> Result<T> {
    Input::with_module(module, job).map_err(|error| match error.code() {
        Some(INVALID) => error.context("StableHLO is stricter than HLO here"),
        _ => error,
    })
}

/// Prints without MLIR.
fn plain_text(module: &tree::MlirModule) -> String {
    sdy::forms::to_custom(&module.to_string())
}

fn check_nesting(text: &str) -> Result<()> {
    let mut depth = 0;
    let mut is_too_deep = |token| {
        depth = (depth + syntax::nesting(token)).max(0);
        depth as usize > DEEPEST_NESTING
    };
    match syntax::tokens(text).find(|(_, token)| is_too_deep(token)) {
        Some((at, _)) => Err(Error::input(format!(
            "brackets are nested more than {DEEPEST_NESTING} deep"
        ))
        .with_label(at..at + 1, "")),
        None => Ok(()),
    }
}
