//! What an instruction demands of a computation that it calls.

use std::fmt::Display;

use super::op::{Callee, Op};
use super::rule::Rule;
use crate::hlo::{Attr, CompId, ElementType, Shape};
use crate::support::error::{Error, Result};

impl<'m> Op<'m> {
    /// The computation behind an attribute, which must take `parameters` values.
    pub fn callee(&self, attr: Attr, id: Option<CompId>, parameters: usize) -> Result<Call<'_>> {
        let call = Call {
            op: self,
            attr,
            callee: self.context.callee(self.required(attr, id)?),
        };
        if call.callee.parameters.len() == parameters {
            return Ok(call);
        }
        let Callee {
            computation,
            parameters: found,
        } = call.callee;
        let message = format!(
            "parameters of `{}`: expected {parameters}, found {}",
            computation.name,
            found.len()
        );
        let error = self.error(
            Rule::CalleeSignature,
            self.attribute_span(attr),
            message,
            "called here",
        );
        Err(error.at(
            computation.span.clone(),
            format!("{}", computation.signature()),
        ))
    }
}

/// An instruction's use of a computation.
pub(super) struct Call<'m> {
    op: &'m Op<'m>,
    attr: Attr,
    pub callee: Callee<'m>,
}

impl Call<'_> {
    /// Blames a parameter, or the root for `None`.
    #[cold]
    pub fn mismatch(&self, parameter: Option<usize>, expected: impl Display) -> Error {
        let part = parameter.map_or("result".to_owned(), |number| format!("parameter {number}"));
        let found = parameter.map_or(self.callee.root(), |number| self.callee.parameter(number));
        let message = format!(
            "{part} of `{}`: expected {expected}, found {}",
            self.callee.computation.name, found.shape
        );
        let error = self.op.error(
            Rule::CalleeSignature,
            self.op.attribute_span(self.attr),
            message,
            "called here",
        );
        error.at(found.shape_span(), format!("expected {expected}"))
    }

    pub fn expect_parameter(&self, number: usize, expected: &Shape) -> Result<()> {
        if self.callee.parameter(number).shape.compatible(expected) {
            return Ok(());
        }
        Err(self.mismatch(Some(number), expected))
    }

    /// With `any_precision`, one floating-point type stands in for another.
    pub fn expect_scalar_parameter(
        &self,
        number: usize,
        expected: ElementType,
        any_precision: bool,
    ) -> Result<()> {
        let shape = &self.callee.parameter(number).shape;
        let found = shape.element_type();
        let same = self.op.same_type(found, expected)
            || any_precision && found.is_float() && expected.is_float();
        if same && shape.is_scalar() {
            Ok(())
        } else {
            Err(self.mismatch(Some(number), Shape::scalar(expected)))
        }
    }

    pub fn expect_root(&self, expected: &Shape) -> Result<()> {
        if self.callee.root().shape.compatible(expected) {
            Ok(())
        } else {
            Err(self.mismatch(None, expected))
        }
    }

    pub fn expect_predicate(&self) -> Result<()> {
        let shape = &self.callee.root().shape;
        if shape.is_scalar() && shape.element_type() == ElementType::Pred {
            return Ok(());
        }
        Err(self.mismatch(None, "pred[]"))
    }
}
