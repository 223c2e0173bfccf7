//! XLA's primitive types.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Pred,
    Signed,
    Unsigned,
    Float,
    Complex,
    /// Holds no elements.
    Special,
}

macro_rules! element_types {
    ($($variant:ident $name:literal $number:literal $bits:literal $kind:ident;)*) => {
        /// The type of an array's elements, or the kind of a shape that is no array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum ElementType {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl ElementType {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its spelling in HLO text.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            /// Its value in XLA's `PrimitiveType` enum.
            pub const fn number(self) -> i32 {
                match self { $(Self::$variant => $number,)* }
            }

            pub const fn from_number(number: i32) -> Option<Self> {
                match number { $($number => Some(Self::$variant),)* _ => None }
            }

            /// The bits that carry a value: 1 for `pred`, 4 for `s4`, 0 for what is no array type.
            pub const fn bit_width(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }

            const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }
        }
    };
}

element_types! {
    Pred          "pred"          1  1   Pred;
    S1            "s1"            30 1   Signed;
    S2            "s2"            26 2   Signed;
    S4            "s4"            21 4   Signed;
    S8            "s8"            2  8   Signed;
    S16           "s16"           3  16  Signed;
    S32           "s32"           4  32  Signed;
    S64           "s64"           5  64  Signed;
    U1            "u1"            31 1   Unsigned;
    U2            "u2"            27 2   Unsigned;
    U4            "u4"            22 4   Unsigned;
    U8            "u8"            6  8   Unsigned;
    U16           "u16"           7  16  Unsigned;
    U32           "u32"           8  32  Unsigned;
    U64           "u64"           9  64  Unsigned;
    F4E2M1FN      "f4e2m1fn"      32 4   Float;
    F6E2M3FN      "f6e2m3fn"      36 6   Float;
    F6E3M2FN      "f6e3m2fn"      35 6   Float;
    F8E3M4        "f8e3m4"        29 8   Float;
    F8E4M3        "f8e4m3"        28 8   Float;
    F8E4M3FN      "f8e4m3fn"      20 8   Float;
    F8E4M3B11FNUZ "f8e4m3b11fnuz" 23 8   Float;
    F8E4M3FNUZ    "f8e4m3fnuz"    25 8   Float;
    F8E5M2        "f8e5m2"        19 8   Float;
    F8E5M2FNUZ    "f8e5m2fnuz"    24 8   Float;
    F8E8M0FNU     "f8e8m0fnu"     33 8   Float;
    F16           "f16"           10 16  Float;
    BF16          "bf16"          16 16  Float;
    F32           "f32"           11 32  Float;
    F64           "f64"           12 64  Float;
    C64           "c64"           15 64  Complex;
    C128          "c128"          18 128 Complex;
    Tuple         "tuple"         13 0   Special;
    Opaque        "opaque"        14 0   Special;
    Token         "token"         17 0   Special;
    Buffer        "buffer"        34 0   Special;
}

impl ElementType {
    /// Bytes that one element takes on the host. Types narrower than a byte take a whole one.
    pub const fn byte_width(self) -> usize {
        self.bit_width().div_ceil(8) as usize
    }

    /// False for tuples, tokens, buffers and opaque values.
    pub const fn is_array(self) -> bool {
        !matches!(self.kind(), Kind::Special)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self.kind(), Kind::Signed)
    }

    pub const fn is_unsigned(self) -> bool {
        matches!(self.kind(), Kind::Unsigned)
    }

    /// Signed or unsigned; `pred` is not an integer.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// A real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// The type of a complex number's parts; any other type is its own.
    pub const fn real_part(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The least and the greatest value of `pred` or an integer type.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        let bits = self.bit_width();
        match self.kind() {
            Kind::Signed => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Kind::Pred | Kind::Unsigned => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
