//! The legacy kernels of native code, the capsules that hand them to Python, and their handlers.

use std::collections::BTreeSet;
use std::ops::Range;

use super::file::{Language, SourceFile};
use super::tokens::{Token, tokens};
use crate::support::parallel;

const CAPSULE_NAME: &str = "xla._CUSTOM_CALL_TARGET";
/// What `port/typed_ffi.h` offers.
const WRAPPERS: [&str; 3] = ["typed_ffi_handler", "typed_ffi_wrap", "TYPED_FFI_EXPORT"];

/// What a kernel takes before its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Convention {
    Cpu,
    CpuWithDescriptor,
    Gpu,
}

/// A definition or a declaration with a legacy signature.
pub struct Kernel<'f> {
    pub file: usize,
    /// `]` for a lambda.
    pub name: Token<'f>,
    pub convention: Convention,
    /// Whether its type alone tells the convention: a stream that is a `void*` does not.
    pub is_deducible: bool,
    /// Of a definition.
    pub body: Option<Range<usize>>,
    has_c_linkage: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Called,
    AddressTaken,
    Wrapped,
}

/// A kernel's name elsewhere than in its declarations.
pub struct Mention<'f> {
    pub file: usize,
    pub name: Token<'f>,
    /// With its namespace, its template arguments and an `&`.
    pub span: Range<usize>,
    pub usage: Usage,
}

/// A call that makes a capsule with XLA's name.
pub struct Capsule {
    pub file: usize,
    /// Its first argument.
    pub pointer: Range<usize>,
    /// That argument without its cast to `void*`, if it is a name that still has a kernel's type.
    pub typed_pointer: Option<Range<usize>>,
    is_wrapped: bool,
}

pub struct Native<'f> {
    files: &'f [SourceFile],
    /// Empty for a file that has no part in custom calls.
    pub tokens: Vec<Vec<Token<'f>>>,
    pub kernels: Vec<Kernel<'f>>,
    pub mentions: Vec<Mention<'f>>,
    pub capsules: Vec<Capsule>,
    /// Whether Python makes capsules of exported symbols.
    has_python_capsules: bool,
}

