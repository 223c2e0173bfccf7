//! The values of constants.
//!
//! Invariant: an array's bytes are little-endian and in row-major order, whatever its
//! shape's layout. A type narrower than a byte lies in a byte's low bits, the rest zero.

use std::sync::Arc;

use super::{ElementType, Shape};
use crate::hlo::numeric::{FloatFormat, little_endian};
use crate::support::error::{Error, Result};

/// Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal(Arc<(Shape, Content)>);

#[derive(Debug, PartialEq, Eq, Hash)]
enum Content {
    Array(Vec<u8>),
    Tuple(Vec<Literal>),
    /// Printed as `{...}`: the values are lost.
    Elided,
}

impl Literal {
    pub fn array(shape: Shape, mut bytes: Vec<u8>) -> Result<Self> {
        if shape.is_tuple() || shape.byte_size() != bytes.len() as u64 {
            return Err(Error::input(format!(
                "{} bytes are not a constant of shape {shape}",
                bytes.len()
            )));
        }
        if let bits @ 1..8 = shape.element_type().bit_width() {
            bytes.iter_mut().for_each(|byte| *byte &= (1 << bits) - 1);
        }
        Ok(Self(Arc::new((shape, Content::Array(bytes)))))
    }

    pub fn tuple(elements: Vec<Literal>) -> Self {
        let shape = Shape::tuple(elements.iter().map(|element| element.shape().clone()));
        Self(Arc::new((shape, Content::Tuple(elements))))
    }

    pub fn elided(shape: Shape) -> Self {
        Self(Arc::new((shape, Content::Elided)))
    }

    /// The value of the type nearest to `value`.
    pub fn scalar(element_type: ElementType, value: f64) -> Self {
        let bits = match FloatFormat::of(element_type.real_part()) {
            Some(format) => format.encode(value),
            None => {
                let (least, greatest) = element_type.integer_range().unwrap_or((0, 0));
                (value as i128).clamp(least, greatest) as u64
            }
        };
        Self::from_bits(element_type, bits)
    }

    /// A scalar from the low bits of `bits`; for a complex type they are the real part.
    pub fn from_bits(element_type: ElementType, bits: u64) -> Self {
        let bits = u128::from(bits) & ((1 << element_type.real_part().bit_width()) - 1);
        let bytes = bits.to_le_bytes()[..element_type.byte_width()].to_vec();
        Self(Arc::new((
            Shape::scalar(element_type),
            Content::Array(bytes),
        )))
    }

    pub fn shape(&self) -> &Shape {
        &self.0.0
    }

    /// `None` for a tuple, and when the values are elided.
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Content::Array(bytes) = &self.0.1 {
            Some(bytes)
        } else {
            None
        }
    }

    /// Empty for what is no tuple, and for a tuple elided as a whole.
    pub fn tuple_elements(&self) -> &[Literal] {
        if let Content::Tuple(elements) = &self.0.1 {
            elements
        } else {
            &[]
        }
    }

    /// Whether any of its values were printed as `{...}`.
    pub fn is_elided(&self) -> bool {
        self.0.1 == Content::Elided || self.tuple_elements().iter().any(Literal::is_elided)
    }

    /// The bits of the element at a row-major index; `None` for complex types.
    pub fn bits(&self, index: usize) -> Option<u64> {
        let element_type = self.shape().element_type();
        let width = Some(element_type.byte_width())
            .filter(|&width| width > 0 && !element_type.is_complex())?;
        Some(little_endian(self.bytes()?.chunks_exact(width).nth(index)?))
    }

    /// An element of `pred` or an integer type.
    pub fn integer(&self, index: usize) -> Option<i128> {
        let (least, greatest) = self.shape().element_type().integer_range()?;
        let bits = i128::from(self.bits(index)?);
        Some(if bits > greatest {
            bits + 2 * least
        } else {
            bits
        })
    }

    /// An element of any type that is not complex.
    pub fn float(&self, index: usize) -> Option<f64> {
        match FloatFormat::of(self.shape().element_type()) {
            Some(format) => Some(format.decode(self.bits(index)?)),
            None => Some(self.integer(index)? as f64),
        }
    }

    /// Whether it is an array with at least one element, all alike bit for bit.
    pub fn is_splat(&self) -> bool {
        let width = self.shape().element_type().byte_width();
        self.bytes().is_some_and(|bytes| {
            !bytes.is_empty() && bytes[width..] == bytes[..bytes.len() - width]
        })
    }
}
