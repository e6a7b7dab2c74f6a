use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ChatResponse};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ModelSpec, ServiceTarget};
use switchback_events::secrets::mask;
use switchback_events::{Cancel, Context, Error, Result, text};

use crate::reply::{code_in, interpret};
use crate::{Answer, Errand, Reply, Request, Worker};

/// Each provider's name, protocol, address and key variable.
const PROVIDERS: &[(&str, AdapterKind, &str, Option<&str>)] = &[
    ("openai", AdapterKind::OpenAI, "https://api.openai.com/v1/", Some("OPENAI_API_KEY")),
    ("anthropic", AdapterKind::Anthropic, "https://api.anthropic.com/v1/", Some("ANTHROPIC_API_KEY")),
    ("gemini", AdapterKind::Gemini, "https://generativelanguage.googleapis.com/v1beta/", Some("GEMINI_API_KEY")),
    ("ollama", AdapterKind::Ollama, "http://localhost:11434/", None),
];
const TRIES: u32 = 4;
const SYSTEM: &str = "You fix bugs. You are given one piece of code and a test failure that it may cause. Reply with the \
corrected version of that piece only, complete, in one fenced code block. New imports and helpers may come before it. \
Do not change tests, and do not special-case their inputs.";

/// A language model behind a chat API.
pub struct ModelWorker {
    name: String,
    target: ServiceTarget,
    key: Option<String>,
    key_variable: Option<&'static str>,
    /// It is not the provider's own service.
    self_hosted: bool,
    timeout: Duration,
}

