//! Parses Python, and works out which of JAX's names each import or alias stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tree_sitter::{Node, Tree};

use super::file::SourceFile;
use super::names::{Fix, Name};
use super::tokens::{descend, parse};
use crate::support::parallel;

/// A branch for releases below this one, or below an earlier one, is dead on today's JAX.
const NEWEST_JAX: [u32; 2] = [0, 12];

/// A name that an import or a plain assignment gives to a module or to something in it.
#[derive(Clone)]
pub struct Binding {
    pub local: String,
    /// The dotted name that it stands for. A relative import's starts with its dots.
    pub full: String,
    /// What the import loads, which is more than `full` in `import a.b`.
    pub imported: String,
    pub statement: Range<usize>,
    /// Its own part of the statement.
    pub span: Range<usize>,
    pub scope: Range<usize>,
    pub is_assigned: bool,
    /// Whether it comes through another file of the library.
    pub is_passed_on: bool,
    /// Whether the code copes with its absence.
    pub is_guarded: bool,
}

/// By a scope's node and a name: where the values are that the name gets there.
pub(super) type Assignments = BTreeMap<(usize, String), Vec<Range<usize>>>;

pub struct PythonFile<'f> {
    /// Among the project's files.
    pub index: usize,
    pub source: &'f SourceFile,
    pub bindings: Vec<Binding>,
    /// The names that other files import from this one.
    pub exported: BTreeSet<String>,
    tree: Tree,
    pub(super) assignments: OnceLock<Assignments>,
}

pub struct Python<'f> {
    pub files: Vec<PythonFile<'f>>,
}

impl<'f> Python<'f> {
    pub fn read(files: &'f [SourceFile]) -> Self {
        let wanted = files.iter().enumerate().filter(|(_, file)| {
            let words = ["jax", "custom_call", "CUSTOM_CALL", "import *", "from ."];
            file.language.has_python() && words.iter().any(|word| file.text.contains(word))
        });
        let files = parallel::map(&Vec::from_iter(wanted), |&(index, source)| {
            PythonFile::read(index, source)
        });
        let mut python = Self { files };
        // A name may be passed on by a module and then by its package.
        for _ in 0..2 {
            python.follow_own_imports();
        }
        python.files.iter_mut().for_each(PythonFile::bind_aliases);
        python
    }

    fn follow_own_imports(&mut self) {
        for user in 0..self.files.len() {
            for index in 0..self.files[user].bindings.len() {
                let binding = &self.files[user].bindings[index];
                let Some((origin, name)) =
                    self.origin(&self.files[user].source.path, &binding.full)
                else {
                    continue;
                };
                let mut candidates = self.files[origin].bindings.iter();
                let Some(passed) = candidates
                    .find(|it| it.local == name && is_jaxs(&it.full))
                    .cloned()
                else {
                    continue;
                };
                let binding = &mut self.files[user].bindings[index];
                (binding.full, binding.imported) = (passed.full, passed.imported);
                binding.is_guarded |= passed.is_guarded;
                binding.is_passed_on = true;
                self.files[origin].exported.insert(name);
            }
        }
    }

    /// The file of the library that `full` is a name in.
    fn origin(&self, user: &Path, full: &str) -> Option<(usize, String)> {
        let dots = full.len() - full.trim_start_matches('.').len();
        let (module, name) = full[dots..].rsplit_once('.').unwrap_or(("", &full[dots..]));
        if is_jaxs(full) || dots == 0 && module.is_empty() {
            return None;
        }
        let base = if dots == 0 {
            Path::new("")
        } else {
            user.ancestors().nth(dots)?
        };
        let stem = base.join(PathBuf::from_iter(module.split('.')));
        let paths = [stem.with_extension("py"), stem.join("__init__.py")];
        let is_it =
            |file: &PythonFile<'_>| paths.iter().any(|path| file.source.path.ends_with(path));
        Some((self.files.iter().position(is_it)?, name.to_owned()))
    }
}

pub fn is_jaxs(full: &str) -> bool {
    matches!(full.split('.').next(), Some("jax" | "jaxlib"))
}

