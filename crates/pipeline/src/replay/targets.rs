//! Finds what the targets already hold: copies of the dead letters, and newer values of their keys.

use std::collections::{BTreeSet, HashMap};

use reschema_kafka::{Fetch, Next, TopicPartition, partitions_of};

use super::letters::{DeadLetterIndex, ReplayStatus};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::placement::Provenance;
use crate::process::Write;
use crate::settled::settled_ranges;

/// The topics and keys that the dead letters would be written to.
#[derive(Default)]
pub(super) struct Destinations {
    topics: BTreeSet<String>,
    /// The dead letters that go to compacted targets, by target partition and key.
    keys: HashMap<TopicPartition, HashMap<Vec<u8>, Vec<SourceOffset>>>,
}

struct SourceOffset {
    partition: TopicPartition,
    offset: i64,
}

impl Destinations {
    pub fn add(&mut self, source: &TopicPartition, offset: i64, write: &Write<'_>) -> ReplayStatus {
        self.topics.insert(write.target.name.to_string());
        if !write.target.is_compacted {
            return ReplayStatus::Ready;
        }
        let Some(key) = write.output.key() else { return ReplayStatus::Ready };
        let target = TopicPartition { topic: write.target.name.clone(), partition: write.partition };
        let earlier = self.keys.entry(target).or_default().entry(key.to_vec()).or_default();
        // After a reset, the dead letter of an older record can follow that of a newer record.
        if let Some(newer) = earlier.last().filter(|last| last.partition == *source && last.offset > offset) {
            return ReplayStatus::Superseded(format!(
                "the dead letter of the record at offset {} has a newer value of the same key",
                newer.offset
            ));
        }
        earlier.push(SourceOffset { partition: source.clone(), offset });
        ReplayStatus::Ready
    }

    /// Marks the dead letters that have a copy or are superseded. The targets are read in full, as a replayed copy can
    /// be at any offset.
    pub fn look_for_copies(
        &self,
        connected: &ConnectedJob<'_>,
        letters: &mut DeadLetterIndex<'_>,
        progress: &dyn Fn(u64),
    ) -> Result<(), Error> {
        let cluster = &connected.clusters.target;
        let partitions = partitions_of(&cluster.find_topics(&self.topics)?);
        let ranges = settled_ranges(cluster, partitions)?;
        cluster.fetcher()?.fetch(&ranges, |batch| {
            let target = batch.partition();
            let keys = self.keys.get(target);
            for record in batch.records() {
                let from = Provenance::of_copy(&record).map(|from| SourceOffset {
                    partition: TopicPartition::new(from.topic, from.partition),
                    offset: from.offset,
                });
                if let Some(letter) = from.as_ref().and_then(|from| letters.get_mut(&from.partition, from.offset)) {
                    letter.status = ReplayStatus::Present;
                }
                for source in record.key.and_then(|key| keys?.get(key)).into_iter().flatten() {
                    // Only within one source partition is it certain which record came first.
                    let is_older = from
                        .as_ref()
                        .is_some_and(|from| from.partition == source.partition && from.offset < source.offset);
                    if let Some(letter) = letters.get_mut(&source.partition, source.offset)
                        && letter.status == ReplayStatus::Ready
                        && !is_older
                    {
                        let why = format!(
                            "{target} is compacted, and has a newer value of the same key at offset {}",
                            record.offset
                        );
                        letter.status = ReplayStatus::Superseded(why);
                    }
                }
            }
            progress(batch.records().len() as u64);
            Ok(Next::Continue)
        })
    }
}
