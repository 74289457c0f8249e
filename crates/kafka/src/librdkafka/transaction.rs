//! A producer's transactions.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};

use super::GroupConsumer;
use super::client::{call_on_thread, kind_of};
use super::consumer::{commit_list, committed_partitions, is_rebalance};
use crate::{ClientSettings, Commit, Error, ErrorKind, TopicPartition};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Transactions<C: ProducerContext + 'static> {
    client: ThreadedProducer<C>,
    settings: ClientSettings,
    id: String,
}

impl<C: ProducerContext + 'static> Transactions<C> {
    pub fn begin(client: &ThreadedProducer<C>, settings: &ClientSettings, id: &str) -> Result<Self, Error> {
        let this = Self { client: client.clone(), settings: settings.clone(), id: id.to_owned() };
        let action = "begin a transaction";
        let begun =
            this.call(action, |client| client.init_transactions(TIMEOUT).and_then(|()| client.begin_transaction()))?;
        begun.map_err(|error| this.failure(action, &error))?;
        Ok(this)
    }

    pub fn commit(&self, commits: &[(TopicPartition, Commit)], member: &GroupConsumer) -> Result<(), Error> {
        let action = "commit a transaction";
        let offsets = commit_list(commits).map_err(|error| self.failure(action, &error))?;
        let group = member.metadata()?;
        let sent = self.call(action, move |client| client.send_offsets_to_transaction(&offsets, &group, TIMEOUT))?;
        sent.map_err(|error| match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed | Code::TopicAuthorizationFailed) => {
                member.failure(action, &error, &committed_partitions(commits))
            }
            _ => self.failure(action, &error),
        })?;
        let committed =
            self.call(action, |client| client.commit_transaction(TIMEOUT).and_then(|()| client.begin_transaction()))?;
        committed.map_err(|error| self.failure(action, &error))
    }

    /// If this fails, the transaction expires, or the next producer of this id aborts it.
    pub fn abort(&self) {
        self.call("abort a transaction", |client| client.abort_transaction(TIMEOUT)).ok();
    }

    /// Makes the call with a deadline. When a coordinator dies, librdkafka 2.16 can block in
    /// `send_offsets_to_transaction` for ever, whatever its timeout, and the whole group would wait for this member.
    /// Such a producer is abandoned, and the next producer fences it.
    fn call(
        &self,
        action: &str,
        call: impl FnOnce(&ThreadedProducer<C>) -> KafkaResult<()> + Send + 'static,
    ) -> Result<KafkaResult<()>, Error> {
        let client = self.client.clone();
        let deadline = Instant::now() + 2 * TIMEOUT;
        let result = call_on_thread(move || call(&client), || Instant::now() > deadline);
        result.ok_or_else(|| self.settings.error(action, "the call to librdkafka did not return in time"))
    }

    fn failure(&self, action: &str, error: &KafkaError) -> Error {
        match error.rdkafka_error_code() {
            Some(Code::TransactionalIdAuthorizationFailed) => {
                self.settings.denied(action, "Write", &format!("transactional id {}", self.id))
            }
            Some(code) if is_rebalance(code) => self.settings.error(action, error).with_kind(ErrorKind::Rebalance),
            code => self.settings.error(action, error).with_kind(kind_of(code)),
        }
    }
}
