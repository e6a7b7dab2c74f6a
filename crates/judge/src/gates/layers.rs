//! Code does not import from a layer above its own, not even by way of files that are in no layer.

use switchback_perception::{Edge, Structure, Tie};

use super::{Check, Gate};
use crate::case::Ruling;
use crate::shift::{Breach, Law, Shift, chains};

pub(super) const GATE: Gate = Gate {
    name: "layers",
    owns: "an import from a higher layer",
    remedy: "move what is needed to a lower layer, or have the higher one pass it in",
    stage: 0,
    check: Check::Structure(check),
};

fn check(shift: &Shift<'_>) -> Ruling {
    shift.ruling_on_imports(!shift.law.architecture().layers.is_empty(), || shift.new_breaches(breaches))
}

pub(super) fn breaches<'s>(law: Law<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let (architecture, mut layer_of) = (law.architecture(), Vec::new());
    for file in structure.files() {
        layer_of.resize(layer_of.len().max(file as usize + 1), None);
        layer_of[file as usize] = architecture.layer_of(law.local(structure, file));
    }
    let members = |layer| Vec::from_iter(structure.files().filter(|it| layer_of[*it as usize] == layer));
    let (layers, open, mut breaches) = (&architecture.layers, members(None), Vec::new());
    for (high, above) in layers.iter().enumerate() {
        let is_goal =
            |it: &Edge| it.tie != Tie::Behind && it.file().is_some_and(|it| layer_of[it as usize] == Some(high));
        let below: Vec<_> = structure.files().filter(|it| layer_of[*it as usize] > Some(high)).collect();
        breaches.extend(chains(structure, &below, &open, &is_goal).into_iter().filter_map(|chain| {
            let own = &layers[layer_of[chain[0].0 as usize]?];
            Some(Breach { chain, rule: format!("but the layer {own} is below {above}") })
        }));
    }
    breaches
}
