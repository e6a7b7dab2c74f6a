//! The structure of each version in a timeline. Each version of a file is read once.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use switchback_cancel::Cancel;
use switchback_events::RepoPath;
use switchback_languages::Language;
use switchback_state::{State, Timeline};

use super::{Measured, Structure};
use crate::catalog::{self, ReadFor, SummaryResult};
use crate::error::Result;
use crate::graph::{Graph, GraphLayer};
use crate::modules::ModuleLayout;

/// How many versions are in memory at once.
const AT_ONCE: usize = 64;

/// Returns the metrics and the result of `of_imports` for each step of `timeline`. `of_imports` is called only if an
/// import may have changed; otherwise its last result is reused. `state` may be any state of the repository.
pub fn replay<T: Clone + Send>(
    state: &State,
    timeline: &Timeline,
    is_unread: &(dyn Fn(&RepoPath) -> bool + Sync),
    of_imports: &(dyn Fn(&Structure) -> T + Sync),
    cancel: &Cancel,
) -> Result<Vec<(Measured, T)>> {
    let read_for = ReadFor::Structure(is_unread);
    let is_read = |path: &RepoPath| Language::of(path).is_some() && !is_unread(path);
    let mut sources = BTreeMap::<&RepoPath, SummaryResult>::new();
    let mut settings = BTreeMap::<&RepoPath, Arc<[u8]>>::new();
    let mut layout = Arc::new(ModuleLayout::of([].into_iter(), &|_| None));
    let mut all = Vec::<(Measured, T)>::new();
    for (number, steps) in timeline.steps.chunks(AT_ONCE).enumerate().take_while(|_| !cancel.is_cancelled()) {
        let changes =
            steps.iter().flat_map(|step| &step.changes).filter_map(|(path, blob)| Some((&**path, blob.as_deref()?)));
        let wanted: Vec<_> = changes.filter(|(path, _)| is_read(path) || ModuleLayout::reads(path)).collect();
        let contents = wanted.par_iter().zip(timeline.read(wanted.iter().map(|(_, blob)| *blob))?);
        let read = |(key, bytes): (&(_, _), Arc<[u8]>)| {
            (*key, (is_read(key.0).then(|| catalog::read(key.0, bytes.clone(), read_for)), bytes))
        };
        let known: FxHashMap<(&RepoPath, &str), _> = contents.with_max_len(1).map(read).collect();
        let mut versions = Vec::new();
        for step in steps {
            let mut is_moved = number == 0 && versions.is_empty();
            let mut imports_changed = false;
            for (path, blob) in step.changes.iter().map(|(path, blob)| (&**path, blob.as_deref())) {
                let version = blob.and_then(|blob| known.get(&(path, blob)));
                if ModuleLayout::reads(path) {
                    let old = settings.remove(path);
                    settings.extend(version.map(|(_, bytes)| (path, bytes.clone())));
                    // The layout depends only on whether a source file exists, not on its content.
                    is_moved |= Language::of(path).is_none() || old.is_some() != version.is_some();
                }
                if Language::of(path).is_some() {
                    let dependency_hash = |summary: Option<&SummaryResult>| {
                        Some(summary?.as_ref().ok().map(|summary| summary.facts.dependency_hash(path)))
                    };
                    let old = sources.remove(path);
                    sources.extend(blob.map(|_| {
                        (path, version.and_then(|(summary, _)| summary.clone()).unwrap_or_else(catalog::unread))
                    }));
                    imports_changed |= dependency_hash(old.as_ref()) != dependency_hash(sources.get(path));
                }
            }
            if is_moved {
                layout = Arc::new(ModuleLayout::of(settings.keys().copied(), &|path| settings.get(path).cloned()));
            }
            versions.push((sources.clone(), layout.clone(), is_moved || imports_changed));
        }
        let measure = |(sources, layout, imports_changed): (BTreeMap<&RepoPath, SummaryResult>, _, bool)| {
            let layer =
                GraphLayer::new(sources.into_iter().map(|(path, source)| (path.to_owned(), source)).collect(), 0);
            let structure = Structure::new(Graph::apart(layer, layout, state));
            (structure.measured(), imports_changed.then(|| of_imports(&structure)))
        };
        for (measured, imports) in versions.into_par_iter().map(measure).collect::<Vec<_>>() {
            all.extend(imports.or_else(|| Some(all.last()?.1.clone())).map(|figures| (measured, figures)));
        }
    }
    Ok(all)
}
