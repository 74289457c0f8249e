//! Decides what becomes of a record, without I/O. All commands share this code, so they always agree.

mod blocking;

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use reschema_kafka::{
    Header, HeaderReader, Headers, IllegalHeaderName, OutputRecord, Record, TopicPartition, header_size, record_size,
};
use reschema_wire::internal::{Codec, CodecError, Datum, OutputBuffer};
use reschema_wire::{Output, Problem, SchemaId};

pub(crate) use self::blocking::BlockingDecider;
use crate::Job;
use crate::connect::ConnectedJob;
use crate::letter::context_headers;
use crate::placement::{self, PROVENANCE, Partitioning, Provenance};
use crate::prepare::{Prepared, Prerequisite, TargetTopic};

/// The cache of targets by route is cleared at this size. The codec renews its route ids from time to time, so old ones
/// would otherwise pile up.
const MAX_ROUTES: usize = 100_000;

const RAISE_LIMITS: &str = "raise target.message.max.bytes and target.queue.buffering.max.kbytes";

/// A record of a source, with its headers read.
#[derive(Clone, Copy)]
pub(crate) struct SourceRecord<'a> {
    pub partition: &'a TopicPartition,
    pub raw: Record<'a>,
    /// `None` if the headers cannot be read.
    headers: Option<&'a [Header<'a>]>,
}

pub(crate) enum Decision<'a> {
    Write(Write<'a>),
    /// The transforms drop the record.
    Filter,
    /// This one record is at fault.
    Bad(BadRecord),
    /// The record's schema or target is at fault, so its topic cannot go on.
    Refuse(Vec<Problem>),
    /// There is no decision until this is prepared.
    Prepare(Prerequisite),
}

/// A rewritten record, and where it goes.
pub(crate) struct Write<'a> {
    pub output: Output<'a>,
    pub target: &'a TargetTopic,
    pub partition: i32,
    pub timestamp: i64,
    /// The size in bytes as the producer counts it, before compression.
    pub size: usize,
    /// The input's headers, if they can be copied whole. That keeps their names byte for byte.
    copied_headers: Option<Headers<'a>>,
    /// The value of the `reschema.source` header, if the job writes one.
    provenance: Option<&'a [u8]>,
}

pub(crate) struct BadRecord {
    pub reason: String,
    pub handling: Handling,
}

/// What the job's `errors.*` keys say to do with a bad record.
pub(crate) enum Handling {
    Stop { remedy: String },
    Skip,
    DeadLetter(DeadLetter),
}

/// The record goes to the dead-letter topic as it is, with these headers after its own.
pub(crate) struct DeadLetter {
    pub headers: Vec<(String, Vec<u8>)>,
    pub size: usize,
}

/// Decides about records for one thread, from the schemas and targets that have been prepared so far.
pub(crate) struct Decider<'a> {
    rules: DecisionRules<'a>,
    codec: Codec,
    buffer: OutputBuffer,
    provenance: Vec<u8>,
    /// The prepared targets, by the names of the source and the target topic.
    targets: HashMap<(Arc<str>, String), Arc<TargetTopic>>,
    /// The same targets by the codec's route id, which saves hashing two names for each record.
    targets_by_route: HashMap<u64, Arc<TargetTopic>>,
}

struct DecisionRules<'a> {
    job: &'a Job,
    partitioning: Partitioning,
    max_record_bytes: usize,
    task: usize,
}

impl<'a> SourceRecord<'a> {
    /// `headers` is reused for the records of a batch.
    #[inline]
    pub fn read<'r: 'a>(partition: &'a TopicPartition, raw: Record<'r>, headers: &'a mut HeaderReader<'r>) -> Self {
        Self { partition, raw, headers: headers.read(raw.headers).ok() }
    }

