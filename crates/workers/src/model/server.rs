//! Where a model is served: its provider, the address, the protocol and the key.

use genai::adapter::AdapterKind;
use url::{Host, Url};

use super::Listing;
use crate::WorkerError;
use crate::error::Result;

/// A service that hosts models.
struct Provider {
    name: &'static str,
    protocol: AdapterKind,
    /// The service's origin. `None` if each customer has one of their own, which `AZURE_ENDPOINT` holds.
    origin: Option<&'static str>,
    /// The path at which it serves its API.
    path: &'static str,
    /// The environment variable that holds the API key.
    key_variable: Option<&'static str>,
    /// The header that carries the key, and what comes before the key in it.
    key_header: [&'static str; 2],
}

const AZURE_ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";
const OPENAI_HOST: &str = "api.openai.com";
const OPENAI: Provider = Provider {
    name: "openai",
    protocol: AdapterKind::OpenAI,
    origin: Some("https://api.openai.com"),
    path: "/v1/",
    key_variable: Some("OPENAI_API_KEY"),
    key_header: ["authorization", "Bearer "],
};
const PROVIDERS: &[Provider] = &[
    OPENAI,
    Provider { name: "openai-responses", protocol: AdapterKind::OpenAIResp, ..OPENAI },
    Provider {
        name: "anthropic",
        protocol: AdapterKind::Anthropic,
        origin: Some("https://api.anthropic.com"),
        path: "/v1/",
        key_variable: Some("ANTHROPIC_API_KEY"),
        key_header: ["x-api-key", ""],
    },
    Provider {
        name: "gemini",
        protocol: AdapterKind::Gemini,
        origin: Some("https://generativelanguage.googleapis.com"),
        path: "/v1beta/",
        key_variable: Some("GEMINI_API_KEY"),
        key_header: ["x-goog-api-key", ""],
    },
    Provider {
        name: "openrouter",
        origin: Some("https://openrouter.ai"),
        path: "/api/v1/",
        key_variable: Some("OPENROUTER_API_KEY"),
        ..OPENAI
    },
    Provider {
        name: "azure",
        origin: None,
        path: "/openai/v1/",
        key_variable: Some("AZURE_OPENAI_API_KEY"),
        key_header: ["api-key", ""],
        ..OPENAI
    },
    Provider {
        name: "ollama",
        protocol: AdapterKind::Ollama,
        origin: Some("http://localhost:11434"),
        path: "/",
        key_variable: None,
        ..OPENAI
    },
];

pub(super) struct Server {
    /// The model's name, as it was typed.
    pub(super) model: String,
    pub(super) protocol: AdapterKind,
    /// The API's address. Its path ends with a slash, and it may have a query.
    pub(super) url: Url,
    pub(super) key: Option<String>,
    pub(super) key_variable: Option<&'static str>,
    key_header: [&'static str; 2],
    /// Whether the user has chosen the server, which may then be anything from a gateway to llama.cpp.
    pub(super) is_custom: bool,
}

impl Server {
    /// `name` is `PROVIDER/MODEL`. The key comes from the environment.
    pub(super) fn new(name: &str, base_url: Option<&str>) -> Result<Self> {
        let known = name.split_once('/').filter(|(_, model)| !model.is_empty()).and_then(|(provider, model)| {
            Some((PROVIDERS.iter().find(|known| known.name.eq_ignore_ascii_case(provider))?, model))
        });
        let (provider, model) = known.ok_or_else(|| WorkerError::UnknownProvider(name.into()))?;
        let address = base_url.or(provider.origin).map(String::from).or_else(|| variable(AZURE_ENDPOINT));
        let address = address.ok_or_else(|| WorkerError::NoAddress { model: name.into(), variable: AZURE_ENDPOINT })?;
        let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| WorkerError::BadAddress(address.trim().into()))?;
        // A bare host means the path at which the provider itself serves the API.
        let path = url.path().trim_end_matches('/');
        url.set_path(&if path.is_empty() { provider.path.into() } else { format!("{path}/") });

        let key = provider.key_variable.and_then(variable);
        if let (Some(variable), None, None) = (provider.key_variable, &key, base_url) {
            return Err(WorkerError::NoKey { model: name.into(), variable: variable.into() });
        }
        // OpenAI's newer models can use tools while they reason only through the Responses API.
        let is_openai = url.host_str() == Some(OPENAI_HOST);
        let needs_responses = Listing::of(model).is_some_and(|listing| listing.needs_responses_api);
        let protocol = match provider.name {
            "openai" | "azure" if is_openai || needs_responses => AdapterKind::OpenAIResp,
            _ => provider.protocol,
        };
        Ok(Self {
            model: model.into(),
            protocol,
            url,
            key,
            key_variable: provider.key_variable,
            key_header: provider.key_header,
            is_custom: base_url.is_some() && !is_openai || provider.key_variable.is_none(),
        })
    }

    /// The address of one of the API's methods.
    pub(super) fn method(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{name}", self.url.path()));
        url
    }

    pub(super) fn chat_method(&self) -> Url {
        self.method(&match self.protocol {
            AdapterKind::OpenAIResp => "responses".into(),
            AdapterKind::Anthropic => "messages".into(),
            AdapterKind::Gemini => format!("models/{}:generateContent", self.model),
            AdapterKind::Ollama => "api/chat".into(),
            _ => "chat/completions".into(),
        })
    }

    pub(super) fn headers(&self) -> Vec<(String, String)> {
        let [name, lead] = self.key_header;
        let mut headers = vec![(name.into(), format!("{lead}{}", self.key.as_deref().unwrap_or("none")))];
        if self.protocol == AdapterKind::Anthropic {
            headers.push(("anthropic-version".into(), "2023-06-01".into()));
        }
        headers
    }

    /// The address to show in a message. A query or a user's name may hold a key, so they are left out.
    pub(super) fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    pub(super) fn is_on_this_machine(&self) -> bool {
        match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_host_is_on_this_machine() {
        let is_here =
            |host: &str| Server::new("openai/m", Some(&format!("http://{host}/v1"))).unwrap().is_on_this_machine();
        assert!(["localhost:8080", "LOCALHOST", "127.0.0.2", "[::1]:1"].into_iter().all(is_here));
        assert!(!["localhost.example", "127.example", "a.example//localhost"].into_iter().any(is_here));
    }

    #[test]
    fn a_method_goes_after_the_path_and_before_the_query() {
        for (name, base, expected) in [
            ("openai/m", "http://h", "http://h/v1/chat/completions"),
            ("openai/m", "https://api.openai.com/v1", "https://api.openai.com/v1/responses"),
            ("openai/gpt-5.5-pro", "http://h/v1/", "http://h/v1/responses"),
            ("openrouter/openai/gpt-5.5-pro", "http://h", "http://h/api/v1/chat/completions"),
            ("azure/d", "http://h/", "http://h/openai/v1/chat/completions"),
            (
                "azure/d",
                "http://h/openai/deployments/d?api-version=1",
                "http://h/openai/deployments/d/chat/completions?api-version=1",
            ),
            ("anthropic/m", "http://h/x?a=b", "http://h/x/messages?a=b"),
            ("gemini/m-high", "http://h", "http://h/v1beta/models/m-high:generateContent"),
        ] {
            assert_eq!(Server::new(name, Some(base)).unwrap().chat_method().as_str(), expected);
        }
    }
}
