//! Extracts the answer from a model's reply, leaving out its reasoning and its prose.

use std::sync::LazyLock;

use regex::Regex;
use switchback_languages::{Language, Tag};

use crate::reply::defines;

/// A reply without its reasoning. Some chat templates supply the opening tag themselves, so the reply may have only the
/// closing one.
pub(super) fn answer_in(reply: &str) -> &str {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)[<\[](/?)(?:think|thinking|thought|reasoning)[>\]]").expect("a valid pattern")
    });
    let is_quoted = |at: usize| {
        reply[..at].ends_with(['"', '\'']) && reply[at..].lines().next().is_some_and(|line| line.contains(['"', '\'']))
    };
    let tags = TAG
        .captures_iter(reply)
        .map(|tag| (tag.get_match(), !tag[1].is_empty()))
        .filter(|(tag, _)| !is_quoted(tag.start()));
    match tags.filter(|(tag, closes)| *closes || reply[..tag.start()].trim().is_empty()).last() {
        Some((tag, true)) => &reply[tag.end()..],
        Some(_) => "",
        None => reply,
    }
}

/// The code in an answer: the fenced block that defines `name`, or else the longest, preceded by the blocks with the
/// imports and helpers that it needs.
pub(super) fn code_in(answer: &str, name: &str) -> String {
    static PARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"^\s*((import|use) .*|from \S+ import .*|)$".into(), format!(r"(?m)^(?:pub )?{} (\w+)", function_keyword())]
            .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
    });
    let mut blocks = Vec::<String>::new();
    let mut fence = None;
    for line in answer.lines() {
        let depth = line.len() - line.trim_start().len();
        // A fence that is indented further belongs to a docstring.
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence))
            && fence.is_none_or(|open| depth <= open);
        match (is_fence, blocks.last_mut()) {
            (true, _) if fence.take().is_none() => {
                fence = Some(depth);
                blocks.push(String::new());
            }
            (false, Some(block)) if fence.is_some() => *block += &format!("{line}\n"),
            _ => {}
        }
    }
    // A model that shows the old code first gives its answer last.
    let Some(chosen) =
        blocks.iter().rfind(|block| defines(block, name)).or(blocks.iter().rev().max_by_key(|block| block.len()))
    else {
        return unfenced(answer, name);
    };
    let [import, helper] = &*PARTS;
    let is_needed = |block: &&String| {
        let is_called =
            |found: regex::Captures<'_>| chosen.contains(&format!("{}(", &found[1])) && !defines(chosen, &found[1]);
        let is_import =
            block.lines().all(|line| import.is_match(line) && (line.trim().is_empty() || !chosen.contains(line)));
        !defines(block, name) && *block != chosen && (is_import || helper.captures(block).is_some_and(is_called))
    };
    blocks.iter().filter(is_needed).chain([chosen]).cloned().collect::<Vec<_>>().join("\n")
}

fn function_keyword() -> String {
    Language::any_pattern(|language| language.words(Tag::Function))
}

/// The test code in an answer: the block that defines the first test, since a longer block may be the code under test.
pub(super) fn tests_in(answer: &str) -> String {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"\b(?:{}|void) +([Tt]est\w*)", function_keyword())).expect("a valid pattern")
    });
    code_in(answer, TEST.captures(answer).and_then(|captures| captures.get(1)).map_or("test", |name| name.as_str()))
}

