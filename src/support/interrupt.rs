//! Holds Ctrl-C back until temporary files are removed, or what was found so far is saved.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, PoisonError};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

static PENDING: AtomicI32 = AtomicI32::new(0);
/// How many holds exist, and the actions that the first one replaced.
static HOLDS: Mutex<(usize, Vec<(Signal, SigAction)>)> = Mutex::new((0, Vec::new()));

/// While one exists, a signal to end is only noted; it takes effect when the last one is dropped.
/// Make it before the temporary file, so that it is dropped after it.
pub struct SignalGuard(());

/// Whether a signal to end has come, and is being held back.
pub fn is_pending() -> bool {
    PENDING.load(Ordering::Relaxed) != 0
}

impl SignalGuard {
    #[expect(clippy::new_without_default, reason = "making one changes the process")]
    pub fn new() -> Self {
        extern "C" fn note(signal: libc::c_int) {
            PENDING.store(signal, Ordering::Relaxed);
        }
        let (count, replaced) = &mut *HOLDS.lock().unwrap_or_else(PoisonError::into_inner);
        *count += 1;
        if *count == 1 {
            let noting = SigAction::new(
                SigHandler::Handler(note),
                SaFlags::SA_RESTART,
                SigSet::empty(),
            );
            for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
                // SAFETY: the handler only stores to an atomic, which is safe in a signal handler.
                let Ok(previous) = (unsafe { sigaction(signal, &noting) }) else {
                    continue;
                };
                match previous.handler() {
                    SigHandler::SigIgn => restore(signal, &previous),
                    _ => replaced.push((signal, previous)),
                }
            }
        }
        Self(())
    }

    /// Fails once a signal has come. Long work asks often, and unwinds.
    pub(crate) fn check(&self) -> std::io::Result<()> {
        match PENDING.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ => Err(std::io::Error::other("interrupted")),
        }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        let (count, replaced) = &mut *HOLDS.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        if *count == 0 {
            replaced
                .drain(..)
                .for_each(|(signal, action)| restore(signal, &action));
            if let Ok(signal) = Signal::try_from(PENDING.swap(0, Ordering::Relaxed)) {
                let _ = raise(signal);
            }
        }
    }
}

fn restore(signal: Signal, action: &SigAction) {
    // SAFETY: `action` is the one that was in force for this signal before.
    let _ = unsafe { sigaction(signal, action) };
}
