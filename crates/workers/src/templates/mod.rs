//! Repair patterns over the syntax tree. They are written in terms of roles and a language's [`Idioms`], so each works
//! for every language, and none is specific to one program.
//!
//! [`Idioms`]: switchback_languages::Idioms

mod conditions;
mod diagnostics;
mod names;
mod operators;
mod site;
mod statements;
mod values;

use self::site::TemplateSite;
use crate::{CallOptions, Reply, Request, Worker, WorkerAnswer};

const FAMILIES: &[fn(&TemplateSite<'_>)] = &[
    diagnostics::propose,
    operators::propose,
    names::propose,
    values::propose,
    conditions::propose,
    statements::propose,
];

/// The worker that needs no model.
pub struct Templates;

impl Worker for Templates {
    fn name(&self) -> &str {
        "templates"
    }

    fn is_metered(&self) -> bool {
        false
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let site = TemplateSite::new(request);
        for family in FAMILIES.iter().take_while(|_| !call.cancel.is_cancelled()) {
            family(&site);
        }
        Reply::Proposals(site.finish()).into()
    }
}
