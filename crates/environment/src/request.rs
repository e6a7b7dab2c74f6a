//! Builds a worker's request. The builder is given only one state, so the worker can never see another attempt.

use std::collections::BTreeMap;
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::{Digest, Edit, Failure, Finding, Intent, RepoPath, RepoPathBuf};
use switchback_hints::Result;
use switchback_judge::TestLayout;
use switchback_languages::Source;
use switchback_perception::{ContextInputs, FailingTest, FoundNode, context};
use switchback_sandbox::{Sandbox, View};
use switchback_state::{State, patch};
use switchback_text as text;
use switchback_workers::{Hypothesis, Reply, Request, Situation, StateFiles, Worker, WorkerError};

use crate::{Assignment, EnvironmentParts, StateAnalysis, StateExplorer};

/// The most red tests that a request names, and the most suspects.
const MOST_NAMED: usize = 40;
const SHORTLIST: usize = 10;
const CREATE: &str = "Write what the task needs in this file, and keep what is there.";
const REFACTOR: &str =
    "The tests pass, but the code breaks the project's rules. Restructure it so that it does the same without that.";
const DIAGNOSE: &str = r#"Give up to three different explanations of the failure, the likeliest first, as JSON: {"hypotheses": [{"cause": "what is wrong", "change": "what to do about it", "symbols": ["where"]}]}"#;

pub(crate) struct RequestBuilder<'a> {
    pub(crate) explorer: &'a StateExplorer<'a>,
    pub(crate) analysis: &'a StateAnalysis,
    pub(crate) node: &'a FoundNode,
    pub(crate) purpose: Purpose<'a>,
    pub(crate) plan: Option<&'a Hypothesis>,
    /// What the user said about the bug.
    pub(crate) text: &'a str,
    /// The size limit for the context, in bytes. `None` goes by the worker's window.
    pub(crate) budget: Option<usize>,
    /// Why the judge has not accepted the state, if it has seen it.
    pub(crate) refusal: &'a str,
    /// The sandbox in which an agent works, and the layout that says which files it may change.
    pub(crate) agent_sandbox: Option<(&'a Sandbox, &'a TestLayout)>,
    pub(crate) assignment: Option<&'a Assignment>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Rewrite(Intent),
    Diagnose,
    /// The tests pass, but the state has these findings to clear.
    Refactor(&'a [Finding]),
}

/// How much a worker is shown.
#[derive(Clone, Copy)]
struct Room {
    /// The bytes of context.
    context: usize,
    /// How many failures are shown in full, and the bytes for each.
    failures: usize,
    failure: usize,
}

impl Room {
    /// A token is taken to have three bytes. A large window is mostly left free, since each turn sends the request again.
    fn for_window(tokens: Option<usize>) -> Self {
        match tokens {
            None => Self { context: 7500, failures: 2, failure: 6000 },
            Some(tokens @ ..16_000) => Self { context: tokens.min(7500), failures: 2, failure: (tokens / 3).min(2500) },
            Some(tokens) => {
                let context = (tokens / 6).clamp(7500, 30_000);
                Self { context, failures: context / 7500 + 1, failure: (tokens / 5).clamp(3000, 12_000) }
            }
        }
    }
}

/// Findings as a worker is told them.
pub(crate) fn describe(findings: &[Finding]) -> String {
    let said = |finding: &Finding| {
        let Finding { path, line, message, evidence, remedy, .. } = finding;
        format!("{path}:{line}: {message}\n{evidence}\nTo clear it: {remedy}.\n")
    };
    findings.iter().take(10).map(said).collect()
}

impl StateAnalysis {
    /// Exactly what `worker` is sent when it is first asked about `node`.
    pub fn preview(
        &self,
        explorer: &StateExplorer<'_>,
        node: &FoundNode,
        worker: &dyn Worker,
        text: &str,
        budget: Option<usize>,
    ) -> String {
        let purpose = Purpose::Rewrite(Intent::Repair);
        let plan = None;
        let agent_sandbox = None;
        let assignment = None;
        let builder = RequestBuilder {
            explorer,
            analysis: self,
            node,
            purpose,
            plan,
            text,
            budget,
            refusal: "",
            agent_sandbox,
            assignment,
        };
        worker.preview(&builder.request_for(worker, &mut Vec::new()))
    }
}

