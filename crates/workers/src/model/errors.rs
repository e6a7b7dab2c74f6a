//! What a model server's error means: whether to wait, to ask differently or to stop, and what to tell the user.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;
use switchback_error::Problem;
use switchback_text as text;

use super::ModelWorker;
use crate::Reply;

/// A request that gave no usable response.
pub(super) struct ServerError {
    pub(super) kind: ErrorKind,
    pub(super) status: Option<u16>,
    /// The server's own words, or the system's.
    pub(super) detail: String,
    /// How long the server asks to wait before a retry.
    pub(super) wait: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ErrorKind {
    Unreachable,
    BadKey,
    NoCredit,
    NoSuchModel,
    /// The server is overloaded, or limits the rate. Waiting will help.
    Busy,
    /// The server has a fault, which may or may not pass.
    Broken,
    /// The prompt does not fit the model's window.
    TooLong,
    /// The provider's content filter has refused this prompt.
    Filtered,
    /// The server does not accept the form of the request, so it will refuse the next one too.
    Refused,
    Unreadable,
}

impl ServerError {
    pub(super) fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        // Providers share a status among several causes, and differ in which. Only the body tells them apart.
        static CAUSES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            [
                r"insufficient_quota|credit.balance|spend_limit|usage limits|billing_(error|hard_limit|not_active)",
                r"API.key",
                r"context.(length|size|window|limit)|too long|maximum number of tokens|tokens exceed",
                r"content_(filter|policy)|invalid_prompt|moderation",
            ]
            .map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("a valid pattern"))
        });
        let [credit, key, length, filter] = &*CAUSES;
        let kind = match status {
            402 => ErrorKind::NoCredit,
            400 | 403 | 429 if credit.is_match(body) => ErrorKind::NoCredit,
            400 | 403 if filter.is_match(body) => ErrorKind::Filtered,
            401 | 403 => ErrorKind::BadKey,
            400 if key.is_match(body) => ErrorKind::BadKey,
            404 | 405 => ErrorKind::NoSuchModel,
            408 | 429 | 502..=504 | 529 => ErrorKind::Busy,
            413 => ErrorKind::TooLong,
            _ if length.is_match(body) => ErrorKind::TooLong,
            500.. => ErrorKind::Broken,
            _ => ErrorKind::Refused,
        };
        Self { kind, status: Some(status), detail: format!("{status}: {body}"), wait: asked_wait(headers, body) }
    }

    /// The error that a response holds in spite of its status 200, as gateways and the Responses API send one.
    pub(super) fn in_body(body: &Value) -> Option<Self> {
        let error = [&body["error"], &body["choices"][0]["error"]].into_iter().find(|error| !error.is_null())?;
        let by_name = if error["code"] == "rate_limit_exceeded" { 429 } else { 500 };
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code)).unwrap_or(by_name);
        Some(Self::of_response(status as u16, &HeaderMap::new(), &error.to_string()))
    }

    pub(super) fn new(kind: ErrorKind, detail: String) -> Self {
        Self { kind, status: None, detail, wait: None }
    }
}

impl From<reqwest::Error> for ServerError {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_decode() { ErrorKind::Unreadable } else { ErrorKind::Unreachable };
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        Self::new(kind, causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

impl From<genai::Error> for ServerError {
    fn from(error: genai::Error) -> Self {
        use genai::webc::Error::{Reqwest, ResponseFailedStatus};
        match error {
            genai::Error::WebModelCall { webc_error: Reqwest(error), .. } => error.into(),
            genai::Error::WebModelCall { webc_error: ResponseFailedStatus { status, body, headers }, .. } => {
                Self::of_response(status.as_u16(), &headers, &body)
            }
            genai::Error::ChatResponseGeneration { response_body: body, cause, .. } => {
                let is_blocked = !body["promptFeedback"]["blockReason"].is_null();
                let kind = if is_blocked { ErrorKind::Filtered } else { ErrorKind::Unreadable };
                Self::in_body(&body).unwrap_or_else(|| Self::new(kind, format!("{cause}: {body}")))
            }
            error => Self::new(ErrorKind::Unreadable, error.to_string()),
        }
    }
}

impl ModelWorker {
    /// The reply for an error that is not retried. It ends the run, unless another request may fare better.
    pub(super) fn explain(&self, error: &ServerError) -> Reply {
        let name = &self.name;
        let url = self.server.address();
        let key_variable = self.server.key_variable.unwrap_or("the server's key");
        let retires = self.listing.and_then(|listing| listing.retires);
        let (what, hint) = match error.kind {
            ErrorKind::Unreachable => {
                (format!("cannot reach the model server at {url}"), "start the server, or correct --base-url".into())
            }
            ErrorKind::BadKey => (format!("{url} refused the key"), format!("set {key_variable} to a valid key")),
            ErrorKind::NoCredit => {
                (format!("the account at {url} is out of credit"), "add credit or raise your quota, then resume".into())
            }
            ErrorKind::NoSuchModel => (
                format!("{url} does not serve {name}"),
                retires.map_or("check --model and --base-url".into(), |day| {
                    format!("its shutdown date is {day}, so name a newer model")
                }),
            ),
            ErrorKind::Busy | ErrorKind::Broken => {
                (format!("{url} keeps failing"), "check the server's state and your quota, then try again".into())
            }
            ErrorKind::TooLong => (
                format!("the request does not fit the window of {name}"),
                "give the server a larger context, or lower `tokens` under `[context]`".into(),
            ),
            ErrorKind::Filtered => {
                (format!("the content filter of {name} refused the request"), "try another model".into())
            }
            ErrorKind::Refused => {
                (format!("{url} refused the request for {name}"), "check --model, --effort and --base-url".into())
            }
            ErrorKind::Unreadable => {
                (format!("the response of {name} could not be read"), "check --model and --base-url".into())
            }
        };
        let detail = self.server.key.iter().fold(error.detail.clone(), |detail, key| detail.replace(key, "[key]"));
        let problem = Problem::new(what).cause(text::cut(&detail, 600)).hint(hint);
        let is_about_this_request =
            matches!(error.kind, ErrorKind::TooLong | ErrorKind::Filtered | ErrorKind::Unreadable);
        if is_about_this_request { self.fault(problem) } else { Reply::Fatal(problem) }
    }
}

/// `Retry-After` holds seconds or a date. Gemini puts the delay in the body instead.
fn asked_wait(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let header = headers.get("retry-after").and_then(|value| value.to_str().ok());
    let said = header.or_else(|| body.split_once("\"retryDelay\"")?.1.split('"').nth(1)?.strip_suffix('s'))?.trim();
    let until = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(said).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    Duration::try_from_secs_f64(said.parse().ok().or_else(until)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_tells_causes_with_one_status_apart() {
        for (status, body, kind) in [
            (400, "Your credit balance is too low to access the Anthropic API.", ErrorKind::NoCredit),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, ErrorKind::NoCredit),
            (429, "Rate limit reached for tokens per min. Visit /account/billing", ErrorKind::Busy),
            (529, "Overloaded", ErrorKind::Busy),
            (400, "API key not valid", ErrorKind::BadKey),
            (400, "prompt is too long: 210000 tokens > 200000 maximum", ErrorKind::TooLong),
            (400, "the request exceeds the available context size", ErrorKind::TooLong),
            (400, r#"{"error":{"code":"content_filter"}}"#, ErrorKind::Filtered),
            (400, "Unknown parameter: 'x'", ErrorKind::Refused),
            (500, "oops", ErrorKind::Broken),
        ] {
            assert_eq!(ServerError::of_response(status, &HeaderMap::new(), body).kind, kind, "{body}");
        }
    }
}
