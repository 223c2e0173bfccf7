//! When each assigned value is live, on one line of steps with loops and calls laid out in place.
//!
//! XLA records this only in some releases and forms, so it is worked out from the schedule.
//!
//! Invariant: two spans never share a byte of memory at the same step, so they add up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assignment::{Allocation, Kind, Space, Value};
use crate::hlo::{CompId, InstrId, Instruction, Module, Opcode, Shape};
use crate::support::error::{Error, Result};

/// XLA inlines calls, so only a damaged module comes near this.
const DEEPEST_CALLS: usize = 200;

pub struct Step {
    pub computation: CompId,
    pub instruction: InstrId,
    pub is_in_loop: bool,
}

/// A value in its slice of an allocation, from one step to another.
#[derive(Clone)]
pub struct Span<'a> {
    pub allocation: usize,
    pub value: &'a Value,
    /// The step that writes it.
    pub writer: usize,
    /// The last step that reads it.
    pub reader: usize,
    pub first: usize,
    pub last: usize,
}

pub struct Liveness<'a> {
    pub steps: Vec<Step>,
    pub spans: Vec<Span<'a>>,
    /// Each value by itself, though several may share their memory.
    pub written: Vec<Span<'a>>,
}

/// For each leaf of an instruction's shape, the spans that it may be.
type Leaves = Vec<SmallVec<[usize; 2]>>;

struct Walk<'a> {
    module: &'a Module,
    /// By instruction, each with its allocation.
    assigned: FxHashMap<&'a str, Vec<(usize, &'a Value)>>,
    roots: FxHashMap<CompId, Leaves>,
    steps: Vec<Step>,
    spans: Vec<Span<'a>>,
}

pub fn analyze<'a>(module: &'a Module, allocations: &'a [Allocation]) -> Result<Liveness<'a>> {
    let mut walk = Walk {
        module,
        assigned: FxHashMap::default(),
        roots: FxHashMap::default(),
        steps: Vec::new(),
        spans: Vec::new(),
    };
    for (index, allocation) in allocations
        .iter()
        .enumerate()
        .filter(|(_, each)| each.space == Space::Device)
    {
        for value in &allocation.values {
            walk.assigned
                .entry(&value.instruction)
                .or_default()
                .push((index, value));
        }
    }
    let results = walk.computation(module.entry_id(), &[], false, 0)?;
    if walk.spans.is_empty() && !walk.assigned.is_empty() {
        return Err(Error::input("the buffer assignment is of another module")
            .with_help("dump the program again, into an empty folder"));
    }
    let end = walk.steps.len() - 1;
    walk.spans
        .iter_mut()
        .for_each(|span| span.reader = span.last);
    results
        .iter()
        .flatten()
        .for_each(|&span| walk.spans[span].last = end);
    for span in &mut walk.spans {
        let allocation = &allocations[span.allocation];
        let step = &walk.steps[span.writer];
        let is_given = matches!(
            module[step.computation][step.instruction].opcode,
            Opcode::Parameter | Opcode::Constant
        );
        if is_given {
            span.first = 0;
        }
        // The caller keeps what it has not donated.
        if is_given && (allocation.kind == Kind::Constant || !allocation.is_donated) {
            span.last = end;
        }
    }
    let spans = with_gaps(joined_in_place(walk.spans.clone(), &walk.steps));
    Ok(Liveness {
        spans: with_whole_donations(spans, allocations, end),
        written: walk.spans,
        steps: walk.steps,
    })
}

