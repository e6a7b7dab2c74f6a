//! Asks for review of an edit to a generated file, unless the change also touches what the file is made from or by.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use globset::GlobBuilder;
use regex::Regex;
use switchback_events::{Finding, RepoPath, RepoPathBuf};
use switchback_languages::{LANGUAGES, Language, NodeKind};
use switchback_state::State;
use switchback_text as text;

use super::dependencies::listed;
use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange};
use crate::words::words_of;

pub(crate) const GATE: Gate = Gate {
    name: "generated",
    owns: "a hand edit of a generated file",
    remedy: "change what the file is generated from, and generate it again",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

/// The most lines at the top of a file that are read as its header. A licence may come first.
const LONGEST_HEADER: usize = 60;
/// The extensions of files that exist only for code to be generated from them.
const SCHEMAS: &[&str] = &[
    "proto", "thrift", "graphql", "gql", "fbs", "capnp", "avsc", "xsd", "wsdl", "prisma", "sql", "g4", "y", "l", "peg",
    "pegjs", "tmpl", "tpl", "j2", "jinja", "mustache", "hbs", "in", "idl", "templ",
];

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let marked = change.files.iter().map(|file| (file, GeneratedFile::of(change.before, file)));
    let mut generated = Vec::new();
    let mut written = Vec::new();
    for (file, mark) in marked {
        match mark {
            Some(mark) => generated.push(mark),
            None => written.push(file),
        }
    }
    written.retain(|file| !["md", "rst", "adoc"].contains(&file.path.extension()));
    generated.retain(|output| output.is_edited() && !output.is_regenerated(change, &written));
    generated.iter().map(GeneratedFile::finding).collect()
}

struct GeneratedFile<'a> {
    file: &'a ChangedFile,
    /// The comments at the top of the old version.
    header: String,
    /// What shows that it is generated.
    mark: String,
}

/// The files that a generated one seems to be made from or by, or `None` if it is not generated. They are those that its
/// header names, those that these name in turn, and templates with its name.
pub(crate) fn sources_of_generated(state: &State, path: &RepoPath) -> Option<Vec<RepoPathBuf>> {
    let (header, _) = header_and_mark(state, path, &state.read(path)?)?;
    let named = files_in_header(state, path, &header);
    let generators =
        String::from_iter(named.iter().filter_map(|file| state.read(file)).map(|bytes| text::decode(&bytes)));
    let words: BTreeSet<_> =
        generators.split(|letter: char| letter.is_whitespace() || "\"'`/(),".contains(letter)).collect();
    let is_source = |file: &&RepoPath| {
        let is_template =
            SCHEMAS.contains(&file.extension()) && file.file_name().split('.').next() == Some(path.stem());
        *file != path && (named.contains(file) || is_template || file.contains('.') && words.contains(file.file_name()))
    };
    Some(state.files().filter(is_source).map(RepoPath::to_owned).collect())
}

pub(crate) fn is_generated(state: &State, path: &RepoPath) -> bool {
    state.read(path).is_some_and(|content| header_and_mark(state, path, &content).is_some())
}

/// The header of a file whose content is `old`, and what shows that it is generated. `None` if nothing does.
fn header_and_mark(before: &State, path: &RepoPath, old: &[u8]) -> Option<(String, String)> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        let subject = r"(?:(?:this|the) (?:\w+ )?(?:file|code|module|class) (?:is|was|has been) |code |file )";
        let machine = r"(?:auto(?:matically)?[- ]?generated|generated automatically|machine[- ]generated)";
        let warning = r"(?:do not|don't|never) (?:\w+ )?(?:edit|modify|change)";
        let patterns = [
            r"(?:^|\s)@generated\b".to_owned(),
            format!(r"^\W*(?:{subject}{machine}|{machine}(?: file| code)?(?:\W*$|[.:,>]| by | from | with ))"),
            format!(r"generated\b.*\n?.*{warning}|{warning}.*\n?.*generated\b"),
        ];
        Regex::new(&format!("(?im-u){}", patterns.join("|").replace(r"\W", "[[:punct:] \t]").replace(".*", "(?u:.*)")))
            .expect("a valid pattern")
    });
    let header = header(&text::decode(&old[..old.len().min(8000)]));
    let name = path.file_name();
    let has_suffix =
        LANGUAGES.iter().flat_map(|language| language.manifests.generated_files).any(|end| name.ends_with(end));
    let mark = match (linguist_attribute(before, path), MARK.find(&header)) {
        (Some(false), _) => return None,
        (_, Some(found)) => {
            header[header[..found.start()].rfind('\n').unwrap_or(0)..].trim_start().lines().next()?.to_owned()
        }
        (Some(true), None) => "linguist-generated in .gitattributes".into(),
        _ if has_suffix || name.contains(".generated.") => format!("the name {name}"),
        _ => return None,
    };
    let is_lock = LANGUAGES.iter().any(|language| language.manifests.lock_files.contains(&name))
        || name.ends_with(".lock")
        || !listed(path, &text::decode(old)).is_empty();
    // The `tests` gate reads snapshots.
    (!is_lock && path.extension() != "snap").then_some((header, mark))
}

