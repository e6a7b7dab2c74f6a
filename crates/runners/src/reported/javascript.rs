//! Runs JavaScript tests: `node --test` and Mocha through switchback's own reporters, and Jest and Vitest through the
//! JSON report that both write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use switchback_events::{FailureKind, Frame, RepoPath, TestId};
use switchback_sandbox::{Command, View};
use switchback_state::State;

use super::servers::Server;
use super::{CommandRun, ReportFormat, Reported, any, bun, insert_after, seconds};
use crate::error::Result;
use crate::ignored::is_javascript;
use crate::runner::RunnerKind;
use crate::settings::{SettingsFiles, all_settings, has_any, lines};
use crate::{Mode, Spec, TestResult, TestStatus};

const MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun"];
const OPERATORS: [char; 3] = ['&', ';', '|'];
/// These keep the tools from waiting for a network, and from replaying the output of tests in place of running them.
const VARIABLES: &[(&str, &str)] = &[
    ("npm_config_offline", "true"),
    ("npm_config_update_notifier", "false"),
    ("TURBO_TELEMETRY_DISABLED", "1"),
    ("TURBO_FORCE", "true"),
    ("NX_SKIP_NX_CACHE", "true"),
];

pub(crate) const KIND: RunnerKind = RunnerKind {
    markers: &["package.json"],
    strong_markers: &[],
    covers_subfolders: |start, spec| !is_workspace(start, spec) || runs_members(start, spec),
    settings: SettingsFiles {
        names: &["package.json", ".npmrc", ".mocharc*", "bunfig.toml", "jest.*", "vitest.*", "vite.config.*"],
        beside_marker: None,
        read: settings,
    },
    report_patterns: &[],
    named_in: |spec| {
        ["node", "npx", "bunx", "jest", "vitest", "mocha"].iter().chain(MANAGERS).any(|program| spec.runs(program))
    },
    evidence: |start, spec| u8::from(spec.argv.is_empty() && default_command(start, spec).is_some()),
    set_up: |start, _, mut spec| {
        if spec.argv.is_empty() {
            spec.argv = default_command(start, &spec).unwrap_or_default().split(' ').map(String::from).collect();
        }
        let line = command_line(start, &spec);
        // Options that are added to a script go to its last command.
        let last = line.rsplit(OPERATORS).next().unwrap_or_default();
        let names = |text: &str, tool: &str| text.split([' ', '/']).any(|word| word.split('.').next() == Some(tool));
        let format = match () {
            () if names(last, "vitest") => &VITEST,
            () if names(last, "jest") => &JEST,
            () if names(&line, "--test") && !line.contains("--test-reporter") => &NODE,
            () if is_bun_test(last) => &bun::BUN,
            () if names(last, "mocha") => &MOCHA,
            () => &INDIRECT_SCRIPT,
        };
        for (name, value) in VARIABLES {
            spec.env.entry(name.to_string()).or_insert(value.to_string());
        }
        Ok(Reported::boxed(spec, format, Vec::new()))
    },
};

/// The name of the package's script that the command may run.
fn script_name(spec: &Spec) -> Option<&String> {
    let name = spec.argv.iter().skip(1).find(|word| !word.starts_with('-') && !word.starts_with("run"));
    name.filter(|_| MANAGERS.iter().any(|manager| spec.runs(manager)) && !is_bun_test(&spec.argv.join(" ")))
}

