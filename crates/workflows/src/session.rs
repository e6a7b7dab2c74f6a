//! What `fix` and `build` share: a run's orders, workers, budget and log.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_environment::{Assignment, Environment, EnvironmentParts, ResumeCache, WorkerCalls};
use switchback_events::{Error, Event, RedResult, Result, Stop};
use switchback_judge::{ArchitectureRules, Baseline, Judge, TestLayout};
use switchback_perception::CodeIndex;
use switchback_runners::{Spec, Suite};
use switchback_sandbox::Sandbox;
use switchback_search::{Budget, Tuning, VALUES, search};
use switchback_state::{Base, State};
use switchback_store::Writer;
use switchback_workers::Worker;

use crate::config::Config;
use crate::workspace::caveats;
use crate::{Backend, BuildOptions, FixOptions, HealOptions, Run, Status, Workspace};

/// Sees the run after each event.
pub(crate) type ProgressFn<'a> = &'a (dyn Fn(&Run) + Sync);

/// What a run was asked to do. It is stored, so a field may only be added, with a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RunOptions {
    pub(crate) cwd: PathBuf,
    pub(crate) options: FixOptions,
    pub(crate) build: Option<BuildOptions>,
    pub(crate) heal: Option<HealOptions>,
}

/// The options of `switchback resume`: limits for the whole run, in place of those that it had.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ResumeOptions {
    pub time: Option<Duration>,
    pub max_calls: Option<usize>,
    pub max_cost: Option<f64>,
}

pub(crate) struct Session<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) options: &'a FixOptions,
    pub(crate) config: Config,
    pub(crate) workers: Vec<Box<dyn Worker>>,
    /// The caller's, and that together with the time limit.
    cancel: &'a Cancel,
    pub(crate) deadline: Cancel,
    writer: Writer<'a>,
    pub(crate) run: Mutex<Run>,
    /// Calls of an earlier process that this one counts again, as it meets their recorded replies. `past` keeps
    /// the paid ones within the limit.
    replayed: usize,
    resume_cache: Option<ResumeCache>,
    progress: ProgressFn<'a>,
}

/// One search.
pub(crate) struct SearchInputs<'a> {
    pub(crate) judge: &'a Judge<'a>,
    pub(crate) index: &'a CodeIndex,
    pub(crate) worker_calls: &'a WorkerCalls<'a>,
    pub(crate) agent_sandbox: Option<&'a Sandbox>,
    pub(crate) text: &'a str,
    pub(crate) assignment: Option<&'a Assignment>,
}

/// Goes on with a run that is waiting, was stopped, or has spent its budget. One that has succeeded is returned as
/// it is.
pub fn resume(
    workspace: &Workspace,
    run: &Run,
    limits: &ResumeOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(&Run) + Sync),
) -> Result<Run> {
    let is_over = matches!(run.status, Status::Fixed | Status::NothingToFix)
        || run.status == Status::Review && run.plan.is_none()
        || run.status == Status::Reverted && run.stop == Some(Stop::Fixed);
    let mut orders = match run.orders.clone() {
        _ if is_over => return Ok(run.clone()),
        Some(orders) => orders,
        None => {
            return Err(Error::new(format!("run {} was not stored with its options", run.run)).hint("start it again"));
        }
    };
    let options = &mut orders.options;
    options.time = limits.time.unwrap_or(options.time);
    options.max_calls = limits.max_calls.unwrap_or(options.max_calls);
    options.max_cost = limits.max_cost.or(options.max_cost);
    options.fresh = false;
    let mut there = Workspace::open(&orders.cwd)?;
    there.backend = workspace.backend;
    there.trusted_revision.clone_from(&workspace.trusted_revision);
    start_run(&there, &orders, Some(run), cancel, progress)
}

