// Records what probed code does during tests. The files of this folder form one module at the end of the probed file,
// so they have to compile in every edition, without `std` in scope, and where `unsafe` is forbidden.

extern crate std;

use self::std::cell::{Cell, RefCell};
use self::std::io::Write;
use self::std::path::{Path, PathBuf};
use self::std::prelude::v1::*;

const MOST_STEPS: usize = 200_000;

std::thread_local! {
    // For each site, whether it has run. Each test has a thread of its own.
    static HAS_RUN: RefCell<Vec<bool>> = RefCell::new(Vec::new());
    // The steps that the driver's current call has taken. `None` during tests.
    static STEPS: Cell<Option<usize>> = Cell::new(None);
}

pub(super) fn hit(site: usize) {
    // The list is already in use if the probed code is an allocator, which growing the list has called.
    let mark = |has_run: &RefCell<Vec<bool>>| {
        if let Ok(mut has_run) = has_run.try_borrow_mut() {
            if has_run.len() <= site {
                has_run.resize(site + 1, false);
            }
            if !std::mem::replace(&mut has_run[site], true) && steps().is_none() {
                // On the channel, the harness's own log shows which test a record belongs to.
                let path = std::env::var_os("SWITCHBACK_CHANNEL").map_or_else(records_file, PathBuf::from);
                write_record(&path, "ran", site, "");
            }
        }
    };
    HAS_RUN.try_with(mark).ok();
    if let Some(count) = steps() {
        STEPS.with(|steps| steps.set(Some(count + 1)));
        if count >= MOST_STEPS && !std::thread::panicking() {
            std::panic::resume_unwind(Box::new(()));
        }
    }
}

fn steps() -> Option<usize> {
    STEPS.try_with(Cell::get).unwrap_or(None)
}

fn records_file() -> PathBuf {
    std::env::temp_dir().join("$notes")
}

fn write_record(path: &Path, kind: &str, number: usize, value: &str) {
    let line = std::format!("{} {} {} {}\n", std::process::id(), kind, number, value);
    let file = std::fs::OpenOptions::new().append(true).create(true).open(path);
    file.and_then(|mut file| file.write_all(line.as_bytes())).ok();
}
