//! What a Python expression may be, as far as its own file tells.

use std::ops::Range;

use tree_sitter::Node;

use super::python::{Assignments, PythonFile, ancestors, children};

/// Names are followed through this many assignments.
const DEEPEST: usize = 4;

impl PythonFile<'_> {
    /// The expressions that `node` may stand for: what is assigned to a name or is its default, and
    /// both sides of `a if c else b`. Anything else stands for itself.
    pub fn possible_values<'t>(&'t self, node: Node<'t>) -> Vec<Node<'t>> {
        let mut values = vec![node];
        for _ in 0..DEEPEST {
            values = values
                .into_iter()
                .flat_map(|it| self.one_step(it))
                .collect();
            values.sort_by_key(Node::start_byte);
            values.dedup();
        }
        values
    }

    fn one_step<'t>(&'t self, node: Node<'t>) -> Vec<Node<'t>> {
        let values = match (node.kind(), &children(node)[..]) {
            ("conditional_expression", &[first, _, second]) => vec![first, second],
            ("parenthesized_expression", &[inner]) => vec![inner],
            ("identifier", _) => self.assigned_to(node),
            _ => Vec::new(),
        };
        if values.is_empty() {
            vec![node]
        } else {
            values
        }
    }

    /// In the innermost function around the name that assigns to it, else at the file's top.
    fn assigned_to<'t>(&'t self, name: Node<'t>) -> Vec<Node<'t>> {
        let assignments = self.assignments.get_or_init(|| self.index_assignments());
        for scope in ancestors(name).filter(is_scope) {
            if let Some(values) = assignments.get(&(scope.id(), self.text(name).to_owned())) {
                let node = |span: &Range<usize>| {
                    scope.named_descendant_for_byte_range(span.start, span.end)
                };
                return values.iter().filter_map(node).collect();
            }
            if scope.kind() != "module" && self.declares(scope, self.text(name)) {
                break;
            }
        }
        Vec::new()
    }

    fn index_assignments(&self) -> Assignments {
        let mut index = Assignments::new();
        for assignment in
            self.nodes(&["assignment", "default_parameter", "typed_default_parameter"])
        {
            let value = assignment
                .child_by_field_name("right")
                .or(assignment.child_by_field_name("value"));
            if let (Some(left), Some(value)) = (assignment.named_child(0), value)
                && let Some(scope) = ancestors(assignment).find(is_scope)
            {
                index
                    .entry((scope.id(), self.text(left).to_owned()))
                    .or_default()
                    .push(value.byte_range());
            }
        }
        index
    }

    /// The value of a key in `{"key": value}` or `dict(key=value)`.
    pub fn entry<'t>(&'t self, dictionary: Node<'t>, key: &str) -> Option<Node<'t>> {
        let items = children(
            dictionary
                .child_by_field_name("arguments")
                .unwrap_or(dictionary),
        );
        let has_key = |item: &Node<'_>| {
            self.field(*item, "name") == key
                || self.field(*item, "key").trim_matches(['"', '\'']) == key
        };
        items
            .into_iter()
            .find(has_key)?
            .child_by_field_name("value")
    }
}

fn is_scope(node: &Node<'_>) -> bool {
    ["function_definition", "lambda", "module"].contains(&node.kind())
}
