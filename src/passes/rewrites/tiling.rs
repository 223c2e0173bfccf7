//! Runs the ops around a large intermediate array in a loop over tiles, so that it stays in the
//! CPU's cache. Attention's scores and a matrix of distances are such arrays.
//!
//! Assumes nothing: only axes along which every op is independent are cut.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Sites;
use super::axes::{extent, resized, through};
use super::loops::add_counted_loop;
use super::sites::{at_line_of, each_computation};
use crate::hlo::{Computation, InstrId, Instruction, Module, Opcode, Shape, Users};
use crate::passes::pattern::Node;
use crate::support::settings::Size;

/// Each takes a pass over the computation.
const MOST_REGIONS: usize = 200;
/// Fewer rows make a slow product.
const FEWEST_ROWS: i64 = 32;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    let tile_bytes = u64::from(sites.setting) << 10;
    each_computation(module, |module, within, computation| {
        let mut seen = FxHashSet::default();
        let mut changed = false;
        for _ in 0..MOST_REGIONS {
            let graph = Graph::of(computation);
            let seeds = graph
                .order
                .iter()
                .copied()
                .filter(|&id| graph.can_seed(id) && !seen.contains(&id));
            let Some(seed) = seeds
                .max_by_key(|&id| graph.bytes(id))
                .filter(|&id| graph.bytes(id) >= 4 * tile_bytes)
            else {
                break;
            };
            let region = graph.region_around(seed);
            seen.extend(region.large.iter().copied());
            let (cuts, bytes) = (graph.cuts(&region, seed, tile_bytes), graph.bytes(seed));
            let saved = sites.processor.moving(2.0 * bytes as f64);
            if cuts.is_empty() || saved < sites.least_seconds(within) {
                continue;
            }
            let named = region
                .members
                .iter()
                .copied()
                .find(|&id| computation[id].opcode == Opcode::Dot);
            let message = format!("An intermediate array of {} leaves the cache", Size(bytes));
            let advice = "compute it in parts, as in `jax.lax.map(f, xs, batch_size=...)` over \
                          the batch, the heads or the rows";
            sites.note(
                within,
                &computation[named.unwrap_or(seed)],
                saved,
                message,
                advice,
            );
            at_line_of(computation, seed, |out| write(module, out, &region, &cuts));
            super::prepare::drop_unused(computation);
            changed = true;
        }
        changed
    })
}

struct Graph<'c> {
    computation: &'c Computation,
    order: Vec<InstrId>,
    users: Users,
    /// A broadcast, an iota, or an elementwise op on those alone, such as a mask.
    is_generated: Vec<bool>,
}

/// The instructions that go into one loop.
struct Region {
    large: FxHashSet<InstrId>,
    /// Each after its operands.
    members: Vec<InstrId>,
    inputs: Vec<InstrId>,
    outputs: Vec<InstrId>,
}

/// One axis of the tiles.
struct Cut {
    /// The axis of each member that has it.
    axes: FxHashMap<InstrId, usize>,
    length: i64,
    tile: i64,
}

impl Cut {
    fn count(&self) -> i64 {
        (self.length + self.tile - 1) / self.tile
    }
}

impl<'c> Graph<'c> {
    fn of(computation: &'c Computation) -> Self {
        let (order, mut is_generated) = (
            computation.post_order(),
            vec![false; computation.id_limit()],
        );
        for &id in &order {
            let node = Node::new(computation, id);
            let is_derived = node.operands.iter().all(|each| is_generated[each.index()]);
            is_generated[id.index()] = match node.opcode {
                _ if !node.is_bare() => false,
                Opcode::Broadcast | Opcode::Iota => true,
                Opcode::Constant => node.shape.is_scalar(),
                Opcode::Reshape | Opcode::Transpose => is_derived,
                // Differences of two broadcasts are real work.
                opcode => {
                    opcode.is_elementwise()
                        && is_derived
                        && !node.shape.element_type().real_part().is_float()
                }
            };
        }
        Self {
            computation,
            order,
            users: computation.users(),
            is_generated,
        }
    }

