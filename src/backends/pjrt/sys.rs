//! Our own declarations of the PJRT C interface: each entry's slot in the table, and its arguments.
#![allow(dead_code, reason = "fields exist for their layout")]

use std::ffi::{c_int, c_void};

/// A pointer to something that only the plugin looks into.
pub type Handle = *mut c_void;

/// The arguments of one function of the table.
pub trait Entry {
    const SLOT: usize;
    const NAME: &'static str;
}

/// What comes before the fields of nearly every structure.
#[repr(C)]
pub struct Headed<T> {
    struct_size: usize,
    extension_start: Handle,
    pub fields: T,
}

impl<T> Headed<T> {
    pub fn new(fields: T) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            extension_start: std::ptr::null_mut(),
            fields,
        }
    }
}

/// The start of `PJRT_Api`. Function pointers follow, up to `struct_size`.
#[repr(C)]
pub struct Table {
    pub struct_size: usize,
    pub extensions: *const Extension,
    pub version: Headed<[c_int; 2]>,
}

#[repr(C)]
pub struct Extension {
    pub struct_size: usize,
    pub kind: c_int,
    pub next: *const Extension,
}

pub const GPU_CUSTOM_CALL_EXTENSION: c_int = 0;
pub const PROFILER_EXTENSION: c_int = 1;
pub const FFI_EXTENSION: c_int = 5;

#[repr(C)]
pub struct FfiExtension {
    pub base: Extension,
    type_register: Handle,
    user_data_add: Handle,
    pub register_handler: Option<unsafe extern "C" fn(*mut RegisterHandler) -> Handle>,
}

#[repr(C)]
pub struct RegisterHandler {
    pub struct_size: usize,
    pub target: Bytes,
    pub handler: Handle,
    pub platform: Bytes,
    pub traits: u32,
}

/// A pointer and then a count, as the interface passes every string and list.
#[repr(C)]
pub struct Span<T> {
    pub data: *const T,
    pub len: usize,
}

pub type Bytes = Span<u8>;

impl<T> Default for Span<T> {
    fn default() -> Self {
        Self {
            data: std::ptr::null(),
            len: 0,
        }
    }
}

impl<T> From<&[T]> for Span<T> {
    fn from(items: &[T]) -> Self {
        Self {
            data: items.as_ptr(),
            len: items.len(),
        }
    }
}

