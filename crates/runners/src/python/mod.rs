//! Runs pytest and unittest, through plugins that report on the channel. The pytest plugin can also turn pytest into a
//! fork server.

mod detect;
mod installed;
mod session;
mod settings;
mod wrappers;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Digest, Edit, RepoPath, TestId};
use switchback_instrument::FOOTPRINTS_FILE;
use switchback_languages::Language;
use switchback_sandbox::{Command, Exit, SandboxSettings, View};
use switchback_state::State;
use switchback_text as text;

pub use self::detect::has_python_tests_outside;
pub(crate) use self::detect::{interpreter, is_bare_project, only_holds_projects};
use self::session::{PluginSession, SessionEnd};
use self::wrappers::Wrapper;
use crate::error::Result;
use crate::runner::RunnerKind;
use crate::settings::SettingsFiles;
use crate::{Focus, Mode, Report, Runner, Spec, TestPlan, TestResult, TimeLimit, Timeouts};

const MARKERS: &[&str] =
    &["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini", "manage.py"];

pub(crate) const PYTEST: RunnerKind = RunnerKind {
    markers: MARKERS,
    strong_markers: &["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini"],
    covers_subfolders: |_, _| true,
    settings: settings::SETTINGS,
    report_patterns: &[r"^(\\n|\x16)*=* ?\d+ passed"],
    named_in: |spec| {
        Wrapper::of(spec).is_some() || spec.argv.iter().any(|word| word.contains("pytest") || word.ends_with("py.test"))
    },
    evidence: detect::evidence,
    set_up: |start, view, spec| {
        let is_detected = spec.argv.is_empty();
        let mut spec = detect::complete(start, view, spec, &["-m", "pytest"])?;
        let unittest = is_detected.then(|| detect::unittest_instead(start, view, &spec)).flatten();
        let is_unittest = unittest.is_some();
        spec.argv = unittest.unwrap_or(spec.argv);
        Ok(Python::boxed(start, installed::redirect(start, view, spec), is_unittest))
    },
};

pub(crate) const UNITTEST: RunnerKind = RunnerKind {
    markers: MARKERS,
    strong_markers: &[],
    covers_subfolders: |_, _| true,
    settings: SettingsFiles::NONE,
    report_patterns: &[],
    named_in: |spec| {
        let is_script =
            |word: &String| word.ends_with(".py") && word.rsplit('/').next().is_some_and(|name| name.contains("test"));
        let is_django =
            ["manage.py", "django-admin", "django"].iter().any(|subcommand| spec.runs(subcommand)) && spec.runs("test");
        spec.runs("unittest")
            || is_django
            || spec.argv.len() > 1 && spec.argv[0].contains("python") && is_script(&spec.argv[1])
    },
    evidence: |start, spec| {
        let has = |name: &str| spec.read(start, name).is_some();
        let may_be_behind_script = !spec.argv.is_empty() && detect::evidence(start, spec) > 0;
        if has("manage.py") && !has("conftest.py") { 2 } else { may_be_behind_script.into() }
    },
    set_up: |start, view, spec| {
        let spec = detect::complete(start, view, spec, &["manage.py", "test"])?;
        Ok(Python::boxed(start, installed::redirect(start, view, spec), true))
    },
};

/// The maximum number of restarts after the test process dies. Tests that have not run by then are missing from the
/// report.
const MOST_RESTARTS: usize = 50;

struct Python {
    spec: Spec,
    is_unittest: bool,
    /// The virtual environment. Its bytecode is worth keeping, since installers and pytest's plugins may have none.
    environment: Option<PathBuf>,
    /// For each [`ForkPoint`], whether forking there has turned out to be unsafe for this project.
    unfit: [AtomicBool; 2],
}

/// How far pytest gets before it becomes a fork server.
#[derive(Debug, Clone, Copy, serde::Serialize)]
enum ForkPoint {
    /// After collecting the tests. Each child swaps in the code of the changed functions.
    Late,
    /// Before loading any of the project's code.
    Early,
}

