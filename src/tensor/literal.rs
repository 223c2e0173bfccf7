//! Tensors from and to the constants of the HLO IR.

use super::Tensor;
use crate::hlo::{Literal, Shape};
use crate::support::error::{Error, Result};

impl Tensor {
    pub fn to_literal(&self) -> Option<Literal> {
        let sizes = Vec::from_iter(self.dims().iter().map(|&size| size as i64));
        Literal::array(
            crate::hlo::Shape::array(self.element(), sizes),
            self.bytes().to_vec(),
        )
        .ok()
    }

    /// The literal's arrays, with tuples flattened.
    pub fn from_literal(literal: &Literal) -> Result<Vec<Self>> {
        let shape = literal.shape();
        if literal.is_elided() {
            return Err(Error::input(format!(
                "the values of a {shape} constant are elided"
            )));
        }
        let Some(bytes) = literal.bytes() else {
            return Ok(literal
                .tuple_elements()
                .iter()
                .map(Self::from_literal)
                .collect::<Result<Vec<_>>>()?
                .concat());
        };
        Ok(vec![Self::from_bytes(
            shape.element_type(),
            &shape.sizes(),
            bytes,
        )?])
    }

    pub fn shape(&self) -> Shape {
        if !self.element.is_array() {
            return Shape::token();
        }
        Shape::array(
            self.element,
            self.dims.iter().map(|&dim| dim as i64).collect::<Vec<_>>(),
        )
    }
}
