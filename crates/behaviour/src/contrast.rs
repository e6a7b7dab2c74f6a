//! Says whether two outcomes of a call differ, and how.

use std::collections::BTreeSet;
use std::mem::discriminant;

use switchback_instrument::write_value;
use switchback_languages::{Construct, Group, GroupKind, Statement, Tag, Value};
use switchback_text as text;

use crate::function::{LONGEST_SHOWN, source_name};
use crate::{Function, Outcome, Status};

/// A value that is longer than this is described by the part that differs.
const LONGEST_WHOLE: usize = 80;
/// Floats count as equal within this share of their size, since another order of operations rounds otherwise.
const ROUNDING: f64 = 1e-9;

pub(crate) struct Comparer<'a> {
    function: &'a Function<'a>,
    /// Names that only some versions have. A field or a class of such a name was added, removed or renamed.
    one_sided: BTreeSet<&'a str>,
    /// Whether the first version may put its results in no particular order.
    is_unordered: bool,
}

/// The first place at which two values differ, such as `.items[2]`, and what each has there.
struct Mismatch<'v> {
    path: String,
    values: [Option<&'v Value>; 2],
}

impl<'a> Comparer<'a> {
    pub(crate) fn new(function: &'a Function<'a>) -> Self {
        let first = &function.versions[0];
        let tokens = first.tokens();
        let sorts = tokens.iter().any(|token| token.text.to_lowercase().contains("sort"));
        let uses_hashing = first.code.mentions_tag(tokens, Tag::Hashed)
            || first.code.source.steps(first.node.range.clone()).iter().any(|step| {
                Statement::new(first.code, first.code.within(step.range.clone())).shows(Construct::Unordered)
            });
        Self { function, one_sided: function.one_sided_words(), is_unordered: uses_hashing && !sorts }
    }

    /// Whether an input has an object with a field that some versions do not know.
    pub(crate) fn is_foreign(&self, input: &[Value]) -> bool {
        let mut objects = input.iter().flat_map(Value::parts).filter_map(|part| match part {
            Value::Group(group) if group.kind == GroupKind::Object => Some(group),
            _ => None,
        });
        objects.any(|object| object.entries().any(|(field, _)| self.one_sided.contains(source_name(field.as_text()))))
    }

    pub(crate) fn are_same(&self, one: &Outcome, other: &Outcome) -> bool {
        match (one.status, other.status) {
            (Status::Returned, Status::Returned) => self.mismatch_of(one, other).is_none(),
            (Status::Rejected | Status::Failed, Status::Rejected | Status::Failed) => one.result == other.result,
            (ours, theirs) => ours == theirs,
        }
    }

    /// A phrase for `own` that shows how it differs from `other`, such as `5` or `None, with self.total = 3`.
    pub(crate) fn describe(&self, own: &Outcome, other: &Outcome) -> String {
        let spell = self.function.language().probing.spell_value;
        let result = match own.status {
            Status::Returned => spell(&own.result),
            Status::Rejected | Status::Failed => return format!("an error ({})", own.result.as_text()),
            Status::Stuck | Status::Unfit => return "no answer: it hangs or crashes".into(),
        };
        let mismatch = self.mismatch_of(own, other).filter(|_| other.status == Status::Returned);
        let Some((subject, Mismatch { path, values: [value, _] })) = mismatch else {
            return text::cut(&result, LONGEST_SHOWN);
        };
        let is_short = |outcome: &Outcome| spell(&outcome.result).len() <= LONGEST_WHOLE;
        let detail = match (subject, value) {
            (Subject::Result, _) if path.is_empty() || is_short(own) && is_short(other) => result,
            (Subject::Result, None) => format!("a result without {path}"),
            (Subject::Result, Some(value)) => format!("a result with {path} = {}", spell(value)),
            (Subject::Printed, _) => format!("{}, printing {}", brief(&result), spell(&own.printed)),
            (Subject::Argument(name), value) => {
                format!("{}, {}", brief(&result), effect(&format!("{name}{path}"), value, spell))
            }
        };
        text::cut(&detail, LONGEST_SHOWN)
    }

