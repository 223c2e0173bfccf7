//! Matches what a call has with what a kernel's PTX declares, so that no launch passes the wrong
//! bytes.

use super::expression::{Expression, Leaf, Scope};
use super::ptx::Parameter;
use crate::customcall::attributes::FfiValue;
use crate::hlo::numeric::{self, FloatFormat};
use crate::support::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Argument {
    Buffer(Leaf),
    Float(f64),
    /// A lone attribute may be a float too.
    Number(Expression),
}

enum Given {
    Pointer(u64),
    Integer(i128),
    Float(f64),
}

impl Argument {
    pub fn parse(text: &str) -> Result<Self> {
        match (Leaf::parse(text), text.parse()) {
            (Some(place), _) => Ok(Self::Buffer(place)),
            (_, Ok(float)) if text.contains('.') => Ok(Self::Float(float)),
            _ if text == "null" => Ok(Self::Number(Expression::Number(0))),
            _ => Expression::parse(text).map(Self::Number),
        }
    }

    fn given(&self, scope: &Scope) -> Result<Given> {
        match self {
            Self::Buffer(place) => Ok(Given::Pointer(scope.array(*place)?.address)),
            Self::Float(value) => Ok(Given::Float(*value)),
            Self::Number(Expression::Attribute(name)) => attribute(name, scope),
            Self::Number(expression) => expression.evaluate(scope).map(Given::Integer),
        }
    }
}

fn attribute(name: &str, scope: &Scope) -> Result<Given> {
    let (element, bits) = scope.scalar(name)?;
    Ok(
        FloatFormat::of(element)
            .map_or(Given::Integer(numeric::integer(element, bits)), |format| {
                Given::Float(format.decode(bits))
            }),
    )
}

/// Each parameter's bytes, in the low end of a word.
pub fn values(
    arguments: Option<&[Argument]>,
    parameters: &[Parameter],
    scope: &Scope,
) -> Result<Vec<u64>> {
    const LIST_THEM: &str =
        "list the kernel's `arguments` in the manifest, such as [in0, out0, scale, out0.size]";
    let given: Vec<Given> = match arguments {
        Some(arguments) => arguments
            .iter()
            .map(|argument| argument.given(scope))
            .collect::<Result<_>>()?,
        None => {
            let scalars = scope.attributes.iter().filter(|(name, value)| {
                matches!(value, FfiValue::Scalar(..)) && !name.starts_with("xlatool.")
            });
            let scalars: Vec<_> = scalars
                .map(|(name, _)| attribute(name, scope))
                .collect::<Result<_>>()?;
            if scalars.len() > 1 {
                return Err(Error::input(
                    "the call has several scalar attributes, which have no order",
                )
                .with_help(LIST_THEM));
            }
            scope
                .operands
                .iter()
                .chain(&scope.results)
                .map(|array| Given::Pointer(array.address))
                .chain(scalars)
                .collect()
        }
    };
    if given.len() != parameters.len() {
        let message = format!(
            "the kernel takes {} parameters ({}), but is given {}",
            parameters.len(),
            parameters.join(", "),
            given.len()
        );
        return Err(Error::input(message).with_help(LIST_THEM));
    }
    let value = |(index, (given, parameter)): (usize, (Given, &Parameter))| {
        convert(&given, parameter).ok_or_else(|| {
            let what = match given {
                Given::Pointer(_) => "a buffer".to_owned(),
                Given::Integer(value) => format!("the integer {value}"),
                Given::Float(value) => format!("the float {value}"),
            };
            Error::input(format!(
                "the kernel's parameter {index} is {parameter}, and cannot take {what}"
            ))
        })
    };
    given
        .into_iter()
        .zip(parameters)
        .enumerate()
        .map(value)
        .collect()
}

fn convert(given: &Given, parameter: &str) -> Option<u64> {
    let (kind, bits) = parameter.split_at_checked(1)?;
    let bits: u32 = bits.parse().ok().filter(|bits| (8..=64).contains(bits))?;
    let float = |value: f64| match bits {
        32 => Some((value as f32).to_bits().into()),
        64 => Some(value.to_bits()),
        _ => None,
    };
    // An untyped `b` parameter takes whichever kind it is given.
    match (given, kind) {
        (&Given::Float(value), "f" | "b") => float(value),
        (&Given::Integer(value), "f") => float(value as f64),
        (&Given::Integer(value), _) => (-(1 << (bits - 1))..1 << bits)
            .contains(&value)
            .then_some(value as u64),
        (&Given::Pointer(address), "u" | "s" | "b") if bits == 64 => Some(address),
        _ => None,
    }
}

#[test]
fn arguments_take_the_types_that_the_ptx_declares() {
    use super::expression::Array;
    let ptx = "// .entry no()\n.visible .entry k(\n.param .u64 .ptr .align 1 k_0, // x\n.param \
               .f32 k_1,\n.param .u32 k_2\n)\n{ ret; }";
    let [(name, parameters)] = &super::ptx::entries(ptx)[..] else {
        panic!("one entry")
    };
    assert_eq!(
        (&**name, parameters.join(" ")),
        ("k", "u64 f32 u32".to_owned())
    );
    let results = vec![Array {
        element: crate::hlo::ElementType::F32,
        dims: vec![6],
        address: 4096,
    }];
    let scope = Scope {
        results,
        attributes: crate::customcall::attributes::parse(b"{scale = 2.0 : f64}").unwrap(),
        ..Scope::default()
    };
    let of = |words: &[&str]| {
        values(
            Some(
                &words
                    .iter()
                    .map(|word| Argument::parse(word).unwrap())
                    .collect::<Vec<_>>(),
            ),
            parameters,
            &scope,
        )
    };
    assert_eq!(
        of(&["out0", "scale", "out0.size"]).unwrap(),
        [4096, 2_f32.to_bits().into(), 6]
    );
    assert!(
        of(&["out0", "out0.size", "scale"])
            .unwrap_err()
            .message()
            .contains("cannot take the float 2")
    );
    assert!(
        values(None, parameters, &scope)
            .unwrap_err()
            .message()
            .contains("takes 3 parameters")
    );
}
