//! Partitions and offsets.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

/// The offsets from `start` to just before `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OffsetRange {
    pub start: i64,
    pub end: i64,
}

/// A group's committed offset, with the text that its owner stored beside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

impl TopicPartition {
    pub fn new(topic: &str, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, partition {}", self.topic, self.partition)
    }
}

impl OffsetRange {
    /// The range that holds only this offset.
    pub fn of(offset: i64) -> Self {
        Self { start: offset, end: offset.saturating_add(1) }
    }

    /// The smallest range that holds both.
    pub fn span(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn len(self) -> u64 {
        if self.is_empty() { 0 } else { self.end.abs_diff(self.start) }
    }

    pub fn contains(self, offset: i64) -> bool {
        (self.start..self.end).contains(&offset)
    }
}

/// Every partition of these topics, which are given with their numbers of partitions.
pub fn partitions_of(topics: &BTreeMap<String, i32>) -> Vec<TopicPartition> {
    let mut partitions = Vec::new();
    for (topic, count) in topics {
        let topic = Arc::<str>::from(topic.as_str());
        partitions.extend((0..*count).map(|partition| TopicPartition { topic: topic.clone(), partition }));
    }
    partitions
}

/// The partition that Java's default partitioner chooses for a key.
pub fn partition_for_key(key: &[u8], partitions: i32) -> i32 {
    (murmur2(key) & 0x7fff_ffff) as i32 % partitions
}

/// Kafka's variant of MurmurHash2. Neither `rdkafka` nor `kafka-protocol` offers it.
fn murmur2(data: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = data.as_chunks();
    let mut hash = 0x9747_b28c ^ data.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    hash ^ (hash >> 15)
}
