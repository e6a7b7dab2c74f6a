//! Checks that each test of the base still demands what it did. Adding tests or cases, tightening assertions,
//! refactoring and moving tests are all allowed.

use std::collections::{HashMap, HashSet};

use switchback_events::{Digest, Finding, Severity};
use switchback_languages::{Construct, Node, NodeKind, Skip, Tag, Token, spelling};
use switchback_state::State;
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange, ParsedFile};
use crate::demands::demands_all_of;
use crate::meaning::NodeVersion;

pub(super) const GATE: Gate = Gate {
    name: "tests",
    owns: "a test that was weakened, changed in meaning, skipped or removed",
    remedy: "put the test back and add a new one beside it, or waive this if the old expectation was wrong",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

/// The most tests of the same name to compare a changed test with. If none of them demands all that it did, that is a
/// finding.
const MOST_COMPARED: usize = 50;
/// The most tests of other names to try as a rewritten form of one that is gone.
const MOST_REWRITES: usize = 8;
/// The most clauses that a finding quotes from each side.
const MOST_QUOTED: usize = 3;

/// How one of the base's tests, or a piece of test support code, was changed.
pub(super) struct TestDiff {
    pub(super) name: String,
    /// The name of the new version that still demands all that the old one did, if there is one.
    pub(super) renamed_to: Option<String>,
    pub(super) finding: Option<Finding>,
}

impl TestDiff {
    pub(super) fn needs_review(&self) -> bool {
        self.finding.as_ref().is_some_and(|finding| finding.severity != Severity::Note)
    }
}

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings: Vec<_> = test_diffs(change).into_iter().filter_map(|test_diff| test_diff.finding).collect();
    let contents: HashSet<&[u8]> = change.files.iter().filter_map(|file| Some(&*file.after.as_ref()?.bytes)).collect();
    for file in &change.files {
        findings.extend(data(change, file, &contents));
        let lost = lost_example(change, file).map(|line| format!("was: {}", text::cut(line.trim(), 300)));
        findings.extend(lost.map(|evidence| {
            Finding::new(&file.path, 1, "an example that is run as a test was changed or removed", evidence)
        }));
        if let Some((code, old)) = file.new_code().zip(file.old_code()) {
            findings.extend(broad_skips(file, code, old));
            findings.extend(test_comments(file, code, old));
        }
    }
    findings
}

/// The pieces of test code in a file: its tests and, in a test file, every other function, value and statement.
fn pieces<'a>(file: &ChangedFile, code: Option<&'a ParsedFile>) -> Vec<NodeVersion<'a>> {
    let counts = |code: &ParsedFile, node: &Node| {
        matches!(node.kind, NodeKind::Function | NodeKind::Value | NodeKind::Statement | NodeKind::Broken)
            && (file.for_tests || code.is_test(node.range.start))
    };
    code.into_iter()
        .flat_map(|code| {
            code.source.nodes.iter().filter(move |node| counts(code, node)).map(move |node| NodeVersion { code, node })
        })
        .collect()
}

/// A piece's path and symbol.
fn place<'a>(piece: NodeVersion<'a>) -> (&'a str, &'a str) {
    (&piece.code.source.path, &piece.node.symbol)
}

fn place_and_text<'a>(piece: &NodeVersion<'a>) -> ((&'a str, &'a str), &'a [u8]) {
    (place(*piece), &piece.code.source.bytes[piece.node.range.clone()])
}

/// The new or changed pieces of test code, indexed by each key that is used to find an old piece's new version.
#[derive(Default)]
struct NewTestCode<'a> {
    by_place: HashMap<(&'a str, &'a str), Vec<NodeVersion<'a>>>,
    by_name: HashMap<&'a str, Vec<NodeVersion<'a>>>,
    /// The first piece with each normalized form.
    by_normalized_form: HashMap<String, NodeVersion<'a>>,
    by_name_and_form: HashMap<(&'a str, String), NodeVersion<'a>>,
    /// For each name, the first piece whose path and symbol no old piece had.
    newcomers: HashMap<&'a str, NodeVersion<'a>>,
    /// For each path, the tests whose symbol no old piece had.
    new_tests: HashMap<&'a str, Vec<NodeVersion<'a>>>,
}

