//! Removes what editors, terminals, chats and logs add to a module's text.
//!
//! Invariant: nothing that could be part of the module is dropped, and strings keep their
//! characters.

use std::ops::Range;

use super::layer::{Layers, Replacement};
use super::{Format, opening};
use crate::support::error::{Error, Result};
use crate::support::mapping::Text;

const ESCAPE: u8 = 0x1b;

pub(super) fn remove(text: Text) -> Result<Layers> {
    let mut layers = Layers::new(text);
    layers.apply(odd_characters(layers.cleaned()));
    if !starts_as_module(layers.cleaned()) {
        layers.apply(around_fence(layers.cleaned())?);
    }
    if !starts_as_module(layers.cleaned()) {
        layers.apply(log_text(layers.cleaned()));
    }
    if let Some(body) = layers
        .cleaned()
        .trim_ascii_end()
        .strip_suffix("```")
        .filter(|body| body.ends_with(['\n', '}']))
    {
        layers.apply(vec![(body.len()..layers.cleaned().len(), "")]);
    }
    Ok(layers)
}

/// Like [`remove`], for text that starts as a module and may end in lines of a log.
pub(super) fn remove_log(text: Text) -> Layers {
    let mut layers = Layers::new(text);
    layers.apply(log_text(layers.cleaned()));
    layers
}

/// `#` starts a comment only in a text proto. Before anything else, it is a heading or a prompt.
fn starts_as_module(text: &str) -> bool {
    let start = text.trim_ascii_start();
    let has_heading = start.starts_with('#') && opening::unmistakable(start).is_none();
    opening::format(text).is_some_and(|format| !has_heading || format == Format::HloProtoText)
}

/// The byte that ends the lines: a carriage return only where there is no line feed at all.
pub(super) fn line_break(bytes: &[u8]) -> u8 {
    if memchr::memchr(b'\n', bytes).is_some() {
        b'\n'
    } else {
        b'\r'
    }
}

/// Line ends, colours, and outside strings the look-alikes of spaces, quotes and minus signs.
fn odd_characters(text: &str) -> Vec<Replacement> {
    let bytes = text.as_bytes();
    if text.is_ascii()
        && memchr::memchr2(b'\r', ESCAPE, bytes).is_none()
        && bytes.last() != Some(&0x1a)
    {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut at = 0;
    let line_break = line_break(bytes);
    // The quote that will close the string we are in.
    let mut closing = None;
    let is_notable =
        |byte: &u8| matches!(*byte, b'"' | b'\\' | b'\n' | b'\r' | 0x1a | ESCAPE | 0x80..);
    while let Some(skipped) = bytes[at..].iter().position(is_notable) {
        at += skipped;
        let rest = &text[at..];
        let c = rest.chars().next().unwrap_or_default();
        let (length, new) = match (c, closing) {
            ('\r', _) => match rest.trim_start_matches('\r') {
                after if after.starts_with('\n') => (rest.len() - after.len() + 1, Some("\n")),
                _ if line_break == b'\r' => (1, Some("\n")),
                after => (rest.len() - after.len(), None),
            },
            ('\x1b', None) if rest[1..].starts_with('[') => {
                let parameters = rest[2..]
                    .bytes()
                    .take_while(|byte| byte.is_ascii_digit() || *byte == b';')
                    .count();
                if rest[2 + parameters..].starts_with(['m', 'K']) {
                    (parameters + 3, Some(""))
                } else {
                    (1, None)
                }
            }
            // The end-of-file mark of DOS.
            ('\x1a', None) if rest.len() == 1 => (1, Some("")),
            ('\\', Some(_)) if rest[1..].starts_with(['"', '\\']) => (2, None),
            ('\u{201c}' | '\u{201d}', None | Some('\u{201d}')) => (c.len_utf8(), Some("\"")),
            ('\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{ad}', None) => {
                (c.len_utf8(), Some(""))
            }
            ('\u{2212}', None) => (c.len_utf8(), Some("-")),
            ('\u{2028}' | '\u{2029}', None) => (c.len_utf8(), Some("\n")),
            (_, None) if !c.is_ascii() && c.is_whitespace() => (c.len_utf8(), Some(" ")),
            _ => (c.len_utf8(), None),
        };
        closing = match (c, new, closing) {
            ('\n', ..) | (_, Some("\n"), _) | ('"', _, Some(_)) | (_, Some("\""), Some(_)) => None,
            ('"', _, None) => Some('"'),
            (_, Some("\""), None) => Some('\u{201d}'),
            _ => closing,
        };
        found.extend(new.map(|new| (at..at + length, new)));
        at += length;
    }
    found
}

/// Each line with its line feed, and where it starts.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| {
        Some((std::mem::replace(next, *next + line.len()), line))
    })
}

