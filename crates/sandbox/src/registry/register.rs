//! The calls that post a schema: lookup, the compatibility test, registration and import.

use reschema_schema_model::Level;
use serde_json::{Value, json};

use super::content::{PostedSchema, RegisteredSchema, VERSION_PROPERTY, invalid};
use super::normalize::normalize;
use super::settings::context_of;
use super::store::{Store, SubjectVersion, no_schema, referred_subject};
use super::{ApiError, Result};

impl Store {
    /// Finds the version of the subject that has this schema. An unqualified subject that does not exist is looked for
    /// in the other contexts.
    pub fn lookup(&self, subject: &str, posted: PostedSchema, deleted: bool) -> Result<Value> {
        let content = self.read(subject, posted, true)?;
        let elsewhere = self.in_any_context(subject).find(|name| self.list(name, deleted).is_ok());
        let subject = elsewhere.as_deref().unwrap_or(subject);
        self.list(subject, deleted)?;
        let found = self.equivalent(subject, &content, deleted);
        let found = found.or_else(|| self.equivalent(subject, &self.with_metadata(subject, content), deleted));
        found.map(|version| self.reply(subject, version)).ok_or_else(no_schema)
    }

    /// The compatibility test. Returns the reasons why the subject, or one version of it, would refuse the schema.
    pub fn test(&self, subject: &str, version: Option<&str>, posted: PostedSchema) -> Result<Vec<String>> {
        let live = self.list(subject, false).unwrap_or_default();
        let against = match version {
            Some(version) if !live.is_empty() => vec![self.find(subject, version, false)?],
            Some("latest") | None => live,
            Some(version) => return Err(ApiError::new(40402, format!("Version {version} not found."))),
        };
        let content = self.read(subject, posted, false)?;
        content.validate(true)?;
        Ok(self.conflicts(subject, &content, &against))
    }

    pub fn register(&mut self, subject: &str, posted: PostedSchema) -> Result<Value> {
        if matches!(subject, "__GLOBAL" | "__EMPTY") {
            return Err(ApiError::new(42208, "The subject is reserved"));
        }
        let is_importing = self.settings.is_importing(subject);
        let id = posted.id;
        let number = posted.version;
        let own = self.read(subject, posted, is_importing)?;
        if is_importing && let Some(id) = id {
            own.validate(false)?;
            return self.import(subject, id, number, own).map(|version| self.reply(subject, version));
        }
        let mut content = self.with_metadata(subject, own.clone());
        // Version -1 asks for the schema as the latest, even if an earlier version has it.
        let latest = self.find(subject, "latest", false).ok().map(|version| version.number);
        let wanted = if number == Some(-1) { latest } else { number };
        let is_asked_for = |version: &SubjectVersion| {
            id.is_none_or(|id| id == version.id) && wanted.is_none_or(|wanted| wanted == version.number)
        };
        if let Some(known) =
            [&content, &own].into_iter().find_map(|schema| self.equivalent(subject, schema, false)).filter(is_asked_for)
        {
            return Ok(self.reply(subject, known));
        }
        self.settings.check_writable(subject)?;
        if is_importing || id.is_some() {
            return Err(ApiError::new(42205, "An id is needed in import mode, and allowed in no other"));
        }
        content.validate(self.settings.effective(subject)["validateNewSchemas"] != false)?;
        let next = self.next_number(subject);
        if number.is_some_and(|number| number != next && number != -1) {
            return Err(invalid("the version is not one more than the previous"));
        } else if number.is_some() || content.property(VERSION_PROPERTY).is_some() {
            content.posted.metadata.get_or_insert(json!({}))["properties"][VERSION_PROPERTY] = next.to_string().into();
        }
        let conflicts = self.conflicts(subject, &content, &self.list(subject, false).unwrap_or_default());
        if !conflicts.is_empty() {
            return Err(ApiError::new(
                40901,
                format!("The schema is incompatible with an earlier one: {}", conflicts.join(", ")),
            ));
        }
        let context = self.contexts.entry(context_of(subject).to_owned()).or_default();
        let id = context.ids.get(&content.guid()).copied().unwrap_or(context.last_id + 1);
        // A soft-deleted version with the same schema is replaced by the new version, unless another schema refers to
        // it.
        let mut versions = self.subjects.get(subject).cloned().unwrap_or_default();
        versions.retain(|version| version.id != id || self.is_referred_to(subject, &[version.number], true));
        self.subjects.insert(subject.to_owned(), versions);
        self.import(subject, id, Some(next), content).map(|version| self.reply(subject, version))
    }

