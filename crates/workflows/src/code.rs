//! Questions about the code as it stands: the map, a symbol's places, and renames.

use std::sync::Arc;

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_events::{FileChange, RepoPath, RepoPathBuf};
use switchback_hints::{Error, Result};
use switchback_judge::TestLayout;
use switchback_perception::{CodeIndex, Focus, FoundNode, NameSite, Navigation, Skipped, shorten_issue};
use switchback_runners::Report;
use switchback_sandbox::Sandbox;
use switchback_settings::Config;
use switchback_state::{State, patch};
use switchback_text as text;

use crate::Workspace;

/// The pinned work tree, with the settings and the test layout that are needed to read it.
pub(crate) struct PinnedCode {
    pub(crate) config: Config,
    pub(crate) state: State,
    pub(crate) test_layout: TestLayout,
}

/// The options of `switchback map`. Start from the default, and set fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MapOptions {
    pub tokens: usize,
    /// The files or folders to focus on, relative to where the workspace was opened.
    pub files: Vec<String>,
    pub symbols: Vec<String>,
    pub text: String,
}

impl Default for MapOptions {
    fn default() -> Self {
        Self { tokens: 2048, files: Vec::new(), symbols: Vec::new(), text: String::new() }
    }
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Map {
    pub map: String,
    /// The map's size in tokens. It assumes three bytes per token, which overestimates the count.
    pub tokens: usize,
    /// How many definitions the map shows, out of `definitions`.
    pub shown: usize,
    pub definitions: usize,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Question {
    Source,
    Definition,
    References,
    Callers,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Places {
    pub places: Vec<Mention>,
    /// Who answered: a language server's name, or `graph`.
    pub answered_by: String,
    pub notes: Vec<String>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Mention {
    pub path: String,
    pub line: usize,
    /// The column in characters, counting from 1.
    pub column: usize,
    /// The symbol of the node that contains the mention.
    pub symbol: String,
    /// The text of the line or, for [`Question::Source`], of the whole node.
    pub text: String,
    /// A definition's type, if a language server knows it.
    pub signature: Option<String>,
    /// Whether the match is certain. It is not for a member of a value whose type the graph does not know.
    pub certain: bool,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Renaming {
    pub patch: String,
    pub files: Vec<String>,
    pub answered_by: String,
    pub notes: Vec<String>,
    #[serde(skip)]
    changes: Vec<FileChange>,
}

impl PinnedCode {
    pub(crate) fn pin(workspace: &Workspace, cancel: &Cancel) -> Result<Self> {
        let config = Config::read(workspace)?;
        let state = State::of(workspace.pin(cancel)?);
        Ok(Self { test_layout: config.test_layout(&state, &[], &Report::default())?, config, state })
    }

    pub(crate) fn sandbox(&self, workspace: &Workspace) -> Result<Arc<Sandbox>> {
        Ok(Sandbox::new(self.state.base().clone(), self.config.sandbox(workspace.backend)).map(Arc::new)?)
    }

    /// Finds the definitions that `target` refers to. It is `name`, `Class.name`, `path:name`, `path:line` or
    /// `path:line:column`.
    pub(crate) fn find_definitions(&self, index: &CodeIndex, target: &str) -> Result<Navigation<Vec<FoundNode>>> {
        let state = &self.state;
        let graph = index.graph(&self.state);
        let (file, rest) = target.trim().split_once(':').unwrap_or_default();
        let path = self.path(file).filter(|path| state.mode(path).is_some());
        let mut by = "graph".to_owned();
        let numbers = rest.split(':').map(str::parse).collect::<Result<Vec<usize>, _>>();
        let value: Vec<_> = match (path.as_ref().and_then(|path| index.source(state, path)), numbers.as_deref()) {
            (Some(source), Ok(&[line])) => Vec::from_iter(index.at(state, &source.path, line)),
            (Some(source), Ok(&[line, column])) if line <= source.line_count() => {
                let text = String::from_utf8_lossy(source.line(line));
                let within: usize = text.chars().take(column.saturating_sub(1)).map(char::len_utf8).sum();
                let answer = index.definition(state, &source.path, source.line_start(line) + within);
                by = answer.by;
                answer.value.iter().filter_map(|site| index.around(state, site)).collect()
            }
            _ => {
                let ids = graph.look_up(&path.map_or(target.to_owned(), |path| format!("{path}:{rest}")));
                ids.into_iter().take(200).filter_map(|id| index.found(&graph, id)).collect()
            }
        };
        if value.is_empty() {
            let close = graph.resembling(target);
            let hint = if close.is_empty() {
                "name it as `name`, `Class.name`, `path:name` or `path:line:column`; `switchback map` lists some".into()
            } else {
                format!("did you mean {}?", text::list_truncated(close))
            };
            return Err(Error::new(format!("no definition in this repository is `{target}`")).hint(hint));
        }
        Ok(Navigation { value, by })
    }

    /// Converts a path that the user typed into one relative to the repository root.
    fn path(&self, typed: &str) -> Option<RepoPathBuf> {
        let project = &self.state.base().project;
        [&project.cwd, &project.root]
            .iter()
            .find_map(|folder| project.relative(&folder.join(typed).canonicalize().ok()?))
    }
}

/// The repository's most used definitions or, given a focus, those around it.
pub fn map(workspace: &Workspace, options: &MapOptions, cancel: &Cancel) -> Result<Map> {
    let code = PinnedCode::pin(workspace, cancel)?;
    let index = CodeIndex::new(cancel);
    let mut focus = Focus::default();
    let graph = index.graph(&code.state);
    for typed in &options.files {
        let path = code
            .path(typed)
            .ok_or_else(|| Error::new(format!("there is no `{typed}` in this repository")).hint("check the path"))?;
        focus.files.extend(code.state.files().filter(|file| file.is_in(&path)).map(RepoPath::to_owned));
    }
    for symbol in &options.symbols {
        focus
            .nodes
            .extend(code.find_definitions(&index, symbol)?.value.iter().filter_map(|found| graph.find(&found.id())));
    }
    let (text, unread) = shorten_issue(&options.text);
    if !text.is_empty() {
        let suspects =
            switchback_environment::StateAnalysis::of_text(&code.test_layout, &index, &code.state, &text, 30).suspects;
        focus.hints.extend(suspects.iter().filter_map(|suspect| Some((graph.find(&suspect.node)?, suspect.score))));
    }
    let map = switchback_perception::map(&graph, &focus, options.tokens, &|path| code.test_layout.is_test_file(path));
    let tokens = map.tokens;
    let shown = map.shown;
    let definitions = map.definitions;
    let skipped = unread.into_iter().chain(graph.skipped()).collect();
    Ok(cancel.unless_cancelled(Map { map: map.text, tokens, shown, definitions, skipped })?)
}

/// Answers one question about `target`, which is `name`, `Class.name`, `path:name`, `path:line` or
/// `path:line:column`. With `servers`, a language server answers where there is one.
pub fn symbol(
    workspace: &Workspace,
    question: Question,
    target: &str,
    servers: bool,
    cancel: &Cancel,
) -> Result<Places> {
    let code = PinnedCode::pin(workspace, cancel)?;
    let state = &code.state;
    let index = code.config.code_index(&code.state, &code.sandbox(workspace)?, servers, cancel)?;
    let Navigation { value: definitions, by: mut answered_by } = code.find_definitions(&index, target)?;
    let mention = |site: &NameSite| {
        let source = index.source(state, &site.path)?;
        let line = source.line_of(site.range.start);
        let before = String::from_utf8_lossy(source.bytes.get(source.line_start(line)..site.range.start)?);
        let symbol = index.around(state, site).map_or("<module>".into(), |found| found.node().symbol.clone());
        let text = text::cut(String::from_utf8_lossy(source.line(line)).trim(), 300);
        Some(Mention {
            path: site.path.to_string(),
            line,
            column: before.chars().count() + 1,
            symbol,
            text,
            signature: None,
            certain: !site.is_guess,
        })
    };
    let is_call = |site: &&NameSite| {
        let is_import =
            index.around(state, site).is_some_and(|found| found.node().kind == switchback_languages::NodeKind::Import);
        let bytes = state.read(&site.path).filter(|_| !is_import);
        bytes.is_some_and(|bytes| switchback_languages::is_call(&bytes[..site.range.start], &bytes[site.range.end..]))
    };
    let mut places = Vec::new();
    for found in &definitions {
        let whole = || String::from_utf8_lossy(&found.source.bytes[found.node().range.clone()]).replace("\r\n", "\n");
        match question {
            Question::Source => places.extend(mention(&found.site()).map(|place| Mention { text: whole(), ..place })),
            Question::Definition => places.extend(
                mention(&found.site()).map(|place| Mention { signature: index.signature(state, found), ..place }),
            ),
            Question::References | Question::Callers if found.node().nth == 0 || definitions.len() == 1 => {
                let answer = index.references(state, found);
                places.extend(
                    answer
                        .value
                        .iter()
                        .filter(|site| question == Question::References || is_call(site))
                        .filter_map(mention),
                );
                answered_by = answer.by;
            }
            _ => {}
        }
    }
    let mut notes = index.notes();
    if matches!(question, Question::References | Question::Callers) && is_ambiguous(&definitions) {
        notes.push(format!(
            "`{target}` is any of {}; `path:name` picks one",
            text::list_truncated(definitions.iter().map(FoundNode::id))
        ));
    }
    Ok(cancel.unless_cancelled(Places { places, answered_by, notes, skipped: index.graph(state).skipped() })?)
}

fn is_ambiguous(definitions: &[FoundNode]) -> bool {
    definitions.iter().any(|found| found.id().to_string() != definitions[0].id().to_string())
}

/// The patch that gives a definition another name in every file. Nothing is written.
pub fn rename(workspace: &Workspace, target: &str, name: &str, servers: bool, cancel: &Cancel) -> Result<Renaming> {
    let code = PinnedCode::pin(workspace, cancel)?;
    let index = code.config.code_index(&code.state, &code.sandbox(workspace)?, servers, cancel)?;
    let definitions = code.find_definitions(&index, target)?.value;
    if is_ambiguous(&definitions) {
        return Err(Error::new(format!(
            "`{target}` could be {}",
            text::list_truncated(definitions.iter().map(FoundNode::id))
        ))
        .hint("name one of those"));
    }
    let Navigation { value: edits, by: answered_by } = index.rename(&code.state, &definitions[0], name.trim())?;
    let renamed = code
        .state
        .edit(&edits)
        .map_err(|why| Error::new(format!("cannot rename `{target}`")).cause(why).hint("rename it in your editor"))?;
    let changes = renamed.file_changes();
    let mut notes = index.notes();
    let old = definitions[0].node().name();
    let has_old = |path: &&RepoPath| {
        let is_edge = |c: char| !c.is_alphanumeric() && c != '_';
        renamed.read(path).is_some_and(|bytes| String::from_utf8_lossy(&bytes).split(is_edge).any(|word| word == old))
    };
    let left: Vec<_> = renamed
        .files()
        .filter(|path| switchback_languages::Language::of(path).is_some())
        .filter(has_old)
        .take(100)
        .collect();
    if !left.is_empty() {
        notes.push(format!("`{old}` is still in {}: as another thing's name, or in text", text::list_truncated(left)));
    }
    let files = changes.iter().map(|change| change.path.to_string()).collect();
    Ok(cancel.unless_cancelled(Renaming { patch: patch::text(&changes), files, answered_by, notes, changes })?)
}

impl Renaming {
    /// Writes the rename into the work tree. If a file has a conflicting change, no file is written.
    pub fn apply(&self, workspace: &Workspace) -> Result<()> {
        switchback_state::apply(&workspace.paths.root, &self.changes)
            .map(drop)
            .map_err(|error| Error::from(error).hint("run it again"))
    }
}
