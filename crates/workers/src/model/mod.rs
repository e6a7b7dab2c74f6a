mod cost_budget;
mod prose;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatResponse};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ModelSpec, ServiceTarget};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::Digest;
use switchback_languages::Source;
use switchback_secrets::mask;
use url::{Host, Url};

pub use self::cost_budget::{CostBudget, Price};
use self::prose::{answer_in, code_in, tests_in};
use crate::error::Result;
use crate::reply::interpret;
use crate::{CallOptions, Reply, Request, TaskRequest, Worker, WorkerAnswer, WorkerError};

/// A service that hosts models.
struct Provider {
    name: &'static str,
    adapter: AdapterKind,
    default_url: &'static str,
    /// The environment variable that holds the API key.
    key_variable: Option<&'static str>,
}

const PROVIDERS: &[Provider] = &[
    Provider {
        name: "openai",
        adapter: AdapterKind::OpenAI,
        default_url: "https://api.openai.com/v1/",
        key_variable: Some("OPENAI_API_KEY"),
    },
    Provider {
        name: "anthropic",
        adapter: AdapterKind::Anthropic,
        default_url: "https://api.anthropic.com/v1/",
        key_variable: Some("ANTHROPIC_API_KEY"),
    },
    Provider {
        name: "gemini",
        adapter: AdapterKind::Gemini,
        default_url: "https://generativelanguage.googleapis.com/v1beta/",
        key_variable: Some("GEMINI_API_KEY"),
    },
    Provider {
        name: "ollama",
        adapter: AdapterKind::Ollama,
        default_url: "http://localhost:11434/",
        key_variable: None,
    },
];
const SYSTEM: &str = "You fix bugs. You are given one piece of code and a test failure that it may cause. Reply with the \
corrected version of that piece only, complete, in one fenced code block. New imports and helpers may come before it. \
Do not change tests, and do not special-case their inputs.";
const BUILDER: &str = "You write code. You are given a task, its tests, and one piece of the project. Reply with the new \
version of that piece only, complete, in one fenced code block. Do not write tests, and do not special-case their inputs.";

/// A language model behind a chat API.
pub struct ModelWorker {
    name: String,
    target: ServiceTarget,
    key: Option<String>,
    key_variable: Option<&'static str>,
    /// Whether the server is self-hosted, rather than the provider's own service.
    self_hosted: bool,
    timeout: Duration,
    pub price: Option<Price>,
    /// The run's cost limit. It has no effect without a `price`.
    pub cost_budget: Option<Arc<CostBudget>>,
}

