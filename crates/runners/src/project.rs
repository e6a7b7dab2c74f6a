//! Finds the root folder of the project that the user is in, by the runners' marker files.

use std::path::Path;

use switchback_state::Project;

use crate::error::Result;
use crate::python;
use crate::runner::{KINDS, RunnerKind};

const OWN_SETTINGS: &str = "switchback.toml";

pub fn locate_project(start: &Path) -> Result<Project> {
    Ok(Project::locate(start, &|folders| {
        let nearest_with = |markers: fn(&RunnerKind) -> &[&str], more: &[&str]| {
            let names = || KINDS.iter().flat_map(markers).chain(more);
            folders.iter().position(|folder| names().any(|name| folder.join(name).is_file()))
        };
        let marked = nearest_with(|kind| kind.strong_markers, &[OWN_SETTINGS])
            .or_else(|| nearest_with(|kind| kind.markers, &[]))?;
        (folders[marked].join(OWN_SETTINGS).is_file() || !python::is_bare_project(folders[0])).then_some(marked)
    })?)
}
