//! A subject's configuration and its mode.

use reqwest::Method;
use reschema_schema_model::Level;
use serde_json::{Map, Value, json};

use super::{Compatibility, Dialect, Registry, RegistryError, Result, SchemaText, found, unless_forbidden};

/// A subject's or a context's configuration.
#[derive(Clone, Debug)]
pub struct Config {
    pub level: Level,
    /// The `compatibilityGroup`: only versions whose metadata have the same value for this property are compared.
    pub group: Option<String>,
    /// The subject that this one is an alias of.
    pub alias: Option<String>,
    /// Whether a new schema's names and defaults are checked, if that is set.
    pub validates: Option<bool>,
    /// Whether a new schema may not have the fields that its metadata reserves, if that is set.
    pub validates_fields: Option<bool>,
    /// The properties that a new version's metadata gets where it lacks them.
    pub default_properties: Value,
    /// The properties that a new version's metadata gets in any case.
    pub override_properties: Value,
    /// The names of all other settings than the level and the group.
    pub others: Vec<String>,
}

impl Config {
    /// The value that a metadata property gets in a version that is posted without metadata, and so inherits the
    /// metadata of `latest`.
    pub fn inherited_property(&self, name: &str, latest: Option<&SchemaText>) -> Option<String> {
        let configured = |properties: &Value| properties[name].as_str().map(str::to_owned);
        configured(&self.override_properties)
            .or_else(|| latest?.property(name))
            .or(configured(&self.default_properties))
    }

    /// Fills in the settings that a subject takes from the global configuration even if it has a configuration of its
    /// own.
    pub fn inheriting(self, global: &Self) -> Self {
        Self {
            group: self.group.or(global.group.clone()),
            validates: self.validates.or(global.validates),
            validates_fields: self.validates_fields.or(global.validates_fields),
            ..self
        }
    }
}

#[doc(hidden)]
impl Registry {
    /// The configuration that is set on the subject itself.
    pub fn config(&self, subject: &str) -> Result<Option<Config>> {
        let path = format!("/config/{}", self.segment(subject));
        let Some(own) = self.get(&path)? else { return Ok(None) };
        let mut own = self.read_config(own)?;
        own.alias = own.alias.map(|alias| self.respell(&alias, subject));
        if own.group.is_some() || !own.others.is_empty() {
            return Ok(Some(own));
        }
        // Apicurio reports a level for a subject that has none, although the global level applies to it. Apicurio 3
        // gives the true level when asked with `defaultToGlobal`. In Apicurio 2 a subject cannot have the level NONE of
        // its own, so NONE means that it has no level.
        let effective = unless_forbidden(self.get(&format!("{path}?defaultToGlobal=true")))?.flatten();
        let is_own = match effective.map(|config| self.read_config(config)).transpose()? {
            Some(effective) if effective.level != own.level => false,
            _ => own.level != Level::None || self.dialect()? != Dialect::Apicurio2,
        };
        Ok(is_own.then_some(own))
    }

    /// The real name of `subject`, which differs if it is an alias, and the configuration that is set on the real
    /// subject.
    pub fn follow_alias(&self, subject: &str) -> Result<(String, Option<Config>)> {
        match self.config(subject)? {
            Some(Config { alias: Some(real), .. }) => {
                let own = self.config(&real)?;
                Ok((real, own))
            }
            own => Ok((subject.to_owned(), own)),
        }
    }

    /// The configuration of subjects that have none of their own.
    pub fn default_config(&self) -> Result<Config> {
        if !self.context.is_empty()
            && let Some(config) = self.get(&format!("/config/{}?defaultToGlobal=true", self.segment("")))?
        {
            return self.read_config(config);
        }
        self.read_config(self.call(Method::GET, "/config?defaultToGlobal=true", None)?)
    }

