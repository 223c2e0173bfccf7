//! Function signatures and the module's attributes, in pretty and in generic form.

use std::borrow::Cow;
use std::ops::Range;

use super::search::find_ops;
use super::{Aliases, Dictionary, Kind, Lexer, Piece, list_items, strings, types};
use crate::stablehlo::entry;
use crate::support::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Function<'t> {
    /// The offset of the op.
    pub start: usize,
    pub name: Cow<'t, str>,
    /// `@name`, or in the generic form the string of `sym_name`.
    pub name_piece: Piece<'t>,
    pub is_public: bool,
    pub arguments: Vec<Declaration<'t>>,
    pub results: Vec<Declaration<'t>>,
}

/// An argument or a result.
#[derive(Clone, Debug)]
pub struct Declaration<'t> {
    /// [`crate::stablehlo::Type::read`] reads it.
    pub of_type: Piece<'t>,
    pub attributes: Option<Dictionary<'t>>,
    /// The parentheses after an argument's `loc`.
    pub location: Option<Piece<'t>>,
}

/// Every function in the text, in order.
pub fn functions(text: &str) -> impl Iterator<Item = Result<Function<'_>>> {
    find_ops(text, "func.func").filter_map(|start| {
        let mut lexer = Lexer::at(text, start);
        let op = lexer.take().ok()?.piece;
        match op.text {
            "func.func" => Some(Function::read_pretty(op, lexer)),
            "\"func.func\"" if lexer.eat("(") && lexer.eat(")") => {
                Some(Function::read_generic(op, lexer))
            }
            _ => None,
        }
    })
}

/// The function at which the program starts.
pub fn entry_function(text: &str) -> Result<Function<'_>> {
    let mut functions: Vec<Function<'_>> = functions(text).collect::<Result<_>>()?;
    let modules: Vec<usize> = find_ops(text, "module")
        .filter(|&start| is_module(text, start))
        .collect();
    // Finding where a module ends means reading all of it, and one module around one `main` leaves
    // no doubt.
    let mains = functions.iter().filter(|function| function.name == "main");
    if modules.len() > 1 || (modules.len() == 1 && mains.count() != 1) {
        let nested = nested_modules(text, &modules, &functions)?;
        functions.retain(|function| !nested.iter().any(|module| module.contains(&function.start)));
    }
    let candidates = functions.iter().map(|function| entry::Candidate {
        name: &function.name,
        is_public: function.is_public,
        span: Some(function.name_piece.span()),
    });
    let index = entry::choose(&candidates.collect::<Vec<_>>())?;
    Ok(functions.swap_remove(index))
}

fn is_module(text: &str, start: usize) -> bool {
    let mut lexer = Lexer::at(text, start);
    let name = lexer.take().map_or("", |token| token.piece.text);
    matches!(name, "module" | "builtin.module" | "\"builtin.module\"") && !lexer.starts_with(b'=')
}

/// The modules directly inside the outermost one, which MLIR supplies where the text has none
/// around all else.
fn nested_modules(
    text: &str,
    starts: &[usize],
    functions: &[Function<'_>],
) -> Result<Vec<Range<usize>>> {
    let first = module_span(text, starts[0])?;
    let mut all = starts
        .iter()
        .copied()
        .chain(functions.iter().map(|function| function.start));
    let is_outermost = all.all(|start| first.contains(&start));
    let mut nested: Vec<Range<usize>> = Vec::new();
    for &start in &starts[usize::from(is_outermost)..] {
        if nested.last().is_none_or(|earlier| start >= earlier.end) {
            nested.push(module_span(text, start)?);
        }
    }
    Ok(nested)
}

/// From a module's op to the end of its body.
fn module_span(text: &str, start: usize) -> Result<Range<usize>> {
    let mut lexer = Lexer::at(text, start);
    let is_generic = lexer.take()?.kind == Kind::String;
    if lexer.starts_with(b'@') {
        lexer.take()?;
    }
    if is_generic || lexer.eat("attributes") {
        lexer.group()?;
    }
    if lexer.starts_with(b'<') {
        lexer.group()?;
    }
    Ok(start..lexer.group()?.end())
}

/// The outermost module's name, where it is written as `module @jit_step`.
pub fn module_name(text: &str) -> Option<&str> {
    let mut lexer = Lexer::at(text, find_ops(text, "module").next()?);
    lexer.take().ok()?;
    let name = lexer.take().ok()?.piece.text.strip_prefix('@')?;
    Some(name.trim_matches('"'))
}

/// The attributes of the outermost module, such as `mhlo.num_partitions`.
pub fn module_attributes(text: &str) -> Result<Option<Dictionary<'_>>> {
    for start in find_ops(text, "module") {
        let mut lexer = Lexer::at(text, start);
        match lexer.take()?.piece.text {
            "module" | "builtin.module" if !lexer.starts_with(b'=') => {
                if lexer.starts_with(b'@') {
                    lexer.take()?;
                }
                return lexer
                    .eat("attributes")
                    .then(|| Dictionary::read(&mut lexer))
                    .transpose();
            }
            "\"builtin.module\"" if lexer.eat("(") && lexer.eat(")") => {
                return Ok(Dictionary::read_generic(&mut lexer)?.pop());
            }
            _ => {}
        }
    }
    Ok(None)
}