impl Walk<'_> {
    /// Gives the leaves of its root.
    fn computation(
        &mut self,
        id: CompId,
        arguments: &[Leaves],
        is_in_loop: bool,
        depth: usize,
    ) -> Result<Leaves> {
        if depth > DEEPEST_CALLS {
            return Err(Error::input(format!(
                "calls are nested more than {DEEPEST_CALLS} deep"
            )));
        }
        if let Some(known) = self.roots.get(&id) {
            return Ok(known.clone());
        }
        let computation = &self.module[id];
        let mut values: Vec<Leaves> = vec![Leaves::new(); computation.id_limit()];
        let mut tuples: FxHashMap<InstrId, Vec<usize>> = FxHashMap::default();
        for (instruction_id, instruction) in computation.instructions() {
            let operand = |at: usize| {
                instruction
                    .operands
                    .get(at)
                    .map_or(&[][..], |id| &values[id.index()])
            };
            let element = |index: i64| {
                let starts = tuples.get(instruction.operands.first()?)?;
                let index = usize::try_from(index).ok()?;
                let range = *starts.get(index)?..*starts.get(index + 1)?;
                operand(0).get(range).map(<[_]>::to_vec)
            };
            let all = || {
                instruction
                    .operands
                    .iter()
                    .map(|id| values[id.index()].clone())
            };
            let mut enter = |callee, arguments: &[Leaves], loops| {
                self.computation(callee, arguments, is_in_loop || loops, depth + 1)
            };
            let mut leaves = match instruction.opcode {
                Opcode::Parameter => {
                    let number = instruction.parameter_number().unwrap_or(0) as usize;
                    arguments.get(number).cloned().unwrap_or_default()
                }
                Opcode::GetTupleElement => {
                    element(instruction.tuple_index().unwrap_or(0)).unwrap_or_default()
                }
                Opcode::Tuple => all().flatten().collect(),
                Opcode::AllGatherDone | Opcode::CollectivePermuteDone | Opcode::AsyncDone => {
                    element(1).unwrap_or_default()
                }
                Opcode::CopyDone | Opcode::RecvDone => element(0).unwrap_or_default(),
                Opcode::While => {
                    let mut carried = operand(0).to_vec();
                    for callee in [instruction.condition(), instruction.body()]
                        .into_iter()
                        .flatten()
                    {
                        let root = enter(callee, &[operand(0).to_vec()], true)?;
                        if Some(callee) == instruction.body() {
                            merge(&mut carried, root.iter());
                        }
                    }
                    carried
                }
                Opcode::Conditional => {
                    let mut chosen = vec![SmallVec::new(); instruction.shape.leaves().len()];
                    for (branch, callee) in instruction.callees().enumerate() {
                        merge(
                            &mut chosen,
                            enter(callee, &[operand(branch + 1).to_vec()], false)?.iter(),
                        );
                    }
                    chosen
                }
                Opcode::Call | Opcode::AsyncStart => {
                    let arguments: Vec<Leaves> = all().collect();
                    let root = instruction
                        .callees()
                        .next()
                        .map(|callee| enter(callee, &arguments, false));
                    let root = root.transpose()?.unwrap_or_default();
                    match instruction.opcode {
                        Opcode::AsyncStart => all().flatten().chain(root).collect(),
                        _ => root,
                    }
                }
                // What such an instruction does not define, it passes on in order.
                _ => all().flatten().collect(),
            };
            let now = self.steps.len();
            self.steps.push(Step {
                computation: id,
                instruction: instruction_id,
                is_in_loop,
            });
            if !matches!(instruction.opcode, Opcode::GetTupleElement | Opcode::Tuple) {
                let read = instruction
                    .operands
                    .iter()
                    .flat_map(|id| &values[id.index()]);
                let own = if is_control_flow(instruction) {
                    &leaves[..]
                } else {
                    &[]
                };
                read.chain(own)
                    .flatten()
                    .for_each(|&span| self.spans[span].last = now);
            }
            leaves.resize(instruction.shape.leaves().len(), SmallVec::new());
            let starts = leaf_starts(&instruction.shape);
            if !is_control_flow(instruction)
                && (instruction.opcode != Opcode::Parameter || depth == 0)
            {
                self.define(instruction, &starts, &mut leaves, now);
            }
            if instruction.shape.is_tuple() {
                tuples.insert(instruction_id, starts);
            }
            values[instruction_id.index()] = leaves;
        }
        let root = std::mem::take(&mut values[computation.root().index()]);
        self.roots.insert(id, root.clone());
        Ok(root)
    }

    fn define(
        &mut self,
        instruction: &Instruction,
        starts: &[usize],
        leaves: &mut Leaves,
        now: usize,
    ) {
        let position = |index: &[i64]| {
            instruction
                .shape
                .at(index)
                .filter(|shape| !shape.is_tuple())?;
            Some(match index {
                [] => 0,
                [first, rest @ ..] => {
                    starts[*first as usize] + instruction.shape.at(&[*first])?.leaves_before(rest)
                }
            })
        };
        for &(allocation, value) in self.assigned.get(instruction.name()).into_iter().flatten() {
            let Some(leaf) = position(&value.index).and_then(|at| leaves.get_mut(at)) else {
                continue;
            };
            *leaf = [self.spans.len()].into_iter().collect();
            self.spans.push(Span {
                allocation,
                value,
                writer: now,
                reader: now,
                first: now,
                last: now,
            });
        }
    }
}

