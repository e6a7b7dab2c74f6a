//! One running language server. The files on its disk are the base's, and it sees another state through the text of
//! open documents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types as lsp;
use gen_lsp_types::{Notification, Request};
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Reason;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{Dialect, Language, LanguageServer};
use switchback_rpc_client::Response;
use switchback_state::State;
use url::Url;

use super::peer::ServerProcess;
use crate::error::Result;
use crate::{NameSite, ServerError};

/// The error codes with which a server says that a change interrupted its work, and that the request should be retried.
const OVERTAKEN: [i64; 2] = [-32801, -32802];

pub(super) struct LspSession {
    peer: ServerProcess,
    language: &'static Language,
    pub(super) kind: &'static LanguageServer,
    pub(super) name: String,
    /// The content that the server has for each open document.
    open: BTreeMap<RepoPathBuf, Arc<[u8]>>,
    version: i32,
    server_state: ServerState,
    timeout: Duration,
    cancel: Cancel,
}

struct ServerState {
    settings: Value,
    /// How many long tasks, such as indexing, the server has announced.
    tasks: usize,
}

impl ServerState {
    fn handle_message(&mut self, message: &Value) -> Value {
        let params = &message["params"];
        // Pyright announces each check of a file, with no title, and only logs that it has searched the project.
        let begins = params["value"]["kind"] == "begin" && params["value"]["title"] != "";
        let has_searched =
            params["message"].as_str().is_some_and(|said| said.starts_with("Found ") && said.contains(" source file"));
        self.tasks += usize::from(begins || has_searched || params["quiescent"] == false);
        let section = |item: &Value| {
            if item["section"] == "python.analysis" { &self.settings["analysis"] } else { &self.settings }
        };
        params["items"].as_array().map(|items| items.iter().map(section).cloned().collect()).unwrap_or_default()
    }
}

impl LspSession {
    pub(super) fn begin(
        peer: ServerProcess,
        language: &'static Language,
        kind: &'static LanguageServer,
        name: &str,
        base: &State,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<Self> {
        let project = &base.base().project;
        let settings = (kind.options)(&|path| Some(project.dir.join(path)).filter(|path| path.exists()));
        let server_state = ServerState { settings: settings.clone(), tasks: 0 };
        let open = BTreeMap::new();
        let cancel = cancel.clone();
        let mut session =
            Self { peer, language, kind, name: name.into(), open, version: 0, server_state, timeout, cancel };
        let root = session.uri(&project.relative(&project.dir).unwrap_or_default());
        let root = root.trim_end_matches('/');
        let capabilities = json!({
            "textDocument": {
                "diagnostic": { "dynamicRegistration": true },
                "hover": { "contentFormat": ["markdown"] },
            },
            "workspace": { "configuration": true, "didChangeWatchedFiles": { "dynamicRegistration": true } },
            "window": { "workDoneProgress": true },
            "experimental": { "serverStatusNotification": true },
        });
        let params = json!({
            "processId": null, "rootUri": root, "workspaceFolders": [{ "uri": root, "name": "project" }],
            "capabilities": capabilities, "initializationOptions": settings,
        });
        let about = session
            .ask_untyped("initialize", &params)?
            .map_err(|error| ServerError::RefusedToStart(Reason::new(&error["message"])))?;
        session.peer.client.notify("initialized", json!({}));
        // Wait until rust-analyzer has loaded the project. Before that, it answers as if the project were empty.
        if about["serverInfo"]["name"] == "rust-analyzer" {
            let deadline = session.cancel.after(timeout);
            while session
                .peer
                .client
                .listen(&deadline, &mut |message| Some(session.server_state.handle_message(message)))?["params"]["quiescent"]
                != true
            {}
        }
        Ok(session)
    }

    pub(super) fn tasks(&self) -> usize {
        self.server_state.tasks
    }

    /// Sends a request. The inner error is the server's error message, or says why the reply could not be parsed.
    pub(super) fn ask<R: Request>(&mut self, params: R::Params) -> Result<Result<R::Result, String>> {
        Ok(match self.ask_untyped(&R::METHOD.to_string(), &json!(params))? {
            Ok(answer) => serde_json::from_value(answer).map_err(|error| error.to_string()),
            Err(error) => Err(error["message"].as_str().unwrap_or_default().to_owned()),
        })
    }

    fn tell<N: Notification>(&self, params: N::Params) {
        self.peer.client.notify(&N::METHOD.to_string(), json!(params));
    }

    /// Sends a request as plain JSON, for servers' extensions to the protocol.
    pub(super) fn ask_untyped(&mut self, method: &str, params: &Value) -> Result<Response> {
        let deadline = self.cancel.after(self.timeout);
        loop {
            match self
                .peer
                .client
                .request(method, params, &deadline, &mut |message| Some(self.server_state.handle_message(message)))?
            {
                Err(error) if OVERTAKEN.iter().any(|code| error["code"] == *code) => {
                    deadline.sleep(Duration::from_millis(10))
                }
                response => return Ok(response),
            }
        }
    }

    /// Makes the server see `state`, with at least the documents at `paths` open. Going back to an earlier state is
    /// sent as an ordinary change.
    pub(super) fn show<'a>(&mut self, state: &'a State, paths: impl Iterator<Item = &'a RepoPath>) {
        let changed = state.changes().iter().map(|change| change.path.as_path()).chain(paths).map(RepoPath::to_owned);
        let own = self.language;
        let is_served = |(language, dialect): &(&Language, &Dialect)| *language == own && !dialect.is_component;
        for path in changed.chain(self.open.keys().cloned()).collect::<BTreeSet<_>>() {
            let Some((_, dialect)) = Dialect::of(&path).filter(is_served) else {
                continue;
            };
            // A file that the state has deleted is still on the disk, so it has to stay open, and empty.
            let content = state.read(&path).or_else(|| state.base().mode(&path).map(|_| Arc::default()));
            if content.as_ref() == self.open.get(&path) {
                continue;
            }
            self.version += 1;
            let document = lsp::TextDocumentIdentifier { uri: self.uri(&path).into() };
            let Some(content) = content else {
                self.open.remove(&path);
                self.tell::<lsp::DidCloseTextDocumentNotification>(lsp::DidCloseTextDocumentParams {
                    text_document: document,
                });
                continue;
            };
            let text = String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').to_owned();
            if self.open.insert(path.clone(), content).is_some() {
                let whole = lsp::TextDocumentContentChangeWholeDocument { text };
                self.tell::<lsp::DidChangeTextDocumentNotification>(lsp::DidChangeTextDocumentParams {
                    text_document: lsp::VersionedTextDocumentIdentifier {
                        version: self.version,
                        text_document_identifier: document,
                    },
                    content_changes: vec![whole.into()],
                });
            } else {
                let language_id = format!("{}{}", dialect.name, if path.ends_with("sx") { "react" } else { "" }).into();
                let text_document =
                    lsp::TextDocumentItem { uri: document.uri, language_id, version: self.version, text };
                self.tell::<lsp::DidOpenTextDocumentNotification>(lsp::DidOpenTextDocumentParams { text_document });
            }
        }
    }

