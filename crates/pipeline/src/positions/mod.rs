//! How far a job is in each source partition.
//!
//! The positions are the commits of the consumer group that has the job's name. Under exactly-once between two
//! clusters they are in a topic of the target, and the group on the source holds a copy.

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
    self as kafka, Admin, Commit, DEFAULT_MAX_BATCH_BYTES, ErrorKind, Member, OffsetRange, OutputBatch, TopicPartition,
};

pub(crate) use self::claim::Claim;
pub(crate) use self::mark::Mark;
pub(crate) use self::notes::{Notes, RecordChecksum};
pub(crate) use self::start::{START_KEY, chosen_starts};
pub use self::start::{Start, parse_time};
pub(crate) use self::store::{Logs, Store, stale_copies};
pub(crate) use self::topic::{Owner, PositionsTopic};
use crate::connect::ConnectedJob;
use crate::writer::Writer;
use crate::{Error, Gap};

pub(crate) const POSITIONS_TOPIC_KEY: &str = "positions.topic";

/// An instance that died while it committed hides the positions until its transaction expires.
const TRANSACTION_PATIENCE: Duration = Duration::from_secs(75);
/// The transaction of a live instance ends sooner than this.
const STORE_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Positions<'a> {
    connected: &'a ConnectedJob<'a>,
    /// `None` while the target has no positions topic of this job.
    store: Option<Store<Arc<Admin>>>,
}

/// The job's live workers.
pub(crate) struct Members {
    pub on_source: Vec<Member>,
    /// Their partitions are slots.
    pub on_target: Vec<Member>,
}

impl<'a> Positions<'a> {
    /// A job of any delivery looks for the topic, as it may have had another delivery before.
    pub fn open(connected: &'a ConnectedJob<'a>) -> Result<Self, Error> {
        let mut this = Self { connected, store: None };
        if !connected.clusters.are_one() {
            let (cluster, name) = (&connected.clusters.target, connected.job.positions_topic()?);
            let listed =
                if connected.job.is_exactly_once { cluster.find_topics([&name])? } else { cluster.topics()? };
            if let Some(slots) = listed.get(&name) {
                this.connect_store(*slots)?;
            }
        }
        Ok(this)
    }

    pub fn store(&self) -> Option<&Store<Arc<Admin>>> {
        self.store.as_ref()
    }

    pub fn read(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<Commit>>, Error> {
        let may_wait = self.connected.job.is_exactly_once || self.store.is_some();
        self.read_within(partitions, if may_wait { TRANSACTION_PATIENCE } else { Duration::ZERO })
    }

    /// Tries again for so long, as an open transaction hides the positions.
    pub fn read_within(&self, partitions: &[TopicPartition], patience: Duration) -> Result<Vec<Option<Commit>>, Error> {
        let (started, mut has_said_so) = (Instant::now(), false);
        loop {
            let error = match self.try_to_read(partitions) {
                Ok(positions) => return Ok(positions),
                Err(error) => error,
            };
            let is_over = started.elapsed() >= patience || self.connected.clusters.source.is_interrupted();
            if error.kind != ErrorKind::Transient || is_over {
                return Err(error.into());
            }
            if !std::mem::replace(&mut has_said_so, true) {
                tracing::warn!("will try again, as a transaction may be open: {error}");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn members(&self) -> Result<Members, Error> {
        let on_target = self.store.as_ref().map(|store| store.target.members()).transpose()?;
        Ok(Members { on_source: self.connected.clusters.source.members()?, on_target: on_target.unwrap_or_default() })
    }

    /// Moves a job that is stopped.
    pub fn write(&self, positions: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        self.commit_on_source(positions)?;
        let Some(Store { topic, .. }) = &self.store else { return Ok(()) };
        self.write_to_topic(topic.batches(positions.iter().map(|(partition, commit)| (partition, Some(commit)))))
    }

    /// The error for what cannot be done while the job runs.
    pub fn is_running(&self) -> Error {
        let why = "has live members. Stop them, and run this again. One that was killed stays listed for ten seconds";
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
        let owner = Owner { name: job.name()?.to_owned(), source: clusters.source.cluster_id().to_owned(), slots };
        self.store = Some(Store {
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
        committed.map_err(|error| if error.kind == ErrorKind::Rebalance { self.is_running() } else { error.into() })
    }

    fn write_to_topic(&self, batches: Vec<OutputBatch>) -> Result<(), Error> {
        let mut writer = Writer::new(&self.connected.job.target, DEFAULT_MAX_BATCH_BYTES)?;
        writer.send(batches)?;
        Ok(writer.finish()?)
    }
}

/// The group that the workers form on the target, where that keeps the positions.
pub(crate) fn target_group(job_name: &str) -> String {
    format!("{job_name}-positions")
}

/// Like Kafka's own topics, it begins with `__`, so that no `topics.regex` matches it.
pub(crate) fn default_topic(job_name: &str) -> String {
    let name = format!("__reschema-positions-{job_name}");
    if reschema_wire::internal::is_topic_name(&name) {
        return name;
    }
    // Any text can name a group.
    format!("__reschema-positions-{:08x}", crc32fast::hash(job_name.as_bytes()))
}

/// What is lost if the job is to go on at `next`, and the partition holds only `range`.
pub(crate) fn find_gap(source: &TopicPartition, next: i64, range: OffsetRange) -> Option<Gap> {
    let (partition, OffsetRange { start, end }) = (source.partition, range);
    let what = if next < start {
        format!("offsets {next} to {} of partition {partition} were deleted before the job read them", start - 1)
    } else if next > end {
        format!(
            "the job is at offset {next} of partition {partition}, which ends at {end}, as when a topic is recreated"
        )
    } else {
        return None;
    };
    Some(Gap { topic: source.topic.to_string(), what })
}
