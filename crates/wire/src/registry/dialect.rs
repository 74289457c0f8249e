//! Detects which kind of registry answers. All kinds share an API, but they treat writes differently, often silently.
//! They are told apart by how they answer a request for the mode of a subject that does not exist.

use reqwest::Method;
use serde_json::Value;

use super::{Registry, RegistryError, Result};
use crate::lock::lock;

/// A subject that is assumed not to exist. It is used in queries, and never written to.
pub(super) const NO_SUCH_SUBJECT: &str = "reschema-no-such-subject";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    /// Confluent's, and Redpanda's: a subject has a mode of its own or inherits one, even before it exists.
    Confluent,
    /// Apicurio 3 stores any mode, and enforces none.
    Apicurio3,
    /// Apicurio 2 has no modes, and every deletion is permanent. Setting the level NONE removes a subject's own level.
    Apicurio2,
    /// Karapace reports a mode, and cannot change it.
    Karapace,
    /// Some other registry without modes.
    Other,
}

impl Dialect {
    /// Whether a subject can be put in IMPORT mode, and then takes a posted id.
    pub fn can_import(self) -> bool {
        self == Self::Confluent
    }

    /// Whether a version can be deleted and still be read. Apicurio 3 returns nothing of a subject whose versions are
    /// all deleted.
    pub fn can_soft_delete(self, leaves_live_version: bool) -> bool {
        match self {
            Self::Confluent | Self::Karapace => true,
            Self::Apicurio3 => leaves_live_version,
            Self::Apicurio2 | Self::Other => false,
        }
    }
}

impl Registry {
    /// Whether two schemas with the same text count as different if they refer to different versions. In Apicurio 2
    /// they do not.
    #[doc(hidden)]
    pub fn tells_references_apart(&self) -> Result<bool> {
        Ok(self.dialect()? != Dialect::Apicurio2)
    }

    /// The kind of this registry. Only the first call asks the server, and it writes nothing.
    pub(crate) fn dialect(&self) -> Result<Dialect> {
        // The lock is held during the call, so that many threads make only one.
        let mut known = lock(&self.dialect);
        if let Some(known) = *known {
            return Ok(known);
        }
        let ask = |inherited: bool| {
            let path = format!("/mode/{}?defaultToGlobal={inherited}", self.segment(NO_SUCH_SUBJECT));
            self.call::<Value>(Method::GET, &path, None)
        };
        let dialect = match ask(false) {
            Ok(_) => Dialect::Apicurio3,
            // With 403 the route is there, although these credentials may not read it.
            Err(RegistryError::Refused { code: 40409, .. } | RegistryError::Refused { status: 403, .. }) => {
                Dialect::Confluent
            }
            Err(RegistryError::Refused { code: 40401, .. }) => match super::found(ask(true))? {
                Some(_) => Dialect::Confluent,
                None => Dialect::Karapace,
            },
            Err(RegistryError::Refused { status: 404, code: 0, .. }) => Dialect::Apicurio2,
            Err(RegistryError::Refused { status: 404 | 405 | 501, .. }) => Dialect::Other,
            Err(error) => return Err(error),
        };
        Ok(*known.insert(dialect))
    }
}
