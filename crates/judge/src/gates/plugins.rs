//! Runs the project's own linters and scanners, and reports what they find only with the change.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use switchback_events::{Finding, RepoPath, Severity, StateId};
use switchback_state::State;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput};
use crate::change::{ChangedFile, CodeChange};
use crate::error::Result;
use crate::parallel::both;
use crate::plugin::{Plugin, PluginFinding};

pub(super) const GATE: Gate = Gate {
    name: "plugins",
    owns: "what a `[[plugin]]` reports with the change, and not without it",
    remedy: "mend what the tool reports",
    stage: GateStage::FirstRun,
    check: GateCheck::Any(check),
};

/// Each plug-in's findings on a base, or why it gave no report. Keyed by the state and the plug-in's index.
pub(crate) type PluginCache = Mutex<HashMap<(StateId, usize), Arc<Result<Vec<PluginFinding>, String>>>>;

/// Whether a finding with the change is the same as one without it.
type Matcher<'a> = &'a dyn Fn(&PluginFinding, &PluginFinding) -> bool;

fn check(case: &Case<'_>) -> Result<GateOutput> {
    let change = case.change;
    let mut gate_output = GateOutput::if_set(!case.rules.plugins.is_empty(), Vec::new);
    let with_old_settings = if case.rules.plugins.is_empty() { None } else { with_old_settings(change) };
    for (number, plugin) in case.rules.plugins.iter().enumerate() {
        let name = &plugin.name;
        let is_concerned =
            |path: &RepoPath| plugin.paths.is_empty() || plugin.paths.matches(change.test_layout.local(path));
        let Some(sandbox) = case.sandbox.filter(|_| change.files.iter().any(|file| is_concerned(&file.path))) else {
            gate_output.unchecked.push(format!("{name} was not run, since none of its paths has changed"));
            continue;
        };
        let cache = &case.cache.plugins;
        let key = (change.before.id(), number);
        let known = cache.lock().get(&key).cloned();
        let on_base = || known.map_or_else(|| plugin.run(sandbox, change.before, case.cancel).map(Arc::new), Ok);
        let (new, old) = both(|| plugin.run(sandbox, change.after, case.cancel), on_base)?;
        cache.lock().insert(key, old.clone());
        // If it breaks on the base alone, all that it reports is new.
        let old = old.as_deref().unwrap_or_default();
        let findings = match new {
            Ok(new) => new_findings(case, plugin, old, new),
            Err(why) => vec![Finding::new(RepoPath::ROOT, 1, format!("the plug-in {name} gave no report"), why)],
        };
        if let Some(state) = &with_old_settings {
            match plugin.run(sandbox, state, case.cancel)? {
                Ok(remarks) => {
                    gate_output.findings.extend(silenced(new_findings(case, plugin, old, remarks), &findings))
                }
                Err(_) => {
                    gate_output.unchecked.push(format!("{name} gave no report on the change with the base's settings"))
                }
            }
        }
        gate_output.findings.extend(findings);
        gate_output.checked.push(format!("{name} ran with and without the change"));
    }
    Ok(gate_output)
}

/// The changed state, with files that may hold a tool's settings reverted to the base's versions. `None` unless the
/// change touches both such files and others.
fn with_old_settings(change: &CodeChange<'_>) -> Option<State> {
    let may_hold_settings = |file: &&ChangedFile| {
        let name = file.path.file_name();
        let endings = [".toml", ".cfg", ".ini", ".json", ".jsonc", ".yaml", ".yml", ".xml", "rc"];
        name.starts_with('.') || name.contains(".config.") || endings.iter().any(|ending| name.ends_with(ending))
    };
    let settings = change.files.iter().filter(may_hold_settings);
    let state = change.after.with(settings.map(|file| (file.path.clone(), change.before.file(&file.path))).collect());
    let is_mixed = [change.before, change.after].iter().all(|side| !side.differences(&state).is_empty());
    is_mixed.then_some(state)
}

/// The findings in `by_old_settings` that are not in `reported`, which the change's settings have silenced. A rule may
/// be turned off on purpose, so these ask for review.
fn silenced(mut by_old_settings: Vec<Finding>, reported: &[Finding]) -> Vec<Finding> {
    let place = |finding: &Finding| (finding.path.clone(), finding.line, finding.message.clone());
    let reported: HashSet<_> = reported.iter().map(place).collect();
    by_old_settings.retain(|finding| !reported.contains(&place(finding)));
    for finding in &mut by_old_settings {
        finding.severity = Severity::Review;
        finding.message += " (reported with the base's settings, and not with the change's)";
    }
    by_old_settings
}

/// The findings in `new` that the base did not have. Each old finding cancels one new finding with the same message:
/// preferably on the same line of code, wherever that has moved, or else in the same file.
fn new_findings(case: &Case<'_>, plugin: &Plugin, old: &[PluginFinding], mut new: Vec<PluginFinding>) -> Vec<Finding> {
    let mut left = HashMap::<_, Vec<_>>::new();
    for known in old.iter() {
        left.entry(known.gist()).or_default().push(known);
    }
    let matchers: [Matcher<'_>; 3] = [
        &|new, old| new.code == old.code && new.path == old.path,
        &|new, old| new.code == old.code && case.structure_diff.origins(&new.path).any(|origin| origin == old.path),
        &|new, old| case.structure_diff.origins(&new.path).any(|origin| origin == old.path),
    ];
    for is_same in matchers {
        new.retain(|finding| {
            let alike = left.entry(finding.gist()).or_default();
            alike.iter().position(|old| is_same(finding, old)).map(|at| alike.swap_remove(at)).is_none()
        });
    }
    new.iter().map(|finding| plugin.finding(finding)).collect()
}
