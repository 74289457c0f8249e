//! The native reader. The brokers' threads fetch ahead and check CRCs. The caller's thread decompresses the records,
//! one poll's worth at a time.

mod cursors;
mod fetcher;
mod requests;

use std::time::{Duration, Instant};

use self::cursors::{FetchCursors, FetchResult, QueuedResult};
pub(crate) use self::fetcher::Fetcher;
use self::requests::unreadable;
use super::NativeOptions;
use super::cluster::{Cluster, wait_on};
use crate::batch::RecordReader;
use crate::{ClientSettings, Error, OffsetRange, PollLimit, RecordBatch, TopicPartition};

/// Reads the partitions that it is told to, outside any group.
pub(crate) struct PartitionReader {
    cluster: Cluster<FetchCursors>,
    /// The reply that is being read.
    current: Option<(TopicPartition, RecordReader)>,
}

pub(crate) enum ReaderEvent {
    /// Every record of the partition before `position` has now been returned.
    Progress { partition: TopicPartition, position: i64, records: Option<RecordBatch<'static>> },
    /// The partition was recreated or truncated. No more of its records are returned.
    Gap { partition: TopicPartition, what: String },
}

impl PartitionReader {
    pub fn new(settings: &ClientSettings, options: NativeOptions) -> Result<Self, Error> {
        Ok(Self { cluster: Cluster::start(settings, options, FetchCursors::default())?, current: None })
    }

    /// Makes the reader log a lasting outage as a warning.
    pub fn with_warnings(self) -> Self {
        self.cluster.lock().outages.warns = true;
        self
    }

    /// Starts to read these ranges, regardless of what was polled from their partitions before.
    pub fn seek<'p>(&mut self, ranges: impl IntoIterator<Item = (&'p TopicPartition, OffsetRange)>) {
        self.change(ranges, FetchCursors::seek);
    }

    pub fn pause(&mut self, partition: &TopicPartition) {
        self.change([(partition, ())], |cursors, partition, ()| cursors.pause(partition));
    }

    pub fn remove<'p>(&mut self, partitions: impl IntoIterator<Item = &'p TopicPartition>) {
        let partitions = partitions.into_iter().map(|partition| (partition, ()));
        self.change(partitions, |cursors, partition, ()| cursors.remove(partition));
    }

    /// Waits up to `timeout` for a reply. After an error about a partition, no more of its records are returned.
    pub fn poll(&mut self, timeout: Duration, limit: PollLimit) -> Result<Option<ReaderEvent>, Error> {
        let (partition, mut reader) = match self.current.take() {
            Some(current) => current,
            None => {
                let Some(QueuedResult { partition, result, .. }) = self.next_reply(timeout)? else { return Ok(None) };
                match result {
                    FetchResult::Batches(batches) => {
                        (partition, RecordReader::new(batches, self.cluster.options.net.max_reply_bytes))
                    }
                    FetchResult::Gap(what) => return Ok(Some(ReaderEvent::Gap { partition, what })),
                    FetchResult::Failed(error) => return Err(error),
                }
            }
        };
        let records = reader.read(&partition, limit).map_err(|error| {
            self.pause(&partition);
            unreadable(&self.cluster, &partition, &error)
        })?;
        let position = reader.position();
        if !reader.is_finished() {
            self.current = Some((partition.clone(), reader));
        }
        Ok(Some(ReaderEvent::Progress { partition, position, records }))
    }

    fn next_reply(&self, timeout: Duration) -> Result<Option<QueuedResult>, Error> {
        let cluster = &self.cluster;
        let deadline = Instant::now() + timeout;
        let mut state = cluster.lock();
        loop {
            let was_full = !state.workload.has_room(&cluster.options);
            if let Some(queued) = state.workload.pop() {
                if was_full && state.workload.has_room(&cluster.options) {
                    cluster.wake_brokers.notify_all();
                }
                return Ok(Some(queued));
            }
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(None);
            }
            state = wait_on(&cluster.wake_owner, state, left);
        }
    }

    /// Changes the cursors of several partitions at once, so that the next request has them all.
    fn change<'p, T>(
        &mut self,
        changes: impl IntoIterator<Item = (&'p TopicPartition, T)>,
        apply: impl Fn(&mut FetchCursors, &TopicPartition, T),
    ) {
        let mut state = self.cluster.lock();
        for (partition, change) in changes {
            self.current.take_if(|(current, _)| current == partition);
            apply(&mut state.workload, partition, change);
        }
        self.cluster.wake_metadata.notify_one();
        self.cluster.wake_brokers.notify_all();
    }
}
