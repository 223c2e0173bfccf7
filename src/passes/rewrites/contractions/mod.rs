//! Chooses the order of a contraction by cost: a chain of products, sums, diagonals, repeats,
//! gathers, scatter-adds, one-hot arrays and sparse constants.
//!
//! Assumes that rounding may differ, and that zero times any element is zero.

mod advice;
mod constants;
mod labels;
mod network;
mod order;
pub(super) mod split;
mod write;

use self::network::{Array, LookThrough, Network, is_ordinary_float};
use self::order::Order;
use super::sites::{at_line_of, each_computation, replace_each};
use super::{Processor, Sites, prepare};
use crate::hlo::{CompId, Computation, InstrId, Instruction, Module, Opcode};
use crate::passes::build::overwrite;
use crate::passes::pattern::Node;
use crate::passes::rewrite::survey;

/// The estimates are rough, so a new order must be this much cheaper.
const MARGIN: f64 = 1.5;
/// A long chain has more factors than one network holds.
const MOST_ROUNDS: usize = 3;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    // Even another order of plain products can make a NaN of an infinity.
    if sites.keeps_nans {
        return false;
    }
    let mut changed = false;
    for _ in 0..MOST_ROUNDS {
        let round = each_computation(module, |module, id, computation| {
            let mut split = computation.clone();
            split_around_indexing(&mut split);
            let is_better = reorder(module, id, &mut split, sites);
            if is_better {
                *computation = split;
            }
            is_better
        });
        if !round {
            break;
        }
        changed = true;
        prepare::tidy(module);
    }
    changed | reorder_with_constants(module, sites)
}

/// Comes last, since a diagonal or a one-hot array says more than its values do.
fn reorder_with_constants(module: &mut Module, sites: &mut Sites) -> bool {
    let Some(evaluate) = sites.evaluate else {
        return false;
    };
    each_computation(module, |module, within, computation| {
        // Each matrix is compiled and run.
        let least = 50.0 * sites.least_seconds(within);
        let is_costly =
            |computation: &Computation, id| sites.processor.seconds(computation, id) >= least;
        let literals = constants::write_out(module, computation, evaluate, is_costly);
        if literals.is_empty() {
            return false;
        }
        let changed = reorder(module, within, computation, sites);
        let originals = rustc_hash::FxHashMap::from_iter(literals);
        computation.map_uses(|id| originals.get(&id).copied().unwrap_or(id));
        computation.restore_order();
        prepare::drop_unused(computation);
        changed
    })
}

/// A graph network multiplies `concatenate([h[senders], h[receivers]])`, and its gradient scatters
/// slices of a product.
fn split_around_indexing(computation: &mut Computation) {
    let users = computation.users();
    let feeds_scatter = |computation: &Computation, id: InstrId| {
        users[id]
            .iter()
            .any(|&user| computation[user].opcode == Opcode::Scatter)
    };
    let limit = computation.id_limit();
    replace_each(computation, |computation, id| {
        if computation[id].opcode != Opcode::Slice {
            return split::over_concatenation(computation, id, |computation, parts| {
                parts
                    .iter()
                    .any(|&part| repeats_rows(Node::new(computation, part)))
            });
        }
        let product = Some(computation[id].operands[0]).filter(|id| id.index() < limit)?;
        let slices = &users[product];
        let count = |&id: &InstrId| computation[id].shape.element_count();
        let is_worth = slices
            .iter()
            .all(|&user| computation[user].opcode == Opcode::Slice)
            && slices
                .iter()
                .any(|&slice| feeds_scatter(computation, slice))
            && slices.iter().map(count).sum::<u64>() <= count(&product);
        is_worth.then(|| split::under_slice(computation, id))?
    });
    prepare::drop_unused(computation);
}

fn repeats_rows(node: Node) -> bool {
    match node.opcode {
        Opcode::Select => repeats_rows(node.operand(1)),
        Opcode::Reshape => repeats_rows(node.operand(0)),
        Opcode::Gather | Opcode::Broadcast => {
            node.shape.element_count() >= 4 * node.operand(0).shape.element_count()
        }
        _ => false,
    }
}

/// A cheaper way to one value.
struct Plan {
    network: Network,
    order: Order,
    saved: f64,
    /// Of the instructions that it makes needless.
    costliest: InstrId,
}

