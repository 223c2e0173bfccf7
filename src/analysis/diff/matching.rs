//! Decides which instruction of one computation became which of another.
//!
//! Instructions that their hashes single out are matched first. Matches then spread along
//! operands and users, asking less and less of the two, so that an edit stays where it was made.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::analysis::structure::Hashes;
use crate::hlo::{Computation, InstrId, Users};

pub(super) struct Side<'a> {
    pub computation: &'a Computation,
    pub hashes: &'a [Hashes],
    /// For each instruction, what it is on the other side.
    pub partners: Vec<Option<InstrId>>,
    users: Users,
}

/// What two neighbours of a match must share to be matched too.
#[derive(Clone, Copy, PartialEq)]
enum MatchCriterion {
    Attributes,
    Opcode,
    PlaceOnly,
}

impl<'a> Side<'a> {
    pub fn new(computation: &'a Computation, hashes: &'a [Hashes]) -> Self {
        Self {
            computation,
            hashes,
            partners: vec![None; computation.id_limit()],
            users: computation.users(),
        }
    }

    pub fn partner(&self, id: InstrId) -> Option<InstrId> {
        self.partners[id.index()]
    }

    fn free<'b>(&'b self, ids: &'b [InstrId]) -> impl DoubleEndedIterator<Item = InstrId> + 'b {
        ids.iter().copied().filter(|&id| self.partner(id).is_none())
    }

    fn key(&self, id: InstrId, likeness: MatchCriterion) -> u64 {
        match likeness {
            MatchCriterion::Attributes => self.hashes[id.index()].own,
            MatchCriterion::Opcode => self.computation[id].opcode as u64,
            MatchCriterion::PlaceOnly => 0,
        }
    }
}

struct Matcher<'a, 'b> {
    old: &'b mut Side<'a>,
    new: &'b mut Side<'a>,
    /// Matches whose neighbours have not been tried yet.
    fresh: Vec<(InstrId, InstrId)>,
}

pub(super) fn find_partners<'a>(old: &mut Side<'a>, new: &mut Side<'a>) {
    let mut matcher = Matcher {
        old,
        new,
        fresh: Vec::new(),
    };
    matcher.match_singled_out(|side, id| Some(side.hashes[id.index()].inputs));
    matcher.match_singled_out(|side, id| Some(side.hashes[id.index()].uses));
    matcher.match_singled_out(|side, id| side.computation[id].parameter_number());
    let roots = (
        matcher.old.computation.root(),
        matcher.new.computation.root(),
    );
    for likeness in [
        MatchCriterion::Attributes,
        MatchCriterion::Opcode,
        MatchCriterion::PlaceOnly,
    ] {
        matcher.try_match(roots, likeness);
        matcher.spread_from_all(likeness);
        if likeness == MatchCriterion::Attributes {
            matcher.match_singled_out(|side, id| Some(side.hashes[id.index()].own));
            matcher.spread(likeness);
        }
    }
    matcher.match_equals();
}

/// The pairs of items that are the only one with their key on each side.
fn singled_out<K: Hash + Eq>(
    old: impl Iterator<Item = (InstrId, K)>,
    new: impl Iterator<Item = (InstrId, K)>,
) -> Vec<(InstrId, InstrId)> {
    let mut seen: FxHashMap<K, (InstrId, InstrId, [u8; 2])> = FxHashMap::default();
    for (id, key) in old {
        let (.., [count, _]) = seen.entry(key).or_insert((id, id, [0, 0]));
        *count = count.saturating_add(1);
    }
    for (id, key) in new {
        if let Some((_, partner, [_, count])) = seen.get_mut(&key) {
            (*partner, *count) = (id, count.saturating_add(1));
        }
    }
    seen.into_values()
        .filter(|&(.., counts)| counts == [1, 1])
        .map(|(old, new, _)| (old, new))
        .collect()
}

impl Matcher<'_, '_> {
    fn try_match(&mut self, (old, new): (InstrId, InstrId), likeness: MatchCriterion) {
        let are_free = self.old.partner(old).is_none() && self.new.partner(new).is_none();
        if are_free && self.old.key(old, likeness) == self.new.key(new, likeness) {
            (
                self.old.partners[old.index()],
                self.new.partners[new.index()],
            ) = (Some(new), Some(old));
            self.fresh.push((old, new));
        }
    }

    fn match_singled_out<K: Hash + Eq>(&mut self, key: impl Fn(&Side<'_>, InstrId) -> Option<K>) {
        let [old, new] = [&*self.old, &*self.new].map(|side| {
            let key = &key;
            side.free(side.computation.ids())
                .filter_map(move |id| Some((id, key(side, id)?)))
        });
        for pair in singled_out(old, new) {
            self.try_match(pair, MatchCriterion::PlaceOnly);
        }
    }

    fn spread_from_all(&mut self, likeness: MatchCriterion) {
        self.fresh = self
            .old
            .computation
            .ids()
            .iter()
            .filter_map(|&id| Some((id, self.old.partner(id)?)))
            .collect();
        self.spread(likeness);
    }

    /// After each loose match, all the exact ones that follow from it come first.
    fn spread(&mut self, likeness: MatchCriterion) {
        let mut waiting = std::mem::take(&mut self.fresh);
        while let Some(pair) = waiting.pop() {
            self.match_neighbours(pair, likeness);
            while let Some(pair) = self.fresh.pop() {
                self.match_neighbours(pair, MatchCriterion::Attributes);
                waiting.extend((likeness != MatchCriterion::Attributes).then_some(pair));
            }
        }
    }

    fn match_neighbours(&mut self, (old, new): (InstrId, InstrId), likeness: MatchCriterion) {
        let before = self.old.computation;
        let after = self.new.computation;
        for pair in before[old].predecessors().zip(after[new].predecessors()) {
            self.try_match(pair, likeness);
        }
        // Users have no positions, so only their likeness can tell them apart.
        if likeness != MatchCriterion::PlaceOnly
            && self.old.free(&self.old.users[old]).next().is_some()
        {
            let [old, new] = [(&*self.old, old), (&*self.new, new)].map(|(side, id)| {
                side.free(&side.users[id])
                    .map(move |user| (user, side.key(user, likeness)))
            });
            for pair in singled_out(old, new) {
                self.try_match(pair, likeness);
            }
        }
    }

    /// Equal instructions that nothing tells apart, such as repeated dead code. Users go first and
    /// bring their operands.
    fn match_equals(&mut self) {
        let mut equals: FxHashMap<u64, Vec<InstrId>> = FxHashMap::default();
        for id in self.new.free(self.new.computation.ids()) {
            equals
                .entry(self.new.hashes[id.index()].inputs)
                .or_default()
                .push(id);
        }
        for &old in self.old.computation.ids().iter().rev() {
            let Some(candidates) = equals.get_mut(&self.old.hashes[old.index()].inputs) else {
                continue;
            };
            while self.old.partner(old).is_none()
                && let Some(new) = candidates.pop()
            {
                self.try_match((old, new), MatchCriterion::Attributes);
            }
            self.spread(MatchCriterion::Attributes);
        }
    }
}
