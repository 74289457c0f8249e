//! A worker's consumer under exactly-once between two clusters.
//!
//! The target cannot check a group on the source, so the workers form their group on the target, over the positions
//! topic. Whoever owns one of its slots reads the source partitions that belong to it. A transaction then holds copies,
//! positions and an offset of that group, which the target refuses from a worker that the group has gone on without.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reschema_kafka::{
    Commit, Error, ErrorKind, Group, GroupEvent, OffsetRange, OutputBatch, Produce, TopicPartition, partitions_of,
};

use crate::positions::{Logs, Store, stale_copies};

/// To its caller it is a group over the source's partitions.
pub(super) struct TargetGroup<C, L> {
    /// In the group on the target. It takes part in rebalances, and reads nothing.
    member: C,
    /// Outside any group. It reads the source, and commits copies of the positions there.
    reader: C,
    store: Store<L>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    subscription: Vec<TopicPartition>,
    /// The slots that this worker owns, each with about the offset at which it ends.
    slots: BTreeMap<TopicPartition, i64>,
    /// The source partitions that the caller has been given.
    owned: BTreeSet<TopicPartition>,
    /// Those of them that the caller has assigned.
    reading: BTreeSet<TopicPartition>,
    /// Their positions, which nobody else can change meanwhile.
    positions: BTreeMap<TopicPartition, Commit>,
    /// Set while `owned` may not fit the subscription.
    is_outdated: bool,
    unanswered: Option<Cause>,
    has_copy_failed: bool,
}

/// What has changed a worker's partitions.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Rebalance,
    Subscription,
}

impl<C: Group, L: Logs> TargetGroup<C, L> {
    pub fn new(member: C, reader: C, store: Store<L>) -> Self {
        Self { member, reader, store, state: RefCell::default() }
    }

    pub fn position_batches(&self, commits: &[(TopicPartition, Commit)]) -> Vec<OutputBatch> {
        self.store.topic.batches(commits.iter().map(|(partition, commit)| (partition, Some(commit))))
    }

    /// The [`position_batches`](Self::position_batches) of these commits must have been acknowledged. A successor that
    /// comes after the fence then finds them in its slots, and waits for this transaction's end.
    pub fn commit_transaction(
        &self,
        producer: &mut impl Produce<Group = C>,
        commits: &[(TopicPartition, Commit)],
    ) -> Result<(), Error> {
        producer.commit_transaction(&self.fence(commits), &self.member)?;
        self.state.borrow_mut().positions.extend(commits.iter().cloned());
        self.copy_to_source(commits)
    }

    /// Any offset would be a fence. Those near the slots' ends keep lag monitors on the target quiet.
    fn fence(&self, commits: &[(TopicPartition, Commit)]) -> Vec<(TopicPartition, Commit)> {
        let mut records = BTreeMap::<_, i64>::new();
        for (partition, _) in commits {
            *records.entry(self.store.topic.slot_of(partition)).or_default() += 1;
        }
        let (slots, mut fence) = (&mut self.state.borrow_mut().slots, Vec::new());
        for (slot, count) in records {
            let offset = slots.get_mut(&slot).map_or(0, |end| {
                // The transaction's marker takes one more.
                *end += count + 1;
                *end
            });
            fence.push((slot, Commit { offset, metadata: String::new() }));
        }
        fence
    }

    /// A copy that fails is made again before the next commit.
    fn copy_to_source(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        if commits.is_empty() {
            return Ok(());
        }
        let copied = self.reader.commit(commits);
        let had_failed = std::mem::replace(&mut self.state.borrow_mut().has_copy_failed, copied.is_err());
        match copied {
            Err(error) if error.is_permanent() => return Err(error),
            // Only a group that has members refuses an outsider, and those would copy every record as well.
            Err(error) if error.kind == ErrorKind::Rebalance => {
                let reason = "the job's group there has members. Stop all instances before you change `delivery`";
                return Err(Error { reason: reason.to_owned(), ..error.with_kind(ErrorKind::Permanent) });
            }
            Err(error) if !had_failed => tracing::warn!("the group on the source will show too much lag: {error}"),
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
            self.state.borrow_mut().slots.entry(slot.clone()).and_modify(|end| *end = range.end);
        }
        let positions = self.store.resolve(partitions, copies, stored)?;
        let found = partitions.iter().zip(&positions);
        let found = found.filter_map(|(partition, position)| Some((partition.clone(), position.clone()?)));
        self.state.borrow_mut().positions.extend(found);
        Ok(positions)
    }

