mod options;

use switchback_cancel::Cancel;
use switchback_environment::{TestWriter, WorkerCalls, hidden_input};
use switchback_events::{Error, Finding, Result, Stop};
use switchback_judge::{Baseline, Goal, Judge};
use switchback_perception::CodeIndex;
use switchback_runners::{Report, Suite};
use switchback_sandbox::Sandbox;
use switchback_state::{Head, NewCommit, State};
use switchback_text as text;

pub use self::options::FixOptions;
use crate::branch::Delivery;
use crate::session::{RunOptions, SearchInputs, Session, start_run};
use crate::{Backend, Run, Workspace, code};

/// Searches for a patch that turns the red tests green, and leaves it in the run store and on a branch. `progress`
/// sees the run after each event. Cancelling keeps the best patch so far.
pub fn fix(
    workspace: &Workspace,
    options: &FixOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(&Run) + Sync),
) -> Result<Run> {
    let orders = RunOptions { cwd: workspace.project.cwd.clone(), options: options.clone(), build: None, heal: None };
    start_run(workspace, &orders, None, cancel, progress)
}

/// The hidden inputs of tests that did not behave the same each time that the base ran.
pub(crate) fn two_outcomes(
    suite: &Suite,
    baseline: &Baseline,
    index: &CodeIndex,
    cancel: &Cancel,
) -> Result<Vec<String>> {
    let dependent = baseline.quick_targets().take(usize::from(!baseline.independent));
    baseline
        .flaky
        .iter()
        .chain(dependent)
        .take(2)
        .map(|test| hidden_input(suite, index, suite.base(), test, cancel))
        .collect()
}

enum SearchEnd {
    Ended(Stop),
    /// A test that seemed to hang is only slow.
    NeedsPatience(Goal),
    NeedsPortable,
}

