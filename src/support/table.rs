//! Rows of text in aligned columns.

use std::borrow::Cow;
use std::fmt;

/// A user's text with its control characters spelled out, so that a terminal shows it and does not
/// obey it.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_hidden) {
        return text.into();
    }
    let shown = |c: char| {
        if is_hidden(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(shown).collect::<String>().into()
}

/// [`printable`], with its line breaks and tabs kept.
pub fn printable_lines(text: &str) -> String {
    let mut shown = String::new();
    for piece in text.split_inclusive(['\n', '\t']) {
        let words = piece.trim_end_matches(['\n', '\t']);
        shown += &printable(words);
        shown += &piece[words.len()..];
    }
    shown
}

/// A user's text as one word of a shell's command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,/:@%".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")).into(),
    }
}

/// A user's text as Markdown shows it, in a table's cell too.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    let text: Vec<char> = printable(text).chars().collect();
    for (at, &c) in text.iter().enumerate() {
        let is_inside_word = at > 0
            && text[at - 1].is_alphanumeric()
            && text.get(at + 1).is_some_and(|c| c.is_alphanumeric());
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '_' if is_inside_word => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A spreadsheet would run a cell that starts as a formula does.
pub fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

pub struct Table {
    /// The heading first.
    rows: Vec<Vec<String>>,
    first_number: usize,
}

impl Table {
    pub fn new(heading: &[&str]) -> Self {
        Self {
            rows: vec![heading.iter().map(|&title| title.to_owned()).collect()],
            first_number: heading.len(),
        }
    }

    /// Aligns this column and the later ones to the right.
    pub fn numbers_from(self, first_number: usize) -> Self {
        Self {
            first_number,
            ..self
        }
    }

    /// Cells that are left out stay empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cells = cells.into_iter().map(|cell| printable(&cell).into_owned());
        let padded = cells.chain(std::iter::repeat(String::new()));
        self.rows.push(padded.take(self.rows[0].len()).collect());
    }

    pub fn markdown(&self) -> String {
        let line = |cells: &Vec<String>| {
            format!(
                "| {} |\n",
                cells
                    .iter()
                    .map(|cell| markdown_text(cell))
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        };
        let rule = (0..self.rows[0].len())
            .map(|column| {
                if column < self.first_number {
                    "---"
                } else {
                    "--:"
                }
                .to_owned()
            })
            .collect();
        [&self.rows[0], &rule]
            .into_iter()
            .chain(&self.rows[1..])
            .map(line)
            .collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.rows[0].len()).map(width).collect();
        self.rows.iter().try_for_each(|row| {
            let aligned = row
                .iter()
                .zip(&widths)
                .enumerate()
                .map(|(column, (cell, &width))| {
                    if column < self.first_number {
                        format!("{cell:<width$}")
                    } else {
                        format!("{cell:>width$}")
                    }
                });
            writeln!(out, "{}", aligned.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}
