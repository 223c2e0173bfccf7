//! Arrays in a device's memory, and the copies that make and read them.

use std::ffi::c_int;

use super::event::Event;
use super::sys::{self, Handle, Headed};
use super::{Client, Memory};
use crate::hlo::{ElementType, inverse_permutation};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

pub struct Buffer<'c> {
    pub(super) raw: Handle,
    client: &'c Client,
    /// The array that the device copies from, or reads in place.
    host: Option<Tensor>,
}

impl<'c> Memory<'c> {
    /// Starts a transfer; [`Buffer::wait`] ends it. With `in_place`, a device that can read host
    /// memory copies nothing.
    pub fn upload(
        self,
        tensor: &Tensor,
        minor_to_major: &[i64],
        in_place: bool,
    ) -> Result<Buffer<'c>> {
        if minor_to_major.is_sorted_by(|a, b| a > b) {
            self.send(tensor, None, in_place)
        } else if self.honours_layouts()? {
            self.send(tensor, Some(minor_to_major), false)
        } else {
            let stored = tensor.transpose(&major_to_minor(minor_to_major))?;
            self.send(
                &stored.reinterpret(tensor.element(), tensor.dims())?,
                None,
                false,
            )
        }
    }

    /// Some plugins take a layout and ignore it, so this tries one.
    fn honours_layouts(self) -> Result<bool> {
        let probe = self.send(
            &Tensor::from_bytes(ElementType::U8, &[2, 2], &[0, 1, 2, 3])?,
            Some(&[0, 1]),
            false,
        )?;
        let plugin = self.device.client.plugin;
        let mut stored = [0; 4];
        let args = sys::BufferRawToHost {
            buffer: probe.raw,
            into: stored.as_mut_ptr(),
            size: 4,
            ..Default::default()
        };
        // SAFETY: the plugin writes four bytes, and has finished when the wait ends.
        unsafe { Event::adopt(plugin, plugin.call(args)?.event) }.wait()?;
        Ok(stored == [0, 2, 1, 3])
    }

    fn send(
        self,
        tensor: &Tensor,
        minor_to_major: Option<&[i64]>,
        in_place: bool,
    ) -> Result<Buffer<'c>> {
        let client = self.device.client;
        let dims = signed(tensor.dims());
        let layout = minor_to_major.map(layout);
        let args = sys::ClientBufferFromHost {
            client: client.raw,
            data: tensor.bytes().as_ptr(),
            element_type: buffer_type(tensor.element())?,
            dims: dims.as_slice().into(),
            semantics: if in_place {
                sys::READ_IN_PLACE
            } else {
                sys::COPY_UNTIL_DONE
            },
            device: self.device.raw,
            memory: self.raw,
            layout: layout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref),
            ..Default::default()
        };
        // SAFETY: the tensor has as many bytes as its type says, and the buffer keeps them
        // alive and unchanged until its transfer has ended and it is freed.
        unsafe {
            let args = client.plugin.call(args)?;
            drop(Event::adopt(client.plugin, args.done_with_host));
            Ok(Buffer {
                raw: args.buffer,
                client,
                host: Some(tensor.clone()),
            })
        }
    }

    /// Room for a row-major array, to be filled through [`Buffer::address`].
    pub(crate) fn allocate(self, element: ElementType, dims: &[usize]) -> Result<Buffer<'c>> {
        let client = self.device.client;
        let dims = signed(dims);
        let args = sys::ClientUninitializedBuffer {
            client: client.raw,
            dims: dims.as_slice().into(),
            element_type: buffer_type(element)?,
            device: self.device.raw,
            memory: self.raw,
            ..Default::default()
        };
        // SAFETY: the dimensions outlive the call, which gives us the buffer.
        unsafe { Ok(Buffer::adopt(client, client.plugin.call(args)?.buffer)) }
    }
}

impl<'c> Buffer<'c> {
    /// # Safety
    /// `raw` must be a buffer of `client` that nobody else frees.
    pub(super) unsafe fn adopt(client: &'c Client, raw: Handle) -> Self {
        Self {
            raw,
            client,
            host: None,
        }
    }

    /// Blocks until the values are there.
    pub fn wait(&self) -> Result<()> {
        let plugin = self.client.plugin;
        // SAFETY: the buffer is alive, and the call gives us the event.
        unsafe {
            Event::adopt(
                plugin,
                plugin
                    .call(sys::BufferReadyEvent {
                        buffer: self.raw,
                        ..Default::default()
                    })?
                    .event,
            )
        }
        .wait()
    }

