//! Which broker leads each partition, and when to ask again.
//!
//! After any fault, a partition's leader is in doubt, and nothing is sent for it until the cluster has been asked. That
//! is also what spaces the retries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use kafka_protocol::messages::metadata_response::{MetadataResponseBroker, MetadataResponseTopic};
use uuid::Uuid;

use super::Options;
use super::net::Address;
use crate::TopicPartition;

pub(super) type BrokerId = i32;
pub(super) const NO_EPOCH: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Leader {
    pub broker: BrokerId,
    pub epoch: i32,
    /// It is nil before Kafka 2.8.
    pub topic_id: Uuid,
}

#[derive(Default)]
pub(super) struct Leaders {
    /// A broker that has left is kept, as a partition that has not been asked about since may still name it.
    pub brokers: BTreeMap<BrokerId, Address>,
    /// Those of the last answer.
    pub live_brokers: Vec<Address>,
    topics: HashMap<Arc<str>, Topic>,
}

struct Topic {
    asked_at: Instant,
    partitions: HashMap<i32, Partition>,
}

struct Partition {
    leader: Leader,
    is_in_doubt: bool,
}

impl Leaders {
    pub fn get(&self, partition: &TopicPartition) -> Option<Leader> {
        let known = self.topics.get(&partition.topic)?.partitions.get(&partition.partition)?;
        (!known.is_in_doubt).then_some(known.leader)
    }

    pub fn is_led_by(&self, partition: &TopicPartition, broker: BrokerId) -> bool {
        self.get(partition).is_some_and(|leader| leader.broker == broker)
    }

    pub fn doubt(&mut self, partition: &TopicPartition) {
        let topic = self.topics.get_mut(&partition.topic);
        if let Some(known) = topic.and_then(|topic| topic.partitions.get_mut(&partition.partition)) {
            known.is_in_doubt = true;
        }
    }

    pub fn doubt_broker(&mut self, broker: BrokerId) {
        for known in self.topics.values_mut().flat_map(|topic| topic.partitions.values_mut()) {
            known.is_in_doubt |= known.leader.broker == broker;
        }
    }

    /// When the cluster should next be asked about this partition. `None` if it never has been.
    pub fn refresh_at(&self, partition: &TopicPartition, options: &Options) -> Option<Instant> {
        let asked_at = self.topics.get(&partition.topic)?.asked_at;
        Some(asked_at + if self.get(partition).is_some() { options.metadata_interval } else { options.retry_backoff })
    }

    pub fn set_brokers(&mut self, brokers: &[MetadataResponseBroker]) {
        self.live_brokers = brokers.iter().filter_map(Address::of_broker).collect();
        self.brokers.extend(brokers.iter().filter_map(|broker| Some((broker.node_id.0, Address::of_broker(broker)?))));
    }

    /// `answer` is `None` if the reply has left the topic out.
    pub fn update(&mut self, name: &Arc<str>, answer: Option<&MetadataResponseTopic>, has_epochs: bool) {
        let asked_at = Instant::now();
        let topic = self.topics.entry(name.clone()).or_insert(Topic { asked_at, partitions: HashMap::default() });
        topic.asked_at = asked_at;
        let Some(answer) = answer else { return };
        for partition in &answer.partitions {
            let leader = Leader {
                broker: partition.leader_id.0,
                epoch: if has_epochs { partition.leader_epoch } else { NO_EPOCH },
                topic_id: answer.topic_id,
            };
            let known = topic.partitions.get(&partition.partition_index);
            if known.is_none_or(|known| !leader.is_older_than(known.leader)) {
                let is_in_doubt = !self.brokers.contains_key(&leader.broker);
                topic.partitions.insert(partition.partition_index, Partition { leader, is_in_doubt });
            }
        }
    }
}

impl Leader {
    /// A broker may be behind the one that was asked before. A recreated topic counts its epochs from 0 again.
    fn is_older_than(self, known: Self) -> bool {
        !self.topic_id.is_nil() && self.topic_id == known.topic_id && (0..known.epoch).contains(&self.epoch)
    }
}
