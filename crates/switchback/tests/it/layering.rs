//! Dependencies between the crates run one way.

use std::fs;

use crate::project::repository;

/// Each crate, and those that it may use besides `events`.
const ALLOWED: &[(&str, &str)] = &[
    ("switchback", "workflows serve"),
    ("serve", "workflows"),
    ("workflows", "search environment workers judge perception runners syntax sandbox state store"),
    ("search", "environment"),
    ("environment", "workers judge perception runners syntax sandbox state"),
    ("workers", "syntax sandbox"),
    ("judge", "runners perception syntax sandbox state"),
    ("perception", "syntax sandbox state"),
    ("runners", "sandbox state"),
    ("languages", ""),
    ("sandbox", "state"),
    ("state", ""),
    ("store", ""),
    ("events", ""),
    ("fuzz", ""),
];

#[test]
fn crates_use_only_those_below_them() {
    for entry in fs::read_dir(repository().join("crates")).unwrap().map(Result::unwrap) {
        let (name, allowed) =
            ALLOWED.iter().find(|(name, _)| entry.file_name() == *name).expect("every crate is listed");
        let manifest: toml::Table = fs::read_to_string(entry.path().join("Cargo.toml")).unwrap().parse().unwrap();
        for used in
            manifest["dependencies"].as_table().unwrap().keys().filter_map(|key| key.strip_prefix("switchback-"))
        {
            assert!(used == "events" || allowed.split(' ').any(|it| it == used), "{name} may not use {used}");
        }
        let is_internal = manifest["package"]["description"].as_str().unwrap().starts_with("Internal");
        assert_eq!(is_internal, !matches!(*name, "switchback" | "workflows"), "{name}");
    }
}
