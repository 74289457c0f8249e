//! The calls that only a migration needs: import, soft deletion, and asking before a write.

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::dialect::NO_SUCH_SUBJECT;
use super::{Registry, Result, SchemaText, found};

#[derive(Deserialize)]
struct Verdict {
    is_compatible: bool,
    messages: Option<Vec<String>>,
}

impl Registry {
    /// Some registries ignore the id and the version, so the result must be read back.
    pub(crate) fn import(&self, subject: &str, schema: &SchemaText, id: i32, number: i32) -> Result<i32> {
        let mut body = schema.body();
        (body["id"], body["version"]) = (id.into(), number.into());
        self.post_version(subject, &body)
    }

    /// Makes the schema the subject's latest version, even if an earlier version has it.
    pub(crate) fn register_as_latest(&self, subject: &str, schema: &SchemaText) -> Result<i32> {
        let mut body = schema.body();
        body["version"] = (-1).into();
        self.post_version(subject, &body)
    }

    #[doc(hidden)]
    pub fn soft_delete(&self, subject: &str, number: i32) -> Result<()> {
        let path = format!("/subjects/{}/versions/{number}", self.segment(subject));
        found(self.call::<Value>(Method::DELETE, &path, None)).map(drop)
    }

    /// Why the schema cannot follow the subject's latest version, if the registry says that it cannot.
    pub(crate) fn objection_to_successor(&self, subject: &str, schema: &SchemaText) -> Result<Option<String>> {
        self.objection(&format!("{}/versions/latest", self.segment(subject)), schema)
    }

    /// Why no subject would take the schema, if the registry says so. Only Confluent's can be asked this.
    pub(crate) fn objection_to_schema(&self, schema: &SchemaText) -> Result<Option<String>> {
        self.objection(&format!("{}/versions", self.segment(NO_SUCH_SUBJECT)), schema)
    }

    fn objection(&self, path: &str, schema: &SchemaText) -> Result<Option<String>> {
        let path = format!("/compatibility/subjects/{path}?verbose=true");
        match self.call::<Verdict>(Method::POST, &path, Some(&schema.body())) {
            Ok(Verdict { is_compatible: false, messages }) => {
                let first = messages.into_iter().flatten().next();
                Ok(Some(first.map_or("it gives no reason".to_owned(), |message| message.chars().take(300).collect())))
            }
            Err(error) if !error.is_verdict() => Err(error),
            _ => Ok(None),
        }
    }
}
