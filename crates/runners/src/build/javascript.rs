//! Detects the `build` scripts of the JavaScript packages whose output the tests load.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_state::State;
use switchback_text as text;

use super::BuildStep;
use crate::Spec;
use crate::ignored::is_javascript;

/// Folder names that count as build output even if their files are committed.
const USUAL_OUTPUTS: &[&str] = &["dist", "build", "out"];
const DEPENDENCY_LISTS: &[&str] = &["dependencies", "devDependencies", "peerDependencies", "optionalDependencies"];

pub(crate) struct Package {
    /// The package's folder, relative to the repository root.
    pub(crate) dir: PathBuf,
    manifest: Value,
}

pub(crate) fn packages(state: &State) -> Vec<Package> {
    let manifests = state.files().filter(|path| path.file_name() == "package.json");
    let read = |path: &RepoPath| {
        let manifest = serde_json::from_str(&text::decode(&state.read(path)?)).ok()?;
        Some(Package { dir: path.folder().into(), manifest })
    };
    manifests.filter_map(read).collect()
}

pub(super) fn steps(state: &State, spec: &Spec) -> Vec<BuildStep> {
    let packages = packages(state);
    let Some(own) =
        packages.iter().filter(|package| spec.dir.starts_with(&package.dir)).max_by_key(|package| &package.dir)
    else {
        return Vec::new();
    };
    let is_run_by_node =
        ["npm", "pnpm", "yarn", "npx", "node", "jest", "vitest"].iter().any(|program| spec.runs(program));
    let pretest = if spec.argv.iter().any(|word| word == "--ignore-scripts") { "" } else { own.script("pretest") };
    let scripts = [pretest, own.script("test")].join(" ");
    let runs_test_script = ["npm", "pnpm", "yarn"].iter().any(|program| spec.runs(program));
    if runs_test_script && (scripts.contains("run build") || scripts.contains("yarn build")) {
        return Vec::new();
    }
    let command = format!("{} {}", spec.argv.join(" "), if is_run_by_node { &scripts } else { "" });

    // Order the packages so that each comes after its dependencies.
    let mut reached: Vec<&Package> = Vec::new();
    for package in packages.iter().filter(|package| package.dir.starts_with(&spec.dir) || package.dir == own.dir) {
        add_with_dependencies(package, &packages, &mut Vec::new(), &mut reached);
    }
    let is_reached = |path: &&RepoPath| reached.iter().any(|package| path.is_in(&package.dir));
    let loaders = state.files().filter(|path| is_javascript(path) && may_run_in_tests(path)).filter(is_reached);
    let loaders: Vec<_> =
        loaders.map(|path| (Path::new(path), strings(&text::decode(&state.read(path).unwrap_or_default())))).collect();

    let mut wanted: Vec<&Package> = Vec::new();
    for package in reached.iter().filter(|package| package.is_output_loaded(state, &command, &loaders)) {
        add_with_dependencies(package, &packages, &mut Vec::new(), &mut wanted);
    }
    let with_output = wanted.into_iter().filter(|package| !package.outputs(state).is_empty());
    let builder = |package: &Package| {
        let above =
            packages.iter().filter(|other| package.dir.starts_with(&other.dir) && !other.script("build").is_empty());
        above.max_by_key(|other| &other.dir)
    };
    let argv = || ["npm", "run", "build"].map(String::from).to_vec();
    with_output
        .filter_map(builder)
        .map(|package| BuildStep::detected("npm run build", argv(), &package.dir, spec))
        .collect()
}

fn add_with_dependencies<'a>(
    package: &'a Package,
    all: &'a [Package],
    open: &mut Vec<&'a Path>,
    order: &mut Vec<&'a Package>,
) {
    if open.contains(&package.dir.as_path()) || order.iter().any(|known| known.dir == package.dir) {
        return;
    }
    open.push(&package.dir);
    for other in all.iter().filter(|other| package.requirement_of(other.name()).is_some()) {
        add_with_dependencies(other, all, open, order);
    }
    order.push(package);
}

/// Whether the tests may load this file. Config files, scripts and examples also mention the build output, but no test
/// loads them.
fn may_run_in_tests(path: &RepoPath) -> bool {
    let name = path.file_name();
    let is_setting = name.starts_with('.')
        || name.contains(".config.")
        || name.starts_with("gulpfile")
        || name.starts_with("build.");
    let is_aside = |part: &str| {
        ["scripts", "docs", "doc", "examples", "example", "bench", "benchmark", "benchmarks"].contains(&part)
    };
    !is_setting && !name.contains(".bench.") && !path.split('/').any(is_aside)
}

