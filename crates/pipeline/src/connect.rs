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

/// Both sides, as one group sees them.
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
    /// Every fault of the job's keys is found before the first call.
    pub fn new(job: &'a Job, group: &str, access: Access) -> Result<Self, Error> {
        let selection = job.selection()?;
        let registrar = job.registrar(access)?;
        let partitioning = job.partitioning()?;
        let clusters = Clusters::connect(job, group)?;

        let connected = Self { job, access, partitioning, registrar, clusters, selection };
        if let Some(letters) = &job.errors.dead_letters
            && connected.reads_target(&letters.topic)?
        {
            return Err(ConfigError::new(DEAD_LETTER_KEY, "names a topic that the job reads; choose another").into());
        }
        Ok(connected)
    }

    /// The same connections, with a registrar of its own.
    pub fn with_access(&self, access: Access) -> Result<Self, Error> {
        Ok(Self { access, registrar: self.job.registrar(access)?, clusters: self.clusters.clone(), ..*self })
    }

    /// Makes every call to a server end soon, with an error.
    pub fn interrupt(&self) {
        self.registrar.interrupt();
        self.clusters.source.interrupt();
        self.clusters.target.interrupt();
    }

    /// A transaction cannot commit offsets in another cluster.
    pub fn keeps_positions_in_target(&self) -> bool {
        self.job.is_exactly_once && !self.clusters.are_one()
    }

    /// Readers wait for a transaction's end, so it is short by default. Between two clusters it is not, as no record
    /// moves during a commit, which there takes about eight round trips.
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

    /// Like [`topics`](Self::topics), for the start of a command. A listed topic must exist, and so must a match of
    /// the expression unless the command can wait for one.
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

/// What to say of a topic that is not there.
pub(crate) fn missing_topic(cluster: &Admin, side: Side, topic: &str) -> Result<String, Error> {
    let all = cluster.topics()?;
    let hint = closest(topic, all.keys().map(String::as_str)).map(|near| format!("; did you mean `{near}`?"));
    Ok(format!("the {} has no topic `{topic}`{}", side.name(), hint.unwrap_or_default()))
}
