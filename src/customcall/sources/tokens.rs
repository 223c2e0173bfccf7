//! Parses source with tree-sitter, and splits native code into tokens.
//!
//! Kernels are matched on tokens and not on the tree, because macros, CUDA's launches and Cython's
//! declarations are in no grammar. The tree tells code from comments, strings and `#if 0`.

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

use super::file::{Language, SourceFile};

pub fn parse(text: &str, language: Language) -> Tree {
    let grammar = match language.has_python() {
        true => tree_sitter_python::LANGUAGE,
        false => tree_sitter_cpp::LANGUAGE,
    };
    let mut parser = Parser::new();
    parser
        .set_language(&grammar.into())
        .expect("the grammar is built with the parser");
    let tree = match language {
        Language::Cython => parser.parse(as_python(text), None),
        _ => parser.parse(text, None),
    };
    tree.expect("parsing has no time limit")
}

/// Blanks what only Cython has. Every byte keeps its place.
fn as_python(cython: &str) -> Vec<u8> {
    let mut python = Vec::new();
    for line in cython.split_inclusive('\n') {
        let mut bytes = line.replacen("cimport ", " import ", 1).into_bytes();
        let code = line.trim_start();
        let start = line.len() - code.len();
        if code.starts_with("cimport ") {
            bytes[start..start + 8].copy_from_slice(b"import  ");
        }
        if ["cdef ", "cpdef ", "ctypedef "]
            .iter()
            .any(|word| code.starts_with(word))
            && let Some(end) = code
                .find(['=', '('])
                .filter(|&end| !code[..end].contains(['"', '\'', '#']))
            && end >= 5
        {
            bytes[start..start + end].fill(b' ');
            let head: &[u8] = if code[end..].starts_with('=') {
                b"_"
            } else {
                b"def _"
            };
            bytes[start..start + head.len()].copy_from_slice(head);
        }
        python.extend(bytes);
    }
    python
}

/// Visits a node and, while `visit` says so, the nodes inside it, in the order of the text.
pub fn descend<'t>(root: Node<'t>, mut visit: impl FnMut(Node<'t>) -> bool) {
    let mut cursor = root.walk();
    loop {
        if visit(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}

#[derive(Clone)]
pub struct Token<'f> {
    /// A word, a string with its quotes, or one other character. `a##b` is one word.
    pub text: &'f str,
    pub start: usize,
    /// Whether it is on a line of the preprocessor.
    pub in_directive: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        self.text.starts_with(is_word_character) && !self.text.ends_with(['"', '\''])
    }
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub fn tokens(file: &SourceFile) -> Vec<Token<'_>> {
    let text = file.text.as_str();
    let mut literals = literals(text, file.language, true).into_iter().peekable();
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let (mut start, mut in_directive) = (0, false);
    while let Some(character) = text[start..].chars().next() {
        let rest = &text[start..];
        let (length, is_token) = match literals.next_if(|(span, _)| span.start <= start) {
            Some((span, is_string)) => (span.end.saturating_sub(start), is_string),
            None if rest.starts_with("\\\n") => (2, false),
            None if is_word_character(character) => (word_length(rest), true),
            None => (character.len_utf8(), !character.is_whitespace()),
        };
        match &rest[..length] {
            "\n" => in_directive = false,
            "#" => in_directive = true,
            _ => {}
        }
        if is_token && length > 0 {
            tokens.push(Token {
                text: &rest[..length],
                start,
                in_directive,
            });
        }
        start += length;
    }
    tokens
}

fn word_length(text: &str) -> usize {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(is_word_character);
        match rest.trim_start_matches(' ').strip_prefix("##") {
            Some(pasted) => rest = pasted.trim_start_matches(' '),
            None => return text.len() - rest.len(),
        }
    }
}

/// The spans that are no code, in order, each with whether it is a string.
fn literals(text: &str, language: Language, reads_macros: bool) -> Vec<(Range<usize>, bool)> {
    let mut found = Vec::new();
    let mut disabled_until = 0;
    let tree = parse(text, language);
    descend(tree.root_node(), |node| {
        let span = node.byte_range();
        if span.end <= disabled_until {
            return false;
        }
        match node.kind() {
            "comment" => found.push((span, false)),
            "string" | "string_literal" | "raw_string_literal" | "char_literal" => {
                found.push((span, true))
            }
            "preproc_arg" if reads_macros => {
                let body = text[span.clone()].replace("##", "__").replace('#', " ");
                let inner = literals(&body, language, false).into_iter();
                found.extend(inner.map(|(at, is_string)| {
                    (span.start + at.start..span.start + at.end, is_string)
                }));
            }
            "preproc_if"
                if node
                    .child_by_field_name("condition")
                    .is_some_and(|it| &text[it.byte_range()] == "0") =>
            {
                let condition = node
                    .child_by_field_name("condition")
                    .map_or(span.start, |it| it.end_byte());
                let end = node
                    .child_by_field_name("alternative")
                    .or_else(|| node.children(&mut node.walk()).last());
                disabled_until = end.map_or(span.end, |it| it.start_byte());
                // The line break before the next directive stays.
                found.push((
                    condition..text[..disabled_until].trim_end().len().max(condition),
                    false,
                ));
                return true;
            }
            _ => return true,
        }
        false
    });
    found
}
