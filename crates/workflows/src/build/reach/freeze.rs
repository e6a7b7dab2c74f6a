//! Finds or writes the tests of a checkpoint, which then stay as they are.

use switchback_environment::{Assignment, Designer, Desk};
use switchback_events::{Error, Result, TestId, lock, text};
use switchback_judge::{Baseline, Judge};
use switchback_state::State;
use switchback_syntax::Language;

use super::Site;
use crate::build::{Step, scaffold};

impl Site<'_> {
    /// The baseline with the checkpoint's tests, which are red. They are the ones that it had before, or the plan's,
    /// or a designer's, or failing all those the project's own red tests.
    pub(super) fn freeze(
        &self,
        step: &Step,
        brief: &str,
        start: &State,
        assignment: &mut Assignment,
        desk: &Desk<'_>,
    ) -> Result<Result<Baseline, String>> {
        let (session, cancel, project) = (self.session, &self.session.deadline, &start.base().project);
        let from_root = |path: &String| project.relative(&project.dir.join(path)).unwrap_or_default();
        let (mut goal, named) = (session.config.goal(&[]), Vec::from_iter(step.tests.iter().map(from_root)));
        self.suite.warm(start, cancel)?;
        let guard = session.guard(&Baseline::empty(start))?;
        let green = match Baseline::measure(self.suite, start, &goal, cancel) {
            Err(_) if !start.files().any(|it| guard.is_test_file(it)) => Baseline::empty(start),
            green => green?.ok_or_else(|| Error::new("the run ended before the tests had run"))?,
        };
        assignment.files = scaffold::with_parents(
            start,
            step.files.iter().map(from_root).filter(|it| guard.objection(it).is_none()).collect(),
        );
        goal.excused = green.report.failures().map(|it| it.0.clone()).collect();
        if named.iter().all(|it| start.mode(it).is_none()) {
            let (guard, rules, text) = (&session.guard(&green)?, &session.config.rules(), brief);
            let (judge, index, workers) =
                (&Judge::new(self.suite, &green, guard, rules), self.index, &*session.workers);
            let (guests, goal, calls) = (self.guests.as_ref(), &goal, session.calls_left());
            let designer = Designer { judge, index, desk, workers, guests, text, goal, calls, cancel };
            let frozen = lock(&self.tests).get(&step.key()).cloned();
            let code = assignment
                .files
                .iter()
                .map(String::as_str)
                .chain(start.files().filter(|it| guard.objection(it).is_none()));
            let Some(code) = code.chain(self.example.as_deref()).find(|it| Language::of(it).is_some()) else {
                return Ok(Err(
                    "there is no telling which language it is in: name a source file after `Files:` in the plan".into(),
                ));
            };
            let mut places = (1..).map(|number| designer.place(code, &step.slug(number)));
            let path = frozen.as_ref().map(|it| it.0.clone()).or(named.first().cloned());
            let path = path.or_else(|| places.find(|it| start.mode(it).is_none())).unwrap_or_default();
            session.phase(&format!("writing {path}"))?;
            let design = match frozen {
                Some((_, test)) => designer.confirm(&path, &test, assignment)?.map_err(Some),
                None => designer.specify(&path, assignment)?,
            };
            match design {
                Ok(red) => {
                    lock(&self.tests)
                        .insert(step.key(), (path.clone(), text::of(&red.state.read(&path).unwrap_or_default())));
                    assignment.tests = vec![path];
                    return Ok(Ok(red));
                }
                Err(Some(flaw)) => {
                    return Ok(Err(format!(
                        "no usable test was written for it: {flaw}. Sharpen its criteria, or write its tests and name them after `Tests:` in the plan"
                    )));
                }
                Err(None) if calls == 0 && workers.iter().any(|it| it.is_metered()) => {
                    return Ok(Err("no call was left to have its tests written".into()));
                }
                Err(None) => {}
            }
        }
        let file = |id: &TestId| {
            let (result, failure) = (&green.report.tests[id], green.report.failure(id)?);
            let mut paths = result.place.iter().chain(&failure.frames).map(|it| &*it.path).chain([id.as_str()]);
            paths.find(|it| start.mode(it).is_some() && (guard.is_test_file(it) || !result.group)).map(String::from)
        };
        let is_about = |path: &String| {
            let (test, stems) = (
                text::of(&start.read(path).unwrap_or_default()),
                assignment.files.iter().filter_map(|it| it.rsplit(['/', '.']).nth(1)),
            );
            stems.into_iter().any(|it| test.contains(it))
        };
        let red: Vec<_> = green.targets.iter().filter_map(file).collect();
        assignment.tests =
            red.iter().filter(|it| if named.is_empty() { is_about(it) } else { named.contains(it) }).cloned().collect();
        assignment.tests.extend(red.iter().filter(|_| named.is_empty() && !red.iter().any(is_about)).cloned());
        assignment.tests.dedup();
        goal.excused.retain(|id| file(id).is_none_or(|it| !assignment.tests.contains(&it)));
        match Baseline::measure(self.suite, start, &goal, cancel) {
            Ok(Some(red)) if !red.targets.is_empty() => Ok(Ok(red)),
            _ if named.is_empty() => Ok(Err("it has no red test, and no worker wrote one. Add --model, --agent or a --worker-cmd that answers `reproduce`, or write its tests and name them after `Tests:` in the plan".into())),
            _ => Ok(Err(format!("no test in {} is red, so nothing would show that it is done", text::some(&named)))),
        }
    }

    /// Puts a checkpoint's frozen tests where a person can read them, and says where.
    pub(super) fn keep_tests(&self, step: &Step) -> Result<String> {
        let Some((path, test)) = lock(&self.tests).get(&step.key()).cloned() else { return Ok(String::new()) };
        let kept = self.session.keep(path.rsplit('/').next().unwrap_or_default(), &test)?;
        Ok(format!(
            "Its tests are in {}. To change them, copy that file to {path}, and name it after `Tests:` in the plan",
            kept.display()
        ))
    }
}
