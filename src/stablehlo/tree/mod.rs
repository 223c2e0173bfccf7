//! A plain copy of an MLIR module, in generic form: what conversions read and write.
//!
//! Invariant: holds no MLIR handle and serializes, so it leaves the worker process,
//! and the code that works on it is the same with and without the `mlir` feature.
//! Invariant: a region has at most one block, as in all of StableHLO.

mod attr;
mod conv;
mod print;
mod types;

use serde::{Deserialize, Serialize};

pub use attr::{Dense, MlirAttr, MlirAttrs, float_text, wrap};
pub use conv::{ConvDimensions, Roles};
pub use types::{DYNAMIC, TensorType, Type, element_type};

use super::entry;
use crate::support::error::{Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MlirModule {
    /// Its name is `sym_name`.
    pub attrs: MlirAttrs,
    pub ops: Vec<Op>,
    /// The type of each [`ValueId`].
    pub types: Vec<Type>,
    /// Each one refers only to those before it.
    pub locations: Vec<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ValueId(pub u32);

/// An index into [`MlirModule::locations`]; `None` is the unknown location.
pub type Loc = Option<u32>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Location {
    File(Span),
    Name(String, Loc),
    CallSite { callee: Loc, caller: Loc },
    Fused(Vec<Loc>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Op {
    pub name: String,
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
    pub attrs: MlirAttrs,
    pub regions: Vec<Region>,
    pub location: Loc,
    /// The byte offset of its name in the user's text, where known.
    pub offset: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Region {
    pub arguments: Vec<(ValueId, Loc)>,
    pub ops: Vec<Op>,
}

impl MlirModule {
    pub fn add_value(&mut self, ty: Type) -> ValueId {
        self.types.push(ty);
        ValueId(self.types.len() as u32 - 1)
    }

    pub fn add_location(&mut self, location: Location) -> Loc {
        self.locations.push(location);
        Some(self.locations.len() as u32 - 1)
    }

    pub fn type_of(&self, value: ValueId) -> &Type {
        &self.types[value.0 as usize]
    }

    pub fn types_of(&self, values: &[ValueId]) -> Vec<Type> {
        values
            .iter()
            .map(|&value| self.type_of(value).clone())
            .collect()
    }

    pub fn functions(&self) -> impl Iterator<Item = &Op> {
        self.ops.iter().filter(|op| op.name == "func.func")
    }

    pub fn entry(&self) -> Result<&Op> {
        let functions: Vec<&Op> = self.functions().collect();
        let candidates = functions.iter().map(|function| entry::Candidate {
            name: function.symbol(),
            is_public: function
                .attrs
                .text("sym_visibility")
                .is_none_or(|visibility| visibility == "public"),
            span: function.offset.map(|offset| offset..offset),
        });
        Ok(functions[entry::choose(&candidates.collect::<Vec<_>>())?])
    }

    /// Whether any op, at any depth, passes `test`.
    pub fn any(&self, test: impl Fn(&Op) -> bool) -> bool {
        let mut found = false;
        self.ops
            .iter()
            .for_each(|op| op.walk(&mut |op| found |= test(op)));
        found
    }
}

impl Op {
    pub fn new(name: &str, operands: Vec<ValueId>, results: Vec<ValueId>) -> Self {
        Self {
            name: name.to_owned(),
            operands,
            results,
            ..Self::default()
        }
    }

    /// The name that a function or a mesh defines.
    pub fn symbol(&self) -> &str {
        self.attrs.text("sym_name").unwrap_or_default()
    }

    /// Its name without the dialect, if that is `stablehlo`.
    pub fn kind(&self) -> &str {
        self.name.strip_prefix("stablehlo.").unwrap_or(&self.name)
    }

    /// The attributes of a function's argument (`arg_attrs`) or result (`res_attrs`).
    pub fn attrs_of(&self, list: &str, index: usize) -> Option<&MlirAttrs> {
        self.attrs.get(list)?.items().get(index)?.fields()
    }

    /// Visits it, then the ops in its regions.
    pub fn walk<'o>(&'o self, visit: &mut impl FnMut(&'o Op)) {
        visit(self);
        self.regions
            .iter()
            .flat_map(|region| &region.ops)
            .for_each(|op| op.walk(visit));
    }

    /// An error that names this op and points at it.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        let error = Error::input(format!("`{}` {problem}", self.name));
        match self.offset {
            Some(offset) => error.with_label(offset..offset + self.name.len(), ""),
            None => error,
        }
    }

    pub fn region(&self, index: usize) -> Result<&Region> {
        self.regions
            .get(index)
            .filter(|region| !region.ops.is_empty())
            .ok_or_else(|| self.error("has no body"))
    }
}

impl Region {
    pub fn values(&self) -> Vec<ValueId> {
        self.arguments.iter().map(|&(value, _)| value).collect()
    }

    /// What its terminator returns.
    pub fn returned(&self) -> &[ValueId] {
        self.ops
            .last()
            .map_or(&[], |terminator| &terminator.operands)
    }
}
