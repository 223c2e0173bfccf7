//! Gives every op that rounds a switch, which chooses its precision at run time.
//!
//! One executable can then measure what the rounding of any set of ops does to the results.

use rustc_hash::FxHashMap;

use crate::hlo::*;
use crate::passes::{convert_type, inline};
use crate::support::error::Result;

#[derive(Clone, Copy)]
pub enum Setting {
    F64,
    OwnTypes,
    /// It computes in f64, and rounds its result to f32.
    F32,
}

pub struct Switched {
    /// Its last parameter is a `u8` array of [`Setting`]s. The results stay in f64.
    pub module: Module,
    /// The length of that array. Its end is unused.
    pub length: usize,
    /// The original, with its calls inlined.
    pub original: Module,
    /// The op of each switch, in the order of execution.
    pub ops: Vec<(CompId, InstrId)>,
}

/// `original` runs on one device.
pub fn add_switches(mut original: Module) -> Result<Switched> {
    original.for_each_instruction(|call| {
        if call.opcode == Opcode::Call {
            for attr in [
                Attr::IsComposite,
                Attr::FrontendAttributes,
                Attr::BackendConfig,
            ] {
                call.remove(attr);
            }
        }
    });
    inline(&mut original)?;
    crate::passes::dce(&mut original);
    // Widening keeps the id of every instruction.
    let mut module = original.clone();
    convert_type::widen(&mut module)?;
    let length = original.instructions().count();
    let wide_entry = module.entry_id();
    let mut builder = Builder {
        original: &original,
        module,
        switches: Shape::array(ElementType::U8, [length as i64]),
        ops: Vec::new(),
        numbers: FxHashMap::default(),
        built: FxHashMap::default(),
    };
    let entry = builder.computation(original.entry_id(), wide_entry, Role::Entry)?;
    let Builder {
        mut module, ops, ..
    } = builder;
    module.set_entry(entry);
    module.remove_unreachable();
    Ok(Switched {
        module,
        length,
        original,
        ops,
    })
}

/// All but the entry take the switches in a pair with their argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Entry,
    /// It also gives them back.
    Body,
    ConditionOrBranch,
}

struct Builder<'a> {
    original: &'a Module,
    module: Module,
    switches: Shape,
    ops: Vec<(CompId, InstrId)>,
    numbers: FxHashMap<(CompId, InstrId), usize>,
    built: FxHashMap<(CompId, Role), CompId>,
}

