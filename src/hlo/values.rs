//! The attribute values that have several parts.

use super::{Shape, Sharding};

/// A number that is equal only to the same bits, so that attributes can be hashed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Real(pub f64);

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Real {}

impl std::hash::Hash for Real {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl From<f32> for Real {
    fn from(value: f32) -> Self {
        Self(value.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowDimension {
    pub size: i64,
    pub stride: i64,
    pub padding_low: i64,
    pub padding_high: i64,
    /// `lhs_dilate` in text.
    pub base_dilation: i64,
    /// `rhs_dilate` in text.
    pub window_dilation: i64,
    pub reversed: bool,
}

impl WindowDimension {
    pub fn of_size(size: i64) -> Self {
        Self {
            size,
            stride: 1,
            padding_low: 0,
            padding_high: 0,
            base_dilation: 1,
            window_dilation: 1,
            reversed: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PaddingDimension {
    pub low: i64,
    pub high: i64,
    pub interior: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SliceDimension {
    pub start: i64,
    pub limit: i64,
    pub stride: i64,
}

/// Which dimension plays which part in a convolution.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DimLabels {
    pub input_batch: i64,
    pub input_feature: i64,
    pub input_spatial: Vec<i64>,
    pub kernel_input_feature: i64,
    pub kernel_output_feature: i64,
    pub kernel_spatial: Vec<i64>,
    pub output_batch: i64,
    pub output_feature: i64,
    pub output_spatial: Vec<i64>,
}

/// A part of a result that reuses the memory of a part of an operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OperandAlias {
    pub output_index: Vec<i64>,
    pub operand: i64,
    pub operand_index: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ResultAccuracy {
    Default,
    Highest,
    Tolerance { atol: Real, rtol: Real, ulps: i64 },
}

/// The shardings on the two sides of a `domain`, named as in text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    pub entry: Sharding,
    pub exit: Sharding,
}

/// What a convolution says of its left and right operand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sides<T> {
    pub lhs: Option<T>,
    pub rhs: Option<T>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sparsity {
    pub non_zero: i64,
    pub block_size: i64,
    pub dimension: i64,
    pub stride: i64,
    pub index_operand: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockScaling {
    pub scale_operand: i64,
    pub zero_operand: Option<i64>,
    pub strides: Vec<i64>,
    pub steps: Vec<i64>,
    pub block_sizes: Vec<i64>,
}

/// The layouts that a custom call demands of its operands. An empty list still constrains its
/// result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayoutConstraints(pub Vec<Shape>);

/// Sorted by key, as XLA prints them.
pub type FrontendAttributes = std::collections::BTreeMap<String, String>;

/// A `name=value` in HLO text that this program does not know in its place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnknownAttribute {
    pub name: String,
    /// As it was written.
    pub value: String,
}

/// A proto field that has no place in the IR, kept as it was encoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpaqueField {
    /// Such as `HloInstructionProto field 140` or `HloModuleProto.profile_info`.
    pub name: String,
    /// False for fields that are known not to change what the program computes.
    pub unknown: bool,
    /// Appended to its owner's message, these bytes restore it. Empty when no bytes can.
    pub encoded: Vec<u8>,
}
