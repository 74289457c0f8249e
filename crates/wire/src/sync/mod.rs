//! Keeps the target registry in step with the source. This is the only code that writes to a registry.

mod catalog;
mod copied_ids;
mod history_checks;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod image;
mod naming;
mod parser;
mod registrar;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod survey;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod target;
mod warnings;

pub use self::catalog::{Catalog, Entry, History};
pub use self::copied_ids::MAX_UNKNOWN_IDS;
pub use self::image::{Image, Purpose};
pub use self::naming::{fixed_subject, is_record_name};
pub use self::registrar::{Access, Assignment, Registrar, Registries, Survey};
pub use self::survey::TopicSurvey;
pub use self::target::{Settings, Standing, Step, SubjectPlan};
