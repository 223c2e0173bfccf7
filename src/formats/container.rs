//! Files that hold modules as bytecode: a bare one, an export with its VJPs, or a SavedModel.

use super::saved_model;
use crate::source::{Format, Source};
use crate::stablehlo::Exported;
use crate::support::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    Bytecode,
    Export,
    SavedModel,
}

/// One module of a container.
pub struct Part {
    /// Such as `vjp`. `None` for the module that the file is mostly taken for.
    pub name: Option<String>,
    pub source: Source,
}

impl Container {
    pub fn of(source: &Source) -> Option<Self> {
        match source.format() {
            _ if saved_model::is_one(source.bytes()) => Some(Self::SavedModel),
            Ok(Format::JaxExport) => Some(Self::Export),
            Ok(Format::MlirBytecode) => Some(Self::Bytecode),
            _ => None,
        }
    }

    pub fn parts(self, source: &Source) -> Result<Vec<Part>> {
        let bytes = source.bytes();
        let modules = match self {
            Self::Bytecode => vec![bytes],
            Self::SavedModel if saved_model::is_cut_short(bytes) => {
                return Err(Error::input("the SavedModel is damaged or cut short")
                    .with_help("copy or save it again")
                    .in_source(source));
            }
            Self::SavedModel => saved_model::modules(bytes),
            Self::Export => {
                let all = Exported::with_vjps(bytes).map_err(|error| error.in_source(source))?;
                all.iter().map(|exported| exported.module).collect()
            }
        };
        if modules.is_empty() {
            return Err(Error::input("this SavedModel holds no StableHLO")
                .with_help(
                    "only a model from jax2tf or PyTorch/XLA has some, in its XlaCallModule ops",
                )
                .in_source(source));
        }
        let is_alone = modules.len() == 1;
        let part = |(index, module): (usize, &[u8])| {
            let name = match (self, index) {
                (Self::SavedModel, _) if !is_alone => Some(format!("module {}", index + 1)),
                (_, 0) => None,
                (_, 1) => Some("vjp".to_owned()),
                (_, order) => Some(format!("vjp of order {order}")),
            };
            let suffix = name
                .as_ref()
                .map_or(String::new(), |name| format!(" ({name})"));
            let source =
                Source::from_bytes(&format!("{}{suffix}", source.name()), module.to_vec())?;
            Ok(Part { name, source })
        };
        modules.into_iter().enumerate().map(part).collect()
    }

    /// Whether today's JAX refuses to load the file for its age.
    pub fn is_expired(self, source: &Source) -> bool {
        self == Self::Export
            && Exported::with_vjps(source.bytes())
                .is_ok_and(|all| all.iter().any(Exported::is_expired))
    }

    /// The file with other modules, and refreshed if it had expired. `None` keeps a module.
    pub fn with_modules(
        self,
        source: &Source,
        mut modules: Vec<Option<Vec<u8>>>,
    ) -> Result<Vec<u8>> {
        let bytes = source.bytes();
        match self {
            Self::Bytecode => Ok(modules.pop().flatten().unwrap_or_else(|| bytes.to_vec())),
            Self::SavedModel => Ok(saved_model::with_modules(bytes, &modules)),
            Self::Export if self.is_expired(source) => {
                Exported::with_modules(&Exported::refreshed(bytes)?, &modules)
            }
            Self::Export => Exported::with_modules(bytes, &modules),
        }
    }
}

/// Each module of a file that holds several; else the file itself.
pub fn each_module(source: Source) -> Result<Vec<Source>> {
    match Container::of(&source) {
        None | Some(Container::Bytecode) => Ok(source.into_modules()),
        Some(container) => Ok(container
            .parts(&source)?
            .into_iter()
            .map(|part| part.source)
            .collect()),
    }
}

/// The module of a SavedModel that has this number, from 1, or its only one.
pub fn choose(source: &Source, wanted: Option<&str>) -> Result<Source> {
    let mut parts = Container::SavedModel.parts(source)?;
    let count = parts.len();
    let number = wanted.map_or((count == 1).then_some(1), |wanted| wanted.parse().ok());
    match number.filter(|number| (1..=count).contains(number)) {
        Some(number) => Ok(parts.swap_remove(number - 1).source),
        None => Err(
            Error::input(format!("{} holds {count} modules", source.name()))
                .with_help(format!("choose one with --module, from 1 to {count}")),
        ),
    }
}
