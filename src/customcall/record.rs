//! How a migrated call remembers its kernel: in reserved attributes, or below version 4 in its
//! name.
//!
//! Invariant: the kernel and all that it receives can be read back from the call alone,
//! so a second migration starts from the kernel and never stacks trampolines.

use super::attributes::{self, FfiAttributes, FfiValue};
use super::call::{VERSIONS, spell};
use super::descriptor::Descriptor;
use super::{Call, Platform, config};
use crate::hlo::{ApiVersion, ElementType};
use crate::stablehlo::scan::quote;
use crate::support::error::{Error, Result};

/// Both spellings hold the record's format, which is 1. `cpp/from_typed.h` reads the attributes
/// too.
const RESERVED: &str = "xlatool.";
const VERSION_ATTRIBUTE: &str = "xlatool.v1.api_version";
pub const TUPLES_ATTRIBUTE: &str = "xlatool.v1.tuples";
pub const FIELDS_ATTRIBUTE: &str = "xlatool.v1.fields";
const NAME_MARK: &str = "__xlatool";
const NAME_FORMAT: &str = "1";
const HASH_DIGITS: usize = 16;
/// A name spells tuples in letters.
const TUPLE_LETTERS: [(char, char); 4] = [('.', 'a'), ('(', 't'), (')', 'e'), (':', 'r')];

/// The kernel behind a call, and what the call gives it besides buffers.
#[derive(Clone, Debug)]
pub struct Binding {
    pub kernel: String,
    pub version: ApiVersion,
    /// A legacy kernel's descriptor, or the text of a typed one's attributes.
    pub payload: Vec<u8>,
    pub tuples: Tuples,
    /// Whether the call reaches the kernel through a trampoline.
    pub is_migrated: bool,
    /// The fields that a typed call holds a legacy kernel's descriptor in.
    pub fields: Option<Descriptor>,
    /// The legacy kernel that this typed one takes the place of.
    pub replaced: Option<Box<Binding>>,
}

/// The tuples that a legacy kernel expects.
#[derive(Clone, Debug)]
pub enum Tuples {
    OfTheCall,
    /// Arrays in; one array or one flat tuple out.
    Usual,
    Recorded(String),
}

/// A target's name without the record in it.
pub fn kernel_name(call: &Call) -> &str {
    split_name(call).map_or(&call.target, |(kernel, _)| kernel)
}

/// The name and version of the kernel behind a trampoline, as far as the call itself tells.
pub fn recorded_kernel(call: &Call) -> Option<(String, ApiVersion)> {
    let may_record = split_name(call).is_some() || has_reserved_word(&call.config);
    let binding = may_record
        .then(|| Binding::of(call, None, &Platform::ALL).ok())
        .flatten()?;
    binding
        .is_migrated
        .then_some((binding.kernel, binding.version))
}

fn has_reserved_word(config: &[u8]) -> bool {
    memchr::memmem::find(config, RESERVED.as_bytes()).is_some()
}

fn split_name(call: &Call) -> Option<(&str, &str)> {
    let (kernel, record) = call.target.rsplit_once(NAME_MARK)?;
    (call.version != ApiVersion::TypedFfi && record.starts_with(|c: char| c.is_ascii_digit()))
        .then_some((kernel, record))
}

impl Binding {
    /// `declared` is the kernel's version by the manifest.
    pub fn of(call: &Call, declared: Option<ApiVersion>, platforms: &[Platform]) -> Result<Self> {
        let binding = match call.version {
            ApiVersion::TypedFfi => Self::of_typed(call, declared),
            _ => Self::of_legacy(call, platforms),
        };
        binding.map_err(|error| call.label(error, "this call"))
    }

    fn of_legacy(call: &Call, platforms: &[Platform]) -> Result<Self> {
        let (kernel, version, tuples) = match split_name(call) {
            Some((kernel, record)) => {
                let (version, tuples) = read_name(record).ok_or_else(|| unknown_record(call))?;
                (kernel, version, tuples)
            }
            // Modules from before there were versions leave the field at 0.
            None if call.version == ApiVersion::Unspecified => {
                (&*call.target, ApiVersion::Original, Tuples::OfTheCall)
            }
            None => (&*call.target, call.version, Tuples::OfTheCall),
        };
        let payload = match version {
            ApiVersion::TypedFfi => config::dictionary(&call.config),
            _ => config::descriptor(&call.config, platforms),
        };
        Ok(Self {
            kernel: kernel.to_owned(),
            version,
            payload,
            tuples,
            is_migrated: kernel != call.target,
            fields: None,
            replaced: None,
        })
    }

