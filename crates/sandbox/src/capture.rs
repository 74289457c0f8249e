//! Topics and schemas that were recorded from Kafka Connect. `testdata/README.md` has the format.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reschema_kafka::{
    ClientSettings, DEFAULT_MAX_BATCH_BYTES, DeliveryId, Headers, OutputBatch, OutputRecord, Produce, Producer,
    TopicPartition,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

#[derive(Clone, Debug, Default)]
pub struct Capture {
    /// The schemas, in the order in which they were registered.
    pub schemas: Vec<CapturedSchema>,
    pub records: Vec<CapturedRecord>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct CapturedSchema {
    pub subject: String,
    pub id: i32,
    pub schema: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CapturedRecord {
    pub topic: String,
    pub partition: i32,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// One line of a capture's file of records. Keys, values and header values are in base64.
#[derive(Deserialize)]
struct RecordLine {
    topic: String,
    partition: i32,
    timestamp: i64,
    key: Option<String>,
    value: Option<String>,
    headers: Vec<(String, Option<String>)>,
}

impl Capture {
    pub const PARTITIONS: i32 = 3;

    /// A slice of the test captures: six JDBC topics, and Debezium's `shop.public.customers`.
    pub fn demo() -> Result<Self, Error> {
        Self::parse(include_str!("../data/schemas.jsonl"), include_str!("../data/records.jsonl"))
    }

    pub fn parse(schemas: &str, records: &str) -> Result<Self, Error> {
        let bytes = |text: Option<String>| {
            text.map(|text| STANDARD.decode(text)).transpose().map_err(|error| Error::Capture(error.to_string()))
        };
        let record = |RecordLine { topic, partition, timestamp, key, value, headers }| {
            let headers =
                headers.into_iter().map(|(name, value)| Ok((name, bytes(value)?))).collect::<Result<_, Error>>()?;
            Ok(CapturedRecord { topic, partition, timestamp, key: bytes(key)?, value: bytes(value)?, headers })
        };
        Ok(Self {
            schemas: lines(schemas)?,
            records: lines(records)?.into_iter().map(record).collect::<Result<_, Error>>()?,
        })
    }
}

fn lines<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    text.lines().map(|line| serde_json::from_str(line).map_err(|error| Error::Capture(error.to_string()))).collect()
}

/// Writes the records unchanged, and waits for their acknowledgement. Their topics must exist.
pub fn produce(bootstrap_servers: &str, records: &[CapturedRecord]) -> Result<(), Error> {
    let mut batches = BTreeMap::new();
    for record in records {
        let partition = TopicPartition::new(&record.topic, record.partition);
        let output = OutputRecord {
            key: record.key.as_deref(),
            value: record.value.as_deref(),
            timestamp: Some(record.timestamp),
            copied_headers: Headers::NONE,
        };
        let batch = batches.entry(partition.clone()).or_insert_with(|| OutputBatch::new(partition));
        batch.push(&output, record.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())));
    }
    let settings = ClientSettings::for_servers(bootstrap_servers);
    let mut producer = Producer::new(&settings, DEFAULT_MAX_BATCH_BYTES, None)?;
    producer.send(DeliveryId::default(), batches.into_values().collect());
    let deadline = Instant::now() + Duration::from_secs(120);
    while producer.poll(Duration::from_millis(100))?.is_empty() {
        if Instant::now() > deadline {
            return Err(settings.error("write", "the records were not acknowledged in time").into());
        }
    }
    Ok(())
}
