//! The attribute values that are one word out of a fixed list.

macro_rules! enums {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal $number:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($variant = $number,)* }

        impl $name {
            pub const NAMES: &[&str] = &[$($text,)*];

            /// Its spelling in HLO text.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// Ignores case, as XLA mostly does.
            pub fn from_name(name: &str) -> Option<Self> {
                [$(Self::$variant,)*].into_iter().find(|value| value.name().eq_ignore_ascii_case(name))
            }

            /// Its value in XLA's protos.
            pub const fn number(self) -> i32 {
                self as i32
            }

            pub const fn from_number(number: i32) -> Option<Self> {
                match number { $($number => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(self.name())
            }
        }
    )*};
}

enums! {
    Direction { Eq "EQ" 0, Ne "NE" 1, Ge "GE" 2, Gt "GT" 3, Le "LE" 4, Lt "LT" 5, }
    /// Readers turn the newer spelling `order=TOTAL` into `TotalOrder`.
    /// In the weak order, which is NumPy's, zeros are equal, and NaNs are equal and above all
    /// numbers.
    ComparisonType {
        Float "FLOAT" 0,
        TotalOrder "TOTALORDER" 1,
        Signed "SIGNED" 2,
        Unsigned "UNSIGNED" 3,
        WeakOrder "WEAKORDER" 4,
    }
    ShuffleMode { Rotate "rotate" 1, }
    FusionKind { Loop "kLoop" 0, Input "kInput" 1, Output "kOutput" 2, Custom "kCustom" 3, }
    FftType { Fft "FFT" 0, Ifft "IFFT" 1, Rfft "RFFT" 2, Irfft "IRFFT" 3, }
    Distribution { Uniform "rng_uniform" 1, Normal "rng_normal" 2, }
    RngAlgorithm { Default "rng_default" 0, ThreeFry "rng_three_fry" 1, Philox "rng_philox" 2, }
    Transpose { NoTranspose "NO_TRANSPOSE" 1, Transpose "TRANSPOSE" 2, Adjoint "ADJOINT" 3, }
    PaddingType { Valid "PADDING_VALID" 1, Same "PADDING_SAME" 2, }
    ConvolutionKind { Forward "fprop" 1, InputGradient "dgrad" 2, WeightGradient "wgrad" 3, }
    CallSchedule { None "SCHEDULE_NONE" 0, Latest "SCHEDULE_LATEST" 1, Earliest "SCHEDULE_EARLIEST" 2, }
    ApiVersion {
        Unspecified "API_VERSION_UNSPECIFIED" 0,
        Original "API_VERSION_ORIGINAL" 1,
        StatusReturning "API_VERSION_STATUS_RETURNING" 2,
        Unified "API_VERSION_STATUS_RETURNING_UNIFIED" 3,
        TypedFfi "API_VERSION_TYPED_FFI" 4,
    }
    Precision { Default "default" 0, High "high" 1, Highest "highest" 2, PackedNibble "packed_nibble" 3, }
    DotAlgorithm {
        Unset "unset" 0,
        AnyF8AnyF8F32 "dot_any_f8_any_f8_f32" 1,
        AnyF8AnyF8F32FastAccum "dot_any_f8_any_f8_f32_fast_accum" 2,
        F16F16F16 "dot_f16_f16_f16" 3,
        F16F16F32 "dot_f16_f16_f32" 4,
        Bf16Bf16Bf16 "dot_bf16_bf16_bf16" 5,
        Bf16Bf16F32 "dot_bf16_bf16_f32" 6,
        Bf16Bf16F32X3 "dot_bf16_bf16_f32_x3" 7,
        Bf16Bf16F32X6 "dot_bf16_bf16_f32_x6" 8,
        Tf32Tf32F32 "dot_tf32_tf32_f32" 9,
        Tf32Tf32F32X3 "dot_tf32_tf32_f32_x3" 10,
        F32F32F32 "dot_f32_f32_f32" 11,
        F64F64F64 "dot_f64_f64_f64" 12,
        Bf16Bf16F32X9 "dot_bf16_bf16_f32_x9" 13,
        Bf16Bf16Fp8X3 "dot_bf16_bf16_fp8x3" 14,
        Bf16Bf16Fp8X4 "dot_bf16_bf16_fp8x4" 15,
    }
    AliasKind { May "may-alias" 1, Must "must-alias" 2, }
    /// What a trailing dimension of a tiling means.
    Subgroup { Replicated "replicated" 0, Maximal "maximal" 1, Manual "manual" 4, Unreduced "unreduced" 6, }
    Reduction { Sum "sum" 0, Max "max" 1, Min "min" 2, }
    LogMode {
        None "none" 0,
        Default "default" 1,
        FusionDebugger "fusion_debugger" 2,
        NoFusion "no_fusion" 3,
        Guaranteed "guaranteed" 4,
    }
}

impl ComparisonType {
    /// What a `compare` of this element type uses when it names none.
    pub fn default_for(element_type: super::ElementType) -> Self {
        match () {
            () if element_type.is_signed() => Self::Signed,
            () if element_type.real_part().is_float() => Self::Float,
            () => Self::Unsigned,
        }
    }

    /// Whether a `compare` of this element type means the same without it. Integers are always in
    /// total order.
    pub(super) fn is_implied_by(self, element_type: super::ElementType) -> bool {
        let is_order = matches!(self, Self::TotalOrder | Self::WeakOrder);
        self == Self::default_for(element_type)
            || (is_order && element_type.integer_range().is_some())
    }
}
