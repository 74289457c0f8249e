//! Collects what a topic's records hold, for `--sample` and `--scan`.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::TopicPartition;
use reschema_schema_model::graph::Json;
use reschema_transform::internal::readable;
use reschema_transform::{Finding, Format, Part};
use reschema_wire::internal::{Datum, foreign_framing};
use reschema_wire::{Encoding, Frame, Problem, SchemaId};

use super::sizes::SizeCheck;
use crate::Error;
use crate::connect::ConnectedJob;
use crate::process::{BadRecord, BlockingDecider, Decision, Handling, SourceRecord, Write};

/// The most reasons that are counted apart. A reason may name a JSON key or a byte's position, so every record could
/// have its own.
const MAX_REASONS: usize = 20;

#[derive(Default)]
pub struct Scan {
    pub records: u64,
    pub tombstones: u64,
    /// Keys and values that should be Avro, but are not in the Confluent wire format.
    pub unframed: u64,
    /// Records that `run` would stop at or skip.
    pub bad: u64,
    /// How many records are bad for each of the first reasons that were met.
    pub reasons: BTreeMap<String, u64>,
    /// How many keys or values name each schema.
    pub ids: BTreeMap<(Part, SchemaId), u64>,
    /// The ids that the registry lacks.
    pub missing: BTreeSet<SchemaId>,
}

pub struct Sample {
    pub partition: i32,
    pub offset: i64,
    /// The key and the value, as they are in the source.
    pub before: [Json; 2],
    /// The key and the value as they would be written, or why they cannot be. `Ok(None)` if the transforms drop the
    /// record.
    pub after: Result<Option<[Json; 2]>, String>,
}

/// What the records of one topic have shown so far.
pub(super) struct TopicRecords<'a> {
    connected: &'a ConnectedJob<'a>,
    topic: String,
    encodings: [Encoding; 2],
    wanted_samples: usize,
    pub scan: Scan,
    pub samples: Vec<Sample>,
    refusals: Vec<Problem>,
    /// The first bad record that would stop the job or, if there is none, the first that would be skipped.
    first_bad: Option<FirstBadRecord>,
    sizes: SizeCheck<'a>,
    refused_timestamp: Option<Finding>,
    /// The number of keys that have their schema id in a header, and whose bytes the transforms leave unchanged.
    unchanged_keys: u64,
    /// The number of all other keys that are not null.
    other_keys: u64,
}

/// The order of the fields matters: the least of these is the one that is reported.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FirstBadRecord {
    is_skipped: bool,
    partition: i32,
    offset: i64,
    reason: String,
    /// Set if the job tolerates bad records, and would stop at this one all the same.
    remedy: Option<String>,
}

impl<'a> TopicRecords<'a> {
    pub fn new(
        connected: &'a ConnectedJob<'a>,
        topic: &str,
        samples: usize,
        sizes: SizeCheck<'a>,
    ) -> Result<Self, Error> {
        let mut encodings = connected.job.options.encodings;
        if encodings[Part::Key] == Encoding::Auto && connected.job.registries().is_ok() {
            encodings[Part::Key] = connected.registrar.encoding(topic, Part::Key)?;
        }
        Ok(Self {
            connected,
            topic: topic.to_owned(),
            encodings,
            wanted_samples: samples,
            scan: Scan::default(),
            samples: Vec::new(),
            refusals: Vec::new(),
            first_bad: None,
            sizes,
            refused_timestamp: None,
            unchanged_keys: 0,
            other_keys: 0,
        })
    }

    pub fn wants_samples(&self) -> bool {
        self.samples.len() < self.wanted_samples
    }

    pub fn keys_keep_their_bytes(&self) -> bool {
        self.unchanged_keys > 0 && self.other_keys == 0
    }

    pub fn add(&mut self, decider: &mut BlockingDecider<'_>, record: &SourceRecord<'_>) -> Result<(), Error> {
        self.count_ids(record)?;
        let is_sampled = self.wants_samples();
        let mut formats = [None; 2];
        let after = decider.decide(record, |decision| match decision {
            Decision::Write(write) => {
                formats = Part::BOTH.map(|part| write.output.outcome().format(part));
                self.note_write(record, &write);
                Ok(Some(Part::BOTH.map(|part| if is_sampled { write.output.datum(part) } else { None })))
            }
            Decision::Bad(bad) => Err(self.note_bad(record, bad)),
            Decision::Refuse(problems) => {
                let new: Vec<_> = problems.into_iter().filter(|problem| !self.refusals.contains(problem)).collect();
                self.refusals.extend(new);
                Err("`run` would refuse this record's schema or its target topic".to_owned())
            }
            Decision::Filter | Decision::Prepare(_) => Ok(None),
        })?;
        if is_sampled {
            let datums = if after.is_ok() { decider.decider.datums(record) } else { None };
            let before = match datums {
                Some(datums) => show(&datums, self.encodings.map(|encoding| Some(encoding.format()))),
                None => [record.raw.key, record.raw.value].map(|bytes| bytes.map_or(Json::Null, readable::opaque)),
            };
            let after = after.map(|written| written.map(|datums| show(&datums, formats)));
            self.samples.push(Sample {
                partition: record.partition.partition,
                offset: record.raw.offset,
                before,
                after,
            });
        }
        Ok(())
    }

