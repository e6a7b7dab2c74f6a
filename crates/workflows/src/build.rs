//! A spec, built one verified checkpoint after another. The order of the checkpoints, the people's gates and the way
//! back are here; [`reach`] does one checkpoint.

mod convention;
mod obstacle;
mod plan;
mod planning;
mod reach;
mod scaffold;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{
    AcceptedState, Decision, Digest, Error, Event, Finding, Result, Solution, Stop, Subject, Waiting,
};
use switchback_state::{Head, NewCommit, State, patch};
use switchback_text as text;

pub(crate) use self::convention::Convention;
use self::obstacle::Obstacle;
pub(crate) use self::plan::Plan;
use self::plan::Step;
use self::reach::BuildContext;
use crate::branch::Delivery;
use crate::session::{RunOptions, Session, start_run};
use crate::{FixOptions, Run, Workspace, code};

/// What `switchback build` has besides the options of `fix`. Start from the default, and set fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BuildOptions {
    /// Markdown.
    pub spec: String,
    /// The plan is read from this file if it is there, and else written to it. By default it is kept with the run.
    pub plan: Option<PathBuf>,
    /// Stop once there is a plan.
    pub plan_only: bool,
}

/// A finished checkpoint, and the project as it then is.
#[derive(Clone)]
struct FinishedCheckpoint {
    solution: Solution,
    state: State,
}

/// The way back from the furthest checkpoint that could not be reached.
struct Backtrack {
    obstacle: Obstacle,
    /// The checkpoints before it, as they first were.
    trunk: Vec<FinishedCheckpoint>,
    /// Those that are still to be solved in another way.
    pending: VecDeque<usize>,
    /// The one that is being solved anew, and for each the solutions that have not helped.
    current: usize,
    spent: HashMap<usize, Vec<State>>,
}

/// Builds a spec, and leaves the finished checkpoints in the run store and on a branch, one commit each. The text and
/// the tests of `options` are not used.
pub fn build(
    workspace: &Workspace,
    spec: &BuildOptions,
    options: &FixOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(&Run) + Sync),
) -> Result<Run> {
    if !spec.spec.lines().any(|it| !it.trim_start().starts_with('#') && it.contains(char::is_alphanumeric)) {
        return Err(
            Error::new("the spec is empty").hint("say in it what is to be built, and how one can tell that it works")
        );
    }
    let plan = spec.plan.as_ref().map(|it| workspace.project.cwd.join(it));
    plan.iter().filter(|it| it.exists()).try_for_each(|it| Plan::read(it).map(drop))?;
    let build = Some(BuildOptions { plan, ..spec.clone() });
    start_run(
        workspace,
        &RunOptions { cwd: workspace.project.cwd.clone(), options: options.clone(), build, heal: None },
        None,
        cancel,
        progress,
    )
}

