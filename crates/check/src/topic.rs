//! What the new schemas make of the records that a topic really holds. The caller reads the topic.

use std::collections::{BTreeMap, HashMap};

use reschema_schema_model::{Direction, Level, Name, Schema};
use reschema_transform::Part;
use reschema_wire::SchemaId;

use crate::baseline::Baseline;
use crate::check::{Compared, NOTHING_COMPARED};
use crate::compare::{DatumReader, EarlierVersion, Example, Harm, HarmKind, Violation, violations};
use crate::error::Error;
use crate::report::{Notice, ReportedViolation, Status};
use crate::rules::{PROBABLE_RENAME, RECORDS_MISREAD, RECORDS_NOT_CHECKED, RECORDS_UNREADABLE};
use crate::subjects::Basis;

/// The key or the value of one record.
pub struct TopicRecord<'a> {
    pub partition: i32,
    pub offset: i64,
    pub content: KeyOrValue<'a>,
}

pub enum KeyOrValue<'a> {
    Null,
    Avro {
        id: SchemaId,
        writer: &'a Schema,
        datum: &'a [u8],
    },
    /// The bytes are not Avro with a known schema, for this reason.
    Other(&'a str),
}

pub struct TopicReport {
    pub topic: String,
    pub part: Part,
    pub counts: RecordCounts,
    /// The number of records whose key or value is null.
    pub nulls: u64,
    /// How many offsets were not read, as an open transaction holds them back.
    pub held_back: u64,
    /// Each schema that records use.
    pub writers: BTreeMap<SchemaId, WriterReport>,
}

pub struct WriterReport {
    /// The subject of the new schema that reads its records, if one does.
    pub subject: Option<String>,
    pub counts: RecordCounts,
}

#[derive(Clone, Copy, Default)]
pub struct RecordCounts {
    pub records: u64,
    pub unreadable: u64,
    pub misread: u64,
    /// Records that are not valid Avro, or that no new schema is meant to read.
    pub unchecked: u64,
}

/// Takes a topic's records one by one.
pub struct TopicScan<'c, 'a> {
    compared: &'c mut Compared<'a>,
    readers: ReaderChoice,
    /// For each writer's schema, the index of the candidate that reads its records, and the reader. `None` if no
    /// candidate does.
    by_id: HashMap<SchemaId, Option<(usize, DatumReader)>>,
    harmed: BTreeMap<(usize, HarmKind), HarmedRecords>,
    first_unchecked: Option<String>,
    report: TopicReport,
}

/// Which candidate reads a record.
enum ReaderChoice {
    One(usize),
    /// Under the record-name strategy a topic may hold many types.
    ByName(HashMap<Name, usize>),
}

/// The records that one candidate cannot read, or those that it misreads.
struct HarmedRecords {
    count: u64,
    ids: Vec<SchemaId>,
    /// The partition and offset of the first such record.
    place: String,
    violation: Violation,
}

impl<'a> Compared<'a> {
    pub fn scan<'c>(&'c mut self, topic: &str, part: Part) -> Result<TopicScan<'c, 'a>, Error> {
        let report = TopicReport {
            topic: topic.to_owned(),
            part,
            counts: RecordCounts::default(),
            nulls: 0,
            held_back: 0,
            writers: BTreeMap::new(),
        };
        let readers = self.readers(&format!("{topic}-{part}"))?;
        Ok(TopicScan {
            compared: self,
            readers,
            by_id: HashMap::new(),
            harmed: BTreeMap::new(),
            first_unchecked: None,
            report,
        })
    }

    fn readers(&self, subject: &str) -> Result<ReaderChoice, Error> {
        let all = || self.candidates.all.iter().enumerate();
        let only = |indexes: Vec<usize>| if let [only] = indexes[..] { Some(ReaderChoice::One(only)) } else { None };
        let of_subject = all().filter(|(_, candidate)| candidate.subject == subject);
        if let Some(one) = only(of_subject.map(|(index, _)| index).collect()) {
            return Ok(one);
        }
        let named = all().filter(|(_, candidate)| candidate.basis == Basis::RecordName);
        let named: HashMap<_, _> = named.map(|(index, candidate)| (Name::new(&candidate.subject, ""), index)).collect();
        if !named.is_empty() {
            return Ok(ReaderChoice::ByName(named));
        }
        let assigned = all().filter(|(_, candidate)| candidate.basis != Basis::Unassigned);
        only(assigned.map(|(index, _)| index).collect()).ok_or_else(|| Error::NoReader(subject.to_owned()))
    }
}

impl TopicScan<'_, '_> {
    pub fn add(&mut self, record: &TopicRecord<'_>) {
        let (id, writer, datum) = match record.content {
            KeyOrValue::Avro { id, writer, datum } => (id, writer, datum),
            KeyOrValue::Other(why) => return self.note_unchecked(record, None, why),
            KeyOrValue::Null => {
                self.report.nulls += 1;
                return self.report.count(None, |_| {});
            }
        };
        if !self.by_id.contains_key(&id) {
            self.add_writer(id, writer);
        }
        let Some((index, reader)) = &self.by_id[&id] else {
            return self.note_unchecked(record, Some(id), "no valid new schema is meant to read it");
        };
        match reader.read(datum) {
            Ok(None) => self.report.count(Some(id), |_| {}),
            Ok(Some(harm)) => {
                self.report.count(Some(id), |counts| match harm.outcome {
                    HarmKind::Unreadable => counts.unreadable += 1,
                    HarmKind::Misread => counts.misread += 1,
                });
                let harmed =
                    self.harmed.entry((*index, harm.outcome)).or_insert_with(|| HarmedRecords::new(record, &harm));
                harmed.count += 1;
                if !harmed.ids.contains(&id) {
                    harmed.ids.push(id);
                }
            }
            Err(why) => self.note_unchecked(record, Some(id), &format!("it does not fit its own schema: {why}")),
        }
    }

