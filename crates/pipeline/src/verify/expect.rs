//! Works out what `run` should have made of each record of the source.

use reschema_kafka::{Fetch, Fetcher, HeaderReader, Next, OffsetRange};

use super::audit::Audit;
use super::report::Mismatch;
use super::skipped::{NoCopy, SkippedRecords};
use super::sources::{SourceId, Sources};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::prepare::Preparer;
use crate::process::{BadRecord, BlockingDecider, Decision, Handling, SourceRecord, Write};

pub(super) enum Expected<'a> {
    Copy {
        write: Write<'a>,
        /// What consumers would get wrong even if the target holds exactly this.
        mismatch: Option<Mismatch>,
    },
    NoCopy(NoCopy),
    /// The job has committed the record's offset, but has neither copied the record nor skipped it for a good reason.
    Missing(String),
}

/// Reads the sources, and reruns the job's decisions.
pub(super) struct Expectations<'a> {
    connected: &'a ConnectedJob<'a>,
    sources: &'a Sources,
    skipped: &'a SkippedRecords<'a>,
    fetcher: Fetcher,
    decider: BlockingDecider<'a>,
    audit: Option<Audit<'a>>,
    /// Called with the number of records read since the last call.
    advance: &'a dyn Fn(u64),
}

impl<'a> Expectations<'a> {
    pub fn new(
        preparer: Preparer<'a>,
        sources: &'a Sources,
        skipped: &'a SkippedRecords<'a>,
        advance: &'a dyn Fn(u64),
    ) -> Result<Self, Error> {
        let connected = preparer.connected;
        Ok(Self {
            connected,
            sources,
            skipped,
            fetcher: connected.clusters.source.fetcher()?,
            decider: BlockingDecider::new(preparer),
            audit: Audit::new(connected),
            advance,
        })
    }

    /// The preparer knows the targets that the survey and the records have named so far.
    pub fn preparer(&self) -> &Preparer<'a> {
        &self.decider.preparer
    }

    pub fn read(
        &mut self,
        ranges: &[(SourceId, OffsetRange)],
        mut visit: impl FnMut(SourceId, &SourceRecord<'_>, Expected<'_>),
    ) -> Result<(), Error> {
        let Self { connected, sources, skipped, fetcher, decider, audit, advance } = self;
        let ranges: Vec<_> = ranges.iter().map(|(id, range)| (sources[*id].name.clone(), *range)).collect();
        fetcher.fetch(&ranges, |batch| {
            let partition = batch.partition();
            let Some(source) = sources.id_of(&partition.topic, partition.partition) else {
                return Ok(Next::SkipPartition);
            };
            let mut headers = HeaderReader::default();
            for record in batch.records() {
                let record = SourceRecord::read(partition, record, &mut headers);
                decider.decide(&record, |decision| {
                    let mismatch = match (audit.as_mut(), &decision) {
                        (None, _) | (_, Decision::Refuse(_)) => None,
                        (Some(audit), Decision::Write(write)) => audit.check(&record, Some(&write.output))?,
                        (Some(audit), _) => audit.check(&record, None)?,
                    };
                    let expected = match (decision, mismatch) {
                        (Decision::Write(write), mismatch) => Expected::Copy { write, mismatch },
                        (_, Some(mismatch)) => {
                            Expected::Missing(format!("the job did not copy this record, but {}", mismatch.message))
                        }
                        (Decision::Filter, None) => Expected::NoCopy(NoCopy::Filtered),
                        (Decision::Bad(_), None) if skipped.has_dead_letter(source, record.raw.offset) => {
                            Expected::NoCopy(NoCopy::DeadLettered)
                        }
                        (other, None) => match skipped.for_unknown_schema(source, &record) {
                            Some(outcome) => Expected::NoCopy(outcome),
                            None => {
                                without_evidence(connected, other, skipped.may_have_expired(source, record.raw.offset))
                            }
                        },
                    };
                    visit(source, &record, expected);
                    Ok::<_, Error>(())
                })??;
            }
            advance(batch.records().len() as u64);
            Ok(Next::Continue)
        })
    }
}

/// Judges a record that cannot be written, and that is not in the dead-letter topic.
fn without_evidence<'a>(connected: &ConnectedJob<'_>, decision: Decision<'_>, may_have_expired: bool) -> Expected<'a> {
    let why = match decision {
        Decision::Bad(BadRecord { handling: Handling::Skip, .. }) => return Expected::NoCopy(NoCopy::Skipped),
        Decision::Bad(BadRecord { handling: Handling::DeadLetter(_), .. }) if may_have_expired => {
            return Expected::NoCopy(NoCopy::Expired);
        }
        Decision::Bad(BadRecord { handling: Handling::DeadLetter(_), .. }) => {
            let topic = connected.job.errors.dead_letters.as_ref().map_or("", |letters| &letters.topic);
            return Expected::Missing(format!("this is a bad record, but it is not in the dead-letter topic {topic}"));
        }
        Decision::Bad(BadRecord { reason, .. }) => reason,
        Decision::Refuse(problems) => problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        Decision::Write(_) | Decision::Filter | Decision::Prepare(_) => String::new(),
    };
    Expected::Missing(format!("the job has committed this offset, but cannot rewrite the record: {why}"))
}
