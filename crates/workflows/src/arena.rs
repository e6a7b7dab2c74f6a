//! Exposes the decision process of `fix` as an environment for an external policy.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use switchback_architecture::Patterns;
use switchback_cancel::Cancel;
use switchback_environment::{
    Env, Environment, EnvironmentParts, HiddenTests, Metrics, Outcome, Reward, Step, WorkerCalls, read_text,
    short_name, with_changes,
};
use switchback_events::{Action, StateId};
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Judge};
use switchback_perception::CodeIndex;
use switchback_runners::Suite;
use switchback_settings::Config;
use switchback_state::{FileContents, State, patch};
use switchback_text as text;
use switchback_workers::{Change, Lookup, Templates, Worker};

use crate::{RedTest, Workspace};

const MOST_SUSPECTS: usize = 10;
const MOST_FAILURES: usize = 20;

/// The options of `switchback serve env`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ArenaOptions {
    pub text: String,
    pub command: Vec<String>,
    /// Patterns for the files of tests that only the judge sees.
    pub hidden: Vec<String>,
}

/// One task, measured once, in which any number of episodes can be played.
pub struct Arena<'a> {
    start: Environment<'a>,

    visible: &'a State,
    places: Vec<PathBuf>,
}

/// One episode in an arena. A fork continues independently, and costs only a copy of the list of states.
pub struct Episode<'a> {
    arena: &'a Arena<'a>,
    env: Environment<'a>,
    actions: Vec<Action>,
    is_over: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Observation {
    /// Names the current state by its content.
    pub state: String,
    /// The first tests that are red in it.
    pub failing: Vec<RedTest>,
    /// From the start of the episode.
    pub diff: String,
    /// What is legal now. An action's number is its index. Empty once the episode is over.
    pub actions: Vec<Move>,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Move {
    /// `submit`, `goto`, `merge`, `run`, `rewrite`, `rename`, `inspect`, `definitions`, `references` or `apply`.
    pub kind: String,
    /// The node that it is about, as `path:symbol`; or the state.
    pub target: String,
    /// What an `apply` would change.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label: String,
    /// How suspect the node is, up to 1; for a state, how many tests it seemed to mend; for an `apply`, minus the size of the edit.
    pub score: f64,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Transition {
    /// What happened, in words. For `inspect` and its kin, what was asked for.
    pub outcome: String,
    /// The state that the step made, if it can be gone to.
    pub made: Option<String>,
    /// How many tests that state seemed to mend in a quick run. A cheat can raise it, so it is no part of the reward.
    pub mended: usize,
    /// All that the quick run showed, if there was one. Switchback's own search steers by these.
    pub metrics: Option<QuickRun>,
    /// The sum of its parts.
    pub reward: f64,
    pub parts: Reward,
    /// A state was submitted.
    pub terminated: bool,
}

/// What a quick run shows of a new state. It can rule a state out; only the judge can accept one.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct QuickRun {
    /// How many tests are red, and how many of those were green at the start.
    pub remaining: usize,
    pub broken: usize,
    /// The share of the red tests that get further than in the parent before they fail.
    pub further: f64,
    /// How much closer their values are to the expected ones, from -1 to 1.
    pub nearer: f64,
    /// How many of the parent's compiler errors have gone.
    pub errors_shed: i64,
    /// The size of the patch, in bytes.
    pub size: usize,
    /// The tests that are still red have nothing to do with the edited node.
    pub settled: bool,
}

/// Measures the baseline of the work tree's tests, and calls `play` with the arena. Code that runs in it cannot read
/// git's history, earlier runs or the hidden tests.
pub fn arena<T>(
    workspace: &Workspace,
    options: &ArenaOptions,
    cancel: &Cancel,
    play: impl FnOnce(&Arena<'_>) -> T,
) -> Result<T> {
    let config = Config::read(workspace)?;
    let whole = State::of(workspace.pin(cancel)?);
    let mut hidden = FileContents::new();
    for pattern in &options.hidden {
        let patterns: Patterns = serde_json::from_value(pattern.as_str().into())
            .map_err(|cause| Error::new("a pattern is not valid").cause(cause))?;
        let paths = Vec::from_iter(whole.files().filter(|path| patterns.matches(path)));
        paths.first().ok_or_else(|| {
            Error::new(format!("no file matches `{pattern}`, which is to be hidden"))
                .hint("write it from the top of the repository")
        })?;
        hidden.extend(paths.into_iter().map(|path| (path.to_owned(), whole.file(path))));
    }
    let visible = whole.with(hidden.keys().map(|key| (key.clone(), None)).collect());
    let specs = config.specs(&workspace.paths, &options.command)?;
    let mut settings = config.sandbox(workspace.backend);
    settings.hidden = workspace.other_versions(whole.base());
    settings.hidden.extend(hidden.keys().map(|key| whole.base().tree.join(key)));
    let places = [&settings.hidden[..], &[workspace.paths.root.clone(), whole.base().tree.clone()]].concat();
    let suite = &Suite::starting_at(visible.clone(), specs.clone(), settings, cancel)?;
    let measure = |state: &State| {
        let baseline = Baseline::measure(suite, state, &config.goal(&[]), cancel)?;
        let baseline = baseline.ok_or_else(|| Error::new("stopped before the tests had run"))?;
        config.test_layout(state, &specs, &baseline.report).map(|test_layout| (baseline, test_layout))
    };
    let seen = measure(&visible)?;
    let all = (!hidden.is_empty()).then(|| measure(&visible.with(hidden.clone()))).transpose()?;
    let all = all.as_ref().unwrap_or(&seen);
    let rules = &config.rules();
    if all.0.targets.is_empty() {
        return Err(
            Error::new("no test is red, so there is nothing for a policy to do").hint("add a test that shows a bug")
        );
    }
    let workers: [Box<dyn Worker>; 1] = [Box::new(Templates)];
    let worker_calls = &WorkerCalls::new(whole.base(), 0, false, &|_| Ok(()));
    let judge = &Judge::new(suite, &seen.0, &seen.1, rules);
    let index = &CodeIndex::new(cancel);
    let judge_of_all = &Judge::new(suite, &all.0, &all.1, rules);
    let hidden_tests = (!hidden.is_empty()).then_some(HiddenTests { files: &hidden, judge: judge_of_all });
    let start = Environment::new(EnvironmentParts {
        judge,
        index,
        workers: &workers,
        worker_calls,
        agent_sandbox: None,
        text: &options.text,
        assignment: None,
        hidden_tests,
        other_tests: None,
        context_bytes: None,
        coverage_time: Duration::from_secs(75),
    });
    start.step(&Action::Goto { state: visible.id() }, cancel)?;
    start.observe(visible.id())?;
    Ok(play(&Arena { start, visible: &visible, places }))
}

impl<'a> Arena<'a> {
    /// The paths that hold the task's files or its history.
    pub fn places(&self) -> &[PathBuf] {
        &self.places
    }

    pub fn reset(&'a self) -> Episode<'a> {
        switchback_sandbox::trim_heap();
        Episode { arena: self, env: self.start.fork(), actions: Vec::new(), is_over: false }
    }
}

impl Episode<'_> {
    pub fn fork(&self) -> Self {
        Self { env: self.env.fork(), actions: self.actions.clone(), ..*self }
    }

    /// Observes the current state, with at most `most` actions; the largest proposals are left out first.
    /// [`Episode::step`] takes an action's index.
    pub fn observe(&mut self, most: usize) -> Result<Observation> {
        let state = self.current()?;
        let mut seen = self.env.observe(state.id())?;
        seen.suspects.truncate(MOST_SUSPECTS);
        let mut others = HashSet::new();
        let submits = seen.actions.iter().filter_map(|action| match action {
            Action::Goto { state } if others.insert(*state) => Some(Action::Submit { state: *state }),
            _ => None,
        });
        let all: Vec<_> = submits.chain(seen.actions.iter().cloned()).collect();
        let describe = |action: Action| {
            let (target, label, score) = match &action {
                Action::Widen { .. } | Action::Finish { .. } | Action::Diagnose { .. } => return None,
                Action::Apply { proposal } => {
                    self.env.proposal(*proposal).map(|(node, label, size)| (node.to_string(), label, -size))?
                }
                Action::Submit { state }
                | Action::Goto { state }
                | Action::Run { state }
                | Action::Merge { other: state, .. } => {
                    self.env.state(*state).map(|(state, mended)| (short_name(&state), String::new(), mended as f64))?
                }
                Action::Inspect { node, .. }
                | Action::Definitions { node, .. }
                | Action::References { node, .. }
                | Action::Rewrite { node, .. }
                | Action::Rename { node, .. } => {
                    (node.to_string(), String::new(), seen.suspects.iter().find(|suspect| suspect.node == *node)?.score)
                }
            };
            let kind = serde_json::json!(action)["action"].as_str()?.into();
            Some((action, Move { kind, target, label, score }))
        };
        let mut moves: Vec<_> = all.into_iter().filter(|_| !self.is_over).filter_map(describe).collect();
        let rank = |choice: &Move| {
            ["submit", "rewrite", "goto", "inspect"]
                .iter()
                .position(|kind| choice.kind == *kind)
                .unwrap_or(4 + usize::from(choice.kind == "apply"))
        };
        moves.sort_by(|(_, a), (_, b)| rank(a).cmp(&rank(b)).then(b.score.total_cmp(&a.score)));
        let actions;
        (self.actions, actions) = moves.into_iter().take(most).unzip();
        let red = |(id, failure): &(_, switchback_events::Failure)| {
            RedTest::new(format!("{id}"), text::cut(&failure.message, 1000))
        };
        let failing = seen.failing.iter().take(MOST_FAILURES).map(red).collect();
        let diff = patch::text(&self.arena.visible.changes_to(&state));
        Ok(Observation { state: short_name(&state), failing, diff, actions })
    }

    /// Takes the action with this index in the last observation. An illegal action is an error, and changes nothing.
    pub fn step(&mut self, number: usize, cancel: &Cancel) -> Result<Transition> {
        self.is_open()?;
        let action = self.actions.get(number).cloned().ok_or_else(|| {
            Error::new(format!("there is no action {number}"))
                .hint(format!("the last observation has {}", text::count(self.actions.len(), "action")))
        })?;
        let step = self.env.step(&action, cancel)?;
        self.transition(&step.outcome, step.reward)
    }

    /// Tests the current state with the policy's own edits, and goes to the new state if it could be run.
    pub fn edit(&mut self, changes: &[Change], cancel: &Cancel) -> Result<Transition> {
        self.is_open()?;
        let from = self.current()?;
        let edits = with_changes(&from, changes)
            .map(|to| Vec::from_iter(from.changes_to(&to).iter().map(switchback_events::FileChange::edit)));
        let refused = |why: String| {
            let outcome = Outcome::Invalid(why);
            (Reward::new(&outcome, 0.0), outcome)
        };
        let (reward, outcome) = match edits.map(|edits| self.env.propose(from.id(), edits)) {
            Ok(Some(proposal)) => {
                let Step { outcome, reward, .. } = self.env.step(&Action::Apply { proposal }, cancel)?;
                (reward, outcome)
            }
            Ok(None) => refused("it changes no text file".into()),
            Err(why) => refused(why),
        };
        if let Some(state) = made(&outcome) {
            self.env.step(&Action::Goto { state }, cancel)?;
        }
        self.transition(&outcome, reward)
    }

    /// Looks around the current state, as a worker can. The result is the transition's `outcome`.
    pub fn look(&mut self, lookup: &Lookup, cancel: &Cancel) -> Result<Transition> {
        self.is_open()?;
        let (outcome, reward) = self.env.look_up(&self.current()?, lookup, cancel);
        self.transition(&outcome, reward)
    }

    /// A file of the current state.
    pub fn read(&self, path: &str) -> Result<String> {
        read_text(&self.current()?, path.as_ref(), None)
    }

    fn current(&self) -> Result<State> {
        self.env.current().ok_or_else(|| Error::new("no state is current"))
    }

    fn is_open(&self) -> Result<()> {
        if self.is_over { Err(Error::new("the episode is over").hint("reset it, or restore a fork")) } else { Ok(()) }
    }

    /// Converts a step's outcome into the form that the client gets. A verdict ends the episode.
    fn transition(&mut self, outcome: &Outcome, reward: Reward) -> Result<Transition> {
        let said = match outcome {
            Outcome::Cancelled => return Err(Error::new("the step was cancelled")),
            Outcome::Source(source) => source.clone(),
            Outcome::Nodes(nodes) => nodes.iter().map(|node| format!("{node}\n")).collect(),
            Outcome::Fixed | Outcome::Partial => "accepted".into(),
            Outcome::Rejected(why) if why.is_empty() => "not accepted".into(),
            Outcome::Rejected(why) | Outcome::Review(why) => format!("not accepted: {why}"),
            other => other.describe(),
        };
        self.is_over = matches!(outcome, Outcome::Fixed | Outcome::Partial | Outcome::Rejected(_) | Outcome::Review(_));
        let (metrics, settled) = match outcome {
            Outcome::Advanced(improvement) => (Some(improvement.metrics), improvement.settled),
            Outcome::Failed(miss) => (Some(miss.metrics), false),
            _ => (None, false),
        };
        let made = made(outcome).and_then(|state| self.env.state(state));
        Ok(Transition {
            outcome: said,
            mended: made.as_ref().map_or(0, |(_, mended)| *mended),
            made: made.map(|(state, _)| short_name(&state)),
            metrics: metrics.map(|Metrics { remaining, broken, further, nearer, errors_shed, size, .. }| QuickRun {
                remaining,
                broken,
                further,
                nearer,
                errors_shed,
                size,
                settled,
            }),
            reward: reward.total(),
            parts: reward,
            terminated: self.is_over,
        })
    }
}

/// Returns the state that a step created, if the policy can go to it.
fn made(outcome: &Outcome) -> Option<StateId> {
    match outcome {
        Outcome::Advanced(improvement) => Some(improvement.state),
        Outcome::Failed(miss) => miss.state,
        _ => None,
    }
}
