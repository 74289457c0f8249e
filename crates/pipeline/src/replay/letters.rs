//! An index of the job's dead letters. It keeps only a few numbers for each, and reads the topic again whenever their
//! content is needed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use reschema_kafka::{Commit, Fetch, Fetcher, Next, OffsetRange, Record, TopicPartition, partitions_of};
use reschema_transform::ConfigError;

use crate::Error;
use crate::connect::ConnectedJob;
use crate::job::DEAD_LETTER_KEY;
use crate::letter::OriginalRecord;
use crate::placement::Provenance;
use crate::settled::settled_ranges;

pub(super) struct DeadLetterIndex<'a> {
    /// The dead letters, by the partition and the offset of their source records.
    by_source: BTreeMap<TopicPartition, BTreeMap<i64, IndexedLetter>>,
    /// The number of records in the dead-letter topic that name no source among the job's topics.
    pub foreign: u64,
    /// The number of dead letters from before their source topic was recreated. Their offsets now belong to other
    /// records.
    pub stale: u64,
    hasher: RandomState,
    /// The ranges of the dead-letter topic, as they were when the command began.
    ranges: Vec<(TopicPartition, OffsetRange)>,
    fetcher: Fetcher,
    progress: &'a dyn Fn(u64),
}

pub(super) struct IndexedLetter {
    pub status: ReplayStatus,
    /// Where the record's first dead letter is in the dead-letter topic. After a crash, a record may have several.
    partition: i32,
    offset: i64,
    /// A hash of the key and the value.
    digest: u64,
    /// The source record's timestamp if the source still has that record, and otherwise the dead letter's.
    timestamp: Option<i64>,
}

#[derive(Clone, PartialEq)]
pub(super) enum ReplayStatus {
    Undecided,
    /// The job has not committed the source record yet, and will decide on it itself.
    Pending,
    /// It can be rewritten now, and the target has no copy of it.
    Ready,
    /// The target has a copy already.
    Present,
    Filtered,
    /// It would overwrite a newer value of its key in a compacted target.
    Superseded(String),
    Bad(String),
}

impl IndexedLetter {
    /// Whether this dead letter is to be written.
    pub fn is_due(&self, overwrite: bool) -> bool {
        self.status == ReplayStatus::Ready || overwrite && matches!(self.status, ReplayStatus::Superseded(_))
    }
}

impl<'a> DeadLetterIndex<'a> {
    /// Reads the dead-letter topic. `positions` has the job's commit for each of its source partitions.
    pub fn read(
        connected: &ConnectedJob<'_>,
        topic: &String,
        positions: impl Iterator<Item = (TopicPartition, Option<Commit>)>,
        progress: &'a dyn Fn(u64),
    ) -> Result<Self, Error> {
        let cluster = &connected.clusters.target;
        let partitions = partitions_of(&cluster.find_topics([topic])?);
        if partitions.is_empty() {
            return Err(ConfigError::new(DEAD_LETTER_KEY, format!("the target cluster has no topic {topic}")).into());
        }
        let ranges = settled_ranges(cluster, partitions)?;
        let positions: HashMap<_, _> =
            positions.map(|(partition, commit)| (partition, commit.map_or(0, |commit| commit.offset))).collect();

        let mut by_source = BTreeMap::<_, BTreeMap<_, IndexedLetter>>::new();
        let hasher = RandomState::new();
        let mut foreign = 0;
        let mut stale = 0;
        let mut fetcher = cluster.fetcher()?;
        fetcher.fetch(&ranges, |batch| {
            for record in batch.records() {
                let from = Provenance::of_copy(&record)
                    .map(|from| (TopicPartition::new(from.topic, from.partition), from.offset));
                let Some((source, offset)) = from.filter(|(source, _)| positions.contains_key(source)) else {
                    foreign += 1;
                    continue;
                };
                let letter = IndexedLetter {
                    status: if offset < positions[&source] { ReplayStatus::Undecided } else { ReplayStatus::Pending },
                    partition: batch.partition().partition,
                    offset: record.offset,
                    digest: digest(&hasher, &record),
                    timestamp: record.timestamp,
                };
                match by_source.entry(source).or_default().entry(offset) {
                    Entry::Vacant(entry) => {
                        entry.insert(letter);
                    }
                    Entry::Occupied(mut earlier) if earlier.get().digest != letter.digest => {
                        earlier.insert(letter);
                        stale += 1;
                    }
                    Entry::Occupied(_) => {}
                }
            }
            progress(batch.records().len() as u64);
            Ok::<_, Error>(Next::Continue)
        })?;
        let mut this = Self { by_source, foreign, stale, hasher, ranges, fetcher, progress };
        this.compare_with_source(connected)?;
        Ok(this)
    }

