//! States of the work tree that another program edits, runs and submits, with no search.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_environment::{StateTree, read_text, short_name, with_changes};
use switchback_events::TestId;
use switchback_hints::{Error, Result};
use switchback_judge::{JudgeCache, Patch};
use switchback_runners::{Suite, TestPlan, TestStatus, TimeLimit, Timeouts};
use switchback_sandbox::{Exit, Sandbox};
use switchback_settings::Config;
use switchback_state::{State, patch};
use switchback_text as text;
use switchback_workers::Change;

use crate::applying::Judged;
use crate::{RedTest, Verification, Workspace};

/// The maximum number of forks, each of which holds a copy of the tree. Beyond it, the oldest fork is dropped with its
/// states.
const MOST_FORKS: usize = 4;
const LIMIT: TimeLimit = TimeLimit::seconds(60, 120);

/// A set of states that another program edits and tests. Methods take a state by the id in its [`Position`], or `None`
/// for the current state.
pub struct Workbench<'a> {
    workspace: &'a Workspace,
    command: Vec<String>,
    known: Mutex<KnownStates>,
}

#[derive(Default)]
struct KnownStates {
    forks: Vec<Arc<PinnedTree>>,
    states: StateTree<Arc<PinnedTree>>,
}

/// A snapshot of the work tree, with its settings at that time.
struct PinnedTree {
    start: State,
    config: Config,
    records: JudgeCache,
    /// The test suite, which is set up when it is first needed.
    suite: Mutex<Option<Arc<Suite>>>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Position {
    pub state: String,
    /// The state that this one was first made from.
    pub parent: Option<String>,
    /// The paths in which the state differs from the work tree at the time of the fork.
    pub files: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TestRun {
    pub passed: usize,
    pub skipped: usize,
    pub failed: Vec<RedTest>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ShellRun {
    /// The exit code, or `None` if the command was killed.
    pub exit_code: Option<i32>,
    /// How the command ended, in words.
    pub ending: String,
    pub output: String,
}

impl<'a> Workbench<'a> {
    /// Creates a workbench. If `command` is empty, it is taken from `switchback.toml`, or detected.
    pub fn new(workspace: &'a Workspace, command: &[String]) -> Self {
        Self { workspace, command: command.to_vec(), known: Mutex::default() }
    }

    /// Takes a snapshot of the work tree, and makes it the current state.
    pub fn fork(&self, cancel: &Cancel) -> Result<Position> {
        let config = Config::read(self.workspace)?;
        let start = State::of(self.workspace.pin(cancel)?);
        let id = short_name(&start);
        let mut known = self.known.lock();
        if known.states.get(start.id()).is_none() {
            let fork = Arc::new(PinnedTree {
                start: start.clone(),
                config,
                records: JudgeCache::default(),
                suite: Mutex::default(),
            });
            if known.forks.len() == MOST_FORKS {
                let oldest = known.forks.remove(0);
                known.states.retain(|fork| !Arc::ptr_eq(fork, &oldest));
            }
            known.forks.push(fork.clone());
            known.states.add(start, fork);
        }
        drop(known);
        self.go(&id)
    }

    pub fn place(&self, state: Option<&str>) -> Result<Position> {
        let (_, state) = self.find(state)?;
        let files = state.changes().iter().map(|change| change.path.to_string()).collect();
        Ok(Position { state: short_name(&state), parent: state.lineage().nth(1).map(short_name), files })
    }

    /// Makes a state current; with `None`, the current one's parent.
    pub fn back(&self, state: Option<&str>) -> Result<Position> {
        let first =
            || Error::new("this is the work tree as it was forked, so there is nothing before it").hint("name a state");
        self.go(&state.map_or_else(|| self.place(None)?.parent.ok_or_else(first), |state| Ok(state.into()))?)
    }

    pub fn read(&self, state: Option<&str>, path: &str, symbol: Option<&str>) -> Result<String> {
        read_text(&self.find(state)?.1, path.as_ref(), symbol)
    }

    /// Applies `changes` in order, each to the result of the one before. The new state becomes current.
    pub fn edit(&self, state: Option<&str>, changes: &[Change]) -> Result<Position> {
        let (fork, parent) = self.find(state)?;
        let refused =
            |why: String| Error::new("the edits were not made").cause(why).hint("correct them; the state is as it was");
        let made = with_changes(&parent, changes).map_err(refused)?;
        let id = short_name(&made);
        self.known.lock().states.add(made, fork);
        self.go(&id)
    }

    pub fn diff(&self, state: Option<&str>) -> Result<String> {
        Ok(patch::text(&self.find(state)?.1.file_changes()))
    }

    /// Runs `tests` on a state, or the whole suite if `tests` is empty.
    pub fn test(&self, state: Option<&str>, tests: &[String], cancel: &Cancel) -> Result<TestRun> {
        let (fork, state) = self.find(state)?;
        let suite = self.suite(&fork, cancel)?;
        let limit = fork.config.test.timeout.map_or(LIMIT, TimeLimit::from);
        let plan = TestPlan {
            tests: (!tests.is_empty()).then(|| tests.iter().map(TestId::from).collect()),
            ..TestPlan::whole(Timeouts::new(limit, limit, LIMIT))
        };
        let report = cancel.unless_cancelled(suite.run(&state, &plan, cancel)?)?;
        report.trouble.clone().map_or(Ok(()), Err)?;
        let failed: Vec<_> = report
            .failures()
            .map(|(id, failure)| RedTest::new(id.to_string(), text::cut(&failure.message, 3000)))
            .collect();
        let passed = report.green().count();
        let skipped = report.tests.values().filter(|value| value.status == TestStatus::Skipped).count();
        if passed + skipped + failed.len() == 0 {
            return Err(Error::new("no test was run").hint("run them all once, to see their ids"));
        }
        Ok(TestRun { passed, skipped, failed, seconds: report.elapsed.as_secs_f64() })
    }

    /// Runs a line of `sh` in the root folder of a state, whether or not the project has tests.
    pub fn shell(&self, state: Option<&str>, line: &str, timeout: Duration, cancel: &Cancel) -> Result<ShellRun> {
        let (fork, state) = self.find(state)?;
        let suite = self.suite(&fork, cancel);
        // A base has one sandbox at a time.
        let _alone = suite.is_err().then(|| fork.suite.lock());
        let own = || Sandbox::new(state.base().clone(), fork.config.sandbox(self.workspace.backend)).map(Arc::new);
        let sandbox = suite.as_ref().map_or_else(|_| own(), |suite| Ok(suite.sandbox().clone()))?;
        let mut view = sandbox.view(&state, None)?;
        view.start_services(&fork.config.test.env, cancel)?.map_or(Ok(()), Err)?;
        let output = view.run(&switchback_sandbox::Command::new(["sh", "-c", line], view.root()), timeout, cancel)?;
        let exit_code = if let Exit::Code(code) = output.exit { Some(code) } else { None };
        Ok(ShellRun { exit_code, ending: format!("it {}", output.exit), output: output.text })
    }

    /// Judges a state, as [`crate::verify`] does a patch. `tests` must be green in it.
    pub fn submit(&self, state: Option<&str>, tests: &[String], cancel: &Cancel) -> Result<Verification> {
        let (fork, after) = self.find(state)?;
        let PinnedTree { start: before, config, records, .. } = &*fork;
        let files = self.place(Some(&short_name(&after)))?.files;
        if files.is_empty() {
            return Err(Error::new("the state does not differ from the work tree").hint("edit it first"));
        }
        let specs = &config.specs(&self.workspace.paths, &self.command)?;
        let rules = &config.rules();
        let patch = Patch {
            left_out: &[],
            before,
            after: &after,
            opaque: &[],
            specs,
            protected: &config.test.protected,
            rules,
            cache: records,
            intent: None,
            wants_tests: false,
            only_affected: false,
        };
        let goal = config.goal(tests);
        let judgement = switchback_judge::verify(&patch, &*self.suite(&fork, cancel)?, &goal, cancel)?;
        Ok(Verification { files, ..Verification::default() }.with(judgement, &[]))
    }

    /// Writes a state into the work tree: all of it or none. If the tree has changed since the fork, the state is
    /// merged with that and judged first.
    pub fn apply(&self, state: Option<&str>) -> Result<()> {
        let (_, state) = self.find(state)?;
        let changes = &state.file_changes();
        let judged = Judged { changes, state: Some(state.id()), command: &self.command, mended: &[], findings: &[] };
        judged.apply(self.workspace).map(drop).map_err(|error| error.hint("fork again, and make the edits there"))
    }

    fn go(&self, name: &str) -> Result<Position> {
        let (_, state) = self.find(Some(name))?;
        self.known.lock().states.go_to(state.id());
        self.place(Some(name))
    }

    fn find(&self, name: Option<&str>) -> Result<(Arc<PinnedTree>, State)> {
        let known = self.known.lock();
        let (state, fork) = match name {
            None => known
                .states
                .current()
                .ok_or_else(|| Error::new("there is no state yet").hint("fork the work tree first"))?,
            Some(name) => known.states.named(name.trim()).ok_or_else(|| {
                Error::new(format!("there is no state `{name:.40}`"))
                    .hint("use an id that a fork or an edit gave; those of the last four forks are kept")
            })?,
        };
        Ok((fork.clone(), state.clone()))
    }

    fn suite(&self, fork: &PinnedTree, cancel: &Cancel) -> Result<Arc<Suite>> {
        let mut suite = fork.suite.lock();
        if let Some(suite) = &*suite {
            return Ok(suite.clone());
        }
        let specs = fork.config.specs(&self.workspace.paths, &self.command)?;
        let settings = fork.config.sandbox(self.workspace.backend);
        let built = cancel.unless_cancelled(Suite::starting_at(fork.start.clone(), specs, settings, cancel)?)?;
        Ok(suite.insert(built.into()).clone())
    }
}