/// The named nodes inside a node, without comments.
pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| !child.is_extra())
        .collect()
}

/// From the parent outwards.
pub fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

pub fn arguments(call: Node<'_>) -> Vec<Node<'_>> {
    match call.child_by_field_name("arguments") {
        Some(list) if list.kind() == "argument_list" => children(list),
        generator => Vec::from_iter(generator),
    }
}

impl<'f> PythonFile<'f> {
    pub fn read(index: usize, source: &'f SourceFile) -> Self {
        let tree = parse(&source.text, source.language);
        let mut file = Self {
            index,
            source,
            bindings: Vec::new(),
            exported: BTreeSet::new(),
            tree,
            assignments: OnceLock::new(),
        };
        let statements = file.nodes(&["import_statement", "import_from_statement"]);
        let live = statements
            .into_iter()
            .filter(|&statement| !file.is_for_older_jax(statement));
        file.bindings = live
            .flat_map(|statement| file.imported_by(statement))
            .collect();
        file
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn text(&self, node: Node<'_>) -> &'f str {
        &self.source.text[node.byte_range()]
    }

    pub fn field(&self, node: Node<'_>, name: &str) -> &'f str {
        node.child_by_field_name(name)
            .map_or("", |child| self.text(child))
    }

    pub fn nodes(&self, kinds: &[&str]) -> Vec<Node<'_>> {
        let mut found = Vec::new();
        descend(self.root(), |node| {
            found.extend(Some(node).filter(|node| kinds.contains(&node.kind())));
            true
        });
        found
    }

    /// The statement that a binding comes from.
    pub fn statement(&self, binding: &Binding) -> Node<'_> {
        let Range { start, end } = binding.statement;
        self.root()
            .descendant_for_byte_range(start, end)
            .unwrap_or(self.root())
    }

    fn binding(&self, statement: Node<'_>, part: Node<'_>, local: &str, full: String) -> Binding {
        let function = ancestors(statement).find(|it| it.kind() == "function_definition");
        Binding {
            local: local.to_owned(),
            imported: full.clone(),
            full,
            statement: statement.byte_range(),
            span: part.byte_range(),
            scope: function.map_or(0..usize::MAX, |it| it.byte_range()),
            is_assigned: false,
            is_passed_on: false,
            is_guarded: self.is_guarded(statement),
        }
    }

    fn imported_by(&self, statement: Node<'_>) -> Vec<Binding> {
        let module = self.field(statement, "module_name");
        let mut bindings = Vec::new();
        for part in statement.children_by_field_name("name", &mut statement.walk()) {
            let (name, alias) = match part.kind() {
                "aliased_import" => (self.field(part, "name"), Some(self.field(part, "alias"))),
                _ => (self.text(part), None),
            };
            let package = name.split('.').next().unwrap_or(name);
            let separator = if module.is_empty() || module.ends_with('.') {
                ""
            } else {
                "."
            };
            let imported = format!("{module}{separator}{name}");
            let full = if module.is_empty() && alias.is_none() {
                package
            } else {
                &imported
            };
            let binding = self.binding(statement, part, alias.unwrap_or(package), full.to_owned());
            bindings.push(Binding {
                imported,
                ..binding
            });
        }
        if let Some(&star) = children(statement)
            .last()
            .filter(|it| it.kind() == "wildcard_import")
        {
            let used = Name::inside(module).filter(|name| self.source.text.contains(name.last()));
            bindings.extend(
                used.map(|name| self.binding(statement, star, name.last(), name.full.clone())),
            );
        }
        bindings
    }

    /// As in `xc = jax.lib.xla_client`.
    fn bind_aliases(&mut self) {
        let alias = |assignment: Node<'_>| {
            let left = assignment
                .child_by_field_name("left")
                .filter(|it| it.kind() == "identifier")?;
            let full = self
                .resolve(assignment.child_by_field_name("right")?)
                .filter(|it| is_jaxs(it))?;
            let binding = self.binding(assignment.parent()?, left, self.text(left), full);
            Some(Binding {
                is_assigned: true,
                ..binding
            })
        };
        let aliases = Vec::from_iter(self.nodes(&["assignment"]).into_iter().filter_map(alias));
        self.bindings.extend(aliases);
    }

    /// The dotted name that `a.b.c` stands for.
    pub fn resolve(&self, mut node: Node<'_>) -> Option<String> {
        let mut attributes = String::new();
        while node.kind() == "attribute" {
            attributes = format!(".{}{attributes}", self.field(node, "attribute"));
            node = node.child_by_field_name("object")?;
        }
        if node.kind() != "identifier" {
            return None;
        }
        let binding = self.binding_at(self.text(node), node)?;
        Some(binding.full.clone() + &attributes)
    }

    /// What a name means at a place, unless a function there has a variable of that name.
    pub fn binding_at(&self, name: &str, place: Node<'_>) -> Option<&Binding> {
        let visible = self
            .bindings
            .iter()
            .filter(|it| it.local == name && it.scope.contains(&place.start_byte()));
        let binding = visible.min_by_key(|it| (it.scope.len(), it.is_assigned, it.is_guarded))?;
        let functions =
            ancestors(place).filter(|it| ["function_definition", "lambda"].contains(&it.kind()));
        let mut inner = functions.take_while(|it| it.byte_range() != binding.scope);
        (!inner.any(|function| self.declares(function, name))).then_some(binding)
    }

    pub(super) fn declares(&self, function: Node<'_>, name: &str) -> bool {
        let mut is_declared = false;
        descend(function, |node| {
            is_declared |=
                self.text(node) == name && node.kind() == "identifier" && is_target(node);
            node == function
                || !["function_definition", "lambda"].contains(&node.kind())
                    && self.text(node).contains(name)
        });
        is_declared
    }

    /// With those in `__all__`.
    pub fn names_read(&self) -> BTreeSet<&'f str> {
        let lists = self
            .nodes(&["assignment"])
            .into_iter()
            .filter(|it| self.field(*it, "left") == "__all__");
        let listed = lists.flat_map(|it| self.field(it, "right").split(['"', '\'']));
        self.nodes(&["identifier"])
            .into_iter()
            .filter(|&node| is_read(node))
            .map(|node| self.text(node))
            .chain(listed)
            .collect()
    }

    /// Whether it has a function of this name at its top.
    pub fn defines(&self, name: &str) -> bool {
        children(self.root())
            .into_iter()
            .any(|it| it.kind() == "function_definition" && self.field(it, "name") == name)
    }

    /// Whether a `try` or a `hasattr` around it copes with a name that JAX lacks.
    pub fn is_guarded(&self, node: Node<'_>) -> bool {
        let handles_absence = |clause: &Node<'_>| {
            let head = self.text(*clause).split(':').next().unwrap_or_default();
            let errors = [
                "ImportError",
                "ModuleNotFoundError",
                "AttributeError",
                "Exception",
            ];
            clause.kind() == "except_clause"
                && (head.trim() == "except" || errors.iter().any(|it| head.contains(it)))
        };
        // A fallback that is gone too copes with nothing.
        let is_gone = |clause: &Node<'_>| {
            let imports = children(*clause).into_iter().flat_map(children);
            imports
                .filter(|it| it.kind() == "import_from_statement")
                .any(|import| {
                    let names =
                        Vec::from_iter(import.children_by_field_name("name", &mut import.walk()));
                    let module = self.field(import, "module_name");
                    let full = |name: &Node<'_>| {
                        format!(
                            "{module}.{}",
                            self.text(*name).split(' ').next().unwrap_or_default()
                        )
                    };
                    let is_removed =
                        |full: String| Name::covering(&full).is_some_and(Name::is_removed);
                    names.iter().map(full).any(is_removed)
                })
        };
        let steps = [node]
            .into_iter()
            .chain(ancestors(node))
            .zip(ancestors(node));
        steps.into_iter().any(|(inner, outer)| match outer.kind() {
            "try_statement" => {
                let handlers = Vec::from_iter(children(outer).into_iter().filter(handles_absence));
                let is_body = outer.child_by_field_name("body") == Some(inner);
                let is_tried = is_body && !children(inner).is_empty() && !handlers.is_empty();
                let is_own_fallback = is_gone(&outer) && handlers.iter().any(is_gone);
                handlers.contains(&inner) || is_tried && !is_own_fallback && self.is_small(inner)
            }
            "if_statement" => self.field(outer, "condition").contains("hasattr("),
            _ => false,
        })
    }

    /// A `try` that probes for a name holds imports and aliases. One that does the library's work
    /// is there for something else, such as a missing GPU module.
    fn is_small(&self, block: Node<'_>) -> bool {
        let is_probe = |statement: &Node<'_>| {
            statement.kind().starts_with("import_") || self.text(*statement).contains('=')
        };
        children(block)
            .iter()
            .all(|it| is_probe(it) && !self.text(*it).contains("register_"))
    }

    /// Whether it is in the branch that a test of JAX's version keeps for older releases.
    pub fn is_for_older_jax(&self, node: Node<'_>) -> bool {
        let steps = [node]
            .into_iter()
            .chain(ancestors(node))
            .zip(ancestors(node));
        steps
            .filter(|(_, outer)| outer.kind() == "if_statement")
            .any(|(inner, outer)| {
                let Some(test) = outer
                    .child_by_field_name("condition")
                    .filter(|it| it.kind() == "comparison_operator")
                else {
                    return false;
                };
                let subject = children(test)
                    .first()
                    .map(|it| self.text(*it).to_lowercase())
                    .unwrap_or_default();
                let is_jaxs_version = subject.contains("jax") && subject.contains("version");
                let limit = children(test).last().map_or("", |it| self.text(*it));
                let numbers = Vec::from_iter(
                    limit
                        .split(|it: char| !it.is_ascii_digit())
                        .filter_map(|it| it.parse::<u32>().ok()),
                );
                if numbers
                    .first_chunk()
                    .is_some_and(|release| *release > NEWEST_JAX)
                {
                    return false;
                }
                let is_first_branch = outer.child_by_field_name("consequence") == Some(inner);
                match self.field(test, "operators") {
                    "<" | "<=" => is_jaxs_version && is_first_branch,
                    ">" | ">=" => is_jaxs_version && !is_first_branch && inner != test,
                    _ => false,
                }
            })
    }
}

