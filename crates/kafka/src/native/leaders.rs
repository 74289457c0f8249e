//! Tracks which broker leads each partition, and when to refresh the metadata.
//!
//! After any error, a partition's leader is marked as *stale*, and nothing is sent for the partition until its metadata
//! has been refreshed. That refresh also provides the backoff between retries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use kafka_protocol::messages::metadata_response::{MetadataResponseBroker, MetadataResponseTopic};
use uuid::Uuid;

use super::NativeOptions;
use super::net::BrokerAddress;
use crate::TopicPartition;

pub(super) type BrokerId = i32;
pub(super) const NO_EPOCH: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Leader {
    pub broker: BrokerId,
    pub epoch: i32,
    /// The topic's id, which is nil before Kafka 2.8.
    pub topic_id: Uuid,
}

#[derive(Default)]
pub(super) struct Leaders {
    /// Every broker seen so far. A broker that has left the cluster is kept, because the older metadata of some
    /// partition may still name it as the leader.
    pub brokers: BTreeMap<BrokerId, BrokerAddress>,
    /// The brokers in the latest metadata response.
    pub live_brokers: Vec<BrokerAddress>,
    topics: HashMap<Arc<str>, TopicLeaders>,
}

struct TopicLeaders {
    refreshed_at: Instant,
    partitions: HashMap<i32, PartitionLeader>,
}

struct PartitionLeader {
    leader: Leader,
    is_stale: bool,
}

impl Leaders {
    /// The partition's leader, or `None` if it is unknown or stale.
    pub fn get(&self, partition: &TopicPartition) -> Option<Leader> {
        let known = self.topics.get(&partition.topic)?.partitions.get(&partition.partition)?;
        (!known.is_stale).then_some(known.leader)
    }

    pub fn is_led_by(&self, partition: &TopicPartition, broker: BrokerId) -> bool {
        self.get(partition).is_some_and(|leader| leader.broker == broker)
    }

    pub fn mark_stale(&mut self, partition: &TopicPartition) {
        let topic = self.topics.get_mut(&partition.topic);
        if let Some(known) = topic.and_then(|topic| topic.partitions.get_mut(&partition.partition)) {
            known.is_stale = true;
        }
    }

    pub fn mark_broker_stale(&mut self, broker: BrokerId) {
        for known in self.topics.values_mut().flat_map(|topic| topic.partitions.values_mut()) {
            known.is_stale |= known.leader.broker == broker;
        }
    }

    /// When the partition's metadata should next be refreshed, or `None` if it has never been requested.
    pub fn refresh_at(&self, partition: &TopicPartition, options: &NativeOptions) -> Option<Instant> {
        let refreshed_at = self.topics.get(&partition.topic)?.refreshed_at;
        let delay = if self.get(partition).is_some() { options.metadata_interval } else { options.retry_backoff };
        Some(refreshed_at + delay)
    }

    pub fn set_brokers(&mut self, brokers: &[MetadataResponseBroker]) {
        self.live_brokers = brokers.iter().filter_map(BrokerAddress::of_broker).collect();
        self.brokers
            .extend(brokers.iter().filter_map(|broker| Some((broker.node_id.0, BrokerAddress::of_broker(broker)?))));
    }

    /// Stores a topic's metadata. `metadata` is `None` if the response left the topic out.
    pub fn update(&mut self, name: &Arc<str>, metadata: Option<&MetadataResponseTopic>, has_epochs: bool) {
        let refreshed_at = Instant::now();
        let topic =
            self.topics.entry(name.clone()).or_insert(TopicLeaders { refreshed_at, partitions: HashMap::default() });
        topic.refreshed_at = refreshed_at;
        let Some(metadata) = metadata else { return };
        for partition in &metadata.partitions {
            let leader = Leader {
                broker: partition.leader_id.0,
                epoch: if has_epochs { partition.leader_epoch } else { NO_EPOCH },
                topic_id: metadata.topic_id,
            };
            let known = topic.partitions.get(&partition.partition_index);
            if known.is_none_or(|known| !leader.is_older_than(known.leader)) {
                let is_stale = !self.brokers.contains_key(&leader.broker);
                topic.partitions.insert(partition.partition_index, PartitionLeader { leader, is_stale });
            }
        }
    }
}

impl Leader {
    /// Whether this is outdated metadata, from a broker that lags behind the one asked before. Epochs are compared only
    /// under the same topic id, because a recreated topic counts them from 0 again.
    fn is_older_than(self, known: Self) -> bool {
        !self.topic_id.is_nil() && self.topic_id == known.topic_id && (0..known.epoch).contains(&self.epoch)
    }
}
