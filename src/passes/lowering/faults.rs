//! Steers a module around the faults of the default CPU plugin. The manual's page on numbers lists
//! them.

use rustc_hash::FxHashSet;

use crate::hlo::*;
use crate::support::error::Result;

/// The passes that must not run. The evaluator behind this one scrambles gathers, among other
/// things.
pub const FAULTY_PASSES: &str = "constant_folding";

pub fn avoid_faults(module: &mut Module, partitions: usize) -> Result<()> {
    keep_shifts_apart(module)?;
    let slices = module
        .instructions()
        .filter(|each| matches!(each.opcode, Opcode::DynamicSlice | Opcode::Gather));
    // One instruction in a function that is called twice can follow itself, and the partitioner
    // adds slices.
    let slices_may_nest = slices.count() > 1 || module.ids().len() > 1 || partitions > 1;
    let mut last_channel = module
        .instructions()
        .filter_map(Instruction::channel_id)
        .max()
        .unwrap_or(0);
    module.rewrite(|computation, id| {
        let instruction = &computation[id];
        Ok(match instruction.opcode {
            Opcode::DynamicSlice if slices_may_nest => clamp_slice(computation, id),
            Opcode::Gather if slices_may_nest => clamp_lone_gather(computation, id),
            Opcode::Pad if partitions > 1 => pad_edges_only(computation, id),
            Opcode::Transpose if is_packed(&instruction.shape) => {
                Some(transpose_bytes(computation, id))
            }
            Opcode::AllReduce | Opcode::AllGather | Opcode::ReduceScatter
                if instruction.shape.is_tuple() =>
            {
                Some(one_array_each(computation, id, &mut last_channel))
            }
            // The host's memory is the CPU's own.
            Opcode::CustomCall
                if instruction.custom_call_target() == "annotate_device_placement" =>
            {
                instruction.operands.first().copied()
            }
            _ => None,
        })
    })
}

/// The simplifier joins `(x + a) + b` into `x + (a + b)`, which undoes the usual ways to round. It
/// does not see a constant behind a barrier, and barriers are gone before code is made.
fn keep_shifts_apart(module: &mut Module) -> Result<()> {
    // Parameters, or elements of them, that some caller gives a constant.
    let mut given_constants = FxHashSet::<(CompId, Option<i64>, Option<i64>)>::default();
    for owner in module.post_order().into_iter().rev() {
        let is_entry = owner == module.entry_id();
        let computation = &mut module[owner];
        let mut is_constant = vec![false; computation.id_limit()];
        let mut may_be_shifted = vec![false; computation.id_limit()];
        let mut exposed = Vec::new();
        for id in computation.post_order() {
            let instruction = &computation[id];
            let constant = |operand: &InstrId| is_constant[operand.index()];
            let shifted = |operand: &InstrId| may_be_shifted[operand.index()];
            let first = instruction
                .operands
                .first()
                .map(|&first| &computation[first]);
            let is_given = given_constants.contains(&(owner, instruction.parameter_number(), None))
                || first.is_some_and(|first| {
                    given_constants.contains(&(
                        owner,
                        first.parameter_number(),
                        instruction.tuple_index(),
                    ))
                });
            for callee in instruction.callees() {
                let passed = if instruction.opcode == Opcode::Conditional {
                    &instruction.operands[1..]
                } else {
                    &instruction.operands[..]
                };
                for (position, operand) in (0..).zip(passed) {
                    let number = Some(if instruction.opcode == Opcode::Conditional {
                        0
                    } else {
                        position
                    });
                    given_constants.extend(constant(operand).then_some((callee, number, None)));
                    let elements = (0..)
                        .zip(&computation[*operand].operands)
                        .filter(|(_, element)| constant(element));
                    let elements =
                        elements.filter(|_| computation[*operand].opcode == Opcode::Tuple);
                    given_constants
                        .extend(elements.map(|(index, _)| (callee, number, Some(index))));
                }
            }
            let is_sum = matches!(instruction.opcode, Opcode::Add | Opcode::Subtract)
                && instruction.shape.element_type().real_part().is_float();
            let shift = instruction
                .operands
                .iter()
                .position(constant)
                .filter(|_| is_sum);
            if let Some(position) =
                shift.filter(|position| shifted(&instruction.operands[1 - position]))
            {
                exposed.push((id, position));
            }
            let (now_constant, now_shifted) = match instruction.opcode {
                Opcode::Parameter => (is_given, !is_entry),
                Opcode::Call | Opcode::Conditional | Opcode::While => {
                    (instruction.operands.iter().all(constant), true)
                }
                _ if shift.is_some() => (instruction.operands.iter().all(constant), true),
                _ => {
                    let passes_on = may_vanish(instruction, &is_constant)
                        && instruction.operands.iter().any(shifted);
                    (
                        is_given || instruction.operands.iter().all(constant),
                        passes_on,
                    )
                }
            };
            (is_constant[id.index()], may_be_shifted[id.index()]) = (now_constant, now_shifted);
        }
        for (id, position) in exposed {
            computation.set_root(computation.root());
            computation[id].operands[position] =
                behind_barrier(computation, computation[id].operands[position]);
        }
        computation.restore_order();
    }
    Ok(())
}

