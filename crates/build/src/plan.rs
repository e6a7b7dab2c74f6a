//! The plan file: Markdown that a person can read, edit, or write from scratch.

mod step;

use std::ops::Range;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use switchback_events::Digest;
use switchback_hints::{Error, Result};
use switchback_text as text;

pub(crate) use self::step::PlanStep;

const MOST_STEPS: usize = 100;
const LONGEST: u64 = 1 << 20;
pub(crate) const EXAMPLE: &str = "## 1. A short title\n\nGoal: what this step adds, in one sentence.\nFiles: the source files that it writes\n\n\
    - one fact that a test can check, with exact names and values\n- another\n";

pub struct Plan {
    /// The checkpoints, in the order in which they are built.
    pub(crate) steps: Vec<PlanStep>,
    pub(crate) text: String,
}

/// An error in a plan.
#[derive(Debug, PartialEq)]
pub(crate) struct Mistake {
    line: usize,
    /// What is wrong.
    pub(crate) what: String,
    hint: &'static str,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            std::fs::File::open(path).and_then(|file| std::io::read_to_string(std::io::Read::take(file, LONGEST + 1)));
        let text = text.and_then(|text| {
            if text.len() as u64 > LONGEST { Err(std::io::ErrorKind::FileTooLarge.into()) } else { Ok(text) }
        });
        let text = text.map_err(|cause| {
            Error::new(format!("cannot read the plan {}", path.display()))
                .cause(cause)
                .hint("save it as UTF-8 text, of at most 1 MiB")
        })?;
        Self::parse(&text)
            .map_err(|Mistake { line, what, hint }| Error::new(format!("{}:{line}: {what}", path.display())).hint(hint))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        let text = text::decode(text.as_bytes()).replace('\r', "\n").replace('\u{a0}', " ");
        let mut steps = Vec::new();
        for section in sections(&text, 2).into_iter().skip(1) {
            steps.push(PlanStep::parse(&section, true)?);
        }
        if steps.is_empty() || steps.len() > MOST_STEPS {
            let what = format!("the plan has {}", text::count(steps.len(), "checkpoint"));
            return Err(Mistake {
                line: 1,
                what,
                hint: "it needs from 1 to 100, each under a heading such as `## 1. Parse a line`",
            });
        }
        for (at, step) in steps.iter().enumerate() {
            let is_duplicate = |other: &PlanStep| {
                other.title.eq_ignore_ascii_case(&step.title) || other.number.is_some() && other.number == step.number
            };
            let is_odd = |path: &&String| {
                path.starts_with(['/', '~'])
                    || path.contains([':', '*'])
                    || path.contains(' ') && !path.contains('.')
                    || path.split('/').any(|part| ["", "..", ".git"].contains(&part))
            };
            let (what, hint) = match step.files.iter().chain(&step.tests).find(is_odd) {
                Some(path) => {
                    (format!("`{path}` is not a file inside the project"), "write each path from the project's folder")
                }
                None if step.title.is_empty() => ("this checkpoint has no title".into(), "write one after the number"),
                None if steps[..at].iter().any(is_duplicate) => (
                    format!("\"{}\" has the title or the number of another checkpoint", step.title),
                    "give each its own",
                ),
                None if step.criteria.is_empty() => {
                    (format!("\"{}\" has no acceptance criteria", step.title), "list them below it, each after `- `")
                }
                None => continue,
            };
            return Err(Mistake { line: step.line, what, hint });
        }
        Ok(Self { steps: ordered(steps)?, text })
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.steps.iter().map(|step| step.key().bytes()))
    }
}

/// A heading, and the lines below it, each with its number and whether it is in a fenced block.
#[derive(Default)]
pub(crate) struct Section<'a> {
    pub(crate) title: &'a str,
    line: usize,
    lines: Vec<(usize, &'a str, bool)>,
}

/// Splits `text` at the headings of `level`. The first section is the text before any such heading.
pub(crate) fn sections(text: &str, level: usize) -> Vec<Section<'_>> {
    let mut sections = vec![Section::default()];
    let fenced = fenced_blocks(text);
    let mut line_end = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let line_start = line_end;
        line_end += line.len();
        let is_inside = fenced
            .get(fenced.partition_point(|block| block.end <= line_start))
            .is_some_and(|block| block.start < line_end);
        let line = line.trim_end_matches(['\r', '\n']);
        // Also accept `##Title`, which people type although Markdown does not count it as a heading.
        let rest = line.trim().trim_start_matches('#');
        let marks = line.trim().len() - rest.len();
        match sections.last_mut() {
            Some(last) if is_inside || marks != level => last.lines.push((number, line, is_inside)),
            _ => sections.push(Section {
                title: rest.trim_matches([' ', '#', '*', '\t', '\u{a0}']),
                line: number,
                lines: Vec::new(),
            }),
        }
    }
    sections
}

/// The byte range of each fenced code block, including its fences, in order.
fn fenced_blocks(text: &str) -> Vec<Range<usize>> {
    let events = Parser::new(text).into_offset_iter();
    let blocks = events.filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))));
    blocks.map(|(_, bytes)| bytes).collect()
}

