//! The StableHLO inside a TensorFlow SavedModel: the attribute `module` of each `XlaCallModule`.
//!
//! Invariant: all other bytes of the graph are written back as they were.

use crate::hlo::proto::wire::{self, Payload};

/// The file in a SavedModel's folder that holds its graphs.
pub const GRAPHS: &str = "saved_model.pb";

#[derive(Clone, Copy)]
enum Message {
    SavedModel,
    MetaGraph,
    Graph,
    Library,
    Function,
    Node,
    Attribute,
    Value,
    /// The bytes of a portable artifact.
    Module,
}

impl Message {
    /// The kind of a field on the way to a module, by TensorFlow's field numbers.
    fn child(self, bytes: &[u8], number: u32) -> Option<Self> {
        let has = |number, text: &str| {
            wire::children(bytes, number).any(|field| field == text.as_bytes())
        };
        Some(match (self, number) {
            (Self::SavedModel, 2) => Self::MetaGraph,
            (Self::MetaGraph, 2) => Self::Graph,
            (Self::Graph, 1) | (Self::Function, 3) => Self::Node,
            (Self::Graph, 2) => Self::Library,
            (Self::Library, 1) => Self::Function,
            (Self::Node, 5) if has(2, "XlaCallModule") => Self::Attribute,
            (Self::Attribute, 2) if has(1, "module") => Self::Value,
            (Self::Value, 2) => Self::Module,
            _ => return None,
        })
    }

    fn collect<'b>(self, bytes: &'b [u8], found: &mut Vec<&'b [u8]>) {
        if let Self::Module = self {
            return found.push(bytes);
        }
        for field in wire::fields(bytes) {
            if let (Payload::Bytes(inner), Some(child)) =
                (field.payload, self.child(bytes, field.number))
            {
                child.collect(inner, found);
            }
        }
    }

    fn rewrite(self, bytes: &[u8], modules: &mut std::slice::Iter<'_, Option<Vec<u8>>>) -> Vec<u8> {
        if let Self::Module = self {
            return modules
                .next()
                .and_then(Option::as_deref)
                .unwrap_or(bytes)
                .to_vec();
        }
        let mut written = Vec::with_capacity(bytes.len());
        let mut copied = 0;
        for field in wire::fields(bytes) {
            copied += field.encoded.len();
            match (field.payload, self.child(bytes, field.number)) {
                (Payload::Bytes(inner), Some(child)) => {
                    wire::put_bytes(&mut written, field.number, &child.rewrite(inner, modules))
                }
                _ => written.extend(field.encoded),
            }
        }
        written.extend(&bytes[copied..]);
        written
    }
}

/// Whether the bytes start as every SavedModel does: version 1 of its schema, then a graph.
pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x08, 0x01, 0x12])
}

pub fn is_cut_short(bytes: &[u8]) -> bool {
    !wire::is_whole(bytes)
}

/// Its portable artifacts, in the order of the file.
pub fn modules(bytes: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    if is_one(bytes) {
        Message::SavedModel.collect(bytes, &mut found);
    }
    found
}

/// The same model with other modules. `None` keeps one.
pub fn with_modules(bytes: &[u8], modules: &[Option<Vec<u8>>]) -> Vec<u8> {
    Message::SavedModel.rewrite(bytes, &mut modules.iter())
}
