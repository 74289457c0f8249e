//! The calls that only copying a history needs: importing, soft-deleting, and testing a schema before it is written.

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::dialect::NO_SUCH_SUBJECT;
use super::{Registry, Result, SchemaText, found};

#[derive(Deserialize)]
struct CompatibilityReply {
    is_compatible: bool,
    messages: Option<Vec<String>>,
}

impl Registry {
    /// Registers a schema under a given id and version number. Some registries ignore both, so the result must be read
    /// back.
    pub(crate) fn import(&self, subject: &str, schema: &SchemaText, id: i32, number: i32) -> Result<i32> {
        let mut body = schema.body();
        body["id"] = id.into();
        body["version"] = number.into();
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

    /// Why the registry would reject the schema under any subject, if it says so. Only Confluent's can be asked this.
    pub(crate) fn objection_to_schema(&self, schema: &SchemaText) -> Result<Option<String>> {
        self.objection(&format!("{}/versions", self.segment(NO_SUCH_SUBJECT)), schema)
    }

    fn objection(&self, path: &str, schema: &SchemaText) -> Result<Option<String>> {
        let path = format!("/compatibility/subjects/{path}?verbose=true");
        match self.call::<CompatibilityReply>(Method::POST, &path, Some(&schema.body())) {
            Ok(CompatibilityReply { is_compatible: false, messages }) => {
                let first = messages.into_iter().flatten().next();
                Ok(Some(
                    first.map_or("the registry gives no reason".to_owned(), |message| {
                        message.chars().take(300).collect()
                    }),
                ))
            }
            Err(error) if !error.is_rejection() => Err(error),
            _ => Ok(None),
        }
    }
}
