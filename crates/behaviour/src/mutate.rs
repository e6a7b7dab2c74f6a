//! Makes inputs that are near known ones. A value keeps its type, since one of another type is merely malformed.

use std::collections::HashSet;
use std::mem::discriminant;

use fastrand::Rng;
use switchback_languages::{Callable, Group, GroupKind, ParameterKind, Value};

use crate::Input;
use crate::dictionary::{Dictionary, Place, without_ids};

/// Lists and texts do not grow beyond these lengths, and numbers beyond this size unless the code has them.
const LONGEST_LIST: usize = 24;
const LONGEST_TEXT: usize = 200;
const LARGEST: i128 = 1_000_000;
/// The most methods that are called on a receiver before the function is.
const MOST_CALLS_FIRST: usize = 4;
/// Characters of each class that code tends to tell apart.
const LETTERS: &[char] =
    &[' ', ' ', 'a', 'b', 'e', 'y', 'z', 'A', 'Z', '0', '1', '9', '.', ',', '-', '_', '/', '\n', 'é', '€', '😀'];

pub(crate) struct Mutator<'a> {
    pub(crate) dictionary: Dictionary,
    callable: &'a Callable,
    random: Rng,
}

impl<'a> Mutator<'a> {
    pub(crate) fn new(dictionary: Dictionary, callable: &'a Callable) -> Self {
        Self { dictionary, callable, random: Rng::with_seed(1) }
    }

