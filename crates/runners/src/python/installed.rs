//! After `pip install .`, tests import a copy of the project. This puts the source in front of that copy, as an
//! editable install would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use switchback_sandbox::View;
use switchback_state::State;

use super::interpreter;
use crate::Spec;
use crate::survey::is_aside;

const MANIFESTS: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];
/// The folders in which a project may keep its packages, relative to the folder of its manifest.
const SOURCE_FOLDERS: &[&str] = &["", "src", "lib", "python"];

/// A Python script that takes the repository root and module names. It prints each name that Python would import from
/// an installed package or from another checkout, without importing any.
const FIND_INSTALLED: &str = r#"
import importlib.util, os, sys
del sys.path[0]
homes = tuple(os.path.realpath(home) + "/" for home in (sys.argv[1], os.path.dirname(os.__file__)))
for name in sys.argv[2:]:
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    places = [spec.origin or "", *(spec.submodule_search_locations or [])] if spec else []
    places = [os.path.realpath(place) for place in places if os.path.isabs(place)]
    if any("/site-packages/" in place or "/dist-packages/" in place or not place.startswith(homes) for place in places):
        print("installed", name)
"#;

pub(super) fn redirect(start: &State, view: &mut View<'_>, mut spec: Spec) -> Spec {
    let modules = own_modules(start);
    if modules.is_empty() {
        return spec;
    }
    let python = interpreter(start, &spec);
    let root = view.root().to_string_lossy().into_owned();
    let argv: Vec<_> = [&python, "-c", FIND_INSTALLED, &root].into_iter().chain(modules.keys().copied()).collect();
    // Ignore errors. If this Python does not start, the test run will report that. If it is the wrong Python, the judge
    // detects the installed copy.
    let answer = spec.command_output(view, &argv).unwrap_or_default();
    let installed = answer.lines().filter_map(|line| modules.get(line.strip_prefix("installed ")?));
    let folders: BTreeSet<_> = installed.map(|folder| start.base().project.root.join(folder)).collect();
    if !folders.is_empty() {
        let ours = folders.iter().map(|folder| folder.components().as_path().to_string_lossy().into_owned());
        let paths: Vec<_> = ours.chain(spec.var("PYTHONPATH").filter(|paths| !paths.is_empty())).collect();
        spec.env.insert("PYTHONPATH".into(), paths.join(":"));
    }
    spec
}

/// The top-level modules and packages of the repository's projects, each with the folder that holds it.
fn own_modules(start: &State) -> BTreeMap<&str, &Path> {
    let is_manifest = |path: &&Path| MANIFESTS.iter().any(|name| path.ends_with(name)) && !is_aside(path);
    let projects = start.files().map(Path::new).filter(is_manifest).filter_map(Path::parent);
    let folders: BTreeSet<_> = projects.flat_map(|dir| SOURCE_FOLDERS.iter().map(|name| dir.join(name))).collect();
    let is_package = |folder: &Path| start.has_file(folder.join("__init__.py"));
    let mut modules = BTreeMap::new();
    for path in start.files().filter(|path| path.ends_with(".py")).map(Path::new) {
        let is_on_path = |top: &&Path| top.parent().is_some_and(|dir| folders.contains(dir) && !is_package(dir));
        let Some(top) = path.ancestors().find(is_on_path) else { continue };
        let Some((name, folder)) = top.file_stem().and_then(|name| name.to_str()).zip(top.parent()) else { continue };
        // A plain folder of scripts beside the manifest is not a package, even if an installed package has the same
        // name.
        let is_importable = top == path || is_package(top) || folder.ends_with("src");
        let is_name = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        if is_importable && is_name && !is_aside(Path::new(name)) && !is_script(name) {
            modules.insert(name, folder);
        }
    }
    modules
}

fn is_script(name: &str) -> bool {
    ["setup", "conftest", "noxfile", "manage"].contains(&name) || name.starts_with("test_")
}
