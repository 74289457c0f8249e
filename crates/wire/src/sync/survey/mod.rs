//! What the chain makes of a topic's whole history. It writes nothing.

mod copies;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use reschema_transform::internal::Usage;
use reschema_transform::{Chain, Finding, Input, Outcome, Part};

use crate::codec::WriterSchema;
use crate::options::topic_subject;
use crate::registry::split_context;
use crate::stored::Stored;
use crate::sync::catalog::{History, HistoryEntry};
use crate::sync::history_checks;
use crate::sync::naming::{Catalogs, Destination, OutputPart, fixed_subject, is_topic_record_name};
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::{Encoding, Problem, RegistryError, RewriterOptions, SchemaId, SchemaText, SubjectStrategy};

#[derive(Debug, Default)]
pub struct TopicSurvey {
    pub topic: String,
    pub targets: BTreeSet<String>,
    /// In the order in which they must be registered.
    pub schemas: Vec<RewrittenSchema>,
    pub problems: Vec<Problem>,
    /// The source subjects that were read.
    pub subjects: Vec<String>,
    /// The ids of their versions.
    pub ids: BTreeSet<i32>,
    /// What the chain has matched in them.
    pub usage: Usage,
}

impl TopicSurvey {
    fn new(topic: &str) -> Self {
        Self { topic: topic.to_owned(), ..Self::default() }
    }

    /// Only where the topic's records go, which takes no registry.
    pub(crate) fn of_routes(topic: &str, chain: &Chain, options: &RewriterOptions, model: Option<&Outcome>) -> Self {
        let mut survey = Self::new(topic);
        // A value whose shape is not known leaves only the routes.
        let exploration = chain.plan(topic, Input::Bytes, Input::Unknown).explore(&[Part::Value], model);
        survey.usage = exploration.usage;
        match exploration.outcomes {
            Ok(outcomes) => {
                for outcome in outcomes {
                    survey.add_target(options, model, &outcome);
                }
            }
            Err(findings) => findings.into_iter().for_each(|finding| survey.report(None, finding)),
        }
        survey
    }

    /// Notes the topic that an outcome goes to. `None` if only a record can tell, or if the name is illegal.
    fn add_target(&mut self, options: &RewriterOptions, model: Option<&Outcome>, outcome: &Outcome) -> Option<String> {
        if outcome.is_routed_by_data() && model.is_none_or(|model| model.topic() != outcome.topic()) {
            let message = "its targets are named after its records, so each is created, and its schemas registered, when the first comes";
            let remedy = "none; --sample and --scan try the chain on records";
            self.report(None, Finding::warning("routed-by-data", message, remedy));
            return None;
        }
        match options.target_of(outcome.topic()) {
            Ok(target) => {
                self.targets.insert(target.clone());
                Some(target)
            }
            Err(finding) => {
                self.report(None, finding);
                None
            }
        }
    }

    pub fn is_refused(&self) -> bool {
        self.problems.iter().any(|it| it.finding.is_error())
    }

    pub fn report(&mut self, version: Option<(String, i32)>, finding: Finding) {
        let problem = Problem::new(&self.topic, version, finding);
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// The subjects of this context that its schemas refer to.
    pub(crate) fn referred_subjects(&self) -> impl Iterator<Item = &String> {
        let references = self.schemas.iter().flat_map(|rewritten| &rewritten.text.references);
        references.map(|it| &it.subject).filter(|subject| split_context(subject).0.is_empty())
    }

    /// Lists all that was found under another name.
    fn rename(&mut self, name: &str) {
        self.schemas.iter_mut().for_each(|rewritten| name.clone_into(&mut rewritten.topic));
        self.problems.iter_mut().for_each(|problem| name.clone_into(&mut problem.topic));
        name.clone_into(&mut self.topic);
    }
}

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
    referred: Mutex<HashMap<String, Arc<TopicSurvey>>>,
}

/// The source version that schemas are being made of.
#[derive(Clone)]
struct SourceVersion<'a> {
    part: Part,
    stored: &'a Arc<Stored>,
    /// The subject that holds it, if that is known.
    subject: Option<&'a str>,
    version: Option<(String, i32)>,
    id: Option<i32>,
    is_latest: bool,
    is_deleted: bool,
    purpose: Purpose,
}

