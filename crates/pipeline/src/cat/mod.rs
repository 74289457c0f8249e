//! Reads a topic's records and shows them in a readable form. It joins no group, and commits and registers nothing.

mod show;

use reschema_kafka::{Admin, Fetch, Header, HeaderReader, Next, OffsetRange, Record, TopicPartition, partitions_of};
use reschema_schema_model::graph::Json;
use reschema_transform::internal::readable;
use reschema_transform::{ConfigError, Part};
use reschema_wire::Frame;
use reschema_wire::internal::Access;

pub use self::show::Shown;
use self::show::Viewer;
use crate::connect::{ConnectedJob, connect_source, missing_topic};
use crate::letter::OriginalRecord;
use crate::placement::Provenance;
use crate::prepare::Preparer;
use crate::process::{BlockingDecider, Decision, SourceRecord, Write};
use crate::{Error, Job, Side};

/// The client must name a group, although it joins none.
const GROUP: &str = "reschema-cat";

pub struct CatOptions<'a> {
    pub topic: &'a str,
    /// The cluster to read. It is ignored for the job's dead-letter topic, which is always in the target cluster.
    pub side: Side,
    pub partition: Option<i32>,
    pub first: StartAt,
    pub limit: Option<u64>,
    /// Whether each record is also shown as the job would write it.
    pub rewrites: bool,
}

/// Where reading begins in each partition.
#[derive(Clone, Copy)]
pub enum StartAt {
    Oldest,
    Offset(i64),
    /// A time in milliseconds since 1970.
    Time(i64),
}

pub struct Line {
    pub offset: i64,
    pub record: ShownRecord,
    pub rewritten: Option<RewriteOutcome>,
}

pub struct ShownRecord {
    pub topic: String,
    pub partition: i32,
    pub timestamp: Option<i64>,
    /// The key and the value.
    pub parts: [Shown; 2],
    /// `None` if the headers cannot be read.
    pub headers: Option<Vec<(String, Json)>>,
}

/// What the job makes of a record.
pub enum RewriteOutcome {
    Written(Box<ShownRecord>),
    Filtered,
    Bad(String),
    Refused(String),
}

/// Calls `print` for each record that the topic holds now, partition by partition.
pub fn cat(
    job: &Job,
    options: &CatOptions<'_>,
    print: &mut dyn FnMut(Line) -> std::io::Result<()>,
) -> Result<(), Error> {
    // Dead letters are in the target cluster, but keep the source's schema ids.
    let is_dead_letter_topic = job.errors.dead_letters.as_ref().is_some_and(|letters| letters.topic == options.topic);
    let side = if is_dead_letter_topic { Side::Target } else { options.side };
    let cluster = if side == Side::Target && job.target.servers().is_some() {
        Admin::connect(&job.target, GROUP)?
    } else {
        connect_source(job, GROUP)?
    };
    let ranges = ranges(&cluster, side, options)?;
    let mut viewer = Viewer::new(job, if is_dead_letter_topic { Side::Source } else { options.side });
    let connected = options.rewrites.then(|| ConnectedJob::new(job, GROUP, Access::Lookup)).transpose()?;
    let mut decider = connected.as_ref().map(|connected| BlockingDecider::new(Preparer::new(connected)));

    let mut fetcher = cluster.fetcher()?;
    let mut left = options.limit.unwrap_or(u64::MAX);
    for range in ranges {
        if left == 0 {
            break;
        }
        fetcher.fetch(&[range], |batch| {
            for record in batch.records().take(left.try_into().unwrap_or(usize::MAX)) {
                let origin = if is_dead_letter_topic { Provenance::of_copy(&record) } else { None };
                let subject_topic = origin.map_or(options.topic, |origin| origin.topic);
                let shown = show(&mut viewer, batch.partition(), subject_topic, &record)?;
                let mut rewritten = None;
                if let Some(decider) = &mut decider {
                    let original = if is_dead_letter_topic { OriginalRecord::of(&record) } else { None };
                    rewritten = Some(match original {
                        Some(OriginalRecord { source, record }) => rewrite(decider, &source, record.as_record())?,
                        None => rewrite(decider, batch.partition(), record)?,
                    });
                }
                print(Line { offset: record.offset, record: shown, rewritten })
                    .map_err(|source| Error::Io { action: "write the output", source })?;
                left -= 1;
            }
            Ok::<_, Error>(if left == 0 { Next::SkipPartition } else { Next::Continue })
        })?;
    }
    Ok(())
}

