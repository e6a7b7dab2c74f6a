//! Sends one request to a model server, with its timeout and its retries.

use std::time::{Duration, Instant};

use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ChatResponse, ReasoningEffort};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ModelSpec, ServiceTarget};
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Problem;

use super::errors::{ErrorKind, ServerError};
use super::server::Server;
use super::{ModelWorker, ollama};
use crate::CallOptions;

/// How often a request is sent to a server that has a fault. A busy server is tried until the time is up.
const TRIES: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Why a request has no response.
pub(super) enum NoResponse {
    Error(ServerError),
    /// The time ended while the server had the request.
    TooSlow(Problem),
    /// The time ended between two tries.
    StillBusy(Problem),
}

impl ModelWorker {
    /// Sends a request, and sends it again for as long as that may help.
    pub(super) fn persist<T>(
        &self,
        ask: &impl AsyncFn() -> Result<T, ServerError>,
        call: &CallOptions<'_>,
    ) -> Result<T, NoResponse> {
        let name = &self.name;
        let began = Instant::now();
        let mut tries = 0;
        let mut faults = 0;
        loop {
            let error = match block_on(ask(), &call.cancel.after(self.timeout)) {
                Some(Ok(response)) => return Ok(response),
                Some(Err(error)) => error,
                None => {
                    let option = if call.cancel.is_cancelled() { "--time" } else { "--worker-timeout" };
                    let problem = Problem::new(format!("{name} gave no answer in time"));
                    return Err(NoResponse::TooSlow(problem.hint(format!("if it is only slow, raise {option}"))));
                }
            };
            tries += 1;
            faults += u32::from(error.kind != ErrorKind::Busy);
            let backoff = Duration::from_millis(250 << tries.min(10)).min(LONGEST_WAIT);
            // A server that keeps asking for no wait at all is not taken at its word.
            let wait = error.wait.map_or(backoff, |asked| if tries < TRIES { asked } else { asked.max(backoff) });
            let may_pass = match error.kind {
                ErrorKind::Busy => call.patience.is_none_or(|most| began.elapsed().saturating_add(wait) < most),
                ErrorKind::Broken => faults < TRIES && !self.may_be_about_tools(&error),
                ErrorKind::Unreachable => faults < 2,
                _ => false,
            };
            if !may_pass {
                return Err(NoResponse::Error(error));
            }
            let what = error.status.map_or("cannot be reached".into(), |status| format!("answered {status}"));
            (call.say)(format!("{name} {what}; retrying in {:.1} s", wait.as_secs_f64()));
            call.cancel.sleep(wait);
            if call.cancel.is_cancelled() {
                let problem = Problem::new(format!("{name} {what}, and the run ended before the next try"));
                return Err(NoResponse::StillBusy(problem.hint("try again later, or raise --time")));
            }
        }
    }

    pub(super) async fn chat(&self, request: &ChatRequest, options: &ChatOptions) -> Result<ChatResponse, ServerError> {
        let server = &self.server;
        let response = if server.protocol == AdapterKind::Ollama {
            ollama::chat(server, request, options, self.abilities().window).await?
        } else {
            // The library would take an ending such as `-max` for an effort. It gets a name without one, and the
            // request gets the name as it was typed.
            let has_effort = ReasoningEffort::from_model_name(&server.model).0.is_some();
            let model =
                ModelIden::new(server.protocol, format!("{}{}", server.model, if has_effort { "_" } else { "" }));
            let mut options = options.clone().with_capture_raw_body(true);
            options.extra_body = (server.protocol != AdapterKind::Gemini).then(|| json!({ "model": server.model }));
            let auth = AuthData::RequestOverride { url: server.chat_method().into(), headers: server.headers().into() };
            let target = ServiceTarget { endpoint: Endpoint::from_owned(server.url.to_string()), auth, model };
            Client::new()?.exec_chat(ModelSpec::Target(target), request.clone(), Some(&options)).await?
        };
        response.captured_raw_body.as_ref().and_then(ServerError::in_body).map_or(Ok(response), Err)
    }

    pub(super) async fn embed_batch(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, ServerError> {
        let server = &self.server;
        let protocol = if server.protocol == AdapterKind::OpenAIResp { AdapterKind::OpenAI } else { server.protocol };
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(server.url.to_string()),
            auth: AuthData::from_single(server.key.as_deref().unwrap_or("none")),
            model: ModelIden::new(protocol, server.model.clone()),
        };
        Ok(Client::new()?.embed_batch(ModelSpec::Target(target), texts, None).await?.into_vectors())
    }
}

/// Calls one of the API's methods: with `POST` if there is a body, or else with `GET`.
pub(super) async fn fetch(server: &Server, method: &str, body: Option<&Value>) -> Result<Value, ServerError> {
    let client = reqwest::Client::builder().build()?;
    let url = server.method(method);
    let request = body.map_or(client.get(url.clone()), |body| client.post(url).json(body));
    let request = server.headers().into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response.json().await?);
    }
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    Err(ServerError::of_response(status, &headers, &response.text().await?))
}

/// Waits for a request. `None` if `cancel` fired before the response came.
pub(super) fn block_on<T>(
    request: impl Future<Output = Result<T, ServerError>>,
    cancel: &Cancel,
) -> Option<Result<T, ServerError>> {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return Some(Err(ServerError::new(ErrorKind::Unreachable, error.to_string()))),
    };
    let response = runtime.block_on(async {
        let mut request = Box::pin(request);
        while !cancel.is_cancelled() {
            if let Ok(response) = tokio::time::timeout(Duration::from_millis(25), &mut request).await {
                return Some(response);
            }
        }
        None
    });
    // A name lookup that hangs must not hold up the end of the run.
    runtime.shutdown_background();
    response
}
