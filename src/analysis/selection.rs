//! Names instructions by op, scope and line, as `inspect --instructions` shows them.

use globset::GlobMatcher;

use super::extract;
use super::origin::Origins;
use crate::hlo::{CompId, InstrId, Module, Opcode, verify};
use crate::support::error::{Error, Fault, Result};

pub enum Selector {
    Op(Opcode),
    Scope(String, GlobMatcher),
    /// The end of a file's path, and the first and last line.
    Lines(String, [u32; 2]),
}

impl Selector {
    pub fn op(name: &str) -> Result<Self> {
        let unknown = || verify::unknown_opcode(name).with_fault(Fault::Usage);
        Opcode::from_name(name).map(Self::Op).ok_or_else(unknown)
    }

    /// A glob, as `extract --scope` takes it.
    pub fn scope(pattern: &str) -> Result<Self> {
        Ok(Self::Scope(
            pattern.to_owned(),
            extract::scope_glob(pattern)?,
        ))
    }

    /// `FILE:LINE` or `FILE:FIRST-LAST`
    pub fn lines(text: &str) -> Result<Self> {
        let read = || {
            let (file, lines) = text.rsplit_once(':')?;
            let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
            let file = file.trim_start_matches("./").to_owned();
            Some(Self::Lines(file, [first.parse().ok()?, last.parse().ok()?]))
        };
        read().ok_or_else(|| {
            Error::usage(format!(
                "expected FILE:LINE or FILE:FIRST-LAST, found `{text}`"
            ))
        })
    }

    /// The instructions that it names.
    pub fn find(&self, module: &Module) -> Vec<(CompId, InstrId)> {
        let mut found = Vec::new();
        let origins = Origins::new(module);
        for (id, computation) in module.computations() {
            let ids = computation.ids().iter().copied();
            let named = ids.filter(|&at| self.matches(&origins, id, at));
            found.extend(named.map(|at| (id, at)));
        }
        found
    }

    fn matches(&self, origins: &Origins<'_>, computation: CompId, id: InstrId) -> bool {
        let instruction = &origins.module[computation][id];
        match self {
            Self::Op(opcode) => instruction.opcode == *opcode,
            // Its origin would lend it the place of an operand.
            _ if instruction.metadata().is_none() && instruction.calls().is_none() => false,
            Self::Scope(_, glob) => {
                let scope = origins.of(computation, id).scope;
                let name = instruction.metadata().map(|it| it.op_name.as_str());
                scope.as_deref().into_iter().chain(name).any(|path| {
                    let path = format!("/{path}/");
                    glob.is_match(&path) || glob.is_match(extract::untransformed(&path))
                })
            }
            Self::Lines(file, [first, last]) => {
                let source = origins.of(computation, id).source;
                let place = source.as_deref().and_then(|it| it.rsplit_once(':'));
                place.is_some_and(|(path, line)| {
                    std::path::Path::new(path).ends_with(file)
                        && line
                            .parse()
                            .is_ok_and(|line| (*first..=*last).contains(&line))
                })
            }
        }
    }

    pub fn no_match(&self) -> Error {
        let what = match self {
            Self::Op(opcode) => format!("is a `{opcode}`"),
            Self::Scope(pattern, _) => format!("lies in a scope that matches `{pattern}`"),
            Self::Lines(file, [first, last]) if first == last => {
                format!("comes from {file}:{first}")
            }
            Self::Lines(file, [first, last]) => format!("comes from {file}:{first}-{last}"),
        };
        Error::input(format!("no instruction {what}")).with_help(
            "`xlatool inspect --instructions` lists them; StableHLO has scopes and lines only \
             with debug_info=True",
        )
    }
}
