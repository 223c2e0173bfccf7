//! The places where Python code uses one of JAX's old names, or makes a legacy call.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::names::{Fix, Name, Role};
use super::python::{Binding, PythonFile, arguments, is_jaxs, is_read};
use crate::customcall::Builtin;

pub struct Use<'t> {
    pub file: &'t PythonFile<'t>,
    pub name: &'static Name,
    /// The expression that stands for the name.
    pub node: Node<'t>,
    /// The call that it is the function of.
    pub call: Option<Node<'t>>,
    /// Of the expression's first identifier.
    pub binding: &'t Binding,
}

impl<'t> PythonFile<'t> {
    /// Each expression that starts with one of JAX's names: its parts from the shortest, with the
    /// dotted names that they stand for.
    fn chains(
        &'t self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<(&'t Binding, Vec<(Node<'t>, String)>)> {
        let parts = |first: Node<'t>, binding: &Binding| {
            let parts =
                std::iter::successors(Some((first, binding.full.clone())), |(inner, full)| {
                    let outer = inner.parent().filter(|it| it.kind() == "attribute")?;
                    Some((outer, format!("{full}.{}", self.field(outer, "attribute"))))
                });
            Vec::from_iter(parts)
        };
        let chain = |first: Node<'t>| {
            // Looking for a variable that hides the name is slow, so it comes last.
            let mut named = self
                .bindings
                .iter()
                .filter(|it| it.local == self.text(first) && is_jaxs(&it.full));
            let may_count =
                named.any(|it| parts(first, it).iter().any(|(_, full)| is_wanted(full)));
            if !may_count || !is_read(first) || self.is_for_older_jax(first) {
                return None;
            }
            let binding = self
                .binding_at(self.text(first), first)
                .filter(|it| is_jaxs(&it.full))?;
            Some((binding, parts(first, binding)))
        };
        self.nodes(&["identifier"])
            .into_iter()
            .filter_map(chain)
            .collect()
    }

    pub fn uses(&'t self) -> Vec<Use<'t>> {
        let longest = |(binding, parts): (&'t Binding, Vec<(Node<'t>, String)>)| {
            let (node, name) = parts
                .iter()
                .rev()
                .find_map(|(node, full)| Some((*node, Name::find(full)?)))?;
            let call = node.parent().filter(|it| {
                it.kind() == "call" && it.child_by_field_name("function") == Some(node)
            });
            Some(Use {
                file: self,
                name,
                node,
                call,
                binding,
            })
        };
        self.chains(|full| Name::find(full).is_some())
            .into_iter()
            .filter_map(longest)
            .collect()
    }

    /// Every name of JAX that the file relies on, with its place.
    pub fn names_relied_on(&'t self) -> Vec<(usize, String)> {
        let imports = self
            .bindings
            .iter()
            .filter(|it| is_jaxs(&it.imported) && !it.is_guarded && !it.is_passed_on);
        let mut names = Vec::from_iter(imports.map(|it| (it.span.start, it.imported.clone())));
        for (binding, mut parts) in self.chains(|_| true) {
            let longest = parts
                .pop()
                .filter(|(node, _)| !binding.is_guarded && !self.is_guarded(*node));
            if !parts.is_empty()
                && let Some((node, full)) = longest
            {
                names.push((node.start_byte(), full));
            }
        }
        names
    }

    /// The calls that make a capsule with XLA's name, as through ctypes.
    pub fn named_capsules(&self) -> Vec<Node<'_>> {
        let is_name = |node: &Node<'_>| {
            node.kind() == "string" && self.text(*node).contains("\"xla._CUSTOM_CALL_TARGET\"")
                || self.text(*node).ends_with("'xla._CUSTOM_CALL_TARGET'")
        };
        if !self.source.text.contains("xla._CUSTOM_CALL_TARGET") {
            return Vec::new();
        }
        let assignments = self.nodes(&["assignment"]).into_iter();
        let constants = assignments.filter(|it| {
            it.child_by_field_name("right")
                .is_some_and(|value| is_name(&value))
        });
        let constants = BTreeSet::from_iter(constants.map(|it| self.field(it, "left")));
        let makes_one = |call: &Node<'_>| match arguments(*call)[..] {
            [_, name, _] => is_name(&name) || constants.contains(self.text(name)),
            _ => false,
        };
        self.nodes(&["call"])
            .into_iter()
            .filter(makes_one)
            .collect()
    }
}

