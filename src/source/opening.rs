//! Recognizes the first words of a module's text.

use super::Format;

/// The top-level fields of `HloModuleProto`, `HloProto` and `HloSnapshot` that a text proto starts
/// with.
const SCALAR_FIELDS: [&str; 4] = [
    "name",
    "entry_computation_name",
    "entry_computation_id",
    "id",
];
const MESSAGE_FIELDS: [&str; 6] = [
    "hlo",
    "hlo_module",
    "computations",
    "host_program_shape",
    "arguments",
    "buffer_assignment",
];

/// The format of a text that starts, comments aside, as a module does.
pub(super) fn format(text: &str) -> Option<Format> {
    let text = skip_comments(text);
    unmistakable(text).or_else(|| {
        let (first, rest) = word(text);
        match first {
            "HloModule" | "ENTRY" | "ROOT" | "FileNames" => Some(Format::HloText),
            "module" | "builtin.module" if !rest.starts_with(':') => Some(Format::MlirText),
            "" if rest.starts_with("{-#") => Some(Format::MlirText),
            "" => starts_as_our_json(rest).then_some(Format::HloJson),
            _ if first.contains('.') && rest.starts_with('@') => Some(Format::MlirText),
            _ => after_name(rest),
        }
    })
}

/// The format of a text whose first line no sentence or log line would be.
pub(super) fn unmistakable(text: &str) -> Option<Format> {
    let (first, rest) = word(text);
    let (second, after_second) = word(rest);
    let is_mlir = match first {
        "HloModule" => {
            let ends = after_second.starts_with(['\n', '\r']) || after_second.starts_with("ENTRY ");
            let has_attribute = after_second
                .strip_prefix(',')
                .is_some_and(|rest| word(rest.trim_start()).1.starts_with('='));
            return (!second.is_empty() && (ends || has_attribute)).then_some(Format::HloText);
        }
        "module" | "builtin.module" => {
            rest.starts_with(['@', '{']) || second == "attributes" && after_second.starts_with('{')
        }
        "func.func" => after_second.starts_with('@'),
        "" if rest.starts_with(['#', '!']) => {
            let (name, rest) = word(&rest[1..]);
            !name.is_empty() && rest.starts_with('=')
        }
        "" => ["\"builtin.module\"(", "\"func.func\"("]
            .iter()
            .any(|op| rest.starts_with(op)),
        _ => return is_proto_field(first, rest).then_some(Format::HloProtoText),
    };
    is_mlir.then_some(Format::MlirText)
}

/// Whether it starts as an object of JSON does.
pub(super) fn is_json(text: &str) -> bool {
    text.strip_prefix('{')
        .is_some_and(|inside| inside.trim_ascii_start().starts_with('"'))
}

/// By the mark that we write first, or by the keys that come first once they are sorted.
pub(super) fn starts_as_our_json(text: &str) -> bool {
    const SAMPLE: usize = 16 << 10;
    let head = &text[..text.floor_char_boundary(SAMPLE)];
    let has = |word: &str| head.contains(&format!("\"{word}\""));
    let sorted = ["computations", "instructions", "opcode", "operands"];
    is_json(head) && (has("xlatool-hlo") || sorted.into_iter().all(has))
}

fn is_proto_field(name: &str, rest: &str) -> bool {
    let value = rest.strip_prefix(':').map(str::trim_start);
    if SCALAR_FIELDS.contains(&name) {
        return value.is_some_and(|value| {
            value.starts_with(|c: char| c == '"' || c == '\'' || c.is_ascii_digit())
        });
    }
    // An HLO computation may have such a name, but its instructions have `=`.
    MESSAGE_FIELDS.contains(&name)
        && value
            .unwrap_or(rest)
            .strip_prefix(['{', '<'])
            .is_some_and(|inside| word(inside.trim_start()).1.starts_with([':', '{', '<']))
}

/// HLO may leave out its header, and start with a computation or a bare instruction.
fn after_name(rest: &str) -> Option<Format> {
    if let Some(value) = rest.strip_prefix('=') {
        let (element, dims) = word(value.trim_start_matches([' ', '(']));
        let is_shape = dims.starts_with('[')
            && (element.contains(|c: char| c.is_ascii_digit())
                || ["pred", "token"].contains(&element));
        return is_shape.then_some(Format::HloText);
    }
    let has_signature = rest.strip_prefix('(').is_some_and(|inside| {
        word(inside).1.starts_with(':')
            || inside
                .strip_prefix(')')
                .is_some_and(|after| after.trim_start().starts_with("->"))
    });
    (rest.starts_with('{') || has_signature).then_some(Format::HloText)
}

/// The name at the start, and what follows it and the spaces after it on the same line.
pub(super) fn word(text: &str) -> (&str, &str) {
    const LONGEST: usize = 4096;
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-%$".contains(byte);
    let (word, rest) = text.split_at(text.bytes().take(LONGEST).take_while(is_part).count());
    (
        word,
        if word.is_empty() {
            rest
        } else {
            rest.trim_start_matches([' ', '\t'])
        },
    )
}

/// Skips white space and the comments of HLO, MLIR and text protos.
pub(super) fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        let is_proto_comment = text.starts_with('#') && unmistakable(text).is_none();
        let end = match text.get(..2) {
            Some("/*") => "*/",
            Some("//") => "\n",
            _ if is_proto_comment => "\n",
            _ => return text,
        };
        text = text.split_once(end).map_or("", |(_, rest)| rest);
    }
}

/// Whether a file's first words, comments aside, are a module's own header. It looks only at ASCII
/// letters, so that a module in an encoding that we refuse is not passed over in silence.
pub(crate) fn starts_as_module(head: &[u8]) -> bool {
    let ascii = head.iter().filter(|byte| (1..0x80).contains(*byte));
    let text: String = ascii.map(|&byte| char::from(byte)).collect();
    let start = skip_comments(&text);
    start.starts_with("HloModule ")
        || starts_as_our_json(start)
        || unmistakable(start) == Some(Format::MlirText)
}
