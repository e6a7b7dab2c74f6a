//! `switchback gates`.

use serde_json::json;
use switchback_workflows::{GateMap, gates};

use crate::CommandOutput;
use crate::report::section;

pub(crate) fn run() -> CommandOutput {
    let gates = gates();
    CommandOutput::of(json!(gates), describe(&gates))
}

fn describe(map: &GateMap) -> String {
    let rows = |running: bool| {
        map.gates
            .iter()
            .filter(|gate| gate.runs_tests == running)
            .map(|gate| format!("{:14} {}", gate.name, gate.owns))
            .collect()
    };
    [("Gates that read", rows(false)), ("Gates that run the tests", rows(true)), ("No gate owns", map.unowned.clone())]
        .map(|(title, items)| section(title, items, usize::MAX))
        .join("\n")
}
