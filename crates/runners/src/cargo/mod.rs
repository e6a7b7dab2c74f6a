//! `cargo test`. Cargo builds, and a stand-in records how it would run each test binary; the binaries are then run
//! directly, so that a hang or a crash is pinned on one test and the others still run.

mod build;
mod libtest;
mod settings;
mod workspace;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cargo_metadata::camino::Utf8PathBuf;
use cargo_metadata::{Metadata, Target};
use switchback_cancel::Cancel;
use switchback_events::{PseudoTest, RepoPath, TestId};
use switchback_languages::{Language, VARIANT_VARIABLE};
use switchback_sandbox::{Command, SandboxSettings, View};
use switchback_state::State;

use self::build::{Binary, CargoBuild, Harness, inside, option_for};
use crate::build_caches::BuildScope;
use crate::error::Result;
use crate::reported::any;
use crate::runner::RunnerKind;
use crate::{Focus, Report, Runner, Spec, TestPlan, TestResult, TestStatus};

/// The name of the test that serves as the driver of a probed file. It is in no report.
pub(crate) const DRIVER_TEST: &str = "switchback_driver";

/// The option with which Cargo runs only the doc tests.
const DOC: &str = "--doc";

pub(crate) const KIND: RunnerKind = RunnerKind {
    markers: &["Cargo.toml"],
    strong_markers: &["Cargo.toml"],
    covers_subfolders: |start, spec| {
        spec.read(start, "Cargo.toml").is_some_and(|manifest| manifest.contains("[workspace"))
    },
    settings: settings::SETTINGS,
    report_patterns: &[r"^(\\n|\x16)*test result: ok"],
    named_in: |spec| {
        spec.runs("cargo") && ["test", "t", "nextest"].iter().any(|subcommand| spec.runs(subcommand))
            || spec.argv.iter().any(|word| word.contains("cargo test"))
    },
    evidence: |start, spec| 2 * u8::from(spec.read(start, "Cargo.toml").is_some()),
    set_up: |start, view, spec| {
        let cargo = Cargo::new(start, view, spec)?;
        Ok(if cargo.spec.runs("nextest") { any::nextest(cargo.spec, cargo.build_dirs) } else { Box::new(cargo) })
    },
};

struct Cargo {
    spec: Spec,
    /// The workspace root, which the compiler's paths are relative to. It is itself relative to the repository root, if
    /// it is inside the repository.
    workspace: PathBuf,
    build_dirs: Vec<PathBuf>,
    /// The environment variable that names the program with which Cargo runs test binaries.
    runner_variable: String,
    /// The project's own `runner` setting: the program, with its options, that starts each test binary.
    own_runner: Vec<String>,
    left_out: Vec<String>,
    /// Maps the main source file of each target, which is its test binary's name, to the option that builds only that target.
    targets: HashMap<String, String>,
}

