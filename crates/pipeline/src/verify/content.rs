//! The parts of a record that are compared: its key, value, headers and timestamp.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use reschema_kafka::{Header, Record};
use reschema_transform::Part;

use crate::placement::PROVENANCE;
use crate::process::Write;

/// Makes 64-bit digests of records. Its key is random, so two records that collide in one run will not collide in the
/// next.
#[derive(Default)]
pub(super) struct Digester(RandomState);

/// An owned record, which is kept to say how it differs.
pub(super) struct ComparedRecord {
    parts: [Option<Vec<u8>>; 2],
    headers: Vec<(String, Option<Vec<u8>>)>,
    /// `None` if the broker sets the topic's timestamps.
    pub timestamp: Option<i64>,
}

/// A borrowed record, either as the target has it or as it should be.
struct RecordView<'a, H> {
    parts: [Option<&'a [u8]>; 2],
    headers: H,
    timestamp: Option<i64>,
}

impl Digester {
    pub fn of_expected(&self, write: &Write<'_>) -> u64 {
        self.of(&write.target.name, view_of_expected(write))
    }

    pub fn of_copy<'a>(&self, topic: &str, record: &Record<'a>, headers: &[Header<'a>]) -> u64 {
        self.of(topic, view_of_copy(record, headers))
    }

    /// Combines a digest with its source offset, so that two sums of the results are equal only if the same copies were
    /// added.
    pub fn at_offset(&self, digest: u64, offset: i64) -> u64 {
        self.0.hash_one((digest, offset))
    }

    fn of<'a>(&self, topic: &str, view: RecordView<'a, impl Iterator<Item = Header<'a>>>) -> u64 {
        let mut hasher = self.0.build_hasher();
        (topic, view.parts, view.timestamp).hash(&mut hasher);
        for header in view.headers {
            header.hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl ComparedRecord {
    pub fn of_expected(write: &Write<'_>) -> Self {
        Self::of(view_of_expected(write))
    }

    pub fn of_copy<'a>(record: &Record<'a>, headers: &[Header<'a>]) -> Self {
        Self::of(view_of_copy(record, headers))
    }

    pub fn part(&self, part: Part) -> Option<&[u8]> {
        self.parts[part].as_deref()
    }

    pub fn headers(&self) -> Vec<Header<'_>> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())).collect()
    }

    fn of<'a>(view: RecordView<'a, impl Iterator<Item = Header<'a>>>) -> Self {
        Self {
            parts: view.parts.map(|part| part.map(Vec::from)),
            headers: view.headers.map(|(name, value)| (name.to_owned(), value.map(Vec::from))).collect(),
            timestamp: view.timestamp,
        }
    }
}

fn view_of_expected<'a>(write: &Write<'a>) -> RecordView<'a, impl Iterator<Item = Header<'a>>> {
    RecordView {
        parts: [write.output.key(), write.output.value()],
        headers: write.output.headers().filter(is_content),
        timestamp: (!write.target.sets_timestamps).then_some(write.timestamp),
    }
}

fn view_of_copy<'a>(record: &Record<'a>, headers: &[Header<'a>]) -> RecordView<'a, impl Iterator<Item = Header<'a>>> {
    RecordView {
        parts: [record.key, record.value],
        headers: headers.iter().copied().filter(is_content),
        timestamp: (!record.has_log_append_time).then_some(record.timestamp.unwrap_or(-1)),
    }
}

/// The `reschema.source` header is not compared, as the copy was found by it.
fn is_content((name, _): &Header<'_>) -> bool {
    *name != PROVENANCE
}
