//! A member of the group. It imitates the quirks of librdkafka that a caller must handle.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reschema_kafka::{Commit, Error, ErrorKind, Group, GroupEvent, OffsetRange, RecordBatch, TopicPartition};

use super::group::{AssignmentChange, MemberId, MemberState};
use super::{MemoryCluster, MemoryKafka, error};

pub struct MemoryConsumer {
    kafka: MemoryKafka,
    host: usize,
    state: RefCell<ConsumerState>,
}

#[derive(Default)]
struct ConsumerState {
    topics: Vec<String>,
    member: Option<MemberId>,
    /// The group's generation when the member last heard from the coordinator.
    generation: u64,
    /// Whether the caller has been told of a rebalance and has not answered.
    is_waiting: bool,
    /// The partitions that the group has assigned to the member, whether or not it reads them.
    owned: BTreeSet<TopicPartition>,
    partitions: BTreeMap<TopicPartition, FetchPosition>,
}

struct FetchPosition {
    next: i64,
    is_paused: bool,
    /// After an assignment or a seek, this is false until a batch has been fetched.
    is_current: bool,
}

impl MemoryConsumer {
    pub(super) fn new(kafka: MemoryKafka, host: usize) -> Self {
        Self { kafka, host, state: RefCell::default() }
    }

    /// Makes the checks that the coordinator makes before it accepts a commit.
    pub(super) fn check_membership(&self, cluster: &MemoryCluster) -> Result<(), Error> {
        let state = self.state.borrow();
        if !state.member.is_some_and(|id| cluster.group.members.contains_key(&id)) {
            return Err(error(ErrorKind::Rebalance, "unknown member"));
        }
        if state.generation != cluster.group.generation {
            return Err(error(ErrorKind::Rebalance, "illegal generation"));
        }
        Ok(())
    }

    fn join(&self, cluster: &mut MemoryCluster, state: &mut ConsumerState) {
        let member = MemberState {
            host: self.host,
            topics: state.topics.clone(),
            owned: BTreeSet::new(),
            change: None,
            is_alive: true,
            last_heartbeat: cluster.now,
        };
        cluster.group.next_member += 1;
        state.member = Some(cluster.group.next_member);
        cluster.group.members.insert(cluster.group.next_member, member);
        cluster.request_rebalance();
    }

    /// Tells the coordinator that a rebalance has been answered.
    fn answer(&self) {
        let cluster = &mut *self.kafka.0.borrow_mut();
        let state = &mut *self.state.borrow_mut();
        state.is_waiting = false;
        if let Some(member) = state.member.and_then(|id| cluster.group.members.get_mut(&id))
            && let Some(AssignmentChange::Revoke(given_up)) = member.change.take()
        {
            member.owned.retain(|partition| !given_up.contains(partition));
        }
    }
}

impl ConsumerState {
    fn position_of(&mut self, partition: &TopicPartition) -> Result<&mut FetchPosition, Error> {
        self.partitions.get_mut(partition).ok_or_else(|| error(ErrorKind::Permanent, "not assigned"))
    }

    fn fetch(&mut self, cluster: &mut MemoryCluster) -> Option<GroupEvent<'static>> {
        let mut batches = Vec::new();
        for (partition, position) in self.partitions.iter_mut().filter(|(_, position)| !position.is_paused) {
            let log = &cluster.logs[partition];
            let mut records = Vec::new();
            let mut offset = position.next;
            while offset < log.end() && records.len() < cluster.rng.usize(..5) {
                records.extend(log.visible(offset, &cluster.transactions));
                if !log.is_hole(offset) {
                    position.next = offset + 1;
                }
                offset += 1;
            }
            if let Some(last) = records.last().map(|record| record.offset) {
                position.is_current = true;
                batches.push(RecordBatch::new(partition.clone(), records));
                // librdkafka can repeat a record when it pauses and resumes a partition by itself.
                if cluster.rng.u8(..4) == 0 && cluster.fault("record fetched twice") {
                    position.next = last;
                }
            }
        }
        (!batches.is_empty()).then_some(GroupEvent::Fetched(batches))
    }
}

impl Group for MemoryConsumer {
    fn subscribe(&self, topics: &BTreeMap<String, i32>) -> Result<(), Error> {
        let cluster = &mut *self.kafka.0.borrow_mut();
        let state = &mut *self.state.borrow_mut();
        state.topics = topics.keys().cloned().collect();
        if let Some(member) = state.member.and_then(|id| cluster.group.members.get_mut(&id)) {
            member.topics = topics.keys().cloned().collect();
            cluster.request_rebalance();
        }
        Ok(())
    }

