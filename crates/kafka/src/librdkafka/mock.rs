//! librdkafka's mock cluster. It has no admin API, keeps 5 MiB a partition, and ignores `read_committed`.

use rdkafka::error::KafkaError;
use rdkafka::producer::DefaultProducerContext;

use crate::{ClientSettings, Error};

/// One broker in this process, on loopback.
pub struct MockCluster(rdkafka::mocking::MockCluster<'static, DefaultProducerContext>);

impl MockCluster {
    pub fn start() -> Result<Self, Error> {
        rdkafka::mocking::MockCluster::new(1).map(Self).map_err(|error| failure("start", &error))
    }

    pub fn bootstrap_servers(&self) -> String {
        self.0.bootstrap_servers()
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) -> Result<(), Error> {
        self.0.create_topic(topic, partitions, 1).map_err(|error| failure("create a topic", &error))
    }
}

fn failure(action: &str, error: &KafkaError) -> Error {
    ClientSettings::for_servers("the mock cluster").error(action, error)
}
