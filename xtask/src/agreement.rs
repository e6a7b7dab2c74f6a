//! Random candidates, each run on the fast path and, if that rejects it, cold in a fresh copy.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::{Edit, RepoPath, RepoPathBuf};
use switchback_languages::{Node, NodeKind, Source};
use switchback_runners::{Mode, Spec, Suite, TestPlan, TimeLimit, Timeouts, Until};
use switchback_sandbox::{SandboxSettings, View};
use switchback_state::{Base, Project, State};
use switchback_workers::{CallOptions, Proposal, Reply, Request, StateFiles, Templates, Worker};

use crate::{Result, run};

struct NoFiles;

impl StateFiles for NoFiles {
    fn read(&self, _: &RepoPath) -> Option<Arc<[u8]>> {
        None
    }

    fn source(&self, _: &RepoPath) -> Option<Arc<Source>> {
        None
    }

    fn defining(&self, _: &str) -> Vec<RepoPathBuf> {
        Vec::new()
    }

    fn lend(
        &self,
        _: &mut dyn FnMut(&mut View<'_>) -> std::result::Result<(), switchback_workers::WorkerError>,
    ) -> std::result::Result<Vec<Edit>, switchback_workers::WorkerError> {
        Ok(Vec::new())
    }
}

pub(crate) fn measure(project: &Path, count: usize, scratch: &Path) -> Result {
    let cancel = Cancel::default();
    let base = Arc::new(Base::pin(Project::at(project)?, &scratch.join("pins"), &cancel)?);
    let suite = Suite::new(base.clone(), vec![Spec::default()], SandboxSettings::default(), &cancel)?;
    let long = TimeLimit::seconds(10, 300);
    let covered = suite.run(
        suite.base(),
        &TestPlan { mode: Mode::Cover, ..TestPlan::whole(Timeouts::new(long, long, long)) },
        &cancel,
    )?;
    let mut reaching: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for id in covered.green() {
        for (path, lines) in covered.tests[id].covered.iter().filter(|(path, _)| !path.contains("test")) {
            reaching.entry(path).or_default().push((id, lines));
        }
    }
    let sources: Vec<_> = reaching.keys().filter_map(|path| Source::parse(path, base.read(path)?)).collect();
    let nodes: Vec<_> = sources
        .iter()
        .flat_map(|source| {
            source.nodes.iter().filter(|node| node.kind == NodeKind::Function).map(move |node| (source, node))
        })
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut tried = 0;
    let mut rejected = 0;
    let mut wrongly = 0;
    while tried < count {
        let (source, node) = *random.choice(&nodes).ok_or("the tests reach no function")?;
        let reaches = reaching[&source.path]
            .iter()
            .filter(|(_, lines)| lines.iter().any(|line| node.lines.contains(&(*line as usize))));
        let tests = random.choose_multiple(reaches.map(|(id, _)| (*id).clone()), 3);

        let Some(Proposal { edits, label, .. }) = random.choice(proposals(source, node)).filter(|_| !tests.is_empty())
        else {
            continue;
        };
        let state = suite.base().edit(&edits).map_err(|why| why.to_string())?;
        let short = TimeLimit::seconds(1, 60);
        let plan = TestPlan {
            mode: Mode::Fast,
            until: Until::FirstFailure,
            ..TestPlan::only(tests, Timeouts::new(short, short, long))
        };
        tried += 1;
        if suite.run(&state, &plan, &cancel)?.failures().next().is_some() {
            rejected += 1;
            if passes_in_a_copy(&suite, &state, &plan, scratch)? {
                wrongly += 1;
                println!("wrongly rejected: {}, {}", source.id(node), label);
            }
        }
    }
    println!(
        "{}: the fast path rejected {rejected} of {tried} candidates, of which a cold run passes {wrongly}",
        project.display()
    );
    Ok(())
}

/// The edits that the templates propose for `node`, and that parse.
pub(crate) fn proposals(source: &Source, node: &Node) -> Vec<Proposal> {
    let request = Request {
        is_building: false,
        situation: Default::default(),
        explorer: None,
        source,
        node,
        lines: &BTreeMap::new(),
        failures: &[],
        failure: Default::default(),
        intent: Default::default(),
        context: Default::default(),
        text: Default::default(),
        plan: Default::default(),
        diagnose: Default::default(),
        files: &NoFiles,
    };
    let cancel = Cancel::default();
    let Reply::Proposals(proposals) = Templates.propose(&request, &CallOptions::single(&cancel)).reply else {
        return Vec::new();
    };
    proposals.into_iter().filter(|proposal| source.parses_after(&proposal.edits)).collect()
}

/// With no sandbox and no plugin. The copy comes first on the import path, before the editable install.
fn passes_in_a_copy(suite: &Suite, state: &State, plan: &TestPlan, scratch: &Path) -> Result<bool> {
    let base = state.base();
    let copy = tempfile::tempdir_in(scratch)?;
    run(Command::new("cp").arg("-r").arg(base.tree.join(".")).arg(copy.path()))?;
    for file in state.file_changes() {
        std::fs::write(copy.path().join(file.path), file.after)?;
    }
    let mut command = Command::new("prlimit");
    command
        .args(["--cpu=8", "--as=4000000000", "timeout", "300"])
        .arg(base.project.root.join(&suite.runner().spec().argv[0]))
        .args(["-m", "pytest", "-x", "--tb=no", "-o", "addopts="]);
    command.args(plan.tests.iter().flatten().map(ToString::to_string)).current_dir(copy.path());
    command
        .env("PYTHONPATH", format!("{0}/src:{0}", copy.path().display()))
        .env("PYTHONHASHSEED", "0")
        .env_remove("PYTHONDONTWRITEBYTECODE");
    Ok(command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success())
}
