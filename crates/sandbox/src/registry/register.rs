//! The calls that post a schema: lookup, the compatibility test, registration and import.

use reschema_schema_model::Level;
use serde_json::{Value, json};

use super::content::{Content, NUMBERED, Posted, invalid};
use super::normalize::normalize;
use super::settings::context_of;
use super::store::{Store, Version, no_schema, referred_subject};
use super::{Refusal, Result};

impl Store {
    /// An unqualified subject that does not exist is looked for in the other contexts.
    pub fn lookup(&self, subject: &str, posted: Posted, deleted: bool) -> Result<Value> {
        let content = self.read(subject, posted, true)?;
        let elsewhere = self.in_any_context(subject).find(|it| self.list(it, deleted).is_ok());
        let subject = elsewhere.as_deref().unwrap_or(subject);
        self.list(subject, deleted)?;
        let found = self.equivalent(subject, &content, deleted);
        let found = found.or_else(|| self.equivalent(subject, &self.with_metadata(subject, content), deleted));
        found.map(|it| self.reply(subject, it)).ok_or_else(no_schema)
    }

    /// Why the subject, or one version of it, would refuse the schema.
    pub fn test(&self, subject: &str, version: Option<&str>, posted: Posted) -> Result<Vec<String>> {
        let live = self.list(subject, false).unwrap_or_default();
        let against = match version {
            Some(version) if !live.is_empty() => vec![self.find(subject, version, false)?],
            Some("latest") | None => live,
            Some(version) => return Err(Refusal::new(40402, format!("Version {version} not found."))),
        };
        let content = self.read(subject, posted, false)?;
        content.validate(true)?;
        Ok(self.conflicts(subject, &content, &against))
    }

    pub fn register(&mut self, subject: &str, posted: Posted) -> Result<Value> {
        if matches!(subject, "__GLOBAL" | "__EMPTY") {
            return Err(Refusal::new(42208, "The subject is reserved"));
        }
        let is_importing = self.settings.is_importing(subject);
        let (id, number) = (posted.id, posted.version);
        let own = self.read(subject, posted, is_importing)?;
        if let Some(id) = id.filter(|_| is_importing) {
            own.validate(false)?;
            return self.import(subject, id, number, own).map(|it| self.reply(subject, it));
        }
        let mut content = self.with_metadata(subject, own.clone());
        // Version -1 asks for the schema as the latest, even if an earlier version has it.
        let latest = self.find(subject, "latest", false).ok().map(|it| it.number);
        let wanted = if number == Some(-1) { latest } else { number };
        let is_asked_for = |it: &Version| id.is_none_or(|id| id == it.id) && wanted.is_none_or(|n| n == it.number);
        if let Some(known) =
            [&content, &own].into_iter().find_map(|it| self.equivalent(subject, it, false)).filter(is_asked_for)
        {
            return Ok(self.reply(subject, known));
        }
        self.settings.check_writable(subject)?;
        if is_importing || id.is_some() {
            return Err(Refusal::new(42205, "An id is needed in import mode, and allowed in no other"));
        }
        content.validate(self.settings.effective(subject)["validateNewSchemas"] != false)?;
        let next = self.next_number(subject);
        if number.is_some_and(|it| it != next && it != -1) {
            return Err(invalid("the version is not one more than the previous"));
        } else if number.is_some() || content.property(NUMBERED).is_some() {
            content.posted.metadata.get_or_insert(json!({}))["properties"][NUMBERED] = next.to_string().into();
        }
        let conflicts = self.conflicts(subject, &content, &self.list(subject, false).unwrap_or_default());
        if !conflicts.is_empty() {
            return Err(Refusal::new(
                40901,
                format!("The schema is incompatible with an earlier one: {}", conflicts.join(", ")),
            ));
        }
        let context = self.contexts.entry(context_of(subject).to_owned()).or_default();
        let id = context.ids.get(&content.guid()).copied().unwrap_or(context.last_id + 1);
        // A soft-deleted version of the same content gives way to the new one, unless something refers to it.
        let mut versions = self.subjects.get(subject).cloned().unwrap_or_default();
        versions.retain(|it| it.id != id || self.is_referred_to(subject, &[it.number], true));
        self.subjects.insert(subject.to_owned(), versions);
        self.import(subject, id, Some(next), content).map(|it| self.reply(subject, it))
    }

