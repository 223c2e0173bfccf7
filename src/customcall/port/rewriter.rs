//! Edits one Python file: spells names as the file does, and adds the imports that it lacks.

use std::collections::BTreeMap;

use tree_sitter::Node;

use super::edits::Edits;
use crate::customcall::sources::{
    Binding, Name, PythonFile, SourceFile, ancestors, children, is_jaxs,
};

/// Modules that code knows by a short name.
const SHORT_NAMES: [(&str, &str); 4] = [
    ("numpy", "np"),
    ("jax.numpy", "jnp"),
    ("jax.interpreters.mlir", "mlir"),
    ("jax.interpreters.ad", "ad"),
];

pub struct Rewriter<'t> {
    pub file: &'t PythonFile<'t>,
    pub edits: Edits<'t>,
    /// For each import and the scope that needs it, where it goes.
    imports: BTreeMap<(String, usize), usize>,
}

impl<'t> Rewriter<'t> {
    pub fn new(file: &'t PythonFile<'t>) -> Self {
        Self {
            file,
            edits: Edits::new(file.source),
            imports: BTreeMap::new(),
        }
    }

    pub fn finish(mut self) -> SourceFile {
        let mut imports = Vec::from_iter(self.imports);
        imports.sort_by_key(|((statement, _), _)| std::cmp::Reverse(import_order(statement)));
        for ((statement, _), offset) in imports {
            let indentation = self.file.source.indentation(offset);
            self.edits
                .insert_first(offset, format!("{indentation}{statement}\n"));
        }
        self.edits.finish()
    }

    /// A node as edited so far.
    pub fn text(&self, node: Node<'_>) -> String {
        self.edits.text(node.byte_range())
    }

    /// The longest line that the file has, within what formatters allow.
    pub fn width(&self) -> usize {
        let widths = self
            .file
            .source
            .text
            .lines()
            .map(|line| line.chars().count());
        widths.max().unwrap_or(0).clamp(79, 120)
    }

