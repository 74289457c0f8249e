//! The native producer, which is idempotent. The caller's thread only queues records, and the brokers' threads compress
//! and send them.

mod queues;
mod requests;

use std::time::Duration;

use self::queues::Queues;
use super::NativeOptions;
use super::cluster::{Cluster, wait_on};
use crate::{ClientSettings, DeliveryId, Error, ErrorKind, OutputBatch};

/// Follows the contract of [`Produce`](crate::Produce), but has no transactions.
pub(crate) struct Producer {
    cluster: Cluster<Queues>,
}

impl Producer {
    pub fn new(settings: &ClientSettings, max_batch_bytes: i64) -> Result<Self, Error> {
        let mut options = NativeOptions::read(settings);
        options.produce.topic_max_batch_bytes = max_batch_bytes;
        let cluster = Cluster::start(settings, options, Queues::default())?;
        cluster.lock().outages.warns = true;
        Ok(Self { cluster })
    }

    pub fn send(&self, id: DeliveryId, batches: Vec<OutputBatch>) {
        let cluster = &self.cluster;
        let options = &cluster.options.produce;
        if batches.iter().flat_map(|batch| &batch.entries).any(|entry| entry.librdkafka_headers.is_some()) {
            let reason = "the native client cannot write headers that librdkafka has read. Set kafka.client=librdkafka";
            let error = cluster.settings.error("write", reason);
            return cluster.fail(&mut cluster.lock(), error.with_kind(ErrorKind::Permanent));
        }
        let chunks = batches.into_iter().flat_map(|batch| batch.split(options.batch_bytes(), options.batch_records));
        let chunks: Vec<_> = chunks.collect();

        let mut state = cluster.lock();
        let lacks_leader = chunks.iter().any(|chunk| state.leaders.get(&chunk.partition).is_none());
        let is_due_earlier = state.workload.push(id, chunks, options);
        drop(state);
        if lacks_leader {
            cluster.wake_metadata.notify_one();
        }
        if is_due_earlier {
            cluster.wake_brokers.notify_all();
        }
    }

    pub fn is_full(&self) -> bool {
        self.cluster.lock().workload.is_full(&self.cluster.options.produce)
    }

    pub fn poll(&self, timeout: Duration) -> Result<Vec<DeliveryId>, Error> {
        let mut state = self.cluster.lock();
        if !timeout.is_zero() && state.workload.acknowledged.is_empty() && state.failure.is_none() {
            state = wait_on(&self.cluster.wake_owner, state, timeout);
        }
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(std::mem::take(&mut state.workload.acknowledged)),
        }
    }
}