    /// Turns a change of slots, or of the subscription, into one of source partitions.
    fn next_change(&self) -> Result<Option<GroupEvent<'static>>, Error> {
        let state = &mut *self.state.borrow_mut();
        if state.unanswered.is_some() {
            return Ok(None);
        }
        let (cause, event) = match self.member.poll(Duration::ZERO)? {
            Some(GroupEvent::Assigned(slots)) => {
                state.slots.extend(slots.into_iter().map(|slot| (slot, 0)));
                (Cause::Rebalance, GroupEvent::Assigned(self.take_missing(state)))
            }
            Some(GroupEvent::Revoked(slots)) => (Cause::Rebalance, GroupEvent::Revoked(self.give_up(state, &slots))),
            Some(GroupEvent::Lost(slots)) => (Cause::Rebalance, GroupEvent::Lost(self.give_up(state, &slots))),
            _ if !state.is_outdated => return Ok(None),
            _ => {
                let surplus = self.give_up(state, &[]);
                state.is_outdated = !surplus.is_empty();
                if state.is_outdated {
                    (Cause::Subscription, GroupEvent::Revoked(surplus))
                } else {
                    (Cause::Subscription, GroupEvent::Assigned(self.take_missing(state)))
                }
            }
        };
        state.unanswered = Some(cause);
        Ok(Some(event))
    }

    fn due(&self, state: &State) -> BTreeSet<TopicPartition> {
        let is_due = |partition: &&TopicPartition| state.slots.contains_key(&self.store.topic.slot_of(partition));
        state.subscription.iter().filter(is_due).cloned().collect()
    }

    fn take_missing(&self, state: &mut State) -> Vec<TopicPartition> {
        let missing: Vec<_> = self.due(state).difference(&state.owned).cloned().collect();
        state.owned.extend(missing.iter().cloned());
        missing
    }

    /// Returns the source partitions that are no longer this worker's without these slots.
    fn give_up(&self, state: &mut State, slots: &[TopicPartition]) -> Vec<TopicPartition> {
        state.slots.retain(|slot, _| !slots.contains(slot));
        let due = self.due(state);
        let surplus = state.owned.difference(&due).cloned().collect();
        state.owned.retain(|partition| due.contains(partition));
        surplus
    }

    fn is_rebalance_answered_now(&self) -> bool {
        self.state.borrow_mut().unanswered.take() == Some(Cause::Rebalance)
    }
}

impl<C: Group, L: Logs> Group for TargetGroup<C, L> {
    fn subscribe(&self, topics: &BTreeMap<String, i32>) -> Result<(), Error> {
        let state = &mut *self.state.borrow_mut();
        // A worker without topics must not hold slots, whose partitions nobody would read.
        if topics.is_empty() != state.subscription.is_empty() {
            let slots = (!topics.is_empty()).then(|| (self.store.topic.name.to_string(), self.store.topic.owner.slots));
            self.member.subscribe(&slots.into_iter().collect())?;
        }
        state.subscription = partitions_of(topics);
        state.is_outdated = true;
        Ok(())
    }

    fn poll(&self, timeout: Duration) -> Result<Option<GroupEvent<'_>>, Error> {
        match self.next_change()? {
            Some(event) => Ok(Some(event)),
            None => self.reader.poll(timeout),
        }
    }

    fn assign(&self, starts: &[(TopicPartition, i64)]) -> Result<(), Error> {
        self.state.borrow_mut().reading.extend(starts.iter().map(|(partition, _)| partition.clone()));
        self.reader.assign(starts)?;
        if self.is_rebalance_answered_now() { self.member.assign(&[]) } else { Ok(()) }
    }

    fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let mut assigned = Vec::new();
        for partition in partitions {
            let state = &mut *self.state.borrow_mut();
            state.positions.remove(partition);
            assigned.extend(state.reading.take(partition));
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

    /// It also mends the copies on the source, which a worker that woke up late may have set back.
    fn committed(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<Option<Commit>>, Error> {
        // This fails while the group rebalances, when the fence would fail too, and cost the whole transaction.
        let slot = self.state.borrow().slots.keys().next().cloned();
        self.member.committed(slot.as_slice(), timeout)?;

        let copies = self.reader.committed(partitions, timeout)?;
        // Without its copy a position is read again, as its topic may have been recreated.
        let known = partitions.iter().map(|partition| self.state.borrow().positions.get(partition).cloned());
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

    /// A position that counts is committed by [`commit_transaction`](Self::commit_transaction).
    fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        self.copy_to_source(commits)
    }
}
