//! The partition, timestamp and `reschema.source` header that a copy gets. `run` writes by these rules, and `verify`
//! and `offsets` read by them.

use reschema_kafka::{Header, Record, partition_for_key};

/// The header that names a record's source, as `topic:partition:offset`.
pub(crate) const PROVENANCE: &str = "reschema.source";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Partitioning {
    Source,
    Key,
}

impl Partitioning {
    pub fn partition(self, key: Option<&[u8]>, source_partition: i32, partitions: i32) -> i32 {
        match key {
            Some(key) if self == Self::Key => partition_for_key(key, partitions),
            _ => source_partition % partitions,
        }
    }
}

/// The source record that a copy or a dead letter was made from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Provenance<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
}

impl<'a> Provenance<'a> {
    /// Tries the last header first: a job writes it there, where it can be read even if other headers cannot. A program
    /// that forwards the record may have added more headers after it.
    pub fn of_copy(record: &Record<'a>) -> Option<Self> {
        Self::read(&[record.headers.last()?]).or_else(|| {
            let mut headers = Vec::new();
            record.headers.read_into(&mut headers).ok()?;
            Self::read(&headers)
        })
    }

    pub fn read(headers: &[Header<'a>]) -> Option<Self> {
        let text = str::from_utf8(headers.iter().rfind(|(name, _)| *name == PROVENANCE)?.1?).ok()?;
        // In text this short, searching for a set of characters is faster than for a single one, which has a setup
        // cost.
        let (place, offset) = text.rsplit_once([':'])?;
        let (topic, partition) = place.rsplit_once([':'])?;
        Some(Self {
            topic,
            partition: partition.parse().ok().filter(|number| *number >= 0)?,
            offset: offset.parse().ok().filter(|number| *number >= 0)?,
        })
    }

    pub fn write<'o>(&self, out: &'o mut Vec<u8>) -> &'o [u8] {
        out.clear();
        out.extend_from_slice(self.topic.as_bytes());
        for number in [self.partition.into(), self.offset] {
            out.push(b':');
            out.extend_from_slice(itoa::Buffer::new().format::<i64>(number).as_bytes());
        }
        out
    }
}

/// The timestamp that a copy gets. To librdkafka 0 means "now" and -1 means "none", so 0 becomes 1. The native client
/// follows the same rule, so that `verify` need not know which client wrote a copy.
pub(crate) fn timestamp(source: Option<i64>) -> i64 {
    match source {
        None => -1,
        Some(0) => 1,
        Some(milliseconds) => milliseconds,
    }
}