impl Session<'_> {
    pub(crate) fn fix(&self) -> Result<()> {
        let start = State::of(self.workspace.pin(&self.deadline)?);
        let head = Head::read(&self.workspace.project);
        self.note_idle_patterns(&start)?;
        let suite = self.suite(&start, self.specs()?, self.workspace.backend)?;
        let (stop, suite) = self.mend(suite, &self.options.tests, &self.options.text)?;
        let run = self.run.lock().clone();
        let subject = match &run.mended[..] {
            [test] => format!("Fix {}", text::cut(test, 200)),
            tests => format!("Fix {} failing tests", tests.len()),
        };
        let checked: String = run.checked.iter().map(|line| format!("- {line}\n")).collect();
        let message = format!("{subject}\n\nChecked by switchback:\n{checked}\n{}", self.trailer());
        // The patch of an earlier process may be of files that have changed since.
        let head = head.filter(|_| !run.changes.is_empty() && start.changed(&run.changes).is_some());
        let commits = &[NewCommit::of_changes(&run.changes, message)];
        let branch = match &head {
            Some(head) => {
                self.branch(&Delivery { head, base: start.base(), commits, name: None, judged_by: Some(&suite) })?
            }
            None => None,
        };
        let is_asked = |it: &Finding| self.config.approval.review == Some(true) || it.gate == "sensitive";
        self.finish(if run.findings.iter().any(is_asked) { Stop::Waiting } else { stop }, branch)
    }

    /// Searches for a patch that mends `tests`, or with none every red test. `text` is what is known of the bug.
    /// The suite that it returns may have another back end.
    pub(crate) fn mend(&self, mut suite: Suite, tests: &[String], text: &str) -> Result<(Stop, Suite)> {
        let mut goal = self.config.goal(tests);
        loop {
            match self.attempt(&suite, &goal, text) {
                Ok(SearchEnd::Ended(stop)) => return Ok((stop, suite)),
                Ok(SearchEnd::NeedsPatience(again)) => goal = again,
                Ok(SearchEnd::NeedsPortable) => suite = self.portable(suite)?,
                // A worker that breaks late does not take away what was found before.
                Err(error) if !self.run.lock().changes.is_empty() => {
                    return self.note(format!("the search ended early: {error}")).map(|()| (Stop::Interrupted, suite));
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) fn needs_portable(&self, suite: &Suite, report: &Report) -> bool {
        self.workspace.backend == Backend::Auto
            && report.failures().any(|it| suite.sandbox().needs_portable(&it.1.message))
    }

    pub(crate) fn portable(&self, suite: Suite) -> Result<Suite> {
        let start = suite.base().clone();
        drop(suite);
        self.note("the tests rename a folder, which an overlay cannot do, so the portable sandbox is used".into())?;
        self.suite(&start, self.specs()?, Backend::Portable)
    }

    /// Measures the base, and searches.
    fn attempt(&self, suite: &Suite, goal: &Goal, text: &str) -> Result<SearchEnd> {
        self.phase(&format!("running `{}`", suite.runner().spec().argv.join(" ")))?;
        let Some(mut baseline) = Baseline::measure(suite, suite.base(), goal, &self.deadline)? else {
            self.note("the run ended before the test suite had run once".into())?;
            return Ok(SearchEnd::Ended(Stop::OutOfTime));
        };
        baseline.is_noisy = !self.workspace.remember_flaky(&Vec::from_iter(baseline.flaky.iter().cloned()))?.is_empty();
        if self.needs_portable(suite, &baseline.report) {
            return Ok(SearchEnd::NeedsPortable);
        }
        if let Some((_, why)) = baseline.blocked.first() {
            let tests = text::list_truncated(baseline.blocked.iter().map(|(id, _)| id));
            let error = Error::new(format!("{tests} failed because of the sandbox, not the code"))
                .cause(why)
                .hint(why.hint.clone().unwrap_or_default());
            if baseline.targets.is_empty() {
                return Err(error);
            }
            self.note(format!("{error}; {}", error.hint.as_deref().unwrap_or_default()))?;
        }
        self.log_baseline(suite, &baseline)?;
        for note in switchback_judge::obstacles(suite, &baseline, &self.deadline)? {
            self.note(note)?;
        }
        if !baseline.flaky.is_empty() {
            self.note(format!("flaky, so left out of the verdict: {}", text::list_truncated(&baseline.flaky)))?;
        }
        let index = code::index(&self.config, suite.base(), suite.sandbox(), self.options.servers, &self.deadline)?;
        let soon = self.deadline.after(self.options.time / 10);
        two_outcomes(suite, &baseline, &index, &soon)?.into_iter().try_for_each(|text| self.note(text))?;
        let log = |event| self.log(event);
        let worker_calls = &self.worker_calls(suite.base().base(), &log);
        let agent_sandbox = self.agent_sandbox(suite.sandbox())?;
        if baseline.targets.is_empty() {
            match self.reproduce(suite, &baseline, &index, worker_calls, agent_sandbox.as_ref(), goal)? {
                Ok(red) => baseline = red,
                Err(stop) => return Ok(SearchEnd::Ended(stop)),
            }
            self.log_baseline(suite, &baseline)?;
        }
        let test_layout = self.test_layout(&baseline)?;
        let rules = self.config.rules();
        let judge = &Judge::new(suite, &baseline, &test_layout, &rules);
        let inputs = SearchInputs {
            judge,
            index: &index,
            worker_calls,
            agent_sandbox: agent_sandbox.as_ref(),
            text,
            assignment: None,
        };
        let searching = self.deadline.child();
        let doubting = self.deadline.child();
        let (stop, slow) = std::thread::scope(|scope| {
            let doubt = scope.spawn(|| {
                baseline.find_slow(suite, &doubting).inspect(|slow| _ = slow.as_ref().map(|_| searching.cancel()))
            });
            let stop = self.search(&inputs, self.calls_left(), self.time_left(), &searching);
            if !matches!(stop, Ok(Stop::NoMoves | Stop::OutOfCalls | Stop::OutOfMoney)) {
                doubting.cancel();
            }
            (stop, doubt.join().unwrap_or(Ok(None)))
        });
        code::notes(&index).into_iter().try_for_each(|text| self.note(text))?;
        let stop = stop?;
        let doubtful = baseline.doubtful();
        if let Some((test, goal)) = slow?.filter(|_| stop != Stop::Fixed) {
            self.note(format!(
                "{test} is slow, not stuck, so the suite was measured again; `timeout` under `[test]` saves that"
            ))?;
            return Ok(SearchEnd::NeedsPatience(goal));
        }
        if !doubtful.is_empty() {
            self.note(format!(
                "{} did not end, and was taken to hang; if it is only slow, set `timeout` under `[test]`",
                text::list_truncated(doubtful)
            ))?;
        }
        Ok(SearchEnd::Ended(stop))
    }

    /// The baseline with a new red test that shows the bug which the user describes, or why there is none.
    fn reproduce(
        &self,
        suite: &Suite,
        green: &Baseline,
        index: &CodeIndex,
        worker_calls: &WorkerCalls<'_>,
        agent_sandbox: Option<&Sandbox>,
        goal: &Goal,
    ) -> Result<Result<Baseline, Stop>> {
        let issue = &self.options.text;
        if issue.is_empty() {
            return Ok(Err(Stop::NothingToFix));
        } else if !goal.tests.is_empty() || !self.workers.iter().any(|it| it.is_metered()) {
            self.note(
                "a description is not enough to judge a fix by: write a test that shows the bug first, or have \
                       --model, --agent or --worker-cmd write one, without --test"
                    .into(),
            )?;
            return Ok(Err(Stop::NothingToFix));
        }
        self.phase("writing a test that shows the bug")?;
        let test_layout = self.test_layout(green)?;
        let rules = self.config.rules();
        let judge = &Judge::new(suite, green, &test_layout, &rules);
        let workers = &*self.workers;
        let calls = self.calls_left();
        let designer = TestWriter {
            judge,
            index,
            worker_calls,
            workers,
            agent_sandbox,
            text: issue,
            goal,
            calls,
            cancel: &self.deadline,
        };
        let Ok(mut red) = designer.reproduce()? else {
            return Ok(Err(if self.deadline.is_cancelled() { Stop::OutOfTime } else { Stop::NotReproduced }));
        };
        red.is_noisy = green.is_noisy;
        Ok(Ok(red))
    }
}
