//! Reads text files, such as schemas and job files, within the size limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use reschema_schema_model::limits::Limits;

use crate::error::{Error, TextError};

/// Reads a whole text file. The path `-` stands for standard input.
pub fn read(path: &Path, limits: &Limits) -> Result<String, Error> {
    decode(&read_bytes(path, limits)?, limits).map_err(|source| Error::Text { path: path.to_owned(), source })
}

/// A file that is too long is cut off one byte past the limit, which is enough for [`decode`] to refuse it.
pub fn read_bytes(path: &Path, limits: &Limits) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    open(path)?
        .take(limits.schema_bytes.value as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::io("read", path, error))?;
    Ok(bytes)
}

/// Decodes UTF-8 or UTF-16.
pub fn decode(bytes: &[u8], limits: &Limits) -> Result<String, TextError> {
    if bytes.len() > limits.schema_bytes.value {
        return Err(TextError::TooLong(limits.schema_bytes));
    }
    let (text, _, is_malformed) = encoding_of(bytes).decode(bytes);
    // NUL is valid UTF-8, but no text file has it. Refusing it here spares the user a puzzling syntax error.
    if is_malformed || text.contains('\0') {
        return Err(TextError::NotUnicode);
    }
    Ok(text.into_owned())
}

/// Tells a file's encoding from its first bytes. `encoding_rs` knows only byte order marks, but job files and data in
/// UTF-16 without one have always been accepted, and stored files must keep working. All that reschema reads begins
/// with an ASCII character, so a zero byte shows the byte order.
pub fn encoding_of(start: &[u8]) -> &'static Encoding {
    match (Encoding::for_bom(start), start) {
        (Some((encoding, _)), _) => encoding,
        (None, [1..=127, 0, ..]) => UTF_16LE,
        (None, [0, 1..=127, ..]) => UTF_16BE,
        _ => UTF_8,
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn open(path: &Path) -> Result<Box<dyn Read + Send>, Error> {
    if is_standard_stream(path) {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| Error::io("open", path, error))?))
}
