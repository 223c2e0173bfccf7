//! Computes in another floating-point type.
//!
//! An operation that depends on its exact type, such as a custom call or a bitcast, keeps it
//! between `convert`s.

use rustc_hash::{FxHashMap, FxHashSet};

use super::build::{refuse_buffers, unshare_sealed};
use super::catalog::Action;
use super::effects::has_unknown_parts;
use super::kept_types;
use crate::hlo::numeric::FloatFormat;
use crate::hlo::{
    Attr, CompId, Computation, ElementType, InstrId, Instruction, LayoutConstraints, Literal,
    Module, Opcode, Shape, attr,
};
use crate::support::error::{Error, Result};

#[derive(Clone, Copy)]
struct Conversion {
    /// `None` is every floating-point type, and the parts of complex numbers too.
    from: Option<ElementType>,
    to: ElementType,
    /// The entry takes and gives the new type too.
    changes_signature: bool,
}

pub(super) fn action(argument: Option<&str>) -> Result<Action> {
    let argument = argument.unwrap_or("f32:bf16");
    let float = |name: &str| {
        let wrong = || {
            Error::usage(format!(
                "expected a floating-point type such as f32 or bf16, found `{name}`"
            ))
        };
        ElementType::from_name(name)
            .filter(|of| of.is_float())
            .ok_or_else(wrong)
    };
    let conversion = match argument.split(':').collect::<Vec<_>>()[..] {
        [from, to] => Conversion {
            from: Some(float(from)?),
            to: float(to)?,
            changes_signature: false,
        },
        [from, to, "all"] => Conversion {
            from: Some(float(from)?),
            to: float(to)?,
            changes_signature: true,
        },
        _ => {
            return Err(Error::usage(format!(
                "expected FROM:TO or FROM:TO:all, found `{argument}`"
            )));
        }
    };
    Ok(Box::new(move |module, context| {
        conversion.apply_except(
            module,
            &kept_types::find(module, (context.kept_types)(module)),
        )
    }))
}

/// Computes in `to` in place of `from`, behind the same signature.
pub(super) fn convert(module: &mut Module, from: ElementType, to: ElementType) -> Result<bool> {
    let conversion = Conversion {
        from: Some(from),
        to,
        changes_signature: false,
    };
    conversion.apply(module)
}

/// Computes everything in f64 or c128, behind the same signature.
pub(super) fn widen(module: &mut Module) -> Result<bool> {
    let conversion = Conversion {
        from: None,
        to: ElementType::F64,
        changes_signature: false,
    };
    conversion.apply(module)
}

impl Conversion {
    /// The new type, if it changes.
    fn element(self, old: ElementType) -> Option<ElementType> {
        let new = match self.from {
            Some(from) if old == from => self.to,
            None if old.is_float() => self.to,
            None if old.is_complex() => ElementType::C128,
            _ => old,
        };
        (new != old).then_some(new)
    }

    fn apply(self, module: &mut Module) -> Result<bool> {
        self.apply_except(module, &[])
    }

    /// `kept` is indexed by computation, and then by instruction.
    fn apply_except(self, module: &mut Module, kept: &[Vec<bool>]) -> Result<bool> {
        if !module
            .instructions()
            .any(|instruction| self.touches(&instruction.shape))
        {
            return Ok(false);
        }
        refuse_buffers(module.instructions())?;
        // The originals stay for the operations that keep their types.
        let entry = module.entry_id();
        let mut converted = FxHashMap::default();
        for id in module.post_order_from([entry]) {
            let computation = self.computation(
                module[id].clone(),
                id == entry && !self.changes_signature,
                &converted,
                kept.get(id.index()).map_or(&[], Vec::as_slice),
            )?;
            converted.insert(id, module.add(computation));
        }
        module.set_entry(converted[&entry]);
        module.remove_unreachable();
        unshare_sealed(module);
        if let Some(layout) = module.header.entry_layout.as_mut()
            && self.changes_signature
        {
            layout
                .parameters
                .iter_mut()
                .chain([&mut layout.result])
                .for_each(|shape| *shape = self.shape(shape));
        }
        Ok(true)
    }

    fn touches(self, shape: &Shape) -> bool {
        self.element(shape.element_type()).is_some()
            || shape
                .tuple_elements()
                .iter()
                .any(|element| self.touches(element))
    }

    fn shape(self, shape: &Shape) -> Shape {
        if !self.touches(shape) {
            return shape.clone();
        }
        shape.map_arrays(&mut |array| {
            let old = array.element_type();
            array.with_element_type(self.element(old).unwrap_or(old))
        })
    }