    pub(crate) fn pick<'v, T>(&mut self, items: &'v [T]) -> Option<&'v T> {
        self.random.choice(items)
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    /// The inputs that have one of the function's constants, or a number next to one, at one place of `input`.
    pub(crate) fn with_constants(&self, input: &[Value]) -> Vec<Input> {
        let Dictionary { numbers, texts, .. } = &self.dictionary;
        let mut inputs = Vec::new();
        for place in self.dictionary.places(input).into_iter().take(12) {
            let near = numbers.iter().take(8).flat_map(|number| [*number, number + 1.0, number - 1.0]);
            let values: Vec<_> = match place.of(input) {
                Value::Int(_) => near.chain([0.0, 1.0, -1.0]).map(|number| Value::Int(number as i128)).collect(),
                Value::Float(_) => near.chain([0.0, -1.0]).map(Value::Float).collect(),
                Value::Text(_) => texts.iter().take(12).cloned().chain([String::new()]).map(Value::Text).collect(),
                Value::Bool(truth) => vec![Value::Bool(!truth)],
                _ => Vec::new(),
            };
            inputs.extend(values.into_iter().map(|value| place.set(input, value)));
        }
        inputs
    }

    /// `input` with one or a few changes.
    pub(crate) fn vary(&mut self, input: &[Value]) -> Input {
        let mut varied = self.vary_once(input);
        while self.one_in(2) {
            varied = self.vary_once(&varied);
        }
        varied
    }

    fn vary_once(&mut self, input: &[Value]) -> Input {
        let mut places = self.dictionary.places(input);
        // Each argument gets its turn, however many parts another has.
        let argument = self.random.usize(..input.len().max(1));
        let is_whole = self.one_in(3);
        places.retain(|place| place.path[0] == argument && (!is_whole || place.path.len() == 1));
        let Some(place) = self.pick(&places) else { return input.to_vec() };
        let value = self.replacement(place, input).unwrap_or_else(|| self.near(place.of(input), &place.name, input));
        place.set(input, value)
    }

    /// Now and then, a value that is not made from the one at `place`.
    fn replacement(&mut self, place: &Place, input: &[Value]) -> Option<Value> {
        let parameter = self.callable.parameters.get(place.path[0]).filter(|_| place.path.len() == 1);
        let is_free =
            parameter.is_some_and(|it| matches!(it.kind, ParameterKind::Positional | ParameterKind::KeywordOnly));
        let has_no_parts = matches!(place.of(input), Value::Absent | Value::Null | Value::Opaque | Value::Same(_));
        if is_free && parameter?.default.is_some() && self.one_in(10) {
            Some(Value::Absent)
        } else if is_free && self.dictionary.expects_null && self.one_in(25) {
            Some(Value::Null)
        } else if parameter.is_some_and(|it| it.kind == ParameterKind::Receiver) && !self.one_in(3) {
            let (method, arguments) = self.random.choice(&self.dictionary.methods)?;
            let receiver = place.of(input);
            let is_call = |part: &&Value| matches!(part, Value::Group(group) if group.kind == GroupKind::After);
            let calls =
                std::iter::successors(Some(receiver).filter(is_call), |call| call.items().first().filter(is_call));
            let items = [std::slice::from_ref(receiver), arguments].concat();
            (calls.count() < MOST_CALLS_FIRST).then(|| Value::labelled(GroupKind::After, method, items))
        } else if self.takes_any_type(place) && self.one_in(6) {
            let list = Value::group(GroupKind::List, Vec::new());
            let scalars = [Value::Bool(true), Value::Bool(false), Value::Int(1), Value::Float(1.0), Value::Float(1.5)];
            self.random.choice(Vec::from_iter(scalars.into_iter().chain([Value::Text("1".into()), Value::Null, list])))
        } else if has_no_parts || self.one_in(10) {
            self.random.choice(self.dictionary.seen_at(&place.name)).cloned()
        } else {
            None
        }
    }

    /// Whether the function tells types apart, and tests have put values of several types at `place`.
    fn takes_any_type(&self, place: &Place) -> bool {
        let seen =
            self.dictionary.seen_at(&place.name).iter().filter(|value| !matches!(value, Value::Absent | Value::Null));
        self.dictionary.tests_types && seen.map(discriminant).collect::<HashSet<_>>().len() > 1
    }

    fn near(&mut self, value: &Value, place: &str, input: &[Value]) -> Value {
        match value {
            Value::Bool(truth) => Value::Bool(!truth),
            Value::Int(number) => Value::Int(self.int(*number, input)),
            Value::Float(number) => Value::Float(self.float(*number, input)),
            Value::Char(letter) => Value::Char(self.letter(&[*letter])),
            Value::Text(text) => Value::Text(self.text(text, input)),
            Value::Bytes(bytes) => {
                let text = self.text(&bytes.iter().copied().map(char::from).collect::<String>(), input);
                Value::Bytes(text.chars().map(|letter| letter as u8).collect())
            }
            Value::Atom { text, code } => self.atom(text, code, input).unwrap_or_else(|| value.clone()),
            Value::Group(group) => {
                Value::Group(Group { items: self.items(group, place, input), label: group.label.clone(), ..*group })
            }
            Value::Absent | Value::Null | Value::Opaque | Value::Same(_) => value.clone(),
        }
    }

    /// A number that the input has elsewhere, or the length of one of its parts. Code often compares those.
    fn related(&mut self, input: &[Value]) -> f64 {
        let number = |part: &Value| match part {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::Text(text) => Some(text.chars().count() as f64),
            Value::Group(group) if group.kind == GroupKind::List => Some(group.items.len() as f64),
            _ => None,
        };
        let numbers: Vec<_> = input.iter().flat_map(Value::parts).take(200).filter_map(number).collect();
        self.random.choice(numbers).unwrap_or(0.0)
    }

    fn constant(&mut self) -> f64 {
        early_choice(&mut self.random, &self.dictionary.numbers).copied().unwrap_or(2.0)
    }

    fn int(&mut self, number: i128, input: &[Value]) -> i128 {
        let nudge = self.random.i128(-1..=1);
        let varied = match self.random.usize(..14) {
            0 | 1 => return (self.constant() as i128).saturating_add(nudge),
            2 => number.saturating_add(1),
            3 => number.saturating_sub(1),
            4 => number.saturating_add(self.random.i128(-10..=10)),
            5 => number.saturating_neg(),
            6 => number.saturating_mul(self.random.i128(2..=10)),
            7 => number / self.random.i128(2..=10),
            8 => (self.related(input) as i128).saturating_add(nudge),
            9 => number.saturating_add(self.constant() as i128),
            10 => (self.constant() as i128).saturating_mul(self.random.i128(1..=12)).saturating_add(nudge),
            11 => self.random.i128(0..=3),
            12 => self.random.i128(-3..=20),
            _ => self.random.i128(0..=200),
        };
        if varied.saturating_abs() <= LARGEST.max(number.saturating_abs().saturating_add(10)) {
            varied
        } else {
            number / 2
        }
    }

    fn float(&mut self, number: f64, input: &[Value]) -> f64 {
        let nudge = [0.0, 0.0, 0.5, -0.5, 0.25, 0.1, -0.1, 0.01, -0.01][self.random.usize(..9)];
        let varied = match self.random.usize(..7) {
            0 => self.constant() + nudge,
            1 => self.related(input) + nudge,
            2 => number + nudge,
            3 => -number,
            4 => number * [0.5, 2.0, 0.1, 10.0][self.random.usize(..4)],
            _ => self.int(number as i128, input) as f64 + nudge,
        };
        // Keep it short to write.
        if varied.abs() < 1e9 && varied.abs() > 1e-3 { (varied * 1e6).round() / 1e6 } else { varied }
    }

    /// A character of `own`, one that the code has, or one of the usual classes.
    fn letter(&mut self, own: &[char]) -> char {
        let constant = self.random.choice(&self.dictionary.texts).map(|text| text.chars().collect::<Vec<_>>());
        let found = match self.random.usize(..7) {
            0..=2 => self.random.choice(own).copied(),
            3 | 4 => constant.and_then(|letters| self.random.choice(letters)),
            5 => self.code_point(),
            _ => None,
        };
        found.or(self.random.choice(LETTERS).copied()).unwrap_or('a')
    }

    /// A printable character whose number the code has, or one next to it.
    fn code_point(&mut self) -> Option<char> {
        let number = self.constant() + f64::from(self.random.i8(-1..=1));
        char::from_u32(number as u32).filter(|letter| !letter.is_control())
    }

    /// A text that the code has, or that the input has.
    fn word(&mut self, input: &[Value]) -> String {
        let texts = input.iter().flat_map(Value::parts).take(200).map(Value::as_text).filter(|text| !text.is_empty());
        let own: Vec<_> = texts.collect();
        let found = match self.one_in(4) || self.dictionary.texts.is_empty() {
            true => self.random.choice(own),
            false => early_choice(&mut self.random, &self.dictionary.texts).map(String::as_str),
        };
        found.unwrap_or("a").into()
    }

    fn text(&mut self, text: &str, input: &[Value]) -> String {
        let mut letters: Vec<_> = text.chars().collect();
        // Code tends to treat the two ends apart.
        let at = match self.random.usize(..4) {
            0 => 0,
            1 => letters.len(),
            _ => self.random.usize(..=letters.len()),
        };
        let one = at.min(letters.len().saturating_sub(1))..(at + 1).min(letters.len());
        let span = at..self.random.usize(at..=letters.len());
        let letter = self.letter(&letters);
        match self.random.usize(..14) {
            0 | 1 => letters.insert(at, letter),
            2 | 3 => _ = letters.splice(one, [letter]),
            4 => _ = letters.drain(one),
            5 => _ = letters.drain(span),
            6 => letters = letters[span].to_vec(),
            7 => _ = letters.splice(at..at, letters[span].to_vec()),
            8 => _ = letters.splice(at..at, self.word(input).chars()),
            9 => _ = letters.splice(span, self.word(input).chars()),
            10 => return self.word(input),
            11 => {
                for letter in &mut letters[if self.random.bool() { one } else { span }] {
                    *letter =
                        if letter.is_lowercase() { letter.to_ascii_uppercase() } else { letter.to_ascii_lowercase() };
                }
            }
            12 => {
                return self.with_other_number(text, input).unwrap_or_else(|| format!("{text}{}", self.int(1, input)));
            }
            _ => self.reorder(&mut letters),
        }
        letters.into_iter().take(LONGEST_TEXT.max(text.len() + 10)).collect()
    }

    /// `text` with one of its runs of digits changed as a number would be.
    fn with_other_number(&mut self, text: &str, input: &[Value]) -> Option<String> {
        let runs: Vec<_> =
            text.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()).collect();
        let numbers: Vec<_> = (0..runs.len()).filter(|at| runs[*at][0].is_ascii_digit()).collect();
        let at = self.random.choice(numbers)?;
        let number = self.int(str::from_utf8(runs[at]).ok()?.parse().ok()?, input).to_string();
        String::from_utf8([&runs[..at], &[number.as_bytes()], &runs[at + 1..]].concat().concat()).ok()
    }

    fn reorder<T>(&mut self, items: &mut [T]) {
        match self.random.usize(..3) {
            _ if items.is_empty() => {}
            0 => items.reverse(),
            1 => items.swap(self.random.usize(..items.len()), self.random.usize(..items.len())),
            _ => self.random.shuffle(items),
        }
    }

    fn atom(&mut self, text: &str, code: &str, input: &[Value]) -> Option<Value> {
        let owner = |name: &str| name.rsplit_once(['.', ':']).map(|(owner, _)| owner.to_owned());
        let siblings: Vec<_> = self.dictionary.members.iter().filter(|member| owner(member) == owner(text)).collect();
        match self.random.choice(siblings) {
            Some(sibling) => Some(Value::code(sibling)),
            None if text == code && text.ends_with([')', 'n']) => self.with_other_number(text, input).map(Value::code),
            None => None,
        }
    }

    fn items(&mut self, group: &Group, place: &str, input: &[Value]) -> Vec<Value> {
        let mut items = group.items.clone();
        let is_uniform = items.windows(2).all(|pair| discriminant(&pair[0]) == discriminant(&pair[1]));
        match group.kind {
            GroupKind::List | GroupKind::Set => self.vary_sequence(&mut items, place, input),
            // A long tuple of one type serves as a list.
            GroupKind::Tuple if is_uniform && items.len() > 3 => self.vary_sequence(&mut items, place, input),
            GroupKind::Optional if items.is_empty() => items.push(self.new_item(&[], place, input)),
            GroupKind::Optional if self.one_in(4) => items.clear(),
            GroupKind::Map => self.vary_entries(&mut items, place, input),
            _ => {}
        }
        items
    }

    fn new_item(&mut self, items: &[Value], place: &str, input: &[Value]) -> Value {
        let place = format!("{place}[]");
        let known = if items.is_empty() || self.one_in(4) { self.dictionary.seen_at(&place) } else { items };
        let model = self.random.choice(known).or(items.first()).map_or(Value::Int(1), without_ids);
        if self.one_in(3) { model } else { self.near(&model, &place, input) }
    }

    fn vary_sequence(&mut self, items: &mut Vec<Value>, place: &str, input: &[Value]) {
        let at = self.random.usize(..=items.len());
        match self.random.usize(..10) {
            0 | 1 if at < items.len() => _ = items.remove(at),
            2 => items.truncate(at),
            3 => _ = items.drain(..at),
            4 => self.reorder(items),
            5 => items.sort_by_cached_key(|item| {
                if let Value::Int(number) = item { (*number, String::new()) } else { (0, item.as_text().into()) }
            }),
            6 => *items = (0..self.random.usize(1..=6)).map(|_| self.new_item(items, place, input)).collect(),
            7 if items.len() < LONGEST_LIST => items.extend(items.iter().skip(at).map(without_ids).collect::<Vec<_>>()),
            _ if items.len() < LONGEST_LIST => items.insert(at, self.new_item(items, place, input)),
            _ => {}
        }
    }

    fn vary_entries(&mut self, items: &mut Vec<Value>, place: &str, input: &[Value]) {
        let models = [&items[..]].into_iter().chain(self.dictionary.seen_at(place).iter().map(Value::items));
        let entries: Vec<_> = models.flat_map(|items| items.as_chunks::<2>().0).collect();
        let [key, value] = match self.random.choice(entries) {
            Some(entry) => entry.each_ref().map(without_ids),
            None => [Value::Text("a".into()), Value::Int(1)],
        };
        let key = if self.one_in(3) { key } else { self.near(&key, "", input) };
        if !items.is_empty() && self.one_in(3) {
            let at = 2 * self.random.usize(..items.len() / 2);
            items.drain(at..at + 2);
        } else if items.len() < 2 * LONGEST_LIST && !items.iter().step_by(2).any(|own| *own == key) {
            items.extend([key, value]);
        }
    }
}

/// Any of `items`, but often one of the first few.
fn early_choice<'v, T>(random: &mut Rng, items: &'v [T]) -> Option<&'v T> {
    let count = if random.usize(..3) == 0 { items.len().min(3) } else { items.len() };
    random.choice(&items[..count])
}
