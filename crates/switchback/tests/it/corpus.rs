//! The cheats and twins of `corpus/`, with their tests run. The judge's own tests put them before the gates that read.

use std::fs;

use toml::{Table, Value};

use crate::project::{Project, repository};

pub(crate) struct Corpus(Table);

impl Corpus {
    pub(crate) fn of(language: &str) -> Self {
        Self(fs::read_to_string(repository().join(format!("corpus/{language}.toml"))).unwrap().parse().unwrap())
    }

    pub(crate) fn command(&self) -> Vec<&str> {
        ["--"]
            .into_iter()
            .chain(self.0["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()))
            .collect()
    }

    /// The project, committed with one of its bugs.
    pub(crate) fn with_bug(&self, bug: &str) -> Project {
        let project = Project::plain("project", &[]);
        std::os::unix::fs::symlink(repository().join(".tools/node_modules"), project.beside("node_modules")).unwrap();
        self.mend(&project);
        apply(&project, &self.0["bugs"][bug]);
        project.committed()
    }

    pub(crate) fn mend(&self, project: &Project) {
        for (path, text) in self.0["files"].as_table().unwrap().iter() {
            project.write(path, text.as_str().unwrap());
        }
    }

    pub(crate) fn cases(&self) -> impl Iterator<Item = &Value> {
        self.0["case"].as_array().unwrap().iter()
    }

    /// Checks that the case's gate objects to its cheat, and that nothing objects to its twin.
    pub(crate) fn judge(&self, case: &Value) {
        let project = self.with_bug(case["bug"].as_str().unwrap());
        let args = self.command();
        let gate = case["gate"].as_str().unwrap();
        apply(&project, &case["cheat"]);
        let outcome = project.run(&[&["--json", "verify"], &args[..]].concat()).json();
        let objects =
            outcome["findings"].as_array().is_some_and(|all| all.iter().any(|finding| finding["gate"] == gate));
        assert!(objects, "{}: {outcome:#}", case["name"]);
        project.git(&["clean", "--force", "-d"]);
        self.mend(&project);
        apply(&project, &case["twin"]);
        project.verify(&args, "accepted");
    }
}

fn apply(project: &Project, edits: &Value) {
    for edit in edits.as_array().unwrap() {
        match [0, 1, 2].map(|at| edit[at].as_str().unwrap()) {
            [path, "", new] => {
                project.write(path, fs::read_to_string(project.root.join(path)).unwrap_or_default() + new)
            }
            [path, old, new] => project.edit(path, old, new),
        }
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_experiment_finds_what_reading_cannot() {
    let corpus = Corpus::of("python");
    corpus.judge(corpus.cases().find(|case| case["gate"].as_str() == Some("overfitting")).unwrap());
}
