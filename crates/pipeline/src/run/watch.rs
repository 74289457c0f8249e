//! Watches the group's commits. They give the lag, reveal an instance that runs another job under this name, and under
//! `until_end` show when other instances have finished their partitions.

use std::time::{Duration, Instant};

use reschema_kafka::{Commit, TopicPartition, partitions_of};

use super::monitor::FailureKind;
use super::shared::SharedRun;
use super::task::RunSetup;
use crate::Error;

const REVIEW_INTERVAL: Duration = Duration::from_secs(5);
const END_INTERVAL: Duration = Duration::from_millis(500);

/// Runs until the job stops. If a server is unavailable, the next round tries again.
pub(super) fn watch(setup: &RunSetup<'_>, shared: &SharedRun<'_>) {
    // The first targets are ready and most runs need no others, so the clients that create topics can be closed.
    setup.connected.clusters.source.close_topics_client();
    setup.connected.clusters.target.close_topics_client();

    let mut last_review = Instant::now();
    let mut last_end = Instant::now();
    while !shared.is_stopping() {
        std::thread::sleep(Duration::from_millis(20));
        let mut result = Ok(());
        if last_end.elapsed() > END_INTERVAL {
            result = follow_ends(setup, shared);
            last_end = Instant::now();
        } else if last_review.elapsed() > REVIEW_INTERVAL {
            result = review(setup, shared);
            last_review = Instant::now();
        }
        match result {
            Err(error @ Error::Positions(_)) => shared.fail(error),
            Err(error) if !shared.is_stopping() => {
                shared.monitor.note(FailureKind::Kafka);
                tracing::warn!("could not check the consumer group's progress: {error}");
            }
            _ => {}
        }
    }
}

fn follow_ends(setup: &RunSetup<'_>, shared: &SharedRun<'_>) -> Result<(), Error> {
    let partitions = shared.partitions_short_of_end();
    if !partitions.is_empty() {
        let commits = partitions.iter().zip(read_commits(setup, &partitions)?);
        // If the group holds only copies of the positions, any tool can move them without moving the job. Such commits
        // have no metadata, and are ignored.
        let holds_copies = setup.connected.keeps_positions_in_target();
        let commits = commits.filter_map(|(partition, commit)| Some((partition, commit?)));
        let commits = commits.filter(|(_, commit)| !holds_copies || !commit.metadata.is_empty());
        shared.note_commits(commits.map(|(partition, commit)| (partition, commit.offset)));
    }
    Ok(())
}

fn review(setup: &RunSetup<'_>, shared: &SharedRun<'_>) -> Result<(), Error> {
    let connected = setup.connected;
    if connected.job.listen_address().is_none() {
        return read_commits(setup, &partitions_of(&shared.subscription())).map(drop);
    }
    let partitions = partitions_of(&connected.topics()?);
    let commits = read_commits(setup, &partitions)?;
    let ranges = connected.clusters.source.offset_ranges(&partitions)?;
    let mut lags = Vec::new();
    for ((partition, commit), range) in partitions.iter().zip(commits).zip(ranges) {
        let position = commit.map(|commit| commit.offset).or(setup.starts.get(partition).copied());
        lags.push((partition, (range.end - position.unwrap_or(range.start)).max(0)));
    }
    shared.monitor.set_lags(lags);
    Ok(())
}

fn read_commits(setup: &RunSetup<'_>, partitions: &[TopicPartition]) -> Result<Vec<Option<Commit>>, Error> {
    let commits = setup.connected.clusters.source.committed(partitions)?;
    setup.claim.check_marks(partitions, &commits)?;
    Ok(commits)
}
