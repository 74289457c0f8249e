//! Operations on paths that never look at the disk, because the files of a git revision need not exist there.

use std::path::{Component, Path, PathBuf};

use crate::format::Format;

/// Makes a path absolute and removes its `..`, so that two paths to one file are equal unless they go through links.
pub fn absolute(path: &Path) -> PathBuf {
    without_dots(&std::path::absolute(path).unwrap_or(path.to_owned()))
}

/// Resolves each `..` in the path. `Path::canonicalize` needs the file to exist, and `normalize_lexically` is unstable.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

pub fn folder_of(file: &Path) -> PathBuf {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}

/// The subject that a file is named after. A subject's name may contain dots, so only known extensions are removed.
pub fn subject_name(file: &Path) -> String {
    let is_extension = Format::of(file).is_some()
        || file.extension().is_some_and(|extension| extension == "json" || extension == "txt");
    let name = if is_extension { file.file_stem() } else { file.file_name() };
    percent_encoding::percent_decode_str(&name.unwrap_or_default().to_string_lossy()).decode_utf8_lossy().into_owned()
}
