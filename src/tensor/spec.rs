//! Arrays as they are written on the command line: `@x.npy`, `2x2xf32=1,2,3,4`, `zeros`, `random`.

use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;

use super::storage::Storage;
use super::{Archive, ArrayType, Scalar, StoredArray, Tensor, byte_size, npy};
use crate::hlo::ElementType;
use crate::support::error::{Error, Result, clip, closest};

const FORMS: &str =
    "an array is @x.npy, @file.npz:NAME, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros, ones or random";

#[derive(Clone, Debug)]
pub struct InputSpec {
    text: String,
    stated: Option<(ElementType, Vec<usize>)>,
    values: Values,
    /// A file is read only once, since it may be compressed or a pipe.
    stored: OnceLock<Result<StoredArray>>,
}

#[derive(Clone, Debug)]
enum Values {
    File(String),
    Listed(Vec<Scalar>),
    Zeros,
    Random,
}

/// A spec that cannot be read is wrong usage.
impl FromStr for InputSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shown = clip(text, 80);
        Self::parse(text.trim(), &shown).map_err(|why| {
            Error::usage(format!("cannot read the array `{shown}`: {why}")).with_help(FORMS)
        })
    }
}

/// `SPEC` or `NAME=SPEC`.
#[derive(Clone, Debug)]
pub struct NamedSpec {
    pub name: Option<String>,
    pub spec: InputSpec,
}

impl FromStr for NamedSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // `2x2xf33=1` is a misspelt type, and no name.
        let has_dimensions = |name: &str| {
            name.split_once('x')
                .is_some_and(|(size, _)| size.parse::<u64>().is_ok())
        };
        let (name, spec) = match (text.parse(), text.split_once('=')) {
            (Ok(spec), _) => (None, spec),
            (Err(_), Some((name, spec))) if !has_dimensions(name) && !is_array_type(name) => {
                (Some(name.trim().to_owned()), spec.parse()?)
            }
            (Err(error), _) => return Err(error),
        };
        Ok(Self { name, spec })
    }
}

/// As in `f32[2]`. A bare `pred` may be a parameter's name too.
fn is_array_type(text: &str) -> bool {
    text.ends_with(']') && parse_type(text).is_ok()
}

impl InputSpec {
    fn parse(text: &str, shown: &str) -> Result<Self, String> {
        let (stated, values) = match text.split_once('=') {
            Some((stated, values)) if !text.starts_with('@') => {
                (Some(parse_type(stated.trim())?), values.trim())
            }
            _ => parse_type(text).map_or((None, text), |stated| (Some(stated), "zeros")),
        };
        let values = match values {
            "zeros" => Values::Zeros,
            "ones" => Values::Listed(vec![Scalar::Integer(1)]),
            "random" => Values::Random,
            "@" => return Err("a file name must follow `@`".to_owned()),
            _ if values.starts_with('@') => Values::File(values[1..].to_owned()),
            _ if [".npy", ".npz", ".safetensors"]
                .iter()
                .any(|ending| values.ends_with(ending)) =>
            {
                Values::File(values.to_owned())
            }
            _ => Values::Listed(parse_values(values)?),
        };
        Ok(Self {
            text: shown.to_owned(),
            stated,
            values,
            stored: OnceLock::new(),
        })
    }

    fn stored(&self, name: &str) -> Result<StoredArray> {
        self.stored.get_or_init(|| read_named(name)).clone()
    }

    pub fn is_random(&self) -> bool {
        matches!(self.values, Values::Random)
    }

    /// The file that it names, whole or in part.
    pub fn file(&self) -> Option<&Path> {
        let Values::File(name) = &self.values else {
            return None;
        };
        Some(Path::new(split_key(name).0))
    }

