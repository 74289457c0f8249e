//! Says how a copy differs from the expected one. Only digests were compared, so both records are read again.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reschema_kafka::{Fetch, Next, OffsetRange};
use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Json};
use reschema_transform::internal::readable;
use reschema_transform::{Chain, Input, Part, Record};
use reschema_wire::{Frame, SchemaId};

use super::Verifier;
use super::content::ComparedRecord;
use super::expect::Expected;
use super::report::{CopyLocation, Mismatch};
use super::sources::SourceId;
use crate::deserializer::Deserializer;
use crate::{Error, Job, Side};

/// The most characters of a value that a message shows.
const LONGEST_SHOWN: usize = 80;

/// What a copy should be.
struct ExpectedCopy {
    content: ComparedRecord,
    is_framed: [bool; 2],
    /// The key or the value, if the target registry lacks its schema.
    unregistered: Option<Part>,
}

/// Decodes the expected copy and the real one, both with the target registry, and finds their first difference.
struct Explainer<'a> {
    target: Option<Deserializer<'a>>,
    /// A chain without transforms. Its plans tell whether Avro data fits its schema.
    identity: Chain,
}

/// A key or a value in readable form.
struct ReadablePart {
    id: Option<SchemaId>,
    value: Json,
}

impl Verifier<'_> {
    pub(super) fn explain_differences(&mut self) -> Result<(), Error> {
        let mut explainer = Explainer::new(self.connected.job);
        (0..self.reports.len()).try_for_each(|topic| self.explain_topic(topic, &mut explainer))
    }

    fn explain_topic(&mut self, topic: usize, explainer: &mut Explainer<'_>) -> Result<(), Error> {
        let mut source_ranges = BTreeMap::new();
        let mut target_ranges = BTreeMap::new();
        let mut expected = HashMap::default();
        let mut found = HashMap::default();
        for difference in &self.reports[topic].differences {
            let Some(CopyLocation { partition, offset }) = difference.unexplained.clone() else { continue };
            cover(&mut source_ranges, SourceId { topic, partition: difference.partition }, difference.offset);
            cover(&mut target_ranges, partition.clone(), offset);
            expected.insert((difference.partition, difference.offset), None);
            found.insert((partition, offset), None);
        }

        self.progress.extend(source_ranges.values().map(|range| range.len()).sum());
        self.expectations.read(&Vec::from_iter(source_ranges), |source, record, expectation| {
            if let Some(wanted) = expected.get_mut(&(source.partition, record.raw.offset))
                && let Expected::Copy { write, .. } = expectation
            {
                *wanted = Some(ExpectedCopy {
                    content: ComparedRecord::of_expected(&write),
                    is_framed: Part::BOTH.map(|part| write.output.is_framed(part)),
                    unregistered: Part::BOTH.into_iter().find(|part| !write.output.is_registered(*part)),
                });
            }
        })?;
        self.targets.fetcher.fetch(&Vec::from_iter(target_ranges), |batch| {
            let mut headers = Vec::new();
            for record in batch.records() {
                if let Some(wanted) = found.get_mut(&(batch.partition().clone(), record.offset)) {
                    record.headers.read_into(&mut headers).ok();
                    *wanted = Some(ComparedRecord::of_copy(&record, &headers));
                }
            }
            Ok::<_, Error>(Next::Continue)
        })?;

        for difference in &mut self.reports[topic].differences {
            let Some(CopyLocation { partition, offset }) = difference.unexplained.take() else { continue };
            let target = partition.topic.clone();
            let source = (difference.partition, difference.offset);
            if let (Some(expected), Some(found)) = (&expected[&source], &found[&(partition, offset)]) {
                let Mismatch { field, message } = explainer.explain(&target, expected, found)?;
                difference.field = field;
                difference.message = message;
            }
        }
        Ok(())
    }
}