impl ModelWorker {
    /// `name` is `PROVIDER/MODEL`. Keys come from the environment.
    pub fn new(name: &str, base_url: Option<&str>, timeout: Duration) -> Result<Self> {
        let known = name.split_once('/').filter(|(_, model)| !model.is_empty());
        let known = known.and_then(|(provider, model)| {
            Some((PROVIDERS.iter().find(|known| known.name.eq_ignore_ascii_case(provider))?, model))
        });
        let Some((&Provider { adapter, default_url, key_variable, .. }, model)) = known else {
            return Err(WorkerError::UnknownProvider(name.into()));
        };
        let url = base_url.unwrap_or(default_url).trim().trim_end_matches('/');
        let Some((_, place)) =
            url.split_once("://").filter(|(scheme, place)| matches!(*scheme, "http" | "https") && !place.is_empty())
        else {
            return Err(WorkerError::BadAddress(url.into()));
        };
        // A bare host means the path at which the provider itself serves the API.
        let path = if place.contains('/') { "" } else { default_url.splitn(4, '/').nth(3).unwrap_or_default() };
        let key = key_variable
            .and_then(|variable| std::env::var(variable).ok())
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        if let (Some(variable), None, None) = (key_variable, &key, base_url) {
            return Err(WorkerError::NoKey { model: name.into(), variable: variable.to_string() });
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
            price: Price::listed(model),
            cost_budget: None,
        })
    }

    /// Computes one embedding vector for each text.
    pub fn embed(&self, texts: &[String], cancel: &Cancel) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        for texts in texts.chunks(32) {
            let texts: Vec<_> = texts.iter().map(|original| mask(original)).collect();
            let ask = async |client: &Client| client.embed_batch(self.spec(), texts.clone(), None).await;
            match self.persist(&ask, &CallOptions::single(cancel)) {
                Ok(response) => {
                    vectors.extend(response.ok_or_else(|| WorkerError::NoAnswer(self.too_slow(cancel)))?.into_vectors())
                }
                Err(reply) => _ = reply.into_text()?,
            }
        }
        if vectors.len() != texts.len() {
            return Err(WorkerError::WrongEmbeddings {
                model: self.name.clone(),
                got: vectors.len(),
                asked: texts.len(),
            });
        }
        Ok(vectors)
    }

    fn spec(&self) -> ModelSpec {
        ModelSpec::Target(self.target.clone())
    }

    /// Sends one prompt, and returns the model's answer as text. `shared` is the part of the prompt that other calls
    /// have too. `least` is the expected size of the answer in bytes, for the cost limit.
    fn converse(&self, [system, shared, own]: [&str; 3], least: usize, call: &CallOptions<'_>) -> WorkerAnswer {
        let shared = mask(shared);
        let own = mask(own);
        let sent = [system, &shared, &own]
            .iter()
            .flat_map(|part| part.bytes())
            .filter(|byte| !byte.is_ascii_whitespace())
            .count();
        let mut messages = vec![ChatMessage::system(system)];
        // Anthropic caches a prompt only up to a marker, and charges for that, so mark only repeated requests.
        if self.target.model.adapter_kind == AdapterKind::Anthropic && call.sample > 0 {
            messages.extend([ChatMessage::user(shared).with_options(CacheControl::Ephemeral), ChatMessage::user(own)]);
        } else {
            messages.push(ChatMessage::user(shared + &own));
        }
        let mut options = ChatOptions::default();
        // Hosted reasoning models refuse a temperature and a seed, and vary enough without them.
        if self.self_hosted {
            options =
                options.with_temperature(if call.sample == 0 { 0.2 } else { 0.8 }).with_seed(call.seed % (1 << 31));
        }
        let limit = self.cost_budget.as_ref().zip(self.price);
        let reservation = limit
            .map(|(cost_budget, price)| cost_budget.reserve(price, sent as f64, (least / 2 + 256) as u32, call.cancel));
        let reservation = match reservation {
            Some(None) => return Reply::Unaffordable.into(),
            reservation => reservation.flatten(),
        };
        options.max_tokens = reservation.as_ref().map(|reserved| reserved.max_tokens);
        let chat = ChatRequest::new(messages);
        let ask = async |client: &Client| client.exec_chat(self.spec(), chat.clone(), Some(&options)).await;
        let answer = match self.persist(&ask, call) {
            Ok(Some(response)) => self.read(&response, sent, call),
            // The server may have finished the request and charged for it, so count a cost.
            Ok(None) => WorkerAnswer {
                reply: Reply::Fault(self.too_slow(call.cancel)),
                tokens: 0,
                cost: reservation.as_ref().map(|reserved| reserved.amount).or(self.cost(sent as f64 / 3.0, 0.0)),
            },
            Err(reply) => reply.into(),
        };
        if let Some(reserved) = reservation {
            reserved.settle(answer.cost.unwrap_or_default());
        }
        answer
    }

    /// Extracts the answer, the token count and the cost from a response. `sent` is the prompt's size without white
    /// space.
    fn read(&self, response: &ChatResponse, sent: usize, call: &CallOptions<'_>) -> WorkerAnswer {
        let name = &self.name;
        let usage = &response.usage;
        let text = response.texts().join("\n");
        let count = |said: Option<i32>, bytes: usize| {
            said.filter(|tokens| *tokens > 0).map_or(bytes.div_ceil(3), |said| said as usize)
        };
        let input = count(usage.prompt_tokens, sent);
        let output = count(usage.completion_tokens, text.len());
        if input * 7 < sent {
            (call.say)(format!(
                "{name} counted far fewer prompt tokens than were sent, so the server may have truncated the prompt: give it a \
                 larger context (for Ollama, OLLAMA_CONTEXT_LENGTH), or lower `tokens` under `[context]`"
            ));
        }
        let fault =
            |what: &str, hint: &str| Reply::Fault(Problem::new(format!("the reply of {name} {what}")).hint(hint));
        let reply = match answer_in(&text) {
            // Truncated code could still parse, and would then delete the rest of the node.
            _ if response.stop_reason.as_ref().is_some_and(|stop_reason| stop_reason.is_max_tokens()) => fault(
                "was cut at its length limit",
                "give the server a larger context, or raise --max-cost if it is set",
            ),
            answer if answer.trim().is_empty() => {
                fault("was empty", "a model that reasons may need a larger limit on its output")
            }
            answer => Reply::Text(answer.into()),
        };
        // Writing to Anthropic's cache costs a quarter more. Savings from reading a cache are not subtracted.
        let written =
            usage.prompt_tokens_details.as_ref().and_then(|details| details.cache_creation_tokens).unwrap_or(0).max(0);
        WorkerAnswer {
            reply,
            tokens: (input + output) as u64,
            cost: self.cost(input as f64 + f64::from(written) / 4.0, output as f64),
        }
    }

    fn cost(&self, input: f64, output: f64) -> Option<f64> {
        self.price.map(|price| price.of(input, output)).or(self.is_on_this_machine().then_some(0.0))
    }

    pub fn is_on_this_machine(&self) -> bool {
        Url::parse(self.target.endpoint.base_url()).is_ok_and(|url| match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        })
    }
}

