use crate::{Body, Insertion, Instrumentation, Node, Source, TestMarks};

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
    footprints,
};

/// The system property `sb.test` stands for the test class that was last loaded or made.
const FOOTPRINT: &str = "if (!System.getProperty(\"sb.test\", \"\").equals(System.getProperty(\"sb.ran.$site\"))) { \
    System.setProperty(\"sb.ran.$site\", System.getProperty(\"sb.test\", \"\")); \
    try (java.io.Writer sbFile = new java.io.FileWriter(System.getenv().getOrDefault(\"TMPDIR\", \"/tmp\") + \"/$footprints\", true)) \
    { sbFile.write(System.getProperty(\"sb.test\", \"\") + \"\\t$site\\n\"); } catch (java.io.IOException sbError) {} }";

fn footprints(source: &Source, file_site: usize, bodies: &[(usize, Body<'_>)]) -> Vec<Insertion> {
    let mark = |site: usize| FOOTPRINT.replace("$site", &site.to_string());
    let root = source.root();
    let class = root.named_children(&mut root.walk()).find(|part| part.kind() == "class_declaration");
    let is_test_class = source.nodes.iter().any(|node| node.test) || source.path.stem().ends_with("Test");
    let members = class.and_then(|class| class.child_by_field_name("body")).filter(|_| is_test_class);
    let begin = format!("{{ System.setProperty(\"sb.test\", \"#{file_site}\"); {} }}", mark(file_site));
    let initializers = members.map(|members| (members.start_byte() + 1, format!("static {begin} {begin}")));
    initializers.into_iter().chain(bodies.iter().flat_map(|(site, body)| body.starting_with(&mark(*site)))).collect()
}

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