    fn node(&self, id: InstrId) -> Node<'c> {
        Node::new(self.computation, id)
    }

    fn bytes(&self, id: InstrId) -> u64 {
        self.computation[id].shape.byte_size()
    }

    fn can_cut(&self, id: InstrId) -> bool {
        (0..extent(self.node(id)).len()).any(|axis| through(self.node(id), axis).is_some())
    }

    fn can_seed(&self, id: InstrId) -> bool {
        let is_moved = matches!(
            self.computation[id].opcode,
            Opcode::Transpose | Opcode::Reshape
        );
        !self.is_generated[id.index()] && !is_moved && self.can_cut(id)
    }

    /// The connected arrays that are about as large as `seed`, their users, and all that lies between.
    fn region_around(&self, seed: InstrId) -> Region {
        let count = |id: InstrId| extent(self.node(id)).iter().product::<i64>();
        let is_large = |id: InstrId| 2 * count(id) >= count(seed) && self.can_cut(id);
        let (mut large, mut pending) = (FxHashSet::from_iter([seed]), vec![seed]);
        while let Some(id) = pending.pop() {
            for &near in self.computation[id].operands.iter().chain(&self.users[id]) {
                if is_large(near) && !self.is_generated[near.index()] && large.insert(near) {
                    pending.push(near);
                }
            }
        }
        let mut is_member = vec![false; self.computation.id_limit()];
        for &id in large
            .iter()
            .flat_map(|id| std::iter::once(id).chain(&self.users[*id]))
        {
            is_member[id.index()] = true;
            // The loop's results are arrays.
            if self.computation[id].shape.is_tuple() {
                self.users[id]
                    .iter()
                    .for_each(|user| is_member[user.index()] = true);
            }
        }
        let (mut is_after, mut is_before) = (is_member.clone(), is_member.clone());
        for &id in &self.order {
            is_after[id.index()] |= self.computation[id]
                .operands
                .iter()
                .any(|each| is_after[each.index()]);
        }
        for &id in self.order.iter().rev() {
            is_before[id.index()] |= self.users[id].iter().any(|each| is_before[each.index()]);
        }
        let is_inner = |id: InstrId| is_after[id.index()] && is_before[id.index()];
        // Generated arrays are made again in the loop.
        for &id in self.order.iter().rev() {
            let is_read = self.users[id].iter().any(|user| is_member[user.index()]);
            is_member[id.index()] = is_inner(id) || is_read && self.is_generated[id.index()];
        }
        let members: Vec<InstrId> = self
            .order
            .iter()
            .copied()
            .filter(|id| is_member[id.index()])
            .collect();
        let leaves = |&id: &InstrId| {
            let is_used = self.users[id].iter().any(|&user| !is_inner(user));
            is_inner(id) && (is_used || id == self.computation.root())
        };
        let is_input = |&id: &InstrId| {
            !is_member[id.index()] && self.users[id].iter().any(|user| is_member[user.index()])
        };
        Region {
            large,
            inputs: self.order.iter().copied().filter(is_input).collect(),
            outputs: members.iter().copied().filter(leaves).collect(),
            members,
        }
    }

    /// Follows one of the seed's axes through the region.
    fn follow(
        &self,
        region: &Region,
        seed: InstrId,
        axis: usize,
    ) -> Option<FxHashMap<InstrId, usize>> {
        let members: FxHashSet<InstrId> = region.members.iter().copied().collect();
        let (mut axes, mut pending) = (FxHashMap::from_iter([(seed, axis)]), vec![seed]);
        // Generated arrays are cut as each user needs them, so they pass nothing on.
        let is_computed = |id: &InstrId| members.contains(id) && !self.is_free(region, *id);
        while let Some(id) = pending.pop() {
            let (node, axis) = (self.node(id), axes[&id]);
            let mut next = Vec::new();
            for (operand, source) in node.operands.iter().zip(through(node, axis)?) {
                if is_computed(operand) {
                    next.push((*operand, source?));
                }
            }
            for &user in self.users[id].iter().filter(|user| is_computed(user)) {
                let node = self.node(user);
                let at = node.operands.iter().position(|&each| each == id)?;
                let follows =
                    |&own: &usize| through(node, own).is_some_and(|from| from[at] == Some(axis));
                next.push((user, (0..extent(node).len()).find(follows)?));
            }
            for (near, own) in next {
                match axes.insert(near, own) {
                    None => pending.push(near),
                    Some(earlier) if earlier != own => return None,
                    Some(_) => {}
                }
            }
        }
        region
            .members
            .iter()
            .all(|id| !is_computed(id) || axes.contains_key(id))
            .then_some(axes)
    }

    /// A generated array that depends on nothing that the loop computes.
    fn is_free(&self, region: &Region, id: InstrId) -> bool {
        let is_outside =
            |each: &InstrId| region.inputs.contains(each) || self.is_free(region, *each);
        self.is_generated[id.index()] && self.computation[id].operands.iter().all(is_outside)
    }

    /// Empty if the region gains nothing from tiles.
    fn cuts(&self, region: &Region, seed: InstrId, tile_bytes: u64) -> Vec<Cut> {
        let edge: u64 = region
            .inputs
            .iter()
            .chain(&region.outputs)
            .map(|&id| self.bytes(id))
            .sum();
        let is_stored = |&id: &InstrId| {
            matches!(
                self.computation[id].opcode,
                Opcode::Dot | Opcode::Convolution | Opcode::Reduce
            )
        };
        let is_array = |&id: &InstrId| self.computation[id].shape.is_array();
        if edge > self.bytes(seed) * 3 / 2
            || !region.members.iter().any(is_stored)
            || !region.outputs.iter().all(is_array)
        {
            return Vec::new();
        }
        // An operand of a product that lacks the axis is read again for each tile.
        let reread = |axes: &FxHashMap<InstrId, usize>| -> u64 {
            let products = axes.iter().filter(|(id, _)| is_stored(id));
            let sources = products.flat_map(|(&id, &axis)| {
                self.computation[id]
                    .operands
                    .iter()
                    .zip(through(self.node(id), axis).unwrap_or_default())
            });
            sources
                .filter(|&(&id, source)| {
                    source.is_none() && !self.computation[id].shape.is_scalar()
                })
                .map(|(&id, _)| self.bytes(id))
                .sum()
        };
        let sizes = extent(self.node(seed));
        let choice = |axis: usize| {
            if sizes[axis] <= 1 {
                return None;
            }
            let axes = self.follow(region, seed, axis)?;
            Some((reread(&axes), axis, axes))
        };
        let mut choices: Vec<_> = (0..sizes.len()).filter_map(choice).collect();
        choices.sort_by_key(|&(reread, axis, _)| (reread, axis));
        let (mut bytes, mut cuts) = (self.bytes(seed), Vec::new());
        for (reread, axis, axes) in choices {
            let length = sizes[axis];
            let fewest = if reread > 0 || axis + 1 == sizes.len() {
                FEWEST_ROWS
            } else {
                1
            };
            let most = ((tile_bytes * length as u64 / bytes) as i64).max(fewest);
            if most >= length {
                continue;
            }
            let count = (length + most - 1) / most;
            let tile = (length + count - 1) / count;
            bytes = bytes / length as u64 * tile as u64;
            cuts.push(Cut { axes, length, tile });
        }
        cuts
    }
}