/// Where each element of a tuple starts among its leaves, and where the last ends. A loop's state
/// may have thousands, which are too many to count again for each element that is read.
fn leaf_starts(shape: &Shape) -> Vec<usize> {
    let ends = shape.tuple_elements().iter().scan(0, |end, element| {
        *end += element.leaves().len();
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

/// Its values are those of the computations that it enters.
fn is_control_flow(instruction: &Instruction) -> bool {
    matches!(
        instruction.opcode,
        Opcode::While | Opcode::Conditional | Opcode::Call
    )
}

fn merge<'l>(leaves: &mut Leaves, others: impl Iterator<Item = &'l SmallVec<[usize; 2]>>) {
    for (leaf, other) in leaves.iter_mut().zip(others) {
        leaf.extend_from_slice(other);
        leaf.sort_unstable();
        leaf.dedup();
    }
}

/// A value that is written in place ends the one before it. What a loop carries is named after the
/// instruction in the loop that writes it, which says more than the zeros that it starts from.
fn joined_in_place<'a>(mut spans: Vec<Span<'a>>, steps: &[Step]) -> Vec<Span<'a>> {
    let slice = |span: &Span<'_>| (span.allocation, span.value.offset);
    spans.sort_by_key(|span| (slice(span), span.first, span.writer));
    let mut kept: Vec<Span<'a>> = Vec::new();
    for mut span in spans {
        match kept
            .last_mut()
            .filter(|before| slice(before) == slice(&span) && before.last >= span.first)
        {
            Some(before)
                if before.first == span.first
                    || before.last > span.first && steps[span.writer].is_in_loop =>
            {
                before.last = before.last.max(span.last);
                before.reader = before.reader.max(span.reader);
                if before.first > 0 && span.value.bytes >= before.value.bytes {
                    (before.value, before.writer) = (span.value, span.writer);
                }
            }
            Some(before) => {
                span.last = span.last.max(before.last);
                before.last = span.first - 1;
                kept.push(span);
            }
            None => kept.push(span),
        }
    }
    kept
}

/// A donated argument's memory is held for the whole run, though it may lie idle or be lent to
/// temporaries, which then cost nothing. So it counts as the argument until the result is written.
fn with_whole_donations<'a>(
    spans: Vec<Span<'a>>,
    allocations: &[Allocation],
    end: usize,
) -> Vec<Span<'a>> {
    let mut kept = Vec::new();
    let mut donations: BTreeMap<usize, Vec<Span<'a>>> = BTreeMap::new();
    for span in spans {
        let allocation = &allocations[span.allocation];
        if allocation.kind == Kind::Argument && allocation.is_donated {
            donations.entry(span.allocation).or_default().push(span);
        } else {
            kept.push(span);
        }
    }
    for spans in donations.into_values() {
        let Some(argument) = spans.iter().find(|span| span.first == 0) else {
            kept.extend(spans);
            continue;
        };
        let result = spans.iter().find(|span| span.first > 0 && span.last == end);
        kept.push(Span {
            last: result.map_or(end, |result| result.first - 1),
            ..argument.clone()
        });
        kept.extend(result.cloned());
    }
    kept
}

/// What a loop carries is dead from its last reader to its next writer, and XLA may lend its memory to
/// other values in between. So a span gives way to each later one that it overlaps, and resumes after it.
fn with_gaps(spans: Vec<Span<'_>>) -> Vec<Span<'_>> {
    let start = |span: &Span<'_>, is_resumed: bool, index: usize| {
        Reverse((span.first, is_resumed, Reverse(span.last), index))
    };
    let mut waiting: BinaryHeap<_> = (spans.iter().enumerate())
        .filter(|(_, span)| span.value.bytes > 0)
        .map(|(index, span)| start(span, false, index))
        .collect();
    // By allocation and offset: the latest span to lie there.
    let mut holders: BTreeMap<(usize, u64), (usize, Span<'_>)> = BTreeMap::new();
    let mut finished = Vec::new();
    while let Some(Reverse((first, is_resumed, _, index))) = waiting.pop() {
        let span = Span {
            first,
            ..spans[index].clone()
        };
        if first > span.last {
            continue;
        }
        let end = |span: &Span<'_>| span.value.offset.saturating_add(span.value.bytes);
        let overlapped: Vec<_> = holders
            .range((span.allocation, 0)..(span.allocation, end(&span)))
            .rev()
            .take_while(|(_, (_, holder))| end(holder) > span.value.offset)
            .map(|(&place, (_, holder))| (place, holder.last))
            .collect();
        let taken_until = overlapped.iter().map(|&(_, last)| last).max();
        if is_resumed && let Some(last) = taken_until.filter(|&last| last >= first) {
            waiting.push(start(
                &Span {
                    first: last + 1,
                    ..span
                },
                true,
                index,
            ));
            continue;
        }
        for (index, holder) in overlapped
            .iter()
            .filter_map(|(place, _)| holders.remove(place))
        {
            if holder.last > span.last {
                let first = holder.writer.max(span.last + 1);
                waiting.push(start(
                    &Span {
                        first,
                        ..holder.clone()
                    },
                    true,
                    index,
                ));
            }
            if holder.first < first {
                finished.push(Span {
                    last: holder.last.min(first - 1),
                    ..holder
                });
            }
        }
        holders.insert((span.allocation, span.value.offset), (index, span));
    }
    finished.extend(holders.into_values().map(|(_, span)| span));
    finished
}
