//! The messages of one call to a model, and what they have cost. A call without tools has a single turn.

use std::sync::atomic::Ordering;

use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatResponse, StopReason, Tool, ToolCall, ToolResponse,
};
use switchback_error::Problem;
use switchback_events::Digest;
use switchback_secrets::mask;

use super::ModelWorker;
use super::cost_budget::Tokens;
use super::errors::{ErrorKind, ServerError};
use super::prompt::Prompt;
use super::prose::answer_in;
use super::wire::NoResponse;
use crate::{CallOptions, Reply, WorkerAnswer};

/// The most tokens that a reply is taken to have, if the model is not listed.
const LONGEST_REPLY: u32 = 128_000;

pub(super) struct Conversation<'a> {
    worker: &'a ModelWorker,
    call: &'a CallOptions<'a>,
    request: ChatRequest,
    /// The same for all calls whose prompts start alike.
    cache_key: String,
    /// The expected size of the last reply, in tokens. No request is sent if the money would not buy that much.
    least_reply: u32,
    /// The tokens that the server has counted in the messages up to its last reply.
    counted: usize,
    /// The size of the messages after that, in bytes other than white space.
    uncounted: usize,
    pub(super) tokens: u64,
    cost: Option<f64>,
}

/// What the model says in one turn.
pub(super) struct Turn {
    pub(super) text: String,
    pub(super) tool_calls: Vec<ToolCall>,
}

impl<'a> Conversation<'a> {
    /// `least` is the expected size of the answer, in bytes.
    pub(super) fn new(
        worker: &'a ModelWorker,
        prompt: &Prompt,
        tools: Option<Vec<Tool>>,
        least: usize,
        call: &'a CallOptions<'a>,
    ) -> Self {
        let shared = mask(&prompt.shared);
        let own = mask(&prompt.own);
        let uncounted = size(&prompt.system) + size(&shared) + size(&own);
        let uncounted = uncounted + tools.iter().flatten().map(Tool::size).sum::<usize>();
        let cache_key = format!("{:.16}", Digest::of([&shared]).to_string());
        let mut messages = vec![ChatMessage::system(&*prompt.system)];
        // Anthropic caches a prompt only up to a marker, and charges for that, so mark only what will be sent again.
        if worker.needs_cache_markers() && (call.sample > 0 || tools.is_some()) {
            messages.extend([ChatMessage::user(shared).with_options(CacheControl::Ephemeral), ChatMessage::user(own)]);
        } else {
            messages.push(ChatMessage::user(shared + &own));
        }
        let mut request = ChatRequest::new(messages);
        request.tools = tools;
        let least_reply = (least / 2 + 256) as u32;
        Self { worker, call, request, cache_key, least_reply, counted: 0, uncounted, tokens: 0, cost: Some(0.0) }
    }

    /// About how many tokens the next request has.
    pub(super) fn length(&self) -> usize {
        self.counted + self.uncounted / 3
    }

    pub(super) fn add_result(&mut self, call: &ToolCall, result: &str) {
        let result = mask(result);
        self.uncounted += size(&result);
        self.request.messages.push(ToolResponse::from_tool_call(call, result).into());
    }

    pub(super) fn add_reminder(&mut self, text: &str) {
        self.uncounted += size(text);
        self.request.messages.push(ChatMessage::user(mask(text)));
    }

    /// Ends the call with `reply`.
    pub(super) fn end(self, reply: Reply) -> WorkerAnswer {
        WorkerAnswer { reply, tokens: self.tokens, cost: self.cost }
    }

    /// Sends the messages, and adds the model's. The error is the reply with which the call has to end.
    pub(super) fn next_turn(&mut self) -> Result<Turn, Reply> {
        let Self { worker, call, .. } = *self;
        // No token is shorter than a byte.
        let input = self.counted + self.uncounted;
        let dearest = Tokens { input, cache_write: if self.is_cached() { input } else { 0 }, ..Tokens::default() };
        let longest = worker.listing.and_then(|listing| listing.longest_reply).unwrap_or(LONGEST_REPLY);
        let reservation = match worker.cost_budget.as_ref().zip(worker.price) {
            Some((budget, price)) => Some(
                budget.reserve(price, dearest, [self.least_reply, longest], call.cancel).ok_or(Reply::Unaffordable)?,
            ),
            None => None,
        };
        let limit = reservation.as_ref().map(|reserved| reserved.max_tokens).filter(|limit| *limit < longest);
        let (turn, cost) = match self.send(limit) {
            Ok(response) => {
                let cost = self.count(&response);
                (self.read(response, limit), cost)
            }
            // The server may have finished the request and charged for it.
            Err(NoResponse::TooSlow(problem)) => {
                let guess = worker.cost(Tokens { input: self.length(), ..Tokens::default() });
                (Err(Reply::Fault(problem)), reservation.as_ref().map(|reserved| reserved.amount).or(guess))
            }
            Err(NoResponse::StillBusy(problem)) => (Err(Reply::Fault(problem)), Some(0.0)),
            Err(NoResponse::Error(error)) => (Err(worker.explain(&error)), Some(0.0)),
        };
        if let Some(reserved) = reservation {
            reserved.settle(cost.unwrap_or_default());
        }
        self.cost = self.cost.zip(cost).map(|(so_far, more)| so_far + more);
        turn
    }

    fn is_cached(&self) -> bool {
        self.request.tools.is_some() || self.call.sample > 0
    }