impl<'f> Native<'f> {
    pub fn read(files: &'f [SourceFile], has_python_capsules: bool) -> Self {
        let tokens_where = |is_wanted: &(dyn Fn(usize, &str) -> bool + Sync)| {
            parallel::map(
                &Vec::from_iter(files.iter().enumerate()),
                |&(index, file)| {
                    let counts = file.language != Language::Python && is_wanted(index, &file.text);
                    if counts { tokens(file) } else { Vec::new() }
                },
            )
        };
        let mut all =
            tokens_where(&|_, text| text.contains(CAPSULE_NAME) || has_pointer_table(text));
        let scans = |all: &'_ [Vec<Token<'f>>]| {
            let pairs = files.iter().zip(all).enumerate();
            Vec::from_iter(pairs.map(|(index, (file, tokens))| Scan {
                index,
                file,
                tokens: tokens.clone(),
            }))
        };
        let first = scans(&all);
        let kernels = Vec::from_iter(first.iter().flat_map(Scan::kernels));
        let names = BTreeSet::from_iter(
            kernels
                .iter()
                .filter(|it| it.name.is_word())
                .map(|it| it.name.text),
        );
        let constants = BTreeSet::from_iter(first.iter().flat_map(Scan::capsule_constants));
        let headers = kernels
            .iter()
            .filter_map(|kernel| files[kernel.file].path.file_name()?.to_str());
        let related = BTreeSet::from_iter(headers.chain([
            "apsul",
            "pybind",
            "nanobind",
            "Python.h",
            "_FFI",
            "typed_ffi",
        ]));
        let more = tokens_where(&|index, text| {
            // A kernel may have a common name, which a vendored library is full of.
            let is_related = || related.iter().any(|word| text.contains(word));
            all[index].is_empty()
                && names.union(&constants).any(|name| text.contains(name))
                && is_related()
        });
        all.iter_mut()
            .zip(more)
            .for_each(|(known, added)| known.extend(added));
        let scans = scans(&all);
        Self {
            mentions: scans
                .iter()
                .flat_map(|scan| scan.mentions(&kernels))
                .collect(),
            capsules: scans
                .iter()
                .flat_map(|scan| scan.capsules(&constants))
                .collect(),
            files,
            tokens: all,
            kernels,
            has_python_capsules,
        }
    }

    pub fn mentions_of(
        &self,
        kernel: &Kernel<'_>,
        usage: Usage,
    ) -> impl Iterator<Item = &Mention<'f>> {
        let mentions = self.mentions.iter();
        mentions.filter(move |it| it.usage == usage && it.name.text == kernel.name.text)
    }

    fn is(&self, kernel: &Kernel<'_>, usage: Usage) -> bool {
        self.mentions_of(kernel, usage).next().is_some()
    }

    /// Whether ctypes would find it by its symbol, and nothing else hands it out.
    pub fn is_loaded_by_symbol(&self, kernel: &Kernel<'_>) -> bool {
        let mut declarations = self
            .kernels
            .iter()
            .filter(|it| it.name.text == kernel.name.text);
        declarations.any(|it| it.has_c_linkage)
            && (self.has_python_capsules || self.capsules.is_empty())
            && !self.is(kernel, Usage::AddressTaken)
    }

    /// The file whose capsules a kernel most likely goes through: the nearest to its use.
    fn capsule_file(&self, kernel: &Kernel<'_>) -> Option<usize> {
        let used_in = self
            .mentions_of(kernel, Usage::AddressTaken)
            .next()
            .map_or(kernel.file, |it| it.file);
        let files = self.capsules.iter().map(|capsule| capsule.file);
        files.max_by_key(|&file| {
            let (user, maker) = (&self.files[used_in], &self.files[file]);
            let name = maker.path.file_name().unwrap_or_default().to_string_lossy();
            (
                file == used_in,
                user.text.contains(&*name),
                user.closeness(maker),
            )
        })
    }

    /// Whether it may reach XLA as a pointer that has passed no wrapper.
    fn is_handed_out_bare(&self, kernel: &Kernel<'_>) -> bool {
        let is_internal = self.is(kernel, Usage::Called) || self.is(kernel, Usage::Wrapped);
        !self.is_loaded_by_symbol(kernel) && (self.is(kernel, Usage::AddressTaken) || !is_internal)
    }

    /// The kernels that go through the capsules of a file.
    pub fn kernels_through(&self, file: usize) -> Vec<&Kernel<'f>> {
        let kernels = self.kernels.iter();
        kernels
            .filter(|it| self.is_handed_out_bare(it) && self.capsule_file(it) == Some(file))
            .collect()
    }

    pub fn has_typed_handlers(&self, file: usize) -> bool {
        let text = &self.files[file].text;
        text.contains("XLA_FFI_") || WRAPPERS.iter().any(|wrapper| text.contains(wrapper))
    }

    pub fn legacy_capsules(&self) -> impl Iterator<Item = &Capsule> {
        let is_typed = (0..self.files.len()).any(|file| self.has_typed_handlers(file));
        let takes_address = |file| {
            self.kernels_through(file)
                .iter()
                .any(|it| self.is(it, Usage::AddressTaken))
        };
        let is_legacy =
            move |it: &&Capsule| !it.is_wrapped && (!is_typed || takes_address(it.file));
        self.capsules.iter().filter(is_legacy)
    }

    /// Each kernel that no typed handler stands before: at its definition, if that is here.
    pub fn legacy_kernels(&self) -> impl Iterator<Item = &Kernel<'f>> {
        let is_defined = |name| {
            self.kernels
                .iter()
                .any(|it| it.name.text == name && it.body.is_some())
        };
        let is_legacy = |kernel: &Kernel<'_>| match self.is_loaded_by_symbol(kernel) {
            true => {
                let mut calls = self.mentions_of(kernel, Usage::Called);
                !self.is(kernel, Usage::Wrapped)
                    && !calls.any(|it| self.files[it.file].text.contains("XLA_FFI_"))
            }
            false => {
                let file = self.capsule_file(kernel);
                let is_wrapped = self
                    .capsules
                    .iter()
                    .any(|it| Some(it.file) == file && it.is_wrapped);
                self.is_handed_out_bare(kernel) && !is_wrapped
            }
        };
        let kernels = self.kernels.iter();
        kernels.filter(move |it| (it.body.is_some() || !is_defined(it.name.text)) && is_legacy(it))
    }
}

/// Whether the text may hold `void**`, however it is spaced or qualified.
fn has_pointer_table(text: &str) -> bool {
    text.match_indices("void").any(|(at, _)| {
        let mut rest = text[at + 4..].trim_start();
        for _ in 0..2 {
            rest = rest.trim_start_matches("const").trim_start();
            match rest.strip_prefix('*') {
                Some(after) => rest = after.trim_start(),
                None => {
                    return rest
                        .split([',', ')'])
                        .next()
                        .is_some_and(|it| it.ends_with("[]"));
                }
            }
        }
        true
    })
}

