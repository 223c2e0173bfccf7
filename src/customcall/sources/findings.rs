//! What the gate reports of a library's source.

use serde::Serialize;

use super::discovery::Project;
use super::file::{Language, SourceFile};
use super::names::{Fix, Role};
use super::native::Native;
use super::python::{Python, PythonFile};
use super::python_uses::Use;
use super::signature::Convention;
use crate::support::error::Result;
use crate::support::parallel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Rule {
    Registration,
    Lowering,
    Capsule,
    Kernel,
    RemovedName,
}

impl Rule {
    pub const ALL: [Self; 5] = [
        Self::Registration,
        Self::Lowering,
        Self::Capsule,
        Self::Kernel,
        Self::RemovedName,
    ];

    pub fn description(self) -> &'static str {
        match self {
            Self::Registration => "A kernel is registered for a legacy API version",
            Self::Lowering => "A lowering rule makes a legacy custom call",
            Self::Capsule => "A capsule hands out a legacy kernel",
            Self::Kernel => "A kernel has a legacy signature, and no typed handler",
            Self::RemovedName => "Today's JAX lacks a name, or takes other arguments for it",
        }
    }
}

impl From<Rule> for &str {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::Registration => "legacy-registration",
            Rule::Lowering => "legacy-lowering",
            Rule::Capsule => "legacy-capsule",
            Rule::Kernel => "legacy-kernel",
            Rule::RemovedName => "removed-jax-name",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub rule: Rule,
    /// What a baseline knows it by: a target, a kernel or a name of JAX.
    pub target: String,
    pub message: String,
    pub replacement: String,
}

impl SourceFile {
    pub fn finding(
        &self,
        offset: usize,
        rule: Rule,
        target: &str,
        message: String,
        replacement: &str,
    ) -> Finding {
        Finding {
            file: self.path.to_string_lossy().into_owned(),
            line: self.line(offset),
            column: 1 + self.text[self.line_start(offset)..offset].chars().count(),
            rule,
            target: target.to_owned(),
            message,
            replacement: replacement.to_owned(),
        }
    }
}

impl Project {
    /// The findings of the files that were asked for, judged within their whole project.
    pub fn check(mut self) -> Result<Vec<Finding>> {
        let alone = self.findings();
        if !alone
            .iter()
            .any(|finding| matches!(finding.rule, Rule::Kernel | Rule::Capsule))
        {
            return Ok(alone);
        }
        self.add_context()?;
        let has_context = self.files.len() > self.named || !self.behind_trampolines.is_empty();
        Ok(if has_context { self.findings() } else { alone })
    }

    pub(in crate::customcall) fn findings(&self) -> Vec<Finding> {
        let python = Python::read(&self.files);
        let native = Native::read(&self.files, python.makes_capsules());
        let mut found = self.native_findings(&native);
        let of_uses = parallel::map(&python.files, |file| {
            Vec::from_iter(file.uses().iter().filter_map(Use::finding))
        });
        let registers_legacy = of_uses
            .iter()
            .flatten()
            .any(|it| it.rule == Rule::Registration);
        for (file, of_uses) in python
            .files
            .iter()
            .zip(of_uses)
            .filter(|(file, _)| file.index < self.named)
        {
            found.extend(of_uses);
            found.extend(file.import_findings());
            if registers_legacy && file.source.language == Language::Python {
                let calls = file.named_capsules();
                found.extend(
                    calls
                        .iter()
                        .map(|call| capsule(file.source, call.start_byte())),
                );
            }
        }
        found.sort();
        found.dedup();
        found
    }

    fn native_findings(&self, native: &Native<'_>) -> Vec<Finding> {
        let capsules = native.legacy_capsules().filter(|it| it.file < self.named);
        let mut found =
            Vec::from_iter(capsules.map(|it| capsule(&self.files[it.file], it.pointer.start)));
        for kernel in native.legacy_kernels().filter(|it| it.file < self.named) {
            let name = if kernel.name.is_word() {
                kernel.name.text
            } else {
                "lambda"
            };
            if self.behind_trampolines.contains(name) {
                continue;
            }
            let platform = if kernel.convention == Convention::Gpu {
                "GPU"
            } else {
                "CPU"
            };
            let message = format!("`{name}` has the signature of a legacy {platform} kernel");
            let advice = "call it from a typed handler: XLA_FFI_Error* handler(XLA_FFI_CallFrame*)";
            found.push(self.files[kernel.file].finding(
                kernel.name.start,
                Rule::Kernel,
                name,
                message,
                advice,
            ));
        }
        found
    }
}

