use crate::{Body, Insertion, Instrumentation, Source, SwitchedBody, VARIANT_VARIABLE};

/// Rust's instrumentation. Each template imports `std` itself, so that it also compiles in a `no_std` crate.
pub(super) const INSTRUMENTATION: Instrumentation = Instrumentation {
    prelude: ["", ""],
    // Under Cargo's runner, write to the channel, where the harness's own log shows which test a record belongs to.
    record: "#[allow(warnings)] { extern crate std as sb; \
             let to = sb::env::var_os(\"SWITCHBACK_CHANNEL\").map_or_else(|| sb::env::temp_dir().join(\"$notes\"), Into::into); \
             let line = sb::format!(\"{} $kind $site\\n\", sb::process::id()); \
             sb::fs::OpenOptions::new().append(true).create(true).open(to)\
             .map(|mut to| sb::io::Write::write_all(&mut to, line.as_bytes())); };",
    // Each test has a thread of its own.
    ran: "#[allow(warnings)] { extern crate std as sb; \
          sb::thread_local!(static HIT: sb::cell::Cell<bool> = sb::cell::Cell::new(false)); \
          if !HIT.try_with(|hit| hit.replace(true)).unwrap_or(true) { $record(ran) } };",
    tests: None,
    switch,
    footprints,
};

/// Each test has a process of its own.
const FOOTPRINT: &str = "#[allow(warnings)] { extern crate std as sb; \
    static HAS_RUN: sb::sync::atomic::AtomicBool = sb::sync::atomic::AtomicBool::new(false); \
    if !HAS_RUN.load(sb::sync::atomic::Ordering::Relaxed) { HAS_RUN.store(true, sb::sync::atomic::Ordering::Relaxed); \
    let sb_line = sb::env::var(\"SWITCHBACK_TEST\").unwrap_or_default() + \"\\t$site\\n\"; \
    sb::fs::OpenOptions::new().append(true).create(true).open(sb::env::temp_dir().join(\"$footprints\"))\
    .map(|mut sb_file| sb::io::Write::write_all(&mut sb_file, sb_line.as_bytes())); } };";

fn footprints(_source: &Source, _file_site: usize, bodies: &[(usize, Body<'_>)]) -> Vec<Insertion> {
    bodies.iter().flat_map(|(site, body)| body.starting_with(&FOOTPRINT.replace("$site", &site.to_string()))).collect()
}

fn switch(signature: &str, bodies: &[Vec<u8>]) -> Option<SwitchedBody> {
    let mut depth = 0;
    let outside_parameters: String = signature
        .chars()
        .filter(|letter| {
            depth += i32::from(*letter == '(') - i32::from(*letter == ')');
            depth == 0
        })
        .collect();
    // Each body would give an `impl Trait` a type of its own, and a `const fn` cannot read the environment.
    if outside_parameters.contains("impl ") || signature.contains("const ") {
        return None;
    }
    let mut text = format!(
        "{{ #[allow(warnings)] let sb_pick: usize = {{ extern crate std as sb; \
         static PICK: sb::sync::OnceLock<usize> = sb::sync::OnceLock::new(); \
         *PICK.get_or_init(|| sb::env::var({VARIANT_VARIABLE:?}).ok().and_then(|pick| pick.parse().ok()).unwrap_or(0)) }}; \
         match sb_pick {{\n"
    )
    .into_bytes();
    let mut variants = Vec::new();
    for (index, body) in bodies.iter().enumerate() {
        let pattern = if index + 1 == bodies.len() { "_".into() } else { index.to_string() };
        text.extend(format!("{pattern} => ").bytes());
        variants.push(text.len()..text.len() + body.len());
        text.extend(body.iter().chain(b",\n"));
    }
    text.extend(b"} }");
    Some(SwitchedBody { text, variants })
}
