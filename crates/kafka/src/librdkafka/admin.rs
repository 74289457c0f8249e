//! Reads a cluster's topics and offsets, and a group's members and committed offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;

use super::client::{ErrorLog, TIMEOUT, call_on_thread, create_consumer, serve_login};
use super::consumer::{self, commit_list, committed_partitions, is_rebalance};
use super::failover::retry_during_failover;
use super::fetcher::read_denied;
use super::topics::TopicsClient;
use crate::member::assigned_partitions;
use crate::{ClientSettings, Commit, Error, ErrorKind, Fetcher, GroupMember, OffsetRange, TopicPartition};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);
/// The cluster takes about ten seconds to notice that a broker has died.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(30);

/// Cluster ids that many unrelated clusters share: the default of the `apache/kafka` image, and those in the examples
/// of Kafka and Confluent.
const SHARED_CLUSTER_IDS: [&str; 3] = ["5L6g3nShT-eMCtK--X86sw", "4L6g3nShT-eMCtK--X86sw", "MkU3OEVBNTcwNTJENDM2Qk"];

/// The client for admin calls. It reads and commits the offsets of one consumer group, without joining the group.
pub struct Admin {
    pub(super) settings: ClientSettings,
    group: String,
    identity: ClusterIdentity,
    pub(super) consumer: Arc<BaseConsumer<ErrorLog>>,
    pub(super) topics_client: Mutex<TopicsClient>,
    is_interrupted: AtomicBool,
}

struct ClusterIdentity {
    id: Option<String>,
    /// The brokers' addresses, as `host:port`.
    brokers: BTreeSet<String>,
}

impl Admin {
    pub fn connect(settings: &ClientSettings, group: &str) -> Result<Self, Error> {
        let consumer: BaseConsumer<_> = create_consumer(settings, settings.consumer(group, 0), ErrorLog::default())?;
        let metadata = consumer.fetch_metadata(None, CONNECT_TIMEOUT).map_err(|error| {
            // Polling delivers the error events that tell why the connection failed.
            for _ in 0..20 {
                consumer.poll(Duration::from_millis(1));
            }
            let cause = consumer.context().last_reason().unwrap_or_else(|| error.to_string());
            settings.error("connect", format!("{cause}. Check the address and the security settings"))
        })?;
        let identity = ClusterIdentity {
            id: consumer.client().fetch_cluster_id(TIMEOUT),
            brokers: metadata.brokers().iter().map(|broker| format!("{}:{}", broker.host(), broker.port())).collect(),
        };
        Ok(Self {
            settings: settings.clone(),
            group: group.to_owned(),
            identity,
            consumer: Arc::new(consumer),
            topics_client: Mutex::new(TopicsClient::Closed),
            is_interrupted: false.into(),
        })
    }

    pub fn settings(&self) -> &ClientSettings {
        &self.settings
    }

    /// The cluster's id, which is empty if the brokers report none.
    pub fn cluster_id(&self) -> &str {
        self.identity.id.as_deref().unwrap_or_default()
    }

    pub fn is_same_cluster(&self, other: &Self) -> bool {
        self.settings.servers() == other.settings.servers() || self.identity.is_same(&other.identity)
    }

    /// A consumer of this cluster for ranges of offsets.
    pub fn fetcher(&self) -> Result<Fetcher, Error> {
        Fetcher::new(&self.settings, &self.group)
    }

