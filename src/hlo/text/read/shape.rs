//! Shapes and layouts.

use super::cursor::{Cursor, error, quoted};
use super::ends::{position, word_length};
use crate::hlo::{ElementType, Layout, Shape, Signature};
use crate::support::error::Result;

/// Longer spellings are rare, and not worth a look in the cache.
const LONGEST_CACHED: usize = 120;

/// A quick guess at `s8[`, `f32[` or `bf16[`, for callers that check what follows.
#[inline]
pub(super) fn starts_with_short_type(text: &[u8]) -> bool {
    matches!(
        text,
        [_, _, _, b'[', ..] | [_, _, _, _, b'[', ..] | [_, _, b'[', ..]
    )
}

impl<'a> Cursor<'a> {
    #[inline]
    fn at_shape(&mut self) -> bool {
        match self.peek() {
            b'(' => true,
            b'b' if self.byte(1) == b'(' => true,
            b'a'..=b'z' => self.probe(|cursor| !cursor.word().is_empty() && cursor.peek() == b'['),
            _ => false,
        }
    }

    /// A shape if one is next.
    #[inline]
    pub fn optional_shape(&mut self) -> Result<Option<Shape>> {
        if self.peek() == b'%' {
            Ok(None)
        } else {
            self.shape_unless_name()
        }
    }

    fn shape_unless_name(&mut self) -> Result<Option<Shape>> {
        let spelling = self.array_spelling();
        if let Some(shape) = spelling.and_then(|spelling| self.shapes.get(spelling)) {
            self.at += spelling.map_or(0, <[u8]>::len);
            return Ok(Some(shape.clone()));
        }
        if !self.at_shape() {
            return Ok(None);
        }
        let start = self.at;
        let shape = self.nested(Self::new_shape)?;
        Ok(Some(
            self.shapes
                .entry(&self.text.as_bytes()[start..self.at])
                .or_insert(shape)
                .clone(),
        ))
    }

    pub fn shape(&mut self) -> Result<Shape> {
        self.optional_shape()?
            .ok_or_else(|| self.expected("a shape, such as `f32[2,3]`"))
    }

    /// The whole of the array shape that is next, if it is spelled the usual way.
    #[inline]
    fn array_spelling(&self) -> Option<&'a [u8]> {
        let rest = self.rest();
        let rest = &rest[..rest.len().min(LONGEST_CACHED)];
        if !starts_with_short_type(rest) {
            rest.get(word_length(rest)).filter(|&&byte| byte == b'[')?;
        }
        let close = position(rest, b']')?;
        match *rest.get(close + 1..close + 3)? {
            [b'{', _] => Some(&rest[..=close + position(&rest[close..], b'}')?]),
            [b',' | b')', _] | [b' ', b'%' | b'a'..=b'z'] => Some(&rest[..=close]),
            _ => None,
        }
    }

    fn new_shape(&mut self) -> Result<Shape> {
        let start = self.at;
        if self.byte(0) == b'(' {
            return Ok(Shape::tuple(self.list(b"()", Self::shape)?));
        }
        if self.eat_symbol("b(") {
            let array = self.shape()?;
            self.expect(b')')?;
            if !array.is_array() {
                return Err(error("shape", start..self.at, "a buffer holds one array"));
            }
            return Ok(Shape::buffer(array));
        }
        let element_type = self.element_type()?;
        let (sizes, dynamic): (Vec<_>, Vec<_>) =
            self.list(b"[]", Self::dimension)?.into_iter().unzip();
        let has_layout = self
            .probe(|cursor| cursor.eat(b'{') && matches!(cursor.peek(), b'0'..=b'9' | b':' | b'-'));
        let layout = if has_layout {
            self.layout()?
        } else {
            Layout::row_major(sizes.len())
        };
        let shape = Shape::new(element_type, sizes, dynamic, Some(layout));
        shape
            .check()
            .map_err(|problem| error("shape", start..self.at, problem))?;
        Ok(shape)
    }

    fn element_type(&mut self) -> Result<ElementType> {
        let word = self.word();
        ElementType::from_name(word)
            .filter(|found| !matches!(found, ElementType::Tuple | ElementType::Buffer))
            .ok_or_else(|| {
                let unknown = error(
                    "element_type",
                    self.span_of(word),
                    format!("{} is not an element type", quoted(word)),
                );
                unknown.suggesting(
                    word,
                    ElementType::ALL
                        .iter()
                        .filter(|each| each.is_array())
                        .map(|each| each.name()),
                )
            })
    }

    fn dimension(&mut self) -> Result<(i64, bool)> {
        if self.eat(b'?') {
            return Ok((Shape::UNBOUNDED, true));
        }
        let is_dynamic = self.eat_symbol("<=");
        Ok((self.integer()?, is_dynamic))
    }

    fn layout(&mut self) -> Result<Layout> {
        let mut layout = Layout::default();
        self.expect(b'{')?;
        while self.peek() != b':' && self.peek() != b'}' {
            if !layout.minor_to_major.is_empty() {
                self.expect(b',')?;
            }
            layout.minor_to_major.push(self.integer()?);
        }
        self.eat(b':');
        while !self.eat(b'}') {
            self.layout_property(&mut layout)?;
        }
        Ok(layout)
    }

    fn layout_property(&mut self, layout: &mut Layout) -> Result<()> {
        let start = self.start();
        match self.take_while(|byte| byte.is_ascii_uppercase() || matches!(byte, b'#' | b'*')) {
            "T" => {
                while self.peek() == b'(' {
                    let size = |cursor: &mut Self| {
                        if cursor.eat(b'*') {
                            Ok(Layout::COMBINED)
                        } else {
                            cursor.integer()
                        }
                    };
                    layout.tiles.push(self.list(b"()", size)?);
                }
            }
            "SC" => {
                while self.eat(b'(') {
                    layout.splits.push((self.integer()?, self.integers(b":)")?));
                }
            }
            "L" => {
                layout.tail_padding_alignment = Some(self.in_parentheses(Self::integer)?)
                    .filter(|&n| n != 1)
                    .unwrap_or(0)
            }
            "E" => layout.element_size_in_bits = self.in_parentheses(Self::integer)?,
            "S" => layout.memory_space = self.in_parentheses(Self::integer)?,
            "M" => layout.metadata_prefix_bytes = self.in_parentheses(Self::integer)?,
            "#" => layout.index_type = Some(self.in_parentheses(Self::element_type)?),
            "*" => layout.pointer_type = Some(self.in_parentheses(Self::element_type)?),
            "P" => layout.physical_shape = Some(self.in_parentheses(Self::shape)?),
            "D" => {
                if self
                    .list(b"()", |cursor| cursor.raw_value())?
                    .iter()
                    .any(|level| !level.starts_with('D'))
                {
                    return Err(error(
                        "shape",
                        start..self.at,
                        "XLA no longer has sparse layouts",
                    ));
                }
            }
            _ => {
                self.at = start;
                return Err(self.expected("`}` or a layout property, such as `T(8,128)` or `S(1)`"));
            }
        }
        Ok(())
    }

    pub fn in_parentheses<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(b'(')?;
        let value = read(self)?;
        self.expect(b')')?;
        Ok(value)
    }

    /// `{(f32[2]{0}, s32[])->f32[]}`
    pub fn entry_layout(&mut self) -> Result<Signature> {
        self.expect(b'{')?;
        let parameters = self.list(b"()", Self::shape)?;
        self.expect_symbol("->")?;
        let result = self.shape()?;
        self.expect(b'}')?;
        Ok(Signature { parameters, result })
    }
}
