//! The files of a release, in `target/dist`. Each holds the same program, which on Linux is linked statically.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, python_with, repository, run};

/// `switchback` is another project's name on PyPI.
const PACKAGE: &str = "switchback-cli";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENSE: &str = env!("CARGO_PKG_LICENSE");
const SUMMARY: &str = "Fixes failing tests, and tells whether a patch is a real fix";
const DOCUMENTS: [&str; 3] = ["README.md", "LICENSE-MIT", "LICENSE-APACHE"];

/// Makes the archive, the wheel and the npm package, and lists their checksums.
pub(crate) fn all(scratch: &Path) -> Result {
    fs::remove_dir_all(folder()?)?;
    archive(scratch)?;
    wheel(scratch)?;
    npm(scratch)?;
    run(Command::new("sh").args(["-c", "sha256sum switchback* >SHA256SUMS"]).current_dir(folder()?))
}

/// The program, with its manual page, completions, schema and licences, laid out as under `/usr/local`.
pub(crate) fn archive(scratch: &Path) -> Result {
    let name = format!("switchback-{VERSION}-{ARCH}-{OS}");
    let top = scratch.join(&name);
    let program = lay_out(&top, "bin", "share/doc/switchback")?;
    for (command, path) in [
        ("man", "man/man1/switchback.1"),
        ("schema", "switchback/switchback.schema.json"),
        ("completions bash", "bash-completion/completions/switchback"),
        ("completions zsh", "zsh/site-functions/_switchback"),
        ("completions fish", "fish/vendor_completions.d/switchback.fish"),
    ] {
        let path = top.join("share").join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        run(Command::new(&program).args(command.split(' ')).stdout(File::create(path)?))?;
    }
    let file = folder()?.join(format!("{name}.tar.gz"));
    run(Command::new("tar").arg("-czf").arg(&file).arg(name).current_dir(scratch))?;
    println!("{}", file.display());
    Ok(())
}

pub(crate) fn wheel(scratch: &Path) -> Result {
    let name = format!("{}-{VERSION}", PACKAGE.replace('-', "_"));
    let top = scratch.join("wheel");
    let info = top.join(format!("{name}.dist-info"));
    lay_out(&top, &format!("{name}.data/scripts"), &format!("{name}.dist-info/licenses"))?;
    let metadata = format!("Metadata-Version: 2.4\nName: {PACKAGE}\nVersion: {VERSION}\nSummary: {SUMMARY}\n");
    fs::write(info.join("METADATA"), format!("{metadata}License-Expression: {LICENSE}\n"))?;
    // A static program runs with any C library.
    let platforms = match OS {
        "linux" => vec![format!("manylinux_2_17_{ARCH}"), format!("musllinux_1_1_{ARCH}")],
        _ => vec![format!("macosx_11_0_{}", ARCH.replace("aarch64", "arm64"))],
    };
    let tags = String::from_iter(platforms.iter().map(|platform| format!("Tag: py3-none-{platform}\n")));
    fs::write(info.join("WHEEL"), format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}"))?;
    let wheel = python_with("wheel-python", &["wheel==0.45.1"])?.join("wheel");
    run(Command::new(wheel).args(["pack", "--dest-dir"]).arg(folder()?).arg(top))
}

fn npm(scratch: &Path) -> Result {
    let top = scratch.join("npm");
    lay_out(&top, "bin", "")?;
    let system = OS.replace("macos", "darwin");
    let processor = ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    let manifest = serde_json::json!({
        "name": format!("{PACKAGE}-{system}-{processor}"),
        "version": VERSION,
        "description": SUMMARY,
        "license": LICENSE,
        "bin": { "switchback": "bin/switchback" },
        "os": [system],
        "cpu": [processor],
    });
    fs::write(top.join("package.json"), format!("{manifest:#}\n"))?;
    run(Command::new("npm").args(["pack", "--silent", "--pack-destination"]).arg(folder()?).current_dir(top))
}

/// Copies the program and the documents into two folders below `top`, and returns the program's new path.
fn lay_out(top: &Path, programs: &str, documents: &str) -> Result<PathBuf> {
    fs::create_dir_all(top.join(programs))?;
    fs::create_dir_all(top.join(documents))?;
    for file in DOCUMENTS {
        fs::copy(repository().join(file), top.join(documents).join(file))?;
    }
    let program = top.join(programs).join("switchback");
    fs::copy(build()?, &program)?;
    Ok(program)
}

/// Builds the program. It is linked with glibc, so that it needs no Rust target but the machine's own.
fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["rustc", "--quiet", "--release", "--locked", "--package=switchback", "--bin=switchback"]);
    if OS == "linux" {
        // Only the final link needs this, so every library's build can be reused.
        cargo.args(["--", "-C", "target-feature=+crt-static"]);
    }
    run(cargo.current_dir(repository()))?;
    Ok(crate::switchback())
}

pub(crate) fn folder() -> Result<PathBuf> {
    let folder = repository().join("target/dist");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
