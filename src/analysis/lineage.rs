//! Follows an array back through the ops that only move it, to an argument or to what computed it.

use super::origin::Origins;
use crate::hlo::{CompId, Computation, InstrId, Opcode};

/// The instructions that hold it, from `id` backwards. The last one made it.
pub fn lineage(origins: &Origins<'_>, computation: CompId, id: InstrId) -> Vec<(CompId, InstrId)> {
    lineage_of_element(origins, computation, id, &[])
}

/// As [`lineage`], for the array at this index into the instruction's tuples.
pub fn lineage_of_element(
    origins: &Origins<'_>,
    computation: CompId,
    id: InstrId,
    index: &[i64],
) -> Vec<(CompId, InstrId)> {
    const LONGEST: usize = 256;
    // Into the tuples that hold it, the outermost last.
    let mut index = Vec::from_iter(index.iter().rev().map(|&at| at as usize));
    let before = |&(computation, id): &(CompId, InstrId)| {
        holder_before(origins, computation, id, &mut index)
    };
    std::iter::successors(Some((computation, id)), before)
        .take(LONGEST)
        .collect()
}

/// What computes the values in an array that a scan stacks them in, or in a slice that a scan takes
/// of such a stack. JAX gives both the line of the scan or of the gradient, which says little.
pub fn stacked_value(
    origins: &Origins<'_>,
    writer: (CompId, InstrId),
    index: &[i64],
) -> Option<(CompId, InstrId)> {
    let module = origins.module;
    let is_of_scan = |(computation, id): (CompId, InstrId)| {
        let name = origins.site(computation, id).op_name;
        name.rsplit_once("while/body/").is_some_and(|(_, op)| {
            let op = op.strip_prefix("closed_call/").unwrap_or(op);
            op.trim_start_matches("jit(").starts_with("dynamic_")
        })
    };
    let (host, id) = lineage_of_element(origins, writer.0, writer.1, index).pop()?;
    let update = &module[host][id];
    if update.opcode != Opcode::DynamicUpdateSlice
        || !is_of_scan((host, id))
        || !(module[writer.0][writer.1].calls() == Some(host) || is_of_scan(writer))
    {
        return None;
    }
    let holders = lineage(origins, host, *update.operands.get(1)?);
    // What the loop carries was computed on the trip before.
    if let [.., (reader, element), (body, state)] = holders[..]
        && module[body][state].opcode == Opcode::Parameter
        && let Some(slot) = module[reader][element].tuple_index()
        && let Some((outer, caller)) = origins.caller(body)
        && module[outer][caller].body() == Some(body)
    {
        return lineage_of_element(origins, body, module[body].root(), &[slot]).pop();
    }
    holders.last().copied()
}

fn holder_before(
    origins: &Origins<'_>,
    host: CompId,
    id: InstrId,
    index: &mut Vec<usize>,
) -> Option<(CompId, InstrId)> {
    use Opcode::*;
    let module = origins.module;
    let instruction = &module[host][id];
    let operand = |at: usize| Some((host, *instruction.operands.get(at)?));
    let root_of = |callee: CompId| (callee, module[callee].root());
    match instruction.opcode {
        GetTupleElement => {
            index.push(instruction.tuple_index()?.try_into().ok()?);
            operand(0)
        }
        Tuple => operand(index.pop()?),
        Copy
        | Bitcast
        | Reshape
        | Transpose
        | Convert
        | Slice
        | DynamicSlice
        | OptimizationBarrier
        | AsyncDone
        | CopyStart
        | CopyDone
        | AllGatherDone
        | AllReduceDone
        | CollectivePermuteDone => operand(0),
        Fusion | Call | AsyncStart => instruction.callees().next().map(root_of),
        While => instruction.body().map(root_of),
        Parameter => {
            let (outer, at) = origins.caller(host)?;
            let caller = &module[outer][at];
            let number = match caller.opcode {
                Fusion | Call | AsyncStart => instruction.parameter_number()?.try_into().ok()?,
                While if is_handed_on(&module[caller.body()?], *index.last()?) => 0,
                _ => return None,
            };
            Some((outer, *caller.operands.get(number)?))
        }
        opcode if opcode.is_collective() => operand(index.pop().unwrap_or(0)),
        _ => None,
    }
}

/// Whether a loop's body leaves this slot of its state as it is.
fn is_handed_on(body: &Computation, slot: usize) -> bool {
    let root = &body[body.root()];
    let element = root.operands.get(slot).map(|&id| &body[id]);
    root.opcode == Opcode::Tuple
        && element.is_some_and(|element| {
            element.tuple_index() == Some(slot as i64)
                && (element.operands.iter()).all(|&state| body[state].opcode == Opcode::Parameter)
        })
}
