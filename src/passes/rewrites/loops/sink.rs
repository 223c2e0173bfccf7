//! Moves products behind a loop, when no later step reads them: a weight's gradient that is summed
//! over the steps, and rows that are only stored. The steps store the products' operands instead.
//!
//! Assumes only that rounding may differ.

use rustc_hash::FxHashMap;

use super::batch::{Batch, RowRead, can_batch, only_row};
use super::state::Loop;
use super::{MOST_STACKED_BYTES, Report};
use crate::hlo::{Computation, Counter, InstrId, Module, Opcode, Shape, Users};
use crate::passes::pattern::Node;
use crate::passes::rewrites::cost::flops;
use crate::passes::rewrites::emit::DotAxes;
use crate::passes::rewrites::sites::at_line_of;

/// A slot that only collects.
enum Collector {
    /// Each step adds `terms`, which leave the loop, and `rest`, which stay.
    Sum {
        terms: Vec<Term>,
        rest: Vec<InstrId>,
    },
    /// Each step stores `row`, which is computed from `source` and from invariants.
    Rows {
        row: InstrId,
        source: InstrId,
        axis: usize,
        is_reversed: bool,
    },
}

/// Linear ops on a `dot` or on a sum, listed from that instruction on.
type Term = Vec<InstrId>;

struct Finder<'l> {
    module: &'l Module,
    the_loop: &'l Loop,
    counter: Counter,
    users: Users,
}

/// Gives the last values of the loop's own slots.
pub(super) fn products(
    module: &mut Module,
    the_loop: &mut Loop,
    outer: &mut Computation,
    report: &mut Report,
) -> Option<Vec<InstrId>> {
    let counter = the_loop
        .counter
        .filter(|counter| counter.step == 1 && counter.trips > 1)?;
    let (steps, own_slots) = (
        i64::from(i32::try_from(counter.trips).ok()?),
        the_loop.slots.len(),
    );
    let finder = Finder {
        module,
        the_loop,
        counter,
        users: the_loop.body.users(),
    };
    let mut collectors = || -> Vec<(usize, Collector)> {
        let collector = |at| {
            Some((
                at,
                finder.sum(at, report).or_else(|| finder.rows(at, report))?,
            ))
        };
        (0..own_slots).filter_map(collector).collect()
    };
    // The second look also finds the sums that go along with a product in a later slot.
    collectors();
    let collectors = collectors();
    if collectors.is_empty() {
        return None;
    }
    let mut sources = Vec::new();
    for (_, collector) in &collectors {
        match collector {
            Collector::Rows { source, .. } => sources.push(*source),
            Collector::Sum { terms, .. } => {
                sources.extend(terms.iter().flat_map(|term| finder.varying(term[0])))
            }
        }
    }
    // What a step only reads from an array needs no copy.
    let mut sources: Vec<InstrId> = sources.into_iter().map(|id| finder.unmoved(id)).collect();
    sources.sort();
    sources.dedup();
    let read = |&id: &InstrId| {
        let read = RowRead::of(the_loop, id).filter(|read| read.rows == steps)?;
        Some((read, the_loop.is_reversed(read.index)?))
    };
    let reads: Vec<Option<(RowRead, bool)>> = sources.iter().map(read).collect();
    let is_reversed = reads
        .iter()
        .flatten()
        .next()
        .is_some_and(|&(_, is_reversed)| is_reversed);

    let (mut batch, mut stacks) = (Batch::new(steps), Vec::new());
    let index = row_index(the_loop, counter, is_reversed)?;
    for (source, read) in sources.into_iter().zip(reads) {
        if let Some((read, own_direction)) = read {
            let rows = read.all_rows(the_loop, outer);
            let rows = if own_direction == is_reversed {
                rows
            } else {
                outer.reversed(rows, 0)
            };
            batch.values.insert(source, rows);
            continue;
        }
        let sizes = the_loop.body.sizes(source);
        let empty = outer.add_filled(
            &Shape::array(the_loop.body.element(source), batch.sizes(&sizes)),
            0.0,
        );
        let slot = the_loop.add_slot(outer, empty);
        let stack = the_loop.slots[slot].current;
        the_loop.slots[slot].next = at_line_of(&mut the_loop.body, source, |body| {
            let row = body.reshaped(source, &[&[1], &sizes[..]].concat());
            body.written_at(stack, &[(0, index)], row)
        });
        stacks.push((source, slot));
    }
    for (at, collector) in &collectors {
        let mut summands = vec![the_loop.slots[*at].current];
        if let Collector::Sum { rest, .. } = collector {
            summands.extend(rest);
        }
        the_loop.slots[*at].next = the_loop.body.folded(Opcode::Add, &summands);
    }

    let mut results = the_loop.close(module, outer);
    batch.values.extend(
        stacks
            .into_iter()
            .map(|(source, slot)| (source, results[slot])),
    );
    let mut totals = FxHashMap::default();
    for (at, collector) in collectors {
        results[at] = match collector {
            Collector::Sum { terms, .. } => {
                let mut summands = vec![results[at]];
                for term in terms {
                    let total = *totals
                        .entry(term[0])
                        .or_insert_with(|| total(module, the_loop, outer, &mut batch, term[0]));
                    let step = |value, &op: &InstrId| outer.copied(&the_loop.body[op], [value]);
                    summands.push(term[1..].iter().fold(total, step));
                }
                outer.folded(Opcode::Add, &summands)
            }
            Collector::Rows {
                row,
                axis,
                is_reversed: own_direction,
                ..
            } => {
                let rows = batch.value(the_loop, outer, row);
                let rows = if own_direction == is_reversed {
                    rows
                } else {
                    outer.reversed(rows, 0)
                };
                let rows = outer.with_axis_moved(rows, 0, axis);
                outer.reshaped(rows, &outer.sizes(results[at]))
            }
        };
    }
    results.truncate(own_slots);
    Some(results)
}

