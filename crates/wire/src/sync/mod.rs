//! Keeps the target registry in step with the source. This is the only code that writes to a registry.

mod catalog;
mod copied_ids;
mod given;
mod history_checks;
mod naming;
mod parser;
mod registrar;
mod rewritten;
mod scope;
mod survey;
mod target;
mod warnings;

pub use self::catalog::{Catalog, HistoryEntry};
pub use self::copied_ids::MAX_UNKNOWN_IDS;
pub(crate) use self::given::TopicChain;
pub use self::naming::{fixed_subject, is_record_name};
pub use self::registrar::{
    Access, MigratedVersion, Registrar, Registries, SubjectProblem, SubjectSurvey, Survey, SurveyedVersion,
    TopicSurvey, not_copied, uncopied_settings,
};
pub use self::target::Action;
