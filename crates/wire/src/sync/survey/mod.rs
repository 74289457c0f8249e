//! Works out what the chain makes of every version of a topic's subjects. It writes nothing.

mod copies;
mod inventory;
mod source_version;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use reschema_transform::internal::RegistrySide;
use reschema_transform::{Chain, Finding, Input, Outcome, Part};

pub(crate) use self::inventory::{Inventory, distribute};
use self::inventory::{KeyCase, keys_beside_values};
use self::source_version::SourceVersion;
use crate::codec::WriterSchema;
use crate::options::topic_subject;
use crate::overrides::ENCRYPTION_BREAKS;
use crate::sync::catalog::ParsedHistory;
use crate::sync::history_checks;
use crate::sync::naming::{Catalogs, Destination, OutputPart, fixed_subject, is_topic_record_name};
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::{SubjectVersion, SurveyScope};
use crate::{RegistryError, SchemaId, SchemaText, SubjectStrategy};

/// A record that is waiting for its output schema to be registered: its schemas, and what the chain made of them.
pub(crate) struct WaitingRecord<'a> {
    pub schemas: &'a [Option<WriterSchema>; 2],
    pub outcome: &'a Outcome,
}

/// A topic, and the chain with the schemas that it has been given for it.
struct BoundTopic<'a> {
    name: &'a str,
    chain: Chain,
}

pub(crate) struct Surveyor<'a> {
    chain: &'a Chain,
    catalogs: &'a Catalogs,
    /// If records are routed by their content, an outcome that names the target topic to survey.
    pub model: Option<&'a Outcome>,
    /// Every subject of the source, fetched when a strategy needs the list.
    all_subjects: OnceLock<Result<Vec<String>, RegistryError>>,
    referred: Mutex<HashMap<String, Arc<Inventory>>>,
}

impl<'a> Surveyor<'a> {
    pub fn new(chain: &'a Chain, catalogs: &'a Catalogs) -> Self {
        Self { chain, catalogs, model: None, all_subjects: OnceLock::new(), referred: Mutex::default() }
    }

    /// Surveys one subject, as that of the keys or values of `topic`.
    pub fn subject(&self, subject: &str, topic: &str, part: Part) -> Result<Inventory, RegistryError> {
        let mut inventory = Inventory::new(SurveyScope::Subject(subject.to_owned()));
        self.history(&mut inventory, &self.bind(topic)?, part, subject)?;
        self.check_history(&mut inventory);
        Ok(inventory)
    }

    /// Surveys all subjects of a topic, and the schemas of a record that is waiting.
    pub fn topic(&self, topic: &str, waiting: Option<&WaitingRecord<'_>>) -> Result<Inventory, RegistryError> {
        let bound = self.bind(topic)?;
        let mut inventory = Inventory::of_routes(topic, &bound.chain, &self.catalogs.options, self.model);
        for part in Part::BOTH {
            if self.catalogs.options.may_be_avro(part) {
                let seen = waiting.and_then(|record| record.schemas[part].as_ref());
                for subject in self.subjects(topic, part, seen)? {
                    self.history(&mut inventory, &bound, part, &subject)?;
                }
            } else if self.may_become_avro(part) {
                let input = self.catalogs.options.encodings[part].unframed_input();
                self.version(&mut inventory, &bound, SourceVersion::of_json(topic, part), input)?;
            }
        }
        if let Some(WaitingRecord { schemas, outcome }) = waiting {
            for part in Part::BOTH {
                if let Some(writer) = &schemas[part] {
                    self.add_waiting(&mut inventory, topic, part, writer, outcome)?;
                } else if self.may_become_avro(part) {
                    self.add(&mut inventory, topic, &SourceVersion::of_json(topic, part), Outcome::clone(outcome))?;
                }
            }
        }
        self.check_history(&mut inventory);
        if self.catalogs.options.preserves_ids || !self.catalogs.is_one_registry() {
            self.add_references(&mut inventory)?;
        }
        Ok(inventory)
    }

