//! The HLO IR, with its readers and writers.
//!
//! A [`Module`] holds [`Computation`]s, which hold [`Instruction`]s; ids stand in for pointers.
//!
//! Invariant: knows nothing of files or devices.
//! Invariant: a module may be ill-typed. Only the verifier says that it is not.
//! Invariant: names may clash or hold any character; the writers mend them on the way out.

mod arena;
mod attribute;
mod builder;
mod callbacks;
mod computation;
mod devices;
mod element_type;
mod enums;
mod instruction;
pub mod json;
mod literal;
mod metadata;
mod mlir_names;
mod module;
mod names;
pub mod numeric;
mod opcode;
pub mod proto;
mod quoting;
mod shape;
mod sharding;
pub mod shardy;
pub mod text;
mod trip_count;
mod values;
pub mod verify;

pub use arena::{CompId, InstrId};
pub use attribute::{Attr, Key, Kind, Value, attr};
pub use callbacks::PYTHON_CALLBACKS;
pub use computation::{Computation, MAIN_THREAD, Users};
pub use devices::{Devices, MOST_DEVICES, Mesh, MeshAxis, ReplicaGroups};
pub use element_type::ElementType;
pub use enums::*;
pub use instruction::{Instruction, Operands};
pub use literal::Literal;
pub use metadata::*;
pub use module::{Alias, CPU_COMPILER_MARK, EDITED_MARK, GPU_COMPILER_MARK, Header, Module};
pub use opcode::{Arity, Opcode};
use shape::is_permutation;
pub use shape::{Joined, Layout, Shape, Signature, inverse_permutation};
pub use sharding::{DimensionSharding, NamedSharding, ShardGroup, Sharding, ShardingKind, Tiling};
pub use trip_count::{Counter, trip_count};
pub use values::*;

/// Readers refuse deeper tuples, so code may recurse over a shape or a literal.
pub const MOST_NESTING: usize = 100;