impl ModelWorker {
    /// `name` is `PROVIDER/MODEL`. Keys come from the environment.
    pub fn new(name: &str, base_url: Option<&str>, timeout: Duration) -> Result<Self> {
        let known = name.split_once('/').filter(|(_, model)| !model.is_empty());
        let known = known.and_then(|(provider, model)| {
            Some((PROVIDERS.iter().find(|it| it.0.eq_ignore_ascii_case(provider))?, model))
        });
        let Some((&(_, adapter, default_url, key_variable), model)) = known else {
            return Err(Error::new(format!("`{name}` is not PROVIDER/NAME with a known provider"))
                .hint("the providers are openai, anthropic, gemini and ollama; any OpenAI-compatible server is `--model openai/NAME --base-url URL`"));
        };
        let url = base_url.unwrap_or(default_url).trim().trim_end_matches('/');
        let Some((_, place)) =
            url.split_once("://").filter(|(scheme, place)| matches!(*scheme, "http" | "https") && !place.is_empty())
        else {
            return Err(Error::new(format!("`{url}` is not an HTTP address"))
                .hint("write it as in `--base-url http://127.0.0.1:8080/v1`"));
        };
        // A bare host means the path at which the provider itself serves the API.
        let path = if place.contains('/') { "" } else { default_url.splitn(4, '/').nth(3).unwrap_or_default() };
        let key = key_variable
            .and_then(|variable| std::env::var(variable).ok())
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        if let (Some(variable), None, None) = (key_variable, &key, base_url) {
            return Err(Error::new(format!("{name} needs a key"))
                .hint(format!("set {variable}, or name a local server with --base-url")));
        }
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(format!("{url}/{path}")),
            auth: AuthData::from_single(key.as_deref().unwrap_or("none")),
            model: ModelIden::new(adapter, model),
        };
        Ok(Self {
            name: name.to_owned(),
            target,
            key,
            key_variable,
            self_hosted: base_url.is_some() || key_variable.is_none(),
            timeout,
        })
    }

    /// One vector for each text.
    pub fn embed(&self, texts: &[String], cancel: &Cancel) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        for texts in texts.chunks(32) {
            let texts: Vec<_> = texts.iter().map(|it| mask(it)).collect();
            let ask = async |client: &Client| client.embed_batch(self.spec(), texts.clone(), None).await;
            let response = self.persist(&ask, cancel).map_err(Reply::into_error)?;
            vectors.extend(response.into_vectors());
        }
        let wrong = || Error::new(format!("{} gave {} embeddings for {} texts", self.name, vectors.len(), texts.len()));
        if vectors.len() == texts.len() { Ok(vectors) } else { Err(wrong().hint("name a model that gives embeddings")) }
    }

    fn spec(&self) -> ModelSpec {
        ModelSpec::Target(self.target.clone())
    }

    /// `None` if `cancel` came first.
    fn call<T>(ask: &impl AsyncFn(&Client) -> genai::Result<T>, cancel: &Cancel) -> Result<Option<genai::Result<T>>> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("cannot start the HTTP client")?;
        let client = Client::new().context("cannot start the HTTP client")?;
        let response = runtime.block_on(async {
            let mut call = Box::pin(ask(&client));
            while !cancel.is_cancelled() {
                if let Ok(response) = tokio::time::timeout(Duration::from_millis(25), &mut call).await {
                    return Some(response);
                }
            }
            None
        });
        // A name lookup that hangs must not hold up the end of the run.
        runtime.shutdown_background();
        Ok(response)
    }

    fn converse(
        &self,
        [system, user]: [&str; 2],
        sample: u32,
        seed: u64,
        cancel: &Cancel,
    ) -> Result<ChatResponse, Reply> {
        let chat = ChatRequest::new(vec![ChatMessage::system(system), ChatMessage::user(mask(user))]);
        let mut options = ChatOptions::default();
        // Hosted reasoning models refuse these, and vary enough without them.
        if self.self_hosted {
            options = options.with_temperature(if sample == 0 { 0.2 } else { 0.8 }).with_seed(seed % (1 << 31));
        }
        self.persist(&async |client: &Client| client.exec_chat(self.spec(), chat.clone(), Some(&options)).await, cancel)
    }

    /// Asks again while the trouble may pass.
    fn persist<T>(&self, ask: &impl AsyncFn(&Client) -> genai::Result<T>, cancel: &Cancel) -> Result<T, Reply> {
        let mut tries = 0;
        loop {
            tries += 1;
            let error = match Self::call(ask, &cancel.after(self.timeout)).map_err(Reply::Fatal)? {
                Some(Ok(response)) => return Ok(response),
                Some(Err(error)) => error,
                None => {
                    let option = if cancel.is_cancelled() { "--time" } else { "--worker-timeout" };
                    return Err(Reply::Fault(
                        Error::new(format!("{} gave no answer in time", self.name))
                            .hint(format!("if it is only slow, raise {option}")),
                    ));
                }
            };
            let may_pass = error
                .status()
                .map_or(is_unreachable(&error) && tries == 1, |status| status == 429 || status.is_server_error());
            let asked =
                error.headers().and_then(|headers| headers.get("retry-after")?.to_str().ok()?.parse::<u64>().ok());
            if may_pass && tries < TRIES {
                cancel.sleep(
                    asked.map_or(Duration::from_millis(250 << tries), |seconds| Duration::from_secs(seconds.min(60))),
                );
            }
            if !may_pass || tries == TRIES || cancel.is_cancelled() {
                return Err(self.explain(&error));
            }
        }
    }

    fn explain(&self, error: &genai::Error) -> Reply {
        let url = self.target.endpoint.base_url();
        let detail = match error {
            genai::Error::WebModelCall { webc_error: genai::webc::Error::Reqwest(error), .. } => {
                std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source())
                    .last()
                    .map(ToString::to_string)
                    .unwrap_or_default()
            }
            genai::Error::WebModelCall {
                webc_error: genai::webc::Error::ResponseFailedStatus { status, body, .. },
                ..
            } => format!("{status}: {body}"),
            genai::Error::ChatResponseGeneration { cause, .. } => cause.clone(),
            error => error.to_string(),
        };
        let detail = text::cut(&self.key.as_ref().map_or(detail.clone(), |key| detail.replace(key, "[key]")), 600);
        let problem = |what: String, hint: &str| Error::new(what).cause(&detail).hint(hint);
        let check_key = format!("set {} to a valid key", self.key_variable.unwrap_or("the server's key"));
        match error.status().map(|status| status.as_u16()) {
            // Gemini answers a bad key with 400.
            Some(status) if matches!(status, 401 | 403) || status == 400 && detail.contains("API key") => {
                Reply::Fatal(problem(format!("{url} refused the key"), &check_key))
            }
            Some(404 | 405) => {
                Reply::Fatal(problem(format!("{url} does not serve {}", self.name), "check --model and --base-url"))
            }
            Some(402 | 429 | 500..) => Reply::Fatal(problem(
                format!("{url} keeps failing"),
                "check the server's state and your quota, then try again",
            )),
            None if is_unreachable(error) => Reply::Fatal(problem(
                format!("cannot reach the model server at {url}"),
                "start the server, or correct --base-url",
            )),
            _ => Reply::Fault(problem(format!("the call to {} failed", self.name), "check --model and --base-url")),
        }
    }
}

