//! The job's dead letters. It keeps a few words for each, and reads the topic again whenever their content is needed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use reschema_kafka::{Commit, Fetch, Fetcher, Next, OffsetRange, TopicPartition, partitions_of};
use reschema_transform::ConfigError;

use crate::Error;
use crate::connect::ConnectedJob;
use crate::job::DEAD_LETTER_KEY;
use crate::letter::Original;
use crate::placement::Provenance;
use crate::positions::Notes;
use crate::settled::settled_ranges;

pub(super) struct Letters<'a> {
    /// By source partition and offset.
    by_source: BTreeMap<TopicPartition, BTreeMap<i64, Letter>>,
    pub foreign: u64,
    /// Of the dead-letter topic, as it was at the start.
    ranges: Vec<(TopicPartition, OffsetRange)>,
    fetcher: Fetcher,
    progress: &'a dyn Fn(u64),
}

pub(super) struct Letter {
    pub fate: Fate,
    /// The partition and the offset of the record's first letter. After a crash it may have more.
    place: (i32, i64),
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
        let passed = |commit: Option<Commit>| OffsetRange {
            start: Notes::of(commit.as_ref()).start.unwrap_or(0),
            end: commit.map_or(0, |commit| commit.offset),
        };
        let passed: HashMap<_, _> = positions.map(|(partition, commit)| (partition, passed(commit))).collect();

        let (mut by_source, mut foreign) = (BTreeMap::<_, BTreeMap<_, _>>::new(), 0);
        let mut fetcher = cluster.fetcher()?;
        fetcher.fetch(&ranges, |batch| {
            for record in batch.records() {
                let from = Provenance::of_copy(&record)
                    .map(|from| (TopicPartition::new(from.topic, from.partition), from.offset));
                match from.and_then(|(source, offset)| Some((passed.get_key_value(&source)?, offset))) {
                    Some(((source, passed), offset)) if offset >= passed.start => {
                        by_source.entry(source.clone()).or_default().entry(offset).or_insert(Letter {
                            fate: if offset < passed.end { Fate::Undecided } else { Fate::Pending },
                            place: (batch.partition().partition, record.offset),
                            timestamp: record.timestamp,
                        });
                    }
                    _ => foreign += 1,
                }
            }
            progress(batch.records().len() as u64);
            Ok::<_, Error>(Next::Continue)
        })?;
        let mut this = Self { by_source, foreign, ranges, fetcher, progress };
        this.read_timestamps(connected)?;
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

    /// In a topic with limited retention, a letter has the time at which it was written.
    fn read_timestamps(&mut self, connected: &ConnectedJob<'_>) -> Result<(), Error> {
        let source = &connected.clusters.source;
        let mut ranges = source.ranges_to_fetch(&Vec::from_iter(self.by_source.keys().cloned()))?;
        for ((_, range), letters) in ranges.iter_mut().zip(self.by_source.values()) {
            range.start = letters.keys().next().map_or(range.end, |first| range.start.max(*first));
            range.end = letters.keys().last().map_or(range.start, |last| range.end.min(last + 1));
        }
        source.fetcher()?.fetch(&ranges, |batch| {
            for record in batch.records() {
                if let Some(letter) = self.get_mut(batch.partition(), record.offset) {
                    letter.timestamp = record.timestamp;
                }
            }
            (self.progress)(batch.records().len() as u64);
            Ok(Next::Continue)
        })
    }
}
