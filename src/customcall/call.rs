//! A custom call, whatever format holds it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::hlo::{ApiVersion, OperandAlias, Shape};
use crate::support::error::{Error, Result};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Cpu,
    Gpu,
}

impl Platform {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Gpu];

    pub fn of(compiler: &crate::backends::Description) -> Self {
        if compiler.is_gpu {
            Self::Gpu
        } else {
            Self::Cpu
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A version's name on the command line.
pub fn version_name(version: ApiVersion) -> &'static str {
    match version {
        ApiVersion::Unspecified => "unspecified",
        ApiVersion::Original => "original",
        ApiVersion::StatusReturning => "status-returning",
        ApiVersion::Unified => "unified",
        ApiVersion::TypedFfi => "typed-ffi",
    }
}

/// The four that a call can move between.
pub const VERSIONS: [ApiVersion; 4] = [
    ApiVersion::Original,
    ApiVersion::StatusReturning,
    ApiVersion::Unified,
    ApiVersion::TypedFfi,
];

/// Reads a version's name or number.
pub fn parse_version(text: &str) -> Option<ApiVersion> {
    VERSIONS
        .into_iter()
        .find(|&version| version_name(version) == text || version.number().to_string() == text)
}

/// As messages have it: `2 (status-returning)`.
pub(super) fn spell(version: ApiVersion) -> String {
    format!("{} ({})", version.number(), version_name(version))
}

#[derive(Clone, Debug)]
pub struct Call {
    pub target: String,
    pub version: ApiVersion,
    /// The backend config: a descriptor, or the text of an MLIR dictionary.
    pub config: Vec<u8>,
    pub has_side_effect: bool,
    pub calls_computations: bool,
    pub operand_count: usize,
    /// Its opcode, when it was read from text.
    pub span: Option<Range<usize>>,
}

impl Call {
    pub fn label(&self, error: Error, text: impl Into<String>) -> Error {
        error.at(self.span.clone(), text)
    }
}

/// The buffers of a call. Shapes have the layouts that the kernel sees.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSignature {
    /// One tuple of them all.
    pub operands: Shape,
    pub result: Shape,
    pub aliases: Vec<OperandAlias>,
}

impl CallSignature {
    /// Its tuples, spelled as `cpp/call_legacy.h` reads them.
    pub fn tuples(&self) -> String {
        fn spell(shape: &Shape) -> String {
            if shape.is_tuple() {
                format!("({})", sequence(shape))
            } else {
                ".".to_owned()
            }
        }
        fn sequence(tuple: &Shape) -> String {
            tuple.tuple_elements().iter().map(spell).collect()
        }
        format!("{}:{}", sequence(&self.operands), spell(&self.result))
    }

    /// The tuples that a call with these leaves has unless it records others.
    pub fn usual_tuples(&self) -> String {
        let dots = |shape: &Shape| ".".repeat(shape.leaves().len());
        match dots(&self.result) {
            one if one.len() == 1 => format!("{}:.", dots(&self.operands)),
            several => format!("{}:({several})", dots(&self.operands)),
        }
    }

    /// Each operand leaf that shares its memory with a result leaf, and that leaf.
    pub fn aliased_leaves(&self) -> Vec<(usize, usize)> {
        let pairs = |alias: &OperandAlias| {
            let operand = self
                .operands
                .leaves_at(&[&[alias.operand], &alias.operand_index[..]].concat())?;
            Some(operand.zip(self.result.leaves_at(&alias.output_index)?))
        };
        self.aliases.iter().filter_map(pairs).flatten().collect()
    }
}

/// The custom calls of one program.
pub trait Sites {
    fn calls(&self) -> &[Call];

    /// Costs more than finding the call did, so it is read only on demand.
    fn signature(&self, index: usize) -> Result<CallSignature>;

    /// The line of the user's program that a call comes from, as `file:line`.
    fn source_line(&self, _index: usize) -> Option<String> {
        None
    }
}

/// What each changed call becomes, by its index in [`Sites::calls`].
pub type Rewrites = Vec<(usize, Call)>;
