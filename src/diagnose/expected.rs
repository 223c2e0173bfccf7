//! The arrays that `--expect` names.
//!
//! Invariant: a result goes unchecked only where the user says so, and never do all of them.

use std::path::Path;
use std::str::FromStr;

use super::evidence::{NOTHING_COMPARED, refuse_all_nan};
use crate::support::error::{Error, Result, clip};
use crate::tensor::{Archive, ArrayName, InputSpec, Tensor, Tolerance};

/// One `--expect`. `_` skips a result.
#[derive(Clone)]
pub struct Expectation(Option<InputSpec>);

pub struct Expected<'a> {
    arrays: Arrays<'a>,
    /// Results with no expected array pass.
    is_partial: bool,
    tolerance: Tolerance,
}

enum Arrays<'a> {
    InOrder(&'a [Expectation]),
    ByName(Archive),
}

pub type Named<'a> = (ArrayName<'a>, &'a Tensor);

/// What a result is held against.
enum Wanted {
    /// The user wrote its values, so a NaN is meant.
    Stated(Tensor),
    Stored(Tensor),
    Skipped,
    Missing,
}

impl FromStr for Expectation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "_" => Ok(Self(None)),
            _ => Ok(Self(Some(text.parse()?))),
        }
    }
}

impl Expectation {
    pub fn file(&self) -> Option<&Path> {
        self.0.as_ref()?.file()
    }
}

impl<'a> Expected<'a> {
    /// Reads the files, so that a missing one is known before a long run.
    pub fn read(given: &'a [Expectation], is_partial: bool, tolerance: Tolerance) -> Result<Self> {
        let holds_many =
            |file: &Path| file.is_file() && file.extension().is_none_or(|ending| ending != "npy");
        let arrays = if let [Expectation(Some(only))] = given
            && only.file().is_some_and(holds_many)
            && let Some(archive) = only.archive()?
        {
            Arrays::ByName(archive)
        } else {
            for spec in given.iter().flat_map(|each| &each.0) {
                spec.dims().map_err(|error| error.context("--expect"))?;
            }
            Arrays::InOrder(given)
        };
        Ok(Self {
            arrays,
            is_partial,
            tolerance,
        })
    }

    /// Whether there is no `--expect` at all.
    pub fn is_empty(&self) -> bool {
        matches!(self.arrays, Arrays::InOrder([]))
    }

    /// Each expected array, with the index of its result.
    pub fn arrays(&self, results: &[Named<'_>]) -> Result<Vec<(usize, Tensor)>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        // A token has no values, and takes no --expect.
        let (indices, results): (Vec<usize>, Vec<Named<'_>>) = (0..)
            .zip(results.iter().copied())
            .filter(|(_, (_, got))| got.element().is_array())
            .unzip();
        let wanted = match &self.arrays {
            Arrays::InOrder(given) => in_order(given, &results)?,
            Arrays::ByName(archive) => by_name(archive, &results)?,
        };
        let (mut arrays, mut missing, mut nans) = (Vec::new(), Vec::new(), Vec::new());
        for ((index, (name, got)), wanted) in indices.into_iter().zip(results).zip(wanted) {
            match wanted {
                Wanted::Stated(want) => arrays.push((index, want)),
                Wanted::Stored(want) => {
                    if want.is_all_nan() {
                        nans.push((name, got));
                    }
                    arrays.push((index, want));
                }
                Wanted::Skipped => {}
                Wanted::Missing if got.count() == 0 => {}
                Wanted::Missing => missing.push(name.to_string()),
            }
        }
        if arrays.is_empty() {
            return Err(Error::input("--expect has no array for any result")
                .with_code(NOTHING_COMPARED)
                .with_help("`run --output want.npz` writes a file with all results"));
        }
        if !missing.is_empty() && !self.is_partial {
            let missing = clip(&missing.join(", "), 400);
            return Err(Error::input(format!("--expect has nothing for {missing}"))
                .with_code(NOTHING_COMPARED)
                .with_help(
                    "give an array for each result; `--expect _` skips one, and --expect-partial \
                     all that have none",
                ));
        }
        refuse_all_nan(nans, self.tolerance)?;
        Ok(arrays)
    }
}

fn in_order(given: &[Expectation], results: &[Named<'_>]) -> Result<Vec<Wanted>> {
    if given.len() > results.len() {
        return Err(Error::usage(format!(
            "--expect was given {} times for {} results",
            given.len(),
            results.len()
        )));
    }
    let no_random = || Err(Error::usage("a result cannot be expected to be `random`"));
    let wanted = |(index, (name, got)): (usize, &Named<'_>)| {
        let spec = match given.get(index) {
            Some(Expectation(Some(spec))) => spec,
            Some(Expectation(None)) => return Ok(Wanted::Skipped),
            None => return Ok(Wanted::Missing),
        };
        let want = spec
            .resolve(got.element(), got.dims(), no_random)
            .map_err(|error| error.context(format!("--expect for {name}")))?;
        Ok(match spec.file() {
            Some(_) => Wanted::Stored(want),
            None => Wanted::Stated(want),
        })
    };
    results.iter().enumerate().map(wanted).collect()
}

fn by_name(archive: &Archive, results: &[Named<'_>]) -> Result<Vec<Wanted>> {
    let names: Vec<ArrayName<'_>> = results.iter().map(|&(name, _)| name).collect();
    let mut found = archive.arrange(&names, "result")?;
    if !found.strays.is_empty() {
        match (&Vec::from_iter(archive.arrays())[..], names.first()) {
            // A file of one array stands for the first result, like any other --expect.
            ([(_, only)], Some(first)) if first.jax.is_none() => found.arrays[0] = Some(*only),
            _ => return Err(archive.refuse_strays(&found.strays, &names, "result")),
        }
    }
    let stored = results.iter().zip(found.arrays);
    stored
        .map(|((name, got), array)| match array {
            Some(array) => array
                .expect(got.element(), got.dims())
                .map(Wanted::Stored)
                .map_err(|error| error.context(format!("--expect for {name}"))),
            None => Ok(Wanted::Missing),
        })
        .collect()
}
