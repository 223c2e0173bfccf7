//! Reads an expression as one sum over a product of factors, as `einsum` would write it.
//!
//! A gather, a scatter-add and a one-hot array are all the same kind of factor: a [`Selector`].
//! So a gradient, in which gathers have become scatters, needs no rules of its own.

use std::collections::VecDeque;

use super::labels::{Axis, Label, Labels};
use crate::hlo::{
    Direction, DotAlgorithm, ElementType, InstrId, Literal, Module, Opcode, Precision, Shape,
};
use crate::passes::pattern::Node;
use crate::passes::rewrites::axes::{counting_axis, varies_along};
use crate::passes::rewrites::emit::DotAxes;

/// Ordering takes three times as long with each further factor.
const MOST_FACTORS: usize = 8;
const MOST_STEPS: usize = 64;

#[derive(Clone)]
pub(super) enum Array {
    Value(InstrId),
    Constant(Literal),
    /// One where this `pred` holds, and the number elsewhere.
    Mask(InstrId, f64),
}

#[derive(Clone)]
pub(super) struct Factor {
    pub array: Array,
    pub axes: Vec<Axis>,
    /// With one, the array holds indices.
    pub selector: Option<Selector>,
}

/// One where the index equals the position along `label`, and zero elsewhere.
#[derive(Clone, Copy)]
pub(super) struct Selector {
    pub label: Label,
    /// An index out of range selects the nearest position, as in a gather. Otherwise it selects
    /// none, as in a scatter or a one-hot array.
    pub clamps: bool,
    pub is_sorted: bool,
}

/// How far to look through values that other instructions use too, and that therefore stay.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum LookThrough {
    OwnValues,
    SharedIndexing,
    Everything,
}

bitflags::bitflags! {
    /// What was found on the way, for the report.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Seen: u8 {
        const ONE_HOT = 1;
        const INDEXING = 2;
        const DIAGONAL = 4;
        const SPARSE = 8;
        const REPEAT = 16;
    }
}

pub(super) struct Network {
    pub labels: Labels,
    pub factors: Vec<Factor>,
    pub output: Vec<Axis>,
    /// What a scatter at the root adds to.
    pub base: Option<InstrId>,
    /// The highest of its `dot`s, if it has any.
    pub precision: Option<Precision>,
    pub seen: Seen,
}

struct Reader<'c> {
    module: &'c Module,
    network: Network,
    pending: VecDeque<(Node<'c>, Vec<Axis>, bool)>,
    /// Whether only the root needs the value that is being read.
    is_own: bool,
}

impl Network {
    /// `uses` counts the uses of each instruction.
    pub fn read(
        module: &Module,
        root: Node,
        uses: &[u32],
        look_through: LookThrough,
    ) -> Option<Self> {
        let mut labels = Labels::default();
        let output: Vec<Axis> = root.sizes().iter().map(|&size| labels.axis(size)).collect();
        let network = Self {
            labels,
            factors: Vec::new(),
            output: output.clone(),
            base: None,
            precision: None,
            seen: Seen::empty(),
        };
        let mut reader = Reader {
            module,
            network,
            pending: VecDeque::new(),
            is_own: true,
        };
        if root.opcode == Opcode::Scatter && !root.operand(0).is_zero() {
            reader.network.base = Some(root.operands[0]);
        }
        reader.expand(root, &output)?;
        let mut steps = 0;
        while let Some((node, axes, is_own)) = reader.pending.pop_front() {
            steps += 1;
            reader.is_own = is_own && uses[node.id.index()] == 1;
            let is_open = steps < MOST_STEPS
                && (reader.is_own || look_through >= needed_look_through(node))
                && (node.opcode != Opcode::Scatter || node.operand(0).is_zero());
            if !is_open || reader.expand(node, &axes).is_none() {
                reader.keep(node, &axes);
            }
        }
        let mut network = reader.network;
        if network
            .factors
            .iter()
            .all(|factor| factor.selector.is_some())
        {
            network.scale(root.shape.element_type(), 1.0);
        }
        network.labels.fit_a_set().then_some(network)
    }

