//! Reads ranges of many partitions with one consumer.
//!
//! A range may end in offsets that hold no record. The consumer's position advances past transaction markers and
//! aborted records, but not past records that compaction has removed. Only an end-of-partition event reveals those, and
//! the event gives a partition number without a topic. So ranges that stall are read again in *rounds*, in which no two
//! partitions have the same number.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::client::{ErrorLog, TIMEOUT, create_consumer};
use super::consumer::{self, PartitionMessages, is_transient, partition_list};
use crate::interfaces::{DELETED_BY_RETENTION, FETCH_PATIENCE, no_record_within};
use crate::{ClientSettings, Error, ErrorKind, Fetch, Next, OffsetRange, PollLimit, RecordBatch, TopicPartition};

const POLL_TIMEOUT: Duration = Duration::from_millis(20);
/// When no record has arrived for this long, ranges whose partitions may have ended are read in rounds.
const STALL: Duration = Duration::from_millis(500);

/// The offsets that are still to be read in each partition.
type Ranges = BTreeMap<TopicPartition, OffsetRange>;

pub struct Fetcher {
    consumer: BaseConsumer<ErrorLog>,
    settings: ClientSettings,
    /// A read fails when no record has arrived for this long.
    pub patience: Duration,
}

/// The partitions that are assigned together.
struct FetchRound {
    open: Ranges,
    /// For each partition number, how many of the round's partitions have it, and how many ends were reported.
    numbers: BTreeMap<i32, EndOfPartitionCounts>,
    /// The partitions that have returned a record. Before that, a position may be left over from an earlier read.
    started: BTreeSet<TopicPartition>,
}

#[derive(Default)]
struct EndOfPartitionCounts {
    possible: usize,
    reported: usize,
}

impl Fetcher {
    /// librdkafka requires a group id, but the fetcher never joins that group.
    pub fn new(settings: &ClientSettings, group: &str) -> Result<Self, Error> {
        let mut properties = settings.consumer(group, 0);
        properties.insert("enable.partition.eof".to_owned(), "true".to_owned());
        properties.insert("fetch.wait.max.ms".to_owned(), "10".to_owned());
        let consumer = create_consumer(settings, properties, ErrorLog::default())?;
        Ok(Self { consumer, settings: settings.clone(), patience: FETCH_PATIENCE })
    }

    /// Reads until every range of the round is done, or until those that are left have stalled.
    fn read<E: From<Error>>(
        &self,
        round: &mut FetchRound,
        stalled: &mut Ranges,
        visit: &mut impl FnMut(&RecordBatch<'_>) -> Result<Next, E>,
    ) -> Result<(), E> {
        let mut last_record = Instant::now();
        while !round.open.is_empty() {
            let polled = consumer::poll(&self.consumer, POLL_TIMEOUT, PollLimit::DEFAULT);
            let is_idle = polled.batches.is_empty() && polled.error.is_none();
            for batch in polled.batches {
                let Some(batch) = self.within_range(batch, &mut round.open) else { continue };
                round.started.insert(batch.partition().clone());
                match visit(&batch)? {
                    Next::Continue => {}
                    Next::SkipPartition => drop(round.open.remove(batch.partition())),
                    Next::SkipTopic => {
                        round.open.retain(|partition, _| partition.topic != batch.partition().topic);
                        stalled.retain(|partition, _| partition.topic != batch.partition().topic);
                    }
                }
                last_record = Instant::now();
            }
            match polled.error {
                Some(KafkaError::PartitionEOF(number)) => round.note_end(number),
                Some(error) => self.check(&error, &round.open)?,
                None => {}
            }
            if is_idle {
                round.finish_passed_ranges(consumer::positions(&self.consumer));
                if last_record.elapsed() > STALL && round.may_have_ended() {
                    break;
                }
            }
            if let Some(partition) = round.open.keys().next()
                && last_record.elapsed() > self.patience
            {
                let reason = self.consumer.context().last_reason().unwrap_or_else(|| no_record_within(self.patience));
                return Err(self.settings.error(format!("read {partition}"), reason).into());
            }
        }
        Ok(())
    }

    /// Cuts a batch to its partition's range, and moves the range past it.
    fn within_range<'a>(&self, batch: PartitionMessages<'a>, open: &mut Ranges) -> Option<RecordBatch<'a>> {
        let PartitionMessages { partition, mut messages } = batch;
        let Some(range) = open.get_mut(&partition) else {
            // The partition's range is finished. If the pause fails, the only harm is that more is fetched.
            self.consumer.pause(&partition_list([&partition])).ok();
            return None;
        };
        let next = messages.last()?.offset() + 1;
        messages.retain(|message| range.contains(message.offset()));
        range.start = range.start.max(next);
        if range.is_empty() {
            open.remove(&partition);
        }
        (!messages.is_empty()).then(|| RecordBatch::of_messages(partition, messages))
    }

    fn check(&self, error: &KafkaError, open: &Ranges) -> Result<(), Error> {
        let action = match open.keys().collect::<Vec<_>>()[..] {
            [only] => format!("read {only}"),
            _ => "read the topics".to_owned(),
        };
        match error.rdkafka_error_code() {
            _ if is_transient(error) => Ok(()),
            // librdkafka looks up the group's coordinator, although the fetcher never uses it.
            Some(Code::GroupAuthorizationFailed) => Ok(()),
            Some(Code::TopicAuthorizationFailed) => {
                Err(read_denied(&self.settings, &action, &open.keys().cloned().collect::<Vec<_>>()))
            }
            Some(Code::AutoOffsetReset) => {
                Err(self.settings.error(action, DELETED_BY_RETENTION).with_kind(ErrorKind::OffsetOutOfRange))
            }
            _ => Err(self.settings.error(action, error).with_kind(ErrorKind::Permanent)),
        }
    }

    fn assign(&self, ranges: &Ranges) -> Result<(), Error> {
        let starts = ranges.iter().map(|(partition, range)| (partition, range.start));
        consumer::assign(&self.consumer, starts).map_err(|error| self.settings.error("read the topics", error))
    }

    /// Unassigns all partitions. This also discards what was fetched, so that the next round sees no stale event.
    fn unassign(&self) -> Result<(), Error> {
        let unassigned = self.consumer.assignment().and_then(|list| self.consumer.incremental_unassign(&list));
        unassigned.map_err(|error| self.settings.error("read the topics", error))
    }

    /// Whether the broker refuses to let the user read this partition.
    fn is_denied(&self, partition: &TopicPartition) -> bool {
        let range = Ranges::from([(partition.clone(), OffsetRange::default())]);
        if self.unassign().and_then(|()| self.assign(&range)).is_err() {
            return false;
        }
        let deadline = Instant::now() + TIMEOUT;
        while Instant::now() < deadline {
            match self.consumer.poll(POLL_TIMEOUT) {
                Some(Err(KafkaError::MessageConsumption(Code::TopicAuthorizationFailed))) => return true,
                Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) | None => {}
                Some(_) => break,
            }
        }
        false
    }
}

