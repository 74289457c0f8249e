//! Configuration and modes. Each is set on a *scope*: a subject, a context (`:.name:`, or the empty
//! text for the default one), or [`GLOBAL`].

use std::collections::HashMap;

use reschema_schema_model::Level;
use serde_json::{Map, Value, json};

use super::{ApiError, Result};

const GLOBAL: &str = ":.__GLOBAL:";

/// The fields that a subject with a configuration of its own still takes from the global one.
const INHERITED: [&str; 3] = ["compatibilityGroup", "normalize", "validateNewSchemas"];

#[derive(Clone, Default)]
pub(super) struct ScopeSettings {
    pub configs: HashMap<String, Map<String, Value>>,
    pub modes: HashMap<String, String>,
}

/// The canonical name of a subject or scope, which leaves out the default context.
pub(super) fn canonical(name: &str) -> String {
    match name.strip_prefix(":.:") {
        Some(rest) => rest.to_owned(),
        None if name.starts_with(":.") && context_of(name).is_empty() => format!("{name}:"),
        None => name.to_owned(),
    }
}

/// The scope of a subject's context.
pub(super) fn context_of(subject: &str) -> &str {
    let end = subject.strip_prefix(":.").and_then(|rest| rest.find(':'));
    end.map_or("", |end| &subject[..end + 3])
}

/// The setting of the most specific scope that has one. Settings of different scopes are not merged.
fn nearest<'a, T>(scopes: &'a HashMap<String, T>, scope: &str, inherits: bool) -> Option<&'a T> {
    [scope, context_of(scope), GLOBAL].into_iter().take(if inherits { 3 } else { 1 }).find_map(|name| scopes.get(name))
}

impl ScopeSettings {
    pub fn config(&self, scope: &str, inherits: bool) -> Option<Value> {
        let found = nearest(&self.configs, scope, inherits).cloned();
        let mut config = found.or_else(|| (inherits || scope.is_empty()).then(Map::new))?;
        let level = config.remove("compatibility").unwrap_or(json!("BACKWARD"));
        config.insert("compatibilityLevel".into(), level);
        Some(config.into())
    }

    /// The configuration that applies to a subject, with what it inherits.
    pub fn effective(&self, subject: &str) -> Value {
        let mut config = self.config(subject, true).unwrap_or_default();
        let global = self.config("", false).unwrap_or_default();
        for field in INHERITED {
            if self.configs.contains_key(subject) && config[field].is_null() {
                config[field] = global[field].clone();
            }
        }
        config
    }

    /// The subject for which `subject` is an alias, or `subject` itself.
    pub fn follow_alias(&self, subject: &str) -> String {
        match self.configs.get(subject).and_then(|config| config.get("alias")?.as_str()) {
            Some(alias) if context_of(alias).is_empty() => format!("{}{alias}", context_of(subject)),
            Some(alias) => canonical(alias),
            None => subject.to_owned(),
        }
    }

    pub fn configure(&mut self, scope: &str, mut request: Map<String, Value>) -> Result<Value> {
        self.check_writable(scope)?;
        request.retain(|key, _| !key.ends_with("RuleSet") && key != "compatibilityPolicy");
        if let Some(level) = request.get_mut("compatibility") {
            let parsed = level.as_str().unwrap_or_default().parse::<Level>();
            *level = parsed.map_err(|error| ApiError::new(42203, error.to_string()))?.to_string().into();
        }
        let config = self.configs.entry(scope.to_owned()).or_default();
        config.extend(request);
        Ok(config.clone().into())
    }

    pub fn mode(&self, scope: &str, inherits: bool) -> Option<&str> {
        let found = nearest(&self.modes, scope, inherits).map(String::as_str);
        found.or((inherits || scope.is_empty()).then_some("READWRITE"))
    }

    pub fn is_importing(&self, subject: &str) -> bool {
        self.mode(subject, true) == Some("IMPORT")
    }

    pub fn check_writable(&self, scope: &str) -> Result<()> {
        match self.mode(scope, true) {
            Some(mode) if mode.starts_with("READONLY") => Err(ApiError::new(42205, "The subject is in read-only mode")),
            _ => Ok(()),
        }
    }
}
