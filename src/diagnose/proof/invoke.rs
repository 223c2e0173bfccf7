//! Calls a function the way XLA would, in any of the four conventions.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use crate::customcall::attributes::{FfiAttributes, FfiValue};
use crate::customcall::ffi::abi::{self, *};
use crate::customcall::ffi::library::Library;
use crate::customcall::{Call, Platform};
use crate::hlo::{ApiVersion, Shape};
use crate::support::error::{Error, Result};

type Report = unsafe extern "C" fn(&mut Option<String>, *const u8, usize);

#[allow(
    improper_ctypes,
    reason = "C++ only hands the failure back to `report`"
)]
unsafe extern "C" {
    fn xlatool_call_legacy(
        kernel: &RawKernel,
        first: *mut c_void,
        second: *mut c_void,
        opaque: RawBytes,
        report: Report,
        failure: &mut Option<String>,
    );
    fn xlatool_call_typed(
        kernel: &RawKernel,
        stream: *mut c_void,
        operands: &RawBuffers,
        results: &RawBuffers,
        attributes: &RawAttributes,
        report: Report,
        failure: &mut Option<String>,
    );
}

unsafe extern "C" fn report(failure: &mut Option<String>, text: *const u8, size: usize) {
    // SAFETY: the text is a live std::string's.
    *failure = Some(
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text, size) }).into_owned(),
    );
}

pub struct Invocation {
    pub function: Function,
    pub version: ApiVersion,
    pub platform: Platform,
    pub tuples: String,
    pub is_flat: bool,
    pub opaque: Vec<u8>,
    pub attributes: FfiAttributes,
}

pub struct Leaf<'s> {
    pub shape: &'s Shape,
    pub address: usize,
}

/// Keeps what raw pointers point at.
#[derive(Default)]
struct Arena(Vec<Box<dyn Any>>);

impl Invocation {
    /// Gives the failure that the function reports, if any. On a GPU it uses the default stream.
    pub fn call(&self, operands: &[Leaf<'_>], results: &[Leaf<'_>]) -> Option<String> {
        let kernel = RawKernel::new("", self.platform, self.version, self.function);
        let mut arena = Arena::default();
        let mut failure = None;
        if self.version == ApiVersion::TypedFfi {
            let operands = arena.buffers(operands);
            let results = arena.buffers(results);
            let attributes = arena.attributes(&self.attributes);
            // SAFETY: the arena outlives the call; that the function is a handler is the user's
            // word, in a worker.
            unsafe {
                xlatool_call_typed(
                    &kernel,
                    null_mut(),
                    &operands,
                    &results,
                    &attributes,
                    report,
                    &mut failure,
                )
            };
            return failure;
        }
        let address = |leaf: &Leaf<'_>| {
            if leaf.shape.is_token() && self.platform == Platform::Gpu {
                0
            } else {
                leaf.address
            }
        };
        let mut leaves = operands.iter().chain(results).map(address);
        let (first, second) = match (
            self.platform,
            self.tuples.split_once(':').unwrap_or_default(),
        ) {
            (Platform::Gpu, _) => (0, arena.table(leaves.collect())),
            (Platform::Cpu, (ins, out)) => {
                let table = arena.nest(&format!("({ins})"), &mut leaves, self.is_flat);
                (arena.nest(out, &mut leaves, self.is_flat), table)
            }
        };
        let opaque = RawBytes(
            arena.keep([&self.opaque[..], b"\0"].concat()),
            self.opaque.len(),
        );
        let first = with_exposed_provenance_mut(first);
        let second = with_exposed_provenance_mut(second);
        // SAFETY: the arena outlives the call; that the function has this convention is the user's
        // word, in a worker.
        unsafe { xlatool_call_legacy(&kernel, first, second, opaque, report, &mut failure) };
        failure
    }
}

