//! Respells what today's JAX prints for the XLA of jaxlib 0.4 and 0.5.
//!
//! Invariant: lines keep their numbers.

use super::Version;
use super::newer::Written;
use super::scan::{self, Edits};
use super::syntax::Cursor;

/// Every XLA from this version on reads ranges in locations, `chlo.square` and Shardy's rules.
const RECENT: Version = [1, 9, 0];
const TYPED_CALLS_SINCE: Version = [1, 3, 0];
const TAN_SINCE: Version = [1, 4, 0];

pub(super) fn edit(text: &str, version: Version, edits: &mut Edits) {
    if version < RECENT {
        drop_location_ranges(text, edits);
        drop_sharding_rules(text, edits);
        respell(
            text,
            "chlo.square",
            |x| format!("\"stablehlo.multiply\"({x}, {x})"),
            edits,
        );
    }
    if version < TYPED_CALLS_SINCE {
        respell_typed_calls(text, edits);
    }
    if version < TAN_SINCE {
        respell(
            text,
            "stablehlo.tan",
            |x| format!("\"chlo.tan\"({x})"),
            edits,
        );
    }
}

/// Before StableHLO had version 4, JAX wrote version 1 and `mhlo.backend_config`.
fn respell_typed_calls(text: &str, edits: &mut Edits) {
    for call in scan::custom_calls(text).unwrap_or_default() {
        let attributes = call
            .attribute("api_version")
            .zip(call.attribute("backend_config"));
        // The generic form's properties take no attribute of another dialect.
        if call.op.text.starts_with('"') {
            continue;
        }
        let Some((version, config)) = attributes else {
            continue;
        };
        if version.value.text.starts_with('4') {
            edits.replace(version.value.span(), "1 : i32");
            edits.replace(
                config.piece.span(),
                format!("mhlo.backend_config = {}", config.value.text),
            );
        }
    }
}

/// Keeps where each range starts.
fn drop_location_ranges(text: &str, edits: &mut Edits) {
    const TO: &str = " to ";
    for at in scan::find_outside_strings(text, TO) {
        let is_place = |c: char| c.is_ascii_digit() || c == ':';
        let end = text[at + TO.len()..].trim_start_matches(is_place);
        let span = at..text.len() - end.len();
        if text[..at].trim_end_matches(is_place).ends_with('"') && text[span.clone()].contains(':')
        {
            edits.delete(span);
        }
    }
}

/// JAX writes one on each call of LAPACK, sharded or not. Only Shardy reads it.
fn drop_sharding_rules(text: &str, edits: &mut Edits) {
    if text.contains("sdy.mesh") {
        return;
    }
    for at in scan::find_outside_strings(text, "#sdy.op_sharding_rule") {
        if let Some(rule) = Cursor::new(text, at)
            .term()
            .filter(|rule| !rule.contains('\n'))
        {
            edits.replace(at..at + rule.len(), "unit");
        }
    }
}

/// Replaces an op of one operand. `spell` gets the operand, and gives the new op with its operands.
fn respell(text: &str, name: &str, spell: fn(&str) -> String, edits: &mut Edits) {
    for at in scan::find_outside_strings(text, name) {
        let start = at - usize::from(text[..at].ends_with('"'));
        let op = Cursor::new(text, start)
            .item()
            .and_then(|token| Written::read(text, start, token));
        let Some(mut op) = op.filter(|op| op.name == name && op.operands.len() == 1) else {
            continue;
        };
        // CHLO writes `: type -> type`.
        let mut after = Cursor::new(text, op.span.end);
        if after.eat("->") && after.term().is_some() {
            op.span.end = after.at;
        }
        let new = spell(op.operands[0]);
        op.operand_types = vec![op.result_type; new.matches('%').count()];
        op.replace(text, &format!("{new}{}", op.tail()), edits);
    }
}