/// Returns the string literals in `source` that could be paths or package names.
fn strings(source: &str) -> BTreeSet<String> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"["'`]([\w@./${}-]+)["'`]"#).expect("a valid pattern"));
    let code = source.lines().filter(|line| !["*", "//", "/*"].iter().any(|mark| line.trim_start().starts_with(mark)));
    code.flat_map(|line| STRING.captures_iter(line)).map(|found| found[1].to_owned()).collect()
}

impl Package {
    pub(crate) fn name(&self) -> &str {
        self.manifest["name"].as_str().unwrap_or_default()
    }

    fn script(&self, name: &str) -> &str {
        self.manifest["scripts"][name].as_str().unwrap_or_default()
    }

    fn requirement_of(&self, name: &str) -> Option<&str> {
        DEPENDENCY_LISTS.iter().find_map(|list| self.manifest[list][name].as_str())
    }

    pub(crate) fn depends_by_path_on(&self, name: &str) -> bool {
        self.requirement_of(name)
            .is_some_and(|wanted| ["file:", "link:", "workspace:", "."].iter().any(|start| wanted.starts_with(start)))
    }

    /// Returns the first path component of each of the package's entry points that is build output.
    fn built_entries(&self, state: &State) -> BTreeSet<String> {
        let mut waiting: Vec<_> = ["main", "module", "exports", "bin"].iter().map(|key| &self.manifest[key]).collect();
        let mut entries = BTreeSet::new();
        while let Some(value) = waiting.pop() {
            match value {
                Value::String(path) => entries.extend(self.output_named(state, path)),
                Value::Object(values) => {
                    waiting.extend(values.iter().filter(|(key, _)| *key != "types").map(|(_, value)| value))
                }
                Value::Array(values) => waiting.extend(values),
                _ => {}
            }
        }
        entries
    }

    /// The files and folders at the top of the package that a build makes.
    fn outputs(&self, state: &State) -> BTreeSet<String> {
        static OUT_DIR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""outDir"\s*:\s*"([^"]+)""#).expect("a valid pattern"));
        let mut outputs = self.built_entries(state);
        let settings =
            text::decode(&state.read(RepoPathBuf::from_std_lossy(&self.dir.join("tsconfig.json"))).unwrap_or_default());
        outputs.extend(OUT_DIR.captures(&settings).and_then(|found| self.output_named(state, &found[1])));
        if !self.script("build").is_empty() {
            outputs.insert("dist".into());
        }
        let words = self.script("build").split([' ', '=', '"', '\'']).map(|word| word.trim_start_matches("./"));
        let is_path = |word: &&str| word.contains('/') || ["lib", "out"].contains(word) || word.ends_with(".js");
        // A word such as `@scope/name` is a package's name.
        let words = words.filter(|word| !word.starts_with('@'));
        outputs.extend(words.filter(is_path).filter_map(|word| self.output_named(state, word)));
        outputs
    }

    fn output_named(&self, state: &State, path: &str) -> Option<String> {
        let top = path
            .trim_start_matches("./")
            .split('/')
            .next()
            .filter(|top| !top.contains(['*', '$']) && !top.starts_with('.'))?;
        let place = self.dir.join(top);
        let is_source =
            state.files().map(Path::new).any(|file| file.starts_with(&place) || file.with_extension("") == place);
        let is_output = !top.is_empty() && top != "node_modules" && (!is_source || USUAL_OUTPUTS.contains(&top));
        is_output.then(|| top.to_owned())
    }

    /// Whether `command` or the tests load this package's build output. `loaders` are the source files that tests may
    /// load, each with its string literals.
    fn is_output_loaded(&self, state: &State, command: &str, loaders: &[(&Path, BTreeSet<String>)]) -> bool {
        let outputs = self.outputs(state);
        let has_built_entry = !self.built_entries(state).is_empty();
        let names_output = |path: &str| path.split('/').any(|part| outputs.contains(part));
        let is_output = |file: &Path| outputs.iter().any(|output| file.starts_with(self.dir.join(output)));
        let loads = |file: &Path, string: &str| {
            let is_inside = file.starts_with(&self.dir);
            let folder = self.dir.file_name().unwrap_or_default();
            let is_by_path = names_output(string) && (is_inside || string.split('/').any(|part| part == folder));
            let is_by_name = !self.name().is_empty() && Path::new(string).starts_with(self.name());
            let steps_up = string.split('/').filter(|part| *part == "..").count();
            let is_only_dots = string.starts_with('.') && string.chars().all(|letter| matches!(letter, '.' | '/'));
            let is_by_folder = is_only_dots && file.ancestors().nth(steps_up + 1) == Some(&self.dir);
            let is_test = file.to_string_lossy().contains("test") || file.to_string_lossy().contains("spec");
            is_by_path || has_built_entry && (is_by_name || is_by_folder) && (is_test || !is_inside)
        };
        let mut others = loaders.iter().filter(|(file, _)| !is_output(file));
        command.split([' ', '"', '\'']).any(|word| word.contains('/') && names_output(word) || word == "dist")
            || others.any(|(file, strings)| strings.iter().any(|string| loads(file, string)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_builds_only_the_member_whose_output_is_loaded() {
        let member =
            |name: &str| format!(r#"{{ "name": "@w/{name}", "main": "dist/a.js", "scripts": {{ "build": "tsc" }} }}"#);
        let state = State::in_memory([
            ("package.json", r#"{ "scripts": { "build": "pnpm --filter '@w/*' run build", "test": "pnpm -r test" } }"#),
            ("core/package.json", &*member("core")),
            ("app/package.json", &*member("app")),
            ("app/a.test.js", "require('@w/core')"),
        ]);
        let spec = Spec { argv: vec!["npm".into(), "test".into()], ..Spec::default() };
        assert_eq!(Vec::from_iter(steps(&state, &spec).into_iter().map(|step| step.dir)), [Path::new("core")]);
    }

    #[test]
    fn a_build_is_a_step_unless_the_command_makes_it() {
        let manifest = r#"{ "scripts": { "build": "tsc", "pretest": "npm run build", "test": "node --test" } }"#;
        let state = State::in_memory([("package.json", manifest), ("a.test.js", "require('./dist/a.js')")]);
        for (command, count) in [("npm test", 0), ("npm test --ignore-scripts", 1), ("node --test", 1)] {
            let spec = Spec { argv: command.split(' ').map(String::from).collect(), ..Spec::default() };
            assert_eq!(steps(&state, &spec).len(), count, "{command}");
        }
    }
}
