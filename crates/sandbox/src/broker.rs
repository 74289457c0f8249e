//! A broker in this process. It has no admin API, keeps 5 MiB a partition, and ignores `read_committed`.

use std::collections::BTreeSet;

use reschema_kafka::{Admin, ClientSettings, Fetch, MockCluster, Next, TopicPartition};

use crate::{Capture, Error, produce};

pub struct Broker(MockCluster);

impl Broker {
    pub fn start() -> Result<Self, Error> {
        Ok(Self(MockCluster::start()?))
    }

    pub fn bootstrap_servers(&self) -> String {
        self.0.bootstrap_servers()
    }

    pub fn create_topic(&self, topic: &str) -> Result<(), Error> {
        Ok(self.0.create_topic(topic, Capture::PARTITIONS)?)
    }

    /// Creates the capture's topics and fills them.
    pub fn load(&self, capture: &Capture) -> Result<(), Error> {
        for topic in capture.records.iter().map(|record| &record.topic).collect::<BTreeSet<_>>() {
            self.create_topic(topic)?;
        }
        produce(&self.bootstrap_servers(), &capture.records)
    }

    /// The values of one partition, from its start.
    pub fn values(&self, topic: &str, partition: i32) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let admin = Admin::connect(&ClientSettings::for_servers(&self.bootstrap_servers()), "sandbox")?;
        let ranges = admin.ranges_to_fetch(&[TopicPartition::new(topic, partition)])?;
        let mut values = Vec::new();
        admin.fetcher()?.fetch(&ranges, |batch| {
            values.extend(batch.records().map(|record| record.value.map(Vec::from)));
            Ok::<_, Error>(Next::Continue)
        })?;
        Ok(values)
    }
}
