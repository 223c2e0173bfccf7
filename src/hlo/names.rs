//! Makes names legal and unique, as the formats demand.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{ElementType, InstrId, Module};

/// `name` with all that XLA's reader would refuse replaced.
pub(super) fn legal(name: &str) -> Cow<'_, str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    let is_type = ElementType::from_name(name).is_some() && !matches!(name, "tuple" | "buffer");
    let is_reserved = |name: &str| name.starts_with("__") && !name.starts_with("__xla_");
    if starts_well && !is_type && !is_reserved(name) && name.bytes().all(allowed) {
        return Cow::Borrowed(name);
    }
    let mut name: String = name
        .bytes()
        .map(|byte| if allowed(byte) { char::from(byte) } else { '_' })
        .collect();
    if !starts_well {
        name.insert(0, '_');
    }
    if is_reserved(&name) {
        name.replace_range(..1, "a");
    }
    Cow::Owned(if is_type { name + "_" } else { name })
}

/// The length of the part before a number such as `.12`, and that number.
fn split_number(name: &str) -> Option<(usize, i64)> {
    let dot = name.bytes().rposition(|byte| byte == b'.')?;
    Some((dot, name[dot + 1..].parse().ok()?))
}

/// Whether the names are surely legal and distinct, even to [`Uniquer`]. That is the rule, and
/// sorting hashes shows it much faster than a set of the names could.
pub(super) fn are_in_order<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let hash = |name: &str| {
        let (length, number) = split_number(name).unwrap_or((name.len(), 0));
        matches!(legal(name), Cow::Borrowed(_))
            .then(|| FxBuildHasher.hash_one((&name[..length], number)))
    };
    names
        .map(hash)
        .collect::<Option<Vec<_>>>()
        .is_some_and(|mut hashes| {
            hashes.sort_unstable();
            hashes.is_sorted_by(|a, b| a < b)
        })
}

/// New names for those that are illegal or repeat an earlier one. No other name changes.
pub(super) fn mend<'a, Id: std::hash::Hash + Eq>(
    names: impl ExactSizeIterator<Item = (Id, &'a str)> + Clone,
) -> FxHashMap<Id, String> {
    if are_in_order(names.clone().map(|(_, name)| name)) {
        return FxHashMap::default();
    }
    let mut taken: FxHashSet<Cow<'a, str>> =
        FxHashSet::with_capacity_and_hasher(names.len(), Default::default());
    let broken: Vec<_> = names
        .filter(|&(_, name)| legal(name) != name || !taken.insert(name.into()))
        .collect();
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    let mut renamed = FxHashMap::default();
    for (id, name) in broken {
        let base = legal(name);
        let count = counts.entry(name).or_default();
        let mut fresh = base.to_string();
        while !taken.insert(fresh.clone().into()) {
            *count += 1;
            fresh = format!("{base}.{count}");
        }
        renamed.insert(id, fresh);
    }
    renamed
}

/// Hands out names as XLA does when it reads text, where `x` and `x.0` clash and a clash takes the
/// lowest free number.
#[derive(Default)]
pub(super) struct Uniquer<'a> {
    taken: FxHashSet<(Cow<'a, str>, i64)>,
    lowest_free: FxHashMap<Cow<'a, str>, i64>,
}

impl<'a> Uniquer<'a> {
    /// `None` when the name can stay.
    pub fn rename(&mut self, name: &'a str) -> Option<String> {
        let legal = legal(name);
        let numbered = split_number(&legal);
        let (length, number) = numbered.unwrap_or((legal.len(), 0));
        let root = match &legal {
            Cow::Borrowed(legal) => Cow::Borrowed(&legal[..length]),
            Cow::Owned(legal) => Cow::Owned(legal[..length].to_owned()),
        };
        if self.taken.insert((root.clone(), number)) {
            return if let Cow::Owned(changed) = legal {
                Some(changed)
            } else {
                None
            };
        }
        let free = self.lowest_free.entry(root.clone()).or_default();
        while !self.taken.insert((root.clone(), *free)) {
            *free += 1;
        }
        Some(if *free == 0 && numbered.is_none() {
            root.into_owned()
        } else {
            format!("{root}.{free}")
        })
    }
}

impl Module {
    /// Gives every computation and instruction the name that it would have in printed text.
    pub fn mend_names(&mut self) {
        for (id, name) in mend(
            self.computations()
                .map(|(id, computation)| (id, computation.name.as_str())),
        ) {
            self[id].name = name;
        }
        for computation in self.computations_mut() {
            let renamed: FxHashMap<InstrId, _> = mend(
                computation
                    .instructions()
                    .map(|(id, each)| (id, each.name())),
            );
            renamed
                .into_iter()
                .for_each(|(id, name)| computation[id].set_name(&name));
        }
    }
}