    pub fn topics(&self) -> BTreeSet<String> {
        self.by_source.keys().map(|source| source.topic.to_string()).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = (&TopicPartition, i64, &IndexedLetter)> {
        self.by_source
            .iter()
            .flat_map(|(source, letters)| letters.iter().map(move |(offset, letter)| (source, *offset, letter)))
    }

    pub fn get_mut(&mut self, source: &TopicPartition, offset: i64) -> Option<&mut IndexedLetter> {
        self.by_source.get_mut(source)?.get_mut(&offset)
    }

    /// Marks the undecided dead letters of a topic as bad, because `run` would pause that topic.
    pub fn refuse(&mut self, topic: &str, why: &str) {
        let letters = self.by_source.iter_mut().filter(|(source, _)| *source.topic == *topic);
        for letter in letters
            .flat_map(|(_, letters)| letters.values_mut())
            .filter(|letter| letter.status == ReplayStatus::Undecided)
        {
            letter.status = ReplayStatus::Bad(why.to_owned());
        }
    }

    /// Reads the dead-letter topic again, and visits the wanted dead letters in the order in which they were written.
    pub fn visit(
        &mut self,
        is_wanted: impl Fn(&IndexedLetter) -> bool,
        mut visit: impl FnMut(&OriginalRecord, &mut IndexedLetter) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { by_source, ranges, fetcher, progress, .. } = self;
        fetcher.fetch(ranges, |batch| {
            for record in batch.records() {
                if let Some(mut original) = OriginalRecord::of(&record)
                    && let Some(letters) = by_source.get_mut(&original.source)
                    && let Some(letter) = letters.get_mut(&original.record.offset)
                    && letter.partition == batch.partition().partition
                    && letter.offset == record.offset
                    && is_wanted(letter)
                {
                    original.record.timestamp = letter.timestamp;
                    visit(&original, letter)?;
                }
            }
            progress(batch.records().len() as u64);
            Ok(Next::Continue)
        })
    }

    /// Drops the dead letters whose source offsets now hold other records. The rest get the timestamps of their source
    /// records, as a dead letter in a topic with limited retention has the time at which it was written.
    fn compare_with_source(&mut self, connected: &ConnectedJob<'_>) -> Result<(), Error> {
        let source = &connected.clusters.source;
        let mut ranges = source.ranges_to_fetch(&Vec::from_iter(self.by_source.keys().cloned()))?;
        for ((_, range), letters) in ranges.iter_mut().zip(self.by_source.values()) {
            range.start = letters.keys().next().map_or(range.end, |first| range.start.max(*first));
            range.end = letters.keys().last().map_or(range.start, |last| range.end.min(last + 1));
        }
        source.fetcher()?.fetch(&ranges, |batch| {
            for record in batch.records() {
                let Some(letters) = self.by_source.get_mut(batch.partition()) else { break };
                let Some(letter) = letters.get_mut(&record.offset) else { continue };
                if letter.digest == digest(&self.hasher, &record) {
                    letter.timestamp = record.timestamp;
                } else {
                    letters.remove(&record.offset);
                    self.stale += 1;
                }
            }
            (self.progress)(batch.records().len() as u64);
            Ok(Next::Continue)
        })
    }
}

fn digest(hasher: &RandomState, record: &Record<'_>) -> u64 {
    hasher.hash_one((record.key, record.value))
}