    pub fn note_held_back(&mut self, offsets: u64) {
        self.report.held_back = offsets;
    }

    /// Adds what was found to the findings of the check.
    pub fn finish(self) {
        let Self { compared, harmed, first_unchecked, report, by_id, readers } = self;
        let TopicReport { topic, part, counts: RecordCounts { records, unchecked, .. }, .. } = &report;
        for ((index, outcome), HarmedRecords { count, ids, place, mut violation }) in harmed {
            let candidate = &compared.candidates.all[index];
            let what = if outcome == HarmKind::Unreadable { "cannot be read" } else { "would be misread" };
            violation.message =
                format!("{count} of the {records} records of topic {topic} {what}, such as the one at {place}");
            violation.against = ids.iter().map(|id| format!("id {id}")).collect();
            if let Ok(schema) = &candidate.schema {
                violation.line = schema.graph().line_of(&violation.path).unwrap_or(candidate.line);
            }
            let location = candidate.file.display().to_string();
            compared.subjects[index].findings.push(ReportedViolation::new(violation, &location));
        }
        let notices = &mut compared.candidates.notices;
        if let Some(first) = first_unchecked {
            let message =
                format!("{unchecked} of the {records} records of topic {topic} could not be checked. {first}");
            notices.push(Notice::about(RECORDS_NOT_CHECKED, &format!("{topic}-{part}"), message));
        } else if report.writers.is_empty() {
            notices.push(Notice::new(NOTHING_COMPARED, format!("topic {topic} holds no {part} to read")));
        }
        if matches!(&compared.check.baseline, Baseline::Stored(generations) if generations.is_empty()) {
            let mut used: Vec<_> = by_id.values().flatten().map(|(index, _)| *index).collect();
            if let ReaderChoice::One(index) = readers {
                used.push(index);
            }
            for index in used {
                if compared.subjects[index].status == Status::New {
                    compared.subjects[index].status = Status::Scanned;
                }
            }
            // The other schemas were compared with nothing, so the report leaves them out.
            compared.subjects.retain(|subject| subject.status != Status::New);
        }
        compared.topic = Some(report);
    }

    fn add_writer(&mut self, id: SchemaId, writer: &Schema) {
        let index = match &self.readers {
            ReaderChoice::One(index) => Some(*index),
            ReaderChoice::ByName(indexes) => writer.name().and_then(|name| indexes.get(name)).copied(),
        };
        let candidate = index.map(|index| &self.compared.candidates.all[index]);
        let reader = candidate.and_then(|candidate| candidate.schema.as_ref().ok());
        // Only the author knows whether a field was renamed, so a likely rename is a warning and counts no records.
        if let (Some(index), Some(candidate), Some(reader)) = (index, candidate, reader) {
            let written = [EarlierVersion { label: format!("id {id}"), schema: writer.clone() }];
            let findings = &mut self.compared.subjects[index].findings;
            for rename in
                violations(reader, &written, Level::None).into_iter().filter(|found| found.rule == PROBABLE_RENAME)
            {
                if findings
                    .iter()
                    .all(|known| (known.violation.rule, &known.violation.path) != (rename.rule, &rename.path))
                {
                    findings.push(ReportedViolation::new(rename, &candidate.file.display().to_string()));
                }
            }
        }
        let reader = reader.map(|reader| DatumReader::new(writer, reader, self.compared.check.limits));
        self.by_id.insert(id, index.zip(reader));
        let subject = candidate.map(|candidate| candidate.subject.clone());
        self.report.writers.insert(id, WriterReport { subject, counts: RecordCounts::default() });
    }

    fn note_unchecked(&mut self, record: &TopicRecord<'_>, id: Option<SchemaId>, why: &str) {
        self.report.count(id, |counts| counts.unchecked += 1);
        self.first_unchecked.get_or_insert_with(|| format!("One of them is at {}: {why}", place(record)));
    }
}

impl TopicReport {
    fn count(&mut self, id: Option<SchemaId>, note: impl Fn(&mut RecordCounts)) {
        let of_writer = id.and_then(|id| self.writers.get_mut(&id)).map(|writer| &mut writer.counts);
        for counts in of_writer.into_iter().chain([&mut self.counts]) {
            counts.records += 1;
            note(counts);
        }
    }
}

impl HarmedRecords {
    fn new(record: &TopicRecord<'_>, harm: &Harm<'_>) -> Self {
        let rule = if harm.outcome == HarmKind::Unreadable { RECORDS_UNREADABLE } else { RECORDS_MISREAD };
        let mut place = place(record);
        let mut example = harm.example();
        // What a reader makes of such a value depends on the reader.
        if let Some(Example { written, read: Err(why), .. }) = &example
            && harm.outcome == HarmKind::Misread
        {
            place += &format!(", which holds {:.100}: {why}", written.to_string());
            example = None;
        }
        let path = harm.path().to_owned();
        let violation = Violation {
            direction: Some(Direction::Backward),
            path,
            example,
            ..Violation::new(rule, "", harm.remedy())
        };
        Self { count: 0, ids: Vec::new(), place, violation }
    }
}

fn place(record: &TopicRecord<'_>) -> String {
    format!("partition {}, offset {}", record.partition, record.offset)
}
