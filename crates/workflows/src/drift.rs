//! The measures of each commit in a range, or of each checkpoint of a run.

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_hints::Result;
use switchback_perception::{Measured, Structure, replay};
use switchback_state::Timeline;

use crate::Workspace;
use crate::code::PinnedCode;

/// The smallest rise in a share that counts as getting worse.
const NOTICEABLE: f64 = 0.0005;
const USUAL_COMMITS: usize = 500;

/// The options of `switchback drift`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DriftOptions {
    /// A revision, `OLD..NEW`, or the id of a run of `build`. By default `HEAD`.
    pub range: Option<String>,
    /// The maximum number of commits. By default 500, or all of `OLD..NEW`.
    pub last: Option<usize>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// A commit's hash, or a checkpoint's number.
    pub commit: String,
    pub subject: String,
    pub date: Option<String>,
    #[serde(flatten)]
    pub measured: Measured,
    /// The number of imports that break a rule of the work tree's current `[architecture]`.
    pub breaches: usize,
    pub modules_in_cycles: usize,
    /// The metrics that got worse at this point, out of `erosion`, `cloned`, `breaches` and `modules_in_cycles`.
    pub worse: Vec<&'static str>,
}

/// Measures each version in the range, oldest first. The first point is the version that the range starts from.
pub fn drift(workspace: &Workspace, options: &DriftOptions, cancel: &Cancel) -> Result<Vec<Point>> {
    let PinnedCode { config, state, test_layout } = PinnedCode::pin(workspace, cancel)?;
    let all_rules = config.rules();
    let architecture_rules = all_rules.of_architecture(&test_layout);
    let range = options.range.as_deref().unwrap_or("HEAD").trim();
    let most = options.last.unwrap_or(if range.contains("..") { i32::MAX as usize } else { USUAL_COMMITS });
    let run = options.range.as_ref().filter(|_| range.len() >= 4).and_then(|_| workspace.run(Some(range)).ok());
    let timeline = match run.filter(|run| run.plan.is_some()) {
        Some(run) => {
            let title = |key| {
                run.record
                    .checkpoints
                    .planned
                    .iter()
                    .find(|(planned, _)| *planned == key)
                    .map_or("", |(_, title)| title)
            };
            Timeline::of_patches(
                &state,
                run.record.checkpoints.finished().map(|solution| (title(solution.checkpoint), &solution.files[..])),
            )
        }
        None => Timeline::of_commits(&workspace.paths, range, most)?,
    };
    let of_imports =
        |structure: &Structure| (architecture_rules.count_breaches(structure), structure.modules_in_cycles());
    let figures = replay(&state, &timeline, &|path| architecture_rules.is_unread(path), &of_imports, cancel)?;
    let mut points = Vec::<Point>::new();
    for (step, (now, (breaches, modules_in_cycles))) in timeline.steps.into_iter().zip(figures) {
        let worse =
            points.last().map(|Point { measured: was, breaches: broken, modules_in_cycles: tangled, .. }| {
                [
                    ("erosion", now.erosion >= was.erosion + NOTICEABLE && now.eroded_mass > was.eroded_mass),
                    ("cloned", now.cloned >= was.cloned + NOTICEABLE && now.cloned_lines > was.cloned_lines),
                    ("breaches", breaches > *broken),
                    ("modules_in_cycles", modules_in_cycles > *tangled),
                ]
            });
        let worse = worse.into_iter().flatten().filter(|(_, is_worse)| *is_worse).map(|(measure, _)| measure).collect();
        let commit = step.name;
        let subject = step.subject;
        let date = step.date;
        points.push(Point { commit, subject, date, measured: now, breaches, modules_in_cycles, worse });
    }
    Ok(cancel.unless_cancelled(points)?)
}
