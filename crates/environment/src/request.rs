//! Builds a worker's request. The builder is given only one state, so the worker can never see another attempt.

use std::collections::BTreeMap;
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::{Digest, Edit, Failure, Finding, Intent, RepoPath, RepoPathBuf};
use switchback_hints::Result;
use switchback_judge::TestLayout;
use switchback_languages::Source;
use switchback_perception::{CodeIndex, ContextInputs, FoundNode, context};
use switchback_sandbox::{Sandbox, View};
use switchback_state::State;
use switchback_text as text;
use switchback_workers::{Hypothesis, Reply, Request, StateFiles, Worker, WorkerError};

use crate::{Assignment, EnvironmentParts, StateAnalysis};

/// How many failures a worker is shown in full. The others are only named.
const SHOWN: usize = 2;
const CREATE: &str = "Write what the task needs in this file, and keep what is there.";
const REFACTOR: &str =
    "The tests pass, but the code breaks the project's rules. Restructure it so that it does the same without that.";
const DIAGNOSE: &str = r#"Give up to three different explanations of the failure, the likeliest first, as JSON: {"hypotheses": [{"cause": "what is wrong", "change": "what to do about it", "symbols": ["where"]}]}"#;

pub(crate) struct RequestBuilder<'a> {
    pub(crate) index: &'a CodeIndex,
    pub(crate) analysis: &'a StateAnalysis,
    pub(crate) node: &'a FoundNode,
    pub(crate) purpose: Purpose<'a>,
    pub(crate) plan: Option<&'a Hypothesis>,
    /// What the user said about the bug.
    pub(crate) text: &'a str,
    /// The size limit for the context, in bytes.
    pub(crate) budget: usize,
    /// Symbols that the worker has asked to see.
    pub(crate) asked: &'a [String],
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

impl StateAnalysis {
    /// Exactly what `worker` is sent when it is first asked about `node`.
    pub fn preview(
        &self,
        index: &CodeIndex,
        node: &FoundNode,
        worker: &dyn Worker,
        text: &str,
        budget: usize,
    ) -> String {
        let purpose = Purpose::Rewrite(Intent::Repair);
        let plan = None;
        let agent_sandbox = None;
        let assignment = None;
        let builder = RequestBuilder {
            index,
            analysis: self,
            node,
            purpose,
            plan,
            text,
            budget,
            asked: &[],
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
            index: self.index,
            analysis: &StateAnalysis::new(state),
            node,
            purpose: Purpose::Refactor(debt),
            plan: None,
            text: self.text,
            budget: self.context_bytes,
            asked: &[],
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
        let Self { purpose, plan, text, budget, asked, .. } = self;
        let StateAnalysis { state, red, .. } = self.analysis;
        Digest::of([format!("{:?}", (state.changes(), red, self.node.id(), purpose, plan, text, budget, asked))])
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
            files: self,
        };
        if worker.is_metered() {
            let (shown, others) = red.split_at(red.len().min(SHOWN));
            let shown_text =
                shown.iter().map(|test| format!("{}\n{}", test.id, text::cut(&said_once(test.failure), 2500)));
            let more = (!others.is_empty())
                .then(|| format!("Also failing: {}", text::list_truncated(others.iter().map(|test| test.id))));
            request.failure = shown_text.chain(more).collect::<Vec<_>>().join("\n\n");
            if let Purpose::Refactor(debt) = self.purpose {
                let said = |finding: &Finding| {
                    format!(
                        "{}:{}: {}\n{}\nTo clear it: {}.\n",
                        finding.path, finding.line, finding.message, finding.evidence, finding.remedy
                    )
                };
                request.failure = debt.iter().take(10).map(said).collect();
            }
            let asked: Vec<_> = self.asked.iter().flat_map(|symbol| self.look_up(symbol)).collect();
            let opened = &analysis.inputs.files;
            let variables = &analysis.inputs.variables;
            let Self { node, budget, .. } = *self;
            let subject =
                ContextInputs { state: self.state(), node, red: shown, opened, variables, asked: &asked, budget };
            let planned = self.assignment.map(|assignment| assignment.context(self.index, self.state(), budget / 2));
            request.context = planned.unwrap_or_default() + &context(self.index, &subject);
        }
        request
    }

    fn state(&self) -> &State {
        &self.analysis.state
    }

    /// Finds up to three nodes for `symbol`, which is `name`, `Class.name` or `path:Class.name`.
    pub(crate) fn look_up(&self, symbol: &str) -> Vec<FoundNode> {
        let graph = self.index.graph(self.state());
        let mut ids = graph.look_up(symbol);
        if ids.iter().any(|id| graph.path(*id) == self.node.source.path) {
            ids.retain(|id| graph.path(*id) == self.node.source.path);
        }
        ids.into_iter().take(3).filter_map(|id| self.index.found(&graph, id)).collect()
    }
}

/// A failure's message, without the lines of pytest's trace that repeat its first paragraph.
fn said_once(failure: &Failure) -> String {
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
        self.index.source(self.state(), path)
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
