//! After the uses have changed: moves imports to today's modules, and drops those left unused.

use std::collections::{BTreeMap, BTreeSet};

use tree_sitter::Node;

use super::edits::Edits;
use super::rewriter::import_statement;
use crate::customcall::sources::{
    Binding, Fix, Name, PythonFile, Role, SourceFile, ancestors, children, is_jaxs,
};

enum ImportAction {
    Stays,
    Goes,
    Becomes(String),
}

/// `unused_before` has the imports that were unused to begin with, and are none of our business.
pub fn tidy(file: &PythonFile<'_>, unused_before: &BTreeSet<String>) -> SourceFile {
    let read = file.names_read();
    let mut edits = Edits::new(file.source);
    let mut emptied = Vec::new();
    for bindings in file.bindings.chunk_by(|a, b| a.statement == b.statement) {
        let fates = Vec::from_iter(
            bindings
                .iter()
                .map(|it| fate(file, it, read.contains(&*it.local), unused_before)),
        );
        let statement = file.statement(&bindings[0]);
        let with_fates = || bindings.iter().zip(&fates);
        let kept = Vec::from_iter(
            with_fates()
                .filter(|(_, fate)| matches!(fate, ImportAction::Stays))
                .map(|(it, _)| it),
        );
        let is_star = file.text(statement).ends_with('*');
        if kept.len() == bindings.len() || is_star && !kept.is_empty() {
            continue;
        }
        let line_break = format!("\n{}", file.source.indentation(statement.start_byte()));
        let added = merged(fates.iter().filter_map(|fate| match fate {
            ImportAction::Becomes(statement) => Some(&**statement),
            _ => None,
        }));
        if kept.is_empty() && added.is_empty() {
            emptied.push(statement);
        } else if kept.is_empty() {
            edits.replace(statement.byte_range(), added.join(&line_break));
        } else {
            keep_only(&mut edits, file.source, bindings, &kept);
            let end = file.source.text[..file.source.line_end(statement.end_byte())]
                .trim_end_matches('\n')
                .len();
            edits.insert(
                end,
                String::from_iter(added.iter().map(|it| format!("{line_break}{it}"))),
            );
        }
    }
    for &statement in &emptied {
        delete(&mut edits, file, statement, &emptied);
    }
    edits.finish()
}

fn fate(
    file: &PythonFile<'_>,
    binding: &Binding,
    is_read: bool,
    unused_before: &BTreeSet<String>,
) -> ImportAction {
    let is_shared = file.exported.contains(&binding.local);
    let is_needed = is_read || is_shared;
    let entry = Name::covering(&binding.imported);
    if entry.is_some_and(|name| name.role == Role::Helper)
        && !binding.is_assigned
        && file.defines(&binding.local)
    {
        return ImportAction::Goes;
    }
    let is_dead_alias = binding.is_assigned && entry.is_some_and(Name::is_removed);
    match binding.removed() {
        // `import jax.lib.xla_client` also binds `jax`.
        Some(_) if binding.full != binding.imported => {
            let is_bound_anyway = file
                .bindings
                .iter()
                .any(|it| it.local == binding.local && it.removed().is_none());
            let is_used = file
                .uses()
                .iter()
                .any(|it| it.name.full.starts_with(&binding.imported));
            match (is_used, is_read && !is_bound_anyway) {
                (true, _) => ImportAction::Stays,
                (false, true) => ImportAction::Becomes(format!("import {}", binding.local)),
                (false, false) => ImportAction::Goes,
            }
        }
        Some(name) => match name.successor() {
            Some(full)
                if name.full == binding.imported
                    && (is_needed || unused_before.contains(&binding.local)) =>
            {
                ImportAction::Becomes(import_statement(&full, &binding.local))
            }
            // What other files did with a shared name has been rewritten there.
            _ if is_read || is_shared && matches!(name.fix, Fix::ByHand(_) | Fix::Module) => {
                ImportAction::Stays
            }
            _ => ImportAction::Goes,
        },
        None if is_needed || binding.is_guarded => ImportAction::Stays,
        None if is_dead_alias => ImportAction::Goes,
        None if unused_before.contains(&binding.local) => ImportAction::Stays,
        None if is_jaxs(&binding.full) || binding.full == "numpy" => ImportAction::Goes,
        None => ImportAction::Stays,
    }
}

/// Imports from the same module become one statement.
fn merged<'s>(statements: impl Iterator<Item = &'s str>) -> Vec<String> {
    let mut by_module: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for statement in statements {
        let (start, name) = statement.split_once("import ").unwrap_or_default();
        by_module.entry(start).or_default().push(name);
    }
    let statement =
        |(start, names): (&str, Vec<&str>)| format!("{start}import {}", names.join(", "));
    by_module.into_iter().map(statement).collect()
}

fn keep_only(edits: &mut Edits<'_>, source: &SourceFile, all: &[Binding], kept: &[&Binding]) {
    let with_comma = |it: &Binding| {
        it.span.start..it.span.end + usize::from(source.text[it.span.end..].starts_with(','))
    };
    if all.iter().all(|it| source.is_alone(with_comma(it))) {
        let dropped = all
            .iter()
            .filter(|it| !kept.iter().any(|kept| kept.span == it.span));
        return dropped.for_each(|it| edits.delete_lines(it.span.clone()));
    }
    let names = Vec::from_iter(kept.iter().map(|it| &source.text[it.span.clone()]));
    edits.replace(
        all[0].span.start..all[all.len() - 1].span.end,
        names.join(", "),
    );
}

/// `emptied` has all the statements that go.
fn delete(edits: &mut Edits<'_>, file: &PythonFile<'_>, statement: Node<'_>, emptied: &[Node<'_>]) {
    let source = file.source;
    let is_emptied = |block: Node<'_>| children(block).iter().all(|it| emptied.contains(it));
    // A `try` that only chose between imports goes with its first choice.
    let is_spent_choice = |node: &Node<'_>| {
        let starts = ["try:", "except", "from ", "import ", "#"];
        let mut lines = file.text(*node).lines().map(str::trim_start);
        node.kind() == "try_statement"
            && node.parent() == Some(file.root())
            && node.child_by_field_name("body").is_some_and(is_emptied)
            && lines.all(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    let needs_stand_in = |block: Node<'_>| {
        block.kind() == "block" && is_emptied(block) && children(block)[0] == statement
    };
    let span = match ancestors(statement).find(is_spent_choice) {
        Some(choice) => choice.byte_range(),
        None if statement.parent().is_some_and(needs_stand_in)
            || !source.is_alone(statement.byte_range()) =>
        {
            return edits.replace(statement.byte_range(), "pass");
        }
        None => statement.byte_range(),
    };
    let (start, end) = (source.line_start(span.start), source.line_end(span.end));
    // A paragraph of its own takes a blank line with it.
    let is_paragraph =
        source.text[..start].ends_with("\n\n") && source.text[end..].starts_with('\n');
    edits.replace(start - usize::from(is_paragraph)..end, "");
}
