//! Subjects, versions and ids: reading and deleting them, by Confluent's rules.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};
use uuid::Uuid;

use super::content::{Reference, RegisteredSchema};
use super::settings::{ScopeSettings, canonical, context_of};
use super::{ApiError, Result};

#[derive(Clone, Copy)]
pub(super) struct SubjectVersion {
    pub number: i32,
    pub id: i32,
    pub is_deleted: bool,
}

/// The schemas of one context. Ids are unique only within a context.
#[derive(Clone, Default)]
pub(super) struct SchemaContext {
    pub contents: HashMap<i32, RegisteredSchema>,
    pub ids: HashMap<Uuid, i32>,
    pub last_id: i32,
}

#[derive(Clone, Default)]
pub(super) struct Store {
    /// Whether a posted `ruleSet` is stored. Confluent's community edition silently drops it.
    pub keeps_rule_sets: bool,
    /// The most subjects or versions in one reply.
    pub page_limit: Option<usize>,
    /// The subject that is associated with a topic and `key` or `value`.
    pub associations: HashMap<(String, String), String>,
    pub settings: ScopeSettings,
    pub contexts: BTreeMap<String, SchemaContext>,
    /// Each subject's versions, by number.
    pub subjects: BTreeMap<String, Vec<SubjectVersion>>,
    /// The GUIDs of permanently deleted schemas. Confluent answers a request for one with status 500.
    erased: HashSet<Uuid>,
}

impl Store {
    pub fn content(&self, subject: &str, version: SubjectVersion) -> &RegisteredSchema {
        &self.contexts[context_of(subject)].contents[&version.id]
    }

    /// The subject as it is named, and then, if it names no context, the same name in each of the others.
    pub fn in_any_context<'a>(&'a self, subject: &'a str) -> impl Iterator<Item = String> + 'a {
        let others = self.contexts.keys().filter(move |context| !context.is_empty() && context_of(subject).is_empty());
        std::iter::once(subject.to_owned()).chain(others.map(move |context| format!("{context}{subject}")))
    }

    pub fn by_id(&self, id: i32, scope: &str) -> Result<Value> {
        let (subject, version) = self.holder(id, scope)?;
        let mut reply = self.content(&subject, version).reply();
        reply["subject"] = subject.into();
        reply["version"] = version.number.into();
        Ok(reply)
    }

    /// Every subject that has the id, in the context where `scope` finds it.
    pub fn versions_of_id(&self, id: i32, scope: &str, deleted: bool) -> Result<Value> {
        let (subject, _) = self.holder(id, scope)?;
        let holders = self.holders(id, context_of(&subject)).filter(|(_, version)| deleted || !version.is_deleted);
        let last_of_each: BTreeMap<_, _> = holders.map(|(subject, version)| (subject, version.number)).collect();
        Ok(last_of_each.into_iter().map(|(subject, number)| json!({ "subject": subject, "version": number })).collect())
    }

    /// Finds a subject and version that have this id. `scope` is a subject or a context. A subject without a context is
    /// looked for in all contexts, and if none has the id under that name, any subject of the default context will do.
    fn holder(&self, id: i32, scope: &str) -> Result<(String, SubjectVersion)> {
        let context = context_of(scope);
        let under_subject = |subject: String| {
            let version = *self.subjects.get(&subject)?.iter().find(|version| version.id == id)?;
            Some((subject, version))
        };
        let mut found = self.in_any_context(scope).find_map(under_subject);
        if found.is_none() && (context.is_empty() || context == scope) {
            found = self.holders(id, context).next().map(|(subject, version)| (subject.clone(), version));
        }
        // An id outlives a version that an import has overwritten.
        let is_orphan =
            context.is_empty() && self.contexts.get("").is_some_and(|default| default.contents.contains_key(&id));
        let orphan = is_orphan.then(|| (String::new(), SubjectVersion { number: 0, id, is_deleted: true }));
        found.or(orphan).ok_or_else(no_schema)
    }