    /// Sends the request. If the server refuses a setting that is not needed, sends it again without.
    fn send(&self, limit: Option<u32>) -> Result<ChatResponse, NoResponse> {
        let Self { worker, call, .. } = *self;
        let mut request = self.request.clone();
        if let Some(last) = request.messages.last_mut().filter(|_| worker.needs_cache_markers() && self.counted > 0) {
            last.options = Some(CacheControl::Ephemeral.into());
        }
        let options = self.options(limit);
        let response = worker.persist(&async || worker.chat(&request, &options).await, call);
        let Err(NoResponse::Error(error)) = &response else { return response };
        let is_about = |setting: &str| error.kind == ErrorKind::Refused && error.detail.contains(setting);
        if options.temperature.is_some() && (is_about("temperature") || is_about("seed")) {
            worker.takes_sampling.store(false, Ordering::Relaxed);
            return self.send(limit);
        } else if self.counted == 0 && request.tools.is_some() && worker.may_be_about_tools(error) {
            worker.give_up_tools(&format!("{} takes no tools", worker.name), call);
        }
        response
    }

    fn options(&self, limit: Option<u32>) -> ChatOptions {
        let Self { worker, call, .. } = *self;
        let mut options = ChatOptions { max_tokens: limit, ..ChatOptions::default() };
        options.reasoning_effort = worker.effort.clone();
        if worker.takes_sampling.load(Ordering::Relaxed) {
            options.temperature = Some(if call.sample == 0 { 0.2 } else { 0.8 });
            options.seed = (worker.server.protocol != AdapterKind::OpenAIResp).then_some(call.seed % (1 << 31));
        }
        // With a key, OpenAI caches the start of each request by itself.
        let is_openai = matches!(worker.server.protocol, AdapterKind::OpenAI | AdapterKind::OpenAIResp);
        if is_openai && worker.listing.is_some() && self.is_cached() {
            options.prompt_cache_key = Some(self.cache_key.clone());
        }
        options
    }

    /// Adds up a response's tokens, and returns what they cost.
    fn count(&mut self, response: &ChatResponse) -> Option<f64> {
        let usage = &response.usage;
        let said = |count: Option<i32>| count.and_then(|count| usize::try_from(count).ok()).filter(|count| *count > 0);
        let details = usage.prompt_tokens_details.as_ref();
        let tokens = Tokens {
            input: said(usage.prompt_tokens).unwrap_or(self.length()),
            output: said(usage.completion_tokens).unwrap_or(response.content.size().div_ceil(3)),
            cache_read: said(details.and_then(|details| details.cached_tokens)).unwrap_or(0),
            cache_write: said(details.and_then(|details| details.cache_creation_tokens)).unwrap_or(0),
        };
        let window = self.worker.abilities().window;
        if tokens.input * 7 < self.uncounted || window.is_some_and(|window| self.length() > window) {
            (self.call.say)(format!(
                "{} has room for fewer tokens than were sent, so the server may have truncated the prompt: give it a \
                 larger context, or lower `tokens` under `[context]`",
                self.worker.name
            ));
        }
        self.counted = tokens.input + tokens.output;
        self.uncounted = 0;
        self.tokens += self.counted as u64;
        // OpenRouter says what it has charged.
        let charged = response.captured_raw_body.as_ref().and_then(|body| body["usage"]["cost"].as_f64());
        charged.filter(|dollars| *dollars > 0.0).or(self.worker.cost(tokens))
    }

    /// `limit` is the length to which the cost limit has held the reply.
    fn read(&mut self, response: ChatResponse, limit: Option<u32>) -> Result<Turn, Reply> {
        let worker = self.worker;
        let problem = |what: &str, hint: &str| Problem::new(format!("the reply of {} {what}", worker.name)).hint(hint);
        if let Some(reason) = refusal(&response) {
            return Err(worker.explain(&ServerError::new(ErrorKind::Filtered, reason)));
        }
        worker.faults_in_a_row.store(0, Ordering::Relaxed);
        // Truncated code could still parse, and would then delete the rest of the node.
        if response.stop_reason.as_ref().is_some_and(StopReason::is_max_tokens) {
            let used = response.usage.completion_tokens.unwrap_or(i32::MAX);
            let hint = match limit {
                Some(limit) if i64::from(used) * 10 >= i64::from(limit) * 9 => {
                    "raise --max-cost, which has set the limit"
                }
                _ if worker.listing.is_some() => "lower --effort",
                _ => "give the server a larger context, or lower --effort",
            };
            return Err(Reply::Fault(problem("was cut at its length limit", hint)));
        }
        let text = answer_in(&response.texts().join("\n")).to_owned();
        let tool_calls: Vec<_> = response.content.tool_calls().into_iter().cloned().collect();
        if text.trim().is_empty() && tool_calls.is_empty() {
            let hint = "a model that reasons may need a larger limit on its output";
            return Err(Reply::Fault(problem("was empty", hint)));
        }
        self.request.messages.push(ChatMessage::assistant(response.content));
        Ok(Turn { text, tool_calls })
    }
}

/// Why the model or its provider's filter has refused to answer, or to finish.
fn refusal(response: &ChatResponse) -> Option<String> {
    if let Some(StopReason::ContentFilter(reason)) = &response.stop_reason {
        return Some(reason.clone());
    }
    let body = response.captured_raw_body.as_ref()?;
    let items = body["output"].as_array().into_iter().flatten().map(|item| &item["content"][0]);
    let said = items.chain([&body["choices"][0]["message"]]).find_map(|part| part["refusal"].as_str());
    let cut = body["incomplete_details"]["reason"].as_str().filter(|reason| *reason == "content_filter");
    said.filter(|words| !words.is_empty()).or(cut).map(String::from)
}

fn size(text: &str) -> usize {
    text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count()
}
