//! The difference between two states, as gates see it. Code that only moved or was reformatted counts as neither added
//! nor removed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use switchback_events::{Finding, RepoPath, RepoPathBuf};
use switchback_languages::{
    Construct, Language, Node, NodeKind, Part, Role, Source, Statement, Tag, Token, TokenizedFile, spelling,
};
use switchback_state::{FileContents, State, UnrepresentableChange, hunks};
use switchback_text as text;

use crate::examples::TestFiles;
use crate::lookup::Lookup;
use crate::{Patch, TestLayout};

pub(crate) struct CodeChange<'a> {
    pub(crate) before: &'a State,
    pub(crate) after: &'a State,
    pub(crate) test_layout: &'a TestLayout,
    /// The changed files, sorted by path.
    pub(crate) files: Vec<ChangedFile>,
    pub(crate) test_files: OnceLock<TestFiles>,
    /// Unchanged files that read a changed constant.
    pub(crate) readers: OnceLock<Vec<ChangedFile>>,
    pub(crate) opaque: &'a [UnrepresentableChange],
    /// Whether a search made the change. If so, it must not touch any test, and has to mend one.
    pub(crate) by_search: bool,
}

pub(crate) struct ChangedFile {
    pub(crate) path: RepoPathBuf,
    /// Whether the whole file is tests or test support.
    pub(crate) for_tests: bool,
    pub(crate) before: Option<FileVersion>,
    pub(crate) after: Option<FileVersion>,
    /// See [`ChangedFile::is_on_edited_line`].
    edited_lines: OnceLock<Vec<Range<usize>>>,
}

pub(crate) struct FileVersion {
    pub(crate) bytes: Arc<[u8]>,
    /// The parsed file. `None` if its language has no grammar, or it cannot be parsed.
    pub(crate) code: Option<ParsedFile>,
}

pub(crate) struct ParsedFile {
    reading: TokenizedFile,
    pub(crate) lookup: Lookup,
    /// The byte ranges of the file's outermost tests, in order.
    tests: Vec<Range<usize>>,
    /// The clauses that the other state does not have anywhere, as ranges of token indices.
    unmatched: Vec<Range<usize>>,
}

/// A simple statement, or the heading of a block.
#[derive(Clone, Copy)]
pub(crate) struct Clause<'a> {
    pub(crate) code: &'a ParsedFile,
    pub(crate) tokens: &'a [Token],
}

/// A function of the code under test that the patch wrote or changed.
pub(crate) struct EditedFunction<'a> {
    pub(crate) file: &'a ChangedFile,
    pub(crate) old: Option<(&'a ParsedFile, &'a Node)>,
    pub(crate) code: &'a ParsedFile,
    pub(crate) node: &'a Node,
}

impl std::ops::Deref for ParsedFile {
    type Target = TokenizedFile;

    fn deref(&self) -> &TokenizedFile {
        &self.reading
    }
}

impl<'a> CodeChange<'a> {
    pub(crate) fn of(patch: &Patch<'a>, test_layout: &'a TestLayout) -> Self {
        Self { opaque: patch.opaque, by_search: false, ..Self::of_search(patch.before, patch.after, test_layout) }
    }

