//! The admin calls about topics, made with the native client's connections. The crate `rdkafka` never hands a token to
//! its admin client, so that client cannot log in to MSK.

use std::collections::BTreeMap;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DescribeConfigsRequest, MetadataRequest, TopicName,
};

use crate::native::{
    BrokerAddress, Connection, ConnectionError, Dialer, NativeOptions, Request, str_bytes, topic_name,
};
use crate::topic::{TopicAdmin, TopicOutcome};
use crate::{ClientSettings, Error, NewTopic, TopicConfig};

const TOPIC_RESOURCE: i8 = 2;
const OPERATION_TIMEOUT_MS: i32 = 15_000;
const DEFAULT_REPLICATION_FACTOR: i16 = -1;

pub(crate) struct MskAdmin {
    dialer: Dialer,
    bootstrap: Vec<BrokerAddress>,
}

impl TopicAdmin for MskAdmin {
    fn describe(&self, names: &[String]) -> Result<Vec<(String, TopicConfig)>, String> {
        let resource = |topic: &String| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(str_bytes(topic))
                .with_configuration_keys(None)
        };
        let request = DescribeConfigsRequest::default().with_resources(names.iter().map(resource).collect());
        let mut configs = Vec::new();
        for topic in self.call_controller(&request)?.results {
            let settings = topic.configs.iter();
            let settings =
                settings.filter_map(|setting| Some((setting.name.to_string(), setting.value.as_ref()?.to_string())));
            configs.push((topic.resource_name.to_string(), settings.collect()));
        }
        Ok(configs)
    }

    fn create(&self, topics: &[NewTopic]) -> Result<Vec<TopicOutcome>, String> {
        let setting = |(key, value): (&String, &String)| {
            CreatableTopicConfig::default().with_name(str_bytes(key)).with_value(Some(str_bytes(value)))
        };
        let creatable = |topic: &NewTopic| {
            let replicas = topic.replication_factor.and_then(|factor| factor.try_into().ok());
            CreatableTopic::default()
                .with_name(topic_name(&topic.name))
                .with_num_partitions(topic.partitions)
                .with_replication_factor(replicas.unwrap_or(DEFAULT_REPLICATION_FACTOR))
                .with_configs(topic.config.iter().map(setting).collect())
        };
        let request = CreateTopicsRequest::default()
            .with_topics(topics.iter().map(creatable).collect())
            .with_timeout_ms(OPERATION_TIMEOUT_MS);
        Ok(self.call_controller(&request)?.topics.iter().map(|topic| outcome(&topic.name, topic.error_code)).collect())
    }

    fn grow(&self, wanted: &BTreeMap<String, i32>) -> Result<Vec<TopicOutcome>, String> {
        let growth = |(topic, count): (&String, &i32)| {
            CreatePartitionsTopic::default().with_name(topic_name(topic)).with_count(*count).with_assignments(None)
        };
        let request = CreatePartitionsRequest::default()
            .with_topics(wanted.iter().map(growth).collect())
            .with_timeout_ms(OPERATION_TIMEOUT_MS);
        Ok(self.call_controller(&request)?.results.iter().map(|topic| outcome(&topic.name, topic.error_code)).collect())
    }
}

impl MskAdmin {
    pub fn new(settings: &ClientSettings) -> Result<Self, Error> {
        let options = NativeOptions::read(settings);
        Ok(Self { dialer: Dialer::new(settings, &options)?, bootstrap: options.bootstrap })
    }

    /// Sends a request to the controller. These calls are rare, so each opens its own connection, and no connection
    /// outlives its token.
    fn call_controller<R: Request>(&self, request: &R) -> Result<R::Response, String> {
        let reply = self.controller().and_then(|mut controller| {
            let version = controller.version::<R>()?;
            controller.call_with_wait(request, version, OPERATION_TIMEOUT_MS)
        });
        reply.map_err(|error| error.to_string())
    }

    fn controller(&self) -> Result<Connection, ConnectionError> {
        let mut connected = Err(std::io::Error::other("bootstrap.servers names no broker").into());
        for address in &self.bootstrap {
            connected = connected.or_else(|_| self.dialer.connect(address));
        }
        let mut any_broker = connected?;
        let version = any_broker.version::<MetadataRequest>()?;
        let cluster = any_broker.call(&MetadataRequest::default().with_topics(Some(Vec::new())), version)?;
        let controller = cluster.brokers.iter().find(|broker| broker.node_id == cluster.controller_id);
        controller.and_then(BrokerAddress::of_broker).map_or(Ok(any_broker), |address| self.dialer.connect(&address))
    }
}

fn outcome(topic: &TopicName, code: i16) -> TopicOutcome {
    TopicOutcome { topic: topic.to_string(), code: code.into() }
}
