//! What the targets already hold: copies of the letters, and newer values of their keys.

use std::collections::{BTreeSet, HashMap};

use reschema_kafka::{Fetch, Next, TopicPartition, partitions_of};

use super::letters::{Fate, Letters};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::placement::Provenance;
use crate::process::Write;
use crate::settled::settled_ranges;

/// Where the letters are to go.
#[derive(Default)]
pub(super) struct Destinations {
    topics: BTreeSet<String>,
    /// The letters for compacted targets, by partition and key.
    keys: HashMap<TopicPartition, HashMap<Vec<u8>, Vec<Source>>>,
}

struct Source {
    partition: TopicPartition,
    offset: i64,
}

impl Destinations {
    pub fn add(&mut self, source: &TopicPartition, offset: i64, write: &Write<'_>) -> Fate {
        self.topics.insert(write.target.name.to_string());
        let Some(key) = write.output.key().filter(|_| write.target.is_compacted) else { return Fate::Ready };
        let target = TopicPartition { topic: write.target.name.clone(), partition: write.partition };
        let earlier = self.keys.entry(target).or_default().entry(key.to_vec()).or_default();
        // After a reset, the letter of an older record can follow that of a newer one.
        if let Some(newer) = earlier.last().filter(|last| last.partition == *source && last.offset > offset) {
            return Fate::Superseded(format!(
                "the dead letter of offset {} has a newer value of its key",
                newer.offset
            ));
        }
        earlier.push(Source { partition: source.clone(), offset });
        Fate::Ready
    }

    /// Reads the targets whole, as a late copy can lie anywhere.
    pub fn look_for_copies(
        &self,
        connected: &ConnectedJob<'_>,
        letters: &mut Letters<'_>,
        progress: &dyn Fn(u64),
    ) -> Result<(), Error> {
        let cluster = &connected.clusters.target;
        let partitions = partitions_of(&cluster.find_topics(&self.topics)?);
        let ranges: Vec<_> = partitions.iter().cloned().zip(settled_ranges(cluster, &partitions)?).collect();
        cluster.fetcher()?.fetch(&ranges, |batch| {
            let (target, keys) = (batch.partition(), self.keys.get(batch.partition()));
            for record in batch.records() {
                let from = Provenance::of_copy(&record).map(|from| Source {
                    partition: TopicPartition::new(from.topic, from.partition),
                    offset: from.offset,
                });
                if let Some(letter) = from.as_ref().and_then(|from| letters.get_mut(&from.partition, from.offset)) {
                    letter.fate = Fate::Present;
                }
                for source in record.key.and_then(|key| keys?.get(key)).into_iter().flatten() {
                    // Only within one source partition is it certain which record came first.
                    let is_older = from
                        .as_ref()
                        .is_some_and(|from| from.partition == source.partition && from.offset < source.offset);
                    if let Some(letter) = letters.get_mut(&source.partition, source.offset)
                        && letter.fate == Fate::Ready
                        && !is_older
                    {
                        let why = format!(
                            "{target} is compacted, and has a newer value of its key at offset {}",
                            record.offset
                        );
                        letter.fate = Fate::Superseded(why);
                    }
                }
            }
            progress(batch.records().len() as u64);
            Ok(Next::Continue)
        })
    }
}
