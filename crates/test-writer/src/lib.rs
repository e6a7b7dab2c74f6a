//! Turns a description of a bug or of a checkpoint into a red test, before any code for it exists. Start at
//! [`TestWriter`].
//!
//! Invariant: a test is used only after it has been run, and has failed for the reason that the description gives.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use switchback_cancel::Cancel;
use switchback_environment::{Assignment, StateAnalysis, WorkerCalls};
use switchback_events::{Digest, Edit, NodeId, RepoPath, RepoPathBuf};
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Goal, Judge, place_for_test};
use switchback_languages::{Language, NodeKind, Source};
use switchback_perception::{CodeIndex, FoundNode};
use switchback_sandbox::Sandbox;
use switchback_text as text;
use switchback_workers::{Reply, TaskRequest, Worker};

/// How many times each worker is asked for a test.
const TRIES: u32 = 4;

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
    /// Has a worker write a new test file that shows the bug.
    pub fn reproduce(&self) -> Result<WrittenTest> {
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
        let try_out = |test: &str| {
            if text::identifiers(test.as_bytes()).iter().any(is_ours) || test.contains("subprocess") {
                self.try_out(path, test, &|red| red.flaw_as_reproduction(judge.baseline, issue))
            } else {
                Ok(Err("it uses none of the project's code".into()))
            }
        };
        let design = self.write(path, &first.id(), [&signatures(&found), "the bug is fixed"], &try_out)?;
        if let Ok(red) = &design {
            worker_calls.note(format!(
                "{path} reproduces the issue, and is part of the patch: {}",
                text::list_truncated(&red.targets)
            ))?;
        }
        Ok(design)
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
            &|test| self.confirm(path, test, assignment),
        )
    }

    /// Runs `test` at `path`. Returns the baseline with it if it is a valid red test of the checkpoint, or else why
    /// not.
    pub fn confirm(&self, path: &RepoPath, test: &str, assignment: &Assignment) -> Result<Result<Baseline, String>> {
        self.try_out(path, test, &|red| red.flaw_as_specification(self.judge.baseline, test, &assignment.files))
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
        try_out: &dyn Fn(&str) -> Result<Result<Baseline, String>>,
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
        let mut calls = 0;
        let mut last = None;
        for worker in self.workers.iter().filter(|worker| worker.is_metered()) {
            for sample in 0..TRIES {
                if calls == self.calls || self.cancel.is_cancelled() {
                    return Ok(Err(last));
                }
                calls += 1;
                let place = (&self.judge.baseline.state, self.agent_sandbox);
                let test = match self.worker_calls.task_request(
                    &**worker,
                    (node, &task_request, sample),
                    place,
                    self.cancel,
                )? {
                    Reply::Fatal(error) => return Err(error.into()),
                    Reply::Text(test) if !test.trim().is_empty() => {
                        format!("{}\n", text::decode(test.as_bytes()).trim())
                    }
                    Reply::Fault(_) => continue,
                    _ => break,
                };
                match try_out(&test)? {
                    Ok(baseline) => return Ok(Ok(baseline)),
                    Err(flaw) => self
                        .worker_calls
                        .note(format!("a test written for {path} was not used: {}", last.insert(flaw)))?,
                }
            }
        }
        Ok(Err(last))
    }

    fn try_out(
        &self,
        path: &RepoPath,
        test: &str,
        flaw: &dyn Fn(&Baseline) -> Option<String>,
    ) -> Result<Result<Baseline, String>> {
        if Source::parse(path, test.as_bytes().into()).is_some_and(|source| !source.errors().is_empty()) {
            return Ok(Err("it does not parse".into()));
        }
        let state = match self.judge.baseline.state.edit(&[Edit { path: path.into(), range: 0..0, text: test.into() }])
        {
            Ok(state) => state,
            Err(why) => return Ok(Err(why.to_string())),
        };
        self.judge.suite.warm(&state, self.cancel)?;
        Ok(match Baseline::measure(self.judge.suite, &state, self.goal, self.cancel) {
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
