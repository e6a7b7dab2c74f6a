//! The commands that a person may want after a run.

use switchback_workflows::{Run, Status, Stop, Subject};

pub(super) fn next(run: &Run, program: &str, applied: bool) -> Vec<String> {
    let mut steps: Vec<(String, &str)> = Vec::new();
    let id = &run.run;
    match (run.waiting.as_ref().map(|waiting| waiting.about), run.stop) {
        (Some(Subject::Question), _) => steps
            .push((format!("{program} approve {id} --reason ANSWER --resume"), "or answer in the plan, and resume")),
        (Some(_), _) => {
            let then = if run.plan.is_some() { " --resume" } else { "" };
            steps.extend([
                (format!("{program} approve {id}{then}"), "if it is right"),
                (format!("{program} reject {id} --reason WHY{then}"), "if not"),
            ]);
        }
        _ if run.status == Status::Interrupted => steps.push((format!("{program} resume {id}"), "go on")),
        _ if run.plan.is_none() || run.status == Status::Running => {}
        (_, Some(Stop::Fixed)) => {}
        (_, Some(Stop::OutOfTime)) => steps
            .push((format!("{program} resume {id} --time {:.0}", run.stats.seconds * 2.0 + 60.0), "go on for longer")),
        (_, Some(Stop::OutOfCalls)) => steps.push((
            format!("{program} resume {id} --max-calls {}", run.stats.worker_calls * 2 + 10),
            "go on with more calls",
        )),
        (_, Some(Stop::OutOfMoney)) => {
            steps.push((format!("{program} resume {id} --max-cost USD"), "go on with more money"))
        }
        (_, Some(Stop::Blocked | Stop::Planned)) => {
            steps.push((format!("{program} resume {id}"), "go on, after any edit of the plan"))
        }
        _ => steps.push((format!("{program} resume {id}"), "go on")),
    }
    if applied {
        steps.push((
            shlex::try_join(run.command.iter().map(String::as_str)).unwrap_or_default(),
            "the patch is applied; see the tests pass",
        ));
    } else if run.can_apply() {
        steps.push((format!("{program} apply {}", run.run), "write the patch into your files"));
        steps.extend(run.branch.iter().map(|branch| match run.plan {
            Some(_) => (format!("git log --patch {}", quoted(&format!("HEAD..{branch}"))), "or see it as commits"),
            None => (format!("git show {}", quoted(branch)), "or see it as a commit"),
        }));
    }
    if let Some(healing) = run.heal.as_ref().filter(|_| run.status != Status::NothingToFix) {
        steps.extend(
            run.branch
                .iter()
                .filter(|_| !run.can_apply())
                .map(|branch| (format!("git show {}", quoted(branch)), "see the revert")),
        );
        let what = if healing.remedy.is_some() { "the text for its pull request" } else { "the text for an issue" };
        steps.push((format!("cat {}", quoted(&healing.file)), what));
    }
    if run.stop == Some(Stop::NotTheCode) {
        steps.push((format!("{program} fix"), "search for a change of the code all the same"));
    } else if matches!(run.status, Status::NotFixed | Status::Partial) && run.plan.is_none() {
        match run.stop {
            Some(Stop::OutOfTime) => steps.push((
                format!("{program} resume {id} --time {:.0}", (run.stats.seconds * 4.0).max(60.0)),
                "search for longer",
            )),
            Some(Stop::OutOfCalls) => steps.push((
                format!("{program} resume {id} --max-calls {}", (run.stats.worker_calls + run.stats.cached_calls) * 2),
                "allow more calls",
            )),
            Some(Stop::OutOfMoney) => steps.push((format!("{program} resume {id} --max-cost USD"), "allow more money")),
            Some(Stop::NotReproduced) => {
                steps.push((format!("{program} fix"), "after you have added a test that shows the bug"))
            }
            _ => {}
        }
        if run.stats.cached_calls > 0 {
            steps.push((format!("{program} fix … --fresh"), "ask again, in place of the recorded replies"));
        }
        steps.push(if run.workers == ["templates"] {
            (format!("{program} fix --model PROVIDER/NAME"), "let a model, or a --worker-cmd, write larger edits")
        } else {
            (format!("{program} fix \"WHAT IS WRONG, AND WHERE\" …"), "tell the worker what you know")
        });
        if let [first, _, ..] = &run.remaining[..] {
            steps.push((format!("{program} fix --test {}", quoted(&first.test)), "take one test at a time"));
        }
    }
    let width = steps.iter().map(|(command, _)| command.chars().count()).filter(|width| *width < 60).max().unwrap_or(0);
    steps.iter().map(|(command, why)| format!("{command:width$}  # {why}")).collect()
}

/// Quotes `word` for a shell.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
