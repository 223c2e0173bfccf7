//! Makes the calls of lowering rules typed.
//!
//! `jax.ffi.ffi_lowering` takes the place of `custom_call` where a rule passes on its own operands,
//! with at most some scalars beside them. It needs the rule's context and an abstract value for each
//! operand, so any other file gets a `custom_call` of its own: see `helper.rs`.

use tree_sitter::Node;

use super::recording::{Lowering, Recording};
use super::rewriter::Rewriter;
use crate::customcall::sources::{Name, Role, Use, ancestors, arguments, children};

/// How `ffi_lowering` would make one call.
pub struct FfiLoweringCall<'t> {
    context: &'t str,
    /// NumPy's types of the scalars before the rule's own operands, and of those after them.
    scalars: [Vec<String>; 2],
    /// The arguments that stand for the operands, each with whether it is a sequence.
    operands: Vec<(Node<'t>, bool)>,
    /// The call with its `.results`.
    whole: Node<'t>,
}

/// An argument with the comments above it and after it.
struct Line {
    comments: Vec<String>,
    text: String,
    remark: String,
}

impl Line {
    fn new(text: String) -> Self {
        Self {
            comments: Vec::new(),
            text,
            remark: String::new(),
        }
    }
}

impl<'t> Rewriter<'t> {
    pub fn in_rule(&self, used: &Use<'t>, recording: &Recording) -> Option<FfiLoweringCall<'t>> {
        let file = self.file;
        let whole = used
            .call?
            .parent()
            .filter(|it| file.field(*it, "attribute") == "results")?;
        let function =
            ancestors(whole).find(|it| ["function_definition", "lambda"].contains(&it.kind()))?;
        let is_returned = whole
            .parent()
            .is_some_and(|it| it.kind() == "return_statement" || it == function);
        let is_plain = !used.has_hidden_arguments()
            && used.positional().len() <= 1
            && used.keyword("result_types").is_some();
        if !is_returned
            || !is_plain
            || used.binding.is_assigned
            || used.binding.is_passed_on && used.is_bare()
        {
            return None;
        }
        let given = used.value_of("operands")?;
        let pieces = self.pieces(self.sole_value(given, function).unwrap_or(given))?;
        let is_constant = |(node, _): &&(Node<'_>, bool)| {
            let function = node
                .child_by_field_name("function")
                .and_then(|it| file.resolve(it));
            function
                .and_then(|full| Name::find(&full))
                .is_some_and(|name| name.last() == "ir_constant")
        };
        let before = pieces.iter().take_while(is_constant).count();
        let after = pieces[before..]
            .iter()
            .rev()
            .take_while(is_constant)
            .count();
        let own = &pieces[before..pieces.len() - after];
        let context = self.context_before(own, function)?;

        let calls = recording.lowerings(used);
        let scalars = |call: &&Lowering| {
            let count = call.operands.len().checked_sub(before + after)?;
            let fits = call.contexts.get(context) == Some(&count);
            if !fits {
                return None;
            }
            let [first, last] = [&call.operands[..before], &call.operands[before + count..]];
            Some([
                first.iter().cloned().collect::<Option<_>>()?,
                last.iter().cloned().collect::<Option<_>>()?,
            ])
        };
        let mut scalars = calls
            .iter()
            .map(scalars)
            .collect::<Option<Vec<[Vec<String>; 2]>>>()?;
        if calls.is_empty() && before + after == 0 && ["ctx", "context"].contains(&context) {
            scalars.push(Default::default());
        }
        scalars.dedup();
        let [scalars] = <[_; 1]>::try_from(scalars).ok()?;
        let operands = if given.kind() == "identifier" {
            vec![(given, true)]
        } else {
            pieces
        };
        Some(FfiLoweringCall {
            context,
            scalars,
            operands,
            whole,
        })
    }

    /// The items of `[a, *b] + c`, each with whether it is a sequence.
    fn pieces(&self, node: Node<'t>) -> Option<Vec<(Node<'t>, bool)>> {
        let item = |item: Node<'t>| match item.kind() {
            "list_splat" => Some((item.named_child(0)?, true)),
            _ => Some((item, false)),
        };
        match node.kind() {
            _ if self.file.text(node).contains('#') => None,
            "list" | "tuple" => children(node).into_iter().map(item).collect(),
            "identifier" => Some(vec![(node, true)]),
            "binary_operator" if self.file.field(node, "operator") == "+" => {
                let sides = children(node).into_iter().map(|side| self.pieces(side));
                Some(sides.collect::<Option<Vec<_>>>()?.concat())
            }
            "call" if ["list", "tuple"].contains(&self.file.field(node, "function")) => {
                self.pieces(*arguments(node).first()?)
            }
            _ => None,
        }
    }

