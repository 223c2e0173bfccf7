//! The arrays that `--expect` names.

use crate::support::error::{Error, Result};
use crate::tensor::{Archive, ArrayName, InputSpec, Tensor};

use crate::worker;

/// What `--expect` names.
pub enum Expected<'a> {
    InOrder(&'a [InputSpec]),
    ByName(Archive),
}

pub type Named<'a> = (ArrayName<'a>, &'a Tensor);

impl<'a> Expected<'a> {
    /// Reads the files, so that a missing one is known before a long run.
    pub fn read(specs: &'a [InputSpec]) -> Result<Self> {
        if let [only] = specs
            && only.file().is_some_and(|file| {
                file.is_file() && file.extension().is_none_or(|ending| ending != "npy")
            })
            && let Some(archive) = only.archive()?
        {
            return Ok(Expected::ByName(archive));
        }
        specs.iter().try_for_each(|spec| {
            spec.dims()
                .map(drop)
                .map_err(|error| error.context("--expect"))
        })?;
        Ok(Expected::InOrder(specs))
    }

    /// Each expected array, with the index of its result.
    pub fn arrays(&self, results: &[Named<'_>]) -> Result<Vec<(usize, Tensor)>> {
        let in_context = |index: usize, want: Result<Tensor>| {
            want.map(|want| (index, want))
                .map_err(|error| error.context(format!("--expect for {}", results[index].0)))
        };
        let archive = match self {
            Self::ByName(archive) => archive,
            Self::InOrder(specs) if specs.len() > results.len() => {
                return Err(Error::usage(format!(
                    "--expect was given {} times for {} results",
                    specs.len(),
                    results.len()
                )));
            }
            Self::InOrder(specs) => {
                let no_random = || Err(Error::usage("a result cannot be expected to be `random`"));
                let wanted = specs
                    .iter()
                    .zip(results)
                    .map(|(spec, (_, got))| spec.resolve(got.element(), got.dims(), no_random));
                return wanted
                    .enumerate()
                    .map(|(index, want)| in_context(index, want))
                    .collect();
            }
        };
        let indices: Vec<usize> = (0..results.len())
            .filter(|&index| results[index].1.element().is_array())
            .collect();
        let names: Vec<ArrayName<'_>> = indices.iter().map(|&index| results[index].0).collect();
        let mut found = archive.arrange(&names, "result")?;
        match (
            archive.arrays().collect::<Vec<_>>().as_slice(),
            found.strays.is_empty(),
            names.first(),
        ) {
            (_, true, _) => {}
            // A file of one array stands for the first result, like any other --expect.
            ([(_, only)], _, Some(first)) if first.jax.is_none() => {
                found.arrays[0] = Some((*only).clone())
            }
            _ => return Err(archive.refuse_strays(&found.strays, &names, "result")),
        }
        if let unchecked @ 1.. = found.arrays.iter().filter(|array| array.is_none()).count() {
            worker::note(format!(
                "warning: {} has nothing for {unchecked} of {} results",
                archive.name(),
                names.len()
            ));
        }
        let stored = indices
            .into_iter()
            .zip(found.arrays)
            .filter_map(|(index, array)| Some((index, array?)));
        stored
            .map(|(index, array)| {
                in_context(
                    index,
                    array.expect(results[index].1.element(), results[index].1.dims()),
                )
            })
            .collect()
    }
}