impl SourceVersion<'_> {
    fn report(&self, survey: &mut TopicSurvey, finding: Finding) {
        match self.stored.explain(finding) {
            finding if !self.is_deleted => survey.report(self.version.clone(), finding),
            finding if finding.is_error() => {
                survey.report(self.version.clone(), RewrittenSchema::skipped(finding.message()))
            }
            _ => {}
        }
    }

    fn rewritten(&self, topic: &str, part: Part, destination: Destination, outcome: &Arc<Outcome>) -> RewrittenSchema {
        RewrittenSchema {
            topic: topic.to_owned(),
            version: self.version.clone(),
            source_id: self.id,
            source: self.stored.clone(),
            source_subject: self.subject.map_or_else(|| topic_subject(topic, self.part), str::to_owned),
            is_latest: self.is_latest,
            is_deleted: self.is_deleted,
            purpose: self.purpose,
            is_needed: false,
            part,
            subject: destination.subject,
            schema: outcome.schema(part).or(self.stored.parsed.as_ref().ok()).cloned(),
            text: destination.text,
            outcome: outcome.clone(),
        }
    }
}

impl<'a> Surveyor<'a> {
    pub fn new(chain: &'a Chain, catalogs: &'a Catalogs) -> Self {
        Self { chain, catalogs, model: None, all_subjects: OnceLock::new(), referred: Mutex::default() }
    }

    /// One subject, taken for a part of `topic`. The survey goes by the subject's name.
    pub fn subject(&self, subject: &str, topic: &str, part: Part) -> Result<TopicSurvey, RegistryError> {
        let mut survey = TopicSurvey::new(topic);
        self.history(&mut survey, part, subject)?;
        self.check_history(&mut survey);
        survey.rename(subject);
        Ok(survey)
    }

    pub fn topic(&self, topic: &str, waiting: Option<&WaitingRecord<'_>>) -> Result<TopicSurvey, RegistryError> {
        let mut survey = TopicSurvey::of_routes(topic, self.chain, &self.catalogs.options, self.model);
        for part in Part::BOTH {
            if matches!(self.catalogs.options.encodings[part], Encoding::Avro | Encoding::Auto) {
                let seen = waiting.and_then(|it| it.schemas[part].as_ref());
                for subject in self.subjects(topic, part, seen)? {
                    self.history(&mut survey, part, &subject)?;
                }
            }
        }
        if let Some(WaitingRecord { schemas, outcome }) = waiting {
            for part in Part::BOTH {
                if let Some(writer) = &schemas[part] {
                    self.add_waiting(&mut survey, part, writer, outcome)?;
                }
            }
        }
        self.check_history(&mut survey);
        if self.catalogs.options.preserves_ids || !self.catalogs.is_one_registry() {
            self.add_references(&mut survey)?;
        }
        Ok(survey)
    }

    /// The record at hand may use a deleted version, or another subject's schema.
    fn add_waiting(
        &self,
        survey: &mut TopicSurvey,
        part: Part,
        writer: &WriterSchema,
        outcome: &Outcome,
    ) -> Result<(), RegistryError> {
        let origin = SourceVersion {
            part,
            stored: &writer.stored,
            subject: writer.subjects.first().map(String::as_str),
            version: None,
            id: writer.id.number(),
            is_latest: false,
            is_deleted: false,
            purpose: Purpose::Records,
        };
        let mut own = TopicSurvey::new(&survey.topic);
        self.add(&mut own, &origin, outcome.clone())?;
        for new in own.schemas {
            let is_same = |old: &&mut RewrittenSchema| (&old.subject, &old.text) == (&new.subject, &new.text);
            // Where ids are kept, another id for the same schema is another schema.
            let needs_own_id =
                self.catalogs.options.preserves_ids && origin.id.is_some_and(|id| !survey.ids.contains(&id));
            match survey.schemas.iter_mut().find(is_same) {
                Some(old) if !needs_own_id => old.is_needed = true,
                _ => {
                    if origin.id.is_none_or(|id| !survey.ids.contains(&id)) {
                        survey.report(None, self.catalogs.unlisted(&survey.topic, part, writer.id)?);
                    }
                    survey.schemas.push(new);
                }
            }
        }
        survey.problems.extend(own.problems.into_iter().filter(|it| it.finding.is_error()));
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
    fn read(&self, survey: &mut TopicSurvey, subject: &str) -> Result<History, RegistryError> {
        let source = &self.catalogs.source;
        let history = source.history(subject)?;
        for number in &history.withheld {
            let why = "the source registry lists it, and does not give it out";
            survey.report(Some((subject.to_owned(), *number)), RewrittenSchema::skipped(why));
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
                survey.report(None, Finding::warning("schema-file-differs", message, remedy));
            }
        }
        survey.ids.extend(history.entries.iter().map(|entry| entry.version.id));
        if !history.entries.is_empty() {
            survey.subjects.push(subject.to_owned());
        }
        Ok(history)
    }

