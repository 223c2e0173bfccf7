//! A loaded plugin, and the one gate through which every call into it goes.

use std::ffi::c_int;
use std::path::Path;

use super::sys::{self, Entry, Handle, Headed, Span};
use super::value;
use crate::backends::contract::Properties;
use crate::support::error::{Error, Result};

unsafe extern "C" {
    fn xlatool_call_guarded(function: Handle, args: Handle) -> Handle;
}

/// Stays loaded for the life of the process: plugins leave threads running.
#[derive(Clone, Copy)]
pub struct Plugin {
    table: *const sys::Table,
}

impl Plugin {
    pub fn load(path: &Path) -> Result<Self> {
        let unusable = |why: &dyn std::fmt::Display| {
            Error::environment(format!(
                "{} is not a usable PJRT plugin: {why}",
                path.display()
            ))
            .with_help(
                "a plugin is a shared library that exports GetPjrtApi; `xlatool setup pjrt-cpu` \
                 installs one",
            )
        };
        let cause = |error: libloading::Error| match std::error::Error::source(&error) {
            Some(source) => unusable(&source),
            None => unusable(&error),
        };
        let absolute = std::path::absolute(path).map_err(|error| unusable(&error))?;
        // SAFETY: loading runs the library's initializers, which is what the user asked for, in a
        // worker.
        let library = Box::leak(Box::new(
            unsafe { libloading::Library::new(&absolute) }.map_err(cause)?,
        ));
        // SAFETY: PJRT fixes this symbol's signature, and the library is never unloaded.
        let table = unsafe {
            library
                .get::<unsafe extern "C" fn() -> *const sys::Table>(b"GetPjrtApi")
                .map_err(cause)?()
        };
        if table.is_null() {
            return Err(unusable(&"GetPjrtApi gave nothing"));
        }
        let plugin = Self { table };
        match plugin.version() {
            [0, _] => Ok(plugin),
            [major, minor] => Err(unusable(&format!(
                "it speaks PJRT {major}.{minor}, and xlatool speaks 0.x"
            ))),
        }
    }

    fn table(&self) -> &sys::Table {
        // SAFETY: `load` checked the pointer, and the table is static in a library that stays
        // loaded.
        unsafe { &*self.table }
    }

    pub fn version(&self) -> [c_int; 2] {
        self.table().version.fields
    }

    pub fn attributes(&self) -> Result<Properties> {
        // SAFETY: the call has no input, and the list that it gives lives as long as the process.
        unsafe {
            Ok(value::read_all(
                self.call(sys::PluginAttributes::default())?
                    .attributes
                    .slice(),
            ))
        }
    }

    pub fn is_gpu(&self) -> bool {
        self.extension(sys::GPU_CUSTOM_CALL_EXTENSION).is_some()
    }

    pub(super) fn extension(&self, kind: c_int) -> Option<*const sys::Extension> {
        let present = |link: *const sys::Extension| (!link.is_null()).then_some(link);
        // SAFETY: the extensions form a static list that ends in null.
        unsafe {
            std::iter::successors(present(self.table().extensions), |&link| {
                present((*link).next)
            })
            .find(|&link| (*link).kind == kind)
        }
    }

    /// Makes a typed FFI handler the code of a custom call target.
    pub fn register_handler(
        &self,
        platform: &str,
        target: &str,
        handler: crate::backends::FfiHandler,
    ) -> Result<()> {
        let extension = self.extension(sys::FFI_EXTENSION).and_then(|base| {
            // SAFETY: an extension of this kind is an `FfiExtension` when it is long enough.
            unsafe {
                ((*base).struct_size >= size_of::<sys::FfiExtension>())
                    .then(|| &*base.cast::<sys::FfiExtension>())
            }
        });
        let register = extension
            .and_then(|extension| extension.register_handler)
            .ok_or_else(|| {
                Error::environment(format!(
                    "the plugin cannot register the custom call target `{target}`"
                ))
                .with_help("use a plugin with PJRT's FFI extension")
            })?;
        let mut args = sys::RegisterHandler {
            struct_size: size_of::<sys::RegisterHandler>(),
            target: target.as_bytes().into(),
            handler: handler.address().cast_mut(),
            platform: platform.as_bytes().into(),
            traits: 0,
        };
        // SAFETY: the names outlive the call, and the plugin copies them.
        unsafe { self.check(register(&mut args)) }
            .map_err(|error| error.context(format!("registering `{target}`")))
    }

    /// Looks an entry up, minding that an older plugin has a shorter table.
    fn function<E: Entry>(&self) -> Result<unsafe extern "C" fn(*mut Headed<E>) -> Handle> {
        let offset = size_of::<sys::Table>() + E::SLOT * size_of::<Handle>();
        // SAFETY: the slot lies within the size that the table declares, and holds this entry or
        // null.
        let function = (offset < self.table().struct_size)
            .then(|| unsafe { self.table.byte_add(offset).cast::<Option<_>>().read() });
        function.flatten().ok_or_else(|| {
            let [major, minor] = self.version();
            Error::environment(format!(
                "the plugin (PJRT {major}.{minor}) lacks the function {}",
                E::NAME
            ))
            .with_help("use a newer plugin")
        })
    }

    /// Calls an entry and gives its arguments back, with the outputs filled in.
    ///
    /// # Safety
    /// Every pointer in `fields` must be what that entry expects, and valid during the call.
    pub(super) unsafe fn call<E: Entry>(&self, fields: E) -> Result<E> {
        let function = self.function::<E>()?;
        let mut args = Headed::new(fields);
        // SAFETY: the slot and the arguments' layout come from one declaration; the caller vouches
        // for the rest.
        unsafe {
            self.check(xlatool_call_guarded(
                function as Handle,
                (&raw mut args).cast(),
            ))
        }?;
        Ok(args.fields)
    }

    /// # Safety
    /// `error` must be null, or an error of this plugin that nobody else frees.
    unsafe fn check(&self, error: Handle) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        let mut args = Headed::new(sys::ErrorMessage {
            error,
            ..Default::default()
        });
        // SAFETY: the message is copied before the error is freed. Both entries return nothing,
        // so the register that would hold a result is ignored.
        unsafe {
            self.function()?(&mut args);
            let message = args.fields.message.text();
            self.function()?(&mut Headed::new(sys::ErrorDestroy { error }));
            Err(Error::input(message))
        }
    }

    /// Frees a handle. A failure leaks it, which the worker's end makes good.
    ///
    /// # Safety
    /// As for [`Plugin::call`], and the handle is never used again.
    pub(super) unsafe fn free<E: Entry>(&self, fields: E) {
        // SAFETY: passed on to the caller.
        let _ = unsafe { self.call(fields) };
    }
}

impl<T> Span<T> {
    /// # Safety
    /// The items must be valid for `'a`.
    pub(super) unsafe fn slice<'a>(&self) -> &'a [T] {
        if self.len == 0 {
            &[]
        } else {
            // SAFETY: passed on to the caller; an empty list may be null.
            unsafe { std::slice::from_raw_parts(self.data, self.len) }
        }
    }
}

impl sys::Bytes {
    /// # Safety
    /// The bytes must be valid now.
    pub(super) unsafe fn text(&self) -> String {
        // SAFETY: passed on to the caller.
        String::from_utf8_lossy(unsafe { self.slice() }).into_owned()
    }
}
