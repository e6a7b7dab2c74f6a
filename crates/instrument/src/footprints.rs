//! Marks every function of a project, so that one run of its suite shows which tests run it.

use std::collections::BTreeMap;

use switchback_events::{Edit, RepoPath, RepoPathBuf};
use switchback_languages::{Dialect, Source};
use switchback_state::State;

/// The file in a view's temporary folder to which marked code appends. Each line has fields that tabs part.
///
/// The first is the owner: a test's id, `#` and the name of a process or realm, or nothing if the code ran outside any
/// test. Each other field is a site that ran, the absolute path of a file that was opened, or `*` for a program that was
/// started.
pub const FOOTPRINTS_FILE: &str = "switchback-footprints";
/// The environment variable that tells a process which test it belongs to.
pub const TEST_VARIABLE: &str = "SWITCHBACK_TEST";

pub struct MarkedProject {
    pub state: State,
    /// The site of each marked file, which stands for its loading. Those of [`Source::function_bodies`] follow it.
    pub file_sites: BTreeMap<RepoPathBuf, usize>,
    pub site_count: usize,
}

/// Marks the source files of `state` that `is_wanted`. `None` if the marks do not apply to them.
pub fn mark_project(state: &State, is_wanted: &dyn Fn(&RepoPath) -> bool) -> Option<MarkedProject> {
    let mut edits = Vec::new();
    let mut file_sites = BTreeMap::new();
    let mut site_count = 0;
    let paths = state.files().filter(|path| Dialect::of(path).is_some() && !Dialect::is_component_file(path));
    let sources = paths.filter(|path| is_wanted(path)).filter_map(|path| Source::parse(path, state.read(path)?));
    for source in sources.filter(|source| source.errors().is_empty()) {
        let bodies: Vec<_> = (site_count + 1..).zip(source.function_bodies()).collect();
        let mut insertions = BTreeMap::<usize, String>::new();
        for (at, code) in (source.language.instrumentation.footprints)(&source, site_count, &bodies) {
            *insertions.entry(at).or_default() += &code.replace("$footprints", FOOTPRINTS_FILE);
        }
        if !insertions.is_empty() {
            file_sites.insert(source.path.clone(), site_count);
            site_count += 1 + bodies.len();
        }
        let edit = |(at, code): (usize, String)| Edit { path: source.path.clone(), range: at..at, text: code.into() };
        edits.extend(insertions.into_iter().map(edit));
    }
    Some(MarkedProject { state: state.edit(&edits).ok()?, file_sites, site_count })
}
