//! Counts the test thread's allocations. The driver's own go past it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller promises what it needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the memory is from `alloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// The allocations of ten rounds of `work`, once it is warm.
pub fn count_when_warm(mut work: impl FnMut()) -> usize {
    (0..10).for_each(|_| work());
    let before = ALLOCATIONS.get();
    (0..10).for_each(|_| work());
    ALLOCATIONS.get() - before
}