    pub(super) fn uri(&self, path: &RepoPath) -> String {
        Url::from_file_path(self.peer.root.join(path)).map(String::from).unwrap_or_default()
    }

    /// Converts a byte offset to an LSP position, whose column counts UTF-16 units.
    pub(super) fn position(&self, state: &State, path: &RepoPath, offset: usize) -> lsp::TextDocumentPositionParams {
        let bytes = state.read(path).unwrap_or_default();
        let before = String::from_utf8_lossy(bytes.get(..offset).unwrap_or_default());
        let column =
            before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}').encode_utf16().count();
        lsp::TextDocumentPositionParams {
            text_document: lsp::TextDocumentIdentifier { uri: self.uri(path).into() },
            position: lsp::Position { line: before.matches('\n').count() as u32, character: column as u32 },
        }
    }

    /// Converts an LSP location to a site. `None` if it is outside the state's files, or in a file that is not UTF-8.
    pub(super) fn site(&self, state: &State, uri: &lsp::Uri, range: &lsp::Range) -> Option<NameSite> {
        let path = Url::parse(uri.as_ref()).ok()?.to_file_path().ok()?;
        let path = RepoPath::from_std(path.strip_prefix(&self.peer.root).ok()?)?.to_owned();
        let bytes = state.read(&path)?;
        let text = str::from_utf8(&bytes).ok()?.trim_start_matches('\u{feff}');
        let offset = |position: &lsp::Position| {
            let start: usize = text.split_inclusive('\n').take(position.line as usize).map(str::len).sum();
            let mut units = 0;
            let wanted = position.character as usize;
            let within = text[start..].chars().take_while(|c| {
                units += c.len_utf16();
                units <= wanted && *c != '\n'
            });
            bytes.len() - text.len() + start + within.map(char::len_utf8).sum::<usize>()
        };
        let range = offset(&range.start)..offset(&range.end);
        (range.start <= range.end).then_some(NameSite { range, path, is_guess: false })
    }
}
