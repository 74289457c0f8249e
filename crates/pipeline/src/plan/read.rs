//! Reads the topics' records, and decides each of them as `run` would.

use std::collections::{BTreeMap, HashMap};

use reschema_kafka::{Fetch, HeaderReader, Next, partitions_of};
use reschema_wire::internal::{Access, TopicSurvey};

use super::records::TopicRecords;
use super::sizes::SizeCheck;
use super::{PlanOptions, TopicPlan, advice};
use crate::Error;
use crate::prepare::{Preparer, TargetTopic};
use crate::process::{BlockingDecider, SourceRecord};

/// The number of topics that are read at a time.
const TOPICS_PER_FETCH: usize = 50;

pub(super) struct TopicReader<'a> {
    pub options: &'a PlanOptions<'a>,
    /// Each topic's number of partitions.
    pub partitions: &'a BTreeMap<String, i32>,
    pub surveys: HashMap<&'a str, &'a TopicSurvey>,
    pub dead_letter_topic: Option<&'a TargetTopic>,
    /// Called for each topic that has been read.
    pub advance: &'a dyn Fn(),
}

impl TopicReader<'_> {
    pub fn read(&self, preparer: Preparer<'_>, topics: &mut [TopicPlan]) -> Result<(), Error> {
        let connected = preparer.connected;
        let (mut paused, mut ready): (Vec<_>, Vec<_>) = topics.iter_mut().partition(|topic| topic.is_paused);
        self.read_with(preparer, &mut ready)?;
        if paused.is_empty() {
            return Ok(());
        }
        // `run` would refuse every record of a paused topic. Lookup access sets that refusal aside, so that the plan
        // can still show what the transforms make of those records.
        let lenient = connected.with_access(Access::Lookup)?;
        let mut preparer = Preparer::new(&lenient);
        let names: Vec<_> = paused.iter().map(|topic| topic.name.clone()).collect();
        let mut preflight = preparer.preflight(&names, &|| {})?;
        preparer.make_ready(&mut preflight)?;
        self.read_with(preparer, &mut paused)
    }

    fn read_with(&self, preparer: Preparer<'_>, topics: &mut [&mut TopicPlan]) -> Result<(), Error> {
        let connected = preparer.connected;
        let job = connected.job;
        let source = &connected.clusters.source;
        let mut decider = BlockingDecider::new(preparer);
        let mut fetcher = source.fetcher()?;
        let sizes = SizeCheck::new(job.target.compression(), self.dead_letter_topic);
        for group in topics.chunks_mut(TOPICS_PER_FETCH) {
            let mut seen = HashMap::new();
            for TopicPlan { name, .. } in group.iter().map(|topic| &**topic) {
                seen.insert(name.clone(), TopicRecords::new(connected, name, self.options.samples, sizes.clone())?);
            }
            let partitions = partitions_of(&seen.keys().map(|name| (name.clone(), self.partitions[name])).collect());
            let ranges = source.ranges_to_fetch(&partitions)?;
            fetcher.fetch(&ranges, |batch| {
                let Some(records) = seen.get_mut(&*batch.partition().topic) else { return Ok(Next::SkipTopic) };
                let mut headers = HeaderReader::default();
                for record in batch.records() {
                    records.add(&mut decider, &SourceRecord::read(batch.partition(), record, &mut headers))?;
                    if !self.options.scan && !records.wants_samples() {
                        return Ok(Next::SkipTopic);
                    }
                }
                Ok::<_, Error>(Next::Continue)
            })?;

            for topic in group {
                let Some(records) = seen.remove(&topic.name) else { continue };
                for problem in records.problems(&self.surveys[topic.name.as_str()].ids)? {
                    if topic.problems.iter().all(|known| known.finding != problem.finding) {
                        topic.problems.push(problem);
                    }
                }
                if !records.keys_keep_their_bytes() {
                    advice::warn_of_changed_key_bytes(job, topic);
                }
                topic.samples = records.samples;
                topic.scan = self.options.scan.then_some(records.scan);
                (self.advance)();
            }
        }
        Ok(())
    }
}
