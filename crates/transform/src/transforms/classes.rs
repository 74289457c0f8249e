//! Finds the transform of the catalog that the class in `type` names. A class of another package is never accepted by
//! its simple name, as one simple name can stand for quite different transforms.

use super::catalog::{CATALOG, Constructor, Stages, TransformInfo};
use crate::Part;
use crate::config::{ConfigError, Options, suggestion};

pub(super) const KAFKA: &str = "org.apache.kafka.connect.transforms.";
pub(super) const DEBEZIUM: &str = "io.debezium.transforms.";
pub(super) const OUTBOX: &str = "io.debezium.transforms.outbox.";
pub(super) const CONFLUENT: &str = "io.confluent.connect.transforms.";

const FILTER_BY_FIELD: &str = "io.confluent.connect.transforms.Filter$Value, or Filter with a FieldMatches predicate";

/// The simple names of third-party transforms, each group with its nearest equivalent in reschema.
const EQUIVALENTS: [(&[&str], &str); 16] = [
    (&["Filter", "PatternFilter", "FilterByFieldValue"], FILTER_BY_FIELD),
    (&["NullFilter", "TombstoneFilter"], "TombstoneHandler"),
    (&["ContentBasedRouter"], "RegexRouter with a FieldMatches predicate, or ExtractTopic"),
    (&["ExtractTopicName", "DynamicCollectionRouter"], "ExtractTopic"),
    (&["ChangeTopicCase", "TopicRegexRouter"], "RegexRouter"),
    (&["TimestampNowField"], "InsertField with timestamp.field, which adds the record's own timestamp"),
    (&["TopicNameToField"], "InsertField with topic.field"),
    (&["ZonedTimestampToDatetime"], "TimestampConverter, or ToLogicalTypes for all such fields"),
    (&["AdjustPrecisionAndScale"], "RepairSchema, or Conform"),
    (&["EnumValueMapper"], "Conform with symbols.<path>"),
    (&["FromJson", "NormalizeSchema", "SchemaRegistryTransfer"], "Conform"),
    (&["ToJSON", "ToJson"], "the job's key target.value.format=json"),
    (&["ExtractNestedField"], "ExtractField with field.syntax.version=V2"),
    (&["PatternRename", "ChangeCase"], "ReplaceField with renames"),
    (&["Hash", "PatternMapString"], "MaskField"),
    (&["SetNull", "MakeTombstone"], "Drop"),
];

pub(crate) fn build(options: &mut Options) -> Result<Stages, ConfigError> {
    let class = options.required("type")?;
    let (name, suffix) = class.split_at(class.find('$').unwrap_or(class.len()));
    let Some(entry) = CATALOG.iter().find(|entry| entry.goes_by(name)) else {
        return Err(options.error("type", format!("unknown transform `{class}`{}", hint(name))));
    };
    options.declare(entry.options);
    let part = Part::BOTH.into_iter().find(|part| part.suffix() == suffix);
    let transform = match (&entry.constructor, part, suffix) {
        (Constructor::PerPart(build) | Constructor::PerPartOrHeader(build, _), Some(part), _) => build(part, options),
        (Constructor::Whole(build), _, "") | (Constructor::PerPartOrHeader(_, build), _, "$Header") => build(options),
        (Constructor::Staged(build), _, "") => return build(options),
        _ if suffix.starts_with("$$") => Err(options.error("type", format!("`{class}` has a doubled `$`; write one"))),
        _ if entry.is_per_part() => Err(options.error("type", missing_suffix_message(entry.name))),
        _ if entry.name == "Filter" => {
            let message =
                format!("Kafka's `Filter` takes no `{suffix}`; to filter by a condition, use {CONFLUENT}Filter");
            Err(options.error("type", message))
        }
        _ => Err(options.error("type", format!("`{}` takes no `{suffix}` after its name", entry.name))),
    };
    Ok(vec![transform?])
}

impl TransformInfo {
    /// Whether `name` is the transform's simple name: alone, after its own package, or after Kafka's package.
    fn goes_by(&self, name: &str) -> bool {
        ["", self.package, KAFKA].iter().any(|package| name.strip_prefix(package) == Some(self.name))
    }
}

fn hint(name: &str) -> String {
    let simple = name.rsplit('.').next().unwrap_or(name);
    let names = || CATALOG.iter().map(|entry| entry.name);
    if let Some((_, equivalent)) = EQUIVALENTS.iter().find(|(names, _)| names.contains(&simple)) {
        return format!("; the nearest equivalent in reschema is {equivalent}");
    }
    if names().any(|known| known == simple) {
        return format!(
            "; the nearest equivalent in reschema is {simple}, which is another class and may work differently"
        );
    }
    match suggestion(simple, names()) {
        hint if hint.is_empty() => "; `reschema transforms` lists the available transforms".to_owned(),
        hint => hint,
    }
}

/// The error message for a type that lacks its `$Key` or `$Value`.
pub(crate) fn missing_suffix_message(name: &str) -> String {
    format!("write `{name}$Value` or `{name}$Key`; in a shell, use single quotes so that the `$` is not expanded")
}
