//! Starts a driver for one file on each side, by means of one of that side's own tests.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use switchback_behaviour::{Budget, Driver, DriverSetup, Drivers, Function, Sides};
use switchback_cancel::Cancel;
use switchback_events::{Edit, RepoPath, TestId};
use switchback_languages::{Dialect, DriverHost, GroupKind, Language, Source, Value};
use switchback_runners::{Report, Suite};
use switchback_state::State;
use switchback_text as text;

use crate::TestLayout;

/// The most files that are searched for the definitions of types.
const MOST_FILES: usize = 5000;
const TIME_AFTER_START: Duration = Duration::from_secs(1);

/// A probed state, with what is known of its tests.
pub(crate) struct Side<'a> {
    pub(crate) state: &'a State,
    pub(crate) report: &'a Report,
    /// The version of the file whose functions are to be called.
    pub(crate) source: &'a Source,
    /// The types of the objects that they will be given.
    pub(crate) types: &'a BTreeSet<&'a str>,
}

/// The file of a test, in the given language.
pub(crate) fn test_file<'a>(id: &TestId, report: &'a Report, test_files: &[&'a RepoPath]) -> Option<&'a RepoPath> {
    let place = report.tests.get(id)?.place.as_ref().map(|place| place.path.as_path());
    // A report without places names a test's class, and a file is named after that.
    let is_named = |path: &&RepoPath| id.scope().split(['.', '$', '/']).any(|part| part == path.stem());
    place.filter(|path| test_files.contains(path)).or_else(|| test_files.iter().copied().find(is_named))
}

pub(crate) fn test_files<'a>(state: &'a State, language: &Language, layout: &TestLayout) -> Vec<&'a RepoPath> {
    state.files().filter(|path| Language::of(path) == Some(language) && layout.is_test_file(path)).collect()
}

/// The types of the objects that tests have passed to some functions.
pub(crate) fn types_of<'a>(functions: impl Iterator<Item = &'a Function<'a>>) -> BTreeSet<&'a str> {
    let values = functions.flat_map(|function| function.recorded.iter().chain(&function.borrowed).flatten());
    let label = |part: &'a Value| match part {
        Value::Group(group) if group.kind == GroupKind::Object => Some(group.label.as_str()),
        _ => None,
    };
    values.flat_map(Value::parts).filter_map(label).collect()
}

impl Side<'_> {
    fn with_registered_types(&self) -> State {
        let language = self.source.language;
        let Some(register) = language.probing.register_types.filter(|_| !self.types.is_empty()) else {
            return self.state.clone();
        };
        let edit = |path: &RepoPath| {
            let bytes = self.state.read(path)?;
            let code = register(&text::decode(&bytes), self.types);
            (!code.is_empty()).then(|| Edit {
                path: path.to_owned(),
                range: bytes.len()..bytes.len(),
                text: code.into(),
            })
        };
        let is_module = |path: &&RepoPath| Language::of(path) == Some(language) && !Dialect::is_component_file(path);
        let sources = self.state.files().filter(is_module).take(MOST_FILES);
        self.state.edit(&Vec::from_iter(sources.filter_map(edit))).unwrap_or_else(|_| self.state.clone())
    }

    /// `reaching` are tests that are known to load the file. `None` if no test can start a driver.
    pub(crate) fn setup(&self, layout: &TestLayout, reaching: &[TestId]) -> Option<DriverSetup> {
        let Self { report, source, .. } = *self;
        let state = &self.with_registered_types();
        let time_to_start = Duration::from_secs(60) + report.elapsed * 2;
        let setup = |state: State, test| DriverSetup { state, test, path: source.path.clone(), time_to_start };
        let Some(start_driver) = source.language.probing.start_driver else {
            return Some(setup(state.clone(), Some(TestId::driver_of(&source.path))));
        };
        let test_files = test_files(state, source.language, layout);
        let is_test = |id: &&TestId| report.tests.get(*id).is_some_and(|result| !result.group && !result.doc);
        // In a monorepo, the nearest test is the likeliest to be able to load the file.
        let nearness = |path: &RepoPath| source.path.folders().filter(|folder| path.is_in(folder)).count();
        let placed = |id: &TestId| Some((Some(id.clone()), test_file(id, report, &test_files)?));
        let known = reaching.iter().filter(is_test).find_map(placed);
        let loads_it = known.is_some();
        let (test, path) = known
            .or_else(|| {
                let all = report.tests.keys().filter(is_test).take(5000).filter_map(placed);
                all.max_by_key(|(id, path)| (nearness(path), id.as_ref().is_some_and(|id| report.passed(id))))
            })
            .or_else(|| {
                // The command does not say which tests it runs, so any file that it names will do.
                let is_run = |path: &RepoPath| layout.is_script(path);
                Some((None, *test_files.iter().max_by_key(|path| (is_run(path), nearness(path)))?))
            })?;
        let test_file = Source::parse(path, state.read(path)?)?;
        let test_name = test.as_ref().map_or("", TestId::function_name);
        let (at, code) = start_driver(&DriverHost { test_file: &test_file, test_name, probed: source, loads_it })?;
        Some(setup(state.edit(&[Edit { path: path.to_owned(), range: at..at, text: code.into() }]).ok()?, test))
    }
}

/// What was done with some drivers.
pub(crate) struct Driven<T> {
    pub(crate) result: T,
    /// Why some driver could not be used, or not to the end.
    pub(crate) trouble: Option<String>,
    /// The name by which the last side's driver found the file's module.
    pub(crate) module: String,
}

/// Starts the drivers, calls `work` with them and with what is left of the budget, and ends them.
pub(crate) fn with_drivers<T>(
    suite: &Suite,
    setups: &[DriverSetup],
    budget: Budget,
    cancel: &Cancel,
    work: impl FnOnce(&mut Drivers<'_, '_, '_>, Budget) -> T,
) -> Driven<T> {
    std::thread::scope(|scope| {
        let mut drivers: Vec<_> = setups.iter().map(|setup| Driver::start(scope, suite, setup, cancel)).collect();
        let mut sides = Drivers(&mut drivers);
        sides.is_ready();
        // Starting can take all the time that there is, where it needs a build. The calls themselves are quick.
        let deadline = budget.deadline.max(Instant::now() + TIME_AFTER_START);
        let result = work(&mut sides, Budget { deadline, ..budget });
        let trouble = drivers.iter().find_map(|driver| driver.trouble.clone());
        Driven { result, trouble, module: drivers.last().map(|driver| driver.module.clone()).unwrap_or_default() }
    })
}
