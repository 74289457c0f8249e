//! What the topics really hold: `--sample` and `--scan`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use reschema_schema_model::graph::Json;
use reschema_transform::{Finding, Part, Record};
use reschema_wire::internal::Datum;
use reschema_wire::{Encoding, Frame, SchemaId};

use super::{PlanOptions, TopicPlan};
use crate::kafka::{Reader, Span, headers_of, record_of};
use crate::preflight::{Connected, places};
use crate::rewriter::Rewriter;
use crate::{Error, readable};

#[derive(Default)]
pub struct Scan {
    pub records: u64,
    pub tombstones: u64,
    /// Keys and values that should be Avro, and are not framed as such.
    pub unframed: u64,
    /// Records that `run` would stop at, for any reason.
    pub bad: u64,
    /// How many keys or values name each schema.
    pub ids: BTreeMap<(Part, SchemaId), u64>,
    /// The ids that the registry lacks.
    pub missing: BTreeSet<SchemaId>,
}

pub struct Sample {
    pub partition: i32,
    pub offset: i64,
    /// Key and value.
    pub before: [Json; 2],
    /// `Ok(None)` if the chain drops the record.
    pub after: Result<Option<[Json; 2]>, String>,
}

/// A record before and after the chain.
struct Inspection {
    before: [Option<Datum>; 2],
    after: Option<[Option<Datum>; 2]>,
}

fn inspect(rewriter: &mut Rewriter, topic: &str, record: Record<'_>) -> Result<Inspection, reschema_wire::Error> {
    let after = rewriter.rewrite(topic, record)?.map(|output| Part::BOTH.map(|part| output.datum(part)));
    Ok(Inspection { before: rewriter.datums(topic, record)?, after })
}

/// What the keys that were read show about their bytes.
#[derive(Default)]
pub(super) struct SeenKeys {
    /// Those that have their id in a header and leave the chain as they came.
    unchanged: u64,
    others: u64,
}

impl SeenKeys {
    pub fn keys_keep_their_bytes(&self) -> bool {
        self.unchanged > 0 && self.others == 0
    }

    fn note(&mut self, record: &Record<'_>, Inspection { before, after }: &Inspection) {
        let Some([Some(new), _]) = after else { return };
        let frame = record.part(Part::Key).and_then(|key| Frame::read(Part::Key, key, record.headers()).ok());
        let is_same = before[Part::Key].as_ref().is_some_and(|old| old.bytes == new.bytes);
        if is_same && frame.is_some_and(|it| it.in_header) { self.unchanged += 1 } else { self.others += 1 }
    }
}

pub(super) struct Look<'a> {
    connected: &'a Connected<'a>,
    options: &'a PlanOptions<'a>,
    reader: Reader<'a>,
    rewriter: Rewriter,
    spans: HashMap<String, Vec<Span>>,
}

impl<'a> Look<'a> {
    pub fn new(
        connected: &'a Connected<'a>,
        topics: &BTreeMap<String, i32>,
        options: &'a PlanOptions<'a>,
    ) -> Result<Self, Error> {
        let (source, places) = (&connected.clusters.source, places(topics));
        let mut spans = HashMap::<_, Vec<_>>::new();
        for (span, (topic, _)) in source.spans(&places)?.into_iter().zip(places) {
            spans.entry(topic).or_default().push(span);
        }
        Ok(Self {
            connected,
            options,
            reader: Reader::new(source)?,
            rewriter: Rewriter::new(&connected.registrar),
            spans,
        })
    }