    /// Ends the calls that other threads are waiting for, and all later ones, with an error.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Relaxed)
    }

    /// Every topic that the user may describe, with its number of partitions.
    pub fn topics(&self) -> Result<BTreeMap<String, i32>, Error> {
        let metadata = self.metadata()?;
        let topics = metadata.topics().iter().filter(|topic| !topic.partitions().is_empty());
        Ok(topics.map(|topic| (topic.name().to_owned(), topic.partitions().len() as i32)).collect())
    }

    /// The offsets that can be read. Under `read_committed`, a range ends at the first open transaction.
    pub fn offset_ranges(&self, partitions: &[TopicPartition]) -> Result<Vec<OffsetRange>, Error> {
        let partitions = partitions.to_vec();
        self.call_with_retries("read the topics' offsets", move |client| {
            consumer::offset_ranges(client, &partitions, TIMEOUT)
        })
    }

    /// Each partition with its [range](Self::offset_ranges), as a [`Fetch`](crate::Fetch) takes them.
    pub fn ranges_to_fetch(&self, partitions: &[TopicPartition]) -> Result<Vec<(TopicPartition, OffsetRange)>, Error> {
        Ok(partitions.iter().cloned().zip(self.offset_ranges(partitions)?).collect())
    }

    /// For each partition, the offset of its first record with this timestamp or a later one. If there is no such
    /// record, it is the partition's end offset.
    pub fn offsets_at(&self, partitions: &[TopicPartition], timestamp: i64) -> Result<Vec<i64>, Error> {
        // The end offsets are read first, so that none lies past a record that arrives between the two requests.
        let ranges = self.offset_ranges(partitions)?;
        let partitions = partitions.to_vec();
        let found = self.call_with_retries("look up offsets by timestamp", move |client| {
            consumer::offsets_at(client, &partitions, timestamp, TIMEOUT)
        })?;
        Ok(found.into_iter().zip(ranges).map(|(offset, range)| offset.unwrap_or(range.end)).collect())
    }

    /// The end offsets under `read_uncommitted`, which open transactions do not hold back.
    pub fn high_watermarks(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, Error> {
        let mut properties = self.settings.admin();
        properties.insert("isolation.level".to_owned(), "read_uncommitted".to_owned());
        let client: BaseConsumer<_> = create_consumer(&self.settings, properties, ErrorLog::default())?;
        let partitions = partitions.to_vec();
        self.call("read the topics' offsets", move || {
            let list = || consumer::list_offsets(&client, &partitions, Offset::End, TIMEOUT);
            retry_during_failover(&client, FAILOVER_PATIENCE, list)
        })
    }

    /// The group's committed offsets. This waits for any open transaction that is about to commit one of them.
    pub fn committed(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<Commit>>, Error> {
        let action = format!("read the offsets of group {}", self.group);
        serve_login(&self.settings, &self.consumer);
        let client = self.consumer.clone();
        let partitions = partitions.to_vec();
        let is_denied = || {
            self.serve_events();
            self.consumer.context().is_group_denied()
        };
        let commits = call_on_thread(
            move || consumer::committed(&client, &partitions, TIMEOUT),
            || self.is_interrupted() || is_denied(),
        );
        let code = commits.as_ref().and_then(|result| result.as_ref().err()?.rdkafka_error_code());
        match commits {
            Some(Ok(commits)) => Ok(commits),
            _ if code == Some(Code::GroupAuthorizationFailed) || is_denied() => {
                Err(self.settings.denied(action, "Describe", &format!("group {}", self.group)))
            }
            Some(Err(error)) => Err(self.settings.error(action, error)),
            None => Err(self.interrupted(&action)),
        }
    }

    /// The names of all groups that the user may describe.
    pub fn groups(&self) -> Result<BTreeSet<String>, Error> {
        self.call_with_retries("list the consumer groups", |client| {
            Ok(client.fetch_group_list(None, TIMEOUT)?.groups().iter().map(|group| group.name().to_owned()).collect())
        })
    }

    /// The group's members. The list is empty for a group that uses the new consumer protocol.
    pub fn members(&self) -> Result<Vec<GroupMember>, Error> {
        let group = self.group.clone();
        self.call_with_retries(&format!("list the members of group {group}"), move |client| {
            let list = client.fetch_group_list(Some(&group), TIMEOUT)?;
            let members = list.groups().iter().flat_map(|group| group.members()).map(|member| GroupMember {
                id: member.id().to_owned(),
                client_id: member.client_id().to_owned(),
                host: member.client_host().trim_start_matches('/').to_owned(),
                partitions: member.assignment().and_then(assigned_partitions).unwrap_or_default(),
            });
            Ok(members.collect())
        })
    }

    /// Commits from outside the group. While the group has members, the error is a
    /// [`Rebalance`](ErrorKind::Rebalance).
    pub fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        let action = format!("commit offsets for group {}", self.group);
        serve_login(&self.settings, &self.consumer);
        let commit = || self.consumer.commit(&commit_list(commits)?, CommitMode::Sync);
        let committed = retry_during_failover(&self.consumer, FAILOVER_PATIENCE, commit);
        committed.map_err(|error| match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed) => {
                self.settings.denied(action, "Read", &format!("group {}", self.group))
            }
            Some(Code::TopicAuthorizationFailed) => {
                read_denied(&self.settings, &action, &committed_partitions(commits))
            }
            Some(code) if is_rebalance(code) => self.settings.error(action, error).with_kind(ErrorKind::Rebalance),
            _ => self.settings.error(action, error),
        })
    }

    pub(super) fn metadata(&self) -> Result<Metadata, Error> {
        self.serve_events();
        self.call_with_retries("list the topics", |client| client.fetch_metadata(None, TIMEOUT))
    }

    /// Makes a call that [`interrupt`](Self::interrupt) can end.
    pub(super) fn call<T: Send + 'static, E: ToString + Send + 'static>(
        &self,
        action: &str,
        call: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error> {
        if self.is_interrupted() {
            return Err(self.interrupted(action));
        }
        match call_on_thread(call, || self.is_interrupted()) {
            Some(result) => result.map_err(|error| self.settings.error(action, error)),
            None => Err(self.interrupted(action)),
        }
    }

    /// Makes a call with the consumer, and repeats it during a failover. [`interrupt`](Self::interrupt) can end it.
    fn call_with_retries<T: Send + 'static>(
        &self,
        action: &str,
        call: impl Fn(&BaseConsumer<ErrorLog>) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        serve_login(&self.settings, &self.consumer);
        let client = self.consumer.clone();
        self.call(action, move || retry_during_failover(&client, FAILOVER_PATIENCE, || call(&client)))
    }

    fn interrupted(&self, action: &str) -> Error {
        self.settings.error(action, "the command is stopping")
    }

    /// Drains the consumer's events, which would otherwise pile up.
    fn serve_events(&self) {
        while self.consumer.poll(Duration::ZERO).is_some() {}
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        // A call that was given up still uses the client, and closes it when it ends.
        if Arc::strong_count(&self.consumer) == 1 {
            consumer::close(&self.consumer);
        }
    }
}

impl ClusterIdentity {
    /// One cluster can be reached under different addresses, so addresses are compared only if the id is one of the
    /// [`SHARED_CLUSTER_IDS`].
    fn is_same(&self, other: &Self) -> bool {
        match &self.id {
            Some(id) if self.id == other.id => {
                !SHARED_CLUSTER_IDS.contains(&id.as_str()) || !self.brokers.is_disjoint(&other.brokers)
            }
            _ => false,
        }
    }
}
