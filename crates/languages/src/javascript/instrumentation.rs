use crate::{Body, Instrumentation, Node, Source, TestMarks};

/// JavaScript's instrumentation. The coverage code must also be valid for old parsers. `Math.sb` holds the bodies that
/// have run in the current test.
pub(super) const INSTRUMENTATION: Instrumentation = Instrumentation {
    prelude: ["/* eslint-disable */\n// @ts-nocheck\n", ""],
    record: "try { var sbProcess = globalThis.process; \
             (sbProcess.getBuiltinModule ? sbProcess.getBuiltinModule('fs') : require('fs'))\
             .appendFileSync((sbProcess.env.TMPDIR || '/tmp') + '/$notes', sbProcess.pid + ' $kind $site\\n'); \
             } catch (sbError) {}",
    ran: ";if (!(Math.sb = Math.sb || {})[$site]) { Math.sb[$site] = 1; $record(ran) }",
    tests: Some(TestMarks { around, make_sequential: |_, _| Vec::new() }),
    switch: |_, _| None,
};

fn around(source: &Source, _node: &Node, body: &Body<'_>) -> Option<[String; 2]> {
    let opening = source.call_before(body)?;
    let is_test = ["it(", "it.", "test(", "test."].iter().any(|start| opening.starts_with(start));
    is_test.then(|| {
        [
            ";Math.sb = {}; $record(begins) try {".into(),
            "} catch (sbFailure) { $record(fails) throw sbFailure; } finally { Math.sb = {}; $record(ends) }".into(),
        ]
    })
}
