//! The job's dead letters. It keeps a few words for each, and reads the topic again whenever their content is needed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use reschema_kafka::{Commit, Fetch, Fetcher, Next, OffsetRange, Record, TopicPartition, partitions_of};
use reschema_transform::ConfigError;

use crate::Error;
use crate::connect::ConnectedJob;
use crate::job::DEAD_LETTER_KEY;
use crate::letter::Original;
use crate::placement::Provenance;
use crate::settled::settled_ranges;

pub(super) struct Letters<'a> {
    /// By source partition and offset.
    by_source: BTreeMap<TopicPartition, BTreeMap<i64, Letter>>,
    pub foreign: u64,
    /// Letters of records that a source had before it was recreated. Their offsets now name other records.
    pub stale: u64,
    hasher: RandomState,
    /// Of the dead-letter topic, as it was at the start.
    ranges: Vec<(TopicPartition, OffsetRange)>,
    fetcher: Fetcher,
    progress: &'a dyn Fn(u64),
}

pub(super) struct Letter {
    pub fate: Fate,
    /// The partition and the offset of the record's first letter. After a crash it may have more.
    place: (i32, i64),
    /// Of its key and value.
    digest: u64,
    /// The record's, if the source still has it, and else the letter's.
    timestamp: Option<i64>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Fate {
    Undecided,
    Pending,
    Ready,
    Present,
    Filtered,
    Superseded(String),
    Bad(String),
}

impl Letter {
    pub fn is_due(&self, overwrite: bool) -> bool {
        self.fate == Fate::Ready || overwrite && matches!(self.fate, Fate::Superseded(_))
    }
}

impl<'a> Letters<'a> {
    /// `positions` has each of the job's partitions.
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
        let ranges: Vec<_> = partitions.iter().cloned().zip(settled_ranges(cluster, &partitions)?).collect();
        let positions: HashMap<_, _> =
            positions.map(|(partition, commit)| (partition, commit.map_or(0, |commit| commit.offset))).collect();

        let (mut by_source, hasher) = (BTreeMap::<_, BTreeMap<_, Letter>>::new(), RandomState::new());
        let (mut foreign, mut stale) = (0, 0);
        let mut fetcher = cluster.fetcher()?;
        fetcher.fetch(&ranges, |batch| {
            for record in batch.records() {
                let from = Provenance::of_copy(&record)
                    .map(|from| (TopicPartition::new(from.topic, from.partition), from.offset));
                let Some((source, offset)) = from.filter(|(source, _)| positions.contains_key(source)) else {
                    foreign += 1;
                    continue;
                };
                let letter = Letter {
                    fate: if offset < positions[&source] { Fate::Undecided } else { Fate::Pending },
                    place: (batch.partition().partition, record.offset),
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

    pub fn all(&self) -> impl Iterator<Item = (&TopicPartition, i64, &Letter)> {
        self.by_source
            .iter()
            .flat_map(|(source, letters)| letters.iter().map(move |(offset, letter)| (source, *offset, letter)))
    }

    pub fn get_mut(&mut self, source: &TopicPartition, offset: i64) -> Option<&mut Letter> {
        self.by_source.get_mut(source)?.get_mut(&offset)
    }

    /// For a topic that `run` would pause.
    pub fn refuse(&mut self, topic: &str, why: &str) {
        let letters = self.by_source.iter_mut().filter(|(source, _)| *source.topic == *topic);
        for letter in
            letters.flat_map(|(_, letters)| letters.values_mut()).filter(|letter| letter.fate == Fate::Undecided)
        {
            letter.fate = Fate::Bad(why.to_owned());
        }
    }

    /// Visits the letters that are wanted, in the order in which they were written.
    pub fn visit(
        &mut self,
        is_wanted: impl Fn(&Letter) -> bool,
        mut visit: impl FnMut(&Original, &mut Letter) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { by_source, ranges, fetcher, progress, .. } = self;
        fetcher.fetch(ranges, |batch| {
            for record in batch.records() {
                if let Some(mut original) = Original::of(&record)
                    && let Some(letters) = by_source.get_mut(&original.source)
                    && let Some(letter) = letters.get_mut(&original.record.offset)
                    && letter.place == (batch.partition().partition, record.offset)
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

    /// Drops the stale letters. The others get their records' timestamps: in a topic with limited retention, a letter
    /// has the time at which it was written.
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