/// Whether the simplifier may find that it only hands an operand on.
fn may_vanish(instruction: &Instruction, is_constant: &[bool]) -> bool {
    use Opcode::*;
    match instruction.opcode {
        Broadcast | Concatenate | Convert | Copy | CustomCall | DynamicSlice | GetTupleElement
        | Negate | Pad | Reshape | Reverse | Slice | Transpose | Tuple => true,
        Divide | Multiply | Select => instruction
            .operands
            .iter()
            .any(|operand| is_constant[operand.index()]),
        _ => false,
    }
}

/// A scalar stays one, so that no array is stored for it.
fn behind_barrier(computation: &mut Computation, value: InstrId) -> InstrId {
    if computation[value].opcode != Opcode::Broadcast {
        return computation.add_elementwise(Opcode::OptimizationBarrier, &[value]);
    }
    let mut broadcast = computation[value].clone();
    broadcast.operands[0] = behind_barrier(computation, broadcast.operands[0]);
    computation.add(broadcast)
}

/// The simplifier adds up the starts of nested slices without clamping each. Starts in range add up
/// rightly.
fn clamp_slice(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let slice = computation[id].clone();
    let whole = computation[slice.operands[0]].shape.clone();
    let starts = &slice.operands[1..];
    let are_constant = starts
        .iter()
        .all(|&start| computation[start].opcode == Opcode::Constant);
    if are_constant
        || !whole.is_static()
        || starts
            .iter()
            .any(|&start| !computation[start].shape.is_scalar())
    {
        return None;
    }
    for (axis, &start) in starts.iter().enumerate() {
        let room = whole.dimensions()[axis] - slice.shape.dimensions()[axis];
        computation[id].operands[axis + 1] = clamped(computation, start, &[room]);
    }
    None
}

/// A gather of one slice becomes a dynamic slice.
fn clamp_lone_gather(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let gather = computation[id].clone();
    let [whole, starts] =
        [0, 1].map(|position| computation[gather.operands[position]].shape.clone());
    let room =
        |&axis: &i64| whole.dimensions()[axis as usize] - gather.slice_sizes()[axis as usize];
    let rooms: Vec<i64> = gather.start_index_map().iter().map(room).collect();
    if starts.element_count() == rooms.len() as u64
        && !rooms.is_empty()
        && whole.is_static()
        && starts.is_static()
    {
        computation[id].operands[1] = clamped(computation, gather.operands[1], &rooms);
    }
    None
}