    /// All arrays of the file, unless the spec asks for one of them or states a type.
    pub fn archive(&self) -> Result<Option<Archive>> {
        match (&self.stated, &self.values) {
            (None, Values::File(name)) if split_key(name).1.is_none() => {
                Archive::read(Path::new(name)).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The dimensions that the spec or its file gives, for a module whose own are symbolic.
    pub fn dims(&self) -> Result<Option<Vec<usize>>> {
        Ok(match (&self.stated, &self.values) {
            (Some((_, dims)), _) => Some(dims.clone()),
            (None, Values::File(name)) => Some(self.stored(name)?.dims().to_vec()),
            _ => None,
        })
    }

    /// The array, which must have this type. `random` is called for the spec `random`.
    pub fn resolve(
        &self,
        element: ElementType,
        dims: &[usize],
        random: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        let expected = ArrayType(element, dims);
        if let Some((stated, stated_dims)) = &self.stated {
            // MLIR's integers have no sign, and IREE's specs follow it.
            let is_signless = self
                .text
                .split('=')
                .next()
                .is_some_and(|ty| ty.contains("xi") || ty.starts_with('i'));
            let same_bits = stated.is_integer()
                && element.is_integer()
                && stated.bit_width() == element.bit_width();
            if stated_dims != dims || *stated != element && !(is_signless && same_bits) {
                let stated = ArrayType(*stated, stated_dims);
                return Err(Error::input(format!(
                    "`{}` is {stated}, but {expected} is expected",
                    self.text
                )));
            }
        }
        let in_spec = |error: Error| error.context(format_args!("`{}`", self.text));
        match &self.values {
            Values::Random => random(),
            Values::Zeros => Tensor::zeros(element, dims),
            Values::Listed(values) => Tensor::from_scalars(element, dims, values).map_err(in_spec),
            Values::File(name) if self.stated.is_some() && Path::new(name).is_file() => {
                let file = Storage::of_file(Path::new(name))?;
                if file.len() == byte_size(element, dims)? && !file.starts_with(npy::MAGIC) {
                    return Tensor::from_storage(element, dims, file);
                }
                self.stored(name)
                    .map_err(|error| match name.ends_with(".bin") {
                        true => super::require_size(element, dims, file.len())
                            .err()
                            .map_or(error, in_spec),
                        false => error,
                    })?
                    .expect(element, dims)
            }
            Values::File(name) => self.stored(name)?.expect(element, dims),
        }
    }
}

fn read_named(name: &str) -> Result<StoredArray> {
    let (file, key) = split_key(name);
    Archive::read(Path::new(file))?.pick(key).cloned()
}

/// `name` is a file, or an archive's `FILE:ARRAY`.
fn split_key(name: &str) -> (&str, Option<&str>) {
    let mut splits = name
        .match_indices(':')
        .map(|(at, _)| (&name[..at], Some(&name[at + 1..])));
    let split = if Path::new(name).exists() {
        None
    } else {
        splits.find(|(file, _)| Path::new(file).is_file())
    };
    split.unwrap_or((name, None))
}

/// An element type as HLO or MLIR spells it: `s32` or `i32`, `c64` or `complex<f32>`.
pub fn element_from_name(name: &str) -> Option<ElementType> {
    let name = name.to_ascii_lowercase();
    let element = ElementType::from_name(&name).or(ElementType::from_mlir_name(&name));
    let element = element.or((name == "bool").then_some(ElementType::Pred));
    element.filter(|element| element.is_array() || *element == ElementType::Token)
}

/// `2x3xf32` or `f32[2,3]`.
fn parse_type(text: &str) -> Result<(ElementType, Vec<usize>), String> {
    let (name, dims): (&str, Vec<&str>) = match text
        .strip_suffix(']')
        .and_then(|text| text.split_once('['))
    {
        Some((name, dims)) => (name, dims.split_terminator(',').map(str::trim).collect()),
        None => {
            let name = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == 'x');
            match &text[..text.len() - name.len()] {
                dims if name.is_empty() || !dims.is_empty() && !dims.ends_with('x') => {
                    return Err("its type must end in an element type, as in 2x3xf32".to_owned());
                }
                dims => (name, dims.split_terminator('x').collect()),
            }
        }
    };
    let element = element_from_name(name).ok_or_else(|| {
        let near = closest(name, ElementType::ALL.iter().map(|element| element.name()));
        let hint = near.map_or_else(String::new, |near| format!("; did you mean `{near}`?"));
        format!("`{}` is not an element type{hint}", clip(name, 40))
    })?;
    let dim = |dim: &&str| {
        dim.parse()
            .map_err(|_| format!("`{}` is not a dimension", clip(dim, 40)))
    };
    Ok((element, dims.iter().map(dim).collect::<Result<_, _>>()?))
}

/// Commas or spaces part the values, and brackets around rows mean nothing. `(1, 2)` is one complex
/// number.
fn parse_values(text: &str) -> Result<Vec<Scalar>, String> {
    let mut in_parentheses = false;
    let is_separator = |c: char| {
        in_parentheses = c == '(' || in_parentheses && c != ')';
        !in_parentheses && (c.is_whitespace() || ",[]{}".contains(c))
    };
    if text.replace(' ', "").contains(",,") {
        return Err("a value is missing between two commas".to_owned());
    }
    text.split(is_separator)
        .filter(|word| !word.is_empty())
        .map(|word| {
            parse_scalar(word).ok_or_else(|| format!("`{}` is not a number", clip(word, 40)))
        })
        .collect()
}

fn parse_scalar(word: &str) -> Option<Scalar> {
    let word = word
        .strip_prefix('(')
        .and_then(|word| word.strip_suffix(')'))
        .unwrap_or(word)
        .trim();
    // Rust reads 1e999 as infinity.
    let float = |text: &str| {
        let value = text.trim().parse::<f64>().ok()?;
        (value.is_finite() || !text.contains(|c: char| c.is_ascii_digit())).then_some(value)
    };
    if let Some((real, imaginary)) = word.split_once(',') {
        return Some(Scalar::Complex(float(real)?, float(imaginary)?));
    }
    if let Some(sum) = word.strip_suffix(['j', 'i']) {
        let split = |(at, _)| Some(Scalar::Complex(float(&sum[..at])?, float(&sum[at..])?));
        return sum
            .match_indices(['+', '-'])
            .take(3)
            .find_map(split)
            .or_else(|| Some(Scalar::Complex(0.0, float(sum)?)));
    }
    match word {
        "true" | "True" => Some(Scalar::Bool(true)),
        "false" | "False" => Some(Scalar::Bool(false)),
        "-0" => Some(Scalar::Float(-0.0)),
        _ if word.starts_with("0x") => i128::from_str_radix(&word[2..], 16)
            .ok()
            .map(Scalar::Integer),
        _ => word
            .parse()
            .ok()
            .map(Scalar::Integer)
            .or_else(|| float(word).map(Scalar::Float)),
    }
}
