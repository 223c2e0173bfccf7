//! Tells a legacy kernel, and its calling convention, from a function's parameters.

use super::tokens::Token;

/// What a kernel takes before its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Convention {
    Cpu,
    CpuWithDescriptor,
    Gpu,
}

/// Whether the text may hold `void**`, however it is spaced or qualified.
pub(super) fn has_pointer_table(text: &str) -> bool {
    text.match_indices("void").any(|(at, _)| {
        let mut rest = text[at + 4..].trim_start();
        for _ in 0..2 {
            rest = rest.trim_start_matches("const").trim_start();
            match rest.strip_prefix('*') {
                Some(after) => rest = after.trim_start(),
                None => {
                    return rest
                        .split([',', ')'])
                        .next()
                        .is_some_and(|it| it.ends_with("[]"));
                }
            }
        }
        true
    })
}

/// One parameter of a function.
pub(super) struct Parameter<'f> {
    /// The first word of its type, without qualifiers or namespaces.
    pub base: &'f str,
    name: String,
    pointers: usize,
    is_const: bool,
}

impl<'f> Parameter<'f> {
    pub fn new(tokens: &[Token<'f>]) -> Self {
        let is_qualifier = |word: &str| {
            ["const", "struct", "unsigned"].contains(&word) || word.contains("restrict")
        };
        let is_namespace = |index: usize| {
            tokens
                .get(index + 1)
                .is_some_and(|next| [":", "."].contains(&next.text))
        };
        let words = tokens.iter().enumerate();
        let mut words = words
            .filter(|&(index, it)| it.is_word() && !is_qualifier(it.text) && !is_namespace(index));
        Self {
            base: words.next().map_or("", |(_, word)| word.text),
            name: words
                .next()
                .map(|(_, word)| word.text.to_lowercase())
                .unwrap_or_default(),
            pointers: tokens
                .iter()
                .filter(|it| ["*", "["].contains(&it.text))
                .count(),
            is_const: tokens.iter().any(|it| it.text == "const"),
        }
    }

    fn is(&self, base: &str, pointers: usize) -> bool {
        self.base == base && self.pointers == pointers
    }

    fn names_results(&self) -> bool {
        self.name.contains("out") || self.name.starts_with("res")
    }

    fn is_status(&self) -> bool {
        self.pointers == 1 && (self.base.contains("Status") || self.base == "void")
    }
}

pub(super) fn convention(parameters: &[Parameter<'_>]) -> Option<Convention> {
    let [first, table, rest @ ..] = parameters else {
        return None;
    };
    let (has_descriptor, rest) = match rest {
        [opaque, size, rest @ ..]
            if (opaque.is("char", 1) || opaque.is("void", 1)) && size.pointers == 0 =>
        {
            (true, rest)
        }
        _ => (false, rest),
    };
    if !table.is("void", 2) || rest.len() > 1 || !rest.iter().all(Parameter::is_status) {
        return None;
    }
    let is_stream = first.base.to_lowercase().contains("stream")
        || first.name.contains("stream")
        || first.base == "void" && !table.is_const && table.name.contains("buffers");
    if has_descriptor && is_stream {
        return Some(Convention::Gpu);
    }
    // Plenty of C takes two such pointers for other ends.
    let is_xlas = first.names_results()
        || table.is_const && !table.names_results()
        || rest
            .iter()
            .any(|status| status.base.contains("XlaCustomCallStatus"));
    match (
        (first.base == "void" || first.names_results()) && first.pointers > 0 && is_xlas,
        has_descriptor,
    ) {
        (false, _) => None,
        (true, false) => Some(Convention::Cpu),
        (true, true) => Some(Convention::CpuWithDescriptor),
    }
}