    /// Stores a schema under the given id. An existing version with that number is overwritten, and its old id then
    /// returns the new schema.
    pub fn import(
        &mut self,
        subject: &str,
        id: i32,
        number: Option<i32>,
        content: RegisteredSchema,
    ) -> Result<SubjectVersion> {
        let version =
            SubjectVersion { number: number.unwrap_or_else(|| self.next_number(subject)), id, is_deleted: false };
        let context = self.contexts.entry(context_of(subject).to_owned()).or_default();
        let guid = content.guid();
        if context.contents.get(&id).is_some_and(|stored| stored.guid() != guid) {
            return Err(ApiError::new(42205, format!("Overwrite new schema with id {id} is not permitted")));
        }
        let versions = self.subjects.entry(subject.to_owned()).or_default();
        for overwritten in versions.extract_if(.., |existing| existing.number == version.number) {
            context.contents.insert(overwritten.id, content.clone());
        }
        versions.insert(versions.partition_point(|existing| existing.number < version.number), version);
        context.contents.entry(id).or_insert(content);
        context.ids.entry(guid).or_insert(id);
        context.last_id = context.last_id.max(id);
        Ok(version)
    }

    /// Parses a posted schema with its references, and normalises it if the subject is configured to.
    pub fn read(&self, subject: &str, mut posted: PostedSchema, refers_to_deleted: bool) -> Result<RegisteredSchema> {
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
                .map_err(|error| invalid(error.message))?;
            reference.version = version.number;
            schemas.extend(self.content(&referred, version).avro.clone());
        }
        RegisteredSchema::new(posted, &schemas)
    }

    fn next_number(&self, subject: &str) -> i32 {
        self.subjects.get(subject).and_then(|versions| versions.last()).map_or(1, |version| version.number + 1)
    }

    fn equivalent(&self, subject: &str, content: &RegisteredSchema, deleted: bool) -> Option<SubjectVersion> {
        self.list(subject, deleted)
            .ok()?
            .into_iter()
            .rfind(|version| content.is_equivalent(self.content(subject, *version)))
    }

    /// Completes a schema's metadata and rules. If they are omitted, they are the latest version's. The configured
    /// `defaultMetadata` fills in missing properties, and `overrideMetadata` replaces properties.
    fn with_metadata(&self, subject: &str, mut content: RegisteredSchema) -> RegisteredSchema {
        let latest = self.find(subject, "latest", false).map(|version| self.content(subject, version).posted.clone());
        let latest = latest.unwrap_or_default();
        content.posted.rule_set = content.posted.rule_set.or(latest.rule_set);
        let metadata = &mut content.posted.metadata;
        let config = self.settings.effective(subject);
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

    /// The incompatibilities with the versions in `against`. Like Confluent, this reports only the first version that
    /// fails.
    fn conflicts(&self, subject: &str, content: &RegisteredSchema, against: &[SubjectVersion]) -> Vec<String> {
        let config = self.settings.effective(subject);
        let level: Level = config["compatibilityLevel"].as_str().and_then(|name| name.parse().ok()).unwrap_or_default();
        let group = config["compatibilityGroup"].as_str().unwrap_or_default();
        let peers = against
            .iter()
            .map(|version| self.content(subject, *version))
            .filter(|peer| peer.property(group) == content.property(group));
        let history: Vec<_> = peers.filter_map(|peer| peer.avro.clone()).collect();
        let conflicts = content.avro.as_ref().map(|schema| level.conflicts(schema, &history)).unwrap_or_default();
        let first = conflicts.iter().filter(|conflict| conflict.index == conflicts[0].index);
        first
            .map(|conflict| &conflict.incompatibility)
            .map(|reason| format!("{{errorType:'{}', description:'{reason}'}}", reason.kind().as_str()))
            .collect()
    }
}
