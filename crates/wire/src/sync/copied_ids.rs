//! Judges the schema ids that codecs find in bytes which were only assumed to be unframed. Such an id is the
//! source's, and may stand for any schema in the target.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use reschema_transform::{Finding, Part};

use super::naming::{Catalogs, Lag, fixed_subject};
use super::warnings::Warnings;
use crate::codec::CopiedId;
use crate::error::refusals;
use crate::lock::lock;
use crate::{Error, Problem, SchemaId};

/// Binary keys begin with a magic byte by chance, and each then names another id. After so many ids that the
/// registry lacks, a topic's keys or values are known to be of that kind, and the registry is left in peace.
pub const MAX_UNKNOWN_IDS: usize = 100;

/// For each part of each topic, the ids that it has begun with and that the source registry lacks.
#[derive(Default)]
pub(super) struct CopiedIds(Mutex<HashMap<(String, Part), HashSet<SchemaId>>>);

/// A key or value that begins like `id`, and goes to the topic `routed` as it is.
pub(super) struct CopiedPart<'a> {
    pub topic: &'a str,
    pub routed: &'a str,
    pub part: Part,
    pub id: SchemaId,
}

impl CopiedIds {
    pub fn judge(&self, catalogs: &Catalogs, warnings: &Warnings, copied: &CopiedPart<'_>) -> Result<CopiedId, Error> {
        let CopiedPart { topic, routed, part, id } = *copied;
        let is_first = match lock(&self.0).get(&(topic.to_owned(), part)) {
            Some(unknown) if unknown.len() >= MAX_UNKNOWN_IDS => return Ok(CopiedId::StopAsking),
            Some(unknown) if unknown.contains(&id) => return Ok(CopiedId::Harmless),
            unknown => unknown.is_none(),
        };
        // A producer may just have registered its first schema. Once there is an unknown id, more will follow.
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
            "{part}s are copied as bytes, but one names schema {id} of the source registry, \
             and a reader of the target would not get that schema for it"
        );
        let remedy =
            format!("set {part}.format=avro if they are framed, or {part}.format=bytes to copy them as they are");
        Err(Error::Schema(refusals(topic, vec![Finding::error("looks-framed", message, remedy)])))
    }

    fn note_unknown(&self, catalogs: &Catalogs, warnings: &Warnings, copied: &CopiedPart<'_>) -> CopiedId {
        let CopiedPart { topic, part, id, .. } = *copied;
        let mut by_part = lock(&self.0);
        let unknown = by_part.entry((topic.to_owned(), part)).or_default();
        let is_first_plausible = id.is_plausible() && !unknown.iter().any(|earlier| earlier.is_plausible());
        unknown.insert(id);
        if is_first_plausible && !catalogs.is_one_registry() {
            let message =
                format!("a {part} begins like schema id {id}, which the source registry lacks, and is copied as it is");
            let remedy = format!(
                "if the {part}s are framed, set {part}.format=avro and missing.schemas.<subject>.{id}, as the id may stand \
                 for any schema in the target; otherwise set {part}.format=bytes"
            );
            warnings.raise(&id_copied(topic, message, remedy));
        }
        if unknown.len() < MAX_UNKNOWN_IDS {
            return CopiedId::Harmless;
        }
        let message = format!(
            "{part}s have begun like {MAX_UNKNOWN_IDS} schema ids that the source registry lacks, \
             so they are taken for binary data and no longer looked up"
        );
        warnings.raise(&id_copied(topic, message, format!("set {part}.format=bytes to confirm that")));
        CopiedId::StopAsking
    }
}

/// The warning for a part that the user has said is not framed, and that looks as if it were.
pub(super) fn declared_unframed(topic: &str, part: Part) -> Problem {
    let message = format!("some {part}s look as if they name a schema, and are copied with the source's id");
    id_copied(topic, message, format!("none, if they are not framed; otherwise set {part}.format=avro"))
}

fn id_copied(topic: &str, message: String, remedy: String) -> Problem {
    Problem::new(topic, None, Finding::warning("id-copied", message, remedy))
}
