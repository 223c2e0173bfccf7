//! A file's custom calls, whatever its format: reading it, migrating it and writing it back.

use std::path::Path;

use super::call::{Call, Sites};
use super::migrate::{Migration, Route, rewrites};
use super::sites::{HloSites, MlirSites, ModuleSites};
use super::{record, upgrade};
use crate::formats::container::{Container, Part};
use crate::hlo::{self, Module};
use crate::source::{Format, Source};
use crate::stablehlo;
use crate::support::error::{Error, Place, Result};

/// A file as it is stored, and what migration has made of its modules.
pub struct ModuleFile {
    source: Source,
    form: Form,
    /// For each of its modules; empty until one changes.
    changed: Vec<Option<Changed>>,
    /// The kernel of each call that has moved to one of today's jaxlib.
    upgraded: Vec<String>,
    is_refreshed: bool,
}

enum Form {
    Hlo,
    Mlir,
    Proto(Box<Module>),
    /// Each part with the text that it decodes to.
    Bytecode(Container, Vec<(Part, String)>),
}

#[derive(Clone, Copy)]
enum Code<'c> {
    Hlo(&'c str),
    Mlir(&'c str),
    Module(&'c Module),
}

enum Changed {
    Hlo(String),
    Mlir(String),
    Module(Box<Module>),
}

impl Changed {
    fn code(&self) -> Code<'_> {
        match self {
            Self::Hlo(text) => Code::Hlo(text),
            Self::Mlir(text) => Code::Mlir(text),
            Self::Module(module) => Code::Module(module),
        }
    }
}

impl Code<'_> {
    fn visit<T>(self, visit: impl FnOnce(&dyn Sites) -> Result<T>) -> Result<T> {
        match self {
            Self::Hlo(text) => visit(&HloSites::new(text)?),
            Self::Mlir(text) => visit(&MlirSites::new(text)?),
            Self::Module(module) => visit(&ModuleSites::new(module)),
        }
    }

    /// Also gives the kernels of the calls that are left for [`Code::upgrade`].
    fn migrate(
        self,
        migration: &Migration<'_>,
    ) -> Result<(Option<Changed>, Vec<Route>, Vec<String>)> {
        let mut routes = Vec::new();
        let mut dropped = Vec::new();
        let mut plan = |sites: &dyn Sites| -> Result<_> {
            routes = migration.plan(sites)?;
            let left = sites.calls().iter().filter(|call| migration.upgrades(call));
            dropped = left
                .map(|call| record::kernel_name(call).to_owned())
                .collect();
            Ok(Some(rewrites(&routes)).filter(|rewrites| !rewrites.is_empty()))
        };
        let changed = match self {
            Self::Hlo(text) => {
                let sites = HloSites::new(text)?;
                plan(&sites)?.map(|rewrites| Changed::Hlo(sites.rewrite(&rewrites)))
            }
            Self::Mlir(text) => {
                let sites = MlirSites::new(text)?;
                plan(&sites)?.map(|rewrites| Changed::Mlir(sites.rewrite(&rewrites)))
            }
            Self::Module(module) => {
                let sites = ModuleSites::new(module);
                plan(&sites)?.map(|rewrites| {
                    let mut changed = Box::new(module.clone());
                    sites.locate(rewrites).apply(&mut changed);
                    Changed::Module(changed)
                })
            }
        };
        Ok((changed, routes, dropped))
    }

    fn upgrade(self, migration: &Migration<'_>) -> Result<Option<Changed>> {
        let is_chosen = |call: &Call| migration.upgrades(call);
        Ok(match self {
            Self::Hlo(text) => upgrade::upgrade_hlo_text(text, &is_chosen)?.map(Changed::Hlo),
            Self::Mlir(text) => upgrade::upgrade_mlir(text, &is_chosen)?.map(Changed::Mlir),
            Self::Module(module) => {
                let mut changed = Box::new(module.clone());
                upgrade::upgrade_module(&mut changed, &is_chosen)?
                    .then_some(Changed::Module(changed))
            }
        })
    }

    fn text(self) -> String {
        match self {
            Self::Hlo(text) | Self::Mlir(text) => text.to_owned(),
            Self::Module(module) => hlo::text::print(module),
        }
    }
}

