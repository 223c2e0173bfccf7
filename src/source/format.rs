//! The formats in which a module is stored.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    HloText,
    /// A binary `HloModuleProto`, `HloProto` or `HloSnapshot`.
    HloProto,
    /// One of those in protobuf's text format.
    HloProtoText,
    /// What `parse --to json` writes.
    HloJson,
    MlirText,
    /// MLIR bytecode, portable artifacts included.
    MlirBytecode,
    /// A serialized `jax.export.Exported`.
    JaxExport,
    /// What `xlatool compile` stores.
    Executable,
    /// An IREE module.
    Vmfb,
}

/// The first bytes of a stored executable.
pub const EXECUTABLE_MAGIC: &[u8] = b"\x89XLATOOL-EXE\n";
pub const BYTECODE_MAGIC: &[u8] = b"ML\xefR";