/// One parameter of a function.
struct Parameter<'f> {
    /// The first word of its type, without qualifiers or namespaces.
    base: &'f str,
    name: String,
    pointers: usize,
    is_const: bool,
}

impl<'f> Parameter<'f> {
    fn new(tokens: &[Token<'f>]) -> Self {
        let is_qualifier = |word: &str| {
            ["const", "struct", "unsigned"].contains(&word) || word.contains("restrict")
        };
        let is_namespace = |index: usize| {
            tokens
                .get(index + 1)
                .is_some_and(|next| [":", "."].contains(&next.text))
        };
        let words = tokens.iter().enumerate();
        let mut words = words
            .filter(|&(index, it)| it.is_word() && !is_qualifier(it.text) && !is_namespace(index));
        Self {
            base: words.next().map_or("", |(_, word)| word.text),
            name: words
                .next()
                .map(|(_, word)| word.text.to_lowercase())
                .unwrap_or_default(),
            pointers: tokens
                .iter()
                .filter(|it| ["*", "["].contains(&it.text))
                .count(),
            is_const: tokens.iter().any(|it| it.text == "const"),
        }
    }

    fn is(&self, base: &str, pointers: usize) -> bool {
        self.base == base && self.pointers == pointers
    }

    fn names_results(&self) -> bool {
        self.name.contains("out") || self.name.starts_with("res")
    }

    fn is_status(&self) -> bool {
        self.pointers == 1 && (self.base.contains("Status") || self.base == "void")
    }
}

fn convention(parameters: &[Parameter<'_>]) -> Option<Convention> {
    let [first, table, rest @ ..] = parameters else {
        return None;
    };
    let (has_descriptor, rest) = match rest {
        [opaque, size, rest @ ..]
            if (opaque.is("char", 1) || opaque.is("void", 1)) && size.pointers == 0 =>
        {
            (true, rest)
        }
        _ => (false, rest),
    };
    if !table.is("void", 2) || rest.len() > 1 || !rest.iter().all(Parameter::is_status) {
        return None;
    }
    let is_stream = first.base.to_lowercase().contains("stream")
        || first.name.contains("stream")
        || first.base == "void" && !table.is_const && table.name.contains("buffers");
    if has_descriptor && is_stream {
        return Some(Convention::Gpu);
    }
    // Plenty of C takes two such pointers for other ends.
    let is_xlas = first.names_results()
        || table.is_const && !table.names_results()
        || rest
            .iter()
            .any(|status| status.base.contains("XlaCustomCallStatus"));
    match (
        (first.base == "void" || first.names_results()) && first.pointers > 0 && is_xlas,
        has_descriptor,
    ) {
        (false, _) => None,
        (true, false) => Some(Convention::Cpu),
        (true, true) => Some(Convention::CpuWithDescriptor),
    }
}

/// The tokens of one file.
struct Scan<'f> {
    index: usize,
    file: &'f SourceFile,
    tokens: Vec<Token<'f>>,
}

impl<'f> Scan<'f> {
    /// Empty outside the file, so that a pattern may look around freely.
    fn at(&self, index: usize) -> &'f str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    fn before(&self, index: usize, steps: usize) -> &'f str {
        self.at(index.wrapping_sub(steps))
    }

    fn span(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].start..self.tokens[tokens.end - 1].end()
    }

    /// The token that closes the bracket at `open`.
    fn closing(&self, open: usize) -> Option<usize> {
        let (opener, mut depth) = (self.at(open), 0);
        let closer = [("(", ")"), ("{", "}"), ("<", ">"), ("[", "]")]
            .into_iter()
            .find(|pair| pair.0 == opener)?
            .1;
        let candidates =
            (open..self.tokens.len()).take_while(|&index| opener != "<" || self.at(index) != ";");
        candidates.into_iter().find(|&index| {
            depth += i32::from(self.at(index) == opener) - i32::from(self.at(index) == closer);
            depth == 0
        })
    }

    /// The brackets that are open at `index`, from the innermost.
    fn enclosing(&self, index: usize) -> impl Iterator<Item = usize> {
        let mut depth = 0;
        (0..index)
            .rev()
            .filter(move |&earlier| match self.at(earlier) {
                "(" | "{" if depth == 0 => true,
                text => {
                    depth += i32::from([")", "}"].contains(&text))
                        - i32::from(["(", "{"].contains(&text));
                    false
                }
            })
    }

