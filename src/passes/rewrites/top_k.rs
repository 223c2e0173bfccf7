//! A sort of which only a few elements at one end are used becomes a `topk`.
//!
//! Assumes nothing. Ties keep the order of a stable sort, and the key is the comparator's own, so
//! zeros and NaNs keep their places too. That needs a `topk` in total order, which the kernel of
//! NVIDIA cards is not.

use rustc_hash::FxHashMap;

use super::Sites;
use super::axes::extent;
use super::demand::Demands;
use super::sites::{each_computation, replace_each};
use crate::hlo::{
    ComparisonType, Computation, Direction, ElementType, InstrId, Instruction, Module, Opcode,
    PaddingDimension, Shape, attr,
};
use crate::passes::pattern::Node;

/// With more than this share of a row, sorting is as fast.
const MOST_SHARE: i64 = 4;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |module, within, computation| {
        if computation
            .instructions()
            .all(|(_, each)| each.opcode != Opcode::Sort)
        {
            return false;
        }
        let demands = Demands::of(computation);
        replace_each(computation, |computation, id| {
            let sort = Node::new(computation, id).of(Opcode::Sort)?;
            let axis = sort.dimensions()[0] as usize;
            let (length, used) = (extent(sort)[axis], demands.region(sort)[axis].clone());
            let is_at_end = length - used.start < used.end;
            let k = if is_at_end {
                length - used.start
            } else {
                used.end
            };
            // An unstable sort has its own order among ties, which only its other operands show.
            let is_determined = sort.is_stable() || sort.operands.len() == 1;
            let rows = sort.operand(0).shape.element_count() as f64 / length.max(1) as f64;
            let saved = sites.processor.sort(rows, length as f64)
                - sites.processor.kernel(0.0, 16.0 * rows * length as f64)
                - sites.processor.sort(rows, 4.0 * k as f64);
            let is_worth =
                k > 0 && k * MOST_SHARE <= length && saved >= sites.least_seconds(within);
            if !is_worth || !is_determined || length > i64::from(i32::MAX) {
                return None;
            }
            let comparator = Comparator::of(&module[sort.to_apply()?])?;
            let message = format!("Rows of {length} elements are sorted, and {k} of each are used");
            // Zero and the least integer are their own negatives.
            let flip = if sort.operand(0).shape.element_type().is_float() {
                '-'
            } else {
                '~'
            };
            let advice = format!(
                "use `jax.lax.top_k(x, {k})` for the largest, or `jax.lax.top_k({flip}x, {k})` \
                 for the smallest; it gives values and indices"
            );
            sites.note(within, &sort, saved, message, advice);
            let sort = Instruction::clone(&sort);
            Some(select_end(computation, &sort, &comparator, k, is_at_end))
        })
    })
}

/// One that compares the same elementwise function of its two sides.
struct Comparator<'m> {
    computation: &'m Computation,
    /// That function of the left side.
    key: InstrId,
    is_ascending: bool,
    order: ComparisonType,
}

impl<'m> Comparator<'m> {
    fn of(computation: &'m Computation) -> Option<Self> {
        let root = Node::new(computation, computation.root()).of(Opcode::Compare)?;
        let is_less = match root.direction()? {
            Direction::Lt => true,
            Direction::Gt => false,
            _ => return None,
        };
        let mut sides = root.either_way().into_iter();
        let (left, _) = sides.find(|&(left, right)| mirrors(left, right, 0))?;
        let element = left.shape.element_type();
        let fits_f32 = element.bit_width() <= 32 && !element.is_complex();
        fits_f32.then(|| Self {
            computation,
            key: left.id,
            is_ascending: is_less == (left.id == root.operands[0]),
            order: root
                .comparison_type()
                .unwrap_or(ComparisonType::default_for(element)),
        })
    }

    /// An `f32` for each element, whose total order is the comparator's order.
    fn keys(&self, out: &mut Computation, operands: &[InstrId]) -> InstrId {
        let sizes = out.sizes(operands[0]);
        let mut arrays = FxHashMap::default();
        for id in self.computation.post_order_from([self.key]) {
            let scalar = &self.computation[id];
            let array = match scalar.parameter_number() {
                Some(number) => operands[number as usize / 2],
                None if scalar.opcode == Opcode::Constant => {
                    let constant = out.add(scalar.clone());
                    out.spread(constant, &sizes, &[])
                }
                None => {
                    let array = out.copied(scalar, scalar.operands.iter().map(|id| arrays[id]));
                    out[array].shape = Shape::array(scalar.shape.element_type(), sizes.clone());
                    array
                }
            };
            arrays.insert(id, array);
        }
        let key = arrays[&self.key];
        let element = out.element(key);
        if element.is_integer() && element.bit_width() == 32 {
            return with_same_order(out, key);
        }
        let key = out.add_convert(key, ElementType::F32);
        if !element.is_float() || self.order == ComparisonType::TotalOrder {
            return key;
        }
        let (zero, nan) = (out.filled_like(key, 0.0), out.filled_like(key, f64::NAN));
        let is_zero = out.add_compare(Direction::Eq, key, zero);
        let is_nan = out.add_compare(Direction::Ne, key, key);
        let key = out.chosen(is_zero, zero, key);
        out.chosen(is_nan, nan, key)
    }
}

