//! The key-value store through which a plugin's clients find each other: three callbacks into a
//! [`Node`].

use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::Duration;

use super::sys::{Bytes, Handle, Headed};
use crate::backends::cluster::Node;
use crate::support::error::Result;

/// Values of `PJRT_Error_Code`.
const UNKNOWN: c_int = 2;
const NOT_FOUND: c_int = 5;

/// Makes the plugin's own error of a code and a message.
type MakeError = *const unsafe extern "C" fn(c_int, *const u8, usize) -> Handle;

#[repr(C)]
struct Put {
    key: Bytes,
    value: Bytes,
    make_error: MakeError,
    node: *const Node,
}

#[repr(C)]
struct Get {
    key: Bytes,
    timeout_ms: c_int,
    reply: Reply,
}

#[repr(C)]
struct TryGet {
    key: Bytes,
    reply: Reply,
}

#[repr(C)]
struct Reply {
    make_error: MakeError,
    node: *const Node,
    value: Handle,
    value_size: usize,
    free: Option<unsafe extern "C" fn(Handle)>,
}

/// The callbacks with their user data, as `PJRT_Client_Create_Args` lists them: get and put, and
/// later try-get.
pub(super) fn callbacks(node: &'static Node) -> ([Handle; 4], [Handle; 2]) {
    let data: Handle = std::ptr::from_ref(node).cast_mut().cast();
    (
        [get as Handle, data, put as Handle, data],
        [try_get as Handle, data],
    )
}

unsafe extern "C" fn put(args: *mut Headed<Put>) -> Handle {
    // SAFETY: the plugin's arguments are valid during the call, and the node lives for good.
    unsafe {
        let Put {
            key,
            value,
            make_error,
            node,
        } = &(*args).fields;
        match (**node).put(&key.text(), value.slice()) {
            Ok(()) => null_mut(),
            Err(error) => (**make_error)(UNKNOWN, error.message().as_ptr(), error.message().len()),
        }
    }
}

unsafe extern "C" fn get(args: *mut Headed<Get>) -> Handle {
    // SAFETY: the plugin's arguments are valid during the call, and the node lives for good.
    unsafe {
        let Get {
            key,
            timeout_ms,
            reply,
        } = &mut (*args).fields;
        let timeout = Duration::from_millis(u64::try_from(*timeout_ms).unwrap_or(u64::MAX));
        reply.give((*reply.node).get(&key.text(), timeout), UNKNOWN)
    }
}

unsafe extern "C" fn try_get(args: *mut Headed<TryGet>) -> Handle {
    /// Not every jaxlib can ask without waiting.
    const MOMENT: Duration = Duration::from_millis(200);
    // SAFETY: the plugin's arguments are valid during the call, and the node lives for good.
    unsafe {
        let TryGet { key, reply } = &mut (*args).fields;
        reply.give((*reply.node).get(&key.text(), MOMENT), NOT_FOUND)
    }
}

impl Reply {
    /// # Safety
    /// `self` must be part of the arguments of a callback that is running.
    unsafe fn give(&mut self, found: Result<Vec<u8>>, code: c_int) -> Handle {
        // SAFETY: the block has room for the bytes, and the plugin frees it with the function
        // beside it.
        unsafe {
            match found {
                Ok(bytes) => {
                    self.value = libc::malloc(bytes.len().max(1));
                    self.value
                        .cast::<u8>()
                        .copy_from(bytes.as_ptr(), bytes.len());
                    self.value_size = bytes.len();
                    self.free = Some(libc::free);
                    null_mut()
                }
                Err(error) => {
                    (*self.make_error)(code, error.message().as_ptr(), error.message().len())
                }
            }
        }
    }
}
