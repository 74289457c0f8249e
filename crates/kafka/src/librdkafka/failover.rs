//! Retries requests while a leader or a coordinator is moving to another broker. librdkafka fails such a request at
//! once, so without retries a rolling restart would end every command that starts during it.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Repeats the request for up to `patience`, as long as it fails because of a failover.
pub(super) fn retry_during_failover<C: ConsumerContext, T>(
    consumer: &BaseConsumer<C>,
    patience: Duration,
    request: impl Fn() -> KafkaResult<T>,
) -> KafkaResult<T> {
    let deadline = Instant::now() + patience;
    let mut result = request();
    while result.as_ref().is_err_and(is_failover) && Instant::now() < deadline {
        std::thread::sleep(RETRY_PAUSE);
        // From fresh metadata, librdkafka learns the new leaders and forgets brokers that have left the cluster.
        if consumer.fetch_metadata(None, deadline.saturating_duration_since(Instant::now())).is_ok() {
            result = request();
        }
    }
    result
}

fn is_failover(error: &KafkaError) -> bool {
    use Code::*;
    let Some(code) = error.rdkafka_error_code() else { return false };
    let has_leader_changed = matches!(
        code,
        NotLeaderForPartition
            | LeaderNotAvailable
            | ReplicaNotAvailable
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | OffsetNotAvailable
            | KafkaStorageError
    );
    let has_coordinator_changed = matches!(code, NotCoordinator | CoordinatorNotAvailable | CoordinatorLoadInProgress);
    let is_broker_unavailable =
        matches!(code, BrokerTransportFailure | DestroyBroker | OperationTimedOut | TimedOutQueue | Partial);
    has_leader_changed || has_coordinator_changed || is_broker_unavailable
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::RDKafkaApiKey as Request;
    use rdkafka::types::RDKafkaRespErr::*;

    use crate::{Admin, ClientSettings, Commit, TopicPartition};

    /// This is more than librdkafka retries by itself.
    const FAILURES: usize = 6;

    #[test]
    fn an_admin_outlasts_a_change_of_leader_or_coordinator_but_no_other_error() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 1, 1).unwrap();
        let admin = Admin::connect(&ClientSettings::for_servers(&cluster.bootstrap_servers()), "job").unwrap();
        let partitions = [TopicPartition::new("orders", 0)];

        for error in [RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH, RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION] {
            cluster.request_errors(Request::ListOffsets, &[error; FAILURES]);
            assert!(admin.offset_ranges(&partitions).unwrap()[0].is_empty());
            cluster.request_errors(Request::ListOffsets, &[error; FAILURES]);
            assert_eq!(admin.high_watermarks(&partitions).unwrap(), [0]);
        }

        let commit = Commit { offset: 7, metadata: String::new() };
        cluster.request_errors(Request::OffsetCommit, &[RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS; FAILURES]);
        admin.commit(&[(partitions[0].clone(), commit.clone())]).unwrap();
        cluster.request_errors(Request::OffsetFetch, &[RD_KAFKA_RESP_ERR_NOT_COORDINATOR; FAILURES]);
        assert_eq!(admin.committed(&partitions).unwrap(), [Some(commit)]);

        cluster.request_errors(Request::ListOffsets, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
        assert!(admin.offset_ranges(&partitions).unwrap_err().reason.contains("TopicAuthorizationFailed"));
    }
}
