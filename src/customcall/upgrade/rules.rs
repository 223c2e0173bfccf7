//! What each kernel that jaxlib has dropped becomes. The old conventions are those of jaxlib 0.4.

use crate::customcall::Platform;
use crate::customcall::call::{Call, CallSignature};
use crate::customcall::record::{self, Binding};
use crate::hlo::numeric::little_endian;
use crate::hlo::{ApiVersion, FftType, Shape};
use crate::support::error::{Error, Result};
use crate::support::flatbuffer::Table;

/// What takes a call's place. Operands and results are named by their places in the old call.
pub enum Successor {
    Kernel {
        target: String,
        /// An MLIR dictionary.
        attributes: String,
        operands: Vec<usize>,
        results: Vec<usize>,
    },
    Fft {
        operand: usize,
        kind: FftType,
        lengths: Vec<i64>,
    },
}

const FFTS: [&str; 3] = ["pocketfft", "ducc_fft", "dynamic_ducc_fft"];
const LAPACK: [&str; 13] = [
    "potrf", "getrf", "geqrf", "orgqr", "ungqr", "gesdd", "syevd", "heevd", "geev", "gees",
    "gehrd", "sytrd", "hetrd",
];
/// Each old name on a GPU, without the vendor's prefix, and today's.
const ON_GPUS: [(&str, &str); 12] = [
    ("solver_getrf", "solver_getrf_ffi"),
    ("blas_getrf_batched", "solver_getrf_ffi"),
    ("solver_geqrf", "solver_geqrf_ffi"),
    ("blas_geqrf_batched", "solver_geqrf_ffi"),
    ("solver_orgqr", "solver_orgqr_ffi"),
    ("solver_syevd", "solver_syevd_ffi"),
    ("solver_syevj", "solver_syevd_ffi"),
    ("solver_gesvd", "solver_gesvd_ffi"),
    ("solver_gesvdj", "solver_gesvdj_ffi"),
    ("solver_sytrd", "solver_sytrd_ffi"),
    ("_threefry2x32", "_threefry2x32_ffi"),
    (PIVOTS, PIVOTS),
];
/// It has kept its name, and lost its attributes.
const PIVOTS: &str = "_lu_pivots_to_permutation";

pub fn is_dropped(call: &Call) -> bool {
    is_fft(call) || new_target(call).is_some()
}

/// No jaxlib that xlatool drives has a kernel for it.
pub fn is_fft(call: &Call) -> bool {
    FFTS.contains(&record::kernel_name(call))
}

/// Up to JAX 0.5.2, the typed `trsm` took a factor as its third operand.
pub fn is_trsm_with_factor(call: &Call) -> bool {
    let routine = call
        .target
        .strip_prefix("lapack_")
        .and_then(|rest| rest.get(1..));
    routine == Some("trsm_ffi") && call.version == ApiVersion::TypedFfi && call.operand_count == 3
}

/// Today's kernel for a call of a dropped one. `None` too where a plain op does the work.
pub fn new_target(call: &Call) -> Option<String> {
    routine(call).map(|(_, target)| target)
}

/// A kernel's name without its library and element type, and today's target.
fn routine(call: &Call) -> Option<(&str, String)> {
    if is_trsm_with_factor(call) {
        return Some(("trsm_ffi", call.target.clone()));
    }
    let kernel = record::kernel_name(call);
    let is_type = |letter| "sdcz".contains(letter);
    let on_cpu = |library: &str, routines: &[&str]| {
        let routine = kernel.strip_prefix(library)?.strip_prefix(is_type)?;
        let target = || format!("lapack_{}_ffi", &kernel[library.len()..]);
        routines.contains(&routine).then(|| (routine, target()))
    };
    let on_gpu = |vendor: &str| {
        let routine = kernel.strip_prefix(vendor)?;
        let (_, today) = ON_GPUS.iter().find(|(old, _)| *old == routine)?;
        let is_todays = routine == PIVOTS
            && call.version == ApiVersion::TypedFfi
            && !call.config.contains(&b'=');
        (!is_todays).then(|| (routine, format!("{vendor}{today}")))
    };
    on_cpu("lapack_", &LAPACK)
        .or_else(|| on_cpu("blas_", &["trsm"]))
        .or_else(|| on_gpu("cu"))
        .or_else(|| on_gpu("hip"))
}

/// An old call. `constant` gives the bytes of an operand that is one.
pub struct OldCall<'c> {
    pub call: &'c Call,
    pub signature: &'c CallSignature,
    pub constant: &'c dyn Fn(usize) -> Option<Vec<u8>>,
}

