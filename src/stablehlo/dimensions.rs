//! The named dimensions of a JAX export's arguments, such as `4*rows + 1`.

use std::collections::BTreeSet;

use super::exported::Exported;
use crate::source::{Format, Source};
use crate::support::error::{Error, Result};

/// The code of the error for sizes that an export's constraints rule out.
pub const SIZE_NOT_ALLOWED: &str = "stablehlo::shape_assertion";

pub struct SymbolicShapes {
    arguments: Vec<Vec<String>>,
    /// Those of the arguments that the module takes.
    pub kept: Vec<usize>,
}

impl SymbolicShapes {
    pub fn read(source: &Source) -> Result<Self> {
        if source.format()? != Format::JaxExport {
            let message = format!(
                "only a JAX export names its dimensions, and {} is not one",
                source.name()
            );
            return Err(Error::usage(message).with_help(
                "export the function with jax.export.symbolic_shape, and write what serialize() \
                 gives",
            ));
        }
        let exported = Exported::read(source.bytes())?;
        Ok(Self {
            arguments: exported.argument_shapes()?,
            kept: exported.kept_arguments,
        })
    }

    fn names(&self) -> BTreeSet<&str> {
        let words = self.arguments.iter().flatten().flat_map(|size| {
            let with_ends = size.split_inclusive(|c| !is_in_word(c));
            with_ends
                .filter(|word| !word.ends_with('('))
                .map(|word| word.trim_matches(|c| !is_in_word(c)))
        });
        words
            .filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
            .collect()
    }

    /// Each argument's dimensions for these sizes; `None` for one whose shape is static.
    pub fn with(&self, sizes: &[(String, u64)]) -> Result<Vec<Option<Vec<usize>>>> {
        let names = self.names();
        if let Some((name, _)) = sizes.iter().find(|(name, _)| !names.contains(&**name)) {
            let known = match names.is_empty() {
                true => "all of its shapes are static".to_owned(),
                false => format!("it has {}", Vec::from_iter(names).join(", ")),
            };
            return Err(Error::usage(format!(
                "the export has no dimension `{name}`; {known}"
            )));
        }
        if let Some(open) = names
            .iter()
            .find(|&name| sizes.iter().all(|(given, _)| given != name))
        {
            return Err(Error::usage(format!("the size of `{open}` is not known"))
                .with_help(format!("add --shape {open}=SIZE")));
        }
        let size = |text: &String| {
            let mut reader = Reader { rest: text, sizes };
            match reader.sum(0).map(usize::try_from) {
                Some(Ok(size)) if reader.rest.is_empty() => Ok(size),
                _ => Err(Error::usage(format!(
                    "the dimension `{text}` has no valid size for these values"
                ))
                .with_code(SIZE_NOT_ALLOWED)),
            }
        };
        let shape = |dims: &Vec<String>| match dims.iter().all(|text| text.parse::<u64>().is_ok()) {
            true => Ok(None),
            false => dims.iter().map(size).collect::<Result<_>>().map(Some),
        };
        self.arguments.iter().map(shape).collect()
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Evaluates a dimension while it reads it. `None` is malformed text, or an overflow.
struct Reader<'a> {
    rest: &'a str,
    sizes: &'a [(String, u64)],
}

impl Reader<'_> {
    fn takes(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest
            .strip_prefix(sign)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn sum(&mut self, depth: usize) -> Option<i64> {
        let mut sum = self.product(depth)?;
        loop {
            sum = match () {
                () if self.takes('+') => sum.checked_add(self.product(depth)?)?,
                () if self.takes('-') => sum.checked_sub(self.product(depth)?)?,
                () => return Some(sum),
            };
        }
    }

    fn product(&mut self, depth: usize) -> Option<i64> {
        let mut product: i64 = if self.takes('-') { -1 } else { 1 };
        loop {
            let mut factor = self.factor(depth)?;
            if self.takes('^') {
                factor = factor.checked_pow(self.factor(depth)?.try_into().ok()?)?;
            }
            product = product.checked_mul(factor)?;
            if !self.takes('*') {
                return Some(product);
            }
        }
    }

    fn factor(&mut self, depth: usize) -> Option<i64> {
        const DEEPEST: usize = 64;
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
        if !self.takes('(') {
            let named = self.sizes.iter().rfind(|(name, _)| name == word);
            return named.map_or_else(|| word.parse().ok(), |&(_, size)| size.try_into().ok());
        }
        if depth == DEEPEST {
            return None;
        }
        let first = self.sum(depth + 1)?;
        let second = if self.takes(',') {
            self.sum(depth + 1)
        } else {
            None
        };
        match (word, second, self.takes(')')) {
            ("", None, true) => Some(first),
            ("floordiv", Some(divisor @ 1..), true) => Some(first.div_euclid(divisor)),
            ("mod", Some(divisor @ 1..), true) => Some(first.rem_euclid(divisor)),
            ("max", Some(second), true) => Some(first.max(second)),
            ("min", Some(second), true) => Some(first.min(second)),
            _ => None,
        }
    }
}

#[test]
fn dimensions_are_evaluated_as_jax_prints_them() {
    let texts = [
        "4*b + 1",
        "- n + b^2",
        "floordiv(b + 1, 2)*n",
        "max(mod(b, 4), n) - 1",
    ];
    let shapes = SymbolicShapes {
        arguments: vec![texts.map(str::to_owned).to_vec(), vec!["8".to_owned()]],
        kept: Vec::new(),
    };
    let sizes = [("b".to_owned(), 7), ("n".to_owned(), 2)];
    assert_eq!(
        shapes.with(&sizes).unwrap(),
        [Some(vec![29, 47, 8, 2]), None]
    );
    assert!(
        shapes
            .with(&sizes[..1])
            .unwrap_err()
            .message()
            .contains("`n`")
    );
}
