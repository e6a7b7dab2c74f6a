//! Runs `go test -json`. Test ids have the form `FOLDER::Name/subtest`, and each package is a group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use switchback_cancel::Cancel;
use switchback_events::{FailureKind, Frame, PseudoTest, RepoPath, RepoPathBuf, TestId};
use switchback_sandbox::{Command, Exit, Limit, View};
use switchback_state::State;

use super::{CommandRun, ReportFormat, Reported, seconds};
use crate::build_caches::BuildScope;
use crate::error::Result;
use crate::report::cut_short;
use crate::runner::RunnerKind;
use crate::settings::{SettingsFiles, has_any, lines};
use crate::{Focus, Mode, Report, Spec, TestResult, TestStatus, Until};

/// How much of each test's output is kept, in bytes.
const KEPT: usize = 16 << 10;
/// The maximum number of restarts after panics. Tests that have not started by then are missing from the report.
const MOST_RESTARTS: usize = 20;

pub(crate) const KIND: RunnerKind = RunnerKind {
    markers: &["go.mod", "go.work"],
    strong_markers: &[],
    covers_subfolders: |start, spec| spec.read(start, "go.work").is_some(),
    settings: SettingsFiles {
        names: &["go.mod", "go.work"],
        beside_marker: None,
        // The only setting that affects tests is the replacement of an assertion library.
        read: |_, text| lines(text, |_, line| line.contains("=>") && has_any(line, &["test", "assert", "cmp"])),
    },
    report_patterns: &[r"^(\\n|\x16)*(--- PASS: |PASS(\\n)?$)"],
    named_in: |spec| spec.runs("go") && spec.runs("test"),
    evidence: |start, spec| {
        u8::from(spec.argv.is_empty() && ["go.mod", "go.work"].iter().any(|name| spec.read(start, name).is_some()))
    },
    set_up: |start, view, mut spec: Spec| {
        if spec.argv.is_empty() {
            spec.argv = ["go".into(), "test".into()].into_iter().chain(packages(start, view, &spec)).collect();
        }
        let go = spec.argv.iter().find(|word| word.ends_with("go")).map_or("go", String::as_str);
        let cache = PathBuf::from(
            spec.command_output(view, &[go, "env", "GOCACHE"])
                .map_err(|error| error.blame_missing_toolchain("Go", "go"))?
                .lines()
                .next_back()
                .unwrap_or_default(),
        );
        // Create the cache folder, as Go itself would. Without it, no build could be cached.
        if cache.is_absolute() && spec.var("GOCACHE").is_none() {
            let _ = std::fs::create_dir_all(&cache);
        }
        spec.env.insert("GOPROXY".into(), "off".into());
        Ok(Reported::boxed(spec, &GO, vec![cache]))
    },
};

/// Returns patterns that match all packages. `./...` stops at a module's boundary, so in a workspace each module gets
/// its own pattern.
fn packages(start: &State, view: &mut View<'_>, spec: &Spec) -> Vec<String> {
    let is_workspace = spec.whole_workspace || spec.read(start, "go.work").is_some();
    let listing =
        is_workspace.then(|| spec.command_output(view, &["go", "list", "-m", "-f", "{{.Dir}}"]).ok()).flatten();
    let mut patterns = Vec::new();
    for module in listing.iter().flat_map(|listing| listing.lines()) {
        let Ok(module) = Path::new(module).strip_prefix(view.root()) else { continue };
        let way = match module.strip_prefix(&spec.dir) {
            Ok(below) => Path::new(".").join(below),
            Err(_) => spec.dir.iter().map(|_| "..").collect::<PathBuf>().join(module),
        };
        patterns.push(way.join("...").to_string_lossy().into_owned());
    }
    if patterns.is_empty() { vec!["./...".into()] } else { patterns }
}