    pub(crate) fn of_search(before: &'a State, after: &'a State, test_layout: &'a TestLayout) -> Self {
        let paths: Vec<_> = before.differences(after).into_iter().collect();
        let read =
            |state: &State| paths.iter().map(|path| FileVersion::read(state, path, test_layout)).collect::<Vec<_>>();
        let mut old = Vec::new();
        let mut new = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| old = read(before));
            new = read(after);
        });
        let had = clause_counts(&old);
        let has = clause_counts(&new);
        keep_own(&mut old, has);
        keep_own(&mut new, had);
        let file = |(path, (before, after)): (&RepoPath, _)| ChangedFile {
            path: path.to_owned(),
            for_tests: test_layout.is_for_tests(path),
            before,
            after,
            edited_lines: OnceLock::new(),
        };
        let files = paths.iter().copied().zip(old.into_iter().zip(new)).map(file).collect();
        Self {
            before,
            after,
            test_layout,
            files,
            test_files: OnceLock::new(),
            readers: OnceLock::new(),
            opaque: &[],
            by_search: true,
        }
    }

    pub(crate) fn file(&self, path: &RepoPath) -> Option<&ChangedFile> {
        self.files.get(self.files.binary_search_by(|file| file.path.as_path().cmp(path)).ok()?)
    }

    /// The changed files of the code under test, each with its parsed version after the patch.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (&ChangedFile, &ParsedFile)> {
        self.files.iter().filter(|file| !file.for_tests).filter_map(|file| Some((file, file.new_code()?)))
    }

    /// The new clauses of the code under test.
    pub(crate) fn added(&self) -> impl Iterator<Item = Clause<'_>> {
        self.sources()
            .flat_map(|(_, code)| code.unmatched(0..usize::MAX))
            .filter(|clause| !clause.code.is_test(clause.at()))
    }

    pub(crate) fn edited(&self) -> Vec<EditedFunction<'_>> {
        let mut edited = Vec::new();
        for (file, code) in self.sources() {
            for node in code
                .source
                .nodes
                .iter()
                .filter(|node| node.kind == NodeKind::Function && !code.is_test(node.range.start))
            {
                let namesakes = file
                    .old_code()
                    .into_iter()
                    .flat_map(|old| old.namesakes(&node.symbol).map(move |namesake| (old, namesake)));
                let namesakes: Vec<_> = namesakes.filter(|(_, namesake)| namesake.kind == NodeKind::Function).collect();
                let is_same = |(old, old_node): &(&ParsedFile, &Node)| {
                    old.source.bytes[old_node.range.clone()] == code.source.bytes[node.range.clone()]
                };
                let old = namesakes.get(node.nth).or(namesakes.last()).copied();
                if !namesakes.iter().any(is_same)
                    && (old.is_some() || code.unmatched(node.range.clone()).next().is_some())
                {
                    edited.push(EditedFunction { file, old, code, node });
                }
            }
        }
        edited
    }

    /// The new comments in the code under test, as `(file, first line, text)`. Consecutive lines are joined into one.
    pub(crate) fn comments(&self) -> Vec<(&ParsedFile, usize, String)> {
        let text = |code: &ParsedFile, range: &Range<usize>| {
            String::from_utf8_lossy(&code.source.bytes[range.clone()]).into_owned()
        };
        let old = self
            .files
            .iter()
            .filter_map(ChangedFile::old_code)
            .flat_map(|code| code.comments.iter().map(move |comment| text(code, comment)));
        let old: std::collections::HashSet<_> =
            old.flat_map(|old_text| old_text.lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>()).collect();
        let mut found: Vec<(&ParsedFile, usize, String)> = Vec::new();
        for (_, code) in self.sources() {
            let mut last = None;
            for range in code.comments.iter().filter(|comment| !code.is_test(comment.start)) {
                for (line, said) in (code.source.line_of(range.start)..)
                    .zip(text(code, range).lines())
                    .filter(|(_, line)| !old.contains(line.trim()))
                {
                    let said = said.trim().trim_start_matches(['#', '/', '*', '"']).trim();
                    match found.last_mut().filter(|_| last == Some(line - 1)) {
                        Some((.., run)) => *run += &format!(" {said}"),
                        None => found.push((code, line, said.to_owned())),
                    }
                    last = Some(line);
                }
            }
        }
        found
    }

    /// The patched code with the base's tests. `None` if the patch has changed no existing test or hook file.
    pub(crate) fn with_old_tests(&self) -> Option<State> {
        // A new file can also interfere with old tests, through hooks or by reusing a name that an old test has.
        let touches_old = |file: &ChangedFile| {
            file.before.is_some() && (file.for_tests || file.old_code().is_some_and(|code| !code.tests.is_empty()))
        };
        let is_hook = |file: &ChangedFile| file.is_hook_file();
        let state =
            self.files.iter().any(|file| touches_old(file) || is_hook(file)).then(|| self.graft(self.after, false))?;
        Some(state).filter(|state| state.id() != self.after.id())
    }

    /// The base's code with the patch's tests.
    pub(crate) fn with_old_code(&self) -> State {
        self.graft(self.before, true)
    }

    fn graft(&self, onto: &State, new_tests: bool) -> State {
        let mut files = FileContents::new();
        for file in &self.files {
            let (donor, host, from) = if new_tests {
                (file.new_code(), file.old_code(), self.after)
            } else {
                (file.old_code(), file.new_code(), self.before)
            };
            let has_to_stay = || {
                Language::of(&file.path).is_some_and(|language| (language.testing.is_declared_elsewhere)(&file.path))
            };
            if file.for_tests && (from.mode(&file.path).is_some() || !has_to_stay()) {
                files.insert(file.path.clone(), from.file(&file.path));
            } else if let Some((host, donor)) =
                host.zip(donor).filter(|(host, donor)| host.top_level_tests() != donor.top_level_tests())
            {
                files.insert(
                    file.path.clone(),
                    Some(([host.without_top_level_tests(), donor.top_level_tests()].join(&b'\n'), 0o644)),
                );
            }
        }
        onto.with(files)
    }
}

