use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use switchback_environment::{Environment, Setup, hidden_input};
use switchback_events::{Cancel, Error, Event, Red, Result, Stop, lock, text};
use switchback_judge::{Baseline, Goal, Guard, Judge};
use switchback_perception::Index;
use switchback_runners::Suite;
use switchback_search::{Budget, Tuning, search};
use switchback_state::{Base, Head};
use switchback_store::Writer;
use switchback_workers::{Templates, Worker};

use crate::config::Config;
use crate::workspace::caveats;
use crate::{Backend, Run, Workspace, code, workers};

/// For the runs of one repository.
const LARGEST_STORE: u64 = 1 << 30;

/// The options of `switchback fix`. Start from the default, and set fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FixOptions {
    /// What the user knows about the bug. Workers read it, and it steers the ranking of suspects.
    pub text: String,
    /// The test command. Empty to take it from `switchback.toml`, or detect it.
    pub command: Vec<String>,
    /// The tests to mend. Empty for every red one.
    pub tests: Vec<String>,
    pub templates: bool,
    pub worker_command: Option<String>,
    /// `PROVIDER/NAME`.
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// For one call to a model or a worker command.
    pub worker_timeout: Duration,
    /// For the whole run.
    pub time: Duration,
    pub max_calls: usize,
    pub policy: String,
    pub seed: u64,
    pub jobs: usize,
    /// Use the language servers that are installed.
    pub servers: bool,
}

impl Default for FixOptions {
    fn default() -> Self {
        Self {
            text: String::new(),
            command: Vec::new(),
            tests: Vec::new(),
            templates: true,
            worker_command: None,
            model: None,
            base_url: None,
            worker_timeout: Duration::from_secs(120),
            time: Duration::from_secs(300),
            max_calls: 50,
            policy: "best-first".into(),
            seed: 0,
            jobs: std::thread::available_parallelism().map_or(1, usize::from).min(8),
            servers: true,
        }
    }
}

/// Searches for a patch that turns the red tests green, and leaves it in the run store and on a branch. `progress`
/// sees the run after each event. Cancelling keeps the best patch so far.
pub fn fix(
    workspace: &Workspace,
    options: &FixOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(&Run) + Sync),
) -> Result<Run> {
    let began = Instant::now();
    let config = Config::read(&workspace.project)?;
    let workers = workers(workspace, options)?;
    switchback_search::policy(&options.policy)?;

    let store = workspace.store()?;
    let forgotten = store.shrink_to(LARGEST_STORE)?;
    let writer = store.begin(&format!("{:08x}", fastrand::u32(..)), began)?;
    let run = Mutex::new(Run::new(&writer.entry));
    let session = Session {
        workspace,
        options,
        config,
        workers,
        began,
        cancel,
        deadline: cancel.after(options.time),
        writer,
        run,
        progress,
    };
    session.log(Event::Started {
        project: workspace.project.dir.to_string_lossy().into_owned(),
        workers: session.workers.iter().map(|worker| worker.name().to_owned()).collect(),
        policy: options.policy.clone(),
        seed: options.seed,
        jobs: options.jobs,
        seconds: options.time.as_secs_f64(),
        max_calls: options.max_calls,
    })?;
    if forgotten > 0 {
        session
            .note(format!("the run store was over 1 GiB, so it forgot the oldest {}", text::count(forgotten, "run")))?;
    }
    match session.carry_out() {
        Ok(()) => {}
        // Whatever was cut short may have ended in an error of its own.
        Err(_) if session.deadline.is_cancelled() => {
            session.log(Event::Finished { stop: session.stopped(), branch: None })?
        }
        Err(error) => {
            // If the store itself is what failed, its error is the one already in hand.
            let _ = session.log(Event::Failed { error: error.clone() });
            return Err(error);
        }
    }
    Run::read(&store, &session.writer.entry, true)
}

fn workers(workspace: &Workspace, options: &FixOptions) -> Result<Vec<Box<dyn Worker>>> {
    let FixOptions { worker_command, model, base_url, worker_timeout, .. } = options;
    let mut workers = workers::metered(
        &workspace.project,
        worker_command.as_deref(),
        model.as_deref(),
        base_url.as_deref(),
        *worker_timeout,
    )?;
    if options.templates {
        workers.insert(0, Box::new(Templates));
    }
    if workers.is_empty() {
        return Err(Error::new("without templates there is no worker")
            .hint("add --model or --worker-cmd, or leave out --no-templates"));
    }
    Ok(workers)
}

