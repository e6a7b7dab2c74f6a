use crate::{Body, Insertion, Instrumentation, Node, Part, Source, TestMarks};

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
    footprints,
};

/// A runner that isolates test files gives each a realm of its own, with its own `Math`. The file is opened at once, since
/// a test may replace the functions of `fs` later.
const FOOTPRINT: &str = ";if (!(Math.sbRan = Math.sbRan || [])[$site]) { Math.sbRan[$site] = 1; try { \
    (Math.sbWrite = Math.sbWrite || (function (host) { \
    var files = host.getBuiltinModule ? host.getBuiltinModule('fs') : require('fs'); var write = files.writeSync; \
    var file = files.openSync((host.env.TMPDIR || '/tmp') + '/$footprints', 'a'); \
    var realm = '#' + host.pid + '-' + host.hrtime.bigint(); \
    return function (site) { write(file, realm + '\\t' + site + '\\n'); }; })(globalThis.process))($site); \
    } catch (sbError) {} }";

fn footprints(source: &Source, file_site: usize, bodies: &[(usize, Body<'_>)]) -> Vec<Insertion> {
    let mark = |site: usize| FOOTPRINT.replace("$site", &site.to_string());
    let root = source.root();
    let statements: Vec<_> = root
        .named_children(&mut root.walk())
        .filter(|part| !part.is_extra() && part.kind() != "hash_bang_line")
        .collect();
    let is_directive = |part: &&Part<'_>| {
        part.kind() == "expression_statement" && part.named_child(0).is_some_and(|inner| inner.kind() == "string")
    };
    let first_with_effect = statements.iter().find(|part| !is_directive(part));
    let is_declaration_file = source.path.file_name().contains(".d.");
    let Some((first, first_with_effect)) = statements.first().zip(first_with_effect).filter(|_| !is_declaration_file)
    else {
        return Vec::new();
    };
    let mut insertions = vec![
        (first.start_byte(), INSTRUMENTATION.prelude[0].into()),
        (first_with_effect.start_byte(), mark(file_site) + "\n"),
    ];
    insertions.extend(bodies.iter().flat_map(|(site, body)| body.starting_with(&mark(*site))));
    insertions
}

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
