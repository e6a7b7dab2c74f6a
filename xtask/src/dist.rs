//! The files of a release, in `target/dist`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, repository, run, switchback};

/// The program, with its manual page, completions, schema and licences, laid out as under `/usr/local`.
pub(crate) fn archive(scratch: &Path) -> Result {
    let name = format!("switchback-{}-{}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, std::env::consts::OS);
    let place = |path: &str| -> Result<PathBuf> {
        let path = scratch.join(&name).join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        Ok(path)
    };
    fs::copy(switchback(), place("bin/switchback")?)?;
    for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
        fs::copy(repository().join(file), place(&format!("share/doc/switchback/{file}"))?)?;
    }
    for (command, path) in [
        ("man", "man/man1/switchback.1"),
        ("schema", "switchback/switchback.schema.json"),
        ("completions bash", "bash-completion/completions/switchback"),
        ("completions zsh", "zsh/site-functions/_switchback"),
        ("completions fish", "fish/vendor_completions.d/switchback.fish"),
    ] {
        run(Command::new(switchback())
            .args(command.split(' '))
            .stdout(File::create(place(&format!("share/{path}"))?)?))?;
    }
    let file = folder()?.join(format!("{name}.tar.gz"));
    run(Command::new("tar").arg("-czf").arg(&file).arg(name).current_dir(scratch))?;
    println!("{}", file.display());
    Ok(())
}

pub(crate) fn wheel(scratch: &Path) -> Result {
    run(Command::new("python3").args(["-m", "venv"]).arg(scratch.join("maturin")))?;
    run(Command::new(scratch.join("maturin/bin/pip")).args(["install", "--quiet", "maturin==1.17.0"]))?;
    let mut maturin = Command::new(scratch.join("maturin/bin/maturin"));
    run(maturin
        .args(["build", "--release", "--out"])
        .arg(folder()?)
        .current_dir(repository().join("crates/switchback")))
}

pub(crate) fn folder() -> Result<PathBuf> {
    let folder = repository().join("target/dist");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
