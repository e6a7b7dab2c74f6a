//! The plan as a file: Markdown that a person can read, edit, or write from nothing.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use switchback_events::{Digest, Error, Result, text};

const MOST_STEPS: usize = 100;
const LONGEST: u64 = 1 << 20;
const FIELDS: &[&str] = &["goal", "files", "tests", "after", "question", "answer", "criteria"];
pub(super) const EXAMPLE: &str = "## 1. A short title\n\nGoal: what this step adds, in one sentence.\nFiles: the source files that it writes\n\n\
    - one fact that a test can check, with exact names and values\n- another\n";

pub(crate) struct Plan {
    /// In the order in which they are built.
    pub(super) steps: Vec<Step>,
    pub(super) text: String,
}

/// One checkpoint. Paths are from the project's folder.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Step {
    #[serde(alias = "name")]
    pub(super) title: String,
    pub(super) goal: String,
    #[serde(alias = "acceptance", alias = "acceptance_criteria")]
    pub(super) criteria: Vec<String>,
    pub(super) files: Vec<String>,
    pub(super) tests: Vec<String>,
    /// Numbers or titles. `None` is after the one above it.
    #[serde(skip)]
    pub(super) after: Option<Vec<String>>,
    pub(super) question: Option<String>,
    #[serde(skip)]
    pub(super) answer: String,
    #[serde(skip)]
    pub(super) number: Option<String>,
    /// Of its heading.
    #[serde(skip)]
    pub(super) line: usize,
}

/// A line's number, what is wrong there, and what to do.
type Mistake = (usize, String, &'static str);

impl Plan {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text =
            std::fs::File::open(path).and_then(|it| std::io::read_to_string(std::io::Read::take(it, LONGEST + 1)));
        let text = text.and_then(|it| {
            if it.len() as u64 > LONGEST { Err(std::io::ErrorKind::FileTooLarge.into()) } else { Ok(it) }
        });
        let text = text.map_err(|cause| {
            Error::new(format!("cannot read the plan {}", path.display()))
                .cause(cause)
                .hint("save it as UTF-8 text, of at most 1 MiB")
        })?;
        Self::parse(&text)
            .map_err(|(line, what, hint)| Error::new(format!("{}:{line}: {what}", path.display())).hint(hint))
    }

    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        let text = text::of(text.as_bytes()).replace('\r', "\n").replace('\u{a0}', " ");
        let mut steps = Vec::new();
        for section in sections(&text, 2).into_iter().skip(1) {
            steps.push(Step::parse(&section, true)?);
        }
        if steps.is_empty() || steps.len() > MOST_STEPS {
            let what = format!("the plan has {}", text::count(steps.len(), "checkpoint"));
            return Err((1, what, "it needs from 1 to 100, each under a heading such as `## 1. Parse a line`"));
        }
        for (at, step) in steps.iter().enumerate() {
            let is_twin = |it: &Step| {
                it.title.eq_ignore_ascii_case(&step.title) || it.number.is_some() && it.number == step.number
            };
            let is_odd = |path: &&String| {
                path.starts_with(['/', '~'])
                    || path.contains([':', '*'])
                    || path.contains(' ') && !path.contains('.')
                    || path.split('/').any(|it| ["", "..", ".git"].contains(&it))
            };
            let problem = match step.files.iter().chain(&step.tests).find(is_odd) {
                Some(path) => {
                    (format!("`{path}` is not a file inside the project"), "write each path from the project's folder")
                }
                None if step.title.is_empty() => ("this checkpoint has no title".into(), "write one after the number"),
                None if steps[..at].iter().any(is_twin) => (
                    format!("\"{}\" has the title or the number of another checkpoint", step.title),
                    "give each its own",
                ),
                None if step.criteria.is_empty() => {
                    (format!("\"{}\" has no acceptance criteria", step.title), "list them below it, each after `- `")
                }
                None => continue,
            };
            return Err((step.line, problem.0, problem.1));
        }
        Ok(Self { steps: ordered(steps)?, text })
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of(self.steps.iter().map(|it| it.key().bytes()))
    }
}

