//! Rewrites the dead letters whose cause has been fixed, and writes each copy where `run` would have put it.
//!
//! A copy's `reschema.source` header names the source record, not the dead letter. A dead letter whose record has a
//! copy is skipped, so a replay can safely be repeated.

mod letters;
mod targets;

use std::collections::BTreeMap;

use reschema_kafka::{DEFAULT_MAX_BATCH_BYTES, HeaderReader, OutputBatch, TopicPartition, partitions_of};
use reschema_transform::ConfigError;
use reschema_wire::internal::Access;

use self::letters::{DeadLetterIndex, ReplayStatus};
use self::targets::Destinations;
use crate::connect::ConnectedJob;
use crate::job::DEAD_LETTER_KEY;
use crate::letter::OriginalRecord;
use crate::positions::{Claim, Positions};
use crate::prepare::Preparer;
use crate::process::{BlockingDecider, Decision, SourceRecord};
use crate::throttle::RateLimiter;
use crate::writer::BlockingWriter;
use crate::{Error, Job};

/// The most errors, and the most warnings, that are kept for each topic.
const EXAMPLES_KEPT: usize = 10;

pub struct ReplayOptions<'a> {
    pub apply: bool,
    /// Whether a dead letter is written even if it replaces a newer value of its key.
    pub overwrite: bool,
    /// Called with the number of records read since the last call.
    pub progress: &'a dyn Fn(u64),
}

pub struct Replay {
    pub dead_letter_topic: String,
    pub topics: Vec<TopicReplay>,
    /// The records of the dead-letter topic that name no source among the job's topics.
    pub foreign: u64,
    /// The dead letters from before their source topic was recreated. They are left out.
    pub stale: u64,
}

/// Counts the dead letters of one source topic. A record that has several dead letters counts once.
#[derive(Default)]
pub struct TopicReplay {
    pub topic: String,
    /// Those that were written or, without `apply`, would be.
    pub replayed: u64,
    /// Those that the target already has a copy of.
    pub present: u64,
    pub filtered: u64,
    /// Those that are left out, as a compacted target has a newer value of their key.
    pub superseded: u64,
    /// Those that still cannot be rewritten.
    pub bad: u64,
    /// Those whose records the job has not committed yet, and will decide on itself.
    pub pending: u64,
    /// The first few that are bad.
    pub errors: Vec<ShownLetter>,
    /// The first few that overwrite a newer value, or would.
    pub warnings: Vec<ShownLetter>,
}

pub struct ShownLetter {
    /// The partition and the offset are those of the source record.
    pub partition: i32,
    pub offset: i64,
    pub message: String,
}

pub fn replay(job: &Job, options: &ReplayOptions<'_>) -> Result<Replay, Error> {
    job.require_provenance()?;
    let Some(dead_letters) = &job.errors.dead_letters else {
        let why = "this key is required, as it names the topic whose records are replayed. Set it, together with \
                   errors.tolerance=all";
        return Err(ConfigError::new(DEAD_LETTER_KEY, why).into());
    };
    let connected = &ConnectedJob::new(job, job.name()?, if options.apply { Access::Write } else { Access::DryRun })?;
    let partitions = partitions_of(&connected.first_topics(false)?);
    let commits = Positions::open(connected)?.read(&partitions)?;
    Claim::new(connected)?.check(&partitions, &commits)?;
    let mut letters =
        DeadLetterIndex::read(connected, &dead_letters.topic, partitions.into_iter().zip(commits), options.progress)?;

    let mut preparer = Preparer::new(connected);
    let mut preflight = preparer.preflight(&Vec::from_iter(letters.topics()), &|| {})?;
    preparer.make_ready(&mut preflight)?;
    for topic in &preflight.survey.topics {
        if let Some(problem) = topic.problems.iter().find(|problem| problem.finding.is_error()) {
            letters.refuse(&topic.topic, &problem.to_string());
        }
    }
    let mut decider = BlockingDecider::new(preparer);
    let destinations = decide(&mut letters, &mut decider)?;
    destinations.look_for_copies(connected, &mut letters, options.progress)?;
    if options.apply {
        write(&mut letters, &mut decider, options.overwrite)?;
    }
    let topics = report(&letters, options.overwrite);
    Ok(Replay { dead_letter_topic: dead_letters.topic.clone(), topics, foreign: letters.foreign, stale: letters.stale })
}