    fn computation(
        self,
        mut computation: Computation,
        keeps_signature: bool,
        callees: &FxHashMap<CompId, CompId>,
        is_kept: &[bool],
    ) -> Result<Computation> {
        let root = computation.root();
        let order = computation.post_order();
        let gives_vectors = with_used_vectors(&computation);
        let mut old_and_new = FxHashMap::default();
        for &id in &order {
            let old = computation[id].shape.clone();
            let new = self.touches(&old).then(|| self.shape(&old));
            old_and_new.insert(id, (old, new));
        }
        // Each value has the old type or the new one, and at most one cast to the other.
        let mut casts = FxHashMap::default();
        let mut value = |computation: &mut Computation, id: InstrId, wants_old: bool| {
            let (old, Some(new)) = &old_and_new[&id] else {
                return id;
            };
            // By address, since comparing a wide tuple for each of its users would be quadratic.
            let is_old = computation[id].shape.address() == old.address();
            if is_old == wants_old {
                return id;
            }
            let wanted = if wants_old { old } else { new };
            *casts
                .entry(id)
                .or_insert_with(|| cast(computation, id, wanted))
        };
        for id in order {
            let keeps_type = match computation[id].opcode {
                Opcode::Parameter => keeps_signature,
                _ if is_kept.get(id.index()) == Some(&true) => true,
                // These exist in f64 and c128, but not in every narrow type.
                Opcode::Abs
                | Opcode::Cholesky
                | Opcode::Complex
                | Opcode::Fft
                | Opcode::Imag
                | Opcode::Real
                | Opcode::TriangularSolve
                    if self.from.is_none() =>
                {
                    false
                }
                Opcode::CustomCall if self.from.is_none() => {
                    target_in_f64(computation[id].custom_call_target()).is_none()
                        || gives_vectors.contains(&id)
                }
                Opcode::ScaledDot if self.from.is_none() => true,
                _ => needs_exact_type(&computation, id),
            };
            for index in 0..computation[id].operands.len() {
                let operand = computation[id].operands[index];
                computation[id].operands[index] = value(&mut computation, operand, keeps_type);
            }
            if !keeps_type {
                self.instruction(&mut computation[id], callees)?;
            }
        }
        let root = value(&mut computation, root, keeps_signature);
        computation.set_root(root);
        computation.restore_order();
        Ok(computation)
    }

    fn instruction(
        self,
        instruction: &mut Instruction,
        callees: &FxHashMap<CompId, CompId>,
    ) -> Result<()> {
        instruction.map_callees(|callee| callees[&callee]);
        if self.touches(&instruction.shape) {
            instruction.shape = self.shape(&instruction.shape);
            // An algorithm names the types that it works in.
            instruction.remove(Attr::DotAlgorithm);
            if let Some(literal) = instruction.literal() {
                instruction.set(attr::LITERAL, self.literal(literal)?);
            }
            if let Some(target) = target_in_f64(instruction.custom_call_target()) {
                instruction.set(attr::CUSTOM_CALL_TARGET, target);
            }
            if let Some(layouts) = instruction.operand_layout_constraints() {
                let layouts = Vec::from_iter(layouts.0.iter().map(|shape| self.shape(shape)));
                instruction.set(attr::OPERAND_LAYOUT_CONSTRAINTS, LayoutConstraints(layouts));
            }
        }
        Ok(())
    }

    fn literal(self, literal: &Literal) -> Result<Literal> {
        if let elements @ [_, ..] = literal.tuple_elements() {
            return Ok(Literal::tuple(
                elements
                    .iter()
                    .map(|element| self.literal(element))
                    .collect::<Result<_>>()?,
            ));
        }
        let shape = self.shape(literal.shape());
        let (Some(format), true) = (FloatFormat::of(self.to), self.touches(literal.shape())) else {
            return Ok(literal.clone());
        };
        if literal.is_elided() {
            return Ok(Literal::elided(shape));
        }
        let mut bytes = Vec::with_capacity(shape.byte_size() as usize);
        if shape.element_type().is_complex() {
            let parts = literal.bytes().unwrap_or_default().as_chunks().0.iter();
            bytes.extend(parts.flat_map(|&part| f64::from(f32::from_le_bytes(part)).to_le_bytes()));
            return Literal::array(shape, bytes);
        }
        for value in (0..).map_while(|index| literal.float(index)) {
            // A mask of the least finite value would make NaNs if it became infinite.
            let value = if value.is_finite() {
                value.clamp(-format.max(), format.max())
            } else {
                value
            };
            bytes.extend_from_slice(&format.encode(value).to_le_bytes()[..self.to.byte_width()]);
        }
        Literal::array(shape, bytes)
    }
}

