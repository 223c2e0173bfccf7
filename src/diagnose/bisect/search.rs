//! The searches of a bisection. A test says whether the check has changed, or gives `None` for a
//! candidate that cannot be judged.

use crate::support::error::Result;

type SetTest<'t, T> = &'t mut dyn FnMut(&[T]) -> Result<Option<bool>>;

/// As few of the items as change the check. `None` when no set that was tried does.
pub fn fewest<T: Clone>(items: &[T], has_changed: SetTest<'_, T>) -> Result<Option<Vec<T>>> {
    let changed = if items.is_empty() {
        Some(false)
    } else {
        has_changed(items)?
    };
    if changed == Some(false) || items.len() == 1 {
        return Ok((changed == Some(true)).then(|| items.to_vec()));
    }
    // A set that does not compile may still hold the culprit, beside a pass that is needed.
    let (first, second) = items.split_at(items.len() / 2);
    for half in [first, second] {
        if let Some(found) = fewest(half, has_changed)? {
            return Ok(Some(found));
        }
    }
    if changed.is_none() {
        return Ok(None);
    }
    // It takes some of both halves.
    let mut kept = items.to_vec();
    for at in (0..items.len()).rev() {
        let rest = [&kept[..at], &kept[at + 1..]].concat();
        if rest.len() > 1 && has_changed(&rest)? == Some(true) {
            kept = rest;
        }
    }
    Ok(Some(kept))
}

/// The check has changed at `last`, and not at 0. Gives the closest two places of which that is
/// known; those between them cannot be judged.
pub fn boundary(
    last: usize,
    has_changed: &mut dyn FnMut(usize) -> Result<Option<bool>>,
) -> Result<(usize, usize)> {
    let (mut before, mut after) = (0, last);
    let mut open: Vec<usize> = (1..last).collect();
    while !open.is_empty() {
        let place = open.remove(open.len() / 2);
        match has_changed(place)? {
            Some(true) => after = place,
            Some(false) => before = place,
            None => {}
        }
        open.retain(|&other| before < other && other < after);
    }
    Ok((before, after))
}

#[test]
fn finds_one_culprit_beside_a_needed_item_and_a_pair_that_acts_together() {
    let items: Vec<u32> = (0..20).collect();
    let mut beside_needed = |set: &[u32]| Ok((!set.contains(&12)).then(|| set.contains(&13)));
    assert_eq!(fewest(&items, &mut beside_needed).unwrap(), Some(vec![13]));
    let mut pair = |set: &[u32]| Ok(Some(set.contains(&2) && set.contains(&17)));
    assert_eq!(fewest(&items, &mut pair).unwrap(), Some(vec![2, 17]));
    assert_eq!(fewest(&items, &mut |_| Ok(Some(false))).unwrap(), None);
}

#[test]
fn a_boundary_spans_what_cannot_be_judged() {
    let mut test = |place: usize| Ok((place != 6).then_some(place >= 7));
    assert_eq!(boundary(12, &mut test).unwrap(), (5, 7));
}
