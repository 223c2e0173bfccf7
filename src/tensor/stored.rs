//! An array as a file holds it, before it is matched with what a module expects.

use super::{ArrayType, Tensor, joined};
use crate::hlo::ElementType;
use crate::support::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct StoredArray {
    /// Where it came from, for messages.
    pub(super) name: String,
    pub(super) tensor: Tensor,
    /// NumPy has no name for bf16 and the narrow types, and saves only their width.
    /// The tensor then has the unsigned type of that width.
    pub(super) is_opaque: bool,
}

impl StoredArray {
    pub fn dims(&self) -> &[usize] {
        self.tensor.dims()
    }

    /// The array with the type that its file gives it.
    pub fn typed(&self) -> Result<Tensor> {
        match self.tensor.element {
            // No other two-byte type is saved that way.
            ElementType::U16 if self.is_opaque => {
                self.tensor.reinterpret(ElementType::BF16, self.dims())
            }
            _ if self.is_opaque => Err(Error::input(format!(
                "{} does not tell its element type",
                self.name
            ))),
            _ => Ok(self.tensor.clone()),
        }
    }

    /// The array, if it has this type. Nothing is converted, except small integers saved as bytes.
    pub fn expect(&self, element: ElementType, dims: &[usize]) -> Result<Tensor> {
        let tensor = &self.tensor;
        let held = self.tensor.element;
        if element == ElementType::Token && tensor.count() <= 1 {
            return Ok(Tensor::token());
        }
        let is_narrowed = !self.is_opaque
            && matches!(held, ElementType::S8 | ElementType::U8)
            && element.is_integer()
            && element.bit_width() < 8;
        let element_fits = match self.is_opaque {
            true => super::dtypes::is_opaque(element) && element.byte_width() == held.byte_width(),
            false => held == element || is_narrowed,
        };
        if !element_fits || tensor.dims != dims {
            return Err(self.mismatch(element, dims, element_fits));
        }
        if !is_narrowed {
            return tensor.reinterpret(element, dims);
        }
        Tensor::build(element, dims, |out| {
            tensor
                .scalars()
                .zip(out.chunks_mut(1))
                .try_for_each(|(value, out)| value.store(element, out))
        })
        .map_err(|error| error.context(&self.name))
    }

    fn mismatch(&self, element: ElementType, dims: &[usize], element_fits: bool) -> Error {
        let held = match self.is_opaque {
            true => format!(
                "[{}] of untyped {}-byte elements",
                joined(self.dims()),
                self.tensor.element.byte_width()
            ),
            false => self.tensor.ty().to_string(),
        };
        let error = Error::input(format!(
            "{} holds {held}, but {} is expected",
            self.name,
            ArrayType(element, dims)
        ));
        if !element_fits && element.is_array() {
            error.with_help(format!(
                "convert it before saving, with `.astype({})`",
                python_name(element)
            ))
        } else {
            error
        }
    }
}

fn python_name(element: ElementType) -> String {
    let package = if super::dtypes::is_opaque(element) {
        "ml_dtypes"
    } else {
        "np"
    };
    let bits = element.bit_width();
    match element {
        ElementType::Pred => "bool".to_owned(),
        ElementType::BF16 => "ml_dtypes.bfloat16".to_owned(),
        _ if element.is_signed() => format!("{package}.int{bits}"),
        _ if element.is_unsigned() => format!("{package}.uint{bits}"),
        _ if element.is_complex() => format!("np.complex{bits}"),
        _ if bits <= 8 => format!("ml_dtypes.float{bits}_{}", &element.name()[2..]),
        _ => format!("np.float{bits}"),
    }
}
