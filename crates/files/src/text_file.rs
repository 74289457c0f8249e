//! Text files as editors save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use reschema_schema_model::limits::Limits;

use crate::error::{Error, TextError};

/// `-` is standard input.
pub fn read(path: &Path, limits: &Limits) -> Result<String, Error> {
    decode(&read_bytes(path, limits)?, limits).map_err(|source| Error::Text { path: path.to_owned(), source })
}

/// Reads no more than it takes to see that a file is too long.
pub fn read_bytes(path: &Path, limits: &Limits) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    open(path)?
        .take(limits.schema_bytes.value as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::io("read", path, error))?;
    Ok(bytes)
}

/// UTF-8 or UTF-16.
pub fn decode(bytes: &[u8], limits: &Limits) -> Result<String, TextError> {
    if bytes.len() > limits.schema_bytes.value {
        return Err(TextError::TooLong(limits.schema_bytes));
    }
    let (text, _, is_malformed) = encoding_of(bytes).decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(TextError::NotUnicode);
    }
    Ok(text.into_owned())
}

/// By its byte order mark, or else by its first character, which is ASCII in all that reschema reads.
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
