//! Makes chosen statements and branches report that they run, and chosen functions report their arguments.

use std::ops::Range;

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{Source, Step, StepKind, Target};
use switchback_state::{FileContents, State};

use crate::RECORDS_FILE;
use crate::insertions::Insertions;

/// Collects the probes for the files of one state.
#[derive(Default)]
pub struct Prober {
    insertions: Insertions,
    files: FileContents,
    sites: Vec<Site>,
}

/// A state with probes in it. A site's number is its index.
pub struct ProbedState {
    pub state: State,
    pub sites: Vec<Site>,
}

/// One thing that a probe reports. Its range is in the file without probes.
#[derive(Debug, Clone)]
pub struct Site {
    pub path: RepoPathBuf,
    pub step: Step,
    /// For a condition, the value that this site stands for. The site for `false` follows that for `true`.
    pub holds: Option<bool>,
}

impl Prober {
    /// Probes the steps of a file that lie in one of `ranges`, and makes its `targets` callable. With `records_calls`,
    /// they also record their arguments.
    pub fn add(&mut self, source: &Source, ranges: &[Range<usize>], targets: &[Target<'_>], records_calls: bool) {
        let probing = &source.language.probing;
        let path = &source.path;
        let installation = (probing.install)(source, targets);
        for (offset, code) in installation.insertions {
            self.insertions.add(path, offset, &with_records_file(&code));
        }
        let file = |(path, text): (_, String)| (path, Some((with_records_file(&text).into_bytes(), 0o644)));
        self.files.extend(installation.files.into_iter().map(file));

        let mut unrecorded: Vec<_> = targets.iter().filter(|_| records_calls).collect();
        let mut statement_end = 0;
        for step in source.steps(0..source.bytes.len()) {
            let is_probed = ranges.iter().any(|range| range.contains(&step.range.start));
            let hit = |site: usize| (probing.hit)(source, step.range.start, site);
            let site = self.sites.len();
            if step.kind == StepKind::Condition {
                // A condition outside any statement may have to be constant.
                let around = (probing.around_condition)(&source.slice(step.range.clone()));
                if let Some([first, last]) = around.filter(|_| is_probed && step.range.end <= statement_end) {
                    let last = last.replace("$yes", &hit(site)).replace("$no", &hit(site + 1));
                    self.insertions.wrap(path, step.range.clone(), first, &last);
                    let site = |holds| Site { path: path.clone(), step: step.clone(), holds: Some(holds) };
                    self.sites.extend([true, false].map(site));
                }
                continue;
            }
            // A function records its arguments before its first step.
            let starts_here = |target: &&Target<'_>| {
                let function = &target.node.range;
                function.start < step.range.start && step.range.end <= function.end && is_in_body(source, target, &step)
            };
            let starting = unrecorded.iter().position(starts_here);
            let recording = starting.and_then(|index| (probing.record_call)(source, unrecorded[index]));
            let code = recording.into_iter().chain(is_probed.then(|| hit(site))).collect::<Vec<_>>().join("; ");
            let Some([first, last]) = (!code.is_empty()).then(|| (probing.before)(source, &step, &code)).flatten()
            else {
                continue;
            };
            self.insertions.wrap(path, step.range.clone(), &first, &last);
            if let Some(index) = starting {
                unrecorded.remove(index);
            }
            if is_probed {
                statement_end = statement_end.max(step.range.end);
                self.sites.push(Site { path: path.clone(), step, holds: None });
            }
        }
    }

    /// Returns `state` with the probes in it, or `None` if they do not apply to its files.
    pub fn finish(self, state: &State) -> Option<ProbedState> {
        let state = state.edit(&self.insertions.into_edits()).ok()?.with(self.files);
        Some(ProbedState { state, sites: self.sites })
    }
}

impl ProbedState {
    /// The sites that start within `range` of a file, each with its number.
    pub fn sites_in(&self, path: &RepoPath, range: Range<usize>) -> Vec<(usize, &Site)> {
        let numbered = self.sites.iter().enumerate();
        numbered.filter(|(_, site)| *site.path == *path && range.contains(&site.step.range.start)).collect()
    }
}

/// Whether a step belongs to the function's own body, rather than to its heading or to a function within it.
fn is_in_body(source: &Source, target: &Target<'_>, step: &Step) -> bool {
    let part = source.root().descendant_for_byte_range(step.range.start, step.range.end);
    let above = std::iter::successors(part.and_then(|part| part.parent()), |part| part.parent());
    let mut functions = above.filter(|part| source.language.syntax.functions.contains(&part.kind()));
    let own = source.parts(target.node).find(|part| source.language.syntax.functions.contains(&part.kind()));
    functions.next().is_some_and(|nearest| own.is_none_or(|own| own == nearest))
}

fn with_records_file(code: &str) -> String {
    code.replace("$notes", RECORDS_FILE)
}
