//! Steers StableHLO text around the faults with which jaxlib folds constants as it converts.
//!
//! Invariant: lines keep their numbers.

use rustc_hash::FxHashSet;

use super::newer::Written;
use super::scan::{self, Edits};
use super::syntax::{self, Cursor};

const TOTAL_ORDER: &str = "TOTALORDER";

/// `None` for a module that would meet no fault.
pub fn avoid_folding_faults(text: &str) -> Option<String> {
    let mut edits = Edits::default();
    add_booleans_by_or(text, &mut edits);
    if text.contains(TOTAL_ORDER) {
        keep_total_orders(text, &mut edits);
    }
    (!edits.is_empty()).then(|| edits.apply(text))
}

/// Folding wraps `true + true` to false.
fn add_booleans_by_or(text: &str, edits: &mut Edits) {
    const ADD: &str = "stablehlo.add";
    if !text.contains("i1>") {
        return;
    }
    let aliases = scan::Aliases::new(text);
    for at in scan::find_outside_strings(text, ADD) {
        let start = at - usize::from(text[..at].ends_with('"'));
        let op = Cursor::new(text, start)
            .item()
            .and_then(|name| Written::read(text, start, name));
        let is_of_booleans = op.is_some_and(|op| {
            let result = aliases
                .resolve(scan::Piece {
                    text: op.result_type,
                    start,
                })
                .text;
            op.name == ADD
                && op.operands.len() == 2
                && (result.ends_with("xi1>") || result.ends_with("<i1>"))
        });
        if is_of_booleans {
            edits.replace(at..at + ADD.len(), "stablehlo.or");
        }
    }
}

/// Folding compares constants in the usual order, and stops at a barrier. Every sort has such a
/// comparison, but of its arguments, and stays as it is.
fn keep_total_orders(text: &str, edits: &mut Edits) {
    let mut foldable: FxHashSet<&str> = FxHashSet::default();
    for (at, name) in syntax::tokens(text).filter(|(_, token)| token.starts_with('%')) {
        let mut cursor = Cursor::new(text, at + name.len());
        let Some(token) = cursor.expect("=").and_then(|()| cursor.item()) else {
            continue;
        };
        let op_start = cursor.at - token.len();
        let operands: Vec<&str> = syntax::tokens(&text[cursor.at..])
            .map(|(_, token)| token)
            .take_while(|&token| ![":", "{", "="].contains(&token))
            .filter(|token| token.starts_with('%'))
            .collect();
        let mut known = operands.iter().map(|operand| foldable.contains(operand));
        let is_foldable = match token.trim_matches('"') {
            // One operand may be picked out again.
            "stablehlo.tuple" | "stablehlo.concatenate" => known.any(|is_known| is_known),
            "stablehlo.select" => known.next() == Some(true),
            _ => known.all(|is_known| is_known),
        };
        if !is_foldable {
            foldable.remove(name);
            continue;
        }
        foldable.insert(name);
        if token.trim_matches('"') == "stablehlo.compare"
            && let Some(op) = Written::read(text, op_start, token)
            && text[op.span.clone()].contains(TOTAL_ORDER)
            && let (Some(left), Some(of_type)) = (op.operands.first(), op.operand_types.first())
        {
            let hidden = format!("%xlatool.opaque{at}");
            edits.insert(
                at,
                format!("{hidden} = stablehlo.optimization_barrier {left} : {of_type} "),
            );
            let start = left.as_ptr().addr() - text.as_ptr().addr();
            edits.replace(start..start + left.len(), hidden);
        }
    }
}