fn decide(letters: &mut DeadLetterIndex<'_>, decider: &mut BlockingDecider<'_>) -> Result<Destinations, Error> {
    let mut destinations = Destinations::default();
    letters.visit(
        |letter| letter.status == ReplayStatus::Undecided,
        |OriginalRecord { source, record }, letter| {
            let mut headers = HeaderReader::default();
            letter.status = decider.decide(
                &SourceRecord::read(source, record.as_record(), &mut headers),
                |decision| match decision {
                    Decision::Write(write) => destinations.add(source, record.offset, &write),
                    Decision::Bad(bad) => ReplayStatus::Bad(bad.reason),
                    Decision::Refuse(problems) => {
                        ReplayStatus::Bad(problems.first().map(ToString::to_string).unwrap_or_default())
                    }
                    Decision::Filter | Decision::Prepare(_) => ReplayStatus::Filtered,
                },
            )?;
            Ok(())
        },
    )?;
    Ok(destinations)
}

fn write(letters: &mut DeadLetterIndex<'_>, decider: &mut BlockingDecider<'_>, overwrite: bool) -> Result<(), Error> {
    let job = decider.preparer.connected.job;
    let limits = decider.preparer.targets.all().map(|target| target.topic.max_batch_bytes);
    let mut writer = BlockingWriter::new(&job.target, limits.fold(DEFAULT_MAX_BATCH_BYTES, i64::min))?;
    let throttle = RateLimiter::new(job.rates);
    letters.visit(
        |letter| letter.is_due(overwrite),
        |OriginalRecord { source, record }, letter| {
            let mut headers = HeaderReader::default();
            let batch = decider.decide(&SourceRecord::read(source, record.as_record(), &mut headers), |decision| {
                let Decision::Write(write) = decision else { return None };
                let mut batch =
                    OutputBatch::new(TopicPartition { topic: write.target.name.clone(), partition: write.partition });
                batch.push(&write.record(), write.added_headers());
                Some(batch)
            })?;
            let Some(batch) = batch else {
                letter.status = ReplayStatus::Bad(
                    "the record passed the check at the start of this replay, but could not be rewritten when its \
                     turn came. Run the command again"
                        .to_owned(),
                );
                return Ok(());
            };
            std::thread::sleep(throttle.wait());
            throttle.pay(1, [&record.key, &record.value].into_iter().flatten().map(|part| part.len() as u64).sum());
            Ok(writer.send(vec![batch])?)
        },
    )?;
    Ok(writer.finish()?)
}

fn report(letters: &DeadLetterIndex<'_>, overwrite: bool) -> Vec<TopicReplay> {
    let mut topics = BTreeMap::new();
    for (source, offset, letter) in letters.all() {
        let new = || TopicReplay { topic: source.topic.to_string(), ..TopicReplay::default() };
        let report = topics.entry(&source.topic).or_insert_with(new);
        let keep = |examples: &mut Vec<ShownLetter>, message: &String| {
            if examples.len() < EXAMPLES_KEPT {
                examples.push(ShownLetter { partition: source.partition, offset, message: message.clone() });
            }
        };
        match &letter.status {
            ReplayStatus::Ready => report.replayed += 1,
            ReplayStatus::Present => report.present += 1,
            ReplayStatus::Filtered => report.filtered += 1,
            ReplayStatus::Pending => report.pending += 1,
            ReplayStatus::Superseded(why) => {
                if overwrite {
                    report.replayed += 1;
                } else {
                    report.superseded += 1;
                }
                keep(&mut report.warnings, why);
            }
            ReplayStatus::Bad(why) => {
                report.bad += 1;
                keep(&mut report.errors, why);
            }
            // A dead letter stays undecided only if its headers could not be read.
            ReplayStatus::Undecided => {
                report.bad += 1;
                keep(&mut report.errors, &reschema_kafka::IllegalHeaderName.to_string());
            }
        }
    }
    topics.into_values().collect()
}