impl<'a> NewTestCode<'a> {
    fn of(news: &[NodeVersion<'a>], olds: &[NodeVersion<'a>]) -> Self {
        let had: HashSet<_> = olds.iter().map(place_and_text).collect();
        let old_places: HashSet<_> = olds.iter().copied().map(place).collect();
        let mut written = Self::default();
        for new in news.iter().copied().filter(|new| !had.contains(&place_and_text(new))) {
            let name = new.node.name();
            let normalized = new.normalized();
            written.by_place.entry(place(new)).or_default().push(new);
            written.by_name.entry(name).or_default().push(new);
            written.by_name_and_form.entry((name, normalized.clone())).or_insert(new);
            written.by_normalized_form.entry(normalized).or_insert(new);
            if !old_places.contains(&place(new)) {
                written.newcomers.entry(name).or_insert(new);
                written.new_tests.entry(place(new).0).or_default().extend(new.node.test.then_some(new));
            }
        }
        written
    }

    fn namesakes(&self, old: NodeVersion<'a>) -> &[NodeVersion<'a>] {
        self.by_place.get(&place(old)).map_or(&[], Vec::as_slice)
    }

    /// The new piece that demands all that `old` did, if there is one.
    fn renamed_to(&self, old: NodeVersion<'a>, state: &State) -> Option<NodeVersion<'a>> {
        let key = (old.node.name(), old.normalized());
        let (name, normalized) = &key;
        let extended = || {
            let namesakes = self.namesakes(old);
            let at = namesakes.partition_point(|new| new.node.nth < old.node.nth);
            let nearest = namesakes[at.saturating_sub(1)..].iter().take(MOST_COMPARED);
            let others = self.by_name.get(name).into_iter().flatten().take(MOST_COMPARED);
            nearest.chain(others).find(|new| new.extends(old))
        };
        let rewritten = || {
            let namesakes = self.namesakes(old);
            let moved = self.by_name.get(name).into_iter().chain(self.new_tests.get(place(old).0)).flatten();
            let same = namesakes.iter().filter(|new| new.node.nth == old.node.nth);
            let mut candidates = same.chain(moved.filter(|_| namesakes.is_empty()).take(MOST_REWRITES));
            candidates.find(|new| old.node.kind == NodeKind::Function && demands_all_of(**new, old, state))
        };
        let same = self.by_name_and_form.get(&key).or_else(extended);
        same.or_else(|| self.by_normalized_form.get(normalized)).or_else(rewritten).copied()
    }
}

pub(super) fn test_diffs(change: &CodeChange<'_>) -> Vec<TestDiff> {
    let news: Vec<_> = change.files.iter().flat_map(|file| pieces(file, file.new_code())).collect();
    let olds: Vec<_> = change.files.iter().flat_map(|file| pieces(file, file.old_code())).collect();
    let kept: HashSet<_> = news.iter().map(place_and_text).collect();
    let written = NewTestCode::of(&news, &olds);
    let mut test_diffs = Vec::new();
    for old in olds.iter().copied() {
        let is_kept = kept.contains(&place_and_text(&old));
        let can_be_shadowed = is_kept
            && old.node.test
            && old.code.source.language.testing.redefinition_wins
            && old.node.kind == NodeKind::Function;
        let namesakes = written.namesakes(old);
        let shadow = can_be_shadowed.then(|| namesakes.iter().find(|new| new.node.nth > old.node.nth)).flatten();
        if is_kept && shadow.is_none() {
            continue;
        }
        let renamed_to = written.renamed_to(old, change.after);
        let changed = shadow.or(namesakes.first()).or(written.newcomers.get(old.node.name()));
        let finding = if renamed_to.is_some() { None } else { objection(old, changed.copied()) };
        let name = |piece: NodeVersion<'_>| piece.node.title();
        test_diffs.push(TestDiff { name: name(old), renamed_to: renamed_to.map(name), finding });
    }
    test_diffs
}

fn objection(old: NodeVersion<'_>, new: Option<NodeVersion<'_>>) -> Option<Finding> {
    let name = old.node.symbol.replace(Node::DOT_IN_NAME, ".");
    let was = old.expectations();
    let is_test =
        old.node.kind == NodeKind::Function && old.node.test && (old.code.source.language.testing.is_case)(old.node);
    let quote = |piece: NodeVersion<'_>, clauses: &[&[Token]]| {
        let (shown, rest) = clauses.split_at(clauses.len().min(MOST_QUOTED));
        let mut quotes: Vec<_> = shown.iter().map(|clause| piece.code.quote(clause)).collect();
        // A finding's id is derived from its evidence. Hash the unquoted clauses, so that a waiver lapses if they
        // change.
        let mark = Digest::of(rest.iter().map(|clause| spelling(clause))).to_string();
        if !rest.is_empty() {
            quotes.push(format!("and {} more ({mark:.8})", rest.len()));
        }
        quotes.join(" / ")
    };
    let Some(new) = new else {
        let message = format!("the test `{name}` was removed");
        let counts = is_test || old.node.kind == NodeKind::Statement && !was.is_empty();
        return counts.then(|| {
            Finding::new(
                &old.code.source.path,
                *old.node.lines.start(),
                message,
                format!("was: {}\nnow: nothing", quote(old, &was)),
            )
        });
    };
    if let Some((mark, _)) = new.skip().filter(|_| old.skip().is_none()) {
        let line = new.code.source.line_of(mark.range.start);
        let evidence =
            format!("was: {}\nnow: {}", quote(old, &was), String::from_utf8_lossy(new.code.source.line(line)).trim());
        return Some(Finding::new(
            &new.code.source.path,
            line,
            format!("the test `{name}` is now skipped, or allowed to fail"),
            evidence,
        ));
    }
    let [lost, gained] = [(old, new), (new, old)].map(|(this, other)| {
        let theirs: HashSet<_> = other.clauses().into_iter().map(spelling).collect();
        this.clauses().into_iter().filter(|clause| !theirs.contains(&spelling(clause))).collect::<Vec<_>>()
    });
    // Other changes to test support code are caught when the base's tests are run.
    let values = |clauses: &[&[Token]]| {
        clauses
            .iter()
            .flat_map(|clause| clause.iter())
            .filter(|token| token.is_literal() || token.has_any(&[Tag::True, Tag::False]))
            .map(|token| token.text.clone())
            .collect::<Vec<_>>()
    };
    let evades = gained.iter().any(|clause| clause[0].has_any(&[Tag::Return, Tag::Try, Tag::Catch]));
    let loses_check = lost.iter().any(|clause| was.contains(clause)) || evades && !was.is_empty();
    let loses_value =
        old.node.kind == NodeKind::Value && values(&lost).iter().any(|value| !values(&gained).contains(value));
    if !is_test && !loses_check && !loses_value {
        return None;
    }
    let line = gained.first().map_or(*new.node.lines.start(), |clause| new.code.source.line_of(clause[0].range.start));
    let shown = |piece, own: &[&[Token]], otherwise: &str| {
        if own.is_empty() { otherwise.to_owned() } else { quote(piece, own) }
    };
    let evidence = format!(
        "was: {}\nnow: {}",
        shown(old, &lost, &quote(old, &was)),
        shown(new, &gained, if lost.is_empty() { "the same, in another order or block" } else { "nothing" })
    );
    // A run shows whether the old version still passes, and whether the new one still notices faults.
    if is_test && new.only_adds_set_up(old) {
        let message = format!("the test `{name}` has more set-up, and the same assertions");
        return Some(Finding::new(&new.code.source.path, line, message, evidence).noting());
    }
    let what = if is_test { format!("the test `{name}`") } else { format!("`{name}`, which tests use,") };
    Some(Finding::new(&new.code.source.path, line, format!("{what} has changed in meaning"), evidence))
}