/// Sorts the checkpoints so that each comes after those that it needs, and those with open questions come as late as
/// possible.
fn ordered(steps: Vec<PlanStep>) -> Result<Vec<PlanStep>, Mistake> {
    let mut needs = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let find = |name: &String| {
            let number = name.trim_matches(|c: char| !c.is_ascii_digit());
            let by_number = || {
                steps
                    .iter()
                    .zip(1..)
                    .position(|(other, at): (_, usize)| other.number.clone().unwrap_or(at.to_string()) == number)
            };
            let found = steps.iter().position(|step| step.title.eq_ignore_ascii_case(name)).or_else(by_number);
            found.ok_or(Mistake {
                line: step.line,
                what: format!("\"{}\" comes after `{name}`, which is no checkpoint", step.title),
                hint: "name one by its number or its title",
            })
        };
        // By default a checkpoint follows the nearest one above it, skipping any whose `After:` points further down.
        let above = (0..at).rfind(|earlier| {
            steps[*earlier].after.iter().flatten().all(|name| find(name).is_ok_and(|found| found < *earlier))
        });
        needs.push(step.after.as_ref().map_or(Ok(Vec::from_iter(above)), |names| names.iter().map(find).collect())?);
    }
    let mut order = Vec::new();
    while let Some(stuck) = (0..steps.len()).find(|index| !order.contains(index)) {
        let ready =
            (0..steps.len()).filter(|at| !order.contains(at) && needs[*at].iter().all(|needed| order.contains(needed)));
        let Some(next) = ready.min_by_key(|at| steps[*at].open_question().is_some()) else {
            let mut path = vec![stuck];
            while let [earlier @ .., last] = &path[..]
                && !earlier.contains(last)
            {
                path.extend(needs[*last].iter().find(|needed| !order.contains(needed)));
            }
            let cycle = Vec::from_iter(
                path.iter()
                    .skip_while(|index| Some(*index) != path.last())
                    .map(|index| format!("\"{}\"", steps[*index].title)),
            );
            let line = steps[path[path.len() - 1]].line;
            return Err(Mistake {
                line,
                what: format!("the plan has a cycle: {}", cycle.join(" comes after ")),
                hint: "take one of them out of an `After:`",
            });
        };
        order.push(next);
    }
    Ok(order.into_iter().map(|at| steps[at].clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = "# Plan\n\n## 1. Add\nGoal: sums.\nFiles: a.py, b/c.py\n- add(1, 2) is 3\n  and no more\n\n## 2. Round\nQuestion: Up?\nAnswer:\n- it rounds\n\n## 3. Show\nAfter: 1\n- it shows\n";

    #[test]
    fn a_plan_is_the_same_however_it_is_typed_and_a_question_waits() {
        let plan = Plan::parse(PLAN).unwrap();
        assert_eq!(Vec::from_iter(plan.steps.iter().map(|step| &*step.title)), ["Add", "Show", "Round"]);
        assert_eq!(plan.steps[0].brief(), "Add\nsums.\n- add(1, 2) is 3 and no more\nFiles: a.py, b/c.py\n");
        for text in [
            format!("\u{feff}{}", PLAN.replace('\n', " \r\n")),
            PLAN.replace('\n', "\n\n"),
            PLAN.replace("Files: a.py, b/c.py", "**FILES:** `a.py` (new); `.\\b\\c.py`").replace("- ", "* [ ] "),
            PLAN.replace("Files: a.py, b/c.py", "Files:\n- a.py\n- b/c.py\n\nAcceptance criteria:")
                .replace("After: 1", "after: add"),
            PLAN.replace("## 1. ", "##Checkpoint 1: ").replace("Goal: ", ""),
            plan.steps.iter().map(|step| step.render(0)).collect(),
        ] {
            assert_eq!(Plan::parse(&text).map(|parsed| parsed.digest()), Ok(plan.digest()), "{text}");
        }
    }

    #[test]
    fn a_heading_in_a_block_of_code_starts_no_checkpoint() {
        let plan = Plan::parse("## 1. Docs\n- the README has\n````\n```\n## 2. Usage\n```\n````\n").unwrap();
        assert_eq!(plan.steps.len(), 1);
        assert!(plan.steps[0].criteria[0].contains("## 2. Usage"));
    }

    #[test]
    fn a_fuzzed_plan_is_refused_or_has_steps() {
        switchback_fuzz::fuzz(&[PLAN], 2000, |text| {
            let Ok(plan) = Plan::parse(text) else { return };
            assert!(
                !plan.steps.is_empty()
                    && plan.steps.iter().all(|step| !step.slug(1).is_empty() && !step.render(1).is_empty())
            );
        });
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for (old, new, line, said) in [
            ("Goal: sums.", "After: 3", 3, "cycle: \"Add\" comes after \"Show\" comes after \"Add\""),
            ("After: 1", "After: 7", 14, "`7`, which is no checkpoint"),
            ("Files:", "Fiels:", 5, "is it `files`"),
            ("b/c.py", "../c.py", 3, "not a file inside"),
            ("- it shows", "", 14, "no acceptance criteria"),
            ("## 3. Show", "## 2. Show", 14, "of another checkpoint"),
            ("## 2. Round", "### 2. Round\nFiles: d.py", 10, "`files` twice"),
        ] {
            let mistake = Plan::parse(&PLAN.replace(old, new)).err().unwrap();
            assert!(mistake.line == line && mistake.what.contains(said), "{mistake:?}");
        }
    }
}