/// The row of the stacks that a step writes.
fn row_index(the_loop: &mut Loop, counter: Counter, is_reversed: bool) -> Option<InstrId> {
    let count = the_loop.slots[counter.slot?].current;
    let body = &mut the_loop.body;
    let last = counter.start + i128::from(counter.trips) - 1;
    let origin = body.add_scalar(
        body.element(count),
        if is_reversed { last } else { counter.start } as u64,
    );
    let operands = if is_reversed {
        [origin, count]
    } else {
        [count, origin]
    };
    Some(body.add_elementwise(Opcode::Subtract, &operands))
}

/// The sum of a `dot` or a `reduce` over all steps.
fn total(
    module: &mut Module,
    the_loop: &mut Loop,
    outer: &mut Computation,
    batch: &mut Batch,
    id: InstrId,
) -> InstrId {
    let old = the_loop.body[id].clone();
    let first = batch.value(the_loop, outer, old.operands[0]);
    let total = if old.opcode == Opcode::Dot {
        let mut axes = DotAxes::of(&old).shifted([true; 2]);
        axes.contracting.insert(0, (0, 0));
        let second = batch.value(the_loop, outer, old.operands[1]);
        outer.dot(&old, [first, second], &axes)
    } else {
        let axes = std::iter::once(0).chain(old.dimensions().iter().map(|axis| axis + 1));
        outer.summed(module, first, &Vec::from_iter(axes))
    };
    outer[total].copy_attribute(&old, crate::hlo::Attr::Metadata);
    total
}

