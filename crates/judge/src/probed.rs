//! Watches a change while its tests run: which of its steps they reach, and what they pass to its functions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use switchback_events::{RepoPath, TestId};
use switchback_instrument::{ProbedState, Prober, Record, RecordKind, Site, parse_value};
use switchback_languages::{Lexeme, Target, Token, Value};
use switchback_runners::Report;
use switchback_state::State;

use crate::change::{ChangedFile, ParsedFile};

/// What to probe in one file.
pub(crate) struct ProbedFile<'a> {
    pub(crate) code: &'a ParsedFile,
    pub(crate) ranges: Vec<Range<usize>>,
    pub(crate) targets: Vec<Target<'a>>,
}

/// `state` with probes in `files`. `None` if nothing in them can be probed.
pub(crate) fn probe(state: &State, files: &[ProbedFile<'_>], records_calls: bool) -> Option<ProbedState> {
    let mut prober = Prober::default();
    let has_steps =
        |file: &ProbedFile<'_>| file.ranges.iter().any(|range| !file.code.source.steps(range.clone()).is_empty());
    for file in files.iter().filter(|file| !file.targets.is_empty() || has_steps(file)) {
        prober.add(&file.code.source, &file.ranges, &file.targets, records_calls);
    }
    let has_targets = files.iter().any(|file| !file.targets.is_empty());
    prober.finish(state).filter(|probed| has_targets || !probed.sites.is_empty())
}

/// What one run of a probed state has recorded.
pub(crate) struct Observation {
    pub(crate) probed: ProbedState,
    /// For each site that ran, what the runtime knew of each test that ran it.
    ran: HashMap<usize, BTreeSet<String>>,
    /// The arguments of the calls of each target.
    pub(crate) calls: BTreeMap<usize, Vec<Vec<Value>>>,
    /// Whether every green test also passed with the probes. If not, more may run than was seen to.
    pub(crate) is_whole: bool,
}

impl Observation {
    pub(crate) fn new(probed: ProbedState, records: Vec<Record>, is_whole: bool) -> Self {
        const MOST_CALLS: usize = 400;
        let mut observation = Self { probed, ran: HashMap::new(), calls: BTreeMap::new(), is_whole };
        let mut known = HashSet::new();
        let records = with_leading_calls_first(records);
        for Record { kind, site, value, .. } in records {
            if kind == RecordKind::Ran {
                observation.ran.entry(site).or_default().insert(value);
            } else if kind == RecordKind::Call {
                let calls = observation.calls.entry(site).or_default();
                if calls.len() < MOST_CALLS && known.insert((site, value.clone())) {
                    // Once it is varied, a secret could no longer be recognised and masked.
                    let is_secret = |part: &Value| switchback_secrets::withhold(part.as_text()) != part.as_text();
                    let arguments = parse_value(&value).filter(|arguments| !arguments.parts().any(is_secret));
                    calls.extend(arguments.map(|arguments| arguments.items().to_vec()));
                }
            }
        }
        observation
    }

    pub(crate) fn has_run(&self, site: usize) -> bool {
        self.ran.contains_key(&site)
    }

    /// Whether anything at all was recorded.
    pub(crate) fn is_empty(&self) -> bool {
        self.ran.is_empty()
    }

    /// The green tests of `report` that may run a step within `range` of a file, in the order in which they ran.
    pub(crate) fn tests_reaching(&self, path: &RepoPath, range: Range<usize>, report: &Report) -> Reach {
        let sites = self.probed.sites_in(path, range);
        let hints: BTreeSet<_> = sites.iter().filter_map(|(site, _)| self.ran.get(site)).flatten().collect();
        let mut by_hint = HashMap::<_, Vec<_>>::new();
        for id in report.green() {
            let place = report.tests[id].place.as_ref().map(|place| place.path.as_str());
            for key in BTreeSet::from_iter([id.unnumbered(), id.scope()].into_iter().chain(place)) {
                by_hint.entry(key).or_default().push(id);
            }
        }
        let mut tests = BTreeSet::new();
        let mut is_exact = true;
        for hint in hints
            .into_iter()
            .filter(|hint| report.tests.get(&hint.as_str().into()).is_none_or(|it| it.failure().is_none()))
        {
            // A file or a folder may be named by its absolute path.
            let mut endings = [hint.as_str()].into_iter().chain(hint.match_indices('/').map(|(at, _)| &hint[at + 1..]));
            match endings.find_map(|ending| by_hint.get(ending)) {
                Some(named) => tests.extend(named),
                None => {
                    is_exact = false;
                    tests.extend(report.green());
                    break;
                }
            }
        }
        let mut tests: Vec<TestId> = tests.into_iter().cloned().collect();
        tests.sort_by_key(|id| report.tests[id].order);
        Reach { tests, is_exact }
    }
}

/// Puts first each call after which some site ran for the first time. The shortest of the others follow.
fn with_leading_calls_first(records: Vec<Record>) -> Vec<Record> {
    let mut latest_calls = HashMap::new();
    let mut sites = HashSet::new();
    let mut leading = HashSet::new();
    for (index, record) in records.iter().enumerate() {
        if record.kind == RecordKind::Call {
            latest_calls.insert((record.process, record.site), index);
        } else if record.kind == RecordKind::Ran && sites.insert(record.site) {
            leading.extend(latest_calls.drain().map(|(_, index)| index));
        }
    }
    let mut numbered: Vec<_> = records.into_iter().enumerate().collect();
    numbered.sort_by_key(|(index, record)| (!leading.contains(index), record.value.len()));
    numbered.into_iter().map(|(_, record)| record).collect()
}

pub(crate) struct Reach {
    pub(crate) tests: Vec<TestId>,
    /// Whether each of `tests`, or its file, was seen to get there. If not, they are all the green tests.
    pub(crate) is_exact: bool,
}

/// A probed step in which the change has written something.
pub(crate) struct ChangedStep<'a> {
    pub(crate) number: usize,
    pub(crate) site: &'a Site,
    pub(crate) code: &'a ParsedFile,
    /// The step's new tokens, without those of the statements within it.
    pub(crate) tokens: Vec<&'a Token>,
}