impl Session<'_> {
    pub(crate) fn build(&self, orders: &BuildOptions) -> Result<()> {
        let base = self.workspace.pin(&self.deadline)?;
        let head = Head::read(&self.workspace.project);
        let tree = State::of(base.clone());
        let is_first = self.run.lock().plan.is_none();
        let (plan, path) = self.plan(orders, &tree)?;
        let checkpoints = plan.steps.iter().map(|it| (it.key(), it.title.clone())).collect();
        self.log(Event::Planned { path: path.to_string_lossy().into_owned(), checkpoints })?;
        let waiting = Waiting::new(Subject::Plan, plan.digest(), plan.text.clone());
        match self.decision(&waiting) {
            _ if orders.plan_only && is_first => return self.finish(Stop::Planned, None),
            Some(it) if it.approved => {}
            Some(it) => {
                return Err(Error::new(format!("{} has rejected this plan", it.by))
                    .cause(it.reason)
                    .hint(format!("edit {}, and resume the run", path.display())));
            }
            None if self.config.approval.plan => {
                return self.log(Event::Waiting(waiting)).and_then(|()| self.finish(Stop::Waiting, None));
            }
            None => {}
        }
        let mut specs = self.specs()?;
        let example = scaffold::example(&tree, &plan.steps, &format!("{} {}", specs[0].argv.join(" "), orders.spec));
        let start = scaffold::add_scaffold(&tree, example.as_deref(), &mut specs)?;
        let suite = self.suite(&start, specs, self.workspace.backend)?;
        let index = code::index(&self.config, &start, suite.sandbox(), self.options.servers, &self.deadline)?;
        let site = BuildContext::new(
            self,
            &suite,
            &index,
            self.agent_sandbox(suite.sandbox())?,
            self.workspace.project.relative(&path),
            example,
        );
        let mut best = Vec::new();
        let stop = self.run_checkpoints(&site, &plan.steps, &mut best);
        let convention = Convention::of(&base);
        let commits = best.iter().zip(&plan.steps).filter(|it| !it.0.solution.files.is_empty());
        let commits: Vec<_> = commits
            .map(|(link, step)| NewCommit::of_changes(&link.solution.files, convention.message(step, &link.solution)))
            .collect();
        let is_standing = self.run.lock().ledger.standing == standing(&best);
        let branch = match head.as_ref().filter(|_| is_standing) {
            Some(head) => {
                self.branch(&Delivery { head, base: &base, commits: &commits, name: None, judged_by: Some(&suite) })?
            }
            None => None,
        };
        if head.is_none() && !best.is_empty() {
            self.note(
                "git opens no repository here, so the checkpoints have no commits; run `git init`, or see `git status`"
                    .into(),
            )?;
        }
        match stop {
            Ok(stop) => {
                best.last().filter(|_| stop == Stop::Fixed).map_or(Ok(()), |it| self.note_idle_patterns(&it.state))?;
                self.finish(stop, branch)
            }
            Err(_) if self.deadline.is_cancelled() => self.finish(Stop::OutOfTime, branch),
            // A worker that breaks late does not take away what was finished before.
            Err(error) if !best.is_empty() => {
                self.note(format!("the build ended early: {error}; {}", error.hint.as_deref().unwrap_or("resume it")))?;
                self.finish(Stop::Interrupted, branch)
            }
            Err(error) => Err(error),
        }
    }

    /// `best` becomes the longest row of finished checkpoints.
    fn run_checkpoints(
        &self,
        site: &BuildContext<'_>,
        steps: &[Step],
        best: &mut Vec<FinishedCheckpoint>,
    ) -> Result<Stop> {
        let mut chain = site.applied(steps)?;
        let mut retreat = None::<Backtrack>;
        loop {
            if chain.len() > best.len() {
                best.clone_from(&chain);
                self.stand(best, steps.len())?;
                retreat = None;
            }
            let (at, Some(step)) = (chain.len(), steps.get(chain.len())) else { return Ok(Stop::Fixed) };
            let mut brief = step.brief();
            if let Some(question) = step.open_question() {
                let waiting = Waiting::new(Subject::Question, step.key(), question.into());
                let Some(answer) = self.decision(&waiting) else {
                    return self.log(Event::Waiting(waiting)).map(|()| Stop::Waiting);
                };
                brief += &format!("Decided: {question} {}\n", answer.reason);
            }
            self.phase(&format!("checkpoint {} of {}: {}", at + 1, steps.len(), step.title))?;
            let spent = retreat.as_ref().filter(|it| it.current == at).and_then(|it| it.spent.get(&at));
            let obstacle =
                match site.reach(step, &brief, chain.last(), spent.map_or(&[], Vec::as_slice), steps.len() - at)? {
                    Ok(link) => {
                        if let Some(waiting) = self.gate(step, &link.solution) {
                            return self.log(Event::Waiting(waiting)).map(|()| Stop::Waiting);
                        }
                        chain.push(link);
                        continue;
                    }
                    Err(obstacle) => obstacle,
                };
            let is_first = retreat.is_none();
            let back = retreat.get_or_insert_with(|| {
                let pending = obstacle.ways_out(step, &chain);
                let trunk = chain.clone();
                Backtrack { obstacle, trunk, pending, current: at, spent: HashMap::new() }
            });
            match chain.get(back.current) {
                Some(link) => back.spent.entry(back.current).or_default().push(link.state.clone()),
                None => back.pending.retain(|it| is_first || *it != back.current),
            }
            let stop = site.spent_budget();
            let blocked = &steps[back.trunk.len()];
            let Some(next) = back.pending.pop_front().filter(|_| stop.is_none()) else {
                let checkpoint = blocked.key();
                let Obstacle { why, red, .. } = back.obstacle.clone();
                return self.log(Event::Blocked { checkpoint, why, red }).map(|()| stop.unwrap_or(Stop::Blocked));
            };
            if let Some(link) = back.trunk.get(next) {
                let blocked = &blocked.title;
                let earlier = &steps[next].title;
                self.note(format!(
                    "\"{blocked}\" was not reached, so the build went back for another solution of \"{earlier}\""
                ))?;
                back.spent.entry(next).or_default().push(link.state.clone());
            }
            back.current = next;
            chain = back.trunk[..next].to_vec();
        }
    }

    /// What a person has to decide before a solution counts, if anything.
    fn gate(&self, step: &Step, solution: &Solution) -> Option<Waiting> {
        let approval = &self.config.approval;
        let needs_a_person = |it: &Finding| approval.review != Some(false) || it.gate == "sensitive";
        let mut waiting = Waiting::new(Subject::Checkpoint, solution.state, step.title.clone());
        let is_open = self.decision(&waiting).is_none() && !solution.files.is_empty();
        waiting.patch = patch::text(&solution.files);
        waiting.findings = solution.findings.clone();
        (is_open && (approval.checkpoints || solution.findings.iter().any(needs_a_person))).then_some(waiting)
    }

    fn decision(&self, waiting: &Waiting) -> Option<Decision> {
        self.run.lock().decisions.iter().rfind(|it| it.state == waiting.state && it.about == waiting.about).cloned()
    }

    /// Logs a row of finished checkpoints, unless it is only the start of the row that an earlier process left.
    fn stand(&self, chain: &[FinishedCheckpoint], planned: usize) -> Result<()> {
        let (checkpoints, Some(FinishedCheckpoint { state, .. })) = (standing(chain), chain.last()) else {
            return Ok(());
        };
        let old = self.run.lock().ledger.standing.clone();
        if old.starts_with(&checkpoints) && chain.len() < planned {
            return Ok(());
        }
        let solutions = || chain.iter().map(|it| &it.solution);
        let is_open =
            |it: &&Solution| self.decision(&Waiting::new(Subject::Checkpoint, it.state, String::new())).is_none();
        let findings = solutions().filter(is_open).flat_map(|it| it.findings.clone()).collect();
        let mended: Vec<_> = solutions().flat_map(|it| it.mended.clone()).collect();
        let checked = vec![format!(
            "{} went from red to green, and the judge passed each checkpoint",
            text::count(mended.len(), "test")
        )];
        self.log(Event::Standing { checkpoints })?;
        self.log(Event::Best(AcceptedState {
            state: state.id(),
            mended,
            remaining: Vec::new(),
            checked,
            files: state.file_changes(),
            findings,
            from: None,
            unchecked: BTreeSet::from_iter(solutions().flat_map(|it| it.unchecked.clone())).into_iter().collect(),
        }))
    }
}

fn standing(chain: &[FinishedCheckpoint]) -> Vec<(Digest, Digest)> {
    chain.iter().map(|it| (it.solution.checkpoint, it.solution.state)).collect()
}