    fn bind<'t>(&self, topic: &'t str) -> Result<BoundTopic<'t>, RegistryError> {
        Ok(BoundTopic { name: topic, chain: self.catalogs.chain_for(self.chain, topic)?.chain })
    }

    /// Whether the chain may make Avro of a key or value that has no schema in the source registry.
    fn may_become_avro(&self, part: Part) -> bool {
        self.catalogs.options.encodings[part].is_self_contained() && self.chain.may_make_avro(part)
    }

    /// Adds the schema of a waiting record, which may be a deleted version or belong to another subject.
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
        // If the subjects of keys and of values are both named after record types, only a record shows which of the two
        // a subject belongs to.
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
    fn read(&self, inventory: &mut Inventory, subject: &str) -> Result<ParsedHistory, RegistryError> {
        let source = &self.catalogs.source;
        let history = source.history(subject)?;
        for number in &history.withheld {
            let why = "the source registry lists the version, but does not return its schema";
            inventory.report(Some(SubjectVersion::new(subject, *number)), RewrittenSchema::skipped(why));
        }
        for file in source.local.iter().filter(|file| file.subject == subject) {
            let Some(found) = source.registry.find_schema(SchemaId::Id(file.id), subject)? else { continue };
            let supplied = source.read(SchemaText::new(&file.text))?;
            if !source.read(found.schema)?.decodes_like(&supplied, None) {
                let key = format!("missing.schemas.{subject}.{}", file.id);
                let message = format!(
                    "the source registry has a different schema under id {}, but the file of {key} is used instead",
                    file.id
                );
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

    fn history(
        &self,
        inventory: &mut Inventory,
        topic: &BoundTopic<'_>,
        part: Part,
        subject: &str,
    ) -> Result<(), RegistryError> {
        let history = self.read(inventory, subject)?;
        for (source, entry) in SourceVersion::of_history(&history, subject, part).zip(&history.entries) {
            match entry.stored.input() {
                Ok(input) => self.version(inventory, topic, source, input)?,
                Err(finding) => source.report(inventory, finding),
            }
        }
        Ok(())
    }

    fn version(
        &self,
        inventory: &mut Inventory,
        topic: &BoundTopic<'_>,
        source: SourceVersion<'_>,
        input: Input,
    ) -> Result<(), RegistryError> {
        if source.part == Part::Key {
            self.explore(inventory, topic, &source, [input.clone(), Input::Unknown], &Part::BOTH)?;
            return self.explore_tombstones(inventory, topic, source, input);
        }
        for KeyCase { key, present } in keys_beside_values(&topic.chain, &self.catalogs.options) {
            self.explore(inventory, topic, &source, [key, input.clone()], present)?;
        }
        Ok(())
    }

    /// Explores records without a value. If the chain replaces the key, a tombstone keeps its old key. That key's
    /// schema is registered and soft-deleted, so that it can be read but is never checked against the new key's.
    fn explore_tombstones(
        &self,
        inventory: &mut Inventory,
        topic: &BoundTopic<'_>,
        mut source: SourceVersion<'_>,
        key: Input,
    ) -> Result<(), RegistryError> {
        let chain = &topic.chain;
        if chain.replaces_key() {
            let tombstones = chain.plan(topic.name, key.clone(), Input::Unknown).outcomes(&[Part::Key]);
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
        let options = &self.catalogs.options;
        let mut problems = history_checks::check(&inventory.schemas, options);
        problems.extend(history_checks::check(&inventory.as_json, options));
        for problem in problems {
            inventory.report(problem.version, problem.finding);
        }
    }

    fn explore(
        &self,
        inventory: &mut Inventory,
        topic: &BoundTopic<'_>,
        source: &SourceVersion<'_>,
        [key, value]: [Input; 2],
        present: &[Part],
    ) -> Result<(), RegistryError> {
        let exploration = topic.chain.plan(topic.name, key, value).explore(present, self.model);
        inventory.usage.merge(&exploration.usage);
        match exploration.outcomes {
            Ok(outcomes) => {
                for outcome in outcomes {
                    self.add(inventory, topic.name, source, outcome)?;
                }
            }
            Err(findings) => source.report_all(inventory, findings),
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
        source.report_all(inventory, outcome.warnings().iter().cloned());
        let Some(target_topic) = inventory.add_target(&self.catalogs.options, self.model, &outcome) else {
            return Ok(());
        };
        let outcome = Arc::new(outcome);
        for part in Part::BOTH.into_iter().filter(|part| outcome.origin(*part) == Some(source.part)) {
            let output = OutputPart { source_topic: topic, target_topic: &target_topic, part, outcome: &outcome };
            if outcome.is_unframed(part) {
                self.add_json(inventory, source, part, &outcome);
            } else {
                self.add_schema(inventory, source, &output, &outcome)?;
            }
        }
        Ok(())
    }

    fn add_json(&self, inventory: &mut Inventory, source: &SourceVersion<'_>, part: Part, outcome: &Arc<Outcome>) {
        let Some(stored) = source.stored else { return };
        if stored.text.is_encrypted() {
            let message = "a rule of the schema encrypts some fields, and the JSON output would hold those fields \
                           encrypted, without the rule to decrypt them";
            let remedy = format!("leave the topic out of the job, or remove target.{part}.format");
            source.report(inventory, self.catalogs.options.refusal(ENCRYPTION_BREAKS, message, &remedy));
        }
        let nowhere = Destination { subject: String::new(), text: stored.text.clone() };
        inventory.as_json.extend(source.rewritten(&inventory.scope, part, nowhere, outcome));
    }

    fn add_schema(
        &self,
        inventory: &mut Inventory,
        source: &SourceVersion<'_>,
        output: &OutputPart<'_>,
        outcome: &Arc<Outcome>,
    ) -> Result<(), RegistryError> {
        let part = output.part;
        if source.stored.is_none() && outcome.schema(part).is_none() {
            return Ok(());
        }
        let destination = match self.catalogs.destination(output, source.stored.map(Arc::as_ref), source.subject)? {
            Ok(destination) => destination,
            Err(finding) => {
                source.report(inventory, finding);
                return Ok(());
            }
        };
        let Some(mut rewritten) = source.rewritten(&inventory.scope, part, destination, outcome) else { return Ok(()) };
        let given = outcome.conformed_by(part).and_then(|alias| self.catalogs.given(alias, output.source_topic));
        rewritten.has_target_references = given.is_some_and(|given| given.side == RegistrySide::Target);
        let is_same = |old: &RewrittenSchema| {
            (&old.version, &old.subject, &old.text) == (&rewritten.version, &rewritten.subject, &rewritten.text)
        };
        if inventory.schemas.iter().any(is_same) {
            return Ok(());
        }
        if self.catalogs.options.preserves_ids && (rewritten.is_given() || source.stored.is_none()) {
            let message = "Conform writes all records under one schema, so the ids of their source schemas cannot be \
                           preserved";
            let remedy = "leave out --preserve-ids and preserve.ids";
            inventory.report(None, Finding::error("import-clash", message, remedy));
            return Ok(());
        }
        let has_extras = rewritten.text.metadata.is_some() || !rewritten.text.rules().is_empty();
        if rewritten.is_changed() && !rewritten.is_given() && has_extras {
            let message = "the schema's metadata and rules are copied unchanged, and may still name fields by their \
                           paths before the transforms";
            let remedy = "check the rewritten schema's tags and rules in the target registry";
            source.report(inventory, Finding::warning("stale-metadata", message, remedy));
        }
        inventory.schemas.push(rewritten);
        Ok(())
    }
}
