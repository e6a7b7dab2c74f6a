//! A verdict for a terminal, for a pull request, and for tools that read SARIF.

use std::collections::HashMap;

use serde_json::{Value, json};
use switchback_text as text;
use switchback_workflows::{Finding, Measured, Measures, Result, Severity, Verdict, Verification, gates};

use crate::args::{Args, ChangeArgs, Format};
use crate::report::{BOLD, DIM, GREEN, MOST, RED, YELLOW, count, section};
use crate::terminal::{escape_control, paint};
use crate::{CommandOutput, NEEDS_A_PERSON, NEGATIVE};

const DIFF_TITLE: &str = "Coverage of the diff (✓ a test runs it, ✗ none does)";
const MOST_DIFF_LINES: usize = 40;
/// The most findings of one gate that are shown with their evidence.
const MOST_IN_FULL: usize = 4;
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
    Ok(CommandOutput { json: json!(outcome), text: render(options.format).into(), status: status(outcome.verdict) })
}

/// The exit status for a verdict.
pub(crate) fn status(verdict: Option<Verdict>) -> u8 {
    match verdict {
        None | Some(Verdict::Accepted) => 0,
        Some(Verdict::Review) => NEEDS_A_PERSON,
        Some(_) => NEGATIVE,
    }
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

/// A list with its title.
type List = (&'static str, Vec<String>);

/// What a reviewer reads first, after the findings.
fn main_lists(outcome: &Verification) -> [List; 4] {
    let added = outcome.added_tests.iter().map(|added| {
        let without = match added {
            _ if added.fails_without_change => "fails without the change",
            _ if added.needs_new_name => "cannot run without the change, for lack of a name",
            _ => "also passes without the change",
        };
        format!("{} {without}", added.test)
    });
    [
        ("Behaviour", outcome.evidence.behaviour_lines()),
        ("Tested", outcome.evidence.testing_lines()),
        ("Added tests", added.collect()),
        ("Notes", outcome.notes.clone()),
    ]
}

/// The lists that say how far the verdict reaches.
fn other_lists(outcome: &Verification) -> [List; 6] {
    let waived = outcome.waived.iter().map(|finding| {
        format!("{}: {} ({})", place(finding), finding.message, finding.waived.as_deref().unwrap_or_default())
    });
    [
        ("Measures", outcome.measures.iter().flat_map(measures).collect()),
        ("Waived", waived.collect()),
        ("Checked", outcome.checked.clone()),
        ("Red on the base too", outcome.already_red.clone()),
        ("Flaky", outcome.flaky.clone()),
        ("Not checked", outcome.unchecked_by_reason.clone()),
    ]
}

/// The diff's hunks, with a mark on each added line that says whether a test ran it. If that is long, only the hunks
/// with an untested line are kept.
fn covered_diff(outcome: &Verification) -> Vec<(Option<bool>, String)> {
    let mut hunks: Vec<Vec<(Option<bool>, String)>> = Vec::new();
    let mut path = "";
    let mut is_in_hunk = false;
    for (is_tested, line) in &outcome.covered_diff {
        is_in_hunk = line.starts_with("@@") || is_in_hunk && !line.starts_with("diff ");
        if !is_in_hunk {
            path = line.strip_prefix("+++ b/").unwrap_or(path);
        } else if line.starts_with("@@") {
            let first = line.split(['+', ',', ' ']).skip_while(|part| !part.is_empty()).nth(1).unwrap_or("1");
            hunks.push(vec![(None, format!("@@ {}:{first}", path.trim_end()))]);
        } else if let Some(hunk) = hunks.last_mut() {
            let mark = is_tested.map_or(' ', |is_tested| if is_tested { '✓' } else { '✗' });
            let (sign, code) = line.split_at_checked(1).unwrap_or((" ", ""));
            hunk.push((*is_tested, format!("{sign}{mark} {}", text::cut(code, 200)).trim_end().into()));
        }
    }
    if hunks.iter().map(Vec::len).sum::<usize>() > MOST_DIFF_LINES {
        hunks.retain(|hunk| hunk.iter().any(|(is_tested, _)| *is_tested == Some(false)));
    }
    let mut lines = hunks.concat();
    if lines.len() > MOST_DIFF_LINES {
        let rest = lines.drain(MOST_DIFF_LINES..).count();
        lines.push((None, format!("@@ and {}", count(rest, "more line"))));
    }
    lines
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

/// The findings that are shown with their evidence, and a line for each of the rest. One change can give many findings
/// of one gate, which must not hide those of another.
fn in_full_and_in_brief(findings: &[Finding]) -> (Vec<&Finding>, List) {
    let mut counts = HashMap::<&str, usize>::new();
    let (in_full, in_brief): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| {
        let count = counts.entry(&finding.gate).or_default();
        *count += 1;
        *count <= MOST_IN_FULL
    });
    let line = |it: &Finding| format!("{}[{}] {}: {} (id {})", level(it), it.gate, place(it), it.message, it.id);
    (in_full, ("More findings of the same gates", in_brief.into_iter().map(line).collect()))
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
    let (in_full, (title, in_brief)) = in_full_and_in_brief(findings);
    let rest = Some(section(title, in_brief, MOST)).filter(|rest| !rest.is_empty());
    in_full.into_iter().map(one).chain(rest).collect::<Vec<_>>().join("\n")
}

pub(crate) fn text(outcome: &Verification) -> String {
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
    let line = |(is_tested, line): (Option<bool>, String)| {
        let style = is_tested.map_or(DIM, |is_tested| if is_tested { GREEN } else { RED });
        format!("  {}\n", paint(style, &line))
    };
    let lines: String = covered_diff(outcome).into_iter().map(line).collect();
    let diff = if lines.is_empty() { lines } else { format!("{}\n{lines}", paint(BOLD, DIFF_TITLE)) };
    let sections = |(title, items): List| section(title, items, MOST);
    // A terminal shows the end of the output, so what matters most comes last.
    other_lists(outcome)
        .into_iter()
        .map(sections)
        .chain([diff])
        .chain(main_lists(outcome).map(sections))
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
    let (in_full, in_brief) = in_full_and_in_brief(&outcome.findings);
    for finding in in_full {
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
    text += &markdown_list(in_brief);
    text.extend(main_lists(outcome).map(markdown_list));
    let diff: String = covered_diff(outcome).into_iter().map(|(_, line)| escape_control(&line) + "\n").collect();
    if !diff.is_empty() {
        text += &folded(DIFF_TITLE, &format!("\n{}\n", text::fenced("diff", &diff).trim_end()));
    }
    let rest = other_lists(outcome).map(markdown_list).concat();
    if !rest.is_empty() {
        text += &folded("What was checked, and what was not", &rest);
    }
    text
}

fn markdown_list((title, items): List) -> String {
    let more = (items.len() > MOST).then(|| format!("and {} more", items.len() - MOST));
    let items: String =
        items.into_iter().take(MOST).chain(more).map(|item| format!("- {}\n", text::markdown(&item))).collect();
    if items.is_empty() { items } else { format!("\n**{title}**\n\n{items}") }
}

/// Markdown that is hidden until the reader clicks on its title.
fn folded(title: &str, markdown: &str) -> String {
    format!("\n<details><summary>{title}</summary>\n{markdown}\n</details>\n")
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
            "level": match finding.severity {
                Severity::Note => "note",
                Severity::Review => "warning",
                _ => "error",
            },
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
    "results": outcome.findings.iter().chain(&outcome.noted).map(result).collect::<Vec<_>>(),
            "properties": { "verdict": outcome.verdict, "unchecked": outcome.unchecked, "waived": outcome.waived, "evidence": outcome.evidence },
        }],
    })
}
