//! Finds imports from a higher layer, including indirect ones through files that are in no layer.

use switchback_events::Severity;
use switchback_perception::{Edge, ImportKind, Structure};

use crate::structure_diff::{Breach, StructureDiff, chains};
use crate::{ArchitectureRules, RuleCheck};

pub fn layers(diff: &StructureDiff<'_>) -> RuleCheck {
    diff.check_imports(!diff.rules.architecture().layers.is_empty(), || diff.new_breaches(breaches))
}

pub(crate) fn breaches<'s>(rules: ArchitectureRules<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let architecture = rules.architecture();
    let mut layer_of = Vec::new();
    for file in structure.files() {
        layer_of.resize(layer_of.len().max(file as usize + 1), None);
        layer_of[file as usize] = architecture.layer_of(rules.local(structure, file));
    }
    let members = |layer| Vec::from_iter(structure.files().filter(|file| layer_of[*file as usize] == layer));
    let layers = &architecture.layers;
    let open = members(None);
    let mut breaches = Vec::new();
    for (high, above) in layers.iter().enumerate() {
        let is_goal = |edge: &Edge| {
            edge.kind != ImportKind::ThroughReexport
                && edge.file().is_some_and(|target| layer_of[target as usize] == Some(high))
        };
        let below: Vec<_> = structure.files().filter(|file| layer_of[*file as usize] > Some(high)).collect();
        breaches.extend(chains(structure, &below, &open, &is_goal).into_iter().filter_map(|chain| {
            let own = &layers[layer_of[chain[0].0 as usize]?];
            Some(Breach { chain, rule: format!("but the layer {own} is below {above}"), severity: Severity::Reject })
        }));
    }
    breaches
}
