//! What the chain makes of a topic's whole history. It writes nothing.

mod copies;
mod inventory;
mod source_version;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use reschema_transform::{Chain, Finding, Input, Outcome, Part};

pub(crate) use self::inventory::{Inventory, distribute};
use self::source_version::SourceVersion;
use crate::codec::WriterSchema;
use crate::options::topic_subject;
use crate::sync::catalog::History;
use crate::sync::history_checks;
use crate::sync::naming::{Catalogs, OutputPart, fixed_subject, is_topic_record_name};
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::{Scope, SubjectVersion};
use crate::{Encoding, RegistryError, SchemaId, SchemaText, SubjectStrategy};

/// A record's schemas, and what the chain made of them.
pub(crate) struct WaitingRecord<'a> {
    pub schemas: &'a [Option<WriterSchema>; 2],
    pub outcome: &'a Outcome,
}

pub(crate) struct Surveyor<'a> {
    chain: &'a Chain,
    catalogs: &'a Catalogs,
    /// Where data names the topic, the outcome whose topic is meant.
    pub model: Option<&'a Outcome>,
    /// Every subject of the source, fetched when a strategy needs the list.
    all_subjects: OnceLock<Result<Vec<String>, RegistryError>>,
    referred: Mutex<HashMap<String, Arc<Inventory>>>,
}

impl<'a> Surveyor<'a> {
    pub fn new(chain: &'a Chain, catalogs: &'a Catalogs) -> Self {
        Self { chain, catalogs, model: None, all_subjects: OnceLock::new(), referred: Mutex::default() }
    }

    /// One subject, taken for a part of `topic`.
    pub fn subject(&self, subject: &str, topic: &str, part: Part) -> Result<Inventory, RegistryError> {
        let mut inventory = Inventory::new(Scope::Subject(subject.to_owned()));
        self.history(&mut inventory, topic, part, subject)?;
        self.check_history(&mut inventory);
        Ok(inventory)
    }

    pub fn topic(&self, topic: &str, waiting: Option<&WaitingRecord<'_>>) -> Result<Inventory, RegistryError> {
        let mut inventory = Inventory::of_routes(topic, self.chain, &self.catalogs.options, self.model);
        for part in Part::BOTH {
            if matches!(self.catalogs.options.encodings[part], Encoding::Avro | Encoding::Auto) {
                let seen = waiting.and_then(|record| record.schemas[part].as_ref());
                for subject in self.subjects(topic, part, seen)? {
                    self.history(&mut inventory, topic, part, &subject)?;
                }
            }
        }
        if let Some(WaitingRecord { schemas, outcome }) = waiting {
            for part in Part::BOTH {
                if let Some(writer) = &schemas[part] {
                    self.add_waiting(&mut inventory, topic, part, writer, outcome)?;
                }
            }
        }
        self.check_history(&mut inventory);
        if self.catalogs.options.preserves_ids || !self.catalogs.is_one_registry() {
            self.add_references(&mut inventory)?;
        }
        Ok(inventory)
    }

    /// The record at hand may use a deleted version, or another subject's schema.
    fn add_waiting(
        &self,
        inventory: &mut Inventory,
        topic: &str,
        part: Part,
        writer: &WriterSchema,
        outcome: &Outcome,
    ) -> Result<(), RegistryError> {
        let source = SourceVersion::of_record(topic, part, writer);
        let mut own = Inventory::new(inventory.scope.clone());
        self.add(&mut own, topic, &source, outcome.clone())?;
        for new in own.schemas {
            let is_same = |old: &&mut RewrittenSchema| (&old.subject, &old.text) == (&new.subject, &new.text);
            // Where ids are kept, the same schema under another id is registered on its own.
            let needs_own_id =
                self.catalogs.options.preserves_ids && source.id.is_some_and(|id| !inventory.ids.contains(&id));
            match inventory.schemas.iter_mut().find(is_same) {
                Some(old) if !needs_own_id => old.is_needed = true,
                _ => {
                    if source.id.is_none_or(|id| !inventory.ids.contains(&id)) {
                        inventory.report(None, self.catalogs.unlisted(topic, part, writer.id)?);
                    }
                    inventory.schemas.push(new);
                }
            }
        }
        inventory.problems.extend(own.problems.into_iter().filter(|problem| problem.finding.is_error()));
        Ok(())
    }

    fn subjects(&self, topic: &str, part: Part, seen: Option<&WriterSchema>) -> Result<Vec<String>, RegistryError> {
        let Catalogs { options, source, .. } = self.catalogs;
        let fixed = fixed_subject(source, options, topic, part)?;
        // Where keys and values are both named after records, only a record tells whose a subject is.
        let can_list = fixed.is_none()
            && options.strategies[part] == SubjectStrategy::TopicRecordName
            && options.strategies[Part::Key] != options.strategies[Part::Value];
        let mut subjects = vec![fixed.unwrap_or(topic_subject(topic, part))];
        if let Some(writer) = seen {
            subjects.retain(|subject| !writer.subjects.contains(subject));
            subjects.extend(writer.subjects.iter().cloned());
        } else if can_list {
            let all = self.all_subjects.get_or_init(|| source.registry.subjects()).as_ref().map_err(Clone::clone)?;
            subjects.extend(all.iter().filter(|subject| is_topic_record_name(subject, topic)).cloned());
        }
        Ok(subjects)
    }