#[repr(C)]
pub struct NamedValue {
    pub name: Bytes,
    pub kind: c_int,
    /// A pointer, an integer, or a float or a bool in the low bytes.
    pub value: u64,
    pub value_size: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct Program {
    pub code: Bytes,
    pub format: Bytes,
}

#[repr(C)]
#[derive(Default)]
pub struct TiledLayout {
    pub minor_to_major: Span<i64>,
    pub tile_dims: *const i64,
    pub tile_dim_sizes: Span<usize>,
}

#[repr(C)]
pub struct MemoryLayout {
    pub tiled: Headed<TiledLayout>,
    /// Zero for a tiled layout.
    pub kind: c_int,
}

/// The fields that plugins require. None of the later ones is used.
#[repr(C)]
#[derive(Default)]
pub struct ExecuteOptions {
    pub send_callbacks: Handle,
    pub recv_callbacks: Handle,
    pub send_count: usize,
    pub recv_count: usize,
    pub launch_id: c_int,
    pub non_donatable: Span<i64>,
    pub context: Handle,
    pub call_location: Handle,
    pub task_count: usize,
    pub task_ids: Handle,
    pub incarnation_ids: Handle,
}

pub const COPY_UNTIL_DONE: c_int = 1;
pub const READ_IN_PLACE: c_int = 2;

/// `PJRT_Buffer_Type`, by number, under XLA's names.
pub const BUFFER_TYPES: [&str; 34] = [
    "invalid",
    "pred",
    "s8",
    "s16",
    "s32",
    "s64",
    "u8",
    "u16",
    "u32",
    "u64",
    "f16",
    "f32",
    "f64",
    "bf16",
    "c64",
    "c128",
    "f8e5m2",
    "f8e4m3fn",
    "f8e4m3b11fnuz",
    "f8e5m2fnuz",
    "f8e4m3fnuz",
    "s4",
    "u4",
    "token",
    "s2",
    "u2",
    "f8e4m3",
    "f8e3m4",
    "f8e8m0fnu",
    "f4e2m1fn",
    "s1",
    "u1",
    "f6e2m3fn",
    "f6e3m2fn",
];

macro_rules! entries {
    ($($slot:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name { $(pub $field: $type),* }

        impl Entry for $name {
            const SLOT: usize = $slot;
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

entries! {
    0 ErrorDestroy { error: Handle }
    1 ErrorMessage { error: Handle, message: Bytes }
    3 PluginInitialize {}
    4 PluginAttributes { attributes: Span<Headed<NamedValue>> }
    5 EventDestroy { event: Handle }
    6 EventIsReady { event: Handle, ready: bool }
    8 EventAwait { event: Handle }
    10 ClientCreate { options: Span<Headed<NamedValue>>, store: [Handle; 4], client: Handle, store_try_get: [Handle; 2] }
    11 ClientDestroy { client: Handle }
    12 ClientPlatformName { client: Handle, name: Bytes }
    14 ClientPlatformVersion { client: Handle, version: Bytes }
    15 ClientDevices { client: Handle, devices: Span<Handle> }
    16 ClientAddressableDevices { client: Handle, devices: Span<Handle> }
    20 ClientCompile { client: Handle, program: *const Headed<Program>, options: Bytes, executable: Handle }
    22 ClientBufferFromHost {
        client: Handle, data: *const u8, element_type: c_int, dims: Span<i64>, byte_strides: Span<i64>,
        semantics: c_int, device: Handle, memory: Handle, layout: *const Headed<MemoryLayout>,
        done_with_host: Handle, buffer: Handle,
    }
    23 DescriptionId { description: Handle, id: c_int }
    24 DescriptionProcessIndex { description: Handle, index: c_int }
    25 DescriptionAttributes { description: Handle, count: usize, attributes: *const Headed<NamedValue> }
    26 DescriptionKind { description: Handle, kind: Bytes }
    29 DeviceGetDescription { device: Handle, description: Handle }
    32 DeviceMemories { device: Handle, memories: Span<Handle> }
    33 DeviceDefaultMemory { device: Handle, memory: Handle }
    36 MemoryKind { memory: Handle, kind: Bytes }
    40 ExecutableDestroy { executable: Handle }
    44 ExecutableNumOutputs { executable: Handle, count: usize }
    46 ExecutableCostAnalysis { executable: Handle, count: usize, properties: *const Headed<NamedValue> }
    48 ExecutableOptimizedProgram { executable: Handle, program: *mut Headed<Program> }
    49 ExecutableSerialize {
        executable: Handle, bytes: Bytes, owner: Handle, deleter: Option<unsafe extern "C" fn(Handle)>,
    }
    50 LoadedDestroy { loaded: Handle }
    51 LoadedGetExecutable { loaded: Handle, executable: Handle }
    52 LoadedDevices { loaded: Handle, devices: Span<Handle> }
    55 LoadedExecute {
        loaded: Handle, options: *mut Headed<ExecuteOptions>, arguments: *const *const Handle, device_count: usize,
        argument_count: usize, outputs: *const *mut Handle, complete_events: *mut Handle, only_device: Handle,
    }
    56 DeserializeAndLoad { client: Handle, bytes: Bytes, loaded: Handle, options: Bytes, load_options: Handle }
    58 BufferDestroy { buffer: Handle }
    59 BufferElementType { buffer: Handle, element_type: c_int }
    60 BufferDimensions { buffer: Handle, dims: Span<i64> }
    61 BufferUnpaddedDimensions { buffer: Handle, dims: Span<i64> }
    62 BufferDynamicDimensions { buffer: Handle, indices: Span<usize> }
    70 BufferToHost { buffer: Handle, layout: *const Headed<MemoryLayout>, into: *mut u8, size: usize, event: Handle }
    72 BufferReadyEvent { buffer: Handle, event: Handle }
    76 BufferAddress { buffer: Handle, address: Handle }
    82 TopologyCreate { name: Bytes, options: Span<Headed<NamedValue>>, topology: Handle }
    89 Compile { topology: Handle, program: *const Headed<Program>, options: Bytes, client: Handle, executable: Handle }
    96 ExecutableMemoryStats { executable: Handle, sizes: [i64; 15] }
    100 BufferRawToHost { buffer: Handle, into: *mut u8, offset: i64, size: i64, event: Handle }
    112 ClientUninitializedBuffer {
        client: Handle, dims: Span<i64>, element_type: c_int, layout: *const Headed<MemoryLayout>, device: Handle,
        memory: Handle, buffer: Handle,
    }
}
