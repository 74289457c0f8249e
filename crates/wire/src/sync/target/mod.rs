//! Checks whether a subject of the target registry will accept a sequence of schemas, and registers them.

mod assess;
mod compare;
mod compatibility;
mod import;
mod obstacles;
mod post;
mod references;
mod settings;
mod write;

use std::collections::HashSet;
use std::sync::OnceLock;

use reschema_transform::Finding;

pub(crate) use self::settings::SubjectSettings;
pub(crate) use self::write::VersionWriter;
use crate::frame::Ids;
use crate::registry::Config;
use crate::sync::catalog::Catalog;
use crate::sync::naming::Catalogs;
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::sync::scope::ScopedProblem;
use crate::{RegistryError, RewriterOptions, Version};

impl Ids {
    fn of(version: &Version) -> Self {
        Self { id: version.id, guid: version.guid }
    }
}

/// What is done about one schema in the target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// The subject has it already.
    Exists(Ids),
    /// It becomes a new version.
    Register,
    /// It is soft-deleted as soon as it is registered.
    RegisterDeleted,
    /// It is the same schema as the one at this index of its subject's plan.
    Repeat(usize),
    /// It is deleted in the source, and is left out until a record needs it.
    Skip,
    /// The target would not accept it.
    Refuse,
}

impl Action {
    /// Whether the action writes to the target.
    pub fn is_written(self) -> bool {
        matches!(self, Self::Register | Self::RegisterDeleted)
    }
}

/// A schema, and what is to be done with it.
#[derive(Clone, Debug)]
pub(crate) struct PlannedVersion {
    pub rewritten: RewrittenSchema,
    pub action: Action,
    /// Whether the subject may be set to the level NONE for this version, if the registry finds it incompatible.
    may_break: bool,
    /// Whether the plan has foreseen that incompatibility, and reported it.
    is_known_break: bool,
    /// Whether it rolls back to the schema of an earlier version, and must still become a version of its own.
    is_rollback: bool,
    /// The version number that it is imported under.
    number: i32,
}

impl PlannedVersion {
    fn new(rewritten: RewrittenSchema, action: Action) -> Self {
        Self { rewritten, action, may_break: false, is_known_break: false, is_rollback: false, number: 0 }
    }
}

#[derive(Debug)]
pub(crate) struct SubjectPlan {
    pub subject: String,
    pub settings: SubjectSettings,
    pub versions: Vec<PlannedVersion>,
    pub problems: Vec<ScopedProblem>,
    /// The ids of the versions that are live already.
    live_ids: HashSet<i32>,
}

impl SubjectPlan {
    pub fn has_writes(&self) -> bool {
        self.versions.iter().any(|planned| planned.action.is_written())
    }

    /// Reports a finding about a version. An error keeps its schema from being written.
    fn report(&mut self, planned: &mut PlannedVersion, finding: Finding) {
        if !finding.is_error() {
            self.problems.push(planned.rewritten.problem(finding));
        } else if planned.rewritten.is_optional() {
            self.problems.push(planned.rewritten.left_out(finding.message()));
            planned.action = Action::Skip;
        } else {
            self.problems.push(planned.rewritten.problem(finding));
            planned.action = Action::Refuse;
        }
    }

    fn report_all(&mut self, planned: &mut PlannedVersion, findings: Vec<Finding>) {
        for finding in findings {
            self.report(planned, finding);
        }
    }

    /// Warns of versions that were copied while they were live, and have been deleted in the source since.
    fn note_undeleted_versions(&mut self) {
        let id_of =
            |planned: &PlannedVersion| if let Action::Exists(ids) = planned.action { Some(ids.id) } else { None };
        let wanted: HashSet<_> =
            self.versions.iter().filter(|planned| !planned.rewritten.is_deleted).filter_map(id_of).collect();
        for planned in self
            .versions
            .iter()
            .filter(|planned| planned.rewritten.is_deleted && planned.rewritten.purpose != Purpose::TombstoneKeys)
        {
            if id_of(planned).is_some_and(|id| self.live_ids.contains(&id) && !wanted.contains(&id)) {
                let message = format!("this version is deleted in the source, but still live in {}", self.subject);
                let remedy = "soft-delete the version in the target too, if that registry can; reschema deletes only \
                              versions that it has just added";
                self.problems.push(planned.rewritten.problem(Finding::warning(
                    "deleted-version-live",
                    message,
                    remedy,
                )));
            }
        }
    }
}

/// A schema that has been written and read back.
pub(crate) struct WrittenVersion {
    pub ids: Ids,
    /// How the schema that the registry stored differs from the one that was sent.
    pub findings: Vec<Finding>,
}

/// A failure to register: the registry has rejected the schema, or the call has failed for another reason.
pub(crate) enum WriteError {
    Refused(Finding),
    Registry(RegistryError),
}

impl From<RegistryError> for WriteError {
    fn from(error: RegistryError) -> Self {
        if !error.is_rejection() {
            return Self::Registry(error);
        }
        let remedy = "remove the cause that the registry names, or write under another subject with --to";
        Self::Refused(Finding::error("registry-refused", error.to_string(), remedy))
    }
}

/// The target registry, for the duration of one survey. It also holds the source, to read settings and references from.
pub(crate) struct TargetRegistry<'a> {
    source: &'a Catalog,
    catalog: &'a Catalog,
    options: &'a RewriterOptions,
    source_defaults: OnceLock<Result<Option<Config>, RegistryError>>,
    target_defaults: OnceLock<Result<Option<Config>, RegistryError>>,
}

impl<'a> TargetRegistry<'a> {
    pub fn new(Catalogs { source, target, options, .. }: &'a Catalogs) -> Self {
        Self { source, catalog: target, options, source_defaults: OnceLock::new(), target_defaults: OnceLock::new() }
    }

    /// What is to be done so that `subject` holds these schemas. Writes nothing.
    pub fn plan(&self, subject: &str, schemas: Vec<RewrittenSchema>) -> Result<SubjectPlan, RegistryError> {
        if self.options.preserves_ids { self.assess_import(subject, schemas) } else { self.assess(subject, schemas) }
    }

    pub(crate) fn is_one_registry(&self) -> bool {
        self.source.registry.is_same(&self.catalog.registry)
    }
}