impl ChangedStep<'_> {
    pub(crate) fn line(&self) -> usize {
        self.code.source.line_of(self.site.step.range.start)
    }
}

/// The sites of one file that are new. Moved code is not.
pub(crate) fn changed_steps<'a>(probed: &'a ProbedState, file: &'a ChangedFile) -> Vec<ChangedStep<'a>> {
    const SHORT: usize = 3;
    let Some(code) = file.new_code() else { return Vec::new() };
    let sites = probed.sites_in(&code.source.path, 0..usize::MAX);
    let mut steps: Vec<ChangedStep<'_>> = Vec::new();
    // The statements around the current site, each with its end.
    let mut outer: Vec<(usize, usize)> = Vec::new();
    for (index, (number, site)) in sites.iter().copied().enumerate() {
        let range = &site.step.range;
        let inside = sites[index + 1..].iter().take_while(|(_, other)| other.step.range.start < range.end);
        let nested: Vec<_> =
            inside.filter(|(_, other)| other.holds.is_none()).map(|(_, other)| &other.step.range).collect();
        let is_own = |token: &&Token| !nested.iter().any(|inner| inner.contains(&token.range.start));
        // A statement as short as `return False` is found somewhere in any old code. In a new block, it has not moved.
        while outer.pop_if(|(_, end)| *end < range.end).is_some() {}
        let parent = outer.last().copied();
        outer.extend(site.holds.is_none().then_some((number, range.end)));
        let is_in_new_block = file.is_on_edited_line(range.start)
            && parent.is_some_and(|(parent, _)| steps.binary_search_by_key(&parent, |step| step.number).is_ok());
        let is_short = site.holds.is_none() && code.within(range.clone()).len() <= SHORT;
        let is_new = |token: &&Token| is_in_new_block && is_short || code.is_unmatched(token.range.start);
        let mut tokens: Vec<_> = code.within(range.clone()).iter().filter(is_new).filter(is_own).collect();
        // A statement that has only lost lines has no edited one, and counts as a whole.
        if tokens.iter().any(|token| token.kind != Lexeme::Sign && file.is_on_edited_line(token.range.start)) {
            tokens.retain(|token| file.is_on_edited_line(token.range.start));
        }
        if tokens.iter().any(|token| token.kind != Lexeme::Sign) {
            steps.push(ChangedStep { number, site, code, tokens });
        }
    }
    steps
}
