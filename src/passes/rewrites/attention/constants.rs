//! Works out the values that depend on no input: scales, and masks made from positions.

use super::axes::{Axis, Graph, View};
use crate::hlo::numeric::FloatFormat;
use crate::hlo::{Direction, ElementType, InstrId, Instruction, Literal, Opcode};

/// How many instructions one question may look at.
const FUEL: u32 = 200;
/// Positions below this are exact in `f32`, and their sums do not overflow.
const LARGEST_POSITION: f64 = (1 << 22) as f64;

/// The value of an array that has the same one in every element.
pub(super) fn constant(graph: Graph, id: InstrId) -> Option<f64> {
    constant_within(graph, id, &mut { FUEL })
}

fn constant_within(graph: Graph, id: InstrId, fuel: &mut u32) -> Option<f64> {
    *fuel = fuel.checked_sub(1)?;
    let instruction = graph.at(graph.behind_barrier(id));
    let mut operands = (instruction.operands.iter()).map(|&id| constant_within(graph, id, fuel));
    match instruction.opcode {
        Opcode::Constant => instruction.literal().filter(|it| it.is_splat())?.float(0),
        Opcode::Broadcast | Opcode::Reshape | Opcode::Transpose => operands.next()?,
        opcode if opcode.is_elementwise() => {
            apply(instruction, &operands.collect::<Option<Vec<_>>>()?)
        }
        _ => None,
    }
}

/// One element of an elementwise op. `None` where that is not plain arithmetic.
fn apply(op: &Instruction, operands: &[f64]) -> Option<f64> {
    let element = op.shape.element_type();
    let is_pred = element == ElementType::Pred;
    let value = match (op.opcode, operands) {
        (Opcode::Convert, &[x]) if is_pred => f64::from(x != 0.0),
        (Opcode::Convert, &[x]) => x,
        (Opcode::Not, &[x]) if is_pred => 1.0 - x,
        (Opcode::And, &[x, y]) if is_pred => x.min(y),
        (Opcode::Or, &[x, y]) if is_pred => x.max(y),
        (Opcode::Negate, &[x]) => -x,
        (Opcode::Abs, &[x]) => x.abs(),
        (Opcode::Sqrt, &[x]) => x.sqrt(),
        (Opcode::Rsqrt, &[x]) => x.sqrt().recip(),
        (Opcode::Add, &[x, y]) => x + y,
        (Opcode::Subtract, &[x, y]) => x - y,
        (Opcode::Multiply, &[x, y]) => x * y,
        (Opcode::Divide, &[x, y]) => x / y,
        (Opcode::Power, &[x, y]) => x.powf(y),
        (Opcode::Select, &[choice, x, y]) => [y, x][usize::from(choice != 0.0)],
        (Opcode::Compare, &[x, y]) => f64::from(match op.direction()? {
            Direction::Eq => x == y,
            Direction::Ne => x != y,
            Direction::Lt => x < y,
            Direction::Le => x <= y,
            Direction::Gt => x > y,
            Direction::Ge => x >= y,
        }),
        _ => return None,
    };
    if let Some(format) = FloatFormat::of(element) {
        return Some(format.decode(format.encode(value))).filter(|value| !value.is_nan());
    }
    let (least, greatest) = element.integer_range()?;
    let is_exact = value.fract() == 0.0 && value.abs() < LARGEST_POSITION;
    (is_exact && (least..=greatest).contains(&(value as i128))).then_some(value)
}

/// `[a, b, c]` is `a * query + b * key + c`, of the positions of a query and a key.
type Linear = [f64; 3];

enum Form {
    Linear(Linear),
    /// A value for each of [`Positions::distances`].
    Diagonals(Vec<f64>),
}

#[derive(Clone, Copy)]
pub(super) struct Positions<'a> {
    pub graph: Graph<'a>,
    pub query: Axis,
    pub key: Axis,
}

