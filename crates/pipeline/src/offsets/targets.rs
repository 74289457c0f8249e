//! Finds the target topics that a group must read in place of the source topics.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Fetch, HeaderReader, Next, OffsetRange, TopicPartition};

use crate::Error;
use crate::connect::ConnectedJob;
use crate::prepare::{Preparer, Prerequisite};
use crate::process::{BlockingDecider, Decision, SourceRecord};

/// Maps each target of `topics` to those of `topics` that are written to it.
pub(super) fn sources_of_targets(
    connected: &ConnectedJob<'_>,
    topics: &BTreeSet<String>,
    ranges: &[(TopicPartition, OffsetRange)],
) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    let mut survey = connected.registrar.survey(&Vec::from_iter(topics.iter().cloned()), &|| {})?;
    // With lookup access this registers nothing, and only notes the ids that the target registry has.
    connected.registrar.register(&mut survey)?;
    for topic in survey.topics {
        for target in topic.targets {
            sources.entry(target).or_default().insert(topic.topic.clone());
        }
    }
    if !connected.job.chain.routes_by_data() {
        return Ok(sources);
    }

    // The transforms route records by their content, so only the records can name the targets. Only the names are
    // needed, so no target is looked up.
    let mut decider = BlockingDecider::new(Preparer::new(connected));
    let mut ranges = ranges.to_vec();
    ranges.retain(|(partition, _)| topics.contains(&*partition.topic));
    connected.clusters.source.fetcher()?.fetch(&ranges, |batch| {
        let mut headers = HeaderReader::default();
        for record in batch.records() {
            let record = SourceRecord::read(batch.partition(), record, &mut headers);
            while let Decision::Prepare(need) = decider.decider.decide(&record) {
                if let Prerequisite::Target { source, target, .. } = need {
                    sources.entry(target).or_default().insert(source.to_string());
                    break;
                } else if decider.meet(need)?.is_some() {
                    break;
                }
            }
        }
        Ok::<_, Error>(Next::Continue)
    })?;
    Ok(sources)
}