impl Arena {
    fn keep<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let pointer = items.as_ptr();
        self.0.push(Box::new(items));
        pointer
    }

    fn table(&mut self, entries: Vec<usize>) -> usize {
        self.keep(entries).expose_provenance()
    }

    /// The pointer for one spelled shape: its buffer, or its table.
    fn nest(
        &mut self,
        spelling: &str,
        leaves: &mut impl Iterator<Item = usize>,
        is_flat: bool,
    ) -> usize {
        let mut open = vec![Vec::new()];
        for (position, sign) in spelling.bytes().enumerate() {
            let is_inner = position > 0 && position + 1 < spelling.len();
            let entry = match sign {
                b'.' => leaves.next(),
                _ if is_flat && is_inner => None,
                b'(' => {
                    open.push(Vec::new());
                    None
                }
                _ => open.pop().map(|entries| self.table(entries)),
            };
            open.last_mut()
                .into_iter()
                .for_each(|entries| entries.extend(entry));
        }
        open.concat().first().copied().unwrap_or_default()
    }

    fn buffers(&mut self, leaves: &[Leaf<'_>]) -> RawBuffers {
        let buffer = |leaf: &Leaf<'_>| {
            let dtype = leaf.shape.element_type().number();
            let rank = leaf.shape.rank() as i64;
            let data = with_exposed_provenance_mut(leaf.address);
            let dims = self.keep(leaf.shape.dimensions().to_vec());
            self.keep(vec![RawBuffer {
                header: Header::of::<RawBuffer>(),
                dtype,
                data,
                rank,
                dims,
            }])
        };
        let items = leaves.iter().map(buffer).collect();
        RawBuffers {
            header: Header::of::<RawBuffers>(),
            size: leaves.len() as i64,
            kinds: self.keep(vec![1; leaves.len()]),
            items: self.keep(items),
        }
    }

    fn bytes(&mut self, bytes: &[u8]) -> *const RawBytes {
        let data = self.keep([bytes, b"\0"].concat());
        self.keep(vec![RawBytes(data, bytes.len())])
    }

    fn attributes(&mut self, attributes: &FfiAttributes) -> RawAttributes {
        let names = attributes
            .keys()
            .map(|name| self.bytes(name.as_bytes()))
            .collect();
        let (types, values) = attributes.values().map(|value| self.value(value)).unzip();
        let header = Header::of::<RawAttributes>();
        let size = attributes.len() as i64;
        RawAttributes {
            header,
            size,
            types: self.keep(types),
            names: self.keep(names),
            values: self.keep(values),
        }
    }

    fn value(&mut self, value: &FfiValue) -> (c_int, *const c_void) {
        match value {
            FfiValue::Scalar(element, bits) => {
                let data = self.keep(vec![*bits]).cast();
                (
                    abi::SCALAR,
                    self.keep(vec![RawScalar(element.number(), data)]).cast(),
                )
            }
            FfiValue::Array(element, items) => {
                // Packed into words, which are aligned for every element type.
                let pack = |group: &[u64]| {
                    group.iter().rfold(0_u64, |word, &bits| {
                        word.unbounded_shl(element.bit_width()) | bits
                    })
                };
                let data = self
                    .keep(items.chunks(8 / element.byte_width()).map(pack).collect())
                    .cast();
                (
                    abi::ARRAY,
                    self.keep(vec![RawArray(element.number(), items.len(), data)])
                        .cast(),
                )
            }
            FfiValue::String(bytes) => (abi::STRING, self.bytes(bytes).cast()),
            FfiValue::Dictionary(inner) => {
                let inner = self.attributes(inner);
                (abi::DICTIONARY, self.keep(vec![inner]).cast())
            }
        }
    }
}

/// `XlatoolTarget` of `cpp/trampolines.h`.
#[repr(C)]
struct RawTarget {
    name: *const c_char,
    api_version: c_int,
    function: Option<Function>,
    kernel: *mut RawKernel,
}

/// Gives a built folder's trampoline for `call` its kernel, as a host does.
pub fn bind(library: &Path, call: &Call, platform: Platform, kernel: Function) -> Result<Function> {
    // SAFETY: we built this library from `trampolines.h`: its list ends in a null name, and each
    // target has a kernel.
    unsafe {
        let mut next = Library::open(library)?
            .function::<unsafe extern "C" fn() -> *const RawTarget>("XlatoolTargets")?(
        );
        while let Some(target) = next.as_ref().filter(|target| !target.name.is_null()) {
            let is_named = CStr::from_ptr(target.name).to_bytes() == call.target.as_bytes();
            if is_named
                && target.api_version == call.version.number()
                && (*target.kernel).platform == platform as c_int
            {
                (*target.kernel).function = Some(kernel);
                return Ok(target.function.unwrap_or(kernel));
            }
            next = next.add(1);
        }
    }
    Err(Error::input(format!(
        "the trampolines have no target `{}`",
        call.target
    )))
}