    /// An occupied version is overwritten, and its old id then answers with the new content.
    pub fn import(&mut self, subject: &str, id: i32, number: Option<i32>, content: Content) -> Result<Version> {
        let version = Version { number: number.unwrap_or_else(|| self.next_number(subject)), id, is_deleted: false };
        let (context, guid) = (self.contexts.entry(context_of(subject).to_owned()).or_default(), content.guid());
        if context.contents.get(&id).is_some_and(|it| it.guid() != guid) {
            return Err(Refusal::new(42205, format!("Overwrite new schema with id {id} is not permitted")));
        }
        let versions = self.subjects.entry(subject.to_owned()).or_default();
        for overwritten in versions.extract_if(.., |it| it.number == version.number) {
            context.contents.insert(overwritten.id, content.clone());
        }
        versions.insert(versions.partition_point(|it| it.number < version.number), version);
        context.contents.entry(id).or_insert(content);
        context.ids.entry(guid).or_insert(id);
        context.last_id = context.last_id.max(id);
        Ok(version)
    }

    pub fn read(&self, subject: &str, mut posted: Posted, refers_to_deleted: bool) -> Result<Content> {
        if !self.keeps_rule_sets {
            posted.rule_set = None;
        }
        if self.settings.effective(subject)["normalize"] == true && !self.settings.is_importing(subject) {
            posted.schema = normalize(&posted.schema, posted.schema_type.as_deref());
        }
        let mut schemas = Vec::new();
        for reference in &mut posted.references {
            let referred = referred_subject(subject, reference);
            let version = self
                .find(&referred, &reference.version.to_string(), refers_to_deleted)
                .map_err(|it| invalid(it.message))?;
            reference.version = version.number;
            schemas.extend(self.content(&referred, version).avro.clone());
        }
        Content::new(posted, &schemas)
    }

    fn next_number(&self, subject: &str) -> i32 {
        self.subjects.get(subject).and_then(|it| it.last()).map_or(1, |it| it.number + 1)
    }

    fn equivalent(&self, subject: &str, content: &Content, deleted: bool) -> Option<Version> {
        self.list(subject, deleted).ok()?.into_iter().rfind(|it| content.is_equivalent(self.content(subject, *it)))
    }

    /// Omitted metadata and rules are the latest version's. Configured properties go under and over them.
    fn with_metadata(&self, subject: &str, mut content: Content) -> Content {
        let latest = self.find(subject, "latest", false).map(|it| self.content(subject, it).posted.clone());
        let latest = latest.unwrap_or_default();
        content.posted.rule_set = content.posted.rule_set.or(latest.rule_set);
        let (metadata, config) = (&mut content.posted.metadata, self.settings.effective(subject));
        *metadata = metadata.take().or(latest.metadata);
        for (key, overrides) in [("defaultMetadata", false), ("overrideMetadata", true)] {
            for (name, value) in config[key]["properties"].as_object().into_iter().flatten() {
                let property = &mut metadata.get_or_insert(json!({}))["properties"][name];
                if overrides || property.is_null() {
                    *property = value.clone();
                }
            }
        }
        content
    }

    /// Confluent stops at the first version that fails.
    fn conflicts(&self, subject: &str, content: &Content, against: &[Version]) -> Vec<String> {
        let config = self.settings.effective(subject);
        let level: Level = config["compatibilityLevel"].as_str().and_then(|it| it.parse().ok()).unwrap_or_default();
        let group = config["compatibilityGroup"].as_str().unwrap_or_default();
        let peers = against
            .iter()
            .map(|it| self.content(subject, *it))
            .filter(|it| it.property(group) == content.property(group));
        let history: Vec<_> = peers.filter_map(|it| it.avro.clone()).collect();
        let conflicts = content.avro.as_ref().map(|it| level.conflicts(it, &history)).unwrap_or_default();
        let first = conflicts.iter().filter(|it| it.index == conflicts[0].index).map(|it| &it.incompatibility);
        first.map(|it| format!("{{errorType:'{}', description:'{it}'}}", it.kind().as_str())).collect()
    }
}
