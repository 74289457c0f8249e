//! Describing, creating and growing topics.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaRespErr;

use super::Admin;
use super::client::{ErrorLog, TIMEOUT, create};
use crate::{Error, ErrorKind, NewTopic, TopicConfig};

/// Topics that are asked for by name, at the same time.
const CONCURRENT_QUESTIONS: usize = 16;

impl Admin {
    /// The numbers of partitions of those of `names` that exist. A listing leaves out the topics that the login may
    /// not see, so the others are asked for by name, and such a topic is an error.
    pub fn find_topics<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<BTreeMap<String, i32>, Error> {
        let listed = self.topics()?;
        let (mut found, mut unlisted) = (BTreeMap::new(), Vec::new());
        for name in names {
            match listed.get(name) {
                Some(partitions) => drop(found.insert(name.clone(), *partitions)),
                None => unlisted.push(name.clone()),
            }
        }
        if !unlisted.is_empty() {
            // A client of its own, as one that has asked for a topic too early goes on taking it for absent.
            let client = create(&self.settings, self.settings.admin(), ErrorLog::default())?;
            if let Some(hidden) = self.call("list the topics", move || Ok(first_hidden(&client, &unlisted)))? {
                return Err(self.settings.denied(format!("look for {hidden}"), "Describe", &format!("topic {hidden}")));
            }
        }
        Ok(found)
    }

