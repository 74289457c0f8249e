//! The clients that the rest of the program uses. Each moves its records natively or through librdkafka, as its
//! [settings](ClientSettings::set_client) say.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::native::{NativeOptions, PartitionReader, ReaderEvent};
use crate::{
    ClientSettings, Commit, DeliveryId, Error, Fetch, Group, GroupEvent, Next, OffsetRange, OutputBatch, PollLimit,
    Produce, RecordBatch, TopicPartition, librdkafka, native,
};

/// The implementation of [`Fetch`].
pub struct Fetcher(AnyFetcher);

enum AnyFetcher {
    Native(native::Fetcher),
    Librdkafka(librdkafka::Fetcher),
}

/// The implementation of [`Group`]. librdkafka always holds the group membership. With the native client, librdkafka
/// assigns itself no partitions, and the native reader fetches them.
pub struct GroupConsumer {
    member: librdkafka::GroupConsumer,
    native: Option<RefCell<NativeReader>>,
}

struct NativeReader {
    reader: PartitionReader,
    /// The position of each partition that is assigned and not paused.
    positions: BTreeMap<TopicPartition, i64>,
}

/// The implementation of [`Produce`].
pub struct Producer(AnyProducer);

enum AnyProducer {
    Native(native::Producer),
    Librdkafka(Box<librdkafka::Producer>),
}

impl Fetcher {
    /// librdkafka requires a group id, but the fetcher never joins that group.
    pub fn new(settings: &ClientSettings, group: &str) -> Result<Self, Error> {
        Ok(Self(if settings.is_native() {
            AnyFetcher::Native(native::Fetcher::new(settings)?)
        } else {
            AnyFetcher::Librdkafka(librdkafka::Fetcher::new(settings, group)?)
        }))
    }

    /// Makes a read fail when no record has arrived for this long.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        match &mut self.0 {
            AnyFetcher::Native(fetcher) => fetcher.patience = patience,
            AnyFetcher::Librdkafka(fetcher) => fetcher.patience = patience,
        }
        self
    }
}

impl Fetch for Fetcher {
    fn fetch<E: From<Error>>(
        &mut self,
        ranges: &[(TopicPartition, OffsetRange)],
        visit: impl FnMut(&RecordBatch<'_>) -> Result<Next, E>,
    ) -> Result<(), E> {
        match &mut self.0 {
            AnyFetcher::Native(fetcher) => fetcher.fetch(ranges, visit),
            AnyFetcher::Librdkafka(fetcher) => fetcher.fetch(ranges, visit),
        }
    }
}

impl GroupConsumer {
    /// The consumer joins the group when it subscribes. `member` is its index among the consumers of this process.
    pub fn new(settings: &ClientSettings, group: &str, member: usize) -> Result<Self, Error> {
        let mut native = None;
        if settings.is_native() {
            let reader = PartitionReader::new(settings, NativeOptions::read(settings))?.with_warnings();
            native = Some(RefCell::new(NativeReader { reader, positions: BTreeMap::new() }));
        }
        let member = librdkafka::GroupConsumer::new(settings, group, member)?;
        Ok(Self { member, native })
    }

    pub fn with_poll_limit(mut self, limit: PollLimit) -> Self {
        self.member.poll_limit = limit;
        self
    }
}

impl Group for GroupConsumer {
    fn subscribe(&self, topics: &BTreeMap<String, i32>) -> Result<(), Error> {
        self.member.subscribe(topics)
    }

    fn poll(&self, timeout: Duration) -> Result<Option<GroupEvent<'_>>, Error> {
        let Some(native) = self.native.as_ref().filter(|native| !native.borrow().positions.is_empty()) else {
            return self.member.poll(timeout);
        };
        match self.member.poll(Duration::ZERO)? {
            Some(event) => Ok(Some(event)),
            None => native.borrow_mut().poll(timeout, self.member.poll_limit),
        }
    }

    fn assign(&self, starts: &[(TopicPartition, i64)]) -> Result<(), Error> {
        let Some(native) = &self.native else { return self.member.assign(starts) };
        native.borrow_mut().seek(starts);
        self.member.assign(&[])
    }

    fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let Some(native) = &self.native else { return self.member.unassign(partitions) };
        native.borrow_mut().remove(partitions);
        self.member.unassign(&[])
    }

    fn pause(&self, partition: &TopicPartition) -> Result<(), Error> {
        let Some(native) = &self.native else { return self.member.pause(partition) };
        native.borrow_mut().pause(partition);
        Ok(())
    }

    fn resume(&self, partition: &TopicPartition, offset: i64) -> Result<(), Error> {
        let Some(native) = &self.native else { return self.member.resume(partition, offset) };
        native.borrow_mut().seek(&[(partition.clone(), offset)]);
        Ok(())
    }

    fn positions(&self) -> Vec<(TopicPartition, i64)> {
        match &self.native {
            Some(native) => native.borrow().positions.clone().into_iter().collect(),
            None => self.member.positions(),
        }
    }

    fn committed(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<Option<Commit>>, Error> {
        self.member.committed(partitions, timeout)
    }

    fn offset_ranges(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<OffsetRange>, Error> {
        self.member.offset_ranges(partitions, timeout)
    }

    fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        self.member.commit(commits)
    }
}

impl NativeReader {
    fn poll(&mut self, timeout: Duration, limit: PollLimit) -> Result<Option<GroupEvent<'static>>, Error> {
        Ok(match self.reader.poll(timeout, limit)? {
            Some(ReaderEvent::Progress { partition, position, records }) => {
                self.positions.insert(partition, position);
                records.map(|batch| GroupEvent::Fetched(vec![batch]))
            }
            Some(ReaderEvent::Gap { partition, what }) => Some(GroupEvent::Gap { partition, what }),
            None => None,
        })
    }

    fn seek(&mut self, starts: &[(TopicPartition, i64)]) {
        self.positions.extend(starts.iter().cloned());
        self.reader
            .seek(starts.iter().map(|(partition, start)| (partition, OffsetRange { start: *start, end: i64::MAX })));
    }

    fn pause(&mut self, partition: &TopicPartition) {
        self.positions.remove(partition);
        self.reader.pause(partition);
    }

    fn remove(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.positions.remove(partition);
        }
        self.reader.remove(partitions);
    }
}

impl Producer {
    /// A broker limits the size of a batch, not of a record, so batches stay under `max_batch_bytes`.
    ///
    /// With a transactional id, this completes or aborts whatever an earlier producer with that id left open, and
    /// begins a transaction. Transactions always use librdkafka: they need the group member's id and generation, which
    /// the `rdkafka` crate does not expose.
    pub fn new(settings: &ClientSettings, max_batch_bytes: i64, transactional_id: Option<&str>) -> Result<Self, Error> {
        Ok(Self(if settings.is_native() && transactional_id.is_none() {
            AnyProducer::Native(native::Producer::new(settings, max_batch_bytes)?)
        } else {
            AnyProducer::Librdkafka(librdkafka::Producer::new(settings, max_batch_bytes, transactional_id)?.into())
        }))
    }
}

impl Produce for Producer {
    type Group = GroupConsumer;

    fn send(&mut self, id: DeliveryId, batches: Vec<OutputBatch>) {
        match &mut self.0 {
            AnyProducer::Native(producer) => producer.send(id, batches),
            AnyProducer::Librdkafka(producer) => producer.send(id, batches),
        }
    }

    fn is_full(&self) -> bool {
        match &self.0 {
            AnyProducer::Native(producer) => producer.is_full(),
            AnyProducer::Librdkafka(producer) => producer.is_full(),
        }
    }

    fn poll(&mut self, timeout: Duration) -> Result<Vec<DeliveryId>, Error> {
        match &mut self.0 {
            AnyProducer::Native(producer) => producer.poll(timeout),
            AnyProducer::Librdkafka(producer) => producer.poll(timeout),
        }
    }

    fn commit_transaction(
        &mut self,
        commits: &[(TopicPartition, Commit)],
        member: &GroupConsumer,
    ) -> Result<(), Error> {
        match &mut self.0 {
            AnyProducer::Native(_) => Ok(()),
            AnyProducer::Librdkafka(producer) => producer.commit_transaction(commits, &member.member),
        }
    }

    fn abort_transaction(&mut self) {
        if let AnyProducer::Librdkafka(producer) = &mut self.0 {
            producer.abort_transaction();
        }
    }
}
