//! The group's coordinator, with the cooperative protocol: a partition is assigned only once its last owner has given
//! it up or has been evicted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reschema_kafka::{Commit, TopicPartition};

use super::MemoryCluster;

const SESSION_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) type MemberId = usize;

#[derive(Default)]
pub(super) struct Coordinator {
    pub commits: BTreeMap<TopicPartition, Commit>,
    pub commit_count: u64,
    pub generation: u64,
    pub members: BTreeMap<MemberId, MemberState>,
    pub next_member: MemberId,
    /// When the next rebalance begins, if one is needed.
    pub rebalance_at: Option<Duration>,
}

pub(super) struct MemberState {
    pub host: usize,
    pub topics: Vec<String>,
    pub owned: BTreeSet<TopicPartition>,
    /// The change of its assignment that the member has not answered yet.
    pub change: Option<AssignmentChange>,
    /// This is false once the member's client is gone without having left the group.
    pub is_alive: bool,
    pub last_heartbeat: Duration,
}

#[derive(Clone)]
pub(super) enum AssignmentChange {
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
}

impl Coordinator {
    /// As in Kafka, a commit is not checked against the assignment.
    pub fn commit(&mut self, commits: &[(TopicPartition, Commit)]) {
        self.commits.extend(commits.iter().cloned());
        self.commit_count += 1;
    }
}

impl MemoryCluster {
    pub(super) fn request_rebalance(&mut self) {
        let time = self.later(200);
        self.group.rebalance_at.get_or_insert(time);
    }

    /// Evicts silent members, and rebalances when every member has answered the last rebalance.
    pub(super) fn coordinate(&mut self) {
        let members_before = self.group.members.len();
        for member in self.group.members.values_mut() {
            if member.is_alive && !self.frozen_hosts.contains(&member.host) {
                member.last_heartbeat = self.now;
            }
        }
        self.group.members.retain(|_, member| self.now < member.last_heartbeat + SESSION_TIMEOUT);
        if self.group.members.len() < members_before {
            self.count("eviction");
            self.request_rebalance();
        }
        let is_answered = self.group.members.values().all(|member| member.change.is_none());
        if is_answered && self.group.rebalance_at.take_if(|time| *time <= self.now).is_some() {
            self.rebalance();
        }
    }

    fn rebalance(&mut self) {
        self.count("rebalance");
        self.group.generation += 1;
        let mut assigned = BTreeMap::<_, Vec<_>>::new();
        let mut revoked = BTreeMap::<_, Vec<_>>::new();
        for (index, partition) in self.logs.keys().enumerate() {
            let members = self.group.members.iter();
            let reads = |member: &MemberState| member.topics.iter().any(|topic| **topic == *partition.topic);
            let readers: Vec<_> = members.clone().filter(|(_, member)| reads(member)).map(|(id, _)| *id).collect();
            let next = readers.get(index % readers.len().max(1)).copied();
            let owner = members.clone().find(|(_, member)| member.owned.contains(partition)).map(|(id, _)| *id);
            match (owner, next) {
                (Some(owner), _) if next != Some(owner) => revoked.entry(owner).or_default().push(partition.clone()),
                (None, Some(next)) => assigned.entry(next).or_default().push(partition.clone()),
                _ => {}
            }
        }
        // Revoked partitions are assigned in a second rebalance.
        if !revoked.is_empty() {
            self.request_rebalance();
        }
        for (id, member) in &mut self.group.members {
            if let Some(partitions) = revoked.remove(id) {
                member.change = Some(AssignmentChange::Revoke(partitions));
            } else if let Some(partitions) = assigned.remove(id) {
                member.owned.extend(partitions.iter().cloned());
                member.change = Some(AssignmentChange::Assign(partitions));
            }
        }
    }
}
