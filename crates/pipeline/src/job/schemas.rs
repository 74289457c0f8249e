//! Reads the keys that say how records are encoded, how subjects are named, and how schemas are registered.

use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Level, Schema};
use reschema_transform::internal::split_list;
use reschema_transform::{Chain, ConfigError, Part};
use reschema_wire::internal::{ALLOW_KEY, OVERRIDABLE};
use reschema_wire::{LocalSchema, RewriterOptions, SubjectStrategy};

use super::formats::read_formats;
use super::keys::JobKeys;

/// The strategies by their class names. `None` stands for `AssociatedNameStrategy`, which asks the registry for a
/// topic's subject before it falls back on one of the others.
const STRATEGIES: [(&str, Option<SubjectStrategy>); 4] = [
    ("TopicNameStrategy", Some(SubjectStrategy::TopicName)),
    ("RecordNameStrategy", Some(SubjectStrategy::RecordName)),
    ("TopicRecordNameStrategy", Some(SubjectStrategy::TopicRecordName)),
    ("AssociatedNameStrategy", None),
];

const FALLBACKS: [(&str, SubjectStrategy); 3] = [
    ("TOPIC", SubjectStrategy::TopicName),
    ("RECORD", SubjectStrategy::RecordName),
    ("TOPIC_RECORD", SubjectStrategy::TopicRecordName),
];

pub(super) fn read_options(
    keys: &mut JobKeys<'_>,
    limits: &Limits,
    chain: &mut Chain,
    warnings: &mut Vec<String>,
) -> Result<RewriterOptions, ConfigError> {
    let mut options = RewriterOptions::default();
    options.target_topic = keys.text("target.topic")?.unwrap_or(options.target_topic);
    options.check_target_topic().map_err(|why| ConfigError::new("target.topic", why))?;
    options.new_subject_level =
        keys.parse("target.compatibility", |text| text.parse::<Level>().map_err(|error| error.to_string()))?;
    options.local_schemas = read_local_schemas(keys, limits)?;
    options.preserves_ids = keys.flag("preserve.ids")?.unwrap_or(false);
    options.allowed = keys.parse(ALLOW_KEY, parse_allowed)?.unwrap_or_default();
    for part in Part::BOTH {
        options.encodings[part] = read_formats(keys, part, chain, warnings)?.unwrap_or(options.encodings[part]);
        read_strategy(keys, part, &mut options, warnings)?;
    }
    Ok(options)
}

fn parse_allowed(list: &str) -> Result<Vec<String>, String> {
    let codes = split_list(list);
    match codes.iter().find(|code| !OVERRIDABLE.contains(&code.as_str())) {
        Some(code) => Err(format!("`{code}` cannot be allowed; the choices are {}", OVERRIDABLE.join(", "))),
        None => Ok(codes),
    }
}

fn read_strategy(
    keys: &mut JobKeys<'_>,
    part: Part,
    options: &mut RewriterOptions,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let in_converter = keys.choice(&format!("{part}.converter.{part}.subject.name.strategy"), &STRATEGIES)?;
    let chosen = keys.choice(&format!("{part}.subject.name.strategy"), &STRATEGIES)?.or(in_converter);
    let fallback_key = format!("{part}.subject.name.strategy.fallback.type");
    let fallback = keys.choice(&fallback_key, &FALLBACKS)?;
    match chosen.unwrap_or(Some(SubjectStrategy::TopicName)) {
        Some(strategy) => {
            options.strategies[part] = strategy;
            if fallback.is_some() {
                warnings.push(format!("{fallback_key} has no effect without AssociatedNameStrategy"));
            }
        }
        None => {
            let in_converter =
                keys.choice(&format!("{part}.converter.subject.name.strategy.fallback.type"), &FALLBACKS)?;
            options.strategies[part] = fallback.or(in_converter).unwrap_or(SubjectStrategy::TopicName);
            options.follows_associations[part] = true;
        }
    }
    Ok(())
}

fn read_local_schemas(keys: &mut JobKeys<'_>, limits: &Limits) -> Result<Vec<LocalSchema>, ConfigError> {
    const PREFIX: &str = "missing.schemas.";
    let given = keys.under(PREFIX)?;
    let read = |(key, path): (String, String)| {
        let subject_and_id =
            key[PREFIX.len()..].rsplit_once('.').and_then(|(subject, id)| Some((subject.to_owned(), id.parse().ok()?)));
        let (subject, id) = subject_and_id.ok_or_else(|| {
            ConfigError::new(
                &key,
                "this key must end in a subject and a schema id; write it as missing.schemas.<subject>.<id>=<file>",
            )
        })?;
        let text = keys.host.schema_text(&path, limits).map_err(|why| ConfigError::new(&key, why))?;
        Schema::parse_limited(&text, &[], limits).map_err(|why| ConfigError::new(&key, format!("{path}, {why}")))?;
        Ok(LocalSchema { subject, id, text })
    };
    let mut schemas = given.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    schemas.sort_by_key(|schema| schema.id);
    Ok(schemas)
}
