//! Takes tensors apart and puts them together, for shards, replicas and layouts.

use super::{ArrayType, Tensor, joined};
use crate::hlo::ElementType;
use crate::support::error::{Error, Result};

impl Tensor {
    /// The box of size `dims` whose first corner is `start`. What lies past this tensor's edge is
    /// zero, which pads an uneven shard. A box of whole rows shares this tensor's bytes if it is
    /// aligned.
    pub fn slice(&self, start: &[usize], dims: &[usize]) -> Result<Self> {
        let extent = overlap(&self.dims, start, dims)?;
        let width = self.element.byte_width();
        if extent == dims && dims.get(1..) == self.dims.get(1..) {
            let from = offset(&strides(&self.dims, width), start);
            if let Some(part) = self
                .storage
                .part(from..from + dims.iter().product::<usize>() * width)
            {
                return Self::from_storage(self.element, dims, part);
            }
        }
        Self::build(self.element, dims, |out| {
            let from = strides(&self.dims, width);
            if !extent.contains(&0) {
                copy(
                    &self.storage[offset(&from, start)..],
                    &from,
                    out,
                    &strides(dims, width),
                    &extent,
                    width,
                );
            }
            Ok(())
        })
    }

    /// A tensor of size `dims` made of `parts`, each with its first corner. What reaches past the
    /// edge is cut off.
    pub fn assemble<'a>(
        element: ElementType,
        dims: &[usize],
        parts: impl IntoIterator<Item = (Vec<usize>, &'a Tensor)>,
    ) -> Result<Self> {
        let width = element.byte_width();
        Self::build(element, dims, |out| {
            let to = strides(dims, width);
            for (start, part) in parts {
                if part.element != element {
                    return Err(Error::input(format!(
                        "{} cannot be a part of {}",
                        part.ty(),
                        ArrayType(element, dims)
                    )));
                }
                let extent = overlap(dims, &start, &part.dims)?;
                if !extent.contains(&0) {
                    copy(
                        part.bytes(),
                        &strides(&part.dims, width),
                        &mut out[offset(&to, &start)..],
                        &to,
                        &extent,
                        width,
                    );
                }
            }
            Ok(())
        })
    }

    /// Joins tensors of one type along a new leading axis. Tokens stay one token.
    pub fn stack(parts: &[Tensor]) -> Result<Self> {
        let first = parts
            .first()
            .ok_or_else(|| Error::input("there are no arrays to stack"))?;
        if let Some(other) = parts.iter().find(|part| part.ty() != first.ty()) {
            return Err(Error::input(format!(
                "cannot stack {} and {}",
                first.ty(),
                other.ty()
            )));
        }
        if !first.element.is_array() {
            return Ok(first.clone());
        }
        Self::build(
            first.element,
            &[&[parts.len()], first.dims()].concat(),
            |out| {
                let places = out.chunks_mut(first.bytes().len().max(1));
                places
                    .zip(parts)
                    .for_each(|(place, part)| place.copy_from_slice(part.bytes()));
                Ok(())
            },
        )
    }

    /// The tensors along the leading axis.
    pub fn unstack(&self) -> Result<Vec<Self>> {
        let Some((&count, inner)) = self.dims.split_first() else {
            return Err(Error::input(format!("{} has no leading axis", self.ty())));
        };
        let mut start = vec![0; self.dims.len()];
        let size = [&[1], inner].concat();
        (0..count)
            .map(|at| {
                start[0] = at;
                self.slice(&start, &size)?.reinterpret(self.element, inner)
            })
            .collect()
    }

    /// Axis `i` of the result is axis `permutation[i]` of this tensor.
    pub fn transpose(&self, permutation: &[usize]) -> Result<Self> {
        let rank = self.dims.len();
        if permutation.len() != rank || !(0..rank).all(|axis| permutation.contains(&axis)) {
            return Err(Error::input(format!(
                "[{}] does not order the axes of {}",
                joined(permutation),
                self.ty()
            )));
        }
        if permutation.is_sorted() {
            return Ok(self.clone());
        }
        let width = self.element.byte_width();
        let permuted = |values: &[usize]| {
            permutation
                .iter()
                .map(|&axis| values[axis])
                .collect::<Vec<_>>()
        };
        let dims = permuted(&self.dims);
        Self::build(self.element, &dims, |out| {
            if !out.is_empty() {
                copy(
                    self.bytes(),
                    &permuted(&strides(&self.dims, width)),
                    out,
                    &strides(&dims, width),
                    &dims,
                    width,
                );
            }
            Ok(())
        })
    }
}

/// The size of the part of a box that lies inside `whole`.
fn overlap(whole: &[usize], start: &[usize], size: &[usize]) -> Result<Vec<usize>> {
    if start.len() != whole.len() || size.len() != whole.len() {
        let [whole, start, size] = [whole, start, size].map(joined);
        return Err(Error::input(format!(
            "a box [{size}] at [{start}] has another rank than the array [{whole}]"
        )));
    }
    Ok((0..whole.len())
        .map(|axis| size[axis].min(whole[axis].saturating_sub(start[axis])))
        .collect())
}

/// In bytes.
fn strides(dims: &[usize], width: usize) -> Vec<usize> {
    let mut strides = vec![width; dims.len()];
    for axis in (1..dims.len()).rev() {
        strides[axis - 1] = strides[axis] * dims[axis];
    }
    strides
}

fn offset(strides: &[usize], index: &[usize]) -> usize {
    strides
        .iter()
        .zip(index)
        .map(|(stride, at)| stride * at)
        .sum()
}

/// Copies a box that is not empty, in runs as long as both sides have in one piece.
fn copy(
    source: &[u8],
    from: &[usize],
    target: &mut [u8],
    to: &[usize],
    extent: &[usize],
    width: usize,
) {
    let mut rank = extent.len();
    let mut run = width;
    while rank > 0 && (extent[rank - 1] == 1 || from[rank - 1] == run && to[rank - 1] == run) {
        rank -= 1;
        run *= extent[rank];
    }
    let mut index = vec![0; rank];
    let mut read = 0;
    let mut write = 0;
    'runs: loop {
        target[write..write + run].copy_from_slice(&source[read..read + run]);
        for axis in (0..rank).rev() {
            if index[axis] + 1 < extent[axis] {
                (index[axis], read, write) = (index[axis] + 1, read + from[axis], write + to[axis]);
                continue 'runs;
            }
            (index[axis], read, write) = (
                0,
                read - index[axis] * from[axis],
                write - index[axis] * to[axis],
            );
        }
        return;
    }
}