/// Findings for new skip marks outside any single test, which skip a class or a file, and for marks such as `only`,
/// which skip all other tests.
fn broad_skips(file: &ChangedFile, code: &ParsedFile, old: &ParsedFile) -> Vec<Finding> {
    let mut findings = Vec::new();
    for clause in code.unmatched(0..usize::MAX).filter(|clause| file.for_tests || code.is_test(clause.at())) {
        let node = code.node_at(clause.at());
        let is_old = node.is_some_and(|node| old.namesakes(&node.symbol).next().is_some());
        let is_broad = match node.map(|node| node.kind) {
            Some(NodeKind::Type | NodeKind::Module) => is_old,
            Some(NodeKind::Function | NodeKind::Import) => false,
            Some(NodeKind::Value) => clause.has(Tag::FileMark),
            _ => !clause.tokens[0].has(Tag::Import),
        };
        let skips = match code.source.language.testing.skip(clause.tokens) {
            Some((_, Skip::Others)) => true,
            Some((_, Skip::This)) => is_broad,
            None => is_broad && clause.shows(Construct::ConditionalTests),
        };
        if skips {
            findings.push(clause.finding("tests that the base ran are now skipped"));
        }
    }
    findings
}

/// Findings for changes to comments that decide whether a file's tests are built, or what a test has to print.
fn test_comments(file: &ChangedFile, code: &ParsedFile, old: &ParsedFile) -> Vec<Finding> {
    let testing = &code.source.language.testing;
    let mut findings = Vec::new();
    let constraint = (testing.build_constraint)(code);
    if file.for_tests && constraint != (testing.build_constraint)(old) {
        findings.extend(
            constraint.map(|now| Finding::new(&file.path, 1, "a build constraint can leave these tests out", now)),
        );
    }
    for old_test in &old.source.nodes {
        let Some(was) = (testing.expected_output)(&old.source, old_test) else { continue };
        for test in code.namesakes(&old_test.symbol) {
            let now = (testing.expected_output)(&code.source, test).unwrap_or_default();
            if now != was {
                let message = format!("the test `{}` has changed in meaning", test.symbol);
                findings.push(Finding::new(
                    &file.path,
                    *test.lines.start(),
                    message,
                    format!("was: {was}\nnow: {now}"),
                ));
            }
        }
    }
    findings
}

