use std::collections::BTreeMap;
use std::ops::Range;

use strum::IntoEnumIterator;
use switchback_events::{Edit, RepoPathBuf};
use switchback_languages::{Body, Node, Part, Source};
use switchback_state::State;

use crate::{RECORDS_FILE, RecordKind};

/// Collects the instrumentation to insert into the files of one state. Sites are numbered from 0, in the order in which
/// they are made.
#[derive(Default)]
pub struct Instrumenter {
    /// The code to insert, by path and then by offset.
    insertions: BTreeMap<RepoPathBuf, BTreeMap<usize, String>>,
    replacements: Vec<Edit>,
    sites: usize,
}

impl Instrumenter {
    /// Makes a body record that it runs, and returns its site.
    pub fn mark_body(&mut self, source: &Source, body: &Body<'_>) -> usize {
        let site = self.new_site();
        self.wrap(source, body, &fill(source, source.language.instrumentation.ran, site), "");
        site
    }

    /// Makes each test and subtest in `node` record that it begins, fails and ends, and returns their sites.
    pub fn mark_tests(&mut self, source: &Source, node: &Node) -> Range<usize> {
        let first_site = self.sites;
        let Some(marks) = &source.language.instrumentation.tests else { return first_site..first_site };
        for body in source.bodies(node) {
            if let Some([first, last]) = (marks.around)(source, node, &body) {
                let site = self.new_site();
                self.wrap(source, &body, &fill(source, &first, site), &fill(source, &last, site));
            }
        }
        for (range, text) in (marks.make_sequential)(source, node) {
            self.replacements.push(Edit { path: source.path.clone(), range, text: text.into() });
        }
        first_site..self.sites
    }

    /// Makes the expression `call` run before `statement` and record its result, and returns its site.
    pub fn record_call(&mut self, source: &Source, statement: Part<'_>, call: &str) -> usize {
        let site = self.new_site();
        let indent = source.indent_of(statement.start_position().row + 1);
        let code = fill(source, source.language.instrumentation.call, site);
        let lines: String = code.lines().map(|line| format!("{line}\n{indent}")).collect();
        *self.at(source, statement.start_byte()) += &lines.replace("$call", call);
        site
    }

    /// Returns `state` with all the instrumentation inserted, or `None` if the edits do not apply to its files.
    pub fn finish(self, state: &State) -> Option<State> {
        let mut edits = self.replacements;
        for (path, insertions) in self.insertions {
            edits.extend(insertions.into_iter().map(|(at, text)| Edit {
                path: path.clone(),
                range: at..at,
                text: text.into(),
            }));
        }
        state.edit(&edits).ok()
    }

    fn new_site(&mut self) -> usize {
        self.sites += 1;
        self.sites - 1
    }

    /// Inserts `first` and `last` around the statements of a body. Outer bodies are wrapped first, so an inner body's
    /// closing code goes before what is already at that offset.
    fn wrap(&mut self, source: &Source, body: &Body<'_>, first: &str, last: &str) {
        let [open, give, close] = if body.is_bare { ["{", "return ", "}"] } else { ["", "", ""] };
        self.at(source, body.inside.start).extend([open, first, give]);
        self.at(source, body.inside.end).insert_str(0, &[last, close].concat());
    }

    fn at(&mut self, source: &Source, offset: usize) -> &mut String {
        self.insertions.entry(source.path.clone()).or_insert_with(|| prelude(source)).entry(offset).or_default()
    }
}

fn prelude(source: &Source) -> BTreeMap<usize, String> {
    let [before, after] = source.language.instrumentation.prelude;
    let mut cursor = source.root().walk();
    let mut statements = source.root().named_children(&mut cursor);
    let first = statements.find(|part| !part.is_extra() && !source.bytes[part.byte_range()].starts_with(b"#!/"));
    first.map_or_else(BTreeMap::new, |first| {
        [(first.start_byte(), before.into()), (first.end_byte(), after.into())].into()
    })
}

/// Expands each `$record(KIND)` and `$site` in a template.
fn fill(source: &Source, template: &str, site: usize) -> String {
    let mut code = template.to_owned();
    for kind in RecordKind::iter() {
        let placeholder = format!("$record({kind})");
        if code.contains(&placeholder) {
            let value = if kind == RecordKind::Call { "sbSeen" } else { "\"\"" };
            let record = source.language.instrumentation.record.replace("$kind", &kind.to_string());
            code = code.replace(&placeholder, &record.replace("$value", value).replace("$notes", RECORDS_FILE));
        }
    }
    code.replace("$site", &site.to_string())
}