impl OldCall<'_> {
    pub fn successor(&self) -> Result<Successor> {
        let successor = match routine(self.call) {
            Some((routine, target)) => self.kernel(routine, target),
            None => self.fft(),
        };
        successor.ok_or_else(|| {
            let kernel = record::kernel_name(self.call);
            let error = Error::input(format!(
                "`{kernel}` cannot be upgraded: it is not called as jaxlib called it, with \
                 constant flags and static lengths"
            ))
            .with_help(format!(
                "name the old kernel in a manifest, and leave the call to it with --skip {kernel}"
            ));
            self.call.label(error, "this call")
        })
    }

    fn kernel(&self, routine: &str, target: String) -> Option<Successor> {
        let all_operands = self.signature.operands.tuple_elements();
        let (operands, results, attributes) = match target.starts_with("lapack_") {
            true => self.lapack(routine)?,
            false => self.gpu_solver(routine)?,
        };
        let result_count = self.signature.result.leaves().len();
        let is_array = |&index: &usize| all_operands.get(index).is_some_and(Shape::is_array);
        let fits = operands.iter().all(is_array) && results.iter().all(|&at| at < result_count);
        fits.then(|| Successor::Kernel {
            target,
            attributes: format!("{{{}}}", attributes.join(", ")),
            operands,
            results,
        })
    }

    fn number(&self, operand: usize) -> Option<u64> {
        let bytes = (self.constant)(operand).filter(|bytes| bytes.len() <= 8)?;
        Some(little_endian(&bytes))
    }

    /// Sizes, which came as operands, now come from the shapes, and flags are LAPACK's letters.
    fn lapack(&self, routine: &str) -> Option<(Vec<usize>, Vec<usize>, Vec<String>)> {
        let letter = |name: &str, letter: u8| format!("{name} = {letter} : ui8");
        let chosen = |name, operand, letters: &[u8]| {
            Some(letter(name, *letters.get(self.number(operand)? as usize)?))
        };
        let given = |name, operand| Some(letter(name, self.number(operand)?.try_into().ok()?));
        let bound = |name, operand| Some(format!("{name} = {} : i32", self.number(operand)?));
        let matrix = self.signature.operands.tuple_elements().get(4);
        let is_complex = matrix.is_some_and(|matrix| matrix.element_type().is_complex());
        let first = |count| (0..count).collect::<Vec<usize>>();
        Some(match routine {
            "potrf" => (vec![3], first(2), vec![chosen("uplo", 0, b"UL")?]),
            "getrf" => (vec![3], first(3), vec![]),
            "geqrf" => (vec![4], first(2), vec![]),
            "orgqr" | "ungqr" => (vec![5, 6], first(1), vec![]),
            "gesdd" => {
                let modes = if self.number(1)? == 0 { b"NN" } else { b"SA" };
                (vec![6], first(5), vec![chosen("mode", 0, modes)?])
            }
            "syevd" | "heevd" => {
                let flags = vec![letter("mode", b'V'), chosen("uplo", 0, b"UL")?];
                (vec![3], first(3), flags)
            }
            "geev" => {
                let results = if is_complex { 2..6 } else { 3..8 };
                let flags = vec![given("compute_left", 2)?, given("compute_right", 3)?];
                (vec![4], results.collect(), flags)
            }
            "gees" => {
                let results = if is_complex {
                    vec![0, 3, 2, 4, 5]
                } else {
                    vec![0, 3, 1, 2, 4, 5]
                };
                (vec![4], results, vec![given("mode", 2)?, given("sort", 3)?])
            }
            "gehrd" => (vec![6], first(3), vec![bound("high", 2)?, bound("low", 1)?]),
            "sytrd" | "hetrd" => (vec![5], first(5), vec![chosen("uplo", 1, b"UL")?]),
            "trsm_ffi" => {
                let flags = std::str::from_utf8(&self.call.config).ok()?;
                let flags = flags.trim().strip_prefix('{')?.strip_suffix('}')?;
                self.is_one(2)
                    .then(|| (first(2), first(1), vec![flags.to_owned()]))?
            }
            _ => {
                let flags = vec![
                    chosen("diag", 3, b"NU")?,
                    chosen("side", 0, b"RL")?,
                    chosen("trans_x", 2, b"NTC")?,
                    chosen("uplo", 1, b"UL")?,
                ];
                // Today's trsm has no factor, and JAX always gave 1.
                self.is_one(7).then(|| (vec![8, 9], first(1), flags))?
            }
        })
    }

    fn is_one(&self, operand: usize) -> bool {
        let ones = [&1_f32.to_le_bytes()[..], &1_f64.to_le_bytes()[..]];
        (self.constant)(operand).is_some_and(|bytes| {
            let mut imaginary_parts = ones.iter().filter_map(|one| bytes.strip_prefix(*one));
            imaginary_parts.any(|rest| rest.iter().all(|&byte| byte == 0))
        })
    }

    /// A descriptor is a struct of 32-bit words. cuSOLVER and hipSOLVER number their enums apart.
    fn gpu_solver(&self, routine: &str) -> Option<(Vec<usize>, Vec<usize>, Vec<String>)> {
        const LOWER: [u64; 2] = [0, 122];
        const WITH_VECTORS: [u64; 2] = [1, 202];
        let descriptor = Binding::of(self.call, None, &[Platform::Gpu]).ok()?.payload;
        let word = |index: usize| Some(little_endian(descriptor.get(4 * index..4 * index + 4)?));
        let flag = |name: &str, is_set: bool| format!("{name} = {is_set}");
        let lower = || Some(flag("lower", LOWER.contains(&word(1)?)));
        let first = |count| (0..count).collect::<Vec<usize>>();
        Some(match routine {
            "solver_getrf" | "blas_getrf_batched" => (first(1), first(3), vec![]),
            "solver_geqrf" | "blas_geqrf_batched" => (first(1), first(2), vec![]),
            "solver_orgqr" => (first(2), first(1), vec![]),
            "solver_syevd" => (
                first(1),
                first(3),
                vec!["algorithm = 1 : ui8".into(), lower()?],
            ),
            "solver_syevj" => (
                first(1),
                first(3),
                vec!["algorithm = 2 : ui8".into(), lower()?],
            ),
            "solver_gesvd" => {
                let job = word(5)? as u8;
                let matrix = self.signature.operands.tuple_elements().first()?;
                let flags = vec![
                    flag("compute_uv", job != b'N'),
                    flag("full_matrices", job == b'A' || self.has_square_vectors()?),
                    // A wide matrix was passed row by row, as its transpose.
                    flag("transposed", matrix.major_to_minor().is_sorted()),
                ];
                (first(1), first(5), flags)
            }
            "solver_gesvdj" => {
                let flags = vec![
                    flag("compute_uv", WITH_VECTORS.contains(&word(5)?)),
                    flag("full_matrices", word(6)? == 0),
                ];
                (first(1), first(5), flags)
            }
            "solver_sytrd" => (first(1), first(5), vec![lower()?]),
            "_threefry2x32" => (first(4), first(2), vec![]),
            _ => (first(1), first(1), vec![]),
        })
    }

    /// Today's gesvd checks the shape of the vectors even when it does not compute them.
    fn has_square_vectors(&self) -> Option<bool> {
        let vectors = *self.signature.result.leaves().get(2)?;
        let [rows, columns] = vectors.dimensions().last_chunk()?;
        Some(rows == columns)
    }

    /// JAX only ever transformed the last axes, with the scale that XLA's `fft` has.
    fn fft(&self) -> Option<Successor> {
        let is_dynamic = record::kernel_name(self.call).starts_with("dynamic_");
        let (axes_field, forward_field) = if is_dynamic { (3, 4) } else { (5, 6) };
        let descriptor = (self.constant)(0)?;
        let table = Table::root(&descriptor);
        let axes = table.vector(table.field(axes_field)?, 4)?.len() / 4;
        let is_forward = table.scalar(forward_field, 1) != 0;
        let input = self.signature.operands.tuple_elements().get(1)?;
        let output = *self.signature.result.leaves().first()?;
        let is_real = |shape: &Shape| !shape.element_type().is_complex();
        let (kind, signal) = match () {
            () if is_real(input) => (FftType::Rfft, input),
            () if is_real(output) => (FftType::Irfft, output),
            () if is_forward => (FftType::Fft, input),
            () => (FftType::Ifft, input),
        };
        let lengths = signal.dimensions()[signal.rank().checked_sub(axes)?..].to_vec();
        let is_static = lengths.iter().all(|&length| length > 0);
        is_static.then_some(Successor::Fft {
            operand: 1,
            kind,
            lengths,
        })
    }
}

/// The old call's aliases, as places among the operands and the results that are kept.
pub fn kept_aliases(
    signature: &CallSignature,
    operands: &[usize],
    results: &[usize],
) -> Vec<(usize, usize)> {
    let place = |kept: &[usize], old| kept.iter().position(|&index| index == old);
    let pair = |(operand, result)| Some((place(operands, operand)?, place(results, result)?));
    signature
        .aliased_leaves()
        .into_iter()
        .filter_map(pair)
        .collect()
}
