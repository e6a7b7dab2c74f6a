//! Repair patterns over the syntax tree. They are written against roles and a language's [`Idioms`], so each
//! serves every language, and none knows any one program.
//!
//! [`Idioms`]: switchback_syntax::Idioms

mod conditions;
mod diagnostics;
mod names;
mod operators;
mod site;
mod statements;
mod values;

use self::site::Site;
use crate::{Answer, Call, Reply, Request, Worker};

const FAMILIES: &[fn(&Site<'_>)] = &[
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

    fn propose(&self, request: &Request<'_>, call: &Call<'_>) -> Answer {
        let site = Site::new(request);
        FAMILIES.iter().take_while(|_| !call.cancel.is_cancelled()).for_each(|family| family(&site));
        Reply::Proposals(site.finish()).into()
    }
}