/// A heading, and the lines below it, each with its number and whether it is in a fenced block.
#[derive(Default)]
pub(super) struct Section<'a> {
    pub(super) title: &'a str,
    line: usize,
    lines: Vec<(usize, &'a str, bool)>,
}

/// The text before the first heading of that level, and then each section.
pub(super) fn sections(text: &str, level: usize) -> Vec<Section<'_>> {
    let (mut sections, mut is_fenced) = (vec![Section::default()], false);
    for (line, number) in text.lines().zip(1..) {
        let is_fence = ["```", "~~~"].iter().any(|it| line.trim_start().starts_with(it));
        let (marks, rest) = line.trim().split_at(line.trim().len() - line.trim().trim_start_matches('#').len());
        let is_inside = is_fenced || is_fence;
        is_fenced ^= is_fence;
        match sections.last_mut() {
            Some(last) if is_inside || marks.len() != level => last.lines.push((number, line, is_inside)),
            _ => sections.push(Section {
                title: rest.trim_matches([' ', '#', '*', '\t', '\u{a0}']),
                line: number,
                lines: Vec::new(),
            }),
        }
    }
    sections
}

impl Step {
    /// A spec's section is not `strict`: nothing in it is a mistake.
    pub(super) fn parse(section: &Section<'_>, is_strict: bool) -> Result<Self, Mistake> {
        static FORMS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r"(?i)^(?:(?:checkpoint|step)\s*)?(\d+)(?:\s*[.:)–—-]\s*|\s+|$)(.*)",
                r"(?i)^(?:[-*+]\s+|#+\s*)?\**(?:acceptance )?([a-z]+)\**\s*:\**\s*(.*)",
                r"^(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s*)?(.*)",
            ]
            .map(|it| Regex::new(it).expect("a valid pattern"))
        });
        let ([numbered, field, item], mut step) =
            (&*FORMS, Self { title: section.title.into(), line: section.line, ..Self::default() });
        if let Some(found) = numbered.captures(section.title) {
            (step.number, step.title) = (Some(found[1].into()), found[2].into());
        }
        // What a list item belongs to, and what a plain line continues.
        let (mut seen, mut list, mut open) = (Vec::new(), "criteria", "goal");
        for &(number, line, is_fenced) in &section.lines {
            let (bare, is_indented) = (line.trim(), line.starts_with([' ', '\t']));
            let labelled = field
                .captures(bare)
                .filter(|_| !is_fenced)
                .map(|it| (it[1].to_lowercase(), it.get(2).map_or("", |it| it.as_str())));
            let known = labelled.as_ref().and_then(|(name, value)| {
                Some((*FIELDS.iter().find(|it| *it == name || **it == format!("{name}s"))?, *value))
            });
            let near = labelled.and_then(|(name, _)| {
                FIELDS.iter().find(|it| strsim::osa_distance(it, &name) == 1).map(|it| (name, it))
            });
            match (known, near, item.captures(bare).filter(|_| !is_fenced)) {
                (Some((name, _)), ..) if is_strict && name != "question" && seen.contains(&name) => {
                    return Err((
                        number,
                        format!("\"{}\" has `{name}` twice", step.title),
                        "start each checkpoint with `## `",
                    ));
                }
                (Some((name, value)), ..) if is_strict || ["files", "goal", "criteria"].contains(&name) => {
                    seen.push(name);
                    (list, open) = (
                        if value.is_empty() && !["goal", "answer"].contains(&name) { name } else { "criteria" },
                        if ["question", "answer"].contains(&name) { name } else { "goal" },
                    );
                    step.add(name, value);
                }
                (None, Some((name, meant)), None) if is_strict => {
                    return Err((
                        number,
                        format!("there is no field `{name}`; is it `{meant}`?"),
                        "the fields are Goal, Files, Tests, After, Question and Answer",
                    ));
                }
                (.., Some(found)) => (open, ()) = ("criteria", step.add(list, &found[1])),
                _ if bare.is_empty() && !is_fenced => {
                    (list, open) = (
                        if open == "criteria" { "criteria" } else { list },
                        if open == "criteria" { open } else { "goal" },
                    )
                }
                _ if !is_fenced && (bare.starts_with(['#', '<']) || !bare.contains(char::is_alphanumeric)) => {
                    list = "criteria"
                }
                _ => match step.criteria.last_mut().filter(|_| open == "criteria" && (is_indented || is_fenced)) {
                    Some(last) => last
                        .extend([if is_fenced { "\n" } else { " " }, if is_fenced { line.trim_end() } else { bare }]),
                    None => step.add(
                        if open == "criteria" { "goal" } else { open },
                        if is_fenced { line.trim_end() } else { bare },
                    ),
                },
            }
        }
        Ok(step)
    }

    fn add(&mut self, field: &str, value: &str) {
        let is_nothing =
            |it: &str| ["", "-", "none", "n/a", "nothing"].contains(&&*it.trim_end_matches('.').to_lowercase());
        let items =
            || value.split([',', ';']).map(|it| it.trim().trim_matches(['`', '"', '\''])).filter(|it| !is_nothing(it));
        // A path may have a remark after it, as in `cart.py (new)`.
        let paths = || {
            let words = items()
                .flat_map(|it| it.split(" (").next())
                .flat_map(|it| if it.matches('.').count() > 1 { it.split(' ').collect() } else { vec![it] });
            words
                .map(|it| it.trim_matches(['`', ' ']).replace('\\', "/").trim_start_matches("./").to_owned())
                .filter(|it| !it.is_empty() && it != "and")
        };
        let join = |old: &mut String| *old = format!("{old}\n{value}").trim().to_owned();
        match field {
            "files" => self.files.extend(paths()),
            "tests" => self.tests.extend(paths()),
            "after" => self.after.get_or_insert_default().extend(items().map(String::from)),
            _ if is_nothing(value) => {}
            "criteria" => self.criteria.push(value.into()),
            "question" => join(self.question.get_or_insert_default()),
            "answer" => join(&mut self.answer),
            _ => join(&mut self.goal),
        }
    }

    /// The same wherever in the plan it stands.
    pub(super) fn key(&self) -> Digest {
        Digest::of([self.brief(), self.tests.join(","), self.question.clone().unwrap_or_default()])
    }

    pub(super) fn open_question(&self) -> Option<&str> {
        self.question.as_deref().filter(|_| self.answer.is_empty())
    }

    /// All that a worker is told of the plan.
    pub(super) fn brief(&self) -> String {
        let criteria: String = self.criteria.iter().map(|it| format!("- {it}\n")).collect();
        let files = (!self.files.is_empty()).then(|| format!("Files: {}\n", self.files.join(", ")));
        let decided = (!self.answer.is_empty())
            .then(|| format!("Decided: {} {}\n", self.question.as_deref().unwrap_or_default(), self.answer));
        format!(
            "{}\n{criteria}{}{}",
            format!("{}\n{}", self.title, self.goal).trim(),
            files.unwrap_or_default(),
            decided.unwrap_or_default()
        )
    }

    /// Words joined by `_`, for the name of a file. Each `number` gives another.
    pub(super) fn slug(&self, number: usize) -> String {
        let (title, number) = (self.title.to_lowercase(), (number > 1).then(|| number.to_string()));
        let words =
            title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| it.starts_with(char::is_alphabetic)).take(5);
        let words: Vec<_> = words.map(|it| &it[..it.len().min(20)]).collect();
        [if words.is_empty() { "checkpoint".into() } else { words.join("_") }]
            .into_iter()
            .chain(number)
            .collect::<Vec<_>>()
            .join("_")
    }

    pub(super) fn render(&self, number: usize) -> String {
        let line =
            |name: &str, value: &str| if value.is_empty() { String::new() } else { format!("{name}: {value}\n") };
        let question = self
            .question
            .iter()
            .filter(|it| !it.is_empty())
            .map(|it| format!("Question: {it}\nAnswer: {}\n", self.answer));
        let after = self
            .after
            .iter()
            .map(|it| if it.is_empty() { "After: none\n".into() } else { line("After", &it.join(", ")) });
        let fields = [
            line("Goal", &self.goal).replacen("Goal: ```", "Goal:\n```", 1),
            line("Files", &self.files.join(", ")),
            line("Tests", &self.tests.join(", ")),
        ];
        let criteria: String = self.criteria.iter().map(|it| format!("- {it}\n")).collect();
        let number = self.number.clone().unwrap_or(number.to_string());
        format!(
            "## {number}. {}\n\n{}\n{criteria}\n",
            self.title,
            String::from_iter(fields.into_iter().chain(after).chain(question)).replace(": \n", ":\n")
        )
    }
}