/// Whether `right` is the function of the odd parameters that `left` is of the even ones.
fn mirrors(left: Node, right: Node, depth: usize) -> bool {
    const DEEPEST: usize = 8;
    if let (Some(left), Some(right)) = (left.parameter_number(), right.parameter_number()) {
        return left % 2 == 0 && right == left + 1;
    }
    let is_plain = left.opcode.is_elementwise() || left.opcode == Opcode::Constant;
    depth < DEEPEST
        && is_plain
        && left.shape.is_scalar()
        && (left.opcode, &left.shape) == (right.opcode, &right.shape)
        && left.semantic_attributes().eq(right.semantic_attributes())
        && (0..left.operands.len())
            .all(|at| mirrors(left.operand(at), right.operand(at), depth + 1))
}

/// The floats whose total order is that of these 32-bit integers.
fn with_same_order(out: &mut Computation, mut key: InstrId) -> InstrId {
    if out.element(key).is_unsigned() {
        key = out.with_number(Opcode::Xor, key, 1 << 31);
        key = out.add_with_type(Opcode::BitcastConvert, ElementType::S32, &[key]);
    }
    let is_negative = out.compared(key, Direction::Lt, 0);
    let flipped = out.with_number(Opcode::Xor, key, i32::MAX.into());
    let bits = out.chosen(is_negative, flipped, key);
    out.add_with_type(Opcode::BitcastConvert, ElementType::F32, &[bits])
}

/// The sort's result, with zeros in place of all but `k` elements at one end.
fn select_end(
    out: &mut Computation,
    sort: &Instruction,
    comparator: &Comparator,
    k: i64,
    is_at_end: bool,
) -> InstrId {
    let axis = sort.dimensions()[0] as usize;
    let last = out[sort.operands[0]].shape.rank() - 1;
    let operands: Vec<_> = sort
        .operands
        .iter()
        .map(|&each| out.with_axis_moved(each, axis, last))
        .collect();
    let mut sizes = out.sizes(operands[0]);
    let length = std::mem::replace(&mut sizes[last], k);
    let rows: i64 = sizes[..last].iter().product();
    // The CPU has a kernel only for the largest elements of a matrix's rows.
    let operands: Vec<_> = operands
        .into_iter()
        .map(|each| out.reshaped(each, &[rows, length]))
        .collect();
    let mut keys = comparator.keys(out, &operands);
    if comparator.is_ascending != is_at_end {
        keys = out.add_elementwise(Opcode::Negate, &[keys]);
    }
    // Among ties, `topk` takes the first ones, and the end of a sort has the last ones.
    if is_at_end {
        keys = out.reversed(keys, 1);
    }
    let results =
        [ElementType::F32, ElementType::S32].map(|element| Shape::array(element, [rows, k]));
    let top = Instruction::new(Opcode::TopK, Shape::tuple(results), [keys])
        .with(attr::K, k)
        .with(attr::LARGEST, true)
        .with(attr::IS_STABLE, true);
    let top = out.add(top);
    let mut columns = out.add_element(top, 1);
    if is_at_end {
        let (reversed, end) = (
            out.reversed(columns, 1),
            out.filled_like(columns, (length - 1) as f64),
        );
        columns = out.add_elementwise(Opcode::Subtract, &[end, reversed]);
    }
    let pairs = [
        out.iota(&[rows, k, 1], 0),
        out.reshaped(columns, &[rows, k, 1]),
    ];
    let pairs = out.joined(&pairs, 2);
    let mut padding = vec![PaddingDimension::default(); last + 1];
    *(if is_at_end {
        &mut padding[axis].low
    } else {
        &mut padding[axis].high
    }) = length - k;
    let sorted = |operand| {
        let gather = (out.sized(Opcode::Gather, &[rows, k], &[operand, pairs]))
            .with(attr::COLLAPSED_SLICE_DIMS, [0, 1])
            .with(attr::START_INDEX_MAP, [0, 1])
            .with(attr::INDEX_VECTOR_DIM, 2)
            .with(attr::SLICE_SIZES, [1, 1]);
        let taken = out.add(gather);
        let taken = out.reshaped(taken, &sizes);
        let taken = out.with_axis_moved(taken, last, axis);
        let zero = out.add_filled(&Shape::scalar(out.element(taken)), 0.0);
        out.add_pad(taken, zero, padding.clone())
    };
    let results: Vec<InstrId> = operands.into_iter().map(sorted).collect();
    out.add_nested(&sort.shape, &mut results.into_iter())
}
