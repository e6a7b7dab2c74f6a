//! `switchback apparmor`.

use switchback_workflows::{Error, Result};

use crate::CommandOutput;

const PROFILE: &str = "/etc/apparmor.d/switchback";

/// Ubuntu lets a program make user namespaces only if a profile for its path says so. This one restricts nothing else.
pub(crate) fn run() -> Result<CommandOutput> {
    let program = std::env::current_exe().and_then(|path| path.canonicalize());
    let program = program.map_err(|cause| Error::new("cannot find switchback's own executable").cause(cause))?;
    // AppArmor reads a path as a pattern, and the shell would end the profile at a line of its own.
    let is_plain = |letter: char| letter.is_alphanumeric() || " /._-+@".contains(letter);
    let path = program.to_str().filter(|path| path.chars().all(is_plain)).ok_or_else(|| {
        Error::new(format!("a profile cannot name {}", program.display()))
            .hint("move switchback to a folder with a plain name, such as /usr/local/bin")
    })?;
    let profile = format!(
        "abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile switchback \"{path}\" flags=(unconfined) {{\n  userns,\n}}"
    );
    let script =
        format!("set -e\ncat >{PROFILE} <<'PROFILE'\n{profile}\nPROFILE\napparmor_parser --replace {PROFILE}\n");
    Ok(CommandOutput::of_text(script.into()))
}
