//! Reads the calls that a reviewer proposes, such as `TRY late_fee(31)`. They are parsed as data, and never run as code.

use switchback_events::RepoPath;
use switchback_languages::{
    GroupKind, Lexeme, Source, Tag, Token, TokenizedFile, Value, calls, enclosed, items, split,
};

const MOST_CALLS: usize = 20;
const LONGEST_LINE: usize = 2000;
const DEEPEST: usize = 8;

/// The name and the arguments of each call whose arguments are literals. `path` says which language they are in.
pub(crate) fn read(reply: &str, path: &RepoPath) -> Vec<(String, Vec<Value>)> {
    let lines = reply.lines().filter_map(|line| line.trim_start_matches([' ', '-', '*']).strip_prefix("TRY"));
    let call = |line: &str| {
        let code = TokenizedFile::of(Source::parse(path, line.trim_matches([' ', ':', '`', '\r']).as_bytes().into())?);
        let (name, arguments) = calls(&code.tokens).next()?;
        let arguments = items(arguments).into_iter().map(|item| value(item, 0)).collect::<Option<_>>()?;
        Some((code.tokens[name].text.clone(), arguments))
    };
    lines.filter(|line| line.len() <= LONGEST_LINE).take(MOST_CALLS).filter_map(call).collect()
}

fn value(tokens: &[Token], depth: usize) -> Option<Value> {
    let number = |token: &Token, sign: f64| {
        let number = sign * token.text.parse::<f64>().ok()?;
        let is_whole = number.fract() == 0.0 && token.range.len() <= token.text.len();
        Some(if is_whole { Value::Int(number as i128) } else { Value::Float(number) })
    };
    match tokens {
        [only] if only.kind == Lexeme::Number => number(only, 1.0),
        [minus, only] if minus.is("-") && only.kind == Lexeme::Number => number(only, -1.0),
        [only] if only.kind == Lexeme::Text => Some(Value::Text(only.text.replace("\\n", "\n").replace("\\t", "\t"))),
        [only] if only.has_any(&[Tag::True, Tag::False]) => Some(Value::Bool(only.has(Tag::True))),
        [only] if only.has(Tag::Null) => Some(Value::Null),
        _ if depth >= DEEPEST => None,
        // Whatever names the collection's type comes before its last brackets, as in `[]int{1}` and `List.of(1)`.
        _ => {
            let open = (0..tokens.len())
                .find(|at| tokens[*at].nesting() == 1 && at + enclosed(tokens, *at).len() + 2 == tokens.len())?;
            let members = items(enclosed(tokens, open));
            let parts: Vec<_> = members.iter().flat_map(|member| split(member, |token| token.is(":"))).collect();
            let kind = match parts.len() {
                count if count > members.len() || count == 0 && open == 0 && tokens[0].is("{") => GroupKind::Map,
                _ if open == 0 && tokens[0].is("(") => GroupKind::Tuple,
                _ => GroupKind::List,
            };
            let values: Vec<_> = parts.into_iter().map(|part| value(part, depth + 1)).collect::<Option<_>>()?;
            (kind != GroupKind::Map || values.len() == 2 * members.len()).then(|| Value::group(kind, values))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_with_literal_arguments_are_read() {
        let reply = "OK\n- TRY `fee(-3, 2.0, 'a', [True, None], {'k': (1, 2)})`\nTRY fee(os.environ)\nTRY nothing";
        let python = RepoPath::new("fees.py");
        let spell = switchback_languages::Language::of(python).unwrap().probing.spell_value;
        let [(name, arguments)] = &read(reply, python)[..] else { panic!("one call is expected") };
        assert_eq!(name, "fee");
        assert_eq!(
            Vec::from_iter(arguments.iter().map(spell)),
            ["-3", "2.0", "\"a\"", "[True, None]", "{\"k\": (1, 2)}"]
        );
        switchback_fuzz::fuzz(&[reply], 300, |text| assert!(read(text, python).len() <= MOST_CALLS));
    }
}