    /// Where the values start, in the device's address space.
    pub(crate) fn address(&self) -> Result<u64> {
        // SAFETY: the buffer is alive.
        Ok(unsafe {
            self.client.plugin.call(sys::BufferAddress {
                buffer: self.raw,
                ..Default::default()
            })
        }?
        .address as u64)
    }

    /// Whether the device reads the host's array where it lies.
    pub fn is_unified(&self) -> bool {
        self.host.as_ref().is_some_and(|host| {
            self.address()
                .is_ok_and(|address| address == host.bytes().as_ptr() as u64)
        })
    }

    /// Copies the live elements to the host, in C order. `minor_to_major` is the buffer's own
    /// layout.
    pub fn download(&self, minor_to_major: &[i64]) -> Result<Tensor> {
        let plugin = self.client.plugin;
        let buffer = self.raw;
        // SAFETY: the buffer is alive.
        let number = unsafe {
            plugin.call(sys::BufferElementType {
                buffer,
                element_type: 0,
            })
        }?
        .element_type;
        let element = sys::BUFFER_TYPES
            .get(number as usize)
            .and_then(|name| ElementType::from_name(name));
        let element = element.ok_or_else(|| {
            Error::environment(format!(
                "the plugin gave an array of the unknown type {number}"
            ))
        })?;
        if element == ElementType::Token {
            return Ok(Tensor::token());
        }
        let dims = self.live_dims()?;
        // Not every plugin converts a layout, but each copies the one that it has.
        let layout = layout(minor_to_major);
        let order = major_to_minor(minor_to_major);
        let stored_dims: Vec<usize> = order.iter().map(|&axis| dims[axis]).collect();
        let stored = Tensor::build(element, &stored_dims, |bytes| {
            if bytes.is_empty() {
                return self.wait();
            }
            let args = sys::BufferToHost {
                buffer,
                layout: &layout,
                into: bytes.as_mut_ptr(),
                size: bytes.len(),
                ..Default::default()
            };
            // SAFETY: the plugin writes at most `size` bytes, and has finished when the wait ends.
            unsafe { Event::adopt(plugin, plugin.call(args)?.event) }.wait()
        })?;
        stored.transpose(&inverse_permutation(&order))
    }

    /// The dimensions, with each bound replaced by the size that it has now.
    fn live_dims(&self) -> Result<Vec<usize>> {
        let plugin = self.client.plugin;
        let buffer = self.raw;
        // SAFETY: the buffer is alive, and owns the lists.
        let dims = unsafe {
            match plugin
                .call(sys::BufferDynamicDimensions {
                    buffer,
                    ..Default::default()
                })?
                .indices
                .len
            {
                0 => plugin
                    .call(sys::BufferDimensions {
                        buffer,
                        ..Default::default()
                    })?
                    .dims
                    .slice(),
                _ => plugin
                    .call(sys::BufferUnpaddedDimensions {
                        buffer,
                        ..Default::default()
                    })?
                    .dims
                    .slice(),
            }
        };
        Ok(dims.iter().map(|&size| size as usize).collect())
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        if self.host.is_some() {
            // A transfer may still read the host's array. A donated buffer has none left, and only
            // says so.
            let _ = self.wait();
        }
        // SAFETY: only `self` frees the buffer, and borrowing the client keeps it alive.
        unsafe {
            self.client
                .plugin
                .free(sys::BufferDestroy { buffer: self.raw })
        }
    }
}

fn buffer_type(element: ElementType) -> Result<c_int> {
    let number = sys::BUFFER_TYPES
        .iter()
        .position(|&name| name == element.name());
    number
        .map(|number| number as c_int)
        .ok_or_else(|| Error::input(format!("PJRT has no arrays of type {}", element.name())))
}

fn major_to_minor(minor_to_major: &[i64]) -> Vec<usize> {
    minor_to_major
        .iter()
        .rev()
        .map(|&axis| axis as usize)
        .collect()
}

fn signed(dims: &[usize]) -> Vec<i64> {
    dims.iter().map(|&size| size as i64).collect()
}

/// The result points into `minor_to_major`.
fn layout(minor_to_major: &[i64]) -> Headed<sys::MemoryLayout> {
    let tiled = Headed::new(sys::TiledLayout {
        minor_to_major: minor_to_major.into(),
        ..Default::default()
    });
    Headed::new(sys::MemoryLayout { tiled, kind: 0 })
}