    fn history(&self, survey: &mut TopicSurvey, part: Part, subject: &str) -> Result<(), RegistryError> {
        let history = self.read(survey, subject)?;
        for origin in source_versions(&history, subject, part) {
            match (origin.stored.input(), part) {
                (Err(finding), _) => origin.report(survey, finding),
                (Ok(schema), Part::Value) => {
                    self.explore(survey, &origin, [Input::Bytes, schema], &[Part::Value])?;
                }
                (Ok(schema), Part::Key) => {
                    self.explore(survey, &origin, [schema.clone(), Input::Unknown], &Part::BOTH)?;
                    self.explore_tombstones(survey, origin, schema)?;
                }
            }
        }
        Ok(())
    }

    /// Where the chain replaces the key, a tombstone keeps its old one. That schema is registered and
    /// soft-deleted, so that it can be read and is never compared with the new key's.
    fn explore_tombstones(
        &self,
        survey: &mut TopicSurvey,
        mut origin: SourceVersion<'_>,
        key: Input,
    ) -> Result<(), RegistryError> {
        let chain = self.chain;
        if chain.replaces_key() {
            let tombstones = chain.plan(&survey.topic, key.clone(), Input::Unknown).outcomes(&[Part::Key]);
            for warning in tombstones.iter().flatten().flat_map(Outcome::warnings).filter(|it| it.part().is_none()) {
                survey.report(None, warning.clone());
            }
            origin = SourceVersion { is_latest: false, is_deleted: true, purpose: Purpose::TombstoneKeys, ..origin };
        }
        self.explore(survey, &origin, [key, Input::Unknown], &[Part::Key])
    }

    fn check_history(&self, survey: &mut TopicSurvey) {
        for problem in history_checks::check(&survey.schemas, &self.catalogs.options) {
            survey.report(problem.version, problem.finding);
        }
    }

    fn explore(
        &self,
        survey: &mut TopicSurvey,
        origin: &SourceVersion<'_>,
        [key, value]: [Input; 2],
        present: &[Part],
    ) -> Result<(), RegistryError> {
        let exploration = self.chain.plan(&survey.topic, key, value).explore(present, self.model);
        survey.usage.merge(&exploration.usage);
        match exploration.outcomes {
            Ok(outcomes) => outcomes.into_iter().try_for_each(|outcome| self.add(survey, origin, outcome))?,
            Err(findings) => findings.into_iter().for_each(|finding| origin.report(survey, finding)),
        }
        Ok(())
    }

    fn add(&self, survey: &mut TopicSurvey, origin: &SourceVersion<'_>, outcome: Outcome) -> Result<(), RegistryError> {
        outcome.warnings().iter().for_each(|warning| origin.report(survey, warning.clone()));
        let Some(target_topic) = survey.add_target(&self.catalogs.options, self.model, &outcome) else { return Ok(()) };
        let outcome = Arc::new(outcome);
        for part in Part::BOTH.into_iter().filter(|part| outcome.origin(*part) == Some(origin.part)) {
            let output =
                OutputPart { source_topic: &survey.topic, target_topic: &target_topic, part, outcome: &outcome };
            let rewritten = match self.catalogs.destination(&output, origin.stored, origin.subject)? {
                Ok(destination) => origin.rewritten(&survey.topic, part, destination, &outcome),
                Err(finding) => {
                    origin.report(survey, finding);
                    return Ok(());
                }
            };
            let is_same = |old: &RewrittenSchema| {
                (&old.version, &old.subject, &old.text) == (&rewritten.version, &rewritten.subject, &rewritten.text)
            };
            if survey.schemas.iter().any(is_same) {
                continue;
            }
            if rewritten.is_changed() && (rewritten.text.metadata.is_some() || !rewritten.text.rules().is_empty()) {
                let message =
                    "its metadata and rules are carried over as they are, and may name fields by their old paths";
                origin.report(
                    survey,
                    Finding::warning("stale-metadata", message, "check its tags and rules in the target"),
                );
            }
            survey.schemas.push(rewritten);
        }
        Ok(())
    }
}

fn source_versions<'a>(history: &'a History, subject: &'a str, part: Part) -> impl Iterator<Item = SourceVersion<'a>> {
    let latest = history.entries.iter().rfind(|it| !it.is_deleted).map(|it| it.version.number);
    history.entries.iter().map(move |HistoryEntry { version, is_deleted, stored }| SourceVersion {
        part,
        stored,
        subject: Some(&version.subject),
        version: Some((subject.to_owned(), version.number)),
        id: Some(version.id),
        is_latest: latest == Some(version.number),
        is_deleted: *is_deleted,
        purpose: Purpose::Records,
    })
}