    /// The places in a function that assign to a variable, or may change the list in it.
    fn changes(&self, name: &str, function: Node<'t>) -> Vec<Node<'t>> {
        let body = function
            .child_by_field_name("body")
            .unwrap_or(function)
            .byte_range();
        let mut nodes = self.file.nodes(&[
            "assignment",
            "augmented_assignment",
            "for_statement",
            "attribute",
        ]);
        nodes.retain(|&node| {
            let is_list_method =
                ["append", "extend", "insert", "pop"].contains(&self.file.field(node, "attribute"));
            let target = self
                .file
                .field(node, if is_list_method { "object" } else { "left" });
            body.contains(&node.start_byte())
                && target
                    .split(|it: char| !it.is_alphanumeric() && it != '_')
                    .any(|word| word == name)
        });
        nodes
    }

    fn sole_value(&self, variable: Node<'t>, function: Node<'t>) -> Option<Node<'t>> {
        let name = self.file.text(variable);
        match self.changes(name, function)[..] {
            [only] if only.kind() == "assignment" && self.file.field(only, "left") == name => {
                only.child_by_field_name("right")
            }
            _ => None,
        }
    }

    /// The parameter before these, if they are all the function's later ones and keep their values.
    fn context_before(&self, own: &[(Node<'t>, bool)], function: Node<'t>) -> Option<&'t str> {
        let spelled = children(function.child_by_field_name("parameters")?)
            .into_iter()
            .map(|it| self.file.text(it));
        let required =
            spelled.take_while(|it| *it != "*" && !it.contains('=') && !it.starts_with("**"));
        let mut parameters =
            Vec::from_iter(required.map(|it| it.split(':').next().unwrap_or(it).trim()));
        parameters.truncate(
            parameters
                .iter()
                .position(|it| it.starts_with('*'))
                .map_or(usize::MAX, |at| at + 1),
        );
        let (context, later) = parameters
            .get(parameters.len().checked_sub(own.len() + 1)?..)?
            .split_first()?;
        let is_same = |(parameter, &(node, is_sequence)): (&&str, &(Node<'t>, bool))| {
            let name = self.file.text(node);
            *parameter == format!("{}{name}", if is_sequence { "*" } else { "" })
                && self.changes(name, function).is_empty()
        };
        later.iter().zip(own).all(is_same).then_some(context)
    }

    pub fn use_ffi_lowering(&mut self, used: &Use<'t>, call: &FfiLoweringCall<'t>) {
        let (mut options, mut operands, mut descriptor) = (Vec::new(), Vec::new(), None);
        for (argument, mut line) in self.lines(used) {
            let value = argument.child_by_field_name("value").unwrap_or(argument);
            match self.file.field(argument, "name") {
                "api_version" => {}
                // That is the default.
                "result_types"
                    if self.file.text(value).contains("aval_to_ir_type(")
                        && self.file.text(value).contains(".avals_out") => {}
                "backend_config" if self.file.text(value) == "None" => {}
                "backend_config" if !used.has_typed_config() => {
                    line.text = format!("opaque={}", self.text(value));
                    descriptor = Some(line);
                }
                "operands" => {
                    let spell = |&(node, is_sequence): &(Node<'_>, bool)| {
                        Line::new(format!(
                            "{}{}",
                            if is_sequence { "*" } else { "" },
                            self.text(node)
                        ))
                    };
                    operands = call.operands.iter().map(spell).collect();
                    if let Some(first) = operands.first_mut() {
                        (first.comments, first.remark) = (line.comments, line.remark);
                    }
                }
                _ => options.push(line),
            }
        }
        let indentation = self.file.source.indentation(call.whole.start_byte());
        let context = self.context_with_scalars(call, indentation);
        let operands = Vec::from_iter(
            [Line::new(context)]
                .into_iter()
                .chain(operands)
                .chain(descriptor),
        );
        let mut text = self.spell("jax.ffi.ffi_lowering", used.node);
        let was_broken = self.file.text(call.whole).contains('\n');
        text += &self.argument_list(
            &options,
            indentation,
            if was_broken {
                usize::MAX
            } else {
                call.whole.start_position().column + text.len()
            },
        );
        let column = text.rsplit_once('\n').map_or(
            call.whole.start_position().column + text.len(),
            |(_, last)| last.len(),
        );
        text += &self.argument_list(&operands, indentation, column);
        self.edits.replace(call.whole.byte_range(), text);
    }

    fn context_with_scalars(&mut self, call: &FfiLoweringCall<'t>, indentation: &str) -> String {
        let context = call.context;
        if call.scalars.iter().all(Vec::is_empty) {
            return context.to_owned();
        }
        let [before, after] = call.scalars.each_ref().map(|types| {
            let aval = |name: &String| {
                self.expand(
                    &format!("{{jax.core.ShapedArray}}((), {{numpy.{name}}})"),
                    "",
                    &[],
                    call.whole,
                )
            };
            Vec::from_iter(types.iter().map(aval))
        });
        let avals = [before, vec![format!("*{context}.avals_in")], after].concat();
        let inner = format!("{indentation}{}", self.indentation_step());
        let mut list = format!("avals_in=[{}]", avals.join(", "));
        if inner.len() + self.indentation_step().len() + list.len() > self.width() {
            let step = self.indentation_step();
            let items = String::from_iter(
                avals
                    .iter()
                    .map(|aval| format!("{inner}{step}{step}{aval},\n")),
            );
            list = format!("avals_in=[\n{items}{inner}{step}]");
        }
        let start = format!("{context}.replace");
        let list = self.argument_list(&[Line::new(list)], &inner, inner.len() + start.len() + 1);
        start + &list
    }

    pub fn indentation_step(&self) -> &'t str {
        let source = self.file.source;
        let blocks = self.file.nodes(&["block"]).into_iter();
        blocks
            .map(|block| source.indentation(block.start_byte()))
            .find(|it| !it.is_empty())
            .unwrap_or("    ")
    }

    fn lines(&self, used: &Use<'t>) -> Vec<(Node<'t>, Line)> {
        let Some(list) = used
            .call
            .and_then(|call| call.child_by_field_name("arguments"))
        else {
            return Vec::new();
        };
        let (mut lines, mut comments): (Vec<(Node<'t>, Line)>, _) = (Vec::new(), Vec::new());
        for node in list.named_children(&mut list.walk()) {
            match lines.last_mut() {
                Some((last, line))
                    if node.is_extra() && last.end_position().row == node.start_position().row =>
                {
                    line.remark = format!("  {}", self.text(node));
                }
                _ if node.is_extra() => comments.push(self.text(node)),
                _ => lines.push((
                    node,
                    Line {
                        comments: std::mem::take(&mut comments),
                        ..Line::new(self.text(node))
                    },
                )),
            }
        }
        lines
    }

    /// On one line if it fits after `column`, else with a line for each argument.
    fn argument_list(&self, lines: &[Line], indentation: &str, column: usize) -> String {
        let joined = format!(
            "({})",
            Vec::from_iter(lines.iter().map(|line| &*line.text)).join(", ")
        );
        let has_comments = lines
            .iter()
            .any(|line| !line.comments.is_empty() || !line.remark.is_empty());
        if !has_comments
            && !joined.contains('\n')
            && column.saturating_add(joined.len()) <= self.width()
        {
            return joined;
        }
        let inner = format!("{indentation}{}", self.indentation_step());
        let mut text = "(\n".to_owned();
        for line in lines {
            text.extend(
                line.comments
                    .iter()
                    .map(|comment| format!("{inner}{comment}\n")),
            );
            text += &format!("{inner}{},{}\n", line.text, line.remark);
        }
        format!("{text}{indentation})")
    }

    /// For the op's own constructor, and for `jax.ffi` with a legacy version.
    pub fn make_typed(&mut self, used: &Use<'t>) {
        let (Some(call), false) = (used.call, used.has_hidden_arguments()) else {
            return;
        };
        let config = used
            .keyword("backend_config")
            .or_else(|| used.keyword("legacy_backend_config"));
        let descriptor = config
            .and_then(|it| it.child_by_field_name("value"))
            .map(|it| self.text(it));
        if used.name.role == Role::Op {
            let version = self.expand(
                "api_version={jax.interpreters.mlir.i32_attr}(4)",
                "",
                &[],
                call,
            );
            if let Some((config, descriptor)) = config.zip(descriptor) {
                let attribute = self.spell("jax.interpreters.mlir.ir_attribute", call);
                self.edits.replace(
                    config.byte_range(),
                    format!("backend_config={attribute}({{\"opaque\": {descriptor}}})"),
                );
            }
            match (used.version_argument(), used.arguments().last()) {
                (Some(old), _) => self.edits.replace(old.byte_range(), version),
                (None, Some(&last)) => self
                    .edits
                    .replace(last.byte_range(), format!("{}, {version}", self.text(last))),
                (None, None) => {}
            }
            return;
        }
        self.remove_arguments(used.version_argument().into_iter().chain(config));
        if let Some(descriptor) = descriptor {
            let text = self.expand(
                "{functools.partial}($0, opaque=$1)",
                "",
                &[self.text(call), descriptor],
                call,
            );
            self.edits.replace(call.byte_range(), text);
        }
    }
}
