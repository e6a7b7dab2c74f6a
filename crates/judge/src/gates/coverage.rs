//! Notes the changed lines and branches that no test runs.

use std::collections::BTreeMap;

use switchback_events::{Evidence, Finding, LineRange, RepoPath, UntestedBranch};
use switchback_languages::Lexeme;
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns};
use crate::error::Result;
use crate::experiments::Lab;
use crate::probed::{ChangedStep, Observation, changed_steps};

pub(super) const GATE: Gate = Gate {
    name: "coverage",
    owns: "changed lines and branches that no test runs",
    remedy: "add a test that runs them",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let observation = match Lab::new(case, runs).observation()? {
        Ok(observation) => observation,
        Err(why) => return Ok(why.map(GateOutput::cannot_tell).unwrap_or_default()),
    };
    let mut gate_output = GateOutput::default();
    for (file, _) in case.change.sources() {
        let evidence = of_file(&file.path, &changed_steps(&observation.probed, file), observation);
        gate_output.findings.extend(notes(&file.path, &evidence));
        gate_output.evidence.extend(evidence);
    }
    if !observation.is_whole && !gate_output.findings.is_empty() {
        gate_output
            .unchecked
            .push("some tests fail with probes in the changed code, so they may run more of it".into());
    }
    Ok(gate_output)
}

fn of_file(path: &RepoPath, steps: &[ChangedStep<'_>], observation: &Observation) -> Evidence {
    // A line counts as tested if any statement on it has run.
    let mut lines = BTreeMap::<_, bool>::new();
    let mut evidence = Evidence::default();
    for step in steps {
        let has_run = observation.has_run(step.number);
        let Some(holds) = step.site.holds else {
            for token in step.tokens.iter().filter(|token| token.kind != Lexeme::Sign) {
                *lines.entry(step.code.source.line_of(token.range.start)).or_default() |= has_run;
            }
            continue;
        };
        if !has_run && observation.has_run(if holds { step.number + 1 } else { step.number - 1 }) {
            let condition = step.code.quote(step.code.within(step.site.step.range.clone()));
            let condition = switchback_secrets::withhold(&condition);
            evidence.untested_branches.push(UntestedBranch {
                path: path.to_string(),
                line: step.line(),
                condition,
                never: holds,
            });
        }
    }
    for (line, has_run) in lines {
        let ranges = if has_run { &mut evidence.tested } else { &mut evidence.untested };
        match ranges.last_mut().filter(|range| range.end_line + 1 == line) {
            Some(range) => range.end_line = line,
            None => ranges.push(LineRange { path: path.to_string(), line, end_line: line }),
        }
    }
    evidence
}

/// At most one note for a file's lines, and one for its branches.
fn notes(path: &RepoPath, evidence: &Evidence) -> Vec<Finding> {
    let span = |range: &LineRange| match range.end_line - range.line {
        0 => range.line.to_string(),
        _ => format!("{}-{}", range.line, range.end_line),
    };
    let of_lines = evidence.untested.first().map(|first| {
        let noun = if first.line == first.end_line && evidence.untested.len() == 1 { "line" } else { "lines" };
        let message =
            format!("no test runs the changed {noun} {}", text::list_truncated(evidence.untested.iter().map(span)));
        Finding::new(path, first.line, message, "")
    });
    // The lines that a condition guards already show that it never held.
    let is_news = |branch: &&UntestedBranch| !branch.never || evidence.is_tested(path, branch.line + 1) != Some(false);
    let branches: Vec<_> = evidence.untested_branches.iter().filter(is_news).collect();
    let of_branches = branches.first().map(|first| {
        let each = branches.iter().map(|branch| format!("`{}` {}", text::cut(&branch.condition, 60), branch.never));
        Finding::new(path, first.line, format!("no test makes {}", text::list_truncated(each)), "")
    });
    of_lines.into_iter().chain(of_branches).map(Finding::noting).collect()
}