    /// The record as the transforms see it.
    #[inline]
    pub fn for_chain(&self) -> reschema_transform::Record<'a> {
        reschema_transform::Record::new(self.raw.key, self.raw.value)
            .with_headers(self.headers.unwrap_or_default())
            .with_position(self.partition.partition, self.raw.offset)
            .with_timestamp(self.raw.timestamp)
    }

    fn provenance(&self) -> Provenance<'a> {
        Provenance { topic: &self.partition.topic, partition: self.partition.partition, offset: self.raw.offset }
    }
}

impl<'a> Decider<'a> {
    /// `task` is the worker's number, which goes into the headers of dead letters.
    pub fn new(connected: &ConnectedJob<'a>, task: usize) -> Self {
        let job = connected.job;
        Self {
            rules: DecisionRules {
                job,
                partitioning: connected.partitioning,
                max_record_bytes: job.target.max_record_bytes(),
                task,
            },
            codec: connected.registrar.codec(),
            buffer: OutputBuffer::default(),
            provenance: Vec::new(),
            targets: HashMap::default(),
            targets_by_route: HashMap::default(),
        }
    }

    #[inline]
    pub fn decide<'r>(&'r mut self, record: &SourceRecord<'r>) -> Decision<'r> {
        let Self { rules, codec, buffer, provenance, targets, targets_by_route } = self;
        let source = record.partition;
        if record.headers.is_none() {
            return rules.bad(record, IllegalHeaderName.to_string());
        }
        let output = match codec.rewrite(&source.topic, record.for_chain(), buffer) {
            Ok(Some(output)) => output,
            Ok(None) => return Decision::Filter,
            Err(CodecError::Needs(need)) => return Decision::Prepare(Prerequisite::Schema(need)),
            Err(CodecError::Refused(problems)) => return Decision::Refuse(problems),
            Err(bad @ CodecError::BadRecord { .. }) => return rules.bad(record, bad.to_string()),
        };

        let min_partitions = if rules.partitioning == Partitioning::Source { source.partition + 1 } else { 1 };
        let prerequisite =
            || Prerequisite::Target { source: source.topic.clone(), target: output.topic().to_owned(), min_partitions };
        if targets_by_route.len() >= MAX_ROUTES {
            targets_by_route.clear();
        }
        let target = match targets_by_route.entry(output.route_id()) {
            Entry::Occupied(known) => &**known.into_mut(),
            Entry::Vacant(route) => match targets.get(&(source.topic.clone(), output.topic().to_owned())) {
                Some(target) => &**route.insert(target.clone()),
                None => return Decision::Prepare(prerequisite()),
            },
        };
        if target.partitions < min_partitions {
            return Decision::Prepare(prerequisite());
        }
        // The broker would refuse the whole batch.
        if target.is_compacted && output.key().is_none() {
            return rules.bad(record, format!("the key is null, which the compacted topic {} refuses", target.name));
        }

        let mut write = Write {
            partition: rules.partitioning.partition(output.key(), source.partition, target.partitions),
            timestamp: placement::timestamp(output.timestamp()),
            size: record_size(output.key(), output.value()),
            copied_headers: None,
            provenance: rules.job.provenance.then(|| record.provenance().write(provenance)),
            output,
            target,
        };
        let headers = record.headers.unwrap_or_default();
        if write.output.keeps_headers() && !headers.iter().any(|(name, _)| write.replaces(name)) {
            write.copied_headers = Some(record.raw.headers);
            write.size += headers.iter().copied().map(header_size).sum::<usize>();
        }
        write.size += write.added_headers().map(header_size).sum::<usize>();
        if write.size > rules.max_record_bytes {
            let reason = format!(
                "the rewritten record has {} bytes, and the producer's limit is {}; to write it, {RAISE_LIMITS}",
                write.size, rules.max_record_bytes
            );
            return rules.bad(record, reason);
        }
        Decision::Write(write)
    }

