//! Explains a flaky test. If one state gives two outcomes, the test has an input besides the state; this looks for it.

use switchback_cancel::Cancel;
use switchback_events::{Frame, TestId};
use switchback_hints::Result;
use switchback_perception::CodeIndex;
use switchback_runners::{Suite, TestPlan, TimeLimit, Timeouts};
use switchback_state::State;
use switchback_text as text;

/// Sources of nondeterminism, each with the lower-case name parts that reveal its use.
const SOURCES: &[(&str, &[&str])] = &[
    ("randomness", &["random", "rand", "fastrand", "uuid", "secrets", "urandom", "randomuuid"]),
    ("the clock", &["now", "utcnow", "today", "time", "time_ns", "monotonic", "currenttimemillis", "nanotime"]),
    ("the timing of threads", &["threading", "thread", "concurrent", "multiprocessing", "executors"]),
    ("the order of a folder's files", &["listdir", "scandir", "glob", "read_dir", "readdir"]),
    ("the process's id", &["getpid", "pid"]),
];

/// One sentence on why `test` has both passed and failed on `state`. To find out, this reruns the test alone under
/// several hash seeds.
pub fn hidden_input(suite: &Suite, index: &CodeIndex, state: &State, test: &TestId, cancel: &Cancel) -> Result<String> {
    let limit = TimeLimit::seconds(5, 10);
    let cancel = cancel.after(std::time::Duration::from_secs(20));
    let mut place: Option<Frame> = None;
    let mut passes = |seed: u32| -> Result<Option<bool>> {
        let plan = TestPlan { seed, ..TestPlan::only([test.clone()], Timeouts::new(limit, limit, limit)) };
        let report = suite.run(state, &plan, &cancel)?;
        place = report.tests.get(test).and_then(|result| result.place.clone()).or(place.take());
        Ok((!report.cancelled).then(|| report.passed(test)))
    };
    let mut is_always = |seed: u32, outcome: Option<bool>| -> Result<bool> {
        (0..3).try_fold(true, |so_far, _| Ok(so_far && passes(seed)? == outcome && outcome.is_some()))
    };
    let first = [Some(true), Some(false)]
        .into_iter()
        .find_map(|outcome| is_always(0, outcome).map(|holds| holds.then_some(outcome)).transpose());
    let first = first.transpose()?.flatten();
    let mut seed = None;
    for other in (1..=5).take_while(|_| first.is_some()) {
        seed =
            seed.or(if seed.is_none() && is_always(other, first.map(|passed| !passed))? { Some(other) } else { None });
    }
    let own = place.and_then(|place| index.at(state, &place.path, place.line));
    let outside = own.map(|found| index.outside(state, &found)).unwrap_or_default();
    let clues = SOURCES.iter().filter_map(|(what, words)| {
        let (node, name) =
            outside.iter().find(|(_, name)| name.to_lowercase().split('.').any(|part| words.contains(&part)))?;
        Some(format!("{what} (`{name}` in {node})"))
    });
    let clues: Vec<_> = clues.collect();
    let cause = match (first, seed) {
        (_, Some(seed)) => {
            format!("the hash seed, and so the order of a set: seeds 0 and {seed} each always give one outcome")
        }
        _ if !clues.is_empty() => format!("{}, most likely", text::list_truncated(clues)),
        (Some(passes), _) => {
            format!("the tests before it, most likely: alone it always {}", if passes { "passes" } else { "fails" })
        }
        (None, _) => "something that was not found: it varies alone, with one hash seed".into(),
    };
    Ok(format!("{test} has two outcomes on the same code; it depends on {cause}"))
}