static GO: ReportFormat = ReportFormat {
    prepare,
    read,
    failure_in,
    build_only: Some(build_only),
    build_scope,
    can_reorder: true,
    can_select_files: |spec| !spec.argv.iter().any(|word| word.starts_with("-run")),
    focus_adds_no_tests: |spec| spec.argv.iter().any(|word| word == "./..."),
    run_rest: run_hidden_tests,
    traced_file: "a.go",
    traces_in_one_process: false,
    server: None,
    run_variants: Some(run_variants),
};

/// The folders of the packages in focus.
fn build_scope(focus: &Focus) -> BuildScope {
    let of_tests = focus.tests.iter().map(|id| id.driven_file().map_or(id.scope(), |path| path.folder().as_str()));
    let of_files = focus.files.iter().map(|path| path.folder().as_str());
    let name = |folder: &str| if folder.is_empty() { ".".into() } else { folder.into() };
    if focus.is_whole() { BuildScope::All } else { BuildScope::Only(of_tests.chain(of_files).map(name).collect()) }
}

fn build_only(command: &mut Command, scope: &BuildScope, root: &Path) -> bool {
    if let BuildScope::Only(folders) = scope {
        choose_packages(command, folders.iter().map(|folder| root.join(folder)).collect());
    }
    // Go does not cache a test binary, so the linker is only asked for its version.
    add_options(command, ["-exec=true", "-ldflags=-V", "-vet=off"].map(String::from))
}

/// Builds the tests once, and has `go-exec` start their binary for each variant.
fn run_variants(job: &mut CommandRun<'_, '_>, count: usize, cancel: &Cancel) -> Result<Vec<Report>> {
    const END: &str = "switchback: the variant has ended";
    let tests = job.plan.tests.as_deref().unwrap_or_default();
    let timeout = job.plan.timeouts.for_tests(tests).plus(job.plan.timeouts.for_set_up()).cpu;
    let mut command = job.spec.command(job.view).env("SWITCHBACK_VARIANTS", count.to_string());
    command = command.env("SWITCHBACK_TIMEOUT", format!("{}ms", timeout.as_millis()));
    // With `-e`, the compiler lists every error, and so every variant that has one.
    add_options(&mut command, [exec_option(job), "-gcflags=-e".into()]);
    prepare(&mut command, job)?;
    let mut lines = Vec::new();
    let time = Duration::from_secs(600) + timeout * count as u32;
    let output = job.view.start(&command, cancel)?.wait(time, &mut |line| lines.push(line))?;
    job.output = output.text;
    job.exit = output.exit;

    let mut events = vec![Vec::new(); count + 1];
    let mut ended = HashMap::<_, usize>::new();
    let mut compiler_output = String::new();
    for line in lines {
        let event = parse(line);
        let variant = ended.entry(event.package.clone()).or_default();
        if event.output.contains(END) {
            *variant += 1;
        } else if event.action == "build-output" {
            compiler_output += &event.output;
        } else if let Some(events) = events.get_mut(*variant).filter(|_| !event.test.is_empty()) {
            events.push(event);
        }
    }
    if job.exit != Exit::Code(0) || ended.values().any(|ended| *ended != count) {
        let errors = compiler_output + &job.output;
        let TestStatus::Failed(failure) = job.failed(FailureKind::Unloadable, &errors, "") else {
            return Ok(Vec::new());
        };
        job.report.record(PseudoTest::Build.id(), TestResult::group(TestStatus::Failed(failure)));
        return Ok(vec![std::mem::take(&mut job.report)]);
    }
    let mut packages = HashMap::new();
    let mut reports = Vec::new();
    for events in events.into_iter().take(count) {
        let has_timed_out = events.iter().any(|event| event.output.contains("panic: test timed out"));
        job.exit = if has_timed_out { Exit::Limit(Limit::WallTime) } else { Exit::Code(0) };
        // The line that ends a variant has made the test that hung look as if it had failed.
        record(job, events.into_iter().filter(|event| !has_timed_out || event.action != "fail"), &mut packages);
        reports.push(std::mem::take(&mut job.report));
    }
    Ok(reports)
}

fn exec_option(job: &CommandRun<'_, '_>) -> String {
    format!("-exec='{}'", job.view.channel_dir().join("go-exec").display())
}

