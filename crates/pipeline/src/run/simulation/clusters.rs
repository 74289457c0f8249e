//! The job's source and target, which are one cluster or two.

use std::collections::BTreeMap;
use std::time::Duration;

use reschema_kafka::{ClientSettings, Commit, Error, OffsetRange, Record, TopicPartition};
use reschema_sandbox::memory::MemoryKafka;

use crate::positions::{LogReader, PositionsOwner, PositionsStore, PositionsTopic};

#[derive(Clone)]
pub(super) struct MemoryClusters {
    pub source: MemoryKafka,
    pub target: MemoryKafka,
    /// The positions topic, if source and target are two clusters.
    pub store: Option<PositionsStore<MemoryLogReader>>,
}

#[derive(Clone)]
pub(super) struct MemoryLogReader {
    kafka: MemoryKafka,
    settings: ClientSettings,
    /// Set for the checker, which reads what is committed so far and does not wait for open transactions.
    is_checker: bool,
}

impl MemoryClusters {
    pub fn one(seed: u64) -> Self {
        let kafka = MemoryKafka::new(seed);
        Self { source: kafka.clone(), target: kafka, store: None }
    }

    pub fn two(seed: u64, slots: i32) -> Self {
        let source = MemoryKafka::new(seed);
        let target = MemoryKafka::new(seed.rotate_left(32) ^ 1);
        let owner = PositionsOwner { name: "job".to_owned(), source: "source".to_owned(), slots };
        let topic = PositionsTopic { name: "positions".into(), owner };
        for slot in topic.slots() {
            target.create_partition(slot);
        }
        let logs = |kafka: &MemoryKafka| MemoryLogReader {
            kafka: kafka.clone(),
            settings: ClientSettings::for_servers("memory"),
            is_checker: false,
        };
        let store = PositionsStore { topic, source: logs(&source), target: logs(&target), patience: Duration::ZERO };
        Self { source, target, store: Some(store) }
    }

    pub fn each(&self) -> impl Iterator<Item = &MemoryKafka> {
        [&self.source].into_iter().chain(self.store.is_some().then_some(&self.target))
    }

    pub fn now(&self) -> Duration {
        self.source.now()
    }

    /// The positions that the job would continue from, wherever they are kept.
    pub fn positions(&self) -> BTreeMap<TopicPartition, Commit> {
        let Some(mut store) = self.store.clone() else { return self.source.commits() };
        store.target.is_checker = true;
        store.read(&store.topic.slots()).unwrap()
    }
}

impl LogReader for MemoryLogReader {
    fn settings(&self) -> &ClientSettings {
        &self.settings
    }

    fn high_watermarks(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, Error> {
        Ok(partitions.iter().map(|partition| self.kafka.high_watermark(partition)).collect())
    }

    fn offset_ranges(&self, partitions: &[TopicPartition]) -> Result<Vec<OffsetRange>, Error> {
        let range = |partition| match self.is_checker {
            true => OffsetRange { start: 0, end: self.kafka.high_watermark(partition) },
            false => self.kafka.offset_range(partition),
        };
        Ok(partitions.iter().map(range).collect())
    }

    fn read(
        &self,
        ranges: &[(TopicPartition, OffsetRange)],
        mut visit: impl FnMut(&TopicPartition, Record<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for (partition, range) in ranges {
            self.kafka.records(partition, *range).iter().try_for_each(|record| visit(partition, record.as_record()))?;
        }
        Ok(())
    }
}
