//! Starts or resumes a run, and holds what its steps share.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use switchback_cancel::Cancel;
use switchback_environment::{ResumeCache, WorkerCalls};
use switchback_error::Context;
use switchback_events::{Event, Stop};
use switchback_hints::Result;
use switchback_judge::{Baseline, TestLayout};
use switchback_runners::{RunnerError, Spec, Suite};
use switchback_runs::{CommonOptions, Run, RunFold, RunOptions};
use switchback_sandbox::{Backend, Sandbox, SandboxSettings};
use switchback_settings::Config;
use switchback_state::{Base, State};
use switchback_store::Events;
use switchback_workers::Worker;
use switchback_workspace::{OpenProject, caveats};

use crate::{ProgressFn, RunLog, workers};

type NewSuite = fn(State, Vec<Spec>, SandboxSettings, &Cancel) -> Result<Suite, RunnerError>;

/// One process's part of a run: its settings, workers, budget and log.
pub struct Session<'a> {
    pub project: &'a OpenProject,
    pub options: &'a CommonOptions,
    pub config: Config,
    /// The workers, cheapest first.
    pub workers: Vec<Box<dyn Worker>>,
    pub log: RunLog<'a>,
    /// Fires when the time is up, or when the caller cancels.
    pub deadline: Cancel,
    /// Fires only when the caller cancels.
    cancel: &'a Cancel,
    /// How many calls earlier processes made. A resumed search replays their replies and counts them again, so these
    /// are added to the limit.
    earlier_calls: usize,
    resume_cache: Option<ResumeCache>,
}

