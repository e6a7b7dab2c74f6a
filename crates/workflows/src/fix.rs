mod options;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use switchback_environment::{Designer, Desk, Environment, Setup, hidden_input};
use switchback_events::{Cancel, Error, Event, Red, Result, Stop, lock, text};
use switchback_judge::{Baseline, Goal, Guard, Judge};
use switchback_perception::Index;
use switchback_runners::Suite;
use switchback_search::{Budget, Tuning, VALUES, search};
use switchback_state::{Base, Head};
use switchback_store::Writer;
use switchback_workers::Worker;

pub use self::options::FixOptions;
use crate::config::Config;
use crate::workspace::caveats;
use crate::{Backend, Run, Workspace, code};

/// For the runs of one repository.
const LARGEST_STORE: u64 = 1 << 30;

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
    let workers = options.workers(&workspace.project, &config)?;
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
        self.phase(&format!("running `{}`", suite.runner().spec().argv.join(" ")))?;
        let Some(mut baseline) = Baseline::measure(suite, suite.base(), goal, &self.deadline)? else {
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
        self.log_baseline(suite, &baseline)?;
        if !baseline.flaky.is_empty() {
            self.note(format!("flaky, so left out of the verdict: {}", text::some(&baseline.flaky)))?;
        }
        let index = code::index(&self.config, suite.base(), suite.sandbox(), self.options.servers, &self.deadline)?;
        let soon = self.deadline.after(self.options.time / 10);
        two_outcomes(suite, &baseline, &index, &soon)?.into_iter().try_for_each(|text| self.note(text))?;
        let log = |event| self.log(event);
        let desk = &Desk::new(suite.base().base(), self.options.seed, self.options.fresh, &log);
        if baseline.targets.is_empty() {
            match self.reproduce(suite, &baseline, &index, desk, goal)? {
                Ok(red) => baseline = red,
                Err(stop) => return Ok(Attempt::Ended(stop)),
            }
            self.log_baseline(suite, &baseline)?;
        }
        let (searching, doubting) = (self.deadline.child(), self.deadline.child());
        let (stop, slow) = std::thread::scope(|scope| {
            let doubt = scope.spawn(|| {
                baseline.find_slow(suite, &doubting).inspect(|slow| _ = slow.as_ref().map(|_| searching.cancel()))
            });
            let stop = self.search(suite, &baseline, &index, desk, &searching);
            if !matches!(stop, Ok(Stop::NoMoves | Stop::OutOfCalls | Stop::OutOfMoney)) {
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

    /// The baseline with a new red test that shows the bug which the user describes, or why there is none.
    fn reproduce(
        &self,
        suite: &Suite,
        green: &Baseline,
        index: &Index,
        desk: &Desk<'_>,
        goal: &Goal,
    ) -> Result<Result<Baseline, Stop>> {
        let issue = &self.options.text;
        if issue.is_empty() {
            return Ok(Err(Stop::NothingToFix));
        } else if !goal.tests.is_empty() || !self.workers.iter().any(|it| it.is_metered()) {
            self.note(
                "a description is not enough to judge a fix by: write a test that shows the bug first, or have \
                       --model or --worker-cmd write one, without --test"
                    .into(),
            )?;
            return Ok(Err(Stop::NothingToFix));
        }
        self.phase("writing a test that shows the bug")?;
        let (guard, rules) = (self.guard(green)?, self.config.rules());
        let designer = Designer { judge: &Judge::new(suite, green, &guard, &rules), index, desk, issue, goal };
        let Some(mut red) = designer.reproduce(&self.workers, self.calls_left(), &self.deadline)? else {
            return Ok(Err(if self.deadline.is_cancelled() { Stop::OutOfTime } else { Stop::NotReproduced }));
        };
        red.is_noisy = green.is_noisy;
        Ok(Ok(red))
    }

    fn search(
        &self,
        suite: &Suite,
        baseline: &Baseline,
        index: &Index,
        desk: &Desk<'_>,
        cancel: &Cancel,
    ) -> Result<Stop> {
        let options = self.options;
        self.phase("ranking suspects")?;
        let (guard, rules) = (self.guard(baseline)?, self.config.rules());
        let guests = self.workers.iter().any(|it| it.roams()).then(|| suite.sandbox().for_guests()).transpose()?;
        let (judge, left) =
            (Judge::new(suite, baseline, &guard, &rules), options.time.saturating_sub(self.began.elapsed()));
        let env = Environment::new(Setup {
            judge: &judge,
            index,
            context_bytes: self.config.context_bytes(),
            workers: &self.workers,
            desk,
            guests: guests.as_ref(),
            text: &options.text,
            coverage_time: left / 4,
        });
        let tuning = Tuning { jobs: options.jobs.clamp(1, 256), slow_steps: suite.runner().compiles() };
        let for_the_judge = (baseline.report.elapsed * 4 + Duration::from_secs(4)).min(left / 6);
        let budget =
            Budget { looking: cancel.after(left - for_the_judge), deadline: cancel.clone(), calls: self.calls_left() };
        search(&env, switchback_search::policy(&options.policy)?, VALUES[0].1, &budget, tuning)
    }

    fn guard(&self, baseline: &Baseline) -> Result<Guard> {
        let specs = self.config.specs(&self.workspace.project, &self.options.command, None)?;
        Guard::new(&baseline.state, &specs, &baseline.report, &self.config.test.protected)
    }

    /// Recorded replies count, so that a repeated run ends where the first did.
    fn calls_left(&self) -> usize {
        let stats = &lock(&self.run).stats;
        self.options.max_calls.saturating_sub(stats.worker_calls + stats.cached_calls)
    }

    fn log_baseline(&self, suite: &Suite, Baseline { state, report, targets, .. }: &Baseline) -> Result<()> {
        let red = targets.iter().filter_map(|id| Some(Red::new(id.clone(), report.failure(id)?.headline()))).collect();
        let command = suite.runner().spec().argv.clone();
        self.log(Event::Baseline { state: state.id(), command, green: report.green().count(), red })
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
