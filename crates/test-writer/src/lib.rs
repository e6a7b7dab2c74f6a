//! Turns a description of a bug or of a checkpoint into a red test, before any code for it exists. Start at
//! [`TestWriter`].
//!
//! Invariant: a test is used only after it has been run, and has failed for the reason that the description gives.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod others;

use std::ops::Range;

use switchback_cancel::Cancel;
use switchback_environment::{Assignment, StateAnalysis, StateExplorer, WorkerCalls};
use switchback_events::{Digest, Edit, NodeId, RepoPath, RepoPathBuf, StateId};
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Goal, Judge, place_for_test};
use switchback_languages::{Language, NodeKind, Source};
use switchback_perception::{CodeIndex, FoundNode};
use switchback_sandbox::Sandbox;
use switchback_state::{State, patch};
use switchback_text as text;
use switchback_workers::{Reply, TaskRequest, Worker};

pub use self::others::OtherReproductions;

/// How many times each worker is asked for a test.
const TRIES: u32 = 4;

#[derive(Clone, Copy)]
pub struct TestWriter<'a> {
    /// The judge for the state that the test is added to.
    pub judge: &'a Judge<'a>,
    pub index: &'a CodeIndex,
    pub worker_calls: &'a WorkerCalls<'a>,
    pub workers: &'a [Box<dyn Worker>],
    pub agent_sandbox: Option<&'a Sandbox>,
    /// The description of the bug or of the checkpoint.
    pub text: &'a str,
    pub goal: &'a Goal,
    pub calls: usize,
    pub cancel: &'a Cancel,
}

/// The baseline with the new test. The error says why the last test was unusable, or is `None` if none was written.
pub type WrittenTest = Result<Baseline, Option<String>>;

