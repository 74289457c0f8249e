//! Keeps the target registry up to date with the source. This is the only code that writes to a registry on a job's
//! behalf.
//!
//! A *survey* reads the source subjects and rewrites each version. The results are *assessed* against the target, which
//! gives a plan for each target subject, and only then registered. A version is *live* if it is not soft-deleted. A
//! *break* is a version that is incompatible with those before it under the subject's compatibility level.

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
pub use self::scope::SubjectVersion;
pub use self::target::Action;
