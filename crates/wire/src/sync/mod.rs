//! Keeps the target registry in step with the source. This is the only code that writes to a registry.

mod catalog;
mod copied_ids;
mod history_checks;
mod naming;
mod parser;
mod registrar;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod rewritten;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod survey;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod target;
mod warnings;

pub use self::catalog::{Catalog, History, HistoryEntry};
pub use self::copied_ids::MAX_UNKNOWN_IDS;
pub use self::naming::{fixed_subject, is_record_name};
pub use self::registrar::{Access, Assignment, Registrar, Registries, Survey};
pub use self::rewritten::{Purpose, RewrittenSchema};
pub use self::survey::TopicSurvey;
pub use self::target::{Action, PlannedVersion, SubjectPlan, SubjectSettings};
