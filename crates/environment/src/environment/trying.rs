//! Makes new states, from a proposal or by merging two branches, and gives each a quick run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{Digest, Edit, Event, Frame, NodeId, Origin, ProposalId, RepoPath, StateId};
use switchback_hints::Result;
use switchback_judge::GeneratedEdit;
use switchback_languages::{Language, NodeKind, Source};
use switchback_perception::FoundNode;
use switchback_runners::TimeLimit;
use switchback_state::{State, patch};
use switchback_workers::Proposal;

use super::{Environment, KnownState};
use crate::analysis::{StateAnalysis, edited_node};
use crate::batch::SharedBuilds;
use crate::screen::{ScreenedState, Screening};
use crate::{Env, Miss, Outcome, ProposalOffer};

/// The first timeout for each test of a template's candidate, on top of several times what the test took on the base.
pub(super) const FIRST_TIMEOUT: TimeLimit = TimeLimit { cpu: Duration::from_millis(40), wall: Duration::from_secs(2) };

#[derive(Clone)]
pub(super) struct PendingProposal {
    pub(super) parent: StateId,
    pub(super) node: FoundNode,
    pub(super) proposal: Proposal,
    origin: Arc<Origin>,
    first_timeout: Option<TimeLimit>,
    is_retry: bool,
    /// The shared build of the proposals for the same node, if they can be compiled together.
    batch: Option<Arc<SharedBuilds>>,
}

