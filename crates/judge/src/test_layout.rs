use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use parking_lot::Mutex;
use switchback_architecture::SourceLayout;
use switchback_error::Context;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{LANGUAGES, Language, Node, Source};
use switchback_runners::{Report, Spec};
use switchback_state::State;

use crate::error::Result;

/// Patterns for test files in any language, relative to the project's directory.
const TEST_FILES: &[&str] = &["**/{tests,testdata,test_data}/**", "test/**", "**/*.{snap,golden}"];

/// Tells which files and nodes are tests or test configuration, which a fix must not change.
pub struct TestLayout {
    base: State,
    /// The project's directory, relative to the root of the repository.
    project: RepoPathBuf,
    /// The patterns of the paths that the user has protected.
    protected: GlobSet,
    /// Files and directories that the test report shows to hold tests, whatever the naming conventions say.
    found: BTreeSet<RepoPathBuf>,
    scripts: BTreeSet<RepoPathBuf>,
    /// Source files that contain tests. `documented` has those whose documentation examples are run.
    hosts: BTreeSet<RepoPathBuf>,
    documented: BTreeSet<RepoPathBuf>,
    /// A cache for `is_test_module`, which has to parse files.
    modules: Mutex<HashMap<RepoPathBuf, bool>>,
}

impl TestLayout {
    pub fn new(base: &State, specs: &[Spec], report: &Report, protected: &[String]) -> Result<Self> {
        let project = base.base().project.relative(&base.base().project.dir).unwrap_or_default();
        let places = |doc: bool| {
            report
                .tests
                .values()
                .filter(move |value| value.doc == doc && !value.group)
                .filter_map(|value| Some(value.place.as_ref()?.path.clone()))
        };
        let hosts: BTreeSet<_> = places(false).collect();
        let documented: BTreeSet<_> = places(true).collect();
        let folders = hosts.iter().flat_map(|path| path.folders()).filter(|folder| !project.is_in(folder));
        let for_tests = |folder: &&RepoPath| folder.file_name().split(['_', '-']).any(|word| word.starts_with("test"));
        let mut found: BTreeSet<_> = folders.filter(for_tests).map(RepoPath::to_owned).collect();
        found.extend(hosts.iter().chain(&documented).filter(|path| Language::of(path).is_none()).cloned());
        // Files that the test command names: a script that it runs, or a settings file that it is given.
        let named = specs.iter().flat_map(|spec| {
            let words = spec.argv.iter().flat_map(|word| word.split([' ', '=', ';']));
            words.map(|word| RepoPathBuf::from_std_lossy(&spec.dir.join(word.trim_start_matches("./"))))
        });
        let is_script = |path: &RepoPathBuf| {
            Language::of(path).is_none() || path.file_name().contains("test") || path.file_name().contains("check")
        };
        let scripts = named
            .filter(|path| base.mode(path).is_some() && !hosts.contains(path) && !documented.contains(path))
            .filter(is_script)
            .collect();
        Ok(Self {
            base: base.clone(),
            project,
            protected: globs(protected)?,
            found,
            scripts,
            hosts,
            documented,
            modules: Mutex::default(),
        })
    }

    pub fn is_test_file(&self, path: &RepoPath) -> bool {
        static CONVENTION: LazyLock<GlobSet> = LazyLock::new(|| {
            let of_languages = LANGUAGES.iter().flat_map(|language| language.testing.files);
            globs(&Vec::from_iter(of_languages.chain(TEST_FILES))).expect("valid patterns")
        });
        CONVENTION.is_match(self.local(path))
            || self.is_protected(path)
            || self.scripts.contains(path)
            || self.found.iter().any(|found| path.is_in(found))
    }

    /// Whether a file is a test file, or has tests beside its code.
    pub fn has_tests(&self, state: &State, path: &RepoPath) -> bool {
        let source = || Source::parse(path, state.read(path)?);
        self.is_test_file(path) || source().is_some_and(|source| source.nodes.iter().any(|node| node.test))
    }

    /// Whether the user has protected a file, or a directory above it, from changes.
    pub(crate) fn is_protected(&self, path: &RepoPath) -> bool {
        !self.protected.is_empty()
            && Path::new(self.local(path)).ancestors().any(|ancestor| self.protected.is_match(ancestor))
    }

    /// Makes a repository path relative to the project's directory. A path outside that directory is unchanged.
    pub(crate) fn local<'a>(&self, path: &'a RepoPath) -> &'a RepoPath {
        path.relative_to(&self.project).unwrap_or(path)
    }

    /// Whether the file is a script or a settings file that the test command names.
    pub(crate) fn is_script(&self, path: &RepoPath) -> bool {
        self.scripts.contains(path)
    }

    /// Whether a file may hold settings of a test runner.
    pub fn is_configuration(&self, path: &RepoPath) -> bool {
        switchback_runners::is_configuration(&self.base, path)
    }

    /// Whether a whole file is tests or test support, judging by its name or by how its module is declared.
    pub(crate) fn is_for_tests(&self, path: &RepoPath) -> bool {
        self.is_test_file(path) || self.is_test_module(path)
    }

    /// Whether `path` is a test file, or a folder with one in it.
    pub fn holds_tests(&self, path: &RepoPath) -> bool {
        self.base.files().any(|file| file.is_in(path) && self.is_test_file(file))
    }

    /// The reason why a fix must not change this file, or `None` if it may.
    pub fn objection(&self, path: &RepoPath) -> Option<&'static str> {
        if self.is_for_tests(path) {
            Some("is a test file")
        } else {
            self.is_configuration(path).then_some("configures the test runner")
        }
    }

    /// Whether a node of a source file is a test.
    pub(crate) fn is_test(&self, path: &RepoPath, node: &Node) -> bool {
        let is_marked = || Language::of(path).is_some_and(|language| language.testing.has_marks);
        node.test && (is_marked() || self.hosts.contains(path) || self.is_test_file(path))
    }

    /// Whether a fix may change a node.
    pub fn is_editable(&self, path: &RepoPath, node: &Node) -> bool {
        !self.is_test(path, node) && self.objection(path).is_none()
    }

    /// Whether the examples in a file's documentation are among the tests.
    pub(crate) fn runs_examples(&self, path: &RepoPath) -> bool {
        self.documented.contains(path)
    }

    fn is_test_module(&self, path: &RepoPath) -> bool {
        let Some(language) = Language::of(path) else { return false };
        let ask = || (language.testing.is_test_module)(path, &|other| self.base.read(other));
        *self.modules.lock().entry(path.to_owned()).or_insert_with(ask)
    }
}

impl SourceLayout for TestLayout {
    fn is_for_tests(&self, path: &RepoPath) -> bool {
        self.is_for_tests(path)
    }

    fn local<'a>(&self, path: &'a RepoPath) -> &'a RepoPath {
        self.local(path)
    }
}

fn globs<S: AsRef<str>>(patterns: &[S]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(AsRef::as_ref) {
        let glob =
            GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build();
        set.add(glob.context(format_args!("`{pattern}` under `test.protected` is not a valid pattern"))?);
    }
    Ok(set.build().context("the protected paths are not valid patterns")?)
}
