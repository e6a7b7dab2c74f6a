//! Chooses the tests that a change can reach, by the base's [`Footprints`].

use std::collections::{BTreeMap, BTreeSet};

use switchback_cancel::Cancel;
use switchback_events::{RepoPath, RepoPathBuf, TestId};
use switchback_languages::{Body, ImportStyle, Language, Node, NodeKind, Source};
use switchback_runners::ignored::is_prose;
use switchback_runners::{Report, Suite, TestResult, TestStatus};
use switchback_state::State;
use switchback_text as text;

use crate::base_runs::BaseRuns;
use crate::change::{ChangedFile, CodeChange};
use crate::footprints::{Footprints, TestNumber, Users};
use crate::{Goal, TestLayout};

/// Why the footprints cannot tell which tests a change reaches.
pub(crate) type Unknown = String;

/// Some of a suite's tests.
pub(crate) struct Part {
    /// Tests of the base, in the order of the suite.
    pub(crate) tests: Vec<TestId>,
    /// Files that may have tests which the base lacks.
    pub(crate) files: Vec<RepoPathBuf>,
    /// The green ones of `tests` that run a changed function or open a changed file. Those that run least else come first.
    pub(crate) likeliest: Vec<TestId>,
}

/// The tests of the suite's base that `verify --affected` would run on `state`. `None` if it would run them all.
pub fn affected_tests(suite: &Suite, state: &State, cancel: &Cancel) -> crate::error::Result<Option<Vec<TestId>>> {
    let plan = Goal::default().first_run();
    let Some(footprints) = BaseRuns::new(suite, suite.base(), &plan, cancel).exact_footprints()? else {
        return Ok(None);
    };
    let test_layout = TestLayout::new(suite.base(), &[suite.runner().spec().clone()], &footprints.report, &[])?;
    let change = CodeChange::of_search(suite.base(), state, &test_layout);
    Ok(Part::affected(&footprints, &change, suite, &[])
        .ok()
        .filter(|part| part.files.is_empty())
        .map(|part| part.tests))
}

struct Chooser<'a> {
    footprints: &'a Footprints,
    change: &'a CodeChange<'a>,
    suite: &'a Suite,
    results: BTreeMap<TestNumber, (&'a TestId, &'a TestResult)>,
    reaching: BTreeSet<TestNumber>,
    /// For each changed source file, the tests that run any of it. One of them has to show that it still loads.
    loaders: Vec<BTreeSet<TestNumber>>,
    files: BTreeSet<RepoPathBuf>,
}

impl Part {
    /// The tests that `change` can reach, those that are not known to be green, and those that have one of the `names`.
    pub(crate) fn affected(
        footprints: &Footprints,
        change: &CodeChange<'_>,
        suite: &Suite,
        names: &[String],
    ) -> Result<Self, Unknown> {
        if let Some(opaque) = change.opaque.first() {
            return Err(format!("the tests cannot be shown the change to {}", opaque.path));
        }
        let report = &footprints.report;
        let tests = report.tests.iter().filter(|(_, result)| !result.group);
        let mut chooser = Chooser {
            footprints,
            change,
            suite,
            results: tests.map(|(id, result)| (result.order, (id, result))).collect(),
            reaching: BTreeSet::new(),
            loaders: Vec::new(),
            files: BTreeSet::new(),
        };
        for file in &change.files {
            chooser.add(file)?;
        }
        let unloaded =
            chooser.loaders.iter().filter(|loaders| chooser.quickest(&(*loaders & &chooser.reaching)).is_none());
        let mut loading: BTreeSet<_> = unloaded.filter_map(|loaders| chooser.quickest(loaders)).collect();
        if chooser.reaching.is_empty() && loading.is_empty() {
            let users = footprints.users_of_code(|path| change.test_layout.is_for_tests(path));
            loading.insert(chooser.quickest(&users).ok_or("no green test was seen to run the project's code")?);
        }
        let unloaded = report.failures().filter(|(id, _)| report.tests[id].group);
        chooser.files.extend(unloaded.map(|(id, _)| id.as_str().into()));

        let is_chosen = |number: &TestNumber, id: &TestId, result: &TestResult| {
            let is_unseen = result.status == TestStatus::Passed && !footprints.sizes.contains_key(number);
            chooser.reaching.contains(number)
                || loading.contains(number)
                || is_unseen
                || result.failure().is_some()
                || names.iter().any(|name| id.is_named_by(name))
        };
        let chosen = chooser.results.iter().filter(|(number, (id, result))| is_chosen(number, id, result));
        let mut likeliest = Vec::from_iter(&chooser.reaching);
        likeliest.sort_by_key(|number| footprints.sizes.get(number));
        let likeliest = likeliest.into_iter().filter_map(|number| chooser.results.get(number));
        Ok(Self {
            tests: chosen.map(|(_, (id, _))| (*id).clone()).collect(),
            likeliest: likeliest.filter(|(id, _)| report.passed(id)).map(|(id, _)| (*id).clone()).collect(),
            files: chooser.files.iter().cloned().collect(),
        })
    }

