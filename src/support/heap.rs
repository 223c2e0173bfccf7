//! Spares a large module's first page faults, which take a fifth of the time to read it.
#![allow(unsafe_code)]

/// Backs the next `bytes` of the heap with huge pages, where the system gives them on request.
///
/// A huge page counts in full once it is touched, so `bytes` should be a low guess. Only the first
/// call counts.
#[cfg(target_env = "gnu")]
pub(crate) fn expect(bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    /// The most that glibc lets come from the heap in one block.
    const LARGEST_BLOCK: usize = 32 << 20;
    static ONCE: std::sync::Once = std::sync::Once::new();
    let bytes = bytes.min(LARGEST_BLOCK - 2 * HUGE_PAGE) / HUGE_PAGE * HUGE_PAGE;
    if bytes == 0 {
        return;
    }
    // SAFETY: the advice lies within a block that we own, and changes no content. The block is
    // never read.
    ONCE.call_once(|| unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGEST_BLOCK as i32);
        let block = libc::malloc(bytes + HUGE_PAGE);
        if !block.is_null() {
            let before = block.addr().next_multiple_of(HUGE_PAGE) - block.addr();
            libc::madvise(block.byte_add(before), bytes, libc::MADV_HUGEPAGE);
            // Keeping what lies before the first huge page, untouched, makes the heap go on right
            // there.
            std::hint::black_box(libc::realloc(block, before.max(1)));
        }
    });
}

#[cfg(not(target_env = "gnu"))]
pub(crate) fn expect(_bytes: usize) {}
