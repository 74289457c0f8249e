//! A dead letter: a bad record as it was, with headers after its own that say where it is from.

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
pub(crate) struct Original {
    pub source: TopicPartition,
    /// Its timestamp is the letter's, which is the record's only in a topic that keeps records for ever.
    pub record: OwnedRecord,
}

/// The headers of `errors.deadletterqueue.context.headers.enable`.
pub(crate) fn context_headers(source: Provenance<'_>, job: &str, task: usize, reason: &str) -> Vec<(String, Vec<u8>)> {
    let (partition, offset, task) = (source.partition.to_string(), source.offset.to_string(), task.to_string());
    // Decoding and transforming are one pass, and there are no classes and no stack.
    let (stage, class, exception) = ("TRANSFORMATION", "reschema", "reschema.BadRecord");
    let values = [source.topic, &partition, &offset, job, &task, stage, class, exception, reason, reason];
    CONTEXT.iter().zip(values).map(|(name, value)| (format!("{CONTEXT_PREFIX}{name}"), value.into())).collect()
}

impl Original {
    /// `None` unless the letter names its source, and its headers can be read.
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

/// A record of Connect's own dead-letter topic has such headers too, with another class.
fn ends_with_context(headers: &[Header<'_>]) -> bool {
    let Some(last) = headers.last_chunk::<{ CONTEXT.len() }>() else { return false };
    last.iter().zip(CONTEXT).all(|((name, value), expected)| {
        name.strip_prefix(CONTEXT_PREFIX) == Some(expected) && (expected != "class.name" || *value == Some(b"reschema"))
    })
}
