//! Decides whether a key or value may be copied as bytes although it seems to begin with a schema id. Such an id is the
//! source registry's, and may stand for any schema in the target registry.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use reschema_transform::{Finding, Part};

use super::naming::{Catalogs, Lag, fixed_subject};
use super::warnings::Warnings;
use crate::codec::CopiedId;
use crate::lock::lock;
use crate::options::TopicPart;
use crate::{Error, Problem, SchemaId};

/// Binary keys can begin with a magic byte by chance, and each then seems to name another id. After this many ids that
/// the registry lacks, a topic's keys or values are taken for binary data and no longer looked up.
pub const MAX_UNKNOWN_IDS: usize = 100;

/// For the keys and the values of each topic, the ids that they have begun with and that the source registry lacks.
#[derive(Default)]
pub(super) struct CopiedIds(Mutex<HashMap<TopicPart, HashSet<SchemaId>>>);

/// A key or value that seems to begin with `id`, and that is copied unchanged to the topic `routed`.
pub(super) struct CopiedPart<'a> {
    pub topic: &'a str,
    pub routed: &'a str,
    pub part: Part,
    pub id: SchemaId,
}

impl CopiedIds {
    pub fn judge(&self, catalogs: &Catalogs, warnings: &Warnings, copied: &CopiedPart<'_>) -> Result<CopiedId, Error> {
        let CopiedPart { topic, routed, part, id } = *copied;
        let is_first = match lock(&self.0).get(&TopicPart::new(topic, part)) {
            Some(unknown) if unknown.len() >= MAX_UNKNOWN_IDS => return Ok(CopiedId::StopAsking),
            Some(unknown) if unknown.contains(&id) => return Ok(CopiedId::Harmless),
            unknown => unknown.is_none(),
        };
        // Only the first id is waited for, as a producer may just have registered its first schema. After one unknown
        // id, many more are likely to follow.
        let lag = if is_first && id.is_plausible() { Lag::Await } else { Lag::Ignore };
        let Some(writer) = catalogs.writer_schema(topic, part, id, lag)? else {
            return Ok(self.note_unknown(catalogs, warnings, copied));
        };
        // A target without a legal name is refused elsewhere.
        let target_topic = catalogs.options.target_of(routed).unwrap_or_default();
        let subject = fixed_subject(&catalogs.target, &catalogs.options, &target_topic, part)?;
        let in_target = catalogs.target.schema(id, &subject.unwrap_or_default())?;
        let source = &writer.stored;
        if in_target.is_some_and(|stored| stored.identity() == source.identity()) && !source.text.is_encrypted() {
            return Ok(CopiedId::Harmless);
        }
        let message = format!(
            "{part}s are copied as bytes, but a {part} begins with schema id {id} of the source registry, and \
             consumers of the target would not get that schema for the id"
        );
        let remedy = format!(
            "set {part}.format=avro if the {part}s are in the Confluent wire format, or {part}.format=bytes to copy \
             them as they are"
        );
        Err(Error::refused(topic, Finding::error("looks-framed", message, remedy)))
    }

    fn note_unknown(&self, catalogs: &Catalogs, warnings: &Warnings, copied: &CopiedPart<'_>) -> CopiedId {
        let CopiedPart { topic, part, id, .. } = *copied;
        let mut by_part = lock(&self.0);
        let unknown = by_part.entry(TopicPart::new(topic, part)).or_default();
        let is_first_plausible = id.is_plausible() && !unknown.iter().any(|earlier| earlier.is_plausible());
        unknown.insert(id);
        if is_first_plausible && !catalogs.is_one_registry() {
            let message = format!(
                "a {part} seems to begin with schema id {id}, which the source registry lacks, and is copied as it is"
            );
            let remedy = format!(
                "if the {part}s are in the Confluent wire format, set {part}.format=avro and \
                 missing.schemas.<subject>.{id}=<file>, as the id may stand for any schema in the target; otherwise \
                 set {part}.format=bytes"
            );
            warnings.raise(&id_copied(topic, message, remedy));
        }
        if unknown.len() < MAX_UNKNOWN_IDS {
            return CopiedId::Harmless;
        }
        let message = format!(
            "{part}s seemed to begin with {MAX_UNKNOWN_IDS} different schema ids that the source registry lacks, so \
             they are treated as binary data and no more ids are looked up"
        );
        warnings.raise(&id_copied(
            topic,
            message,
            format!("set {part}.format=bytes to confirm that the {part}s are binary data"),
        ));
        CopiedId::StopAsking
    }
}

/// The warning for keys or values that seem to begin with a schema id, although the job declares another format.
pub(super) fn declared_unframed(topic: &str, part: Part) -> Problem {
    let message = format!("some {part}s seem to begin with a schema id, and are copied with the source registry's id");
    id_copied(
        topic,
        message,
        format!(
            "nothing needs to be done if the {part}s are not in the Confluent wire format; otherwise set \
             {part}.format=avro"
        ),
    )
}

fn id_copied(topic: &str, message: String, remedy: String) -> Problem {
    Problem::new(topic, None, Finding::warning("id-copied", message, remedy))
}