impl Cargo {
    fn new(start: &State, view: &mut View<'_>, mut spec: Spec) -> Result<Self> {
        let is_detected = spec.argv.is_empty();
        if is_detected {
            spec.argv = vec!["cargo".into(), "test".into()];
        }
        let root = &view.root().to_owned();
        let dir = root.join(&spec.dir);
        let option = |name: &str| {
            let joined = spec.argv.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
            joined.or(spec.argv.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str())).map(str::to_owned)
        };
        let named = spec.argv.iter().take_while(|word| word.ends_with("cargo") || word.starts_with('+'));
        let mut cargo: Vec<&str> = named.map(String::as_str).collect();
        if cargo.is_empty() {
            cargo.push("cargo");
        }
        let mut run_cargo = |args: &[&str]| {
            spec.command_output(view, &[&cargo[..], args].concat())
                .map_err(|error| error.blame_missing_toolchain("Rust", "cargo"))
        };
        let host = run_cargo(&["-vV"])?.lines().find_map(|line| line.strip_prefix("host: ").map(str::to_owned));
        let triple = option("--target").or(host).unwrap_or_default();
        let runner_variable = format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace(['-', '.'], "_"));
        let own_runner = workspace::own_runner(start, &spec, &triple, &runner_variable);
        let manifest = option("--manifest-path").map(|path| format!("--manifest-path={path}"));
        let args: Vec<_> = ["metadata", "--no-deps", "--offline", "--format-version=1"]
            .into_iter()
            .chain(manifest.as_deref())
            .collect();
        let metadata: Option<Metadata> = run_cargo(&args)?.lines().find_map(|line| serde_json::from_str(line).ok());
        let resolved = |path: &Utf8PathBuf| path.canonicalize().unwrap_or(path.into());
        let workspace = metadata.as_ref().map_or(dir.clone(), |metadata| resolved(&metadata.workspace_root));
        let named = [
            option("--target-dir").map(|path| dir.join(path)),
            metadata.as_ref().map(|metadata| resolved(&metadata.target_directory)),
            metadata.as_ref().and_then(|metadata| metadata.build_directory.as_ref()).map(resolved),
        ];
        let mut build_dirs: Vec<_> = named.into_iter().flatten().collect();
        // The sandbox can make a folder only inside the repository.
        if build_dirs.iter().any(|dir| !dir.starts_with(root) && !dir.exists()) {
            build_dirs.push(root.join("target"));
            spec.env.extend(
                ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"]
                    .map(|name| (name.into(), format!("{}/target", root.display()))),
            );
        }
        let packages = metadata.iter().flat_map(|metadata| &metadata.packages);
        let target =
            |target: &Target| Some((inside(target.src_path.as_ref(), root, &workspace)?.into(), option_for(target)));
        let targets = packages.flat_map(|package| &package.targets).filter_map(target).collect();
        let mut left_out = metadata.map(|metadata| workspace::left_out(&metadata, &spec.argv)).unwrap_or_default();
        if is_detected && !left_out.is_empty() && (spec.whole_workspace || dir == workspace) {
            spec.argv.push("--workspace".into());
            left_out.clear();
        }
        let workspace = workspace.strip_prefix(root).unwrap_or(&workspace).to_owned();
        Ok(Self { spec, workspace, build_dirs, runner_variable, own_runner, left_out, targets })
    }

    fn command(&self, view: &View<'_>) -> Command {
        // Disable a compiler cache, since its server is outside the sandbox.
        let cached = self.spec.var("RUSTC_WRAPPER").is_none_or(|wrapper| wrapper.contains("cache"));
        let command = self.spec.command(view).env("CARGO_NET_OFFLINE", "true").env("CARGO_TERM_COLOR", "never");
        if cached { command.env("RUSTC_WRAPPER", "") } else { command }
    }

    /// Returns the options that limit the build to the targets of `tests`. Empty if everything is needed, or if the
    /// targets are unknown.
    fn narrowing(&self, tests: &[TestId]) -> BTreeSet<&str> {
        let chooses = ["--lib", "--bin", "--test", "--example", "--bench", "--doc", "--all-targets"];
        let chosen = self
            .spec
            .argv
            .iter()
            .take_while(|word| *word != "--")
            .any(|word| chooses.iter().any(|option| word.starts_with(option)));
        if chosen || !self.spec.runs("cargo") {
            return BTreeSet::new();
        }
        let option = |test: &TestId| match libtest::example_filter(test) {
            Some(_) => Some(DOC),
            None => self.targets.get(test.scope()).map(String::as_str),
        };
        tests.iter().map(option).collect::<Option<_>>().unwrap_or_default()
    }

    fn build(&self, view: &mut View<'_>, tests: &[TestId], cancel: &Cancel) -> Result<CargoBuild> {
        let mut options = self.narrowing(tests);
        // Cargo takes `--doc` only by itself.
        let has_examples_too = options.len() > 1 && options.remove(DOC);
        match self.build_targets(view, options, cancel)? {
            CargoBuild::Ready(binaries) if has_examples_too => match self.build_targets(view, [DOC].into(), cancel)? {
                CargoBuild::Ready(examples) => Ok(CargoBuild::Ready([binaries, examples].concat())),
                failed => Ok(failed),
            },
            build => Ok(build),
        }
    }

    fn build_targets(&self, view: &mut View<'_>, options: BTreeSet<&str>, cancel: &Cancel) -> Result<CargoBuild> {
        let mut command = self
            .command(view)
            .env(&self.runner_variable, view.channel_dir().join("record"))
            .env("RUSTDOC", view.channel_dir().join("record-rustdoc"))
            .env("SWITCHBACK_RUSTDOC", self.spec.var("RUSTDOC").unwrap_or("rustdoc".into()))
            .env("SWITCHBACK_RECORD", view.channel_dir().join(View::CHANNEL));
        let subcommand =
            self.spec.argv.iter().position(|word| word == "test" || word == "t").filter(|_| self.spec.runs("cargo"));
        if let Some(at) = subcommand.filter(|_| !self.spec.argv.iter().any(|word| word.starts_with("--message-format")))
        {
            command.argv.splice(at + 1..at + 1, options.into_iter().chain(["--message-format=json"]).map(Into::into));
        }
        let root = view.root().to_owned();
        let mut records = Vec::new();
        let output = view.start(&command, cancel)?.wait(Duration::from_secs(3600), &mut |line| records.push(line))?;
        let mut build = CargoBuild::read(&output, &records, &root, &self.workspace);
        if let CargoBuild::Ready(binaries) = &mut build {
            for binary in binaries.iter_mut().filter(|binary| binary.harness != Harness::Rustdoc) {
                let mut words: Vec<OsString> = self.own_runner.iter().map(Into::into).collect();
                if let Some(program) = words.first_mut().filter(|word| word.as_encoded_bytes().contains(&b'/')) {
                    *program = root.join(&*program).into();
                }
                binary.command.argv.splice(..0, words);
            }
        }
        Ok(build)
    }

    /// `focus` has the names of the only test functions to run.
    fn test(
        &self,
        view: &mut View<'_>,
        build: &CargoBuild,
        plan: &TestPlan,
        focus: Option<&BTreeSet<String>>,
        cancel: &Cancel,
    ) -> Result<Report> {
        let mut report = Report::default();
        match build {
            CargoBuild::Trouble(error) => report.trouble = Some(error.clone()),
            CargoBuild::Failed(failure) => {
                report.record(PseudoTest::Build.id(), TestResult::group(TestStatus::Failed(failure.clone())))
            }
            CargoBuild::Ready(binaries) => {
                report.record(PseudoTest::Build.id(), TestResult::group(TestStatus::Passed));
                let all = plan.tests.as_ref().is_some_and(|tests| tests.contains(&PseudoTest::Build.id()));
                let plan = &TestPlan { tests: plan.tests.clone().filter(|_| !all), ..plan.clone() };
                let mut is_as_typed = plan.as_typed && plan.is_whole() && self.spec.argv[0].ends_with("cargo");
                for binary in binaries {
                    if !plan.is_over(&report) && !cancel.is_cancelled() {
                        is_as_typed &= libtest::run(view, binary, &self.workspace, plan, focus, &mut report, cancel)?;
                    }
                }
                report.command_succeeded = is_as_typed && !cancel.is_cancelled() && report.failures().next().is_none();
            }
        }
        Ok(report)
    }
}

