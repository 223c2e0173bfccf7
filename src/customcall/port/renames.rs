//! Replaces uses of JAX's old names and arguments, and makes registrations typed.

use tree_sitter::Node;

use super::recording::Recording;
use super::rewriter::Rewriter;
use crate::customcall::sources::{Fix, Role, Use, ancestors, children};

impl<'t> Rewriter<'t> {
    pub fn rename(&mut self, used: &Use<'t>, recording: &Recording) {
        if used.is_legacy_registration() {
            self.remove_arguments(used.version_argument());
        }
        if used.name.role == Role::Constant {
            return self.widen_constant(used, recording);
        }
        let must_change = used.is_legacy_registration()
            || used.name.role == Role::LegacyRegistration && used.is_alias();
        if !must_change
            && (used.is_guarded() || !used.name.is_removed() && !used.has_old_arguments())
        {
            return;
        }
        match (used.name.fix, used.name.successor()) {
            (_, Some(_)) if self.is_mended_at_import(used) => {}
            (_, Some(successor)) => {
                let name = self.spell(&successor, used.node);
                self.edits.replace(used.node.byte_range(), name);
            }
            (Fix::Value(value), _) => self.edits.replace(used.node.byte_range(), value),
            (Fix::Call(templates), _) => {
                let first = templates.iter().position(|it| !it.is_empty()).unwrap_or(0);
                let index = used
                    .call
                    .map_or(first, |_| used.arguments().len().wrapping_sub(1));
                if let Some(template) = templates.get(index).filter(|it| !it.is_empty()) {
                    self.rewrite_call(used, template, index + 1);
                }
            }
            (Fix::OldArguments(count, template), _) => {
                let template = match self.rule_context(used.node) {
                    Some(context) => {
                        template.replace("$context", &format!("{context}.module_context"))
                    }
                    None if !template.contains("$context") => template.to_owned(),
                    None => {
                        let handler = "{jax.interpreters.mlir.ir_type_handlers}[type($0)]($0)";
                        if template.ends_with(",)") {
                            format!("({handler},)")
                        } else {
                            handler.to_owned()
                        }
                    }
                };
                self.rewrite_call(used, &template, count);
            }
            _ => {}
        }
    }

    /// A name that is imported alone keeps its spelling, unless it is this file's own to change.
    fn is_mended_at_import(&self, used: &Use<'_>) -> bool {
        let binding = used.binding;
        let is_shared = binding.is_passed_on || self.file.exported.contains(&binding.local);
        let keeps_name =
            matches!(used.name.fix, Fix::Moved(_)) || binding.local != used.name.last();
        used.is_bare()
            && (binding.is_assigned || used.name.is_removed() && (is_shared || keeps_name))
    }

    /// A name that is passed on becomes a lambda.
    fn rewrite_call(&mut self, used: &Use<'_>, template: &str, count: usize) {
        let old = self.text(used.node);
        let Some(call) = used.call else {
            let parameters =
                Vec::from_iter(["x", "y", "z"].into_iter().take(count).map(str::to_owned));
            let body = self.expand(template, &old, &parameters, used.node);
            let lambda = format!("lambda {}: {body}", parameters.join(", "));
            let stands_alone = used
                .node
                .parent()
                .is_some_and(|it| ["argument_list", "assignment"].contains(&it.kind()));
            return self.edits.replace(
                used.node.byte_range(),
                if stands_alone {
                    lambda
                } else {
                    format!("({lambda})")
                },
            );
        };
        if used.has_hidden_arguments() {
            return;
        }
        let argument = |(index, argument): (usize, Node<'_>)| {
            let value = match argument.kind() {
                "keyword_argument" => argument.child_by_field_name("value").unwrap_or(argument),
                _ => argument,
            };
            let is_primary =
                ["identifier", "attribute", "call", "subscript"].contains(&value.kind());
            match template.starts_with(&format!("${index}")) && !is_primary {
                true => format!("({})", self.text(value)),
                false => self.text(value),
            }
        };
        let arguments = Vec::from_iter(used.arguments().into_iter().enumerate().map(argument));
        let text = self.expand(template, &old, &arguments, used.node);
        self.edits.replace(call.byte_range(), text);
    }

    /// The `LoweringRuleContext` that is in scope.
    fn rule_context(&self, place: Node<'_>) -> Option<String> {
        let functions =
            ancestors(place).filter(|it| ["function_definition", "lambda"].contains(&it.kind()));
        functions.into_iter().find_map(|function| {
            let parameters = children(function.child_by_field_name("parameters")?);
            let mut names = parameters
                .iter()
                .map(|it| self.file.text(it.named_child(0).unwrap_or(*it)));
            let is_context =
                |name: &&str| self.file.text(function).contains(&format!("{name}.avals_"));
            names.find(is_context).map(str::to_owned)
        })
    }

    /// A literal, a length, or a part of a shape.
    fn is_integer(&self, node: Node<'t>) -> bool {
        let file = self.file;
        file.possible_values(node)
            .into_iter()
            .all(|value| match value.kind() {
                "integer" => true,
                "attribute" => ["size", "ndim"].contains(&file.field(value, "attribute")),
                "call" => ["len", "int"].contains(&file.field(value, "function")),
                "subscript" => file.field(value, "value").ends_with(".shape"),
                _ => false,
            })
    }

    /// JAX 0.4 made a 64-bit constant of a Python number, and today's takes none.
    fn widen_constant(&mut self, used: &Use<'t>, recording: &Recording) {
        if used.is_mapped() {
            return self.rewrite_call(used, "{}({numpy.asarray}($0))", 1);
        }
        if used.keyword("aval").is_some() {
            return;
        }
        let Some(&value) = used.positional().first() else {
            return;
        };
        let narrows = used
            .value_of("canonicalize_types")
            .is_some_and(|it| self.file.text(it) != "False");
        self.remove_arguments(used.keyword("canonicalize_types"));
        let constructor = value
            .child_by_field_name("function")
            .and_then(|function| self.file.resolve(function));
        let is_numpys = constructor.is_some_and(|name| {
            name.starts_with("numpy.") && !["numpy.ndim", "numpy.size"].contains(&&*name)
        });
        let template = match Vec::from_iter(recording.constant_types(used))[..] {
            _ if narrows => "{numpy.asarray}($0, {jax.dtypes.result_type}($0))",
            _ if is_numpys || used.has_hidden_arguments() => return,
            ["array"] => return,
            // What the tests passed says nothing about other calls, so only the source fixes a type.
            _ if self.is_integer(value) => "{numpy.int64}($0)",
            _ if value.kind() == "float" => "{numpy.float64}($0)",
            _ => "{numpy.asarray}($0)",
        };
        let text = self.expand(template, "", &[self.text(value)], value);
        self.edits.replace(value.byte_range(), text);
    }
}