pub(crate) fn start_run(
    workspace: &Workspace,
    orders: &RunOptions,
    earlier: Option<&Run>,
    cancel: &Cancel,
    progress: ProgressFn<'_>,
) -> Result<Run> {
    let began = Instant::now();
    let options = &orders.options;
    let config = Config::read(workspace)?;
    let stats = earlier.map(|it| it.stats.clone()).unwrap_or_default();
    let workers = options.workers(&workspace.project, &config, stats.cost.unwrap_or_default())?;
    switchback_search::policy(&options.policy)?;

    let store = workspace.store()?;
    let writer = match earlier {
        Some(run) => store.reopen(&run.entry)?,
        None => store.begin(&format!("{:08x}", fastrand::u32(..)), began)?,
    };
    let run = Run::read(&store, &writer.entry, true)?;
    let deadline = cancel.after(options.time.saturating_sub(writer.elapsed()));
    let replayed = stats.cached_calls + stats.worker_calls;
    let mut resume_cache = earlier.map(|_| ResumeCache::new(options.max_calls.saturating_sub(stats.worker_calls)));
    resume_cache
        .iter_mut()
        .try_for_each(|resume_cache| store.replay(&writer.entry, true, &mut |_, event| resume_cache.absorb(event)))?;
    let run = run.into();
    let session = Session {
        workspace,
        options,
        config,
        workers,
        cancel,
        deadline,
        writer,
        run,
        replayed,
        resume_cache,
        progress,
    };
    let stored = serde_json::to_value(orders).unwrap_or_default();
    session.log(match earlier {
        Some(_) => Event::Resumed { orders: stored },
        None => Event::Started {
            project: workspace.project.dir.to_string_lossy().into_owned(),
            workers: session.workers.iter().map(|worker| worker.name().to_owned()).collect(),
            policy: options.policy.clone(),
            seed: options.seed,
            jobs: options.jobs,
            seconds: options.time.as_secs_f64(),
            max_calls: options.max_calls,
            orders: stored,
            by: workspace.project.user(),
            version: env!("CARGO_PKG_VERSION").into(),
        },
    })?;
    session.phase("pinning the work tree")?;
    let outcome = match (&orders.build, &orders.heal) {
        (Some(build), _) => session.build(build),
        (_, Some(heal)) => session.heal(heal),
        _ => session.fix(),
    };
    match outcome {
        Ok(()) => {}
        // Whatever was cut short may have ended in an error of its own.
        Err(_) if session.deadline.is_cancelled() => session.finish(Stop::OutOfTime, None)?,
        Err(error) => {
            // If the store itself is what failed, its error is the one already in hand.
            let _ = session.log(Event::Failed { error: error.clone() });
            return Err(error);
        }
    }
    Run::read(&store, &session.writer.entry, true)
}

impl SearchInputs<'_> {
    pub(crate) fn setup<'a>(&'a self, session: &'a Session<'_>) -> EnvironmentParts<'a> {
        let &Self { judge, index, worker_calls, agent_sandbox, text, assignment } = self;
        let workers = &session.workers;
        let context_bytes = session.config.context_bytes();
        let coverage_time = session.time_left() / 4;
        EnvironmentParts {
            judge,
            index,
            context_bytes,
            workers,
            worker_calls,
            agent_sandbox,
            text,
            assignment,
            coverage_time,
        }
    }
}