impl<'t> Use<'t> {
    pub fn arguments(&self) -> Vec<Node<'t>> {
        self.call.map(arguments).unwrap_or_default()
    }

    pub fn positional(&self) -> Vec<Node<'t>> {
        let mut arguments = self.arguments();
        arguments.retain(|it| !["keyword_argument", "dictionary_splat"].contains(&it.kind()));
        arguments
    }

    /// The whole `name=value`.
    pub fn keyword(&self, name: &str) -> Option<Node<'t>> {
        let mut arguments = self.arguments().into_iter();
        arguments.find(|it| it.kind() == "keyword_argument" && self.file.field(*it, "name") == name)
    }

    pub fn value_of(&self, keyword: &str) -> Option<Node<'t>> {
        self.keyword(keyword)?.child_by_field_name("value")
    }

    /// Whether some arguments are not in sight: the name is passed on, or takes `*` or `**`.
    pub fn has_hidden_arguments(&self) -> bool {
        self.call.is_none()
            || self
                .arguments()
                .iter()
                .any(|it| it.kind().ends_with("_splat"))
    }

    /// The argument that gives the API version.
    pub fn version_argument(&self) -> Option<Node<'t>> {
        let is_registration = matches!(
            self.name.role,
            Role::LegacyRegistration | Role::TypedRegistration
        );
        let by_name = self
            .keyword("api_version")
            .or_else(|| self.keyword("custom_call_api_version"));
        match by_name {
            None if is_registration => self.positional().get(3).copied(),
            _ => by_name,
        }
    }

    /// That argument, or else its value in `functools.partial(name, ...)` or in `**options`.
    fn version_expressions(&self) -> Vec<Node<'t>> {
        let file = self.file;
        if let Some(argument) = self.version_argument() {
            return vec![argument.child_by_field_name("value").unwrap_or(argument)];
        }
        let partial = self.node.parent().and_then(|list| list.parent());
        let partial = partial.filter(|it| file.field(*it, "function").ends_with("partial"));
        let options = self
            .arguments()
            .into_iter()
            .filter(|it| it.kind() == "dictionary_splat");
        let options = options
            .filter_map(|it| it.named_child(0))
            .flat_map(|it| file.possible_values(it));
        let version = |holder| {
            file.entry(holder, "api_version")
                .or(file.entry(holder, "custom_call_api_version"))
        };
        partial
            .into_iter()
            .chain(options)
            .filter_map(version)
            .collect()
    }

    /// The versions that it may be given, each the last number in `2` or `i32_attr(2)`. `None` is
    /// one that only running would tell.
    fn versions(&self) -> Vec<Option<u32>> {
        let number = |value: Node<'_>| {
            let text = self
                .file
                .text(value)
                .trim_end_matches([')', ' ', '\n', ',']);
            text.rsplit(|it: char| !it.is_alphanumeric() && it != '_')
                .next()?
                .parse()
                .ok()
        };
        let values = self
            .version_expressions()
            .into_iter()
            .flat_map(|it| self.file.possible_values(it));
        values.map(number).collect()
    }

    /// The target's name, if the file spells it out.
    pub fn target(&self) -> Option<&'t str> {
        let index = if self.name.role == Role::Op { 2 } else { 0 };
        let by_name = ["call_target_name", "target_name", "name"]
            .iter()
            .find_map(|it| self.value_of(it));
        let mut node = by_name.or_else(|| self.positional().get(index).copied())?;
        if node.kind() == "call"
            && self
                .file
                .field(node, "function")
                .ends_with("StringAttr.get")
        {
            node = *arguments(node).first()?;
        }
        if let [only] = self.file.possible_values(node)[..] {
            node = only;
        }
        if node.kind() != "string" {
            return None;
        }
        let text = self.file.text(node).trim_start_matches('b');
        text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])
    }

    pub fn calls_builtin(&self) -> bool {
        self.target()
            .is_some_and(|target| Builtin::of(target).is_some())
    }

    /// Whether `custom_call` or the op is told to be typed.
    pub fn has_typed_config(&self) -> bool {
        let is_dictionary = |value: Node<'_>| {
            value.kind() == "dictionary" || self.file.text(value).starts_with("dict(")
        };
        self.versions() == [Some(4)] || self.value_of("backend_config").is_some_and(is_dictionary)
    }

    pub fn is_legacy_registration(&self) -> bool {
        match self.name.role {
            Role::LegacyRegistration if self.versions().is_empty() => !self.is_alias(),
            Role::LegacyRegistration | Role::TypedRegistration => {
                self.versions().contains(&Some(0))
            }
            _ => false,
        }
    }

    pub fn is_legacy_lowering(&self) -> bool {
        let is_legacy = match self.name.role {
            Role::Helper => !self.has_typed_config() && !self.is_alias(),
            Role::Op if self.versions().is_empty() => {
                !self.has_hidden_arguments()
                    && !self.file.source.text.contains("mhlo.backend_config")
            }
            Role::Op | Role::FfiCall | Role::FfiLowering => self
                .versions()
                .into_iter()
                .flatten()
                .any(|version| version < 4),
            _ => false,
        };
        is_legacy && !self.calls_builtin()
    }

    /// Whether it only gets a second name, whose own uses count.
    pub fn is_alias(&self) -> bool {
        let mut aliases = self.file.bindings.iter().filter(|it| it.is_assigned);
        aliases.any(|it| {
            it.statement.end == self.node.end_byte()
                && it.statement.contains(&self.node.start_byte())
        })
    }

    /// Whether the whole name came from an import or an alias, so that mending that mends this.
    pub fn is_bare(&self) -> bool {
        self.node.kind() == "identifier"
    }

    pub fn is_guarded(&self) -> bool {
        self.binding.is_guarded || self.file.is_guarded(self.node)
    }

    /// Whether today's JAX has the name, and would refuse these arguments.
    pub fn has_old_arguments(&self) -> bool {
        let is_number = |it: &Node<'_>| self.file.text(*it).parse::<f64>().is_ok();
        match (self.name.fix, self.name.role) {
            (Fix::OldArguments(count, _), _) => match self.call {
                Some(_) => self.arguments().len() == count && !self.has_hidden_arguments(),
                None => count == 1 && self.is_mapped(),
            },
            (_, Role::Constant) => {
                let has_bare_number = self.arguments().first().is_some_and(is_number)
                    && self.keyword("aval").is_none();
                has_bare_number || self.keyword("canonicalize_types").is_some()
            }
            _ => false,
        }
    }

    /// As in `map(name, values)`.
    pub fn is_mapped(&self) -> bool {
        let call = self
            .node
            .parent()
            .and_then(|list| list.parent())
            .filter(|it| it.kind() == "call");
        call.is_some_and(|it| {
            self.file.field(it, "function").ends_with("map") && arguments(it).len() == 2
        })
    }
}
