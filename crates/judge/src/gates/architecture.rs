//! The rules of `[architecture]`, each as a gate. `switchback-architecture` checks them.

use switchback_architecture as rules;

use super::{Gate, GateCheck, GateStage};

pub(super) const LAYERS: Gate = Gate {
    name: "layers",
    owns: "an import from a higher layer",
    remedy: "move what is needed to a lower layer, or have the higher one pass it in",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::layers),
};

pub(super) const FORBIDDEN: Gate = Gate {
    name: "forbidden",
    owns: "an import that `[[architecture.forbid]]` rules out",
    remedy: "do without this import, or put the code where it is allowed",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::forbidden),
};

pub(super) const PRIVATE: Gate = Gate {
    name: "private",
    owns: "an import of a private module from outside",
    remedy: "use what its package offers in public",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::private),
};

pub(super) const CYCLES: Gate = Gate {
    name: "cycles",
    owns: "a new cycle of imports",
    remedy: "move what both sides need into a module of its own",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::cycles),
};

pub(super) const COMPLEXITY: Gate = Gate {
    name: "complexity",
    owns: "a function with more branches than `max_complexity`",
    remedy: "split the function, or put a table in place of its branches",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::complexity),
};

pub(super) const SIZE: Gate = Gate {
    name: "size",
    owns: "a function or a file with more source lines than its budget",
    remedy: "split it, into parts that have one job each",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::size),
};

pub(super) const DUPLICATION: Gate = Gate {
    name: "duplication",
    owns: "copied code, past `max_duplicate_lines` or `max_cloned`",
    remedy: "put the shared lines in one function, and call it from both places",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::duplication),
};

pub(super) const EROSION: Gate = Gate {
    name: "erosion",
    owns: "a rise of erosion past `max_erosion`",
    remedy: "bring the functions that it adds to down to a complexity of 10",
    stage: GateStage::Reading,
    check: GateCheck::Structure(rules::erosion),
};