impl Positions<'_> {
    /// How far a key may lie before a query.
    pub fn distances(self) -> std::ops::Range<i64> {
        1 - self.key.size..self.query.size
    }

    /// The value at each distance, of an array that depends on nothing else.
    pub fn diagonals(self, view: &View) -> Option<Vec<f64>> {
        let index = |axes: &Vec<Axis>| match axes[..] {
            [] => Some([0.0; 3]),
            [axis] if axis == self.query => Some([1.0, 0.0, 0.0]),
            [axis] if axis == self.key => Some([0.0, 1.0, 0.0]),
            _ => None,
        };
        let indices: Vec<_> = self.graph.groups(view)?.iter().map(index).collect();
        self.tabulate(self.form(view.id, &indices, &mut { FUEL })?)
    }

    fn tabulate(self, form: Form) -> Option<Vec<f64>> {
        match form {
            Form::Diagonals(values) => Some(values),
            Form::Linear([a, b, c]) if a == -b => {
                Some(self.distances().map(|at| a * at as f64 + c).collect())
            }
            Form::Linear(_) => None,
        }
    }

    /// The element at `indices`, of which `None` stands for any.
    fn form(self, id: InstrId, indices: &[Option<Linear>], fuel: &mut u32) -> Option<Form> {
        *fuel = fuel.checked_sub(1)?;
        if let Some(value) = constant(self.graph, id) {
            return Some(Form::Linear([0.0, 0.0, value]));
        }
        let op = self.graph.at(self.graph.behind_barrier(id));
        let pick = |dimensions: &[i64]| dimensions.iter().map(|&at| indices[at as usize]).collect();
        let inner: Vec<_> = match op.opcode {
            Opcode::Constant => return self.of_literal(op.literal()?, indices),
            Opcode::Iota if counts_exactly(op) => {
                return indices[op.iota_dimension()? as usize].map(Form::Linear);
            }
            Opcode::Broadcast => pick(op.dimensions()),
            Opcode::Transpose => pick(&crate::hlo::inverse_permutation(op.dimensions())),
            Opcode::Slice => (indices.iter().zip(op.slice()))
                .map(|(index, range)| {
                    let [a, b, c] = (*index)?.map(|part| part * range.stride as f64);
                    Some([a, b, c + range.start as f64])
                })
                .collect(),
            Opcode::Reshape => {
                let outer = op.shape.dimensions().iter().zip(indices);
                let mut outer = outer.filter(|(size, _)| **size != 1);
                let index = |size: &i64| match size {
                    1 => Some(Some([0.0; 3])),
                    _ => Some(*outer.next().filter(|(other, _)| *other == size)?.1),
                };
                let sizes = self.graph.sizes(op.operands[0]).iter();
                sizes.map(index).collect::<Option<_>>()?
            }
            opcode if opcode.is_elementwise() => {
                let operand = |&operand: &InstrId| {
                    let is_alike = self.graph.sizes(operand) == op.shape.dimensions();
                    self.form(operand, if is_alike { indices } else { &[] }, fuel)
                };
                let operands = op.operands.iter().map(operand).collect::<Option<_>>()?;
                return self.of_elementwise(op, operands);
            }
            _ => return None,
        };
        self.form(op.operands[0], &inner, fuel)
    }

    fn of_elementwise(self, op: &Instruction, mut operands: Vec<Form>) -> Option<Form> {
        let sum = |x: &Linear, y: &Linear, sign: f64| {
            let sum: Linear = std::array::from_fn(|at| x[at] + sign * y[at]);
            let reach = sum[0].abs() * self.query.size as f64 + sum[1].abs() * self.key.size as f64;
            (reach + sum[2].abs() < LARGEST_POSITION).then_some(Form::Linear(sum))
        };
        match (op.opcode, &operands[..]) {
            (Opcode::Compare, [Form::Linear(x), Form::Linear(y)]) => {
                operands = vec![sum(x, y, -1.0)?, Form::Linear([0.0; 3])];
            }
            _ if !counts_exactly(op) => {}
            (Opcode::Convert, [Form::Linear(x)]) if x[2].fract() == 0.0 => {
                return sum(x, &[0.0; 3], 1.0);
            }
            (Opcode::Add, [Form::Linear(x), Form::Linear(y)]) => return sum(x, y, 1.0),
            (Opcode::Subtract, [Form::Linear(x), Form::Linear(y)]) => return sum(x, y, -1.0),
            _ => {}
        }
        let tables = operands.into_iter().map(|form| self.tabulate(form));
        let tables: Vec<_> = tables.collect::<Option<_>>()?;
        let value = |at: usize| apply(op, &Vec::from_iter(tables.iter().map(|table| table[at])));
        let values = (0..self.distances().count()).map(value);
        values.collect::<Option<_>>().map(Form::Diagonals)
    }

    /// NumPy's `arange` and `tril` come as literals.
    fn of_literal(self, literal: &Literal, indices: &[Option<Linear>]) -> Option<Form> {
        let mut flat = [0.0; 3];
        for (index, &size) in indices.iter().zip(literal.shape().dimensions()) {
            let index = (*index)?;
            flat = std::array::from_fn(|at| flat[at] * size as f64 + index[at]);
        }
        let [a, b, c] = flat.map(|part| part as i64);
        let at = |query: i64, key: i64| literal.float((a * query + b * key + c) as usize);
        let (queries, keys) = (self.query.size, self.key.size);
        if a == 0 || b == 0 {
            let first = at(0, 0)?;
            let (down, across) = (at(1, 0)? - first, at(0, 1)? - first);
            let is_linear = (0..queries).all(|n| at(n, 0) == Some(first + down * n as f64))
                && (0..keys).all(|n| at(0, n) == Some(first + across * n as f64));
            let is_whole = [first, down, across].iter().all(|it| it.fract() == 0.0);
            return (is_linear && is_whole).then_some(Form::Linear([down, across, first]));
        }
        let repeats = |query| (1..keys).all(|key| at(query, key) == at(query - 1, key - 1));
        (1..queries).all(repeats).then_some(())?;
        let values = self.distances().map(|by| at(by.max(0), (-by).max(0)));
        values.collect::<Option<_>>().map(Form::Diagonals)
    }
}

fn counts_exactly(op: &Instruction) -> bool {
    use ElementType::{F32, F64, S32, S64};
    matches!(op.shape.element_type(), S32 | S64 | F32 | F64)
}