impl<'t> Function<'t> {
    fn read_pretty(op: Piece<'t>, mut lexer: Lexer<'t>) -> Result<Self> {
        let is_public = lexer.eat("public") || !(lexer.eat("private") || lexer.eat("nested"));
        if lexer.peek()?.kind != Kind::Symbol {
            return Err(lexer.expected("the function's name, as `@name`"));
        }
        let name_piece = lexer.take()?.piece;
        let arguments = lexer.list("(", ")", Declaration::read)?;
        let results = match lexer.eat("->") {
            false => Vec::new(),
            true if lexer.starts_with(b'(') => lexer.list("(", ")", Declaration::read)?,
            true => vec![Declaration {
                of_type: types::read(&mut lexer)?,
                attributes: None,
                location: None,
            }],
        };
        Ok(Self {
            start: op.start,
            name: strings::name(name_piece)?,
            name_piece,
            is_public,
            arguments,
            results,
        })
    }

    fn read_generic(op: Piece<'t>, mut lexer: Lexer<'t>) -> Result<Self> {
        let dictionaries = Dictionary::read_generic(&mut lexer)?;
        let get = |name| {
            Some(
                dictionaries
                    .iter()
                    .find_map(|dictionary| dictionary.get(name))?
                    .value,
            )
        };
        let required = |name| {
            get(name).ok_or_else(|| {
                Error::input(format!("a function has no `{name}`"))
                    .with_label(op.span(), "this one")
            })
        };
        let values = |types: Vec<Piece<'t>>, attributes| -> Result<Vec<Declaration<'t>>> {
            let mut attributes = get(attributes)
                .map(list_items)
                .transpose()?
                .unwrap_or_default()
                .into_iter();
            let value = |of_type| {
                Ok(Declaration {
                    of_type,
                    attributes: attributes.next().map(Dictionary::parse).transpose()?,
                    location: None,
                })
            };
            types.into_iter().map(value).collect()
        };
        let name_piece = required("sym_name")?;
        let (arguments, results) =
            types::read_function(&mut Lexer::new(required("function_type")?))?;
        Ok(Self {
            start: op.start,
            name: strings::name(name_piece)?,
            name_piece,
            is_public: get("sym_visibility")
                .is_none_or(|visibility| visibility.text == "\"public\""),
            arguments: values(arguments, "arg_attrs")?,
            results: values(results, "res_attrs")?,
        })
    }
}

impl<'t> Declaration<'t> {
    fn read(lexer: &mut Lexer<'t>) -> Result<Self> {
        if lexer.starts_with(b'%') {
            lexer.take()?;
            lexer.expect(":")?;
        }
        let of_type = types::read(lexer)?;
        let attributes = Dictionary::read_if_present(lexer)?;
        let location = lexer.eat("loc").then(|| lexer.group()).transpose()?;
        Ok(Self {
            of_type,
            attributes,
            location,
        })
    }

    /// The name that JAX gave it: `p['w']` for an argument, `result['loss']` for a result.
    pub fn jax_name(&self, aliases: &Aliases<'t>) -> Option<String> {
        let named = |group: Piece<'t>| {
            let mut lexer = Lexer::new(group);
            lexer.eat("loc");
            lexer.eat("(");
            let name = lexer.take().ok()?.piece;
            // A line number follows a file's name.
            (!lexer.starts_with(b':')).then_some(name)
        };
        let name = match self
            .attribute("jax.result_info")
            .or(self.attribute("jax.arg_info"))
        {
            Some(attribute) => attribute.value,
            None => named(self.location?).and_then(|name| match name.text.starts_with('#') {
                true => named(aliases.resolve(name)),
                false => Some(name),
            })?,
        };
        let name = name
            .text
            .starts_with('"')
            .then(|| strings::name(name).ok())??;
        // TensorFlow gives all arguments this one.
        (!name.is_empty() && name != "XLA_Args").then(|| name.into_owned())
    }

    pub fn attribute(&self, name: &str) -> Option<&super::Attribute<'t>> {
        self.attributes.as_ref()?.get(name)
    }
}
