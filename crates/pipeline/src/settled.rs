//! Where a target ends for a reader that must not miss a copy.

use std::time::{Duration, Instant};

use reschema_kafka::{Admin, OffsetRange, TopicPartition};

use crate::Error;

/// A running job's transaction ends sooner than this, and is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(1);
/// Twice as long as a transaction lasts by Kafka's default.
const TRANSACTION_PATIENCE: Duration = Duration::from_secs(120);

/// The offsets that can be read, once the transactions that are open now have ended. An open one hides all that was
/// written after its first record, such as the copies of a dead instance's successor.
pub(crate) fn settled_ranges(cluster: &Admin, partitions: &[TopicPartition]) -> Result<Vec<OffsetRange>, Error> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let written = cluster.high_watermarks(partitions)?;
    let (started, mut has_said_so) = (Instant::now(), false);
    loop {
        let ranges = cluster.offset_ranges(partitions)?;
        let Some(index) = ranges.iter().zip(&written).position(|(range, written)| range.end < *written) else {
            return Ok(ranges);
        };
        let partition = &partitions[index];
        if started.elapsed() > TRANSACTION_PATIENCE {
            tracing::warn!(
                "an open transaction still hides records of {partition}; copies among them count as missing"
            );
            return Ok(ranges);
        }
        if started.elapsed() > QUIET_WAIT && !std::mem::replace(&mut has_said_so, true) {
            tracing::info!("waiting for an open transaction to end, as it hides records of {partition}");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
