//! How much a model can read, and whether it can use tools. The table knows hosted models; other servers are asked.

use std::time::Duration;

use genai::adapter::AdapterKind;
use serde_json::{Value, json};
use switchback_cancel::Cancel;

use super::Listing;
use super::server::Server;
use super::wire::{block_on, fetch};

/// A model with fewer parameters, or with a smaller window, does better with one node than with tools.
const FEWEST_PARAMETERS: u64 = 7_000_000_000;
const SMALLEST_WINDOW: usize = 16_000;
/// The most tokens that Ollama is asked to make room for. It sets aside memory for all of them.
const OLLAMA_WINDOW: usize = 32_768;
const OLLAMA_WINDOW_WITHOUT_TOOLS: usize = 16_384;

#[derive(Debug, Clone, Copy)]
pub(super) struct Abilities {
    /// The most tokens in a prompt, if that is known.
    pub(super) window: Option<usize>,
    pub(super) suits_tools: bool,
}

impl Abilities {
    pub(super) fn of(server: &Server, listing: Option<Listing>) -> Self {
        match listing {
            _ if server.protocol == AdapterKind::Ollama => Self::from_ollama(server),
            Some(listing) => Self::new(listing.window, None, listing.has_tools),
            None if server.protocol == AdapterKind::OpenAI => Self::from_list_of_models(server),
            None => Self::new(None, None, true),
        }
    }

    fn new(window: Option<usize>, parameters: Option<u64>, has_tools: bool) -> Self {
        let is_small = window.is_some_and(|tokens| tokens < SMALLEST_WINDOW)
            || parameters.is_some_and(|count| count < FEWEST_PARAMETERS);
        Self { window, suits_tools: has_tools && !is_small }
    }

    /// llama.cpp, vLLM and OpenRouter each add keys of their own to OpenAI's list of models.
    fn from_list_of_models(server: &Server) -> Self {
        let list = ask(server, "models", None);
        let model = match list["data"].as_array().map_or(&[][..], Vec::as_slice) {
            // llama.cpp serves its one model under any name.
            [only] => only,
            all => all.iter().find(|model| model["id"] == server.model).unwrap_or(&Value::Null),
        };
        let windows = ["/meta/n_ctx", "/meta/n_ctx_train", "/max_model_len", "/context_length"];
        let window = windows.iter().find_map(|key| model.pointer(key)?.as_u64());
        let has_tools = has_tools(&model["supported_parameters"]);
        Self::new(window.map(|tokens| tokens as usize), model["meta"]["n_params"].as_u64(), has_tools)
    }

    fn from_ollama(server: &Server) -> Self {
        let shown = ask(server, "api/show", Some(json!({ "model": server.model })));
        let info = &shown["model_info"];
        let architecture = info["general.architecture"].as_str().unwrap_or_default();
        let trained = info[format!("{architecture}.context_length")].as_u64().map(|tokens| tokens as usize);
        let model = Self::new(trained, info["general.parameter_count"].as_u64(), has_tools(&shown["capabilities"]));
        let most = if model.suits_tools { OLLAMA_WINDOW } else { OLLAMA_WINDOW_WITHOUT_TOOLS };
        Self { window: Some(trained.unwrap_or(most).min(most)), ..model }
    }
}

/// Whether a list of features has `tools`. A server that has no such list may still have them.
fn has_tools(features: &Value) -> bool {
    features.as_array().is_none_or(|all| all.iter().any(|feature| feature == "tools"))
}

/// The server's answer, or null. If something is wrong with the server, the first chat request will say so.
fn ask(server: &Server, method: &str, body: Option<Value>) -> Value {
    let soon = Cancel::default().after(Duration::from_secs(5));
    block_on(fetch(server, method, body.as_ref()), &soon).and_then(Result::ok).unwrap_or_default()
}
