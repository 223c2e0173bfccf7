//! Which of a capture's modules is meant when several match.

use std::cmp::Reverse;

use super::DumpedModule;
use crate::formats::capture::Record;
use crate::support::error::Result;
use crate::worker;

/// Gives them all back where none stands out, and for a dump.
pub(super) fn in_capture(
    mut modules: Vec<DumpedModule>,
    prefers_largest: bool,
) -> Result<Vec<DumpedModule>> {
    let records = modules.iter().map(DumpedModule::record);
    let records: Option<Vec<Record>> = records.collect::<Result<_>>()?;
    let Some(records @ [_, _, ..]) = records.as_deref() else {
        return Ok(modules);
    };
    let chosen = match if prefers_largest {
        largest(records)
    } else {
        first_fault(records)
    } {
        Some(chosen) => Some(chosen),
        None => most_called(records)?,
    };
    let Some((index, reason)) = chosen else {
        return Ok(modules);
    };
    let stem = &records[index].stem;
    worker::note(format!(
        "note: taking {stem}, {reason}; --module NUMBER takes another"
    ));
    Ok(vec![modules.swap_remove(index)])
}

fn largest(records: &[Record]) -> Option<(usize, String)> {
    let peaks = (0..)
        .zip(records)
        .filter_map(|(index, record)| Some((record.peak_bytes?, index)));
    let (_, index) = peaks.max()?;
    Some((
        index,
        format!("which has the highest peak of {} modules", records.len()),
    ))
}

/// Of the calls that `--on-nan` kept, the first NaN, else the first infinity.
fn first_fault(records: &[Record]) -> Option<(usize, String)> {
    let faults = records.iter().enumerate().filter_map(|(index, record)| {
        let call = record.call.as_ref()?;
        Some((call.made?, call.started, index))
    });
    let (made, _, index) = faults.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
    Some((index, format!("the first to make {made}")))
}

/// Only among the modules of one function.
fn most_called(records: &[Record]) -> Result<Option<(usize, String)>> {
    let name = records[0].function();
    if records.iter().any(|record| record.function() != name) {
        return Ok(None);
    }
    let calls = records
        .iter()
        .map(Record::calls)
        .collect::<Result<Vec<_>>>()?;
    let index = (0..calls.len()).min_by_key(|&index| Reverse(calls[index]));
    let reason = format!("the most called of the {} modules of {name}", records.len());
    Ok(index.map(|index| (index, reason)))
}