    fn poll(&self, _: Duration) -> Result<Option<GroupEvent<'_>>, Error> {
        let cluster = &mut *self.kafka.0.borrow_mut();
        let state = &mut *self.state.borrow_mut();
        if state.is_waiting {
            return Ok(None);
        }
        if state.topics.is_empty() {
            return Ok(state.fetch(cluster));
        }
        let Some(id) = state.member else {
            self.join(cluster, state);
            return Ok(None);
        };
        let event = match cluster.group.members.get(&id) {
            Some(member) => {
                state.generation = cluster.group.generation;
                state.owned.clone_from(&member.owned);
                member.change.clone().map(|change| match change {
                    AssignmentChange::Assign(partitions) => GroupEvent::Assigned(partitions),
                    AssignmentChange::Revoke(partitions) => GroupEvent::Revoked(partitions),
                })
            }
            // A member that wakes up goes on for a while before it learns that it was evicted.
            None if cluster.rng.u8(..6) > 0 => None,
            None => {
                state.member = None;
                Some(GroupEvent::Lost(std::mem::take(&mut state.owned).into_iter().collect()))
            }
        };
        state.is_waiting = event.is_some();
        Ok(event.or_else(|| state.fetch(cluster)))
    }

    fn assign(&self, starts: &[(TopicPartition, i64)]) -> Result<(), Error> {
        let position = |start: i64| FetchPosition { next: start, is_paused: false, is_current: false };
        let positions = starts.iter().map(|(partition, start)| (partition.clone(), position(*start)));
        self.state.borrow_mut().partitions.extend(positions);
        self.answer();
        Ok(())
    }

    fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        self.state.borrow_mut().partitions.retain(|partition, _| !partitions.contains(partition));
        self.answer();
        Ok(())
    }

    fn pause(&self, partition: &TopicPartition) -> Result<(), Error> {
        let mut state = self.state.borrow_mut();
        state.position_of(partition)?.is_paused = true;
        Ok(())
    }

    fn resume(&self, partition: &TopicPartition, offset: i64) -> Result<(), Error> {
        let mut state = self.state.borrow_mut();
        let position = state.position_of(partition)?;
        position.is_paused = false;
        if self.kafka.0.borrow_mut().fault("failed seek") {
            return Err(error(ErrorKind::Transient, "the seek timed out"));
        }
        *position = FetchPosition { next: offset, is_paused: false, is_current: false };
        Ok(())
    }

    fn positions(&self) -> Vec<(TopicPartition, i64)> {
        let cluster = self.kafka.0.borrow();
        let state = self.state.borrow();
        let position = |(partition, position): (&TopicPartition, &FetchPosition)| {
            // A stale position is reported as the end of the log, which is the most harmful value.
            (partition.clone(), if position.is_current { position.next } else { cluster.logs[partition].end() })
        };
        state.partitions.iter().map(position).collect()
    }

    fn committed(&self, partitions: &[TopicPartition], _: Duration) -> Result<Vec<Option<Commit>>, Error> {
        let cluster = &mut *self.kafka.0.borrow_mut();
        let is_unstable = partitions.iter().any(|partition| cluster.transactions.holds_offset_of(partition));
        if is_unstable || cluster.fault("coordinator unavailable") {
            return Err(error(ErrorKind::Transient, "the request timed out"));
        }
        Ok(partitions.iter().map(|partition| cluster.group.commits.get(partition).cloned()).collect())
    }

    fn offset_ranges(&self, partitions: &[TopicPartition], _: Duration) -> Result<Vec<OffsetRange>, Error> {
        Ok(partitions.iter().map(|partition| self.kafka.offset_range(partition)).collect())
    }

    fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        let cluster = &mut *self.kafka.0.borrow_mut();
        if !self.state.borrow().topics.is_empty() || !cluster.group.members.is_empty() {
            self.check_membership(cluster)?;
        }
        if cluster.fault("commit lost") {
            return Err(error(ErrorKind::Transient, "the request timed out"));
        }
        cluster.group.commit(commits);
        if cluster.fault("answer to a commit lost") {
            Err(error(ErrorKind::Transient, "no answer came"))
        } else {
            Ok(())
        }
    }
}

impl Drop for MemoryConsumer {
    fn drop(&mut self) {
        let cluster = &mut *self.kafka.0.borrow_mut();
        let Some(id) = self.state.get_mut().member else { return };
        if !cluster.frozen_hosts.contains(&self.host) {
            cluster.group.members.remove(&id);
            cluster.request_rebalance();
        } else if let Some(member) = cluster.group.members.get_mut(&id) {
            member.is_alive = false;
        }
    }
}