/// Drops the sentences before and after code that has no fence.
fn unfenced(answer: &str, name: &str) -> String {
    static SENTENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[A-Z][a-z']*[,!]?( [^ =]+)+[.:!]\s*$").expect("a valid pattern"));
    let is_prose = |line: &&str| line.trim().is_empty() || SENTENCE.is_match(line);
    if !defines(answer, name) {
        return answer.to_owned();
    }
    let mut lines: Vec<_> = answer.lines().skip_while(is_prose).collect();
    while lines.pop_if(|line| is_prose(&&**line)).is_some() {}
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use switchback_events::{RepoPath, RepoPathBuf};
    use switchback_languages::Language;

    use switchback_events::Edit;
    use switchback_languages::Source;
    use switchback_sandbox::View;

    use super::*;
    use crate::error::Result;
    use crate::reply::interpret;
    use crate::{Reply, Request, StateFiles};

    const CODE: &str = "def f():\n    return g('</think>')\n";

    #[test]
    fn code_is_found_among_prose_reasoning_and_other_blocks() {
        for reply in [
            "@",
            "Here you go:\n```python\n@```\nUse it so:\n```\nprint(f(), 'and a longer line than the code has')\n```",
            "<think>```\ndef f(): no\n```</think>```py\n@```",
            "So maybe\n```\ndef f(): no\n```\n</think>\n\n@",
            "[THINK]hm[/THINK]\n~~~\n@~~~",
            "<Reasoning>hm</Reasoning>\n@",
            "Before:\n```\ndef f():\n    return 1\n```\nAfter:\n```\n@",
            "```\n@```\nTest it:\n```\ndef f_works():\n    assert f()\n```",
            "Sure, here is the fix:\n\n@\nThis calls `g` in place of `h`.",
        ] {
            assert_eq!(code_in(answer_in(&reply.replace('@', CODE)), "f"), CODE, "{reply}");
        }
        assert_eq!(answer_in(&format!("<think>Perhaps\n```\n{CODE}```")), "");
    }

    #[test]
    fn a_fuzzed_reply_is_refused_or_gives_edits_that_apply_and_parse() {
        struct Alone(Arc<Source>);
        impl StateFiles for Alone {
            fn read(&self, path: &RepoPath) -> Option<Arc<[u8]>> {
                self.source(path).map(|source| source.bytes.clone())
            }
            fn source(&self, path: &RepoPath) -> Option<Arc<Source>> {
                (path == self.0.path).then(|| self.0.clone())
            }
            fn defining(&self, _: &str) -> Vec<RepoPathBuf> {
                Vec::new()
            }
            fn lend(&self, _: &mut dyn FnMut(&mut View<'_>) -> Result<()>) -> Result<Vec<Edit>> {
                Ok(Vec::new())
            }
        }
        let samples = [
            (
                "a.py",
                "class C:\r\n\tdef f(self):\r\n\t\treturn 1\r\n",
                "import os\n\ndef g(): pass\n\n@x\ndef f(self):\n    \"\"\"a\n  b\"\"\"\n    return 2\n",
            ),
            ("a.rs", "impl C {\n    fn f() -> u8 { 1 }\n}\n", "use a::b;\n/// Doc.\nfn f() -> u8 {\n    2\n}\n"),
            ("a.ts", "export const f = () => 1;\n", "import { a } from 'a';\nexport const f = () => `2\n`;\n"),
            ("a.go", "package a\n\nfunc f() int { return 1 }\n", "import \"os\"\n\nfunc f() int {\n\treturn 2\n}\n"),
            ("A.java", "class A {\n  int f() { return 1; }\n}\n", "import a.B;\nint f() {\n  return 2;\n}\n"),
        ];
        // The samples of the languages that this build has.
        for (path, file, new) in samples.into_iter().filter(|(path, ..)| Language::of(path.as_ref()).is_some()) {
            let files = &Alone(Source::parse(path.as_ref(), file.as_bytes().into()).unwrap().into());
            let source = &*files.0;
            let lines = &Default::default();
            let node = source.nodes.iter().find(|node| node.name() == "f").unwrap();
            let fenced = format!("<think>hm</think>Here it is:\n```\n{new}```\n1. It is wrong.");
            let edits = serde_json::json!({ "edits": [{ "old": "1", "source": "2" }, { "after": node.symbol, "source": new.replace('f', "h") }] });
            let samples = [new, &fenced, &edits.to_string(), r#"{"hypotheses":[{"cause":"a","symbols":["f"]},"b"]}"#];
            switchback_fuzz::fuzz(&samples, 150, |text| {
                let mut request = Request {
                    source,
                    node,
                    lines,
                    failures: &[],
                    failure: Default::default(),
                    context: Default::default(),
                    text: "",
                    intent: "",
                    plan: None,
                    diagnose: true,
                    is_building: text.len() % 2 == 0,
                    situation: Default::default(),
                    files,
                    explorer: None,
                };
                assert!(matches!(interpret(&request, "", text), Reply::Hypotheses(it) if it.len() <= 8));
                request.diagnose = false;
                let code = code_in(answer_in(text), "f");
                match interpret(&request, "", &code) {
                    // The environment checks edits that come as JSON.
                    Reply::Proposals(all) if !code.trim_start_matches('\u{feff}').trim_start().starts_with('{') => {
                        assert!(all.iter().all(|proposal| source.parses_after(&proposal.edits)))
                    }
                    _ => assert!(text != new && text != fenced),
                }
            });
        }
    }

    #[test]
    fn imports_and_helpers_in_blocks_of_their_own_come_along() {
        let reply = format!(
            "Add\n```\nimport os\n```\nthen\n```\n{CODE}```\nwith\n```\ndef g(x): return x\n```\n```\ndef h(): f()\n```"
        );
        assert_eq!(code_in(&reply, "f"), format!("import os\n\ndef g(x): return x\n\n{CODE}"));
    }
}
