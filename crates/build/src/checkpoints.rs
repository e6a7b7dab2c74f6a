//! Runs the checkpoints in order, stops when a person has to decide, and backtracks when one is blocked.

use std::collections::{BTreeSet, HashMap, VecDeque};

use switchback_events::{
    AcceptedState, Decision, Digest, Event, Finding, Phase, RepoPath, RepoPathBuf, Solution, Stop, Subject, Waiting,
};
use switchback_hints::{Error, Result};
use switchback_judge::Gate;
use switchback_runs::BuildOptions;
use switchback_session::{CommitConvention, Delivery, Session, make_branch};
use switchback_state::{Head, NewCommit, State, patch};
use switchback_text as text;

use crate::checkpoint::BuildContext;
use crate::obstacle::Obstacle;
use crate::plan::PlanStep;
use crate::planning::read_or_write_plan;
use crate::scaffold;

/// A finished checkpoint, and the state of the project after it.
#[derive(Clone)]
pub(crate) struct FinishedCheckpoint {
    pub(crate) solution: Solution,
    pub(crate) state: State,
}

/// The progress of backtracking from the furthest blocked checkpoint.
struct Backtrack {
    obstacle: Obstacle,
    /// The checkpoints before the blocked one, with their original solutions.
    trunk: Vec<FinishedCheckpoint>,
    /// The indices of the checkpoints that are still to be solved in another way.
    pending: VecDeque<usize>,
    /// The index of the checkpoint that is being solved again. `spent` has each one's solutions that did not help.
    current: usize,
    spent: HashMap<usize, Vec<State>>,
}

/// Plans the spec, builds its checkpoints, and leaves the finished ones on a branch, one commit each.
pub fn build(session: &Session<'_>, options: &BuildOptions) -> Result<()> {
    let base = session.project.pin(&session.deadline)?;
    let head = Head::read(&session.project.paths);
    let tree = State::of(base.clone());
    let is_first = session.log.run().plan.is_none();
    let (plan, path) = read_or_write_plan(session, options, &tree)?;
    let checkpoints = plan.steps.iter().map(|step| (step.key(), step.title.clone())).collect();
    session.log.append(Event::Planned { path: path.to_string_lossy().into_owned(), checkpoints })?;
    let waiting = Waiting::new(Subject::Plan, plan.digest(), plan.text.clone());
    match decision_on(session, &waiting) {
        _ if options.plan_only && is_first => return session.finish(Stop::Planned, None),
        Some(decision) if decision.approved => {}
        Some(decision) => {
            return Err(Error::new(format!("{} has rejected this plan", decision.by))
                .cause(decision.reason)
                .hint(format!("edit {}, and resume the run", path.display())));
        }
        None if session.config.approval.plan => {
            return session.log.append(Event::Waiting(waiting)).and_then(|()| session.finish(Stop::Waiting, None));
        }
        None => {}
    }
    let mut specs = session.specs()?;
    let example = scaffold::example(&tree, &plan.steps, &format!("{} {}", specs[0].argv.join(" "), options.spec));
    let start = scaffold::add_scaffold(&tree, example.as_deref(), &mut specs)?;
    let suite = session.suite(&start, specs, session.project.backend)?;
    let index =
        session.config.code_index(&start, suite.sandbox(), session.options.search.servers, &session.deadline)?;
    let context = BuildContext::new(
        session,
        &suite,
        &index,
        session.agent_sandbox(suite.sandbox())?,
        session.project.paths.relative(&path).map(String::from),
        example,
    );
    let mut best = Vec::new();
    let stop = run_checkpoints(session, &context, &plan.steps, &mut best);
    note_untouched_files(session, &best, &plan.steps)?;
    let convention = CommitConvention::of(&base);
    let commits = best.iter().zip(&plan.steps).filter(|(checkpoint, _)| !checkpoint.solution.files.is_empty());
    let commits: Vec<_> = commits
        .map(|(finished, step)| {
            NewCommit::of_changes(&finished.solution.files, commit_message(&convention, step, &finished.solution))
        })
        .collect();
    let is_logged = session.log.run().record.checkpoints.finished_ids == finished_ids(&best);
    let branch = match head.as_ref().filter(|_| is_logged) {
        Some(head) => make_branch(
            session,
            &Delivery { head, base: &base, commits: &commits, name: None, judged_by: Some(&suite) },
        )?,
        None => None,
    };
    if head.is_none() && !best.is_empty() {
        session.log.note(
            "git opens no repository here, so the checkpoints have no commits; run `git init`, or see `git status`"
                .into(),
        )?;
    }
    match stop {
        Ok(stop) => {
            best.last()
                .filter(|_| stop == Stop::Fixed)
                .map_or(Ok(()), |last| session.note_unmatched_patterns(&last.state))?;
            session.finish(stop, branch)
        }
        Err(_) if session.deadline.is_cancelled() => session.finish(Stop::OutOfTime, branch),
        // If a worker breaks late, keep the checkpoints that are already finished.
        Err(error) if !best.is_empty() => {
            session
                .log
                .note(format!("the build ended early: {error}; {}", error.hint.as_deref().unwrap_or("resume it")))?;
            session.finish(Stop::Interrupted, branch)
        }
        Err(error) => Err(error),
    }
}