/// Each checkpoint comes after those that it needs, and one with an open question as late as it can.
fn ordered(steps: Vec<Step>) -> Result<Vec<Step>, Mistake> {
    let mut needs = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let find = |name: &String| {
            let number = name.trim_matches(|c: char| !c.is_ascii_digit());
            let by_number = || {
                steps
                    .iter()
                    .zip(1..)
                    .position(|(it, at): (_, usize)| it.number.clone().unwrap_or(at.to_string()) == number)
            };
            let found = steps.iter().position(|it| it.title.eq_ignore_ascii_case(name)).or_else(by_number);
            found.ok_or((
                step.line,
                format!("\"{}\" comes after `{name}`, which is no checkpoint", step.title),
                "name one by its number or its title",
            ))
        };
        // One that says it waits for this one is not waited for.
        let above =
            (0..at).rfind(|it| steps[*it].after.iter().flatten().all(|name| find(name).is_ok_and(|found| found < *it)));
        needs.push(step.after.as_ref().map_or(Ok(Vec::from_iter(above)), |names| names.iter().map(find).collect())?);
    }
    let mut order = Vec::new();
    while let Some(stuck) = (0..steps.len()).find(|it| !order.contains(it)) {
        let ready = (0..steps.len()).filter(|at| !order.contains(at) && needs[*at].iter().all(|it| order.contains(it)));
        let Some(next) = ready.min_by_key(|at| steps[*at].open_question().is_some()) else {
            let mut path = vec![stuck];
            while let [earlier @ .., last] = &path[..]
                && !earlier.contains(last)
            {
                path.extend(needs[*last].iter().find(|it| !order.contains(it)));
            }
            let cycle = Vec::from_iter(
                path.iter().skip_while(|it| Some(*it) != path.last()).map(|it| format!("\"{}\"", steps[*it].title)),
            );
            let line = steps[path[path.len() - 1]].line;
            return Err((
                line,
                format!("the plan has a cycle: {}", cycle.join(" comes after ")),
                "take one of them out of an `After:`",
            ));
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
        assert_eq!(Vec::from_iter(plan.steps.iter().map(|it| &*it.title)), ["Add", "Show", "Round"]);
        assert_eq!(plan.steps[0].brief(), "Add\nsums.\n- add(1, 2) is 3 and no more\nFiles: a.py, b/c.py\n");
        for text in [
            format!("\u{feff}{}", PLAN.replace('\n', " \r\n")),
            PLAN.replace('\n', "\n\n"),
            PLAN.replace("Files: a.py, b/c.py", "**FILES:** `a.py` (new); `.\\b\\c.py`").replace("- ", "* [ ] "),
            PLAN.replace("Files: a.py, b/c.py", "Files:\n- a.py\n- b/c.py\n\nAcceptance criteria:")
                .replace("After: 1", "after: add"),
            PLAN.replace("## 1. ", "##Checkpoint 1: ").replace("Goal: ", ""),
            plan.steps.iter().map(|it| it.render(0)).collect(),
        ] {
            assert_eq!(Plan::parse(&text).map(|it| it.digest()), Ok(plan.digest()), "{text}");
        }
    }

    #[test]
    fn a_fuzzed_plan_is_refused_or_has_steps() {
        switchback_fuzz::fuzz(&[PLAN], 2000, |text| {
            let Ok(plan) = Plan::parse(text) else { return };
            assert!(
                !plan.steps.is_empty()
                    && plan.steps.iter().all(|it| !it.slug(1).is_empty() && !it.render(1).is_empty())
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
            assert!(mistake.0 == line && mistake.1.contains(said), "{mistake:?}");
        }
    }
}
