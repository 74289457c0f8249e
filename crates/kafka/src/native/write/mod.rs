//! Writing, with idempotence. The caller's thread only queues records, and the brokers' threads compress and send them.

mod queues;
mod requests;

use std::time::Duration;

use self::queues::Queues;
use super::Options;
use super::cluster::{Cluster, wait_on};
use crate::batch::HEADER_BYTES;
use crate::settings::default_batch_bytes;
use crate::{ClientSettings, DeliveryId, Error, ErrorKind, OutputBatch};

/// It does what [`Produce`](crate::Produce) says, without transactions.
pub(crate) struct Producer {
    cluster: Cluster<Queues>,
    batch_bytes: usize,
}

impl Producer {
    pub fn new(settings: &ClientSettings, max_batch_bytes: i64) -> Result<Self, Error> {
        let options = Options::read(settings);
        let batch_bytes = options.produce.batch_bytes.unwrap_or(default_batch_bytes(max_batch_bytes));
        let batch_bytes = batch_bytes.min(options.produce.request_bytes).saturating_sub(HEADER_BYTES);
        let cluster = Cluster::start(settings, options, Queues::new(batch_bytes))?;
        cluster.lock().trouble.warns = true;
        Ok(Self { cluster, batch_bytes })
    }

    pub fn send(&self, id: DeliveryId, batches: Vec<OutputBatch>) {
        let (cluster, options) = (&self.cluster, &self.cluster.options.produce);
        if batches.iter().flat_map(|batch| &batch.entries).any(|entry| entry.librdkafka_headers.is_some()) {
            let error = cluster.settings.error("write", "only librdkafka can write headers that it has read");
            return cluster.fail(&mut cluster.lock(), error.with_kind(ErrorKind::Permanent));
        }
        let parts = batches.into_iter().flat_map(|batch| batch.split(self.batch_bytes, options.batch_records));
        let parts: Vec<_> = parts.collect();

        let mut state = cluster.lock();
        let lacks_leader = parts.iter().any(|part| state.leaders.get(&part.partition).is_none());
        let is_news = state.traffic.push(id, parts, options);
        drop(state);
        if lacks_leader {
            cluster.doubts.notify_one();
        }
        if is_news {
            cluster.work.notify_all();
        }
    }

    pub fn is_full(&self) -> bool {
        self.cluster.lock().traffic.is_full(&self.cluster.options.produce)
    }

    pub fn poll(&self, timeout: Duration) -> Result<Vec<DeliveryId>, Error> {
        let mut state = self.cluster.lock();
        if !timeout.is_zero() && state.traffic.acknowledged.is_empty() && state.failure.is_none() {
            state = wait_on(&self.cluster.news, state, timeout);
        }
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(std::mem::take(&mut state.traffic.acknowledged)),
        }
    }
}
