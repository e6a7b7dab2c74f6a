//! A language model as a worker. A strong one gets tools to look around with; a small one gets a single node.

mod abilities;
mod catalog;
mod conversation;
mod cost_budget;
mod errors;
mod ollama;
mod prompt;
mod prose;
mod server;
mod tools;
mod wire;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::chat::{ReasoningEffort, Tool};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::Digest;
use switchback_secrets::mask;

use self::abilities::Abilities;
pub use self::catalog::Listing;
use self::conversation::Conversation;
use self::cost_budget::Tokens;
pub use self::cost_budget::{CostBudget, Price};
use self::errors::{ErrorKind, ServerError};
use self::prompt::Prompt;
use self::prose::{code_in, tests_in};
use self::server::Server;
use self::tools::tools;
use self::wire::NoResponse;
use crate::error::Result;
use crate::lookup::Explorer;
use crate::reply::{defines, interpret};
use crate::{CallOptions, Reply, Request, TaskRequest, Worker, WorkerAnswer, WorkerError};

/// A fault that may be about one request ends the run when it has happened this often in a row.
const MOST_FAULTS: u32 = 3;

/// A language model behind a chat API.
pub struct ModelWorker {
    name: String,
    server: Server,
    listing: Option<Listing>,
    abilities: OnceLock<Abilities>,
    timeout: Duration,
    /// Whether to send a temperature and a seed. Hosted reasoning models refuse them, and vary enough without.
    takes_sampling: AtomicBool,
    has_refused_tools: AtomicBool,
    faults_in_a_row: AtomicU32,
    /// Whether to offer tools. `None` goes by the model.
    pub tools: Option<bool>,
    effort: Option<ReasoningEffort>,
    pub price: Option<Price>,
    /// The run's cost limit. It has no effect without a `price`.
    pub cost_budget: Option<Arc<CostBudget>>,
}

impl ModelWorker {
    /// `name` is `PROVIDER/MODEL`. Keys come from the environment.
    pub fn new(name: &str, base_url: Option<&str>, timeout: Duration) -> Result<Self> {
        let server = Server::new(name, base_url)?;
        let listing = Listing::of(&server.model);
        Ok(Self {
            name: name.to_owned(),
            takes_sampling: (server.is_custom && listing.is_none()).into(),
            server,
            listing,
            abilities: OnceLock::new(),
            timeout,
            has_refused_tools: false.into(),
            faults_in_a_row: 0.into(),
            tools: None,
            effort: None,
            price: listing.map(|listing| listing.price),
            cost_budget: None,
        })
    }

    /// Sets how hard the model reasons, by the providers' own word for that.
    pub fn set_effort(&mut self, level: &str) -> Result<()> {
        let effort = ReasoningEffort::from_keyword(&level.trim().to_lowercase());
        self.effort = Some(effort.ok_or_else(|| WorkerError::UnknownEffort(level.into()))?);
        Ok(())
    }

    /// Computes one embedding vector for each text.
    pub fn embed(&self, texts: &[String], cancel: &Cancel) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        for texts in texts.chunks(32) {
            let texts: Vec<_> = texts.iter().map(|original| mask(original)).collect();
            match self.persist(&async || self.embed_batch(texts.clone()).await, &CallOptions::single(cancel)) {
                Ok(more) => vectors.extend(more),
                Err(NoResponse::Error(error)) => _ = self.explain(&error).into_text()?,
                Err(NoResponse::TooSlow(problem) | NoResponse::StillBusy(problem)) => {
                    return Err(WorkerError::NoAnswer(problem));
                }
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

    pub fn is_on_this_machine(&self) -> bool {
        self.server.is_on_this_machine()
    }

    fn abilities(&self) -> Abilities {
        *self.abilities.get_or_init(|| Abilities::of(&self.server, self.listing))
    }

    fn uses_tools(&self) -> bool {
        self.tools.unwrap_or_else(|| self.abilities().suits_tools && !self.has_refused_tools.load(Ordering::Relaxed))
    }

    /// Whether `error` may say that the server has no tools. llama.cpp says so with the status 500.
    fn may_be_about_tools(&self, error: &ServerError) -> bool {
        let could_be = matches!(error.kind, ErrorKind::Refused | ErrorKind::Broken | ErrorKind::NoSuchModel);
        could_be && self.tools.is_none() && self.uses_tools() && error.detail.to_lowercase().contains("tool")
    }

    fn give_up_tools(&self, why: &str, call: &CallOptions<'_>) {
        if !self.has_refused_tools.swap(true, Ordering::Relaxed) {
            (call.say)(format!("{why}, so it is asked about one node at a time"));
        }
    }

    fn needs_cache_markers(&self) -> bool {
        self.server.protocol == AdapterKind::Anthropic
    }

    fn cost(&self, tokens: Tokens) -> Option<f64> {
        self.price.map(|price| price.of(tokens)).or(self.is_on_this_machine().then_some(0.0))
    }

    /// The reply for a fault that the next request may not have.
    fn fault(&self, problem: Problem) -> Reply {
        let count = 1 + self.faults_in_a_row.fetch_add(1, Ordering::Relaxed);
        if count < MOST_FAULTS { Reply::Fault(problem) } else { Reply::Fatal(problem) }
    }

    /// Asks without tools. `least` is the expected size of the answer, in bytes.
    fn ask_once(
        &self,
        prompt: &Prompt,
        least: usize,
        from_text: &dyn Fn(&str) -> Reply,
        call: &CallOptions<'_>,
    ) -> WorkerAnswer {
        let mut conversation = Conversation::new(self, prompt, None, least, call);
        let reply = conversation.next_turn().map_or_else(|reply| reply, |turn| from_text(&turn.text));
        conversation.end(reply)
    }

    /// Asks with tools. `None` if the server turns out to take none.
    fn ask_with_tools(
        &self,
        (prompt, can_move): (&Prompt, bool),
        explorer: &dyn Explorer,
        from_text: &dyn Fn(&str) -> Option<Reply>,
        call: &CallOptions<'_>,
    ) -> Option<WorkerAnswer> {
        let mut conversation = Conversation::new(self, prompt, Some(tools(can_move)), 0, call);
        let reply = self.investigate(&mut conversation, explorer, from_text, call);
        Some(conversation.end(reply)).filter(|answer| answer.tokens > 0 || self.uses_tools())
    }

    /// The explorer with which the model may look around for this request.
    fn explorer_for<'a>(&self, request: &Request<'a>) -> Option<&'a dyn Explorer> {
        request.explorer.filter(|_| !request.diagnose && self.uses_tools())
    }