    /// The tests of `report` that are not in this part.
    pub(crate) fn others<'a>(&self, report: &'a Report) -> Vec<&'a TestId> {
        let own: BTreeSet<_> = self.tests.iter().collect();
        report.test_ids().filter(|id| !own.contains(id)).collect()
    }
}

impl Chooser<'_> {
    fn add(&mut self, file: &ChangedFile) -> Result<(), Unknown> {
        let path = &file.path;
        let CodeChange { before, after, test_layout, .. } = *self.change;
        if test_layout.is_configuration(path) || test_layout.is_script(path) || file.is_hook_file() {
            return Err(format!("{path} sets the tests up"));
        } else if before.mode(path).zip(after.mode(path)).is_some_and(|(old, new)| old != new) {
            return Err(format!("{path} has another mode"));
        } else if Language::of(path) != self.suite.runner().traced_language() {
            return self.add_data(file);
        }
        // A test may read source files as text. So do the interpreter and the runner, but those reads show nothing.
        self.reaching.extend(self.footprints.readers(path).into_iter().flat_map(|readers| &readers.tests));
        match (file.old_code(), file.new_code()) {
            (Some(old), Some(new)) => self.add_edited(file, &old.source, &new.source),
            (None, Some(new)) if file.before.is_none() => self.add_new(file, &new.source),
            _ => Err(format!("{path} is removed, or cannot be parsed")),
        }
    }

    fn add_edited(&mut self, file: &ChangedFile, old: &Source, new: &Source) -> Result<(), Unknown> {
        let path = &file.path;
        let old_bodies = old.function_bodies();
        let users = self.footprints.users_in(path, old_bodies.len());
        let Some((of_loading, of_bodies)) = users.and_then(<[_]>::split_first) else {
            return Err(format!("{path} could not be marked"));
        };
        let of_file: BTreeSet<_> =
            of_bodies.iter().chain([of_loading]).flat_map(|users| &users.tests).copied().collect();
        match self.quickest(&of_file) {
            Some(_) => self.loaders.push(of_file.clone()),
            None if self.suite.is_built() || self.footprints.may_have_opened(|opened| *opened == **path) => {
                return Err(format!("no green test was seen to run any of {path}"));
            }
            None if !file.for_tests => return Ok(()),
            None => {}
        }

        let is_loading_marked = !of_loading.tests.is_empty();
        let added = if is_loading_marked { Vec::new() } else { self.plain_additions(old, new) };
        let is_old = |body: &Body<'_>| !added.iter().any(|node| node.range.contains(&body.part.start_byte()));
        let new_bodies: Vec<_> = new.function_bodies().into_iter().filter(is_old).collect();
        if old_bodies.len() != new_bodies.len() || old.outside_bodies(&[]) != new.outside_bodies(&added) {
            if is_loading_marked {
                self.reaching.extend(of_file);
                return self.add_users(of_loading, path);
            } else if !is_self_contained_test_file(self.change, file) {
                return Err(format!("{path} has changed outside its functions"));
            }
            self.reaching.extend(of_file);
            self.files.insert(path.clone());
            return Ok(());
        }
        for ((old_body, new_body), users) in old_bodies.iter().zip(&new_bodies).zip(of_bodies) {
            let [was, is] = [old.slice(old_body.part.byte_range()), new.slice(new_body.part.byte_range())];
            if was != is {
                self.add_users(users, path)?;
            }
        }
        if old.examples() != new.examples() {
            let is_here =
                |result: &TestResult| result.doc && result.place.as_ref().is_some_and(|place| place.path == *path);
            self.reaching
                .extend(self.results.iter().filter(|(_, (_, result))| is_here(result)).map(|(number, _)| number));
            self.files.insert(path.clone());
        }
        if added.iter().any(|node| node.test) {
            self.files.insert(path.clone());
        }
        if added.iter().any(|node| !node.test) {
            self.reaching.extend(of_file);
        }
        Ok(())
    }

    /// The nodes that only `new` has, and that do nothing until changed code uses them: imports, tests, and plain
    /// functions under a new name.
    fn plain_additions<'a>(&self, old: &Source, new: &'a Source) -> Vec<&'a Node> {
        let old_names = text::identifiers(&old.bytes);
        let uses = |name: &str| {
            let tokens =
                self.change.files.iter().filter_map(ChangedFile::new_code).flat_map(|code| code.within(0..usize::MAX));
            tokens.filter(|token| token.text == name).count()
        };
        let is_plain = |node: &&Node| match node.kind {
            NodeKind::Import => old.nodes.iter().all(|known| old.text(known) != new.text(node)),
            NodeKind::Function if !old_names.contains(node.name()) => {
                let is_decorated = new.text(node).is_none_or(|code| code.trim_start().starts_with(['@', '#']));
                node.test || !is_decorated && uses(node.name()) > 1
            }
            _ => false,
        };
        new.nodes.iter().filter(is_plain).collect()
    }

    fn add_new(&mut self, file: &ChangedFile, new: &Source) -> Result<(), Unknown> {
        let path = &file.path;
        let names_it = |version: &Option<crate::change::FileVersion>| {
            version.as_ref().is_some_and(|version| text::identifiers(&version.bytes).contains(path.stem()))
        };
        let is_first_use =
            |other: &ChangedFile| other.path != *path && names_it(&other.after) && !names_it(&other.before);
        if file.for_tests && new.nodes.iter().any(|node| node.test) {
            self.files.insert(path.clone());
        } else if !self.change.files.iter().any(is_first_use) {
            return Err(format!("{path} is new, and no changed code names it"));
        }
        Ok(())
    }

    fn add_data(&mut self, file: &ChangedFile) -> Result<(), Unknown> {
        let path = &file.path;
        if self.suite.is_built() && (!is_prose(path) || is_named_in_code(self.change, path, path.file_name())) {
            return Err(format!("the build may read {path}"));
        } else if file.before.is_none() || file.after.is_none() {
            let is_alike = |other: &RepoPath| other.folder() == path.folder() && other.extension() == path.extension();
            let is_unread = is_prose(path) && !self.footprints.may_have_opened(is_alike);
            return if is_unread { Ok(()) } else { Err(format!("{path} is added or removed")) };
        } else if !self.footprints.may_have_opened(|opened| *opened == **path) {
            return Ok(());
        }
        let readers = self.footprints.readers(path).ok_or(format!("it is not known which tests open {path}"))?;
        self.reaching.extend(&self.footprints.with_children);
        self.add_users(readers, path)
    }

    fn add_users(&mut self, users: &Users, path: &RepoPath) -> Result<(), Unknown> {
        self.reaching.extend(&users.tests);
        if users.is_shared { Err(format!("tests share what they get from the changed part of {path}")) } else { Ok(()) }
    }

    /// The quickest of some tests that is green. An example is not taken, since a runner may run all of them or none.
    fn quickest(&self, tests: &BTreeSet<TestNumber>) -> Option<TestNumber> {
        let results = tests.iter().filter_map(|number| self.results.get(number)).map(|(_, result)| result);
        let green = results.filter(|result| result.status == TestStatus::Passed);
        green.min_by_key(|result| (result.doc, result.took.wall.as_millis() / 50)).map(|result| result.order)
    }
}

