//! What changed between two modules, blind to names, order and metadata.

mod matching;

use std::collections::{BTreeSet, VecDeque};
use std::fmt::{self, Display};

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::structure::{
    Structure, attribute_hashes, callees, computation_settings, header_settings, shape_hash,
};
use crate::hlo::text::{PrintOptions, instruction_text};
use crate::hlo::{Attr, CompId, InstrId, Instruction, Literal, Module};
use crate::support::error::clip;
use matching::{Side, find_partners};

const LONGEST_LINE: usize = 400;

#[derive(Default, Serialize)]
pub struct Diff {
    pub header: Vec<Change>,
    pub computations: Vec<ComputationDiff>,
}

/// With one name, a whole computation that was removed or added.
#[derive(Serialize)]
pub struct ComputationDiff {
    pub old: Option<String>,
    pub new: Option<String>,
    pub changes: Vec<Change>,
}

/// A line that was removed, added or, with both texts, changed.
#[derive(Serialize)]
pub struct Change {
    pub old: Option<String>,
    pub new: Option<String>,
    /// For a changed instruction: `opcode`, `shape`, `operand 1`, an attribute's name.
    pub what: Vec<String>,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.header.is_empty() && self.computations.is_empty()
    }
}

pub fn diff(old: &Module, new: &Module) -> Diff {
    let structures = crate::support::parallel::map(&[old, new], |module| Structure::of(module));
    let mut differ = Differ {
        modules: [old, new],
        structures: &structures,
        pending: VecDeque::new(),
        paired: FxHashSet::default(),
    };
    let mut diff = Diff {
        header: changed_settings(header_settings(old), header_settings(new)),
        computations: Vec::new(),
    };
    differ.pair([old.entry_id(), new.entry_id()]);
    while let Some(pair) = differ.pending.pop_front() {
        let changes = differ.changes(pair);
        if !changes.is_empty() {
            let old = Some(old[pair[0]].name.clone());
            let new = Some(new[pair[1]].name.clone());
            diff.computations
                .push(ComputationDiff { old, new, changes });
        }
    }
    diff.computations
        .extend(differ.unpaired(0).map(|name| ComputationDiff {
            old: name,
            new: None,
            changes: Vec::new(),
        }));
    diff.computations
        .extend(differ.unpaired(1).map(|name| ComputationDiff {
            old: None,
            new: name,
            changes: Vec::new(),
        }));
    diff
}

fn changed_settings(old: Vec<String>, new: Vec<String>) -> Vec<Change> {
    let [old, new] = [old, new].map(BTreeSet::from_iter);
    let removed = old.difference(&new).map(|line| Change {
        old: Some(line.clone()),
        new: None,
        what: Vec::new(),
    });
    removed
        .chain(new.difference(&old).map(|line| Change {
            old: None,
            new: Some(line.clone()),
            what: Vec::new(),
        }))
        .collect()
}

/// Each array holds the old, then the new.
struct Differ<'a> {
    modules: [&'a Module; 2],
    structures: &'a [Structure],
    pending: VecDeque<[CompId; 2]>,
    paired: FxHashSet<[CompId; 2]>,
}

impl Differ<'_> {
    fn hash(&self, side: usize, id: CompId) -> u64 {
        self.structures[side].computations[id.index()]
    }

    fn pair(&mut self, pair: [CompId; 2]) {
        if self.hash(0, pair[0]) != self.hash(1, pair[1]) && self.paired.insert(pair) {
            self.pending.push_back(pair);
        }
    }

    /// The computations that have no equal in the other module, and were compared with none.
    fn unpaired(&self, side: usize) -> impl Iterator<Item = Option<String>> {
        let others = self.modules[1 - side]
            .ids()
            .iter()
            .map(|&id| self.hash(1 - side, id));
        let known: FxHashSet<_> = others
            .chain(self.paired.iter().map(|pair| self.hash(side, pair[side])))
            .collect();
        let alone = self.modules[side]
            .computations()
            .filter(move |&(id, _)| !known.contains(&self.hash(side, id)));
        alone.map(|(_, computation)| Some(computation.name.clone()))
    }

    fn changes(&mut self, pair: [CompId; 2]) -> Vec<Change> {
        let modules = self.modules;
        let structures = self.structures;
        let [mut old, mut new] = [0, 1].map(|side| {
            Side::new(
                &modules[side][pair[side]],
                &structures[side].instructions[pair[side].index()],
            )
        });
        find_partners(&mut old, &mut new);
        let mut changes = changed_settings(
            computation_settings(old.computation),
            computation_settings(new.computation),
        );
        let options = PrintOptions {
            layouts: true,
            ..PrintOptions::brief()
        };
        let line = |module, side: &Side<'_>, id| {
            let root = if id == side.computation.root() {
                "ROOT "
            } else {
                ""
            };
            Some(format!(
                "{root}{}",
                instruction_text(module, side.computation, id, &options)
            ))
        };
        // Each removed instruction shows before the first survivor that came after it.
        let mut removed = old
            .computation
            .ids()
            .iter()
            .copied()
            .filter(|&id| old.partner(id).is_none())
            .peekable();
        for id in new
            .computation
            .ids()
            .iter()
            .copied()
            .map(Some)
            .chain([None])
        {
            let partner = id.and_then(|id| new.partner(id));
            while let Some(gone) = removed
                .next_if(|&gone| id.is_none() || partner.is_some_and(|partner| gone < partner))
            {
                changes.push(Change {
                    old: line(modules[0], &old, gone),
                    new: None,
                    what: Vec::new(),
                });
            }
            match (partner, id) {
                (Some(before), Some(after)) => {
                    callees(&old.computation[before])
                        .zip(callees(&new.computation[after]))
                        .for_each(|pair| self.pair(pair.into()));
                    let what = differences(&old, before, &new, after);
                    if !what.is_empty() {
                        changes.push(Change {
                            old: line(modules[0], &old, before),
                            new: line(modules[1], &new, after),
                            what,
                        });
                    }
                }
                (None, Some(added)) => changes.push(Change {
                    old: None,
                    new: line(modules[1], &new, added),
                    what: Vec::new(),
                }),
                _ => {}
            }
        }
        changes
    }
}

