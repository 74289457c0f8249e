//! A worker's consumer under exactly-once between two clusters.
//!
//! The target cannot check a group on the source, so the workers form their group on the target, over the positions
//! topic. The owner of one of its partitions, a *slot*, reads the source partitions that belong to that slot.
//!
//! A transaction then holds the copies, the positions, and an offset commit for that group. This commit is the *fence*:
//! the target refuses it from a worker that has been evicted from the group, and the transaction fails.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reschema_kafka::{
    Commit, Error, ErrorKind, Group, GroupEvent, OffsetRange, OutputBatch, Produce, TopicPartition, partitions_of,
};

use crate::positions::{LogReader, PositionsStore, stale_copies};

/// Presents the group on the target as a group over the source's partitions.
pub(super) struct TargetGroup<C, L> {
    /// The member of the group on the target. It takes part in rebalances, and reads nothing.
    member: C,
    /// A consumer that joins no group. It reads the source, and commits copies of the positions there.
    reader: C,
    store: PositionsStore<L>,
    ownership: RefCell<Ownership>,
}

#[derive(Default)]
struct Ownership {
    subscription: Vec<TopicPartition>,
    /// The slots that this worker owns, each with an estimate of its end offset.
    slots: BTreeMap<TopicPartition, i64>,
    /// The source partitions that the caller has been given.
    owned: BTreeSet<TopicPartition>,
    /// The owned partitions that the caller has started to read.
    reading: BTreeSet<TopicPartition>,
    /// The positions of the owned partitions. Nobody else can change them while this worker owns them.
    positions: BTreeMap<TopicPartition, Commit>,
    /// Set while `owned` may not match the subscription.
    is_outdated: bool,
    /// Set while the caller has not answered a change of its partitions with `assign` or `unassign`.
    unanswered: Option<ChangeTrigger>,
    has_copy_failed: bool,
}

/// What has changed a worker's partitions.
#[derive(Clone, Copy, PartialEq)]
enum ChangeTrigger {
    Rebalance,
    Subscription,
}

impl<C: Group, L: LogReader> TargetGroup<C, L> {
    pub fn new(member: C, reader: C, store: PositionsStore<L>) -> Self {
        Self { member, reader, store, ownership: RefCell::default() }
    }

    pub fn position_batches(&self, commits: &[(TopicPartition, Commit)]) -> Vec<OutputBatch> {
        self.store.topic.batches(commits.iter().map(|(partition, commit)| (partition, Some(commit))))
    }

    /// The [`position_batches`](Self::position_batches) of these commits must already be acknowledged. A worker that
    /// takes over a slot after the fence then finds them there, and waits for this transaction to end.
    pub fn commit_transaction(
        &self,
        producer: &mut impl Produce<Group = C>,
        commits: &[(TopicPartition, Commit)],
    ) -> Result<(), Error> {
        producer.commit_transaction(&self.fence(commits), &self.member)?;
        self.ownership.borrow_mut().positions.extend(commits.iter().cloned());
        self.copy_to_source(commits)
    }

    /// The offsets to commit for the group on the target. Any offset would work as a fence, but one near the slot's end
    /// keeps lag monitors on the target quiet.
    fn fence(&self, commits: &[(TopicPartition, Commit)]) -> Vec<(TopicPartition, Commit)> {
        let mut records = BTreeMap::<_, i64>::new();
        for (partition, _) in commits {
            *records.entry(self.store.topic.slot_of(partition)).or_default() += 1;
        }
        let slots = &mut self.ownership.borrow_mut().slots;
        let mut fence = Vec::new();
        for (slot, count) in records {
            let mut offset = 0;
            if let Some(end) = slots.get_mut(&slot) {
                // The transaction's marker takes one more offset.
                *end += count + 1;
                offset = *end;
            }
            fence.push((slot, Commit { offset, metadata: String::new() }));
        }
        fence
    }