    fn scale(&mut self, element: ElementType, number: f64) {
        let array = Array::Constant(Literal::scalar(element, number));
        self.factors.push(Factor {
            array,
            axes: Vec::new(),
            selector: None,
        });
    }
}

fn needed_look_through(node: Node) -> LookThrough {
    use Opcode::*;
    match node.opcode {
        Broadcast | Reshape | Transpose | Convert | Compare | Constant => LookThrough::OwnValues,
        Gather | DynamicSlice | Select => LookThrough::SharedIndexing,
        _ => LookThrough::Everything,
    }
}

impl<'c> Reader<'c> {
    fn follow(&mut self, node: Node<'c>, axes: Vec<Axis>) {
        self.pending.push_back((node, axes, self.is_own));
    }

    fn has_room(&self, more: usize) -> Option<()> {
        (self.network.factors.len() + self.pending.len() + more <= MOST_FACTORS).then_some(())
    }

    /// The axes without those along which the value is constant.
    fn varying(node: Node, axes: &[Axis]) -> Vec<Axis> {
        let axis = |(at, &axis): (usize, &Axis)| match axis {
            Axis::Along(_) if !varies_along(node, at) => Axis::At(0),
            _ => axis,
        };
        axes.iter().enumerate().map(axis).collect()
    }

    fn keep(&mut self, node: Node, axes: &[Axis]) {
        let (array, axes) = (Array::Value(node.id), Self::varying(node, axes));
        self.network.factors.push(Factor {
            array,
            axes,
            selector: None,
        });
    }

    fn select(&mut self, index: Node, axes: &[Axis], selector: Selector) {
        self.network.labels.pin(selector.label);
        let (array, axes) = (Array::Value(index.id), Self::varying(index, axes));
        self.network.factors.push(Factor {
            array,
            axes,
            selector: Some(selector),
        });
    }

    fn fresh(&mut self, size: i64) -> Axis {
        self.network.labels.axis(size)
    }

    /// Puts the operands of `node` in its place. With `None`, no factor was added.
    fn expand(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        let is_empty = |&id: &InstrId| node.computation[id].shape.element_count() == 0;
        if !node.is_bare() || !node.shape.is_array() || node.operands.iter().any(is_empty) {
            return None;
        }
        let pick = |list: &[i64]| Vec::from_iter(list.iter().map(|&at| axes[at as usize]));
        match node.opcode {
            Opcode::Broadcast => {
                if node.operand(0).shape.rank() > 0 {
                    self.network.seen |= Seen::REPEAT;
                }
                self.follow(node.operand(0), pick(node.dimensions()));
            }
            Opcode::Transpose => {
                let order = crate::hlo::inverse_permutation(node.dimensions());
                self.follow(node.operand(0), pick(&order));
            }
            Opcode::Reshape => {
                let regrouped = self.network.labels.regroup(axes, node.operand(0).sizes())?;
                self.follow(node.operand(0), regrouped);
            }
            Opcode::Convert if is_widening(node) => self.follow(node.operand(0), axes.into()),
            Opcode::Multiply => {
                self.has_room(2)?;
                (0..2).for_each(|at| self.follow(node.operand(at), axes.into()));
            }
            Opcode::Negate => {
                self.has_room(2)?;
                self.network.scale(node.shape.element_type(), -1.0);
                self.follow(node.operand(0), axes.into());
            }
            Opcode::Compare => self.one_hot(node, axes)?,
            Opcode::Select => self.masked(node, axes)?,
            Opcode::Dot => self.dot(node, axes)?,
            Opcode::Reduce => self.sum(node, axes)?,
            Opcode::Gather => self.gather(node, axes)?,
            Opcode::Scatter => self.scatter(node, axes)?,
            Opcode::DynamicSlice => self.dynamic_slice(node, axes)?,
            Opcode::Constant => self.sparse(node.literal()?, axes)?,
            _ => return None,
        }
        Some(())
    }

