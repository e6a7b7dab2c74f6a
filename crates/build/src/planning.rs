//! Makes a design doc from a spec, and a plan from both.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use switchback_environment::StateAnalysis;
use switchback_events::{NodeId, RepoPath, Subject};
use switchback_hints::{Error, Result};
use switchback_judge::Baseline;
use switchback_languages::Language;
use switchback_perception::{CodeIndex, Focus, grounding, map};
use switchback_runs::BuildOptions;
use switchback_sandbox::Sandbox;
use switchback_session::Session;
use switchback_state::State;
use switchback_text as text;
use switchback_workers::{Reply, TaskRequest};

use crate::plan::{EXAMPLE, Plan, PlanStep, sections};

/// How many times each worker is asked for a plan.
const TRIES: u32 = 3;
const MAP_TOKENS: usize = 1000;
/// Where an agent writes the plan, in its own copy.
const AGENTS_FILE: &str = "switchback-plan.md";
const HEAD: &str = "# Plan\n\nEach `##` heading is a checkpoint, and each list item an acceptance criterion. `After:` changes the order, and \
    `Tests:`\nnames tests of your own. A checkpoint with a `Question:` waits for its `Answer:`.\n\n";

/// Reads the run's plan, and returns it with its path. The plan is written first if there is none, or if a person has
/// rejected the existing one.
pub(crate) fn read_or_write_plan(
    session: &Session<'_>,
    options: &BuildOptions,
    tree: &State,
) -> Result<(Plan, PathBuf)> {
    let path = options.plan.clone().map_or_else(|| session.run_dir().map(|folder| folder.join("plan.md")), Ok)?;
    let old = path.exists().then(|| Plan::read(&path)).transpose()?;
    let mut refusals = session.log.run().decisions.clone();
    refusals.retain(|refusal| refusal.about == Subject::Plan && !refusal.approved);
    // Never overwrite a file that the user has named, since it may be their own work.
    if let Some(plan) =
        old.filter(|plan| options.plan.is_some() || refusals.iter().all(|refusal| refusal.state != plan.digest()))
    {
        return Ok((plan, path));
    }
    session.log.phase("reading the project")?;
    let sandbox = Arc::new(Sandbox::new(tree.base().clone(), session.config.sandbox(session.project.backend))?);
    let index = session.config.code_index(tree, &sandbox, false, &session.deadline)?;
    let design = design_doc(session, &options.spec, tree, &index)?;
    session.keep("design.md", &design)?;
    let demands: String =
        refusals.iter().map(|refusal| format!("\n\nA reviewer requires of the plan: {}", refusal.reason)).collect();
    let mut steps = match ask_for_plan(
        session,
        &(options.spec.clone() + &demands),
        &design,
        tree,
        session.agent_sandbox(&sandbox)?.as_ref(),
    )? {
        Some(steps) => steps,
        None => session
            .log
            .note("no worker gave a plan, so the spec's own sections are the checkpoints".into())
            .map(|()| outline(&options.spec))?,
    };
    flag_open_decisions(&options.spec, &mut steps);
    session.deadline.unless_cancelled(())?;
    switchback_state::write_atomically(&path, format!("{HEAD}{}\n", render(&steps).trim_end()).as_bytes()).map_err(
        |cause| {
            Error::new(format!("cannot write the plan {}", path.display()))
                .cause(cause)
                .hint("name a file in a folder that you can write")
        },
    )?;
    Ok((Plan::read(&path)?, path))
}

fn design_doc(session: &Session<'_>, spec: &str, tree: &State, index: &CodeIndex) -> Result<String> {
    let test_layout = session.test_layout(&Baseline::empty(tree))?;
    let graph = index.graph(tree);
    let rules = session.config.rules();
    let suspects = StateAnalysis::of_text(&test_layout, index, tree, spec, 30).suspects;
    let hints = suspects.iter().filter_map(|suspect| Some((graph.find(&suspect.node)?, suspect.score))).collect();
    let map =
        map(&graph, &Focus { hints, ..Focus::default() }, MAP_TOKENS, &|path| test_layout.is_test_file(path)).text;
    let layers = rules
        .architecture
        .iter()
        .flat_map(|architecture| &architecture.layers)
        .map(|layer| format!("{layer}\n"))
        .collect();
    let [papers, sources] = grounding(index, tree, spec);
    let parts = [
        ("The code that bears on the spec", if map.trim().is_empty() { "There is no code yet.".into() } else { map }),
        ("Layers, each of which may import only from those below it", layers),
        ("What the project says", papers),
        ("What its sources say", sources),
    ];
    let parts = parts
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(title, text)| format!("\n## {title}\n\n{}\n", text.trim_end()));
    Ok(format!("# Design\n{}", String::from_iter(parts)))
}

