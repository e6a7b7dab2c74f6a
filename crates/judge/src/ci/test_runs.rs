//! How a project's CI runs its tests, for `init` to do the same.

use std::collections::BTreeMap;

use serde_json::Value;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::CheckPurpose;
use switchback_state::State;

use super::{Check, CheckReader, Context, checks};

/// The commands by which a project without CI usually runs its tests.
const USUAL_TASKS: &[&[&str]] = &[&["make", "test"], &["just", "test"], &["tox"], &["nox"]];

/// One run of a test runner.
#[derive(Debug, Clone, PartialEq)]
pub struct CiTestRun {
    /// The file that leads to it, such as a workflow.
    pub source: RepoPathBuf,
    pub dir: RepoPathBuf,
    /// The runner and its arguments, without wrappers such as `uv run` or `python -m`.
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The `services` of its job, as they are written.
    pub services: Value,
    /// For each folder, the last command before it in its job that seems to build something.
    pub builds: Vec<(RepoPathBuf, Vec<String>)>,
}

/// The test runs of a state's CI or, if that has none, of the tasks in the folder `top`.
pub fn test_runs(state: &State, top: &RepoPath) -> Vec<CiTestRun> {
    let in_ci = runs_among(checks(state));
    let of_task = |task: &&[&str]| {
        let mut reader = CheckReader::new(state);
        let words: Vec<_> = task.iter().map(|word| word.to_string()).collect();
        reader.command(&words, Context { folder: top.to_owned(), ..Context::default() });
        Some(runs_among(reader.checks)).filter(|runs| !runs.is_empty())
    };
    if in_ci.is_empty() { USUAL_TASKS.iter().find_map(of_task).unwrap_or_default() } else { in_ci }
}

fn runs_among(checks: Vec<Check>) -> Vec<CiTestRun> {
    let runners = checks.iter().filter(|check| check.purpose == Some(CheckPurpose::Tests));
    let with_runner: Vec<_> = runners.map(|check| check.context.folder.clone()).collect();
    let run = |check: Check| {
        // Beside a known runner, a script with such a name only prepares the tests.
        let is_named = check.words.first()?.ends_with(".py") && check.tool.contains("test");
        let is_script = is_named && !with_runner.contains(&check.context.folder);
        let (source, _) = check.context.route.first()?.clone();
        (is_script || check.purpose == Some(CheckPurpose::Tests)).then(|| CiTestRun {
            source,
            dir: check.context.folder,
            words: check.words,
            env: check.context.variables,
            services: check.context.services.as_deref().cloned().unwrap_or_default(),
            builds: check.builds,
        })
    };
    checks.into_iter().filter_map(run).collect()
}