    fn dot(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        self.has_room(2)?;
        let is_plain = |side: usize| is_ordinary_float(node.operand(side).shape.element_type());
        if node.dot_algorithm() != DotAlgorithm::Unset || !is_plain(0) || !is_plain(1) {
            return None;
        }
        let highest = node.operand_precision().iter().copied().max();
        self.network.precision = self
            .network
            .precision
            .max(highest.or(Some(Precision::Default)));
        let pairs = DotAxes::of(&node);
        let mut sides = [0, 1].map(|side| vec![Axis::At(0); node.operand(side).shape.rank()]);
        let mut result = axes.iter().copied();
        for &(left, right) in &pairs.batch {
            let axis = result.next()?;
            (sides[0][left as usize], sides[1][right as usize]) = (axis, axis);
        }
        for &(left, right) in &pairs.contracting {
            let axis = self.fresh(node.operand(0).sizes()[left as usize]);
            (sides[0][left as usize], sides[1][right as usize]) = (axis, axis);
        }
        for (side, mut axes) in sides.into_iter().enumerate() {
            for free in pairs.free(side, axes.len()) {
                axes[free as usize] = result.next()?;
            }
            self.follow(node.operand(side), axes);
        }
        Some(())
    }

    fn sum(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        if node.combiner(self.module)? != Opcode::Add || !node.operand(1).is_zero() {
            return None;
        }
        let mut kept = axes.iter().copied();
        let axis = |(at, &size): (usize, &i64)| match node.dimensions().contains(&(at as i64)) {
            true => Some(self.fresh(size)),
            false => kept.next(),
        };
        let axes = node
            .operand(0)
            .sizes()
            .iter()
            .enumerate()
            .map(axis)
            .collect::<Option<_>>()?;
        self.follow(node.operand(0), axes);
        Some(())
    }

    /// `index == iota`. Two iotas make a diagonal, whose axes are one.
    fn one_hot(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        if node.direction()? != Direction::Eq {
            return None;
        }
        let fit = |(counter, index): (Node<'c>, Node<'c>)| {
            let along = counting_axis(counter).filter(|&axis| !varies_along(index, axis))?;
            Some((self.network.labels.atom(axes[along])?, index))
        };
        let (label, index) = node.either_way().into_iter().find_map(fit)?;
        let other = counting_axis(index).and_then(|axis| self.network.labels.atom(axes[axis]));
        if other.is_some_and(|other| {
            self.network
                .labels
                .identify(label, other, &self.network.output)
        }) {
            self.network.seen |= Seen::DIAGONAL;
            return Some(());
        }
        self.network.seen |= Seen::ONE_HOT;
        self.select(
            index,
            axes,
            Selector {
                label,
                clamps: false,
                is_sorted: false,
            },
        );
        Some(())
    }

    /// A `select` is no product, since it hides what is not finite. It is read as one only when
    /// its mask is a one-hot array, or fills in the rows of a gather that are out of range.
    fn masked(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        self.has_room(2)?;
        let (mask, value) = (node.operand(0), node.operand(1));
        let fill = match node.operand(2) {
            fill if fill.is_zero() => 0.0,
            fill => fill.splat_value().filter(|fill| fill.is_nan())?,
        };
        if mask.shape.rank() != axes.len() {
            return None;
        }
        if value.opcode == Opcode::Gather {
            let (array, axes) = (Array::Mask(mask.id, fill), Self::varying(mask, axes));
            self.network.factors.push(Factor {
                array,
                axes,
                selector: None,
            });
            self.network.seen |= Seen::INDEXING;
        } else if fill == 0.0 {
            self.one_hot(mask.of(Opcode::Compare)?, axes)?;
        } else {
            return None;
        }
        self.follow(value, axes.into());
        Some(())
    }