/// Puts `options` after `test`, and after its `-C DIR`, which has to stay first. Returns whether there is a `test`.
fn add_options(command: &mut Command, options: impl IntoIterator<Item = String>) -> bool {
    let Some(test) = command.argv.iter().position(|word| word == "test") else { return false };
    let at = match &command.argv[test + 1..] {
        [first, _folder, ..] if first == "-C" => test + 3,
        [first, ..] if first.as_encoded_bytes().starts_with(b"-C=") => test + 2,
        _ => test + 1,
    };
    command.argv.splice(at..at, options.into_iter().map(Into::into));
    true
}

/// Runs the tests that never started because a panic ended their package's test binary. It repeats the command,
/// skipping the tests that crashed, until no new test crashes.
fn run_hidden_tests(job: &mut CommandRun<'_, '_>, command: &Command, cancel: &Cancel) -> Result<()> {
    let mut crashed: BTreeSet<String> = BTreeSet::new();
    let mut latest = job.report.clone();
    for _ in 0..MOST_RESTARTS {
        let known = crashed.len();
        crashed.extend(crashes(&latest));
        if crashed.len() == known || job.plan.is_over(&job.report) || cancel.is_cancelled() {
            break;
        }
        let exact = |name: &String| {
            let parts: Vec<_> = name.split('/').map(|part| format!("^{}$", regex::escape(part))).collect();
            parts.join("/")
        };
        let patterns: Vec<_> = crashed.iter().map(exact).collect();
        let mut command = command.clone();
        add_options(&mut command, [format!("-skip={}", patterns.join("|"))]);
        let mut whole = std::mem::take(&mut job.report);
        job.follow(&command, cancel)?;
        if job.exit != Exit::Cancelled {
            read(job)?;
        }
        latest = std::mem::take(&mut job.report);
        for (id, result) in latest.tests.iter().filter(|(_, result)| !result.group) {
            if !whole.tests.contains_key(id) {
                whole.record(id.clone(), result.clone());
            }
        }
        job.report = whole;
    }
    Ok(())
}

/// Returns the names of the innermost tests that crashed their process.
fn crashes(report: &Report) -> Vec<String> {
    let has_red_subtest = |id: &TestId| report.failures().any(|(other, _)| other.is_subtest_of(id));
    let mut names = Vec::new();
    for (id, failure) in report.failures() {
        let has_panicked = failure.message.lines().any(|line| line.starts_with("panic: "));
        if !has_panicked && failure.kind != FailureKind::Crashed {
            continue;
        }
        // Go prints a subtest's panic as its parent's.
        let is_within = |other: &&TestId| *other == id || other.is_subtest_of(id);
        let innermost = report.failures().map(|(other, _)| other).filter(is_within).filter(|id| !has_red_subtest(id));
        names.extend(innermost.filter_map(|id| Some(id.split_scope()?.1.to_owned())));
    }
    names
}

