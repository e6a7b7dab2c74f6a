//! What calls cost, and the limit on that.

use std::time::Duration;

use parking_lot::Mutex;
use switchback_cancel::Cancel;

/// List prices as of December 2026: each model's input and output price, as in [`Price`].
const PRICES: &[(&str, f64, f64)] = &[
    ("claude-haiku-4-5", 1.0, 5.0),
    ("claude-opus-4-5", 5.0, 25.0),
    ("claude-opus-4-6", 5.0, 25.0),
    ("claude-opus-5", 5.0, 25.0),
    ("claude-sonnet-4-5", 3.0, 15.0),
    ("claude-sonnet-4-6", 3.0, 15.0),
    ("claude-sonnet-5", 2.0, 10.0),
    ("gemini-2.5-flash", 0.3, 2.5),
    ("gemini-2.5-flash-lite", 0.1, 0.4),
    ("gemini-2.5-pro", 1.25, 10.0),
    ("gemini-3.5-flash", 1.5, 9.0),
    ("gpt-4.1", 2.0, 8.0),
    ("gpt-4.1-mini", 0.4, 1.6),
    ("gpt-4.1-nano", 0.1, 0.4),
    ("gpt-4o", 2.5, 10.0),
    ("gpt-4o-mini", 0.15, 0.6),
    ("gpt-5", 1.25, 10.0),
    ("gpt-5-mini", 0.25, 2.0),
    ("gpt-5-nano", 0.05, 0.4),
    ("gpt-5.1", 1.25, 10.0),
    ("gpt-5.2", 1.75, 14.0),
    ("gpt-5.4", 2.5, 15.0),
    ("gpt-5.4-mini", 0.75, 4.5),
    ("gpt-5.5", 5.0, 30.0),
    ("o3", 2.0, 8.0),
    ("o4-mini", 1.1, 4.4),
];
/// The most tokens that a reply may have under a limit on cost.
const LONGEST_REPLY: u32 = 16_384;

/// A model's prices, in US dollars per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Price {
    pub input: f64,
    pub output: f64,
}

impl Price {
    pub(super) fn listed(model: &str) -> Option<Self> {
        PRICES.iter().find(|(name, ..)| *name == model).map(|&(_, input, output)| Self { input, output })
    }

    pub(super) fn of(self, input: f64, output: f64) -> f64 {
        (self.input * input + self.output * output) / 1e6
    }
}

/// The cost limit of one run, shared by its models.
pub struct CostBudget(Mutex<Balance>);

struct Balance {
    left: f64,
    /// The money reserved for the calls in progress. `calls` counts them.
    held: f64,
    calls: usize,
    /// The cost of the last call that exceeded its reservation. It is added to later reservations as a margin.
    overrun: f64,
}

/// Money reserved for the most expensive outcome of one call.
pub(super) struct Reservation<'a> {
    cost_budget: &'a CostBudget,
    pub(super) amount: f64,
    pub(super) max_tokens: u32,
}

impl CostBudget {
    pub fn new(dollars: f64) -> Self {
        Self(Mutex::new(Balance { left: dollars, held: 0.0, calls: 0, overrun: 0.0 }))
    }

    /// Reserves money for a call with `prompt` tokens, waiting while other calls hold what it needs. `None` if there is
    /// not enough for a reply of `least` tokens, or if cancelled.
    pub(super) fn reserve(&self, price: Price, prompt: f64, least: u32, cancel: &Cancel) -> Option<Reservation<'_>> {
        while !cancel.is_cancelled() {
            let mut money = self.0.lock();
            let spare = money.left - money.held - money.overrun - price.of(prompt, 0.0);
            let max_tokens =
                if price.output > 0.0 { (spare * 1e6 / price.output) as u32 } else { u32::MAX }.min(LONGEST_REPLY);
            if spare >= 0.0 && max_tokens >= if money.calls == 0 { least.min(LONGEST_REPLY) } else { LONGEST_REPLY } {
                let amount = price.of(prompt, max_tokens.into()) + money.overrun;
                money.held += amount;
                money.calls += 1;
                return Some(Reservation { cost_budget: self, amount, max_tokens });
            } else if money.calls == 0 {
                break;
            }
            drop(money);
            cancel.sleep(Duration::from_millis(20));
        }
        None
    }
}

impl Reservation<'_> {
    pub(super) fn settle(self, cost: f64) {
        let mut money = self.cost_budget.0.lock();
        money.left -= cost;
        money.held -= self.amount;
        money.calls -= 1;
        if cost > self.amount {
            money.overrun = cost;
        }
    }
}
