/// Returns freed memory to the system. glibc keeps it in per-thread arenas, so a long-lived process otherwise grows
/// until every arena has seen its peak load.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes the allocator's own locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
