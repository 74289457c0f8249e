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

/// The errors that callers react to. All other findings are only reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    /// The job would write to a topic or a subject that it reads.
    Loop,
    /// A transform cannot work on a key or value of this format.
    WrongFormat,
    /// The schema that a `Conform` transform names cannot be loaded, or does not fit the transform's options.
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

    /// Whether it concerns the schema of the input's key or of its value; `None` if it concerns neither.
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

    /// Reports a flaw in the output schema of `part`. It is only a warning unless the transforms have `changed` the
    /// schema, as a schema that is only copied may keep any flaw.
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
                "two different types cannot share a name, so a record that is also used elsewhere in the schema \
                 cannot change its fields in just one place; name the field in each place where its record is used, \
                 choose another name, or use a predicate to skip the transform for such topics"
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

/// The remedy for a key or value that is read as plain bytes, where something must look inside it.
pub(crate) fn set_format_remedy(part: Part) -> String {
    format!("set {part}.format to the format of the {part}s, such as avro or json")
}

/// Prints the remedy's lines below the message, ready to paste. With `{:#}`, everything is on one line.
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
