//! Finds the end offsets of a target for a command that must not miss any copy.

use std::time::{Duration, Instant};

use reschema_kafka::{Admin, OffsetRange, TopicPartition};

use crate::Error;

/// A wait is logged only after this time, as a running job's transactions end sooner.
const QUIET_WAIT: Duration = Duration::from_secs(1);
/// Twice Kafka's default transaction timeout.
const TRANSACTION_PATIENCE: Duration = Duration::from_secs(120);

/// Waits for the transactions that are open now to end, and returns each partition with the offsets that can then be
/// read. An open transaction hides everything after its first record, including what a dead instance's successor has
/// written.
pub(crate) fn settled_ranges(
    cluster: &Admin,
    partitions: Vec<TopicPartition>,
) -> Result<Vec<(TopicPartition, OffsetRange)>, Error> {
    let ranges = wait_for_transactions(cluster, &partitions)?;
    Ok(partitions.into_iter().zip(ranges).collect())
}

fn wait_for_transactions(cluster: &Admin, partitions: &[TopicPartition]) -> Result<Vec<OffsetRange>, Error> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let written = cluster.high_watermarks(partitions)?;
    let started = Instant::now();
    let mut has_logged = false;
    loop {
        let ranges = cluster.offset_ranges(partitions)?;
        let Some(index) = ranges.iter().zip(&written).position(|(range, written)| range.end < *written) else {
            return Ok(ranges);
        };
        let partition = &partitions[index];
        if started.elapsed() > TRANSACTION_PATIENCE {
            tracing::warn!(
                "an open transaction still hides records of {partition} after {} seconds; any copies among those \
                 records are counted as missing",
                TRANSACTION_PATIENCE.as_secs()
            );
            return Ok(ranges);
        }
        if started.elapsed() > QUIET_WAIT && !has_logged {
            has_logged = true;
            tracing::info!("waiting for an open transaction to end, as it hides records of {partition}");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
