//! The messages that XLA wraps a module in when it writes a file.

use prost::bytes::Bytes;

use super::decode::decode_module;
use super::wire::{self, Payload};
use super::xla_hlo::{HloModuleProtoWithConfig, HloSnapshot, HloUnoptimizedSnapshot};
use super::{convert, encode, invalid, message};
use crate::hlo::{Literal, Module, Signature};
use crate::support::error::Result;

/// Every wrapper holds what it wraps in this field.
const INNER_FIELD: u32 = 1;

pub struct ProtoFile {
    pub module: Module,
    /// What a snapshot recorded, one for each parameter. Empty for other files.
    pub arguments: Vec<Literal>,
    pub result: Option<Literal>,
}

/// Reads a bare `HloModuleProto`, an `HloProto`, an `HloModuleProtoWithConfig` or a snapshot.
pub fn decode_file(bytes: &[u8]) -> Result<ProtoFile> {
    let (depth, inner) = find_module(bytes)?;
    let mut file = ProtoFile {
        module: decode_module(Bytes::copy_from_slice(inner), 0)?,
        arguments: Vec::new(),
        result: None,
    };
    // Without the module, which is large and already read.
    let outside = || -> Bytes {
        wire::fields(bytes)
            .filter(|field| field.number != INNER_FIELD)
            .flat_map(|field| field.encoded)
            .copied()
            .collect()
    };
    // Both have a field 2, but only a config has numbers directly in it.
    let has_config = || {
        wire::children(bytes, 2)
            .flat_map(wire::fields)
            .any(|field| matches!(field.payload, Payload::Varint(_)))
    };
    match depth {
        0 => {}
        1 if has_config() => {
            let config = message::<HloModuleProtoWithConfig>(outside())?
                .config
                .unwrap_or_default();
            let header = &mut file.module.header;
            (header.replica_count, header.num_partitions) =
                (config.replica_count.max(1), config.num_partitions.max(1));
            header.alias_passthrough_params = config.alias_passthrough_params;
            let unless_default = |allowed: Vec<bool>| {
                if allowed == [false] {
                    Vec::new()
                } else {
                    allowed
                }
            };
            header.allow_spmd_sharding_propagation_to_output =
                unless_default(config.allow_spmd_sharding_propagation_to_output);
            header.allow_spmd_sharding_propagation_to_parameters =
                unless_default(config.allow_spmd_sharding_propagation_to_parameters);
            let layout = config
                .entry_computation_layout
                .filter(|layout| layout.result.is_some());
            header.entry_layout = layout
                .map(Signature::try_from)
                .transpose()?
                .or(header.entry_layout.take());
        }
        1 => {
            // With more partitions each has its own shards, which are not the module's arguments.
            if let Ok([only]) =
                <[_; 1]>::try_from(message::<HloUnoptimizedSnapshot>(outside())?.partitions)
            {
                file.arguments = convert(only.arguments)?;
            }
        }
        _ => {
            let snapshot: HloSnapshot = message(outside())?;
            file.arguments = convert(snapshot.arguments)?;
            file.result = snapshot
                .result
                .filter(|result| result.shape.is_some())
                .map(Literal::try_from)
                .transpose()?;
        }
    }
    Ok(file)
}

/// Whether the file holds more than its module, such as a snapshot's arguments.
pub fn is_wrapped(bytes: &[u8]) -> bool {
    find_module(bytes).is_ok_and(|(depth, _)| depth > 0)
}

/// The file `original` with its module replaced, and whatever wraps it kept.
pub fn replace_module(original: &[u8], module: &Module) -> Result<Vec<u8>> {
    fn rewrap(wrapper: &[u8], depth: usize, module: Vec<u8>) -> Vec<u8> {
        if depth == 0 {
            return module;
        }
        let Some(inner) = wire::children(wrapper, INNER_FIELD).next() else {
            return module;
        };
        let mut out = Vec::new();
        wire::put_bytes(&mut out, INNER_FIELD, &rewrap(inner, depth - 1, module));
        wire::fields(wrapper)
            .filter(|field| field.number != INNER_FIELD)
            .for_each(|field| out.extend(field.encoded));
        out
    }
    Ok(rewrap(original, find_module(original)?.0, encode(module)?))
}

/// How many wrappers lie around the module, and its bytes.
pub(super) fn find_module(bytes: &[u8]) -> Result<(usize, &[u8])> {
    let whole: usize = wire::fields(bytes).map(|field| field.encoded.len()).sum();
    if whole < bytes.len() {
        return Err(invalid(format!(
            "it is cut short or corrupt at byte {whole} of {}",
            bytes.len()
        )));
    }
    let layers = std::iter::successors(Some(bytes), |layer| {
        wire::children(layer, INNER_FIELD).next()
    });
    layers
        .take(3)
        .enumerate()
        .filter(|(_, layer)| is_module(layer))
        .last()
        .ok_or_else(|| invalid("it holds no computation"))
}

/// Whether it has a computation whose first instruction has an opcode.
fn is_module(message: &[u8]) -> bool {
    let opcode = [3, 2, 2].into_iter().try_fold(message, |outer, number| {
        wire::children(outer, number).next()
    });
    opcode.is_some_and(|opcode| !opcode.is_empty() && opcode.iter().all(u8::is_ascii_graphic))
}