    /// `listed` has the ids of the versions that were planned.
    pub fn at(&mut self, topic: &mut TopicPlan, listed: &BTreeSet<i32>) -> Result<SeenKeys, Error> {
        let (job, options, name) = (self.connected.job, self.options, topic.name.clone());
        let registrar = &*self.connected.registrar;
        let mut encodings = job.options.encodings;
        if encodings[Part::Key] == Encoding::Auto && job.registries().is_ok() {
            encodings[Part::Key] = registrar.encoding(&name, Part::Key)?;
        }
        let (mut scan, mut keys, mut first_bad) = (Scan::default(), SeenKeys::default(), None);
        self.reader.read(&name, &self.spans[&name], |input| {
            let headers = headers_of(input);
            let record = record_of(input, headers.as_deref().unwrap_or_default());
            scan.records += 1;
            scan.tombstones += u64::from(input.payload().is_none());
            for part in Part::BOTH.into_iter().filter(|part| encodings[*part] == Encoding::Avro) {
                let Some(payload) = record.part(part) else { continue };
                let Ok(Frame { id, .. }) = Frame::read(part, payload, record.headers()) else {
                    scan.unframed += 1;
                    continue;
                };
                let count = scan.ids.entry((part, id)).or_default();
                *count += 1;
                if *count == 1 && registrar.source_schema(&name, part, id)?.is_none() {
                    scan.missing.insert(id);
                }
            }
            let result =
                match headers.as_ref().map(|_| inspect(&mut self.rewriter, &name, record)).map_err(String::clone) {
                    Ok(Ok(inspection)) => {
                        keys.note(&record, &inspection);
                        Ok(inspection)
                    }
                    Ok(Err(reschema_wire::Error::Registry(error))) => return Err(error.into()),
                    Ok(Err(reschema_wire::Error::Schema(problems))) => {
                        let new: Vec<_> = problems
                            .iter()
                            .filter(|new| topic.problems.iter().all(|old| old.finding != new.finding))
                            .cloned()
                            .collect();
                        topic.problems.extend(new);
                        Err((false, "its schema cannot be rewritten".to_owned()))
                    }
                    Ok(Err(error)) => Err((true, error.to_string())),
                    Err(reason) => Err((true, reason)),
                };
            if let Err((true, reason)) = &result {
                scan.bad += 1;
                first_bad.get_or_insert_with(|| {
                    format!("partition {}, offset {}: {reason}", input.partition(), input.offset())
                });
            }
            if topic.samples.len() < options.samples {
                topic.samples.push(sample(input, result.map_err(|(_, reason)| reason), job.options.encodings));
            }
            Ok(if options.scan || topic.samples.len() < options.samples {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;

        if let Some(first) = first_bad {
            let message =
                format!("{} of the {} records read cannot be rewritten, the first at {first}", scan.bad, scan.records);
            let finding = if job.errors.tolerates_bad_records { Finding::warning } else { Finding::error };
            let mut remedy =
                "correct the format or the producer, or pass over them with errors.tolerance=all".to_owned();
            if !scan.missing.is_empty() {
                remedy
                    .insert_str(0, "name a file for each (missing) id with missing.schemas.<subject>.<id>. Otherwise ");
            }
            topic.report(None, finding("bad-records", message, remedy));
        }
        for (part, id) in scan.ids.keys() {
            if matches!(id, SchemaId::Id(id) if !listed.contains(id)) && !scan.missing.contains(id) {
                topic.report(None, registrar.unlisted(&name, *part, *id)?);
            }
        }
        for warning in registrar.warnings(&name) {
            if topic.problems.iter().all(|problem| problem.finding != warning) {
                topic.report(None, warning);
            }
        }
        topic.scan = options.scan.then_some(scan);
        Ok(keys)
    }
}

fn sample(input: &BorrowedMessage<'_>, result: Result<Inspection, String>, encodings: [Encoding; 2]) -> Sample {
    let show = |datums: &[Option<Datum>; 2]| {
        Part::BOTH.map(|part| match &datums[part] {
            None => Json::Null,
            Some(Datum { bytes, schema: Some(schema) }) => readable::avro(schema, bytes),
            Some(Datum { bytes, schema: None }) => {
                let json =
                    str::from_utf8(bytes).ok().filter(|_| encodings[part] == Encoding::Json).and_then(Json::parse);
                json.unwrap_or_else(|| readable::opaque(bytes))
            }
        })
    };
    let raw = || [input.key(), input.payload()].map(|it| it.map_or(Json::Null, readable::opaque));
    let before = result.as_ref().map_or_else(|_| raw(), |it| show(&it.before));
    Sample {
        partition: input.partition(),
        offset: input.offset(),
        before,
        after: result.map(|it| it.after.as_ref().map(show)),
    }
}
