//! Writes out products, factorizations and solves of tiny matrices as elementwise ops. On the CPU,
//! calling a library for each of them costs more than the arithmetic.
//!
//! Assumes only that rounding may differ. Each routine keeps LAPACK's contract: which triangle it
//! reads, which pivot it takes, and which column it reports on a failure.

use super::Sites;
use super::emit::{DotAxes, accumulator};
use super::sites::{each_computation, replace_each};
use crate::hlo::{
    Computation, Direction, DotAlgorithm, ElementType, InstrId, Module, Opcode, Shape,
};
use crate::passes::pattern::Node;

const LARGEST_SIDE: i64 = 16;
/// Pivoting takes about 30 instructions a column.
const LARGEST_PIVOTED: i64 = 8;
/// What a call of a library costs, and each further matrix in it.
const CALL_SECONDS: f64 = 2e-6;
const MATRIX_SECONDS: f64 = 1e-7;

/// A setting: products are written out too.
pub(super) const WITH_PRODUCTS: u32 = 2;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |module, within, computation| {
        replace_each(computation, |out, id| {
            let node = Node::new(out, id);
            let (routine, count) = Routine::of(node)?;
            let saved = CALL_SECONDS + MATRIX_SECONDS * count as f64;
            let is_product = matches!(routine, Routine::Product);
            let is_barred = match is_product {
                true => sites.setting < WITH_PRODUCTS,
                false => sites.keeps_nans,
            };
            if is_barred || saved < sites.least_seconds(within) {
                return None;
            }
            let message =
                "A library is called for each product, factorization or solve of tiny matrices";
            let advice = "write it out over rows or columns with elementwise ops, as in `sum(a[:, \
                          k, None] * b[k] for k in range(n))`";
            sites.note(within, &node, saved, message, advice).moves_nans = !is_product;
            let old = out[id].clone();
            let results = match routine {
                Routine::Product => vec![product(out, id)],
                Routine::Cholesky { is_lower } => cholesky(out, old.operands[0], is_lower),
                Routine::Lu => lu(module, out, old.operands[0]),
                Routine::Solve(solve) => vec![solve.write(out, old.operands[0], old.operands[1])],
            };
            Some(out.add_nested(&old.shape, &mut results.into_iter()))
        })
    })
}

enum Routine {
    Product,
    Cholesky { is_lower: bool },
    Lu,
    Solve(Solve),
}

/// Of a triangular system.
struct Solve {
    is_left: bool,
    is_lower: bool,
    is_transposed: bool,
    has_unit_diagonal: bool,
}

impl Routine {
    /// With the number of matrices.
    fn of(node: Node) -> Option<(Self, i64)> {
        if node.opcode == Opcode::Dot {
            return Some((Self::Product, tiny_products(node)?));
        }
        let name = node.of(Opcode::CustomCall)?.custom_call_target().to_owned();
        let name = name.strip_prefix("lapack_")?.strip_prefix(['s', 'd'])?;
        let config = std::str::from_utf8(node.backend_config()).ok()?;
        // LAPACK's options are letters, which JAX gives as numbers.
        let is = |option: &str, letter: u8| {
            let value = config
                .split_once(&format!("{option} = "))?
                .1
                .split(' ')
                .next()?;
            Some(value.parse::<u8>().ok()? == letter)
        };
        let (routine, largest) = match (name, node.operands.len(), node.shape.leaf_count()) {
            ("potrf_ffi", 1, 2) => (
                Self::Cholesky {
                    is_lower: is("uplo", b'L')?,
                },
                LARGEST_SIDE,
            ),
            ("getrf_ffi", 1, 3) => (Self::Lu, LARGEST_PIVOTED),
            ("trsm_ffi", 2, 1) => {
                let solve = Solve {
                    is_left: is("side", b'L')?,
                    is_lower: is("uplo", b'L')?,
                    is_transposed: !is("trans_x", b'N')?,
                    has_unit_diagonal: is("diag", b'U')?,
                };
                (Self::Solve(solve), LARGEST_SIDE)
            }
            _ => return None,
        };
        let [batch @ .., rows, columns] = node.operand(0).sizes() else {
            return None;
        };
        let is_usual =
            |leaf: &&Shape| leaf.element_count() > 0 && leaf.element_type() != ElementType::S64;
        let fits = rows == columns && *rows <= largest && node.shape.leaves().iter().all(is_usual);
        fits.then(|| (routine, batch.iter().product()))
    }
}

