//! Parses a job file in any format that Connect's configuration comes in: properties, JSON or YAML. The content
//! decides the format, not the file's name. Crates do all the parsing; only the choice among them is made here.

use std::collections::HashMap;

use java_properties::PropertiesIter;
use jsonc_parser::ast::Value;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::{debezium_server, yaml};

type KeyValues = Vec<(String, String)>;

/// A JSON or YAML value. Every scalar stays text, as Connect's values are strings.
#[derive(Clone)]
pub(super) enum ConfigValue {
    Text(String),
    List(Vec<ConfigValue>),
    Map(Vec<(String, ConfigValue)>),
    Null,
}

pub(super) fn parse(text: &str) -> Result<KeyValues, String> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let is_content = |line: &&str| !line.is_empty() && !["#", "!", "//"].iter().any(|marker| line.starts_with(marker));
    let lines: Vec<_> = text.lines().map(str::trim).filter(is_content).collect();
    let first = *lines.first().ok_or("the file holds no keys")?;
    if lines.iter().any(|line| line.starts_with("```")) {
        return Err("the file has a Markdown code fence; remove the lines that begin with ```".into());
    }
    refuse_commands(&lines)?;
    let is_property =
        |line: &&str| line.find(['=', ':']).is_some_and(|at| line[at..].starts_with('=') && !line.starts_with("- "));
    let is_yaml_entry = first == "---" || first.ends_with(':') || first.contains(": ");
    let pairs = if first.starts_with(['{', '[']) || first.starts_with("/*") {
        flatten(json(text)?)?
    } else if first.starts_with('"') {
        flatten(json(&format!("{{{text}\n}}"))?)?
    } else if is_yaml_entry && !is_property(&first) {
        // Properties may use colons too.
        let has_java_comment = text.lines().any(|line| line.starts_with('!'));
        let is_flat = lines.iter().all(|line| line.split_once(':').is_some_and(|(key, _)| key.ends_with(' ')));
        let may_be_properties = has_java_comment || is_flat || lines.iter().any(is_property);
        if text.trim_start().starts_with('!') {
            properties(text)?
        } else {
            yaml(text).and_then(flatten).or_else(|why| if may_be_properties { properties(text) } else { Err(why) })?
        }
    } else {
        properties(text)?
    };
    // Text from a web page is indented with no-break spaces, which none of the parsers skips.
    let pairs = pairs.into_iter().map(|(key, value)| (key.trim().to_owned(), value)).collect();
    let mut pairs = debezium_server::translate(pairs)?;
    // JSON has no comments, so people write them as keys.
    pairs.retain(|(key, _)| !key.starts_with(['_', '#', '/']) && key != "comment");
    // Quotes are refused only in names and addresses. In other values, such as a password, they may be intended.
    let is_name = |key: &str| {
        ["name", "topics", "topics.regex", "target.topic", "transforms", "predicates"].contains(&key)
            || [".type", ".servers", ".url"].iter().any(|suffix| key.ends_with(suffix))
    };
    if let Some((key, _)) = pairs.iter().find(|(key, value)| is_name(key) && value.starts_with(['"', '\''])) {
        return Err(format!("{key}: its quotes would be part of the value; remove them"));
    }
    let mut seen = HashMap::new();
    for (key, value) in &pairs {
        if seen.insert(key, value).is_some_and(|earlier| earlier != value) {
            return Err(format!("{key}: is given twice, with different values; keep one"));
        }
    }
    Ok(pairs)
}