/// JAX's routines whose result 1 has eigenvalues or singular values.
const SPECTRAL_ROUTINES: [&str; 5] = ["syevd", "heevd", "gesdd", "gesvd", "gesvdj"];

/// Of one of JAX's factorizations and solves.
fn target_in_f64(target: &str) -> Option<String> {
    const ROUTINES: [&str; 7] = ["potrf", "getrf", "geqrf", "orgqr", "ungqr", "trsm", "gtsv"];
    let is_known = |name| ROUTINES.contains(&name) || SPECTRAL_ROUTINES.contains(&name);
    let (library, name) = target.strip_suffix("_ffi")?.split_once('_')?;
    match (library, name.split_at_checked(1)?) {
        ("cusolver", _) if is_known(name) => Some(target.to_owned()),
        ("lapack", (letter @ ("s" | "c"), routine)) if is_known(routine) => {
            let wide = if letter == "s" { 'd' } else { 'z' };
            Some(format!("lapack_{wide}{routine}_ffi"))
        }
        _ => None,
    }
}

/// The calls whose eigenvectors or singular vectors are used. These keep their type, since another
/// may give the vectors other signs.
fn with_used_vectors(computation: &Computation) -> FxHashSet<InstrId> {
    let mut used = vec![computation.root()];
    for id in computation.post_order_from([computation.root()]) {
        let user = &computation[id];
        let takes_no_vectors = user.opcode == Opcode::GetTupleElement
            && (user.tuple_index() == Some(1) || user.shape.element_type() == ElementType::S32);
        if !takes_no_vectors {
            used.extend(user.operands.iter());
        }
    }
    let is_spectral = |&id: &InstrId| {
        let name = computation[id].custom_call_target().strip_suffix("_ffi");
        name.is_some_and(|name| SPECTRAL_ROUTINES.iter().any(|each| name.ends_with(each)))
    };
    used.into_iter().filter(is_spectral).collect()
}

/// Takes eigenvalues and singular values from a call of their own, which [`widen`] can widen.
pub(super) fn separate_spectra(module: &mut Module) {
    for computation in module.computations_mut() {
        let calls = with_used_vectors(computation);
        if calls.is_empty() {
            continue;
        }
        computation.set_root(computation.root());
        for id in computation.post_order_from([computation.root()]) {
            let user = &computation[id];
            if user.opcode == Opcode::GetTupleElement
                && user.tuple_index() == Some(1)
                && calls.contains(&user.operands[0])
                && target_in_f64(computation[user.operands[0]].custom_call_target()).is_some()
            {
                let twin = computation[user.operands[0]].clone();
                computation[id].operands[0] = computation.add(twin);
            }
        }
        computation.restore_order();
    }
}

fn needs_exact_type(computation: &Computation, id: InstrId) -> bool {
    use Opcode::*;
    let instruction = &computation[id];
    match instruction.opcode {
        Bitcast => {
            instruction.shape.element_type()
                != computation[instruction.operands[0]].shape.element_type()
        }
        Abs | Imag | Real => computation[instruction.operands[0]]
            .shape
            .element_type()
            .is_complex(),
        BitcastConvert | Cholesky | Complex | CustomCall | Fft | Infeed | Outfeed | Recv
        | RecvDone | RngBitGenerator | Send | SendDone | StochasticConvert | TriangularSolve => {
            true
        }
        _ => has_unknown_parts(instruction),
    }
}

fn cast(computation: &mut Computation, value: InstrId, shape: &Shape) -> InstrId {
    if computation[value].shape.compatible(shape) {
        return value;
    }
    if !shape.is_tuple() {
        let mut convert = Instruction::new(Opcode::Convert, shape.clone(), [value]);
        computation[value]
            .sharding()
            .into_iter()
            .for_each(|sharding| convert.set(attr::SHARDING, sharding.clone()));
        return computation.add(convert);
    }
    let mut elements = Vec::new();
    for (index, shape) in shape.tuple_elements().iter().enumerate() {
        let element = computation.add_element(value, index);
        elements.push(cast(computation, element, shape));
    }
    computation.add_tuple(&elements)
}
