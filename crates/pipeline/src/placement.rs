//! Where an output record goes and how it is stamped. `run` writes by these rules, and `verify` and
//! `offsets` read by them.

use reschema_transform::Header;

use crate::kafka::partition_of;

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
            Some(key) if self == Self::Key => partition_of(key, partitions),
            _ => source_partition % partitions,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Provenance<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
}

impl<'a> Provenance<'a> {
    pub fn of(record: &'a impl rdkafka::Message) -> Self {
        Self { topic: record.topic(), partition: record.partition(), offset: record.offset() }
    }

    pub fn read(headers: &[Header<'a>]) -> Option<Self> {
        let text = str::from_utf8(headers.iter().rfind(|(name, _)| *name == PROVENANCE)?.1?).ok()?;
        // In text this short, a set of characters is found sooner than a single one, whose search has a setup.
        let (place, offset) = text.rsplit_once([':'])?;
        let (topic, partition) = place.rsplit_once([':'])?;
        Some(Self {
            topic,
            partition: partition.parse().ok().filter(|it| *it >= 0)?,
            offset: offset.parse().ok().filter(|it| *it >= 0)?,
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(self.topic.as_bytes());
        for number in [self.partition.into(), self.offset] {
            out.push(b':');
            out.extend_from_slice(itoa::Buffer::new().format::<i64>(number).as_bytes());
        }
    }
}

/// The timestamp that a copy gets. librdkafka takes 0 for "now", and -1 for none.
pub(crate) fn timestamp(source: Option<i64>) -> i64 {
    source.map_or(-1, |it| if it == 0 { 1 } else { it })
}
