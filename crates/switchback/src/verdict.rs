//! A verdict for a terminal, for a pull request, and for tools that read SARIF.

use serde_json::{Value, json};
use switchback_text as text;
use switchback_workflows::{Finding, Measured, Measures, Result, Severity, Verdict, Verification, gates};

use crate::args::{Args, ChangeArgs, Format};
use crate::report::{BOLD, DIM, GREEN, MOST, RED, YELLOW, count, section};
use crate::terminal::{escape_control, paint};
use crate::{CommandOutput, NEEDS_A_PERSON, NEGATIVE};

const NOTHING: &str = "Nothing to verify: the work tree does not differ from its base.";

/// Renders a verdict as the command's output, and writes the SARIF and Markdown files that the user asked for.
pub(crate) fn answer(outcome: &Verification, options: &ChangeArgs, args: &Args) -> Result<CommandOutput> {
    let render = |format| match format {
        Format::Text => text(outcome),
        Format::Markdown => markdown(outcome),
        Format::Sarif => format!("{:#}\n", sarif(outcome)),
    };
    for (path, format) in [(&options.sarif, Format::Sarif), (&options.markdown, Format::Markdown)] {
        if let Some(path) = path {
            args.write(path, &render(format))?;
        }
    }
    let status = match outcome.verdict {
        None | Some(Verdict::Accepted) => 0,
        Some(Verdict::Review) => NEEDS_A_PERSON,
        Some(_) => NEGATIVE,
    };
    Ok(CommandOutput { json: json!(outcome), text: render(options.format).into(), status })
}

fn headline(outcome: &Verification) -> (&'static str, String) {
    let word = match outcome.verdict {
        Some(Verdict::Accepted) => "Accepted",
        Some(Verdict::Review) => "Needs review",
        _ => "Rejected",
    };
    let findings = (!outcome.findings.is_empty()).then(|| format!("{} in ", count(outcome.findings.len(), "finding")));
    let base = outcome.base.as_ref().map(|commit| format!(" since {}", &commit[..commit.len().min(10)]));
    if outcome.measures.is_some_and(|measures| measures.before.is_none()) {
        return (word, format!("{}the whole work tree", findings.unwrap_or_default()));
    }
    (
        word,
        format!(
            "{}{} changed{}",
            findings.unwrap_or_default(),
            count(outcome.files.len(), "file"),
            base.unwrap_or_default()
        ),
    )
}

fn place(finding: &Finding) -> String {
    if finding.path.is_empty() { "the suite".into() } else { format!("{}:{}", finding.path, finding.line) }
}

fn level(finding: &Finding) -> &'static str {
    if finding.severity == Severity::Review { "review" } else { "reject" }
}

