/// Gives freed memory back to the system. glibc keeps it in a pool for each of many threads, so a long-lived process
/// grows until every pool has seen its largest load.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
