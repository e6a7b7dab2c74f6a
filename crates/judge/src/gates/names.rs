//! Rejects a change that removes a name, or changes its parameters, while other code still depends on it.

use std::collections::BTreeMap;

use switchback_events::Finding;
use switchback_perception::{BrokenUse, Fault, FileVersions, WithdrawnName, breakage};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput};
use crate::error::Result;

pub(super) const GATE: Gate = Gate {
    name: "names",
    owns: "a use of a name that was removed, or a call that no longer fits",
    remedy: "change the code that uses it too, or keep it as it was",
    stage: GateStage::Reading,
    check: GateCheck::Any(check),
};

fn check(case: &Case<'_>) -> Result<GateOutput> {
    let change = case.change;
    let files = change.files.iter().map(|file| FileVersions {
        path: &file.path,
        before: file.old_code().map(|code| &**code),
        after: file.new_code().map(|code| &**code),
        is_for_tests: file.for_tests,
    });
    let breakage = breakage(&case.cache.names, change.before, change.after, &files.collect::<Vec<_>>());
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for usage in &breakage.uses {
        let is_certain = !matches!(usage.fault, Fault::ToleratedMismatch(_));
        by_name.entry((&usage.defined_in, &usage.name, is_certain)).or_default().push(usage);
    }
    let findings = by_name.values().filter_map(|uses| finding(uses));
    Ok(findings.chain(note(&breakage.withdrawn)).collect::<Vec<_>>().into())
}

/// One finding for all the broken uses of a name, at the first of them.
fn finding(uses: &[&BrokenUse]) -> Option<Finding> {
    let (BrokenUse { path, line, code, name, defined_in, fault }, others) = uses.split_first()?;
    let message = match fault {
        Fault::Removed => format!("`{name}` is still used here, but the change removes it ({defined_in})"),
        Fault::Mismatch(why) | Fault::ToleratedMismatch(why) => {
            format!("this call no longer fits `{name}` ({defined_in}): {why}")
        }
    };
    let mut evidence = text::cut(code, 200);
    if !others.is_empty() {
        let places = others.iter().map(|usage| format!("{}:{}", usage.path, usage.line));
        evidence += &format!("\nalso at {}", text::list_truncated(places));
    }
    let finding = Finding::new(path, *line, message, evidence);
    Some(if matches!(fault, Fault::ToleratedMismatch(_)) { finding } else { finding.rejecting() })
}

fn note(withdrawn: &[WithdrawnName]) -> Option<Finding> {
    let first = withdrawn.first()?;
    let message = format!(
        "it removes or changes {}, which code outside this repository may use",
        text::count(withdrawn.len(), "public name")
    );
    let names = text::list_truncated(withdrawn.iter().map(|name| format!("`{}`", name.symbol)));
    let note = Finding::new(&first.path, first.line, message, names);
    Some(note.with_remedy("say so in the release notes, or keep the old form for a while").noting())
}
