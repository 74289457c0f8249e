//! How far each partition has come, and how much of that may be committed.
//!
//! Each range of a source that was sent stays *in flight* until its delivery is acknowledged. Acknowledgements come in
//! any order, and only the offsets before a partition's first range in flight are committed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use reschema_kafka::{Commit, DeliveryId, TopicPartition};

use crate::positions::Notes;
use crate::run::tally::Tally;

#[derive(Default)]
pub(super) struct Ledger {
    pub partitions: BTreeMap<TopicPartition, PartitionPosition>,
    /// The deliveries that are not acknowledged, each with its source.
    deliveries: BTreeMap<DeliveryId, TopicPartition>,
    /// By topic, the records that are acknowledged and have not been reported.
    unreported: BTreeMap<Arc<str>, Tally>,
}

pub(super) struct PartitionPosition {
    /// Every record before this offset has been handled, but not necessarily acknowledged.
    pub next: i64,
    /// Under `until_end`, the offset to stop at.
    pub end: i64,
    pub committed: Option<i64>,
    pub flow: Flow,
    /// Whether the record at `next` is why its topic is shown as paused.
    pub is_refused: bool,
    pub notes: Notes,
    /// Whether the notes need a commit even if the offset has not moved.
    has_uncommitted_notes: bool,
    in_flight: VecDeque<InFlight>,
}

struct InFlight {
    /// The first source offset of the range.
    start: i64,
    tally: Tally,
    /// `None` for records that sent nothing, and only wait to be counted in their turn.
    delivery: Option<DeliveryId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Reading,
    /// Newly assigned or resumed. The consumer's own position may be stale until a batch comes.
    Starting,
    PausedUntil(Duration),
    PausedUntilPrepared,
    PausedPermanently,
}

impl PartitionPosition {
    pub fn new(start: &Commit, end: i64, commit: Option<&Commit>) -> Self {
        Self {
            next: start.offset,
            end,
            committed: commit.map(|commit| commit.offset),
            flow: Flow::Starting,
            is_refused: false,
            notes: Notes::of(Some(start)),
            has_uncommitted_notes: commit != Some(start),
            in_flight: VecDeque::new(),
        }
    }

    pub fn is_paused(&self) -> bool {
        !matches!(self.flow, Flow::Reading | Flow::Starting)
    }

    /// Leaves the reason why the partition cannot get past `next` in its commit, for `status`.
    pub fn note_pause(&mut self, reason: &str) {
        let earlier = self.notes.paused.take();
        self.notes.note_pause(self.next, reason);
        self.has_uncommitted_notes |= self.notes.paused != earlier;
    }

    /// Notes that `commit` has succeeded. Returns whether it has replaced an earlier commit with another offset.
    pub fn note_commit(&mut self, commit: &Commit) -> bool {
        self.has_uncommitted_notes &= *commit != self.notes.commit_at(commit.offset);
        self.committed.replace(commit.offset).is_some_and(|earlier| earlier != commit.offset)
    }

    /// Moves to `offset`, but not past the end.
    pub fn move_to(&mut self, offset: i64) {
        self.next = offset.min(self.end.max(self.next));
        self.notes.paused.take_if(|pause| pause.offset != self.next);
    }

    /// The offset before which every record has been handled and acknowledged.
    fn acknowledged(&self) -> i64 {
        self.in_flight.front().map_or(self.next, |range| range.start)
    }
}

impl Ledger {
    /// Notes records that have been handled, from `start` on.
    pub fn add(&mut self, partition: &TopicPartition, start: i64, tally: Tally, delivery: Option<DeliveryId>) {
        let Some(position) = self.partitions.get_mut(partition) else { return };
        match (delivery, position.in_flight.back_mut()) {
            // Records that sent nothing join the last range. Otherwise filtered records would fill the memory while an
            // acknowledgement is late.
            (None, Some(last)) => last.tally += tally,
            _ => position.in_flight.push_back(InFlight { start, tally, delivery }),
        }
        if let Some(id) = delivery {
            self.deliveries.insert(id, partition.clone());
        }
        self.advance(partition);
    }

    pub fn acknowledge(&mut self, id: DeliveryId) {
        if let Some(partition) = self.deliveries.remove(&id) {
            self.advance(&partition);
        }
    }

    pub fn has_deliveries_in_flight(&self) -> bool {
        !self.deliveries.is_empty()
    }

    pub fn remove(&mut self, partition: &TopicPartition) -> Option<PartitionPosition> {
        let position = self.partitions.remove(partition)?;
        for id in position.in_flight.iter().filter_map(|range| range.delivery) {
            self.deliveries.remove(&id);
        }
        Some(position)
    }

    /// The acknowledged offsets that differ from the group's commits.
    pub fn uncommitted(&self) -> Vec<(TopicPartition, Commit)> {
        let mut commits = Vec::new();
        for (partition, position) in &self.partitions {
            if position.has_uncommitted_notes || position.committed != Some(position.acknowledged()) {
                commits.push((partition.clone(), position.notes.commit_at(position.acknowledged())));
            }
        }
        commits
    }

    pub fn take_tallies(&mut self) -> BTreeMap<Arc<str>, Tally> {
        std::mem::take(&mut self.unreported)
    }

    /// Removes and counts a partition's ranges up to the first one that is not acknowledged.
    fn advance(&mut self, partition: &TopicPartition) {
        let Some(position) = self.partitions.get_mut(partition) else { return };
        while let Some(first) = position.in_flight.front() {
            if first.delivery.is_some_and(|id| self.deliveries.contains_key(&id)) {
                break;
            }
            *self.unreported.entry(partition.topic.clone()).or_default() += first.tally;
            position.notes.has_copied |= first.tally.written > 0;
            position.in_flight.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_committed_only_when_all_before_it_is_acknowledged() {
        let mut ledger = Ledger::default();
        let partition = TopicPartition::new("t", 0);
        let commit = Notes::default().commit_at(5);
        let mut position = PartitionPosition::new(&commit, i64::MAX, Some(&commit));
        position.move_to(8);
        ledger.partitions.insert(partition.clone(), position);
        for offset in 5..8 {
            ledger.add(&partition, offset, Tally { written: 1, ..Tally::default() }, Some(DeliveryId(offset as u64)));
        }
        ledger.acknowledge(DeliveryId(6));
        assert!(ledger.uncommitted().is_empty() && ledger.take_tallies().is_empty());
        ledger.acknowledge(DeliveryId(5));
        let [(_, commit)] = &ledger.uncommitted()[..] else { panic!("one partition has moved") };
        assert!(commit.offset == 7 && Notes::of(Some(commit)).has_copied);
        assert_eq!(ledger.take_tallies()["t"].written, 2);
    }
}
