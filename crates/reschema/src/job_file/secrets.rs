//! `${env:NAME}` and `${file:PATH:KEY}`.

use std::path::Path;

use reschema_files::text_file;
use reschema_schema_model::limits::Limits;

use super::formats;

/// What is filled in is not searched again, and other `${…}`, such as `${topic}`, stay.
pub(super) fn resolve(value: &str) -> Result<String, String> {
    let mut resolved = String::new();
    let mut rest = value;
    while let Some(start) = ["${env:", "${file:"].iter().filter_map(|opening| rest.find(opening)).min() {
        let (inside, after) = rest[start + 2..].split_once('}').ok_or("a `${` is not closed")?;
        resolved.push_str(&rest[..start]);
        resolved.push_str(&match inside.split_once(':') {
            Some(("env", name)) => {
                std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?
            }
            Some((_, place)) => from_file(place)?,
            None => String::new(),
        });
        rest = after;
    }
    Ok(resolved + rest)
}

fn from_file(place: &str) -> Result<String, String> {
    let (path, key) = place.rsplit_once(':').ok_or("write ${file:PATH:KEY}")?;
    let text = text_file::read(Path::new(path), &Limits::default()).map_err(|error| error.to_string())?;
    let pairs = formats::properties(&text).map_err(|_| format!("{path} is not a properties file"))?;
    pairs
        .into_iter()
        .rfind(|(name, _)| name == key)
        .map(|(_, value)| value)
        .ok_or_else(|| format!("{path} has no key {key}"))
}
