//! Does the I/O for what a codec needs.

use std::sync::Arc;

use reschema_transform::{Converter, Part};

use super::topics::Survey;
use super::{Access, Registrar};
use crate::codec::{CopiedId, RegistryAnswer, RegistryNeed, RegistryQuestion, Resolution, RouteQuestion, TargetSchema};
use crate::error::refusals;
use crate::frame::Ids;
use crate::lock::lock;
use crate::protobuf::IndexMap;
use crate::stored::StoredSchema;
use crate::sync::copied_ids::{CopiedPart, declared_unframed};
use crate::sync::naming::{Destination, Lag, OutputPart};
use crate::sync::survey::{Surveyor, WaitingRecord};
use crate::{Encoding, Error, Problem, RegistryError, SchemaId};

/// When this many needs have been resolved, their cache is cleared. The schemas that have been read or registered stay
/// known.
const MAX_RESOLVED: usize = 20_000;

impl Registrar {
    /// Does the I/O for one need. [`Error::Schema`] is a refusal, and [`Error::Registry`] an outage. A need that
    /// was resolved before costs no call, so several workers may ask for the same.
    pub fn resolve(&self, need: &RegistryNeed) -> Result<Resolution, Error> {
        self.check_interrupt()?;
        let earlier = lock(&self.resolved).get(need).cloned();
        let answer = earlier.unwrap_or_else(|| {
            let result = self.answer(need);
            self.remember(need, &result);
            result
        })?;
        Ok(Resolution { need: need.clone(), answer })
    }

    fn remember(&self, need: &RegistryNeed, result: &Result<RegistryAnswer, Error>) {
        let is_lasting = match result {
            // The catalog decides when to ask for an unknown id again.
            Ok(RegistryAnswer::UnknownId(_)) => false,
            Ok(RegistryAnswer::Chain(bound)) => bound.is_complete || self.access != Access::Write,
            Ok(_) => true,
            // A job that writes tries again, as the cause may have been fixed. A command that only reads goes on to the
            // next record, and would otherwise repeat the survey for each.
            Err(Error::Schema(_)) => self.access != Access::Write,
            Err(_) => false,
        };
        if is_lasting {
            let mut resolved = lock(&self.resolved);
            if resolved.len() >= MAX_RESOLVED {
                resolved.clear();
            }
            resolved.insert(need.clone(), result.clone());
        }
    }

    fn answer(&self, need: &RegistryNeed) -> Result<RegistryAnswer, Error> {
        let topic = need.topic();
        match &need.question {
            RegistryQuestion::Chain => Ok(RegistryAnswer::Chain(self.topic_chain(topic)?)),
            RegistryQuestion::Encoding(part) => Ok(RegistryAnswer::Encoding(self.encoding(topic, *part)?)),
            RegistryQuestion::Schema { part, id } => self.read_schema(topic, *part, *id),
            RegistryQuestion::CopiedId { part, id, routed } => {
                self.judge_copied_id(&CopiedPart { topic, routed, part: *part, id: *id }).map(RegistryAnswer::CopiedId)
            }
            RegistryQuestion::Route(question) => self.target_schemas(topic, question).map(RegistryAnswer::Route),
        }
    }

    fn read_schema(&self, topic: &str, part: Part, id: SchemaId) -> Result<RegistryAnswer, Error> {
        let catalogs = self.catalogs()?;
        let Some(writer) = catalogs.writer_schema(topic, part, id, Lag::Await)? else {
            return Ok(RegistryAnswer::UnknownId(format!(
                "names schema {id}, which the registry at {} lacks. If you have the schema in a file, set \
                 missing.schemas.<subject>.{id}=<file>",
                catalogs.source.registry.url()
            )));
        };
        // An unreadable schema is refused here and not by the codec, so that it is read again once a schema that it
        // refers to has been fixed.
        match writer.stored.input() {
            Ok(_) => Ok(RegistryAnswer::Schema(writer)),
            Err(finding) => Err(Error::refused(topic, finding)),
        }
    }