    fn mismatch_of<'v>(&self, one: &'v Outcome, other: &'v Outcome) -> Option<(Subject<'a>, Mismatch<'v>)> {
        let parameters = self.function.callable().parameters.iter();
        let arguments = parameters.zip(one.arguments.iter().zip(&other.arguments));
        let arguments = arguments.map(|(parameter, pair)| (Subject::Argument(&parameter.name), pair));
        let mut pairs = [(Subject::Result, (&one.result, &other.result))]
            .into_iter()
            .chain(arguments)
            .chain([(Subject::Printed, (&one.printed, &other.printed))]);
        pairs.find_map(|(subject, (one, other))| Some((subject, self.mismatch(one, other)?)))
    }

    fn mismatch<'v>(&self, one: &'v Value, other: &'v Value) -> Option<Mismatch<'v>> {
        let is_same = match (one, other) {
            (Value::Opaque, _) | (_, Value::Opaque) | (Value::Same(_), Value::Same(_)) => true,
            (Value::Float(one), Value::Float(other)) => is_close(*one, *other),
            (Value::Int(int), Value::Float(float)) | (Value::Float(float), Value::Int(int)) => {
                is_close(*int as f64, *float)
            }
            (Value::Int(int), Value::Bool(truth)) | (Value::Bool(truth), Value::Int(int)) => {
                let guessing = self.function.language().probing.guessing.as_ref();
                guessing.is_some_and(|guessing| guessing.are_truths_numbers) && *int == i128::from(*truth)
            }
            (Value::Atom { text: one, .. }, Value::Atom { text: other, .. }) => {
                one == other || self.is_renamed(one) || self.is_renamed(other)
            }
            (Value::Group(ours), Value::Group(theirs)) if self.are_of_one_type(ours, theirs) => {
                if ours.kind.has_keys() {
                    return self.mismatch_of_entries(ours, theirs);
                } else if ours.items.len() == theirs.items.len() && ours.kind == GroupKind::List {
                    return self.mismatch_of_lists(ours, theirs);
                }
                let mut pairs = ours.items.iter().zip(&theirs.items);
                ours.items.len() == theirs.items.len() && pairs.all(|(one, other)| self.mismatch(one, other).is_none())
            }
            _ => one == other,
        };
        (!is_same).then(|| Mismatch { path: String::new(), values: [Some(one), Some(other)] })
    }

    /// Whether the name of a class or a function is one that not every version has.
    fn is_renamed(&self, name: &str) -> bool {
        !name.contains('.') && self.one_sided.contains(name)
    }

    fn are_of_one_type(&self, one: &Group, other: &Group) -> bool {
        let is_labelled = matches!(one.kind, GroupKind::Object | GroupKind::New);
        one.kind == other.kind
            && (!is_labelled
                || one.label == other.label
                || self.is_renamed(&one.label) && self.is_renamed(&other.label))
    }

    fn mismatch_of_lists<'v>(&self, one: &'v Group, other: &'v Group) -> Option<Mismatch<'v>> {
        let sorted = |list: &Group| {
            let mut items: Vec<_> = list.items.iter().map(write_value).collect();
            items.sort();
            items
        };
        let mut pairs = one.items.iter().zip(&other.items).enumerate();
        let first =
            pairs.find_map(|(index, (one, other))| Some(self.mismatch(one, other)?.below(&format!("[{index}]"))));
        first.filter(|_| !self.is_unordered || sorted(one) != sorted(other))
    }

    fn mismatch_of_entries<'v>(&self, one: &'v Group, other: &'v Group) -> Option<Mismatch<'v>> {
        let language = self.function.language();
        // Both are sorted, so a key is usually at the same index in each.
        let find = |group: &'v Group, index: usize, key: &Value| {
            let at_index = group.entries().nth(index).filter(|(own, _)| *own == key);
            at_index.or_else(|| group.entries().find(|(own, _)| *own == key)).map(|(_, value)| value)
        };
        let of_one =
            one.entries().enumerate().map(|(index, (key, value))| (key, [Some(value), find(other, index, key)]));
        let only_other = other.entries().enumerate().filter(|(index, (key, _))| find(one, *index, key).is_none());
        of_one.chain(only_other.map(|(_, (key, value))| (key, [None, Some(value)]))).find_map(|(key, values)| {
            let name = source_name(key.as_text());
            let is_ignored = match (one.kind, values) {
                (GroupKind::Stub, _) => language.words(Tag::Log).contains(&name),
                (GroupKind::Object, _) if self.one_sided.contains(name) => true,
                // How a private field is represented is the class's own business.
                (GroupKind::Object, [Some(one), Some(other)]) => {
                    Group::is_private(key.as_text()) && !is_same_sort(one, other)
                }
                _ => false,
            };
            let mismatch = match values {
                _ if is_ignored => return None,
                [Some(one), Some(other)] => self.mismatch(one, other)?,
                values => Mismatch { path: String::new(), values },
            };
            Some(mismatch.below(&match one.kind {
                GroupKind::Map => format!("[{}]", (language.probing.spell_value)(key)),
                _ => format!(".{name}"),
            }))
        })
    }
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    Result,
    Argument(&'a str),
    Printed,
}

impl Mismatch<'_> {
    fn below(self, step: &str) -> Self {
        Self { path: format!("{step}{}", self.path), ..self }
    }
}

fn is_close(one: f64, other: f64) -> bool {
    let tolerance = ROUNDING * one.abs().max(other.abs()).max(1e-3);
    one == other || one.is_nan() && other.is_nan() || tolerance.is_finite() && (one - other).abs() <= tolerance
}

fn is_same_sort(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Group(one), Value::Group(other)) => one.kind == other.kind && one.label == other.label,
        (Value::Null, _) | (_, Value::Null) => true,
        _ => discriminant(one) == discriminant(other),
    }
}

fn brief(result: &str) -> &str {
    if result.len() <= LONGEST_WHOLE { result } else { "the same result" }
}

fn effect(place: &str, value: Option<&Value>, spell: fn(&Value) -> String) -> String {
    match value {
        None => format!("without {place}"),
        Some(Value::Group(Group { kind: GroupKind::Callback, items, .. })) => {
            let call =
                |call: &Value| format!("{place}({})", call.items().iter().map(spell).collect::<Vec<_>>().join(", "));
            match items.get(1..).unwrap_or_default() {
                [] => format!("with no call of {place}"),
                calls => format!("after calling {}", text::list_truncated(calls.iter().map(call))),
            }
        }
        Some(value) => format!("with {place} = {}", spell(value)),
    }
}
