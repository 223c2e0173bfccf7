//! Spreads independent work over the processor's cores, and keeps forks away from it.
//!
//! A forked child has only the thread that forked. A lock that another thread held stays locked in
//! it for ever.
//!
//! Invariant: outside a worker, every thread starts here and ends before [`map`] returns.
//! Invariant: a fork needs an [`Alone`], and none exists while such a thread does.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

/// Shared while threads run, and exclusive during a fork.
static THREADS: RwLock<()> = RwLock::new(());

#[derive(Clone, Copy, PartialEq)]
enum ThreadState {
    Idle,
    InMap,
    /// The current item asked for an [`Alone`], and did not get one.
    ForkRefused,
}

thread_local! {
    static STATE: Cell<ThreadState> = const { Cell::new(ThreadState::Idle) };
}

/// Proof that no thread of [`map`] is running.
pub struct Alone {
    _exclusive: RwLockWriteGuard<'static, ()>,
}

/// `None` within [`map`], which then does that item again once its threads have ended.
pub fn alone() -> Option<Alone> {
    if STATE.get() != ThreadState::Idle {
        STATE.set(ThreadState::ForkRefused);
        return None;
    }
    let exclusive = THREADS.write().unwrap_or_else(PoisonError::into_inner);
    Some(Alone {
        _exclusive: exclusive,
    })
}

/// Applies `work` to every item, and gives the results in the items' order.
///
/// Work that starts a worker is done twice up to that point, so it must change nothing before.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() < 2 || STATE.get() != ThreadState::Idle {
        return items.iter().map(work).collect();
    }
    let mut results = on_threads(items, &work);
    results.sort_unstable_by_key(|&(index, _)| index);
    let finish =
        |(index, result): (usize, Option<R>)| result.unwrap_or_else(|| work(&items[index]));
    results.into_iter().map(finish).collect()
}

/// Each item's index, with its result unless it must be done alone.
fn on_threads<T: Sync, R: Send>(
    items: &[T],
    work: &(impl Fn(&T) -> R + Sync),
) -> Vec<(usize, Option<R>)> {
    const STACK_BYTES: usize = 8 << 20;
    let _shared = THREADS.read().unwrap_or_else(PoisonError::into_inner);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let attempt = |index: usize| {
        STATE.set(ThreadState::InMap);
        let result = work(&items[index]);
        let is_valid = STATE.replace(ThreadState::Idle) == ThreadState::InMap;
        (index, is_valid.then_some(result))
    };
    let drain = || {
        let claim =
            || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
        std::iter::from_fn(claim).map(attempt).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        // A thread that cannot start only costs speed: this one drains the rest.
        let spawn = |_| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, drain)
                .ok()
        };
        let helpers: Vec<_> = (1..cores.min(items.len())).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    })
}

#[test]
fn work_that_must_be_alone_runs_after_the_threads() {
    let caller = std::thread::current().id();
    let is_alone_here = |_: &u8| alone().is_some() && std::thread::current().id() == caller;
    assert_eq!(map(&[0; 64], is_alone_here), [true; 64]);
}