/// The hidden inputs of tests that did not behave the same each time that the base ran.
pub(crate) fn two_outcomes(suite: &Suite, baseline: &Baseline, index: &Index, cancel: &Cancel) -> Result<Vec<String>> {
    let dependent = baseline.quick_targets().take(usize::from(!baseline.independent));
    baseline
        .flaky
        .iter()
        .chain(dependent)
        .take(2)
        .map(|test| hidden_input(suite, index, suite.base(), test, cancel))
        .collect()
}

enum Attempt {
    Ended(Stop),
    /// A test that seemed to hang is only slow.
    NeedsPatience(Goal),
    NeedsPortable,
}

struct Session<'a> {
    workspace: &'a Workspace,
    options: &'a FixOptions,
    config: Config,
    workers: Vec<Box<dyn Worker>>,
    began: Instant,
    /// The caller's, and that together with the time limit.
    cancel: &'a Cancel,
    deadline: Cancel,
    writer: Writer<'a>,
    run: Mutex<Run>,
    progress: &'a (dyn Fn(&Run) + Sync),
}

impl Session<'_> {
    fn carry_out(&self) -> Result<()> {
        self.phase("pinning the work tree")?;
        let project = &self.workspace.project;
        let base = self.workspace.pin(&self.deadline)?;
        let head = Head::read(project)?;
        let mut goal = Goal { tests: self.options.tests.clone(), timeout: self.config.test.timeout };
        let mut suite = self.suite(&base, self.workspace.backend)?;
        let stop = loop {
            match self.attempt(&suite, &goal) {
                Ok(Attempt::Ended(stop)) => break stop,
                Ok(Attempt::NeedsPatience(again)) => goal = again,
                Ok(Attempt::NeedsPortable) => {
                    drop(suite);
                    self.note(
                        "the tests rename a folder, which an overlay cannot do, so the portable sandbox is used".into(),
                    )?;
                    suite = self.suite(&base, Backend::Portable)?;
                }
                // A worker that breaks late does not take away what was found before.
                Err(error) if !lock(&self.run).changes.is_empty() => {
                    self.note(format!("the search ended early: {error}"))?;
                    break Stop::Interrupted;
                }
                Err(error) => return Err(error),
            }
        };
        let branch = head.map(|head| self.branch(&head, &base)).transpose()?.flatten();
        self.log(Event::Finished { stop: if stop == Stop::OutOfTime { self.stopped() } else { stop }, branch })
    }

    fn suite(&self, base: &Arc<Base>, backend: Backend) -> Result<Suite> {
        self.phase("building")?;
        let specs = self.config.specs(&self.workspace.project, &self.options.command, None)?;
        let suite = Suite::new(base.clone(), specs, self.config.sandbox(backend), &self.deadline)?;
        caveats(base, suite.sandbox()).into_iter().try_for_each(|text| self.note(text))?;
        Ok(suite)
    }

    /// Measures the base, and searches.
    fn attempt(&self, suite: &Suite, goal: &Goal) -> Result<Attempt> {
        let command = suite.runner().spec().argv.clone();
        self.phase(&format!("running `{}`", command.join(" ")))?;
        let Some(mut baseline) = Baseline::measure(suite, goal, &self.deadline)? else {
            self.note("the run ended before the test suite had run once".into())?;
            return Ok(Attempt::Ended(Stop::OutOfTime));
        };
        baseline.is_noisy = !self.workspace.remember_flaky(&Vec::from_iter(baseline.flaky.iter().cloned()))?.is_empty();
        let report = &baseline.report;
        let needs_portable = report.failures().any(|(_, failure)| suite.sandbox().needs_portable(&failure.message));
        if needs_portable && self.workspace.backend == Backend::Auto {
            return Ok(Attempt::NeedsPortable);
        }
        if let Some((_, why)) = baseline.blocked.first() {
            let tests = text::some(baseline.blocked.iter().map(|(id, _)| id));
            let error = Error::new(format!("{tests} failed because of the sandbox, not the code"))
                .cause(why)
                .hint(why.hint.clone().unwrap_or_default());
            if baseline.targets.is_empty() {
                return Err(error);
            }
            self.note(format!("{error}; {}", error.hint.as_deref().unwrap_or_default()))?;
        }
        let red = baseline
            .targets
            .iter()
            .filter_map(|id| Some(Red::new(id.clone(), report.failure(id)?.headline())))
            .collect();
        self.log(Event::Baseline { state: suite.base().id(), command, green: report.green().count(), red })?;
        if !baseline.flaky.is_empty() {
            self.note(format!("flaky, so left out of the verdict: {}", text::some(&baseline.flaky)))?;
        }
        let index = code::index(&self.config, suite.base(), suite.sandbox(), self.options.servers, &self.deadline)?;
        let soon = self.deadline.after(self.options.time / 10);
        two_outcomes(suite, &baseline, &index, &soon)?.into_iter().try_for_each(|text| self.note(text))?;
        if baseline.targets.is_empty() {
            if !self.options.text.is_empty() {
                self.note(
                    "a description is not enough to judge a fix by: write a test that shows the bug first".into(),
                )?;
            }
            return Ok(Attempt::Ended(Stop::NothingToFix));
        }
        let (searching, doubting) = (self.deadline.child(), self.deadline.child());
        let (stop, slow) = std::thread::scope(|scope| {
            let doubt = scope.spawn(|| {
                baseline.find_slow(suite, &doubting).inspect(|slow| _ = slow.as_ref().map(|_| searching.cancel()))
            });
            let stop = self.search(suite, &baseline, &index, &searching);
            if !matches!(stop, Ok(Stop::NoMoves | Stop::OutOfCalls)) {
                doubting.cancel();
            }
            (stop, doubt.join().unwrap_or(Ok(None)))
        });
        code::notes(&index).into_iter().try_for_each(|text| self.note(text))?;
        let (stop, doubtful) = (stop?, baseline.doubtful());
        if let Some((test, goal)) = slow?.filter(|_| stop != Stop::Fixed) {
            self.note(format!(
                "{test} is slow, not stuck, so the suite was measured again; `timeout` under `[test]` saves that"
            ))?;
            return Ok(Attempt::NeedsPatience(goal));
        }
        if !doubtful.is_empty() {
            self.note(format!(
                "{} did not end, and was taken to hang; if it is only slow, set `timeout` under `[test]`",
                text::some(doubtful)
            ))?;
        }
        Ok(Attempt::Ended(stop))
    }

    fn search(&self, suite: &Suite, baseline: &Baseline, index: &Index, cancel: &Cancel) -> Result<Stop> {
        let options = self.options;
        self.phase("ranking suspects")?;
        let (specs, rules) = (self.config.specs(&self.workspace.project, &options.command, None)?, self.config.rules());
        let guard = Guard::new(suite.base(), &specs, &baseline.report, &self.config.test.protected)?;
        let judge = Judge::new(suite, baseline, &guard, &rules);
        let left = options.time.saturating_sub(self.began.elapsed());
        let log = |event| self.log(event);
        let setup = Setup {
            judge: &judge,
            index,
            context_bytes: self.config.context_bytes(),
            workers: &self.workers,
            text: &options.text,
            seed: options.seed,
            coverage_time: left / 4,
            log: &log,
        };
        let env = Environment::new(setup);
        let tuning = Tuning { jobs: options.jobs.clamp(1, 256), slow_steps: suite.runner().compiles() };
        let for_the_judge = (baseline.report.elapsed * 4 + Duration::from_secs(4)).min(left / 6);
        let calls = options.max_calls.saturating_sub(lock(&self.run).stats.worker_calls);
        let budget = Budget { looking: cancel.after(left - for_the_judge), deadline: cancel.clone(), calls };
        search(&env, &mut *switchback_search::policy(&options.policy)?(&env, tuning), &budget, tuning)
    }

    /// A patch without a branch is still a result, so a failure here is only a note.
    fn branch(&self, head: &Head, base: &Base) -> Result<Option<String>> {
        let run = lock(&self.run).clone();
        if run.changes.is_empty() {
            return Ok(None);
        }
        let name = format!("switchback/{}", run.run);
        let subject = match &run.mended[..] {
            [test] => format!("Fix {}", text::cut(test, 200)),
            tests => format!("Fix {} failing tests", tests.len()),
        };
        let checked: String = run.checked.iter().map(|line| format!("- {line}\n")).collect();
        match head.branch(
            base,
            &name,
            &run.changes,
            &format!("{subject}\n\nChecked by switchback:\n{checked}").replace('\0', ""),
        ) {
            Ok(()) => Ok(Some(name)),
            Err(error) => self.note(format!("no branch was made: {error}")).map(|()| None),
        }
    }

    fn stopped(&self) -> Stop {
        if self.cancel.is_cancelled() { Stop::Interrupted } else { Stop::OutOfTime }
    }

    fn phase(&self, text: &str) -> Result<()> {
        self.log(Event::Phase { text: text.into() })
    }

    fn note(&self, text: String) -> Result<()> {
        self.log(Event::Note { text })
    }

    fn log(&self, event: Event) -> Result<()> {
        let mut run = lock(&self.run);
        run.absorb(self.writer.append(&event)?, event);
        (self.progress)(&run);
        Ok(())
    }
}
