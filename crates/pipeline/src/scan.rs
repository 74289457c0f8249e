//! Reads one topic from start to end for `check`, and finds each record's schema. It joins no group and commits
//! nothing.

use std::collections::HashMap;
use std::sync::Arc;

use reschema_check::{KeyOrValue, TopicRecord, TopicScan};
use reschema_kafka::{Fetch, Next, OffsetRange, partitions_of};
use reschema_schema_model::Schema;
use reschema_transform::internal::{is_plain_bytes, write_long};
use reschema_transform::{Chain, ConfigError, Header, Input, Part};
use reschema_wire::internal::{Access, Registrar, Registries};
use reschema_wire::{Frame, Registry, RegistryError, SchemaId};

use crate::connect::{connect_source, missing_topic};
use crate::{Error, Job, Side};

/// The client must name a group, although it joins none.
const GROUP: &str = "reschema-check";

pub struct ScanOptions<'a> {
    pub topic: &'a str,
    pub part: Part,
    /// The registry in which the records' schema ids are looked up, if the job names none.
    pub fallback: Option<&'a Registry>,
    /// Called with the number of offsets read so far, and their total.
    pub progress: &'a dyn Fn(u64, u64),
}

pub fn scan(job: &Job, options: &ScanOptions<'_>, into: &mut TopicScan<'_, '_>) -> Result<(), Error> {
    let ScanOptions { topic, part, .. } = *options;
    let registry =
        job.registries().map(|[source, _]| source).or_else(|error| options.fallback.cloned().ok_or(error))?;
    let registries = Registries { source: registry.clone(), target: registry };
    let registrar = Registrar::new(Chain::default(), Some(registries), job.options.clone(), Access::Lookup);
    let mut writers = WriterSchemas { registrar, topic, part, known: HashMap::new() };

    let source = connect_source(job, job.name().unwrap_or(GROUP))?;
    let topics = source.find_topics([&topic.to_owned()])?;
    if topics.is_empty() {
        return Err(ConfigError::new("--against-topic", missing_topic(&source, Side::Source, topic)?).into());
    }
    let partitions = partitions_of(&topics);
    // The high watermarks are read before the ranges. A range can then end before its watermark only because of an open
    // transaction, and not because records arrived in between.
    let high_watermarks = source.high_watermarks(&partitions)?;
    let ranges = source.ranges_to_fetch(&partitions)?;
    let held_back =
        ranges.iter().zip(high_watermarks).map(|((_, range), end)| OffsetRange { start: range.end, end }.len());
    into.note_held_back(held_back.sum());
    let total = ranges.iter().map(|(_, range)| range.len()).sum();
    let mut done = 0;
    source.fetcher()?.fetch(&ranges, |batch| {
        let mut headers = Vec::new();
        for record in batch.records() {
            // If the headers cannot be read, the list stays empty. The schema id may still be at the start of the key
            // or value.
            record.headers.read_into(&mut headers).ok();
            let payload = if part == Part::Key { record.key } else { record.value };
            writers.with_content(payload, &headers, |content| {
                into.add(&TopicRecord { partition: batch.partition().partition, offset: record.offset, content });
            })?;
            done += 1;
        }
        (options.progress)(done, total);
        Ok(Next::Continue)
    })
}

/// Finds and caches the schemas that a topic's keys, or its values, were written with.
struct WriterSchemas<'a> {
    registrar: Registrar,
    topic: &'a str,
    part: Part,
    /// For each id that the registry has, its Avro schema, or the reason why records with that id cannot be checked.
    known: HashMap<SchemaId, Result<Schema, Arc<str>>>,
}

impl WriterSchemas<'_> {
    fn with_content(
        &mut self,
        payload: Option<&[u8]>,
        headers: &[Header<'_>],
        visit: impl FnOnce(KeyOrValue<'_>),
    ) -> Result<(), RegistryError> {
        match payload.map(|payload| Frame::read(self.part, payload, headers)) {
            None => visit(KeyOrValue::Null),
            Some(Err(why)) => {
                visit(KeyOrValue::Other(&format!("the {} is not in the Confluent wire format, as {why}", self.part)))
            }
            Some(Ok(Frame { id, body, .. })) => match self.writer(id)? {
                Err(why) => visit(KeyOrValue::Other(&why)),
                Ok(writer) if is_plain_bytes(&writer) => {
                    let mut datum = Vec::new();
                    write_long(body.len() as i64, &mut datum);
                    datum.extend_from_slice(body);
                    visit(KeyOrValue::Avro { id, writer: &writer, datum: &datum });
                }
                Ok(writer) => visit(KeyOrValue::Avro { id, writer: &writer, datum: body }),
            },
        }
        Ok(())
    }

    fn writer(&mut self, id: SchemaId) -> Result<Result<Schema, Arc<str>>, RegistryError> {
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        let Some(stored) = self.registrar.source_schema(self.topic, self.part, id)? else {
            return Ok(Err(format!("the registry has no schema with id {id}").into()));
        };
        let writer = match stored.input() {
            Ok(Input::Avro(schema)) => Ok(schema),
            Ok(_) => Err(format!("its schema, id {id}, is not Avro or encrypts the whole record").into()),
            Err(finding) => Err(format!("its schema, id {id}, cannot be used: {}", finding.message()).into()),
        };
        Ok(self.known.entry(id).or_insert(writer).clone())
    }
}
