//! An array as the flat run of elements that its layout stores, padding included, and back.

use crate::hlo::*;

/// What one tile does: it pads the last axes to its multiples, splits each in two, and moves the
/// inner halves to the end.
struct Tiling {
    before: Vec<i64>,
    padded: Vec<i64>,
    split: Vec<i64>,
    order: Vec<i64>,
}

pub(super) struct MemoryOrder {
    shape: Shape,
    tilings: Vec<Tiling>,
    /// How many elements are stored.
    pub count: i64,
}

impl Tiling {
    fn new(mut before: Vec<i64>, tile: &[i64]) -> Option<Self> {
        while before.len() < tile.len() {
            before.insert(0, 1);
        }
        let outer = before.len() - tile.len();
        let mut padded = before[..outer].to_vec();
        let mut split = padded.clone();
        for (&size, &edge) in before[outer..].iter().zip(tile) {
            let edge = Some(edge).filter(|&edge| edge > 0)?;
            let tiles = size.checked_add(edge - 1)? / edge;
            padded.push(tiles * edge);
            split.extend([tiles, edge]);
        }
        let halves = |first| (outer + first..split.len()).step_by(2);
        let order = (0..outer).chain(halves(0)).chain(halves(1));
        let order = order.map(|axis| axis as i64).collect();
        Some(Self {
            before,
            padded,
            split,
            order,
        })
    }

    fn after(&self) -> Vec<i64> {
        self.order
            .iter()
            .map(|&axis| self.split[axis as usize])
            .collect()
    }
}

impl MemoryOrder {
    /// `None` for what is no array, and for a tile that merges axes.
    pub fn of(shape: &Shape) -> Option<Self> {
        let mut dims = shape
            .is_array()
            .then(|| shape.as_stored())?
            .dimensions()
            .to_vec();
        let mut tilings = Vec::new();
        for tile in shape.layout().map_or(&[][..], |layout| &layout.tiles) {
            let tiling = Tiling::new(dims, tile)?;
            dims = tiling.after();
            tilings.push(tiling);
        }
        let count = dims
            .iter()
            .try_fold(1i64, |count, &size| count.checked_mul(size))?;
        Some(Self {
            shape: shape.clone(),
            tilings,
            count,
        })
    }

    fn reshape(&self, computation: &mut Computation, value: InstrId, dims: &[i64]) -> InstrId {
        computation.add_reshape(value, Shape::array(self.shape.element_type(), dims))
    }

    /// Gives an array whose row-major order is that of the memory.
    pub fn store(&self, computation: &mut Computation, array: InstrId) -> InstrId {
        let mut value = computation.add_transpose(array, self.shape.major_to_minor());
        for tiling in &self.tilings {
            value = self.reshape(computation, value, &tiling.before);
            let edge = |(padded, size)| PaddingDimension {
                low: 0,
                high: padded - size,
                interior: 0,
            };
            let padding = tiling.padded.iter().zip(&tiling.before).map(edge).collect();
            let zero = computation.add_scalar(self.shape.element_type(), 0);
            value = computation.add_pad(value, zero, padding);
            value = self.reshape(computation, value, &tiling.split);
            value = computation.add_transpose(value, tiling.order.clone());
        }
        value
    }

    /// The reverse of [`MemoryOrder::store`], from an array of any shape.
    pub fn load(&self, computation: &mut Computation, mut value: InstrId) -> InstrId {
        for tiling in self.tilings.iter().rev() {
            value = self.reshape(computation, value, &tiling.after());
            value = computation.add_transpose(value, inverse_permutation(&tiling.order));
            value = self.reshape(computation, value, &tiling.padded);
            let before = Shape::array(self.shape.element_type(), &*tiling.before);
            value = computation.add_corner(value, 0, before);
        }
        value = self.reshape(computation, value, self.shape.as_stored().dimensions());
        computation.add_transpose(value, inverse_permutation(&self.shape.major_to_minor()))
    }
}
