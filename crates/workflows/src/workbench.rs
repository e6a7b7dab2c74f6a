//! States of the work tree that another program edits, runs and submits, with no search.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_events::{Edit, Error, Result, TestId};
use switchback_judge::{JudgeCache, Patch};
use switchback_languages::Source;
use switchback_runners::{Suite, TestPlan, TestStatus, TimeLimit, Timeouts};
use switchback_sandbox::{Exit, Sandbox};
use switchback_state::{State, patch};
use switchback_text as text;
use switchback_workers::Change;

use crate::applying::Judged;
use crate::config::Config;
use crate::{RedTest, Verification, Workspace, code};

/// Each holds a copy of the tree. Beyond this many, the oldest goes with its states.
const MOST_FORKS: usize = 4;
const LIMIT: TimeLimit = TimeLimit::seconds(60, 120);

/// A state is named by the id in its [`Position`]. `None` means the current one.
pub struct Workbench<'a> {
    workspace: &'a Workspace,
    command: Vec<String>,
    shelf: Mutex<KnownStates>,
}

#[derive(Default)]
struct KnownStates {
    forks: Vec<Arc<PinnedTree>>,
    states: HashMap<String, (Arc<PinnedTree>, State)>,
    current: Option<String>,
}

/// The work tree at one moment, with its settings as they then were.
struct PinnedTree {
    start: State,
    config: Config,
    records: JudgeCache,
    /// Built when it is first needed.
    suite: Mutex<Option<Arc<Suite>>>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Position {
    pub state: String,
    /// The state that it was first made from.
    pub parent: Option<String>,
    /// The paths in which it differs from the work tree as that was forked.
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
    /// `None` if it was killed.
    pub exit_code: Option<i32>,
    /// How it ended, in words.
    pub ending: String,
    pub output: String,
}

pub(crate) fn name(state: &State) -> String {
    format!("{:.12}", state.id().0.to_string())
}

/// Each change is made to what those before it have left.
pub(crate) fn edited(state: &State, changes: &[Change]) -> Result<State, String> {
    let step = |state: State, change: &Change| {
        let path = change.path.as_deref().ok_or("each edit needs a path")?.trim_start_matches("./");
        let content = state.read(path);
        let source = Source::parse(path, content.clone().unwrap_or_default());
        let edits = match (&change.symbol, &change.after, &change.old) {
            (None, None, None) => {
                vec![Edit::between(path, content.as_deref().unwrap_or_default(), change.source.as_bytes())]
            }
            _ => change.edits(path, content.as_deref(), source.as_ref(), None)?,
        };
        source.is_none_or(|it| it.parses_after(&edits)).then_some(()).ok_or(format!("{path} would not parse"))?;
        state.edit(&edits).map_err(|it| it.to_string())
    };
    changes.iter().try_fold(state.clone(), step)
}

impl<'a> Workbench<'a> {
    /// An empty `command` is taken from `switchback.toml`, or detected.
    pub fn new(workspace: &'a Workspace, command: &[String]) -> Self {
        Self { workspace, command: command.to_vec(), shelf: Mutex::default() }
    }

    /// The work tree as it is now becomes the current state.
    pub fn fork(&self, cancel: &Cancel) -> Result<Position> {
        let config = Config::read(self.workspace)?;
        let start = State::of(self.workspace.pin(cancel)?);
        let id = name(&start);
        let mut shelf = self.shelf.lock();
        if !shelf.states.contains_key(&id) {
            let fork = Arc::new(PinnedTree {
                start: start.clone(),
                config,
                records: JudgeCache::default(),
                suite: Mutex::default(),
            });
            if shelf.forks.len() == MOST_FORKS {
                let oldest = shelf.forks.remove(0);
                shelf.states.retain(|_, it| !Arc::ptr_eq(&it.0, &oldest));
            }
            shelf.forks.push(fork.clone());
            shelf.states.insert(id.clone(), (fork, start));
        }
        drop(shelf);
        self.go(&id)
    }

    pub fn place(&self, state: Option<&str>) -> Result<Position> {
        let (_, state) = self.find(state)?;
        let files = state.changes().iter().map(|it| it.path.clone()).collect();
        Ok(Position { state: name(&state), parent: state.lineage().nth(1).map(name), files })
    }

    /// Makes a state current; with `None`, the current one's parent.
    pub fn back(&self, state: Option<&str>) -> Result<Position> {
        let first =
            || Error::new("this is the work tree as it was forked, so there is nothing before it").hint("name a state");
        self.go(&state.map_or_else(|| self.place(None)?.parent.ok_or_else(first), |it| Ok(it.into()))?)
    }

    pub fn read(&self, state: Option<&str>, path: &str, symbol: Option<&str>) -> Result<String> {
        let bytes = self.find(state)?.1.read(path.trim_start_matches("./")).ok_or_else(|| {
            Error::new(format!("the state has no file {path}"))
                .hint("give a path from the top of the repository, that git does not ignore")
        })?;
        let Some(symbol) = symbol else { return Ok(text::decode(&bytes)) };
        let nodes = Source::parse(path, bytes.clone()).map(|it| it.nodes).unwrap_or_default();
        let found = nodes.iter().find(|it| it.symbol == symbol).map(|it| text::decode(&bytes[it.range.clone()]));
        found.ok_or_else(|| Error::new(format!("{path} has no symbol `{symbol}`")).hint("read the whole file"))
    }

