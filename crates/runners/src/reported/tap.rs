//! Parses the Test Anything Protocol, versions 12 to 14. A subtest's id is `parent::name`, and the second test with the
//! same name is `name[2]`.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::FailureKind;

use super::CommandRun;
use crate::{TestResult, TestStatus};

struct TapLine {
    depth: usize,
    name: String,
    /// Whether the test passed. `None` if it is marked SKIP or TODO.
    passed: Option<bool>,
    said: String,
}

pub(super) fn read(job: &mut CommandRun<'_, '_>) {
    static POINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(not )?ok(?:$| +(\d+)? *(?:- )?((?:\\.|[^#])*)(?:#\s*((?i:skip|todo))?.*)?$)")
            .expect("a valid pattern")
    });
    let mut points = Vec::<TapLine>::new();
    let mut planned = None;
    let mut bailed = false;
    let mut in_yaml = false;
    let mut reported = 0;
    for line in job.output.lines() {
        let text = line.trim();
        let depth = line.len() - line.trim_start().len();
        let known = points.len();
        let is_complete = planned == Some(reported);
        in_yaml = depth > 0 && (text == "---" || in_yaml && text != "...");
        if let Some(found) = POINT.captures(text).filter(|_| !in_yaml) {
            let own = found.get(3).map(|name| name.as_str().trim()).filter(|name| !name.is_empty());
            let name = own.map_or_else(|| format!("test {}", points.len() + 1), unescape);
            // Subtests come before their parent.
            for point in points.iter_mut().rev().take_while(|point| point.depth > depth) {
                point.name = format!("{name}::{}", point.name);
            }
            points.push(TapLine {
                depth,
                name,
                passed: found.get(4).is_none().then_some(found.get(1).is_none()),
                said: String::new(),
            });
        } else if let Some(count) =
            line.strip_prefix("1..").and_then(|rest| rest.split_whitespace().next()?.parse::<usize>().ok())
        {
            planned = Some(planned.unwrap_or(0usize).saturating_add(count));
        } else if is_complete && depth == 0 && !text.starts_with('#') {
            // Output after the last test belongs to the command, not to that test.
        } else if let Some(last) =
            points.last_mut().filter(|point| point.passed == Some(false) && point.said.len() < 8000)
        {
            last.said += &format!("{text}\n");
        }
        reported += usize::from(points.len() > known && depth == 0);
        bailed |= text.starts_with("Bail out!");
    }
    // Other programs print `ok` too, so require a plan or a version line.
    if planned.is_none() && !job.output.contains("TAP version") {
        return;
    }
    let mut seen = HashMap::new();
    for point in points {
        // Some runners name each check by its kind, such as "should be equal".
        let nth = seen.entry(point.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let id = if *nth == 1 { point.name } else { format!("{}[{nth}]", point.name) };
        let status = match point.passed {
            Some(true) => TestStatus::Passed,
            Some(false) => job.failed(FailureKind::Failed, &point.said, ""),
            None => TestStatus::Skipped,
        };
        job.report.record(id.into(), TestResult::new(status));
    }
    let status = if planned == Some(reported) && !bailed {
        TestStatus::Passed
    } else {
        job.failed(
            FailureKind::Crashed,
            &format!("the TAP stream breaks off: it reports {reported} tests, and plans {}", planned.unwrap_or(0)),
            "",
        )
    };
    job.report.record("(plan)".into(), TestResult::group(status));
}

/// Unescapes a test's description, in which `\#` stands for `#` and `\\` for `\`.
fn unescape(description: &str) -> String {
    let parts: Vec<_> = description.split("\\\\").map(|part| part.replace("\\#", "#")).collect();
    parts.join("\\")
}