/// Empty if everything has to be built, as for a file, whose target is not known.
fn tests_to_build(focus: &Focus) -> &[TestId] {
    if focus.files.is_empty() { &focus.tests } else { &[] }
}

impl Runner for Cargo {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn configure_sandbox(&self, settings: &mut SandboxSettings) {
        settings.helpers.extend(["record", "record-rustdoc"].map(|name| (name, include_str!("record.sh"))));
        settings.build_dirs.extend(self.build_dirs.iter().cloned());
    }

    fn compiles(&self) -> bool {
        true
    }

    fn warm(&self, view: &mut View<'_>, focus: &Focus, cancel: &Cancel) -> Result<bool> {
        let tests = tests_to_build(focus);
        let mut build = self.build(view, tests, cancel)?;
        // The command may select no package that has such a target.
        if matches!(build, CargoBuild::Trouble(_)) && !tests.is_empty() {
            build = self.build(view, &[], cancel)?;
        }
        Ok(match build {
            CargoBuild::Ready(binaries) if !binaries.is_empty() => true,
            CargoBuild::Failed(_) => true,
            _ => self.spec.runs("cargo"),
        })
    }

    /// The unit tests of the libraries and programs around the changed files.
    fn first_to_build(&self, changed: &[&RepoPath]) -> Option<Focus> {
        let is_around = |main: &&String| changed.iter().any(|path| path.is_in(RepoPath::new(main).folder()));
        let own = self.targets.iter().filter(|(_, option)| *option == "--lib" || option.starts_with("--bin"));
        Some(Focus {
            tests: own.map(|(main, _)| main).filter(is_around).map(TestId::from).collect(),
            ..Focus::default()
        })
    }

    fn build_scope(&self, focus: &Focus) -> BuildScope {
        let options = self.narrowing(tests_to_build(focus));
        if options.is_empty() {
            BuildScope::All
        } else {
            BuildScope::Only(options.into_iter().map(String::from).collect())
        }
    }

    fn is_output(&self, path: &Path) -> bool {
        self.build_dirs.iter().any(|dir| path.starts_with(dir)) || path.ends_with("Cargo.lock")
    }

    fn run(&self, view: &mut View<'_>, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        let build = self.build(view, plan.tests.as_deref().unwrap_or_default(), cancel)?;
        self.test(view, &build, plan, plan.focus.functions(state).as_ref(), cancel)
    }

    fn can_select_files(&self) -> bool {
        true
    }

    fn traced_language(&self) -> Option<&'static Language> {
        self.directly_recorded_language()
    }

    fn can_run_variants(&self) -> bool {
        true
    }

    fn run_variants(
        &self,
        view: &mut View<'_>,
        _state: &State,
        plan: &TestPlan,
        count: usize,
        cancel: &Cancel,
    ) -> Result<Vec<Report>> {
        let build = self.build(view, plan.tests.as_deref().unwrap_or_default(), cancel)?;
        let CargoBuild::Ready(binaries) = &build else { return Ok(vec![self.test(view, &build, plan, None, cancel)?]) };
        let picked = |pick: usize| {
            let with_pick = |binary: &Binary| Binary {
                command: binary.command.clone().env(VARIANT_VARIABLE, pick.to_string()),
                ..binary.clone()
            };
            self.test(view, &CargoBuild::Ready(binaries.iter().map(with_pick).collect()), plan, None, cancel)
        };
        (0..count).map(picked).collect()
    }

    fn plain(&self, view: &mut View<'_>, _excused: &[TestId]) -> Result<Vec<Command>> {
        Ok(vec![self.command(view)])
    }

    fn left_out(&self) -> Vec<String> {
        self.left_out.clone()
    }

    fn directly_recorded_language(&self) -> Option<&'static Language> {
        Language::of(RepoPath::new("lib.rs"))
    }
}