/// Starts a run, or resumes `earlier`, and calls `work` in it. `work` must end the log with [`Session::finish`].
pub fn start_run(
    project: &OpenProject,
    options: &RunOptions,
    earlier: Option<&Run>,
    cancel: &Cancel,
    progress: ProgressFn<'_>,
    work: impl FnOnce(&Session<'_>) -> Result<()>,
) -> Result<Run> {
    let began = Instant::now();
    let common = &options.common;
    let config = Config::read(project)?;
    let spent = earlier.map(|run| run.stats.clone()).unwrap_or_default();
    let workers = workers::of_run(&project.paths, common, &config, spent.cost.unwrap_or_default())?;
    switchback_search::policy(&common.search.policy)?;

    let store = project.store()?;
    let writer = match earlier {
        Some(run) => store.reopen(&run.record.entry)?,
        None => store.begin(&format!("{:08x}", fastrand::u32(..)), began)?,
    };
    let entry = writer.entry.clone();
    let log = RunLog::new(&store, writer, progress)?;
    let mut resume_cache =
        earlier.map(|_| ResumeCache::new(common.limits.max_calls.saturating_sub(spent.worker_calls)));
    if let Some(cache) = &mut resume_cache {
        store.replay(&entry, Events::All, &mut |_, event| cache.absorb(event))?;
    }
    let deadline = cancel.after(common.limits.time.saturating_sub(log.elapsed()));
    let earlier_calls = spent.cached_calls + spent.worker_calls;
    let session =
        Session { project, options: common, config, workers, log, deadline, cancel, earlier_calls, resume_cache };

    let stored = serde_json::to_value(options).unwrap_or_default();
    session.log.append(if earlier.is_some() {
        Event::Resumed { options: stored }
    } else {
        session.first_event(stored)
    })?;
    session.log.phase("pinning the work tree")?;
    match work(&session) {
        Ok(()) => {}
        // Work that was cut short by the deadline may have failed for that reason alone.
        Err(_) if session.deadline.is_cancelled() => session.finish(Stop::OutOfTime, None)?,
        Err(error) => {
            // Ignore a failure to log: if the store itself is what failed, `error` already says so.
            let _ = session.log.append(Event::Failed { error: error.clone().into() });
            return Err(error);
        }
    }
    Ok(RunFold::read(&store, &entry, Events::All)?.run)
}

impl Session<'_> {
    pub fn specs(&self) -> Result<Vec<Spec>> {
        self.config.specs(&self.project.paths, &self.options.task.command)
    }

    /// Builds `start` in a new sandbox.
    pub fn suite(&self, start: &State, specs: Vec<Spec>, backend: Backend) -> Result<Suite> {
        self.set_up(Suite::starting_at, start, specs, backend)
    }

    /// Like [`Session::suite`], but if the user has said what to mend, it does not wait for a large suite to load.
    pub fn suite_to_mend(&self, start: &State, backend: Backend) -> Result<Suite> {
        let is_aimed = !self.options.task.tests.is_empty() || !self.options.task.text.is_empty();
        self.set_up(if is_aimed { Suite::to_focus } else { Suite::starting_at }, start, self.specs()?, backend)
    }

    fn set_up(&self, new_suite: NewSuite, start: &State, specs: Vec<Spec>, backend: Backend) -> Result<Suite> {
        self.log.phase("building")?;
        let suite = new_suite(start.clone(), specs, self.sandbox_settings(backend), &self.deadline)?;
        self.note_caveats(&suite)?;
        Ok(suite)
    }

    pub fn sandbox_settings(&self, backend: Backend) -> SandboxSettings {
        SandboxSettings { unreadable: self.project.unreadable.clone(), ..self.config.sandbox(backend) }
    }

    /// Tells the user how the tests' view differs from the work tree.
    pub fn note_caveats(&self, suite: &Suite) -> Result<()> {
        for caveat in caveats(suite.base().base(), suite.sandbox()) {
            self.log.note(caveat)?;
        }
        Ok(())
    }

    pub fn worker_calls<'a>(&'a self, base: &Base, log: &'a (dyn Fn(Event) -> Result<()> + Sync)) -> WorkerCalls<'a> {
        let mut calls = WorkerCalls::new(base, self.options.search.seed, self.options.workers.fresh, log);
        calls.resume_cache = self.resume_cache.as_ref();
        calls
    }

    /// The sandbox for agents, if any worker is an agent.
    pub fn agent_sandbox(&self, sandbox: &Sandbox) -> Result<Option<Sandbox>> {
        if self.workers.iter().any(|worker| worker.is_agent()) { Ok(Some(sandbox.for_agents()?)) } else { Ok(None) }
    }

    pub fn test_layout(&self, baseline: &Baseline) -> Result<TestLayout> {
        self.config.test_layout(&baseline.state, &self.specs()?, &baseline.report)
    }

    /// Tells the user of patterns under `[architecture]` that match no file of `state`.
    pub fn note_unmatched_patterns(&self, state: &State) -> Result<()> {
        let test_layout = self.test_layout(&Baseline::empty(state))?;
        let all_rules = self.config.rules();
        let rules = all_rules.of_architecture(&test_layout);
        rules.check_patterns(&[state]).or_else(|error| self.log.note(error.to_string()))
    }

    /// How many more worker calls the budget allows. Cached replies count too, so that a repeated run ends where the
    /// first did.
    pub fn calls_left(&self) -> usize {
        let stats = &self.log.run().stats;
        let allowed = self.options.limits.max_calls.saturating_add(self.earlier_calls);
        allowed.saturating_sub(stats.worker_calls + stats.cached_calls)
    }

    pub fn time_left(&self) -> Duration {
        self.options.limits.time.saturating_sub(self.log.elapsed())
    }

    /// The folder for the files that are kept with the run.
    pub fn run_dir(&self) -> Result<PathBuf> {
        let id = self.log.run().run.clone();
        self.project.run_dir(&id)
    }

    /// Writes a file that is kept with the run, and returns its path.
    pub fn keep(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.run_dir()?.join(name);
        std::fs::write(&path, text).context(format_args!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Logs the run's last event, with why it stopped and its branch.
    pub fn finish(&self, stop: Stop, branch: Option<String>) -> Result<()> {
        let stop = match stop {
            Stop::OutOfTime if self.cancel.is_cancelled() => Stop::Interrupted,
            Stop::OutOfMoney if self.log.run().stats.worker_calls >= self.options.limits.max_calls => Stop::OutOfCalls,
            stop => stop,
        };
        self.log.append(Event::Finished { stop, branch })
    }

    fn first_event(&self, options: serde_json::Value) -> Event {
        let CommonOptions { search, limits, .. } = self.options;
        Event::Started {
            project: self.project.paths.dir.to_string_lossy().into_owned(),
            workers: self.workers.iter().map(|worker| worker.name().to_owned()).collect(),
            policy: search.policy.clone(),
            seed: search.seed,
            jobs: search.jobs,
            seconds: limits.time.as_secs_f64(),
            max_calls: limits.max_calls,
            options,
            by: self.project.paths.user(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}