impl Runner for Python {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn configure_sandbox(&self, settings: &mut SandboxSettings) {
        settings.helpers.extend([
            ("switchback_pytest.py", include_str!("plugins/switchback_pytest.py")),
            ("switchback_report.py", include_str!("plugins/switchback_report.py")),
            ("switchback_excuse.py", include_str!("plugins/switchback_excuse.py")),
            ("switchback_bare.py", include_str!("plugins/switchback_bare.py")),
            ("switchback_forks.py", include_str!("plugins/switchback_forks.py")),
            ("switchback_xdist.py", include_str!("plugins/switchback_xdist.py")),
            ("switchback_inputs.py", include_str!("plugins/switchback_inputs.py")),
            ("switchback_watch.py", include_str!("plugins/switchback_watch.py")),
        ]);
        if self.is_unittest {
            settings.helpers.push(("sitecustomize.py", include_str!("plugins/switchback_unittest.py")));
        }
        if let Some(wrapper) = Wrapper::of(&self.spec) {
            wrapper.configure_sandbox(settings);
        }
        settings.build_dirs.extend(self.environment.clone());
    }

    fn compiles(&self) -> bool {
        false
    }

    fn warm(&self, view: &mut View<'_>, focus: &Focus, cancel: &Cancel) -> Result<bool> {
        // This run only fills the bytecode cache. Problems with the project show up in the first real run.
        let time = TimeLimit::seconds(5, 10);
        let plan = TestPlan { focus: focus.clone(), ..TestPlan::whole(Timeouts::new(time, time, time)) };
        let mut request = request(view, &plan, &Report::default());
        request["collect_only"] = true.into();
        view.post("plan.json", request.to_string().as_bytes())?;
        let command = self.reporting(view, &plan);
        let root = view.root().to_owned();
        let end =
            PluginSession::new(&plan, &root, &mut Report::default()).follow(&mut view.start(&command, cancel)?)?;
        Ok(!matches!(end, SessionEnd::NoResults(Exit::Code(_))) || self.is_direct())
    }

    fn is_output(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "pyc")
            && path.parent().is_some_and(|folder| folder.ends_with("__pycache__"))
    }

    fn run(&self, view: &mut View<'_>, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        // Fork only if the command runs pytest directly. A shell or a script may do more than run pytest once.
        if plan.mode == Mode::Fast && self.is_direct() {
            for fork in [ForkPoint::Late, ForkPoint::Early] {
                if let Some(report) = self.run_forked(view, state, plan, fork, cancel)? {
                    return Ok(report);
                }
            }
        }
        let mut report = Report::default();
        let root = view.root().to_owned();
        for _ in 0..MOST_RESTARTS {
            view.post("plan.json", request(view, plan, &report).to_string().as_bytes())?;
            let command = self.reporting(view, plan);
            let mut process = view.start(&command, cancel)?;
            match PluginSession::new(plan, &root, &mut report).follow(&mut process)? {
                SessionEnd::CutShort if !plan.is_over(&report) => continue,
                SessionEnd::NoResults(exit) => report.trouble = Some(self.unheard(exit, &process.text())),
                _ => {}
            }
            break;
        }
        Ok(report)
    }

    fn plain(&self, view: &mut View<'_>, excused: &[TestId]) -> Result<Vec<Command>> {
        if excused.is_empty() {
            return Ok(vec![self.command(view)]);
        }
        let names: Vec<_> = excused.iter().map(TestId::unnumbered).collect();
        let orders = json!({ "root": view.root().to_string_lossy(), "tests": names }).to_string();
        let file = format!("excused-{}.json", Digest::of([&orders]));
        view.post(&file, orders.as_bytes())?;
        let command = self.command(view).env("SWITCHBACK_EXCUSED", view.channel_dir().join(file));
        let command =
            command.env("PYTHONPATH", self.before_own("PYTHONPATH", ":", &view.channel_dir().to_string_lossy()));
        Ok(vec![command.env("PYTEST_PLUGINS", self.before_own("PYTEST_PLUGINS", ",", "switchback_excuse"))])
    }

    fn can_excuse(&self, _test: &TestId) -> bool {
        true
    }

    fn can_select_files(&self) -> bool {
        true
    }

    fn can_reorder(&self) -> bool {
        true
    }

    fn traced_language(&self) -> Option<&'static Language> {
        Language::of(RepoPath::new("test.py"))
    }

    fn traces_in_one_process(&self) -> bool {
        true
    }
}