/// All but the one Markdown code block that holds a module.
fn around_fence(text: &str) -> Result<Vec<Replacement>> {
    let (mut blocks, mut open): (Vec<Range<usize>>, _) = (Vec::new(), None);
    for (start, line) in lines(text) {
        let trimmed = line.trim_ascii();
        let Some(mark) = ["```", "~~~"]
            .into_iter()
            .find(|mark| trimmed.starts_with(mark))
        else {
            continue;
        };
        let info = line.trim_ascii_start().trim_start_matches(&mark[..1]);
        match open {
            Some((from, opened_with)) if opened_with == mark => {
                blocks.push(from..start);
                open = None;
            }
            Some(_) => {}
            // Chats let the code start on the fence's own line.
            None if opening::unmistakable(info).is_some() => {
                open = Some((start + line.len() - info.len(), mark))
            }
            None if !info.contains(mark) => open = Some((start + line.len(), mark)),
            None => {}
        }
    }
    blocks.extend(
        open.map(|(from, _)| from..text.len())
            .filter(|block| !text[block.clone()].trim().is_empty()),
    );
    let holds_module = |block: &&Range<usize>| opening::format(&text[(*block).clone()]).is_some();
    let mut modules: Vec<_> = blocks.iter().filter(holds_module).take(2).collect();
    if modules.is_empty() {
        // Only then a log, since an error message may quote the module's first line.
        modules.extend(
            blocks
                .iter()
                .filter(|block| find_opening(&text[(*block).clone()]).is_some())
                .take(2),
        );
    }
    match (modules.as_slice(), blocks.as_slice()) {
        (&[block], _) => Ok(vec![(0..block.start, ""), (block.end..text.len(), "")]),
        ([first, second], _) => {
            let [first, second] =
                [first, second].map(|block| text[..block.start].matches('\n').count() + 1);
            Err(Error::input(format!(
                "it has several code blocks with a module, at lines {first} and {second}"
            ))
            .with_help("save each module to its own file"))
        }
        (_, [block]) if find_opening(text).is_none() => {
            Ok(vec![(0..block.start, ""), (block.end..text.len(), "")])
        }
        _ => Ok(Vec::new()),
    }
}

/// Where the module's line starts, where its first word does, and its format.
fn find_opening(text: &str) -> Option<(usize, usize, Format)> {
    const FARTHEST: usize = 16 << 20;
    const LONGEST_PREFIX: usize = 400;
    let mut is_first_line = true;
    let mut saw_open_block = false;
    // A manifest's comment may look like an opening, but no module's body follows it.
    let has = |mark: &str| memchr::memmem::find(text.as_bytes(), mark.as_bytes()).is_some();
    let is_hlo = has("ENTRY") || has("ROOT") || has("parameter(");
    let is_mlir = has("func.func");
    let is_proto = has("computations {");
    let candidates = lines(text).take_while(|&(start, _)| start < FARTHEST);
    for (start, line) in candidates
        .filter(|(_, line)| !line.trim_ascii().is_empty() && !line.trim_start().starts_with("//"))
    {
        let bytes = line.as_bytes();
        let starts_word = |&at: &usize| {
            bytes[at].is_ascii_graphic() && (at == 0 || b" \t:]|".contains(&bytes[at - 1]))
        };
        for at in (0..line.len().min(LONGEST_PREFIX))
            .filter(starts_word)
            .map(|at| start + at)
        {
            // What came before may be the module's own misspelt start, which only a true header
            // rules out.
            match opening::unmistakable(&text[at..]) {
                Some(Format::HloText) if is_hlo => return Some((start, at, Format::HloText)),
                Some(_) if saw_open_block => {}
                Some(Format::MlirText) if is_mlir => return Some((start, at, Format::MlirText)),
                Some(Format::HloProtoText) if is_proto => {
                    return Some((start, at, Format::HloProtoText));
                }
                None if is_first_line
                    && text[at..].starts_with("ENTRY ")
                    && !text[start..at].contains(['{', '=']) =>
                {
                    return Some((start, at, Format::HloText));
                }
                _ => {}
            }
        }
        (is_first_line, saw_open_block) = (
            false,
            saw_open_block || line.trim_ascii_end().ends_with('{'),
        );
    }
    None
}