/// How many products a `dot` has, if they are tiny.
fn tiny_products(dot: Node) -> Option<i64> {
    const MOST_TERMS: u64 = 4096;
    let axes = DotAxes::of(&*dot.of(Opcode::Dot)?);
    let size = |&(axis, _): &(i64, i64)| dot.operand(0).sizes()[axis as usize];
    let (count, terms): (i64, i64) = (
        axes.batch.iter().map(size).product(),
        axes.contracting.iter().map(size).product(),
    );
    let is_float = |node: Node| node.shape.element_type().is_float();
    let fits = (1..=LARGEST_SIDE).contains(&terms)
        && dot.shape.element_count() * terms as u64 <= MOST_TERMS * count as u64
        && dot.dot_algorithm() == DotAlgorithm::Unset
        && [dot, dot.operand(0), dot.operand(1)]
            .into_iter()
            .all(is_float);
    (fits && dot.shape.element_count() > 0).then_some(count)
}

/// A sum of outer products.
fn product(out: &mut Computation, id: InstrId) -> InstrId {
    let dot = out[id].clone();
    let (axes, sizes) = (DotAxes::of(&dot), dot.shape.dimensions());
    let mut next = axes.batch.len() as i64;
    let sides = [0, 1].map(|side| {
        let pick = |pairs: &[(i64, i64)]| {
            Vec::from_iter(pairs.iter().map(|&(left, right)| [left, right][side]))
        };
        let free = axes.free(side, out[dot.operands[side]].shape.rank());
        let targets: Vec<i64> = (0..axes.batch.len() as i64)
            .chain(next..next + free.len() as i64)
            .collect();
        next += free.len() as i64;
        let value = out.add_convert(dot.operands[side], accumulator(dot.shape.element_type()));
        let value = out.add_transpose(
            value,
            [pick(&axes.contracting), pick(&axes.batch), free].concat(),
        );
        let own = out.sizes(value);
        let (summed, kept) = own.split_at(axes.contracting.len());
        let terms: i64 = summed.iter().product();
        let value = out.reshaped(value, &[&[terms], kept].concat());
        let factor = |term: i64| {
            let row = out.sliced(value, 0, term..term + 1);
            let row = out.reshaped(row, kept);
            out.spread(row, sizes, &targets)
        };
        Vec::from_iter((0..terms).map(factor))
    });
    let multiply = |(&left, &right): (&InstrId, &InstrId)| {
        out.add_elementwise(Opcode::Multiply, &[left, right])
    };
    let terms: Vec<InstrId> = sides[0].iter().zip(&sides[1]).map(multiply).collect();
    let sum = out.folded(Opcode::Add, &terms);
    let sum = out.behind_barrier(sum);
    out.add_convert(sum, dot.shape.element_type())
}

/// Ops on the last two axes of a batch of matrices. A row, a column and an element keep both.
struct Matrices<'c> {
    out: &'c mut Computation,
    rows: usize,
    columns: usize,
}

impl<'c> Matrices<'c> {
    /// Also gives the number of rows of `like`.
    fn new(out: &'c mut Computation, like: InstrId) -> (Self, i64) {
        let rows = out[like].shape.rank() - 2;
        let side = out.sizes(like)[rows];
        (
            Self {
                out,
                rows,
                columns: rows + 1,
            },
            side,
        )
    }

    fn row(&mut self, of: InstrId, at: i64) -> InstrId {
        self.out.sliced(of, self.rows, at..at + 1)
    }

