//! The rule for a program's entry function.

use std::ops::Range;

use crate::support::error::{Error, Result};

/// A function of the outermost module. Those of nested modules are no candidates.
pub(super) struct Candidate<'n> {
    pub name: &'n str,
    pub is_public: bool,
    pub span: Option<Range<usize>>,
}

/// The index of the function named `main`, else of the only public one, else of the only one.
pub(super) fn choose(functions: &[Candidate<'_>]) -> Result<usize> {
    if let Some(main) = functions
        .iter()
        .position(|function| function.name == "main")
    {
        return Ok(main);
    }
    let has_public = functions.iter().any(|function| function.is_public);
    let fitting: Vec<usize> = (0..functions.len())
        .filter(|&index| functions[index].is_public || !has_public)
        .collect();
    match fitting[..] {
        [] => Err(Error::input("the module has no function")
            .with_help("a program starts at `func.func @main`, in the outermost module")),
        [only] => Ok(only),
        [first, second, ..] => Err(Error::input(
            "the module has several functions, and none is named `main`",
        )
        .at(functions[first].span.clone(), "this one")
        .at(functions[second].span.clone(), "or this one?")
        .with_help("rename the entry function `@main`")),
    }
}
