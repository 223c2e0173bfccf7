//! The values of constants.

use super::cursor::{Cursor, error, quoted};
use crate::hlo::numeric::FloatFormat;
use crate::hlo::{ElementType, Literal, Shape};
use crate::support::error::Result;

/// How much a module may ask for in constants whose elements it does not list.
const MOST_UNWRITTEN_BYTES: u64 = 1 << 28;

impl Cursor<'_> {
    /// A literal that spells out its own shape: `f32[2]{0} {1, 2}`.
    pub fn shaped_literal(&mut self) -> Result<Literal> {
        if self.peek() == b'(' {
            return Ok(Literal::tuple(
                self.nested(|cursor| cursor.list(b"()", Self::shaped_literal))?,
            ));
        }
        let shape = self.shape()?;
        self.literal(&shape)
    }

    pub fn literal(&mut self, shape: &Shape) -> Result<Literal> {
        let start = self.start();
        if self.probe(|cursor| cursor.eat(b'{') && cursor.eat_symbol("...")) {
            self.eat(b'{');
            self.eat_symbol("...");
            self.expect(b'}')?;
            let is_empty = shape.is_array() && shape.element_count() == 0;
            return if is_empty {
                Literal::array(shape.clone(), Vec::new())
            } else {
                Ok(Literal::elided(shape.clone()))
            };
        }
        if shape.is_tuple() {
            self.expect(b'(')?;
            let mut elements = Vec::new();
            for element in shape.tuple_elements() {
                if !elements.is_empty() {
                    self.expect(b',')?;
                }
                elements.push(self.literal(element)?);
            }
            self.expect(b')')?;
            return Ok(Literal::tuple(elements));
        }
        if shape.is_token() && self.eat_word("token") {
            return Literal::array(shape.clone(), Vec::new());
        }
        if !shape.is_array() || shape.is_unbounded() {
            return Err(error(
                "literal",
                start..start,
                format!("a constant cannot have shape {shape}"),
            ));
        }
        let bytes = if shape.rank() > 0 && self.byte(0) != b'{' {
            self.first_element(shape)?
        } else {
            self.elements(shape)?
        };
        Literal::array(shape.clone(), bytes)
    }

    /// `f32[8] constant(1)`, which to XLA is a one followed by zeros.
    fn first_element(&mut self, shape: &Shape) -> Result<Vec<u8>> {
        let start = self.at;
        let element_type = shape.element_type();
        let mut bytes = Vec::new();
        self.element(
            element_type,
            FloatFormat::of(element_type.real_part()),
            &mut bytes,
        )?;
        self.unwritten_bytes = self.unwritten_bytes.saturating_add(shape.byte_size());
        if shape.element_count() == 0 || self.unwritten_bytes > MOST_UNWRITTEN_BYTES {
            return Err(error(
                "literal",
                start..self.at,
                format!("one value is not a constant of shape {shape}"),
            )
            .with_help("list every element in braces, or broadcast a scalar constant"));
        }
        bytes.resize(shape.byte_size() as usize, 0);
        Ok(bytes)
    }

    fn elements(&mut self, shape: &Shape) -> Result<Vec<u8>> {
        let element_type = shape.element_type();
        let sizes = shape.dimensions();
        let format = FloatFormat::of(element_type.real_part());
        // The shape may claim more than the text can hold.
        let most = self.rest().len().saturating_mul(element_type.byte_width());
        let mut bytes = Vec::with_capacity(shape.byte_size().min(most as u64) as usize);
        // For each open brace, where it is and how many items it has had.
        let mut open: Vec<(usize, i64)> = Vec::new();
        loop {
            let start = self.start();
            match self.byte(0) {
                b',' if !open.is_empty() => self.at += 1,
                b'}' if !open.is_empty() => {
                    self.at += 1;
                    let ((start, found), dimension) = (open.pop().unwrap_or_default(), open.len());
                    if found != sizes[dimension] {
                        let message = format!(
                            "dimension {dimension} of {shape} has {} elements, found {found}",
                            sizes[dimension]
                        );
                        return Err(error("literal", start..self.at, message));
                    }
                }
                _ => {
                    open.last_mut()
                        .into_iter()
                        .for_each(|(_, items)| *items += 1);
                    if open.len() < sizes.len() {
                        self.expect(b'{')?;
                        open.push((start, 0));
                    } else {
                        self.element(element_type, format, &mut bytes)?;
                    }
                }
            }
            if open.is_empty() {
                return Ok(bytes);
            }
        }
    }

    #[inline]
    fn element(
        &mut self,
        element_type: ElementType,
        format: Option<FloatFormat>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let part = element_type.real_part();
        let mut push =
            |bits: u64| bytes.extend_from_slice(&bits.to_le_bytes()[..part.byte_width()]);
        match format {
            None => push(self.integer_bits(part)?),
            Some(format) if !element_type.is_complex() => push(self.float_bits(part, format)?),
            Some(format) => {
                for before in [b'(', b','] {
                    self.expect(before)?;
                    push(self.float_bits(part, format)?);
                }
                self.expect(b')')?;
            }
        }
        Ok(())
    }

    fn integer_bits(&mut self, element_type: ElementType) -> Result<u64> {
        let start = self.start();
        let word = self.number();
        let value = match word {
            "true" | "false" if element_type == ElementType::Pred => i128::from(word == "true"),
            _ => word
                .parse()
                .map_err(|_| self.not_a_value(start, element_type))?,
        };
        let (least, greatest) = element_type.integer_range().unwrap_or_default();
        // XLA reads 64 bits with either sign.
        let wraps = element_type.bit_width() == 64
            && (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&value);
        if !(least..=greatest).contains(&value) && !wraps {
            let message =
                format!("{value} is outside the range of {element_type}, {least} to {greatest}");
            return Err(error("range", start..self.at, message));
        }
        Ok(value as u64)
    }

    fn float_bits(&mut self, element_type: ElementType, format: FloatFormat) -> Result<u64> {
        let start = self.start();
        let word = self.number();
        let value: f64 = word
            .parse()
            .map_err(|_| self.not_a_value(start, element_type))?;
        if value.abs() <= f64::from(f32::MAX) && element_type == ElementType::F32 {
            return Ok(u64::from((value as f32).to_bits()));
        }
        let overflows = format.overflows(value) || (value.is_infinite() && !word.ends_with("inf"));
        if overflows {
            let message = format!(
                "{} is outside the range of {element_type}, ±{:e}",
                quoted(word),
                format.max()
            );
            return Err(error("range", start..self.at, message));
        }
        let bits = format.encode(value);
        if !value.is_nan() || self.byte(0) != b'(' {
            return Ok(bits);
        }
        let mantissa = (1 << format.mantissa_bits()) - 1;
        let digits = self
            .in_parentheses(|cursor| Ok(cursor.word()))?
            .strip_prefix("0x");
        match digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            Some(payload) if format.has_infinity() && (1..=mantissa).contains(&payload) => {
                Ok(bits & !mantissa | payload)
            }
            _ => Err(error(
                "range",
                start..self.at,
                format!("{element_type} has no NaN with this payload"),
            )),
        }
    }

    #[cold]
    fn not_a_value(
        &mut self,
        start: usize,
        element_type: ElementType,
    ) -> crate::support::error::Error {
        self.at = start;
        self.expected(&format!("a value of type {element_type}"))
    }
}