fn capsule(file: &SourceFile, offset: usize) -> Finding {
    let message = "this capsule hands out a legacy kernel".to_owned();
    file.finding(
        offset,
        Rule::Capsule,
        "xla._CUSTOM_CALL_TARGET",
        message,
        "put the kernel's typed handler in it",
    )
}

impl Python<'_> {
    pub fn makes_capsules(&self) -> bool {
        let mut files = self
            .files
            .iter()
            .filter(|file| file.source.language == Language::Python);
        files.any(|file| {
            file.source.text.contains("PyCapsule_New")
                || file.source.text.contains("pycapsule")
                    && file.uses().iter().any(|it| it.name.role == Role::Capsule)
        })
    }
}

impl PythonFile<'_> {
    fn import_findings(&self) -> Vec<Finding> {
        let imports = self.bindings.iter().filter(|binding| !binding.is_passed_on);
        let findings = imports.filter_map(|binding| {
            let advice = binding.removed()?.advice();
            let message = format!("JAX has removed `{}`", binding.imported);
            Some(self.source.finding(
                binding.span.start,
                Rule::RemovedName,
                &binding.imported,
                message,
                &advice,
            ))
        });
        findings.collect()
    }
}

impl Use<'_> {
    pub fn finding(&self) -> Option<Finding> {
        let (full, written) = (self.name.full.as_str(), self.file.text(self.node));
        let target = self.target().unwrap_or(full);
        let (rule, target, message, advice) = match self.name.role {
            _ if self.is_legacy_registration() => {
                let advice = "register a typed handler with jax.ffi.register_ffi_target, without \
                              api_version=0";
                (
                    Rule::Registration,
                    target,
                    format!("`{written}` registers a legacy kernel"),
                    advice.to_owned(),
                )
            }
            role if self.is_legacy_lowering() => {
                let advice = match role {
                    Role::FfiCall | Role::FfiLowering => {
                        "leave the API version out, and pass the descriptor as an attribute"
                    }
                    _ => "use jax.ffi.ffi_lowering, with the same layouts and aliases",
                };
                (
                    Rule::Lowering,
                    target,
                    format!("`{written}` makes a legacy call"),
                    advice.to_owned(),
                )
            }
            Role::Constant if self.has_old_arguments() => {
                let advice = "pass only a NumPy value, such as numpy.int64(x)".to_owned();
                (
                    Rule::RemovedName,
                    full,
                    format!("`{full}` no longer takes these arguments"),
                    advice,
                )
            }
            _ if self.is_guarded() => return None,
            _ if self.has_old_arguments() => (
                Rule::RemovedName,
                full,
                format!("`{full}` no longer takes these arguments"),
                self.name.advice(),
            ),
            // Its import is reported.
            _ if !self.name.is_removed() || self.is_bare() && self.name.fix != Fix::Module => {
                return None;
            }
            Role::Builder => (
                Rule::Lowering,
                full,
                format!("`{written}` needs an XlaBuilder, which JAX has removed"),
                self.name.advice(),
            ),
            _ => {
                let member = self
                    .node
                    .parent()
                    .filter(|it| it.kind() == "attribute" && self.name.fix == Fix::Module);
                let member = member
                    .map(|it| format!(".{}", self.file.field(it, "attribute")))
                    .unwrap_or_default();
                (
                    Rule::RemovedName,
                    full,
                    format!("JAX has removed `{full}{member}`"),
                    self.name.advice(),
                )
            }
        };
        Some(
            self.file
                .source
                .finding(self.node.start_byte(), rule, target, message, &advice),
        )
    }
}