impl Environment<'_> {
    pub(super) fn offer(
        &self,
        parent: StateId,
        node: &FoundNode,
        (proposals, origin): (Vec<Proposal>, Origin),
        first_timeout: Option<TimeLimit>,
    ) -> Outcome {
        let compiles = self.parts.judge.suite.runner().compiles();
        let batch = (compiles && first_timeout.is_some()).then(|| Arc::new(SharedBuilds::new(&proposals)));
        let state = self.known(parent).ok().filter(|_| first_timeout.is_none()).map(|(state, _)| state);
        let id = node.id();
        let origin = Arc::new(origin);
        let offer = |proposal: Proposal| {
            let size = proposal.size + jitter(self.parts.worker_calls.seed, &proposal.edits);
            let elsewhere = state.as_ref().and_then(|state| self.edited_instead(state, node, &proposal.edits));
            let offer = ProposalOffer {
                proposal: ProposalId::of(parent, &id, &proposal.edits),
                size,
                elsewhere: elsewhere.as_ref().map(FoundNode::id),
            };
            let node = elsewhere.unwrap_or_else(|| node.clone());
            let origin = origin.clone();
            let batch = batch.clone();
            let pending = PendingProposal { parent, node, proposal, origin, first_timeout, is_retry: false, batch };
            self.tree.lock().pending.insert(offer.proposal, pending);
            offer
        };
        Outcome::Offers(proposals.into_iter().map(offer).collect())
    }

    /// The node that `edits` are mainly about, if they do not touch the one that was `asked` about.
    fn edited_instead(&self, state: &State, asked: &FoundNode, edits: &[Edit]) -> Option<FoundNode> {
        let range = &asked.node().range;
        let touches = |edit: &Edit| {
            edit.path == asked.source.path && edit.range.start <= range.end && range.start <= edit.range.end
        };
        if edits.iter().any(touches) {
            return None;
        }
        let nodes = edits.iter().filter_map(|edit| edited_node(self.index, state, edit));
        nodes.min_by_key(|found| (found.node().kind != NodeKind::Function, found.node().kind == NodeKind::Import))
    }

    /// Applies `edits` to `parent`. Fails with the reason if they do not parse or are not allowed.
    fn derive(&self, parent: &State, edits: &[Edit], is_template: bool) -> Result<State, String> {
        let state = parent.edit(edits).map_err(|unwritable| unwritable.to_string())?;
        for path in
            edits.iter().filter(|edit| !edit.is_removal()).map(|edit| edit.path.as_path()).collect::<BTreeSet<_>>()
        {
            let own: Vec<_> = edits.iter().filter(|edit| edit.path == path).cloned().collect();
            let source = self
                .index
                .source(parent, path)
                .or_else(|| Source::parse(path, [].into()).filter(|_| parent.read(path).is_none()).map(Arc::new));
            if source.is_some_and(|source| !source.parses_after(&own)) {
                return Err(format!("{path} would not parse"));
            }
        }
        // Templates only edit nodes that may be edited, so they skip this second parse until they are judged.
        if let Some(objection) = (!is_template).then(|| self.parts.judge.objection(&state)).flatten() {
            return Err(objection);
        }
        // A language server answers faster than a cold test run, but not faster than a fork server or a shared build.
        let has_quick_server = |edit: &Edit| {
            Language::of(&edit.path)
                .and_then(|language| language.server.as_ref())
                .is_some_and(|server| server.is_faster_than_tests)
        };
        let is_slow = !is_template || edits.iter().any(has_quick_server);
        self.index
            .servers
            .as_ref()
            .filter(|_| is_slow)
            .and_then(|servers| servers.objection(parent, &state))
            .map_or(Ok(state), Err)
    }

    /// Whether no equivalent state has been tested yet. If so, this one is recorded as tested.
    fn is_new(&self, state: &State, is_template: bool) -> bool {
        let shape = (!is_template).then(|| shape(state));
        let mut tree = self.tree.lock();
        let is_new = !tree.tested.contains(&state.id())
            && shape.is_none_or(|shape| *tree.shapes.entry(shape).or_insert(state.id()) == state.id());
        if is_new {
            tree.tested.insert(state.id());
        }
        is_new
    }

    pub(super) fn apply(
        &self,
        id: ProposalId,
        pending: PendingProposal,
        parent: &StateAnalysis,
        cancel: &Cancel,
    ) -> Result<Outcome> {
        let PendingProposal { node, proposal, first_timeout, is_retry, .. } = &pending;
        let edits = match self.parts.judge.at_source(&parent.state, &proposal.edits, cancel) {
            Ok(edits) => edits,
            Err(GeneratedEdit { path, advice }) => {
                if self.tree.lock().generated.insert(path) {
                    self.parts.worker_calls.note(advice.clone())?;
                }
                return Ok(Outcome::Invalid(advice));
            }
        };
        let state = match self.derive(&parent.state, &edits, first_timeout.is_some()) {
            Ok(state) if *is_retry || self.is_new(&state, first_timeout.is_some()) => state,
            Ok(_) => return Ok(Outcome::Repeat),
            Err(why) => {
                if first_timeout.is_none() {
                    let text = format!("{}, {}: it was not run, because {why}", node.id(), proposal.label);
                    self.came_close(parent.state.id(), 0, text, false)?;
                }
                return Ok(Outcome::Invalid(why));
            }
        };
        if first_timeout.is_some() {
            self.tree.lock().guesses.insert(state.id());
        }
        let range = &node.node().range;
        let is_inside = |edit: &Edit| {
            edit.path == node.source.path
                && (edit.range.is_empty() || edit.range.start >= range.start && edit.range.end <= range.end)
        };
        let node = Some(node).filter(|_| first_timeout.is_some() || proposal.edits.iter().all(is_inside));
        let node =
            node.filter(|found| found.node().kind != NodeKind::Region || Language::of(&found.source.path).is_none());
        // A state that passes its tests cannot be improved on, so a revision of it is measured against the base.
        let base = parent.red.is_empty().then(|| self.tree.lock().analyses.get(&self.base()).cloned()).flatten();
        let node = node.filter(|_| base.is_none());
        let measure = base.as_deref().unwrap_or(parent);
        let candidate = ScreenedState { parent: measure, node, state: &state, first_timeout: *first_timeout };
        let batch = pending.batch.as_ref().filter(|_| !is_retry && edits.len() == proposal.edits.len());
        let (screening, cached) =
            self.look(&candidate, batch.map(|builds| (&**builds, &proposal.edits[..])), cancel)?;
        if !is_retry {
            self.log_test(
                &candidate,
                (&parent.state, pending.node.id()),
                (proposal, &pending.origin),
                &screening,
                cached,
            )?;
        }
        let Screening::Slow { promising } = screening else {
            return self.conclude(&candidate, pending.node.id(), &proposal.label, screening);
        };
        // Retry twice with eight times the CPU limit. After that, only a promising state gets the judge's timeout.
        let longer = first_timeout
            .map(|limit| TimeLimit { cpu: limit.cpu * 8, wall: limit.wall * 2 })
            .filter(|limit| limit.cpu.as_secs() < 3);
        if longer.is_none() && !promising {
            return Ok(Outcome::Failed(Miss { why: "a test does not end".into(), ..Miss::default() }));
        }
        self.tree.lock().pending.insert(id, PendingProposal { first_timeout: longer, is_retry: true, ..pending });
        Ok(Outcome::Slow { retry: id, promising })
    }

    /// Merges two branches and gives the result a fresh quick run. They conflict if they change the same node in
    /// different ways. `node` is the last node that `theirs` edited.
    pub(super) fn merge(
        &self,
        ours: &State,
        theirs: &State,
        node: Option<&NodeId>,
        cancel: &Cancel,
    ) -> Result<Outcome> {
        let invalid = |why: String| Ok(Outcome::Invalid(why));
        let parent = ours.lineage().find_map(|ancestor| self.tree.lock().analyses.get(&ancestor.id()).cloned());
        let (Some(parent), Some(origin), Some(node)) = (parent, ours.common_ancestor(theirs), node) else {
            return invalid("only states that were made from a studied one can be merged".into());
        };
        let [mut edits, mut others] = [ours, theirs].map(|branch| origin.hunks_to(branch));
        let shared: Vec<_> = edits.extract_if(.., |edit| others.contains(edit)).collect();
        others.retain(|edit| !shared.contains(edit));
        let holder = |edit: &Edit| {
            let source = self.index.source(origin, &edit.path)?;
            let node = &source.nodes[source.index_at(edit.range.start)?];
            let is_within = !edit.range.is_empty() || edit.range.start > node.range.start;
            (is_within && matches!(node.kind, NodeKind::Function | NodeKind::Value | NodeKind::Statement))
                .then(|| source.id(node))
        };
        let touched: BTreeSet<_> = edits.iter().filter_map(holder).collect();
        let is_new_twice =
            |edit: &&Edit| !origin.has_file(&edit.path) && edits.iter().any(|ours| ours.path == edit.path);
        let clash = others.iter().filter_map(holder).find(|node| touched.contains(node)).map(|node| node.to_string());
        if let Some(place) = clash.or(others.iter().find(is_new_twice).map(|edit| edit.path.to_string())) {
            return invalid(format!("both change {place}"));
        }
        let proposal =
            Proposal { edits: [shared, edits, others].concat(), label: "merged with another branch".into(), size: 0.0 };
        let state = match self.derive(origin, &proposal.edits, false) {
            Ok(state) if self.is_new(&state, false) => state,
            Ok(_) => return Ok(Outcome::Repeat),
            Err(why) => return invalid(why),
        };
        let candidate = ScreenedState { parent: &parent, node: None, state: &state, first_timeout: None };
        let (screening, cached) = self.look(&candidate, None, cancel)?;
        let both = Origin { merged: Some((ours.id(), theirs.id())), ..Origin::default() };
        self.log_test(&candidate, (origin, node.clone()), (&proposal, &both), &screening, cached)?;
        self.conclude(&candidate, node.clone(), &proposal.label, screening)
    }

    /// Gives a candidate a quick run. Returns the result, and whether it came from the cache.
    pub(super) fn look(
        &self,
        candidate: &ScreenedState<'_>,
        batch: Option<(&SharedBuilds, &[Edit])>,
        cancel: &Cancel,
    ) -> Result<(Screening, bool)> {
        let judge = self.parts.judge;
        let key = Digest::of([candidate.parent.state.id(), candidate.state.id()].map(|id| id.0.bytes()));
        if let Some(screening) = self.screening_cache.recall(key).filter(|_| !judge.baseline.is_noisy) {
            return Ok((screening, true));
        }
        let together = batch.and_then(|(batch, edits)| batch.rule_out(judge, candidate, edits, cancel).transpose());
        let screening = together.unwrap_or_else(|| self.screen.look(candidate, cancel))?;
        if matches!(screening, Screening::Miss { .. } | Screening::Better(_))
            && !judge.baseline.is_noisy
            && !self.is_fork
        {
            self.screening_cache.remember(key, &screening);
        }
        Ok((screening, false))
    }

    fn log_test(
        &self,
        candidate: &ScreenedState<'_>,
        (parent, node): (&State, NodeId),
        (proposal, origin): (&Proposal, &Origin),
        screening: &Screening,
        cached: bool,
    ) -> Result<()> {
        let mended = match screening {
            Screening::Cancelled => return Ok(()),
            Screening::Better(advance) => advance.metrics.mended,
            _ => candidate.parent.mended,
        };
        let label = proposal.label.clone();
        let edits = proposal.edits.clone();
        let origin = origin.clone();
        let state = candidate.state.id();
        let diff = patch::text(&parent.changes_to(candidate.state));
        self.log(Event::Tested { state, parent: parent.id(), node, label, edits, mended, cached, diff, origin })
    }

    fn conclude(
        &self,
        candidate: &ScreenedState<'_>,
        node: NodeId,
        label: &str,
        screening: Screening,
    ) -> Result<Outcome> {
        let ScreenedState { state, parent, .. } = *candidate;
        let story = format!("{node}, {label}");
        let keep = |mended: usize| {
            let known = KnownState { node: Some(node.clone()), story: story.clone(), mended };
            self.tree.lock().states.add(state.clone(), known);
            state.id()
        };
        Ok(match screening {
            Screening::Cancelled | Screening::Slow { .. } => Outcome::Cancelled,
            Screening::Miss { why, metrics, at } => {
                self.came_close(
                    state.id(),
                    if metrics.mended > parent.mended { metrics.mended } else { 0 },
                    format!("{story}: {why}"),
                    metrics.broken > 0,
                )?;
                let kept = candidate.first_timeout.is_none().then(|| keep(metrics.mended));
                let has_callers_to_mend = kept.and(at).is_some_and(|at| self.fails_in_a_caller(candidate, &node, &at));
                Outcome::Failed(Miss { why, metrics, state: kept, has_callers_to_mend })
            }
            Screening::Better(advance) => {
                let metrics = advance.metrics;
                if metrics.remaining == 0 {
                    let text = format!("{story}: the red tests pass, but the run ended before it was judged");
                    self.came_close(state.id(), metrics.mended, text, false)?;
                    self.tree.lock().whole.push(state.clone());
                }
                keep(metrics.mended);
                Outcome::Advanced(advance)
            }
        })
    }

    /// Whether the edit changed a function's signature, and the failure is in other code that mentions the function.
    fn fails_in_a_caller(&self, candidate: &ScreenedState<'_>, node: &NodeId, at: &Frame) -> bool {
        let [old, new] = [&candidate.parent.state, candidate.state].map(|state| self.index.find(state, node));
        let Some((old, new)) = old.zip(new).filter(|(old, _)| old.node().kind == NodeKind::Function) else {
            return false;
        };
        let is_caller = |caller: FoundNode| {
            let names = |text: &str| node.symbol.split('.').any(|name| text.contains(name));
            caller.id() != *node
                && self.parts.judge.test_layout.is_editable(&at.path, caller.node())
                && caller.source.text(caller.node()).is_some_and(names)
        };
        old.source.compact_signature(old.node()) != new.source.compact_signature(new.node())
            && self.index.at(candidate.state, &at.path, at.line).is_some_and(is_caller)
    }
}

/// A hash that is equal for states that differ only in formatting, comments and local names.
pub(super) fn shape(state: &State) -> Digest {
    let shape = |path: &RepoPath| {
        let bytes = state.read(path).unwrap_or_default();
        format!(
            "{path} {}",
            Source::parse(path, bytes.clone()).map_or_else(|| Digest::of([bytes]), |source| source.shape())
        )
    };
    Digest::of(state.changes().iter().map(|change| shape(&change.path)))
}

/// A small amount, derived from the seed, to add to a proposal's size. It breaks ties between equal edits.
fn jitter(seed: u64, edits: &[Edit]) -> f64 {
    (Digest::of(edits.iter().flat_map(Edit::parts).chain([seed.to_le_bytes().to_vec()])).number() % 1000) as f64
        / 50_000.0
}
