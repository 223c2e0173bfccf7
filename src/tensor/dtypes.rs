//! NumPy's codes for element types.

use crate::hlo::ElementType::{self, *};

pub(super) const CODES: [(&str, ElementType); 14] = [
    ("b1", Pred),
    ("i1", S8),
    ("i2", S16),
    ("i4", S32),
    ("i8", S64),
    ("u1", U8),
    ("u2", U16),
    ("u4", U32),
    ("u8", U64),
    ("f2", F16),
    ("f4", F32),
    ("f8", F64),
    ("c8", C64),
    ("c16", C128),
];

/// Whether NumPy saves the type as bytes with no meaning.
pub(super) fn is_opaque(element: ElementType) -> bool {
    code(element).is_none()
}

pub(super) fn code(element: ElementType) -> Option<&'static str> {
    CODES
        .iter()
        .find(|(_, known)| *known == element)
        .map(|(code, _)| *code)
}
