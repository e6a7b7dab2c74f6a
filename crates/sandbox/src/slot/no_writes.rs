//! Without inotify, nothing is known of what was written, and a reset looks at every path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) enum Writes {}

impl Writes {
    pub(super) fn new(_paths: usize) -> Option<Self> {
        None
    }

    pub(super) fn watch(&mut self, _root: &Path, _path: &Path, _is_folder: bool) {
        match *self {}
    }

    pub(super) fn touched(&mut self) -> &BTreeSet<PathBuf> {
        match *self {}
    }

    pub(super) fn forget(&mut self) {
        match *self {}
    }
}
