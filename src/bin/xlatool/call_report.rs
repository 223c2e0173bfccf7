//! Shows lists of custom calls to people and to CI services.

use serde_json::json;
use xlatool::customcall::{ApiVersion, Listed, VERSIONS, version_name};
use xlatool::support::error::{Error, Result};
use xlatool::support::table::printable;

use crate::{findings, terminal};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Human,
    Json,
    /// Annotations for GitHub Actions.
    Github,
    /// SARIF 2.1.0, for code scanning.
    Sarif,
}

const RULE: &str = "custom-call-api-version";

fn version(number: i32) -> String {
    let version = VERSIONS
        .into_iter()
        .find(|version| version.number() == number);
    format!(
        "version {number} ({})",
        version_name(version.unwrap_or(ApiVersion::Unspecified))
    )
}

fn place(call: &Listed) -> String {
    let file = printable(&call.file);
    match (call.line, &call.module) {
        (Some(line), _) => format!("{file}:{line}"),
        (None, Some(module)) => format!("{file} ({module})"),
        (None, None) => file.into_owned(),
    }
}

pub fn table(calls: &[Listed]) -> String {
    let rows: Vec<_> = calls
        .iter()
        .map(|call| (place(call), call.target.escape_debug().to_string(), call))
        .collect();
    let [places, targets] = rows
        .iter()
        .fold([0, 0], |[a, b], (place, target, _)| {
            [a.max(place.len()), b.max(target.len())]
        })
        .map(|width| width.min(60));
    let line = |(place, target, call): &(String, String, &Listed)| {
        let remark = match &call.kernel {
            Some(kernel) => format!(
                ", through a trampoline to a kernel of {}",
                version(kernel.api_version)
            ),
            None if call.dropped => ", dropped by jaxlib".to_owned(),
            None if call.builtin => ", built in".to_owned(),
            None => String::new(),
        };
        format!(
            "{place:places$}  {target:targets$}  {}{remark}\n",
            version(call.api_version)
        )
    };
    rows.iter().map(line).collect()
}

/// Shows the calls that are yet to move to `to`, and the errors of files that could not be read.
pub fn show_pending(
    calls: &[Listed],
    errors: Vec<Error>,
    to: ApiVersion,
    format: Format,
) -> Result<()> {
    let message = |call: &Listed| match call.api_version == to.number() {
        true if call.dropped => format!("`{}` is gone from jaxlib", call.target.escape_debug()),
        true => format!(
            "`{}`, or its entry in the manifest, has changed since its trampoline was written",
            call.target.escape_debug()
        ),
        false => format!(
            "`{}` is at {}, not {}",
            call.target.escape_debug(),
            version(call.api_version),
            version(to.number())
        ),
    };
    let errors: Vec<Error> = errors.into_iter().flat_map(Error::into_list).collect();
    match format {
        Format::Human => terminal::print(
            calls
                .iter()
                .map(|call| format!("{}: {}\n", place(call), message(call)))
                .collect::<String>(),
        )?,
        Format::Json => terminal::print_json(&calls)?,
        Format::Github => {
            let annotation = |call: &Listed| {
                findings::annotation(
                    Some(&call.file),
                    call.line.zip(call.column),
                    Some(RULE),
                    &message(call),
                )
            };
            terminal::print(calls.iter().map(annotation).collect::<String>())?;
            return findings::show(errors, findings::Format::Github);
        }
        Format::Sarif => terminal::print_json(&sarif(calls, message, errors.is_empty()))?,
    }
    findings::show(errors, findings::Format::Human)
}

fn sarif(
    calls: &[Listed],
    message: impl Fn(&Listed) -> String,
    read_all: bool,
) -> serde_json::Value {
    let result = |call: &Listed| {
        // Code scanning refuses a result without a region, so a binary file gets its first line.
        let region =
            json!({"startLine": call.line.unwrap_or(1), "startColumn": call.column.unwrap_or(1)});
        let location = json!({"artifactLocation": {"uri": uri(&call.file)}, "region": region});
        json!({"ruleId": RULE, "level": "error", "message": {"text": message(call)}, "locations": [{"physicalLocation": location}]})
    };
    let rule = json!({
        "id": RULE,
        "shortDescription": {"text": "A custom call is not at the wanted API version"},
        "help": {"text": "Run `xlatool migrate --write --trampolines DIR` on the file."},
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "xlatool", "version": env!("CARGO_PKG_VERSION"), "rules": [rule]}},
            "invocations": [{"executionSuccessful": read_all}],
            "columnKind": "unicodeCodePoints",
            "results": calls.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    scheme.to_owned()
        + &path
            .trim_start_matches("./")
            .bytes()
            .map(encode)
            .collect::<String>()
}
