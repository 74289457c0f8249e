//! Commits without a mark come either from another application or from a version of reschema that wrote no marks. Only
//! the target can tell them apart, as a job has left copies there.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{ErrorKind, Fetch, HeaderReader, Next, OffsetRange, TopicPartition, partitions_of};
use reschema_wire::internal::Access;

use super::claim::TopicCommits;
use crate::Error;
use crate::connect::ConnectedJob;
use crate::placement::Provenance;
use crate::prepare::Preparer;
use crate::process::{BlockingDecider, Decision, SourceRecord};

/// This many offsets before a commit are searched for a record that the job would have copied.
const SAMPLE: i64 = 1000;

/// The topics that have certainly not been copied up to these commits, each with a target that lacks their records.
pub(super) fn never_copied(
    connected: &ConnectedJob<'_>,
    topics: &BTreeMap<&str, TopicCommits<'_>>,
) -> Result<BTreeMap<String, String>, Error> {
    if topics.is_empty() {
        return Ok(BTreeMap::new());
    }
    let suspects = expected_targets(connected, topics).and_then(|mut suspects| {
        clear_copied(connected, &mut suspects)?;
        Ok(suspects)
    });
    match suspects {
        Err(Error::Kafka(error)) if error.kind == ErrorKind::Denied => {
            tracing::warn!(
                "could not check whether the consumer group's committed offsets are this job's, so the job assumes \
                 that they are: {error}"
            );
            Ok(BTreeMap::new())
        }
        other => other,
    }
}

/// For each topic, the target of one record before its commits. A topic whose records are all filtered has none.
fn expected_targets(
    connected: &ConnectedJob<'_>,
    topics: &BTreeMap<&str, TopicCommits<'_>>,
) -> Result<BTreeMap<String, String>, Error> {
    let source = &connected.clusters.source;
    let partitions: Vec<_> = topics.values().flatten().map(|(partition, _)| (*partition).clone()).collect();
    let mut ranges = source.ranges_to_fetch(&partitions)?;
    for ((_, range), (_, commit)) in ranges.iter_mut().zip(topics.values().flatten()) {
        let end = range.end.min(commit.offset);
        *range = OffsetRange { start: range.start.max(end - SAMPLE), end };
    }

    let lookup = connected.with_access(Access::Lookup)?;
    let mut decider = BlockingDecider::new(Preparer::new(&lookup));
    let mut targets = BTreeMap::new();
    source.fetcher()?.fetch(&ranges, |batch| {
        let mut headers = HeaderReader::default();
        for record in batch.records() {
            let record = SourceRecord::read(batch.partition(), record, &mut headers);
            let target = decider.decide(&record, |decision| match decision {
                Decision::Write(write) => Some(write.target.name.to_string()),
                _ => None,
            })?;
            if let Some(target) = target {
                targets.insert(batch.partition().topic.to_string(), target);
                return Ok::<_, Error>(Next::SkipTopic);
            }
        }
        Ok(Next::Continue)
    })?;
    Ok(targets)
}

/// Removes the topics that have left a copy or a dead letter, and those whose copies could not be recognised.
fn clear_copied(connected: &ConnectedJob<'_>, suspects: &mut BTreeMap<String, String>) -> Result<(), Error> {
    let job = connected.job;
    let cluster = &connected.clusters.target;
    let dead_letters = job.errors.dead_letters.as_ref().map(|letters| &letters.topic);
    let names: BTreeSet<_> = suspects.values().chain(dead_letters).cloned().collect();
    let partitions = partitions_of(&cluster.find_topics(&names)?);
    let ranges = cluster.ranges_to_fetch(&partitions)?;
    for ((TopicPartition { topic, .. }, range), written) in ranges.iter().zip(cluster.high_watermarks(&partitions)?) {
        let may_hide_copies = range.start > 0 || range.end < written || !job.provenance && written > 0;
        if may_hide_copies {
            suspects.retain(|_, target| **target != **topic);
        }
    }
    cluster.fetcher()?.fetch(&ranges, |batch| {
        for provenance in batch.records().filter_map(|record| Provenance::of_copy(&record)) {
            suspects.remove(provenance.topic);
        }
        let topic = &*batch.partition().topic;
        let is_searched = |target: &String| target == topic || dead_letters.is_some_and(|name| name == topic);
        Ok(if suspects.values().any(is_searched) { Next::Continue } else { Next::SkipTopic })
    })
}
