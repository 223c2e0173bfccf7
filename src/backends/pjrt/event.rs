//! The completion of asynchronous work.

use std::time::{Duration, Instant};

use super::Plugin;
use super::sys::{self, Handle};
use crate::support::error::Result;

pub(super) struct Event {
    raw: Handle,
    plugin: Plugin,
}

impl Event {
    /// # Safety
    /// `raw` must be null, for work that is done, or an event of `plugin` that nobody else frees.
    pub unsafe fn adopt(plugin: Plugin, raw: Handle) -> Self {
        Self { raw, plugin }
    }

    /// Blocks until the work is done, and gives its error.
    pub fn wait(&self) -> Result<()> {
        if !self.raw.is_null() {
            // SAFETY: `self` keeps the event alive.
            unsafe { self.plugin.call(sys::EventAwait { event: self.raw }) }?;
        }
        Ok(())
    }

    /// Polls for a while first, since waking a sleeping thread would add to a short timing.
    pub fn wait_eagerly(&self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        while !self.raw.is_null() && start.elapsed() < patience {
            // SAFETY: `self` keeps the event alive.
            if unsafe {
                self.plugin.call(sys::EventIsReady {
                    event: self.raw,
                    ready: false,
                })
            }?
            .ready
            {
                break;
            }
            std::hint::spin_loop();
        }
        self.wait()
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: only `self` frees the event.
            unsafe { self.plugin.free(sys::EventDestroy { event: self.raw }) }
        }
    }
}