fn differences(old: &Side<'_>, old_id: InstrId, new: &Side<'_>, new_id: InstrId) -> Vec<String> {
    let before = &old.computation[old_id];
    let after = &new.computation[new_id];
    let mut what = Vec::new();
    if old.hashes[old_id.index()].own != new.hashes[new_id.index()].own {
        what.extend((before.opcode != after.opcode).then(|| "opcode".to_owned()));
        if shape_hash(&before.shape) != shape_hash(&after.shape) {
            what.push(
                if before.shape.to_string() == after.shape.to_string() {
                    "layout"
                } else {
                    "shape"
                }
                .to_owned(),
            );
        }
        let [was, is] = [(old, before), (new, after)]
            .map(|(side, each)| BTreeSet::from_iter(attribute_hashes(side.computation, each)));
        let changed: BTreeSet<_> = was
            .symmetric_difference(&is)
            .map(|&(attr, _)| attr)
            .collect();
        what.extend(
            changed
                .into_iter()
                .map(|attr| describe(attr, before, after)),
        );
    }
    if before.operands.len() == after.operands.len() {
        let pairs = before.operands.iter().zip(&after.operands).enumerate();
        what.extend(
            pairs
                .filter(|&(_, (&was, &is))| old.partner(was) != Some(is))
                .map(|(index, _)| format!("operand {index}")),
        );
    } else {
        what.push("number of operands".to_owned());
    }
    let waited: BTreeSet<_> = before
        .control_predecessors()
        .iter()
        .map(|&id| old.partner(id))
        .collect();
    if waited
        != after
            .control_predecessors()
            .iter()
            .copied()
            .map(Some)
            .collect()
    {
        what.push(Attr::ControlPredecessors.name().to_owned());
    }
    // A root that moved to a new instruction shows there.
    let was_root = old_id == old.computation.root();
    let is_root = new_id == new.computation.root();
    what.extend((is_root && !was_root).then(|| "root".to_owned()));
    what
}

fn describe(attr: Attr, before: &Instruction, after: &Instruction) -> String {
    let elements = |was: &Literal, is: &Literal| {
        let width = Some(was.shape().element_type().byte_width())
            .filter(|&width| width > 0 && was.shape().compatible(is.shape()))?;
        let mut differing = was
            .bytes()?
            .chunks(width)
            .zip(is.bytes()?.chunks(width))
            .enumerate()
            .filter(|(_, (a, b))| a != b);
        let first = differing.next()?.0;
        let total = Some(was.shape().element_count()).filter(|&total| total > 1)?;
        Some(format!(
            "literal ({} of {total} elements, first at index {first})",
            differing.count() + 1
        ))
    };
    let literals = match attr {
        Attr::Literal => before.literal().zip(after.literal()),
        _ => None,
    };
    literals
        .and_then(|(was, is)| elements(was, is))
        .unwrap_or_else(|| attr.name().to_owned())
}

impl Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (sign, line) in [('-', &self.old), ('+', &self.new)] {
            line.iter()
                .try_for_each(|line| writeln!(out, "{sign} {}", clip(line, LONGEST_LINE)))?;
        }
        if self.what.is_empty() {
            Ok(())
        } else {
            writeln!(
                out,
                "    changed: {}",
                clip(&self.what.join(", "), LONGEST_LINE)
            )
        }
    }
}

impl Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.header.is_empty() {
            writeln!(out, "@@ module")?;
            self.header.iter().try_for_each(|change| change.fmt(out))?;
        }
        for computation in &self.computations {
            match (computation.old.as_deref(), computation.new.as_deref()) {
                (Some(old), Some(new)) if old == new => writeln!(out, "@@ {old}")?,
                (Some(old), Some(new)) => writeln!(out, "@@ {old} -> {new}")?,
                (Some(old), None) => writeln!(out, "@@ {old} (removed)")?,
                (None, new) => writeln!(out, "@@ {} (added)", new.unwrap_or_default())?,
            }
            computation
                .changes
                .iter()
                .try_for_each(|change| change.fmt(out))?;
        }
        Ok(())
    }
}
