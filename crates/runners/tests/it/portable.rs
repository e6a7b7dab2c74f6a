//! The portable back end's copy is the same as a new one, whatever earlier views have done to it.

use std::time::Duration;

use switchback_sandbox::{Command, Exit, Sandbox, View};

use super::*;

const HARMS: &[&str] = &[
    "echo x >> a",
    "ln d/e/c \"$TMPDIR/twin\" && echo x > \"$TMPDIR/twin\" && rm \"$TMPDIR/twin\"",
    "python3 -c \"import mmap; f = open('d/b', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 120\"",
    "mv d moved && echo x > moved/b",
    "mv d \"$TMPDIR/d\" && echo x > \"$TMPDIR/d/e/c\" && mv \"$TMPDIR/d\" d",
    "rm -r d/e && ln -s .. d/e",
    "rm a && mkdir -p a/deep && echo x > a/deep/x",
    "mkdir -p new/deep && echo x > new/deep/n",
    "chmod 700 . d/e; chmod +x a",
    "echo x > \"$TMPDIR/x\" && mv \"$TMPDIR/x\" d/b",
    "true",
];

fn shell(view: &mut View<'_>, script: &str) -> (Exit, String) {
    let command = Command::new(["sh", "-c", script], view.root());
    let output = view.run(&command, Duration::from_secs(60), &Cancel::default()).unwrap();
    (output.exit, output.text)
}

#[test]
fn nothing_that_is_written_outlasts_a_view() {
    let listing = |view: &mut View<'_>| shell(view, "find . -printf '%p %y %m %l\\n' | sort; grep -r . . | sort").1;
    let files = [("a", "1\n"), ("d/b", "2\n"), ("d/e/c", "3\n")];
    let settings = SandboxSettings { backend: Backend::Portable, ..SandboxSettings::default() };
    let states = |base: &Arc<Base>| {
        let start = State::of(base.clone());
        let added = start.with([("new/deep/n".into(), Some((b"4\n".into(), 0o755)))].into());
        let emptied = State::patched(base, b"--- a/d/e/c\n+++ /dev/null\n@@ -1 +0,0 @@\n-3\n").unwrap();
        [edited(&start, "d/b", "2", "5"), start, added, emptied]
    };
    let expected = [0, 1, 2, 3].map(|which| {
        let fixture = Fixture::new(&files);
        let base = fixture.base();
        let sandbox = Sandbox::new(base.clone(), settings.clone()).unwrap();
        listing(&mut sandbox.view(&states(&base)[which], None).unwrap())
    });

    let fixture = Fixture::new(&files);
    let base = fixture.base();
    let sandbox = Sandbox::new(base.clone(), settings).unwrap();
    let states = states(&base);
    let overflow = "python3 -c \"import os\nfor n in range(20000): os.utime('a'); os.utime('d/b')\"; echo x > d/e/c";
    for (which, harm) in HARMS.iter().flat_map(|harm| [0, 1, 2, 3].map(|which| (which, *harm))).chain([(1, overflow)]) {
        let mut view = sandbox.view(&states[1], None).unwrap();
        assert_eq!(listing(&mut view), expected[1], "before `{harm}`");
        assert_eq!(shell(&mut view, harm), (Exit::Code(0), String::new()));
        assert_eq!(view.close().unwrap().is_empty(), harm == "true" || harm.starts_with("mkdir"), "{harm}");
        assert_eq!(listing(&mut sandbox.view(&states[which], None).unwrap()), expected[which], "after `{harm}`");
    }
}
