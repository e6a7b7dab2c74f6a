//! The project's own linters and scanners have nothing new to say.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use switchback_events::{Finding, Result, StateId, lock};

use super::{Check, Gate};
use crate::case::{Case, Ruling};
use crate::plugin::{Plugin, Remark};
use crate::shift::Kinship;
use crate::trial::both;

pub(super) const GATE: Gate = Gate {
    name: "plugins",
    owns: "what a `[[plugin]]` reports with the change, and not without it",
    remedy: "mend what the tool reports",
    stage: 1,
    check: Check::Any(check),
};

/// What each plug-in has said of a base, or why it said nothing.
pub(crate) type Said = Mutex<HashMap<(StateId, usize), Arc<Result<Vec<Remark>, String>>>>;

fn check(case: &Case<'_>) -> Result<Ruling> {
    let (change, mut ruling) = (case.change, Ruling::if_set(!case.rules.plugins.is_empty(), Vec::new));
    for (number, plugin) in case.rules.plugins.iter().enumerate() {
        let name = &plugin.name;
        let is_concerned = |path: &str| plugin.paths.is_empty() || plugin.paths.matches(change.guard.local(path));
        let Some(sandbox) = case.sandbox.filter(|_| change.files.iter().any(|it| is_concerned(&it.path))) else {
            ruling.unchecked.push(format!("{name} was not run, since none of its paths has changed"));
            continue;
        };
        let (said, key) = (&case.records.said, (change.before.id(), number));
        let known = lock(said).get(&key).cloned();
        let on_base = || known.map_or_else(|| plugin.run(sandbox, change.before, case.cancel).map(Arc::new), Ok);
        let (new, old) = both(|| plugin.run(sandbox, change.after, case.cancel), on_base)?;
        lock(said).insert(key, old.clone());
        match new {
            // If it breaks on the base alone, all that it reports is new.
            Ok(new) => ruling.findings.extend(unheard(case, plugin, old.as_deref().unwrap_or_default(), new)),
            Err(why) => ruling.findings.push(Finding::new("", 1, format!("the plug-in {name} gave no report"), why)),
        }
        ruling.checked.push(format!("{name} ran with and without the change"));
    }
    Ok(ruling)
}

/// Each old remark accounts for one new one that says the same: about the same line of code, wherever that now is,
/// or else in the same file.
fn unheard(case: &Case<'_>, plugin: &Plugin, old: &[Remark], mut new: Vec<Remark>) -> Vec<Finding> {
    let mut left = HashMap::<_, Vec<_>>::new();
    old.iter().for_each(|it| left.entry(it.gist()).or_default().push(it));
    let kinships: [Kinship<'_, Remark>; 3] = [
        &|new, old| new.code == old.code && new.path == old.path,
        &|new, old| new.code == old.code && case.shift.origins(&new.path).any(|it| it == old.path),
        &|new, old| case.shift.origins(&new.path).any(|it| it == old.path),
    ];
    for is_heir in kinships {
        new.retain(|it| {
            let alike = left.entry(it.gist()).or_default();
            alike.iter().position(|old| is_heir(it, old)).map(|at| alike.swap_remove(at)).is_none()
        });
    }
    new.iter().map(|it| plugin.finding(it)).collect()
}
