//! The releases of jaxlib between two.

use std::process::Stdio;

use crate::python;
use crate::support::error::{Error, Result};
use crate::support::settings;

/// Those that xlatool can drive. The user's pip is asked only for later ones.
const KNOWN: &str = "0.4.30 0.4.31 0.4.33 0.4.34 0.4.35 0.4.36 0.4.38 0.5.0 0.5.1 0.5.3 0.6.0 \
                     0.6.1 0.6.2 0.7.0 0.7.1 0.7.2 0.8.0 0.8.1 0.8.2 0.8.3 0.9.0 0.9.0.1 0.9.1 \
                     0.9.2 0.10.0 0.10.1 0.10.2 0.11.0 0.11.1 0.11.2 0.12.0 0.12.0.1 0.12.1 0.12.2";

fn numbers(release: &str) -> Option<Vec<u32>> {
    release.split('.').map(|part| part.parse().ok()).collect()
}

/// With both ends, in the order from one to the other.
pub fn between(from: &str, to: &str) -> Result<Vec<String>> {
    let read = |release| {
        numbers(release)
            .ok_or_else(|| Error::usage(format!("`{release}` is not a release such as 0.4.30")))
    };
    let (first, last) = (read(from)?, read(to)?);
    if first == last {
        return Err(Error::usage("--from and --to name the same release"));
    }
    let (oldest, newest) = ((&first).min(&last), (&first).max(&last));
    let mut all: Vec<Vec<u32>> = KNOWN.split(' ').filter_map(numbers).collect();
    if all.last() < Some(newest) {
        all.extend(published()?.split([' ', ',', '\n']).filter_map(numbers));
    }
    all.retain(|release| oldest < release && release < newest);
    all.extend([oldest.clone(), newest.clone()]);
    all.sort();
    all.dedup();
    if first > last {
        all.reverse();
    }
    Ok(all
        .iter()
        .map(|release| crate::hlo::Joined(release, ".").to_string())
        .collect())
}

/// Without this list, a release that we have not heard of would be passed over.
fn published() -> Result<String> {
    let mut pip = python::pip(&python::command());
    pip.args(["index", "versions", "jaxlib"])
        .stdin(Stdio::null());
    if !settings::get().offline
        && let Ok(listed) = pip.output()
        && listed.status.success()
    {
        return Ok(String::from_utf8_lossy(&listed.stdout).into_owned());
    }
    let newest = KNOWN.rsplit(' ').next().unwrap_or_default();
    let message = format!("cannot list the releases of jaxlib after {newest}");
    Err(Error::environment(message).with_help(format!(
        "`pip index versions jaxlib` must work for that; or end the search at {newest}"
    )))
}

#[test]
fn lists_in_either_order() {
    assert_eq!(
        between("0.10.2", "0.11.2").unwrap(),
        ["0.10.2", "0.11.0", "0.11.1", "0.11.2"]
    );
    assert_eq!(
        between("0.10.0", "0.9.1").unwrap(),
        ["0.10.0", "0.9.2", "0.9.1"]
    );
}