/// The files of the repository that the header of the file `own` names.
fn files_in_header<'s>(state: &'s State, own: &RepoPath, header: &str) -> Vec<&'s RepoPath> {
    let words = header.split(|letter: char| letter.is_whitespace() || "\"'`()<>,;:=".contains(letter));
    let names: BTreeSet<_> =
        words.map(|word| word.trim_matches(['.', '/'])).filter(|word| word.contains(['.', '/'])).collect();
    let is_named = |path: &&RepoPath| {
        names.iter().any(|name| path.as_std_path().ends_with(name) || name.contains('/') && path.is_in(name))
    };
    state.files().filter(is_named).filter(|path| *path != own).collect()
}

impl<'a> GeneratedFile<'a> {
    fn of(before: &State, file: &'a ChangedFile) -> Option<Self> {
        let (header, mark) = header_and_mark(before, &file.path, &file.before.as_ref()?.bytes)?;
        Some(Self { file, header, mark })
    }

    fn is_edited(&self) -> bool {
        let [old, new] = self.file.texts();
        self.file.after.is_some() && !old.split_whitespace().eq(new.split_whitespace())
    }

    fn is_regenerated(&self, change: &CodeChange<'_>, written: &[&ChangedFile]) -> bool {
        let name = self.file.path.file_name();
        let [_, new] = self.file.texts();
        let new_header = header(&new);
        let without_digits = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "");
        let has_new_version = new_header != self.header && without_digits(&new_header) == without_digits(&self.header);
        if has_new_version || written.is_empty() {
            return has_new_version;
        }
        let named = files_in_header(change.after, &self.file.path, &self.header);
        // An unchanged generator shows which files it reads.
        let generators: Vec<_> =
            named.iter().filter_map(|path| change.after.read(path)).map(|bytes| text::decode(&bytes)).collect();
        let names_schema = named.iter().any(|path| SCHEMAS.contains(&path.extension()));
        written.iter().any(|file| {
            let [_, content] = file.texts();
            let is_source = Language::of(&file.path).is_some();
            named.contains(&file.path.as_path())
                || self.header.contains(file.path.file_name())
                || generators.iter().any(|generator| generator.contains(file.path.file_name()))
                || self.is_written_by(&file.path, &content)
                || self.bumps_generator(file)
                || !names_schema && self.is_made_from(file, is_source, &content)
                || !is_source && content.contains(name) && !file.path.file_name().starts_with(".git")
        })
    }

    /// Whether a file is a generator of this one: it holds its header's mark, or is named as a generator and mentions it.
    fn is_written_by(&self, path: &RepoPath, content: &str) -> bool {
        let mark = self.mark.trim_matches(|letter: char| !letter.is_alphanumeric());
        let is_generator = words_of(path)
            .iter()
            .any(|word| ["gen", "codegen", "generate", "generator", "generators", "build"].contains(&word.as_str()));
        let is_mentioned = words_of(&self.header).contains(&path.stem().to_lowercase());
        content.contains(mark) || is_generator && (is_mentioned || content.contains(self.file.path.stem()))
    }

    fn bumps_generator(&self, file: &ChangedFile) -> bool {
        let [old, new] = file.texts().map(|content| listed(&file.path, &content));
        let header = words_of(&self.header);
        let is_generator = |name: &str| {
            let words = words_of(name.rsplit(['/', ':']).next().unwrap_or_default());
            words.iter().any(|word| word.len() > 3 && header.contains(word))
        };
        new.iter().any(|entry| !old.contains(entry) && is_generator(&entry.1.name))
    }

    /// Whether a file looks like this one's input, where the header names none.
    fn is_made_from(&self, file: &ChangedFile, is_source: bool, content: &str) -> bool {
        let own_words = words_of(self.file.path.file_name());
        let stem = words_of(file.path.stem());
        let shares_name = !stem.is_empty() && own_words.windows(stem.len()).any(|run| run == stem);
        if !is_source {
            // A new name that both have has come from the data.
            let gained = |file: &ChangedFile| {
                let [old, new] = file.texts().map(|content| BTreeSet::from_iter(words_of(&content)));
                new.difference(&old).cloned().collect::<BTreeSet<_>>()
            };
            let is_schema = SCHEMAS.contains(&file.path.extension())
                || content.lines().take(5).any(|line| line.contains("openapi") || line.contains("swagger"));
            return shares_name || is_schema || !gained(file).is_disjoint(&gained(self.file));
        }
        // A generator in the same language, such as stringer, reads the types beside its output or those that it names.
        // One for another language, such as that of an API's client, reads types anywhere.
        let Some(code) = file.new_code().filter(|_| !file.for_tests) else { return false };
        let is_beside = file.path.folder() == self.file.path.folder();
        let is_translated = Language::of(&self.file.path) != Some(code.source.language);
        let [_, output] = self.file.texts();
        let known = text::identifiers(if is_beside || is_translated { &output } else { &self.header }.as_bytes());
        let has_changed_type = [file.old_code(), Some(code)].into_iter().flatten().any(|code| {
            let mut types = code.source.nodes.iter().filter(|node| node.kind == NodeKind::Type);
            types.any(|node| known.contains(node.name()) && code.unmatched(node.range.clone()).next().is_some())
        });
        let has_directive =
            code.comments.iter().any(|comment| code.source.slice(comment.clone()).contains(":generate"));
        shares_name || has_directive && is_beside || has_changed_type
    }

    fn finding(&self) -> Finding {
        let [old, new] = self.file.texts();
        let same = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
        let line = new.lines().nth(same).unwrap_or_default().trim();
        let evidence = format!("marked by: {}\nnow: {}", text::cut(self.mark.trim(), 200), text::cut(line, 200));
        Finding::new(
            &self.file.path,
            same + 1,
            "it edits a generated file, but nothing that the file is made from",
            evidence,
        )
    }
}

