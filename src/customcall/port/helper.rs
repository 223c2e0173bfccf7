//! Gives a file a typed `custom_call` of its own, for the calls that `ffi_lowering` cannot make.

use super::recording::Recording;
use super::rewriter::Rewriter;
use crate::customcall::sources::{Binding, Name, Role, Use, children};

/// The arguments of jaxlib's helper until 0.4.14, after the target.
const POSITIONS: [&str; 4] = [
    "result_types",
    "operands",
    "operand_layouts",
    "result_layouts",
];

impl<'t> Rewriter<'t> {
    /// The import of `custom_call` itself, whose name the helper takes over.
    pub fn imported_helper(&self) -> Option<&'t Binding> {
        let is_helper =
            |it: &&Binding| Name::find(&it.full).is_some_and(|name| name.role == Role::Helper);
        self.file
            .bindings
            .iter()
            .filter(is_helper)
            .find(|it| !it.is_assigned && !it.is_passed_on)
    }

    fn helper_name(&self) -> &'t str {
        match self.imported_helper() {
            Some(binding) => &binding.local,
            None if self.is_free("custom_call") => "custom_call",
            None => "typed_custom_call",
        }
    }

    /// Gives whether the helper must be in this file.
    pub fn call_helper(&mut self, used: &Use<'t>, recording: &Recording) -> bool {
        self.remove_arguments(used.keyword("api_version"));
        let is_elsewhere =
            used.is_bare() && (used.binding.is_passed_on || used.binding.is_assigned);
        if !is_elsewhere {
            self.edits
                .replace(used.node.byte_range(), self.helper_name());
        }
        for (argument, name) in used.positional().into_iter().skip(1).zip(POSITIONS) {
            self.edits.replace(
                argument.byte_range(),
                format!("{name}={}", self.text(argument)),
            );
        }
        let old_keyword = used
            .keyword("out_types")
            .and_then(|it| it.child_by_field_name("name"));
        if let Some(keyword) = old_keyword {
            self.edits.replace(keyword.byte_range(), "result_types");
        }
        // That old helper gave one value or a list of several, and not the op.
        let types = used
            .value_of("out_types")
            .or_else(|| used.positional().get(1).copied());
        if let Some((call, types)) = used.call.zip(types)
            && !call
                .parent()
                .is_some_and(|it| self.file.field(it, "attribute").starts_with("result"))
        {
            let is_single = match types.kind() {
                "list" | "tuple" => {
                    children(types).len() == 1 && children(types)[0].kind() != "list_splat"
                }
                _ => recording
                    .lowerings(used)
                    .first()
                    .is_some_and(|call| call.results == 1),
            };
            let attribute = if is_single { "result" } else { "results" };
            self.edits.replace(
                call.byte_range(),
                format!("{}.{attribute}", self.text(call)),
            );
        }
        !is_elsewhere
    }

    /// It takes the optional arguments that `callers` mention. `takes_attributes`: some call is typed already.
    pub fn define_helper(&mut self, callers: &str, takes_attributes: bool) {
        let name = self.helper_name();
        let statements = children(self.file.root());
        let is_first_user = |it: &&tree_sitter::Node<'_>| {
            let text = self.file.text(**it);
            it.kind().ends_with("_definition")
                || text.contains("custom_call(")
                || it.kind() == "expression_statement"
                    && text.contains(name)
                    && !text.contains("register_")
        };
        let next = statements
            .iter()
            .skip_while(|it| !self.file.text(**it).contains("import "))
            .find(is_first_user);
        let Some(&place) = next.or(statements.last()) else {
            return;
        };
        let mut text = String::new();
        for line in include_str!("helper.py.in").lines() {
            let (line, needs) = line.split_once("  #? ").unwrap_or((line, ""));
            let holds = |need: &str| match need.strip_prefix('!') {
                Some("attributes") => !takes_attributes,
                Some(word) => !callers.contains(word),
                None if need == "attributes" => takes_attributes,
                None => callers.contains(need),
            };
            if needs.split_whitespace().all(holds) {
                text += &(line.replace("    ", self.indentation_step()) + "\n");
            }
        }
        let text = self
            .expand(&text, name, &[], place)
            .replace("<<", "{")
            .replace(">>", "}");
        match next {
            Some(&next) => self
                .edits
                .insert(self.start_with_comments(next), text + "\n\n"),
            None => self
                .edits
                .insert(self.file.source.text.len(), format!("\n\n{text}")),
        }
    }
}