    fn judge_copied_id(&self, copied: &CopiedPart<'_>) -> Result<CopiedId, Error> {
        let Some(catalogs) = &self.catalogs else { return Ok(CopiedId::StopAsking) };
        // A connector that does not look at keys or values is configured with one of these converters whatever they
        // hold, so the bytes may still have schema ids.
        let encoding = self.encoding(copied.topic, copied.part)?;
        if matches!(encoding, Encoding::AssumedBytes | Encoding::Converter(Converter::String | Converter::ByteArray)) {
            return self.copied_ids.judge(catalogs, &self.warnings, copied);
        }
        if !catalogs.is_one_registry() {
            self.warnings.raise(&declared_unframed(copied.topic, copied.part));
        }
        Ok(CopiedId::StopAsking)
    }

    fn target_schemas(&self, topic: &str, question: &RouteQuestion) -> Result<[Option<TargetSchema>; 2], Error> {
        let RouteQuestion { schemas, outcome, target_topic, .. } = question;
        for warning in outcome.warnings() {
            self.warnings.raise(&Problem::new(topic, None, warning.clone()));
        }
        let mut targets = [None, None];
        for part in Part::BOTH {
            let writer = outcome.origin(part).and_then(|origin| schemas[origin].as_ref());
            let is_framed = outcome.schema(part).is_some() || writer.is_some() && !outcome.is_unframed(part);
            if !is_framed {
                continue;
            }
            let output = OutputPart { source_topic: topic, target_topic, part, outcome };
            let stored = writer.map(|writer| &*writer.stored);
            let source_id = writer.and_then(|writer| writer.id.number());
            let source_subject = writer.and_then(|writer| writer.subjects.first()).map(String::as_str);
            let destination = self.catalogs()?.destination(&output, stored, source_subject)?;
            let destination = destination.map_err(|finding| Error::refused(topic, finding))?;
            let ids = self.ids(topic, &destination, source_id, &WaitingRecord { schemas, outcome })?;
            let indexes = match ids.zip(stored) {
                Some((ids, stored)) => self.moved_messages(stored, &destination.subject, ids)?,
                None => None,
            };
            targets[part] = Some(TargetSchema { ids, indexes: indexes.map(Arc::new) });
        }

        let mut usage = lock(&self.usage);
        usage.merge(outcome.usage());
        let leaks = self.chain.leaks(&usage);
        if leaks.is_empty() { Ok(targets) } else { Err(Error::Schema(refusals(topic, leaks))) }
    }

    /// The target's ids for a record's output schema. If the schema is new, the topic's history is surveyed and
    /// registered first. Returns `None` if the target lacks the schema and may not be written to.
    fn ids(
        &self,
        topic: &str,
        destination: &Destination,
        source_id: Option<i32>,
        waiting: &WaitingRecord<'_>,
    ) -> Result<Option<Ids>, Error> {
        let registration = self.registration(destination.clone(), source_id);
        let known = || lock(&self.registered).get(&registration).copied();
        if let Some(presence) = known() {
            return Ok(presence.ids());
        }
        let mut log = lock(&self.writing);
        // Another worker may have registered it meanwhile.
        if let Some(presence) = known() {
            return Ok(presence.ids());
        }
        let catalogs = self.catalogs()?;
        let mut surveyor = Surveyor::new(&self.chain, catalogs);
        surveyor.model = Some(waiting.outcome);
        let mut inventories = vec![surveyor.topic(topic, Some(waiting))?];
        let plan = self.assess(catalogs, &mut inventories, &log.dry_run)?;
        let mut survey = Survey::new(inventories, plan);
        self.register_topics(&mut log, &mut survey)?;
        self.log_warnings(&survey);
        match known() {
            Some(presence) => Ok(presence.ids()),
            None if self.access == Access::Lookup => Ok(None),
            None => {
                let problems = survey.topics.into_iter().flat_map(|surveyed| surveyed.problems);
                Err(Error::Schema(problems.filter(|problem| problem.finding.is_error()).collect()))
            }
        }
    }

    /// The new message indexes for records, if the target has the messages of a Protobuf schema in another order.
    fn moved_messages(
        &self,
        source: &StoredSchema,
        subject: &str,
        ids: Ids,
    ) -> Result<Option<IndexMap>, RegistryError> {
        let Some(old) = source.messages() else { return Ok(None) };
        let target = &self.catalogs()?.target;
        let id = SchemaId::Id(ids.id);
        let stored = target.registry.eventually(|| target.schema(id, subject))?;
        let stored = stored.ok_or_else(|| target.registry.lagging(&format!("id {id} of {subject}")))?;
        Ok(stored.messages().and_then(|new| IndexMap::new(&old, &new)))
    }
}