/// Builds the body of the loop over tiles.
struct Tile<'a> {
    outer: &'a Computation,
    body: &'a mut Computation,
    cuts: &'a [Cut],
    /// Where this tile starts along each cut.
    starts: Vec<InstrId>,
    inputs: FxHashMap<InstrId, InstrId>,
    /// By a value and its axis for each cut.
    parts: FxHashMap<(InstrId, Vec<Option<usize>>), InstrId>,
}

impl Tile<'_> {
    fn own_axes(&self, id: InstrId) -> Vec<Option<usize>> {
        self.cuts
            .iter()
            .map(|cut| cut.axes.get(&id).copied())
            .collect()
    }

    fn starts(&self, axes: &[Option<usize>]) -> Vec<(usize, InstrId)> {
        axes.iter()
            .zip(&self.starts)
            .filter_map(|(&axis, &start)| Some((axis?, start)))
            .collect()
    }

    /// This tile of a value.
    fn part(&mut self, id: InstrId, axes: Vec<Option<usize>>) -> InstrId {
        if let Some(&known) = self.parts.get(&(id, axes.clone())) {
            return known;
        }
        let node = Node::new(self.outer, id);
        let mut sizes = extent(node).to_vec();
        for (axis, cut) in axes.iter().zip(self.cuts) {
            axis.iter().for_each(|&axis| sizes[axis] = cut.tile);
        }
        let sources: Option<Vec<Vec<Option<usize>>>> = axes
            .iter()
            .map(|axis| {
                axis.map_or(Some(vec![None; node.operands.len()]), |axis| {
                    through(node, axis)
                })
            })
            .collect();
        let starts = self.starts(&axes);
        let part = match (self.inputs.get(&id).copied(), sources) {
            (Some(whole), _) if starts.is_empty() => whole,
            (Some(whole), _) => self.body.read_at(whole, &starts, &sizes),
            (None, Some(sources)) => {
                let operand = |(at, &operand): (usize, &InstrId)| {
                    self.part(operand, sources.iter().map(|source| source[at]).collect())
                };
                let operands: Vec<InstrId> =
                    node.operands.iter().enumerate().map(operand).collect();
                self.body.add(resized(node, &operands, &sizes))
            }
            // A generated array that cannot be cut, such as an iota along the axis.
            (None, None) => {
                let whole = self.part(id, vec![None; axes.len()]);
                self.body.read_at(whole, &starts, &sizes)
            }
        };
        self.parts.insert((id, axes), part);
        part
    }
}

