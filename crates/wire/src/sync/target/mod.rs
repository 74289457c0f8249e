//! One subject of the target registry: whether it will take a run of images, and giving them to it.

mod assess;
mod compare;
mod compatibility;
mod import;
mod obstacles;
mod references;
mod settings;
mod write;

use std::collections::HashSet;
use std::sync::OnceLock;

use reschema_transform::Finding;

pub use self::settings::Settings;
pub(crate) use self::write::Writer;
use crate::frame::Ids;
use crate::registry::Config;
use crate::sync::catalog::Catalog;
use crate::sync::image::{Image, Purpose};
use crate::sync::naming::Catalogs;
use crate::{Problem, RegistryError, RewriterOptions, Version};

impl Ids {
    fn of(version: &Version) -> Self {
        Self { id: version.id, guid: version.guid }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Registered(Ids),
    New,
    /// New, and soft-deleted as soon as it is registered.
    Retired,
    /// The same schema as the image at this index.
    Repeat(usize),
    /// Deleted in the source, and left out until a record needs it.
    Skipped,
    Refused,
}

impl Standing {
    pub(crate) fn is_written(self) -> bool {
        matches!(self, Self::New | Self::Retired)
    }
}

/// An image, and what is to be done with it.
#[derive(Clone, Debug)]
pub struct Step {
    pub image: Image,
    pub standing: Standing,
    /// Whether the subject's level may be lifted for it, if the registry finds it incompatible.
    may_break: bool,
    /// Whether that has been foreseen, and reported.
    is_known_break: bool,
    /// Whether it returns to the schema of an earlier version, and must still become a version of its own.
    is_rollback: bool,
    /// The version number that it is imported under.
    number: i32,
}

impl Step {
    fn new(image: Image, standing: Standing) -> Self {
        Self { image, standing, may_break: false, is_known_break: false, is_rollback: false, number: 0 }
    }
}

#[derive(Debug)]
pub struct SubjectPlan {
    pub subject: String,
    pub settings: Settings,
    pub steps: Vec<Step>,
    pub problems: Vec<Problem>,
    /// The ids of the versions that are live already.
    live_ids: HashSet<i32>,
}

impl SubjectPlan {
    pub(crate) fn has_writes(&self) -> bool {
        self.steps.iter().any(|step| step.standing.is_written())
    }

    /// Reports a finding about a step. An error keeps its image from being written.
    fn report(&mut self, step: &mut Step, finding: Finding) {
        if !finding.is_error() {
            self.problems.push(step.image.problem(finding));
        } else if step.image.is_dispensable() {
            self.problems.push(step.image.left_out(finding.message()));
            step.standing = Standing::Skipped;
        } else {
            self.problems.push(step.image.problem(finding));
            step.standing = Standing::Refused;
        }
    }

    /// Warns of versions that were copied while they were live, and have been deleted in the source since.
    fn note_undeleted_versions(&mut self) {
        let id_of = |step: &Step| if let Standing::Registered(ids) = step.standing { Some(ids.id) } else { None };
        let wanted: HashSet<_> = self.steps.iter().filter(|step| !step.image.is_deleted).filter_map(id_of).collect();
        for step in
            self.steps.iter().filter(|step| step.image.is_deleted && step.image.purpose != Purpose::TombstoneKeys)
        {
            if id_of(step).is_some_and(|id| self.live_ids.contains(&id) && !wanted.contains(&id)) {
                let message = format!("it is deleted in the source, and live in {}", self.subject);
                let remedy = "soft-delete it in the target too, if that registry can; reschema deletes only what it has just added";
                self.problems.push(step.image.problem(Finding::warning("deleted-version-live", message, remedy)));
            }
        }
    }
}

/// An image that has been written and read back.
pub(crate) struct Written {
    pub ids: Ids,
    /// How what the registry stored differs from it.
    pub findings: Vec<Finding>,
}

/// A failure to register: the registry's refusal, or its absence.
pub(crate) enum Failure {
    Refused(Finding),
    Registry(RegistryError),
}

impl From<RegistryError> for Failure {
    fn from(error: RegistryError) -> Self {
        if !error.is_verdict() {
            return Self::Registry(error);
        }
        let remedy = "remove the cause that the registry names, or write under another subject with --to";
        Self::Refused(Finding::error("registry-refused", error.to_string(), remedy))
    }
}

/// Both registries, for the span of one survey.
pub(crate) struct Target<'a> {
    source: &'a Catalog,
    target: &'a Catalog,
    options: &'a RewriterOptions,
    source_defaults: OnceLock<Result<Option<Config>, RegistryError>>,
    target_defaults: OnceLock<Result<Option<Config>, RegistryError>>,
}

impl<'a> Target<'a> {
    pub fn new(Catalogs { source, target, options }: &'a Catalogs) -> Self {
        Self { source, target, options, source_defaults: OnceLock::new(), target_defaults: OnceLock::new() }
    }

    /// What is to be done so that `subject` holds these images. Writes nothing.
    pub fn plan(&self, subject: &str, images: Vec<Image>) -> Result<SubjectPlan, RegistryError> {
        if self.options.preserves_ids { self.assess_import(subject, images) } else { self.assess(subject, images) }
    }

    pub(crate) fn is_one_registry(&self) -> bool {
        self.source.registry.is_same(&self.target.registry)
    }
}
