//! The documented interface, as thin views of the hidden layers.
//!
//! Invariant: nothing that is reached from here forks, sets a global or touches the allocator.

mod custom_call;
mod error;
mod views;

use std::fmt;
use std::str::FromStr;

use crate::{customcall, hlo, passes, support};
pub use custom_call::{ApiVersion, CustomCall};
pub use error::{Error, Result};
pub use views::{Computation, Instruction};

/// An HLO module. It prints as HLO text, with every constant in full.
#[derive(Clone)]
pub struct Module(hlo::Module);

impl Module {
    /// Reads HLO text. Only syntax and names are checked; [`Module::verify`] does the rest.
    pub fn from_text(text: &str) -> Result<Self> {
        Ok(Self(hlo::text::parse(text)?))
    }

    /// Reads a binary `HloModuleProto`, `HloProto` or `HloSnapshot`.
    pub fn from_proto(bytes: &[u8]) -> Result<Self> {
        Ok(Self(hlo::proto::decode(bytes)?))
    }

    /// Writes a binary `HloModuleProto`.
    pub fn to_proto(&self) -> Result<Vec<u8>> {
        Ok(hlo::proto::encode(&self.0)?)
    }

    /// The name after `HloModule`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Everything that XLA's verifier would refuse, in the order of the text. Empty for a valid
    /// module.
    pub fn verify(&self) -> Vec<Error> {
        hlo::verify::verify(&self.0)
            .into_iter()
            .map(Error::from)
            .collect()
    }

    /// The computation at which the program starts.
    pub fn entry(&self) -> Computation<'_> {
        Computation::new(&self.0, self.0.entry())
    }

    /// Every computation, the entry among them.
    pub fn computations(&self) -> impl Iterator<Item = Computation<'_>> {
        self.0
            .computations()
            .map(|(_, computation)| Computation::new(&self.0, computation))
    }

    /// Verifies the module and runs passes over it, named as `xlatool opt --passes` names them.
    /// Says whether any changed it. After an error the module is as it was.
    ///
    /// `constant-fold`, which `simplify` includes, needs a device: it is an error here once it has
    /// work.
    pub fn run_passes(&mut self, names: &[&str]) -> Result<bool> {
        const FOLD_LIMIT_BYTES: u64 = 1 << 20;
        let pipeline = passes::Pipeline::from_names(names)?;
        if pipeline.has("exec") {
            let message = "the library starts no process; use `xlatool opt` for the pass `exec`";
            return Err(support::error::Error::usage(message).into());
        }
        support::error::Error::all(hlo::verify::verify(&self.0))?;
        let no_device = || {
            support::error::Error::environment(
                "folding constants needs a device; use `xlatool opt`",
            )
        };
        let context = passes::Context {
            fast_math: false,
            fold_limit: FOLD_LIMIT_BYTES,
            verify: hlo::verify::Options::default(),
            timeout: None,
            evaluate: &|_, _| Err(no_device()),
            run_xla: &|_, _| {
                let message = "XLA's passes need a compiler; use `xlatool opt`";
                Err(support::error::Error::environment(message))
            },
            kept_types: &|_| Vec::new(),
            note: &|_| {},
        };
        let mut module = self.0.clone();
        let mut changed = false;
        pipeline.run(&mut module, &context, |step| {
            changed |= step.changed;
            Ok(())
        })?;
        self.0 = module;
        Ok(changed)
    }

    /// Every custom call, in every computation.
    pub fn custom_calls(&self) -> impl Iterator<Item = CustomCall<'_>> {
        let instructions = self.computations().flat_map(Computation::instructions);
        instructions.filter_map(CustomCall::of)
    }

    /// Moves every call of a kernel to one API version, as `xlatool migrate` does, and says whether
    /// any moved.
    /// Calls that belong to the compiler stay. After an error the module is as it was.
    pub fn migrate_custom_calls(&mut self, to: ApiVersion) -> Result<bool> {
        if to == ApiVersion::Unspecified {
            return Err(support::error::Error::usage(
                "a call cannot move to an unspecified API version",
            )
            .into());
        }
        Ok(customcall::migrate_module(&mut self.0, to.into_hlo())?)
    }
}

impl FromStr for Module {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_text(text)
    }
}

impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hlo::text::print(&self.0))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Module").field(&self.name()).finish()
    }
}
