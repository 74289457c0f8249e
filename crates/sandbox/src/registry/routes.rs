//! Routes each HTTP request to a call on the store.

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::settings::{canonical, context_of};
use super::store::Store;
use super::{ApiError, Result};

/// Confluent's `/schemas` gives no more than this in one reply.
const SCHEMAS_PER_PAGE: usize = 1000;

pub(super) struct Request<'a> {
    pub method: &'a str,
    pub segments: Vec<String>,
    pub parameters: Vec<(String, String)>,
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, path: &str, query: &str, body: &'a [u8]) -> Self {
        let decode = |text: &str| canonical(&percent_decode_str(text).decode_utf8_lossy());
        let parameters = query.split('&').filter_map(|pair| pair.split_once('='));
        let mut request = Self {
            method,
            segments: path.split('/').skip(1).map(decode).collect(),
            parameters: parameters.map(|(name, value)| (name.to_owned(), decode(&value.replace('+', " ")))).collect(),
            body,
        };
        request.move_context_into_subjects();
        request
    }

    pub fn changes_nothing(&self) -> bool {
        let is_registration = self.segments[0] == "subjects" && self.segments.len() == 3;
        self.method == "GET" || self.method == "POST" && !is_registration
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// `/contexts/.stage/subjects/s` stands for `/subjects/:.stage:s`.
    fn move_context_into_subjects(&mut self) {
        if self.segments.len() < 3 || self.segments[0] != "contexts" {
            return;
        }
        let context = canonical(&format!(":.{}:", self.segments[1].trim_matches([':', '.'])));
        let qualify = |name: &str| if context_of(name).is_empty() { format!("{context}{name}") } else { name.into() };
        self.segments.drain(..2);
        if let [setting] = &self.segments[..]
            && matches!(setting.as_str(), "config" | "mode")
        {
            self.segments.push(String::new());
        }
        let before =
            self.segments.iter().position(|segment| matches!(segment.as_str(), "subjects" | "config" | "mode"));
        if let Some(subject) = before.and_then(|index| self.segments.get_mut(index + 1)) {
            *subject = qualify(subject);
        }
        for name in ["subject", "subjectPrefix"] {
            let value = qualify(self.parameter(name).unwrap_or_default());
            self.parameters.insert(0, (name.to_owned(), value));
        }
    }

    /// The part of a list that `offset` and `limit` ask for.
    fn page<T: Into<Value>>(&self, items: Vec<T>, page_limit: usize) -> Result<Value> {
        let number = |name| self.parameter(name).map_or(Ok(0), str::parse::<i32>).map_err(|_| no_route());
        let offset = usize::try_from(number("offset")?).map_err(|_| ApiError::new(500, "Internal Server Error"))?;
        let limit = usize::try_from(number("limit")?).ok().filter(|limit| (1..=page_limit).contains(limit));
        Ok(items.into_iter().skip(offset).take(limit.unwrap_or(page_limit)).collect())
    }
}

