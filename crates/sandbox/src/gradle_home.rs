//! Gradle writes in its home folder, which it does not find through `HOME`. So a copy of the tree gets a home of its
//! own, and reads what the user's has downloaded.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The user's own Gradle home, if there is one.
fn of_user() -> Option<PathBuf> {
    let named = std::env::var_os("GRADLE_USER_HOME").map(PathBuf::from);
    named.or_else(|| Some(std::env::home_dir()?.join(".gradle"))).filter(|home| home.is_dir())
}

/// The variables that make Gradle use `home`.
pub(crate) fn variables(home: PathBuf) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let downloads = of_user().map(|real| real.join("caches")).filter(|caches| caches.join("modules-2").is_dir());
    downloads.map(|caches| ("GRADLE_RO_DEP_CACHE", caches)).into_iter().chain([("GRADLE_USER_HOME", home)])
}

/// Links the user's settings, and the versions of Gradle that `gradlew` has unpacked, into `home`.
pub(crate) fn link_into(home: &Path) -> io::Result<()> {
    let Some(real) = of_user() else { return Ok(()) };
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    // `gradlew` locks a file beside the version that it runs, so that folder has to be writable.
    let unpacked = entries(real.join("wrapper/dists")).flat_map(entries).flat_map(entries);
    let unpacked = unpacked.filter(|path| path.extension().is_none_or(|extension| extension != "lck"));
    let settings = ["gradle.properties", "init.gradle", "init.gradle.kts", "init.d"].map(|name| real.join(name));
    for target in unpacked.chain(settings).filter(|path| path.exists()) {
        let link = home.join(target.strip_prefix(&real).unwrap_or(&target));
        if link.symlink_metadata().is_err() {
            fs::create_dir_all(link.with_file_name(""))?;
            symlink(&target, link)?;
        }
    }
    Ok(())
}
