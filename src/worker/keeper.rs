//! A process between this one and another program, which ends all that the program starts.
//!
//! The kernel can signal a child when its parent dies, even of `kill -9`, but not a grandchild.
//! The keeper gets that signal, and as a subreaper it inherits every orphan below it.
//!
//! Invariant: this runs between fork and exec, so it takes no lock and allocates nothing.
#![allow(unsafe_code)]

use std::io;
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, open};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::sys::stat::Mode;
use nix::unistd::{self, ForkResult, Pid};

use super::process;

/// How long programs have after SIGTERM to remove their temporary files.
const GRACE: Duration = Duration::from_millis(500);

/// Forks, and returns only in the process that is to become the program. The other ends as the
/// program does.
pub(super) fn interpose(owner: Pid) -> io::Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: the default action runs no code of this process.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    prctl::set_child_subreaper(true)?;
    bind_to(owner, Signal::SIGTERM)?;
    let keeper = unistd::getpid();
    // SAFETY: a process that has just been forked has one thread.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => keep(child),
        ForkResult::Child => {
            bind_to(keeper, Signal::SIGKILL)?;
            Ok(mask.thread_set_mask()?)
        }
    }
}

fn bind_to(parent: Pid, on_death: Signal) -> io::Result<()> {
    prctl::set_pdeathsig(on_death)?;
    if unistd::getppid() != parent {
        process::exit(1);
    }
    Ok(())
}

fn keep(program: Pid) -> ! {
    // It must survive a signal to the whole process group.
    let _ = unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0));
    close_all_files();
    let mut status = None;
    let awaited = Signal::SIGCHLD | Signal::SIGTERM;
    while status.is_none() && awaited.wait() == Ok(Signal::SIGCHLD) {
        reap(program, &mut status);
    }
    end_descendants(program, &mut status);
    let _ = SigSet::empty().thread_set_mask();
    process::end_like(status.unwrap_or(libc::SIGKILL))
}

/// Each child that ends hands its own children to this process.
fn end_descendants(program: Pid, status: &mut Option<i32>) {
    const PATIENCE: Duration = Duration::from_secs(10);
    let start = Instant::now();
    let mut asked = [program; 64];
    let mut count = 0;
    while reap(program, status) && start.elapsed() < PATIENCE {
        let mut end = |child: Pid| {
            if start.elapsed() > GRACE {
                let _ = kill(child, Signal::SIGKILL);
            } else if count < asked.len() && !asked[..count].contains(&child) {
                asked[count] = child;
                count += 1;
                let _ = kill(child, Signal::SIGTERM);
            }
        };
        if status.is_none() {
            end(program);
        }
        for_each_child(end);
        wait_for_a_child();
    }
}

/// Collects the children that have ended, and says whether any is left.
fn reap(program: Pid, status: &mut Option<i32>) -> bool {
    loop {
        let mut raw = 0;
        // SAFETY: `raw` is valid during the call.
        match unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG) } {
            0 => return true,
            ..0 => return false,
            ended if ended == program.as_raw() => *status = Some(raw),
            _ => {}
        }
    }
}

fn wait_for_a_child() {
    let moment = libc::timespec {
        tv_sec: 0,
        tv_nsec: 20_000_000,
    };
    let awaited = SigSet::from(Signal::SIGCHLD);
    // SAFETY: the set and the time are valid during the call, and no details are asked for.
    unsafe { libc::sigtimedwait(awaited.as_ref(), std::ptr::null_mut(), &moment) };
}

/// Of very many children, the rest come in a later call.
fn for_each_child(visit: impl FnMut(Pid)) {
    let mut list = [0; 4096];
    let length = open(
        c"/proc/thread-self/children",
        OFlag::O_RDONLY,
        Mode::empty(),
    )
    .and_then(|file| unistd::read(&file, &mut list))
    .unwrap_or(0);
    // A number with no space after it is cut off.
    let number = |word: &[u8]| str::from_utf8(word.strip_suffix(b" ")?).ok()?.parse().ok();
    let words = list[..length].split_inclusive(|&byte| byte == b' ');
    words.filter_map(number).map(Pid::from_raw).for_each(visit);
}

/// Whoever reads the program's pipes must see them close.
fn close_all_files() {
    const USUAL_LIMIT: i32 = 4096;
    // SAFETY: this process never returns to the code that owns them.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) != 0 {
            for descriptor in 0..USUAL_LIMIT {
                libc::close(descriptor);
            }
        }
    }
}