impl Fetch for Fetcher {
    fn fetch<E: From<Error>>(
        &mut self,
        ranges: &[(TopicPartition, OffsetRange)],
        mut visit: impl FnMut(&RecordBatch<'_>) -> Result<Next, E>,
    ) -> Result<(), E> {
        let mut round = FetchRound::of_all(ranges.iter().filter(|(_, range)| !range.is_empty()).cloned().collect());
        let mut stalled = Ranges::new();
        while !round.open.is_empty() {
            self.assign(&round.open)?;
            let read = self.read(&mut round, &mut stalled, &mut visit);
            self.unassign()?;
            read?;
            stalled.append(&mut round.open);
            round = FetchRound::of_distinct_numbers(&mut stalled);
        }
        Ok(())
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        consumer::close(&self.consumer);
    }
}

impl FetchRound {
    fn of_all(open: Ranges) -> Self {
        let mut numbers = BTreeMap::<i32, EndOfPartitionCounts>::new();
        for partition in open.keys() {
            numbers.entry(partition.partition).or_default().possible += 1;
        }
        Self { open, numbers, started: BTreeSet::new() }
    }

    /// Removes one range for each partition number from `ranges`, and makes a round of them.
    fn of_distinct_numbers(ranges: &mut Ranges) -> Self {
        let by_number: BTreeMap<_, _> = ranges.keys().map(|key| (key.partition, key.clone())).collect();
        let mut open = Ranges::new();
        for partition in by_number.values() {
            open.extend(ranges.remove_entry(partition));
        }
        Self::of_all(open)
    }

    fn note_end(&mut self, number: i32) {
        let ends = self.numbers.entry(number).or_default();
        ends.reported += 1;
        if ends.possible == 1 {
            self.open.retain(|partition, _| partition.partition != number);
        }
    }

    /// Whether a partition that is still open may be one whose end was reported.
    fn may_have_ended(&self) -> bool {
        self.open.keys().any(|partition| self.numbers[&partition.partition].reported > 0)
    }

    /// Finishes the ranges whose remaining offsets held only transaction markers or aborted records.
    fn finish_passed_ranges(&mut self, positions: Vec<(TopicPartition, i64)>) {
        for (partition, position) in positions {
            if self.started.contains(&partition) && self.open.get(&partition).is_some_and(|range| position >= range.end)
            {
                self.open.remove(&partition);
            }
        }
    }
}

/// The error for a read that was not authorised. librdkafka does not name the topic, so each topic is tried separately.
pub(super) fn read_denied(settings: &ClientSettings, action: &str, partitions: &[TopicPartition]) -> Error {
    let by_topic: BTreeMap<_, _> = partitions.iter().map(|partition| (&partition.topic, partition)).collect();
    let mut denied = by_topic.values().next().copied();
    if by_topic.len() > 1 {
        let probe = Fetcher::new(settings, "reschema");
        denied = probe.ok().and_then(|probe| by_topic.values().copied().find(|partition| probe.is_denied(partition)));
    }
    let resource = denied.map_or("each topic".to_owned(), |partition| format!("topic {}", partition.topic));
    settings.denied(action, "Read", &resource)
}
