//! Sends one request to a model server, with its timeout, retries and error messages.

use std::time::Duration;

use genai::Client;
use switchback_cancel::Cancel;
use switchback_error::{Context, Problem};
use switchback_text as text;

use super::ModelWorker;
use crate::error::Result;
use crate::{CallOptions, Reply};

const TRIES: u32 = 4;
/// Error codes that mean a 429 response is about running out of credit, so that waiting will not help.
const NO_CREDIT: &[&str] = &["insufficient_quota", "credit_balance_exhausted", "spend_limit_reached"];

impl ModelWorker {
    /// Sends a request, and retries while the error may be temporary. `None` if no answer came in time.
    pub(super) fn persist<T>(
        &self,
        ask: &impl AsyncFn(&Client) -> genai::Result<T>,
        call: &CallOptions<'_>,
    ) -> Result<Option<T>, Reply> {
        let mut tries = 0;
        loop {
            tries += 1;
            let error = match Self::call(ask, &call.cancel.after(self.timeout)).map_err(Reply::broken)?.transpose() {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let is_busy = |status: u16| {
                matches!(status, 408 | 429 | 500..)
                    && !NO_CREDIT.iter().any(|phrase| error.to_string().contains(phrase))
            };
            if tries == TRIES
                || !error.status().map_or(is_unreachable(&error) && tries == 1, |status| is_busy(status.as_u16()))
            {
                return Err(self.explain(&error));
            }
            let wait = asked_wait(&error).unwrap_or(Duration::from_millis(250 << tries));
            let what = error.status().map_or("cannot be reached".into(), |status| format!("answered {status}"));
            (call.say)(format!("{} {what}; retrying in {:.1} s", self.name, wait.as_secs_f64()));
            call.cancel.sleep(wait);
            if call.cancel.is_cancelled() {
                let error = Problem::new(format!("{} {what}, and the run ended before the next try", self.name));
                return Err(Reply::Fault(error.hint("try again later, or raise --time")));
            }
        }
    }

    pub(super) fn too_slow(&self, cancel: &Cancel) -> Problem {
        let option = if cancel.is_cancelled() { "--time" } else { "--worker-timeout" };
        Problem::new(format!("{} gave no answer in time", self.name))
            .hint(format!("if it is only slow, raise {option}"))
    }

    /// Sends a request once. `None` if `cancel` fired before the response came.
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

    fn explain(&self, error: &genai::Error) -> Reply {
        let url = self.target.endpoint.base_url();
        let detail = match error {
            genai::Error::WebModelCall { webc_error: genai::webc::Error::Reqwest(error), .. } => {
                std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source())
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
        let problem = |what: String, hint: &str| Problem::new(what).cause(&detail).hint(hint);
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

fn is_unreachable(error: &genai::Error) -> bool {
    matches!(error, genai::Error::WebModelCall { webc_error: genai::webc::Error::Reqwest(_), .. })
}

/// How long the server asks to wait before a retry. `Retry-After` holds seconds or a date; Gemini puts the delay in the
/// body instead.
fn asked_wait(error: &genai::Error) -> Option<Duration> {
    let header = error.headers().and_then(|headers| headers.get("retry-after")?.to_str().ok());
    let body = error.to_string();
    let said = header.or_else(|| body.split_once("\"retryDelay\"")?.1.split('"').nth(1)?.strip_suffix('s'))?.trim();
    let until = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(said).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    Duration::try_from_secs_f64(said.parse().ok().or_else(until)?).ok()
}
