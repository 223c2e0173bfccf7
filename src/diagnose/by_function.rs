//! Compares all functions of one capture, or those of two captures by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::compare::Comparison;
use crate::formats::dump::{DumpedModule, Selection, Stage};
use crate::support::error::{Error, Fault, Result};
use crate::support::interrupt;

pub struct Pair {
    /// The second module of a function is `NAME#2`.
    pub name: String,
    /// `None` where only the other capture has it.
    pub old: Option<PathBuf>,
    pub new: Option<PathBuf>,
}

/// In the old capture's order, then what only the new one has.
pub fn pairs(old: &Path, new: &Path, selection: &Selection) -> Result<Vec<Pair>> {
    let old = named_files(old, selection)?;
    let mut new = BTreeMap::from_iter(named_files(new, selection)?);
    let mut pairs = Vec::from_iter(old.into_iter().map(|(name, file)| Pair {
        new: new.remove(&name),
        old: Some(file),
        name,
    }));
    pairs.extend(new.into_iter().map(|(name, file)| Pair {
        name,
        old: None,
        new: Some(file),
    }));
    Ok(pairs)
}

fn named_files(folder: &Path, selection: &Selection) -> Result<Vec<(String, PathBuf)>> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let stage = selection.stage.unwrap_or(Stage::Before);
    let name_one = |module: DumpedModule| {
        let function = module.name().strip_prefix("jit_").unwrap_or(module.name());
        let count = counts.entry(function.to_owned()).or_default();
        *count += 1;
        let name = match *count {
            1 => function.to_owned(),
            count => format!("{function}#{count}"),
        };
        Ok::<_, Error>((name, module.chosen_file(Some(stage))?))
    };
    selection
        .modules_in(folder)?
        .into_iter()
        .map(name_one)
        .collect()
}

#[derive(Serialize)]
pub struct Report {
    /// Whether every function that both sides have was run, and gave the same results.
    pub results_agree: bool,
    pub functions: Vec<Function>,
    #[serde(skip)]
    pub failures: Vec<Error>,
}

#[derive(Serialize)]
pub struct Function {
    pub name: String,
    pub status: Status,
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Agrees,
    Differs,
    Failed,
    Missing,
    New,
}

/// Goes on after a function that fails, unless all would.
pub fn compare_all(
    pairs: Vec<Pair>,
    compare: &dyn Fn(&Path, &Path) -> Result<Comparison>,
    max_ratio: Option<f64>,
    allows_missing: bool,
) -> Result<Report> {
    if !pairs
        .iter()
        .any(|pair| pair.old.is_some() && pair.new.is_some())
    {
        return Err(Error::input("the captures have no function in common")
            .with_help("`xlatool inspect` lists a capture's functions"));
    }
    let (mut functions, mut failures) = (Vec::new(), Vec::new());
    for Pair { name, old, new } in pairs {
        let (status, comparison, verdict) = match (old, new) {
            (None, _) => (Status::New, None, Ok(())),
            (_, None) if allows_missing => (Status::Missing, None, Ok(())),
            (_, None) => {
                let error = Error::input("the new capture lacks it").with_code("compare::missing");
                (
                    Status::Missing,
                    None,
                    Err(error.with_help("--allow-missing passes over it")),
                )
            }
            (Some(old), Some(new)) => match compare(&old, &new) {
                Ok(comparison) => {
                    let status = if comparison.results_agree {
                        Status::Agrees
                    } else {
                        Status::Differs
                    };
                    let verdict = comparison.check(max_ratio);
                    (status, Some(comparison), verdict)
                }
                Err(error) if error.fault() == Fault::Usage || interrupt::is_pending() => {
                    return Err(error);
                }
                Err(error) => (Status::Failed, None, Err(error)),
            },
        };
        let errors = verdict.err().into_iter().flat_map(Error::into_list);
        failures.extend(errors.map(|error| error.context(&name)));
        functions.push(Function {
            name,
            status,
            comparison,
        });
    }
    let is_bad = |function: &Function| matches!(function.status, Status::Differs | Status::Failed);
    Ok(Report {
        results_agree: !functions.iter().any(is_bad),
        functions,
        failures,
    })
}
