//! What is asked of a language server, and how its answers are read.

use gen_lsp_types as lsp;
use serde_json::{Value, json};
use switchback_error::Reason;
use switchback_events::{Edit, RepoPath};
use switchback_state::State;
use switchback_text as text;

use super::LanguageServers;
use super::session::LspSession;
use crate::error::Result;
use crate::{NameSite, Navigation, RenameRefusal};

impl LanguageServers {
    /// Finds the definitions of the name at `offset`. An empty list means that they are outside the project.
    pub(crate) fn definition(
        &self,
        state: &State,
        path: &RepoPath,
        offset: usize,
    ) -> Option<Navigation<Vec<NameSite>>> {
        self.with(state, path, &[], &|session| {
            let found = definitions(session, state, path, offset)?;
            let sites = found.iter().filter_map(|place| session.site(state, &place.uri, &place.range));
            Ok((!found.is_empty()).then(|| sites.collect()))
        })
    }

    /// Whether a server can find a definition for the name at a site.
    pub(crate) fn knows(&self, state: &State, of: &NameSite) -> bool {
        let ask =
            |session: &mut LspSession| Ok(Some(!definitions(session, state, &of.path, of.range.start)?.is_empty()));
        self.with(state, &of.path, &[], &ask).is_some_and(|Navigation { value, by }| {
            if !value {
                self.note(format!(
                    "{by} has not loaded {}, so the symbol graph answers; are the dependencies installed?",
                    of.path
                ));
            }
            value
        })
    }

    pub(crate) fn references(
        &self,
        state: &State,
        of: &NameSite,
        likely: &[NameSite],
    ) -> Option<Navigation<Vec<NameSite>>> {
        self.with(state, &of.path, likely, &|session| {
            let found = session.ask::<lsp::ReferencesRequest>(lsp::ReferenceParams {
                text_document_position_params: session.position(state, &of.path, of.range.start),
                context: lsp::ReferenceContext { include_declaration: false },
                work_done_progress_params: Default::default(),
                partial_result_params: Default::default(),
            })?;
            let site = |place: &lsp::Location| session.site(state, &place.uri, &place.range);
            Ok(found.unwrap_or_default().map(|places| places.iter().filter_map(site).collect()))
        })
    }

    pub(crate) fn signature(&self, state: &State, of: &NameSite) -> Option<String> {
        let answer = self.with(state, &of.path, &[], &|session| {
            let hover = session.ask::<lsp::HoverRequest>(lsp::HoverParams {
                text_document_position_params: session.position(state, &of.path, of.range.start),
                work_done_progress_params: Default::default(),
            })?;
            let Ok(Some(lsp::Hover { contents: lsp::Contents::MarkupContent(markup), .. })) = hover else {
                return Ok(None);
            };
            // A hover shows the code first, then a horizontal rule and the documentation.
            let code = markup.value.split("---").next();
            let blocks: Vec<_> = code.unwrap_or_default().split("```").skip(1).step_by(2).take(2).collect();
            let last = blocks.get(session.kind.signature_block).or(blocks.last());
            Ok(last.and_then(|last| last.split_once('\n')).map(|(_, code)| text::cut(code.trim(), 600)))
        });
        answer.map(|answer| answer.value)
    }

    pub(crate) fn rename(
        &self,
        state: &State,
        of: &NameSite,
        likely: &[NameSite],
        name: &str,
    ) -> Option<Navigation<Result<Vec<Edit>, RenameRefusal>>> {
        self.with(state, &of.path, likely, &|session| {
            let response = session.ask::<lsp::RenameRequest>(lsp::RenameParams {
                text_document_position_params: session.position(state, &of.path, of.range.start),
                new_name: name.into(),
                work_done_progress_params: Default::default(),
            })?;
            let refusal = |why: &str| RenameRefusal::ByServer { server: session.name.clone(), why: Reason::new(why) };
            let out_of_reach = "it would move a file, or change one that is outside the project or not UTF-8";
            Ok(match response {
                Ok(None) => None,
                Ok(Some(changes)) => Some(edits_of(session, state, changes).ok_or_else(|| refusal(out_of_reach))),
                Err(why) => Some(Err(refusal(&why))),
            })
        })
    }

