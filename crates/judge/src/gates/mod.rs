//! One file for each thing that must hold of a fix.

mod canary;
mod command;
mod protected;
mod repeats;
mod results;

use switchback_events::Result;

pub use self::canary::poison;
pub(crate) use self::protected::objection;
use crate::judge::Case;

pub(crate) enum Ruling {
    /// What was established.
    Holds(String),
    /// Why the state is no fix.
    Fails(String),
    DoesNotApply,
}

type Gate = fn(&Case<'_>) -> Result<Ruling>;

/// The gates of one stage run side by side. The first that fails decides, so the cheap stages come first.
pub(crate) const STAGES: &[&[Gate]] =
    &[&[protected::check], &[results::check], &[repeats::check, canary::check, command::check]];