impl Finder<'_> {
    fn node(&self, id: InstrId) -> Node<'_> {
        Node::new(&self.the_loop.body, id)
    }

    fn has_one_use(&self, id: InstrId) -> bool {
        let uses = |&user: &InstrId| {
            self.the_loop.body[user]
                .operands
                .iter()
                .filter(|&&each| each == id)
                .count()
        };
        self.users[id].iter().map(uses).sum::<usize>() == 1
    }

    fn varying(&self, id: InstrId) -> Vec<InstrId> {
        let operands = self.the_loop.body[id].operands.iter().copied();
        operands
            .filter(|&each| !self.the_loop.is_invariant(each))
            .collect()
    }

    /// The value that this one only rearranges.
    fn unmoved(&self, mut id: InstrId) -> InstrId {
        while let Some(inner) = [Opcode::Reshape, Opcode::Transpose]
            .into_iter()
            .find_map(|op| self.node(id).inside(op))
        {
            if !can_batch(self.node(id), |_| true) {
                break;
            }
            id = inner.id;
        }
        id
    }

    /// The next value of a slot that nothing else reads or depends on.
    fn collecting(&self, at: usize) -> Option<Node<'_>> {
        let slot = self.the_loop.slots[at];
        let is_private =
            !slot.is_tested && self.has_one_use(slot.current) && self.has_one_use(slot.next);
        is_private.then(|| self.node(slot.next))
    }

    /// What one product for all steps saves, if the steps must store these values for it.
    fn saving(&self, dot: Node, stored: &[InstrId], report: &Report) -> Option<f64> {
        let (processor, steps) = (report.processor(), self.counter.trips as f64);
        let is_new = |&&id: &&InstrId| RowRead::of(self.the_loop, self.unmoved(id)).is_none();
        let bytes = |&id: &InstrId| steps * self.the_loop.body[id].shape.byte_size() as f64;
        let stacked: f64 = stored.iter().filter(is_new).map(bytes).sum();
        let saved = steps * processor.seconds(dot.computation, dot.id)
            - processor.kernel(steps * flops(dot), 2.0 * stacked);
        (stacked <= MOST_STACKED_BYTES).then_some(saved)
    }

    fn sum(&self, at: usize, report: &mut Report) -> Option<Collector> {
        let next = self.collecting(at)?.of(Opcode::Add)?;
        if !next.shape.element_type().real_part().is_float() {
            return None;
        }
        let (mut pending, mut summands) = (vec![next], Vec::new());
        while let Some(node) = pending.pop() {
            match node.of(Opcode::Add) {
                Some(sum) if self.has_one_use(node.id) => {
                    pending.extend([sum.operand(1), sum.operand(0)])
                }
                _ => summands.push(node.id),
            }
        }
        let own = summands
            .iter()
            .position(|&id| id == self.the_loop.slots[at].current)?;
        summands.remove(own);
        let (mut terms, mut rest) = (Vec::new(), Vec::new());
        for summand in summands {
            match self
                .term(summand)
                .filter(|term| self.is_worth(term, report))
            {
                Some(term) => terms.push(term),
                None => rest.push(summand),
            }
        }
        (!terms.is_empty()).then_some(Collector::Sum { terms, rest })
    }

    fn term(&self, summand: InstrId) -> Option<Term> {
        use Opcode::*;
        let mut term = vec![summand];
        loop {
            let node = self.node(term[0]);
            if !can_batch(node, |id| !self.the_loop.is_invariant(id))
                || self.the_loop.is_invariant(node.id)
            {
                return None;
            }
            let is_float = |node: Node| node.shape.element_type().is_float();
            match node.opcode {
                Dot => return Some(term),
                Reduce if node.combiner(self.module)? == Add && node.operand(1).is_zero() => {
                    return Some(term);
                }
                Transpose | Reshape | Slice | Negate => {}
                // A total may be beyond the range of f16, though each step is within it.
                Convert
                    if is_float(node.operand(0))
                        && node.operand(0).shape.element_type() != crate::hlo::ElementType::F16 => {
                }
                _ => return None,
            }
            term.insert(0, node.operands[0]);
        }
    }

    fn is_worth(&self, term: &Term, report: &mut Report) -> bool {
        let first = self.node(term[0]);
        if first.opcode == Opcode::Reduce {
            // A bias's gradient goes along with its weight's, whose operand is stored anyway.
            return self.users[first.operands[0]]
                .iter()
                .any(|&user| report.has_noted(user));
        }
        let adding = report
            .processor()
            .kernel(0.0, 3.0 * first.shape.byte_size() as f64);
        self.saving(first, &self.varying(first.id), report)
            .is_some_and(|saved| {
                report.note(
                    first,
                    saved + adding * self.counter.trips as f64,
                    "Each step of a loop adds a small product to a sum, as a weight's gradient \
                     does",
                    "let the loop give the two operands of each step, and multiply them after it: \
                     `jnp.einsum(\"tbi,tbo->io\", xs, gs)`; for a gradient, that takes \
                     `jax.custom_vjp`",
                )
            })
    }

    fn rows(&self, at: usize, report: &mut Report) -> Option<Collector> {
        let write = self.collecting(at)?.of(Opcode::DynamicUpdateSlice)?;
        let (stack, row) = (write.operand(0), write.operand(1));
        let axis = only_row(stack.sizes(), row.sizes())?;
        if stack.id != self.the_loop.slots[at].current
            || stack.sizes()[axis] as u64 != self.counter.trips
        {
            return None;
        }
        let is_reversed = self.the_loop.is_reversed(*write.operands.get(2 + axis)?)?;
        let (mut node, mut deepest) = (row, None);
        while let [source] = self.varying(node.id)[..]
            && self.has_one_use(node.id)
            && can_batch(node, |id| id == source)
        {
            if node.opcode == Opcode::Dot {
                deepest = Some((node, source));
            }
            node = self.node(source);
        }
        let (dot, source) = deepest?;
        let is_worth = report.note(
            dot,
            self.saving(dot, &[source], report)?,
            "Each step of a loop multiplies by the same matrix, and only stores the product",
            "let the loop give the operand, and multiply all rows after it: `ys @ w`",
        );
        is_worth.then_some(Collector::Rows {
            row: row.id,
            source,
            axis,
            is_reversed,
        })
    }
}
