//! A `scan` as a `while` loop.

use crate::hlo::*;

/// The loop's state is the step, the inputs, the outputs and the carries.
pub(super) fn as_loop(module: &mut Module, outer: &mut Computation, id: InstrId) -> InstrId {
    let scan = outer[id].clone();
    let axis = scan.dimensions()[0] as usize;
    let carry_count = scan.num_carries().unwrap_or(0) as usize;
    let (inputs, carries) = scan.operands.split_at(scan.operands.len() - carry_count);
    let parts = if scan.shape.is_tuple() {
        scan.shape.tuple_elements()
    } else {
        std::slice::from_ref(&scan.shape)
    };
    let outputs = &parts[..parts.len() - carry_count];
    let length = inputs
        .first()
        .map(|&input| &outer[input].shape)
        .or(outputs.first())
        .map_or(0, |shape| shape.dimensions()[axis]);
    let counter = Shape::scalar(ElementType::S64);

    let mut start = vec![outer.add_filled_with_bits(&counter, 0)];
    start.extend(inputs);
    start.extend(
        outputs
            .iter()
            .map(|shape| outer.add_filled_with_bits(shape, 0)),
    );
    start.extend(carries);
    let mut state = outer.add_tuple(&start);
    let state_shape = outer[state].shape.clone();
    if length > 0
        && let Some(combiner) = scan.to_apply()
    {
        let mut condition = Computation::new(format!("{}.condition", scan.name()));
        let parameter = condition.add(Instruction::parameter(0, state_shape.clone()));
        let step = condition.add_element(parameter, 0);
        let limit = condition.add_filled_with_bits(&counter, length as u64);
        let goes_on = condition.add_compare(Direction::Lt, step, limit);
        condition.set_root(goes_on);

        let step = Step {
            scan: &scan,
            combiner,
            axis,
            length,
            inputs: inputs.len(),
            outputs: outputs.len(),
        };
        let body = step.body(&state_shape, &module[combiner].signature());
        let repeat = Instruction::new(Opcode::While, state_shape, [state]);
        state = outer.add(
            repeat
                .with(attr::CONDITION, module.add(condition))
                .with(attr::BODY, module.add(body)),
        );
    }
    let results: Vec<InstrId> = (1 + inputs.len()..start.len())
        .map(|index| outer.add_element(state, index))
        .collect();
    let leaves: Vec<InstrId> = results
        .into_iter()
        .flat_map(|result| outer.add_leaves(result))
        .collect();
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
        let mut state: Vec<InstrId> = (0..state_shape.tuple_elements().len())
            .map(|index| body.add_element(parameter, index))
            .collect();
        let [zero, one, last] = [0, 1, self.length as u64 - 1]
            .map(|value| body.add_filled_with_bits(&state_shape.tuple_elements()[0], value));
        let position = if self.scan.is_reverse() {
            body.add_elementwise(Opcode::Subtract, &[last, state[0]])
        } else {
            state[0]
        };
        let corner = |whole: &Shape| {
            (0..whole.rank())
                .map(|axis| if axis == self.axis { position } else { zero })
                .collect::<Vec<_>>()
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
            let slice = Instruction::new(
                Opcode::DynamicSlice,
                slab(&whole),
                [input].into_iter().chain(corner(&whole)),
            );
            let slice = body.add(slice.with(attr::DYNAMIC_SLICE_SIZES, slab(&whole).dimensions()));
            arguments.push(body.add(Instruction::new(Opcode::Reshape, element.clone(), [slice])));
        }
        arguments.extend(&state[first_output + self.outputs..]);
        let call = body.add(
            Instruction::new(Opcode::Call, combiner.result.clone(), arguments)
                .with(attr::TO_APPLY, self.combiner),
        );
        for (index, slot) in state[first_output..].iter_mut().enumerate() {
            let mut value = if combiner.result.is_tuple() {
                body.add_element(call, index)
            } else {
                call
            };
            if index < self.outputs {
                let whole = body[*slot].shape.clone();
                let update = body.add(Instruction::new(Opcode::Reshape, slab(&whole), [value]));
                let operands = [*slot, update].into_iter().chain(corner(&whole));
                value = body.add(Instruction::new(
                    Opcode::DynamicUpdateSlice,
                    whole,
                    operands,
                ));
            }
            *slot = value;
        }
        state[0] = body.add_elementwise(Opcode::Add, &[state[0], one]);
        let root = body.add_tuple(&state);
        body.set_root(root);
        body
    }
}
