//! Rows of text in aligned columns.

use std::fmt;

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
        let padded = cells.into_iter().chain(std::iter::repeat(String::new()));
        self.rows.push(padded.take(self.rows[0].len()).collect());
    }

    pub fn markdown(&self) -> String {
        let line = |cells: &Vec<String>| {
            format!(
                "| {} |\n",
                cells
                    .iter()
                    .map(|cell| cell.replace('|', "\\|"))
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
