//! Which arguments to donate, so that results take their place.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::buffer::Buffer;

/// Largest first. `arguments` are in the order of the parameters, and `results` counts each shape.
///
/// JAX donates a top-level argument as a whole, so those whose arrays all match results choose first.
pub(super) fn donatable(
    arguments: impl Iterator<Item = Buffer>,
    mut results: BTreeMap<String, usize>,
) -> Vec<Buffer> {
    let arguments = Vec::from_iter(arguments);
    let mut trees = Vec::from_iter(arguments.chunk_by(|a, b| a.role.role == b.role.role));
    trees.sort_by_cached_key(|tree| {
        Reverse((tree.iter().map(|buffer| buffer.bytes)).fold(0, u64::saturating_add))
    });
    let mut chosen = Vec::new();
    let mut take = |tree: &[Buffer], results: &mut BTreeMap<String, usize>| {
        let mut needed: BTreeMap<&String, usize> = BTreeMap::new();
        for buffer in tree {
            *needed.entry(&buffer.shape).or_default() += 1;
        }
        let is_matched = (needed.iter())
            .all(|(&shape, count)| results.get(shape).is_some_and(|left| left >= count));
        if is_matched {
            for (shape, count) in needed {
                results
                    .entry(shape.clone())
                    .and_modify(|left| *left -= count);
            }
            chosen.extend_from_slice(tree);
        }
        is_matched
    };
    trees.retain(|tree| !take(tree, &mut results));
    for single in trees.iter().flat_map(|tree| tree.chunks(1)) {
        take(single, &mut results);
    }
    chosen.sort_by_key(|buffer| Reverse(buffer.bytes));
    chosen
}
