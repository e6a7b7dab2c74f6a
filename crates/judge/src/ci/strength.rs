//! Whether a state's checks still hold a change to all that one old check did.

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_state::State;

use super::{Check, Trigger};
use crate::words::words_of;

/// How a check has become weaker.
pub(crate) struct Weakening<'a> {
    /// The end of a sentence about the check.
    pub(crate) how: String,
    /// The check that is left of it, if any is.
    pub(crate) heir: Option<&'a Check>,
}

/// The words of the options that make a tool do less, or forgive more.
const LENIENT_WORDS: &[&str] = &[
    "ignore", "skip", "exclude", "deselect", "omit", "disable", "allow", "zero", "dry", "filter", "grep", "pattern",
    "write", "fix", "waive",
];
const LENIENT_OPTIONS: &[&str] = &[
    "-k",
    "-A",
    "-run",
    "-short",
    "--co",
    "--collect-only",
    "--no-run",
    "--lf",
    "--help",
    "--version",
    "--passWithNoTests",
    "--no-cov",
    "--updateSnapshot",
    "--snapshot-update",
    "--if-present",
    "--fail-never",
    "--issues-exit-code",
    "--no-strict-optional",
];
/// The words of the options that make a tool fail on more.
const STRICT_WORDS: &[&str] = &["check", "strict", "deny", "error", "errors", "race", "workspace", "disallow"];
const FLOOR_WORDS: &[&str] = &["under", "min", "minimum", "threshold", "lines", "branches", "functions", "statements"];
/// The activities on a pull request that start a workflow, unless it lists its own.
const DEFAULT_TYPES: [&str; 2] = ["opened", "synchronize"];

/// How `old` is weakened among `checks`, which are those of `state`. `old_checks` are those beside `old`.
pub(crate) fn weakening<'a>(
    old: &Check,
    old_checks: &[Check],
    checks: &'a [Check],
    state: &State,
) -> Option<Weakening<'a>> {
    if old.context.is_failure_ignored || !exists(state, &old.context.folder) {
        return None;
    }
    let is_new_tool = |new: &Check| old_checks.iter().all(|other| other.tool != new.tool);
    let is_heir =
        |new: &&Check| new.tool == old.tool || old.purpose.is_some() && new.purpose == old.purpose && is_new_tool(new);
    let heirs: Vec<_> = checks.iter().filter(is_heir).collect();
    if heirs.is_empty() {
        return Some(Weakening { how: "is no longer run".into(), heir: None });
    }
    let sound: Vec<_> = heirs.iter().copied().filter(|new| shortfall(old, new).is_none()).collect();
    let narrowing = if sound.is_empty() {
        None
    } else {
        Some(lost_trigger(old, &sound).or_else(|| lost_path(old, &sound, state))?)
    };
    // A check that has changed is the likeliest to be what `old` has become.
    let is_unchanged = |new: &Check| {
        old_checks.iter().any(|other| other.context.route == new.context.route && shortfall(other, new).is_none())
    };
    let heir = *heirs.iter().find(|new| !is_unchanged(new)).unwrap_or(&heirs[0]);
    Some(Weakening { how: narrowing.or_else(|| shortfall(old, heir))?, heir: Some(heir) })
}

fn exists(state: &State, path: &RepoPath) -> bool {
    path.is_empty() || state.files().any(|file| file.is_in(path))
}

fn shortfall(old: &Check, new: &Check) -> Option<String> {
    if new.context.is_failure_ignored {
        return Some("can no longer fail".into());
    }
    let is_known =
        |condition: &&String| old.context.conditions.iter().any(|known| same_but_for_versions(known, condition));
    if let Some(condition) = new.context.conditions.iter().find(|condition| !is_known(condition)) {
        return Some(format!("now depends on `{}`", switchback_text::cut(condition, 100)));
    }
    // Another tool for the same purpose has other options.
    (old.tool == new.tool).then(|| weaker_option(&options(old), &options(new))).flatten()
}

fn same_but_for_versions(a: &str, b: &str) -> bool {
    let plain = |text: &str| {
        text.replace("master", "main").replace(|letter: char| letter.is_ascii_digit() || letter == ' ', "")
    };
    plain(a) == plain(b)
}

/// Each option, with the word after it unless that is an option too.
fn options(check: &Check) -> Vec<(&str, &str)> {
    let words = &check.arguments;
    let next = |at: usize| words.get(at + 1).filter(|next| !next.starts_with('-')).map_or("", String::as_str);
    let options = words.iter().enumerate().filter(|(_, word)| word.starts_with('-'));
    options.map(|(at, word)| word.split_once('=').unwrap_or((word, next(at)))).collect()
}

