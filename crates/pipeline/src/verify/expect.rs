//! What `run` should have made of each record of the source.

use reschema_kafka::{Fetch, Fetcher, HeaderReader, Next, OffsetRange};

use super::audit::Audit;
use super::passed_over::{NoCopy, PassedOver};
use super::report::Fault;
use super::sources::{SourceId, Sources};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::prepare::Preparer;
use crate::process::{BadRecord, BlockingDecider, Decision, Handling, SourceRecord, Write};

pub(super) enum Expected<'a> {
    Copy {
        write: Write<'a>,
        /// What consumers would get wrong even if the target holds exactly this.
        fault: Option<Fault>,
    },
    NoCopy(NoCopy),
    /// The job is past the record, and has neither copied it nor rightly passed over it.
    Missing(String),
}

/// Reads the sources, and reruns the job's decisions.
pub(super) struct Expectations<'a> {
    connected: &'a ConnectedJob<'a>,
    sources: &'a Sources,
    passed_over: &'a PassedOver<'a>,
    fetcher: Fetcher,
    decider: BlockingDecider<'a>,
    audit: Option<Audit<'a>>,
    /// Called with a number of records that have been read.
    advance: &'a dyn Fn(u64),
}

impl<'a> Expectations<'a> {
    pub fn new(
        preparer: Preparer<'a>,
        sources: &'a Sources,
        passed_over: &'a PassedOver<'a>,
        advance: &'a dyn Fn(u64),
    ) -> Result<Self, Error> {
        let connected = preparer.connected;
        Ok(Self {
            connected,
            sources,
            passed_over,
            fetcher: connected.clusters.source.fetcher()?,
            decider: BlockingDecider::new(preparer),
            audit: Audit::new(connected),
            advance,
        })
    }

    /// It knows the targets that the survey and the records have named so far.
    pub fn preparer(&self) -> &Preparer<'a> {
        &self.decider.preparer
    }

    pub fn read(
        &mut self,
        ranges: &[(SourceId, OffsetRange)],
        mut visit: impl FnMut(SourceId, &SourceRecord<'_>, Expected<'_>),
    ) -> Result<(), Error> {
        let Self { connected, sources, passed_over, fetcher, decider, audit, advance } = self;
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
                    let fault = match (audit.as_mut(), &decision) {
                        (None, _) | (_, Decision::Refuse(_)) => None,
                        (Some(audit), Decision::Write(write)) => audit.check(&record, Some(&write.output))?,
                        (Some(audit), _) => audit.check(&record, None)?,
                    };
                    let expected = match (decision, fault) {
                        (Decision::Write(write), fault) => Expected::Copy { write, fault },
                        (_, Some(fault)) => {
                            Expected::Missing(format!("the job has left it out, but {}", fault.message))
                        }
                        (Decision::Filter, None) => Expected::NoCopy(NoCopy::Filtered),
                        (Decision::Bad(_), None) if passed_over.has_dead_letter(source, record.raw.offset) => {
                            Expected::NoCopy(NoCopy::DeadLettered)
                        }
                        (other, None) => match passed_over.for_unknown_schema(source, &record) {
                            Some(outcome) => Expected::NoCopy(outcome),
                            None => without_evidence(
                                connected,
                                other,
                                passed_over.may_have_expired(source, record.raw.offset),
                            ),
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

/// For a record that cannot be written, and that is not in the dead-letter topic.
fn without_evidence<'a>(connected: &ConnectedJob<'_>, decision: Decision<'_>, may_have_expired: bool) -> Expected<'a> {
    let why = match decision {
        Decision::Bad(BadRecord { handling: Handling::Skip, .. }) => return Expected::NoCopy(NoCopy::Skipped),
        Decision::Bad(BadRecord { handling: Handling::DeadLetter(_), .. }) if may_have_expired => {
            return Expected::NoCopy(NoCopy::Expired);
        }
        Decision::Bad(BadRecord { handling: Handling::DeadLetter(_), .. }) => {
            let topic = connected.job.errors.dead_letters.as_ref().map_or("", |letters| &letters.topic);
            return Expected::Missing(format!("it is a bad record, and is not in {topic}"));
        }
        Decision::Bad(BadRecord { reason, .. }) => reason,
        Decision::Refuse(problems) => problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        Decision::Write(_) | Decision::Filter | Decision::Prepare(_) => String::new(),
    };
    Expected::Missing(format!("the job is past it, but cannot rewrite it: {why}"))
}
