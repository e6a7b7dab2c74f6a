//! Turns a description of a bug into a red test, before any fix exists.

use switchback_events::{Cancel, Digest, Edit, Result, text};
use switchback_judge::{Baseline, Goal, Judge, place_for_test};
use switchback_perception::{Found, Index};
use switchback_syntax::{Kind, Language};
use switchback_workers::{Errand, Reply, Worker};

use crate::shrink::words;
use crate::{Desk, Situation};

/// So many tests are asked of each worker.
const TRIES: u32 = 4;

pub struct Designer<'a> {
    /// Of the base, where no test is red.
    pub judge: &'a Judge<'a>,
    pub index: &'a Index,
    pub desk: &'a Desk<'a>,
    pub issue: &'a str,
    pub goal: &'a Goal,
}

impl Designer<'_> {
    /// The baseline of the base with a new test file that shows the bug, if one is written within `calls`.
    pub fn reproduce(
        &self,
        workers: &[Box<dyn Worker>],
        mut calls: usize,
        cancel: &Cancel,
    ) -> Result<Option<Baseline>> {
        let Self { judge, index, desk, issue, .. } = *self;
        let base = &judge.baseline.state;
        let suspects = Situation::of_text(judge.guard, index, base, issue, 20).suspects;
        let found = suspects
            .iter()
            .filter(|it| Language::of(&it.node.path).is_some())
            .filter_map(|it| index.find(base, &it.node));
        let is_code = |path: &&str| Language::of(path).is_some() && judge.guard.objection(path).is_none();
        let any = base.files().filter(is_code).filter_map(|path| Found::all(&index.source(base, path)?).next());
        let found: Vec<_> = found.chain(any).take(20).collect();
        let Some(first) = found.first() else { return Ok(None) };
        let name = format!("issue_{}", &Digest::of([issue]).to_string()[..6]);
        let path = &place_for_test(&judge.baseline.report, &first.source, &name);
        if base.mode(path).is_some() {
            return desk.note(format!("{path} was written for this issue, and it passes")).map(|()| None);
        }
        let (source, context) = (&signatures(&found), &self.instructions(path));
        let (language, symbol) = (first.source.language.name, &first.node().symbol);
        let errand = Errand { task: "reproduce", language, path, symbol, source, intent: issue, failure: "", context };
        let request = Digest::of([errand.task, source, issue, context]);
        let writers: Vec<_> = workers.iter().filter(|it| it.is_metered() && !it.roams()).collect();
        if writers.is_empty() {
            desk.note(
                "an agent is not asked to write the test that will judge it: add --model or --worker-cmd".into(),
            )?;
        }
        for worker in writers {
            for sample in 0..TRIES {
                if calls == 0 || cancel.is_cancelled() {
                    return Ok(None);
                }
                calls -= 1;
                let test = match desk
                    .call(&**worker, (&first.id(), request, sample), cancel, |call| worker.consult(&errand, call))?
                {
                    Reply::Fatal(error) => return Err(error),
                    Reply::Text(test) if !test.trim().is_empty() => {
                        format!("{}\n", test.trim_start_matches('\u{feff}').trim())
                    }
                    Reply::Fault(_) => continue,
                    _ => break,
                };
                match self.try_out(path, &test, cancel)? {
                    Ok(baseline) => {
                        let shown = text::some(&baseline.targets);
                        return desk
                            .note(format!("{path} reproduces the issue, and is part of the patch: {shown}"))
                            .map(|()| Some(baseline));
                    }
                    Err(flaw) => desk.note(format!("a test written for the issue was not used: {flaw}"))?,
                }
            }
        }
        Ok(None)
    }

    fn try_out(&self, path: &str, test: &str, cancel: &Cancel) -> Result<Result<Baseline, String>> {
        let (green, graph) = (self.judge.baseline, self.index.graph(&self.judge.baseline.state));
        let is_ours = |word: &String| {
            graph.look_up(word).iter().any(|it| self.judge.guard.is_editable(graph.path(*it), graph.node(*it)))
        };
        let state = match green.state.edit(&[Edit { path: path.into(), range: 0..0, text: test.into() }]) {
            Ok(state) if words(test.as_bytes()).iter().any(is_ours) || test.contains("subprocess") => state,
            Ok(_) => return Ok(Err("it uses none of the project's code".into())),
            Err(why) => return Ok(Err(why.to_string())),
        };
        self.judge.suite.warm(&state, cancel)?;
        Ok(match Baseline::measure(self.judge.suite, &state, self.goal, cancel) {
            Ok(Some(red)) => red.flaw_as_reproduction(green, self.issue).map_or(Ok(red), Err),
            Ok(None) => Err("the run ended before it had been tried".into()),
            Err(error) => Err(text::cut(&error.to_string(), 300)),
        })
    }

    /// With the start of one of the project's tests, for its imports and its style.
    fn instructions(&self, path: &str) -> String {
        let (baseline, extension) = (self.judge.baseline, path.rsplit('.').next().unwrap_or_default());
        let places =
            baseline.report.tests.values().filter(|it| !it.doc).filter_map(|it| Some(&it.place.as_ref()?.path));
        let example =
            places.filter(|it| it.ends_with(extension) && self.judge.guard.is_test_file(it)).find_map(|path| {
                let head: Vec<_> =
                    str::from_utf8(&baseline.state.read(path)?).ok()?.lines().take(25).map(String::from).collect();
                Some(format!("The project's {path} starts so:\n```\n{}\n```\n", text::cut(&head.join("\n"), 2000)))
            });
        format!(
            "{}Write the whole test file {path}, with its imports, to be run by `{}`. It must call the project's code and \
             assert what should happen, so that it fails now and passes once the bug is fixed. Test only what the task states.",
            example.unwrap_or_default(),
            self.judge.suite.runner().spec().argv.join(" ")
        )
    }
}

/// Headings only: a designer who reads the bug tends to assert it.
fn signatures(found: &[Found]) -> String {
    let heading = |it: &Found| {
        let heading = it.source.signature(it.node()).filter(|_| matches!(it.node().kind, Kind::Function | Kind::Type));
        format!("{}\n{}\n", it.id(), text::cut(heading.unwrap_or_default().split('{').next().unwrap_or_default(), 400))
    };
    found.iter().map(heading).collect()
}
