//! What `--against` names, as a history for each candidate.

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
    /// Each is one generation of the schemas, oldest first: a file, a folder, or `git:` and a revision. There is
    /// none if the schemas are only to read a topic.
    Stored(Vec<String>),
}

#[derive(Default)]
pub(crate) struct History {
    pub versions: Vec<EarlierVersion>,
    /// The indexes of the versions that no new schema is taken for, as their metadata or rules differ from the latest's.
    pub with_other_metadata: HashSet<usize>,
    /// The registry's level for the subject, and whose it is.
    pub level: Option<(Level, LevelSource)>,
    pub reserved: ReservedFields,
    pub unreadable: Vec<ReportedViolation>,
    /// Whether it is Protobuf or JSON Schema.
    pub is_not_avro: bool,
}

/// What `confluent:reserved` means for the next version. It is empty unless the registry validates fields.
#[derive(Default)]
pub(crate) struct ReservedFields {
    pub names: Vec<String>,
    /// Those that the latest version reserves, and that the subject's configuration would free.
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

    /// Its files and folders on the disk.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let Self::Stored(generations) = self else { return Vec::new() };
        generations.iter().filter(|generation| !generation.starts_with(GIT)).map(PathBuf::from).collect()
    }
}
