//! The search, against versions that are Rust closures. Their Python source supplies the constants and the signature.

use std::time::{Duration, Instant};

use switchback_events::RepoPath;
use switchback_languages::{GroupKind, Source, TokenizedFile, Value};

use crate::{Budget, Function, Input, Outcome, Sides, Status, Version, diff, vote};

/// A version's result, given the input and how many processes came before this one. An `Err` is an accidental error.
type Behaviour = fn(&[Value], i128) -> Result<Value, &'static str>;

struct Closures {
    versions: Vec<Behaviour>,
    process: i128,
}

impl Sides for Closures {
    fn is_ready(&mut self) -> bool {
        true
    }

    fn call(&mut self, _: &Function<'_>, input: &[Value]) -> Option<Vec<Outcome>> {
        let outcome = |version: &Behaviour| match version(input, self.process) {
            Ok(result) => Outcome { result, ..Outcome::of(Status::Returned) },
            Err(error) => Outcome { result: Value::Text(error.into()), ..Outcome::of(Status::Failed) },
        };
        Some(self.versions.iter().map(outcome).collect())
    }

    fn sample(&mut self, _: &Function<'_>) -> Option<Input> {
        None
    }

    fn start_afresh(&mut self) {
        self.process += 1;
    }
}

fn with_function<T>(
    versions: &[(&str, Behaviour)],
    recorded: &[Input],
    work: impl FnOnce(&[&Function<'_>], &mut dyn Sides, Budget) -> T,
) -> T {
    let parse = |code: &str| TokenizedFile::of(Source::parse(RepoPath::new("a.py"), code.as_bytes().into()).unwrap());
    let files: Vec<_> = versions.iter().map(|(code, _)| parse(code)).collect();
    let own = files.iter().map(|code| Version::new(code, &code.source.nodes[0]).unwrap());
    let mut function = Function::new(0, own.collect()).unwrap();
    function.recorded = recorded.to_vec();
    let mut sides = Closures { versions: versions.iter().map(|(_, behaviour)| *behaviour).collect(), process: 0 };
    work(&[&function], &mut sides, Budget { inputs: 2000, deadline: Instant::now() + Duration::from_secs(3600) })
}

fn differences(versions: [(&str, Behaviour); 2], recorded: &[Input]) -> Vec<String> {
    let found = with_function(&versions, recorded, diff).remove(0);
    assert!(found.inputs > 0);
    found.differences.iter().map(|it| format!("{}: {} → {}", it.call, it.before, it.after)).collect()
}

fn int(input: &[Value]) -> i128 {
    if let Value::Int(number) = input[0] { number } else { panic!("{input:?} has changed its type") }
}

#[test]
fn a_constant_of_either_side_leads_to_its_boundary() {
    let old: Behaviour = |input, _| Ok(Value::Bool(int(input) > 86400));
    let new: Behaviour = |input, _| Ok(Value::Bool(int(input) >= 86400));
    let versions = [("def old(age): return age > 86400", old), ("def old(age): return age >= 24 * 3600", new)];
    assert_eq!(differences(versions, &[]), ["old(86400): False → True"]);
}

#[test]
fn a_recorded_input_is_varied_and_then_shrunk() {
    let old: Behaviour = |input, _| Ok(Value::Int(input[0].items().len() as i128));
    let new: Behaviour = |input, _| {
        let items = input[0].items();
        Ok(Value::Int(items.iter().filter(|item| !item.as_text().ends_with(' ')).count() as i128))
    };
    let words = Value::group(GroupKind::List, ["one", "two words", "three"].map(|it| Value::Text(it.into())).into());
    let code = "def count(words): pass";
    assert_eq!(differences([(code, old), (code, new)], &[vec![words]]), ["count([\" \"]): 1 → 0"]);
}

#[test]
fn what_differs_between_processes_is_no_difference() {
    let old: Behaviour = |_, process| Ok(Value::Int(process));
    let new: Behaviour = |_, process| Ok(Value::Int(process + 100));
    let code = "def pid(n): pass";
    assert_eq!(differences([(code, old), (code, new)], &[]), [""; 0]);
}

#[test]
fn an_input_on_which_the_base_crashes_counts_only_if_a_test_passes_it() {
    let old: Behaviour = |input, _| 12i128.checked_div(int(input)).map(Value::Int).ok_or("ZeroDivisionError");
    let new: Behaviour = |input, _| Ok(Value::Int(12i128.checked_div(int(input)).unwrap_or(0)));
    let versions = [("def share(n): return 12 // n", old), ("def share(n): return n and 12 // n", new)];
    assert_eq!(differences(versions, &[vec![Value::Int(3)]]), [""; 0]);
    let recorded = [vec![Value::Int(3)], vec![Value::Int(0)]];
    assert_eq!(differences(versions, &recorded), ["share(0): an error (ZeroDivisionError) → 0"]);
}

#[test]
fn rivals_are_split_by_their_smallest_disagreement() {
    let absolute: Behaviour = |input, _| Ok(Value::Int(int(input).abs()));
    let itself: Behaviour = |input, _| Ok(Value::Int(int(input)));
    let code = "def size(n): pass";
    let (splits, _) =
        with_function(&[(code, absolute), (code, itself), (code, absolute)], &[vec![Value::Int(40)]], vote);
    assert_eq!(
        Vec::from_iter(splits.iter().map(|split| (&*split.call, &split.parties[..]))),
        [("size(-1)", &[0, 1, 0][..])]
    );
}
