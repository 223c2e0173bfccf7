//! Knows matrix factorizations and solves, and why each fails.

use super::element::size;
use crate::hlo::{Computation, InstrId, Instruction, Opcode};
use crate::tensor::Tensor;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Routine {
    Cholesky,
    Lu,
    TriangularSolve,
    /// An iterative one, by its name.
    Iterative(&'static str),
}

impl Routine {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        const BY_NAME: [(&str, Routine); 13] = [
            ("potrf", Routine::Cholesky),
            ("$cholesky", Routine::Cholesky),
            ("getrf", Routine::Lu),
            ("trsm", Routine::TriangularSolve),
            ("$triangularSolve", Routine::TriangularSolve),
            ("gtsv", Routine::Lu),
            ("gesdd", Routine::Iterative("singular value")),
            ("gesvd", Routine::Iterative("singular value")),
            ("syev", Routine::Iterative("eigenvalue")),
            ("heev", Routine::Iterative("eigenvalue")),
            ("geev", Routine::Iterative("eigenvalue")),
            ("gees", Routine::Iterative("Schur")),
            ("Eigh", Routine::Iterative("eigenvalue")),
        ];
        match instruction.opcode {
            Opcode::Cholesky => Some(Self::Cholesky),
            Opcode::TriangularSolve => Some(Self::TriangularSolve),
            Opcode::CustomCall => {
                let target = instruction.custom_call_target();
                let known = BY_NAME.iter().find(|(name, _)| target.contains(name));
                known.map(|&(_, routine)| routine)
            }
            _ => None,
        }
    }

    /// Why it gave a NaN or an infinity for a finite `matrix`, and what to do about it.
    pub fn failure(self, matrix: &Tensor, follows_lu: bool) -> (String, &'static str) {
        const SINGULAR: &str =
            "add a small multiple of the identity to the matrix, or use `jnp.linalg.lstsq`";
        match self {
            Self::Cholesky => (
                "the Cholesky factorization failed: the matrix is not positive definite".to_owned(),
                "add a small multiple of the identity to the matrix, or build it in f64",
            ),
            Self::Lu => (
                "the LU factorization failed: the matrix is singular".to_owned(),
                SINGULAR,
            ),
            Self::Iterative(name) => (
                format!("the {name} factorization failed: it did not converge"),
                "scale the matrix, or factorize it in f64",
            ),
            Self::TriangularSolve => {
                let (row, pivot) = smallest_pivot(matrix);
                let how = if pivot == 0.0 { "" } else { "nearly " };
                let what = match follows_lu {
                    true => "the LU factorization",
                    false => "the triangular solve",
                };
                let why = format!("the matrix is {how}singular, with {pivot:e} at [{row},{row}]");
                let why = why.replace("0e0", "0");
                (format!("{what} failed: {why} of the triangle"), SINGULAR)
            }
        }
    }
}

/// Its row and its size, over all matrices of a batch.
fn smallest_pivot(matrices: &Tensor) -> (usize, f32) {
    let side = matrices.dims().last().map_or(1, |&side| side.max(1));
    let pivot = |row: usize| (row % side, size(matrices, row * side + row % side) as f32);
    let pivots = (0..matrices.count() / side).map(pivot);
    pivots
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap_or((0, 0.0))
}

/// JAX fills the result of a routine with NaN where its status tells of a failure. This is that
/// routine, if `select` does the filling.
pub(super) fn guarded_by(computation: &Computation, select: InstrId) -> Option<InstrId> {
    use Opcode::*;
    if computation[select].opcode != Select {
        return None;
    }
    let mut id = computation[select].operands[0];
    let mut is_status = false;
    loop {
        let instruction = &computation[id];
        match instruction.opcode {
            GetTupleElement => is_status = !instruction.shape.element_type().is_float(),
            Broadcast | Reshape | Bitcast | Compare | Convert | Copy => {}
            _ => return Routine::of(instruction).and(is_status.then_some(id)),
        }
        id = instruction.operands[0];
    }
}

/// Whether the matrix of a triangular solve is the result of an LU factorization.
pub(super) fn follows_lu(computation: &Computation, solve: InstrId) -> bool {
    use Opcode::*;
    let mut id = computation[solve].operands[0];
    loop {
        let instruction = &computation[id];
        id = match instruction.opcode {
            Select => instruction.operands[1],
            GetTupleElement | Broadcast | Reshape | Bitcast | Transpose | Copy => {
                instruction.operands[0]
            }
            _ => return Routine::of(instruction) == Some(Routine::Lu),
        };
    }
}