    fn gather(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        let (table, indices) = (node.operand(0), node.operand(1));
        let indexed = node.start_index_map();
        self.has_room(1 + indexed.len())?;
        let is_batch = |at: &usize| !node.offset_dims().contains(&(*at as i64));
        let batch = (0..axes.len())
            .filter(is_batch)
            .map(|at| axes[at])
            .collect();
        let index_axes = IndexAxes::new(batch, node.index_vector_dim()?, indices);
        let mut offsets = node.offset_dims().iter().map(|&at| axes[at as usize]);
        let mut table_axes = Vec::new();
        for (at, (&size, &taken)) in (0..).zip(table.sizes().iter().zip(node.slice_sizes())) {
            if let Some(pair) = node
                .operand_batching_dims()
                .iter()
                .position(|&each| each == at)
            {
                table_axes
                    .push(index_axes.of(0)[node.start_indices_batching_dims()[pair] as usize]);
                continue;
            }
            let is_collapsed = node.collapsed_slice_dims().contains(&at);
            let offset = if is_collapsed {
                Axis::At(0)
            } else {
                offsets.next()?
            };
            table_axes.push(match taken {
                _ if taken == size => offset,
                1 if indexed.contains(&at) => self.fresh(size),
                _ => return None,
            });
        }
        for (component, &at) in indexed.iter().enumerate() {
            // A slice of the whole axis starts at zero, whatever its index says.
            if let (Axis::Along(label), 1) =
                (table_axes[at as usize], node.slice_sizes()[at as usize])
            {
                let is_sorted = node.indices_are_sorted() && indexed.len() == 1;
                let selector = Selector {
                    label,
                    clamps: true,
                    is_sorted,
                };
                self.select(indices, &index_axes.of(component), selector);
            }
        }
        self.network.seen |= Seen::INDEXING;
        self.follow(table, table_axes);
        Some(())
    }

    fn scatter(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        self.has_room(2)?;
        let &[indexed] = node.scatter_dims_to_operand_dims() else {
            return None;
        };
        if node.combiner(self.module)? != Opcode::Add || !node.input_batching_dims().is_empty() {
            return None;
        }
        let label = self.network.labels.atom(axes[indexed as usize])?;
        let (indices, updates) = (node.operand(1), node.operand(2));
        let mut windows =
            (0..axes.len()).filter(|&at| !node.inserted_window_dims().contains(&(at as i64)));
        let is_covered = |&at: &i64| at == indexed || node.sizes()[at as usize] == 1;
        if !node.inserted_window_dims().iter().all(is_covered) {
            return None;
        }
        let (mut update_axes, mut batch) = (Vec::new(), Vec::new());
        for (at, &size) in (0..).zip(updates.sizes()) {
            if !node.update_window_dims().contains(&at) {
                batch.push(self.fresh(size));
                update_axes.extend(batch.last());
                continue;
            }
            let target = windows.next()?;
            update_axes.push(match target as i64 == indexed {
                true if size == 1 => Axis::At(0),
                false if size == node.sizes()[target] => axes[target],
                _ => return None,
            });
        }
        let index_axes = IndexAxes::new(batch, node.index_vector_dim()?, indices);
        let selector = Selector {
            label,
            clamps: false,
            is_sorted: node.indices_are_sorted(),
        };
        self.select(indices, &index_axes.of(0), selector);
        self.network.seen |= Seen::INDEXING;
        self.follow(updates, update_axes);
        Some(())
    }

    /// One row, as in `logits[:, position]`.
    fn dynamic_slice(&mut self, node: Node<'c>, axes: &[Axis]) -> Option<()> {
        self.has_room(2)?;
        let source = node.operand(0);
        let mut cut = (0..axes.len()).filter(|&at| node.sizes()[at] != source.sizes()[at]);
        let (Some(at), None) = (cut.next(), cut.next()) else {
            return None;
        };
        if node.sizes()[at] != 1 || !node.operand(1).shape.is_scalar() {
            return None;
        }
        let mut axes = axes.to_vec();
        axes[at] = self.fresh(source.sizes()[at]);
        let label = self.network.labels.atom(axes[at])?;
        self.select(
            node.operand(1 + at),
            &[],
            Selector {
                label,
                clamps: true,
                is_sorted: false,
            },
        );
        self.network.seen |= Seen::INDEXING;
        self.follow(source, axes);
        Some(())
    }