    pub fn learn(&mut self, prepared: Prepared) {
        match prepared {
            Prepared::Schema(resolution) => self.codec.learn(resolution),
            Prepared::Target { source, target } => {
                if self.targets.insert((source, target.name.to_string()), target).is_some() {
                    self.targets_by_route.clear();
                }
            }
        }
    }

    /// Forgets all targets after one has changed. Each is prepared again when a record needs it.
    pub fn forget_targets(&mut self) {
        self.targets.clear();
        self.targets_by_route.clear();
    }

    /// Forgets which schema ids the source registry lacked, so that they are looked up again.
    pub fn forget_unknown_ids(&mut self) {
        self.codec.forget_unknown_ids();
    }

    /// The schema id of a bad record, if the source registry does not know that id.
    pub fn unknown_id(&self, record: &SourceRecord<'_>) -> Option<SchemaId> {
        self.codec.unknown_id(&record.partition.topic, &record.for_chain())
    }

    /// The key and value of a record that has been decided, without their schema ids.
    pub fn datums(&mut self, record: &SourceRecord<'_>) -> Option<[Option<Datum>; 2]> {
        self.codec.datums(&record.partition.topic, record.for_chain()).ok()
    }
}

impl DecisionRules<'_> {
    #[cold]
    fn bad<'r>(&self, record: &SourceRecord<'_>, reason: String) -> Decision<'r> {
        let errors = &self.job.errors;
        let handling = match &errors.dead_letters {
            _ if !errors.tolerates_bad_records => Handling::Stop {
                remedy: "To skip such records, set errors.tolerance=all; to keep them as dead letters, also set \
                         errors.deadletterqueue.topic.name"
                    .into(),
            },
            None => Handling::Skip,
            Some(letters) => match self.dead_letter(record, &reason, letters.has_context) {
                letter if letter.size <= self.max_record_bytes => Handling::DeadLetter(letter),
                DeadLetter { size, .. } => Handling::Stop {
                    remedy: format!(
                        "As a dead letter the record has {size} bytes, which is more than the producer can write: \
                         {RAISE_LIMITS}, and also max.message.bytes of the topic that the record goes to"
                    ),
                },
            },
        };
        Decision::Bad(BadRecord { reason, handling })
    }

    fn dead_letter(&self, record: &SourceRecord<'_>, reason: &str, has_context: bool) -> DeadLetter {
        let source = record.provenance();
        let mut headers = Vec::new();
        if has_context {
            headers = context_headers(source, self.job.name().unwrap_or_default(), self.task, reason);
        }
        if self.job.provenance {
            headers.push((PROVENANCE.to_owned(), source.write(&mut Vec::new()).to_vec()));
        }
        let mut letter = DeadLetter { headers, size: record_size(record.raw.key, record.raw.value) };
        let own_headers = record.headers.unwrap_or_default().iter().copied();
        letter.size += own_headers.chain(letter.added_headers()).map(header_size).sum::<usize>();
        letter
    }
}

impl<'a> Write<'a> {
    pub fn record(&self) -> OutputRecord<'a> {
        OutputRecord {
            key: self.output.key(),
            value: self.output.value(),
            timestamp: Some(self.timestamp),
            copied_headers: self.copied_headers.unwrap_or(Headers::NONE),
        }
    }

    /// The headers that follow those that [`record`](Self::record) copies.
    #[inline]
    pub fn added_headers(&self) -> impl Iterator<Item = Header<'a>> {
        let rewritten = self.copied_headers.is_none().then(|| self.output.headers());
        let kept = rewritten.into_iter().flatten().filter(|(name, _)| !self.replaces(name));
        kept.chain(self.provenance.map(|source| (PROVENANCE, Some(source))))
    }

    /// Whether this header of the input is replaced. A copy of a copy names only its immediate source.
    fn replaces(&self, header: &str) -> bool {
        self.provenance.is_some() && header == PROVENANCE
    }
}

impl DeadLetter {
    pub fn added_headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers.iter().map(|(name, value)| (name.as_str(), Some(value.as_slice())))
    }
}