fn weaker_option(old: &[(&str, &str)], new: &[(&str, &str)]) -> Option<String> {
    let has = |name: &str, list: &[&str]| {
        words_of(name.trim_start_matches("-D")).iter().any(|word| list.contains(&word.as_str()))
    };
    let number = |value: &str| value.trim_end_matches('%').parse::<f64>().ok();
    for (name, value) in old {
        let now = new.iter().rfind(|(other, _)| other == name).map(|(_, value)| *value);
        let sign = if has(name, FLOOR_WORDS) {
            1.0
        } else if has(name, &["max"]) && !has(name, &["workers", "fail", "length"]) {
            -1.0
        } else {
            0.0
        };
        match (number(value).filter(|_| sign != 0.0), now) {
            (Some(limit), Some(now)) if number(now).is_some_and(|now| (now - limit) * sign < 0.0) => {
                return Some(format!("has its limit moved from {value} to {now}"));
            }
            (Some(_), None) => return Some(format!("has lost its limit of {value}")),
            (None, None) if has(name, STRICT_WORDS) || *name == "-D" || *name == "-Dwarnings" || *value == "error" => {
                return Some(format!("has lost `{name}`"));
            }
            _ => {}
        }
    }
    let is_lenient = |(name, value): &&(&str, &str)| {
        // These two select tests only if they have a word after them.
        let selects = ["-m", "-x", "-t"].contains(name)
            && (value.starts_with("not ") || *value == "test" || *name == "-m" && !value.is_empty());
        let is_negated = *value == "false" || has(name, &["non", "no", "force"]);
        has(name, LENIENT_WORDS) && !is_negated || LENIENT_OPTIONS.contains(name) || selects
    };
    // The word after a switch is no value of it, and may be any path.
    let is_old = |(name, value): &&(&str, &str)| {
        old.iter().any(|(known, was)| known == name && (was == value || was.is_empty() || value.is_empty()))
    };
    // A run that only builds has no tests to lose, however that is spelled.
    if old.iter().any(|(name, value)| has(name, &["skip"]) && has(name, &["test", "tests"]) && *value != "false") {
        return None;
    }
    let (name, value) = new.iter().filter(is_lenient).find(|option| !is_old(option))?;
    Some(format!("is now run with `{}`", format!("{name} {value}").trim()))
}

fn lost_trigger(old: &Check, heirs: &[&Check]) -> Option<String> {
    if heirs.iter().any(|new| {
        new.context.triggers.is_empty()
            && new.context.route.first().map(|(path, _)| path) != Some(&super::pre_commit::SETTINGS.into())
    }) {
        return None;
    }
    let new: Vec<_> = heirs.iter().flat_map(|new| &new.context.triggers).collect();
    let judges_pull_requests = new.iter().any(|trigger| trigger.event == "pull_request");
    let is_kept = |old: &&Trigger| {
        // Once pull requests are checked, a push to their branches needs no second run.
        old.event == "push" && judges_pull_requests
            || new.iter().any(|new| new.event == old.event && is_as_wide(new, old))
    };
    let lost = old.context.triggers.iter().find(|trigger| !is_kept(trigger))?;
    let how = if new.iter().any(|new| new.event == lost.event) {
        "runs on fewer events of the kind"
    } else {
        "no longer runs on"
    };
    Some(format!("{how} `{}`", lost.event))
}

fn is_as_wide(new: &Trigger, old: &Trigger) -> bool {
    let is_prose = |pattern: &str| {
        let words = words_of(pattern);
        words.iter().any(|word| ["doc", "docs", "md", "rst", "readme", "license", "changelog"].contains(&word.as_str()))
    };
    new.filters.iter().all(|(key, patterns)| {
        let was = old.filters.iter().find(|(old_key, _)| old_key == key).map(|(_, patterns)| patterns);
        let is_in = |pattern: &str, list: &[String]| list.iter().any(|other| same_but_for_versions(pattern, other));
        let mut left_out = patterns.iter().filter(|pattern| key.ends_with("-ignore") || pattern.starts_with('!'));
        let keeps_the_rest = match was {
            _ if key.ends_with("-ignore") || is_in("**", patterns) => true,
            _ if key == "types" => {
                DEFAULT_TYPES.iter().all(|kind| is_in(kind, patterns) || was.is_some_and(|was| !is_in(kind, was)))
            }
            Some(was) => was.iter().all(|pattern| pattern.starts_with('!') || is_in(pattern, patterns)),
            None => key == "branches" && new.event == "pull_request" && is_in("main", patterns),
        };
        keeps_the_rest && left_out.all(|pattern| is_prose(pattern) || was.is_some_and(|was| is_in(pattern, was)))
    })
}

/// The files and folders of `state` that a check names, or else the folder in which it runs.
fn paths(check: &Check, state: &State) -> Vec<RepoPathBuf> {
    let words = &check.arguments;
    let is_value = |at: usize| {
        at > 0
            && ["-c", "-p", "-f", "--config", "--config-file", "--cov", "--project", "--projects"]
                .contains(&words[at - 1].as_str())
    };
    let operands = (0..words.len()).filter(|at| !words[*at].starts_with('-') && !is_value(*at)).map(|at| &words[at]);
    let named = operands.map(|word| word.split(['*', ':']).next().unwrap_or_default().trim_end_matches("..."));
    let named: Vec<_> = named.map(|word| check.context.folder.join(word)).filter(|path| exists(state, path)).collect();
    if named.is_empty() { vec![check.context.folder.clone()] } else { named }
}

fn lost_path(old: &Check, heirs: &[&Check], state: &State) -> Option<String> {
    if heirs.iter().any(|new| new.arguments == old.arguments && new.context.folder == old.context.folder) {
        return None;
    }
    let covered: Vec<_> = heirs.iter().flat_map(|new| paths(new, state)).collect();
    // Naming the usual folder only says what the tool found by itself.
    let is_usual =
        |path: &RepoPathBuf| ["src", "lib", "test", "tests"].iter().any(|name| *path == old.context.folder.join(name));
    let is_covered = |path: &RepoPathBuf| {
        covered.iter().any(|new| new.is_empty() || path.is_in(new) || *path == old.context.folder && is_usual(new))
    };
    let lost = paths(old, state).into_iter().find(|path| !is_covered(path))?;
    Some(format!("no longer covers all of `{}`", if lost.is_empty() { "." } else { lost.as_str() }))
}
