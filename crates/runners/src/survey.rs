//! Finds all the test suites of a repository. (`detect` finds only the likeliest suite of one folder.)

use std::path::{Path, PathBuf};

use switchback_sandbox::View;
use switchback_state::State;

use crate::error::Result;
use crate::runner::{KINDS, RunnerKind};
use crate::{Spec, python};

/// Names of folders whose projects are not the repository's own, or are not tested with it.
const ASIDE: &[&str] = &[
    "benches",
    "benchmark",
    "benchmarks",
    "doc",
    "docs",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "test",
    "testdata",
    "tests",
    "third_party",
    "vendor",
];
const DEEPEST: usize = 3;

/// Whether a path lies among examples, fixtures and the like.
pub fn is_aside(path: &Path) -> bool {
    path.iter().any(|part| ASIDE.iter().any(|name| part == *name))
}

/// Returns each folder at or below `top` that has a suite, with its command or the error from setting it up. Parents
/// come first.
pub fn suites(state: &State, view: &mut View<'_>, top: &Path) -> Vec<(PathBuf, Result<Spec>)> {
    let mut marked: Vec<(&Path, &RunnerKind)> = Vec::new();
    for path in state.files().map(Path::new) {
        let (Some(dir), Some(name), Ok(below)) = (path.parent(), path.file_name(), path.strip_prefix(top)) else {
            continue;
        };
        if below.iter().count() <= DEEPEST + 1 && !is_aside(below) {
            marked.extend(
                KINDS.iter().filter(|kind| kind.markers.iter().any(|marker| name == *marker)).map(|kind| (dir, kind)),
            );
        }
    }
    // Python needs no project file, so also try each runner without a marker in `top`.
    let unmarked = KINDS.iter().filter(|kind| marked.iter().all(|(_, known)| known.markers != kind.markers));
    marked.extend(Vec::from_iter(unmarked.map(|kind| (top, kind))));
    let spec = |dir: &Path| Spec { dir: dir.into(), ..Spec::default() };
    let mut likeliest =
        Vec::from_iter(marked.into_iter().map(|(dir, kind)| (dir, (kind.evidence)(state, &spec(dir)), kind)));
    likeliest.sort_by_key(|(dir, evidence, _)| (*dir, u8::MAX - evidence));
    likeliest
        .retain(|(dir, _, kind)| kind.markers != python::PYTEST.markers || !python::only_holds_projects(state, dir));
    let mut found: Vec<(&Path, &RunnerKind)> = Vec::new();
    for (dir, _, kind) in likeliest.into_iter().filter(|(_, evidence, _)| *evidence > 0) {
        let covers = |(above, other): &(&Path, &RunnerKind)| {
            let reaches_down = (kind.covers_subfolders)(state, &spec(above));
            other.markers == kind.markers && (dir == *above || dir.starts_with(above) && reaches_down)
        };
        if !found.iter().any(covers) {
            found.push((dir, kind));
        }
    }
    let set_up = |(dir, kind): (&Path, &RunnerKind)| {
        (dir.into(), (kind.set_up)(state, view, spec(dir)).map(|runner| runner.spec().clone()))
    };
    found.into_iter().map(set_up).collect()
}