/// Builds the checkpoints in order, and returns why it stopped. `best` receives the longest chain of finished ones.
fn run_checkpoints(
    session: &Session<'_>,
    context: &BuildContext<'_>,
    steps: &[PlanStep],
    best: &mut Vec<FinishedCheckpoint>,
) -> Result<Stop> {
    let mut chain = context.applied(steps)?;
    let mut backtrack = None::<Backtrack>;
    loop {
        if chain.len() > best.len() {
            best.clone_from(&chain);
            log_progress(session, best, steps.len())?;
            backtrack = None;
        }
        let (at, Some(step)) = (chain.len(), steps.get(chain.len())) else { return Ok(Stop::Fixed) };
        let mut brief = step.brief();
        if let Some(question) = step.open_question() {
            let waiting = Waiting::new(Subject::Question, step.key(), question.into());
            let Some(answer) = decision_on(session, &waiting) else {
                return session.log.append(Event::Waiting(waiting)).map(|()| Stop::Waiting);
            };
            brief += &format!("Decided: {question} {}\n", answer.reason);
        }
        session.log.append(Event::Phase {
            phase: Phase::Checkpoint(format!("{} of {}: {}", at + 1, steps.len(), step.title)),
        })?;
        let spent = backtrack
            .as_ref()
            .filter(|backtrack| backtrack.current == at)
            .and_then(|backtrack| backtrack.spent.get(&at));
        let obstacle = match context.build_checkpoint(
            step,
            &brief,
            chain.last(),
            spent.map_or(&[], Vec::as_slice),
            steps.len() - at,
        )? {
            Ok(finished) => {
                if let Some(waiting) = approval_needed(session, step, &finished.solution) {
                    return session.log.append(Event::Waiting(waiting)).map(|()| Stop::Waiting);
                }
                chain.push(finished);
                continue;
            }
            Err(obstacle) => obstacle,
        };
        let is_first = backtrack.is_none();
        let back = backtrack.get_or_insert_with(|| {
            let pending = obstacle.ways_out(step, &chain);
            let trunk = chain.clone();
            Backtrack { obstacle, trunk, pending, current: at, spent: HashMap::new() }
        });
        match chain.get(back.current) {
            Some(finished) => back.spent.entry(back.current).or_default().push(finished.state.clone()),
            None => back.pending.retain(|pending| is_first || *pending != back.current),
        }
        let stop = context.spent_budget();
        let blocked = &steps[back.trunk.len()];
        let Some(next) = back.pending.pop_front().filter(|_| stop.is_none()) else {
            let checkpoint = blocked.key();
            let Obstacle { why, red, .. } = back.obstacle.clone();
            return session.log.append(Event::Blocked { checkpoint, why, red }).map(|()| stop.unwrap_or(Stop::Blocked));
        };
        if let Some(finished) = back.trunk.get(next) {
            let blocked = &blocked.title;
            let earlier = &steps[next].title;
            session.log.note(format!(
                "\"{blocked}\" was not reached, so the build went back for another solution of \"{earlier}\""
            ))?;
            back.spent.entry(next).or_default().push(finished.state.clone());
        }
        back.current = next;
        chain = back.trunk[..next].to_vec();
    }
}