impl Builder<'_> {
    fn computation(&mut self, own: CompId, wide: CompId, role: Role) -> Result<CompId> {
        if let Some(&built) = self.built.get(&(own, role)) {
            return Ok(built);
        }
        let original = &self.original[own];
        let mut computation = self.module[wide].clone();
        let parameters = computation.parameters();
        let (argument, switches) = if role == Role::Entry {
            computation.set_root(original.root());
            let parameter = Instruction::parameter(parameters.len(), self.switches.clone());
            (None, computation.add(parameter))
        } else {
            let shapes = [&computation[parameters[0]].shape, &self.switches];
            let pair = Instruction::parameter(0, Shape::tuple(shapes.map(Shape::clone)));
            let pair = computation.add(pair);
            let argument = computation.add_element(pair, 0);
            (Some(argument), computation.add_element(pair, 1))
        };
        computation.rewrite(|computation, id| {
            if id.index() >= original.id_limit() {
                return Ok(None);
            }
            Ok(match original[id].opcode {
                Opcode::Parameter => argument,
                Opcode::While | Opcode::Conditional => {
                    Some(self.control_flow(&original[id], computation, id, switches)?)
                }
                _ if rounds(original, computation, id) => {
                    Some(self.switch(own, computation, id, switches))
                }
                _ => None,
            })
        })?;
        if role == Role::Body {
            let root = computation.add_tuple(&[computation.root(), switches]);
            computation.set_root(root);
        }
        let built = self.module.add(computation);
        self.built.insert((own, role), built);
        Ok(built)
    }

    fn control_flow(
        &mut self,
        own: &Instruction,
        computation: &mut Computation,
        id: InstrId,
        switches: InstrId,
    ) -> Result<InstrId> {
        let mut new = computation[id].clone();
        let is_loop = new.opcode == Opcode::While;
        let mut callees = Vec::new();
        for (own_callee, wide) in own.callees().zip(new.callees()) {
            callees.push((own_callee, wide, Role::ConditionOrBranch));
        }
        // By position, since a loop's condition and its body may be one computation.
        if let Some(body) = callees.iter_mut().rfind(|each| Some(each.0) == own.body()) {
            body.2 = Role::Body;
        }
        let mut built = Vec::new();
        for (own_callee, wide, role) in callees {
            built.push(self.computation(own_callee, wide, role)?);
        }
        let mut built = built.into_iter();
        new.map_callees(|old| built.next().unwrap_or(old));
        for operand in &mut new.operands[usize::from(!is_loop)..] {
            *operand = computation.add_tuple(&[*operand, switches]);
        }
        if !is_loop {
            return Ok(computation.add(new));
        }
        // It numbers the elements of the old state.
        new.remove(Attr::BackendConfig);
        new.shape = computation[new.operands[0]].shape.clone();
        let looped = computation.add(new);
        Ok(computation.add_element(looped, 0))
    }

    fn switch(
        &mut self,
        own: CompId,
        computation: &mut Computation,
        id: InstrId,
        switches: InstrId,
    ) -> InstrId {
        let number = *self.numbers.entry((own, id)).or_insert_with(|| {
            self.ops.push((own, id));
            self.ops.len() - 1
        });
        let original = &self.original[own];
        let wide = computation[id].clone();
        let mut narrow = original[id].clone();
        narrow.remove(Attr::ControlPredecessors);
        narrow.map_callees(|callee| self.copy(callee));
        for (operand, &value) in narrow.operands.iter_mut().zip(&wide.operands) {
            *operand = computation.add_convert(value, original[*operand].shape.element_type());
        }
        let shape = wide.shape.clone();
        let [narrow, wide] = [narrow, wide].map(|op| {
            let op = computation.add(op);
            computation.add_leaves(op)
        });

        // Behind a barrier the number is no part of a kernel, so like ops share their code.
        let number = computation.add_scalar(ElementType::S32, number as u64);
        let number = computation.add_elementwise(Opcode::OptimizationBarrier, &[number]);
        let one = Shape::array(ElementType::U8, [1]);
        let slice = Instruction::new(Opcode::DynamicSlice, one, [switches, number]);
        let setting = computation.add(slice.with(attr::DYNAMIC_SLICE_SIZES, [1]));
        let setting = computation.add_reshape(setting, Shape::scalar(ElementType::U8));
        let mut chosen = Vec::new();
        for (narrow, wide) in narrow.into_iter().zip(wide) {
            let array = computation[wide].shape.clone();
            let single = match array.element_type() {
                ElementType::F64 => computation.add_convert(wide, ElementType::F32),
                ElementType::C128 => computation.add_convert(wide, ElementType::C64),
                _ => wide,
            };
            let mut value = wide;
            for (when, rounded) in [(Setting::OwnTypes, narrow), (Setting::F32, single)] {
                let when = computation.add_scalar(ElementType::U8, when as u64);
                let is_on = computation.add_compare(Direction::Eq, setting, when);
                let is_on = computation.add_broadcast(is_on, &array, &[]);
                let rounded = computation.add_convert(rounded, array.element_type());
                value = computation.add_elementwise(Opcode::Select, &[is_on, rounded, value]);
            }
            chosen.push(computation.add_elementwise(Opcode::OptimizationBarrier, &[value]));
        }
        computation.add_nested(&shape, &mut chosen.into_iter())
    }

    /// A reducer or a comparator, in its own types.
    fn copy(&mut self, id: CompId) -> CompId {
        let mut copy = self.original[id].clone();
        copy.for_each_mut(|_, each| each.map_callees(|callee| self.copy(callee)));
        self.module.add(copy)
    }
}

/// False for an op that only moves or picks values: what it gives is as exact as what it gets.
fn rounds(original: &Computation, wide: &Computation, id: InstrId) -> bool {
    use Opcode::*;
    let own = &original[id];
    let element = |id: InstrId| original[id].shape.element_type();
    let only_moves = match own.opcode {
        Bitcast | Broadcast | Clamp | Concatenate | Constant | Copy | DynamicSlice
        | DynamicUpdateSlice | Gather | GetTupleElement | Maximum | Minimum | Negate
        | OptimizationBarrier | Pad | Reshape | Reverse | Select | Slice | Transpose | Tuple => {
            true
        }
        Abs => !element(own.operands[0]).is_complex(),
        Convert => {
            let (from, to) = (element(own.operands[0]), element(id));
            from.is_float() && to.is_float() && (from == to || from.byte_width() < to.byte_width())
        }
        _ => false,
    };
    let is_plain = |shape: &Shape| shape.is_array() && shape.is_static();
    let mut pairs = own.operands.iter().zip(&wide[id].operands);
    let is_widened = !own.shape.compatible(&wide[id].shape)
        || pairs.any(|(&old, &new)| element(old) != wide[new].shape.element_type());
    is_widened
        && !only_moves
        && (own.opcode.is_pure() || own.opcode == CustomCall)
        && own.shape.leaves().into_iter().all(is_plain)
        && own.operands.iter().all(|&id| is_plain(&original[id].shape))
}