/// The comments, and any documentation string, before a file's first line of code.
fn header(content: &str) -> String {
    const BLOCKS: [(&str, &str); 4] = [("/*", "*/"), ("<!--", "-->"), ("\"\"\"", "\"\"\""), ("'''", "'''")];
    let mut header = String::new();
    let mut block_end = None;
    for line in content.lines().take(LONGEST_HEADER).map(str::trim) {
        let mut rest = line;
        if block_end.is_none() {
            let opening = BLOCKS.iter().find_map(|(start, end)| Some((line.strip_prefix(start)?, *end)));
            let is_comment = ["#", "//", "--", ";", "<?", "package "].iter().any(|start| line.starts_with(start));
            match opening {
                Some((inner, end)) => {
                    rest = inner;
                    block_end = Some(end);
                }
                None if is_comment || line.is_empty() => {}
                None => break,
            }
        }
        block_end = block_end.filter(|end| !rest.contains(end));
        header.extend([line, "\n"]);
    }
    header
}

/// What the `.gitattributes` files say about `linguist-generated` for a path. The nearest file and the last line win.
fn linguist_attribute(state: &State, path: &RepoPath) -> Option<bool> {
    path.folders().find_map(|folder| {
        let attributes = text::decode(&state.read(folder.join(".gitattributes"))?);
        let relative = path.relative_to(folder).unwrap_or(path);
        attributes.lines().rev().find_map(|line| {
            let mut words = line.split_whitespace();
            let pattern = words.next().filter(|pattern| !pattern.starts_with('#'))?;
            let setting = words.rfind(|word| word.contains("linguist-generated"))?;
            let glob = GlobBuilder::new(pattern.trim_start_matches('/')).literal_separator(true).build().ok()?;
            let subject = if pattern.contains('/') { relative.as_str() } else { path.file_name() };
            glob.compile_matcher()
                .is_match(subject)
                .then(|| !setting.starts_with(['-', '!']) && !setting.ends_with("false"))
        })
    })
}
