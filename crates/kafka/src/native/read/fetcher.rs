//! Reads ranges of many partitions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{PartitionReader, ReaderEvent};
use crate::interfaces::{FETCH_PATIENCE, no_record_within};
use crate::native::NativeOptions;
use crate::{ClientSettings, Error, ErrorKind, Fetch, Next, OffsetRange, PollLimit, RecordBatch, TopicPartition};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Fetcher {
    reader: PartitionReader,
    /// A read fails when it has made no progress for this long.
    pub patience: Duration,
}

impl Fetcher {
    pub fn new(settings: &ClientSettings) -> Result<Self, Error> {
        let mut options = NativeOptions::read(settings);
        // The requested records exist already, so the broker need not wait for new ones.
        options.fetch.max_wait_ms = 10;
        Ok(Self { reader: PartitionReader::new(settings, options)?, patience: FETCH_PATIENCE })
    }

    /// Visits records until every range is done. `ends` has the end offset of each partition that is still to be read.
    fn read<E: From<Error>>(
        &mut self,
        mut ends: BTreeMap<&TopicPartition, i64>,
        mut visit: impl FnMut(&RecordBatch<'_>) -> Result<Next, E>,
    ) -> Result<(), E> {
        let mut last_progress = Instant::now();
        while let Some(first) = ends.keys().next() {
            let (partition, position, records) = match self.reader.poll(POLL_TIMEOUT, PollLimit::DEFAULT)? {
                Some(ReaderEvent::Progress { partition, position, records }) => (partition, position, records),
                Some(ReaderEvent::Gap { partition, what }) => {
                    let error = self.error(&partition, &format!("{what}; run the command again"));
                    return Err(error.with_kind(ErrorKind::OffsetOutOfRange).into());
                }
                None => {
                    self.check_patience(first, last_progress)?;
                    continue;
                }
            };
            let next = records.as_ref().map_or(Ok(Next::Continue), &mut visit)?;
            if next == Next::SkipTopic {
                self.reader.remove(ends.keys().copied().filter(|other| other.topic == partition.topic));
                ends.retain(|other, _| other.topic != partition.topic);
            } else if next == Next::SkipPartition {
                self.reader.remove([&partition]);
                ends.remove(&partition);
            } else if ends.get(&partition).is_some_and(|end| position >= *end) {
                ends.remove(&partition);
            }
            last_progress = Instant::now();
        }
        Ok(())
    }

    /// Fails if there has been no progress for too long. Time in which a quota throttles the client does not count.
    fn check_patience(&self, partition: &TopicPartition, last_progress: Instant) -> Result<(), Error> {
        let state = self.reader.cluster.lock();
        if Instant::now() < last_progress.max(state.throttled_until) + self.patience {
            return Ok(());
        }
        let reason = state.outages.last_reason().map_or_else(|| no_record_within(self.patience), str::to_owned);
        Err(self.error(partition, &reason))
    }

    fn error(&self, partition: &TopicPartition, reason: &str) -> Error {
        self.reader.cluster.settings.error(format!("read {partition}"), reason)
    }
}

impl Fetch for Fetcher {
    fn fetch<E: From<Error>>(
        &mut self,
        ranges: &[(TopicPartition, OffsetRange)],
        visit: impl FnMut(&RecordBatch<'_>) -> Result<Next, E>,
    ) -> Result<(), E> {
        let ranges = ranges.iter().filter(|(_, range)| !range.is_empty());
        self.reader.seek(ranges.clone().map(|(partition, range)| (partition, *range)));
        let read = self.read(ranges.clone().map(|(partition, range)| (partition, range.end)).collect(), visit);
        self.reader.remove(ranges.map(|(partition, _)| partition));
        read
    }
}
