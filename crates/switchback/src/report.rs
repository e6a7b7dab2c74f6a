//! Formats results as text for people.

mod next;

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
pub(crate) use switchback_text::count;
use switchback_workflows::{Decision, Error, Run, Skipped, Stage, Status, Stop, Subject};

use self::next::next;
use crate::args::Args;
use crate::terminal::{escape_control, paint, print_stderr};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();
/// The most items of a list that are shown. `--json` has them all.
pub(crate) const MOST: usize = 20;

/// Formats a run's report. `program` is the command that runs switchback, and `applied` says whether the patch is
/// already in the work tree.
pub(crate) fn run(run: &Run, program: &str, applied: bool) -> String {
    let is_open = matches!(run.status, Status::NotFixed | Status::Partial | Status::Interrupted);
    let looked = run
        .looked
        .iter()
        .filter(|place| is_open && run.plan.is_none() && place.candidates + place.worker_calls > 0)
        .map(|place| {
            let calls =
                if place.worker_calls > 0 { format!(", {}", count(place.worker_calls, "call")) } else { String::new() };
            let why = if place.why.is_empty() { String::new() } else { format!(": {}", place.why) };
            format!("{}:{} ({}{calls}){why}", place.path, place.symbol, count(place.candidates, "candidate"))
        });
    let fault = |error: &Error| error.hint.iter().fold(error.to_string(), |text, hint| format!("{text}\n({hint})"));
    let checkpoints = run.checkpoints.iter().zip(1..).map(|(checkpoint, number)| {
        let detail = checkpoint
            .why
            .as_ref()
            .map(|why| format!("\n{why}"))
            .or((checkpoint.status == Stage::Done).then(|| format!(" ({})", count(checkpoint.tests.len(), "test"))));
        format!("{number}. {:8}{}{}", word(checkpoint.status), checkpoint.title, detail.unwrap_or_default())
    });
    let sections = [
        if run.plan.is_some() { waiting(run) } else { diff(&run.patch_bytes()) },
        format!("{}\n", headline(run)),
        section(
            "First red commit",
            run.heal
                .iter()
                .flat_map(|healing| &healing.culprits)
                .map(|culprit| format!("{:.10} {}", culprit.commit, culprit.subject))
                .collect(),
            MOST,
        ),
        section("Evidence", run.heal.iter().flat_map(|healing| healing.evidence.clone()).collect(), MOST),
        section("Checkpoints", checkpoints.collect(), usize::MAX),
        section("Plan", Vec::from_iter(run.plan.clone()), 1),
        section("Decisions", run.decisions.iter().map(decision).collect(), MOST),
        crate::verdict::findings(&run.findings),
        section("Behaviour", run.evidence.behaviour_lines(), MOST),
        section("Tested", run.evidence.testing_lines(), MOST),
        section("Checked", run.checked.clone(), MOST),
        section(
            "Still red",
            run.remaining
                .iter()
                .filter(|_| run.status != Status::Reverted)
                .map(|red| format!("{}: {}", red.test, red.message))
                .collect(),
            MOST,
        ),
        section("Looked at", looked.collect(), 5),
        section("Came closest", run.closest.iter().filter(|_| is_open).cloned().collect(), MOST),
        section("Worker faults", run.faults.iter().filter(|_| is_open).map(fault).collect(), MOST),
        section("Notes", run.all_notes(), MOST),
        run.error.as_ref().map(error).unwrap_or_default(),
        section("Next", next(run, program, applied), MOST),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// What a person has to see in order to decide.
pub(crate) fn waiting(run: &Run) -> String {
    let Some(waiting) = &run.waiting else { return String::new() };
    let (shown, findings) = match waiting.about {
        Subject::Patch => (diff(&run.patch_bytes()), &run.findings),
        Subject::Checkpoint => (diff(waiting.patch.as_bytes()), &waiting.findings),
        _ => (escape_control(&waiting.text) + "\n", &waiting.findings),
    };
    let what = match waiting.about {
        Subject::Checkpoint => format!("the checkpoint \"{}\"", waiting.text),
        Subject::Plan => format!("the plan, which you may edit first in {}", run.plan.as_deref().unwrap_or_default()),
        other => format!("this {}", word(other)),
    };
    let last = paint(BOLD, &format!("To decide: {what} (state {:.12})", waiting.state.to_string())) + "\n";
    [shown, crate::verdict::findings(findings), last]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

pub(crate) fn decided(run: &Run, program: &str) -> String {
    let last = run.decisions.last().map(decision).unwrap_or_default();
    format!("{}\n{}", escape_control(&last), section("Next", next(run, program, false), MOST))
}

fn decision(decision: &Decision) -> String {
    let verb = if decision.approved { "approved" } else { "rejected" };
    let colon = if decision.reason.is_empty() { "" } else { ": " };
    format!(
        "{} {verb} the {} {:.12}{colon}{}",
        decision.by,
        word(decision.about),
        decision.state.to_string(),
        decision.reason
    )
}

/// Returns the string that `value` has in JSON, such as the name of an enum variant.
pub(crate) fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub(crate) fn finished(run: &Run) -> usize {
    run.checkpoints.iter().filter(|checkpoint| checkpoint.status == Stage::Done).count()
}

fn headline(run: &Run) -> String {
    let mended = run.mended.len();
    let red = run.remaining.len();
    let why = match run.stop {
        Some(Stop::OutOfTime) => "; the time ran out",
        Some(Stop::OutOfCalls) => "; the worker calls ran out",
        Some(Stop::OutOfMoney) => "; another call could have passed --max-cost",
        Some(Stop::NotReproduced) => "; no test is red, and none was written that shows the bug",
        Some(Stop::NoMoves) => "; there was nothing more to try",
        Some(Stop::Interrupted) => "; the search was interrupted",
        _ => "",
    };
    let built = format!(": {} of {}", finished(run), count(run.checkpoints.len(), "checkpoint"));
    let title = run.heal.as_ref().map(|heal| format!(": {}", heal.title)).unwrap_or_default();
    let (style, word, rest) = match run.status {
        Status::Reverted => (YELLOW, "A revert, not a fix", title),
        Status::NotFixed if run.stop == Some(Stop::NotTheCode) => (YELLOW, "Not a regression", title),
        Status::Planned => (GREEN, "Planned", format!(" {}", count(run.checkpoints.len(), "checkpoint"))),
        Status::Fixed if run.plan.is_some() => (GREEN, "Built", built),
        Status::Review if run.plan.is_some() => {
            (YELLOW, if run.stop == Some(Stop::Waiting) { "Waiting" } else { "Needs review" }, built)
        }
        Status::Partial if run.plan.is_some() => (YELLOW, "Partly built", built + why),
        Status::NotFixed if run.plan.is_some() => (RED, "Not built", built + why),
        Status::NotFixed if !run.decisions.is_empty() => (RED, "Rejected", String::new()),
        Status::Fixed => (GREEN, "Fixed", format!(" {}", count(mended, "test"))),
        Status::Review => {
            (YELLOW, "Needs review", format!(": {} would pass, and the judge has doubts", count(mended, "test")))
        }
        Status::Partial => (YELLOW, "Partly fixed", format!(": {mended} of {}{why}", count(mended + red, "red test"))),
        Status::NothingToFix => {
            (GREEN, "Nothing to fix", format!(": no test to mend is red under `{}`", run.command.join(" ")))
        }
        Status::NotFixed => (RED, "Not fixed", why.replacen(';', ":", 1)),
        Status::Running => (CYAN, "Running", format!(": {}", run.phase)),
        Status::Interrupted => (YELLOW, "Killed", " before it ended".into()),
        _ => (RED, "Could not run", String::new()),
    };
    let facts = format!("(run {}: {}, {:.1} s)", run.run, effort(run), run.stats.seconds);
    format!("{}{} {}", paint(style.bold(), word), escape_control(&rest), paint(DIM, &facts))
}

pub(crate) fn section(title: &str, items: Vec<String>, most: usize) -> String {
    let more = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    let lines: String = items
        .into_iter()
        .take(most)
        .chain(more)
        .map(|item| format!("  {}\n", escape_control(&item).replace('\n', "\n    ")))
        .collect();
    if lines.is_empty() { lines } else { format!("{}\n{lines}", paint(BOLD, title)) }
}

pub(crate) fn diff(patch: &[u8]) -> String {
    let mut in_hunk = false;
    let mut style = |line: &str| {
        in_hunk = line.starts_with("@@") || in_hunk && !line.starts_with("diff ");
        match line.chars().next() {
            _ if !in_hunk => BOLD,
            Some('@') => CYAN,
            Some('+') => GREEN,
            Some('-') => RED,
            _ => Style::new(),
        }
    };
    String::from_utf8_lossy(patch).lines().map(|line| paint(style(line), line) + "\n").collect()
}

pub(crate) fn error(error: &Error) -> String {
    let line = |style: Style, label: &str, text: &str| {
        format!("{} {}\n", paint(style.bold(), label), escape_control(text).replace('\n', "\n       "))
    };
    let cause = error.cause.as_ref().map(|cause| line(YELLOW, "cause:", cause)).unwrap_or_default();
    let hint = error.hint.as_ref().map(|hint| line(CYAN, " hint:", hint)).unwrap_or_default();
    line(RED, "error:", &error.message) + &cause + &hint
}

pub(crate) fn effort(run: &Run) -> String {
    let stats = &run.stats;
    let calls = (stats.worker_calls > 0).then(|| count(stats.worker_calls, "worker call"));
    let tokens = (stats.tokens > 0).then(|| count(stats.tokens as usize, "token"));
    let cached = (stats.cached > 0).then(|| format!("{} known from earlier runs", stats.cached));
    let recalled = (stats.cached_calls > 0).then(|| count(stats.cached_calls, "recorded call"));
    let cost = stats.cost.filter(|cost| *cost > 0.0).map(|cost| format!("${cost:.4}"));
    [Some(count(stats.candidates, "candidate")), cached, calls, recalled, tokens, cost]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

pub(crate) fn started(run: &Run) -> Timestamp {
    Timestamp::try_from(run.started).unwrap_or_default()
}

/// Prints notes and skipped files on standard error, so that the answer can be piped.
pub(crate) fn print_notes(args: &Args, notes: &[String], skipped: &[Skipped]) {
    let mut reasons: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in skipped.iter() {
        reasons.entry(&file.reason).or_default().push(file.path.as_str());
    }
    let listed = reasons.iter().map(|(reason, paths)| match &paths[..] {
        [a, b, rest @ ..] if rest.len() > 1 => format!("skipped {a}, {b} and {} more: {reason}", rest.len()),
        few => format!("skipped {}: {reason}", few.join(", ")),
    });
    let lines = notes.iter().cloned().chain(listed).filter(|_| !args.json);
    for line in lines {
        print_stderr(&format!("switchback: {}\n", escape_control(&line)));
    }
}
