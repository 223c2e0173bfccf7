//! Writes newer opcodes with older ones, for a plugin that predates them.

use crate::backends::capabilities::Schema;
use crate::error::Result;
use crate::hlo::*;

/// An opcode is a string in a proto, so a field of about its age tells whether a plugin knows it.
const SCAN_FIELD: u32 = 95;
const MULHI_FIELD: u32 = 100;

pub(super) fn expand_unknown(module: &mut Module, schema: &Schema) -> Result<()> {
    let lacks = |field| !schema.knows("HloInstructionProto", field);
    let (lacks_scan, lacks_mulhi) = (lacks(SCAN_FIELD), lacks(MULHI_FIELD));
    for owner in module.ids().to_vec() {
        let mut computation = module.take(owner);
        for id in computation.ids().to_vec() {
            let replacement = match computation[id].opcode {
                Opcode::Scan if lacks_scan => scan_as_loop(module, &mut computation, id),
                Opcode::Mulhi if lacks_mulhi => high_product(&mut computation, id),
                _ => continue,
            };
            computation.replace(id, replacement);
        }
        module[owner] = computation;
    }
    Ok(())
}

fn constant(computation: &mut Computation, shape: &Shape, bits: u64) -> InstrId {
    let filled = computation.splat(Literal::from_bits(shape.element_type(), bits), shape);
    computation.add(filled)
}

fn binary(computation: &mut Computation, opcode: Opcode, left: InstrId, right: InstrId) -> InstrId {
    computation.add(Instruction::new(opcode, computation[left].shape.clone(), [left, right]))
}

/// The loop's state is the step, the inputs, the outputs and the carries.
fn scan_as_loop(module: &mut Module, outer: &mut Computation, id: InstrId) -> InstrId {
    let scan = outer[id].clone();
    let (axis, carry_count) = (scan.dimensions()[0] as usize, scan.num_carries().unwrap_or(0) as usize);
    let (inputs, carries) = scan.operands.split_at(scan.operands.len() - carry_count);
    let parts = if scan.shape.is_tuple() { scan.shape.tuple_elements() } else { std::slice::from_ref(&scan.shape) };
    let outputs = &parts[..parts.len() - carry_count];
    let length = inputs
        .first()
        .map(|&input| &outer[input].shape)
        .or(outputs.first())
        .map_or(0, |shape| shape.dimensions()[axis]);
    let counter = Shape::scalar(ElementType::S64);

    let mut start = vec![constant(outer, &counter, 0)];
    start.extend(inputs);
    start.extend(outputs.iter().map(|shape| constant(outer, shape, 0)));
    start.extend(carries);
    let mut state = outer.add_tuple(&start);
    let state_shape = outer[state].shape.clone();
    if let Some(combiner) = scan.to_apply().filter(|_| length > 0) {
        let mut condition = Computation::new(format!("{}.condition", scan.name()));
        let parameter = condition.add(Instruction::parameter(0, state_shape.clone()));
        let operands = [condition.add_element(parameter, 0), constant(&mut condition, &counter, length as u64)];
        let goes_on = condition.add(
            Instruction::new(Opcode::Compare, Shape::scalar(ElementType::Pred), operands)
                .with(attr::DIRECTION, Direction::Lt),
        );
        condition.set_root(goes_on);

        let step = Step { scan: &scan, combiner, axis, length, inputs: inputs.len(), outputs: outputs.len() };
        let body = step.body(&state_shape, &module[combiner].signature());
        let repeat = Instruction::new(Opcode::While, state_shape, [state]);
        state = outer.add(repeat.with(attr::CONDITION, module.add(condition)).with(attr::BODY, module.add(body)));
    }
    let results: Vec<InstrId> = (1 + inputs.len()..start.len()).map(|index| outer.add_element(state, index)).collect();
    let leaves: Vec<InstrId> = results.into_iter().flat_map(|result| outer.add_leaves(result)).collect();
    outer.add_nested(&scan.shape, &mut leaves.into_iter())
}