impl Worker for ModelWorker {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_metered(&self) -> bool {
        true
    }

    fn propose(&self, request: &Request<'_>, cancel: &Cancel) -> Answer {
        let response = match self.converse([SYSTEM, &prompt(request)], request.sample, request.seed, cancel) {
            Ok(response) => response,
            Err(reply) => return reply.into(),
        };
        let usage = &response.usage;
        let tokens =
            [usage.prompt_tokens, usage.completion_tokens].into_iter().flatten().map(|count| count.max(0) as u64).sum();
        let reply = match response.stop_reason.as_ref().is_some_and(|reason| reason.is_max_tokens()) {
            // What was cut off could still parse, and would then delete the rest of the node.
            true => Reply::Fault(
                Error::new(format!("the reply of {} was cut at its length limit", self.name))
                    .hint("give the server a larger context"),
            ),
            false => interpret(request, &self.name, &code_in(&response.texts().join("\n"), request.node.name())),
        };
        let on_this_machine =
            ["//localhost", "//127.", "//[::1]"].iter().any(|host| self.target.endpoint.base_url().contains(host));
        Answer { reply, tokens, cost: on_this_machine.then_some(0.0) }
    }

    fn preview(&self, request: &Request<'_>) -> String {
        format!("{SYSTEM}\n\n{}\n", mask(&prompt(request)))
    }

    fn consult(&self, errand: &Errand<'_>, cancel: &Cancel) -> Result<String> {
        let what = if errand.task == "review" { "The patch" } else { "The code" };
        let prompt =
            format!("The task:\n{}\n\n{what}:\n```\n{}```\n\n{}", errand.intent, errand.source, errand.context);
        let response =
            self.converse(["You check other people's code.", &prompt], 0, 0, cancel).map_err(Reply::into_error)?;
        let text = response.texts().join("\n");
        Ok(if errand.task != "reproduce" {
            text.rsplit("</think>").next().unwrap_or_default().into()
        } else {
            code_in(&text, "test")
        })
    }
}

fn is_unreachable(error: &genai::Error) -> bool {
    matches!(error, genai::Error::WebModelCall { webc_error: genai::webc::Error::Reqwest(_), .. })
}

/// What is the same for every sample comes first, so that a server can reuse its work on it.
fn prompt(request: &Request<'_>) -> String {
    let (language, symbol, path) = (request.source.language.name, &request.node.symbol, &request.source.path);
    format!(
        "Context:\n{}\nThe failure:\n{}\n\nThe code to fix, `{symbol}` in {path}:\n```{language}\n{}```\n\n{}\nReply with the corrected `{symbol}` only.",
        request.context,
        request.failure,
        request.code(),
        request.intent,
    )
}