    fn column(&mut self, of: InstrId, at: i64) -> InstrId {
        self.out.sliced(of, self.columns, at..at + 1)
    }

    fn transposed(&mut self, of: InstrId, is_wanted: bool) -> InstrId {
        self.out.with_axis_moved(
            of,
            self.rows,
            if is_wanted { self.columns } else { self.rows },
        )
    }

    /// Broadcasts the operands against each other, as NumPy does.
    fn alike<const N: usize>(&mut self, operands: [InstrId; N]) -> [InstrId; N] {
        let all = operands.map(|each| self.out.sizes(each));
        let widest = |axis: usize| all.iter().map(|sizes| sizes[axis]).max().unwrap_or(1);
        let sizes: Vec<i64> = (0..=self.columns).map(widest).collect();
        operands.map(|each| self.out.stretched(each, &sizes))
    }

    fn op<const N: usize>(&mut self, opcode: Opcode, operands: [InstrId; N]) -> InstrId {
        let operands = self.alike(operands);
        self.out.add_elementwise(opcode, &operands)
    }

    fn compare(&mut self, left: InstrId, direction: Direction, right: InstrId) -> InstrId {
        let [left, right] = self.alike([left, right]);
        self.out.add_compare(direction, left, right)
    }

    fn minus_product(&mut self, value: InstrId, factors: [InstrId; 2]) -> InstrId {
        let product = self.op(Opcode::Multiply, factors);
        self.op(Opcode::Subtract, [value, product])
    }

    /// For each matrix, the number from 1 of the first failure, or 0.
    fn status(&mut self, failures: &[InstrId]) -> InstrId {
        let sizes = self.out.sizes(failures[0]);
        let shape = Shape::array(ElementType::S32, sizes.clone());
        let mut status = self.out.add_filled(&shape, 0.0);
        for (at, &failed) in failures.iter().enumerate().rev() {
            let number = self.out.add_filled(&shape, (at + 1) as f64);
            status = self.out.chosen(failed, number, status);
        }
        self.out.reshaped(status, &sizes[..self.rows])
    }
}

/// The factor, with the input's other triangle, and the status.
fn cholesky(out: &mut Computation, input: InstrId, is_lower: bool) -> Vec<InstrId> {
    let (mut m, side) = Matrices::new(out, input);
    let matrix = m.transposed(input, !is_lower);
    let (mut columns, mut failures) = (Vec::new(), Vec::new());
    for at in 0..side {
        let mut column = m.column(matrix, at);
        for &earlier in &columns {
            let element = m.row(earlier, at);
            column = m.minus_product(column, [earlier, element]);
        }
        let pivot = m.row(column, at);
        failures.push(m.out.compared(pivot, Direction::Le, 0));
        let root = m.op(Opcode::Sqrt, [pivot]);
        columns.push(m.op(Opcode::Divide, [column, root]));
    }
    let (factor, sizes) = (m.out.joined(&columns, m.columns), m.out.sizes(input));
    let [row, column] = [m.rows, m.columns].map(|axis| m.out.iota(&sizes, axis));
    let is_written = m.compare(row, Direction::Ge, column);
    let factor = m.out.chosen(is_written, factor, matrix);
    vec![m.transposed(factor, !is_lower), m.status(&failures)]
}

