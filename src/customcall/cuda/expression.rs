//! Integer expressions over a call's shapes and attributes, such as `cdiv(out0.size, 256)`.

use crate::customcall::attributes::{FfiAttributes, FfiValue};
use crate::customcall::ffi::frame::{Frame, stored_bits};
use crate::hlo::ElementType;
use crate::hlo::numeric;
use crate::support::error::{Error, Result};

/// Also bounds how deep an expression can be.
const LONGEST: usize = 500;
const GRAMMAR: &str = "an expression has integers, integer attributes, inN.size, inN.rank, \
                       inN.bytes and inN.shape[D] (outN for results), + - * / %, cdiv(a, b), \
                       min(a, b) and max(a, b)";

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(i64),
    Attribute(String),
    Of(Leaf, Property),
    Apply(Operator, Box<[Expression; 2]>),
}

/// `in0` or `out1`: a leaf among the operands or the results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    is_result: bool,
    index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property {
    Size,
    Rank,
    Bytes,
    /// A negative one counts from the last.
    Dimension(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    DivideUp,
    Min,
    Max,
}

/// What names mean during one call.
#[derive(Default)]
pub struct Scope {
    pub operands: Vec<Array>,
    pub results: Vec<Array>,
    pub attributes: FfiAttributes,
}

pub struct Array {
    pub element: ElementType,
    pub dims: Vec<i64>,
    pub address: u64,
}

impl Scope {
    pub fn of(frame: &Frame<'_>) -> Self {
        let [operands, results] = [frame.operands(), frame.results()].map(|buffers| {
            let arrays = buffers
                .into_iter()
                .filter(|buffer| buffer.element != ElementType::Token);
            arrays
                .map(|buffer| Array {
                    element: buffer.element,
                    dims: buffer.dims.to_vec(),
                    address: buffer.address(),
                })
                .collect()
        });
        Self {
            operands,
            results,
            attributes: frame.attributes(),
        }
    }

    pub fn array(&self, Leaf { is_result, index }: Leaf) -> Result<&Array> {
        let (arrays, name) = if is_result {
            (&self.results, "out")
        } else {
            (&self.operands, "in")
        };
        arrays.get(index).ok_or_else(|| {
            Error::input(format!(
                "there is no {name}{index}: the call has {} such arrays",
                arrays.len()
            ))
        })
    }

    pub fn scalar(&self, name: &str) -> Result<(ElementType, u64)> {
        match self.attributes.get(name) {
            Some(&FfiValue::Scalar(element, bits)) => Ok((element, bits)),
            _ => Err(Error::input(format!(
                "the call has no scalar attribute `{name}`"
            ))),
        }
    }
}

impl Leaf {
    pub fn parse(word: &str) -> Option<Self> {
        let (digits, is_result) = word
            .strip_prefix("in")
            .map(|rest| (rest, false))
            .or(word.strip_prefix("out").map(|rest| (rest, true)))?;
        Some(Self {
            is_result,
            index: digits.parse().ok()?,
        })
    }
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser(text);
        if text.len() <= LONGEST
            && let Some(expression) = parser.sum()
            && parser.0.trim().is_empty()
        {
            return Ok(expression);
        }
        Err(Error::input(format!("cannot read the expression `{text}`")).with_help(GRAMMAR))
    }

    /// Its value as a grid's or a block's size.
    pub fn size(&self, scope: &Scope) -> Result<u32> {
        let value = self.evaluate(scope)?;
        value
            .try_into()
            .map_err(|_| Error::input(format!("{value} is not a size")))
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<i128> {
        match self {
            Self::Number(number) => Ok((*number).into()),
            Self::Attribute(name) => match scope.scalar(name)? {
                (element, _) if element.is_float() => Err(Error::input(format!(
                    "the attribute `{name}` is not an integer"
                ))),
                (element, bits) => Ok(numeric::integer(element, bits)),
            },
            Self::Of(place, property) => {
                let Array { element, dims, .. } = scope.array(*place)?;
                let size = dims.iter().product::<i64>();
                let rank = dims.len() as i64;
                Ok(match *property {
                    Property::Size => size.into(),
                    Property::Rank => rank.into(),
                    Property::Bytes => (i128::from(size) * stored_bits(*element) as i128 + 7) / 8,
                    Property::Dimension(axis) if (-rank..rank).contains(&axis) => {
                        dims[axis.rem_euclid(rank) as usize].into()
                    }
                    Property::Dimension(axis) => {
                        return Err(Error::input(format!(
                            "the shape {dims:?} has no dimension {axis}"
                        )));
                    }
                })
            }
            Self::Apply(operator, sides) => {
                let a = sides[0].evaluate(scope)?;
                let b = sides[1].evaluate(scope)?;
                let value = match operator {
                    Operator::Add => a.checked_add(b),
                    Operator::Subtract => a.checked_sub(b),
                    Operator::Multiply => a.checked_mul(b),
                    Operator::Divide => a.checked_div_euclid(b),
                    Operator::Remainder => a.checked_rem_euclid(b),
                    Operator::DivideUp => a
                        .checked_div_euclid(b)
                        .and_then(|whole| whole.checked_add((a.rem_euclid(b) != 0).into())),
                    Operator::Min => Some(a.min(b)),
                    Operator::Max => Some(a.max(b)),
                };
                value.ok_or_else(|| {
                    Error::input(if b == 0 {
                        "a division by zero"
                    } else {
                        "an overflow"
                    })
                })
            }
        }
    }
}

/// Holds the text that is left.
struct Parser<'t>(&'t str);