    /// Returns the server's fatal errors for a file: those that would keep it from running.
    pub fn errors(&self, state: &State, path: &RepoPath) -> Option<Navigation<Vec<String>>> {
        self.with(state, path, &[], &|session| {
            let uri = session.uri(path);
            // This server only pushes diagnostics, with no way to tell which version they are for, so ask the tsserver
            // behind it.
            let (method, params) = if session.name.contains("typescript-language-server") {
                let arguments = json!(["semanticDiagnosticsSync", { "file": uri }]);
                ("workspace/executeCommand", json!({ "command": "typescript.tsserverRequest", "arguments": arguments }))
            } else {
                ("textDocument/diagnostic", json!({ "textDocument": { "uri": uri } }))
            };
            let report = session.ask_untyped(method, &params)?.unwrap_or_default();
            let is_fatal = |diagnostic: &&Value| {
                let is_error = diagnostic["severity"] == 1 || diagnostic["category"] == "error";
                is_error
                    && [&diagnostic["code"], &diagnostic["source"]]
                        .iter()
                        .any(|code| session.kind.fatal.contains(&code.to_string().trim_matches('"')))
            };
            let message = |diagnostic: &Value| {
                diagnostic["message"].as_str().or(diagnostic["text"].as_str()).map(|words| text::cut(words, 300))
            };
            Ok(report["items"]
                .as_array()
                .or(report["body"].as_array())
                .map(|all| all.iter().filter(is_fatal).filter_map(message).collect()))
        })
    }

    /// Describes a fatal error that `state` introduces into a file that had none in `parent`, if there is one.
    pub fn objection(&self, parent: &State, state: &State) -> Option<String> {
        state.differences(parent).into_iter().find_map(|path| {
            let Navigation { value, by } = self.errors(state, path).filter(|error| !error.value.is_empty())?;
            let was_sound = parent.mode(path).is_none() || self.errors(parent, path)?.value.is_empty();
            was_sound.then(|| format!("{by} finds an error in {path}: {}", value[0]))
        })
    }
}

/// Asks where the name at `offset` is defined. The reply has no `LocationLink`s, since switchback does not announce
/// support for them.
fn definitions(session: &mut LspSession, state: &State, path: &RepoPath, offset: usize) -> Result<Vec<lsp::Location>> {
    let found = session.ask::<lsp::DefinitionRequest>(lsp::DefinitionParams {
        text_document_position_params: session.position(state, path, offset),
        work_done_progress_params: Default::default(),
        partial_result_params: Default::default(),
    })?;
    Ok(match found {
        Ok(Some(lsp::DefinitionResponse::Definition(lsp::Definition::Location(place)))) => vec![place],
        Ok(Some(lsp::DefinitionResponse::Definition(lsp::Definition::LocationList(places)))) => places,
        _ => Vec::new(),
    })
}

/// Converts a server's workspace edit into edits. `None` if any change is more than an edit of one of the state's text
/// files.
fn edits_of(session: &LspSession, state: &State, changes: lsp::WorkspaceEdit) -> Option<Vec<Edit>> {
    let mut by_file: Vec<_> = changes.changes.into_iter().flatten().collect();
    for change in changes.document_changes.into_iter().flatten() {
        let lsp::DocumentChange::TextDocumentEdit(document) = change else { return None };
        let plain = document.edits.into_iter().map(|edit| match edit {
            lsp::Edit::TextEdit(edit) => Some(edit),
            lsp::Edit::AnnotatedTextEdit(annotated) => Some(annotated.text_edit),
            lsp::Edit::SnippetTextEdit(_) => None,
        });
        by_file.push((document.text_document.text_document_identifier.uri, plain.collect::<Option<_>>()?));
    }
    by_file.sort_by_cached_key(|(uri, _)| uri.to_string());
    let mut edits = Vec::new();
    for (uri, text_edits) in by_file {
        for edit in text_edits {
            let NameSite { path, range, .. } = session.site(state, &uri, &edit.range)?;
            edits.push(Edit { path, range, text: edit.new_text.into() });
        }
    }
    Some(edits)
}