    /// The effective settings of topics that exist. They are empty where the brokers have no admin API.
    pub fn topic_configs<'n>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
    ) -> Result<HashMap<String, TopicConfig>, Error> {
        let mut configs: HashMap<_, _> = names.into_iter().map(|name| (name.clone(), TopicConfig::new())).collect();
        let mut names: Vec<_> = configs.keys().cloned().collect();
        names.sort();
        if names.is_empty() {
            return Ok(configs);
        }
        let Some(client) = self.topics_client()? else { return Ok(configs) };
        for chunk in names.chunks(200) {
            let (client, chunk) = (client.clone(), chunk.to_vec());
            let results = self.call("read topic settings", move || {
                let resources: Vec<_> = chunk.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
                block_on(client.describe_configs(&resources, &options()))
            })?;
            for resource in results.into_iter().flatten() {
                if let OwnedResourceSpecifier::Topic(name) = resource.specifier {
                    let entries = resource.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?)));
                    configs.insert(name, entries.collect());
                }
            }
        }
        // The client drops a topic's error, and leaves its answer empty.
        let Some(name) = names.iter().find(|name| configs[*name].is_empty()) else { return Ok(configs) };
        let action = format!("read the settings of {name}");
        if self.topics()?.contains_key(name) {
            return Err(self.settings.denied(action, "DescribeConfigs", &format!("topic {name}")));
        }
        Err(self.settings.error(action, "the topic is no longer listed"))
    }

    /// A topic that exists already is no error, as another instance may have been first. A setting that the cluster
    /// refuses is a [`Permanent`](ErrorKind::Permanent) one.
    pub fn create_topics(&self, topics: &[NewTopic]) -> Result<(), Error> {
        let Some(client) = self.topics_client()? else { return self.create_by_mention(topics) };
        for chunk in topics.chunks(100) {
            let (client, chunk) = (client.clone(), chunk.to_vec());
            let results = self.call("create topics", move || {
                let requests: Vec<_> = chunk.iter().map(request_for).collect();
                block_on(client.create_topics(&requests, &options()))
            })?;
            for result in results {
                match result {
                    Ok(_) | Err((_, Code::TopicAlreadyExists)) => {}
                    Err((topic, code)) => return Err(self.refusal("create", "Create", &topic, code)),
                }
            }
        }
        Ok(())
    }

    /// Grows topics to these numbers of partitions. One that has as many already is no error.
    pub fn add_partitions(&self, wanted: &BTreeMap<String, i32>) -> Result<(), Error> {
        let Some(client) = self.topics_client()? else { return Ok(()) };
        let wanted = wanted.clone();
        let results = self.call("add partitions", move || {
            let requests: Vec<_> =
                wanted.iter().map(|(name, count)| NewPartitions::new(name, *count as usize)).collect();
            block_on(client.create_partitions(&requests, &options()))
        })?;
        for result in results {
            match result {
                Ok(_) | Err((_, Code::InvalidPartitions)) => {}
                Err((topic, code)) => return Err(self.refusal("add partitions to", "Alter", &topic, code)),
            }
        }
        Ok(())
    }

    /// Waits until the cluster lists these topics with at least so many partitions, and returns that listing.
    pub fn await_topics(&self, wanted: &BTreeMap<String, i32>) -> Result<BTreeMap<String, i32>, Error> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let listed = self.topics()?;
            match wanted.iter().find(|(name, count)| listed.get(*name).is_none_or(|now| now < count)) {
                None => return Ok(listed),
                Some((late, _)) if Instant::now() > deadline => {
                    return Err(self
                        .settings
                        .error(format!("create {late}"), "it did not appear with enough partitions"));
                }
                Some(_) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    fn refusal(&self, action: &str, operation: &str, topic: &str, code: Code) -> Error {
        let action = format!("{action} {topic}");
        match code {
            Code::TopicAuthorizationFailed => self.settings.denied(action, operation, &format!("topic {topic}")),
            Code::InvalidConfig | Code::PolicyViolation => {
                self.settings.error(action, code).with_kind(ErrorKind::Permanent)
            }
            _ => self.settings.error(action, code),
        }
    }

    /// `None` if the brokers do not offer the admin API.
    fn topics_client(&self) -> Result<Option<Arc<AdminClient<ErrorLog>>>, Error> {
        if let Some(known) = self.topics_client.get() {
            return Ok(known.clone());
        }
        let client: Arc<AdminClient<_>> = Arc::new(create(&self.settings, self.settings.admin(), ErrorLog::default())?);
        // The question goes to a broker that is listed, as a cluster without the API has no controller either.
        let broker = self.metadata()?.brokers().first().map(|broker| broker.id());
        let probe = client.clone();
        let has_api = self.call("read topic settings", move || {
            let resource = ResourceSpecifier::Topic("__consumer_offsets");
            let answer = block_on(probe.describe_configs([&resource], &options().broker_id(broker)));
            Ok(!matches!(answer, Err(KafkaError::AdminOp(Code::UnsupportedFeature))))
        })?;
        Ok(self.topics_client.get_or_init(|| has_api.then_some(client)).clone())
    }

    /// Without the admin API, a broker creates a topic when a producer first asks about it.
    fn create_by_mention(&self, topics: &[NewTopic]) -> Result<(), Error> {
        let mut properties = self.settings.admin();
        properties.insert("allow.auto.create.topics".to_owned(), "true".to_owned());
        let producer: BaseProducer = create(&self.settings, properties, DefaultProducerContext)?;
        for topic in topics {
            let mentioned = producer.client().fetch_metadata(Some(&topic.name), TIMEOUT);
            mentioned.map_err(|error| self.settings.error(format!("create {}", topic.name), error))?;
        }
        Ok(())
    }
}

/// The first of these topics that the login may not see.
fn first_hidden(client: &BaseConsumer<ErrorLog>, names: &[String]) -> Option<String> {
    let is_hidden = |name: &&String| {
        let Ok(metadata) = client.fetch_metadata(Some(name), TIMEOUT) else { return false };
        let denial = Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
        metadata.topics().iter().any(|topic| topic.error() == denial)
    };
    std::thread::scope(|scope| {
        let shares = names.chunks(names.len().div_ceil(CONCURRENT_QUESTIONS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || share.iter().find(is_hidden))).collect();
        threads.into_iter().find_map(|thread| thread.join().ok()?.cloned())
    })
}

fn request_for(topic: &NewTopic) -> rdkafka::admin::NewTopic<'_> {
    let replication = TopicReplication::Fixed(topic.replication_factor.unwrap_or(-1));
    let request = rdkafka::admin::NewTopic::new(&topic.name, topic.partitions, replication);
    topic.config.iter().fold(request, |request, (key, value)| request.set(key, value))
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