pub(super) fn route(store: &mut Store, request: &Request<'_>) -> Result<Value> {
    let Request { method, body, .. } = *request;
    let mut segments = request.segments.clone();
    // An alias counts where a subject is read or written, and not for its configuration or its mode.
    if let Some(subject) =
        segments.iter().position(|segment| segment == "subjects").and_then(|index| segments.get_mut(index + 1))
    {
        *subject = store.settings.follow_alias(subject);
    }
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let asked_subject = store.settings.follow_alias(request.parameter("subject").unwrap_or_default());
    let flag = |name: &str| request.parameter(name) == Some("true");
    let deleted = flag("deleted");
    let inherits = flag("defaultToGlobal");
    let page_limit = store.page_limit.unwrap_or(usize::MAX);
    let scope = segments.get(1).copied().unwrap_or_default();
    let unset = |code| ApiError::new(code, format!("Subject '{scope}' has no such setting of its own"));
    if scope.contains(|c: char| c == '\\' || c.is_control()) {
        return Err(ApiError::new(400, "Bad Request"));
    }

    match (method, &segments[..]) {
        ("GET", ["schemas", "ids", id]) => store.by_id(id.parse().map_err(|_| no_route())?, &asked_subject),
        ("GET", ["schemas", "ids", id, "versions"]) => {
            store.versions_of_id(id.parse().map_err(|_| no_route())?, &asked_subject, deleted)
        }
        ("GET", ["schemas", "guids", guid]) => store.by_guid(guid),
        ("GET", ["schemas", "guids", guid, "ids"]) => store.ids_of_guid(guid),
        ("GET", ["schemas"]) if flag("aliases") && flag("latestOnly") => {
            let prefix = request.parameter("subjectPrefix").unwrap_or_default();
            request.page(store.latest_with_aliases(prefix), SCHEMAS_PER_PAGE)
        }
        ("GET", ["schemas"]) if !flag("aliases") && !flag("latestOnly") => {
            let prefix = request.parameter("subjectPrefix").unwrap_or_default();
            request.page(store.all_versions(prefix, deleted), SCHEMAS_PER_PAGE)
        }
        ("GET", ["associations", "resources", _, topic]) => {
            let part = request.parameter("associationType").unwrap_or_default();
            let subject = store.associations.get(&((*topic).to_owned(), part.to_owned()));
            Ok(subject.iter().map(|subject| json!({ "subject": subject, "associationType": part })).collect())
        }
        ("GET", ["subjects"]) => {
            request.page(store.names(request.parameter("subjectPrefix").unwrap_or(":*:"), deleted), page_limit)
        }
        ("GET", ["subjects", subject, "versions"]) => {
            request.page(store.list(subject, deleted)?.iter().map(|version| version.number).collect(), page_limit)
        }
        ("GET", ["subjects", subject, "versions", version]) => store.version(subject, version, deleted),
        ("POST", ["subjects", subject]) => store.lookup(subject, parse(body)?, deleted),
        ("POST", ["subjects", subject, "versions"]) => store.register(subject, parse(body)?),
        ("DELETE", ["subjects", subject]) => Ok(store.delete(subject, None, flag("permanent"))?.into()),
        ("DELETE", ["subjects", subject, "versions", version]) => {
            Ok(store.delete(subject, Some(version), flag("permanent"))?[0].into())
        }
        ("POST", ["compatibility", "subjects", subject, "versions", version @ ..]) => {
            let messages = match store.test(subject, version.first().copied(), parse(body)?) {
                Err(ApiError { code: 42201, message }) if flag("verbose") => vec![message],
                other => other?,
            };
            Ok(json!({ "is_compatible": messages.is_empty(), "messages": flag("verbose").then_some(messages) }))
        }
        ("GET", ["config", ..]) => store.settings.config(scope, inherits).ok_or_else(|| unset(40408)),
        ("PUT", ["config", ..]) => store.settings.configure(scope, parse(body)?),
        ("DELETE", ["config", ..]) => {
            let old = store.settings.config(scope, false).ok_or_else(|| unset(40401));
            store.settings.configs.remove(scope);
            old
        }
        ("GET", ["mode", ..]) => {
            Ok(json!({ "mode": store.settings.mode(scope, inherits).ok_or_else(|| unset(40409))? }))
        }
        ("PUT", ["mode", ..]) => {
            let request: Value = parse(body)?;
            store.set_mode(scope, request["mode"].as_str().unwrap_or_default(), flag("force")).map(|()| request)
        }
        ("DELETE", ["mode", _]) => {
            Ok(json!({ "mode": store.settings.modes.remove(scope).ok_or_else(|| unset(40401))? }))
        }
        _ => Err(no_route()),
    }
}

/// Karapace reports a mode, and cannot change it. It does not page, and has no settings for a subject that
/// it does not know.
pub(super) fn route_as_karapace(store: &mut Store, mut request: Request<'_>) -> Result<Value> {
    request.parameters.retain(|(name, _)| matches!(name.as_str(), "deleted" | "permanent" | "defaultToGlobal"));
    let segments: Vec<&str> = request.segments.iter().map(AsRef::as_ref).collect();
    match (request.method, &segments[..]) {
        ("GET", ["mode", subject]) => store.list(subject, true).map(|_| json!({ "mode": "READWRITE" })),
        ("PUT" | "DELETE", ["mode", ..]) => Err(ApiError::new(405, "Method Not Allowed")),
        ("GET", ["config", subject]) if store.list(subject, true).is_err() => Err(ApiError::new(40401, "No subject")),
        (_, ["associations", ..] | ["schemas", "guids", ..]) => Err(no_route()),
        _ => route(store, &request),
    }
}

fn no_route() -> ApiError {
    ApiError::new(404, "HTTP 404 Not Found")
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::new(if body.is_empty() { 422 } else { 400 }, error.to_string()))
}