    fn holders<'a>(&'a self, id: i32, context: &'a str) -> impl Iterator<Item = (&'a String, SubjectVersion)> {
        let subjects = self.subjects.iter().filter(move |(subject, _)| context_of(subject) == context);
        subjects.flat_map(move |(subject, all)| {
            all.iter().filter(move |version| version.id == id).map(move |version| (subject, *version))
        })
    }

    /// A version that the subject lacks is looked for under the same name in the other contexts.
    pub fn version(&self, subject: &str, version: &str, deleted: bool) -> Result<Value> {
        let read = |subject: &str| Ok(self.reply(subject, self.find(subject, version, deleted)?));
        self.in_any_context(subject).find_map(|name| read(&name).ok()).map_or_else(|| read(subject), Ok)
    }

    /// Every version of each subject that begins with `prefix`.
    pub fn all_versions(&self, prefix: &str, deleted: bool) -> Vec<Value> {
        let mut replies = Vec::new();
        for subject in self.names(prefix, deleted) {
            let versions = self.list(subject, deleted).unwrap_or_default();
            replies.extend(versions.into_iter().map(|version| self.reply(subject, version)));
        }
        replies
    }

    /// The latest version of each subject, with the aliases that stand for it.
    pub fn latest_with_aliases(&self, prefix: &str) -> Vec<Value> {
        let entry = |subject: &str| {
            let mut reply = self.version(subject, "latest", false).ok()?;
            let stands_for_it = |alias: &&String| *alias != subject && self.settings.follow_alias(alias) == subject;
            reply["aliases"] = json!(self.settings.configs.keys().filter(stands_for_it).collect::<Vec<_>>());
            Some(reply)
        };
        self.names(prefix, false).into_iter().filter_map(entry).collect()
    }

    pub fn by_guid(&self, guid: &str) -> Result<Value> {
        let guid = Uuid::try_parse(guid).map_err(|_| no_schema())?;
        let found = self.contexts.values().find_map(|context| context.contents.get(context.ids.get(&guid)?));
        let missing =
            if self.erased.contains(&guid) { ApiError::new(500, "Internal Server Error") } else { no_schema() };
        found.map(RegisteredSchema::reply).ok_or(missing)
    }

    /// The id that the schema with this GUID has in each context.
    pub fn ids_of_guid(&self, guid: &str) -> Result<Value> {
        let guid = Uuid::try_parse(guid).map_err(|_| no_schema())?;
        let ids = self.contexts.iter().filter_map(|(name, context)| {
            let name = if name.is_empty() { "." } else { name.trim_matches(':') };
            Some(json!({ "context": name, "id": context.ids.get(&guid)? }))
        });
        Ok(ids.collect())
    }

    pub fn names(&self, prefix: &str, deleted: bool) -> Vec<&str> {
        let names: Vec<_> = match prefix.strip_prefix(":*:") {
            Some(rest) => {
                self.subjects.keys().filter(|name| name[context_of(name).len()..].starts_with(rest)).collect()
            }
            None => {
                let from_prefix = self.subjects.range(prefix.to_owned()..).map(|(name, _)| name);
                let with_prefix = from_prefix.take_while(|name| name.starts_with(prefix));
                with_prefix.filter(|name| context_of(name) == context_of(prefix)).collect()
            }
        };
        names.into_iter().map(String::as_str).filter(|name| self.list(name, deleted).is_ok()).collect()
    }

    pub fn list(&self, subject: &str, deleted: bool) -> Result<Vec<SubjectVersion>> {
        let all = self.subjects.get(subject).into_iter().flatten();
        let versions: Vec<_> = all.filter(|version| deleted || !version.is_deleted).copied().collect();
        if versions.is_empty() {
            Err(ApiError::new(40401, format!("Subject '{subject}' not found.")))
        } else {
            Ok(versions)
        }
    }

    pub fn find(&self, subject: &str, version: &str, deleted: bool) -> Result<SubjectVersion> {
        let number = match version.parse() {
            _ if matches!(version, "latest" | "-1") => None,
            Ok(number @ 1..) => Some(number),
            _ => return Err(ApiError::new(42202, format!("'{version}' is not a valid version"))),
        };
        let found = self
            .list(subject, deleted)?
            .into_iter()
            .rfind(|stored| number.map_or(!stored.is_deleted, |number: i32| number == stored.number));
        found.ok_or_else(|| ApiError::new(40402, format!("Version {version} not found.")))
    }

    pub fn reply(&self, subject: &str, version: SubjectVersion) -> Value {
        let mut reply = self.content(subject, version).reply();
        reply["subject"] = subject.into();
        reply["version"] = version.number.into();
        reply["id"] = version.id.into();
        reply
    }

    /// Deletes one version, or all. Returns their numbers.
    pub fn delete(&mut self, subject: &str, version: Option<&str>, permanent: bool) -> Result<Vec<i32>> {
        self.settings.check_writable(subject)?;
        let mut to_delete = match version {
            Some(version) => vec![self.find(subject, version, true)?],
            None => self.list(subject, true)?,
        };
        // The error codes about a version are 2 above those about a subject.
        let code_offset = if version.is_some() { 2 } else { 0 };
        if permanent && to_delete.iter().any(|version| !version.is_deleted) {
            return Err(ApiError::new(40405 + code_offset, "It was not soft-deleted first"));
        }
        to_delete.retain(|version| version.is_deleted == permanent);
        let numbers: Vec<_> = to_delete.iter().map(|version| version.number).collect();
        if numbers.is_empty() {
            return Err(ApiError::new(40404 + code_offset, "It was soft-deleted already"));
        } else if self.is_referred_to(subject, &numbers, permanent) {
            return Err(ApiError::new(42206, "One or more references exist to the schema"));
        }
        let versions = self.subjects.entry(subject.to_owned()).or_default();
        for stored in versions {
            stored.is_deleted |= numbers.contains(&stored.number);
        }
        if permanent {
            self.erase(subject, |version| numbers.contains(&version.number));
        }
        if permanent && version.is_none() {
            self.settings.configs.remove(subject);
            self.settings.modes.remove(subject);
        }
        Ok(numbers)
    }

    /// Entering IMPORT without `force` erases the scope's soft-deleted versions.
    pub fn set_mode(&mut self, scope: &str, mode: &str, force: bool) -> Result<()> {
        let mode = mode.to_uppercase();
        if !["READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT"].contains(&&*mode) {
            return Err(ApiError::new(42204, "Invalid mode"));
        }
        if mode == "IMPORT" && !force && !self.settings.is_importing(scope) {
            let is_inside = |subject: &&String| scope.is_empty() || *subject == scope || context_of(subject) == scope;
            let subjects: Vec<_> = self.subjects.keys().filter(is_inside).cloned().collect();
            if subjects.iter().any(|subject| self.list(subject, false).is_ok()) {
                return Err(ApiError::new(42205, "Cannot import since found existing subjects"));
            }
            for subject in &subjects {
                self.erase(subject, |_| true);
            }
        }
        self.settings.modes.insert(scope.to_owned(), mode);
        Ok(())
    }

    pub fn is_referred_to(&self, subject: &str, numbers: &[i32], by_deleted: bool) -> bool {
        self.subjects.iter().any(|(referrer, versions)| {
            let mut references = versions
                .iter()
                .filter(|version| by_deleted || !version.is_deleted)
                .flat_map(|version| &self.content(referrer, *version).posted.references);
            references.any(|reference| {
                referred_subject(referrer, reference) == subject && numbers.contains(&reference.version)
            })
        })
    }

    /// Permanently deletes versions. An id is deleted with the last version that has it.
    fn erase(&mut self, subject: &str, should_erase: impl Fn(&SubjectVersion) -> bool) {
        let versions = self.subjects.entry(subject.to_owned()).or_default();
        for SubjectVersion { id, .. } in versions.extract_if(.., |version| should_erase(version)).collect::<Vec<_>>() {
            let mut neighbours = self.subjects.iter().filter(|(name, _)| context_of(name) == context_of(subject));
            if !neighbours.any(|(_, versions)| versions.iter().any(|version| version.id == id))
                && let Some(context) = self.contexts.get_mut(context_of(subject))
                && let Some(content) = context.contents.remove(&id)
            {
                context.ids.remove(&content.guid());
                self.erased.insert(content.guid());
            }
        }
    }
}

/// The subject that a reference names. An unqualified reference stays in the context of `referrer`, the subject that
/// makes it.
pub(super) fn referred_subject(referrer: &str, reference: &Reference) -> String {
    match context_of(&reference.subject) {
        "" => format!("{}{}", context_of(referrer), reference.subject),
        _ => canonical(&reference.subject),
    }
}

pub(super) fn no_schema() -> ApiError {
    ApiError::new(40403, "Schema not found")
}
