//! The limit: a plain `rdkafka` copy, with a provenance header and the client settings that `run` has. It checks
//! nothing and commits nothing.

use std::fmt::Write;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message};
use reschema_kafka::{ClientSettings, DEFAULT_MAX_BATCH_BYTES};

pub fn run(servers: &str, name: &str, topics: &str, records: usize) {
    let settings = ClientSettings::for_servers(servers);
    let mut reading = ClientConfig::from_iter(settings.consumer(name, 0));
    let writing = ClientConfig::from_iter(settings.producer(DEFAULT_MAX_BATCH_BYTES, None));
    let consumer: BaseConsumer = reading.set("auto.offset.reset", "earliest").create().unwrap();
    let producer: ThreadedProducer<DefaultProducerContext> = writing.create().unwrap();
    consumer.subscribe(&topics.split(',').collect::<Vec<_>>()).unwrap();
    let (mut topic, mut source) = (String::new(), String::new());
    for input in std::iter::repeat_with(|| consumer.poll(Duration::from_millis(50))).flatten().take(records) {
        let input = input.unwrap();
        topic.clear();
        topic.extend(["out.", input.topic()]);
        source.clear();
        write!(source, "{}:{}:{}", input.topic(), input.partition(), input.offset()).unwrap();
        let headers = input
            .headers()
            .map_or_else(OwnedHeaders::new, |it| it.detach())
            .insert(Header { key: "reschema.source", value: Some(&source) });
        let mut record = BaseRecord::to(&topic).partition(input.partition()).headers(headers);
        (record.key, record.payload, record.timestamp) = (input.key(), input.payload(), input.timestamp().to_millis());
        while let Err((_, returned)) = producer.send(record) {
            std::thread::sleep(Duration::from_micros(500));
            record = returned;
        }
    }
    while producer.in_flight_count() > 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
    // Closing the clients is not part of the work.
    std::process::exit(0);
}
