//! What calls cost, and the limit on that.

use std::time::Duration;

use parking_lot::Mutex;
use switchback_cancel::Cancel;

/// A call that could not afford a reply of this many tokens waits for the other calls to give back their money.
const AMPLE_REPLY: u32 = 16_384;

/// A model's prices, in US dollars per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The price of input that is read from the provider's prompt cache.
    pub(super) cache_read: f64,
    /// The price of input that is written to it.
    pub(super) cache_write: f64,
}

/// The tokens of one request. The two counts for the cache are parts of `input`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tokens {
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) cache_read: usize,
    pub(super) cache_write: usize,
}

impl Price {
    /// Prices that the user gives. The cache is taken to save nothing, and writing to it to cost a quarter more.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input * 1.25 }
    }

    pub(super) fn of(self, tokens: Tokens) -> f64 {
        let uncached = tokens.input.saturating_sub(tokens.cache_read + tokens.cache_write);
        let parts = [
            (uncached, self.input),
            (tokens.cache_read, self.cache_read),
            (tokens.cache_write, self.cache_write),
            (tokens.output, self.output),
        ];
        parts.into_iter().map(|(count, price)| count as f64 * price).sum::<f64>() / 1e6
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

/// Money reserved for the most expensive outcome of one request.
pub(super) struct Reservation<'a> {
    cost_budget: &'a CostBudget,
    pub(super) amount: f64,
    pub(super) max_tokens: u32,
}

impl CostBudget {
    pub fn new(dollars: f64) -> Self {
        Self(Mutex::new(Balance { left: dollars, held: 0.0, calls: 0, overrun: 0.0 }))
    }

    /// Reserves money for `prompt` and a reply of up to `longest` tokens, waiting while other calls hold what it needs.
    /// `None` if there is not enough for a reply of `least` tokens, or if cancelled.
    pub(super) fn reserve(
        &self,
        price: Price,
        prompt: Tokens,
        [least, longest]: [u32; 2],
        cancel: &Cancel,
    ) -> Option<Reservation<'_>> {
        let ample = AMPLE_REPLY.min(longest);
        while !cancel.is_cancelled() {
            let mut money = self.0.lock();
            let spare = money.left - money.held - money.overrun - price.of(prompt);
            let affordable = if price.output > 0.0 { (spare * 1e6 / price.output) as u32 } else { u32::MAX };
            if spare >= 0.0 && affordable >= if money.calls == 0 { least.min(ample) } else { ample } {
                // Half is left for calls that start meanwhile.
                let max_tokens = (affordable / 2).clamp(ample.min(affordable), longest);
                let amount = price.of(Tokens { output: max_tokens as usize, ..prompt }) + money.overrun;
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
