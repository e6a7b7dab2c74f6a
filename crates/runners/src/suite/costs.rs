//! Estimates how long some of a suite's tests would take by themselves, from a report of all.

use std::collections::BTreeSet;
use std::time::Duration;

use switchback_events::TestId;

use super::Suite;
use crate::{Focus, Report};

impl Suite {
    /// Drops each of `tests` that would need more to be compiled than `others` do.
    pub fn keep_within_build(&self, tests: &mut Vec<&TestId>, others: &[&TestId]) {
        let build_for = |tests: &[&TestId]| {
            self.runner.build_scope(&Focus { tests: tests.iter().copied().cloned().collect(), ..Focus::default() })
        };
        let built = build_for(others);
        tests.retain(|id| built.covers(&build_for(&[id])));
    }

    /// Drops each of `tests` that would not end within `time`, if they ran in this order.
    pub fn keep_within(&self, tests: &mut Vec<&TestId>, time: Duration, report: &Report) {
        let took = |id: &TestId| report.tests[id].took.wall;
        let scopes: BTreeSet<_> = report.test_ids().map(TestId::scope).collect();
        let outside = report.elapsed.saturating_sub(report.test_ids().map(took).sum());
        // Most runners load each file or package afresh, which may take longer than its tests.
        let to_load = if self.runner.traces_in_one_process() { Duration::ZERO } else { outside };
        let to_load = to_load / scopes.len().max(1) as u32;
        let mut loaded = BTreeSet::from_iter(tests.first().map(|id| id.scope()));
        let mut spent = Duration::ZERO;
        tests.retain(|id| {
            let start = if loaded.contains(id.scope()) { Duration::from_millis(1) } else { to_load };
            let fits = spent + start + took(id) < time;
            if fits {
                spent += start + took(id);
                loaded.insert(id.scope());
            }
            fits
        });
    }
}