fn ranges(cluster: &Admin, side: Side, options: &CatOptions<'_>) -> Result<Vec<(TopicPartition, OffsetRange)>, Error> {
    let topic = options.topic;
    let mut partitions = partitions_of(&cluster.find_topics([&topic.to_owned()])?);
    let Some(last) = partitions.last().map(|last| last.partition) else {
        return Err(ConfigError::new("cat", missing_topic(cluster, side, topic)?).into());
    };
    partitions.retain(|partition| options.partition.is_none_or(|wanted| wanted == partition.partition));
    if partitions.is_empty() {
        return Err(ConfigError::new("--partition", format!("the partitions of {topic} are 0 to {last}")).into());
    }
    // The high watermarks are read before the ranges, so that a range can end before its watermark only because of an
    // open transaction.
    let written = cluster.high_watermarks(&partitions)?;
    let mut ranges = cluster.ranges_to_fetch(&partitions)?;
    for ((partition, range), written) in ranges.iter().zip(written) {
        if range.end < written {
            tracing::warn!("{partition}: an open transaction hides offsets {} to {}", range.end, written - 1);
        }
    }
    let starts = match options.first {
        StartAt::Oldest => return Ok(ranges),
        StartAt::Time(time) => cluster.offsets_at(&partitions, time)?,
        StartAt::Offset(offset) => vec![offset; partitions.len()],
    };
    for ((partition, range), start) in ranges.iter_mut().zip(starts) {
        // Showing a later record instead would mislead a user who asked for exactly this one.
        if matches!(options.first, StartAt::Offset(_)) && options.partition.is_some() && !range.contains(start) {
            let why = if range.is_empty() {
                format!("{partition} holds no record that can be read")
            } else {
                format!("offset {start} cannot be read: {partition} holds offsets {} to {}", range.start, range.end - 1)
            };
            return Err(ConfigError::new("--offset", why).into());
        }
        range.start = range.start.max(start);
    }
    Ok(ranges)
}

/// `subject_topic` is the topic whose subjects hold the record's schemas.
fn show(
    viewer: &mut Viewer<'_>,
    partition: &TopicPartition,
    subject_topic: &str,
    record: &Record<'_>,
) -> Result<ShownRecord, Error> {
    let mut headers = Vec::new();
    let are_readable = record.headers.read_into(&mut headers).is_ok();
    Ok(ShownRecord {
        topic: partition.topic.to_string(),
        partition: partition.partition,
        timestamp: record.timestamp,
        parts: [
            viewer.show(subject_topic, Part::Key, record.key, &headers)?,
            viewer.show(subject_topic, Part::Value, record.value, &headers)?,
        ],
        headers: are_readable.then(|| show_headers(&headers)),
    })
}

fn rewrite(
    decider: &mut BlockingDecider<'_>,
    source: &TopicPartition,
    record: Record<'_>,
) -> Result<RewriteOutcome, Error> {
    let mut headers = HeaderReader::default();
    decider.decide(&SourceRecord::read(source, record, &mut headers), |decision| match decision {
        Decision::Write(write) => RewriteOutcome::Written(show_copy(&write).into()),
        Decision::Bad(bad) => RewriteOutcome::Bad(bad.reason),
        Decision::Refuse(problems) => {
            RewriteOutcome::Refused(problems.first().map(ToString::to_string).unwrap_or_default())
        }
        Decision::Filter | Decision::Prepare(_) => RewriteOutcome::Filtered,
    })
}

fn show_copy(write: &Write<'_>) -> ShownRecord {
    let output = &write.output;
    let record = write.record();
    let mut copied = Vec::new();
    record.copied_headers.read_into(&mut copied).ok();
    let headers: Vec<_> = copied.into_iter().chain(write.added_headers()).collect();
    let part = |part: Part| {
        let Some(datum) = output.datum(part) else { return Shown::NULL };
        // A schema that is not registered yet has no id.
        let has_id = output.is_framed(part) && output.is_registered(part);
        let framed = if has_id { [record.key, record.value][part] } else { None };
        let schema_id = framed.and_then(|bytes| Frame::read(part, bytes, &headers).ok()).map(|frame| frame.id);
        Shown { schema_id, ..Shown::of_datum(&datum, output.outcome().format(part)) }
    };
    ShownRecord {
        topic: write.target.name.to_string(),
        partition: write.partition,
        timestamp: Some(write.timestamp).filter(|timestamp| *timestamp != -1),
        parts: Part::BOTH.map(part),
        headers: Some(show_headers(&headers)),
    }
}

fn show_headers(headers: &[Header<'_>]) -> Vec<(String, Json)> {
    headers.iter().map(|(name, value)| ((*name).to_owned(), value.map_or(Json::Null, readable::opaque))).collect()
}
