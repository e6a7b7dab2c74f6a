//! Whether a rewritten test still demands all that it did: it takes the same steps, and each old assertion follows from a
//! new one. Variables and helpers are expanded first, so that extracting or inlining one changes nothing.

mod claims;
mod implication;
mod script;
mod term;

use std::collections::HashSet;

use switchback_languages::{Lexeme, Tag, Token};
use switchback_state::State;

use self::claims::{Claim, ClaimReader};
use self::implication::ErrorTypes;
use self::script::{Expansion, Step};
use self::term::key;
use crate::meaning::NodeVersion;

/// Longer tests are not compared, since the time grows with the square of their length.
const MOST_TOKENS: usize = 5000;

/// Whether `new`, which is in `state`, fails wherever `old` did.
pub(crate) fn demands_all_of(new: NodeVersion<'_>, old: NodeVersion<'_>, state: &State) -> bool {
    let language = new.code.source.language;
    if language != old.code.source.language
        || new.tokens().len().max(old.tokens().len()) > MOST_TOKENS
        || new.skip().is_some() && old.skip().is_none()
    {
        return false;
    }
    // An added assertion can keep a variable from being expanded on one side only, so both forms are tried.
    [Expansion::None, Expansion::Full].into_iter().any(|expansion| {
        let old = Step::of_test(old, expansion);
        let mut new = Step::of_test(new, expansion);
        new.take_names_from(&old, ClaimReader { language });
        let known = old.tokens().filter(|token| is_name(token)).map(|token| token.text.as_str()).collect();
        Comparison { known, errors: ErrorTypes { language, state } }.step_covers(&new, &old, true)
    })
}

fn is_name(token: &Token) -> bool {
    token.kind == Lexeme::Word && !token.has_any(&[Tag::Receiver, Tag::TestHandle, Tag::Declare, Tag::Keyword])
}

struct Comparison<'a> {
    /// The names that the old test uses.
    known: HashSet<&'a str>,
    errors: ErrorTypes<'a>,
}

impl Comparison<'_> {
    fn step_covers(&self, new: &Step, old: &Step, is_whole_test: bool) -> bool {
        let has_same_heading = if old.claims.is_empty() {
            key(&new.heading) == key(&old.heading)
        } else {
            self.all_follow(&old.claims.iter().collect::<Vec<_>>(), &new.claims.iter().collect::<Vec<_>>())
        };
        let mut blocks = new.blocks.iter().zip(&old.blocks);
        has_same_heading
            && new.blocks.len() == old.blocks.len()
            // In a block that has to raise, any added step could be the one that does.
            && blocks.all(|(new_block, old_block)| {
                (old.claims.is_empty() || new_block.len() == old_block.len())
                    && self.block_covers(new_block, old_block, is_whole_test)
            })
    }

    /// Whether `new` takes the steps of `old` in order, and asserts at least as much between each two of them.
    fn block_covers(&self, new: &[Step], old: &[Step], is_outermost: bool) -> bool {
        let mut rest = new.iter();
        let mut wanted = Vec::new();
        for old_step in old {
            if old_step.is_assertion() {
                wanted.extend(&old_step.claims);
                continue;
            }
            let mut given = Vec::new();
            loop {
                let Some(step) = rest.next() else { return false };
                if !step.is_assertion() && self.step_covers(step, old_step, false) {
                    break;
                } else if !self.is_harmless(step) {
                    return false;
                }
                given.extend(step.claims.iter().filter(|_| step.is_assertion()));
            }
            if !self.all_follow(&std::mem::take(&mut wanted), &given) {
                return false;
            }
        }
        let rest = rest.as_slice();
        let (harmless, later) = rest.split_at(rest.iter().take_while(|step| self.is_harmless(step)).count());
        let given: Vec<_> = harmless.iter().filter(|step| step.is_assertion()).flat_map(|step| &step.claims).collect();
        self.all_follow(&wanted, &given) && (is_outermost || later.is_empty())
    }

    fn all_follow(&self, wanted: &[&Claim], given: &[&Claim]) -> bool {
        wanted.iter().all(|claim| {
            // A repeated assertion, such as of `next(items)`, says something new each time.
            let times = wanted.iter().filter(|other| other.is_same(claim)).count();
            given.iter().filter(|new| new.implies(claim, &self.errors)).count() >= times
        })
    }

    /// Whether an added step leaves the rest of the test as it was.
    fn is_harmless(&self, step: &Step) -> bool {
        let is_known = |token: &Token| is_name(token) && self.known.contains(token.text.as_str());
        let is_apart = match step.definition() {
            Some((name, _)) => !is_known(name),
            None if step.blocks.is_empty() => step.is_assertion() || !step.heading.iter().any(is_known),
            None => !step.claims.is_empty() || !step.heading.iter().any(|token| token.is("(") || is_known(token)),
        };
        is_apart
            && !step.heading.iter().any(|token| token.has(Tag::AffectsLaterChecks))
            && step.blocks.iter().flatten().all(|inner| self.is_harmless(inner))
    }
}
