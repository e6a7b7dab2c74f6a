//! Writes patches that `git apply` accepts.

use std::io::Write;

use sha2::{Digest, Sha256};
use similar::{Algorithm, DiffTag};
use switchback_events::{FileChange, RepoPath};

/// The patch as bytes, with every line as it is in the files.
pub fn bytes(files: &[FileChange]) -> Vec<u8> {
    files.iter().flat_map(|file| [header(file).into_bytes(), hunks(file)].concat()).collect()
}

/// The patch as UTF-8, for JSON. A file whose hunks are in another encoding goes in git's binary form.
pub fn text(files: &[FileChange]) -> String {
    files.iter().map(|file| header(file) + &String::from_utf8(hunks(file)).unwrap_or_else(|_| binary(file))).collect()
}

fn header(file: &FileChange) -> String {
    let mode = if file.created {
        "new file mode 100644\n"
    } else if file.removed {
        "deleted file mode 100644\n"
    } else {
        ""
    };
    format!("diff --git {} {}\n{mode}", quote("a/", &file.path), quote("b/", &file.path))
}

fn hunks(file: &FileChange) -> Vec<u8> {
    let old: Vec<_> = file.before.split_inclusive(|&b| b == b'\n').collect();
    let new: Vec<_> = file.after.split_inclusive(|&b| b == b'\n').collect();
    let groups = similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), 3);
    let mut out = Vec::new();
    if !groups.is_empty() {
        // Git ends a name that holds a space with a tab, since `diff -u` puts a date there.
        let name = |side| quote(side, &file.path) + if file.path.contains(' ') { "\t" } else { "" };
        let from = if file.created { "/dev/null".to_owned() } else { name("a/") };
        let to = if file.removed { "/dev/null".to_owned() } else { name("b/") };
        let _ = write!(out, "--- {from}\n+++ {to}\n");
    }
    let mut old_line = 0;
    let mut new_line = 0;
    for group in &groups {
        let skipped = group.first().map_or(0, |op| op.old_range().start.saturating_sub(old_line));
        let old_count: usize = group.iter().map(|op| op.old_range().len()).sum();
        let new_count: usize = group.iter().map(|op| op.new_range().len()).sum();
        let span = |before: usize, count: usize| format!("{},{count}", before + skipped + usize::from(count > 0));
        let _ = writeln!(out, "@@ -{} +{} @@", span(old_line, old_count), span(new_line, new_count));
        old_line = old_line + skipped + old_count;
        new_line = new_line + skipped + new_count;
        for (tag, removed, added) in group.iter().map(|op| op.as_tag_tuple()) {
            let (mark, added) = if tag == DiffTag::Equal { (b' ', 0..0) } else { (b'-', added) };
            let lines = old[removed].iter().map(|line| (mark, line)).chain(new[added].iter().map(|line| (b'+', line)));
            for (mark, line) in lines {
                out.push(mark);
                out.extend_from_slice(line);
                if !line.ends_with(b"\n") {
                    out.extend_from_slice(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    out
}

/// Joins `side` and `path`, and quotes the result with C escapes if it needs them.
fn quote(side: &str, path: &RepoPath) -> String {
    let special = |c: char| c.is_ascii_control() || c == '"' || c == '\\';
    if !path.contains(special) {
        return format!("{side}{path}");
    }
    let escaped: String =
        path.chars().map(|c| if special(c) { format!("\\{:03o}", c as u32) } else { c.into() }).collect();
    format!("\"{side}{escaped}\"")
}

/// Encodes a change as a git binary patch: the whole file, deflated, in base 85 lines that each start with their
/// length.
fn binary(file: &FileChange) -> String {
    const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let blob = |content: &[u8]| {
        let object = [format!("blob {}\0", content.len()).as_bytes(), content].concat();
        if file.is_sha256 { format!("{:x}", Sha256::digest(object)) } else { sha1_smol::Sha1::from(object).hexdigest() }
    };
    let absent = || "0".repeat(if file.is_sha256 { 64 } else { 40 });
    let before = if file.created { absent() } else { blob(&file.before) };
    let after = file.result().map_or_else(absent, blob);
    let mut out = format!("index {before}..{after}\nGIT binary patch\n");
    for content in [&file.after, &file.before] {
        out += &format!("literal {}\n", content.len());
        for line in miniz_oxide::deflate::compress_to_vec_zlib(content, 6).chunks(52) {
            out.push(DIGITS[9 + line.len()].into());
            for word in line.chunks(4) {
                let value = (0..4).fold(0u32, |value, at| value << 8 | u32::from(*word.get(at).unwrap_or(&0)));
                out.extend((0..5).rev().map(|place| char::from(DIGITS[(value / 85u32.pow(place) % 85) as usize])));
            }
            out.push('\n');
        }
        out.push('\n');
    }
    out
}
