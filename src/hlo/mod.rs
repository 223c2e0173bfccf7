//! The HLO IR.

mod element_type;

pub use element_type::ElementType;
