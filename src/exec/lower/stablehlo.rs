//! Lowers StableHLO text, with no MLIR library wherever it can. The compiler verifies the result.

use std::borrow::Cow;

use super::Lowering;
use crate::backends::{CodeFormat, CompileOptions, Job};
use crate::passes::lowering;
use crate::stablehlo::{self, Version, scan};
use crate::support::error::Result;

impl Lowering<'_> {
    pub(super) fn stablehlo(&mut self) -> Result<Job> {
        let text;
        (text, self.needs) = self
            .kernels
            .prepare_mlir(self.program.source.text()?, self.compiler)?;
        if !self.needs.is_empty() || matches!(text, Cow::Owned(_)) {
            self.steps.push(self.calls_step());
        }
        self.stablehlo_job(&text, CompileOptions::new(self.program.signature.grid))
    }

    /// For text whose custom calls are ready.
    pub(super) fn stablehlo_job(&mut self, text: &str, mut options: CompileOptions) -> Result<Job> {
        let mut text = match self.compiler.stablehlo_version {
            Some(version) => self.for_version(text, version)?,
            None => Cow::Borrowed(text),
        };
        if self.compiler.is_default
            && let Some(steered) = stablehlo::avoid_folding_faults(&text)
        {
            self.steps.push(
                "keep jaxlib from folding sums of booleans and total orders wrongly".to_owned(),
            );
            text = steered.into();
        }
        options.uses_shardy = ["sdy.mesh", "mesh<"]
            .iter()
            .any(|sign| scan::find_outside_strings(&text, sign).next().is_some());
        // XLA starts at `main`, and our entry may be the only function under another name.
        let entry = scan::entry_function(&text)?;
        let mut edits = scan::Edits::default();
        if entry.name != "main" {
            let is_symbol = entry.name_piece.text.starts_with('@');
            edits.replace(
                entry.name_piece.span(),
                if is_symbol { "@main" } else { "\"main\"" },
            );
        }
        Ok(Job {
            format: CodeFormat::Mlir,
            code: edits.apply(&text).into_bytes(),
            options,
        })
    }

    pub(super) fn text_for_iree(&mut self, text: &str) -> Result<String> {
        /// The last one before `fma`, `exp2` and `log2`, which IREE does not know.
        const VERSION: Version = [1, 20, 0];
        Ok(self.for_version(text, VERSION)?.into_owned())
    }

    fn for_version<'t>(&mut self, text: &'t str, version: Version) -> Result<Cow<'t, str>> {
        let lowered = for_version(text, version)?;
        if matches!(lowered, Cow::Owned(_)) {
            let [major, minor, _] = version;
            self.steps.push(format!(
                "rewrite what StableHLO {major}.{minor} does not read"
            ));
        }
        Ok(lowered)
    }
}

pub(in crate::exec) fn for_version(text: &str, version: Version) -> Result<Cow<'_, str>> {
    let expand = |module: &mut _| {
        lowering::expand_newer_ops(module, version)?;
        super::hlo::verify_after(module, "expand a newer op")
    };
    stablehlo::lower(text, version, &expand)
}
