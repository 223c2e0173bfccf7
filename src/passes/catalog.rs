//! The one list of passes: names, arguments and summaries.

use std::sync::LazyLock;

use super::context::Context;
use super::rewrites::{REWRITES, Rewrite, Sites};
use super::*;
use crate::hlo::Module;
use crate::support::error::{Error, Result};

/// A pass with its argument bound.
pub(super) type Action = Box<dyn Fn(&mut Module, &Context) -> Result<bool>>;

#[derive(Clone)]
pub struct Pass {
    pub name: &'static str,
    /// What may follow the name after `=`.
    pub argument: Option<&'static str>,
    pub summary: &'static str,
    pub(super) kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Plain(fn(&mut Module, &Context) -> Result<bool>),
    WithArgument(fn(Option<&str>) -> Result<Action>),
    /// These passes in turn, until none changes anything.
    FixedPoint(&'static [&'static str]),
    Rewrite(&'static Rewrite),
}

const fn plain(
    name: &'static str,
    summary: &'static str,
    run: fn(&mut Module, &Context) -> Result<bool>,
) -> Pass {
    Pass {
        name,
        argument: None,
        summary,
        kind: Kind::Plain(run),
    }
}

/// The general passes, and then the rewrites of `speedup`.
pub static PASSES: LazyLock<Vec<Pass>> = LazyLock::new(|| {
    let rewrites = REWRITES.iter().map(|rewrite| Pass {
        name: rewrite.name,
        argument: rewrite.settings.first().map(|_| "N"),
        summary: rewrite.summary,
        kind: Kind::Rewrite(rewrite),
    });
    GENERAL.iter().cloned().chain(rewrites).collect()
});

const GENERAL: &[Pass] = &[
    Pass {
        name: "simplify",
        argument: None,
        summary: "Run the next five passes until nothing changes",
        kind: Kind::FixedPoint(&[
            "inline",
            "flatten-tuples",
            "algebraic-simplify",
            "cse",
            "dce",
        ]),
    },
    plain(
        "dce",
        "Remove instructions and computations that nothing needs",
        |module, _| Ok(dce(module)),
    ),
    plain(
        "cse",
        "Compute each repeated expression once",
        |module, _| Ok(cse::cse(module)),
    ),
    plain(
        "inline",
        "Replace calls with the computations that they call",
        |module, _| inline(module),
    ),
    plain(
        "flatten-tuples",
        "Leave a tuple only where XLA demands one",
        |module, _| Ok(flatten_tuples(module)),
    ),
    plain(
        "algebraic-simplify",
        "Apply identities, exact ones unless --fast-math",
        |module, context| Ok(algebraic::simplify(module, context.fast_math)),
    ),
    plain(
        "constant-fold",
        "Evaluate constant expressions up to --fold-limit on the CPU",
        constant_fold::fold,
    ),
    plain(
        "defuse",
        "Replace fusions with the instructions in them",
        |module, _| defuse(module),
    ),
    plain(
        "expand-attention",
        "Replace cuDNN's attention with plain ops, which any device runs",
        |module, _| Ok(rewrites::expand_attention(module)),
    ),
    plain(
        "strip-metadata",
        "Remove source locations and other annotations",
        |module, _| Ok(strip_metadata(module)),
    ),
    plain(
        "strip-sharding",
        "Remove shardings, so that the module runs on one device",
        |module, _| strip_sharding(module),
    ),
    plain(
        "canonicalize-names",
        "Name and order everything by structure alone",
        |module, _| Ok(names::canonicalize(module)),
    ),
    Pass {
        name: "convert-type",
        argument: Some("FROM:TO[:all]"),
        summary: "Compute in another floating-point type (f32:bf16); `all` changes the entry's \
                  signature too",
        kind: Kind::WithArgument(convert_type::action),
    },
    Pass {
        name: "stub-custom-calls",
        argument: Some("TARGET:..."),
        summary: "Give zeros in place of kernels' results (all but the compiler's own)",
        kind: Kind::WithArgument(stub_custom_calls::action),
    },
    Pass {
        name: "bound-loops",
        argument: Some("N"),
        summary: "End every loop after at most N iterations (100)",
        kind: Kind::WithArgument(bound_loops::action),
    },
    Pass {
        name: "migrate-custom-calls",
        argument: Some("VERSION"),
        summary: "Move custom calls to another API version (typed-ffi)",
        kind: Kind::WithArgument(migrate_custom_calls::action),
    },
    Pass {
        name: "exec",
        argument: Some("COMMAND"),
        summary: "Run a program that reads the module's JSON on stdin, and writes it on stdout",
        kind: Kind::WithArgument(external::action),
    },
];

pub(super) fn find(name: &str) -> Result<&'static Pass> {
    PASSES.iter().find(|pass| pass.name == name).ok_or_else(|| {
        Error::usage(format!("there is no pass `{name}`"))
            .with_help("`xlatool opt --list-passes` shows them all; XLA's own start with `xla:`")
            .suggesting(name, PASSES.iter().map(|pass| pass.name))
    })
}

/// A rewrite as a pass. It leaves a module that it has nothing to do in as it is.
pub(super) fn rewriting(rewrite: &'static Rewrite, argument: Option<&str>) -> Result<Action> {
    let name = rewrite.name;
    let setting = match (argument, rewrite.settings) {
        (None, settings) => settings.first().copied().unwrap_or(0),
        (Some(_), []) => return Err(Error::usage(format!("the pass `{name}` takes no argument"))),
        (Some(text), [usual, ..]) => text.parse().ok().filter(|&n| n > 0).ok_or_else(|| {
            Error::usage(format!("`{text}` is not a positive whole number"))
                .with_help(format!("write it as in {name}={usual}"))
        })?,
    };
    Ok(Box::new(move |module, context| {
        let evaluate = |constant: &Module| {
            (context.evaluate)(constant, &[])
                .ok()?
                .first()?
                .to_literal()
        };
        let mut rewritten = module.clone();
        rewrites::prepare(&mut rewritten)?;
        let mut sites = Sites::new(rewrite.processors[0]);
        sites.setting = setting;
        sites.evaluate = Some(&evaluate);
        let changed = rewrite.apply(&mut rewritten, &mut sites);
        if changed {
            *module = rewritten;
        }
        Ok(changed)
    }))
}
