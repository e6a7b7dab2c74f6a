//! Finds the answer among all else that a model writes.

use std::sync::LazyLock;

use regex::Regex;

use crate::reply::defines;

/// A reply without its reasoning. Some chat templates open the tag themselves, so it may only be closed.
pub(super) fn answer_in(reply: &str) -> &str {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)[<\[](/?)(?:think|thinking|thought|reasoning)[>\]]").expect("a valid pattern")
    });
    let is_quoted = |at: usize| {
        reply[..at].ends_with(['"', '\'']) && reply[at..].lines().next().is_some_and(|it| it.contains(['"', '\'']))
    };
    let tags = TAG
        .captures_iter(reply)
        .map(|it| (it.get_match(), !it[1].is_empty()))
        .filter(|(tag, _)| !is_quoted(tag.start()));
    match tags.filter(|(tag, closes)| *closes || reply[..tag.start()].trim().is_empty()).last() {
        Some((tag, true)) => &reply[tag.end()..],
        Some(_) => "",
        None => reply,
    }
}

/// The code in an answer: the fenced block that defines `name`, if any does, after the blocks that it needs.
pub(super) fn code_in(answer: &str, name: &str) -> String {
    static PARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"^\s*((import|use) .*|from \S+ import .*|)$", r"(?m)^(?:pub )?(?:def|fn|func|function) (\w+)"]
            .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let (mut blocks, mut fence) = (Vec::<String>::new(), None);
    for line in answer.lines() {
        let depth = line.len() - line.trim_start().len();
        // A fence that is indented further belongs to a docstring.
        let is_fence =
            ["```", "~~~"].iter().any(|it| line.trim_start().starts_with(it)) && fence.is_none_or(|open| depth <= open);
        match (is_fence, blocks.last_mut()) {
            (true, _) if fence.take().is_none() => (fence, ()) = (Some(depth), blocks.push(String::new())),
            (false, Some(block)) if fence.is_some() => *block += &format!("{line}\n"),
            _ => {}
        }
    }
    // A model that shows the old code first gives its answer last.
    let Some(chosen) = blocks.iter().rfind(|it| defines(it, name)).or(blocks.iter().rev().max_by_key(|it| it.len()))
    else {
        return unfenced(answer, name);
    };
    let [import, helper] = &*PARTS;
    let is_needed = |block: &&String| {
        let is_called = |it: regex::Captures<'_>| chosen.contains(&format!("{}(", &it[1])) && !defines(chosen, &it[1]);
        let is_import = block.lines().all(|it| import.is_match(it) && (it.trim().is_empty() || !chosen.contains(it)));
        !defines(block, name) && *block != chosen && (is_import || helper.captures(block).is_some_and(is_called))
    };
    blocks.iter().filter(is_needed).chain([chosen]).cloned().collect::<Vec<_>>().join("\n")
}

/// The block that has the first test in it, since a longer one may be the code under test.
pub(super) fn tests_in(answer: &str) -> String {
    static TEST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(?:def|fn|func|void) +([Tt]est\w*)").expect("a valid pattern"));
    code_in(answer, TEST.captures(answer).and_then(|it| it.get(1)).map_or("test", |it| it.as_str()))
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
    use super::*;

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
    fn imports_and_helpers_in_blocks_of_their_own_come_along() {
        let reply = format!(
            "Add\n```\nimport os\n```\nthen\n```\n{CODE}```\nwith\n```\ndef g(x): return x\n```\n```\ndef h(): f()\n```"
        );
        assert_eq!(code_in(&reply, "f"), format!("import os\n\ndef g(x): return x\n\n{CODE}"));
    }
}
