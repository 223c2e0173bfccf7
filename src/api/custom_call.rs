//! Custom calls and their API versions.

use super::views::Instruction;
use crate::customcall::Builtin;
use crate::hlo;

/// XLA's `CustomCallApiVersion`. Each variant's value is its number in the proto.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum ApiVersion {
    /// `API_VERSION_UNSPECIFIED`
    Unspecified = 0,
    /// `API_VERSION_ORIGINAL`: the kernel cannot fail.
    Original = 1,
    /// `API_VERSION_STATUS_RETURNING`: it takes a status.
    StatusReturning = 2,
    /// `API_VERSION_STATUS_RETURNING_UNIFIED`: it takes a descriptor on the CPU too.
    StatusReturningUnified = 3,
    /// `API_VERSION_TYPED_FFI`: it takes a call frame.
    TypedFfi = 4,
}

impl ApiVersion {
    /// Every version, in the order of their numbers.
    pub const ALL: &[Self] = &[
        Self::Unspecified,
        Self::Original,
        Self::StatusReturning,
        Self::StatusReturningUnified,
        Self::TypedFfi,
    ];

    /// Its name in the proto and in HLO text, such as `API_VERSION_TYPED_FFI`.
    pub fn name(self) -> &'static str {
        self.into_hlo().name()
    }

    /// The version with this name in the proto.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|version| version.name() == name)
    }

    /// The version with this number in the proto.
    pub fn from_number(number: i32) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|&version| version as i32 == number)
    }

    pub(super) fn into_hlo(self) -> hlo::ApiVersion {
        match self {
            Self::Unspecified => hlo::ApiVersion::Unspecified,
            Self::Original => hlo::ApiVersion::Original,
            Self::StatusReturning => hlo::ApiVersion::StatusReturning,
            Self::StatusReturningUnified => hlo::ApiVersion::Unified,
            Self::TypedFfi => hlo::ApiVersion::TypedFfi,
        }
    }
}

/// A `custom-call` instruction.
#[derive(Clone, Copy)]
pub struct CustomCall<'m>(Instruction<'m>);

impl<'m> CustomCall<'m> {
    pub(super) fn of(instruction: Instruction<'m>) -> Option<Self> {
        (instruction.inner().opcode == hlo::Opcode::CustomCall).then_some(Self(instruction))
    }

    /// The instruction itself.
    pub fn instruction(self) -> Instruction<'m> {
        self.0
    }

    /// Its `custom_call_target`.
    pub fn target(self) -> &'m str {
        self.0.inner().custom_call_target()
    }

    /// [`ApiVersion::Original`] where the call states none.
    pub fn api_version(self) -> ApiVersion {
        ApiVersion::from_number(self.0.inner().api_version().number())
            .unwrap_or(ApiVersion::Unspecified)
    }

    /// Its `backend_config`: a descriptor's bytes, or the text of a dictionary of attributes.
    pub fn backend_config(self) -> &'m [u8] {
        self.0.inner().backend_config()
    }

    /// Whether the compiler or a runtime gives the target its meaning. Such a call is never
    /// migrated.
    pub fn is_builtin(self) -> bool {
        Builtin::of(self.target()).is_some()
    }
}