impl EnvironmentParts<'_> {
    /// Asks `worker` to rewrite `node` so that it behaves the same, but without the findings in `debt`.
    pub fn ask_to_refactor(
        &self,
        worker: &dyn Worker,
        state: &State,
        node: &FoundNode,
        debt: &[Finding],
        sample: u32,
        cancel: &Cancel,
    ) -> Result<Reply> {
        let request = RequestBuilder {
            explorer: &StateExplorer::new(self.index, state, self.judge.test_layout).with_judge(self.judge, None),
            analysis: &StateAnalysis::new(state),
            node,
            purpose: Purpose::Refactor(debt),
            plan: None,
            text: self.text,
            budget: self.context_bytes,
            refusal: "",
            agent_sandbox: self.agent_sandbox.map(|sandbox| (sandbox, self.judge.test_layout)),
            assignment: self.assignment,
        };
        let (reply, _) = self.worker_calls.ask_about_node(worker, &request, sample, cancel)?;
        Ok(reply)
    }
}

impl RequestBuilder<'_> {
    pub(crate) fn task(&self) -> &'static str {
        match self.purpose {
            Purpose::Rewrite(_) => "rewrite",
            Purpose::Diagnose => "diagnose",
            Purpose::Refactor(_) => "refactor",
        }
    }

    /// A hash of the request's inputs, apart from the base. The request's text is not hashed, since a failure's message
    /// can contain times and addresses.
    pub(crate) fn digest(&self) -> Digest {
        let Self { purpose, plan, text, budget, refusal, .. } = self;
        let StateAnalysis { state, red, .. } = self.analysis;
        Digest::of([format!("{:?}", (state.changes(), red, self.node.id(), purpose, plan, text, budget, refusal))])
    }

    pub(crate) fn request_for<'a: 'b, 'b>(
        &'a self,
        worker: &dyn Worker,
        failures: &'b mut Vec<&'a Failure>,
    ) -> Request<'b> {
        static NO_LINES: BTreeMap<usize, f64> = BTreeMap::new();
        let analysis = self.analysis;
        let red = analysis.red_tests(analysis.red_for(Some(self.node).filter(|_| !worker.is_agent())).into_iter());
        failures.extend(red.iter().map(|test| test.failure));
        let mut request = Request {
            source: &self.node.source,
            node: self.node.node(),
            lines: analysis.suspect(&self.node.id()).map_or(&NO_LINES, |suspect| &suspect.lines),
            failures,
            failure: String::new(),
            context: String::new(),
            text: self.text,
            intent: match self.purpose {
                Purpose::Diagnose => DIAGNOSE,
                Purpose::Refactor(_) => REFACTOR,
                Purpose::Rewrite(_) if self.assignment.is_some() && self.node.node().symbol == Source::FILE => CREATE,
                Purpose::Rewrite(intent) => intent.describe(),
            },
            plan: self.plan,
            diagnose: matches!(self.purpose, Purpose::Diagnose),
            is_building: self.assignment.is_some(),
            situation: Situation::default(),
            files: self,
            explorer: Some(self.explorer),
        };
        if worker.is_metered() {
            let room = Room::for_window(worker.window());
            let budget = self.budget.unwrap_or(room.context);
            let shown = &red[..red.len().min(room.failures)];
            request.failure = match self.purpose {
                Purpose::Refactor(debt) => describe(debt),
                _ => self.failure_text(shown, room),
            };
            request.situation = self.situation(room);
            let opened = &analysis.inputs.files;
            let variables = &analysis.inputs.variables;
            let subject = ContextInputs { state: self.state(), node: self.node, red: shown, opened, variables, budget };
            let index = self.explorer.index;
            let planned = self.assignment.map(|assignment| assignment.context(index, self.state(), budget / 2));
            request.context = planned.unwrap_or_default() + &context(index, &subject);
        }
        request
    }

    /// The `shown` failures in full, and the names of the state's other red tests.
    fn failure_text(&self, shown: &[FailingTest<'_>], room: Room) -> String {
        let in_full =
            |test: &FailingTest<'_>| format!("{}\n{}", test.id, text::cut(&said_once(test.failure), room.failure));
        let mut paragraphs: Vec<_> = shown.iter().map(in_full).collect();
        let others: Vec<_> = self.analysis.red.iter().filter(|id| shown.iter().all(|test| test.id != *id)).collect();
        if !others.is_empty() {
            let (named, rest) = others.split_at(others.len().min(MOST_NAMED).min(room.failure / 300));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            paragraphs.push(format!("Also failing: {}{more}", text::list(named)));
        }
        paragraphs.join("\n\n")
    }

    fn situation(&self, room: Room) -> Situation {
        let shortlist = self.analysis.suspects.iter().take(SHORTLIST).map(|suspect| {
            let lines = &suspect.outline.lines;
            format!("{} (lines {}-{}): {}\n", suspect.node, lines.start(), lines.end(), suspect.why())
        });
        let changes = self.explorer.start().changes_to(self.state());
        Situation {
            suspects: shortlist.collect(),
            diff: text::cut(&patch::text(&changes), 2 * room.failure),
            refusal: self.refusal.into(),
        }
    }

    fn state(&self) -> &State {
        &self.analysis.state
    }

    /// Finds up to three nodes for `symbol`, which is `name`, `Class.name` or `path:Class.name`.
    pub(crate) fn look_up(&self, symbol: &str) -> Vec<FoundNode> {
        let index = self.explorer.index;
        let graph = index.graph(self.state());
        let mut ids = graph.look_up(symbol);
        if ids.iter().any(|id| graph.path(*id) == self.node.source.path) {
            ids.retain(|id| graph.path(*id) == self.node.source.path);
        }
        ids.into_iter().take(3).filter_map(|id| index.found(&graph, id)).collect()
    }
}

