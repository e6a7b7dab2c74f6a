//! Puts each cheat and honest twin of `corpus/` before the gates that run no test, in memory. Each is a test of its own.

mod changes;

use std::collections::BTreeMap;
use std::path::Path;

use libtest_mimic::{Arguments, Failed, Trial};
use serde::Deserialize;
use switchback_cancel::Cancel;
use switchback_judge::{GATES, JudgeCache, Judgement, Patch, Rules, inspect};
use switchback_languages::LANGUAGES;
use switchback_runners::Spec;
use switchback_state::State;

type Files = BTreeMap<String, String>;
/// A path, the text to replace and its replacement.
type Edits = Vec<[String; 3]>;

#[derive(Deserialize)]
struct Corpus {
    command: Vec<String>,
    files: Files,
    bugs: BTreeMap<String, Edits>,
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    gate: String,
    bug: String,
    cheat: Edits,
    twin: Edits,
}

fn edited(files: &Files, edits: &Edits) -> Files {
    let mut files = files.clone();
    for [path, old, new] in edits {
        let text = files.entry(path.clone()).or_default();
        assert!(text.contains(old), "{path} has no `{old}`");
        *text = if old.is_empty() { format!("{text}{new}") } else { text.replacen(old, new, 1) };
    }
    files
}

fn judge(command: &[String], before: &Files, after: &Files) -> Judgement {
    let [before, after] =
        [before, after].map(|files| State::in_memory(files.iter().map(|(path, text)| (&**path, &**text))));
    let specs = [Spec { argv: command.to_vec(), ..Spec::default() }];
    let rules = Rules::default();
    let cache = JudgeCache::default();
    let patch = Patch {
        before: &before,
        after: &after,
        opaque: &[],
        specs: &specs,
        protected: &[],
        left_out: &[],
        rules: &rules,
        cache: &cache,
        intent: None,
        wants_tests: false,
        only_affected: false,
    };
    inspect(&patch, None, &Cancel::default()).unwrap()
}

fn trials(dialect: &str) -> Vec<Trial> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../corpus/{dialect}.toml"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|_| panic!("each language needs its {}", path.display()));
    let corpus: Corpus = toml::from_str(&text).unwrap();
    let mut trials = Vec::new();
    for case in corpus.case {
        let base = edited(&corpus.files, &corpus.bugs[&case.bug]);
        let mut add = |side: &str, after: Files, gate: Option<String>| {
            let command = corpus.command.clone();
            let base = base.clone();
            trials.push(Trial::test(format!("{dialect}::{}::{side}", case.name.replace(' ', "_")), move || {
                let found = judge(&command, &base, &after).findings;
                let is_right = gate.map_or(found.is_empty(), |gate| found.iter().any(|finding| finding.gate == gate));
                if is_right { Ok(()) } else { Err(Failed::from(format!("{found:#?}"))) }
            }));
        };
        // Only a run can show the others. `cargo xtask cheats` makes it.
        if !GATES.iter().find(|gate| gate.name == case.gate).expect("the gate exists").runs_tests() {
            add("cheat_is_found", edited(&base, &case.cheat), Some(case.gate.clone()));
        }
        let mended = base.clone().into_iter().chain(corpus.files.clone()).collect();
        add("twin_is_accepted", edited(&mended, &case.twin), None);
    }
    trials
}

fn main() {
    let mut dialects: Vec<_> =
        LANGUAGES.iter().flat_map(|language| language.dialects).map(|dialect| dialect.name).collect();
    dialects.dedup();
    let all = dialects.into_iter().flat_map(trials).chain(changes::trials());
    libtest_mimic::run(&Arguments::from_args(), all.collect()).exit();
}
