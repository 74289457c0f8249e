//! Describing, creating and growing topics.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::admin::AdminClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaRespErr;

use super::Admin;
use super::client::{ErrorLog, TIMEOUT, create, create_consumer};
use super::topic_admin::has_admin_api;
use crate::topic::{TopicAdmin, TopicOutcome};
use crate::{Error, ErrorKind, NewTopic, TopicConfig};

/// How many topics are looked up by name at the same time.
const CONCURRENT_LOOKUPS: usize = 16;

/// The client for the admin API. It is opened when it is needed.
pub(super) enum TopicsClient {
    Closed,
    Open(Arc<dyn TopicAdmin>),
    /// The brokers have no admin API.
    Unsupported,
}

impl Admin {
    /// Closes the client for the admin API now; it is opened again if it is needed. Closing takes up to 100 ms, so an
    /// idle thread calls this to keep that delay from the end of the command.
    pub fn close_topics_client(&self) {
        let mut state = self.lock_topics_client();
        if matches!(*state, TopicsClient::Open(_)) {
            let client = std::mem::replace(&mut *state, TopicsClient::Closed);
            // Other threads must not wait for the lock while the client closes.
            drop(state);
            drop(client);
        }
    }

    /// The number of partitions of each topic in `names` that exists. A listing leaves out topics that the user may not
    /// describe, so unlisted topics are looked up by name, and a topic that is hidden in this way is an error.
    pub fn find_topics<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<BTreeMap<String, i32>, Error> {
        let listed = self.topics()?;
        let mut found = BTreeMap::new();
        let mut unlisted = Vec::new();
        for name in names {
            match listed.get(name) {
                Some(partitions) => drop(found.insert(name.clone(), *partitions)),
                None => unlisted.push(name.clone()),
            }
        }
        if !unlisted.is_empty() {
            // This needs a separate client: once librdkafka has asked for a topic that does not exist yet, it goes on
            // treating the topic as absent.
            let client = create_consumer(&self.settings, self.settings.admin(), ErrorLog::default())?;
            if let Some(hidden) =
                self.call("list the topics", move || Ok::<_, String>(first_hidden(&client, &unlisted)))?
            {
                let action = format!("check whether topic {hidden} exists");
                return Err(self.settings.denied(action, "Describe", &format!("topic {hidden}")));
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
            let client = client.clone();
            let chunk = chunk.to_vec();
            configs.extend(self.call("read topic settings", move || client.describe(&chunk))?);
        }
        // The `rdkafka` crate drops the error for a single topic, and leaves that topic's configuration empty.
        let Some(name) = names.iter().find(|name| configs[*name].is_empty()) else { return Ok(configs) };
        let action = format!("read the settings of topic {name}");
        if self.topics()?.contains_key(name) {
            return Err(self.settings.denied(action, "DescribeConfigs", &format!("topic {name}")));
        }
        Err(self.settings.error(action, "the topic is no longer listed"))
    }

    /// Creates topics. It is not an error if a topic exists already, because another instance may have created it
    /// first. A setting that the cluster refuses is a [`Permanent`](ErrorKind::Permanent) error.
    pub fn create_topics(&self, topics: &[NewTopic]) -> Result<(), Error> {
        let Some(client) = self.topics_client()? else { return self.auto_create(topics) };
        for chunk in topics.chunks(100) {
            let client = client.clone();
            let chunk = chunk.to_vec();
            let outcomes = self.call("create topics", move || client.create(&chunk))?;
            self.check(outcomes, Code::TopicAlreadyExists, "create", "Create")?;
        }
        Ok(())
    }

    /// Grows topics to these numbers of partitions. It is not an error if a topic has that many already.
    pub fn add_partitions(&self, wanted: &BTreeMap<String, i32>) -> Result<(), Error> {
        let Some(client) = self.topics_client()? else { return Ok(()) };
        let wanted = wanted.clone();
        let outcomes = self.call("add partitions", move || client.grow(&wanted))?;
        self.check(outcomes, Code::InvalidPartitions, "add partitions to", "Alter")
    }

    /// Waits until the cluster lists these topics with at least so many partitions, and returns that listing.
    pub fn await_topics(&self, wanted: &BTreeMap<String, i32>) -> Result<BTreeMap<String, i32>, Error> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let listed = self.topics()?;
            match wanted.iter().find(|(name, count)| listed.get(*name).is_none_or(|actual| actual < count)) {
                None => return Ok(listed),
                Some((late, _)) if Instant::now() > deadline => {
                    let reason = "the cluster did not list the topic with enough partitions in time";
                    return Err(self.settings.error(format!("create topic {late}"), reason));
                }
                Some(_) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    /// Fails on the first topic with an error. The code `already_done` counts as success.
    fn check(
        &self,
        outcomes: Vec<TopicOutcome>,
        already_done: Code,
        action: &str,
        operation: &str,
    ) -> Result<(), Error> {
        for TopicOutcome { topic, code } in outcomes {
            let code = RDKafkaRespErr::try_from(code).map_or(Code::Unknown, Code::from);
            if code != Code::NoError && code != already_done {
                return Err(self.topic_error(action, operation, &topic, code));
            }
        }
        Ok(())
    }

    fn topic_error(&self, action: &str, operation: &str, topic: &str, code: Code) -> Error {
        let action = format!("{action} topic {topic}");
        match code {
            Code::TopicAuthorizationFailed => self.settings.denied(action, operation, &format!("topic {topic}")),
            Code::InvalidConfig | Code::PolicyViolation => {
                self.settings.error(action, code).with_kind(ErrorKind::Permanent)
            }
            _ => self.settings.error(action, code),
        }
    }

    /// The client for the admin API, or `None` if the brokers do not offer that API.
    fn topics_client(&self) -> Result<Option<Arc<dyn TopicAdmin>>, Error> {
        #[cfg(feature = "msk-iam")]
        if self.settings.msk_login().is_some() {
            return Ok(Some(Arc::new(crate::msk::admin::MskAdmin::new(&self.settings)?)));
        }
        match &*self.lock_topics_client() {
            TopicsClient::Open(client) => return Ok(Some(client.clone())),
            TopicsClient::Unsupported => return Ok(None),
            TopicsClient::Closed => {}
        }
        let client: Arc<AdminClient<_>> = Arc::new(create(&self.settings, self.settings.admin(), ErrorLog::default())?);

        let broker = self.metadata()?.brokers().first().map(|broker| broker.id());
        let probe = client.clone();
        let has_api = self.call("read topic settings", move || Ok::<_, String>(has_admin_api(&probe, broker)))?;
        *self.lock_topics_client() =
            if has_api { TopicsClient::Open(client.clone()) } else { TopicsClient::Unsupported };
        Ok(has_api.then_some(client))
    }

    fn lock_topics_client(&self) -> MutexGuard<'_, TopicsClient> {
        self.topics_client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Without the admin API, a broker creates a topic when a producer first asks about it.
    fn auto_create(&self, topics: &[NewTopic]) -> Result<(), Error> {
        let mut properties = self.settings.admin();
        properties.insert("allow.auto.create.topics".to_owned(), "true".to_owned());
        let producer: BaseProducer = create(&self.settings, properties, DefaultProducerContext)?;
        for topic in topics {
            let mentioned = producer.client().fetch_metadata(Some(&topic.name), TIMEOUT);
            mentioned.map_err(|error| self.settings.error(format!("create topic {}", topic.name), error))?;
        }
        Ok(())
    }
}

/// The first of these topics that the user may not describe.
fn first_hidden(client: &BaseConsumer<ErrorLog>, names: &[String]) -> Option<String> {
    let is_hidden = |name: &&String| {
        let Ok(metadata) = client.fetch_metadata(Some(name), TIMEOUT) else { return false };
        let denial = Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
        metadata.topics().iter().any(|topic| topic.error() == denial)
    };
    std::thread::scope(|scope| {
        let shares = names.chunks(names.len().div_ceil(CONCURRENT_LOOKUPS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || share.iter().find(is_hidden))).collect();
        threads.into_iter().find_map(|thread| thread.join().ok()?.cloned())
    })
}