    /// Reads a subject's history, and notes in the survey what was read.
    fn read(&self, inventory: &mut Inventory, subject: &str) -> Result<History, RegistryError> {
        let source = &self.catalogs.source;
        let history = source.history(subject)?;
        for number in &history.withheld {
            let why = "the source registry lists it, and does not give it out";
            inventory.report(Some(SubjectVersion::new(subject, *number)), RewrittenSchema::skipped(why));
        }
        for file in source.local.iter().filter(|file| file.subject == subject) {
            let Some(found) = source.registry.find_schema(SchemaId::Id(file.id), subject)? else { continue };
            let supplied = source.read(SchemaText::new(&file.text))?;
            if !source.read(found.schema)?.decodes_like(&supplied, None) {
                let key = format!("missing.schemas.{subject}.{}", file.id);
                let message =
                    format!("the source registry has another schema as id {}, and {key} is used in its place", file.id);
                let remedy =
                    format!("remove {key}, unless the topic's records were written with the schema in that file");
                inventory.report(None, Finding::warning("schema-file-differs", message, remedy));
            }
        }
        inventory.ids.extend(history.entries.iter().map(|entry| entry.version.id));
        if !history.entries.is_empty() {
            inventory.subjects.push(subject.to_owned());
        }
        Ok(history)
    }

    fn history(&self, inventory: &mut Inventory, topic: &str, part: Part, subject: &str) -> Result<(), RegistryError> {
        let history = self.read(inventory, subject)?;
        for source in SourceVersion::of_history(&history, subject, part) {
            match (source.stored.input(), part) {
                (Err(finding), _) => source.report(inventory, finding),
                (Ok(schema), Part::Value) => {
                    self.explore(inventory, topic, &source, [Input::Bytes, schema], &[Part::Value])?;
                }
                (Ok(schema), Part::Key) => {
                    self.explore(inventory, topic, &source, [schema.clone(), Input::Unknown], &Part::BOTH)?;
                    self.explore_tombstones(inventory, topic, source, schema)?;
                }
            }
        }
        Ok(())
    }

    /// Where the chain replaces the key, a tombstone keeps its old one. That schema is registered and
    /// soft-deleted, so that it can be read and is never compared with the new key's.
    fn explore_tombstones(
        &self,
        inventory: &mut Inventory,
        topic: &str,
        mut source: SourceVersion<'_>,
        key: Input,
    ) -> Result<(), RegistryError> {
        let chain = self.chain;
        if chain.replaces_key() {
            let tombstones = chain.plan(topic, key.clone(), Input::Unknown).outcomes(&[Part::Key]);
            for warning in
                tombstones.iter().flatten().flat_map(Outcome::warnings).filter(|warning| warning.part().is_none())
            {
                inventory.report(None, warning.clone());
            }
            source = source.for_tombstones();
        }
        self.explore(inventory, topic, &source, [key, Input::Unknown], &[Part::Key])
    }

    fn check_history(&self, inventory: &mut Inventory) {
        for problem in history_checks::check(&inventory.schemas, &self.catalogs.options) {
            inventory.report(problem.version, problem.finding);
        }
    }

    fn explore(
        &self,
        inventory: &mut Inventory,
        topic: &str,
        source: &SourceVersion<'_>,
        [key, value]: [Input; 2],
        present: &[Part],
    ) -> Result<(), RegistryError> {
        let exploration = self.chain.plan(topic, key, value).explore(present, self.model);
        inventory.usage.merge(&exploration.usage);
        match exploration.outcomes {
            Ok(outcomes) => outcomes.into_iter().try_for_each(|outcome| self.add(inventory, topic, source, outcome))?,
            Err(findings) => findings.into_iter().for_each(|finding| source.report(inventory, finding)),
        }
        Ok(())
    }

    fn add(
        &self,
        inventory: &mut Inventory,
        topic: &str,
        source: &SourceVersion<'_>,
        outcome: Outcome,
    ) -> Result<(), RegistryError> {
        outcome.warnings().iter().for_each(|warning| source.report(inventory, warning.clone()));
        let Some(target_topic) = inventory.add_target(&self.catalogs.options, self.model, &outcome) else {
            return Ok(());
        };
        let outcome = Arc::new(outcome);
        for part in Part::BOTH.into_iter().filter(|part| outcome.origin(*part) == Some(source.part)) {
            let output = OutputPart { source_topic: topic, target_topic: &target_topic, part, outcome: &outcome };
            let rewritten = match self.catalogs.destination(&output, source.stored, source.subject)? {
                Ok(destination) => source.rewritten(&inventory.scope, part, destination, &outcome),
                Err(finding) => {
                    source.report(inventory, finding);
                    return Ok(());
                }
            };
            let is_same = |old: &RewrittenSchema| {
                (&old.version, &old.subject, &old.text) == (&rewritten.version, &rewritten.subject, &rewritten.text)
            };
            if inventory.schemas.iter().any(is_same) {
                continue;
            }
            if rewritten.is_changed() && (rewritten.text.metadata.is_some() || !rewritten.text.rules().is_empty()) {
                let message =
                    "its metadata and rules are carried over as they are, and may name fields by their old paths";
                source.report(
                    inventory,
                    Finding::warning("stale-metadata", message, "check its tags and rules in the target"),
                );
            }
            inventory.schemas.push(rewritten);
        }
        Ok(())
    }
}