    /// Commits copies of the positions to the group on the source. A copy that fails is repeated before the next
    /// commit.
    fn copy_to_source(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        if commits.is_empty() {
            return Ok(());
        }
        let copied = self.reader.commit(commits);
        let had_failed = std::mem::replace(&mut self.ownership.borrow_mut().has_copy_failed, copied.is_err());
        match copied {
            Err(error) if error.is_permanent() => return Err(error),
            // A group refuses commits from outside only if it has members, and those would copy every record as well.
            Err(error) if error.kind == ErrorKind::Rebalance => {
                let reason = "the job's consumer group on the source cluster has members. Stop all instances before \
                              you change `delivery`";
                return Err(Error { reason: reason.to_owned(), ..error.with_kind(ErrorKind::Permanent) });
            }
            Err(error) if !had_failed => tracing::warn!(
                "could not copy the job's offsets to its consumer group on the source, so that group will show more \
                 lag than there is: {error}"
            ),
            _ => {}
        }
        Ok(())
    }

    fn look_up(
        &self,
        partitions: &[TopicPartition],
        copies: Vec<Option<Commit>>,
    ) -> Result<Vec<Option<Commit>>, Error> {
        let slots: BTreeSet<_> = partitions.iter().map(|partition| self.store.topic.slot_of(partition)).collect();
        let slots = Vec::from_iter(slots);
        let stored = self.store.read(&slots)?;
        for (slot, range) in slots.iter().zip(self.store.target.offset_ranges(&slots)?) {
            self.ownership.borrow_mut().slots.entry(slot.clone()).and_modify(|end| *end = range.end);
        }
        let positions = self.store.resolve(partitions, copies, stored)?;
        let found = partitions.iter().zip(&positions);
        let found = found.filter_map(|(partition, position)| Some((partition.clone(), position.clone()?)));
        self.ownership.borrow_mut().positions.extend(found);
        Ok(positions)
    }

    /// Turns a change of slots, or of the subscription, into one of source partitions.
    fn next_change(&self) -> Result<Option<GroupEvent<'static>>, Error> {
        let ownership = &mut *self.ownership.borrow_mut();
        if ownership.unanswered.is_some() {
            return Ok(None);
        }
        let (trigger, event) = match self.member.poll(Duration::ZERO)? {
            Some(GroupEvent::Assigned(slots)) => {
                ownership.slots.extend(slots.into_iter().map(|slot| (slot, 0)));
                (ChangeTrigger::Rebalance, GroupEvent::Assigned(self.take_missing(ownership)))
            }
            Some(GroupEvent::Revoked(slots)) => {
                (ChangeTrigger::Rebalance, GroupEvent::Revoked(self.give_up(ownership, &slots)))
            }
            Some(GroupEvent::Lost(slots)) => {
                (ChangeTrigger::Rebalance, GroupEvent::Lost(self.give_up(ownership, &slots)))
            }
            _ if !ownership.is_outdated => return Ok(None),
            _ => {
                let surplus = self.give_up(ownership, &[]);
                ownership.is_outdated = !surplus.is_empty();
                if ownership.is_outdated {
                    (ChangeTrigger::Subscription, GroupEvent::Revoked(surplus))
                } else {
                    (ChangeTrigger::Subscription, GroupEvent::Assigned(self.take_missing(ownership)))
                }
            }
        };
        ownership.unanswered = Some(trigger);
        Ok(Some(event))
    }

    /// The subscribed source partitions that belong to this worker's slots.
    fn due(&self, ownership: &Ownership) -> BTreeSet<TopicPartition> {
        let is_due = |partition: &&TopicPartition| ownership.slots.contains_key(&self.store.topic.slot_of(partition));
        ownership.subscription.iter().filter(is_due).cloned().collect()
    }

    fn take_missing(&self, ownership: &mut Ownership) -> Vec<TopicPartition> {
        let missing: Vec<_> = self.due(ownership).difference(&ownership.owned).cloned().collect();
        ownership.owned.extend(missing.iter().cloned());
        missing
    }

    /// Gives up these slots, and returns the source partitions that this worker no longer owns.
    fn give_up(&self, ownership: &mut Ownership, slots: &[TopicPartition]) -> Vec<TopicPartition> {
        ownership.slots.retain(|slot, _| !slots.contains(slot));
        let due = self.due(ownership);
        let surplus = ownership.owned.difference(&due).cloned().collect();
        ownership.owned.retain(|partition| due.contains(partition));
        surplus
    }

    fn is_rebalance_answered_now(&self) -> bool {
        self.ownership.borrow_mut().unanswered.take() == Some(ChangeTrigger::Rebalance)
    }
}

