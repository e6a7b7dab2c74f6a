//! What is asked of a language server, and how its answers are read.

use serde_json::{Value, json};
use switchback_error::Reason;
use switchback_events::Edit;
use switchback_state::State;
use switchback_text as text;

use super::LanguageServers;
use super::session::LspSession;
use crate::error::Result;
use crate::{NameSite, Navigation, RenameRefusal};

impl LanguageServers {
    /// With no site, the definition lies outside the project.
    pub(crate) fn definition(&self, state: &State, path: &str, offset: usize) -> Option<Navigation<Vec<NameSite>>> {
        self.with(state, path, &[], &|session| {
            let found =
                session.ask("textDocument/definition", &session.position(state, path, offset))?.unwrap_or_default();
            let found = if found.is_object() { vec![found] } else { found.as_array().cloned().unwrap_or_default() };
            let sites = found.iter().filter_map(|it| session.site(state, &it["uri"], &it["range"]));
            Ok((!found.is_empty()).then(|| sites.collect()))
        })
    }

    /// Whether a server takes the name at a site for a definition.
    pub(crate) fn knows(&self, state: &State, of: &NameSite) -> bool {
        let ask = |session: &mut LspSession| {
            let found = session.ask("textDocument/definition", &session.position(state, &of.path, of.range.start))?;
            Ok(Some(found.is_ok_and(|it| !it.is_null() && it != json!([]))))
        };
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
            let mut params = session.position(state, &of.path, of.range.start);
            params["context"] = json!({ "includeDeclaration": false });
            let found = session.ask("textDocument/references", &params)?.unwrap_or_default();
            Ok(found
                .as_array()
                .map(|all| all.iter().filter_map(|it| session.site(state, &it["uri"], &it["range"])).collect()))
        })
    }

    pub(crate) fn signature(&self, state: &State, of: &NameSite) -> Option<String> {
        let answer = self.with(state, &of.path, &[], &|session| {
            let hover = session
                .ask("textDocument/hover", &session.position(state, &of.path, of.range.start))?
                .unwrap_or_default();
            // The code comes first, and the documentation after a rule.
            let code = hover["contents"]["value"].as_str().and_then(|it| it.split("---").next());
            let blocks: Vec<_> = code.unwrap_or_default().split("```").skip(1).step_by(2).take(2).collect();
            let last = blocks.get(session.kind.signature_block).or(blocks.last());
            Ok(last.and_then(|it| it.split_once('\n')).map(|it| text::cut(it.1.trim(), 600)))
        });
        answer.map(|it| it.value)
    }

    pub(crate) fn rename(
        &self,
        state: &State,
        of: &NameSite,
        likely: &[NameSite],
        name: &str,
    ) -> Option<Navigation<Result<Vec<Edit>, RenameRefusal>>> {
        self.with(state, &of.path, likely, &|session| {
            let mut params = session.position(state, &of.path, of.range.start);
            params["newName"] = name.into();
            let response = session.ask("textDocument/rename", &params)?;
            let refusal =
                |why: &str| RenameRefusal::ByServer { server: session.name.to_string(), why: Reason::new(why) };
            let changes = match response {
                Ok(Value::Null) => return Ok(None),
                Ok(changes) => changes,
                Err(error) => return Ok(Some(Err(refusal(error["message"].as_str().unwrap_or_default())))),
            };
            let by_uri = changes["changes"].as_object().into_iter().flatten().map(|(uri, edits)| (json!(uri), edits));
            let documents = changes["documentChanges"].as_array().into_iter().flatten();
            let files = by_uri.chain(documents.map(|it| (it["textDocument"]["uri"].clone(), &it["edits"])));
            let edits = |(uri, edits): (Value, &Value)| {
                let edit = |it: &Value| {
                    let NameSite { path, range, .. } = session.site(state, &uri, &it["range"])?;
                    Some(Edit { path, range, text: it["newText"].as_str()?.into() })
                };
                edits.as_array()?.iter().map(edit).collect::<Option<Vec<_>>>()
            };
            let all = files.map(edits).collect::<Option<Vec<_>>>().map(|it| it.concat());
            Ok(Some(all.ok_or_else(|| {
                refusal("it would move a file, or change one that is outside the project or not UTF-8")
            })))
        })
    }

    /// What keeps a file of a state from running.
    pub fn errors(&self, state: &State, path: &str) -> Option<Navigation<Vec<String>>> {
        self.with(state, path, &[], &|session| {
            let uri = session.uri(path);
            // This server only pushes diagnostics, with no way to tell of which version; the one behind it answers.
            let (method, params) = if session.name.contains("typescript-language-server") {
                let arguments = json!(["semanticDiagnosticsSync", { "file": uri }]);
                ("workspace/executeCommand", json!({ "command": "typescript.tsserverRequest", "arguments": arguments }))
            } else {
                ("textDocument/diagnostic", json!({ "textDocument": { "uri": uri } }))
            };
            let report = session.ask(method, &params)?.unwrap_or_default();
            let is_fatal = |it: &&Value| {
                let is_error = it["severity"] == 1 || it["category"] == "error";
                is_error
                    && [&it["code"], &it["source"]]
                        .iter()
                        .any(|code| session.kind.fatal.contains(&code.to_string().trim_matches('"')))
            };
            let message = |it: &Value| it["message"].as_str().or(it["text"].as_str()).map(|it| text::cut(it, 300));
            Ok(report["items"]
                .as_array()
                .or(report["body"].as_array())
                .map(|all| all.iter().filter(is_fatal).filter_map(message).collect()))
        })
    }

    /// Why a state cannot work, if it has brought a fatal error into a file that had none in its parent.
    pub fn objection(&self, parent: &State, state: &State) -> Option<String> {
        state.differences(parent).into_iter().find_map(|path| {
            let Navigation { value, by } = self.errors(state, path).filter(|it| !it.value.is_empty())?;
            let was_sound = parent.mode(path).is_none() || self.errors(parent, path)?.value.is_empty();
            was_sound.then(|| format!("{by} finds an error in {path}: {}", value[0]))
        })
    }
}
