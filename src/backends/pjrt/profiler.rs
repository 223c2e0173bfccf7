//! The plugin's profiler extension, which records what the device does.

use super::Plugin;
use super::sys::{self, Bytes, Handle};
use crate::support::error::{Error, Result};

type Function<Args> = unsafe extern "C" fn(*mut Args) -> Handle;

#[repr(C)]
struct Extension {
    base: sys::Extension,
    table: *const Table,
}

#[repr(C)]
struct Table {
    struct_size: usize,
    private: Handle,
    error_destroy: unsafe extern "C" fn(*mut ErrorArgs),
    error_message: unsafe extern "C" fn(*mut ErrorArgs),
    error_code: Handle,
    create: Function<CreateArgs>,
    destroy: Function<Args>,
    start: Function<Args>,
    stop: Function<Args>,
    collect: Function<Args>,
}

#[repr(C)]
struct ErrorArgs {
    struct_size: usize,
    private: Handle,
    error: Handle,
    message: Bytes,
}

#[repr(C)]
struct CreateArgs {
    struct_size: usize,
    options: Bytes,
    profiler: Handle,
}

/// The arguments of `collect`; the other functions read only the start.
#[repr(C)]
struct Args {
    struct_size: usize,
    profiler: Handle,
    data: Bytes,
}

/// A recording in progress.
pub struct Profiler {
    raw: Handle,
    table: &'static Table,
}

impl Profiler {
    /// `options` is a serialized `ProfileOptions`.
    pub fn start(plugin: Plugin, options: &[u8]) -> Result<Self> {
        // SAFETY: an extension of this kind points at a static table of these functions, or at
        // null.
        let table = plugin
            .extension(sys::PROFILER_EXTENSION)
            .and_then(|base| unsafe { (*base.cast::<Extension>()).table.as_ref() });
        let table = table.ok_or_else(|| {
            Error::environment("this plugin has no profiler")
                .with_help("use --device cuda:0 or jax:cpu, without --plugin")
        })?;
        let mut args = CreateArgs {
            struct_size: size_of::<CreateArgs>(),
            options: options.into(),
            profiler: Handle::default(),
        };
        // SAFETY: the options outlive the call.
        unsafe { table.check((table.create)(&mut args)) }?;
        let profiler = Self {
            raw: args.profiler,
            table,
        };
        profiler.call(table.start)?;
        Ok(profiler)
    }

    /// Ends the recording, and gives it as a serialized `XSpace`.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.call(self.table.stop)?;
        // SAFETY: the profiler owns the data until it is dropped.
        Ok(unsafe { self.call(self.table.collect)?.data.slice() }.to_vec())
    }

    fn call(&self, function: Function<Args>) -> Result<Args> {
        let mut args = Args {
            struct_size: size_of::<Args>(),
            profiler: self.raw,
            data: Bytes::default(),
        };
        // SAFETY: the function is of this profiler's table, and the profiler is alive.
        unsafe { self.table.check(function(&mut args)) }?;
        Ok(args)
    }
}

impl Table {
    /// # Safety
    /// `error` must be null, or an error of this table that nobody else frees.
    unsafe fn check(&self, error: Handle) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        let mut args = ErrorArgs {
            struct_size: size_of::<ErrorArgs>(),
            private: Handle::default(),
            error,
            message: Bytes::default(),
        };
        // SAFETY: the message is copied before the error is freed.
        unsafe {
            (self.error_message)(&mut args);
            let message = args.message.text();
            (self.error_destroy)(&mut args);
            Err(Error::environment(format!(
                "the profiler failed: {message}"
            )))
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        // A failure leaks the profiler, which the worker's end makes good.
        let _ = self.call(self.table.destroy);
    }
}