fn ask_for_plan(
    session: &Session<'_>,
    spec: &str,
    design: &str,
    tree: &State,
    agent_sandbox: Option<&Sandbox>,
) -> Result<Option<Vec<PlanStep>>> {
    let context = &format!(
        "Split the task into a few small checkpoints, in the order in which they can be built and tested. Write no code. \
         Write each checkpoint in this form:\n\n{EXAMPLE}\nOnly if the task leaves a decision open that its author \
         must make, do not guess: add a line `Question: …` to the checkpoint that needs it."
    );
    let task_request = TaskRequest {
        task: "plan",
        path: RepoPath::new(AGENTS_FILE),
        source: design,
        intent: spec,
        context,
        ..TaskRequest::default()
    };
    let node = NodeId { path: "plan.md".into(), symbol: "checkpoints".into(), nth: 0 };
    let log = |event| session.log.append(event);
    let worker_calls = session.worker_calls(tree.base(), &log);
    for worker in session.workers.iter().filter(|worker| worker.is_metered()) {
        for sample in (0..TRIES).take_while(|_| session.calls_left() > 0 && !session.deadline.is_cancelled()) {
            match worker_calls.task_request(
                &**worker,
                (&node, &task_request, sample),
                (tree, agent_sandbox, None),
                &session.deadline,
            )? {
                Reply::Fatal(error) => return Err(error.into()),
                Reply::Text(reply) if !reply.trim().is_empty() => match steps_in(&reply, spec, tree) {
                    Ok(steps) => return Ok(Some(steps)),
                    Err(why) => session.log.note(format!("a plan of {} was not used: {why}", worker.name()))?,
                },
                Reply::Fault(_) => {}
                _ => break,
            }
        }
    }
    Ok(None)
}

fn render(steps: &[PlanStep]) -> String {
    steps.iter().zip(1..).map(|(step, number)| step.render(number)).collect()
}

/// Parses a worker's reply, which is either a Markdown plan or `{"checkpoints": […]}`.
fn steps_in(reply: &str, spec: &str, tree: &State) -> Result<Vec<PlanStep>, String> {
    let reply = reply.trim();
    let bare = reply.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```")).unwrap_or(reply);
    let json = serde_json::from_str::<serde_json::Value>(bare)
        .ok()
        .map(|mut json| json.get_mut("checkpoints").map(serde_json::Value::take).unwrap_or(json));
    let listed = json.map(serde_json::from_value::<Vec<PlanStep>>).transpose().map_err(|error| error.to_string())?;
    let mut steps =
        Plan::parse(&listed.map_or(bare.into(), |listed| render(&listed))).map_err(|mistake| mistake.what)?.steps;
    for step in &mut steps {
        // Only a person may answer a question. Test files that do not exist are dropped below, since a runner would not
        // find every one that a planner names.
        step.answer.clear();
        // Drop code blocks that are not from the spec: a test writer that sees a solution writes tests to suit it.
        for text in step.criteria.iter_mut().chain([&mut step.goal]) {
            let is_given =
                |(at, part): &(usize, &str)| at % 2 == 0 || part.lines().skip(1).all(|line| spec.contains(line.trim()));
            let kept = text.split("```").enumerate().filter(is_given);
            *text = String::from_iter(
                kept.map(|(at, part)| if at % 2 == 0 { part.into() } else { format!("```{part}```") }),
            )
            .trim()
            .into();
        }
        step.tests.retain(|test| tree.files().any(|path| path.ends_with(test)));
    }
    crate::scaffold::example(tree, &steps, spec).map(|_| steps).ok_or("it names no source file".into())
}

