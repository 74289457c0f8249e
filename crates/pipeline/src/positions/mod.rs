//! A job's *positions*: for each source partition, the offset of the next record to read.
//!
//! The positions are the committed offsets of the consumer group that has the job's name. Under exactly-once between
//! two clusters they are in a topic of the target, and the group on the source holds a copy.

mod claim;
mod evidence;
mod handover;
mod mark;
mod notes;
mod start;
mod store;
mod topic;

use std::sync::Arc;
use std::time::{Duration, Instant};

use reschema_kafka::{
    self as kafka, Admin, Commit, DEFAULT_MAX_BATCH_BYTES, ErrorKind, GroupMember, OffsetRange, OutputBatch,
    TopicPartition,
};

pub(crate) use self::claim::Claim;
pub(crate) use self::mark::JobMark;
pub(crate) use self::notes::{Notes, RecordChecksum};
pub(crate) use self::start::{START_KEY, begun_topics, chosen_starts};
pub use self::start::{Start, parse_time};
pub(crate) use self::store::{LogReader, PositionsStore, stale_copies};
pub(crate) use self::topic::{PositionsOwner, PositionsTopic};
use crate::connect::ConnectedJob;
use crate::writer::BlockingWriter;
use crate::{Error, Gap};

pub(crate) const POSITIONS_TOPIC_KEY: &str = "positions.topic";

/// How long a read of the positions is retried. An instance that died during a commit hides them until its transaction
/// expires.
const TRANSACTION_PATIENCE: Duration = Duration::from_secs(75);
/// How long one read of the positions topic waits for an open transaction. That of a live instance ends sooner.
const STORE_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Positions<'a> {
    connected: &'a ConnectedJob<'a>,
    /// `None` while the target has no positions topic of this job.
    store: Option<PositionsStore<Arc<Admin>>>,
}

/// The job's live workers.
pub(crate) struct LiveMembers {
    pub on_source: Vec<GroupMember>,
    /// The members of the group on the target. Their partitions are those of the positions topic.
    pub on_target: Vec<GroupMember>,
}

impl<'a> Positions<'a> {
    /// Looks for the positions topic whatever the job's `delivery`, as the job may have run exactly-once before.
    pub fn open(connected: &'a ConnectedJob<'a>) -> Result<Self, Error> {
        let mut this = Self { connected, store: None };
        if !connected.clusters.are_one() {
            let cluster = &connected.clusters.target;
            let name = connected.job.positions_topic()?;
            let listed =
                if connected.job.is_exactly_once { cluster.find_topics([&name])? } else { cluster.topics()? };
            if let Some(slots) = listed.get(&name) {
                this.connect_store(*slots)?;
            }
        }
        Ok(this)
    }

    pub fn store(&self) -> Option<&PositionsStore<Arc<Admin>>> {
        self.store.as_ref()
    }

    pub fn read(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<Commit>>, Error> {
        let may_wait = self.connected.job.is_exactly_once || self.store.is_some();
        self.read_within(partitions, if may_wait { TRANSACTION_PATIENCE } else { Duration::ZERO })
    }

    /// Retries transient errors for up to `patience`, as an open transaction hides the positions.
    pub fn read_within(&self, partitions: &[TopicPartition], patience: Duration) -> Result<Vec<Option<Commit>>, Error> {
        let started = Instant::now();
        let mut has_logged = false;
        loop {
            let error = match self.try_to_read(partitions) {
                Ok(positions) => return Ok(positions),
                Err(error) => error,
            };
            let is_over = started.elapsed() >= patience || self.connected.clusters.source.is_interrupted();
            if error.kind != ErrorKind::Transient || is_over {
                return Err(error.into());
            }
            if !has_logged {
                has_logged = true;
                tracing::warn!(
                    "could not read the job's committed offsets, which an open transaction may hide; will try again: \
                     {error}"
                );
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn members(&self) -> Result<LiveMembers, Error> {
        let on_target = self.store.as_ref().map(|store| store.target.members()).transpose()?;
        Ok(LiveMembers {
            on_source: self.connected.clusters.source.members()?,
            on_target: on_target.unwrap_or_default(),
        })
    }

    /// Overwrites the positions of a job that is stopped.
    pub fn write(&self, positions: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        self.commit_on_source(positions)?;
        let Some(PositionsStore { topic, .. }) = &self.store else { return Ok(()) };
        self.write_to_topic(topic.batches(positions.iter().map(|(partition, commit)| (partition, Some(commit)))))
    }

    /// The error for a command that needs the job to be stopped.
    pub fn still_running_error(&self) -> Error {
        let why = "has live members in its consumer group. Stop all its instances, and run this command again. An \
                   instance that was killed stays in the group for about ten seconds";
        Error::Running { name: self.connected.job.name().unwrap_or_default().to_owned(), why: why.to_owned() }
    }

    fn try_to_read(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<Commit>>, kafka::Error> {
        let commits = self.connected.clusters.source.committed(partitions)?;
        match &self.store {
            Some(store) => store.resolve(partitions, commits, store.read(&store.topic.slots())?),
            None => Ok(commits),
        }
    }

    fn connect_store(&mut self, slots: i32) -> Result<(), Error> {
        let ConnectedJob { job, clusters, .. } = self.connected;
        let owner =
            PositionsOwner { name: job.name()?.to_owned(), source: clusters.source.cluster_id().to_owned(), slots };
        self.store = Some(PositionsStore {
            topic: PositionsTopic { name: job.positions_topic()?.into(), owner },
            source: clusters.source.clone(),
            target: Admin::connect(&job.target.reading_committed(), &target_group(job.name()?))?.into(),
            patience: STORE_PATIENCE,
        });
        Ok(())
    }

    /// The broker refuses this while the group has members.
    fn commit_on_source(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        if commits.is_empty() {
            return Ok(());
        }
        let committed = self.connected.clusters.source.commit(commits);
        committed
            .map_err(|error| if error.kind == ErrorKind::Rebalance { self.still_running_error() } else { error.into() })
    }

    fn write_to_topic(&self, batches: Vec<OutputBatch>) -> Result<(), Error> {
        let mut writer = BlockingWriter::new(&self.connected.job.target, DEFAULT_MAX_BATCH_BYTES)?;
        writer.send(batches)?;
        Ok(writer.finish()?)
    }
}

/// The name of the group that the workers form on the target cluster, when that cluster keeps the positions.
pub(crate) fn target_group(job_name: &str) -> String {
    format!("{job_name}-positions")
}

/// The default name of the positions topic. Like Kafka's own topics it begins with `__`, so that no `topics.regex`
/// matches it.
pub(crate) fn default_topic(job_name: &str) -> String {
    let name = format!("__reschema-positions-{job_name}");
    if reschema_wire::internal::is_topic_name(&name) {
        return name;
    }
    // A group's name may be any text, but a topic's may not.
    format!("__reschema-positions-{:08x}", crc32fast::hash(job_name.as_bytes()))
}

/// The gap that the job meets if it continues at offset `next`, and the partition holds only `range`.
pub(crate) fn find_gap(source: &TopicPartition, next: i64, range: OffsetRange) -> Option<Gap> {
    let partition = source.partition;
    let OffsetRange { start, end } = range;
    let what = if next < start {
        format!("offsets {next} to {} of partition {partition} were deleted before the job read them", start - 1)
    } else if next > end {
        format!(
            "the job is at offset {next} of partition {partition}, which ends at {end}; the topic may have been \
             recreated"
        )
    } else {
        return None;
    };
    Some(Gap { topic: source.topic.to_string(), what })
}