impl<C: Group, L: LogReader> Group for TargetGroup<C, L> {
    fn subscribe(&self, topics: &BTreeMap<String, i32>) -> Result<(), Error> {
        let ownership = &mut *self.ownership.borrow_mut();
        // A worker without topics must not hold slots, whose partitions nobody would read.
        if topics.is_empty() != ownership.subscription.is_empty() {
            let mut subscription = BTreeMap::new();
            if !topics.is_empty() {
                subscription.insert(self.store.topic.name.to_string(), self.store.topic.owner.slots);
            }
            self.member.subscribe(&subscription)?;
        }
        ownership.subscription = partitions_of(topics);
        ownership.is_outdated = true;
        Ok(())
    }

    fn poll(&self, timeout: Duration) -> Result<Option<GroupEvent<'_>>, Error> {
        match self.next_change()? {
            Some(event) => Ok(Some(event)),
            None => self.reader.poll(timeout),
        }
    }

    fn assign(&self, starts: &[(TopicPartition, i64)]) -> Result<(), Error> {
        self.ownership.borrow_mut().reading.extend(starts.iter().map(|(partition, _)| partition.clone()));
        self.reader.assign(starts)?;
        if self.is_rebalance_answered_now() { self.member.assign(&[]) } else { Ok(()) }
    }

    fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let mut assigned = Vec::new();
        for partition in partitions {
            let ownership = &mut *self.ownership.borrow_mut();
            ownership.positions.remove(partition);
            assigned.extend(ownership.reading.take(partition));
        }
        self.reader.unassign(&assigned)?;
        if self.is_rebalance_answered_now() { self.member.unassign(&[]) } else { Ok(()) }
    }

    fn pause(&self, partition: &TopicPartition) -> Result<(), Error> {
        self.reader.pause(partition)
    }

    fn resume(&self, partition: &TopicPartition, offset: i64) -> Result<(), Error> {
        self.reader.resume(partition, offset)
    }

    fn positions(&self) -> Vec<(TopicPartition, i64)> {
        self.reader.positions()
    }

    /// Also repairs the copies on the source, which a worker that woke up late may have set back.
    fn committed(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<Option<Commit>>, Error> {
        // This call fails while the group rebalances. The fence would then fail too, and that would cost the whole
        // transaction.
        let slot = self.ownership.borrow().slots.keys().next().cloned();
        self.member.committed(slot.as_slice(), timeout)?;

        let copies = self.reader.committed(partitions, timeout)?;
        // A position whose copy is gone is read again, as its topic may have been recreated.
        let known = partitions.iter().map(|partition| self.ownership.borrow().positions.get(partition).cloned());
        let known: Vec<_> = known.collect();
        let positions = if known.iter().chain(&copies).all(Option::is_some) {
            known
        } else {
            self.look_up(partitions, copies.clone())?
        };
        self.copy_to_source(&stale_copies(partitions, &positions, &copies))?;
        Ok(positions)
    }

    fn offset_ranges(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<OffsetRange>, Error> {
        self.reader.offset_ranges(partitions, timeout)
    }

    /// Commits only the copies. The positions themselves are committed by
    /// [`commit_transaction`](Self::commit_transaction).
    fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        self.copy_to_source(commits)
    }
}