/// People paste the whole command that creates their connector.
fn refuse_commands(lines: &[&str]) -> Result<(), String> {
    for line in lines {
        let words: Vec<_> =
            line.trim_start_matches("$ ").split_whitespace().take(3).map(str::to_ascii_lowercase).collect();
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["create", "source" | "sink", "connector"] | ["create", "connector", _] => {
                return Err(
                    "the file holds ksqlDB's CREATE CONNECTOR statement; write the keys of its WITH clause as \
                            key=value, one on each line and without quotes"
                        .into(),
                );
            }
            ["curl", next, ..] if !next.starts_with(['=', ':']) => {
                return Err("the file holds a curl command; keep only the JSON that it sends".into());
            }
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn properties(text: &str) -> Result<KeyValues, String> {
    let mut pairs = Vec::new();
    let read = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|key, value| pairs.push((key, value)));
    read.map(|()| pairs).map_err(|error| format!("not a properties file: {error}"))
}

fn json(text: &str) -> Result<ConfigValue, String> {
    fn convert(value: Value<'_>) -> ConfigValue {
        match value {
            Value::StringLit(string) => ConfigValue::Text(string.value.into_owned()),
            Value::NumberLit(number) => ConfigValue::Text(number.value.to_owned()),
            Value::BooleanLit(boolean) => ConfigValue::Text(boolean.value.to_string()),
            Value::NullKeyword(_) => ConfigValue::Null,
            Value::Array(array) => ConfigValue::List(array.elements.into_iter().map(convert).collect()),
            Value::Object(object) => {
                let members = object.properties.into_iter();
                ConfigValue::Map(members.map(|member| (member.name.into_string(), convert(member.value))).collect())
            }
        }
    }
    // An unknown escape such as `\d` must be an error, not a `d`.
    let options = ParseOptions { allow_extended_string_escapes: false, ..ParseOptions::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    Ok(parsed.map_err(|error| format!("not valid JSON: {error}"))?.value.map_or(ConfigValue::Null, convert))
}

/// The file's only document or, if it holds several Kubernetes resources, the only connector among them.
fn yaml(text: &str) -> Result<ConfigValue, String> {
    let mut documents = yaml::documents(text)?;
    if documents.len() > 1 {
        documents.retain(|document| match document.get("kind") {
            Some(ConfigValue::Text(kind)) => kind == "KafkaConnector" || kind == "Connector",
            _ => false,
        });
    }
    match <[_; 1]>::try_from(documents) {
        Ok([only]) => Ok(only),
        Err(none) if none.is_empty() => {
            Err("a job file must hold one YAML document, or several of which one is a connector".into())
        }
        Err(several) => {
            let name = |connector: &ConfigValue| connector.get("metadata")?.get("name")?.clone().into_text();
            let names: Vec<_> = several.iter().filter_map(name).collect();
            Err(format!(
                "the file holds {} connectors ({}), but a job is only one; put each in a file of its own",
                several.len(),
                names.join(", ")
            ))
        }
    }
}

/// Takes the keys out of Connect's `{"name", "config"}` or a Kubernetes resource's `spec`, if they are wrapped so.
fn flatten(root: ConfigValue) -> Result<KeyValues, String> {
    let ConfigValue::Map(mut members) = root else { return Err("a job file must hold a map of keys to values".into()) };
    let mut outer = Vec::new();
    if let Some(mut spec) = take_map(&mut members, "spec") {
        outer.extend(take_map(&mut members, "metadata").into_iter().flatten().filter(|(key, _)| key == "name"));
        // Strimzi's names come first, and then those of Confluent for Kubernetes.
        let config = take_map(&mut spec, "config").or_else(|| take_map(&mut spec, "configs"));
        members = config.ok_or("the resource has neither spec.config nor spec.configs")?;
        let as_key = |key: &str| {
            [("class", "connector.class"), ("tasksMax", "tasks.max"), ("taskMax", "tasks.max")]
                .into_iter()
                .find_map(|(field, connect_key)| (field == key).then_some(connect_key))
        };
        outer.extend(spec.into_iter().filter_map(|(key, value)| Some((as_key(&key)?.to_owned(), value))));
    } else if let Some(config) = take_map(&mut members, "config") {
        outer.extend(std::mem::replace(&mut members, config).into_iter().filter(|(key, _)| key == "name"));
    }
    outer.retain(|(key, _)| members.iter().all(|(inner, _)| inner != key));
    let pair = |(key, value): (String, ConfigValue)| match value.into_text() {
        Some(text) => Ok((key, text)),
        None if key == "<<" => Err("YAML's merge key `<<` is not supported; write the keys out".to_owned()),
        None => Err(format!("{key}: keys are flat, as in Connect; write `{key}.something: value`, not a nested map")),
    };
    outer.into_iter().chain(members).map(pair).collect()
}

fn take_map(members: &mut Vec<(String, ConfigValue)>, key: &str) -> Option<Vec<(String, ConfigValue)>> {
    let at = members.iter().position(|(name, value)| name == key && matches!(value, ConfigValue::Map(_)))?;
    if let ConfigValue::Map(inner) = members.remove(at).1 { Some(inner) } else { None }
}

impl ConfigValue {
    /// The value as Connect would take it: a list becomes its items, separated by commas. `None` for a map.
    pub fn into_text(self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text),
            Self::Null => Some(String::new()),
            Self::List(items) => Some(items.into_iter().map(Self::into_text).collect::<Option<Vec<_>>>()?.join(",")),
            Self::Map(_) => None,
        }
    }

    fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(members) = self else { return None };
        members.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}
