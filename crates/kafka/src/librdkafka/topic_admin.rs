//! librdkafka's admin client.

use std::collections::BTreeMap;

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication, TopicResult,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::client::{ErrorLog, TIMEOUT};
use crate::topic::{TopicAdmin, TopicOutcome};
use crate::{NewTopic, TopicConfig};

impl TopicAdmin for AdminClient<ErrorLog> {
    fn describe(&self, names: &[String]) -> Result<Vec<(String, TopicConfig)>, String> {
        let resources: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let results = block_on(self.describe_configs(&resources, &options())).map_err(|error| error.to_string())?;
        let mut described = Vec::new();
        for resource in results.into_iter().flatten() {
            if let OwnedResourceSpecifier::Topic(name) = resource.specifier {
                let entries = resource.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?)));
                described.push((name, entries.collect()));
            }
        }
        Ok(described)
    }

    fn create(&self, topics: &[NewTopic]) -> Result<Vec<TopicOutcome>, String> {
        let requests: Vec<_> = topics.iter().map(request_for).collect();
        outcomes(block_on(self.create_topics(&requests, &options())))
    }

    fn grow(&self, wanted: &BTreeMap<String, i32>) -> Result<Vec<TopicOutcome>, String> {
        let requests: Vec<_> = wanted.iter().map(|(name, count)| NewPartitions::new(name, *count as usize)).collect();
        outcomes(block_on(self.create_partitions(&requests, &options())))
    }
}

/// Whether the brokers offer the admin API. The request goes to the given broker, because a cluster without the API has
/// no controller to send it to.
pub(super) fn has_admin_api(client: &AdminClient<ErrorLog>, broker: Option<i32>) -> bool {
    let resource = ResourceSpecifier::Topic("__consumer_offsets");
    let answer = block_on(client.describe_configs([&resource], &options().broker_id(broker)));
    !matches!(answer, Err(KafkaError::AdminOp(Code::UnsupportedFeature)))
}

fn outcomes(results: KafkaResult<Vec<TopicResult>>) -> Result<Vec<TopicOutcome>, String> {
    let outcome = |result| match result {
        Ok(topic) => TopicOutcome { topic, code: 0 },
        Err((topic, code)) => TopicOutcome { topic, code: code as i32 },
    };
    results.map(|results| results.into_iter().map(outcome).collect()).map_err(|error| error.to_string())
}

fn request_for(topic: &NewTopic) -> rdkafka::admin::NewTopic<'_> {
    let replication = TopicReplication::Fixed(topic.replication_factor.unwrap_or(-1));
    let request = rdkafka::admin::NewTopic::new(&topic.name, topic.partitions, replication);
    topic.config.iter().fold(request, |request, (key, value)| request.set(key, value))
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
