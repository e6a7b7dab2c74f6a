//! Python extension modules, which are compiled beside their sources, and the bytecode of modules that a build writes.

use std::path::Path;

use serde_json::json;
use switchback_events::RepoPathBuf;
use switchback_sandbox::View;
use switchback_state::State;
use switchback_text as text;

use super::BuildStep;
use crate::Spec;
use crate::error::Result;
use crate::python::interpreter;
use crate::runner::{mark_time, script_output};
use crate::survey::is_aside;

const BUILDER: &str = include_str!("../python/plugins/switchback_extensions.py");

/// Runs `build`, and then removes the bytecode of each module that it wrote. Python reuses a `.pyc` when the source's
/// size and whole-second time match, so it could otherwise run what an earlier build wrote.
pub(super) fn dropping_old_bytecode<T>(
    view: &mut View<'_>,
    state: &State,
    build: impl FnOnce(&mut View<'_>) -> Result<T>,
) -> Result<T> {
    const DROP_BYTECODE: &str = r#"
        find . \( -name .git -o -name node_modules -o -name site-packages \) -prune -o \
            -name '*.py' -cnewer "${TMPDIR:-/tmp}/.build-start" -exec sh -c '
                for path; do name=${path##*/}; rm -f "${path%/*}/__pycache__/${name%.py}".*.pyc; done' sh {} +"#;
    if !state.files().any(|path| path.ends_with(".py")) {
        return build(view);
    }
    mark_time(view, ".build-start")?;
    let outcome = build(view)?;
    script_output(view, DROP_BYTECODE, &[])?;
    Ok(outcome)
}

pub(super) fn steps(state: &State, spec: &Spec) -> Vec<BuildStep> {
    let is_manifest = |path: &&Path| path.ends_with("setup.py") || path.ends_with("pyproject.toml");
    let is_near =
        |dir: &&Path| spec.dir.starts_with(dir) || dir.strip_prefix(&spec.dir).is_ok_and(|below| !is_aside(below));
    let folders = state.files().map(Path::new).filter(is_manifest).filter_map(Path::parent).filter(is_near);
    let runs_other_language =
        ["cargo", "go", "npm", "npx", "node", "mvn", "gradle"].iter().any(|program| spec.runs(program));
    folders.filter(|_| !runs_other_language).filter_map(|dir| step(state, spec, dir)).collect()
}

fn step(state: &State, spec: &Spec, dir: &Path) -> Option<BuildStep> {
    let read = |name: &str| text::decode(&state.read(RepoPathBuf::from_std_lossy(&dir.join(name))).unwrap_or_default());
    let project: toml::Table = read("pyproject.toml").parse().unwrap_or_default();
    let project = serde_json::to_value(project).ok()?;
    let backend = project["build-system"]["build-backend"].as_str().unwrap_or_default();
    let declared = &project["tool"]["setuptools"]["ext-modules"];
    let (label, orders) = if backend == "maturin" {
        ("cargo build --lib", json!({ "maturin": project["tool"]["maturin"] }))
    } else if !declared.is_null() || ["ext_modules", "rust_extensions"].iter().any(|key| read("setup.py").contains(key))
    {
        ("setup.py build_ext --inplace", json!({ "declared": declared }))
    } else {
        return None;
    };
    let python = interpreter(state, spec);
    let python =
        if python.contains('/') { state.base().project.root.join(&spec.dir).join(python) } else { python.into() };
    let argv = vec![python.to_string_lossy().into_owned(), "-c".into(), BUILDER.into(), orders.to_string()];
    Some(BuildStep::detected(label, argv, dir, spec))
}