/// Indices between 0 and their rooms, in a type in which they can be added.
fn clamped(computation: &mut Computation, indices: InstrId, rooms: &[i64]) -> InstrId {
    let element = computation[indices].shape.element_type();
    let element = if element.bit_width() < 32 {
        ElementType::S32
    } else {
        element
    };
    let shape = computation[indices].shape.with_element_type(element);
    let bounds: Vec<Literal> = rooms
        .iter()
        .map(|&room| Literal::scalar(element, room as f64))
        .collect();
    let bytes = bounds
        .iter()
        .flat_map(|bound| bound.bytes().unwrap_or_default())
        .copied()
        .collect();
    let Ok(greatest) = Literal::array(shape.clone(), bytes) else {
        return indices;
    };
    let greatest = computation.add(Instruction::constant(greatest));
    // The partitioner must see that an axis is not sliced, and a constant start needs no work.
    let known = computation[indices]
        .literal()
        .and_then(|literal| literal.integer(0))
        .filter(|_| rooms.len() == 1);
    if let Some(start) = known {
        return computation.add_filled(&shape, start.clamp(0, rooms[0].into()) as f64);
    }
    let least = computation.add_filled(&shape, 0.0);
    let indices = computation.add_convert(indices, element);
    computation.add_elementwise(Opcode::Clamp, &[least, indices, greatest])
}

/// The partitioner misplaces interior padding on uneven shards. An axis of size 1 behind each
/// padded one takes it as edge padding.
fn pad_edges_only(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let pad = computation[id].clone();
    let mut value = pad.operands[0];
    let filler = pad.operands[1];
    let operand = computation[value].shape.clone();
    if pad.padding().iter().all(|side| side.interior == 0)
        || !operand.is_static()
        || operand.element_count() == 0
    {
        return None;
    }
    let none = PaddingDimension {
        low: 0,
        high: 0,
        interior: 0,
    };
    let mut sizes = operand.dimensions().to_vec();
    let mut edges = pad.padding().to_vec();
    for (axis, edge) in edges
        .iter_mut()
        .enumerate()
        .filter(|(_, edge)| edge.interior > 0)
    {
        let mut split = sizes.clone();
        split.insert(axis + 1, 1);
        let mut gaps = vec![none; split.len()];
        gaps[axis + 1].high = edge.interior;
        value = computation.add_reshape(value, Shape::array(operand.element_type(), split));
        value = computation.add_pad(value, filler, gaps);
        sizes[axis] *= edge.interior + 1;
        value = computation.add_reshape(value, Shape::array(operand.element_type(), sizes.clone()));
        // The last element has got a gap too.
        *edge = PaddingDimension {
            low: edge.low,
            high: edge.high - edge.interior,
            interior: 0,
        };
    }
    computation[id].operands[0] = value;
    computation[id].set(attr::PADDING, edges);
    None
}

/// Layout assignment fails on a collective that a later compiler has combined of several.
fn one_array_each(computation: &mut Computation, id: InstrId, last_channel: &mut i64) -> InstrId {
    let combined = computation[id].clone();
    let mut parts = Vec::new();
    for (&operand, shape) in combined
        .operands
        .iter()
        .zip(combined.shape.tuple_elements())
    {
        let mut part = combined.clone();
        (part.operands, part.shape) = ([operand].into_iter().collect(), shape.clone());
        if let Some(sharding) = combined.sharding().and_then(|all| all.leaf(parts.len())) {
            part.set(attr::SHARDING, sharding.clone());
        }
        if combined.channel_id().is_some() {
            *last_channel = last_channel.saturating_add(1);
            part.set(attr::CHANNEL_ID, *last_channel);
        }
        parts.push(computation.add(part));
    }
    computation.add_tuple(&parts)
}

fn is_packed(shape: &Shape) -> bool {
    shape.element_type() != ElementType::Pred && shape.element_type().bit_width() < 8
}

/// The runtime cannot transpose elements that are narrower than a byte.
fn transpose_bytes(computation: &mut Computation, id: InstrId) -> InstrId {
    let transpose = computation[id].clone();
    let element = transpose.shape.element_type();
    let wide = computation.add_convert(
        transpose.operands[0],
        if element.is_float() {
            ElementType::F32
        } else {
            ElementType::S8
        },
    );
    let moved = computation.add_transpose(wide, transpose.dimensions().to_vec());
    computation.add_convert(moved, element)
}