    fn kernels(&self) -> Vec<Kernel<'f>> {
        let opens = (1..self.tokens.len()).filter(|&index| self.at(index) == "(");
        opens.filter_map(|open| self.kernel(open)).collect()
    }

    fn kernel(&self, open: usize) -> Option<Kernel<'f>> {
        let name = &self.tokens[open - 1];
        let start = self.qualified_start(open - 1);
        let returns_nothing =
            (1..=2).any(|steps| ["void", "auto"].contains(&self.before(start, steps)));
        let is_function = name.is_word() && returns_nothing && self.before(start, 1) != "*";
        let is_lambda = name.text == "]" && self.file.language == Language::Cpp;
        if !is_function && !is_lambda {
            return None;
        }
        let close = self.closing(open)?;
        let parameters = self.tokens[open + 1..close].split(|token| token.text == ",");
        let parameters = Vec::from_iter(parameters.filter(|it| !it.is_empty()).map(Parameter::new));
        let convention = convention(&parameters)?;
        let mut specifiers = (0..start).rev().take_while(|&index| {
            let is_same_context = self.tokens[index].in_directive == name.in_directive;
            is_same_context && ![";", "{", "}", "#"].contains(&self.at(index))
        });
        let is_local = specifiers
            .clone()
            .any(|index| ["static", "template", "typedef"].contains(&self.at(index)));
        let is_exported = |word: &str| {
            word == "\"C\""
                || ["EXPORT", "EXTERN", "_API"]
                    .iter()
                    .any(|it| word.contains(it))
        };
        let has_c_linkage = self.file.language == Language::C
            || specifiers.any(|index| is_exported(self.at(index)))
            || self
                .enclosing(open)
                .any(|brace| self.before(brace, 1) == "\"C\"");
        Some(Kernel {
            file: self.index,
            name: name.clone(),
            convention,
            is_deducible: (convention == Convention::Gpu) != (parameters[0].base == "void"),
            body: self.body(open, close),
            has_c_linkage: has_c_linkage
                && !is_local
                && name.is_word()
                && self.file.language != Language::Cython,
        })
    }

    fn body(&self, open: usize, close: usize) -> Option<Range<usize>> {
        let mut rest = close + 1..self.tokens.len();
        if self.file.language == Language::Cython {
            let line = self.tokens[close].start..self.file.line_end(self.tokens[close].start);
            let colon = rest
                .clone()
                .take_while(|&it| line.contains(&self.tokens[it].start))
                .find(|&it| self.at(it) == ":")?;
            let depth = |index: usize| self.file.indentation(self.tokens[index].start).len();
            let end =
                rest.find(|&it| self.tokens[it].start >= line.end && depth(it) <= depth(open));
            return Some(self.span(colon..end.unwrap_or(self.tokens.len())));
        }
        let brace = rest.find(|&index| [";", "{"].contains(&self.at(index)))?;
        Some(self.span(brace..self.closing(brace)? + 1))
    }

    /// Where `a::b::name` starts.
    fn qualified_start(&self, mut name: usize) -> usize {
        while name >= 3
            && self.before(name, 1) == ":"
            && self.before(name, 2) == ":"
            && self.tokens[name - 3].is_word()
        {
            name -= 3;
        }
        name
    }

    fn mentions(&self, kernels: &[Kernel<'f>]) -> Vec<Mention<'f>> {
        let names = BTreeSet::from_iter(kernels.iter().map(|kernel| kernel.name.text));
        let own = Vec::from_iter(kernels.iter().filter(|kernel| kernel.file == self.index));
        let indices = (0..self.tokens.len()).filter(|&index| {
            let token = &self.tokens[index];
            token.is_word()
                && names.contains(token.text)
                && !own.iter().any(|it| it.name.start == token.start)
        });
        let indices = Vec::from_iter(indices);
        // A variable may have a kernel's name.
        let declares = |index: usize| {
            let before = self.before(index, 1);
            let is_type = before == "*"
                || before != "return" && index > 0 && self.tokens[index - 1].is_word();
            is_type && !["(", "<"].contains(&self.at(index + 1))
        };
        let variables = BTreeSet::from_iter(
            indices
                .iter()
                .filter(|&&it| declares(it))
                .map(|&it| self.at(it)),
        );
        let mention = |index: usize| {
            let name = &self.tokens[index];
            let mut start = self.qualified_start(index);
            start -= usize::from(self.before(start, 1) == "&");
            let is_template = self.at(index + 1)
                == if self.file.language == Language::Cython {
                    "["
                } else {
                    "<"
                };
            let end = 1 + if is_template {
                self.closing(index + 1)?
            } else {
                index
            };
            let in_kernel = own.iter().any(|it| {
                it.body
                    .as_ref()
                    .is_some_and(|body| body.contains(&name.start))
            });
            let is_cast = (1..=4).any(|steps| self.before(start, steps) == "void");
            let is_value = ["(", ",", "{", ")", ">", "=", "?", ":", "return"]
                .contains(&self.before(start, 1))
                && !["=", "[", "."].contains(&self.at(end))
                && (is_cast || !variables.contains(name.text));
            let usage = match self.at(end) {
                _ if self.before(index, 1) == "." => return None,
                "(" => Usage::Called,
                _ if self.is_in_wrapper(index) => Usage::Wrapped,
                _ if is_value && !in_kernel && self.before(start, 2) != "decltype" => {
                    Usage::AddressTaken
                }
                _ => return None,
            };
            Some(Mention {
                file: self.index,
                name: name.clone(),
                span: self.span(start..end),
                usage,
            })
        };
        // In a macro, the kernel's name may be a parameter, which means nothing elsewhere.
        let is_parameter = |it: &Mention<'_>| {
            let mut declarations = kernels
                .iter()
                .filter(|kernel| kernel.name.text == it.name.text);
            it.usage != Usage::Wrapped && declarations.all(|kernel| kernel.name.in_directive)
        };
        indices
            .iter()
            .copied()
            .filter_map(mention)
            .filter(|it| !is_parameter(it))
            .collect()
    }

    fn is_in_wrapper(&self, index: usize) -> bool {
        self.enclosing(index)
            .take(2)
            .any(|open| WRAPPERS.contains(&self.before(open, 1)))
    }

    fn is_capsule_name(&self, index: usize) -> bool {
        self.at(index)
            .strip_suffix(['"', '\''])
            .is_some_and(|text| text.ends_with(CAPSULE_NAME))
    }

    /// The variables and macros that hold XLA's name for capsules.
    fn capsule_constants(&self) -> Vec<&'f str> {
        let literals = (0..self.tokens.len()).filter(|&index| self.is_capsule_name(index));
        let constant = |index: usize| match self.before(index, 1) {
            "=" if self.before(index, 2) == "]" => Some(self.before(index, 4)),
            "=" => Some(self.before(index, 2)),
            name if self.before(index, 2) == "define" => Some(name),
            _ => None,
        };
        literals.filter_map(constant).collect()
    }

    fn capsules(&self, constants: &BTreeSet<&str>) -> Vec<Capsule> {
        let capsule = |name: usize| {
            let comma = self
                .qualified_start(name)
                .checked_sub(1)
                .filter(|&it| self.at(it) == ",")?;
            let open = self.enclosing(comma).next()?;
            let mut callee = (1..=2).map(|steps| self.before(open, steps).to_lowercase());
            let makes_one =
                callee.any(|word| ["capsule", "pycapsule_new", "return"].contains(&&*word));
            if !makes_one || open + 1 == comma {
                return None;
            }
            let mut earlier = (1..=80)
                .map(|steps| self.before(open, steps))
                .take_while(|&text| text != "}");
            let is_typed = earlier.any(|text| text.starts_with("XLA_FFI_"));
            (!is_typed).then(|| Capsule {
                file: self.index,
                pointer: self.span(open + 1..comma),
                typed_pointer: self
                    .typed_pointer(open + 1..comma)
                    .map(|tokens| self.span(tokens)),
                is_wrapped: (open..comma).any(|index| WRAPPERS.contains(&self.at(index))),
            })
        };
        let names = (0..self.tokens.len())
            .filter(|&it| self.is_capsule_name(it) || constants.contains(self.at(it)));
        names.filter_map(capsule).collect()
    }

    fn typed_pointer(&self, argument: Range<usize>) -> Option<Range<usize>> {
        let star = argument
            .clone()
            .find(|&it| self.at(it) == "*" && self.before(it, 1) == "void")?;
        let inner = match (self.at(star + 1), self.at(star + 2)) {
            (")" | ">", "(") if self.closing(star + 2)? + 1 == argument.end => {
                star + 3..argument.end - 1
            }
            (")", _) => star + 2..argument.end,
            _ => return None,
        };
        let is_name = inner
            .clone()
            .all(|index| ![".", "-", "(", "["].contains(&self.at(index)));
        // As in `void* fn` or `void (*fn)()`, whose casts say nothing.
        let is_erased = (1..=60)
            .filter_map(|steps| argument.start.checked_sub(steps))
            .any(|index| {
                let is_erased_function = self.at(index + 2) == "(" && self.at(index + 3) == ")";
                self.at(index) == self.at(inner.start)
                    && (self.before(index, 2) == "void" || is_erased_function)
            });
        (self.file.language == Language::Cpp && is_name && !is_erased && !inner.is_empty())
            .then_some(inner)
    }
}
