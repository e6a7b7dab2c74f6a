//! What one command may use.

use serde::{Deserialize, Serialize};

const GIB: u64 = 1 << 30;

/// Resource limits for one command and its descendants. The timeout is up to the caller that waits for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Limits {
    pub memory: u64,
    pub processes: usize,
    pub output: u64,
    /// Bytes that a view may hold beyond its state.
    pub scratch: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: default_memory(machine_memory()), processes: 1024, output: 256 << 20, scratch: 4 * GIB }
    }
}

/// Test runners size themselves by the machine, and cannot see this limit. A JVM lets its heap grow to a quarter of the
/// machine's memory before it has to collect garbage. The result is in whole GiB, so that like machines share cached results.
fn default_memory(of_machine: u64) -> u64 {
    (of_machine / 3).next_multiple_of(GIB).max(4 * GIB)
}

/// The memory of this machine or, if that is less, of the container.
fn machine_memory() -> u64 {
    // SAFETY: `sysconf` takes a number and returns one.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let physical = u64::try_from(pages).unwrap_or(0) * rustix::param::page_size() as u64;
    let of_container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    physical.min(of_container.trim().parse().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_has_room_for_a_full_heap_of_a_jvm_and_for_its_build_tool() {
        for machine in [2, 8, 16, 24, 64, 512].map(|size| size * GIB - (300 << 20)) {
            assert!(default_memory(machine) >= machine / 4 + GIB, "{machine}");
        }
        assert!(machine_memory() > GIB / 2);
    }
}
