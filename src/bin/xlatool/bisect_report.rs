//! Shows a bisection, with a command that repeats each side of it.

use std::path::Path;

use xlatool::diagnose::bisect::{Bisection, Candidates, Check, Reproduction};
use xlatool::support::table::shell_word;

pub fn json(bisection: &Bisection, check: &Check<'_>) -> serde_json::Value {
    let mut report = serde_json::json!(bisection);
    for (side, witness) in [("before", &bisection.before), ("after", &bisection.after)] {
        if let Some(witness) = witness {
            report[side]["command"] = command(witness, check).into();
        }
    }
    report
}

pub fn text(bisection: &Bisection, check: &Check<'_>, over: Candidates<'_>) -> String {
    let mut text = String::new();
    if let (Some(culprit), Some(after)) = (&bisection.culprit, &bisection.after) {
        let now = match after.finding.holds {
            Some(true) => "holds",
            _ => "fails",
        };
        let all = [std::slice::from_ref(culprit), &bisection.together_with].concat();
        let all = all.join(" and ");
        text += &match over {
            Candidates::Passes => format!("The check {now} without the pass {all}.\n"),
            Candidates::Flags => format!("The check {now} with the flag {all}.\n"),
            Candidates::Releases { .. } => format!("The check {now} from jaxlib {all} on.\n"),
        };
    }
    for witness in bisection.before.iter().chain(&bisection.after) {
        text += &format!("\nIt {}:\n  {}\n", witness.finding, command(witness, check));
    }
    text
}

/// The user's own command, turned into one that tries a single candidate.
fn command(witness: &Reproduction, check: &Check<'_>) -> String {
    let (subcommand, own_flags) = match check {
        Check::Command(test, module) => return test_command(witness, test, module),
        Check::FitsIn(limit) => ("memory", vec![format!("--limit={}", limit.0)]),
        Check::CompilesWithinMs(_) => ("compile", vec!["--time-passes".to_owned()]),
        Check::ExecutesWithinMs(_) => ("run", vec!["--repeat=20".to_owned()]),
        Check::Results(..) | Check::Runs => ("run", Vec::new()),
    };
    let mut words = vec!["xlatool".to_owned(), subcommand.to_owned()];
    words.extend(shared_arguments());
    words.extend(["--device".to_owned(), witness.device.clone()]);
    for flag in &witness.flags {
        words.extend(["--xla-flag".to_owned(), flag.clone()]);
    }
    words.extend(own_flags);
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}

fn test_command(witness: &Reproduction, test: &str, module: &Path) -> String {
    let setting = |(name, value): &(&str, String)| format!("{name}={} ", shell_word(value));
    let settings: String = witness.variables.iter().map(setting).collect();
    let module = module.to_string_lossy();
    let (test, module) = (shell_word(test), shell_word(&module));
    format!("{settings}sh -c {test} test {module}")
}

/// This process's arguments, without those that only `bisect` takes or that a candidate replaces.
fn shared_arguments() -> Vec<String> {
    const WITH_A_VALUE: [&str; 10] = [
        "--over",
        "--from",
        "--to",
        "--slower-than",
        "--compile-slower-than",
        "--memory-above",
        "--device",
        "-d",
        "--xla-flag",
        "--flags-from",
    ];
    let mut given = std::env::args_os()
        .map(|word| word.to_string_lossy().into_owned())
        .skip_while(|word| word != "bisect")
        .skip(1);
    let mut shared = Vec::new();
    while let Some(word) = given.next() {
        let name = word.split('=').next().unwrap_or_default();
        if WITH_A_VALUE.contains(&&*word) {
            given.next();
        } else if !WITH_A_VALUE.contains(&name)
            && !word.starts_with("-d")
            && !["--json", "--crash"].contains(&name)
        {
            shared.push(word);
        }
    }
    shared
}
