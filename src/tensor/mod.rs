//! Arrays on the host: their files, generated values, comparison and summaries.
//!
//! Invariant: a tensor's bytes are dense, in C order and little-endian, and a type
//! narrower than a byte takes the low bits of a whole one. Knows no device.

mod archive;
mod compare;
mod distance;
mod dtypes;
mod generate;
mod literal;
mod names;
pub mod npy;
mod regions;
mod safetensors;
mod scalar;
mod spec;
mod storage;
mod stored;
mod summary;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::hlo::ElementType;
use crate::support::error::{Error, Result, clip};
use crate::support::settings::{self, Size};
pub use archive::{Archive, Arrangement};
pub use compare::{Comparison, Tolerance, compare, first_difference};
pub use generate::{Fill, generate};
pub use names::{ArrayName, pair_by_name, position_of};
pub use scalar::Scalar;
pub use spec::{InputSpec, NamedSpec, element_from_name};
use storage::Storage;
pub use stored::StoredArray;
pub use summary::Summary;

/// Clones share their bytes.
#[derive(Clone)]
pub struct Tensor {
    element: ElementType,
    dims: Vec<usize>,
    storage: Storage,
}

impl Tensor {
    /// Allocates zeros on a 64-byte boundary, and lets `fill` write them in place.
    pub fn build(
        element: ElementType,
        dims: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let size = byte_size(element, dims)?;
        check_allocation(size as u64, ArrayType(element, dims))?;
        Ok(Self {
            element,
            dims: dims.to_vec(),
            storage: Storage::allocate(size, fill)?,
        })
    }

    pub fn zeros(element: ElementType, dims: &[usize]) -> Result<Self> {
        Self::build(element, dims, |_| Ok(()))
    }

    /// Holds no bytes.
    pub fn token() -> Self {
        Self {
            element: ElementType::Token,
            dims: Vec::new(),
            storage: Storage::default(),
        }
    }

    /// Copies `bytes`.
    pub fn from_bytes(element: ElementType, dims: &[usize], bytes: &[u8]) -> Result<Self> {
        require_size(element, dims, bytes.len())?;
        Self::build(element, dims, |out| {
            out.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// Rounds each of `values` to `element`. A single value fills the whole array.
    pub fn from_scalars(element: ElementType, dims: &[usize], values: &[Scalar]) -> Result<Self> {
        let width = element.byte_width();
        let count = byte_size(element, dims)?.checked_div(width).unwrap_or(0);
        if values.len() != 1 && values.len() != count {
            let shown = ArrayType(element, dims);
            let given = values.len();
            return Err(Error::input(format!(
                "{shown} has {count} elements, but {given} values are given"
            )));
        }
        Self::build(element, dims, |out| {
            values
                .iter()
                .zip(out.chunks_exact_mut(width.max(1)))
                .try_for_each(|(value, at)| value.store(element, at))?;
            let mut filled = width * values.len();
            while filled < out.len() {
                let step = filled.min(out.len() - filled);
                out.copy_within(..step, filled);
                filled += step;
            }
            Ok(())
        })
    }

    /// Uses `storage` as it is when its elements are aligned, else a copy.
    fn from_storage(element: ElementType, dims: &[usize], storage: Storage) -> Result<Self> {
        require_size(element, dims, storage.len())?;
        let alignment = if storage.is_mapped() {
            element.real_part().byte_width().max(1)
        } else {
            storage::ALIGNMENT
        };
        if !storage.as_ptr().addr().is_multiple_of(alignment) {
            return Self::from_bytes(element, dims, &storage);
        }
        Ok(Self {
            element,
            dims: dims.to_vec(),
            storage,
        })
    }

    pub fn element(&self) -> ElementType {
        self.element
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The number of elements; a token has none.
    pub fn count(&self) -> usize {
        self.storage
            .len()
            .checked_div(self.element.byte_width())
            .unwrap_or(0)
    }

    /// They stay at their address for as long as any clone lives.
    pub fn bytes(&self) -> &[u8] {
        &self.storage
    }

    /// Whether the bytes are a region of a file. Those of an npy file lie on a 64-byte
    /// boundary like allocated ones; in other files they may be aligned only to an element.
    pub fn is_mapped(&self) -> bool {
        self.storage.is_mapped()
    }

    /// The element at a position in C order.
    pub fn get(&self, position: usize) -> Scalar {
        let width = self.element.byte_width();
        Scalar::load(self.element, &self.storage[position * width..][..width])
    }

    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.count()).map(|position| self.get(position))
    }

    /// Such an array agrees with any other of its kind, whatever went wrong. An empty one does not
    /// count.
    pub fn is_all_nan(&self) -> bool {
        let is_nan = |value: Scalar| value.parts().0.is_nan() || value.parts().1.is_nan();
        self.count() > 0 && self.scalars().all(is_nan)
    }

    /// The index on each axis of a position in C order.
    pub fn index_of(&self, mut position: usize) -> Vec<usize> {
        let mut index = vec![0; self.dims.len()];
        for (at, &size) in index.iter_mut().zip(&self.dims).rev() {
            (*at, position) = (position % size.max(1), position / size.max(1));
        }
        index
    }

    /// The same bytes as another type or shape.
    pub fn reinterpret(&self, element: ElementType, dims: &[usize]) -> Result<Self> {
        Self::from_storage(element, dims, self.storage.clone())
    }

    /// Shows as `f32[2,3]`.
    pub fn ty(&self) -> ArrayType<'_> {
        ArrayType(self.element, &self.dims)
    }
}

/// An element type with dimensions, which shows as `f32[2,3]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayType<'a>(pub ElementType, pub &'a [usize]);

impl fmt::Display for ArrayType<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{}[{}]", self.0, joined(self.1)))
    }
}

