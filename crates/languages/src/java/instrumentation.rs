use crate::{Body, Instrumentation, Node, Source, TestMarks};

/// Java's instrumentation. The system property `sb` identifies the running test, and `sb$site` holds the last test in
/// which a body ran.
pub(super) const INSTRUMENTATION: Instrumentation = Instrumentation {
    prelude: ["", ""],
    // The command line identifies the process, since it differs between a runner's processes.
    record: "try (java.io.Writer sbFile = new java.io.FileWriter(System.getenv().getOrDefault(\"TMPDIR\", \"/tmp\") + \"/$notes\", true)) \
             { sbFile.write(System.getProperty(\"sun.java.command\", \"\").hashCode() + \" $kind $site\\n\"); } \
             catch (java.io.IOException sbError) {}",
    ran: "if (!System.getProperty(\"sb\", \"\").equals(System.setProperty(\"sb$site\", System.getProperty(\"sb\", \"\")))) { $record(ran) }",
    tests: Some(TestMarks { around, make_sequential: |_, _| Vec::new() }),
    switch: |_, _| None,
};

const NEXT_TURN: &str = "System.setProperty(\"sb\", \"\" + System.nanoTime());";

fn around(source: &Source, node: &Node, body: &Body<'_>) -> Option<[String; 2]> {
    let is_test = node.test && source.function_of(body)?.end_byte() >= node.range.end;
    is_test.then(|| {
        [
            format!("{NEXT_TURN} $record(begins) try {{"),
            format!("}} catch (Throwable sbFailure) {{ $record(fails) throw sbFailure; }} finally {{ {NEXT_TURN} $record(ends) }}"),
        ]
    })
}
