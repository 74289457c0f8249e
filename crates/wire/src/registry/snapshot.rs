//! A *snapshot* is a registry's content in memory. It answers the calls that read subjects, so whatever can copy or
//! compare a registry can do the same with files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Method;
use reschema_schema_model::Level;
use reschema_schema_model::limits::Limits;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::context::{DEFAULT_CONTEXT, name_in_context, name_on_server, split_context};
use super::http::ApiRequest;
use super::{Backend, Config, Registry, RegistryError, Result, SchemaText};

/// The registry's code for a subject, a version or a setting that is not there.
const NOT_FOUND: u32 = 40401;

pub struct Snapshot {
    /// The name that messages use in place of a URL.
    pub name: String,
    /// The context as `:.name:`, or empty for the default context.
    pub context: String,
    pub default: Compatibility,
    /// The subjects, by the names that a client in that context uses.
    pub subjects: BTreeMap<String, SavedSubject>,
    pub limits: Limits,
}

/// The compatibility level and group by which a new version is checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Compatibility {
    pub level: Level,
    pub group: Option<String>,
}

#[derive(Default)]
pub struct SavedSubject {
    /// The subject's own settings; `None` if the default applies.
    pub compatibility: Option<Compatibility>,
    pub versions: BTreeMap<i32, SavedVersion>,
}

pub struct SavedVersion {
    pub id: i32,
    pub is_deleted: bool,
    pub text: SchemaText,
}

impl From<Snapshot> for Registry {
    fn from(snapshot: Snapshot) -> Self {
        Self {
            context: snapshot.context.clone(),
            backend: Arc::new(Backend::Snapshot(snapshot)),
            max_lag: Duration::ZERO,
            dialect: Arc::default(),
            interrupt: Default::default(),
        }
    }
}

impl Snapshot {
    pub(super) fn call<T: DeserializeOwned>(&self, ApiRequest { method, path, .. }: &ApiRequest<'_>) -> Result<T> {
        let (route, query) = path.split_once('?').unwrap_or((path, ""));
        let segments: Vec<_> =
            route.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let segments: Vec<_> =
            segments.iter().map(|segment| segment.strip_prefix(DEFAULT_CONTEXT).unwrap_or(segment)).collect();
        let has = |parameter: &str| query.split('&').any(|given| given == parameter);
        let is_listed = |version: &SavedVersion| !version.is_deleted || has("deleted=true");
        let refusal = |status, code, message: &str| RegistryError::Refused {
            url: self.name.clone(),
            request: format!("{method} {path}"),
            status,
            code,
            message: message.to_owned(),
        };
        let reply = match segments[..] {
            _ if *method != Method::GET => return Err(refusal(405, 0, "schema files can only be read")),
            ["subjects"] => {
                let listed = self.subjects.iter().filter(|(_, subject)| subject.versions.values().any(is_listed));
                Some(listed.map(|(name, _)| self.server_name(name)).collect())
            }
            ["subjects", subject, "versions"] => self.subject(subject).map(|subject| {
                subject.versions.iter().filter(|(_, version)| is_listed(version)).map(|(number, _)| *number).collect()
            }),
            ["subjects", subject, "versions", number] => self.version(subject, number),
            ["config"] => Some(self.default.reply()),
            ["config", scope] => {
                let own = self.subject(scope).and_then(|subject| subject.compatibility.as_ref());
                own.or(has("defaultToGlobal=true").then_some(&self.default)).map(Compatibility::reply)
            }
            ["schemas", "ids", _] => None,
            _ => return Err(refusal(405, 0, "schema files cannot answer this request")),
        };
        let reply =
            reply.ok_or_else(|| refusal(404, NOT_FOUND, "the schema files do not contain what was asked for"))?;
        serde_json::from_value(reply).map_err(|error| refusal(500, 0, &error.to_string()))
    }

    fn version(&self, subject: &str, number: &str) -> Option<Value> {
        let versions = &self.subject(subject)?.versions;
        let (number, version) = match number {
            "latest" => versions.iter().rfind(|(_, version)| !version.is_deleted)?,
            _ => versions.get_key_value(&number.parse().ok()?)?,
        };
        let mut text = version.text.clone();
        // A reference without a context would be resolved in the context of the subject that makes it.
        for reference in text.references.iter_mut().filter(|reference| split_context(&reference.subject).0.is_empty()) {
            reference.subject.insert_str(0, if self.context.is_empty() { DEFAULT_CONTEXT } else { &self.context });
        }
        let mut reply = text.body();
        reply["subject"] = subject.into();
        reply["version"] = (*number).into();
        reply["id"] = version.id.into();
        Some(reply)
    }

    fn subject(&self, server_name: &str) -> Option<&SavedSubject> {
        self.subjects.get(&name_in_context(&self.context, server_name))
    }

    fn server_name(&self, subject: &str) -> String {
        name_on_server(&self.context, subject)
    }
}

impl From<&Config> for Compatibility {
    fn from(config: &Config) -> Self {
        Self { level: config.level, group: config.group.clone() }
    }
}

impl std::fmt::Display for Compatibility {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.group {
            Some(group) => write!(out, "{} in groups by {group}", self.level),
            None => self.level.fmt(out),
        }
    }
}

impl Compatibility {
    fn reply(&self) -> Value {
        json!({ "compatibilityLevel": self.level.to_string(), "compatibilityGroup": self.group })
    }
}