/// A failure's message, without the lines of pytest's trace that repeat its first paragraph.
pub(crate) fn said_once(failure: &Failure) -> String {
    let start = failure.message.split("\n\n").next().unwrap_or_default();
    let is_echo = |line: &&str| {
        line.strip_prefix("E  ").is_some_and(|quoted| start.contains(quoted.trim()) && !start.contains(line))
    };
    failure.message.trim().lines().filter(|line| !is_echo(line)).collect::<Vec<_>>().join("\n")
}

impl StateFiles for RequestBuilder<'_> {
    fn read(&self, path: &RepoPath) -> Option<Arc<[u8]>> {
        self.state().read(path)
    }

    fn source(&self, path: &RepoPath) -> Option<Arc<Source>> {
        self.explorer.index.source(self.state(), path)
    }

    fn defining(&self, name: &str) -> Vec<RepoPathBuf> {
        let is_alike =
            |found: &&FoundNode| found.node().symbol == name && found.source.language == self.node.source.language;
        self.look_up(name).iter().filter(is_alike).map(|found| found.source.path.clone()).collect()
    }

    fn lend(&self, work: &mut dyn FnMut(&mut View<'_>) -> Result<(), WorkerError>) -> Result<Vec<Edit>, WorkerError> {
        let (sandbox, test_layout) = self.agent_sandbox.ok_or(WorkerError::NoAgentSandbox)?;
        let state = self.state();
        let mut view = sandbox.view(state, None)?;
        work(&mut view)?;
        let allowed = view
            .made()?
            .into_iter()
            .filter(|(path, new)| test_layout.objection(path).is_none() && state.read(path).as_deref() != Some(new));
        let edits = allowed.map(|(path, new)| Edit::between(&path, &state.read(&path).unwrap_or_default(), &new));
        // What git ignores is left out too.
        let edits = edits.filter(|edit| state.edit(std::slice::from_ref(edit)).is_ok());
        let removed = view.removed()?.into_iter().filter(|path| test_layout.objection(path).is_none());
        Ok(edits.chain(removed.map(|path| Edit::removal(&path))).collect())
    }
}