    /// A matrix with few elements in each row that are not zero becomes those elements, and a
    /// selector of their columns.
    fn sparse(&mut self, matrix: &Literal, axes: &[Axis]) -> Option<()> {
        const LEAST_SPARSITY: usize = 16;
        self.has_room(2)?;
        let (&[_, _], element) = (axes, matrix.shape().element_type()) else {
            return None;
        };
        // The columns are the axis that is summed over.
        let across = usize::from(!self.network.output.contains(&axes[1]));
        let label = self.network.labels.atom(axes[across])?;
        let sizes = matrix.shape().sizes();
        let (rows, columns, width) = (sizes[1 - across], sizes[across], element.byte_width());
        let bytes = matrix.bytes()?;
        let entry = |row: usize, column: usize| {
            let at = if across == 1 {
                row * columns + column
            } else {
                column * rows + row
            };
            &bytes[at * width..][..width]
        };
        let mut used: Vec<Vec<usize>> = Vec::new();
        for row in 0..rows {
            let is_used = |&column: &usize| entry(row, column).iter().any(|&byte| byte != 0);
            used.push((0..columns).filter(is_used).collect());
            if used[row].len() * LEAST_SPARSITY > columns {
                return None;
            }
        }
        let most = used.iter().map(Vec::len).max()?.max(1);
        let (mut values, mut positions) = (Vec::new(), Vec::new());
        for (row, used) in used.iter().enumerate() {
            for &column in used {
                values.extend(entry(row, column));
                positions.extend((column as i32).to_le_bytes());
            }
            values.resize((row + 1) * most * width, 0);
            positions.resize((row + 1) * most * 4, 0);
        }
        let array = |element, bytes| {
            Literal::array(Shape::array(element, [rows as i64, most as i64]), bytes).ok()
        };
        let (values, positions) = (array(element, values)?, array(ElementType::S32, positions)?);
        let axes = vec![axes[1 - across], self.fresh(most as i64)];
        let selector = Selector {
            label,
            clamps: true,
            is_sorted: false,
        };
        self.network.labels.pin(label);
        for (literal, selector) in [(values, None), (positions, Some(selector))] {
            let (array, axes) = (Array::Constant(literal), axes.clone());
            self.network.factors.push(Factor {
                array,
                axes,
                selector,
            });
        }
        self.network.seen |= Seen::SPARSE;
        Some(())
    }
}

/// The axes of a gather's or a scatter's indices.
struct IndexAxes {
    batch: Vec<Axis>,
    /// Where the components of one index lie, unless each is a scalar.
    vector: Option<usize>,
}

impl IndexAxes {
    fn new(batch: Vec<Axis>, vector: i64, indices: Node) -> Self {
        let vector = Some(vector as usize).filter(|&axis| axis < indices.shape.rank());
        Self { batch, vector }
    }

    fn of(&self, component: usize) -> Vec<Axis> {
        let mut axes = self.batch.clone();
        if let Some(vector) = self.vector {
            axes.insert(vector, Axis::At(component as i64));
        }
        axes
    }
}

/// Not one of 8 bits or fewer, whose products need scales.
pub(super) fn is_ordinary_float(element: ElementType) -> bool {
    element.real_part().is_float() && element.bit_width() >= 16
}

/// Whether a `convert` keeps every value.
fn is_widening(convert: Node) -> bool {
    let (from, to) = (
        convert.operand(0).shape.element_type(),
        convert.shape.element_type(),
    );
    let is_one_hot = from == ElementType::Pred && is_ordinary_float(to);
    is_one_hot
        || from.is_float()
            && is_ordinary_float(from)
            && to.is_float()
            && from.bit_width() < to.bit_width()
}
