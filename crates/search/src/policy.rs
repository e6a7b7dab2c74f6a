use switchback_environment::{Env, Step};
use switchback_events::{Action, Error, Result};

use crate::best_first::BestFirst;

pub trait Policy {
    /// The next action, or `None` to wait for one that is under way. A metered action needs `may_call`.
    fn choose(&mut self, may_call: bool) -> Option<Action>;

    fn learn(&mut self, step: &Step);

    /// When the search is over: a state that is still worth the judge's time.
    fn last_word(&mut self) -> Option<Action>;
}

#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    pub jobs: usize,
    /// Each candidate has to be compiled, so a step takes a good part of a second.
    pub slow_steps: bool,
}

type Make = for<'a> fn(&'a dyn Env, Tuning) -> Box<dyn Policy + 'a>;

const POLICIES: &[(&str, Make)] = &[("best-first", |env, tuning| Box::new(BestFirst::new(env, tuning)))];

/// How to make the policy of that name.
pub fn policy(name: &str) -> Result<Make> {
    let names = || POLICIES.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let found = POLICIES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, make)| *make);
    found.ok_or_else(|| {
        Error::new(format!("there is no policy `{name}`")).hint(format!("the policies are: {}", names()))
    })
}