/// The lists that follow the findings, with their titles.
fn lists(outcome: &Verification) -> [(&'static str, Vec<String>); 8] {
    let added = outcome.added_tests.iter().map(|added| {
        format!(
            "{} {} without the change",
            added.test,
            if added.fails_without_change { "fails" } else { "also passes" }
        )
    });
    let waived = outcome.waived.iter().map(|finding| {
        format!("{}: {} ({})", place(finding), finding.message, finding.waived.as_deref().unwrap_or_default())
    });
    [
        ("Measures", outcome.measures.iter().flat_map(measures).collect()),
        ("Waived", waived.collect()),
        ("Checked", outcome.checked.clone()),
        ("Added tests", added.collect()),
        ("Red on the base too", outcome.already_red.clone()),
        ("Flaky", outcome.flaky.clone()),
        ("Not checked", outcome.unchecked_by_reason.clone()),
        ("Notes", outcome.notes.clone()),
    ]
}

fn measures(Measures { before, after, .. }: &Measures) -> [String; 3] {
    let row = |name: &str, value: fn(&Measured) -> String| match before.as_ref().map(value) {
        Some(was) if was != value(after) => format!("{name} {was} → {}", value(after)),
        _ => format!("{name} {}", value(after)),
    };
    [
        row("erosion:", |measured| format!("{:.3}", measured.erosion)),
        row("cloned lines:", |measured| format!("{} ({:.1}%)", measured.cloned_lines, measured.cloned * 100.0)),
        row("source lines:", |measured| measured.lines.to_string()),
    ]
}

pub(crate) fn findings(findings: &[Finding]) -> String {
    let one = |finding: &Finding| {
        let style = if finding.severity == Severity::Review { YELLOW } else { RED };
        let evidence: String = escape_control(&finding.evidence).lines().map(|line| format!("    {line}\n")).collect();
        let remedy = format!("to clear it: {} (id {})", finding.remedy, finding.id);
        let label = paint(style.bold(), &format!("{}[{}]", level(finding), finding.gate));
        format!(
            "{label} {}: {}\n{evidence}    {}\n",
            paint(BOLD, &place(finding)),
            escape_control(&finding.message).replace('\n', " "),
            paint(DIM, &remedy)
        )
    };
    let more = (findings.len() > MOST).then(|| format!("and {} more, which --json lists\n", findings.len() - MOST));
    findings.iter().take(MOST).map(one).chain(more).collect::<Vec<_>>().join("\n")
}

fn text(outcome: &Verification) -> String {
    let style = match outcome.verdict {
        None => return format!("{NOTHING}\n"),
        Some(Verdict::Accepted) => GREEN,
        Some(Verdict::Review) => YELLOW,
        Some(_) => RED,
    };
    let (word, facts) = headline(outcome);
    let waive = outcome
        .findings
        .first()
        .map(|finding| format!("A person can waive a finding: add --waive '{}=THE REASON'\n", finding.id));
    let last = format!(
        "{} {}\n{}",
        paint(style.bold(), word),
        paint(DIM, &format!("({facts}, {:.1} s)", outcome.seconds)),
        waive.unwrap_or_default()
    );
    let sections = lists(outcome).map(|(title, items)| section(title, items, MOST));
    sections
        .into_iter()
        .chain([findings(&outcome.findings), last])
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn markdown(outcome: &Verification) -> String {
    if outcome.verdict.is_none() {
        return format!("{NOTHING}\n");
    }
    let plain = text::markdown;
    let (word, facts) = headline(outcome);
    let mut text = format!("## Switchback: {}\n\n{facts}.\n", word.to_lowercase());
    for finding in outcome.findings.iter().take(50) {
        let evidence: String = escape_control(&finding.evidence).lines().map(|line| format!("    {line}\n")).collect();
        text += &format!(
            "\n### {}\n\n**{}** ({}): {}\n\n{evidence}\n",
            plain(&place(finding)),
            level(finding),
            finding.gate,
            plain(&finding.message)
        );
        text += &format!("To clear it: {} (id `{}`).\n", finding.remedy, finding.id);
    }
    if outcome.findings.len() > 50 {
        text.push_str(&format!("\nAnd {} more.\n", outcome.findings.len() - 50));
    }
    for (title, items) in lists(outcome).into_iter().filter(|(_, items)| !items.is_empty()) {
        let more = (items.len() > MOST).then(|| format!("and {} more", items.len() - MOST));
        let items: String =
            items.into_iter().take(MOST).chain(more).map(|item| format!("- {}\n", plain(&item))).collect();
        text += &format!("\n**{title}**\n\n{items}");
    }
    text
}

/// Renders a verdict as SARIF 2.1.0.
fn sarif(outcome: &Verification) -> Value {
    let rules: Vec<_> = gates()
        .gates
        .iter()
        .map(|gate| json!({ "id": gate.name, "shortDescription": { "text": gate.owns }, "help": { "text": gate.remedy } }))
        .collect();
    let result = |finding: &Finding| {
        // GitHub's code scanning rejects a result that has no location.
        let path =
            Some(&finding.path).filter(|path| !path.is_empty()).or(outcome.files.first()).map_or(".", String::as_str);
        let encoded = |byte: u8| {
            if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
                char::from(byte).into()
            } else {
                format!("%{byte:02X}")
            }
        };
        let location = json!({ "artifactLocation": { "uri": path.bytes().map(encoded).collect::<String>(), "uriBaseId": "%SRCROOT%" }, "region": { "startLine": finding.line } });
        let text = format!("{}\n{}\nTo clear it: {}.", finding.message, finding.evidence, finding.remedy);
        json!({
            "ruleId": finding.gate,
            "level": if finding.severity == Severity::Review { "warning" } else { "error" },
            // Square brackets would make a link.
            "message": { "text": escape_control(&text).replace('[', "\\[").replace(']', "\\]") },
            "locations": [{ "physicalLocation": location }],
            // GitHub reads only the first of these.
        "partialFingerprints": { "primaryLocationLineHash": format!("{}:1", finding.id), "switchback/v1": finding.id },
        })
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "switchback", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            // Leave out waived findings: GitHub would open an alert for one even if it were marked as suppressed.
    "results": outcome.findings.iter().map(result).collect::<Vec<_>>(),
            "properties": { "verdict": outcome.verdict, "unchecked": outcome.unchecked, "waived": outcome.waived },
        }],
    })
}