/// The text of the script that the command runs, or else the command itself. A pattern such as `'unit|e2e'` loses the
/// signs that would look like a shell's operators.
fn command_line(start: &State, spec: &Spec) -> String {
    static QUOTED_WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"'[^'\s]*'|"[^"\s]*""#).expect("a valid pattern"));
    let plain = |word: &str| if word.contains(' ') { word.to_owned() } else { word.replace(OPERATORS, "_") };
    match script_name(spec).and_then(|name| script(start, spec, name)) {
        Some(line) => QUOTED_WORD.replace_all(&line, |word: &Captures<'_>| plain(&word[0])).into_owned(),
        None => Vec::from_iter(spec.argv.iter().map(|word| plain(word))).join(" "),
    }
}

/// A server for a command that does nothing before it starts the runner. An earlier step may build what the tests load.
const fn server(prepare: fn(&mut Command, &Spec, &View<'_>)) -> Option<Server> {
    fn suits(base: &State, spec: &Spec) -> bool {
        let has_hook = script_name(spec).is_some_and(|name| script(base, spec, &format!("pre{name}")).is_some());
        !has_hook && !command_line(base, spec).contains(OPERATORS)
    }
    Some(Server { suits, takes: |_, path| is_javascript(path), prepare, read: read_node })
}

/// Whether a command line runs Bun's own runner, which `bun test` does even if the package has a script of that name.
fn is_bun_test(line: &str) -> bool {
    let mut words = line.split_whitespace().skip_while(|word| word.rsplit('/').next() != Some("bun"));
    words.nth(1) == Some("test")
}

fn is_workspace(start: &State, spec: &Spec) -> bool {
    !manifest(start, spec)["workspaces"].is_null() || spec.read(start, "pnpm-workspace.yaml").is_some()
}

/// Whether the root of a workspace has a way of its own to run its members' tests.
fn runs_members(start: &State, spec: &Spec) -> bool {
    let is_settings = |path: &RepoPath| {
        path.folder().as_std_path() == spec.dir
            && ["vitest.", "jest."].iter().any(|name| path.file_name().starts_with(name))
    };
    script(start, spec, "test").is_some_and(|line| !line.contains("no test specified"))
        || start.files().any(is_settings)
}

fn settings(name: &str, text: &str) -> Vec<String> {
    match name {
        "package.json" => {
            let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
            let entries = |table: &serde_json::Value, keys: &[&str]| -> Vec<_> {
                let wanted = table.as_object().into_iter().flatten().filter(|(key, _)| keys.contains(&key.as_str()));
                wanted.map(|(key, value)| format!("{key:?}: {value}")).collect()
            };
            [
                entries(&manifest["scripts"], &["test", "pretest", "posttest"]),
                entries(&manifest, &["jest", "vitest", "mocha"]),
            ]
            .concat()
        }
        ".npmrc" => lines(text, |_, line| has_any(line, &["script", "node-options"])),
        _ if name.starts_with("vite.") => {
            lines(text, |_, line| has_any(line, &["test", "alias", "include", "exclude", "setupfiles"]))
        }
        _ => all_settings(name, text),
    }
}

fn manifest(start: &State, spec: &Spec) -> serde_json::Value {
    let text = spec.read(start, "package.json").unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

fn script(start: &State, spec: &Spec, name: &str) -> Option<String> {
    manifest(start, spec)["scripts"][if name == "t" { "test" } else { name }].as_str().map(str::to_owned)
}

fn default_command(start: &State, spec: &Spec) -> Option<&'static str> {
    let uses = |tool: &str| !manifest(start, spec)["devDependencies"][tool].is_null();
    let is_test = |path: &RepoPath| {
        let (stem, extension) = path.rsplit_once('.').unwrap_or_default();
        let is_named = stem.ends_with("test") || path.is_in(spec.dir.join("test"));
        // Since version 24, Node runs TypeScript as it is.
        is_named && ["js", "mjs", "cjs", "ts", "mts", "cts"].contains(&extension) && path.is_in(&spec.dir)
    };
    let has_bun = ["bun.lock", "bun.lockb", "bunfig.toml"].iter().any(|name| start.has_file(spec.dir.join(name)))
        && which::which_in("bun", spec.var("PATH"), ".").is_ok();
    let has_tested_member = || {
        let members = start.files().filter(|path| path.file_name() == "package.json" && path.is_in(&spec.dir));
        let mut specs = members.map(|path| Spec { dir: path.folder().into(), ..Spec::default() });
        specs.any(|member| member.dir != spec.dir && script(start, &member, "test").is_some())
    };
    match script(start, spec, "test") {
        Some(line) if !line.contains("no test specified") => Some(if has_bun { "bun run test" } else { "npm test" }),
        _ if is_workspace(start, spec) && !runs_members(start, spec) && has_tested_member() => None,
        _ if uses("mocha") => Some("npx --no mocha"),
        _ if uses("vitest") => Some("npx --no vitest run"),
        _ if uses("jest") => Some("npx --no jest"),
        _ => start.files().any(is_test).then_some(if has_bun { "bun test" } else { "node --test" }),
    }
}

/// Returns commands that may run the same tests as `npm test`, without the linters, audits and coverage that its
/// scripts add. The ones most likely to be fast come first.
pub fn shortcuts(start: &State, spec: &Spec) -> Vec<Vec<String>> {
    let Some(line) = script(start, spec, "test").filter(|_| spec.argv == ["npm", "test"]) else { return Vec::new() };
    let has_hooks = ["pretest", "posttest"].iter().any(|hook| script(start, spec, hook).is_some());
    let is_installed = |tool: &str| {
        !tool.contains('/') && start.base().project.root.join(&spec.dir).join("node_modules/.bin").join(tool).is_file()
    };
    let is_behind = |tool: &str| is_installed(tool) && (!line.contains(tool) || line.contains("&&"));
    let called = line.split("&&").filter_map(|part| script(start, spec, part.trim().strip_prefix("npm run ")?));
    let measured = called.chain([line.clone()]).find_map(|line| {
        let words = line
            .split("&&")
            .filter_map(shlex::split)
            .find(|words| words.first().is_some_and(|program| program == "nyc" || program == "c8"))?;
        let runner = words.iter().skip(1).skip_while(|word| !is_installed(word) && *word != "node").map(String::as_str);
        Some(Vec::from_iter(["npx", "--no", "--"].into_iter().chain(runner).map(String::from)))
            .filter(|argv| argv.len() > 3)
    });
    let all = [
        (is_behind("vitest"), "npx --no vitest run"),
        (is_behind("jest"), "npx --no jest"),
        (has_hooks, "npm test --ignore-scripts"),
    ];
    let plain =
        all.iter().filter(|(applies, _)| *applies).map(|(_, command)| command.split(' ').map(String::from).collect());
    measured.into_iter().chain(plain).collect()
}

pub(super) static NODE: ReportFormat = ReportFormat {
    failure_in: failure_on_channel,
    can_select_files: node_takes_files,
    traced_file: "a.js",
    server: server(|command, spec, view| load(command, spec, view, "--require", "node-server.cjs")),
    ..ReportFormat::new(prepare_node, read_node)
};

fn node_takes_files(spec: &Spec) -> bool {
    spec.argv.last().is_some_and(|word| word == "--test")
}

fn prepare_node(command: &mut Command, job: &mut CommandRun<'_, '_>) -> Result<()> {
    load(command, job.spec, job.view, "--test-reporter", "reporter.mjs");
    if node_takes_files(job.spec) {
        command.argv.extend(chosen_files(job).into_iter().map(Into::into));
    }
    Ok(())
}

fn read_node(job: &mut CommandRun<'_, '_>) -> Result<()> {
    let tests = std::mem::take(&mut job.lines).into_iter().filter_map(|line| serde_json::from_str(&line).ok());
    for test in tests {
        record(job, test);
    }
    Ok(())
}

const JEST_OPTIONS: &[&str] = &["--json", "--testLocationInResults", "--watchAll=false"];
const VITEST_OPTIONS: &[&str] = &["--reporter=json", "--reporter=verbose", "--includeTaskLocation"];

/// The file of a failed test that a reporter of switchback's has sent.
fn failure_on_channel(line: &str, _state: &State, _spec: &Spec, root: &Path) -> Option<TestId> {
    let test = serde_json::from_str::<ReportedTest>(line).ok().filter(|test| test.status == "failed")?;
    Some(Path::new(test.file.trim_start_matches("file://")).strip_prefix(root).ok()?.to_str()?.into())
}

/// The file on a line of output that starts with a runner's `mark` for a failure. A project's name may come before it.
fn failure_in_output(mark: &str, line: &str, state: &State, spec: &Spec) -> Option<TestId> {
    let paths = line
        .trim_start()
        .strip_prefix(mark)?
        .split([' ', ':'])
        .map(|word| spec.dir.join(word.trim_start_matches("./")));
    Some(paths.take(4).find(|path| state.has_file(path))?.to_str()?.into())
}

static JEST: ReportFormat = ReportFormat {
    failure_in: |line, state, spec, _| failure_in_output("FAIL", line, state, spec),
    can_select_files: |_| true,
    traced_file: "a.js",
    focus_adds_no_tests: |_| true,
    server: server(prepare_jest_server),
    ..ReportFormat::new(prepare_jest, read_json)
};

fn prepare_jest_server(command: &mut Command, spec: &Spec, view: &View<'_>) {
    let runner = format!("--runner={}", view.channel_dir().join("jest-server.cjs").display());
    add_options(command, spec, &[&runner, "--testLocationInResults", "--watchAll=false", "--coverage=false"]);
}

fn prepare_jest(command: &mut Command, job: &mut CommandRun<'_, '_>) -> Result<()> {
    ask_for_json(command, job, JEST_OPTIONS, ("--filter", "jest-filter.cjs"))?;
    // A part of the suite would miss a threshold.
    if !job.plan.is_whole() || job.plan.mode == Mode::Trace {
        command.argv.push("--coverage=false".into());
    }
    if job.plan.reorder && jest_can_shuffle(job) {
        command.argv.extend(["--randomize".into(), format!("--seed={}", job.plan.seed).into()]);
    }
    Ok(())
}

/// Whether the installed Jest can shuffle tests, which it can since version 29.5. Jest rejects an option that it does
/// not know.
fn jest_can_shuffle(job: &CommandRun<'_, '_>) -> bool {
    let root = &job.state.base().project.root;
    let installed = |dir: &Path| std::fs::read(root.join(dir).join("node_modules/jest/package.json")).ok();
    let manifest = job.spec.dir.ancestors().find_map(installed).unwrap_or_default();
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let parts = manifest["version"].as_str().unwrap_or_default().split('.');
    let version: Vec<u32> = parts.map_while(|part| part.parse().ok()).collect();
    version >= vec![29, 5]
}

pub(super) static VITEST: ReportFormat = ReportFormat {
    failure_in: |line, state, spec, _| failure_in_output("×", line, state, spec),
    can_reorder: true,
    can_select_files: |_| true,
    traced_file: "a.js",
    focus_adds_no_tests: |_| true,
    server: server(prepare_vitest_server),
    ..ReportFormat::new(prepare_vitest, read_json)
};

fn prepare_vitest_server(command: &mut Command, spec: &Spec, view: &View<'_>) {
    let reporter = format!("--reporter={}", view.channel_dir().join("vitest-server.mjs").display());
    add_options(command, spec, &[&reporter, "--includeTaskLocation", "--watch=false"]);
}

fn prepare_vitest(command: &mut Command, job: &mut CommandRun<'_, '_>) -> Result<()> {
    ask_for_json(command, job, VITEST_OPTIONS, ("--reporter", "vitest-filter.mjs"))?;
    if job.plan.reorder {
        command.argv.extend(["--sequence.shuffle.tests".into(), format!("--sequence.seed={}", job.plan.seed).into()]);
    }
    Ok(())
}

static MOCHA: ReportFormat = ReportFormat {
    failure_in: failure_on_channel,
    can_select_files: |_| true,
    ..ReportFormat::new(prepare_hook, read_hooked)
};

/// The format for a script that may start Jest, Vitest or Mocha indirectly. If it does not, it is read like any other command.
static INDIRECT_SCRIPT: ReportFormat = ReportFormat::new(prepare_hook, read_hooked);

fn prepare_hook(command: &mut Command, job: &mut CommandRun<'_, '_>) -> Result<()> {
    let folder = job.view.root().join(&job.spec.dir);
    let whole = |file: &String| folder.join(file).components().collect::<PathBuf>().display().to_string();
    let files = Vec::from_iter(filters(job).iter().map(whole).filter(|word| is_plain(word)));
    let options = serde_json::json!({ "jest": JEST_OPTIONS, "vitest": VITEST_OPTIONS });
    let orders = serde_json::json!({ "report": job.scratch.to_string_lossy(), "options": options, "files": files });
    command.env.push(("SWITCHBACK_HOOK".into(), Some(orders.to_string().into())));
    // pnpm would stop at the first package that has a red test.
    command.env.push(("npm_config_bail".into(), Some("false".into())));
    load(command, job.spec, job.view, "--require", "hook.cjs");
    (any::ANY.prepare)(command, job)
}

fn read_hooked(job: &mut CommandRun<'_, '_>) -> Result<()> {
    read_node(job)?;
    read_json(job)?;
    (any::ANY.read)(job)
}

/// Makes every Node process load one of switchback's helpers, through `NODE_OPTIONS`.
fn load(command: &mut Command, spec: &Spec, view: &View<'_>, option: &str, helper: &str) {
    let theirs = spec.var("NODE_OPTIONS").unwrap_or_default();
    let helper = view.channel_dir().join(helper);
    command.env.push(("NODE_OPTIONS".into(), Some(format!("{theirs} {option}={helper:?}").trim().into())));
}

pub(super) fn chosen_files(job: &CommandRun<'_, '_>) -> BTreeSet<String> {
    let files: Vec<_> = match job.chosen() {
        Some(tests) => tests.into_iter().map(|(file, _)| file).collect(),
        None => job.plan.focus.files.iter().map(|path| path.as_str()).collect(),
    };
    let present = files.into_iter().filter(|file| job.state.mode(file).is_some());
    present
        .filter_map(|file| Some(format!("./{}", Path::new(file).strip_prefix(&job.spec.dir).ok()?.display())))
        .collect()
}

/// `filter` is an option and the helper that it takes, for a command that may select files of its own. The runner would add
/// any that are named to those.
fn ask_for_json(
    command: &mut Command,
    job: &mut CommandRun<'_, '_>,
    options: &[&str],
    filter: (&str, &str),
) -> Result<()> {
    add_options(command, job.spec, options);
    command.argv.push(format!("--outputFile={}", job.scratch.display()).into());
    let line = command_line(job.state, job.spec);
    let arguments =
        line.split_whitespace().rev().take_while(|word| !word.ends_with("jest") && !word.ends_with("vitest"));
    let passed_on = job.spec.argv.iter().map(String::as_str).skip_while(|word| *word != "--");
    let files = chosen_files(job);
    if arguments.chain(passed_on).all(|word| word.starts_with('-') || word == "run") {
        command.argv.extend(filters(job).into_iter().map(Into::into));
    } else if !files.is_empty() {
        let folder = job.view.root().join(&job.spec.dir);
        let paths: Vec<PathBuf> = files.iter().map(|file| folder.join(file).components().collect()).collect();
        command.env.push(("SWITCHBACK_FILES".into(), serde_json::to_string(&paths).ok().map(Into::into)));
        let (option, helper) = filter;
        let filter = format!("{option}={}", job.view.channel_dir().join(helper).display());
        command.argv.extend([filter.into(), "--passWithNoTests".into()]);
    }
    Ok(())
}

fn add_options(command: &mut Command, spec: &Spec, options: &[&str]) {
    if spec.runs("npm") && !spec.argv.iter().any(|word| word == "--") {
        command.argv.push("--".into());
    }
    // Without `--`, npx would treat the options as its own.
    insert_after(command, "--no", spec.argv.iter().all(|word| word != "--").then(|| "--".to_owned()));
    command.argv.extend(options.iter().map(Into::into));
}

/// Returns the files of the selected tests, or none at all if Jest would read one of them as a pattern.
fn filters(job: &CommandRun<'_, '_>) -> BTreeSet<String> {
    Some(chosen_files(job)).filter(|files| files.iter().all(|path| is_plain(path))).unwrap_or_default()
}

fn is_plain(path: &str) -> bool {
    !path.contains(['(', '[', '+', '$', '{'])
}

/// One test's result, in the form that `reporter.mjs` sends.
#[derive(Default, Deserialize)]
pub(super) struct ReportedTest {
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) titles: Vec<String>,
    pub(super) group: bool,
    pub(super) status: String,
    pub(super) message: String,
    /// The test's duration, in milliseconds.
    pub(super) duration: f64,
}

pub(super) fn record(job: &mut CommandRun<'_, '_>, test: ReportedTest) {
    let path = job.relative(&test.file);
    let status = match test.status.as_str() {
        "passed" => TestStatus::Passed,
        "failed" => {
            job.failed(if test.group { FailureKind::Unloadable } else { FailureKind::Failed }, &test.message, "")
        }
        _ => TestStatus::Skipped,
    };
    if !test.titles.is_empty() && !job.report.tests.contains_key(&path.as_str().into()) {
        job.report.record(path.as_str().into(), TestResult::group(TestStatus::Passed));
    }
    let id = TestId::from_parts([path.as_str()].into_iter().chain(test.titles.iter().map(String::as_str)));
    let place = Some(Frame { path, line: test.line });
    let took = seconds(test.duration / 1000.0);
    job.report.record(id, TestResult { group: test.group, place, took, ..TestResult::new(status) });
}

fn read_json(job: &mut CommandRun<'_, '_>) -> Result<()> {
    let text = job.script_output(r#"for file in "$1"*; do cat "$file"; printf '\0'; done"#, &[&job.scratch.clone()])?;
    for report in text.split('\0') {
        read_results(job, report);
    }
    Ok(())
}

/// Records the results in a JSON report from Jest or Vitest, which share the format.
pub(super) fn read_results(job: &mut CommandRun<'_, '_>, text: &str) {
    let report: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
    let words = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    for file in list(&report["testResults"]) {
        let name = words(&file["name"]);
        let mut tests = list(&file["assertionResults"]);
        // Tests of one title are numbered by their place in the file, in whatever order they ran.
        tests.sort_by_key(|test| test["location"]["line"].as_u64());
        if file["status"] == "failed" && tests.iter().all(|test| test["status"] != "failed") {
            let message = words(&file["message"]);
            record(
                job,
                ReportedTest {
                    file: name.clone(),
                    group: true,
                    status: "failed".into(),
                    message,
                    ..ReportedTest::default()
                },
            );
        }
        for test in tests {
            let titles = list(&test["ancestorTitles"])
                .iter()
                .chain([&test["title"]])
                .map(words)
                .filter(|title| !title.is_empty())
                .collect();
            let message = list(&test["failureMessages"]).iter().map(words).collect::<Vec<_>>().join("\n");
            let line = test["location"]["line"].as_u64().unwrap_or(0) as usize;
            let duration = test["duration"].as_f64().unwrap_or(0.0);
            record(
                job,
                ReportedTest {
                    file: name.clone(),
                    line,
                    titles,
                    group: false,
                    status: words(&test["status"]),
                    message,
                    duration,
                },
            );
        }
    }
}
