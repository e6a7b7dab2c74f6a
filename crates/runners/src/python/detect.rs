//! Finds the Python that a project's tests are meant to run in.

use std::path::{Path, PathBuf};

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_sandbox::View;
use switchback_state::State;

use super::wrappers::Wrapper;
use crate::error::Result;
use crate::survey::is_aside;
use crate::{RunnerError, Spec};

fn is_test(path: &&RepoPath) -> bool {
    let name = path.file_name();
    name.ends_with("_test.py") || name.starts_with("test") && name.ends_with(".py") || name == "conftest.py"
}

/// Whether `dir` holds a Python test that is in none of the `folders`.
pub fn has_python_tests_outside(state: &State, dir: &RepoPath, folders: &[&RepoPath]) -> bool {
    let mut tests = state.files().filter(is_test).filter(|path| path.is_in(dir));
    folders.is_empty() || tests.any(|path| !folders.iter().any(|folder| path.is_in(folder)))
}

/// Whether `dir` has no settings for pytest, and all its tests are in projects below it, as in a workspace of uv.
pub(crate) fn only_holds_projects(state: &State, dir: &Path) -> bool {
    let is_member = |path: &&RepoPath| {
        path.file_name() == "pyproject.toml"
            && path.is_in(dir)
            && path.folder().as_std_path() != dir
            && !is_aside(path.as_ref())
    };
    let members: Vec<_> = state.files().filter(is_member).map(RepoPath::folder).collect();
    evidence(state, &Spec { dir: dir.into(), ..Spec::default() }) == 1
        && !has_python_tests_outside(state, &RepoPathBuf::from_std_lossy(dir), &members)
}

pub(super) fn evidence(start: &State, spec: &Spec) -> u8 {
    let mentions = |name: &str| spec.read(start, name).is_some_and(|settings| settings.contains("pytest"));
    let configured = spec.read(start, "pytest.toml").is_some()
        || ["pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"].into_iter().any(mentions);
    // A Rust project may have a few Python tests, but then has no settings for pytest.
    if configured { 3 } else { u8::from(start.files().filter(is_test).any(|path| path.is_in(&spec.dir))) }
}

/// Fills in the command, if the user gave none: the right Python, and then `args`.
pub(super) fn complete(start: &State, view: &mut View<'_>, mut spec: Spec, args: &[&str]) -> Result<Spec> {
    let root = &start.base().project.root;
    let path = spec.var("PATH").unwrap_or_default();
    if let Some(wrapper) = Wrapper::of(&spec) {
        wrapper.prepare(start, &mut spec)?;
    }
    if let Some(program) = spec.argv.first() {
        let named = environment(start, &spec).filter(|_| program.contains('/'));
        spec.env.extend(named.map(|environment| ("PATH".into(), format!("{}/bin:{path}", environment.display()))));
        return Ok(spec);
    }
    let dir = root.join(&spec.dir);
    let way_up = |folder: &Path| "../".repeat(dir.strip_prefix(folder).map_or(0, |below| below.iter().count()));
    let folders = || dir.ancestors().take_while(|folder| folder.starts_with(root));
    let named =
        spec.var("UV_PROJECT_ENVIRONMENT").into_iter().chain([".venv", "venv", "env", ".env"].map(String::from));
    let local = named.flat_map(|name| folders().map(move |folder| folder.join(&name)));
    let environment = local
        .chain(spec.var("VIRTUAL_ENV").map(PathBuf::from))
        .chain(std::iter::once_with(|| poetry(view, &spec, &dir)).flatten())
        .find(|folder| folder.join("pyvenv.cfg").is_file());
    let on_path = |name: &str| which::which_in(name, Some(&path), &dir).ok();
    let pytest = on_path("pytest").filter(|_| args.contains(&"pytest"));
    let python = if let Some(environment) = environment {
        // Act as if the environment were activated, so that tests find its scripts.
        spec.env.insert("PATH".into(), format!("{}/bin:{path}", environment.display()));
        // A relative path also holds in another checkout, so it can go into the settings.
        let relative = |folder: &Path| Some(Path::new(&way_up(folder)).join(environment.strip_prefix(folder).ok()?));
        folders().find_map(relative).unwrap_or(environment).join("bin/python")
    } else if let Some((_, tool)) = [("uv.lock", "uv sync"), ("poetry.lock", "poetry install")]
        .iter()
        .find(|(lock, _)| pytest.is_none() && dir.join(lock).exists())
    {
        return Err(RunnerError::NoPythonEnvironment { command: tool.to_string() });
    } else {
        // `python -m pytest`, unlike `pytest`, can import from the project's folder.
        let beside = |pytest: &Path| {
            ["python3", "python"].into_iter().map(|name| pytest.with_file_name(name)).find(|path| path.exists())
        };
        match pytest.as_deref().map(|pytest| (pytest, beside(pytest))) {
            Some((_, Some(python))) => python,
            Some((pytest, None)) => return Ok(Spec { argv: vec![pytest.to_string_lossy().into_owned()], ..spec }),
            None => on_path("python3").or_else(|| on_path("python")).unwrap_or("python3".into()),
        }
    };
    Ok(Spec { argv: [&*python.to_string_lossy()].iter().chain(args).map(|word| word.to_string()).collect(), ..spec })
}