fn joined(numbers: &[usize]) -> String {
    const LONGEST: usize = 200;
    clip(
        &numbers
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(","),
        LONGEST,
    )
}

/// The bytes that such an array takes on the host.
pub fn byte_size(element: ElementType, dims: &[usize]) -> Result<usize> {
    // Empty arrays are checked too, so that no product of their other dimensions overflows later.
    let size = dims
        .iter()
        .try_fold(element.byte_width().max(1), |size, &dim| {
            size.checked_mul(dim.max(1))
        });
    match size.filter(|&size| isize::try_from(size).is_ok()) {
        Some(_) if dims.contains(&0) || !element.is_array() => Ok(0),
        Some(size) => Ok(size),
        None => Err(Error::input(format!(
            "{} is too large for any machine",
            ArrayType(element, dims)
        ))),
    }
}

/// Refuses `bytes` over the limit on arrays. Ask with a total before allocating many.
pub fn check_allocation(bytes: u64, what: impl fmt::Display) -> Result<()> {
    let limit = settings::get().array_limit();
    if Size(bytes) <= limit {
        return Ok(());
    }
    Err(Error::input(format!(
        "{what} would take {}, over the limit of {limit}",
        Size(bytes)
    ))
    .with_code("limit::array_size")
    .with_help("--max-array-size sets the limit, which is the machine's memory by default"))
}

fn require_size(element: ElementType, dims: &[usize], given: usize) -> Result<()> {
    match byte_size(element, dims)? {
        size if size == given => Ok(()),
        size => Err(Error::input(format!(
            "{} takes {size} bytes, but there are {given}",
            ArrayType(element, dims)
        ))),
    }
}

/// Equal when the types and every bit are.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.ty() == other.ty() && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.summary())
    }
}

#[derive(Serialize, Deserialize)]
struct Wire<'a> {
    element: ElementType,
    dims: Cow<'a, [usize]>,
    #[serde(borrow, with = "serde_bytes")]
    bytes: Cow<'a, [u8]>,
}

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Wire {
            element: self.element,
            dims: self.dims().into(),
            bytes: self.bytes().into(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = Wire::deserialize(deserializer)?;
        Self::from_bytes(wire.element, &wire.dims, &wire.bytes).map_err(serde::de::Error::custom)
    }
}
