//! The name of a subject's folder. A subject may be called anything, and a file system may ignore letter case.

/// With the hash, a name is still far from the 255 bytes that file systems allow.
const MAX_READABLE: usize = 100;
const HASH_BYTES: usize = 6;

/// A name of lower-case letters, digits, `.`, `_` and `-` stays as it is. Any other is made legal, and gets a `~` and
/// a hash, so that it depends on no other subject and equals none.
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
    hash[..HASH_BYTES].iter().fold(name + "~", |name, byte| format!("{name}{byte:02x}"))
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_port =
        stem.len() == 4 && stem.ends_with(|c: char| c.is_ascii_digit()) && matches!(&stem[..3], "com" | "lpt");
    is_port || matches!(&*stem, "con" | "prn" | "aux" | "nul")
}
