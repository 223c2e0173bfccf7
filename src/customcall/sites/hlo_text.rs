//! The custom calls of HLO text, found without parsing the rest, and edited in place.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::ModuleSites;
use crate::customcall::call::{Call, CallSignature, Rewrites, Sites};
use crate::hlo::text::{AttributeSpans, InstructionSpans};
use crate::hlo::{self, ApiVersion};
use crate::source;
use crate::stablehlo::scan::Edits;
use crate::support::error::{Error, Result};

const OPCODE: &str = "custom-call";

pub struct HloSites<'t> {
    text: &'t str,
    calls: Vec<Call>,
    sites: Vec<Site<'t>>,
    /// Only a call that moves needs its shapes, and only then is the whole module parsed.
    signatures: OnceCell<Result<FxHashMap<usize, CallSignature>>>,
}

struct Site<'t>(InstructionSpans<'t>);

impl<'t> HloSites<'t> {
    pub fn new(text: &'t str) -> Result<Self> {
        let sites: Vec<Site> = hlo::text::find_instructions(text, OPCODE)?
            .into_iter()
            .map(Site)
            .collect();
        let calls = sites
            .iter()
            .map(|site| site.call(text))
            .collect::<Result<_>>()?;
        Ok(Self {
            text,
            calls,
            sites,
            signatures: OnceCell::new(),
        })
    }

    pub fn rewrite(&self, rewrites: &Rewrites) -> String {
        let mut edits = Edits::default();
        for (index, new) in rewrites {
            let old = &self.calls[*index];
            let site = &self.sites[*index];
            // New attributes go last, except that XLA prints the backend config after them.
            let end = site
                .0
                .attributes
                .last()
                .map_or(site.0.operands.end, |last| last.value.end);
            let end = site
                .attribute("backend_config")
                .map_or(end, |config| config.comma);
            let mut set = |name: &str, value: Option<String>| match (site.attribute(name), value) {
                (Some(attribute), Some(value)) => edits.replace(attribute.value.clone(), value),
                (Some(attribute), None) => delete(attribute, self.text, &mut edits),
                (None, Some(value)) => edits.insert(end, format!(", {name}={value}")),
                (None, None) => {}
            };
            if new.target != old.target {
                set("custom_call_target", Some(quote(new.target.as_bytes())));
            }
            if new.version != old.version {
                set(
                    "api_version",
                    (new.version != ApiVersion::Original).then(|| new.version.name().to_owned()),
                );
            }
            if new.config != old.config {
                let value = match str::from_utf8(&new.config) {
                    Ok(dictionary) if new.version == ApiVersion::TypedFfi => dictionary.to_owned(),
                    _ => quote(&new.config),
                };
                set("backend_config", (!new.config.is_empty()).then_some(value));
            }
        }
        edits.apply(self.text)
    }

    /// The signature of each call, by where its opcode starts.
    fn read_signatures(&self) -> Result<FxHashMap<usize, CallSignature>> {
        let mut signatures = FxHashMap::default();
        for span in source::hlo_spans(self.text) {
            let text = &self.text[span.clone()];
            // With blanks for what comes before, an error points at its place in the whole.
            let in_place = |_| hlo::text::parse(&(" ".repeat(span.start) + text));
            let module = hlo::text::parse(text).or_else(in_place)?;
            let sites = ModuleSites::new(&module);
            for (index, call) in sites.calls().iter().enumerate() {
                if let Some(opcode) = &call.span {
                    signatures.insert(span.start + opcode.start, sites.signature(index)?);
                }
            }
        }
        Ok(signatures)
    }
}

impl Sites for HloSites<'_> {
    fn calls(&self) -> &[Call] {
        &self.calls
    }

    fn signature(&self, index: usize) -> Result<CallSignature> {
        let signatures = self
            .signatures
            .get_or_init(|| self.read_signatures())
            .as_ref()
            .map_err(Clone::clone)?;
        let opcode = &self.sites[index].0.opcode;
        let misplaced = || {
            Error::input("this custom call is not an instruction of the module")
                .with_label(opcode.clone(), "here")
        };
        signatures.get(&opcode.start).cloned().ok_or_else(misplaced)
    }
}

fn quote(bytes: &[u8]) -> String {
    hlo::text::Quoted(bytes).to_string()
}

impl<'t> Site<'t> {
    fn attribute(&self, name: &str) -> Option<&AttributeSpans<'t>> {
        self.0
            .attributes
            .iter()
            .find(|attribute| attribute.name == name)
    }

    fn call(&self, text: &str) -> Result<Call> {
        let value = |name| {
            self.attribute(name)
                .map(|attribute| attribute.value.clone())
        };
        let bytes = |span: Range<usize>| match text[span.clone()].strip_prefix('"') {
            Some(rest) => rest
                .strip_suffix('"')
                .and_then(|inside| Some(hlo::text::unescape(inside.as_bytes()).ok()?.into_owned()))
                .ok_or_else(|| {
                    Error::input("this string is malformed")
                        .with_label(span, "here")
                        .with_help(r"HLO writes a byte in octal, as \377")
                }),
            None => Ok(text[span].into()),
        };
        let target = value("custom_call_target").ok_or_else(|| {
            Error::input("a custom call has no `custom_call_target`")
                .with_label(self.0.opcode.clone(), "this one")
        })?;
        let version = value("api_version").map_or(Ok(ApiVersion::Original), |span| {
            ApiVersion::from_name(&text[span.clone()]).ok_or_else(|| {
                Error::input(format!("unknown API version `{}`", &text[span.clone()]))
                    .with_label(span, "here")
                    .with_help(format!(
                        "the versions are {}",
                        ApiVersion::NAMES[1..].join(", ")
                    ))
            })
        })?;
        let has_items = |span: Range<usize>| {
            text[span]
                .bytes()
                .any(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        Ok(Call {
            target: String::from_utf8(bytes(target.clone())?).map_err(|_| {
                Error::input("a target's name is not UTF-8").with_label(target, "this one")
            })?,
            version,
            config: value("backend_config")
                .map(bytes)
                .transpose()?
                .unwrap_or_default(),
            has_side_effect: value("custom_call_has_side_effect")
                .is_some_and(|span| &text[span] == "true"),
            calls_computations: value("called_computations")
                .or_else(|| value("to_apply"))
                .is_some_and(has_items),
            operand_count: count_operands(&text[self.0.operands.clone()]),
            span: Some(self.0.opcode.clone()),
        })
    }
}

/// Of a list in parentheses, whose operands may have their shapes before them.
fn count_operands(list: &str) -> usize {
    let mut depth = 0;
    let mut commas = 0;
    for byte in list.bytes() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth -= 1,
            b',' if depth == 1 => commas += 1,
            _ => {}
        }
    }
    commas + usize::from(list.contains(|c: char| c.is_alphanumeric()))
}

/// Keeps any comment between the comma and the name.
fn delete(attribute: &AttributeSpans<'_>, text: &str, edits: &mut Edits) {
    let AttributeSpans {
        comma,
        start,
        ref value,
        ..
    } = *attribute;
    if text[comma + 1..start].trim().is_empty() {
        edits.delete(comma..value.end);
    } else {
        edits.delete(comma..comma + 1);
        edits.delete(start..value.end);
    }
}
