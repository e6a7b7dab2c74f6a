//! What services and their set-up have written in one view, kept so that later views start from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use switchback_error::Context;
use switchback_state::remove_tree;

use crate::View;
use crate::error::Result;
use crate::protocol::WardenRequest;
use crate::saved_builds::copy_tree;

/// Where a snapshot has the files of a slot's temporary and home folders.
const TEMPORARY: &str = "(temporary)";

/// A folder that has each written file at its absolute path. It does not record removals.
#[derive(Clone)]
pub struct Snapshot(Arc<SnapshotFolder>);

struct SnapshotFolder {
    name: String,
    path: PathBuf,
}

impl Snapshot {
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }
}

impl Drop for SnapshotFolder {
    fn drop(&mut self) {
        // A failure is harmless: the sandbox's whole directory is removed later.
        let _ = remove_tree(&self.path);
    }
}

/// The place of the absolute `path` in a snapshot's `folder`.
pub(crate) fn place_of(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap_or(path))
}

impl View<'_> {
    /// Stops the services, and keeps all that has been written in the view, except at the paths that `is_output` accepts.
    /// `None` if that leaves no file, since the services then held their data in memory.
    pub fn into_snapshot(mut self, is_output: &dyn Fn(&Path) -> bool) -> Result<Option<Snapshot>> {
        self.stop_services(true)?;
        let name = self.sandbox.new_name("snapshot");
        let path = self.sandbox.dir.join(&name);
        let snapshot = Snapshot(Arc::new(SnapshotFolder { name: name.clone(), path: path.clone() }));
        fs::create_dir_all(&path).context("cannot keep the services' data")?;
        let in_project = place_of(&path, &self.sandbox.base.project.root);
        let cell = self.cell()?;
        if let Some(slot) = &cell.slot {
            let is_new = |file: &Path, metadata: &fs::Metadata| !slot.is_as_placed(file, metadata);
            // The links are those that make up the slot's home folder.
            copy_tree(&slot.temporary, &path.join(TEMPORARY), &|_, metadata| metadata.is_file())
                .and_then(|()| copy_tree(&slot.root, &in_project, &is_new))
                .context("cannot keep the services' data")?;
        } else {
            cell.ask(&WardenRequest::Snapshot { name }, &[])?;
        }
        let has_files = remove_outputs(&path, Path::new("/"), is_output).context("cannot keep the services' data")?;
        Ok(has_files.then_some(snapshot))
    }

    /// Copies the view's snapshot into its slot. An overlay needs no copy, since it has the snapshot as a layer.
    pub(crate) fn restore_snapshot(&mut self) -> Result<()> {
        let Some(Snapshot(folder)) = self.snapshot.clone() else { return Ok(()) };
        let in_project = place_of(&folder.path, &self.sandbox.base.project.root);
        let Some(slot) = &self.cell()?.slot else { return Ok(()) };
        copy_tree(&folder.path.join(TEMPORARY), &slot.temporary, &|_, _| true)
            .and_then(|()| copy_tree(&in_project, &slot.root, &|_, _| true))
            .context("cannot put the services' data back")?;
        Ok(())
    }
}

/// Removes build output from `folder`, which stands for `shown_at`. Returns whether any file is left.
fn remove_outputs(folder: &Path, shown_at: &Path, is_output: &dyn Fn(&Path) -> bool) -> io::Result<bool> {
    let mut has_files = false;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let shown_at = shown_at.join(entry.file_name());
        if is_output(&shown_at) {
            remove_tree(&entry.path())?;
        } else {
            has_files |= !entry.file_type()?.is_dir() || remove_outputs(&entry.path(), &shown_at, is_output)?;
        }
    }
    Ok(has_files)
}
