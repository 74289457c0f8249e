//! Reading. The brokers' threads fetch ahead and check CRCs. The caller's thread decompresses, a poll at a time.

mod cursors;
mod fetcher;
mod requests;

use std::time::{Duration, Instant};

use self::cursors::{Content, Cursors, Queued};
pub(crate) use self::fetcher::Fetcher;
use self::requests::unreadable;
use super::Options;
use super::cluster::{Cluster, wait_on};
use crate::batch::RecordReader;
use crate::{ClientSettings, Error, OffsetRange, PollLimit, RecordBatch, TopicPartition};

/// Reads the partitions that it is told to, outside any group.
pub(crate) struct Reader {
    cluster: Cluster<Cursors>,
    /// The reply that is being read.
    current: Option<(TopicPartition, RecordReader)>,
}

pub(crate) enum Polled {
    /// Every record of the partition before `position` has now been given.
    Progress { partition: TopicPartition, position: i64, records: Option<RecordBatch<'static>> },
    /// The partition is no longer the log that was being read, and nothing more comes of it.
    Gap { partition: TopicPartition, what: String },
}

impl Reader {
    pub fn new(settings: &ClientSettings, options: Options) -> Result<Self, Error> {
        Ok(Self { cluster: Cluster::start(settings, options, Cursors::default())?, current: None })
    }

    /// An outage that lasts is then logged as a warning.
    pub fn with_warnings(self) -> Self {
        self.cluster.lock().trouble.warns = true;
        self
    }

    /// Reads these ranges, whatever has been polled of their partitions before.
    pub fn seek<'p>(&mut self, ranges: impl IntoIterator<Item = (&'p TopicPartition, OffsetRange)>) {
        self.change(ranges, Cursors::seek);
    }

    pub fn pause(&mut self, partition: &TopicPartition) {
        self.change([(partition, ())], |cursors, partition, ()| cursors.pause(partition));
    }

    pub fn remove<'p>(&mut self, partitions: impl IntoIterator<Item = &'p TopicPartition>) {
        let partitions = partitions.into_iter().map(|partition| (partition, ()));
        self.change(partitions, |cursors, partition, ()| cursors.remove(partition));
    }

    /// Waits up to `timeout` for a reply. After an error about a partition, nothing more comes of it.
    pub fn poll(&mut self, timeout: Duration, limit: PollLimit) -> Result<Option<Polled>, Error> {
        let (partition, mut reader) = match self.current.take() {
            Some(current) => current,
            None => {
                let Some(Queued { partition, content, .. }) = self.next_reply(timeout)? else { return Ok(None) };
                match content {
                    Content::Batches(batches) => {
                        (partition, RecordReader::new(batches, self.cluster.options.net.max_reply_bytes))
                    }
                    Content::Gap(what) => return Ok(Some(Polled::Gap { partition, what })),
                    Content::Failed(error) => return Err(error),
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
        Ok(Some(Polled::Progress { partition, position, records }))
    }

    fn next_reply(&self, timeout: Duration) -> Result<Option<Queued>, Error> {
        let (cluster, deadline) = (&self.cluster, Instant::now() + timeout);
        let mut state = cluster.lock();
        loop {
            let was_full = !state.traffic.has_room(&cluster.options);
            if let Some(queued) = state.traffic.pop() {
                if was_full && state.traffic.has_room(&cluster.options) {
                    cluster.work.notify_all();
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
            state = wait_on(&cluster.news, state, left);
        }
    }

    /// Changes the cursors of several partitions at once, so that the next request has them all.
    fn change<'p, T>(
        &mut self,
        changes: impl IntoIterator<Item = (&'p TopicPartition, T)>,
        apply: impl Fn(&mut Cursors, &TopicPartition, T),
    ) {
        let mut state = self.cluster.lock();
        for (partition, change) in changes {
            self.current.take_if(|(current, _)| current == partition);
            apply(&mut state.traffic, partition, change);
        }
        self.cluster.doubts.notify_one();
        self.cluster.work.notify_all();
    }
}