impl Session<'_> {
    pub(crate) fn specs(&self) -> Result<Vec<Spec>> {
        self.config.specs(&self.workspace.project, &self.options.command)
    }

    pub(crate) fn suite(&self, start: &State, specs: Vec<Spec>, backend: Backend) -> Result<Suite> {
        self.phase("building")?;
        let mut settings = self.config.sandbox(backend);
        settings.unreadable.clone_from(&self.workspace.unreadable);
        let suite = Suite::starting_at(start.clone(), specs, settings, &self.deadline)?;
        caveats(start.base(), suite.sandbox()).into_iter().try_for_each(|text| self.note(text))?;
        Ok(suite)
    }

    pub(crate) fn worker_calls<'a>(
        &'a self,
        base: &Base,
        log: &'a (dyn Fn(Event) -> Result<()> + Sync),
    ) -> WorkerCalls<'a> {
        let mut worker_calls = WorkerCalls::new(base, self.options.seed, self.options.fresh, log);
        worker_calls.resume_cache = self.resume_cache.as_ref();
        worker_calls
    }

    /// Where agents work, if there are any.
    pub(crate) fn agent_sandbox(&self, sandbox: &Sandbox) -> Result<Option<Sandbox>> {
        self.workers.iter().any(|it| it.is_agent()).then(|| sandbox.for_guests()).transpose()
    }

    /// It ends within `time`, and with the judge's word on what it has found.
    pub(crate) fn search(
        &self,
        inputs: &SearchInputs<'_>,
        calls: usize,
        time: Duration,
        cancel: &Cancel,
    ) -> Result<Stop> {
        self.phase("ranking suspects")?;
        let tuning = Tuning { jobs: self.options.jobs.clamp(1, 256), slow_steps: inputs.judge.suite.is_built() };
        let for_the_judge = (inputs.judge.baseline.report.elapsed * 4 + Duration::from_secs(4)).min(time / 6);
        let budget = Budget { looking: cancel.after(time - for_the_judge), deadline: cancel.clone(), calls };
        search(
            &Environment::new(inputs.setup(self)),
            switchback_search::policy(&self.options.policy)?,
            VALUES[0].1,
            &budget,
            tuning,
        )
    }

    pub(crate) fn test_layout(&self, baseline: &Baseline) -> Result<TestLayout> {
        self.config.test_layout(&baseline.state, &self.specs()?, &baseline.report)
    }

    pub(crate) fn note_idle_patterns(&self, state: &State) -> Result<()> {
        let architecture_rules =
            ArchitectureRules { rules: &self.config.rules(), test_layout: &self.test_layout(&Baseline::empty(state))? };
        crate::verify::patterns_match(architecture_rules, &[state]).or_else(|error| self.note(error.message))
    }

    /// Recorded replies count, so that a repeated run ends where the first did.
    pub(crate) fn calls_left(&self) -> usize {
        let stats = &self.run.lock().stats;
        (self.options.max_calls.saturating_add(self.replayed)).saturating_sub(stats.worker_calls + stats.cached_calls)
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.options.time.saturating_sub(self.writer.elapsed())
    }

    pub(crate) fn log_baseline(&self, suite: &Suite, Baseline { state, report, targets, .. }: &Baseline) -> Result<()> {
        let red =
            targets.iter().filter_map(|id| Some(RedResult::new(id.clone(), report.failure(id)?.headline()))).collect();
        let command = suite.runner().spec().argv.clone();
        self.log(Event::Baseline { state: state.id(), command, green: report.green().count(), red })
    }

    /// A commit's last line, by which `audit --expect` can tell that the log up to here has not been rewritten.
    pub(crate) fn trailer(&self) -> String {
        format!("Switchback-Log: {} {}\n", self.writer.entry.id, self.writer.head())
    }

    pub(crate) fn finish(&self, stop: Stop, branch: Option<String>) -> Result<()> {
        let stop = match stop {
            Stop::OutOfTime if self.cancel.is_cancelled() => Stop::Interrupted,
            Stop::OutOfMoney if self.run.lock().stats.worker_calls >= self.options.max_calls => Stop::OutOfCalls,
            stop => stop,
        };
        self.log(Event::Finished { stop, branch })
    }

    pub(crate) fn phase(&self, text: &str) -> Result<()> {
        self.log(Event::Phase { text: text.into() })
    }

    pub(crate) fn note(&self, text: String) -> Result<()> {
        self.log(Event::Note { text })
    }

    pub(crate) fn log(&self, event: Event) -> Result<()> {
        let mut run = self.run.lock();
        run.absorb(self.writer.append(&event)?, event);
        (self.progress)(&run);
        Ok(())
    }
}