    /// Sets the level and the group of subjects that have no configuration of their own.
    pub fn set_default(&self, Compatibility { level, group }: &Compatibility) -> Result<()> {
        let mut body = json!({ "compatibility": level.to_string() });
        if let Some(group) = group {
            body["compatibilityGroup"] = group.as_str().into();
        }
        let path = if self.context.is_empty() { "/config".to_owned() } else { format!("/config/{}", self.segment("")) };
        self.call::<Value>(Method::PUT, &path, Some(&body))?;
        // A replica that still showed the old default would make each subject get a level of its own.
        self.eventually(|| Ok((self.default_config()?.level == *level).then_some(()))).map(drop)
    }

    /// Sets a subject's level and compatibility group. Returns whether the registry kept the group, as only Confluent's
    /// has groups.
    pub(crate) fn set_group(&self, subject: &str, level: Level, group: &str) -> Result<bool> {
        let body = json!({ "compatibility": level.to_string(), "compatibilityGroup": group });
        match self.call::<Value>(Method::PUT, &format!("/config/{}", self.segment(subject)), Some(&body)) {
            Err(error) if error.is_rejection() => Ok(false),
            reply => Ok(reply?["compatibilityGroup"] == group),
        }
    }

    /// The subject's own mode, if it has one and these credentials may see it.
    pub(crate) fn own_mode(&self, subject: &str) -> Result<Option<String>> {
        if self.dialect()? != Dialect::Apicurio3 {
            return self.mode(subject, false);
        }
        // Apicurio gives the global mode for a subject that has none.
        let mode = self.mode(subject, false)?;
        let global = self.mode(super::dialect::NO_SUCH_SUBJECT, false)?;
        Ok(mode.filter(|mode| Some(mode) != global.as_ref()))
    }

    /// The mode that applies to the subject, whether its own or inherited.
    pub(crate) fn effective_mode(&self, subject: &str) -> Result<Option<String>> {
        self.mode(subject, true)
    }

    /// Sets a subject's own mode, or removes it for `None`. Without `force`, entering IMPORT mode would erase the
    /// soft-deleted versions.
    pub(crate) fn set_mode(&self, subject: &str, mode: Option<&str>) -> Result<()> {
        let path = format!("/mode/{}", self.segment(subject));
        match mode {
            Some(mode) => {
                self.call::<Value>(Method::PUT, &format!("{path}?force=true"), Some(&json!({ "mode": mode }))).map(drop)
            }
            None => found(self.call::<Value>(Method::DELETE, &path, None)).map(drop),
        }
    }

    fn mode(&self, subject: &str, inherited: bool) -> Result<Option<String>> {
        if !matches!(self.dialect()?, Dialect::Confluent | Dialect::Apicurio3) {
            return Ok(None);
        }
        let reply = self.get::<Value>(&format!("/mode/{}?defaultToGlobal={inherited}", self.segment(subject)));
        Ok(unless_forbidden(reply)?.flatten().and_then(|reply| reply["mode"].as_str().map(str::to_owned)))
    }

    fn read_config(&self, mut config: Map<String, Value>) -> Result<Config> {
        config.retain(|_, value| !value.is_null());
        let level = config.remove("compatibilityLevel");
        let level = level.as_ref().and_then(Value::as_str).map_or(Ok(Level::default()), str::parse);
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let properties = |key| config.get(key).map_or(Value::Null, |metadata| metadata["properties"].clone());
        Ok(Config {
            default_properties: properties("defaultMetadata"),
            override_properties: properties("overrideMetadata"),
            validates_fields: config.get("validateFields").and_then(Value::as_bool),
            level: level.map_err(|error| RegistryError::Unavailable {
                url: self.url().to_owned(),
                status: None,
                reason: error.to_string(),
            })?,
            group: config.remove("compatibilityGroup").as_ref().and_then(text),
            alias: config.get("alias").and_then(text),
            validates: config.get("validateNewSchemas").and_then(Value::as_bool),
            others: config.into_iter().map(|(key, _)| key).collect(),
        })
    }
}
