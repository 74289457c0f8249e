//! The format of a dead letter: the bad record unchanged, followed by extra headers that say where it came from.

use reschema_kafka::{Header, OwnedRecord, Record, TopicPartition};

use crate::placement::{PROVENANCE, Provenance};

const CONTEXT_PREFIX: &str = "__connect.errors.";
/// Connect's headers, in the order in which they are written.
const CONTEXT: [&str; 10] = [
    "topic",
    "partition",
    "offset",
    "connector.name",
    "task.id",
    "stage",
    "class.name",
    "exception.class.name",
    "exception.message",
    "exception.stacktrace",
];

/// The record that a dead letter was made of.
pub(crate) struct OriginalRecord {
    pub source: TopicPartition,
    /// It has the dead letter's timestamp, which is the original one only if the dead-letter topic has unlimited
    /// retention.
    pub record: OwnedRecord,
}

/// The headers that `errors.deadletterqueue.context.headers.enable` adds.
pub(crate) fn context_headers(source: Provenance<'_>, job: &str, task: usize, reason: &str) -> Vec<(String, Vec<u8>)> {
    let partition = source.partition.to_string();
    let offset = source.offset.to_string();
    let task = task.to_string();
    // These values are fixed, as reschema decodes and transforms in one pass, and has no Java classes or stack traces.
    let stage = "TRANSFORMATION";
    let class = "reschema";
    let exception = "reschema.BadRecord";
    let values = [source.topic, &partition, &offset, job, &task, stage, class, exception, reason, reason];
    CONTEXT.iter().zip(values).map(|(name, value)| (format!("{CONTEXT_PREFIX}{name}"), value.into())).collect()
}

impl OriginalRecord {
    /// Returns `None` if the dead letter's headers cannot be read, or do not name its source.
    pub fn of(letter: &Record<'_>) -> Option<Self> {
        let mut headers = Vec::new();
        letter.headers.read_into(&mut headers).ok()?;
        let Provenance { topic, partition, offset } = Provenance::read(&headers)?;
        headers.truncate(headers.iter().rposition(|(name, _)| *name == PROVENANCE)?);
        if ends_with_context(&headers) {
            headers.truncate(headers.len() - CONTEXT.len());
        }
        let record = OwnedRecord { offset, ..OwnedRecord::with_headers(letter, &headers) };
        Some(Self { source: TopicPartition::new(topic, partition), record })
    }
}

/// Whether the last headers are the context headers that reschema adds. A record from Connect's own dead-letter topic
/// has the same headers with another class name, and those belong to the original.
fn ends_with_context(headers: &[Header<'_>]) -> bool {
    let Some(last) = headers.last_chunk::<{ CONTEXT.len() }>() else { return false };
    last.iter().zip(CONTEXT).all(|((name, value), expected)| {
        name.strip_prefix(CONTEXT_PREFIX) == Some(expected) && (expected != "class.name" || *value == Some(b"reschema"))
    })
}
