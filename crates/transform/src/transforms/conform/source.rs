//! Reads the options that say where the given schema is.

use reschema_schema_model::Schema;

use super::GivenSchema;
use crate::Part;
use crate::config::{ConfigError, Options};

/// A schema that the caller must still load for a `Conform` transform.
#[derive(Clone, Debug)]
pub struct SchemaSource {
    pub alias: String,
    /// The job key that names the schema.
    pub key: String,
    pub part: Part,
    pub location: SchemaLocation,
}

#[derive(Clone, Debug)]
pub enum SchemaLocation {
    File(String),
    Subject(SubjectLocation),
}

#[derive(Clone, Debug)]
pub struct SubjectLocation {
    /// The subject, or `None` for each topic's own subject.
    pub subject: Option<String>,
    /// The version, or `None` for the latest.
    pub version: Option<i32>,
    /// The registry to look in, or `None` if the job does not say.
    pub registry: Option<RegistrySide>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegistrySide {
    Source,
    Target,
}

/// Returns the job key that names the schema, and the schema or its location.
pub(super) fn read(options: &mut Options) -> Result<(String, GivenSchema), ConfigError> {
    const IN_REGISTRY: [&str; 3] = ["schema.subject", "schema.version", "schema.registry"];
    let mut given = Vec::new();
    for option in ["schema.file", "schema.text"].into_iter().chain(IN_REGISTRY) {
        match options.text(option) {
            Some(value) if value.is_empty() => return Err(options.error(option, "this option is empty")),
            Some(value) => given.push((option, value)),
            None => {}
        }
    }
    let (option, schema) = match given.as_slice() {
        [] | [("schema.registry", _)] => {
            if let Err(typo) = options.required("schema.file")
                && !typo.key().ends_with("schema.file")
            {
                return Err(typo);
            }
            let message = "Conform needs a schema: set schema.file or schema.subject, or set schema.version=latest to \
                           use each topic's own subject";
            return Err(options.error("schema.file", message));
        }
        [(option, _), ..] if IN_REGISTRY.contains(option) => {
            (option, GivenSchema::At(SchemaLocation::Subject(subject(options)?)))
        }
        [(first, _), (second, _), ..] => {
            return Err(options.error(second, format!("{first} names the schema already; remove one of the two")));
        }
        [(option @ "schema.file", path)] => (option, GivenSchema::At(SchemaLocation::File(path.clone()))),
        [(option, text)] => {
            let schema = Schema::parse_limited(text, &[], &options.limits);
            (option, GivenSchema::Known(schema.map_err(|error| options.error(option, error.to_string()))?))
        }
    };
    Ok((options.key(option), schema))
}

fn subject(options: &mut Options) -> Result<SubjectLocation, ConfigError> {
    let version = match options.text("schema.version") {
        Some(text) if !text.eq_ignore_ascii_case("latest") => {
            let wrong =
                || options.error("schema.version", format!("`{text}` is neither `latest` nor a version number"));
            Some(text.parse().ok().filter(|number| *number > 0).ok_or_else(wrong)?)
        }
        _ => None,
    };
    let mut registry = None;
    if options.text("schema.registry").is_some() {
        if options.text("schema.subject").is_none() {
            let message =
                "this option needs schema.subject; a topic's own subject is always read from the source registry";
            return Err(options.error("schema.registry", message));
        }
        let sides = [("source", RegistrySide::Source), ("target", RegistrySide::Target)];
        registry = Some(options.choice("schema.registry", &sides)?);
    }
    Ok(SubjectLocation { subject: options.text("schema.subject"), version, registry })
}
