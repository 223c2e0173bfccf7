//! The proto fields and the options that a plugin knows, read from the descriptors that protobuf
//! embeds in it.
//!
//! A plugin drops any other field without a word, so this is the only way to tell what it would
//! ignore.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use serde::{Deserialize, Serialize};

use crate::hlo::proto::wire::{self, Payload};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PluginSchema {
    /// `HloModuleProto` first, then the messages that it can hold.
    messages: Vec<Known>,
    /// The fields of `DebugOptions`, which are XLA's flags.
    options: BTreeMap<String, OptionType>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OptionType {
    Boolean,
    Number,
    /// One of these words.
    Choice(Vec<String>),
    /// A list of them.
    Choices(Vec<String>),
    Text,
    /// No flag can set it.
    Message,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Known {
    name: String,
    /// Each field's number and, if it holds a message, that one's index.
    fields: BTreeMap<u32, Option<usize>>,
}

#[derive(Message)]
struct FileDescriptor {
    #[prost(string, tag = "2")]
    package: String,
    #[prost(message, repeated, tag = "4")]
    messages: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<FieldDescriptor>,
    #[prost(message, repeated, tag = "3")]
    nested: Vec<Descriptor>,
    #[prost(message, repeated, tag = "4")]
    enums: Vec<EnumDescriptor>,
}

#[derive(Message)]
struct EnumDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    values: Vec<EnumValue>,
}

#[derive(Message)]
struct EnumValue {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message)]
struct FieldDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "4")]
    label: i32,
    #[prost(int32, tag = "5")]
    type_number: i32,
    #[prost(uint32, tag = "3")]
    number: u32,
    #[prost(string, tag = "6")]
    type_name: String,
}

impl PluginSchema {
    pub(super) fn find_in(image: &[u8]) -> Self {
        let mut all = BTreeMap::new();
        for file in ["xla/service/hlo.proto", "xla/xla_data.proto"]
            .into_iter()
            .filter_map(|name| find_file(image, name))
        {
            let mut pending: Vec<_> = file
                .messages
                .into_iter()
                .map(|message| (format!(".{}", file.package), message))
                .collect();
            while let Some((scope, message)) = pending.pop() {
                let name = format!("{scope}.{}", message.name);
                pending.extend(
                    message
                        .nested
                        .into_iter()
                        .map(|nested| (name.clone(), nested)),
                );
                all.insert(name, message.fields);
            }
        }
        let mut names: Vec<&String> = all
            .get_key_value(".xla.HloModuleProto")
            .map(|(name, _)| name)
            .into_iter()
            .collect();
        let mut messages = Vec::new();
        while let Some(&name) = names.get(messages.len()) {
            let mut fields = BTreeMap::new();
            for field in &all[name] {
                let index = all.contains_key(&field.type_name).then(|| {
                    names
                        .iter()
                        .position(|&seen| *seen == field.type_name)
                        .unwrap_or_else(|| {
                            names.push(&field.type_name);
                            names.len() - 1
                        })
                });
                fields.insert(field.number, index);
            }
            messages.push(Known {
                name: name.trim_start_matches(".xla.").to_owned(),
                fields,
            });
        }
        Self {
            messages,
            options: debug_options(image).unwrap_or_default(),
        }
    }

    pub fn option(&self, name: &str) -> Option<&OptionType> {
        self.options.get(name)
    }

    pub fn options(&self) -> impl Iterator<Item = (&str, &OptionType)> {
        self.options
            .iter()
            .map(|(name, of_type)| (name.as_str(), of_type))
    }

    pub fn is_xla(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Whether the plugin reads this field. One that cannot be asked is taken to know nothing
    /// recent.
    pub fn knows(&self, message: &str, field: u32) -> bool {
        self.messages
            .iter()
            .any(|known| known.name == message && known.fields.contains_key(&field))
    }

    /// The fields of a serialized `HloModuleProto` that the plugin would drop, by message name and
    /// number.
    pub fn unknown_fields(&self, module: &[u8]) -> BTreeSet<(&str, u32)> {
        let mut unknown = BTreeSet::new();
        let mut pending: Vec<(&Known, &[u8])> = self
            .messages
            .first()
            .map(|root| (root, module))
            .into_iter()
            .collect();
        while let Some((message, bytes)) = pending.pop() {
            for field in wire::fields(bytes) {
                match (message.fields.get(&field.number), field.payload) {
                    (Some(Some(index)), Payload::Bytes(content)) => {
                        pending.extend(self.messages.get(*index).map(|nested| (nested, content)));
                    }
                    (Some(_), _) => {}
                    (None, _) => _ = unknown.insert((message.name.as_str(), field.number)),
                }
            }
        }
        unknown
    }
}

fn debug_options(image: &[u8]) -> Option<BTreeMap<String, OptionType>> {
    /// As in `FieldDescriptorProto.Type`.
    const REPEATED: i32 = 3;
    const BOOL: i32 = 8;
    const STRING: i32 = 9;
    const MESSAGE: i32 = 11;
    const ENUM: i32 = 14;
    let file = find_file(image, "xla/xla.proto")?;
    let options = file
        .messages
        .iter()
        .find(|message| message.name == "DebugOptions")?;
    let type_of = |field: &FieldDescriptor| match field.type_number {
        STRING => OptionType::Text,
        MESSAGE => OptionType::Message,
        ENUM => {
            let declared = options
                .enums
                .iter()
                .find(|each| field.type_name.rsplit('.').next() == Some(&each.name));
            let values = declared.into_iter().flat_map(|each| &each.values);
            let words = values.map(|value| value.name.clone()).collect();
            if field.label == REPEATED {
                OptionType::Choices(words)
            } else {
                OptionType::Choice(words)
            }
        }
        BOOL => OptionType::Boolean,
        _ => OptionType::Number,
    };
    Some(
        options
            .fields
            .iter()
            .map(|field| (field.name.clone(), type_of(field)))
            .collect(),
    )
}

/// A descriptor starts with its file's name and ends with its syntax.
fn find_file(image: &[u8], name: &str) -> Option<FileDescriptor> {
    const SYNTAX_FIELD: u32 = 12;
    let start = [&[0x0a, name.len() as u8], name.as_bytes(), b"\x12"].concat();
    memchr::memmem::find_iter(image, &start).find_map(|at| {
        let mut end = at;
        wire::fields(&image[at..])
            .inspect(|field| end += field.encoded.len())
            .find(|field| field.number == SYNTAX_FIELD)?;
        FileDescriptor::decode(&image[at..end]).ok()
    })
}