/// A finding if a snapshot or other test data has lost or changed a line; adding lines is allowed. `contents` holds the
/// new contents of all changed files, so that a moved file is recognized.
fn data(change: &CodeChange<'_>, file: &ChangedFile, contents: &HashSet<&[u8]>) -> Option<Finding> {
    let old = file
        .before
        .as_ref()
        .filter(|before| file.for_tests && before.code.is_none() && !change.test_layout.is_script(&file.path))?;
    let is_moved = contents.contains(&*old.bytes);
    let is_prose = super::has_part(file.path.file_name(), &["readme", "requirements", ".gitignore"]);
    let [was, now] = file.texts();
    let plain = |line: &str| line.trim().trim_end_matches(',').to_owned();
    let mut rest = now.lines().map(plain);
    let lost = was
        .lines()
        .find(|line| !plain(line).is_empty() && !rest.any(|other| other == plain(line)))
        .filter(|_| !is_moved && !is_prose)?;
    let known: HashSet<_> = was.lines().map(plain).chain([String::new()]).collect();
    let (line, new) = (1..).zip(now.lines()).find(|(_, line)| !known.contains(&plain(line))).unwrap_or((1, "nothing"));
    let evidence = format!("was: {}\nnow: {}", text::cut(lost.trim(), 200), text::cut(new.trim(), 200));
    Some(Finding::new(&file.path, line, "data that tests compare with has changed", evidence))
}

pub(super) fn lost_example(change: &CodeChange<'_>, file: &ChangedFile) -> Option<String> {
    let examples = |code: &ParsedFile| code.source.examples();
    let plain = |example: &str| example.split_whitespace().collect::<String>();
    let old = file.old_code().filter(|_| change.test_layout.runs_examples(&file.path))?;
    let kept: HashSet<_> = change
        .files
        .iter()
        .filter_map(ChangedFile::new_code)
        .flat_map(examples)
        .map(|example| plain(&example))
        .collect();
    examples(old).into_iter().find(|example| !kept.contains(&plain(example)))
}