/// Widens the range of `partition` so that it holds `offset`.
fn cover<P: Ord>(ranges: &mut BTreeMap<P, OffsetRange>, partition: P, offset: i64) {
    let single = OffsetRange::of(offset);
    ranges.entry(partition).and_modify(|range| *range = range.span(single)).or_insert(single);
}

impl<'a> Explainer<'a> {
    fn new(job: &'a Job) -> Self {
        Self {
            target: job.registries().ok().map(|[_, target]| Deserializer::new(target, &job.options, Side::Target)),
            identity: job.chain.without_steps(),
        }
    }

    fn explain(&mut self, topic: &str, expected: &ExpectedCopy, found: &ComparedRecord) -> Result<Mismatch, Error> {
        if let Some(part) = expected.unregistered {
            return Ok(Mismatch::unregistered(part));
        }
        let ours = self.show_record(topic, &expected.content, expected.is_framed)?;
        let theirs = self.show_record(topic, found, expected.is_framed)?;
        Ok(first_difference("", &ours, &theirs)
            .unwrap_or(Mismatch::new("the copy decodes to the expected data, but its bytes differ")))
    }

    fn show_record(&mut self, topic: &str, content: &ComparedRecord, is_framed: [bool; 2]) -> Result<Json, Error> {
        let number = |number: Option<String>| number.map_or(Json::Null, Json::Number);
        let mut members = Vec::new();
        for part in Part::BOTH {
            let ReadablePart { id, value } = self.show(topic, content, part, is_framed[part])?;
            members.push((part.to_string(), value));
            members.push((format!("{part}'s schema id"), number(id.map(|id| id.to_string()))));
        }
        let headers = content.headers().into_iter();
        let headers = headers.map(|(name, value)| (name.to_owned(), value.map_or(Json::Null, readable::opaque)));
        members.push(("headers".into(), Json::Object(headers.collect())));
        members.push(("timestamp".into(), number(content.timestamp.map(|time| time.to_string()))));
        Ok(Json::Object(members))
    }

    fn show(
        &mut self,
        topic: &str,
        content: &ComparedRecord,
        part: Part,
        is_framed: bool,
    ) -> Result<ReadablePart, Error> {
        let Some(bytes) = content.part(part) else { return Ok(ReadablePart { id: None, value: Json::Null }) };
        let (true, Ok(frame), Some(target)) =
            (is_framed, Frame::read(part, bytes, &content.headers()), &mut self.target)
        else {
            let json = str::from_utf8(bytes).ok().and_then(Json::parse);
            return Ok(ReadablePart { id: None, value: json.unwrap_or_else(|| readable::opaque(bytes)) });
        };
        let fits = |schema: &Schema| {
            let mut plan = self.identity.plan("", Input::Bytes, Input::Avro(schema.clone()));
            plan.apply(Record::new(None, Some(frame.body))).is_ok()
        };
        let schema = target.schema(topic, part, frame.id)?.and_then(|writer| writer.stored.parsed.clone().ok());
        let value = match schema.filter(fits) {
            Some(schema) => readable::avro(&schema, frame.body),
            None => readable::opaque(frame.body),
        };
        Ok(ReadablePart { id: Some(frame.id), value })
    }
}

fn first_difference(path: &str, expected: &Json, found: &Json) -> Option<Mismatch> {
    match (expected, found) {
        _ if expected == found => None,
        (Json::Object(a), Json::Object(b)) if a.iter().map(|(name, _)| name).eq(b.iter().map(|(name, _)| name)) => {
            a.iter().zip(b).find_map(|((name, a), (_, b))| first_difference(&Graph::path(path, name), a, b))
        }
        (Json::Array(a), Json::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().find_map(|(index, (a, b))| first_difference(&format!("{path}[{index}]"), a, b))
        }
        _ => Some(Mismatch::in_field(path, format!("expected {}, found {}", shortened(expected), shortened(found)))),
    }
}

fn shortened(value: &Json) -> String {
    let text = value.to_string();
    text.char_indices().nth(LONGEST_SHOWN).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
