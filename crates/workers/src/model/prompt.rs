//! The words that a model is sent.

use switchback_languages::Source;
use switchback_secrets::mask;

use crate::{Request, TaskRequest};

const FIXER: &str = "You fix bugs. You are given one piece of code and a test failure that it may cause. Reply with the \
corrected version of that piece only, complete, in one fenced code block. New imports and helpers may come before it. \
Do not change tests, and do not special-case their inputs.";
const BUILDER: &str = "You write code. You are given a task, its tests, and one piece of the project. Reply with the new \
version of that piece only, complete, in one fenced code block. Do not write tests, and do not special-case their inputs.";
const INVESTIGATOR: &str = "You work on a software project through tools. You are given a task, the failing tests, and a \
guess at the place to change, which may be wrong. Look around until you know the cause; you can call several tools at \
once. Then call `edit` once, with the whole change. Make it right in general, and change nothing else. Do not change \
tests, and do not special-case their inputs.";
const TESTER: &str = "You write tests for a software project, through tools. Find out how the project's tests are written \
and where yours belong. Then call `edit` once, to create a test file or to add to one. Change an existing test only \
if it expects the bug, and change no other code.";

/// What changes least comes first, so that a server can cache it.
pub(super) struct Prompt {
    pub(super) system: String,
    /// The part that every sample for this node shares.
    pub(super) shared: String,
    pub(super) own: String,
}

impl Prompt {
    pub(super) fn about_node(request: &Request<'_>, has_tools: bool) -> Self {
        let symbol = &request.node.symbol;
        let path = &request.source.path;
        let (subject, wanted) = if symbol == Source::FILE && request.is_building {
            (format!("The file {path} as it is now"), format!("the whole new content of {path}"))
        } else if has_tools {
            (format!("The likeliest place, `{symbol}` in {path}"), String::new())
        } else {
            (format!("The code to fix, `{symbol}` in {path}"), format!("the corrected `{symbol}`"))
        };
        let situation = &request.situation;
        let shared = [
            request.description().map(|description| description + "\n\n").unwrap_or_default(),
            // A model that sees one node can act on neither of the next two.
            if has_tools { situation.changes() } else { String::new() },
            situation.objections(),
            section("The failure", &request.failure),
            section("The suspects, likeliest first", if has_tools { &situation.suspects } else { "" }),
            format!("Context:\n{}\n", request.context),
            format!("{subject}:\n```{}\n{}```\n\n", request.source.dialect.name, request.code()),
        ];
        let own = if request.diagnose {
            format!("Do not write code yet. {}", request.intent)
        } else if has_tools {
            request.planned_intent()
        } else {
            format!("{}\nReply with {wanted} only.", request.planned_intent())
        };
        let system = if has_tools {
            INVESTIGATOR
        } else if request.is_building {
            BUILDER
        } else {
            FIXER
        };
        Self { system: system.into(), shared: shared.concat(), own }
    }

    pub(super) fn about_task(request: &TaskRequest<'_>, has_tools: bool) -> Self {
        let (system, what) = match request.task {
            "plan" => ("You plan software work in small steps.", "The project"),
            "review" => ("You check other people's code.", "The patch"),
            _ if has_tools => (TESTER, "The code"),
            _ => ("You check other people's code.", "The code"),
        };
        let shared = format!("The task:\n{}\n\n{what}:\n```\n{}```\n\n", request.intent, request.source);
        Self { system: system.into(), shared, own: request.refused_test() + request.context }
    }

    pub(super) fn text(&self) -> String {
        format!("{}\n\n{}\n", self.system, mask(&format!("{}{}", self.shared, self.own)))
    }
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("{title}:\n{}\n\n", body.trim_end()) }
}