impl Python {
    fn boxed(start: &State, spec: Spec, is_unittest: bool) -> Box<dyn Runner> {
        Box::new(Self { environment: detect::environment(start, &spec), spec, is_unittest, unfit: Default::default() })
    }

    /// Whether the command is pytest itself.
    fn is_direct(&self) -> bool {
        self.spec.runs("pytest") && Wrapper::of(&self.spec).is_none()
    }

    fn command(&self, view: &View<'_>) -> Command {
        // Bytecode is the build cache, so it must be written, and inside the view. uv cannot sync without a network.
        let mut command = self.spec.command(view).env("UV_NO_SYNC", "1").env("UV_OFFLINE", "1");
        if Wrapper::of(&self.spec) == Some(Wrapper::Tox) {
            command =
                command.env("PYTHONPATH", self.before_own("PYTHONPATH", ":", &view.channel_dir().to_string_lossy()));
        }
        command.env_remove("PYTHONDONTWRITEBYTECODE").env_remove("PYTHONPYCACHEPREFIX")
    }

    /// Returns the value of the list-valued environment variable `name`, with `ours` prepended.
    fn before_own(&self, name: &str, separator: &str, ours: &str) -> String {
        match self.spec.var(name) {
            Some(theirs) if !theirs.is_empty() => format!("{ours}{separator}{theirs}"),
            _ => ours.to_owned(),
        }
    }

    fn reporting(&self, view: &View<'_>, plan: &TestPlan) -> Command {
        let channel_dir = view.channel_dir().to_string_lossy().into_owned();
        let command = self
            .command(view)
            .env("PYTHONPATH", self.before_own("PYTHONPATH", ":", &channel_dir))
            .env("PYTHONHASHSEED", self.spec.var("PYTHONHASHSEED").unwrap_or(plan.seed.to_string()));
        if self.is_unittest {
            command.env("DJANGO_TEST_PROCESSES", "1").env("SWITCHBACK_UNITTEST", channel_dir)
        } else {
            command
                .env("PYTEST_PLUGINS", self.before_own("PYTEST_PLUGINS", ",", "switchback_pytest"))
                .env("SWITCHBACK_PORT", channel_dir)
        }
    }

