//! The kernels that a prepared program calls. A stored executable keeps the list.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::customcall::Call;
use crate::hlo::ApiVersion;
use crate::support::error::Error;

/// The code of the error for a run that reached a Python callback.
pub const REACHED_CALLBACK: &str = "run::callback";
/// The target that stands in for a skipped Python callback, and does nothing.
pub(super) const SKIPPED: &str = "xlatool.skipped";
/// How the targets start that stand in for other Python callbacks, and fail.
pub(super) const CALLBACK: &str = "xlatool.callback.";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Needs(pub(super) BTreeMap<String, Need>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Need {
    /// The number of the kernel's API version; `None` for one of our own handlers.
    pub version: Option<i32>,
    /// Of its first call.
    pub span: Option<Range<usize>>,
    /// The module from which jaxlib itself registers it.
    #[serde(default)]
    pub jaxlib_module: Option<String>,
    /// `file:line` in the user's program.
    #[serde(default)]
    source_line: Option<String>,
}

impl Need {
    /// One of our own handlers.
    pub fn own(call: &Call) -> Self {
        Self {
            version: None,
            span: call.span.clone(),
            jaxlib_module: None,
            source_line: None,
        }
    }

    pub fn kernel(call: &Call, version: ApiVersion) -> Self {
        Self {
            version: Some(version.number()),
            ..Self::own(call)
        }
    }

    pub fn of_jaxlib(call: &Call, module: &str) -> Self {
        Self {
            jaxlib_module: Some(module.to_owned()),
            ..Self::kernel(call, call.version)
        }
    }

    pub fn called_at(self, source_line: Option<String>) -> Self {
        Self {
            source_line,
            ..self
        }
    }
}

impl Needs {
    pub(super) fn add(&mut self, target: &str, need: Need) {
        self.0.entry(target.to_owned()).or_insert(need);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn jaxlib_modules(&self) -> impl Iterator<Item = String> {
        self.0
            .values()
            .filter_map(|need| need.jaxlib_module.clone())
    }

    /// A clearer error than a run's own, if the run reached a Python callback.
    pub fn reached_callback(&self, failure: &Error) -> Option<Error> {
        let is_it = |(target, _): &(&String, &Need)| {
            target.starts_with(CALLBACK) && failure.message().contains(*target)
        };
        let (target, need) = self.0.iter().find(is_it)?;
        let place = need
            .source_line
            .as_ref()
            .map(|line| format!(" at {line}"))
            .unwrap_or_default();
        let help = match target.ends_with("effect") {
            true => "--skip-callbacks runs past those that return nothing, such as jax.debug.print",
            false => {
                "a check such as equinox.error_if calls back only when it fails, so try real \
                 inputs; otherwise remove pure_callback or io_callback, and dump the program again"
            }
        };
        let error = Error::input(format!(
            "the run reached a Python callback{place}, and the process that held its function is \
             gone"
        ));
        Some(
            error
                .with_code(REACHED_CALLBACK)
                .with_help(help)
                .at(need.span.clone(), "called here"),
        )
    }
}
