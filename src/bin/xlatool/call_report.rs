//! Shows lists of custom calls to people and to CI services.

use std::collections::BTreeSet;

use serde_json::json;
use xlatool::customcall::sources::{Finding, Rule};
use xlatool::customcall::{ApiVersion, Listed, VERSIONS, version_name};
use xlatool::support::error::{Error, Result};
use xlatool::support::table::printable;

use crate::findings::Located;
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

/// A finding with its place and its replacement.
pub fn describe(finding: &Finding) -> String {
    let entry = Entry::of_finding(finding);
    format!("{}: {}", entry.place, printable(&entry.message))
}

pub fn json(calls: &[Listed], findings: &[Finding]) -> Vec<serde_json::Value> {
    let calls = calls.iter().map(|call| json!(call));
    calls
        .chain(findings.iter().map(|finding| json!(finding)))
        .collect()
}

pub fn dropped(calls: &[Listed]) -> BTreeSet<&str> {
    let dropped = calls.iter().filter(|call| call.dropped);
    dropped.map(|call| &*call.target).collect()
}

pub fn point_to_upgrade(dropped: BTreeSet<&str>) {
    if !dropped.is_empty() {
        let names = Vec::from_iter(dropped).join(", ");
        terminal::note(format!(
            "note: jaxlib has dropped {names}; with --upgrade, no old kernel is needed"
        ));
    }
}

/// Says which command moves each kind of call.
pub fn advise(calls: &[Listed], findings: &[Finding]) {
    let dropped = calls.iter().filter(|call| call.dropped).count();
    let kinds = [
        (
            calls.len() - dropped,
            "call",
            "to migrate: use --write, with --trampolines DIR",
        ),
        (
            dropped,
            "call",
            "to migrate, of kernels that jaxlib has dropped: use --write --upgrade",
        ),
        (
            findings.len(),
            "place",
            "in source to port: use `xlatool port DIR --test COMMAND`",
        ),
    ];
    for (number, thing, advice) in kinds.into_iter().filter(|kind| kind.0 > 0) {
        terminal::note(format!("{} {advice}", terminal::count(number, thing)));
    }
}

/// A call or a finding, as every format shows it.
struct Entry<'e> {
    file: &'e str,
    /// A line and a column.
    position: Option<(usize, usize)>,
    place: String,
    rule: &'static str,
    message: String,
}

impl<'e> Entry<'e> {
    fn of_call(call: &'e Listed, to: ApiVersion) -> Self {
        let target = call.target.escape_debug();
        let problem = match call.api_version == to.number() {
            true if call.dropped => format!("`{target}` is gone from jaxlib"),
            true => format!(
                "`{target}`, or its entry in the manifest, has changed since its trampoline was \
                 written"
            ),
            false => format!(
                "`{target}` is at {}, not {}",
                version(call.api_version),
                version(to.number())
            ),
        };
        let advice = if call.dropped { ": use --upgrade" } else { "" };
        Self {
            file: &call.file,
            position: call.line.zip(call.column),
            place: place(call),
            rule: RULE,
            message: problem + advice,
        }
    }

    fn of_finding(finding: &'e Finding) -> Self {
        Self {
            file: &finding.file,
            position: Some((finding.line, finding.column)),
            place: format!("{}:{}", printable(&finding.file), finding.line),
            rule: finding.rule.into(),
            message: format!("{}: {}", finding.message, finding.replacement),
        }
    }
}

/// Shows what is yet to move to `to`, and the errors of files that could not be read.
pub fn show_pending(
    calls: &[Listed],
    in_source: &[Finding],
    errors: Vec<Error>,
    to: ApiVersion,
    format: Format,
) -> Result<()> {
    let entries = calls.iter().map(|call| Entry::of_call(call, to));
    let entries = Vec::from_iter(entries.chain(in_source.iter().map(Entry::of_finding)));
    let locate = |entry: &Entry<'_>| Located {
        rule: entry.rule,
        file: entry.file.to_owned(),
        place: entry.position,
        message: entry.message.clone(),
    };
    let located = Vec::from_iter(entries.iter().map(locate));
    let errors: Vec<Error> = errors.into_iter().flat_map(Error::into_list).collect();
    match format {
        Format::Human => {
            let line =
                |entry: &Entry<'_>| format!("{}: {}\n", entry.place, printable(&entry.message));
            terminal::print(entries.iter().map(line).collect::<String>())?
        }
        Format::Json => terminal::print_json(&json(calls, in_source))?,
        Format::Github => {
            terminal::print(String::from_iter(located.iter().map(Located::annotation)))?;
            return findings::show(errors, findings::Format::Github);
        }
        Format::Sarif => terminal::print_json(&sarif(&located, errors.is_empty()))?,
    }
    findings::show(errors, findings::Format::Human)
}

fn sarif(entries: &[Located], read_all: bool) -> serde_json::Value {
    let calls = [
        RULE,
        "A custom call is not at the wanted API version",
        "Run `xlatool migrate --write --trampolines DIR` on the file.",
    ];
    let help = "Run `xlatool port DIR --test COMMAND` on the library.";
    let in_source = Rule::ALL.map(|each| [each.into(), each.description(), help]);
    findings::sarif(&[&[calls], &in_source[..]].concat(), entries, read_all)
}