impl ChangedFile {
    /// Whether a byte of the new version is on a line that a diff would show as added.
    pub(crate) fn is_on_edited_line(&self, at: usize) -> bool {
        let edited = self.edited_lines.get_or_init(|| {
            let [old, new] = [&self.before, &self.after].map(|side| side.as_ref().map_or(&[][..], |side| &side.bytes));
            hunks(&self.path, new, old).into_iter().map(|edit| edit.range).collect()
        });
        let next = edited.partition_point(|lines| lines.end <= at);
        edited.get(next).is_some_and(|lines| lines.contains(&at))
    }

    /// A file that is the same on both sides.
    pub(crate) fn unchanged(state: &State, path: &RepoPath, test_layout: &TestLayout) -> Self {
        let version = || {
            let mut version = FileVersion::read(state, path, test_layout)?;
            version.code.as_mut()?.unmatched.clear();
            Some(version)
        };
        Self {
            path: path.to_owned(),
            for_tests: test_layout.is_for_tests(path),
            before: version(),
            after: version(),
            edited_lines: OnceLock::new(),
        }
    }

    /// Whether the runner loads this file for all the tests below it, as pytest does with `conftest.py`.
    pub(crate) fn is_hook_file(&self) -> bool {
        Language::of(&self.path).is_some_and(|language| language.testing.hook_files.contains(&self.path.file_name()))
    }

    pub(crate) fn old_code(&self) -> Option<&ParsedFile> {
        self.before.as_ref()?.code.as_ref()
    }

    pub(crate) fn new_code(&self) -> Option<&ParsedFile> {
        self.after.as_ref()?.code.as_ref()
    }

    /// The file's text as `[before, after]`, with line endings normalized. A missing file is empty.
    pub(crate) fn texts(&self) -> [String; 2] {
        [&self.before, &self.after]
            .map(|version| version.as_ref().map(|version| text::decode(&version.bytes)).unwrap_or_default())
    }
}

impl FileVersion {
    pub(crate) fn read(state: &State, path: &RepoPath, test_layout: &TestLayout) -> Option<Self> {
        let bytes = state.read(path)?;
        let code = Language::of(path).and_then(|_| Source::parse(path, bytes.clone())).map(|source| {
            let mut tests: Vec<Range<usize>> = Vec::new();
            for node in source.nodes.iter().filter(|node| test_layout.is_test(&source.path, node)) {
                match tests.last_mut() {
                    Some(outer) if node.range.start < outer.end => outer.end = outer.end.max(node.range.end),
                    _ => tests.push(node.range.clone()),
                }
            }
            let reading = TokenizedFile::of(source);
            ParsedFile { unmatched: reading.clauses.clone(), reading, lookup: Lookup::default(), tests }
        });
        Some(Self { bytes, code })
    }
}

/// How often each clause occurs, keyed by whether it is in a test and by its spelling.
type ClauseCounts = HashMap<(bool, String), usize>;

fn clause_counts(versions: &[Option<FileVersion>]) -> ClauseCounts {
    let mut counts = ClauseCounts::new();
    for code in versions.iter().flatten().filter_map(|version| version.code.as_ref()) {
        for span in code.unmatched.iter() {
            *counts.entry(code.key(span)).or_default() += 1;
        }
    }
    counts
}

fn keep_own(versions: &mut [Option<FileVersion>], mut others: ClauseCounts) {
    for code in versions.iter_mut().flatten().filter_map(|version| version.code.as_mut()) {
        let is_unmatched = |span: &&Range<usize>| {
            others.get_mut(&code.key(span)).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
        };
        code.unmatched = code.unmatched.iter().filter(is_unmatched).cloned().collect();
    }
}

impl ParsedFile {
    fn key(&self, span: &Range<usize>) -> (bool, String) {
        (self.is_test(self.tokens[span.start].range.start), spelling(&self.tokens[span.clone()]))
    }

    pub(crate) fn is_test(&self, at: usize) -> bool {
        self.tests.get(self.tests.partition_point(|test| test.end <= at)).is_some_and(|test| test.contains(&at))
    }

