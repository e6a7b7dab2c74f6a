//! Works out from the order of records which test ran which bodies. A single run can thus tell the cases of a
//! table-driven test apart, whatever the runner calls them.

use std::collections::{BTreeSet, HashMap};

use crate::{Record, RecordKind};

/// One run of one test's body.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TestSpan {
    pub site: usize,
    /// The sites of the bodies that the test ran.
    pub ran: BTreeSet<usize>,
    pub has_failed: bool,
    pub has_ended: bool,
}

/// The state of one process while its records are read. Tests are identified by the index of their span.
#[derive(Default)]
struct ProcessTrace {
    open: Vec<usize>,
    last_ended: Option<usize>,
    /// The bodies that have run while no test was open.
    between: BTreeSet<usize>,
}

/// Groups `records` into one span for each run of a test. A body that runs between two tests counts for both: it is
/// either the set-up of the next, or a late callback of the previous one.
pub fn test_spans(records: &[Record]) -> Vec<TestSpan> {
    let mut spans = Vec::<TestSpan>::new();
    let mut processes = HashMap::<_, ProcessTrace>::new();
    for &Record { process, kind, site, .. } in records {
        let process = processes.entry(process).or_default();
        let position = process.open.iter().rposition(|span| spans[*span].site == site);
        match (kind, position) {
            (RecordKind::Ran, _) => {
                if let Some(span) = process.open.last().or(process.last_ended.as_ref()) {
                    spans[*span].ran.insert(site);
                }
                if process.open.is_empty() {
                    process.between.insert(site);
                }
            }
            (RecordKind::Begins, _) => {
                process.open.push(spans.len());
                spans.push(TestSpan { site, ran: std::mem::take(&mut process.between), ..TestSpan::default() });
            }
            (RecordKind::Fails, Some(position)) => spans[process.open[position]].has_failed = true,
            (RecordKind::Ends, Some(position)) => {
                let span = process.open.remove(position);
                spans[span].has_ended = true;
                process.last_ended = Some(span);
            }
            _ => {}
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_process_has_its_own_open_test_and_shares_what_runs_between_two() {
        let lines = "1 begins 0\n2 begins 1\n1 ran 7\n2 ran 8\n1 fails 0\n1 ends 0\n1 ran 9\nnoise\n1 begins 2";
        let records: Vec<_> = lines.lines().filter_map(Record::parse).collect();
        let span = |site, ran: &[usize], is_over| TestSpan {
            site,
            ran: ran.iter().copied().collect(),
            has_failed: is_over,
            has_ended: is_over,
        };
        assert_eq!(test_spans(&records), [span(0, &[7, 9], true), span(1, &[8], false), span(2, &[9], false)]);
    }
}