    /// Each change is made to what those before it have left. The new state becomes current.
    pub fn edit(&self, state: Option<&str>, changes: &[Change]) -> Result<Position> {
        let (fork, parent) = self.find(state)?;
        let refused =
            |why: String| Error::new("the edits were not made").cause(why).hint("correct them; the state is as it was");
        let made = edited(&parent, changes).map_err(refused)?;
        // Its parent is the state that was named, and not one in between.
        let made = parent.changed(&parent.changes_to(&made)).unwrap_or(made);
        let id = name(&made);
        self.shelf.lock().states.entry(id.clone()).or_insert((fork, made));
        self.go(&id)
    }

    pub fn diff(&self, state: Option<&str>) -> Result<String> {
        Ok(patch::text(&self.find(state)?.1.file_changes()))
    }

    /// With no `tests`, the whole suite.
    pub fn test(&self, state: Option<&str>, tests: &[String], cancel: &Cancel) -> Result<TestRun> {
        let (fork, state) = self.find(state)?;
        let suite = self.suite(&fork, cancel)?;
        let limit = fork.config.test.timeout.map_or(LIMIT, TimeLimit::from);
        let plan = TestPlan {
            tests: (!tests.is_empty()).then(|| tests.iter().map(TestId::from).collect()),
            ..TestPlan::whole(Timeouts::new(limit, limit, LIMIT))
        };
        let report = code::finished(suite.run(&state, &plan, cancel)?, cancel)?;
        report.trouble.clone().map_or(Ok(()), Err)?;
        let failed: Vec<_> = report
            .failures()
            .map(|(id, it)| RedTest { test: id.to_string(), message: text::cut(&it.message, 3000) })
            .collect();
        let passed = report.green().count();
        let skipped = report.tests.values().filter(|it| it.status == TestStatus::Skipped).count();
        if passed + skipped + failed.len() == 0 {
            return Err(Error::new("no test was run").hint("run them all once, to see their ids"));
        }
        Ok(TestRun { passed, skipped, failed, seconds: report.elapsed.as_secs_f64() })
    }

    /// Runs a line of `sh` at the top of a state, whether or not the project has tests.
    pub fn shell(&self, state: Option<&str>, line: &str, timeout: Duration, cancel: &Cancel) -> Result<ShellRun> {
        let (fork, state) = self.find(state)?;
        let suite = self.suite(&fork, cancel);
        // A base has one sandbox at a time.
        let _alone = suite.is_err().then(|| fork.suite.lock());
        let own = || Sandbox::new(state.base().clone(), fork.config.sandbox(self.workspace.backend)).map(Arc::new);
        let sandbox = suite.as_ref().map_or_else(|_| own(), |it| Ok(it.sandbox().clone()))?;
        let mut view = sandbox.view(&state, None)?;
        let output = view.run(&switchback_sandbox::Command::new(["sh", "-c", line], view.root()), timeout, cancel)?;
        let exit_code = if let Exit::Code(code) = output.exit { Some(code) } else { None };
        Ok(ShellRun { exit_code, ending: format!("it {}", output.exit), output: output.text })
    }

    /// The judge's word on a state, as [`crate::verify`] gives it for a patch. `tests` must be green in it.
    pub fn submit(&self, state: Option<&str>, tests: &[String], cancel: &Cancel) -> Result<Verification> {
        let (fork, after) = self.find(state)?;
        let PinnedTree { start: before, config, records, .. } = &*fork;
        let files = self.place(Some(&name(&after)))?.files;
        if files.is_empty() {
            return Err(Error::new("the state does not differ from the work tree").hint("edit it first"));
        }
        let specs = &config.specs(&self.workspace.project, &self.command)?;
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

    fn go(&self, state: &str) -> Result<Position> {
        self.place(Some(state)).inspect(|it| self.shelf.lock().current = Some(it.state.clone()))
    }

    fn find(&self, state: Option<&str>) -> Result<(Arc<PinnedTree>, State)> {
        let shelf = self.shelf.lock();
        let id = state
            .or(shelf.current.as_deref())
            .ok_or_else(|| Error::new("there is no state yet").hint("fork the work tree first"))?;
        shelf.states.get(id.trim()).cloned().ok_or_else(|| {
            Error::new(format!("there is no state `{id:.40}`"))
                .hint("use an id that a fork or an edit gave; those of the last four forks are kept")
        })
    }

    fn suite(&self, fork: &PinnedTree, cancel: &Cancel) -> Result<Arc<Suite>> {
        let mut suite = fork.suite.lock();
        if let Some(suite) = &*suite {
            return Ok(suite.clone());
        }
        let specs = fork.config.specs(&self.workspace.project, &self.command)?;
        let settings = fork.config.sandbox(self.workspace.backend);
        let built = code::finished(Suite::starting_at(fork.start.clone(), specs, settings, cancel)?, cancel)?;
        Ok(suite.insert(built.into()).clone())
    }
}
