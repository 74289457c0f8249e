//! Setting up topics and subjects on the real servers, and reading them back.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use reschema_sandbox::{Capture, CapturedRecord, produce};
use reschema_schema_model::Level;
use reschema_testkit::testdata;
use reschema_wire::{Registry, SchemaText};

use super::servers::{APICURIO, APICURIO_3, EMPTY_REGISTRY, KAFKA};
use super::{Finished, Folder, Running, wait_until};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Stage {
    pub kafka: String,
    pub registry: Registry,
    pub admin: AdminClient<DefaultClientContext>,
    pub folder: Folder,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Stage {
    /// Apicurio fails on concurrent writes, so tests take turns at it.
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self { _turn: Some(TURN.lock().unwrap_or_else(PoisonError::into_inner)), ..Self::with_registry(&APICURIO.url) }
    }

    pub fn with_apicurio_3() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self {
            _turn: Some(TURN.lock().unwrap_or_else(PoisonError::into_inner)),
            ..Self::with_registry(&APICURIO_3.url)
        }
    }

    pub fn with_registry(url: &str) -> Self {
        Self::on(&KAFKA.address, url)
    }

    /// For records that have no schemas.
    pub fn schemaless() -> Self {
        Self::schemaless_on(&KAFKA.address)
    }

    pub fn schemaless_on(kafka: &str) -> Self {
        Self::on(kafka, &EMPTY_REGISTRY.url())
    }

    pub fn on(kafka: &str, url: &str) -> Self {
        let admin = client(kafka).set("isolation.level", "read_uncommitted").create().unwrap();
        Self {
            kafka: kafka.to_owned(),
            registry: Registry::builder(url).build().unwrap(),
            admin,
            folder: Folder::new(),
            _turn: None,
        }
    }

    pub fn client(&self) -> ClientConfig {
        client(&self.kafka)
    }

    /// Starts a command with the flags that name the servers.
    pub fn start(&self, line: &str) -> Running {
        self.folder.start(&format!("{line} --bootstrap-server {} --registry {}", self.kafka, self.registry.url()))
    }

    pub fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let new =
            settings.iter().fold(NewTopic::new(topic, partitions, TopicReplication::Fixed(-1)), |new, (key, value)| {
                new.set(key, value)
            });
        block_on(self.admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic is listed", || self.partitions(topic) == partitions);
    }

    pub fn create_all(&self, topics: impl Iterator<Item = String>, partitions: i32) {
        let names: Vec<_> = topics.collect();
        let new: Vec<_> =
            names.iter().map(|name| NewTopic::new(name, partitions, TopicReplication::Fixed(-1))).collect();
        assert!(block_on(self.admin.create_topics(&new, &AdminOptions::new())).unwrap().iter().all(Result::is_ok));
        wait_until("the topics are listed", || names.last().is_none_or(|name| self.partitions(name) == partitions));
    }

    /// Adds partitions until the topic has this many.
    pub fn grow(&self, topic: &str, partitions: i32) {
        let growth = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin.create_partitions([&growth], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the new partitions are listed", || self.partitions(topic) == partitions);
    }

    pub fn delete(&self, topic: &str) {
        block_on(self.admin.delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic is gone", || self.partitions(topic) == 0);
    }

    /// 0 if there is no such topic.
    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = self.admin.inner().fetch_metadata(None, TIMEOUT).unwrap();
        metadata
            .topics()
            .iter()
            .find(|listed| listed.name() == topic)
            .map_or(0, |listed| listed.partitions().len() as i32)
    }

    pub fn setting(&self, topic: &str, key: &str) -> String {
        let described = block_on(self.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &AdminOptions::new()));
        described.unwrap().remove(0).unwrap().get(key).unwrap().value.clone().unwrap()
    }

    /// Replaces all of the topic's own settings.
    pub fn set(&self, topic: &str, settings: &[(&str, &str)]) {
        let config =
            AlterConfig { specifier: ResourceSpecifier::Topic(topic), entries: settings.iter().copied().collect() };
        block_on(self.admin.alter_configs([&config], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the settings apply", || settings.iter().all(|(key, value)| self.setting(topic, key) == *value));
    }

    /// Returns the prefix for datums of this schema.
    pub fn register(&self, subject: &str, schema: &str) -> Vec<u8> {
        [&[0][..], &self.registry.register(subject, &SchemaText::new(schema)).unwrap().to_be_bytes()].concat()
    }

    /// The texts of a subject's versions.
    pub fn history(&self, subject: &str) -> Vec<String> {
        self.registry
            .versions(subject)
            .unwrap()
            .into_iter()
            .map(|number| self.registry.version(subject, number).unwrap().unwrap().schema.text)
            .collect()
    }

    pub fn produce(&self, records: &[CapturedRecord]) {
        produce(&self.kafka, records).unwrap();
    }

    /// Loads a capture with `prefix` before each name, at BACKWARD as it was recorded. Returns its topics.
    pub fn load(&self, name: &str, prefix: &str) -> BTreeSet<String> {
        let [schemas, records] = ["schemas", "records"].map(|file| testdata(&format!("captures/{name}/{file}.jsonl")));
        let Capture { schemas, mut records } = Capture::parse(&schemas, &records).unwrap();
        let mut frames = HashMap::new();
        for it in schemas {
            let subject = format!("{prefix}{}", it.subject);
            frames.insert(it.id.to_be_bytes(), self.register(&subject, &it.schema));
            self.registry.set_level(&subject, Level::Backward).unwrap();
        }
        for record in &mut records {
            record.topic.insert_str(0, prefix);
            for framed in [&mut record.key, &mut record.value].into_iter().flatten() {
                let frame = &frames[&framed[1..5]];
                framed[..5].copy_from_slice(frame);
            }
        }
        let topics: BTreeSet<_> = records.iter().map(|record| record.topic.clone()).collect();
        topics.iter().for_each(|topic| self.create(topic, Capture::PARTITIONS, &[]));
        self.produce(&records);
        topics
    }

    /// All records of a topic, by partition and offset.
    pub fn read(&self, topic: &str) -> Vec<CapturedRecord> {
        let mut list = TopicPartitionList::new();
        let mut open = self.partitions(topic);
        (0..open).for_each(|partition| list.add_partition_offset(topic, partition, Offset::Beginning).unwrap());
        let consumer = self.consumer("tests");
        consumer.assign(&list).unwrap();
        let mut records = Vec::new();
        let mut ended = BTreeSet::new();
        while open > 0 {
            match consumer.poll(TIMEOUT).expect("the topic is read to its end") {
                Err(KafkaError::PartitionEOF(partition)) => open -= i32::from(ended.insert(partition)),
                Err(error) => eprintln!("reading {topic}: {error}"),
                Ok(it) => records.push(CapturedRecord {
                    topic: topic.to_owned(),
                    partition: it.partition(),
                    timestamp: it.timestamp().to_millis().unwrap_or(-1),
                    key: it.key().map(<[u8]>::to_vec),
                    value: it.payload().map(<[u8]>::to_vec),
                    headers: it
                        .headers()
                        .iter()
                        .flat_map(|headers| headers.iter())
                        .map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec)))
                        .collect(),
                }),
            }
        }
        records.sort_by_key(|record| record.partition);
        records
    }

    /// A group's commit for partition 0.
    pub fn committed(&self, group: &str, topic: &str) -> Option<i64> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, 0);
        let consumer = self.consumer(group);
        let mut found = None;
        wait_until("the coordinator answers", || {
            found = consumer.committed_offsets(list.clone(), TIMEOUT).ok();
            found.is_some()
        });
        found?.elements()[0].offset().to_raw().filter(|offset| *offset >= 0)
    }

    /// Commits for a group from outside it, one offset for each partition.
    pub fn commit(&self, group: &str, topic: &str, offsets: &[i64]) {
        let mut list = TopicPartitionList::new();
        (0..)
            .zip(offsets)
            .for_each(|(partition, at)| list.add_partition_offset(topic, partition, Offset::Offset(*at)).unwrap());
        self.consumer(group).commit(&list, CommitMode::Sync).unwrap();
    }

    /// As when its offsets expire.
    pub fn delete_group(&self, group: &str) {
        block_on(self.admin.delete_groups(&[group], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// How many members a group has; `None` while it is empty or rebalancing.
    pub fn stable_members(&self, group: &str) -> Option<usize> {
        let list = self.admin.inner().fetch_group_list(Some(group), TIMEOUT).ok()?;
        let stable = list.groups().iter().find(|listed| listed.name() == group && listed.state() == "Stable")?;
        Some(stable.members().len())
    }

    #[track_caller]
    pub fn await_members(&self, group: &str, count: usize) {
        wait_until(&format!("group {group} has {count} members"), || self.stable_members(group) == Some(count));
    }

    /// Deletes the records of partition 0 before `offset`, as retention would.
    pub fn truncate(&self, topic: &str, offset: i64) {
        let mut before = TopicPartitionList::new();
        before.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        block_on(self.admin.delete_records(&before, &AdminOptions::new())).unwrap();
    }

    /// The end offset of partition 0, with records that are not committed yet; 0 if there is no such topic.
    pub fn end(&self, topic: &str) -> i64 {
        // A client that has asked for a topic too early goes on taking it for absent.
        let watermarks =
            (self.partitions(topic) > 0).then(|| self.admin.inner().fetch_watermarks(topic, 0, Duration::from_secs(2)));
        watermarks.and_then(Result::ok).map_or(0, |bounds| bounds.1)
    }

    /// Waits until no open transaction hides records of the topic.
    pub fn await_settled(&self, topic: &str) {
        let [reader, writer] = ["read_committed", "read_uncommitted"]
            .map(|isolation| self.client().set("isolation.level", isolation).create::<BaseConsumer>().unwrap());
        for partition in 0..self.partitions(topic) {
            let end = |client: &BaseConsumer| client.fetch_watermarks(topic, partition, TIMEOUT).unwrap().1;
            let written = end(&writer);
            wait_until(
                &format!("partition {partition} is stable up to {written}, and not only {}", end(&reader)),
                || end(&reader) >= written,
            );
        }
    }

    pub fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.client();
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").create().unwrap()
    }
}

fn client(kafka: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", kafka).set("log_level", "0").set("allow.auto.create.topics", "false");
    config
}

pub fn avro(topic: &str, frame: &[u8], body: &[u8]) -> CapturedRecord {
    CapturedRecord {
        topic: topic.to_owned(),
        timestamp: 1000,
        value: Some([frame, body].concat()),
        ..Default::default()
    }
}

/// JSON records `{"a":{"n":…}}`, dealt over the partitions.
pub fn numbered(topic: &str, partitions: i32, numbers: std::ops::Range<i32>) -> Vec<CapturedRecord> {
    let value = |n| Some(format!(r#"{{"a":{{"n":{n}}}}}"#).into_bytes());
    numbers
        .map(|n| CapturedRecord {
            topic: topic.to_owned(),
            partition: n % partitions,
            timestamp: 1000,
            value: value(n),
            ..Default::default()
        })
        .collect()
}

/// Like [`numbered`], with the number as the key.
pub fn numbered_with_keys(topic: &str, partitions: i32, numbers: std::ops::Range<i32>) -> Vec<CapturedRecord> {
    let mut records = numbered(topic, partitions, numbers.clone());
    for (record, number) in records.iter_mut().zip(numbers) {
        record.key = Some(number.to_string().into_bytes());
    }
    records
}

/// The flags of a job that is named after `topic`, and copies its JSON records to `out.<topic>`.
pub fn json_job(topic: &str) -> String {
    format!("--name {topic} --topics {topic} --to out.{topic} --set value.format=json --set key.format=bytes")
}
