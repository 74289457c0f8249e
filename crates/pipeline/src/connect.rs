//! A job, connected to its clusters and registries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reschema_kafka::Admin;
use reschema_transform::ConfigError;
use reschema_transform::internal::closest;
use reschema_wire::internal::{Access, Registrar};

use crate::job::{DEAD_LETTER_KEY, Selection};
use crate::placement::Partitioning;
use crate::{Error, Job, Side};

pub(crate) struct ConnectedJob<'a> {
    pub job: &'a Job,
    pub access: Access,
    pub partitioning: Partitioning,
    pub registrar: Registrar,
    pub clusters: Clusters,
    selection: &'a Selection,
}

/// Admin clients for the source and the target cluster, both bound to one consumer group.
#[derive(Clone)]
pub(crate) struct Clusters {
    pub source: Arc<Admin>,
    pub target: Arc<Admin>,
}

impl Clusters {
    pub fn connect(job: &Job, group: &str) -> Result<Self, Error> {
        let source = Arc::new(connect_source(job, group)?);
        let target = if job.source == job.target { source.clone() } else { Admin::connect(&job.target, group)?.into() };
        Ok(Self { source, target })
    }

    pub fn are_one(&self) -> bool {
        self.source.is_same_cluster(&self.target)
    }
}

impl<'a> ConnectedJob<'a> {
    /// Checks all of the job's keys before it calls any server.
    pub fn new(job: &'a Job, group: &str, access: Access) -> Result<Self, Error> {
        let selection = job.selection()?;
        let registrar = job.registrar(access)?;
        let partitioning = job.partitioning()?;
        let clusters = Clusters::connect(job, group)?;

        let connected = Self { job, access, partitioning, registrar, clusters, selection };
        if let Some(letters) = &job.errors.dead_letters
            && connected.reads_target(&letters.topic)?
        {
            let why = format!("names a topic that the job reads, {}; choose another topic", letters.topic);
            return Err(ConfigError::new(DEAD_LETTER_KEY, why).into());
        }
        Ok(connected)
    }

    /// Returns a job that shares these Kafka connections, and has its own registrar with another access.
    pub fn with_access(&self, access: Access) -> Result<Self, Error> {
        Ok(Self { access, registrar: self.job.registrar(access)?, clusters: self.clusters.clone(), ..*self })
    }

    /// Makes all calls to servers, including those under way, fail promptly.
    pub fn interrupt(&self) {
        self.registrar.interrupt();
        self.clusters.source.interrupt();
        self.clusters.target.interrupt();
    }

    /// Whether the job keeps its positions in a topic of the target cluster. Exactly-once between two clusters needs
    /// that, because a transaction cannot commit offsets in another cluster.
    pub fn keeps_positions_in_target(&self) -> bool {
        self.job.is_exactly_once && !self.clusters.are_one()
    }

    /// Under exactly-once the default interval is short, because consumers of the target wait for each transaction to
    /// end. Between two clusters it stays long: a commit there takes about eight round trips, during which no record
    /// moves.
    pub fn commit_interval(&self) -> Duration {
        let is_short = self.job.is_exactly_once && self.clusters.are_one();
        self.job.commit_interval.unwrap_or(Duration::from_millis(if is_short { 250 } else { 1000 }))
    }

    /// Whether this topic of the target cluster is one of the job's sources.
    pub fn reads_target(&self, topic: &str) -> Result<bool, ConfigError> {
        Ok(self.clusters.are_one() && self.selection.includes(topic)?)
    }

    /// The job's topics as they are now, with their numbers of partitions.
    pub fn topics(&self) -> Result<BTreeMap<String, i32>, Error> {
        let mut selected = BTreeMap::new();
        for (topic, partitions) in self.clusters.source.topics()? {
            if self.selection.includes(&topic)? {
                selected.insert(topic, partitions);
            }
        }
        Ok(selected)
    }

    /// Like [`topics`](Self::topics), for the start of a command. Every topic in `topics` must exist. `topics.regex`
    /// must match at least one topic, unless the command `can_wait` for one to appear.
    pub fn first_topics(&self, can_wait: bool) -> Result<BTreeMap<String, i32>, Error> {
        let Selection::List(listed) = self.selection else {
            let topics = self.topics()?;
            if topics.is_empty() && !can_wait {
                let why = "matches no topic that the login may see. It must match a whole name, as `shop-.*` does";
                return Err(ConfigError::new("topics.regex", why).into());
            }
            return Ok(topics);
        };
        let topics = self.clusters.source.find_topics(listed)?;
        let Some(missing) = listed.iter().find(|topic| !topics.contains_key(*topic)) else { return Ok(topics) };
        Err(ConfigError::new("topics", missing_topic(&self.clusters.source, Side::Source, missing)?).into())
    }
}

pub(crate) fn connect_source(job: &Job, group: &str) -> Result<Admin, Error> {
    if job.source.servers().is_none() {
        let why = "is required. Set it, or pass --bootstrap-server";
        return Err(ConfigError::new("source.bootstrap.servers", why).into());
    }
    Ok(Admin::connect(&job.source, group)?)
}

/// The message for a topic that does not exist, with a suggestion if a similar name does.
pub(crate) fn missing_topic(cluster: &Admin, side: Side, topic: &str) -> Result<String, Error> {
    let all = cluster.topics()?;
    let hint = if topic.contains('*') {
        Some("; to select topics by a pattern, give --topics-regex a regular expression such as 'shop-.*'".to_owned())
    } else {
        closest(topic, all.keys().map(String::as_str)).map(|near| format!("; did you mean `{near}`?"))
    };
    Ok(format!("the {} has no topic `{topic}`{}", side.name(), hint.unwrap_or_default()))
}
