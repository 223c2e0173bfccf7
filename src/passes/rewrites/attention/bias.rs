//! Turns any masks and biases into the one bias that cuDNN takes.
//!
//! Invariant: the greatest bias in each row is zero. cuDNN keeps only the logarithm of a row's sum
//! for the backward pass, and next to a bias of -1e9 that would have no digit left.

use super::arrays::Arrays;
use super::axes::{View, extent};
use super::polynomial::{Atom, Monomial};
use super::site::Site;
use crate::hlo::{Direction, ElementType, Opcode};

/// A score that is added to this in `f32` is lost in rounding.
const ABSORBING: f64 = -1e8;
/// How far [`narrowed`] looks into a mask.
const DEEPEST: u32 = 5;

pub(super) struct Bias {
    pub values: View,
    /// The rows in which some score is kept. `None` is all.
    pub occupied: Option<View>,
    /// The occupied rows whose bias leaves nothing of the scores.
    pub absorbed: Option<View>,
    /// The rows that have a logit above minus infinity. The others come out as NaN.
    pub defined: Option<View>,
}

impl Bias {
    pub fn add(arrays: &mut Arrays, site: &Site) -> Self {
        let (logits, keys) = (&site.logits, [site.layout.key]);
        let mut sum = arrays.scalar(ElementType::F32, 0.0);
        for (monomial, &coefficient) in &logits.bias.0 {
            let term = product(arrays, monomial, coefficient);
            sum = arrays.map(Opcode::Add, &[&sum, &term]);
        }
        let peak = arrays.reduce(Opcode::Maximum, &sum, &keys);
        let [sum, finite_peak] =
            [&sum, &peak].map(|view| arrays.with_number(Opcode::Maximum, view, f32::MIN.into()));
        let values = arrays.map(Opcode::Subtract, &[&sum, &finite_peak]);
        // cuDNN subtracts one logit from another, which must not overflow.
        let floor = match site.element {
            ElementType::F16 => -32768.0,
            _ => -(2.0_f64.powi(41)),
        };
        let values = arrays.with_number(Opcode::Maximum, &values, floor);

        let masks: Vec<_> = logits.keep.iter().map(|it| value_of(arrays, it)).collect();
        let kept = (masks.into_iter()).reduce(|a, b| arrays.map(Opcode::And, &[&a, &b]));
        let occupied = kept.map(|kept| arrays.reduce(Opcode::Or, &kept, &keys));
        let absorbed = logits.is_additive().then(|| {
            let is_low = arrays.compare(&peak, Direction::Le, ABSORBING);
            match &occupied {
                Some(occupied) => arrays.map(Opcode::And, &[&is_low, occupied]),
                None => is_low,
            }
        });
        let can_be_infinite =
            logits.is_additive() || logits.bias.0.values().any(|value| value.is_infinite());
        Self {
            values: arrays.convert(&values, site.element),
            occupied,
            absorbed,
            defined: can_be_infinite
                .then(|| arrays.compare(&peak, Direction::Gt, f64::NEG_INFINITY)),
        }
    }
}

/// In `f32`.
pub(super) fn product(arrays: &mut Arrays, monomial: &Monomial, coefficient: f64) -> View {
    let mut product = arrays.scalar(ElementType::F32, coefficient);
    // Masks sort last, so what they drop is gone even if it is not finite.
    for (atom, &power) in monomial {
        let value = value_of(arrays, atom);
        if atom.is_mask() {
            product = arrays.keep(&value, &product, 0.0);
            continue;
        }
        let value = arrays.convert(&value, ElementType::F32);
        let opcode = [Opcode::Divide, Opcode::Multiply][usize::from(power > 0)];
        for _ in 0..power.abs() {
            product = arrays.map(opcode, &[&product, &value]);
        }
    }
    product
}

fn value_of(arrays: &mut Arrays, atom: &Atom) -> View {
    let view = atom.view().expect("logits hold no sum");
    let value = narrowed(arrays, view.clone(), DEEPEST);
    match atom {
        Atom::Mask(_, false) => arrays.map(Opcode::Not, &[&value]),
        _ => value,
    }
}

/// The same values on fewer axes, where the program combined masks after broadcasting them.
fn narrowed(arrays: &mut Arrays, view: View, depth: u32) -> View {
    let graph = arrays.graph();
    let view = graph.unmoved(view);
    let op = graph.at(view.id).clone();
    let is_alike = |&id: &_| graph.sizes(id) == op.shape.dimensions();
    let is_arithmetic = op.opcode.is_elementwise() && op.opcode.is_pure();
    if depth == 0 || !is_arithmetic || !op.operands.iter().all(is_alike) {
        return view;
    }
    let operand = |&id: &_| narrowed(arrays, view.with(id), depth - 1);
    let operands: Vec<_> = op.operands.iter().map(operand).collect();
    let copy = arrays.like(op, &Vec::from_iter(&operands));
    match extent(&copy.axes) < extent(&view.axes) {
        true => copy,
        false => view,
    }
}
