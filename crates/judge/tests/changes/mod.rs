//! Puts small changes before one gate, and compares all that it reports. `GATE.toml` or `GATE.TOPIC.toml`, in this
//! folder, holds a project and the changes to it. Each change is also tried with CRLF and byte order marks.

use std::path::Path;

use libtest_mimic::{Failed, Trial};
use serde::Deserialize;

use super::{Edits, Files, edited, judge};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    files: Files,
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// Edits that both sides have.
    #[serde(default)]
    base: Edits,
    #[serde(default)]
    edits: Edits,
    /// The files that the change deletes.
    #[serde(default)]
    remove: Vec<String>,
    /// For each finding and then each note, the start of `SEVERITY PATH:LINE: MESSAGE`.
    want: Vec<String>,
}

pub(super) fn trials() -> Vec<Trial> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/changes");
    let mut trials = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let file_name = entry.file_name().into_string().unwrap();
        let Some(topic) = file_name.strip_suffix(".toml") else { continue };
        let project: Project = toml::from_str(&std::fs::read_to_string(entry.path()).unwrap()).unwrap();
        let changed = project.case.iter().map(|case| sides(&project.files, case)).collect();
        trials.push(Trial::test(format!("changes::{topic}::damaged_files_cause_no_panic"), move || {
            judge_damaged(changed);
            Ok(())
        }));
        for case in project.case {
            let gate = topic.split('.').next().unwrap().to_owned();
            let files = project.files.clone();
            let name = format!("changes::{topic}::{}", case.name.replace(' ', "_"));
            trials.push(Trial::test(name, move || check(&gate, &files, &case)));
        }
    }
    trials
}

fn sides(files: &Files, case: &Case) -> [Files; 2] {
    let before = edited(files, &case.base);
    let mut after = edited(&before, &case.edits);
    for path in &case.remove {
        after.remove(path).expect("the file exists");
    }
    assert_ne!(before, after);
    [before, after]
}

/// Judges some of the changes with pieces of their files cut out or repeated.
fn judge_damaged(changes: Vec<[Files; 2]>) {
    let scale = std::env::var("SWITCHBACK_FUZZ").map_or(1, |times| times.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 * scale {
        let mut sides = changes[random.usize(..changes.len())].clone();
        for text in sides[random.usize(..2)].values_mut() {
            let start = random.usize(..=text.len());
            let end = text.len().min(start + random.usize(..12));
            let piece = [String::new(), text[start..end].repeat(2), "é".into()];
            text.replace_range(start..end, &piece[random.usize(..piece.len())]);
        }
        judge(&[], &sides[0], &sides[1]);
    }
}

fn check(gate: &str, files: &Files, case: &Case) -> Result<(), Failed> {
    let [before, after] = sides(files, case);
    let found = report(gate, &before, &after);
    if found.len() != case.want.len() || !found.iter().zip(&case.want).all(|(found, want)| found.starts_with(want)) {
        return Err(format!("wanted {:?}, found {found:#?}", case.want).into());
    }
    assert_eq!(report(gate, &as_on_windows(&before), &as_on_windows(&after)), found);
    Ok(())
}

fn report(gate: &str, before: &Files, after: &Files) -> Vec<String> {
    let judgement = judge(&[], before, after);
    let all = judgement.findings.iter().chain(&judgement.notes).filter(|finding| finding.gate == gate);
    all.map(|finding| {
        let severity = format!("{:?}", finding.severity).to_lowercase();
        format!("{severity} {}: {}", finding.summary(), finding.evidence)
    })
    .collect()
}

fn as_on_windows(files: &Files) -> Files {
    files.iter().map(|(path, text)| (path.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n")))).collect()
}