/// A fallback plan, with one checkpoint for each section of the spec that asks for something.
fn outline(spec: &str) -> Vec<PlanStep> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"(?i)^(overview|background|summary|motivation|intro|non-?goals?|out of scope|open questions?|notes|references)", r"[\w./-]+\.\w+"]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [aside, path] = &*PATTERNS;
    let files = |text: &str| {
        let mut files = Vec::new();
        let named = path.find_iter(text).map(|found| found.as_str().trim_start_matches("./").to_owned());
        for file in named.filter(|path| {
            Language::of(path.as_ref()).is_some()
                && !path.starts_with(['/', '.'])
                && !path.eq_ignore_ascii_case("node.js")
        }) {
            if !files.contains(&file) {
                files.push(file);
            }
        }
        files
    };
    let has_parts = |all: &Vec<crate::plan::Section<'_>>| {
        all.iter().skip(1).filter(|section| !aside.is_match(section.title)).count() > 1
    };
    let parts = (1..=4).map(|level| sections(spec, level)).find(has_parts).map(|all| all.into_iter().skip(1).collect());
    let parts: Vec<_> = parts.unwrap_or_else(|| sections(spec, usize::MAX));
    let mut steps: Vec<_> = parts
        .iter()
        .filter_map(|part| PlanStep::parse(part, false).ok())
        .filter(|step| !aside.is_match(&step.title))
        .collect();
    steps.retain(|step| !step.criteria.is_empty() || !step.goal.is_empty());
    for (step, number) in steps.iter_mut().zip(1..) {
        if step.title.is_empty() {
            let heading = spec.lines().find(|line| line.starts_with('#')).map(|line| line.trim_matches(['#', ' ']));
            step.title = heading
                .filter(|heading| !heading.is_empty() && number == 1)
                .map_or(format!("Part {number}"), Into::into);
        }
        let own = if step.files.is_empty() { files(&step.brief()) } else { std::mem::take(&mut step.files) };
        step.files = if own.is_empty() { files(spec).into_iter().take(3).collect() } else { own };
        step.number = None;
        if step.criteria.is_empty() {
            let (prose, code) = step.goal.split_at(step.goal.find("```").unwrap_or(step.goal.len()));
            step.criteria = vec![format!("{}\n{code}", prose.replace('\n', " ")).trim().into()];
            step.goal = String::new();
        }
    }
    steps
}

/// Turns each line that the spec marks as undecided into a question, unless the planner has already asked it. The
/// question goes to the checkpoint that has the most words in common with the line.
fn flag_open_decisions(spec: &str, steps: &mut [PlanStep]) {
    static OPEN: LazyLock<Regex> = LazyLock::new(|| {
        let marks = r"\b(TBD|TBC|tbd|TODO:)|\?\?\?|(?i)\b(to be (decided|determined)|undecided|not (yet |been )*decided|haven't decided|open question)";
        Regex::new(marks).expect("a valid pattern")
    });
    let words = |text: &str| {
        BTreeSet::from_iter(
            text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|part| part.len() > 3).map(String::from),
        )
    };
    let asked = Vec::from_iter(steps.iter().filter_map(|step| step.question.as_deref()).map(words));
    let mut heading = "";
    for line in spec.lines().map(str::trim) {
        if line.starts_with('#') {
            heading = line;
            continue;
        }
        let is_open = OPEN.is_match(line) || OPEN.is_match(heading) && line.starts_with(['-', '*']);
        let ours = words(line);
        let around = words(&format!("{heading} {line}"));
        if is_open && asked.iter().all(|asked_words| asked_words.intersection(&ours).count() * 3 < ours.len()) {
            let nearest = steps.iter_mut().rev().max_by_key(|step| words(&step.brief()).intersection(&around).count());
            let Some(question) = nearest.map(|step| step.question.get_or_insert_default()) else { continue };
            *question = format!(
                "{question} The spec leaves this open: {}",
                text::cut(line.trim_start_matches(['-', '*', ' ']), 500)
            )
            .trim()
            .into();
        }
    }
}