/// The lines before and after a module, and the prefix that a log or a quotation puts on each of
/// its lines.
fn log_text(text: &str) -> Vec<Replacement> {
    let Some((line_start, start, format)) = find_opening(text) else {
        return Vec::new();
    };
    let body = || {
        lines(&text[start..])
            .skip(1)
            .map(|(at, line)| (start + at, line))
    };
    // The first line may have a message after its prefix, so the prefix is as much as the next line
    // shares.
    let lead = &text[line_start..start];
    let next = body().find(|(_, line)| !line.trim_ascii().is_empty());
    let ends = lead
        .match_indices([' ', '\t', ':', ']', '|'])
        .map(|(at, _)| at + 1)
        .rev();
    let shared =
        |pattern: &&str| next.is_some_and(|(_, line)| match_prefix(pattern, line).is_some());
    let pattern = ends
        .map(|end| &lead[..end])
        .find(shared)
        .filter(|pattern| !pattern.trim().is_empty());

    let mut found = vec![(0..start, "")];
    // How many replacements precede the end of the last line that may close the module, and that
    // end.
    let mut closed = None;
    for (at, line) in body() {
        let length = pattern
            .and_then(|pattern| match_prefix(pattern, line))
            .unwrap_or(0);
        found.push((at..at + length, ""));
        let content = line[length..].trim_ascii();
        if content.starts_with('}')
            || content.starts_with("#-}")
            || content.starts_with('#') && content.contains('=')
        {
            closed = Some((found.len(), at + line.len()));
        } else if content.contains('{') {
            closed = None;
        }
    }
    // A text proto's last fields come after its last brace.
    if let Some((kept, end)) = closed
        && format != Format::HloProtoText
    {
        found.truncate(kept);
        found.push((end..text.len(), ""));
    }
    found
}

/// The length of the start of `line` that is like `pattern`: the same but for its numbers and their
/// padding.
fn match_prefix(pattern: &str, line: &str) -> Option<usize> {
    let words = pattern.trim_ascii_end();
    let mut rest = line.as_bytes();
    let skip =
        |bytes: &[u8], class: fn(&u8) -> bool| bytes.iter().take_while(|byte| class(byte)).count();
    let mut expected = words.as_bytes();
    while let Some(first) = expected.first() {
        let (wanted, got) = match first {
            b' ' | b'\t' => [expected, rest]
                .map(|bytes| skip(bytes, |byte| b" \t".contains(byte)))
                .into(),
            b'0'..=b'9' if rest.first()?.is_ascii_digit() => [expected, rest]
                .map(|bytes| skip(bytes, u8::is_ascii_digit))
                .into(),
            _ if rest.first()? == first => (1, 1),
            _ => return None,
        };
        (expected, rest) = (&expected[wanted..], &rest[got..]);
    }
    // An empty line may have lost the prefix's last space.
    let gap = pattern.len() - words.len();
    let spaces = skip(rest, |byte| b" \t".contains(byte)).min(gap);
    (gap == 0 || spaces > 0 || rest.trim_ascii().is_empty())
        .then_some(line.len() - rest.len() + spaces)
}