fn write(module: &mut Module, outer: &mut Computation, region: &Region, cuts: &[Cut]) {
    let before = outer.clone();
    let empty =
        |&id: &InstrId| outer.add_filled(&Shape::array(before.element(id), before.sizes(id)), 0.0);
    let state: Vec<InstrId> = region
        .outputs
        .iter()
        .map(empty)
        .chain(region.inputs.iter().copied())
        .collect();
    let trips = cuts.iter().map(Cut::count).product();
    let results = add_counted_loop(module, outer, (trips, &state), |body, mut number, state| {
        let mut starts = Vec::new();
        for cut in cuts.iter().rev() {
            let at = body.with_number(Opcode::Remainder, number, cut.count());
            number = body.with_number(Opcode::Divide, number, cut.count());
            // XLA clamps the start, so a last tile that would not fit overlaps the one before.
            starts.insert(0, body.with_number(Opcode::Multiply, at, cut.tile));
        }
        let inputs = region
            .inputs
            .iter()
            .copied()
            .zip(state[region.outputs.len()..].iter().copied())
            .collect();
        let mut tile = Tile {
            outer: &before,
            body,
            cuts,
            starts,
            inputs,
            parts: FxHashMap::default(),
        };
        for &id in region
            .members
            .iter()
            .filter(|id| cuts[0].axes.contains_key(id))
        {
            tile.part(id, tile.own_axes(id));
        }
        let mut next = state.to_vec();
        for (all, &id) in next.iter_mut().zip(&region.outputs) {
            let axes = tile.own_axes(id);
            let (starts, part) = (tile.starts(&axes), tile.part(id, axes));
            *all = tile.body.written_at(*all, &starts, part);
        }
        next
    });
    for (&id, result) in region.outputs.iter().zip(results) {
        outer[id] = Instruction::new(Opcode::Reshape, before[id].shape.clone(), [result])
            .named(before[id].name());
    }
    outer.restore_order();
}