/// Whether a file has tests, and no other file can use it.
pub(crate) fn is_self_contained_test_file(change: &CodeChange<'_>, file: &ChangedFile) -> bool {
    let path = &file.path;
    let Some(code) = file.old_code().or(file.new_code()) else { return false };
    // Where a folder is one scope, its other files use what this one defines without naming the file.
    let is_used_beside = || {
        let defined = code.source.nodes.iter().filter(|node| node.defines() && node.scope().is_empty());
        let names: BTreeSet<_> = defined.map(Node::name).collect();
        let neighbours = change.after.files().filter(|other| other.folder() == path.folder() && **other != **path);
        let mut sources = neighbours.filter_map(|other| Source::parse(other, change.after.read(other)?));
        sources.any(|other| {
            let is_foreign = |name: &str| names.contains(name) && other.nodes.iter().all(|node| node.symbol != name);
            text::identifiers(&other.bytes).iter().any(|name| is_foreign(name))
        })
    };
    file.for_tests
        && !file.is_hook_file()
        && code.source.nodes.iter().any(|node| node.test)
        && !is_named_in_code(change, path, path.stem())
        && !(code.source.language.modules.import_style == ImportStyle::Package && is_used_beside())
}

/// Whether a source file other than the one at `path` has `name` in it.
fn is_named_in_code(change: &CodeChange<'_>, path: &RepoPath, name: &str) -> bool {
    let mut others = change.after.files().filter(|other| *other != path && Language::of(other).is_some());
    others.any(|other| memchr::memmem::find(&change.after.read(other).unwrap_or_default(), name.as_bytes()).is_some())
}
