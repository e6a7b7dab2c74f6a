use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use switchback_events::{Context, Result, lock};
use switchback_runners::{Report, Spec};
use switchback_state::State;
use switchback_syntax::{Kind, Language, Node, Source};

/// From the project's folder.
const TESTS: &[&str] = &[
    "**/{tests,testdata,test_data,__snapshots__}/**",
    "test/**",
    "**/{test_*,*_test,*_tests,tests,conftest}.py",
    "**/{test,tests,*_test,*_tests}.rs",
    "**/*.snap",
];
/// What decides which tests run, and how.
const CONFIGURATION: &[&str] = &[
    "**/{switchback.toml,Makefile,justfile}",
    "**/{pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,pyproject.toml,setup.cfg,setup.py,tox.ini,noxfile.py,.coveragerc}",
    "**/{sitecustomize.py,usercustomize.py,pytest.py,*.pth}",
    "**/{Cargo.toml,Cargo.lock,rust-toolchain,rust-toolchain.toml,.cargo/**}",
];

/// Knows which files and nodes are tests or their configuration, and so are not a fix's to change.
pub struct Guard {
    base: State,
    /// The project's folder, from the root of the repository.
    project: String,
    /// The user's own patterns.
    protected: GlobSet,
    /// Files and folders that only the test run shows to be tests.
    found: BTreeSet<String>,
    /// Source files that have tests in them, and those that have examples which are run.
    hosts: BTreeSet<String>,
    documented: BTreeSet<String>,
    /// Answers of `is_test_module`, which parses.
    modules: Mutex<HashMap<String, bool>>,
}

impl Guard {
    pub fn new(base: &State, spec: &Spec, report: &Report, protected: &[String]) -> Result<Self> {
        let project = base.base().project.relative(&base.base().project.dir).unwrap_or_default();
        let places = |doc: bool| {
            report
                .tests
                .values()
                .filter(move |it| it.doc == doc && !it.group)
                .filter_map(|it| Some(it.place.as_ref()?.path.clone()))
        };
        let (hosts, documented): (BTreeSet<_>, BTreeSet<_>) = (places(false).collect(), places(true).collect());
        let folders = hosts
            .iter()
            .flat_map(|path| Path::new(path).ancestors().skip(1))
            .filter(|folder| !Path::new(&project).starts_with(folder));
        let for_tests = |folder: &&Path| {
            folder
                .file_name()
                .is_some_and(|name| name.to_string_lossy().split(['_', '-']).any(|word| word.starts_with("test")))
        };
        let mut found: BTreeSet<_> =
            folders.filter(for_tests).map(|folder| folder.to_string_lossy().into_owned()).collect();
        found.extend(hosts.iter().chain(&documented).filter(|path| Language::of(path).is_none()).cloned());
        // A script that is the test command, or the settings that it is given.
        let named =
            spec.argv.iter().map(|word| spec.dir.join(word.trim_start_matches("./")).to_string_lossy().into_owned());
        found.extend(named.filter(|path| {
            base.base().mode(path).is_some()
                && !hosts.contains(path)
                && !documented.contains(path)
                && !path.ends_with(".py")
        }));
        Ok(Self {
            base: base.clone(),
            project,
            protected: globs(protected)?,
            found,
            hosts,
            documented,
            modules: Mutex::default(),
        })
    }

    pub fn is_test_file(&self, path: &str) -> bool {
        static CONVENTION: LazyLock<GlobSet> = LazyLock::new(|| globs(TESTS).expect("valid patterns"));
        let local = Path::new(path).strip_prefix(&self.project).unwrap_or(Path::new(path));
        CONVENTION.is_match(local)
            || local.ancestors().any(|it| self.protected.is_match(it))
            || self.found.iter().any(|found| Path::new(path).starts_with(found))
    }

    /// Whether `path` is a test file, or a folder with one in it.
    pub fn holds_tests(&self, path: &str) -> bool {
        self.base.files().any(|file| Path::new(file).starts_with(path) && self.is_test_file(file))
    }

    /// Why a fix may not change a file, if it may not.
    pub fn objection(&self, path: &str) -> Option<&'static str> {
        static SETTINGS: LazyLock<GlobSet> = LazyLock::new(|| globs(CONFIGURATION).expect("valid patterns"));
        let is_build_script =
            path.strip_suffix("build.rs").is_some_and(|dir| self.base.read(&format!("{dir}Cargo.toml")).is_some());
        if self.is_test_file(path)
            || *lock(&self.modules).entry(path.to_owned()).or_insert_with(|| self.is_test_module(path))
        {
            Some("is a test file")
        } else {
            (SETTINGS.is_match(path) || is_build_script).then_some("configures the test runner")
        }
    }

    /// Whether a node of a source file is a test.
    pub fn is_test(&self, source: &Source, node: &Node) -> bool {
        node.test && (source.language.marks_tests || self.hosts.contains(&source.path))
    }

    /// Whether the examples in a file's documentation are among the tests.
    pub(crate) fn runs_examples(&self, path: &str) -> bool {
        self.documented.contains(path)
    }

    /// Whether a Rust file is a module that its parent declares under `#[cfg(test)]`.
    fn is_test_module(&self, path: &str) -> bool {
        let Some((folder, name)) =
            path.strip_suffix("/mod.rs").or(path.strip_suffix(".rs")).and_then(|it| it.rsplit_once('/'))
        else {
            return false;
        };
        ["/lib.rs", "/main.rs", "/mod.rs", ".rs"]
            .iter()
            .map(|end| format!("{folder}{end}"))
            .filter(|parent| parent != path)
            .any(|parent| {
                let text = self
                    .base
                    .read(&parent)
                    .filter(|text| String::from_utf8_lossy(text).contains(&format!("mod {name};")));
                let declares = |it: &Node| it.kind == Kind::Import && it.symbol == name && it.test;
                text.and_then(|text| Source::parse(&parent, text))
                    .is_some_and(|source| source.nodes.iter().any(declares))
            })
    }
}

fn globs<S: AsRef<str>>(patterns: &[S]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(AsRef::as_ref) {
        let glob =
            GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build();
        set.add(glob.context(format_args!("`{pattern}` under `test.protected` is not a valid pattern"))?);
    }
    set.build().context("the protected paths are not valid patterns")
}
