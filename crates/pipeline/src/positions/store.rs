//! Reads the positions that the target cluster keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reschema_kafka::{
    Admin, ClientSettings, Commit, Error, ErrorKind, Fetch, Next, OffsetRange, Record, TopicPartition,
};

use super::topic::{PositionsTopic, StoredPosition};
use super::{Notes, RecordChecksum};

const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Reads a cluster's partitions as a `read_committed` consumer does. The simulation implements this in memory.
pub(crate) trait LogReader {
    fn settings(&self) -> &ClientSettings;

    fn high_watermarks(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, Error>;

    fn offset_ranges(&self, partitions: &[TopicPartition]) -> Result<Vec<OffsetRange>, Error>;

    fn read(
        &self,
        ranges: &[(TopicPartition, OffsetRange)],
        visit: impl FnMut(&TopicPartition, Record<'_>) -> Result<(), Error>,
    ) -> Result<(), Error>;
}

/// The positions topic, with access to both clusters.
#[derive(Clone)]
pub(crate) struct PositionsStore<L> {
    pub topic: PositionsTopic,
    pub source: L,
    pub target: L,
    /// How long a read waits for an open transaction, before it fails with a transient error.
    pub patience: Duration,
}

impl<L: LogReader> PositionsStore<L> {
    /// The last position of each source partition in these slots.
    ///
    /// It first waits for the transactions that are open now. A slot's previous owner may have got its transaction past
    /// the group's check just before it lost the slot, and that transaction can still commit.
    pub fn read(&self, slots: &[TopicPartition]) -> Result<BTreeMap<TopicPartition, Commit>, Error> {
        let failure =
            |reason| self.target.settings().error(format!("read the positions in {}", self.topic.name), reason);
        let mut positions = BTreeMap::new();
        if slots.is_empty() {
            return Ok(positions);
        }
        let written = self.target.high_watermarks(slots)?;
        let started = Instant::now();
        let ranges = loop {
            let ranges = self.target.offset_ranges(slots)?;
            if ranges.iter().zip(&written).all(|(range, written)| range.end >= *written) {
                break ranges;
            } else if started.elapsed() >= self.patience {
                return Err(failure("a transaction of another instance is still open".to_owned()));
            }
            std::thread::sleep(RETRY_PAUSE);
        };
        self.target.read(&Vec::from_iter(slots.iter().cloned().zip(ranges)), |_, record| {
            let stored = self.topic.read(&record).map_err(|why| failure(why).with_kind(ErrorKind::Permanent))?;
            let StoredPosition { source, commit } = stored;
            match commit {
                Some(commit) => positions.insert(source, commit),
                None => positions.remove(&source),
            };
            Ok(())
        })?;
        Ok(positions)
    }

    /// The job's position in each partition, from the group's `commits` on the source and what [`read`](Self::read)
    /// returned.
    ///
    /// A stored position wins, as the group may hold an older copy of it. The group's commit counts in three cases:
    /// nothing is stored, as the job had another `delivery` until now; the job made a later commit while it did not use
    /// this topic; or the source topic has been recreated since the position was stored.
    pub fn resolve(
        &self,
        partitions: &[TopicPartition],
        commits: Vec<Option<Commit>>,
        mut stored: BTreeMap<TopicPartition, Commit>,
    ) -> Result<Vec<Option<Commit>>, Error> {
        let mut outdated = BTreeSet::new();
        let mut doubtful = BTreeMap::new();
        for (partition, commit) in partitions.iter().zip(&commits) {
            let Some(position) = stored.get(partition) else { continue };
            match commit {
                Some(commit) if !self.was_made_without_topic(commit) => {}
                Some(commit) if commit.offset > position.offset => {
                    outdated.insert(partition.clone());
                }
                _ => {
                    doubtful.insert(partition.clone(), position);
                }
            }
        }
        outdated.extend(self.recreated(&doubtful)?);
        stored.retain(|partition, _| !outdated.contains(partition));
        Ok(partitions.iter().zip(commits).map(|(partition, commit)| stored.remove(partition).or(commit)).collect())
    }

    /// Whether the job made this commit under another `delivery` or another `positions.topic`.
    fn was_made_without_topic(&self, commit: &Commit) -> bool {
        let notes = Notes::of(Some(commit));
        notes.mark.is_some() && notes.positions_topic.as_deref() != Some(&self.topic.name)
    }

    /// The partitions whose topic has been recreated since these positions were stored. A group loses its commits both
    /// when a topic is deleted and when they expire, so only the source's records can tell which has happened.
    fn recreated(&self, positions: &BTreeMap<TopicPartition, &Commit>) -> Result<Vec<TopicPartition>, Error> {
        let mut recreated = Vec::new();
        let mut checksums = BTreeMap::new();
        if positions.is_empty() {
            return Ok(recreated);
        }
        let ranges = self.source.offset_ranges(&Vec::from_iter(positions.keys().cloned()))?;
        for ((partition, position), range) in positions.iter().zip(ranges) {
            if position.offset > range.end {
                recreated.push(partition.clone());
            } else if let Some(last) = Notes::of(Some(position)).last_record.filter(|last| range.contains(last.offset))
            {
                checksums.insert(partition.clone(), last);
            }
        }
        let ranges = checksums.iter().map(|(partition, last)| (partition.clone(), OffsetRange::of(last.offset)));
        self.source.read(&ranges.collect::<Vec<_>>(), |partition, record| {
            if checksums.get(partition) != Some(&RecordChecksum::of(&record)) {
                recreated.push(partition.clone());
            }
            Ok(())
        })?;
        Ok(recreated)
    }
}

/// The positions whose copies in the group on the source are missing or differ.
pub(crate) fn stale_copies(
    partitions: &[TopicPartition],
    positions: &[Option<Commit>],
    copies: &[Option<Commit>],
) -> Vec<(TopicPartition, Commit)> {
    let stale = partitions.iter().zip(positions).zip(copies).filter(|((_, position), copy)| position != copy);
    stale.filter_map(|((partition, position), _)| Some((partition.clone(), position.clone()?))).collect()
}

impl LogReader for Arc<Admin> {
    fn settings(&self) -> &ClientSettings {
        Admin::settings(self)
    }

    fn high_watermarks(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, Error> {
        Admin::high_watermarks(self, partitions)
    }

    fn offset_ranges(&self, partitions: &[TopicPartition]) -> Result<Vec<OffsetRange>, Error> {
        Admin::offset_ranges(self, partitions)
    }

    fn read(
        &self,
        ranges: &[(TopicPartition, OffsetRange)],
        mut visit: impl FnMut(&TopicPartition, Record<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if ranges.iter().all(|(_, range)| range.is_empty()) {
            return Ok(());
        }
        self.fetcher()?.fetch(ranges, |batch| {
            batch.records().try_for_each(|record| visit(batch.partition(), record))?;
            Ok(Next::Continue)
        })
    }
}