    /// The clauses that start within `bytes` and that the other state does not have.
    pub(crate) fn unmatched(&self, bytes: Range<usize>) -> impl Iterator<Item = Clause<'_>> {
        let first = self.unmatched.partition_point(|span| self.tokens[span.start].range.start < bytes.start);
        let clauses =
            self.unmatched[first..].iter().map(|span| Clause { code: self, tokens: &self.tokens[span.clone()] });
        clauses.take_while(move |clause| clause.at() < bytes.end)
    }

    /// Whether the byte at `at` is in a clause that the other state does not have.
    pub(crate) fn is_unmatched(&self, at: usize) -> bool {
        let index = self.span(at..at).start;
        self.unmatched
            .get(self.unmatched.partition_point(|span| span.end <= index))
            .is_some_and(|span| span.contains(&index))
    }

    pub(crate) fn of(&self, part: Part<'_>) -> &[Token] {
        self.within(part.byte_range())
    }

    /// The smallest node that contains the byte `at`.
    pub(crate) fn node_at(&self, at: usize) -> Option<&Node> {
        self.source.nodes.get(self.source.index_at(at)?)
    }

    /// The tokens of a function's body.
    pub(crate) fn body(&self, node: &Node) -> &[Token] {
        let roles = self.source.roles(node.range.clone());
        let parameters = roles
            .iter()
            .find(|(role, _)| *role == Role::Parameters)
            .map_or(node.range.start, |(_, part)| part.end_byte());
        let body = roles
            .iter()
            .find(|(role, part)| matches!(role, Role::Block | Role::Result) && part.start_byte() >= parameters);
        body.map_or(&[], |(_, first)| self.within(first.start_byte()..node.range.end))
    }

    /// The names of a function's parameters, without its receiver.
    pub(crate) fn parameters(&self, node: &Node) -> Vec<&str> {
        let list = self.source.with(Role::Parameters, node.range.clone()).into_iter().next();
        let each = list.into_iter().flat_map(|list| match list.child_count() {
            0 => vec![list],
            _ => list.named_children(&mut list.walk()).filter(|child| !child.is_extra()).collect(),
        });
        let names = each.flat_map(|parameter| {
            match parameter.children_by_field_name("name", &mut parameter.walk()).collect::<Vec<_>>() {
                named if named.is_empty() => Vec::from_iter(
                    switchback_languages::descendants(parameter).find(|name| name.kind() == "identifier"),
                ),
                named => named,
            }
        });
        names
            .filter_map(|name| self.of(name).first())
            .filter(|token| !token.has(Tag::Receiver))
            .map(|token| token.text.as_str())
            .collect()
    }

    pub(crate) fn finding(&self, tokens: &[Token], message: impl Into<String>) -> Finding {
        let line = self.source.line_of(tokens.first().map_or(0, |token| token.range.start));
        Finding::new(&self.source.path, line, message, self.quote(tokens))
    }

    fn top_level_tests(&self) -> Vec<u8> {
        let (tests, _) = self.split_top_level_tests();
        tests
    }

    fn without_top_level_tests(&self) -> Vec<u8> {
        let (_, rest) = self.split_top_level_tests();
        rest
    }

    /// Returns the source of the file's top-level tests, and the source of everything else.
    fn split_top_level_tests(&self) -> (Vec<u8>, Vec<u8>) {
        let mut tests = Vec::new();
        let mut rest = Vec::new();
        let mut at = 0;
        let mut nodes = self.source.nodes.iter().peekable();
        // The furthest end of any node that starts before the test.
        let mut reach = 0;
        for test in &self.tests {
            while let Some(node) = nodes.next_if(|node| node.range.start < test.start) {
                reach = reach.max(node.range.end);
            }
            if reach < test.end {
                rest.extend(&self.source.bytes[at..test.start]);
                tests.extend(self.source.bytes[test.clone()].iter().chain(b"\n"));
                at = test.end;
            }
        }
        rest.extend(&self.source.bytes[at..]);
        (tests, rest)
    }
}

impl<'a> Clause<'a> {
    pub(crate) fn at(&self) -> usize {
        self.tokens[0].range.start
    }

    pub(crate) fn has(&self, tag: Tag) -> bool {
        self.has_any(&[tag])
    }

    pub(crate) fn has_any(&self, tags: &[Tag]) -> bool {
        self.tokens.iter().any(|token| token.has_any(tags))
    }

    pub(crate) fn finding(&self, message: impl Into<String>) -> Finding {
        self.code.finding(self.tokens, message)
    }

    pub(crate) fn statement(&self) -> Statement<'a> {
        Statement::new(self.code, self.tokens)
    }

    pub(crate) fn shows(&self, construct: Construct) -> bool {
        self.statement().shows(construct)
    }
}

impl EditedFunction<'_> {
    /// The clauses of the old function that the new state does not have anywhere.
    pub(crate) fn lost(&self) -> Vec<Clause<'_>> {
        self.old.iter().flat_map(|(code, node)| code.unmatched(node.range.clone())).collect()
    }

    pub(crate) fn gained(&self) -> Vec<Clause<'_>> {
        self.code.unmatched(self.node.range.clone()).collect()
    }

    /// A finding about the whole function.
    pub(crate) fn finding(&self, message: impl Into<String>, evidence: String) -> Finding {
        Finding::new(&self.code.source.path, *self.node.lines.start(), message, evidence)
    }
}
