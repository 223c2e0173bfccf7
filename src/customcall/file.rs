//! A file's custom calls, whatever its format: reading it, migrating it and writing it back.

use std::path::Path;

use super::call::{Call, Rewrites, Sites};
use super::migrate::{Migration, Route, rewrites};
use super::sites::{HloSites, MlirSites, ModuleSites};
use crate::hlo::{self, Module};
use crate::source::{Format, Source};
use crate::stablehlo;
use crate::support::error::{Error, Place, Result};

/// A program as it is stored.
pub struct ModuleFile {
    source: Source,
    form: Form,
    changed: Option<Changed>,
}

enum Form {
    Hlo,
    Mlir,
    /// With the text that it decodes to.
    Bytecode(String),
    Proto(Box<Module>),
}

enum Changed {
    Text(String),
    Module(Box<Module>),
}

impl ModuleFile {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let form = || match source.format()? {
            Format::HloText => Ok(Form::Hlo),
            Format::MlirText => Ok(Form::Mlir),
            Format::MlirBytecode | Format::JaxExport => {
                Ok(Form::Bytecode(stablehlo::text(&source)?.into_owned()))
            }
            Format::HloProto => Ok(Form::Proto(hlo::proto::decode(source.bytes())?.into())),
            Format::HloProtoText => Ok(Form::Proto(
                hlo::proto::decode_text(source.text()?)?.module.into(),
            )),
            Format::Executable | Format::Vmfb => Err(Error::input("this is compiled code")
                .with_help("use the module that it was compiled from")),
        };
        Ok(Self {
            form: form().map_err(|error| error.in_source(&source))?,
            source,
            changed: None,
        })
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Where a call is, if the file is text that an editor can show it in.
    pub fn place(&self, call: &Call) -> Option<Place> {
        let span = call
            .span
            .as_ref()
            .filter(|_| matches!(self.form, Form::Hlo | Form::Mlir))?;
        Some(self.source.place(span.start))
    }

    /// Shows the calls to `visit`. Its errors get their place.
    pub fn visit<T>(&self, visit: impl FnOnce(&dyn Sites) -> Result<T>) -> Result<T> {
        self.rewritten(|sites| Ok((Rewrites::new(), visit(sites)?)))
            .map(|(_, seen)| seen)
    }

    /// Migrates the program in memory.
    pub fn migrate(&mut self, migration: &Migration<'_>) -> Result<Vec<Route>> {
        let routes;
        (self.changed, routes) = self.rewritten(|sites| {
            migration
                .plan(sites)
                .map(|routes| (rewrites(&routes), routes))
        })?;
        Ok(routes)
    }

    fn rewritten<T>(
        &self,
        plan: impl FnOnce(&dyn Sites) -> Result<(Rewrites, T)>,
    ) -> Result<(Option<Changed>, T)> {
        let rewritten = || match &self.form {
            Form::Hlo => {
                let sites = HloSites::new(self.source.text()?)?;
                let (rewrites, planned) = plan(&sites)?;
                Ok((
                    (!rewrites.is_empty()).then(|| Changed::Text(sites.rewrite(&rewrites))),
                    planned,
                ))
            }
            Form::Mlir | Form::Bytecode(_) => {
                let sites = MlirSites::new(if let Form::Bytecode(text) = &self.form {
                    text
                } else {
                    self.source.text()?
                })?;
                let (rewrites, planned) = plan(&sites)?;
                Ok((
                    (!rewrites.is_empty()).then(|| Changed::Text(sites.rewrite(&rewrites))),
                    planned,
                ))
            }
            Form::Proto(module) => {
                let sites = ModuleSites::new(module);
                let (rewrites, planned) = plan(&sites)?;
                let changed = (!rewrites.is_empty()).then(|| {
                    let mut changed = module.clone();
                    sites.locate(rewrites).apply(&mut changed);
                    Changed::Module(changed)
                });
                Ok((changed, planned))
            }
        };
        rewritten().map_err(|error: Error| error.in_source(&self.source))
    }

    pub fn is_changed(&self) -> bool {
        self.changed.is_some()
    }

    /// The program in its own format. `as_stored` keeps the file's compression and encoding too.
    pub fn bytes(&self, as_stored: bool) -> Result<Vec<u8>> {
        let source = &self.source;
        let text = |text: &str| {
            if as_stored {
                source.encode_like_original(text)
            } else {
                source.restore(text).map(String::into_bytes)
            }
        };
        let binary = |bytes| {
            if as_stored {
                source.compress_like_original(bytes)
            } else {
                Ok(bytes)
            }
        };
        let bytes = match (&self.changed, &self.form, source.text()) {
            (None, _, Ok(same)) => text(same),
            (None, _, Err(_)) => binary(source.bytes().to_vec()),
            (Some(Changed::Text(edited)), Form::Bytecode(_), _) => {
                stablehlo::encode_like(source, edited).and_then(binary)
            }
            (Some(Changed::Text(edited)), ..) => text(edited),
            (Some(Changed::Module(module)), _, Ok(original)) => {
                hlo::proto::text_to_binary(original)
                    .and_then(|binary| {
                        hlo::proto::binary_to_text(&hlo::proto::replace_module(&binary, module)?)
                    })
                    .and_then(|edited| text(&edited))
            }
            (Some(Changed::Module(module)), ..) => {
                hlo::proto::replace_module(source.bytes(), module).and_then(binary)
            }
        };
        bytes.map_err(|error| error.in_source(source))
    }

    /// A unified diff. For a binary format, of the text that it decodes to.
    pub fn diff(&self) -> Result<String> {
        let (before, after) = match (&self.changed, &self.form) {
            (Some(Changed::Module(after)), Form::Proto(before)) => {
                (hlo::text::print(before), hlo::text::print(after))
            }
            (Some(Changed::Text(after)), Form::Bytecode(before)) => (before.clone(), after.clone()),
            (Some(Changed::Text(after)), _) => (
                self.source.original_text()?.to_owned(),
                self.source.restore(after)?,
            ),
            _ => return Ok(String::new()),
        };
        let name = self
            .source
            .name()
            .trim_start_matches("./")
            .trim_start_matches('/');
        let diff = similar::TextDiff::configure()
            .algorithm(similar::Algorithm::Patience)
            .diff_lines(&before, &after);
        Ok(diff
            .unified_diff()
            .header(&format!("a/{name}"), &format!("b/{name}"))
            .to_string())
    }
}