/// The command for unittest, if every test is written for it and the Python of `spec` has no pytest.
pub(super) fn unittest_instead(start: &State, view: &mut View<'_>, spec: &Spec) -> Option<Vec<String>> {
    const HAS_PYTEST: &str = "import importlib.util; print(bool(importlib.util.find_spec('pytest')))";
    let python = spec.argv.first().filter(|word| word.contains("python") && evidence(start, spec) == 1)?;
    let tests: Vec<_> = start.files().filter(is_test).filter(|path| path.is_in(&spec.dir)).collect();
    let uses_unittest = |path: &&RepoPath| {
        let words = switchback_text::identifiers(&start.read(path).unwrap_or_default());
        words.iter().any(|word| word.ends_with("TestCase")) && !words.contains("pytest")
    };
    if !tests.iter().all(uses_unittest) || spec.command_output(view, &[python, "-c", HAS_PYTEST]).ok()?.contains("True")
    {
        return None;
    }
    // unittest looks only into packages, unless it is told where to start. A test that it would miss rules it out.
    let finds_all = |from: &Path| {
        let is_package = |folder: &Path| start.has_file(folder.join("__init__.py"));
        tests.iter().all(|test| {
            let mut folders = test.as_std_path().ancestors().skip(1).take_while(|folder| *folder != from);
            test.file_name().starts_with("test") && test.is_in(from) && folders.all(is_package)
        })
    };
    let top = tests.first()?.as_std_path().strip_prefix(&spec.dir).ok()?.iter().next()?.to_str()?;
    let discover = if finds_all(&spec.dir) {
        Vec::new()
    } else if finds_all(&spec.dir.join(top)) {
        vec!["discover", "-s", top]
    } else {
        return None;
    };
    Some([python, "-m", "unittest"].into_iter().chain(discover).map(String::from).collect())
}

/// The Python that a command's tests most likely run in.
pub(crate) fn interpreter(start: &State, spec: &Spec) -> String {
    if let Some(environment) = Wrapper::of(spec).and_then(|wrapper| wrapper.environment(start, spec)) {
        return environment.join("bin/python").to_string_lossy().into_owned();
    }
    let root = &start.base().project.root;
    let beside_project = || {
        let folders = spec.dir.ancestors().flat_map(|dir| [".venv", "venv"].map(|name| root.join(dir).join(name)));
        folders.into_iter().find(|folder| folder.join("pyvenv.cfg").is_file())
    };
    let program = spec.argv.first().map_or("", String::as_str);
    let name = program.rsplit('/').next().unwrap_or_default();
    if name.starts_with("python") {
        return program.to_owned();
    }
    let environment = environment(start, spec).or_else(|| (name != "pytest").then(beside_project).flatten());
    environment.map_or("python3".into(), |folder| folder.join("bin/python").to_string_lossy().into_owned())
}

/// The virtual environment that a command's program is in.
pub(super) fn environment(start: &State, spec: &Spec) -> Option<PathBuf> {
    let program =
        which::which_in(spec.argv.first()?, spec.var("PATH"), start.base().project.root.join(&spec.dir)).ok()?;
    program.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file())?.canonicalize().ok()
}

/// Asks Poetry for the project's virtual environment, since only Poetry knows where it keeps them.
fn poetry(view: &mut View<'_>, spec: &Spec, dir: &Path) -> Option<PathBuf> {
    let manifest = std::fs::read_to_string(dir.join("pyproject.toml")).ok()?;
    if !dir.join("poetry.lock").exists() && !manifest.contains("[tool.poetry") {
        return None;
    }
    let answer = spec.command_output(view, &["poetry", "--no-plugins", "env", "info", "--path"]).ok()?;
    Some(answer.lines().rfind(|line| line.starts_with('/'))?.into())
}

/// Whether `dir` is a Python project without a project file: it holds modules with their tests beside them, and is
/// neither a package nor a folder of tests.
pub(crate) fn is_bare_project(dir: &Path) -> bool {
    let names: Vec<_> = dir
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    let is_test = |name: &str| name == "tests" || name.starts_with("test_") && name.ends_with(".py");
    let is_part = names.iter().any(|name| name == "__init__.py")
        || dir.file_name().is_some_and(|name| name.to_string_lossy().contains("test"));
    !is_part
        && names.iter().any(|name| is_test(name))
        && names.iter().any(|name| name.ends_with(".py") && !is_test(name))
}
