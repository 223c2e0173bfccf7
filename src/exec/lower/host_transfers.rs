//! Turns infeed, outfeed, and sends and receives with the host into calls of our own handlers.
//!
//! PJRT has no infeed, and its CPU plugin no host callbacks; a custom call works everywhere.

use crate::backends::Grid;
use crate::exec::feed::host_channels::{RECEIVE_TARGET, SEND_TARGET};
use crate::exec::read::channel;
use crate::hlo::*;
use crate::support::error::{Error, Result};

pub(super) fn replace(module: &mut Module, grid: Grid) -> Result<()> {
    for computation in module.computations_mut() {
        for id in computation.ids().to_vec() {
            let opcode = computation[id].opcode;
            let is_host_transfer = computation[id].is_host_transfer();
            let parts = match (channel(&computation[id]), opcode) {
                (Some(channel), _) => transfer(computation, id, &channel, grid)?,
                (_, Opcode::RecvDone) if is_host_transfer => [0, 2]
                    .map(|index| computation.add_element(computation[id].operands[0], index))
                    .to_vec(),
                (_, Opcode::SendDone) if is_host_transfer => {
                    vec![computation.add_element(computation[id].operands[0], 2)]
                }
                _ => continue,
            };
            let replacement = if let [only] = parts[..] {
                only
            } else {
                computation.add_tuple(&parts)
            };
            computation.replace(id, replacement);
        }
    }
    Ok(())
}

/// Gives the parts of the instruction's value.
fn transfer(
    computation: &mut Computation,
    id: InstrId,
    channel: &str,
    grid: Grid,
) -> Result<Vec<InstrId>> {
    let original = computation[id].clone();
    let is_incoming = matches!(original.opcode, Opcode::Infeed | Opcode::Recv);
    let payload = if is_incoming {
        original.shape.tuple_elements()[0].clone()
    } else {
        computation[original.operands[0]].shape.clone()
    };
    let is_packed = |leaf: &&Shape| {
        leaf.element_type() != ElementType::Pred && leaf.element_type().bit_width() < 8
    };
    if grid.devices() > 1 || !payload.is_static() || payload.leaves().iter().any(is_packed) {
        return Err(
            Error::input(format!("`{channel}` cannot be served from files"))
                .with_help("that takes one device, static shapes, and elements of a byte or more")
                .at(original.span(), ""),
        );
    }
    let mut operands = if is_incoming {
        Vec::new()
    } else {
        computation.add_leaves(original.operands[0])
    };
    operands.extend(original.operands.last());
    let layouts = LayoutConstraints(
        operands
            .iter()
            .map(|&operand| computation[operand].shape.with_default_layout())
            .collect(),
    );
    let received = if is_incoming {
        payload.leaves()
    } else {
        Vec::new()
    };
    let received = received.into_iter().map(Shape::with_default_layout);
    let call = Instruction::new(
        Opcode::CustomCall,
        Shape::tuple(received.chain([Shape::token()])),
        operands,
    )
    .with(
        attr::CUSTOM_CALL_TARGET,
        if is_incoming {
            RECEIVE_TARGET
        } else {
            SEND_TARGET
        },
    )
    .with(attr::API_VERSION, ApiVersion::TypedFfi)
    .with(attr::CUSTOM_CALL_HAS_SIDE_EFFECT, true)
    .with(attr::OPERAND_LAYOUT_CONSTRAINTS, layouts)
    .with(attr::CONTROL_PREDECESSORS, original.control_predecessors())
    .with(attr::BACKEND_CONFIG, format!("{{channel = \"{channel}\"}}"));
    let call = computation.add(call);
    let mut leaves = computation.add_leaves(call);
    let token = leaves.pop();
    let data = match original.opcode {
        Opcode::Outfeed => None,
        Opcode::Send => Some(original.operands[0]),
        _ => Some(computation.add_nested(&payload, &mut leaves.into_iter())),
    };
    let has_context = matches!(original.opcode, Opcode::Recv | Opcode::Send);
    let context = has_context.then(|| computation.add_scalar(ElementType::U32, 0));
    Ok([data, context, token].into_iter().flatten().collect())
}
