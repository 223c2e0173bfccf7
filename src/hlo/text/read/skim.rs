//! Finds the instructions of one opcode without reading the rest of the text, for edits in place.

use std::ops::Range;

use super::cursor::Cursor;
use super::ends::is_word_byte;
use crate::support::error::Result;

/// Where the parts of an instruction are written.
pub struct InstructionSpans<'t> {
    pub opcode: Range<usize>,
    /// With the parentheses.
    pub operands: Range<usize>,
    pub attributes: Vec<AttributeSpans<'t>>,
}

pub struct AttributeSpans<'t> {
    pub name: &'t str,
    /// The comma before it.
    pub comma: usize,
    /// Where its name starts.
    pub start: usize,
    pub value: Range<usize>,
}

/// Each instruction with this opcode, or with its asynchronous `-start`.
pub fn find_instructions<'t>(text: &'t str, opcode: &str) -> Result<Vec<InstructionSpans<'t>>> {
    let bytes = text.as_bytes();
    // It only moves forward, and never rests inside a string or a comment.
    let mut code = Cursor::new(text);
    let mut found = Vec::new();
    for start in memchr::memmem::find_iter(bytes, opcode) {
        let goes_on_a_name = bytes[..start]
            .last()
            .is_none_or(|&before| before == b'%' || is_word_byte(before));
        if goes_on_a_name || !code.skip_to(start) {
            continue;
        }
        let is_opcode = matches!(code.word().strip_prefix(opcode), Some("" | "-start"));
        let opcode = start..code.at;
        if !is_opcode || code.peek() != b'(' {
            continue;
        }
        let operands = code.group()?;
        // An arrow makes it a computation of that name.
        if code.peek() != b'-' {
            found.push(InstructionSpans {
                opcode,
                operands,
                attributes: code.attribute_spans()?,
            });
        }
    }
    Ok(found)
}

impl<'t> Cursor<'t> {
    /// Says whether `offset` is code. If it lies in a string or a comment, this stops after that.
    fn skip_to(&mut self, offset: usize) -> bool {
        let bytes = self.text.as_bytes();
        while let Some(length) = bytes
            .get(self.at..offset)
            .and_then(|between| memchr::memchr2(b'"', b'/', between))
        {
            self.at += length;
            self.skip_one();
        }
        let is_code = self.at <= offset;
        self.at = self.at.max(offset);
        is_code
    }

    fn attribute_spans(&mut self) -> Result<Vec<AttributeSpans<'t>>> {
        let mut attributes = Vec::new();
        while self.eat(b',') {
            let comma = self.at - 1;
            let start = self.start();
            let name = self.key()?;
            let value_start = self.start();
            let is_tuple = self.raw_value()?.starts_with('(');
            // A literal's shape and its elements have a space between them; a tuple's parentheses
            // hold both.
            if name == "literal" && (!is_tuple || self.probe(Self::peek) == b'(') {
                self.raw_value()?;
            }
            attributes.push(AttributeSpans {
                name,
                comma,
                start,
                value: value_start..self.at,
            });
        }
        Ok(attributes)
    }
}
