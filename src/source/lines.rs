//! Finds the line and column of a byte, in a time that does not grow with the line.

use super::markup;

const BLOCK: usize = 512;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Lines {
    starts: Vec<usize>,
    /// How many characters come before each block of bytes.
    characters: Vec<usize>,
}

impl Lines {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let ends = memchr::memchr_iter(markup::line_break(bytes), bytes);
        let mut characters = vec![0];
        for block in bytes.chunks(BLOCK) {
            characters.push(characters[characters.len() - 1] + count(block));
        }
        Self {
            starts: std::iter::once(0).chain(ends.map(|at| at + 1)).collect(),
            characters,
        }
    }

    /// The line and the column, both from 1.
    pub(super) fn locate(&self, bytes: &[u8], offset: usize) -> (usize, usize) {
        let line = self.starts.partition_point(|&start| start <= offset);
        let start = self.starts[line - 1];
        let before = |at: usize| self.characters[at / BLOCK] + count(&bytes[at - at % BLOCK..at]);
        let has_mark = bytes[start..offset].starts_with(BYTE_ORDER_MARK);
        let column = before(offset) - before(start) - usize::from(has_mark) + 1;
        (line, column)
    }
}

fn count(utf8: &[u8]) -> usize {
    if utf8.is_ascii() {
        return utf8.len();
    }
    utf8.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

#[test]
fn columns_count_characters_across_blocks() {
    let text = format!("\u{feff}a\n{}b", "é".repeat(BLOCK));
    let lines = Lines::of(text.as_bytes());
    assert_eq!(lines.locate(text.as_bytes(), 3), (1, 1));
    assert_eq!(
        lines.locate(text.as_bytes(), text.len() - 1),
        (2, BLOCK + 1)
    );
}
