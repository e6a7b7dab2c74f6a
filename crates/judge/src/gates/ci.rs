//! Asks for review of a change that makes CI check less. A check may move, be renamed, or be replaced by another tool for
//! the same purpose.

use std::collections::HashSet;

use switchback_events::{Finding, RepoPathBuf};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::CodeChange;
use crate::ci::{Check, Weakening, checks, may_define_checks, weakening};

pub(super) const GATE: Gate = Gate {
    name: "ci",
    owns: "a check in CI that was removed, switched off, narrowed or made unable to fail",
    remedy: "put the check back as it was, or waive this if relaxing it is the task",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    if !change.files.iter().any(|file| file.before.is_some() && may_define_checks(&file.path)) {
        return Vec::new();
    }
    let old_checks = checks(change.before);
    let new_checks = checks(change.after);
    let mut findings = Vec::new();
    // One edited line can weaken many checks, and one check can run in many jobs.
    let mut reported = HashSet::new();
    for old in &old_checks {
        let Some(place) = changed_place(change, old) else { continue };
        if let Some(weakening) = weakening(old, &old_checks, &new_checks, change.after)
            && reported.insert(place)
        {
            findings.push(finding(change, old, place, &weakening));
        }
    }
    findings
}

/// The innermost command on the way to a check whose file has changed, or the outermost if none has.
fn changed_place<'a>(change: &CodeChange<'_>, check: &'a Check) -> Option<&'a (RepoPathBuf, String)> {
    let route = &check.context.route;
    route.iter().rfind(|(path, _)| change.file(path).is_some()).or(route.first())
}

fn finding(change: &CodeChange<'_>, old: &Check, place: &(RepoPathBuf, String), weakening: &Weakening<'_>) -> Finding {
    let now = weakening.heir.and_then(|heir| changed_place(change, heir));
    let (path, command) = now.unwrap_or(place);
    let state = if now.is_some() { change.after } else { change.before };
    let content = text::decode(&state.read(path).unwrap_or_default());
    let start = command.split_whitespace().next().unwrap_or_default();
    let line = [command, start].into_iter().find_map(|part| content.lines().position(|line| line.contains(part)));
    let mut evidence = format!("was: {}", text::cut(&place.1, 200));
    if now.is_none_or(|now| now.1 != place.1) {
        evidence += &format!("\nnow: {}", now.map_or("nothing".into(), |(_, command)| text::cut(command, 200)));
    }
    Finding::new(path, line.unwrap_or(0) + 1, format!("the check `{}` {}", old.tool, weakening.how), evidence)
}
