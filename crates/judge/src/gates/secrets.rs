//! Finds keys, tokens and passwords that a change adds.

use switchback_events::Finding;
use switchback_secrets as secrets;
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::CodeChange;

pub(super) const GATE: Gate = Gate {
    name: "secrets",
    owns: "a key, a token or a password in the diff",
    remedy: "read it from the environment, and revoke it if it is real",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let texts: Vec<_> = change.files.iter().map(|file| (&file.path, file.texts())).collect();
    let mut findings = Vec::new();
    for (path, [_, new]) in texts.iter().filter(|(_, [_, new])| !new.contains('\0')) {
        let is_new = |secret: &str| texts.iter().all(|(_, [old, _])| !old.contains(secret));
        for (range, is_key) in secrets::leaks(new).into_iter().filter(|(range, _)| is_new(&new[range.clone()])) {
            let before = &new[..range.start];
            let secret = new[range].trim();
            let lead = text::cut(before.rsplit('\n').next().unwrap_or_default().trim_start(), 100);
            let start: String = secret.chars().take(if is_key { 4 } else { 0 }).collect();
            let evidence = format!("{lead}{start}[… {} characters withheld …]", secret.len() - start.len());
            let message =
                if is_key { "it adds a key or a token" } else { "it adds what looks like a password or a secret" };
            let finding = Finding::new(path, before.matches('\n').count() + 1, message, evidence);
            findings.push(if is_key { finding.rejecting() } else { finding });
        }
    }
    findings
}
