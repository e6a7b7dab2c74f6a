//! Takes out of a patch what the tests do not need, and what the rest of the patch does not depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Edit, Result};
use switchback_perception::Index;
use switchback_state::State;
use switchback_syntax::{Kind, Source};

const MOST_TRIALS: usize = 40;

/// `passes` is asked about each smaller patch. Whole nodes are taken out first, and then single changes.
pub(crate) fn shrink(
    index: &Index,
    base: &State,
    fix: &State,
    passes: &dyn Fn(&State) -> Result<bool>,
) -> Result<State> {
    let hunks: Vec<_> =
        base.hunks_to(fix).into_iter().flat_map(|it| cut_at_function(index, base, it)).flat_map(split).collect();
    let (mut smallest, mut trials) = (fix.clone(), 0);
    let mut by_node = BTreeMap::<_, BTreeSet<_>>::new();
    for (number, hunk) in hunks.iter().enumerate() {
        let node = index.source(base, &hunk.path).and_then(|it| it.index_at(hunk.range.start));
        by_node.entry((&hunk.path, node)).or_default().insert(number);
    }
    let singles = (0..hunks.len()).rev().map(|it| BTreeSet::from([it]));
    let groups: Vec<_> = by_node.into_values().rev().filter(|it| it.len() > 1).chain(singles).collect();
    let reshaped = reshaped(index, base, fix);
    let (mut kept, mut needed): (BTreeSet<_>, _) = ((0..hunks.len()).collect(), BTreeSet::new());
    // A second round frees an import whose last user went in the first.
    for group in groups.iter().chain(&groups) {
        let [gone, rest] =
            [&kept & group, &kept - group].map(|it| it.iter().map(|at| hunks[*at].clone()).collect::<Vec<_>>());
        let is_tied = |hunk: &Edit| {
            let old = base.read(&hunk.path).unwrap_or_default();
            let (known, removed) = (words(&old), words(&old[hunk.range.clone()]));
            let is_used = |name: &String| !known.contains(name) && rest.iter().any(|it| words(&it.text).contains(name));
            let lines =
                |text: &[u8]| text.split(|byte| *byte == b'\n').filter(|it| !it.trim_ascii().is_empty()).count();
            let own = function(index, base, hunk);
            // Code that comes back beside a rewrite would be dead.
            let revives = lines(&old[hunk.range.clone()]) > lines(&hunk.text)
                && own.is_some()
                && rest.iter().any(|it| it.path == hunk.path && function(index, base, it) == own);
            let is_beside =
                |it: &Edit| it.path == hunk.path && [it.range.start, it.range.end].contains(&hunk.range.start);
            let is_spacing = hunk.range.is_empty() && lines(&hunk.text) == 0 && rest.iter().any(is_beside);
            is_spacing
                || revives
                || !reshaped.is_disjoint(&(&words(&hunk.text) | &removed))
                || introduced(&hunk.text).iter().any(is_used)
        };
        if gone.is_empty()
            || rest.is_empty()
            || trials == MOST_TRIALS
            || needed.contains(group)
            || gone.iter().any(is_tied)
        {
            continue;
        }
        trials += 1;
        let parses = |state: &State| {
            let errors = |state: &State, path| {
                state.read(path).and_then(|it| Source::parse(path, it)).map_or(0, |it| it.errors().len())
            };
            gone.iter().all(|it| errors(state, &it.path) <= errors(fix, &it.path))
        };
        match base.edit(&rest).ok().filter(parses) {
            Some(state) if passes(&state)? => (kept, smallest) = (&kept - group, state),
            _ => _ = needed.insert(group),
        }
    }
    Ok(smallest)
}

/// Where the function ends that an edit starts in, after its last line end.
fn function(index: &Index, base: &State, edit: &Edit) -> Option<usize> {
    let source = index.source(base, &edit.path)?;
    let node = &source.nodes[source.index_at(edit.range.start)?];
    (node.kind == Kind::Function).then(|| source.line_start(node.lines.end() + 1))
}

