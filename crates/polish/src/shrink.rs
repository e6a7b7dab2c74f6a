//! Removes from a patch the steps of the search that it does not need.
//!
//! A step is one worker's proposal, and is kept or removed as a whole. The tests cannot say which of its lines are
//! needed, since they may still pass with half of a correct change undone.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use switchback_hints::Result;
use switchback_languages::{Language, NodeKind, Tag};
use switchback_perception::CodeIndex;
use switchback_state::{FileContents, State, merge};
use switchback_text::identifiers;

/// Returns the smallest form of `fix` that was found, and how many steps were dropped. `passes` tests each form that is
/// tried.
pub fn shrink(
    index: &CodeIndex,
    base: &State,
    fix: &State,
    passes: &dyn Fn(&State) -> Result<bool>,
) -> Result<(State, usize)> {
    let later = fix.lineage().take_while(|state| state.id() != base.id());
    let steps: Vec<_> = later.zip(fix.lineage().skip(1)).collect();
    let reshaped = reshaped(index, base, fix);
    let mut smallest = fix.clone();
    let mut dropped = 0;
    // Try the latest step first, since it may be the only user of an earlier one.
    for (after, before) in steps {
        let Some(rest) = undo(&smallest, before, after)?.filter(|rest| rest.id() != base.id()) else { continue };
        let written = added_text(before, after);
        let touched = &identifiers(&written) | &identifiers(&added_text(after, before));
        let is_used = !introduced(&written).is_disjoint(&identifiers(&added_text(base, &rest)));
        if !is_used && reshaped.is_disjoint(&touched) && passes(&rest)? {
            smallest = rest;
            dropped += 1;
        }
    }
    Ok((smallest, dropped))
}

/// `state` without the step from `before` to `after`. `None` if another step has changed the same lines.
fn undo(state: &State, before: &State, after: &State) -> Result<Option<State>> {
    let mut files = FileContents::new();
    for path in before.differences(after) {
        let file = match [after, state, before].map(|version| version.file(path)) {
            [then, now, old] if then == now => old,
            [Some((then, _)), Some((now, mode)), Some((old, _))] => match merge(&then, &now, &old)? {
                Ok(content) => Some((content, mode)),
                Err(_) => return Ok(None),
            },
            _ => return Ok(None),
        };
        files.insert(path.to_owned(), file);
    }
    Ok(Some(state.with(files)))
}

/// The lines that `after` has in place of those of `before`.
fn added_text(before: &State, after: &State) -> Vec<u8> {
    before.hunks_to(after).into_iter().flat_map(|hunk| hunk.text).collect()
}

/// The names of the functions that were removed or have a new signature. Their callers must stay updated, whether or
/// not a test runs them.
fn reshaped(index: &CodeIndex, base: &State, fix: &State) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (old, new) in
        base.differences(fix).into_iter().filter_map(|path| index.source(base, path).zip(index.source(fix, path)))
    {
        for node in old.nodes.iter().filter(|node| node.kind == NodeKind::Function) {
            let now = new.nodes.iter().find(|candidate| candidate.symbol == node.symbol && candidate.nth == node.nth);
            if now.and_then(|now| new.compact_signature(now)) != old.compact_signature(node) {
                names.extend(
                    node.symbol
                        .split('.')
                        .rev()
                        .find(|part| !matches!(*part, "__init__" | "constructor"))
                        .map(String::from),
                );
            }
        }
    }
    names
}

/// The names that lines of code import, define or assign.
fn introduced(text: &[u8]) -> BTreeSet<String> {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        let heading = Language::any_pattern(|language| language.syntax.headings);
        let declaration = Language::any_pattern(|language| language.words(Tag::Declare));
        let pattern = format!(r"\b(?:import|use) (.*)|\b(?:{heading}|{declaration}) (\w+)|([\w, ]+)(?::.*?)?=[^=]");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let text = String::from_utf8_lossy(text);
    let found = NAMES.captures_iter(&text).filter_map(|found| found.iter().skip(1).flatten().next());
    found.flat_map(|names| identifiers(names.as_str().as_bytes())).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use switchback_cancel::Cancel;
    use switchback_events::Edit;
    use switchback_state::{Base, Project};

    use super::*;

    const CODE: &str = "def f():\n    return 1\n\n\ndef g():\n    return 2\n\n\ndef h():\n    return f()\n";

    /// The code after `steps` are applied and shrunk, if the tests need only the text `needed`. Each step is a list of
    /// replacements.
    fn shrunk(steps: &[&[(&str, &str)]], needed: &str) -> String {
        let [root, pins] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::fs::write(root.path().join("m.py"), CODE).unwrap();
        let cancel = Cancel::default();
        let base = State::of(Arc::new(Base::pin(Project::at(root.path()).unwrap(), pins.path(), &cancel).unwrap()));
        let text = |state: &State| String::from_utf8(state.read("m.py").unwrap().to_vec()).unwrap();
        let mut fix = base.clone();
        for step in steps {
            let new = step.iter().fold(text(&fix), |code, (old, new)| code.replacen(old, new, 1));
            fix = fix.edit(&[Edit::between("m.py".as_ref(), text(&fix).as_bytes(), new.as_bytes())]).unwrap();
        }
        text(&shrink(&CodeIndex::new(&cancel), &base, &fix, &|state| Ok(text(state).contains(needed))).unwrap().0)
    }

    #[test]
    fn a_step_goes_whole_or_stays_whole() {
        let left = shrunk(&[&[("1", "10")], &[("2", "20"), ("return f()", "return -f()")]], "20");
        assert_eq!(left, CODE.replace('2', "20").replace("return f()", "return -f()"));
    }

    #[test]
    fn a_step_stays_if_the_rest_relies_on_it() {
        let caller = shrunk(&[&[("def f()", "def f(x)")], &[("return f()", "return f(3)")]], "f(x)");
        assert!(caller.contains("return f(3)"));
        let import = shrunk(&[&[("def f", "import os\ndef f")], &[("return f()", "return os.sep")]], "sep");
        assert!(import.contains("import os"));
    }
}
