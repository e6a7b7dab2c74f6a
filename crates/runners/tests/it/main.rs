mod builds;
mod focus;
mod javascript;
mod maven;
mod portable;
mod results;
mod servers;
mod wrappers;
mod wrong_code;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::Edit;
use switchback_runners::{Mode, Progress, Report, Spec, Suite, TestPlan, TestStatus, TimeLimit, Timeouts};
use switchback_sandbox::{Backend, SandboxSettings};
use switchback_state::{Base, Project, State};
use tempfile::TempDir;

const MANIFEST: (&str, &str) = ("Cargo.toml", "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");

struct Fixture {
    dir: TempDir,
    backend: Backend,
}

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        let fixture = Self { dir: TempDir::new().unwrap(), backend: Backend::Auto };
        for (path, text) in files.iter() {
            fixture.write(path, text);
        }
        fixture
    }

    /// The same project for the best back end that this system has, and for the portable one.
    fn each(files: &[(&str, &str)]) -> [Self; 2] {
        [Self::new(files), Self { backend: Backend::Portable, ..Self::new(files) }]
    }

    fn root(&self) -> PathBuf {
        self.dir.path().join("project")
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn base(&self) -> Arc<Base> {
        Arc::new(
            Base::pin(Project::at(&self.root()).unwrap(), &self.dir.path().join("pins"), &Cancel::default()).unwrap(),
        )
    }

    fn suite(&self, argv: &[&str], settings: SandboxSettings) -> Suite {
        let spec = Spec { argv: argv.iter().map(|word| word.to_string()).collect(), ..Spec::default() };
        Suite::new(self.base(), vec![spec], SandboxSettings { backend: self.backend, ..settings }, &Cancel::default())
            .unwrap()
    }

    fn pytest(&self, args: &[&str]) -> Suite {
        self.suite(&[&[tool("python").as_str(), "-m", "pytest"], args].concat(), SandboxSettings::default())
    }

    fn cargo(&self) -> Suite {
        self.suite(&["cargo", "test"], SandboxSettings::default())
    }
}

fn tool(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(".tools/bin").join(name);
    assert!(path.exists(), "{} is missing: run scripts/test, which installs it", path.display());
    path.to_str().unwrap().to_owned()
}

/// `state` with the first `old` in a file replaced by `new`.
fn edited(state: &State, path: &str, old: &str, new: &str) -> State {
    let text = String::from_utf8(state.read(path).unwrap().to_vec()).unwrap();
    let at = text.find(old).unwrap();
    state.edit(&[Edit { path: path.into(), range: at..at + old.len(), text: new.into() }]).unwrap()
}

fn plan(mode: Mode) -> TestPlan {
    let test = TimeLimit::seconds(1, 20);
    TestPlan { mode, ..TestPlan::whole(Timeouts::new(test, test, TimeLimit::seconds(20, 60))) }
}

fn run(suite: &Suite, state: &State, mode: Mode) -> Report {
    let report = suite.run(state, &plan(mode), &Cancel::default()).unwrap();
    assert_eq!(report.trouble, None);
    report
}

/// What a whole run of the base says has failed, before it ends.
fn early_failures(suite: &Suite) -> Vec<String> {
    let progress = Arc::<Progress>::default();
    let plan = TestPlan { as_typed: true, ..plan(Mode::Cold) };
    suite.counting(&progress).run(suite.base(), &plan, &Cancel::default()).unwrap();
    progress.failures().iter().map(ToString::to_string).collect()
}

/// One line for each test, and for each group that failed.
fn outcomes(report: &Report) -> String {
    let shown = report.tests.iter().filter(|(_, result)| !result.group || result.failure().is_some());
    let line = |(id, result): (&switchback_events::TestId, &switchback_runners::TestResult)| match &result.status {
        TestStatus::Failed(failure) => {
            let place = failure.frames.first().map(|frame| format!(" at {}:{}", frame.path, frame.line));
            format!("{id} {:?}{}\n", failure.kind, place.unwrap_or_default())
        }
        status => format!("{id} {status:?}\n"),
    };
    shown.map(line).collect()
}

fn is_green(report: &Report) -> bool {
    report.failures().next().is_none() && report.green().next().is_some()
}
