//! JavaScript and TypeScript, with or without JSX. Their grammars use the same names for the same constructs.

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

static DIALECTS: [Dialect; 4] = [
    Dialect::new("javascript", &["js", "jsx", "mjs", "cjs"], || tree_sitter_javascript::LANGUAGE.into()),
    Dialect::new("typescript", &["ts", "mts", "cts"], || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()),
    Dialect::new("typescript", &["tsx"], || tree_sitter_typescript::LANGUAGE_TSX.into()),
    Dialect::new("typescript", &["vue", "svelte"], || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into())
        .in_components(),
];

pub(crate) static LANGUAGE: Language = Language {
    name: "javascript",
    title: "JavaScript",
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