impl TestWriter<'_> {
    /// Has a worker write a test that shows the bug, in a new file or in one that exists.
    pub fn reproduce(&self) -> Result<WrittenTest> {
        let mut written = self.reproduction(0..TRIES, &[])?;
        if let Ok(red) = &mut written {
            red.changed_tests = self.judge.changed_tests(&red.state)?;
            self.worker_calls.note(format!(
                "{} reproduces the issue, and is part of the patch: {}",
                text::list(self.judge.baseline.state.differences(&red.state)),
                text::list_truncated(&red.targets)
            ))?;
        }
        Ok(written)
    }

    /// Asks each worker for the numbered `samples`, until one shows the bug and is not among the `earlier` ones.
    fn reproduction(&self, samples: Range<u32>, earlier: &[StateId]) -> Result<WrittenTest> {
        let Self { judge, index, worker_calls, text: issue, .. } = *self;
        let base = &judge.baseline.state;
        let suspects = StateAnalysis::of_text(judge.test_layout, index, base, issue, 20).suspects;
        let found = suspects
            .iter()
            .filter(|suspect| Language::of(&suspect.node.path).is_some())
            .filter_map(|suspect| index.find(base, &suspect.node));
        let is_code = |path: &&RepoPath| Language::of(path).is_some() && judge.test_layout.objection(path).is_none();
        let any = base.files().filter(is_code).filter_map(|path| FoundNode::all(&index.source(base, path)?).next());
        let found: Vec<_> = found.chain(any).take(20).collect();
        let Some(first) = found.first() else { return Ok(Err(None)) };
        let path = &self.place(&first.source.path, &format!("issue_{}", &Digest::of([issue]).to_string()[..6]));
        if base.mode(path).is_some() {
            return worker_calls.note(format!("{path} was written for this issue, and it passes")).map(|()| Err(None));
        }
        let graph = index.graph(base);
        let is_ours = |word: &String| {
            graph.look_up(word).iter().any(|id| judge.test_layout.is_editable(graph.path(*id), graph.node(*id)))
        };
        let uses_our_code = |path: &RepoPath, state: &State| {
            let names = text::identifiers(&state.read(path).unwrap_or_default());
            names.iter().any(is_ours) || names.contains("subprocess")
        };
        let try_out = |state: &State| {
            if earlier.contains(&state.id()) {
                Ok(Err("it is the same as an earlier one".into()))
            } else if base.differences(state).into_iter().any(|path| uses_our_code(path, state)) {
                self.try_out(state, &|red| red.flaw_as_reproduction(judge.baseline, issue))
            } else {
                Ok(Err("it uses none of the project's code".into()))
            }
        };
        let explorer = StateExplorer::for_tests(index, judge);
        let known = [&signatures(&found), "the bug is fixed"];
        self.write(path, &first.id(), known, Some(&explorer), samples, &try_out)
    }

    /// Has a worker write a new test file at `path` for a checkpoint.
    pub fn specify(&self, path: &RepoPath, assignment: &Assignment) -> Result<WrittenTest> {
        let known = assignment.surroundings(self.index, &self.judge.baseline.state, 4500);
        let source = format!(
            "{known}--- the code will be in\n{}\n",
            Vec::from_iter(assignment.files.iter().map(|path| path.as_str())).join("\n")
        );
        let node = NodeId { path: path.into(), symbol: Source::FILE.into(), nth: 0 };
        self.write(
            path,
            &node,
            [&source, "the task is done. Write one test for each listed criterion, and no other"],
            None,
            0..TRIES,
            &|state| self.confirm(path, &text::decode(&state.read(path).unwrap_or_default()), assignment),
        )
    }

    /// Runs `test` at `path`. Returns the baseline with it if it is a valid red test of the checkpoint, or else why
    /// not.
    pub fn confirm(&self, path: &RepoPath, test: &str, assignment: &Assignment) -> Result<Result<Baseline, String>> {
        let flaw = |red: &Baseline| red.flaw_as_specification(self.judge.baseline, test, &assignment.files);
        self.with_edits(&[new_file(path, test)]).map_or_else(|why| Ok(Err(why)), |state| self.try_out(&state, &flaw))
    }

    /// The path for a new test of the file `source`.
    pub fn place(&self, source: &RepoPath, name: &str) -> RepoPathBuf {
        let project = &self.judge.baseline.state.base().project;
        place_for_test(&self.judge.baseline.report, &project.relative(&project.dir).unwrap_or_default(), source, name)
    }

    fn write(
        &self,
        path: &RepoPath,
        node: &NodeId,
        [source, aim]: [&str; 2],
        explorer: Option<&StateExplorer<'_>>,
        samples: Range<u32>,
        try_out: &dyn Fn(&State) -> Result<Result<Baseline, String>>,
    ) -> Result<WrittenTest> {
        let language = switchback_languages::Dialect::of(path).map_or("", |(_, dialect)| dialect.name);
        let context = &self.instructions(path, aim);
        let symbol = &node.symbol;
        let intent = self.text;
        let task_request = TaskRequest {
            task: "reproduce",
            language,
            path,
            symbol,
            source,
            intent,
            context,
            ..TaskRequest::default()
        };
        let base = &self.judge.baseline.state;
        let mut calls = 0;
        // The last test that was refused, and why. A worker is told of that one alone.
        let mut diff = String::new();
        let mut refusal = None::<String>;
        for worker in self.workers.iter().filter(|worker| worker.is_metered()) {
            for sample in samples.clone() {
                if calls == self.calls || self.cancel.is_cancelled() {
                    return Ok(Err(refusal));
                }
                calls += 1;
                let request =
                    TaskRequest { diff: &diff, refusal: refusal.as_deref().unwrap_or_default(), ..task_request };
                let place = (base, self.agent_sandbox, explorer);
                let edits =
                    match self.worker_calls.task_request(&**worker, (node, &request, sample), place, self.cancel)? {
                        Reply::Fatal(error) => return Err(error.into()),
                        Reply::Text(test) if !test.trim().is_empty() => {
                            vec![new_file(path, &format!("{}\n", text::decode(test.as_bytes()).trim()))]
                        }
                        Reply::Proposals(proposals) => {
                            proposals.into_iter().flat_map(|proposal| proposal.edits).collect()
                        }
                        Reply::Fault(_) => continue,
                        _ => break,
                    };
                let flaw = match self.with_edits(&edits).map(|state| try_out(&state)) {
                    Ok(Ok(Ok(baseline))) => return Ok(Ok(baseline)),
                    Ok(Err(error)) => return Err(error),
                    Ok(Ok(Err(flaw))) | Err(flaw) => flaw,
                };
                let file = edits.first().map_or(path, |edit| &edit.path);
                self.worker_calls.note(format!("a test written for {file} was not used: {flaw}"))?;
                let changes = base.edit(&edits).map(|state| base.changes_to(&state)).unwrap_or_default();
                diff = text::cut(&patch::text(&changes), 6000);
                refusal = Some(flaw);
            }
        }
        Ok(Err(refusal))
    }

    /// The base with a test's edits, or why they cannot be made.
    fn with_edits(&self, edits: &[Edit]) -> Result<State, String> {
        let base = &self.judge.baseline.state;
        let state = base.edit(edits).map_err(|why| why.to_string())?;
        let has_errors = |state: &State, path: &RepoPath| {
            let source = state.read(path).and_then(|bytes| Source::parse(path, bytes));
            source.is_some_and(|source| !source.errors().is_empty())
        };
        let is_broken = edits.iter().any(|edit| has_errors(&state, &edit.path) && !has_errors(base, &edit.path));
        if is_broken { Err("it does not parse".into()) } else { Ok(state) }
    }

    fn try_out(&self, state: &State, flaw: &dyn Fn(&Baseline) -> Option<String>) -> Result<Result<Baseline, String>> {
        let written = self.judge.baseline.state.differences(state);
        self.judge.suite.also_run(written.into_iter().map(RepoPath::to_owned).collect());
        self.judge.suite.warm(state, self.cancel)?;
        Ok(match Baseline::measure(self.judge.suite, state, self.goal, self.cancel) {
            Ok(Some(red)) => flaw(&red).map_or(Ok(red), Err),
            Ok(None) => Err("the run ended before it had been tried".into()),
            Err(error) => Err(text::cut(&Error::from(error).to_string(), 300)),
        })
    }

    /// The instructions for a test writer. They include the start of one of the project's tests, to show its imports
    /// and style.
    fn instructions(&self, path: &RepoPath, aim: &str) -> String {
        let baseline = self.judge.baseline;
        let extension = path.rsplit('.').next().unwrap_or_default();
        let places = baseline
            .report
            .tests
            .values()
            .filter(|value| !value.doc)
            .filter_map(|value| Some(&value.place.as_ref()?.path));
        let example = places
            .filter(|path| path.ends_with(extension) && self.judge.test_layout.is_test_file(path))
            .find_map(|path| {
                let head: Vec<_> =
                    str::from_utf8(&baseline.state.read(path)?).ok()?.lines().take(25).map(String::from).collect();
                Some(format!("The project's {path} starts so:\n```\n{}\n```\n", text::cut(&head.join("\n"), 2000)))
            });
        format!(
            "{}Write the whole test file {path}, with its imports, to be run by `{}`. It must call the project's code and \
             assert what should happen, so that it fails now and passes once {aim}. Test only what the task states.",
            example.unwrap_or_default(),
            self.judge.suite.runner().spec().argv.join(" ")
        )
    }
}

fn new_file(path: &RepoPath, content: &str) -> Edit {
    Edit { path: path.into(), range: 0..0, text: content.into() }
}

/// The signatures of the `found` nodes. Bodies are left out, since a worker that reads the bug tends to assert it.
fn signatures(found: &[FoundNode]) -> String {
    let heading = |found: &FoundNode| {
        let heading = found
            .source
            .signature(found.node())
            .filter(|_| matches!(found.node().kind, NodeKind::Function | NodeKind::Type));
        format!(
            "{}\n{}\n",
            found.id(),
            text::cut(heading.unwrap_or_default().split('{').next().unwrap_or_default(), 400)
        )
    };
    found.iter().map(heading).collect()
}
