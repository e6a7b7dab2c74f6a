use std::ops::Range;

use strum::IntoEnumIterator;
use switchback_events::Edit;
use switchback_languages::{Body, Node, Source};
use switchback_state::State;

use crate::insertions::Insertions;
use crate::{RECORDS_FILE, RecordKind};

/// Collects the instrumentation to insert into the files of one state. Sites are numbered from 0, in the order in which
/// they are made.
#[derive(Default)]
pub struct Instrumenter {
    insertions: Insertions,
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

    /// Returns `state` with all the instrumentation inserted, or `None` if the edits do not apply to its files.
    pub fn finish(self, state: &State) -> Option<State> {
        state.edit(&[self.replacements, self.insertions.into_edits()].concat()).ok()
    }

    fn new_site(&mut self) -> usize {
        self.sites += 1;
        self.sites - 1
    }

    /// Inserts `first` and `last` around the statements of a body. Outer bodies are wrapped first.
    fn wrap(&mut self, source: &Source, body: &Body<'_>, first: &str, last: &str) {
        if !self.insertions.has(&source.path) {
            self.add_prelude(source);
        }
        let [open, give, close] = if body.is_bare { ["{", "return ", "}"] } else { ["", "", ""] };
        self.insertions.wrap(&source.path, body.inside.clone(), &[open, first, give].concat(), &[last, close].concat());
    }

    /// The edits that give a file its language's prelude, and nothing else.
    pub fn prelude(source: &Source) -> Vec<Edit> {
        let mut instrumenter = Self::default();
        instrumenter.add_prelude(source);
        instrumenter.insertions.into_edits()
    }

    fn add_prelude(&mut self, source: &Source) {
        let [before, after] = source.language.instrumentation.prelude;
        let mut cursor = source.root().walk();
        let mut statements = source.root().named_children(&mut cursor);
        let first = statements.find(|part| !part.is_extra() && !source.bytes[part.byte_range()].starts_with(b"#!/"));
        if let Some(first) = first {
            self.insertions.wrap(&source.path, first.byte_range(), before, after);
        }
    }
}

/// Expands each `$record(KIND)` and `$site` in a template.
fn fill(source: &Source, template: &str, site: usize) -> String {
    let mut code = template.to_owned();
    for kind in RecordKind::iter() {
        let placeholder = format!("$record({kind})");
        if code.contains(&placeholder) {
            let record = source.language.instrumentation.record.replace("$kind", &kind.to_string());
            code = code.replace(&placeholder, &record.replace("$notes", RECORDS_FILE));
        }
    }
    code.replace("$site", &site.to_string())
}