    /// Runs the tests through a fork server. Returns `None` if this kind of fork server cannot test this state.
    fn run_forked(
        &self,
        view: &mut View<'_>,
        state: &State,
        plan: &TestPlan,
        fork: ForkPoint,
        cancel: &Cancel,
    ) -> Result<Option<Report>> {
        let name = format!("{fork:?}");
        let unfit = &self.unfit[fork as usize];
        let root = view.root().to_owned();
        let is_too_slow_to_start = matches!(fork, ForkPoint::Late) && !plan.may_load_all && !view.has_parked(&name);
        if unfit.load(Ordering::Relaxed) || is_too_slow_to_start {
            return Ok(None);
        }
        let mut report = Report::default();
        let mut request = request(view, plan, &report);
        request["fork"] = json!(fork);
        request["changed"] = state.changes().iter().map(|edit: &Edit| edit.path.as_str()).collect();
        request["base"] = state.base().tree.to_string_lossy().into();
        if !view.has_parked(&name) {
            let start = |view: &mut View<'_>| -> Result<bool> {
                view.post("plan.json", request.to_string().as_bytes())?;
                let command = Command { input: true, ..self.reporting(view, plan) };
                let mut process = view.start(&command, cancel)?;
                // Tracing slows the start-up, so allow it more time than a test.
                let plan = TestPlan {
                    timeouts: plan.timeouts.with_base_limit(plan.timeouts.test.max(TimeLimit::seconds(5, 30))),
                    ..plan.clone()
                };
                let ready =
                    PluginSession::new(&plan, &root, &mut Report::default()).follow(&mut process)? == SessionEnd::Ready;
                if ready { Ok(process.park(&name, true).map(|()| true)?) } else { Ok(false) }
            };
            // The server loads the base, whichever state is the first to need it.
            if !view.showing(&State::of(state.base().clone()), start)? {
                unfit.store(!cancel.is_cancelled(), Ordering::Relaxed);
                return Ok(None);
            }
        }
        view.post("plan.json", request.to_string().as_bytes())?;
        let mut process = view.resume(&name, cancel)?;
        process.send(b"\n");
        let end = PluginSession::new(plan, &root, &mut report).follow(&mut process)?;
        process.park(&name, false)?;
        Ok(matches!(end, SessionEnd::Done | SessionEnd::CutShort).then_some(report))
    }

    fn unheard(&self, exit: Exit, output: &str) -> Problem {
        let hint = if output.contains("No module named pytest") {
            "install pytest in the project's environment, or name the right command after `--`"
        } else if output.contains("switchback_pytest") {
            "the command replaces PYTHONPATH, which hides switchback's plugin; set it under `[test.env]` in switchback.toml instead"
        } else {
            "check that the command works by itself"
        };
        Problem::new(format!("`{}` {exit} without running a test", self.spec.argv.join(" ")))
            .cause(text::cut(output.trim(), 2000))
            .hint(hint)
    }
}

/// Builds the JSON request that tells the plugin what to do. The tests in `earlier` were run by a process that then
/// died, and are skipped.
fn request(view: &View<'_>, plan: &TestPlan, earlier: &Report) -> serde_json::Value {
    let seconds = |limit: TimeLimit| [limit.cpu.as_secs_f64(), limit.wall.as_secs_f64()];
    let chosen = plan.tests.as_ref().filter(|tests| !tests.contains(&TestId::from(session::START_UP)));
    let seen = |test: &TestId| (test.to_string(), json!(seconds(plan.timeouts.for_test(test, false))));
    let slow = plan.timeouts.known().filter(|test| plan.timeouts.seen(test).wall.as_millis() > 20);
    let limits: serde_json::Map<_, _> =
        chosen.map_or_else(|| slow.map(seen).collect(), |tests| tests.iter().map(seen).collect());
    let done = earlier.tests.iter().filter(|(_, result)| !result.group || result.failure().is_some());
    json!({
        "root": view.root().to_string_lossy(),
        "tests": chosen.map(|tests| Vec::from_iter(tests.iter().map(TestId::unnumbered))),
        "focus": plan.focus,
        "also": plan.also,
        "reorder": plan.reorder,
        "skip": done.map(|(id, _)| id).collect::<Vec<_>>(),
        "until": plan.until,
        "seed": plan.seed,
        "cover": plan.mode == Mode::Cover,
        "footprints": (plan.mode == Mode::Trace).then_some(FOOTPRINTS_FILE),
        "as_typed": plan.as_typed && plan.is_whole() && plan.also.is_empty() && earlier.tests.is_empty(),
        "brief": plan.mode == Mode::Fast,
        "limits": limits,
        "limit": seconds(if earlier.tests.values().any(TestResult::was_cut_short) { plan.timeouts.after_hang } else { plan.timeouts.test }),
        "after_hang": seconds(plan.timeouts.after_hang),
        "set_up": seconds(plan.timeouts.for_set_up()),
    })
}
