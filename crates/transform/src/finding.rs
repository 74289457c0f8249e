//! A problem with a schema or a job, and what to do about it.

use std::fmt;

use reschema_schema_model::{Flaw, FlawKind};

use crate::Part;

/// An error or a warning, with a stable code and a remedy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    code: &'static str,
    is_error: bool,
    part: Option<Part>,
    message: String,
    remedy: String,
    lines: Box<[String]>,
}

/// The errors that code tells apart, where the others are only reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    /// The job would write to a topic or a subject that it reads.
    Loop,
    /// A step cannot work on a key or value of this format.
    WrongFormat,
    /// The schema that a `Conform` step was given cannot be had, or does not fit the step's options.
    UnusableSchema,
}

impl FindingKind {
    fn code(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::WrongFormat => "wrong-format",
            Self::UnusableSchema => "unusable-schema",
        }
    }
}

impl Finding {
    #[doc(hidden)]
    pub fn error(code: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { code, is_error: true, part: None, message: message.into(), remedy: remedy.into(), lines: Box::default() }
    }

    #[doc(hidden)]
    pub fn warning(code: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { is_error: false, ..Self::error(code, message, remedy) }
    }

    #[doc(hidden)]
    pub fn of_kind(kind: FindingKind, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::error(kind.code(), message, remedy)
    }

    #[doc(hidden)]
    pub fn is(&self, kind: FindingKind) -> bool {
        self.code == kind.code()
    }

    /// A name for the kind of problem, such as `flat-name-collision`.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// Whether it stops the work.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The input whose schema it is about, if it is about one.
    pub fn part(&self) -> Option<Part> {
        self.part
    }

    /// What is wrong, and where in the schema.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    /// Lines of configuration that would carry out the remedy, if it has any.
    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// The remedy followed by its lines, for a report or a log that has just one line for it.
    pub fn remedy_in_one_line(&self) -> String {
        if self.lines.is_empty() { self.remedy.clone() } else { format!("{}: {}", self.remedy, self.lines.join("; ")) }
    }

    pub(crate) fn with_lines(self, lines: Vec<String>) -> Self {
        Self { lines: lines.into(), ..self }
    }

    pub(crate) fn with_detail(self, detail: &str) -> Self {
        Self { message: format!("{}: {detail}", self.message), ..self }
    }

    pub(crate) fn about(self, part: Part) -> Self {
        Self { part: Some(part), ..self }
    }

    /// A flaw in the output for `part`. A schema that is only copied may keep any flaw.
    pub(crate) fn from_flaw(flaw: &Flaw, part: Part, changed: bool) -> Self {
        let add = |alias: &str, transform: &str| {
            format!("add `{alias}` to `transforms`, with transforms.{alias}.type={transform}{}", part.suffix())
        };
        let (code, remedy) = match flaw.kind() {
            FlawKind::IllegalName => ("illegal-name", add("sanitize", "SanitizeNames")),
            FlawKind::NonAsciiName => ("non-ascii-name", add("sanitize", "SanitizeNames")),
            FlawKind::InvalidDefault => ("invalid-default", add("repair", "RepairSchema")),
            FlawKind::InvalidDecimal => ("invalid-decimal", add("repair", "RepairSchema")),
            FlawKind::UnportableReference => {
                ("unportable-reference", format!("give the type a namespace: {}", add("rename", "RenameTypes")))
            }
            FlawKind::ConflictingDefinitions => (
                "conflicting-definitions",
                "a record that is still used further down cannot change its fields, and two types cannot share a name; \
                 name the field in each place where its record is used, keep such topics out of the step with a \
                 predicate, or choose another name"
                    .to_owned(),
            ),
            _ => ("malformed-schema", "correct the schema where it is produced".to_owned()),
        };
        Self { is_error: changed && flaw.is_fatal(), ..Self::error(code, flaw.to_string(), remedy) }
    }

    pub(crate) fn join(findings: &[Self]) -> String {
        findings.iter().map(Self::to_string).collect::<Vec<_>>().join("\n")
    }
}

/// The remedy's lines come below it, ready to paste. With `{:#}`, all is in one line.
impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} [{}]. Remedy: ", self.message, self.code)?;
        if out.alternate() {
            return out.write_str(&self.remedy_in_one_line());
        }
        out.write_str(&self.remedy)?;
        self.lines.iter().try_for_each(|line| write!(out, "\n  {line}"))
    }
}