    /// Returns the problems that the records have shown. `listed` has the schema ids of the versions that were planned.
    pub fn problems(&self, listed: &BTreeSet<i32>) -> Result<Vec<Problem>, Error> {
        let registrar = &self.connected.registrar;
        let mut findings = Vec::from_iter(self.bad_records());
        findings.extend(self.sizes.finding());
        findings.extend(self.refused_timestamp.clone());
        for (part, id) in self.scan.ids.keys() {
            if matches!(id, SchemaId::Id(id) if !listed.contains(id)) && !self.scan.missing.contains(id) {
                findings.push(registrar.unlisted(&self.topic, *part, *id)?);
            }
        }
        findings.extend(registrar.warnings(&self.topic));
        let findings = findings.into_iter().map(|finding| Problem::new(&self.topic, None, finding));
        Ok(self.refusals.iter().cloned().chain(findings).collect())
    }

    fn count_ids(&mut self, record: &SourceRecord<'_>) -> Result<(), Error> {
        let scan = &mut self.scan;
        let record = record.for_chain();
        scan.records += 1;
        scan.tombstones += u64::from(record.part(Part::Value).is_none());
        for part in Part::BOTH.into_iter().filter(|part| self.encodings[*part] == Encoding::Avro) {
            let Some(payload) = record.part(part) else { continue };
            let Ok(Frame { id, .. }) = Frame::read(part, payload, record.headers()) else {
                scan.unframed += 1;
                continue;
            };
            if foreign_framing(part, &record).is_some()
                && self.connected.registrar.source_schema(&self.topic, part, id)?.is_none()
            {
                scan.unframed += 1;
                continue;
            }
            let count = scan.ids.entry((part, id)).or_default();
            *count += 1;
            if *count == 1 && self.connected.registrar.source_schema(&self.topic, part, id)?.is_none() {
                scan.missing.insert(id);
            }
        }
        Ok(())
    }

    fn note_write(&mut self, record: &SourceRecord<'_>, write: &Write<'_>) {
        self.sizes.check_write(record, write);
        if self.refused_timestamp.is_none() && write.target.refuses_timestamp(write.timestamp) {
            let message = format!(
                "the target topic {} would refuse the timestamp of the record at partition {}, offset {}, and `run` \
                 would stop there",
                write.target.name, record.partition.partition, record.raw.offset
            );
            let remedy = "raise the target topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms";
            self.refused_timestamp = Some(Finding::error("unfit-target", message, remedy));
        }
        let Some(key) = write.output.key() else { return };
        let has_id_header =
            Frame::read(Part::Key, key, record.for_chain().headers()).is_ok_and(|frame| frame.in_header);
        if has_id_header && record.raw.key == Some(key) { self.unchanged_keys += 1 } else { self.other_keys += 1 }
    }

    /// Counts a bad record, and returns the reason why it is bad.
    fn note_bad(&mut self, record: &SourceRecord<'_>, BadRecord { reason, handling }: BadRecord) -> String {
        self.scan.bad += 1;
        if self.scan.reasons.len() < MAX_REASONS || self.scan.reasons.contains_key(&reason) {
            *self.scan.reasons.entry(reason.clone()).or_default() += 1;
        }
        let is_skipped = !matches!(handling, Handling::Stop { .. });
        let remedy = match handling {
            Handling::Stop { remedy } if self.connected.job.errors.tolerates_bad_records => Some(remedy),
            Handling::DeadLetter(letter) => {
                self.sizes.check_dead_letter(record, &letter);
                None
            }
            _ => None,
        };
        let partition = record.partition.partition;
        let offset = record.raw.offset;
        let bad = FirstBadRecord { is_skipped, partition, offset, reason: reason.clone(), remedy };
        if self.first_bad.as_ref().is_none_or(|first| bad < *first) {
            self.first_bad = Some(bad);
        }
        reason
    }

    fn bad_records(&self) -> Option<Finding> {
        let FirstBadRecord { is_skipped, partition, offset, reason, remedy } = self.first_bad.as_ref()?;
        let Scan { bad, records, missing, .. } = &self.scan;
        let message = format!(
            "{bad} of the {records} records read cannot be rewritten, the first at partition {partition}, offset \
             {offset}: {reason}"
        );
        let usual = if *is_skipped {
            "fix the cause in the job or the producer if you need these records, as `run` will not copy them under \
             errors.tolerance=all"
        } else {
            "fix the cause in the job or the producer, or skip such records with errors.tolerance=all"
        };
        let mut remedy = remedy.clone().unwrap_or(usual.to_owned());
        if !missing.is_empty() {
            let supply = "for each schema id that the registry lacks, name a file with missing.schemas.<subject>.<id>";
            remedy = format!("{supply}. For other bad records, {remedy}");
        }
        let command = self.connected.job.cat_command(&TopicPartition::new(&self.topic, *partition), *offset);
        let remedy = format!("{remedy}. To see the first bad record, run: {command}");
        let finding = if *is_skipped { Finding::warning } else { Finding::error };
        Some(finding("bad-records", message, remedy))
    }
}

fn show(datums: &[Option<Datum>; 2], formats: [Option<Format>; 2]) -> [Json; 2] {
    Part::BOTH.map(|part| match (&datums[part], formats[part]) {
        (None, _) => Json::Null,
        (Some(Datum { bytes, schema: Some(schema) }), _) => readable::avro(schema, bytes),
        (Some(Datum { bytes, schema: None }), format) => readable::unframed(format.unwrap_or(Format::Bytes), bytes),
    })
}
