//! How MLIR spells the element types.

use super::ElementType;

const ELEMENTS: [(&str, ElementType); 30] = {
    use ElementType::*;
    [
        ("f32", F32),
        ("i1", Pred),
        ("i2", S2),
        ("i4", S4),
        ("i8", S8),
        ("i16", S16),
        ("i32", S32),
        ("i64", S64),
        ("ui2", U2),
        ("ui4", U4),
        ("ui8", U8),
        ("ui16", U16),
        ("ui32", U32),
        ("ui64", U64),
        ("bf16", BF16),
        ("f16", F16),
        ("f64", F64),
        ("complex<f32>", C64),
        ("complex<f64>", C128),
        ("f4E2M1FN", F4E2M1FN),
        ("f6E2M3FN", F6E2M3FN),
        ("f6E3M2FN", F6E3M2FN),
        ("f8E3M4", F8E3M4),
        ("f8E4M3", F8E4M3),
        ("f8E4M3FN", F8E4M3FN),
        ("f8E4M3FNUZ", F8E4M3FNUZ),
        ("f8E4M3B11FNUZ", F8E4M3B11FNUZ),
        ("f8E5M2", F8E5M2),
        ("f8E5M2FNUZ", F8E5M2FNUZ),
        ("f8E8M0FNU", F8E8M0FNU),
    ]
};

impl ElementType {
    pub fn mlir_name(self) -> Option<&'static str> {
        ELEMENTS
            .iter()
            .find(|(_, known)| *known == self)
            .map(|&(name, _)| name)
    }

    /// Takes `si32` for `i32` too.
    pub fn from_mlir_name(name: &str) -> Option<Self> {
        let name = if name.starts_with("si") {
            &name[1..]
        } else {
            name
        };
        ELEMENTS
            .iter()
            .find(|(known, _)| *known == name)
            .map(|&(_, element)| element)
    }
}
