//! The schema files of a folder as they were at a revision.

use std::io::{BufRead, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::error::Error;

/// The name and content of each file that `is_wanted`.
pub(crate) fn files_at(
    revision: &str,
    folder: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<(String, Vec<u8>)>, Error> {
    let failure = |reason: String| Error::Git {
        revision: revision.to_owned(),
        folder: folder.to_owned(),
        reason: reason.trim().trim_end_matches('.').to_owned(),
    };
    let listing = git(folder, &["ls-tree", "-z", "--end-of-options", revision], String::new()).map_err(failure)?;
    let listing = String::from_utf8_lossy(&listing);
    let entries = listing.split('\0').filter_map(|entry| entry.split_once(" blob ")?.1.split_once('\t'));
    let (objects, names): (Vec<_>, Vec<_>) = entries.filter(|(_, name)| is_wanted(Path::new(name))).unzip();
    let contents = git(
        folder,
        &["cat-file", "--batch=%(objectsize)"],
        objects.iter().map(|object| format!("{object}\n")).collect(),
    )
    .map_err(failure)?;
    let mut rest = &contents[..];
    let mut next = || {
        let mut size = String::new();
        rest.read_line(&mut size).ok()?;
        let content = rest.split_off(..size.trim().parse().ok()?)?;
        // A line break follows each object.
        rest.split_off_first()?;
        Some(content.to_vec())
    };
    names
        .into_iter()
        .map(|name| Ok((name.to_owned(), next().ok_or_else(|| failure(format!("{name} is missing")))?)))
        .collect()
}

fn git(folder: &Path, arguments: &[&str], input: String) -> Result<Vec<u8>, String> {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| format!("git could not be run: {error}"))?;
    let stdin = child.stdin.take();
    // It answers while it is still being asked, so both pipes must move at once.
    std::thread::spawn(move || stdin.map(|mut pipe| pipe.write_all(input.as_bytes())));
    let output = child.wait_with_output().map_err(|error| error.to_string())?;
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}