/// Goes from the results back, so that the largest expression is seen first.
fn reorder(
    module: &mut Module,
    within: CompId,
    computation: &mut Computation,
    sites: &mut Sites,
) -> bool {
    let (ids, is_ordered) = survey(computation);
    let mut uses = vec![0; computation.id_limit()];
    uses[computation.root().index()] = 1;
    for &id in &ids {
        computation[id]
            .operands
            .iter()
            .for_each(|operand| uses[operand.index()] += 1);
    }
    let mut changed = false;
    for &id in ids.iter().rev() {
        use Opcode::*;
        let root = Node::new(computation, id);
        let is_root = matches!(root.opcode, Dot | Reduce | Gather | Scatter | DynamicSlice)
            && uses[id.index()] > 0
            && !is_ordered[id.index()]
            && is_ordinary_float(root.shape.element_type())
            && root.shape.element_count() > 0;
        if !is_root {
            continue;
        }
        let least = sites.least_seconds(within);
        let plans = [
            LookThrough::OwnValues,
            LookThrough::SharedIndexing,
            LookThrough::Everything,
        ]
        .into_iter()
        .filter_map(|look_through| Network::read(module, root, &uses, look_through))
        .filter_map(|network| plan(network, root, &uses, sites, least));
        let Some(plan) =
            plans.reduce(|best, next| if next.saved > best.saved { next } else { best })
        else {
            continue;
        };
        let (message, advice) = advice::describe(&plan.network, computation);
        let site = sites.note(
            within,
            &computation[plan.costliest],
            plan.saved,
            message,
            advice,
        );
        site.moves_nans = true;

        let (shape, first) = (root.shape.clone(), computation.ids().len());
        let value = at_line_of(computation, plan.costliest, |out| {
            write::write(module, out, (&plan.network, &plan.order), &shape)
        });
        uses.resize(computation.id_limit(), 0);
        let added = computation.ids()[first..]
            .iter()
            .flat_map(|&new| &computation[new].operands);
        added
            .chain([&value])
            .for_each(|operand| uses[operand.index()] += 1);
        release(computation, id, |operand| {
            uses[operand.index()] -= 1;
            uses[operand.index()] == 0
        });
        overwrite(
            &mut computation[id],
            Instruction::new(Reshape, shape, [value]),
        );
        changed = true;
    }
    computation.restore_order();
    changed
}

fn plan(network: Network, root: Node, uses: &[u32], sites: &Sites, least: f64) -> Option<Plan> {
    let computation = root.computation;
    let is_factor = |id: InstrId| {
        let holds =
            |array: &Array| matches!(array, Array::Value(own) | Array::Mask(own, _) if *own == id);
        network.base == Some(id) || network.factors.iter().any(|factor| holds(&factor.array))
    };
    let (mut left, mut needless) = (rustc_hash::FxHashMap::default(), vec![root.id]);
    release(computation, root.id, |operand| {
        let left = left.entry(operand).or_insert(uses[operand.index()]);
        *left -= 1;
        let goes = *left == 0 && !is_factor(operand);
        needless.extend(goes.then_some(operand));
        goes
    });
    // XLA fuses elementwise ops into their users, so leaving them out saves nothing.
    needless.retain(|&id| !computation[id].opcode.is_elementwise());
    let (own, width) = (
        sites.processor,
        root.shape.element_type().byte_width() as f64,
    );
    let before = |on: Processor| {
        needless
            .iter()
            .map(|&id| on.seconds(computation, id))
            .sum::<f64>()
    };
    if before(own) < least {
        return None;
    }
    // The CPU's costs count operations most. Fewer operations at no loss are a gain on a card too,
    // where the steps of a gradient then share their scatters and store less.
    let improve = |on: Processor| {
        let order = Order::cheapest(&network, on, width)?;
        let saved = before(own) - order.seconds(&network, own, width);
        let is_clear = before(on) > MARGIN * order.seconds(&network, on, width);
        (is_clear && saved >= least).then_some((order, saved))
    };
    let (order, saved) = match own {
        Processor::Cpu => improve(own),
        Processor::Cuda => improve(own).or_else(|| improve(Processor::Cpu)),
    }?;
    let seconds = |&id: &InstrId| own.seconds(computation, id);
    let costliest = *needless
        .iter()
        .max_by(|a, b| seconds(a).total_cmp(&seconds(b)))?;
    Some(Plan {
        network,
        order,
        saved,
        costliest,
    })
}

/// Tells `loses_use` of each operand of `id`, and goes on with those for which that was the last use.
fn release(computation: &Computation, id: InstrId, mut loses_use: impl FnMut(InstrId) -> bool) {
    let mut pending = vec![id];
    while let Some(id) = pending.pop() {
        pending.extend(
            computation[id]
                .operands
                .iter()
                .copied()
                .filter(|&each| loses_use(each)),
        );
    }
}
