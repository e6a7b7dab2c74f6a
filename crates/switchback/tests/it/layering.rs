//! Dependencies between the crates run one way: down the layers of the repository's own `switchback.toml`.

use std::fs;

use toml::{Table, Value};

use crate::project::repository;

fn read(path: &str) -> Table {
    fs::read_to_string(repository().join(path)).unwrap().parse().unwrap()
}

#[test]
fn crates_use_only_those_below_them() {
    let settings = read("switchback.toml");
    let layers = settings["architecture"]["layers"].as_array().unwrap();
    let layer_of = |name: &str| {
        let folder = Value::from(format!("crates/{name}"));
        let holds =
            |layer: &Value| *layer == folder || layer.as_array().is_some_and(|folders| folders.contains(&folder));
        layers.iter().position(holds).unwrap_or_else(|| panic!("add crates/{name} to a layer in switchback.toml"))
    };
    for entry in fs::read_dir(repository().join("crates")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let manifest = read(&format!("crates/{name}/Cargo.toml"));
        let dependencies = manifest.get("dependencies").and_then(Value::as_table).into_iter().flat_map(Table::keys);
        for used in dependencies.filter_map(|package| package.strip_prefix("switchback-")) {
            assert!(layer_of(used) > layer_of(&name), "{name} may not use {used}");
        }
        let is_internal = manifest["package"]["description"].as_str().unwrap().starts_with("Internal");
        assert_eq!(is_internal, !matches!(&*name, "switchback" | "workflows"), "{name}");
    }
}
