//! The admin calls about topics, made without librdkafka. The crate `rdkafka` never hands a token to its admin client,
//! so that client cannot log in to MSK. The versions of the requests are those that Kafka 2.4 to 4 all take.

use std::collections::BTreeMap;

use super::Login;
use super::connection::{Api, Connection, Failure};
use super::messages::{Reply, Request};
use crate::topic::{TopicAdmin, TopicOutcome};
use crate::{ClientSettings, NewTopic, TopicConfig};

const METADATA: Api = Api { key: 3, version: 4 };
const CREATE_TOPICS: Api = Api { key: 19, version: 4 };
const DESCRIBE_CONFIGS: Api = Api { key: 32, version: 2 };
const CREATE_PARTITIONS: Api = Api { key: 37, version: 1 };

const TOPIC_RESOURCE: i8 = 2;
const OPERATION_TIMEOUT_MS: i32 = 15_000;
/// The last field of each of these requests is a flag, such as `validate_only`.
const FALSE: i8 = 0;

pub(crate) struct MskAdmin {
    pub settings: ClientSettings,
    pub login: Login,
}

impl TopicAdmin for MskAdmin {
    fn describe(&self, names: &[String]) -> Result<Vec<(String, TopicConfig)>, String> {
        let mut request = Request::default();
        request.array(names.iter(), |request, name| {
            request.int8(TOPIC_RESOURCE).string(name).null_array();
        });
        let setting = |reply: &mut Reply<'_>| {
            let (name, value, _flags) = (reply.string()?, reply.nullable_string()?, reply.take(3)?);
            let _synonyms =
                reply.array(|reply| Some((reply.string()?, reply.nullable_string()?, reply.take(1)?.len())))?;
            Some(value.map(|value| (name, value)))
        };
        self.ask(DESCRIBE_CONFIGS, request.int8(FALSE), |reply| {
            let (_code, _message, _resource) = (reply.int16()?, reply.nullable_string()?, reply.take(1)?);
            Some((reply.string()?, reply.array(setting)?.into_iter().flatten().collect()))
        })
    }

    fn create(&self, topics: &[NewTopic]) -> Result<Vec<TopicOutcome>, String> {
        let mut request = Request::default();
        request.array(topics.iter(), |request, topic| {
            let replicas = topic.replication_factor.and_then(|factor| factor.try_into().ok()).unwrap_or(-1);
            let assignments = 0;
            request.string(&topic.name).int32(topic.partitions).int16(replicas).int32(assignments);
            request.array(topic.config.iter(), |request, (name, value)| {
                request.string(name).string(value);
            });
        });
        self.ask(CREATE_TOPICS, request.int32(OPERATION_TIMEOUT_MS).int8(FALSE), outcome)
    }

    fn grow(&self, wanted: &BTreeMap<String, i32>) -> Result<Vec<TopicOutcome>, String> {
        let mut request = Request::default();
        request.array(wanted.iter(), |request, (name, count)| {
            request.string(name).int32(*count).null_array();
        });
        self.ask(CREATE_PARTITIONS, request.int32(OPERATION_TIMEOUT_MS).int8(FALSE), outcome)
    }
}

impl MskAdmin {
    /// `read` reads the result for one topic. These calls are rare, so each has a connection of its own, and none
    /// outlives its token.
    fn ask<T>(
        &self,
        api: Api,
        request: &Request,
        read: impl Fn(&mut Reply<'_>) -> Option<T>,
    ) -> Result<Vec<T>, String> {
        let results = |reply: &mut Reply<'_>| {
            let _throttle_ms = reply.int32()?;
            reply.array(read)
        };
        let answer = self.controller().and_then(|mut controller| controller.ask(api, request, results));
        answer.map_err(|error| error.to_string())
    }

    fn controller(&self) -> Result<Connection, Failure> {
        let open = |address: &str| Connection::open(address, &self.settings, &self.login);
        let mut any = Err(Failure::from("there is no broker"));
        for server in self.settings.servers().unwrap_or_default().split([',', ' ']).filter(|server| !server.is_empty())
        {
            any = any.or_else(|_| open(server.rsplit("://").next().unwrap_or(server)));
        }
        let (mut any, topics) = (any?, 0);
        let controller = any.ask(METADATA, Request::default().int32(topics).int8(FALSE), |reply| {
            let _throttle_ms = reply.int32()?;
            let brokers = reply.array(|reply| {
                let (id, host, port, _rack) =
                    (reply.int32()?, reply.string()?, reply.int32()?, reply.nullable_string()?);
                Some((id, format!("{host}:{port}")))
            })?;
            let (_cluster, controller) = (reply.nullable_string()?, reply.int32()?);
            Some(brokers.into_iter().find(|(id, _)| *id == controller))
        })?;
        controller.map_or(Ok(any), |(_, address)| open(&address))
    }
}

fn outcome(reply: &mut Reply<'_>) -> Option<TopicOutcome> {
    let (topic, code, _message) = (reply.string()?, reply.int16()?, reply.nullable_string()?);
    Some(TopicOutcome { topic, code: code.into() })
}
