//! Reruns the chain over the source, up to the job's commits, and compares the target with the result.
//!
//! A record of the target is matched by its provenance. `stream` walks source and target side by side;
//! `compacted` compares the last value of each key. The bytes that a copy should have come from `run`'s own
//! code, so `audit` checks them by reading both sides as consumers do.

mod agreement;
mod audit;
mod compacted;
mod content;
mod dead_letters;
mod decoder;
mod deserializer;
mod expect;
mod judge;
mod stream;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use self::dead_letters::DeadLetterIndex;
use self::expect::Source;
use self::judge::Judge;
use crate::job::Access;
use crate::kafka::{Cursor, Place, Span, TargetTopic};
use crate::preflight::{Connected, places};
use crate::{Error, Job};

/// Of each topic.
const DIFFERENCES_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub matched: u64,
    pub missing: u64,
    /// Altered, out of order, or not meant to be there.
    pub different: u64,
    pub repeated: u64,
    pub filtered: u64,
    /// Bad, and found in the dead-letter topic.
    pub dead_lettered: u64,
    /// Bad, and passed over with no dead-letter topic to keep it.
    pub skipped: u64,
    /// Taken from one side by retention or compaction.
    pub expired: u64,
    /// In the target, and not written by this job.
    pub foreign: u64,
    /// Offsets of the source past the job's commits. They are not compared.
    pub pending: u64,
}

pub struct Difference {
    /// In the source.
    pub partition: i32,
    pub offset: i64,
    /// Such as `value.after.email` or `timestamp`; `None` if it is about the whole record.
    pub field: Option<String>,
    pub message: String,
}

#[derive(Default)]
pub struct TopicReport {
    pub topic: String,
    pub targets: BTreeSet<String>,
    /// Whether only the last value of each key was compared, and the counts are of keys.
    pub is_compacted: bool,
    pub counts: Counts,
    /// The first few.
    pub differences: Vec<Difference>,
}

impl TopicReport {
    fn note(&mut self, difference: Difference) {
        if self.differences.len() < DIFFERENCES_KEPT {
            self.differences.push(difference);
        }
    }

    fn missing(&mut self, partition: i32, offset: i64, message: String) {
        self.counts.missing += 1;
        self.note(Difference { partition, offset, field: None, message });
    }

    fn different(&mut self, partition: i32, offset: i64, (field, message): (Option<String>, String)) {
        self.counts.different += 1;
        self.note(Difference { partition, offset, field, message });
    }
}

/// One partition of the source.
#[derive(Clone, Copy)]
struct Stretch {
    span: Span,
    /// The job's commit, before which all must have been copied.
    commit: i64,
}

/// The target cluster, as far as it has been looked at.
struct Target<'a> {
    connected: &'a Connected<'a>,
    /// `None` for a topic that does not exist.
    topics: HashMap<String, Option<TargetTopic>>,
    spans: HashMap<Place, Span>,
    /// The partitions whose foreign records have been counted.
    swept: HashSet<Place>,
    spare_cursors: Vec<Cursor<'a>>,
}

impl<'a> Target<'a> {
    fn topic(&mut self, name: &str) -> Result<Option<TargetTopic>, Error> {
        if let Some(known) = self.topics.get(name) {
            return Ok(*known);
        }
        let topic = self.connected.clusters.existing(name)?;
        let places = places(&topic.iter().map(|it| (name.to_owned(), it.partitions)).collect());
        self.spans.extend(places.iter().cloned().zip(self.connected.clusters.target.spans(&places)?));
        self.topics.insert(name.to_owned(), topic);
        Ok(topic)
    }

    fn places<'n>(&mut self, names: impl IntoIterator<Item = &'n String>) -> Result<Vec<Place>, Error> {
        let mut sizes = BTreeMap::new();
        for name in names {
            sizes.extend(self.topic(name)?.map(|it| (name.clone(), it.partitions)));
        }
        Ok(places(&sizes))
    }

    fn cursor(&mut self, place: &Place) -> Result<Cursor<'a>, Error> {
        let mut cursor = self.spare_cursors.pop().map_or_else(|| Cursor::new(&self.connected.clusters.target), Ok)?;
        cursor.open(place, self.spans.get(place).copied().unwrap_or_default())?;
        Ok(cursor)
    }
}

/// What both ways of comparing work with.
struct Verifier<'a> {
    job: &'a Job,
    /// The job's topics. A record from any other is foreign.
    topics: &'a BTreeMap<String, i32>,
    source: Source<'a>,
    /// A second reader, for records of the target that come out of turn.
    lookback: Source<'a>,
    target: Target<'a>,
    judge: Judge<'a>,
    dead_letters: Option<DeadLetterIndex>,
    report: TopicReport,
    /// Called with a number of source records that have been read.
    advance: &'a dyn Fn(u64),
}

/// `progress` is called with the records read so far, and about how many there are.
pub fn verify(job: &Job, progress: &dyn Fn(u64, u64)) -> Result<Vec<TopicReport>, Error> {
    job.require_provenance()?;
    let connected = &Connected::new(job, job.name()?, Access::Lookup)?;
    let topics = &connected.first_topics(false)?;
    // Commits before any end of the target: all that they cover is then in sight.
    let (cluster, all) = (&connected.clusters.source, places(topics));
    let mut stretches = BTreeMap::<_, Vec<_>>::new();
    for ((commit, span), (topic, _)) in cluster.committed(&all)?.into_iter().zip(cluster.spans(&all)?).zip(all) {
        stretches.entry(topic).or_default().push(Stretch { span, commit: commit.unwrap_or(0) });
    }
    let total = stretches.values().flatten().map(|it| (it.commit - it.span.low).max(0) as u64).sum();
    let done = std::cell::Cell::new(0);
    let advance = &|count| {
        done.set(done.get() + count);
        progress(done.get(), total);
    };

    let mut verifier = Verifier {
        job,
        topics,
        source: Source::new(connected)?,
        lookback: Source::new(connected)?,
        target: Target {
            connected,
            topics: HashMap::default(),
            spans: HashMap::default(),
            swept: HashSet::default(),
            spare_cursors: Vec::new(),
        },
        judge: Judge::new(job),
        dead_letters: None,
        report: TopicReport::default(),
        advance,
    };
    let mut reports = Vec::new();
    for (topic, targets) in connected.targets_of(topics.keys())? {
        let stretches = &stretches[&topic];
        // Targets that only records name take after their source.
        let mut is_compacted = job.chain.routes_by_data() && connected.clusters.is_source_compacted(&topic)?;
        for target in &targets {
            is_compacted |= verifier.target.topic(target)?.is_some_and(|it| it.is_compacted);
        }
        let pending = stretches.iter().map(|it| (it.span.end - it.commit.max(it.span.low)).max(0) as u64).sum();
        let counts = Counts { pending, ..Counts::default() };
        verifier.report = TopicReport { topic, targets, is_compacted, counts, differences: Vec::new() };
        if is_compacted {
            verifier.compare_last_values(stretches)?
        } else {
            verifier.compare_streams(stretches)?
        }
        reports.push(std::mem::take(&mut verifier.report));
    }
    Ok(reports)
}
