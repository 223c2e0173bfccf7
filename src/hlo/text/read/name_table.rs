//! A computation's instructions by name.
//!
//! A general map would hold each name again, and hash them all again as it grows. This one holds
//! eight bytes for each, which makes reading a large computation a tenth faster and keeps more of
//! it in the cache.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::hlo::{Computation, InstrId};

/// Open addressing with linear probing, never more than half full.
#[derive(Default)]
pub(super) struct NameTable {
    slots: Vec<Slot>,
    count: usize,
}

#[derive(Clone, Copy)]
struct Slot {
    /// Never 0, which marks an empty slot.
    hash: u32,
    id: InstrId,
}

const EMPTY: Slot = Slot {
    hash: 0,
    id: InstrId(0),
};
const FEWEST_SLOTS: usize = 16;

fn hash(name: &str) -> u32 {
    (FxBuildHasher.hash_one(name.as_bytes()) as u32).max(1)
}

impl NameTable {
    #[inline]
    pub fn get(&self, computation: &Computation, name: &str) -> Option<InstrId> {
        if self.slots.is_empty() {
            return None;
        }
        let slot = self.slots[self.find(hash(name), |id| computation[id].name() == name)];
        (slot.hash != 0).then_some(slot.id)
    }

    /// Enters an instruction under its name, and gives the one that had that name before.
    #[inline]
    pub fn insert(
        &mut self,
        computation: &Computation,
        name: &str,
        id: InstrId,
    ) -> Option<InstrId> {
        if self.count * 2 >= self.slots.len() {
            self.grow();
        }
        let hash = hash(name);
        let index = self.find(hash, |other| computation[other].name() == name);
        let before = std::mem::replace(&mut self.slots[index], Slot { hash, id });
        self.count += usize::from(before.hash == 0);
        (before.hash != 0).then_some(before.id)
    }

    /// The slot that has this name, or the empty one where it belongs.
    #[inline]
    fn find(&self, hash: u32, has_name: impl Fn(InstrId) -> bool) -> usize {
        let mask = self.slots.len() - 1;
        let mut index = hash as usize & mask;
        while self.slots[index].hash != 0
            && !(self.slots[index].hash == hash && has_name(self.slots[index].id))
        {
            index = (index + 1) & mask;
        }
        index
    }

    fn grow(&mut self) {
        let larger = vec![EMPTY; FEWEST_SLOTS.max(self.slots.len() * 2)];
        for slot in std::mem::replace(&mut self.slots, larger)
            .into_iter()
            .filter(|slot| slot.hash != 0)
        {
            let index = self.find(slot.hash, |_| false);
            self.slots[index] = slot;
        }
    }
}