impl ModuleFile {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        Ok(Self {
            form: Self::form(&source).map_err(|error| error.in_source(&source))?,
            source,
            changed: Vec::new(),
            upgraded: Vec::new(),
            is_refreshed: false,
        })
    }

    fn form(source: &Source) -> Result<Form> {
        if let Some(container) = Container::of(source) {
            let decode = |part: Part| {
                let text = stablehlo::text(&part.source)?.into_owned();
                Ok((part, text))
            };
            let parts = container.parts(source)?.into_iter().map(decode);
            return Ok(Form::Bytecode(container, parts.collect::<Result<_>>()?));
        }
        Ok(match source.format()? {
            Format::HloText => Form::Hlo,
            Format::MlirText => Form::Mlir,
            Format::HloProto => Form::Proto(hlo::proto::decode(source.bytes())?.into()),
            Format::HloJson => Form::Proto(hlo::json::from_json(source.text()?)?.into()),
            Format::HloProtoText => {
                Form::Proto(hlo::proto::decode_text(source.text()?)?.module.into())
            }
            _ => {
                return Err(Error::input("this is compiled code")
                    .with_help("use the module that it was compiled from"));
            }
        })
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Each of its modules as a file that `run` takes.
    pub fn runnable(&self) -> Result<Vec<Source>> {
        let copy = |source: &Source| Source::from_bytes(source.name(), source.bytes().to_vec());
        match &self.form {
            Form::Bytecode(Container::SavedModel, parts) => {
                parts.iter().map(|(part, _)| copy(&part.source)).collect()
            }
            _ => Ok(vec![copy(&self.source)?]),
        }
    }

    /// Its modules as they were read, each with its name inside a container.
    fn modules(&self) -> Result<Vec<(Code<'_>, Option<&str>)>> {
        Ok(match &self.form {
            Form::Hlo => vec![(Code::Hlo(self.source.text()?), None)],
            Form::Mlir => vec![(Code::Mlir(self.source.text()?), None)],
            Form::Proto(module) => vec![(Code::Module(module), None)],
            Form::Bytecode(_, parts) => {
                let named = parts
                    .iter()
                    .map(|(part, text)| (Code::Mlir(text), part.name.as_deref()));
                named.collect()
            }
        })
    }

    /// Where a call is, if the file is text that an editor can show it in.
    pub fn place(&self, call: &Call) -> Option<Place> {
        match self.form {
            Form::Hlo | Form::Mlir => Some(self.source.place(call.span.as_ref()?.start)),
            _ => None,
        }
    }

    /// Shows `visit` the calls of each module, and its name inside a container.
    pub fn visit(
        &self,
        mut visit: impl FnMut(&dyn Sites, Option<&str>) -> Result<()>,
    ) -> Result<()> {
        let mut modules = self.modules()?.into_iter();
        modules
            .try_for_each(|(code, part)| code.visit(|sites| visit(sites, part)))
            .map_err(|error| error.in_source(&self.source))
    }

    /// Migrates the file in memory.
    pub fn migrate(&mut self, migration: &Migration<'_>) -> Result<Vec<Route>> {
        let mut all_routes = Vec::new();
        let mut all_changed = Vec::new();
        let mut upgraded = Vec::new();
        let placed = |error: Error| error.in_source(&self.source);
        for (code, _) in self.modules()? {
            let (mut changed, routes, dropped) = code.migrate(migration).map_err(placed)?;
            if !dropped.is_empty() {
                let latest = changed.as_ref().map_or(code, Changed::code);
                // An error must point into the file as it is stored.
                let in_original = |error| placed(code.upgrade(migration).err().unwrap_or(error));
                changed = latest.upgrade(migration).map_err(in_original)?;
            }
            all_routes.extend(routes);
            all_changed.push(changed);
            upgraded.extend(dropped);
        }
        self.changed = all_changed;
        self.upgraded = upgraded;
        self.is_refreshed = (migration.upgrade || self.is_changed())
            && matches!(self.form, Form::Bytecode(container, _) if container.is_expired(&self.source));
        Ok(all_routes)
    }

    pub fn is_changed(&self) -> bool {
        self.is_refreshed || self.changed.iter().any(Option::is_some)
    }

    pub fn upgraded(&self) -> &[String] {
        &self.upgraded
    }

    /// Whether it is an export that today's JAX refused for its age, and now loads.
    pub fn is_refreshed(&self) -> bool {
        self.is_refreshed
    }

    /// An output with the ending of this file is also stored like it.
    pub fn bytes_for(&self, output: Option<&Path>) -> Result<Vec<u8>> {
        let own = self.source.path().and_then(Path::extension);
        self.bytes(output.is_some_and(|output| output.extension() == own))
    }

    /// The file in its own format. `as_stored` keeps its compression and encoding too.
    pub fn bytes(&self, as_stored: bool) -> Result<Vec<u8>> {
        let source = &self.source;
        let text = |text: &str| match as_stored {
            true => source.encode_like_original(text),
            false => source.restore(text).map(String::into_bytes),
        };
        let binary = |bytes| match as_stored {
            true => source.compress_like_original(bytes),
            false => Ok(bytes),
        };
        let bytes = match (self.changed.first().and_then(Option::as_ref), source.text()) {
            _ if self.is_changed()
                && let Form::Bytecode(container, parts) = &self.form =>
            {
                let encode = |((part, _), changed): (&(Part, String), &Option<Changed>)| {
                    let edited = changed.as_ref().map(|changed| changed.code().text());
                    edited
                        .map(|edited| stablehlo::encode_like(&part.source, &edited))
                        .transpose()
                };
                let modules = parts
                    .iter()
                    .zip(&self.changed)
                    .map(encode)
                    .collect::<Result<_>>()?;
                container.with_modules(source, modules).and_then(binary)
            }
            (None, Ok(same)) => text(same),
            (None, Err(_)) => binary(source.bytes().to_vec()),
            (Some(Changed::Hlo(edited) | Changed::Mlir(edited)), _) => text(edited),
            (Some(Changed::Module(module)), _) if source.format()? == Format::HloJson => {
                text(&hlo::json::to_json(module, &Default::default()))
            }
            (Some(Changed::Module(module)), Ok(original)) => hlo::proto::text_to_binary(original)
                .and_then(|binary| hlo::proto::replace_module(&binary, module))
                .and_then(|binary| hlo::proto::binary_to_text(&binary))
                .and_then(|edited| text(&edited)),
            (Some(Changed::Module(module)), Err(_)) => {
                hlo::proto::replace_module(source.bytes(), module).and_then(binary)
            }
        };
        bytes.map_err(|error| error.in_source(source))
    }

    /// A unified diff. For a binary format, of the text that it decodes to.
    pub fn diff(&self) -> Result<String> {
        let name = self
            .source
            .name()
            .trim_start_matches("./")
            .trim_start_matches('/');
        let mut diffs = String::new();
        for ((code, part), changed) in self.modules()?.into_iter().zip(&self.changed) {
            let Some(after) = changed.as_ref().map(|changed| changed.code().text()) else {
                continue;
            };
            let (before, after) = match self.form {
                Form::Hlo | Form::Mlir => (
                    self.source.original_text()?.to_owned(),
                    self.source.restore(&after)?,
                ),
                _ => (code.text(), after),
            };
            let name = part.map_or(name.to_owned(), |part| format!("{name} ({part})"));
            diffs += &unified_diff(&name, Some(&before), &after);
        }
        Ok(diffs)
    }
}

/// `before` is `None` for a new file.
pub(super) fn unified_diff(name: &str, before: Option<&str>, after: &str) -> String {
    let diff = similar::TextDiff::configure()
        .algorithm(similar::Algorithm::Patience)
        .diff_lines(before.unwrap_or_default(), after);
    let [old, new] = ["a", "b"].map(|side| patch_name(&format!("{side}/{name}")));
    let old = if before.is_some() { &old } else { "/dev/null" };
    diff.unified_diff().header(old, &new).to_string()
}

/// A path as `patch` and `git apply` read it: in quotes unless it is plain.
fn patch_name(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if path.bytes().all(is_plain) {
        return path.to_owned();
    }
    let escaped = path
        .bytes()
        .map(|byte| match is_plain(byte) || byte == b' ' {
            true => char::from(byte).to_string(),
            false => format!("\\{byte:03o}"),
        });
    format!("\"{}\"", escaped.collect::<String>())
}
