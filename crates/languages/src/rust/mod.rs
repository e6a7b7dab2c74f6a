mod checking;
mod constructs;
mod idioms;
mod instrumentation;
mod interface;
mod manifests;
mod modules;
mod probing;
mod syntax;
mod testing;
#[cfg(test)]
mod tests;
mod tools;
mod words;

use std::sync::OnceLock;

use crate::{Dialect, Language};

static DIALECTS: [Dialect; 1] = [Dialect::new("rust", &["rs"], || tree_sitter_rust::LANGUAGE.into())];

pub(crate) static LANGUAGE: Language = Language {
    name: "rust",
    title: "Rust",
    dialects: &DIALECTS,
    syntax: syntax::SYNTAX,
    tagged: words::tagged,
    constructs: constructs::CONSTRUCTS,
    checking: checking::CHECKING,
    testing: testing::TESTING,
    modules: modules::MODULES,
    interface: interface::INTERFACE,
    manifests: manifests::MANIFESTS,
    instrumentation: instrumentation::INSTRUMENTATION,
    probing: probing::PROBING,
    idioms: idioms::IDIOMS,
    messages: tools::MESSAGES,
    formatters: tools::FORMATTERS,
    server: tools::SERVER,
    scaffold: tools::SCAFFOLD,
    names_sources_in_binaries: false,
    tag_table: OnceLock::new(),
};