/// Whether an identifier reads a variable.
pub fn is_read(node: Node<'_>) -> bool {
    let Some(parent) = node.parent() else {
        return false;
    };
    let labels = ["attribute", "name", "alias"];
    let is_label = labels
        .iter()
        .any(|it| parent.child_by_field_name(it) == Some(node));
    !is_label && parent.kind() != "dotted_name" && !is_target(node)
}

/// Whether an identifier is a parameter, or is assigned to.
fn is_target(mut node: Node<'_>) -> bool {
    while let Some(parent) = node.parent() {
        match parent.kind() {
            "parameters" | "lambda_parameters" | "as_pattern_target" => return true,
            "pattern_list"
            | "tuple_pattern"
            | "list_pattern"
            | "list_splat_pattern"
            | "dictionary_splat_pattern" => node = parent,
            "typed_parameter"
            | "default_parameter"
            | "typed_default_parameter"
            | "assignment"
            | "for_statement"
            | "for_in_clause" => {
                return parent.named_child(0) == Some(node);
            }
            _ => break,
        }
    }
    false
}

impl Binding {
    /// The entry of what it imports, if today's JAX lacks that.
    pub fn removed(&self) -> Option<&'static Name> {
        let name = Name::covering(&self.imported).filter(|name| name.is_removed());
        // A name that has only moved is mended where it first enters the library.
        let is_mended_elsewhere = |name: &&Name| self.is_passed_on && name.fix != Fix::Module;
        name.filter(|name| !self.is_guarded && !self.is_assigned && !is_mended_elsewhere(name))
    }
}