/// The approval that a person has to give before a solution counts, if one is needed.
fn approval_needed(session: &Session<'_>, step: &PlanStep, solution: &Solution) -> Option<Waiting> {
    let approval = &session.config.approval;
    let needs_a_person =
        |finding: &Finding| approval.review != Some(false) || Gate::of(finding).is_some_and(Gate::needs_approval);
    let mut waiting = Waiting::new(Subject::Checkpoint, solution.state, step.title.clone());
    let is_open = decision_on(session, &waiting).is_none() && !solution.files.is_empty();
    waiting.patch = patch::text(&solution.files);
    waiting.findings = solution.findings.clone();
    (is_open && (approval.checkpoints || solution.findings.iter().any(needs_a_person))).then_some(waiting)
}

fn decision_on(session: &Session<'_>, waiting: &Waiting) -> Option<Decision> {
    session
        .log
        .run()
        .decisions
        .iter()
        .rfind(|decision| decision.state == waiting.state && decision.about == waiting.about)
        .cloned()
}

/// Records the finished checkpoints. A resumed build skips this until it has passed the earlier process's progress.
fn log_progress(session: &Session<'_>, chain: &[FinishedCheckpoint], planned: usize) -> Result<()> {
    let (checkpoints, Some(FinishedCheckpoint { state, .. })) = (finished_ids(chain), chain.last()) else {
        return Ok(());
    };
    let old = session.log.run().record.checkpoints.finished_ids.clone();
    if old.starts_with(&checkpoints) && chain.len() < planned {
        return Ok(());
    }
    let solutions = || chain.iter().map(|finished| &finished.solution);
    let is_open = |solution: &&Solution| {
        decision_on(session, &Waiting::new(Subject::Checkpoint, solution.state, String::new())).is_none()
    };
    let findings = solutions().filter(is_open).flat_map(|solution| solution.findings.clone()).collect();
    let mended: Vec<_> = solutions().flat_map(|solution| solution.mended.clone()).collect();
    let checked = vec![format!(
        "{} went from red to green, and the judge passed each checkpoint",
        text::count(mended.len(), "test")
    )];
    session.log.append(Event::Standing { checkpoints })?;
    session.log.append(Event::Best(AcceptedState {
        state: state.id(),
        mended,
        remaining: Vec::new(),
        checked,
        files: state.file_changes(),
        findings,
        from: None,
        evidence: Default::default(),
        notes: Vec::new(),
        unchecked: BTreeSet::from_iter(solutions().flat_map(|solution| solution.unchecked.clone()))
            .into_iter()
            .collect(),
    }))
}

/// Tests cannot demand a change to a changelog or a manual, so a checkpoint can pass without one that was planned.
fn note_untouched_files(session: &Session<'_>, finished: &[FinishedCheckpoint], steps: &[PlanStep]) -> Result<()> {
    for (FinishedCheckpoint { solution, .. }, step) in finished.iter().zip(steps) {
        let is_untouched = |path: &&String| solution.files.iter().all(|file| file.path.as_str() != *path);
        let untouched: Vec<_> = step.files.iter().filter(is_untouched).collect();
        if !untouched.is_empty() && !solution.files.is_empty() {
            session.log.note(format!(
                "`{}` has left planned files untouched: {}",
                step.title,
                text::list(untouched)
            ))?;
        }
    }
    Ok(())
}

fn finished_ids(chain: &[FinishedCheckpoint]) -> Vec<(Digest, Digest)> {
    chain.iter().map(|finished| (finished.solution.checkpoint, finished.solution.state)).collect()
}

fn commit_message(convention: &CommitConvention, step: &PlanStep, solution: &Solution) -> String {
    let written = solution.files.iter().map(|file| &file.path).filter(|path| !solution.tests.contains(path));
    let mut paths = step.files.iter().map(|path| RepoPath::new(path)).chain(written.map(RepoPathBuf::as_path));
    let list = |items: &[String]| String::from_iter(items.iter().map(|item| format!("- {item}\n")));
    let parts = [
        convention.subject(&step.title, paths.next().unwrap_or_default(), false),
        step.goal.clone(),
        list(&step.criteria),
        format!("Checked by switchback:\n{}", list(&solution.checked)),
    ];
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