/// Sets apart the removal of what follows a function from a change to its last lines.
fn cut_at_function(index: &Index, base: &State, hunk: Edit) -> Vec<Edit> {
    let is_body = hunk.text.split(|byte| *byte == b'\n').all(|line| line.first().is_none_or(u8::is_ascii_whitespace));
    let Some(end) = function(index, base, &hunk).filter(|end| is_body && *end < hunk.range.end) else {
        return vec![hunk];
    };
    let rest = Edit { path: hunk.path.clone(), range: end..hunk.range.end, text: Vec::new() };
    vec![Edit { range: hunk.range.start..end, ..hunk }, rest]
}

/// Sets apart what a worker tends to leave beside its fix: imports, prints, unread variables and whole helpers.
fn split(hunk: Edit) -> Vec<Edit> {
    static KINDS: LazyLock<[regex::bytes::Regex; 3]> = LazyLock::new(|| {
        [
            r"^\s*(import |from \S+ import |use |(print|console\.log|e?println!|dbg!|fmt\.Print\w*|System\.out\.print\w*)\()",
            r"^\s*(?:let |const |var )?(\w+) :?= ",
            r"^(def|fn|func|function) ",
        ]
        .map(|it| regex::bytes::Regex::new(it).expect("a valid pattern"))
    });
    let ([aside, assignment, helper], mut parts) = (&*KINDS, Vec::<(bool, Vec<u8>)>::new());
    for line in hunk.text.split_inclusive(|byte| *byte == b'\n') {
        let is_unread = |name: &[u8]| hunk.text.windows(name.len()).filter(|it| *it == name).count() == 1;
        let is_aside = aside.is_match(line) || assignment.captures(line).is_some_and(|it| is_unread(&it[1]));
        match parts.last_mut() {
            Some((false, text))
                if !(is_aside || helper.is_match(line) && text.trim_ascii_end().len() + 1 < text.len()) =>
            {
                text.extend(line)
            }
            _ => parts.push((is_aside, line.to_vec())),
        }
    }
    // The first part that is no aside takes the place of the old lines.
    let Some(main) =
        parts.iter().position(|it| !it.0).or(hunk.range.is_empty().then_some(0)).filter(|_| parts.len() > 1)
    else {
        return vec![hunk];
    };
    let (start, end) = (hunk.range.start, hunk.range.end);
    let range = |at: usize| (if at <= main { start } else { end })..(if at < main { start } else { end });
    parts
        .into_iter()
        .enumerate()
        .map(|(at, (_, text))| Edit { path: hunk.path.clone(), range: range(at), text })
        .collect()
}

/// The functions that are gone or have another signature. Their callers must follow, whether a test runs them or not.
fn reshaped(index: &Index, base: &State, fix: &State) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (old, new) in
        base.differences(fix).into_iter().filter_map(|path| index.source(base, path).zip(index.source(fix, path)))
    {
        for node in old.nodes.iter().filter(|it| it.kind == Kind::Function) {
            let now = new.nodes.iter().find(|it| it.symbol == node.symbol && it.nth == node.nth);
            if now.and_then(|it| heading(&new, it)) != heading(&old, node) {
                names.extend(
                    node.symbol
                        .split('.')
                        .rev()
                        .find(|it| !matches!(*it, "__init__" | "constructor"))
                        .map(String::from),
                );
            }
        }
    }
    names
}

/// A function's signature without its layout.
pub(crate) fn heading(source: &Source, node: &switchback_syntax::Node) -> Option<String> {
    Some(source.signature(node)?.split('{').next()?.split_whitespace().collect())
}

pub(crate) fn words(text: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(text);
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()).map(String::from).collect()
}

/// The names that lines of code import, define or assign.
fn introduced(text: &[u8]) -> BTreeSet<String> {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\b(?:import|use) (.*)|\b(?:def|fn|func|function|class|struct|enum|const|let|var|mut) (\w+)|([\w, ]+)(?::.*?)?=[^=]";
        Regex::new(pattern).expect("a valid pattern")
    });
    let text = String::from_utf8_lossy(text);
    let found = NAMES.captures_iter(&text).filter_map(|it| it.iter().skip(1).flatten().next());
    found.flat_map(|it| words(it.as_str().as_bytes())).collect()
}