fn prepare(command: &mut Command, job: &mut CommandRun<'_, '_>) -> Result<()> {
    let mut options = vec!["-json".to_owned(), "-count=1".into()];
    // Vetting takes as long as compiling, and the whole run does it.
    if !job.plan.is_whole() || job.plan.mode == Mode::Trace {
        options.push("-vet=off".into());
    }
    if job.plan.until == Until::FirstFailure {
        options.push("-failfast".into());
    }
    let chosen = job.chosen();
    if let Some(path) = job.plan.driven_file() {
        // The driver starts before any test would.
        options.push("-run=^$".into());
        choose_packages(command, [job.view.root().join(path.folder())].into());
    } else if let Some(chosen) = &chosen {
        let names: BTreeSet<_> = chosen.iter().filter_map(|(_, name)| name.split('/').next()).collect();
        options.push(format!("-run=^({})$", Vec::from_iter(names).join("|")));
        let folders: BTreeSet<_> = chosen.iter().map(|(folder, _)| job.view.root().join(folder)).collect();
        // A package outside the repository's modules has its import path in the place of a folder.
        if chosen.iter().all(|(folder, _)| job.state.base().tree.join(folder).is_dir()) {
            choose_packages(command, folders);
        }
    } else if let Some(names) = job.plan.focus.functions(job.state) {
        options.push(format!("-run=^({})$", Vec::from_iter(names).join("|")));
        choose_packages(command, job.plan.focus.files.iter().map(|path| job.view.root().join(path.folder())).collect());
    } else if job.plan.mode == Mode::Trace {
        options.push(exec_option(job));
        command.env.push(("SWITCHBACK_ROOT".into(), Some(job.view.root().into())));
    }
    if job.plan.seed > 0 && (chosen.is_some() || job.plan.reorder) {
        options.push(format!("-shuffle={}", job.plan.seed));
    }
    add_options(command, options);
    let to_channel =
        ["sh".into(), "-c".into(), r#"exec "$@" >"$0""#.into(), job.view.channel_dir().join(View::CHANNEL).into()];
    command.argv.splice(..0, to_channel);
    Ok(())
}

/// Puts `folders` in the place of the command's patterns of folders, so that no other package is built.
fn choose_packages(command: &mut Command, folders: BTreeSet<PathBuf>) {
    const TAKE_PATHS: &[&str] =
        &["-C", "-coverpkg", "-coverprofile", "-exec", "-modfile", "-o", "-outputdir", "-overlay"];
    let words: Vec<_> = command.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let Some(test) = words.iter().position(|word| word == "test") else { return };
    let end = words.iter().position(|word| word == "-args").unwrap_or(words.len());
    let is_pattern = |at: &usize| {
        let word = &words[*at];
        let is_folder = word == "." || word.starts_with("./") || word.starts_with("../") || word.ends_with("/...");
        is_folder && !word.starts_with('-') && !TAKE_PATHS.contains(&words[at - 1].as_str())
    };
    let patterns: Vec<_> = (test + 1..end).filter(is_pattern).collect();
    for at in patterns.iter().rev() {
        command.argv.remove(*at);
    }
    if let Some(first) = patterns.first() {
        command.argv.splice(*first..*first, folders.into_iter().map(Into::into));
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct GoEvent {
    action: String,
    package: String,
    /// The package that a compiler's message is about.
    import_path: String,
    failed_build: String,
    test: String,
    output: String,
    elapsed: f64,
}

/// The output and the final event of a test, or of a package if the test name is empty.
#[derive(Default)]
struct GoTestOutput {
    output: String,
    end: Option<GoEvent>,
}

pub(super) fn read(job: &mut CommandRun<'_, '_>) -> Result<()> {
    let lines = std::mem::take(&mut job.lines);
    record(job, lines.into_iter().map(parse), &mut HashMap::new());
    Ok(())
}

fn failure_in(line: &str, state: &State, _spec: &Spec, _root: &Path) -> Option<TestId> {
    let event = line.contains(r#""Action":"fail""#).then(|| parse(line.into()))?;
    (!event.test.is_empty()).then(|| test_id(&survey(state, &event.package).0, &event.test))
}

/// Without a name, it is the id of the package.
fn test_id(folder: &str, name: &str) -> TestId {
    let shown = if folder.is_empty() { "." } else { folder };
    if name.is_empty() { shown.into() } else { TestId::from_parts([shown, name]) }
}

fn parse(line: String) -> GoEvent {
    // Before Go 1.24, a build's failure is not JSON.
    serde_json::from_str(&line).unwrap_or(GoEvent {
        action: "build-output".into(),
        output: line + "\n",
        ..GoEvent::default()
    })
}

/// A package's folder, and the location of each of its tests by name.
type Package = (RepoPathBuf, HashMap<String, Frame>);

/// Records the results that `events` tell of. `places` keeps the packages that have been looked up.
fn record(job: &mut CommandRun<'_, '_>, events: impl Iterator<Item = GoEvent>, places: &mut HashMap<String, Package>) {
    let mut accounts = BTreeMap::<_, GoTestOutput>::new();
    let mut builds = HashMap::<_, String>::new();
    for event in events {
        if event.action.starts_with("build-") {
            *builds.entry(event.import_path).or_default() += &event.output;
            continue;
        }
        let account = accounts.entry((event.package.clone(), event.test.clone())).or_default();
        let is_framing = ["=== ", "--- "].iter().any(|mark| event.output.trim_start().starts_with(mark));
        match event.action.as_str() {
            "output" if account.output.len() < KEPT && !is_framing => account.output += &event.output,
            // A test's output can look like a result, so never overwrite a failure.
            "pass" | "fail" | "skip" if account.end.as_ref().is_none_or(|end| end.action != "fail") => {
                account.end = Some(event)
            }
            _ => {}
        }
    }
    let is_open = |account: &GoTestOutput| account.end.as_ref().is_none_or(|end| end.action == "fail");
    let troubled: BTreeSet<_> = accounts
        .iter()
        .filter(|((_, test), account)| !test.is_empty() && is_open(account))
        .map(|((package, _), _)| package)
        .collect();
    let has_passed = |account: &GoTestOutput| account.end.as_ref().is_some_and(|event| event.action == "pass");
    let packages = accounts.iter().filter(|((_, name), account)| name.is_empty() && has_passed(account));
    let passed_packages: BTreeSet<_> = packages.map(|((package, _), _)| package).collect();
    for ((package, name), account) in &accounts {
        let (folder, tests) = places.entry(package.clone()).or_insert_with(|| survey(job.state, package));
        let end = account.end.as_ref();
        let status = match (end.map(|event| event.action.as_str()), name.is_empty()) {
            (Some("skip"), _) => TestStatus::Skipped,
            (Some("pass"), _) => TestStatus::Passed,
            // A benchmark reports its end only if it fails.
            (None, false) if passed_packages.contains(package) && name.starts_with("Benchmark") => TestStatus::Passed,
            (_, true) if troubled.contains(package) => TestStatus::Passed,
            (_, true) => {
                let built = end.and_then(|end| builds.get(&end.failed_build)).cloned().unwrap_or_default();
                job.failed(FailureKind::Unloadable, &format!("{built}{}{}", job.output, account.output), "")
            }
            (None, false) if !matches!(job.exit, Exit::Code(_)) => {
                TestStatus::Failed(cut_short(job.exit, job.plan.timeouts.test, &account.output))
            }
            (None, false) => {
                job.failed(FailureKind::Crashed, &format!("the test's process ended\n{}", account.output), folder)
            }
            (Some(_), false) => job.failed(FailureKind::Failed, &account.output, folder),
        };
        let id = test_id(folder, name);
        let place = name.split('/').next().and_then(|part| tests.get(part)).cloned();
        let took = seconds(end.map_or(0.0, |end| end.elapsed));
        job.report.record(id, TestResult { group: name.is_empty(), place, took, ..TestResult::new(status) });
    }
}

fn survey(state: &State, package: &str) -> Package {
    let text = |path: &RepoPath| switchback_text::decode(&state.read(path).unwrap_or_default());
    let within = |manifest: &RepoPath| {
        let content = text(manifest);
        let module = content.lines().find_map(|line| line.strip_prefix("module"))?.split_whitespace().next()?;
        let inside = Path::new(package).strip_prefix(module.trim_matches('"')).ok()?;
        Some((module.len(), manifest.folder().join(inside.to_str()?)))
    };
    let manifests = state.files().filter(|path| path.file_name() == "go.mod");
    let folder = manifests.filter_map(within).max().map_or(package.into(), |(_, folder)| folder);
    let mut tests = HashMap::new();
    for path in state.files().filter(|path| path.ends_with("_test.go") && path.folder() == folder) {
        for (line, text) in (1..).zip(text(path).lines()) {
            let name = text.strip_prefix("func ").and_then(|rest| rest.split('(').next());
            tests.extend(name.map(|name| (name.to_owned(), Frame { path: path.to_owned(), line })));
        }
    }
    (folder, tests)
}
