//! Moves custom calls to another API version, as `xlatool migrate` does without a manifest.

use super::catalog::Action;
use crate::customcall::{VERSIONS, migrate_module, parse_version, version_name};
use crate::hlo::ApiVersion;
use crate::support::error::{Error, Result};

pub(super) fn action(argument: Option<&str>) -> Result<Action> {
    let parse = |name: &str| {
        let known = VERSIONS.map(version_name).join(", ");
        parse_version(name)
            .ok_or_else(|| Error::usage(format!("expected one of {known}, found `{name}`")))
    };
    let to = argument.map_or(Ok(ApiVersion::TypedFfi), parse)?;
    Ok(Box::new(move |module, _| migrate_module(module, to)))
}
