use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::Reason;
use switchback_events::{RepoPath, TestId};
use switchback_languages::Language;
use switchback_sandbox::{Command, Exit, SandboxSettings, View};
use switchback_state::State;
use switchback_text as text;

use crate::build_caches::BuildScope;
use crate::error::Result;
use crate::reported::{any, go, javascript};
use crate::settings::SettingsFiles;
use crate::{BuildStep, Focus, Report, RunnerError, TestPlan, cargo, python};

/// One kind of test runner, set up for one project.
pub trait Runner: Send + Sync {
    fn spec(&self) -> &Spec;

    /// Adds what the runner needs in the sandbox.
    fn configure_sandbox(&self, settings: &mut SandboxSettings);

    /// Whether running the tests compiles code. If so, they must never reuse the user's own build output.
    fn compiles(&self) -> bool;

    /// Builds what the tests need, without running them. It may leave out what those in `focus` do not need. Returns whether
    /// the command turned out to be this runner's.
    fn warm(&self, view: &mut View<'_>, focus: &Focus, cancel: &Cancel) -> Result<bool>;

    /// The tests to build before a change to these files is judged, if the runner knows better than their names do. All other
    /// builds start from that one.
    fn first_to_build(&self, _changed: &[&RepoPath]) -> Option<Focus> {
        None
    }

    /// The packages or targets that `warm` builds for `focus`.
    fn build_scope(&self, _focus: &Focus) -> BuildScope {
        BuildScope::All
    }

    /// Whether a path that `warm` wrote is build output, and so may be kept.
    fn is_output(&self, path: &Path) -> bool;

    fn run(&self, view: &mut View<'_>, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report>;

    /// Returns the user's own commands, with no reporter added. If the runner supports it, the `excused` tests still
    /// run but their failures do not count.
    fn plain(&self, view: &mut View<'_>, excused: &[TestId]) -> Result<Vec<Command>>;

    /// Whether [`Runner::plain`] can excuse this test.
    fn can_excuse(&self, _test: &TestId) -> bool {
        false
    }

    /// Whether the runner supports [`TestPlan::focus`].
    fn can_select_files(&self) -> bool {
        false
    }

    /// Whether a focus on files can only take tests away. Some runners run a named file even if the command would not.
    fn focus_adds_no_tests(&self) -> bool {
        self.can_select_files()
    }

    /// Whether the runner supports [`TestPlan::reorder`].
    fn can_reorder(&self) -> bool {
        false
    }

    /// Whether a [`crate::Mode::Repeat`] of this plan may be quicker than a cold run.
    fn can_repeat(&self, _state: &State, _plan: &TestPlan) -> bool {
        false
    }

    /// The language of the code whose footprints a [`crate::Mode::Trace`] tells apart, test by test or file by file.
    fn traced_language(&self) -> Option<&'static Language> {
        None
    }

    /// Whether tests share a process even in a [`crate::Mode::Trace`], so that one may use what another has cached.
    fn traces_in_one_process(&self) -> bool {
        false
    }

    /// The members of the project's workspace whose tests the command does not run.
    fn left_out(&self) -> Vec<String> {
        Vec::new()
    }

    /// The language, if any, whose instrumented code reports directly to this runner. The runner then fills in each
    /// test's [`crate::TestResult::records`].
    fn directly_recorded_language(&self) -> Option<&'static Language> {
        None
    }

    /// Whether [`Runner::run_variants`] works.
    fn can_run_variants(&self) -> bool {
        false
    }

    /// Builds a state that has a [`switchback_languages::SwitchedBody`] once, and gives a report for each of its `count`
    /// variants. If the build fails, there is one report, which says why.
    fn run_variants(
        &self,
        _view: &mut View<'_>,
        _state: &State,
        _plan: &TestPlan,
        _count: usize,
        _cancel: &Cancel,
    ) -> Result<Vec<Report>> {
        Ok(Vec::new())
    }
}

/// A test command.
#[derive(Debug, Clone, Default)]
pub struct Spec {
    /// The name that distinguishes this suite from the others in a monorepo.
    pub name: String,
    /// The command and its arguments. If empty, the command is detected.
    pub argv: Vec<String>,
    /// The working directory, relative to the repository root.
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The steps that build the files that the tests load. If `None`, they are detected.
    pub build: Option<Vec<BuildStep>>,
    /// Whether a detected command should test all members of the workspace, even if `dir` is just one of them.
    pub whole_workspace: bool,
}

impl Spec {
    pub(crate) fn command(&self, view: &View<'_>) -> Command {
        let command = Command::new(&self.argv, view.root().join(&self.dir).components().as_path());
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    /// Runs a short command in the tests' directory and environment, and returns its output. Used to query the
    /// project's tools.
    pub(crate) fn command_output(&self, view: &mut View<'_>, argv: &[&str]) -> Result<String> {
        let command = Command { argv: argv.iter().map(Into::into).collect(), ..self.command(view) };
        let output = view.run(&command, Duration::from_secs(60), &Cancel::default())?;
        if output.exit != Exit::Code(0) {
            let source = Reason::new(text::cut(&output.text, 2000));
            return Err(RunnerError::ToolFailed { command: argv.join(" "), exit: output.exit, source });
        }
        Ok(output.text)
    }

    /// Reads a file in the command's folder, even if git ignores it.
    pub(crate) fn read(&self, state: &State, name: &str) -> Option<String> {
        let path = self.dir.join(name);
        let bytes =
            state.read(path.to_str()?).or_else(|| Some(std::fs::read(state.base().tree.join(&path)).ok()?.into()));
        bytes.map(|bytes| text::decode(&bytes))
    }

    /// Whether the files in the command's folder point to any runner.
    pub fn is_set_up(&self, state: &State) -> bool {
        KINDS.iter().any(|kind| (kind.evidence)(state, &Self { argv: Vec::new(), ..self.clone() }) > 0)
    }

    /// Returns the value of an environment variable, as the command would see it.
    pub fn var(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    /// Whether any word of the command is `program`, or a path to it.
    pub(crate) fn runs(&self, program: &str) -> bool {
        self.argv.iter().any(|word| word.rsplit('/').next() == Some(program))
    }
}

/// How a runner is found and set up.
pub(crate) struct RunnerKind {
    /// The exact names of the files that mark a project's root. Runners for the same language share them. If there are
    /// none, `init` finds the runner only in the top folder.
    pub(crate) markers: &'static [&'static str],
    /// The markers that take precedence over an ordinary marker in a nearer folder.
    pub(crate) strong_markers: &'static [&'static str],
    /// Whether the command in a folder also tests the projects of this kind below it.
    pub(crate) covers_subfolders: fn(&State, &Spec) -> bool,
    pub(crate) settings: SettingsFiles,
    /// Regular expressions that match text which looks like part of this runner's report.
    pub(crate) report_patterns: &'static [&'static str],
    /// Whether a command line names this runner.
    pub(crate) named_in: fn(&Spec) -> bool,
    /// Scores how strongly the project's files suggest this runner: 0 for not at all, and usually 1. The highest score
    /// wins, and a tie goes to the last in [`KINDS`]. It should be 0 if the user gave a command that this runner cannot
    /// read.
    pub(crate) evidence: fn(&State, &Spec) -> u8,
    pub(crate) set_up: SetUp,
}