struct Step<'a> {
    scan: &'a Instruction,
    combiner: CompId,
    axis: usize,
    length: i64,
    inputs: usize,
    outputs: usize,
}

impl Step<'_> {
    fn body(&self, state_shape: &Shape, combiner: &Signature) -> Computation {
        let mut body = Computation::new(format!("{}.body", self.scan.name()));
        let parameter = body.add(Instruction::parameter(0, state_shape.clone()));
        let mut state: Vec<InstrId> =
            (0..state_shape.tuple_elements().len()).map(|index| body.add_element(parameter, index)).collect();
        let [zero, one, last] =
            [0, 1, self.length as u64 - 1].map(|value| constant(&mut body, &state_shape.tuple_elements()[0], value));
        let position =
            if self.scan.is_reverse() { binary(&mut body, Opcode::Subtract, last, state[0]) } else { state[0] };
        let corner = |whole: &Shape| {
            (0..whole.rank()).map(|axis| if axis == self.axis { position } else { zero }).collect::<Vec<_>>()
        };
        let slab = |whole: &Shape| {
            let mut sizes = whole.dimensions().to_vec();
            sizes[self.axis] = 1;
            Shape::array(whole.element_type(), sizes)
        };

        let first_output = 1 + self.inputs;
        let mut arguments = Vec::new();
        for (&input, element) in state[1..first_output].iter().zip(&combiner.parameters) {
            let whole = body[input].shape.clone();
            let slice = Instruction::new(Opcode::DynamicSlice, slab(&whole), [input].into_iter().chain(corner(&whole)));
            let slice = body.add(slice.with(attr::DYNAMIC_SLICE_SIZES, slab(&whole).dimensions()));
            arguments.push(body.add(Instruction::new(Opcode::Reshape, element.clone(), [slice])));
        }
        arguments.extend(&state[first_output + self.outputs..]);
        let call = body.add(
            Instruction::new(Opcode::Call, combiner.result.clone(), arguments).with(attr::TO_APPLY, self.combiner),
        );
        for (index, slot) in state[first_output..].iter_mut().enumerate() {
            let mut value = if combiner.result.is_tuple() { body.add_element(call, index) } else { call };
            if index < self.outputs {
                let whole = body[*slot].shape.clone();
                let update = body.add(Instruction::new(Opcode::Reshape, slab(&whole), [value]));
                let operands = [*slot, update].into_iter().chain(corner(&whole));
                value = body.add(Instruction::new(Opcode::DynamicUpdateSlice, whole, operands));
            }
            *slot = value;
        }
        state[0] = binary(&mut body, Opcode::Add, state[0], one);
        let root = body.add_tuple(&state);
        body.set_root(root);
        body
    }
}

/// Long multiplication by halves, which needs no wider type. Upper halves keep the sign.
fn high_product(computation: &mut Computation, id: InstrId) -> InstrId {
    use Opcode::{Add, And, Multiply, ShiftRightArithmetic, ShiftRightLogical};
    let (shape, operands) = (computation[id].shape.clone(), computation[id].operands.clone());
    let half_bits = u64::from(shape.element_type().bit_width() / 2);
    let (half, mask) = (constant(computation, &shape, half_bits), constant(computation, &shape, (1 << half_bits) - 1));
    let down = if shape.element_type().is_signed() { ShiftRightArithmetic } else { ShiftRightLogical };
    let mut op = |opcode, left, right| binary(computation, opcode, left, right);
    let [(a_high, a_low), (b_high, b_low)] = [operands[0], operands[1]].map(|x| (op(down, x, half), op(And, x, mask)));
    let [low, left, right, high] =
        [(a_low, b_low), (a_high, b_low), (a_low, b_high), (a_high, b_high)].map(|(a, b)| op(Multiply, a, b));
    let carry = op(ShiftRightLogical, low, half);
    let left = op(Add, left, carry);
    let left_low = op(And, left, mask);
    let right = op(Add, right, left_low);
    [left, right].into_iter().fold(high, |sum, middle| {
        let upper = op(down, middle, half);
        op(Add, sum, upper)
    })
}
