//! The `compare` command: judges several patches of one base, groups them by behaviour, and names the best.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_hints::{Error, Result};
use switchback_judge::{Contest, JudgeCache};
use switchback_runners::{TestPlan, TimeLimit, Timeouts};

use crate::verify::Sides;
use crate::{Verdict, Verification, VerifyOptions, Workspace};

/// The most patches. Each has a process of its own while they are compared.
const MOST_PATCHES: usize = 16;
const MOST_DIFFERENCES: usize = 10;

/// The options of `switchback compare`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// Each patch's name and content. They are all applied to the work tree, one at a time.
    pub patches: Vec<(String, Vec<u8>)>,
    /// The test command. Empty to take it from `switchback.toml`, or detect it.
    pub command: Vec<String>,
    /// Tests that must be green with a patch.
    pub tests: Vec<String>,
}

/// The result of comparing patches. It serialises to the JSON that `--json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Compared {
    /// The name of the best patch. `None` if all are rejected.
    pub best: Option<String>,
    /// The patches, best first.
    pub ranking: Vec<RankedPatch>,
    /// Calls on which the groups differ, smallest first.
    pub differences: Vec<Difference>,
    /// On how many inputs the patches were compared.
    pub inputs: usize,
    pub unchecked: Vec<String>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RankedPatch {
    pub patch: String,
    pub verdict: Verdict,
    /// Patches that behave alike share this number. The best patch's is 1.
    pub group: usize,
    /// What `verify` says of the patch. `None` if it cannot be judged, in which case `error` says why.
    pub verification: Option<Verification>,
    pub error: Option<Error>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Difference {
    pub path: String,
    pub symbol: String,
    /// The call, such as `late_fee(4)`.
    pub input: String,
    pub outcomes: Vec<GroupOutcome>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GroupOutcome {
    pub outcome: String,
    pub groups: Vec<usize>,
    pub patches: Vec<String>,
}

/// Judges each patch as [`crate::verify`] would, and then compares those that are not rejected. `progress` is called
/// with each step.
pub fn compare(
    workspace: &Workspace,
    options: &CompareOptions,
    cancel: &Cancel,
    progress: &dyn Fn(&str),
) -> Result<Compared> {
    let began = Instant::now();
    let count = options.patches.len();
    if !(1..=MOST_PATCHES).contains(&count) {
        return Err(
            Error::new(format!("there are {count} patches")).hint(format!("compare from 1 to {MOST_PATCHES} at once"))
        );
    }
    let base = workspace.pin(cancel)?;
    let options_for = |patch: &Vec<u8>| VerifyOptions {
        patch: Some(patch.clone()),
        command: options.command.clone(),
        tests: options.tests.clone(),
        ..VerifyOptions::default()
    };
    let all_options: Vec<_> = options.patches.iter().map(|(_, patch)| options_for(patch)).collect();
    let mut sides: Vec<_> = all_options.iter().map(|options| Sides::of(workspace, &base, options)).collect();
    Sides::share_suites(sides.iter_mut().flatten().collect(), &options.command)?;
    // One agent's broken patch does not keep the others' from being compared.
    let first = sides.iter().flatten().next().ok_or_else(|| sides.iter().find_map(|side| side.as_ref().err().cloned()));
    let first = first.map_err(|error| error.unwrap_or(Error::new("there is no patch")))?;
    progress("building");
    let suite = first.suite(workspace, cancel)?;
    let cache = JudgeCache::default();
    let mut ranking = Vec::new();
    for ((side, options), (name, _)) in sides.iter().zip(&all_options).zip(&options.patches) {
        let progress = |step: &str| progress(&format!("{name}: {step}"));
        let judged =
            side.as_ref().ok().map(|side| side.judge_with(&suite, workspace, options, &cache, cancel, &progress));
        let verification = judged.transpose()?;
        let verdict = verification.as_ref().and_then(|it| it.verdict).unwrap_or(Verdict::Rejected);
        ranking.push(RankedPatch {
            patch: name.clone(),
            verdict,
            group: 0,
            verification,
            error: side.as_ref().err().cloned(),
        });
    }

    progress("calling the functions in which the patches differ");
    let running: Vec<_> = (0..count).filter(|at| ranking[*at].verdict != Verdict::Rejected).collect();
    let states: Vec<_> = running.iter().filter_map(|at| Some(&sides[*at].as_ref().ok()?.after)).collect();
    let limit = TimeLimit::from(Duration::from_secs(120));
    let plan = TestPlan::whole(Timeouts::new(limit, limit, limit));
    let contest =
        Contest { suite: &suite, test_layout: &first.test_layout, base: &first.before, states: &states, plan, cancel };
    let comparison = contest.compare()?;

    let side_of = |at: usize| running.iter().position(|own| *own == at);
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_key(|at| {
        let support = side_of(*at).map_or(0, |side| (comparison.support[side] * 1e6) as i64);
        let size = sides[*at].as_ref().map_or(0, |side| side.after.patch_size());
        rank(&ranking[*at], support, size)
    });
    // Groups are numbered as they first appear in the ranking. A rejected patch is a group of its own.
    let mut leaders = Vec::new();
    for at in &order {
        let leader = side_of(*at).map_or(*at, |side| running[comparison.groups[side]]);
        leaders.extend(Some(leader).filter(|leader| !leaders.contains(leader)));
        ranking[*at].group = 1 + leaders.iter().position(|known| *known == leader).unwrap_or(0);
    }
    let difference = |disagreement: &switchback_judge::Disagreement| {
        let mut outcomes: Vec<(usize, GroupOutcome)> = Vec::new();
        for (patch, side) in order.iter().filter_map(|at| Some((&ranking[*at], side_of(*at)?))) {
            let (phrase, party) = &disagreement.outcomes[side];
            if outcomes.iter().all(|(known, _)| known != party) {
                outcomes
                    .push((*party, GroupOutcome { outcome: phrase.clone(), groups: Vec::new(), patches: Vec::new() }));
            }
            for (_, outcome) in outcomes.iter_mut().filter(|(known, _)| known == party) {
                outcome.groups.extend(Some(patch.group).filter(|group| !outcome.groups.contains(group)));
                outcome.patches.push(patch.patch.clone());
            }
        }
        Difference {
            path: disagreement.path.to_string(),
            symbol: disagreement.symbol.clone(),
            input: disagreement.call.clone(),
            outcomes: outcomes.into_iter().map(|(_, outcome)| outcome).collect(),
        }
    };
    let differences = comparison.disagreements.iter().take(MOST_DIFFERENCES).map(difference).collect();
    let ranking: Vec<_> = order.into_iter().map(|at| ranking[at].clone()).collect();
    Ok(Compared {
        best: ranking.first().filter(|best| best.verdict != Verdict::Rejected).map(|best| best.patch.clone()),
        ranking,
        differences,
        inputs: comparison.inputs,
        unchecked: comparison.unchecked,
        seconds: began.elapsed().as_secs_f64(),
    })
}

/// A key that sorts the best patch first. What a patch mends comes before its verdict, since one that does nothing is
/// always accepted.
fn rank(patch: &RankedPatch, support: i64, size: usize) -> impl Ord + use<> {
    let of = |count: fn(&Verification) -> usize| patch.verification.as_ref().map_or(0, count);
    let mended =
        of(|it| it.mended.iter().filter(|test| it.added_tests.iter().all(|added| added.test != **test)).count());
    let pins = of(|it| usize::from(it.added_tests.iter().any(|added| added.fails_without_change)));
    let has_effect = of(|it| usize::from(!it.mended.is_empty() || !it.evidence.behaviour.is_empty()));
    let standing = (patch.verdict == Verdict::Rejected, patch.verification.is_none(), Reverse(mended));
    // A change of behaviour that no test pins is what the patches are being compared for, so it is not held against one.
    let objections = of(|it| it.findings.iter().filter(|finding| finding.gate != switchback_judge::BEHAVIOUR).count());
    let unpinned = of(|it| it.findings.len());
    (standing, objections > 0, Reverse(has_effect), Reverse(support), unpinned, Reverse(pins), size)
}