type SetUp = fn(&State, &mut View<'_>, Spec) -> Result<Box<dyn Runner>>;

/// All runner kinds. If a command names two, or their evidence is equal, the later one wins.
pub(crate) const KINDS: &[RunnerKind] =
    &[javascript::KIND, any::JAVA, go::KIND, python::UNITTEST, python::PYTEST, cargo::KIND];

/// Returns regular expressions that match text which looks like part of any runner's report.
pub fn report_patterns() -> impl Iterator<Item = &'static str> {
    KINDS.iter().flat_map(|kind| kind.report_patterns).chain(any::REPORT_PATTERNS).copied()
}

/// Makes the file `name` in a view's temporary folder. Whatever is written afterwards is newer, though timestamps are coarse.
pub(crate) fn mark_time(view: &mut View<'_>, name: &str) -> Result<()> {
    script_output(view, r#"touch "${TMPDIR:-/tmp}/$1"; sleep 0.02"#, &[name.as_ref()]).map(drop)
}

/// Runs a shell script in a view and returns its output, which goes through the channel so that it can be long.
pub(crate) fn script_output(view: &mut View<'_>, script: &str, args: &[&Path]) -> Result<String> {
    let mut command = Command::new(["sh", "-c", &format!("{{ {script}; echo; }} >\"$0\"")], view.root());
    command.argv.extend([view.channel_dir().join(View::CHANNEL).into()].into_iter().chain(args.iter().map(Into::into)));
    let mut text = String::new();
    let mut keep = |line: String| {
        if text.len() < 256 << 20 {
            text.extend([&line, "\n"]);
        }
    };
    view.start(&command, &Cancel::default())?.wait(Duration::from_secs(20), &mut keep)?;
    Ok(text)
}

/// Sets up the runner that `spec` names or, failing that, the one that the project's files suggest. A script may turn
/// out to run a different runner, so `passed_over` is the number of likelier candidates to skip because they were
/// already tried.
pub(crate) fn detect(
    start: &State,
    view: &mut View<'_>,
    mut spec: Spec,
    passed_over: usize,
) -> Result<Box<dyn Runner>> {
    // Move the assignments of `env NAME=value pytest` into the spec's environment. Left in the command, they would
    // override the runner's own variables.
    let from = usize::from(spec.argv.first().is_some_and(|word| word == "env"));
    let settings = spec
        .argv
        .iter()
        .skip(from)
        .map_while(|word| word.split_once('=').filter(|(name, _)| !name.contains(['-', '/', ' '])));
    let settings: Vec<_> = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    if !settings.is_empty() && from + settings.len() < spec.argv.len() {
        spec.argv.drain(..from + settings.len());
        spec.env.extend(settings);
    }
    let dir = start.base().project.root.join(&spec.dir);
    let mut likeliest: Vec<_> =
        KINDS.iter().map(|kind| ((kind.named_in)(&spec), (kind.evidence)(start, &spec), kind)).collect();
    likeliest.retain(|(named, evidence, _)| *named || *evidence > 0);
    likeliest.sort_by_key(|(named, evidence, _)| (*named, if *named { 0 } else { *evidence }));
    let runner = match likeliest.into_iter().rev().map(|(_, _, kind)| kind).nth(passed_over) {
        Some(kind) => (kind.set_up)(start, view, spec)?,
        None if !spec.argv.is_empty() => any::command(spec),
        None => {
            return Err(RunnerError::NoCommand {
                dir: dir.components().collect(),
                source: Reason::new("no file there points to a test runner that switchback knows"),
            });
        }
    };
    let spec = runner.spec();
    let program = spec.argv.first().map_or("", String::as_str);
    which::which_in(program, spec.var("PATH"), &dir).map_err(|_| {
        let cause = if dir.join(program).is_symlink() {
            "it is a link to a program that is gone"
        } else {
            "there is no such program"
        };
        RunnerError::NoProgram { program: program.into(), source: Reason::new(cause) }
    })?;
    Ok(runner)
}