impl<'t> Parser<'t> {
    fn eat(&mut self, sign: char) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(sign)?;
        Some(())
    }

    fn word(&mut self) -> &'t str {
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(
            text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(text.len()),
        );
        self.0 = rest;
        word
    }

    fn chain(
        &mut self,
        operators: &[(char, Operator)],
        side: fn(&mut Self) -> Option<Expression>,
    ) -> Option<Expression> {
        let mut left = side(self)?;
        while let Some(&(_, operator)) =
            operators.iter().find(|(sign, _)| self.eat(*sign).is_some())
        {
            left = Expression::Apply(operator, Box::new([left, side(self)?]));
        }
        Some(left)
    }

    fn sum(&mut self) -> Option<Expression> {
        self.chain(
            &[('+', Operator::Add), ('-', Operator::Subtract)],
            |parser| {
                parser.chain(
                    &[
                        ('*', Operator::Multiply),
                        ('/', Operator::Divide),
                        ('%', Operator::Remainder),
                    ],
                    Self::atom,
                )
            },
        )
    }

    fn integer(&mut self) -> Option<i64> {
        let sign = self.eat('-').map_or(1, |()| -1);
        Some(sign * self.word().parse::<i64>().ok()?)
    }

    fn atom(&mut self) -> Option<Expression> {
        if self.eat('(').is_some() {
            let inner = self.sum()?;
            self.eat(')')?;
            return Some(inner);
        }
        if self
            .0
            .trim_start()
            .starts_with(|first: char| first == '-' || first.is_ascii_digit())
        {
            return self.integer().map(Expression::Number);
        }
        let word = self.word();
        if let Some(place) = Leaf::parse(word) {
            self.eat('.')?;
            let property = match self.word() {
                "size" => Property::Size,
                "rank" => Property::Rank,
                "bytes" => Property::Bytes,
                "shape" => {
                    self.eat('[')?;
                    let axis = self.integer()?;
                    self.eat(']')?;
                    Property::Dimension(axis)
                }
                _ => return None,
            };
            return Some(Expression::Of(place, property));
        }
        if self.eat('(').is_none() {
            return (!word.is_empty()).then(|| Expression::Attribute(word.to_owned()));
        }
        let functions = [
            ("cdiv", Operator::DivideUp),
            ("min", Operator::Min),
            ("max", Operator::Max),
        ];
        let (_, operator) = functions.into_iter().find(|(name, _)| *name == word)?;
        let sides = [self.sum()?, self.eat(',').and_then(|()| self.sum())?];
        self.eat(')')
            .map(|()| Expression::Apply(operator, Box::new(sides)))
    }
}

#[test]
fn evaluates_shapes_and_attributes() {
    let results = vec![Array {
        element: ElementType::F32,
        dims: vec![3, 100],
        address: 0,
    }];
    let scope = Scope {
        results,
        attributes: crate::customcall::attributes::parse(b"{n = -2 : i32}").unwrap(),
        ..Scope::default()
    };
    let value = |text| {
        Expression::parse(text)
            .and_then(|expression| expression.evaluate(&scope))
            .ok()
    };
    assert_eq!(value("cdiv(out0.size, 256)"), Some(2));
    assert_eq!(
        value("1 + out0.shape[-1] * (out0.rank - n) - out0.bytes / 8"),
        Some(251)
    );
    assert_eq!(value("min(7 % 4, max(1, 2))"), Some(2));
    for bad in [
        "in0.size",
        "out0.shape[2]",
        "1 / 0",
        "out0",
        "1 +",
        "f(1, 2)",
        "m",
        "(1",
        "",
    ] {
        assert_eq!(value(bad), None, "{bad}");
    }
}
