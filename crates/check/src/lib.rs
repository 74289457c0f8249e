//! Two verdicts on new schemas: whether a registry will accept them, and whether readers will get the values that
//! were written.
//!
//! A [`Check`] reads a tree of schema files, gives each schema its [`Subjects`], applies a job's transforms, and
//! compares each schema with its earlier versions in a [`Baseline`]: other files, a git revision or a registry. The
//! result is a [`Report`].
//! [`violations`] is the comparison alone, which does no I/O.

mod baseline;
mod candidates;
mod check;
mod compare;
mod error;
mod publish;
mod report;
pub mod rules;
mod sharing;
mod subjects;
mod topic;
mod verdict;
mod waivers;

pub use baseline::Baseline;
pub use check::{Check, Compared, NOTHING_COMPARED};
pub use compare::{EarlierVersion, Example, Violation, violations};
pub use error::{Error, WaiverError};
pub use publish::Publication;
pub use report::{FileCounts, LevelSource, Notice, Report, ReportedViolation, Severity, Status, SubjectReport, Totals};
pub use subjects::{Strategy, SubjectMap, Subjects};
pub use topic::{KeyOrValue, RecordCounts, TopicRecord, TopicReport, TopicScan, WriterReport};
pub use waivers::Waivers;