/// Both factors in one matrix, the rows that were swapped in (from 1), and the status.
fn lu(module: &mut Module, out: &mut Computation, mut matrix: InstrId) -> Vec<InstrId> {
    let sizes = out.sizes(matrix);
    let (mut m, side) = Matrices::new(out, matrix);
    let [row, column] = [m.rows, m.columns].map(|axis| m.out.iota(&sizes, axis));
    let row = m.column(row, 0);
    let mut over_rows = |m: &mut Matrices, value: InstrId, how: (Opcode, f64)| {
        let mut sizes = m.out.sizes(value);
        sizes[m.rows] = 1;
        let reduced = m.out.reduced(module, value, &[m.rows as i64], how);
        m.out.reshaped(reduced, &sizes)
    };
    let (mut swaps, mut failures) = (Vec::new(), Vec::new());
    for at in 0..side {
        let [is_own, is_below, is_open] = [Direction::Eq, Direction::Gt, Direction::Ge]
            .map(|direction| m.out.compared(row, direction, at));
        let candidates = m.column(matrix, at);
        let (magnitudes, none) = (
            m.op(Opcode::Abs, [candidates]),
            m.out.filled_like(candidates, -1.0),
        );
        let magnitudes = m.out.chosen(is_open, magnitudes, none);
        let largest = over_rows(&mut m, magnitudes, (Opcode::Maximum, -1.0));
        let (is_largest, last) = (
            m.compare(magnitudes, Direction::Eq, largest),
            m.out.filled_like(row, (side - 1) as f64),
        );
        let places = m.out.chosen(is_largest, row, last);
        let place = over_rows(&mut m, places, (Opcode::Minimum, (side - 1) as f64));
        swaps.push(m.out.with_number(Opcode::Add, place, 1));

        let (is_taken, zeros) = (
            m.compare(row, Direction::Eq, place),
            m.out.filled_like(matrix, 0.0),
        );
        let taken = m.op(Opcode::Select, [is_taken, matrix, zeros]);
        let (taken, own) = (
            over_rows(&mut m, taken, (Opcode::Add, 0.0)),
            m.row(matrix, at),
        );
        matrix = m.op(Opcode::Select, [is_taken, own, matrix]);
        matrix = m.op(Opcode::Select, [is_own, taken, matrix]);

        let pivot = m.column(taken, at);
        let (is_zero, one) = (
            m.out.compared(pivot, Direction::Eq, 0),
            m.out.filled_like(pivot, 1.0),
        );
        failures.push(is_zero);
        let (divisor, below) = (m.out.chosen(is_zero, one, pivot), m.column(matrix, at));
        let multipliers = m.op(Opcode::Divide, [below, divisor]);
        let eliminated = m.minus_product(matrix, [multipliers, taken]);
        let [is_right, is_here] =
            [Direction::Gt, Direction::Eq].map(|direction| m.out.compared(column, direction, at));
        let lower = m.op(Opcode::Select, [is_here, multipliers, matrix]);
        let lower = m.op(Opcode::Select, [is_right, eliminated, lower]);
        matrix = m.op(Opcode::Select, [is_below, lower, matrix]);
        matrix = m.out.behind_barrier(matrix);
    }
    let swaps = m.out.joined(&swaps, m.rows);
    vec![
        matrix,
        m.out.reshaped(swaps, &sizes[..m.columns]),
        m.status(&failures),
    ]
}

impl Solve {
    fn write(&self, out: &mut Computation, triangle: InstrId, given: InstrId) -> InstrId {
        let (mut m, side) = Matrices::new(out, triangle);
        // `x @ a = b` is `a.T @ x.T = b.T`.
        let turns = self.is_transposed == self.is_left;
        let (triangle, given) = (
            m.transposed(triangle, turns),
            m.transposed(given, !self.is_left),
        );
        let mut order: Vec<i64> = (0..side).collect();
        if self.is_lower == turns {
            order.reverse();
        }
        let mut solved: Vec<(i64, InstrId)> = Vec::new();
        for at in order {
            let (coefficients, mut row) = (m.row(triangle, at), m.row(given, at));
            for &(earlier, known) in &solved {
                let coefficient = m.column(coefficients, earlier);
                row = m.minus_product(row, [known, coefficient]);
            }
            if !self.has_unit_diagonal {
                let diagonal = m.column(coefficients, at);
                row = m.op(Opcode::Divide, [row, diagonal]);
            }
            solved.push((at, row));
        }
        solved.sort();
        let rows: Vec<InstrId> = solved.into_iter().map(|(_, row)| row).collect();
        let solution = m.out.joined(&rows, m.rows);
        m.transposed(solution, !self.is_left)
    }
}
