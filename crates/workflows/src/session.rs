//! What `fix` and `build` share: a run's orders, workers, budget and log.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use switchback_environment::{Assignment, Desk, Environment, Past, Setup};
use switchback_events::{Cancel, Error, Event, Red, Result, Stop, lock};
use switchback_judge::{Baseline, Guard, Judge, Law};
use switchback_perception::Index;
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
pub(crate) type Progress<'a> = &'a (dyn Fn(&Run) + Sync);

/// What a run was asked to do. It is stored, so a field may only be added, with a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Orders {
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
    past: Option<Past>,
    progress: Progress<'a>,
}

/// One search.
pub(crate) struct Quest<'a> {
    pub(crate) judge: &'a Judge<'a>,
    pub(crate) index: &'a Index,
    pub(crate) desk: &'a Desk<'a>,
    pub(crate) guests: Option<&'a Sandbox>,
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
    (options.time, options.max_calls) =
        (limits.time.unwrap_or(options.time), limits.max_calls.unwrap_or(options.max_calls));
    (options.max_cost, options.fresh) = (limits.max_cost.or(options.max_cost), false);
    let mut there = Workspace::open(&orders.cwd)?;
    there.backend = workspace.backend;
    there.trusted_revision.clone_from(&workspace.trusted_revision);
    conduct(&there, &orders, Some(run), cancel, progress)
}

pub(crate) fn conduct(
    workspace: &Workspace,
    orders: &Orders,
    earlier: Option<&Run>,
    cancel: &Cancel,
    progress: Progress<'_>,
) -> Result<Run> {
    let (began, options, config) = (Instant::now(), &orders.options, Config::read(workspace)?);
    let stats = earlier.map(|it| it.stats.clone()).unwrap_or_default();
    let workers = options.workers(&workspace.project, &config, stats.cost.unwrap_or_default())?;
    switchback_search::policy(&options.policy)?;

    let store = workspace.store()?;
    let writer = match earlier {
        Some(run) => store.reopen(&run.entry)?,
        None => store.begin(&format!("{:08x}", fastrand::u32(..)), began)?,
    };
    let (run, deadline) =
        (Run::read(&store, &writer.entry, true)?, cancel.after(options.time.saturating_sub(writer.elapsed())));
    let replayed = stats.cached_calls + stats.worker_calls;
    let mut past = earlier.map(|_| Past::new(options.max_calls.saturating_sub(stats.worker_calls)));
    past.iter_mut().try_for_each(|past| store.replay(&writer.entry, true, &mut |_, event| past.absorb(event)))?;
    let run = run.into();
    let session =
        Session { workspace, options, config, workers, cancel, deadline, writer, run, replayed, past, progress };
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

impl Quest<'_> {
    pub(crate) fn setup<'a>(&'a self, session: &'a Session<'_>) -> Setup<'a> {
        let (&Self { judge, index, desk, guests, text, assignment }, workers) = (self, &session.workers);
        let (context_bytes, coverage_time) = (session.config.context_bytes(), session.time_left() / 4);
        Setup { judge, index, context_bytes, workers, desk, guests, text, assignment, coverage_time }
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

    pub(crate) fn desk<'a>(&'a self, base: &Base, log: &'a (dyn Fn(Event) -> Result<()> + Sync)) -> Desk<'a> {
        let mut desk = Desk::new(base, self.options.seed, self.options.fresh, log);
        desk.past = self.past.as_ref();
        desk
    }

    /// Where agents work, if there are any.
    pub(crate) fn guests(&self, sandbox: &Sandbox) -> Result<Option<Sandbox>> {
        self.workers.iter().any(|it| it.roams()).then(|| sandbox.for_guests()).transpose()
    }

    /// It ends within `time`, and with the judge's word on what it has found.
    pub(crate) fn search(&self, quest: &Quest<'_>, calls: usize, time: Duration, cancel: &Cancel) -> Result<Stop> {
        self.phase("ranking suspects")?;
        let tuning = Tuning { jobs: self.options.jobs.clamp(1, 256), slow_steps: quest.judge.suite.is_built() };
        let for_the_judge = (quest.judge.baseline.report.elapsed * 4 + Duration::from_secs(4)).min(time / 6);
        let budget = Budget { looking: cancel.after(time - for_the_judge), deadline: cancel.clone(), calls };
        search(
            &Environment::new(quest.setup(self)),
            switchback_search::policy(&self.options.policy)?,
            VALUES[0].1,
            &budget,
            tuning,
        )
    }

    pub(crate) fn guard(&self, baseline: &Baseline) -> Result<Guard> {
        self.config.guard(&baseline.state, &self.specs()?, &baseline.report)
    }

    pub(crate) fn note_idle_patterns(&self, state: &State) -> Result<()> {
        let law = Law { rules: &self.config.rules(), guard: &self.guard(&Baseline::empty(state))? };
        crate::verify::patterns_match(law, &[state]).or_else(|error| self.note(error.message))
    }

    /// Recorded replies count, so that a repeated run ends where the first did.
    pub(crate) fn calls_left(&self) -> usize {
        let stats = &lock(&self.run).stats;
        (self.options.max_calls.saturating_add(self.replayed)).saturating_sub(stats.worker_calls + stats.cached_calls)
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.options.time.saturating_sub(self.writer.elapsed())
    }

    pub(crate) fn log_baseline(&self, suite: &Suite, Baseline { state, report, targets, .. }: &Baseline) -> Result<()> {
        let red = targets.iter().filter_map(|id| Some(Red::new(id.clone(), report.failure(id)?.headline()))).collect();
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
            Stop::OutOfMoney if lock(&self.run).stats.worker_calls >= self.options.max_calls => Stop::OutOfCalls,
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
        let mut run = lock(&self.run);
        run.absorb(self.writer.append(&event)?, event);
        (self.progress)(&run);
        Ok(())
    }
}