    fn of_typed(call: &Call, declared: Option<ApiVersion>) -> Result<Self> {
        let kernel = call.target.clone();
        let version = call.version;
        let payload = config::dictionary(&call.config);
        let native = Self {
            kernel,
            version,
            payload,
            tuples: Tuples::Usual,
            is_migrated: false,
            fields: None,
            replaced: None,
        };
        let declared = declared.filter(|&version| version != ApiVersion::TypedFfi);
        if declared.is_none() && !has_reserved_word(&native.payload) {
            return Ok(native);
        }
        let mut attributes = native.attributes()?;
        let recorded = match attributes.remove(VERSION_ATTRIBUTE) {
            Some(FfiValue::Scalar(ElementType::S32, number @ 1..=3)) => {
                Some(VERSIONS[number as usize - 1])
            }
            Some(_) => return Err(unknown_record(call)),
            None => None,
        };
        let mut string = |name| match attributes.remove(name) {
            Some(FfiValue::String(bytes)) => Ok(Some(bytes)),
            Some(_) => Err(Error::input(format!(
                "the attribute `{name}` of `{}` must be a string",
                call.target
            ))),
            None => Ok(None),
        };
        let mut payload = string("opaque");
        let tuples = string(TUPLES_ATTRIBUTE);
        let mut fields = None;
        if let Some(record) = string(FIELDS_ATTRIBUTE)? {
            let taken = Descriptor::take(&String::from_utf8_lossy(&record), &mut attributes);
            let (descriptor, bytes) = taken.ok_or_else(|| {
                Error::input(format!(
                    "the attributes of `{}` are not the fields that it records",
                    call.target
                ))
                .with_help("a field may be given another value, but keeps its name and type")
            })?;
            (fields, payload) = (Some(descriptor), Ok(Some(bytes)));
        }
        if attributes.keys().any(|name| name.starts_with(RESERVED)) {
            return Err(unknown_record(call));
        }
        let Some(version) = recorded.or(declared) else {
            return Ok(native);
        };
        if let Some(name) = attributes.keys().next() {
            let message = format!(
                "`{}` has the attribute `{name}`, but its kernel is of version {}",
                call.target,
                spell(version)
            );
            return Err(Error::input(message)
                .with_help("a legacy kernel takes only the string attribute `opaque`"));
        }
        let tuples = match tuples? {
            Some(text) if text.iter().all(|byte| b".():".contains(byte)) => {
                Tuples::Recorded(String::from_utf8_lossy(&text).into_owned())
            }
            Some(_) => return Err(unknown_record(call)),
            None => Tuples::Usual,
        };
        Ok(Self {
            version,
            payload: payload?.unwrap_or_default(),
            tuples,
            is_migrated: true,
            fields,
            ..native
        })
    }

    /// The payload of a typed kernel.
    pub fn attributes(&self) -> Result<FfiAttributes> {
        attributes::parse(&self.payload).map_err(|error| {
            error
                .context(format!("cannot read the attributes of `{}`", self.kernel))
                .with_help(
                    "a typed call takes a dictionary of numbers, arrays of them, strings and \
                     dictionaries",
                )
        })
    }

    /// The attributes of a typed call to this legacy kernel. `tuples` is empty for the usual ones.
    pub fn typed_config(&self, tuples: &str) -> Vec<u8> {
        let version = self.version.number();
        let mut entries = self.descriptor_entries();
        entries.push(format!("{VERSION_ATTRIBUTE} = {version} : i32"));
        if let Some(fields) = &self.fields {
            entries.push(format!("{FIELDS_ATTRIBUTE} = \"{}\"", fields.record()));
        }
        if !tuples.is_empty() {
            entries.push(format!("{TUPLES_ATTRIBUTE} = \"{tuples}\""));
        }
        dictionary(&entries)
    }

    fn descriptor_entries(&self) -> Vec<String> {
        match &self.fields {
            Some(fields) => fields.entries(&self.payload),
            None if self.payload.is_empty() => Vec::new(),
            None => vec![format!("opaque = {}", quote(&self.payload))],
        }
    }

    /// The typed kernel that takes this legacy one's place, with its descriptor as attributes.
    pub fn into_replacement(self) -> Self {
        Self {
            kernel: self.kernel.clone(),
            version: ApiVersion::TypedFfi,
            payload: dictionary(&self.descriptor_entries()),
            tuples: Tuples::Usual,
            is_migrated: true,
            fields: None,
            replaced: Some(Box::new(self)),
        }
    }

    /// The name of a legacy call to this kernel, through a trampoline that holds `content`.
    pub fn baked_name(&self, tuples: &str, content: &[u8]) -> String {
        let letter = |sign| {
            TUPLE_LETTERS
                .iter()
                .find(|pair| pair.0 == sign)
                .map(|pair| pair.1)
        };
        let letters: String = tuples
            .chars()
            .filter_map(letter)
            .chain((!tuples.is_empty()).then_some('_'))
            .collect();
        let hash = &blake3::hash(content).to_hex()[..HASH_DIGITS];
        format!(
            "{}{NAME_MARK}{NAME_FORMAT}_v{}_{letters}{hash}",
            self.kernel,
            self.version.number()
        )
    }
}

fn dictionary(entries: &[String]) -> Vec<u8> {
    format!("{{{}}}", entries.join(", ")).into_bytes()
}

fn read_name(record: &str) -> Option<(ApiVersion, Tuples)> {
    let sign = |letter| {
        TUPLE_LETTERS
            .iter()
            .find(|pair| pair.1 == letter)
            .map(|pair| pair.0)
    };
    let (version, tuples) = match record.split('_').collect::<Vec<_>>()[..] {
        [NAME_FORMAT, version, _hash] => (version, Tuples::Usual),
        [NAME_FORMAT, version, letters, _hash] => (
            version,
            Tuples::Recorded(letters.chars().map(sign).collect::<Option<_>>()?),
        ),
        _ => return None,
    };
    Some((super::parse_version(version.strip_prefix('v')?)?, tuples))
}

fn unknown_record(call: &Call) -> Error {
    Error::input(format!(
        "`{}` records its kernel in a form that this xlatool does not know",
        call.target
    ))
    .with_help(
        "it was migrated by a newer xlatool, or edited since: upgrade, or migrate the original \
         module again",
    )
}
