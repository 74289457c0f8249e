//! Two verdicts on new schemas: whether a registry will accept them, and whether readers will get the values that
//! were written.
//!
//! A [`Check`] reads schema files, applies a chain to them, and compares each with its earlier versions in a
//! [`Baseline`]: other files, a git revision or a registry. The result is a [`Report`]. [`violations`] is the
//! comparison alone, which does no I/O.

mod baseline;
mod check;
mod compare;
mod error;
mod git;
mod report;
pub mod rules;
mod waivers;

pub use baseline::Baseline;
pub use check::Check;
pub use compare::{EarlierVersion, Example, Violation, violations};
pub use error::{Error, WaiverError};
pub use report::{LevelSource, Notice, Report, ReportedViolation, Severity, Status, SubjectReport, Totals};
pub use waivers::Waivers;
