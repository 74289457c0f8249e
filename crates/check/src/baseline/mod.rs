//! Reads what `--against` names, and gives each candidate its history of earlier versions.

mod generation;
mod matching;
mod registered;
mod stored;

use std::collections::HashSet;
use std::path::PathBuf;

use reschema_schema_model::Level;
use reschema_wire::Registry;

pub(crate) use self::registered::{find_definition, registered};
use crate::compare::EarlierVersion;
use crate::error::Error;
use crate::report::{LevelSource, ReportedViolation};

const GIT: &str = "git:";

/// Where the earlier versions are.
pub enum Baseline {
    Registry(Registry),
    /// Earlier versions of the schemas, oldest first. Each is a file, a folder, or `git:` and a revision. The list is
    /// empty if the schemas are checked only against a topic's records.
    Stored(Vec<String>),
}

/// The earlier versions of one subject, oldest first, and the subject's settings in the registry.
#[derive(Default)]
pub(crate) struct History {
    pub versions: Vec<EarlierVersion>,
    /// The indexes of the versions whose metadata or rules differ from the latest version's. The registry would not
    /// treat a new schema as one of these, even if the text is the same.
    pub with_other_metadata: HashSet<usize>,
    /// The registry's level for the subject, and where that level is set.
    pub level: Option<(Level, LevelSource)>,
    pub reserved: ReservedFields,
    pub unreadable: Vec<ReportedViolation>,
    /// Whether the latest version is Protobuf or JSON Schema.
    pub is_not_avro: bool,
}

/// What `confluent:reserved` means for the next version. It is empty unless the registry validates fields.
#[derive(Default)]
pub(crate) struct ReservedFields {
    pub names: Vec<String>,
    /// The names that the latest version reserves, but that the subject's configuration would no longer reserve.
    pub freed: Vec<String>,
}

impl Baseline {
    /// The registry's URL, if that is what the values of `--against` name. The caller makes the client, as it knows
    /// the credentials.
    pub fn registry_url(against: &[String]) -> Result<Option<&str>, Error> {
        match against {
            [url] if url.contains("://") => Ok(Some(url)),
            _ if against.iter().any(|value| value.contains("://")) => Err(Error::RegistryAmongFiles),
            _ => Ok(None),
        }
    }

    /// The baseline's files and folders on the disk, without its git revisions.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let Self::Stored(generations) = self else { return Vec::new() };
        generations.iter().filter(|generation| !generation.starts_with(GIT)).map(PathBuf::from).collect()
    }
}