    fn reply_in(&self, request: &Request<'_>, text: &str) -> Reply {
        let text = if request.diagnose { text.into() } else { code_in(text, request.node.name()) };
        match interpret(request, &self.name, &text) {
            // A model may answer differently next time, unlike a program, so this is a fault and not an empty reply.
            Reply::Proposals(none) if none.is_empty() => Reply::Fault(
                Problem::new(format!("{} sent the code back unchanged", self.name))
                    .hint("describe the bug, or try a stronger model"),
            ),
            reply => reply,
        }
    }
}

impl Worker for ModelWorker {
    fn name(&self) -> &str {
        &self.name
    }

    fn window(&self) -> Option<usize> {
        self.abilities().window
    }

    fn identity(&self) -> (Digest, Vec<PathBuf>) {
        let settings = format!("{:?} {:?}", self.tools, self.effort);
        (Digest::of([&self.name, self.server.url.as_str(), &settings]), Vec::new())
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let from_text = |text: &str| self.reply_in(request, text);
        // A model that has tools may still answer with the node's new source. It may also quote code as it explains.
        let is_answer =
            |text: &str| defines(text, request.node.name()) || !request.node.defines() && text.contains("```");
        let investigated = self.explorer_for(request).and_then(|explorer| {
            let prompt = Prompt::about_node(request, true);
            self.ask_with_tools((&prompt, true), explorer, &|text| is_answer(text).then(|| from_text(text)), call)
        });
        investigated.unwrap_or_else(|| {
            self.ask_once(&Prompt::about_node(request, false), request.node.range.len(), &from_text, call)
        })
    }

    fn preview(&self, request: &Request<'_>) -> String {
        let has_tools = self.explorer_for(request).is_some();
        Prompt::about_node(request, has_tools).text() + &tools_preview(has_tools, true)
    }

    fn preview_task(&self, request: &TaskRequest<'_>) -> String {
        let has_tools = request.explorer.is_some() && self.uses_tools();
        Prompt::about_task(request, has_tools).text() + &tools_preview(has_tools, false)
    }

    fn consult(&self, request: &TaskRequest<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let from_text =
            |text: &str| Reply::Text(if request.task == "reproduce" { tests_in(text) } else { text.into() });
        let investigated = request.explorer.filter(|_| self.uses_tools()).and_then(|explorer| {
            let prompt = Prompt::about_task(request, true);
            let has_code = |text: &str| text.contains("```") || text.contains("assert");
            self.ask_with_tools((&prompt, false), explorer, &|text| has_code(text).then(|| from_text(text)), call)
        });
        investigated.unwrap_or_else(|| self.ask_once(&Prompt::about_task(request, false), 0, &from_text, call))
    }
}

/// The tools' definitions, a line each.
fn tools_preview(has_tools: bool, can_move: bool) -> String {
    let line = |tool: Tool| {
        let schema = tool.schema.unwrap_or_default();
        format!("tool {}: {} {schema}\n", tool.name.as_str(), tool.description.unwrap_or_default())
    };
    if has_tools {
        tools(can_move).into_iter().map(line).fold("\n".into(), |all, line| all + &line)
    } else {
        String::new()
    }
}
