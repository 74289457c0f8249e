//! Names a subject's folder. A subject's name may hold any character, and a file system may ignore letter case.

/// The most characters that are taken from the subject. Even with the hash, a name stays well under the 255 bytes that
/// file systems allow.
const MAX_READABLE: usize = 100;
const HASH_BYTES: usize = 6;

/// A subject of lower-case letters, digits, `.`, `_` and `-` keeps its name. Any other name is made legal and gets a
/// `~` and a hash, so that it is unique without depending on which other subjects exist.
pub(super) fn folder_name(subject: &str) -> String {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let mut name: String = subject.chars().take(MAX_READABLE).map(|c| if is_legal(c) { c } else { '_' }).collect();
    if name.is_empty() || name.starts_with(['.', '-']) || is_windows_device(&name) {
        name.insert(0, '_');
    }
    if name == subject && !name.ends_with('.') && !name.contains(|c: char| c.is_ascii_uppercase()) {
        return name;
    }
    let hash = openssl::sha::sha256(subject.as_bytes());
    format!("{name}~{}", hex::encode(&hash[..HASH_BYTES]))
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_port =
        stem.len() == 4 && stem.ends_with(|c: char| c.is_ascii_digit()) && matches!(&stem[..3], "com" | "lpt");
    is_port || matches!(&*stem, "con" | "prn" | "aux" | "nul")
}
