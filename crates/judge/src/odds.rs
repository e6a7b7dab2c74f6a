//! Wald's sequential probability ratio test, between "this nearly always happens" and "it is a toss-up".

/// The probability that an event which nearly always happens fails to happen.
const NOISE: f64 = 0.02;
/// The accepted probability of mistaking a toss-up for a certainty.
pub(crate) const FALSE_TRUST: f64 = 0.005;
/// The accepted probability of mistaking a certainty for a toss-up, shared among all the questions asked together.
const FALSE_DOUBT: f64 = 0.001;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Odds {
    /// The log-likelihood ratio in favour of certainty. The test is decided once this reaches either of the bounds.
    evidence: f64,
    lower_bound: f64,
    upper_bound: f64,
    pub(crate) hits: u32,
    pub(crate) tries: u32,
}

impl Odds {
    /// Starts the test for one of `among` questions that are asked together.
    pub(crate) fn new(false_trust: f64, among: usize) -> Self {
        Self {
            evidence: 0.0,
            lower_bound: (FALSE_DOUBT / among.max(1) as f64).ln(),
            upper_bound: -false_trust.ln(),
            hits: 0,
            tries: 0,
        }
    }

    /// Records one observation. Once the test is decided, further observations are ignored.
    pub(crate) fn see(&mut self, happened: bool) {
        if self.nearly_always().is_none() {
            self.evidence += (2.0 * if happened { 1.0 - NOISE } else { NOISE }).ln();
            self.hits += u32::from(happened);
            self.tries += 1;
        }
    }

    /// `Some(true)` if the event nearly always happens, `Some(false)` if it does not, and `None` while undecided.
    pub(crate) fn nearly_always(&self) -> Option<bool> {
        if self.evidence >= self.upper_bound {
            Some(true)
        } else if self.evidence <= self.lower_bound {
            Some(false)
        } else {
            None
        }
    }
}

/// Whether a test fails significantly more often with a change than on the base. Both counts must come from the same
/// number of runs. If the test were equally flaky on both sides, each failure would fall on either side like a coin
/// toss.
pub(crate) fn fails_more_often(on_change: u32, on_base: u32) -> bool {
    const SIGNIFICANCE: f64 = 0.01;
    let failures = on_change + on_base;
    // The probability of exactly `count` failures on the base, and of at most `count`.
    let mut exactly = 0.5f64.powi(failures as i32);
    let mut at_most = exactly;
    for count in 1..=on_base {
        exactly *= f64::from(failures - count + 1) / f64::from(count);
        at_most += exactly;
    }
    at_most < SIGNIFICANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_rates_are_as_stated() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut trusted = |rate: f64| {
            let mut decide = || {
                let mut odds = Odds::new(FALSE_TRUST, 1);
                while odds.nearly_always().is_none() {
                    odds.see(random.f64() < rate);
                }
                odds.nearly_always() == Some(true)
            };
            (0..100_000).filter(|_| decide()).count() as f64 / 100_000.0
        };
        assert!(trusted(0.5) < FALSE_TRUST * 1.1);
        assert!(1.0 - trusted(1.0 - NOISE) < FALSE_DOUBT);
    }
}