    pub fn is_free(&self, name: &str) -> bool {
        let is_attribute = |node: Node<'_>| {
            node.parent()
                .is_some_and(|it| it.child_by_field_name("attribute") == Some(node))
        };
        let is_module = |node: Node<'_>| node.parent().is_some_and(|it| it.kind() == "dotted_name");
        let mut identifiers = self.file.nodes(&["identifier"]).into_iter();
        !self
            .file
            .bindings
            .iter()
            .any(|binding| binding.local == name)
            && !identifiers
                .any(|node| self.file.text(node) == name && !is_attribute(node) && !is_module(node))
    }

    /// How the code at `place` reaches a dotted name.
    pub fn spell(&mut self, full: &str, place: Node<'_>) -> String {
        let is_under = |module: &str| {
            full.strip_prefix(module)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let (module, local) = match SHORT_NAMES.into_iter().find(|(module, _)| is_under(module)) {
            Some(short) => short,
            // `import jax` does not load `jax.extend`.
            None if is_under("jax.extend") => (full, full.rsplit('.').next().unwrap_or(full)),
            None => {
                let package = full.split('.').next().unwrap_or(full);
                (package, package)
            }
        };
        let reaches =
            |it: &&Binding| is_under(&it.full) && (it.full.contains('.') || it.full == module);
        let usable = self
            .file
            .bindings
            .iter()
            .filter(reaches)
            .filter(|it| self.is_usable(it, place));
        if let Some(binding) = usable.max_by_key(|it| it.full.len()) {
            return format!("{}{}", binding.local, &full[binding.full.len()..]);
        }
        let is_same = |it: &Binding| it.local == local && it.full == module;
        let can_take =
            self.is_free(local) || self.file.binding_at(local, place).is_some_and(is_same);
        let local = if can_take {
            local.to_owned()
        } else {
            format!("_{local}")
        };
        self.import(import_statement(module, &local), place);
        format!("{local}{}", &full[module.len()..])
    }

    fn is_usable(&self, binding: &Binding, place: Node<'_>) -> bool {
        let holder = self.file.statement(binding).parent();
        let is_unconditional = holder.is_some_and(|it| {
            it.kind() == "module" || it.byte_range().contains(&place.start_byte())
        });
        let runs_later = ancestors(place).any(|it| it.kind() == "function_definition")
            && binding.scope.start == 0;
        is_unconditional
            && (binding.statement.end <= place.start_byte() || runs_later)
            && !Name::covering(&binding.imported).is_some_and(Name::is_removed)
            && self
                .file
                .binding_at(&binding.local, place)
                .is_some_and(|seen| seen.full == binding.full)
    }

    /// In its order among the imports of JAX. A file that imports JAX late goes on doing so.
    fn import(&mut self, statement: String, place: Node<'_>) {
        let source = self.file.source;
        let earlier = self
            .file
            .bindings
            .iter()
            .filter(|it| !it.is_assigned && it.statement.start <= place.start_byte());
        let related = earlier
            .filter(|it| is_jaxs(&it.full) || it.full == "numpy")
            .map(|it| self.file.statement(it));
        let holds_place = |it: &Node<'_>| {
            it.parent()
                .is_some_and(|block| block.byte_range().contains(&place.start_byte()))
        };
        let mut related = Vec::from_iter(
            related
                .filter(holds_place)
                .filter(|it| source.is_alone(it.byte_range())),
        );
        let block = related
            .iter()
            .filter_map(Node::parent)
            .min_by_key(|it| it.kind() != "module");
        related.retain(|it| it.parent() == block);
        let next = related
            .iter()
            .find(|it| import_order(self.file.text(**it)) > import_order(&statement));
        let offset = match (
            next,
            related.last(),
            block.filter(|it| it.kind() != "module"),
        ) {
            (Some(next), ..) | (None, Some(next), Some(_)) => source.line_start(next.start_byte()),
            (None, Some(last), None) => source.line_end(last.end_byte()),
            _ => {
                let outermost = [place]
                    .into_iter()
                    .chain(ancestors(place))
                    .filter(|it| it.kind() != "module")
                    .last();
                self.start_with_comments(outermost.unwrap_or(place))
            }
        };
        let scope = block
            .filter(|it| it.kind() != "module")
            .map_or(0, |it| it.start_byte());
        let known = self.imports.entry((statement, scope)).or_insert(offset);
        *known = offset.min(*known);
    }

    /// Where the comments right above a statement start.
    pub fn start_with_comments(&self, statement: Node<'_>) -> usize {
        let source = self.file.source;
        let mut start = source.line_start(statement.start_byte());
        while start > 0
            && source.text[source.line_start(start - 1)..].starts_with('#')
            && source.line_start(start - 1) > 0
        {
            start = source.line_start(start - 1);
        }
        start
    }

    /// Fills in a template of `sources/names.rs`.
    pub fn expand(
        &mut self,
        template: &str,
        old: &str,
        arguments: &[String],
        place: Node<'_>,
    ) -> String {
        let (mut text, mut rest) = (String::new(), template);
        while let Some(at) = rest.find(['{', '$']) {
            text += &rest[..at];
            let (marker, after) = rest[at..].split_at(1);
            let (inside, after) = if marker == "$" {
                after.split_at(1)
            } else {
                after.split_once('}').unwrap_or_default()
            };
            text += &match inside.parse::<usize>() {
                Ok(index) => arguments[index].clone(),
                Err(_) if inside.is_empty() => old.to_owned(),
                Err(_) => self.spell(inside, place),
            };
            rest = after;
        }
        text + rest
    }

    /// Each with its comma, and with its lines if it has them to itself.
    pub fn remove_arguments<'n>(&mut self, arguments: impl IntoIterator<Item = Node<'n>>) {
        let (removed, source) = (Vec::from_iter(arguments), self.file.source);
        for &argument in &removed {
            let siblings = argument.parent().map(children).unwrap_or_default();
            let (earlier, later) =
                siblings.split_at(siblings.iter().position(|it| *it == argument).unwrap_or(0));
            let comma = argument.next_sibling().filter(|it| it.kind() == ",");
            let whole = argument.start_byte()..comma.unwrap_or(argument).end_byte();
            let is_last = later.iter().all(|it| removed.contains(it));
            let span = match earlier.last() {
                _ if source.is_alone(whole.clone()) => {
                    source.line_start(whole.start)..source.line_end(whole.end)
                }
                _ if !is_last => whole.start..later[1].start_byte(),
                Some(previous) if !source.text[previous.end_byte()..whole.start].contains('#') => {
                    previous.end_byte()..argument.end_byte()
                }
                _ => whole,
            };
            self.edits.replace(span, "");
        }
    }
}

/// The statement that binds a dotted name.
pub fn import_statement(full: &str, local: &str) -> String {
    match full.rsplit_once('.') {
        Some((module, name)) if name == local => format!("from {module} import {name}"),
        Some((module, name)) if full != "jax.numpy" => {
            format!("from {module} import {name} as {local}")
        }
        _ if full == local => format!("import {full}"),
        _ => format!("import {full} as {local}"),
    }
}

/// As isort has them: the standard library first and the library's own last, then plain imports first.
fn import_order(statement: &str) -> (u8, bool, String) {
    let module = statement.split_whitespace().nth(1).unwrap_or_default();
    let section = match module {
        "functools" => 0,
        _ if is_jaxs(module) || module == "numpy" => 1,
        _ => 2,
    };
    (section, statement.starts_with("from"), module.to_owned())
}
