//! HLO protos, binary and in protobuf's text format, in and out.
//!
//! Invariant: a field that is not understood is kept as an [`OpaqueField`](super::OpaqueField),
//! never dropped.
//! Invariant: as with text, shapes are the verifier's job.

mod attributes;
mod data;
mod decode;
mod encode;
mod enums;
mod file;
pub mod schema;
mod sharding;
mod text_read;
mod text_write;
mod values;
pub mod wire;
pub mod xla_data;
pub mod xla_hlo;

use prost::Message;
use prost::bytes::Bytes;

pub use encode::{encode, encode_with_large_ids, losses};
pub use file::{ProtoFile, decode_file, is_wrapped, replace_module};
pub use text_read::{decode_text, text_to_binary};
pub use text_write::binary_to_text;

use super::{Module, Sharding};
use crate::support::error::{Error, Result};

/// The module in any of the files that [`decode_file`] reads.
pub fn decode(bytes: &[u8]) -> Result<Module> {
    Ok(decode_file(bytes)?.module)
}

/// An `OpSharding`.
pub fn decode_sharding(bytes: &[u8]) -> Result<Sharding> {
    message::<xla_data::OpSharding>(Bytes::copy_from_slice(bytes))?.try_into()
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::input(format!("not a valid HLO proto: {problem}")).with_code("proto::invalid")
}

fn message<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|error| invalid(crate::support::error::clip(&error.to_string(), 300)))
}

fn convert<P, T: TryFrom<P, Error = Error>>(protos: Vec<P>) -> Result<Vec<T>> {
    protos.into_iter().map(T::try_from).collect()
}

fn known<T>(from_number: fn(i32) -> Option<T>, number: i32, what: &str) -> Result<T> {
    from_number(number).ok_or_else(|| invalid(format!("the {what} {number} is unknown")))
}
