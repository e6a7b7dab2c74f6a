//! One checkpoint of a plan, and how it is parsed from and rendered to Markdown.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use switchback_events::Digest;

use super::{Mistake, Section};

const FIELDS: &[&str] = &["goal", "files", "tests", "after", "question", "answer", "criteria"];

/// One checkpoint. Its paths are relative to the project's directory.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PlanStep {
    #[serde(alias = "name")]
    pub(crate) title: String,
    pub(crate) goal: String,
    #[serde(alias = "acceptance", alias = "acceptance_criteria")]
    pub(crate) criteria: Vec<String>,
    pub(crate) files: Vec<String>,
    pub(crate) tests: Vec<String>,
    /// The numbers or titles of the checkpoints that this one follows. `None` means the one above it.
    #[serde(skip)]
    pub(crate) after: Option<Vec<String>>,
    pub(crate) question: Option<String>,
    #[serde(skip)]
    pub(crate) answer: String,
    #[serde(skip)]
    pub(crate) number: Option<String>,
    /// The line number of the checkpoint's heading.
    #[serde(skip)]
    pub(crate) line: usize,
}

impl PlanStep {
    /// Parses a section into a checkpoint. Without `is_strict`, as for a section of a spec, nothing is an error.
    pub(crate) fn parse(section: &Section<'_>, is_strict: bool) -> Result<Self, Mistake> {
        static FORMS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r"(?i)^(?:(?:checkpoint|step)\s*)?(\d+)(?:\s*[.:)–—-]\s*|\s+|$)(.*)",
                r"(?i)^(?:[-*+]\s+|#+\s*)?\**(?:acceptance )?([a-z]+)\**\s*:\**\s*(.*)",
                r"^(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s*)?(.*)",
            ]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
        });
        let [numbered, field, item] = &*FORMS;
        let mut step = Self { title: section.title.into(), line: section.line, ..Self::default() };
        if let Some(found) = numbered.captures(section.title) {
            step.number = Some(found[1].into());
            step.title = found[2].into();
        }
        // `list` is the field that a list item belongs to, and `open` is the field that a plain line continues.
        let mut seen = Vec::new();
        let mut list = "criteria";
        let mut open = "goal";
        for &(number, line, is_fenced) in &section.lines {
            let bare = line.trim();
            let is_indented = line.starts_with([' ', '\t']);
            let labelled = field
                .captures(bare)
                .filter(|_| !is_fenced)
                .map(|found| (found[1].to_lowercase(), found.get(2).map_or("", |value| value.as_str())));
            let known = labelled.as_ref().and_then(|(name, value)| {
                Some((*FIELDS.iter().find(|field| *field == name || **field == format!("{name}s"))?, *value))
            });
            let near = labelled.and_then(|(name, _)| {
                FIELDS.iter().find(|field| strsim::osa_distance(field, &name) == 1).map(|field| (name, field))
            });
            match (known, near, item.captures(bare).filter(|_| !is_fenced)) {
                (Some((name, _)), ..) if is_strict && name != "question" && seen.contains(&name) => {
                    return Err(Mistake {
                        line: number,
                        what: format!("\"{}\" has `{name}` twice", step.title),
                        hint: "start each checkpoint with `## `",
                    });
                }
                (Some((name, value)), ..) if is_strict || ["files", "goal", "criteria"].contains(&name) => {
                    seen.push(name);
                    list = if value.is_empty() && !["goal", "answer"].contains(&name) { name } else { "criteria" };
                    open = if ["question", "answer"].contains(&name) { name } else { "goal" };
                    step.add(name, value);
                }
                (None, Some((name, meant)), None) if is_strict => {
                    return Err(Mistake {
                        line: number,
                        what: format!("there is no field `{name}`; is it `{meant}`?"),
                        hint: "the fields are Goal, Files, Tests, After, Question and Answer",
                    });
                }
                (.., Some(found)) => {
                    open = "criteria";
                    step.add(list, &found[1]);
                }
                _ if bare.is_empty() && !is_fenced => {
                    list = if open == "criteria" { "criteria" } else { list };
                    open = if open == "criteria" { open } else { "goal" };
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
            |text: &str| ["", "-", "none", "n/a", "nothing"].contains(&&*text.trim_end_matches('.').to_lowercase());
        let items = || {
            value
                .split([',', ';'])
                .map(|part| part.trim().trim_matches(['`', '"', '\'']))
                .filter(|item| !is_nothing(item))
        };
        // A path may have a remark after it, as in `cart.py (new)`.
        let paths = || {
            let words = items()
                .flat_map(|item| item.split(" (").next())
                .flat_map(|item| if item.matches('.').count() > 1 { item.split(' ').collect() } else { vec![item] });
            words
                .map(|word| word.trim_matches(['`', ' ']).replace('\\', "/").trim_start_matches("./").to_owned())
                .filter(|path| !path.is_empty() && path != "and")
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

    /// A hash that identifies the checkpoint by its content, wherever it is in the plan.
    pub(crate) fn key(&self) -> Digest {
        Digest::of([self.brief(), self.tests.join(","), self.question.clone().unwrap_or_default()])
    }

    pub(crate) fn open_question(&self) -> Option<&str> {
        self.question.as_deref().filter(|_| self.answer.is_empty())
    }

    /// The checkpoint's description for workers, who are told nothing else about the plan.
    pub(crate) fn brief(&self) -> String {
        let criteria: String = self.criteria.iter().map(|criterion| format!("- {criterion}\n")).collect();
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

    /// The title's first words joined by `_`, for use in a file name. A `number` above 1 is appended.
    pub(crate) fn slug(&self, number: usize) -> String {
        let title = self.title.to_lowercase();
        let number = (number > 1).then(|| number.to_string());
        let words = title
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|part| part.starts_with(char::is_alphabetic))
            .take(5);
        let words: Vec<_> = words.map(|word| &word[..word.len().min(20)]).collect();
        [if words.is_empty() { "checkpoint".into() } else { words.join("_") }]
            .into_iter()
            .chain(number)
            .collect::<Vec<_>>()
            .join("_")
    }

    pub(crate) fn render(&self, number: usize) -> String {
        let line =
            |name: &str, value: &str| if value.is_empty() { String::new() } else { format!("{name}: {value}\n") };
        let question = self
            .question
            .iter()
            .filter(|question| !question.is_empty())
            .map(|question| format!("Question: {question}\nAnswer: {}\n", self.answer));
        let after = self
            .after
            .iter()
            .map(|names| if names.is_empty() { "After: none\n".into() } else { line("After", &names.join(", ")) });
        let fields = [
            line("Goal", &self.goal).replacen("Goal: ```", "Goal:\n```", 1),
            line("Files", &self.files.join(", ")),
            line("Tests", &self.tests.join(", ")),
        ];
        let criteria: String = self.criteria.iter().map(|criterion| format!("- {criterion}\n")).collect();
        let number = self.number.clone().unwrap_or(number.to_string());
        format!(
            "## {number}. {}\n\n{}\n{criteria}\n",
            self.title,
            String::from_iter(fields.into_iter().chain(after).chain(question)).replace(": \n", ":\n")
        )
    }
}
