//! Shows a list of errors to a person, a script or GitHub Actions.

use serde::Serialize;
use serde_json::json;
use xlatool::support::error::{Error, Result};

use crate::terminal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Excerpts with labels, on stderr.
    #[default]
    Human,
    /// An array of {file, line, column, code, message, help, labels}, on stdout.
    Json,
    /// Workflow commands that annotate a pull request, on stdout.
    Github,
}

/// Shows errors that are already tied to their sources.
pub fn show(errors: Vec<Error>, format: Format) -> Result<()> {
    let errors = errors.into_iter().flat_map(Error::into_list);
    match format {
        Format::Human => {
            errors.for_each(terminal::report);
            Ok(())
        }
        Format::Json => {
            terminal::print_json(&errors.map(|error| Finding::of(&error)).collect::<Vec<_>>())
        }
        Format::Github => terminal::print(
            errors
                .map(|error| annotation_of(&error))
                .collect::<String>(),
        ),
    }
}

#[derive(Serialize)]
struct Finding {
    file: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
    code: Option<String>,
    message: String,
    help: Option<String>,
    labels: Vec<String>,
}

impl Finding {
    fn of(error: &Error) -> Self {
        let place = error.place();
        Self {
            file: error.file().map(str::to_owned),
            line: place.as_ref().map(|place| place.line),
            column: place.as_ref().map(|place| place.column),
            code: error.code().map(str::to_owned),
            message: error.message().to_owned(),
            help: error.help().map(str::to_owned),
            labels: error
                .labels()
                .iter()
                .map(|(_, text)| text.clone())
                .filter(|text| !text.is_empty())
                .collect(),
        }
    }
}

fn annotation_of(error: &Error) -> String {
    let help = error
        .help()
        .map(|help| format!("\nhelp: {help}"))
        .unwrap_or_default();
    let place = error.place().map(|place| (place.line, place.column));
    annotation(
        error.file(),
        place,
        error.code(),
        &format!("{}{help}", error.message()),
    )
}

/// `place` is a line and a column.
pub fn annotation(
    file: Option<&str>,
    place: Option<(usize, usize)>,
    title: Option<&str>,
    message: &str,
) -> String {
    // Unescaped, a newline from the file would start a workflow command of its own.
    let data = |text: &str| {
        text.replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    };
    let property = |name: &str, text: &str| {
        format!(
            "{name}={}",
            data(text).replace(':', "%3A").replace(',', "%2C")
        )
    };
    let mut properties: Vec<String> = file
        .map(|file| property("file", file))
        .into_iter()
        .collect();
    properties.extend(place.map(|(line, column)| format!("line={line},col={column}")));
    properties.extend(title.map(|title| property("title", title)));
    format!("::error {}::{}\n", properties.join(","), data(message))
}

/// A finding in a file of the user's.
pub struct Located {
    pub rule: &'static str,
    pub file: String,
    /// A line and a column.
    pub place: Option<(usize, usize)>,
    pub message: String,
}

impl Located {
    pub fn annotation(&self) -> String {
        annotation(Some(&self.file), self.place, Some(self.rule), &self.message)
    }
}

/// Each rule is a name, a description and advice. `read_all` is false if some file could not be checked.
pub fn sarif(rules: &[[&str; 3]], findings: &[Located], read_all: bool) -> serde_json::Value {
    let result = |finding: &Located| {
        // Code scanning refuses a result without a region, so a binary file gets its first line.
        let (line, column) = finding.place.unwrap_or((1, 1));
        let region = json!({"startLine": line, "startColumn": column});
        let location = json!({"artifactLocation": {"uri": uri(&finding.file)}, "region": region});
        json!({"ruleId": finding.rule, "level": "error", "message": {"text": finding.message}, "locations": [{"physicalLocation": location}]})
    };
    let rules = rules
        .iter()
        .map(|[id, text, help]| json!({"id": id, "shortDescription": {"text": text}, "help": {"text": help}}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "xlatool", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)}},
            "invocations": [{"executionSuccessful": read_all}],
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    scheme.to_owned() + &String::from_iter(path.trim_start_matches("./").bytes().map(encode))
}
