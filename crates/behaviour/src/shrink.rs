//! Makes an input as small as it can be while it still shows the same thing.

use switchback_languages::{Callable, Group, GroupKind, Value};

use crate::Input;
use crate::dictionary::Dictionary;

const MOST_TRIES: usize = 400;

/// The smallest input that is found by steps from `input` for which `still_shows` holds.
pub(crate) fn shrink(
    mut input: Input,
    dictionary: &Dictionary,
    callable: &Callable,
    mut still_shows: impl FnMut(&[Value]) -> bool,
) -> Input {
    let mut tries = 0;
    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        let mut index = 0;
        while let Some(place) = dictionary.places(&input).into_iter().nth(index).filter(|_| tries < MOST_TRIES) {
            let value = place.of(&input);
            let is_optional = place.path.len() == 1 && callable.parameters[place.path[0]].default.is_some();
            let left_out = (is_optional && *value != Value::Absent).then_some(Value::Absent);
            let candidates = left_out.into_iter().chain(smaller(value)).take(MOST_TRIES - tries);
            let found = candidates.map(|value| place.set(&input, value)).find(|candidate| {
                tries += 1;
                still_shows(candidate)
            });
            match found {
                Some(smaller) => {
                    input = smaller;
                    has_shrunk = true;
                }
                None => index += 1,
            }
        }
    }
    input
}

/// A measure of how hard an input is to read.
pub(crate) fn size(input: &[Value]) -> usize {
    let own = |part: &Value| match part {
        Value::Absent => 0,
        Value::Int(number) => number.to_string().len(),
        Value::Float(number) => number.to_string().len(),
        Value::Text(text) | Value::Atom { text, .. } => 1 + text.len(),
        Value::Bytes(bytes) => 1 + bytes.len(),
        _ => 1,
    };
    input.iter().flat_map(Value::parts).map(own).sum()
}

/// Values that are smaller than `value`, smallest first.
fn smaller(value: &Value) -> Vec<Value> {
    match value {
        Value::Int(number) => smaller_numbers(*number).into_iter().map(Value::Int).collect(),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            smaller_numbers(*number as i128).into_iter().map(|whole| Value::Float(whole as f64)).collect()
        }
        Value::Float(number) if number.is_finite() => {
            let rounded = [1.0, 2.0, 10.0, 100.0].map(|scale| (number * scale).trunc() / scale);
            let near_zero = [number.fract(), number.fract() + (number / 2.0).trunc()];
            let candidates = [0.0].into_iter().chain(rounded).chain(near_zero.map(|it| (it * 1e6).round() / 1e6));
            let is_smaller = |candidate: &f64| candidate.abs() < number.abs();
            candidates.filter(is_smaller).map(Value::Float).collect()
        }
        Value::Text(text) => {
            let letters: Vec<_> = text.chars().collect();
            shorter(&letters, 1).into_iter().map(|letters| Value::Text(letters.into_iter().collect())).collect()
        }
        Value::Bytes(bytes) => shorter(bytes, 1).into_iter().map(Value::Bytes).collect(),
        Value::Group(group) => {
            let stride = match group.kind {
                GroupKind::List | GroupKind::Set => 1,
                GroupKind::Tuple if group.items.len() > 3 => 1,
                GroupKind::Map => 2,
                GroupKind::After => return group.items.iter().take(1).cloned().collect(),
                _ => return Vec::new(),
            };
            let with = |items| Value::Group(Group { items, label: group.label.clone(), ..*group });
            shorter(&group.items, stride).into_iter().map(with).collect()
        }
        _ => Vec::new(),
    }
}

fn smaller_numbers(number: i128) -> Vec<i128> {
    let steps = std::iter::successors(Some(number / 2), |step| Some(step / 2)).take_while(|step| *step != 0);
    let mut candidates: Vec<_> = [0, 1, 2, 3].into_iter().filter(|small| *small < number.saturating_abs()).collect();
    candidates.extend(number.checked_neg().filter(|_| number < 0));
    candidates.extend(steps.map(|step| number - step));
    candidates
}

/// `items` without runs of them, the longest runs first. An item is `stride` elements.
fn shorter<T: Clone>(items: &[T], stride: usize) -> Vec<Vec<T>> {
    let lengths = std::iter::successors(Some(items.len() / stride), |length| Some(length / 2));
    let mut candidates = Vec::new();
    for length in lengths.take_while(|length| *length > 0).map(|length| length * stride) {
        let without = |start: usize| [&items[..start], &items[(start + length).min(items.len())..]].concat();
        candidates.extend((0..items.len()).step_by(length).take(40).map(without));
    }
    candidates
}
