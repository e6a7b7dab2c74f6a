//! Finds or writes the tests of a checkpoint, which are then frozen.

use switchback_environment::{Assignment, WorkerCalls};
use switchback_events::{RepoPath, RepoPathBuf, TestId};
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Judge};
use switchback_languages::Language;
use switchback_state::State;
use switchback_test_writer::TestWriter;
use switchback_text as text;

use super::BuildContext;
use crate::plan::PlanStep;
use crate::scaffold;

impl BuildContext<'_> {
    /// Measures a baseline that includes the checkpoint's red tests, or says why there are none. The tests are those
    /// frozen earlier, those that the plan names, new ones from a worker or, failing all those, the project's own red
    /// tests.
    pub(crate) fn red_baseline(
        &self,
        step: &PlanStep,
        brief: &str,
        start: &State,
        assignment: &mut Assignment,
        worker_calls: &WorkerCalls<'_>,
    ) -> Result<Result<Baseline, String>> {
        let session = self.session;
        let cancel = &self.session.deadline;
        let project = &start.base().project;
        let from_root = |path: &String| project.relative(&project.dir.join(path)).unwrap_or_default();
        let mut goal = session.config.goal(&[]);
        let named = Vec::from_iter(step.tests.iter().map(from_root));
        self.suite.warm(start, cancel)?;
        let test_layout = session.test_layout(&Baseline::empty(start))?;
        let green = match Baseline::measure(self.suite, start, &goal, cancel) {
            Err(_) if !start.files().any(|path| test_layout.is_test_file(path)) => Baseline::empty(start),
            green => green?.ok_or_else(|| Error::new("the run ended before the tests had run"))?,
        };
        assignment.files = scaffold::with_parents(
            start,
            step.files.iter().map(from_root).filter(|path| test_layout.objection(path).is_none()).collect(),
        );
        goal.excused = green.report.failures().map(|(id, _)| id.clone()).collect();
        if named.iter().all(|path| start.mode(path).is_none()) {
            let test_layout = &session.test_layout(&green)?;
            let rules = &session.config.rules();
            let text = brief;
            let judge = &Judge::new(self.suite, &green, test_layout, rules);
            let index = self.index;
            let workers = &*session.workers;
            let agent_sandbox = self.agent_sandbox.as_ref();
            let goal = &goal;
            let calls = session.calls_left();
            let writer = TestWriter { judge, index, worker_calls, workers, agent_sandbox, text, goal, calls, cancel };
            let frozen = self.tests.lock().get(&step.key()).cloned();
            let code = assignment
                .files
                .iter()
                .map(RepoPathBuf::as_path)
                .chain(start.files().filter(|path| test_layout.objection(path).is_none()));
            let Some(code) = code.chain(self.example.as_deref()).find(|path| Language::of(path).is_some()) else {
                return Ok(Err(
                    "there is no telling which language it is in: name a source file after `Files:` in the plan".into(),
                ));
            };
            let mut places = (1..).map(|number| writer.place(code, &step.slug(number)));
            let path = frozen.as_ref().map(|(path, ..)| path.clone()).or(named.first().cloned());
            let path = path.or_else(|| places.find(|place| start.mode(place).is_none())).unwrap_or_default();
            session.log.phase(format!("writing {path}"))?;
            let design = match frozen {
                Some((_, test)) => writer.confirm(&path, &test, assignment)?.map_err(Some),
                None => writer.specify(&path, assignment)?,
            };
            match design {
                Ok(red) => {
                    self.tests
                        .lock()
                        .insert(step.key(), (path.clone(), text::decode(&red.state.read(&path).unwrap_or_default())));
                    assignment.tests = vec![path];
                    return Ok(Ok(red));
                }
                Err(Some(flaw)) => {
                    return Ok(Err(format!(
                        "no usable test was written for it: {flaw}. Sharpen its criteria, or write its tests and name them after `Tests:` in the plan"
                    )));
                }
                Err(None) if calls == 0 && workers.iter().any(|worker| worker.is_metered()) => {
                    return Ok(Err("no call was left to have its tests written".into()));
                }
                Err(None) => {}
            }
        }
        let file = |id: &TestId| {
            let result = &green.report.tests[id];
            let failure = green.report.failure(id)?;
            let mut paths = result
                .place
                .iter()
                .chain(&failure.frames)
                .map(|frame| &*frame.path)
                .chain([RepoPath::new(id.as_str())]);
            paths
                .find(|path| start.mode(path).is_some() && (test_layout.is_test_file(path) || !result.group))
                .map(RepoPath::to_owned)
        };
        let is_about = |path: &RepoPathBuf| {
            let test = text::decode(&start.read(path).unwrap_or_default());
            let stems = assignment.files.iter().filter_map(|path| path.rsplit(['/', '.']).nth(1));
            stems.into_iter().any(|stem| test.contains(stem))
        };
        let red: Vec<_> = green.targets.iter().filter_map(file).collect();
        assignment.tests = red
            .iter()
            .filter(|path| if named.is_empty() { is_about(path) } else { named.contains(path) })
            .cloned()
            .collect();
        assignment.tests.extend(red.iter().filter(|_| named.is_empty() && !red.iter().any(is_about)).cloned());
        assignment.tests.dedup();
        goal.excused.retain(|id| file(id).is_none_or(|path| !assignment.tests.contains(&path)));
        match Baseline::measure(self.suite, start, &goal, cancel) {
            Ok(Some(red)) if !red.targets.is_empty() => Ok(Ok(red)),
            _ if named.is_empty() => Ok(Err("it has no red test, and no worker wrote one. Add --model, --agent or a --worker-cmd that answers `reproduce`, or write its tests and name them after `Tests:` in the plan".into())),
            _ => Ok(Err(format!("no test in {} is red, so nothing would show that it is done", text::list_truncated(&named)))),
        }
    }

    /// Saves a checkpoint's frozen tests where a person can read them. Returns a message that says where, which is
    /// empty if there are no such tests.
    pub(crate) fn keep_tests(&self, step: &PlanStep) -> Result<String> {
        let Some((path, test)) = self.tests.lock().get(&step.key()).cloned() else { return Ok(String::new()) };
        let kept = self.session.keep(path.file_name(), &test)?;
        Ok(format!(
            "Its tests are in {}. To change them, copy that file to {path}, and name it after `Tests:` in the plan",
            kept.display()
        ))
    }
}
