//! Finds kernels, the uses of their names, and capsules in the tokens of one C, C++ or Cython file.

use std::collections::BTreeSet;
use std::ops::Range;

use super::file::{Language, SourceFile};
use super::signature::{Convention, Parameter, convention};
use super::tokens::Token;

pub(super) const CAPSULE_NAME: &str = "xla._CUSTOM_CALL_TARGET";
/// What `port/typed_ffi.h` offers.
pub(super) const WRAPPERS: [&str; 3] = ["typed_ffi_handler", "typed_ffi_wrap", "TYPED_FFI_EXPORT"];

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
    pub(super) has_c_linkage: bool,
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
    pub(super) is_wrapped: bool,
    /// The function that it is in, if that takes the pointer from its callers.
    pub(super) maker: Option<String>,
}

/// The tokens of one file.
pub(super) struct Scan<'f> {
    pub index: usize,
    pub file: &'f SourceFile,
    pub tokens: Vec<Token<'f>>,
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

    pub fn kernels(&self) -> Vec<Kernel<'f>> {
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

    pub fn mentions(&self, kernels: &[Kernel<'f>]) -> Vec<Mention<'f>> {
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
    pub fn capsule_constants(&self) -> Vec<&'f str> {
        let literals = (0..self.tokens.len()).filter(|&index| self.is_capsule_name(index));
        let constant = |index: usize| match self.before(index, 1) {
            "=" if self.before(index, 2) == "]" => Some(self.before(index, 4)),
            "=" => Some(self.before(index, 2)),
            name if self.before(index, 2) == "define" => Some(name),
            _ => None,
        };
        literals.filter_map(constant).collect()
    }

    pub fn capsules(&self, constants: &BTreeSet<&str>) -> Vec<Capsule> {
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
                maker: self
                    .function_with_parameter(open + 1..comma)
                    .map(str::to_owned),
                is_wrapped: (open..comma).any(|index| WRAPPERS.contains(&self.at(index))),
            })
        };
        let names = (0..self.tokens.len())
            .filter(|&it| self.is_capsule_name(it) || constants.contains(self.at(it)));
        names.filter_map(capsule).collect()
    }

    /// The nearest function before `argument` that has a parameter which `argument` names.
    fn function_with_parameter(&self, argument: Range<usize>) -> Option<&'f str> {
        let name = argument
            .clone()
            .rev()
            .find(|&it| self.tokens[it].is_word())?;
        let declares = |&index: &usize| {
            self.at(index) == self.at(name)
                && self.before(index, 1) == "*"
                && [",", ")"].contains(&self.at(index + 1))
        };
        let parameter = (0..argument.start).rev().take(200).find(declares)?;
        Some(self.before(self.enclosing(parameter).next()?, 1))
    }

    /// The calls of `function` whose arguments name none of `kernels`.
    pub fn calls_without(&self, function: &str, kernels: &[Kernel<'_>]) -> Vec<Range<usize>> {
        let call = |name: usize| {
            if self.at(name) != function || self.at(name + 1) != "(" {
                return None;
            }
            let close = self.closing(name + 1)?;
            let before = self.tokens.get(name.checked_sub(1)?)?;
            let is_declaration = before.text == "*" || before.is_word() && before.text != "return";
            let is_kernel = |index| kernels.iter().any(|it| it.name.text == self.at(index));
            (!is_declaration && !(name..close).any(is_kernel)).then(|| self.span(name..close + 1))
        };
        (0..self.tokens.len()).filter_map(call).collect()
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