impl Worker for ModelWorker {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self) -> (Digest, Vec<PathBuf>) {
        (Digest::of([&self.name, self.target.endpoint.base_url()]), Vec::new())
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let [system, shared, own] = prompt(request);
        let answer = self.converse([&system, &shared, &own], request.node.range.len(), call);
        let Reply::Text(text) = &answer.reply else { return answer };
        let text = if request.diagnose { text.clone() } else { code_in(text, request.node.name()) };
        let reply = match interpret(request, &self.name, &text) {
            // A model may answer differently next time, unlike a program, so this is a fault and not an empty reply.
            Reply::Proposals(none) if none.is_empty() => Reply::Fault(
                Problem::new(format!("{} sent the code back unchanged", self.name))
                    .hint("describe the bug, or try a stronger model"),
            ),
            reply => reply,
        };
        WorkerAnswer { reply, ..answer }
    }

    fn preview(&self, request: &Request<'_>) -> String {
        whole(prompt(request))
    }

    fn preview_task(&self, task_request: &TaskRequest<'_>) -> String {
        whole(task_prompt(task_request))
    }

    fn consult(&self, task_request: &TaskRequest<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let [system, shared, own] = task_prompt(task_request);
        let answer = self.converse([&system, &shared, &own], 0, call);
        match &answer.reply {
            Reply::Text(text) if task_request.task == "reproduce" => {
                WorkerAnswer { reply: Reply::Text(tests_in(text)), ..answer }
            }
            _ => answer,
        }
    }
}

fn whole([system, shared, own]: [String; 3]) -> String {
    format!("{system}\n\n{}\n", mask(&(shared + &own)))
}

fn task_prompt(task_request: &TaskRequest<'_>) -> [String; 3] {
    let (system, what) = match task_request.task {
        "plan" => ("You plan software work in small steps.", "The project"),
        "review" => ("You check other people's code.", "The patch"),
        _ => ("You check other people's code.", "The code"),
    };
    let shared = format!("The task:\n{}\n\n{what}:\n```\n{}```\n\n", task_request.intent, task_request.source);
    [system.into(), shared, task_request.context.into()]
}

/// Builds the prompt in three parts: the system message, the part that every sample for this node shares, and the rest.
/// What changes least comes first, so that a server can cache it.
fn prompt(request: &Request<'_>) -> [String; 3] {
    let language = request.source.dialect.name;
    let symbol = &request.node.symbol;
    let path = &request.source.path;
    let described = request.description().map(|description| description + "\n\n").unwrap_or_default();
    let (subject, wanted) = if symbol == Source::FILE && request.is_building {
        (format!("The file {path} as it is now"), format!("the whole new content of {path}"))
    } else {
        (format!("The code to fix, `{symbol}` in {path}"), format!("the corrected `{symbol}`"))
    };
    let shared = format!(
        "{described}The failure:\n{}\n\nContext:\n{}\n{subject}:\n```{language}\n{}```\n\n",
        request.failure,
        request.context,
        request.code(),
    );
    let own = if request.diagnose {
        format!("Do not write code yet. {}", request.intent)
    } else {
        format!("{}\nReply with {wanted} only.", request.planned_intent())
    };
    [if request.is_building { BUILDER } else { SYSTEM }.into(), shared, own]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_host_is_free() {
        let is_free = |host: &str| {
            let model = ModelWorker::new("openai/unlisted", Some(&format!("http://{host}/v1")), Duration::ZERO);
            model.unwrap().cost(1.0, 1.0) == Some(0.0)
        };
        assert!(["localhost:8080", "LOCALHOST", "127.0.0.2", "[::1]:1"].into_iter().all(is_free));
        assert!(!["localhost.example", "127.example", "a.example//localhost"].into_iter().any(is_free));
    }
}
