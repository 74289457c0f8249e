//! Watches the group's commits: for the lag, and under `until_end` for the partitions of other instances.

use std::time::{Duration, Instant};

use reschema_kafka::partitions_of;

use super::monitor::Trouble;
use super::shared::Shared;
use crate::Error;
use crate::connect::ConnectedJob;

const LAG_INTERVAL: Duration = Duration::from_secs(5);
const END_INTERVAL: Duration = Duration::from_millis(500);

/// Runs until the job stops. A server that is away is tried next time.
pub(super) fn watch(connected: &ConnectedJob<'_>, shared: &Shared<'_>) {
    let (mut last_lag, mut last_end) = (Instant::now(), Instant::now());
    while !shared.is_stopping() {
        std::thread::sleep(Duration::from_millis(20));
        let mut result = Ok(());
        if last_end.elapsed() > END_INTERVAL {
            result = follow_ends(connected, shared);
            last_end = Instant::now();
        }
        if last_lag.elapsed() > LAG_INTERVAL && connected.job.listen_address().is_some() {
            result = measure_lag(connected, shared);
            last_lag = Instant::now();
        }
        if let Err(error) = result
            && !shared.is_stopping()
        {
            shared.monitor.note(Trouble::Kafka);
            tracing::warn!("could not see how far the group is: {error}");
        }
    }
}

fn follow_ends(connected: &ConnectedJob<'_>, shared: &Shared<'_>) -> Result<(), Error> {
    let partitions = shared.partitions_short_of_end();
    if !partitions.is_empty() {
        let commits = partitions.iter().zip(connected.clusters.source.committed(&partitions)?);
        shared.note_commits(commits.filter_map(|(partition, commit)| Some((partition, commit?.offset))));
    }
    Ok(())
}

fn measure_lag(connected: &ConnectedJob<'_>, shared: &Shared<'_>) -> Result<(), Error> {
    let (source, partitions) = (&connected.clusters.source, partitions_of(&connected.topics()?));
    let commits = source.committed(&partitions)?;
    let mut lags = Vec::new();
    for ((partition, commit), range) in partitions.iter().zip(commits).zip(source.offset_ranges(&partitions)?) {
        lags.push((partition, (range.end - commit.map_or(range.start, |commit| commit.offset)).max(0)));
    }
    shared.monitor.set_lags(lags);
    Ok(())
}
