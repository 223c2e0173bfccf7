//! Writes a first manifest from the calls that modules make.

use super::Folder;
use crate::customcall::Platform;
use crate::customcall::manifest::{FORMAT, KernelInterface};

/// An entry for each kernel of `folder`, with a library for the user to name.
pub fn starter_manifest(folder: &Folder<'_>, platform: Platform) -> String {
    let mut text = format!(
        "# Name each kernel's library and symbol, or take it from a Python module:\n\
         #   {platform}: {{python: package.extension, capsule: registrations}}\n{}",
        manifest_header(folder.kernels().next().is_none())
    );
    for (name, kernel) in folder.kernels() {
        let name = scalar(name);
        let mut line = |line: String| text += &format!("  {line}\n");
        line(format!("{name}:"));
        line(format!("  api_version: {}", kernel.version.number()));
        line(format!(
            "  {platform}: {{library: libkernels.so, symbol: {name}}}"
        ));
        let Some((interface, _)) = kernel.calls.last() else {
            continue;
        };
        let KernelInterface {
            operand_layouts,
            result_layouts,
            aliases,
            has_side_effect,
        } = interface;
        if kernel.calls.iter().any(|(other, _)| other != interface) {
            line(
                "  # Its calls differ in layouts, aliases or side effects. These are one call's."
                    .to_owned(),
            );
        }
        for (key, layouts) in [
            ("operand_layouts", operand_layouts),
            ("result_layouts", result_layouts),
        ] {
            if !layouts.is_empty() {
                line(format!("  {key}: {layouts:?}"));
            }
        }
        if !aliases.is_empty() {
            let pairs: Vec<_> = aliases
                .iter()
                .map(|(from, to)| format!("{{operand: {from}, result: {to}}}"))
                .collect();
            line(format!("  aliases: [{}]", pairs.join(", ")));
        }
        if *has_side_effect {
            line("  has_side_effect: true".to_owned());
        }
    }
    text
}

pub fn manifest_header(is_empty: bool) -> String {
    format!(
        "version: {FORMAT}\ntargets:{}\n",
        if is_empty { " {}" } else { "" }
    )
}

/// A name that YAML reads back as the same string.
pub fn scalar(name: &str) -> String {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
        && serde_yaml::from_str(name)
            .is_ok_and(|value: serde_yaml::Value| value.as_str() == Some(name));
    if is_plain {
        name.to_owned()
    } else {
        crate::customcall::trampolines::escaped_string(name)
    }
}
