//! Keeps a search from patching generated files. If the build makes such a file anew, the edit goes into its source.

use std::collections::BTreeSet;

use switchback_cancel::Cancel;
use switchback_events::{Edit, RepoPath, RepoPathBuf};
use switchback_state::State;
use switchback_text as text;

use crate::Judge;
use crate::error::Result;
use crate::gates::{GENERATED, is_generated, sources_of_generated};

/// An edit of a generated file that cannot be made in its source.
pub struct GeneratedEdit {
    pub path: RepoPathBuf,
    /// Where the file comes from, and what to do.
    pub advice: String,
}

impl Judge<'_> {
    /// `edits`, with those of generated files also made in what these are generated from.
    pub fn at_source(
        &self,
        parent: &State,
        edits: &[Edit],
        cancel: &Cancel,
    ) -> std::result::Result<Vec<Edit>, GeneratedEdit> {
        let mut all = edits.to_vec();
        let paths: BTreeSet<_> = edits.iter().map(|edit| edit.path.as_path()).collect();
        for path in paths.iter().filter(|_| !self.rules.is_off(GENERATED.name)) {
            let known = self
                .sources
                .lock()
                .entry((*path).to_owned())
                .or_insert_with(|| sources_of_generated(parent, path))
                .clone();
            let Some(sources) = known else { continue };
            // A worker that has run the generator edits the source too. The `generated` gate then decides.
            if paths.len() > 1 && (sources.is_empty() || sources.iter().any(|source| paths.contains(source.as_path())))
            {
                continue;
            }
            let is_rebuilt = self.rebuilt(cancel).contains(*path);
            let moved = is_rebuilt.then(|| moved_to_source(parent, path, edits, &sources)).flatten();
            let from =
                if sources.is_empty() { String::new() } else { format!(" from {}", text::list_truncated(&sources)) };
            let remedy = if is_rebuilt {
                "change its source, and the build makes it anew"
            } else {
                "change its source and run the generator, or name the generator as `build` in switchback.toml"
            };
            let advice = format!("{path} is generated{from}, so it is not patched: {remedy}");
            all.extend(moved.ok_or(GeneratedEdit { path: (*path).to_owned(), advice })?);
        }
        Ok(all)
    }

    /// `state` with its generated files as its own build makes them.
    pub(crate) fn regenerated(&self, state: &State, cancel: &Cancel) -> Result<State> {
        let rebuilt = self.rebuilt(cancel);
        if rebuilt.is_empty() {
            return Ok(state.clone());
        }
        let mut files = self.suite.rebuilt_files(state, cancel)?;
        files.retain(|(path, content)| rebuilt.contains(path) && state.read(path).as_deref() != Some(content));
        let file =
            |(path, content): (RepoPathBuf, Vec<u8>)| (path.clone(), state.mode(&path).map(|mode| (content, mode)));
        Ok(if files.is_empty() { state.clone() } else { state.with(files.into_iter().map(file).collect()) })
    }

    /// The generated files that the base's build writes, just as the base has them.
    fn rebuilt(&self, cancel: &Cancel) -> BTreeSet<RepoPathBuf> {
        let mut known = self.rebuilt.lock();
        if let Some(paths) = &*known {
            return paths.clone();
        }
        let base = &self.baseline.state;
        let mut paths = BTreeSet::new();
        if !self.suite.build_commands().is_empty() && base.files().any(|path| is_generated(base, path)) {
            // If the build cannot be run, each run of the tests says so.
            let files = self.suite.rebuilt_files(base, cancel).unwrap_or_default().into_iter();
            let same = files.filter(|(path, content)| base.read(path).as_deref() == Some(content));
            paths.extend(same.map(|(path, _)| path).filter(|path| is_generated(base, path)));
        }
        *known = Some(paths.clone()).filter(|_| !cancel.is_cancelled());
        paths
    }
}

/// The edits of the file at `path`, each made in the one place among `sources` that has the same lines.
fn moved_to_source(parent: &State, path: &RepoPath, edits: &[Edit], sources: &[RepoPathBuf]) -> Option<Vec<Edit>> {
    let old = parent.read(path)?;
    let own: Vec<_> = edits.iter().filter(|edit| edit.path == *path).cloned().collect();
    let moved = |hunk: Edit| {
        // Lines that are only added go after the line before them.
        let before = old[..hunk.range.start.saturating_sub(1)].iter().rposition(|byte| *byte == b'\n');
        let start = if hunk.range.is_empty() { before.map_or(0, |at| at + 1) } else { hunk.range.start };
        let lines = old.get(start..hunk.range.end).filter(|lines| !lines.trim_ascii().is_empty())?;
        let mut places = sources.iter().flat_map(|source| {
            let content = parent.read(source).unwrap_or_default();
            let starts: Vec<_> = (0..content.len()).filter(|at| content[*at..].starts_with(lines)).collect();
            starts.into_iter().map(move |at| (source, at))
        });
        let (source, at) = places.next().filter(|_| places.next().is_none())?;
        Some(Edit { path: source.clone(), range: at + hunk.range.start - start..at + lines.len(), text: hunk.text })
    };
    parent.hunks_to(&parent.edit(&own).ok()?).into_iter().map(moved).collect()
}
