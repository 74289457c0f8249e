//! Findings that a team has decided to accept: `RULE SUBJECT PATH` on each line.

use std::path::{Path, PathBuf};

use reschema_files::text_file;
use reschema_schema_model::limits::Limits;
use reschema_transform::internal::closest;

use crate::error::{Error, WaiverError};
use crate::report::{Notice, SubjectReport};
use crate::rules::{self, Rule};

/// The waivers of one file. The default waives nothing.
#[derive(Default)]
pub struct Waivers {
    file: PathBuf,
    waivers: Vec<Waiver>,
}

struct Waiver {
    line: usize,
    rule: &'static Rule,
    subject: String,
    path: String,
}

impl Waivers {
    pub fn read(file: &Path, limits: &Limits) -> Result<Self, Error> {
        let mut waivers = Vec::new();
        for (line, text) in (1..).zip(text_file::read(file, limits)?.lines()) {
            let waiver =
                Waiver::parse(line, text).map_err(|source| Error::Waiver { file: file.to_owned(), line, source })?;
            waivers.extend(waiver);
        }
        Ok(Self { file: file.to_owned(), waivers })
    }

    /// Marks what is waived, and reports the waivers that match nothing.
    pub(crate) fn apply(&self, subjects: &mut [SubjectReport], notices: &mut [Notice]) -> Vec<Notice> {
        let mut unused = Vec::new();
        for Waiver { line, rule, subject, path } in &self.waivers {
            let mut is_used = false;
            let reports = subjects.iter_mut().filter(|report| matches(subject, &report.subject));
            for finding in reports.flat_map(|report| &mut report.findings) {
                if finding.violation.rule == *rule && matches(path, &finding.violation.path) {
                    finding.is_waived = true;
                    is_used = true;
                }
            }
            for notice in notices.iter_mut().filter(|notice| notice.rule == rule.name && matches(path, "")) {
                if notice.subject.as_ref().is_some_and(|about| matches(subject, about)) {
                    notice.is_waived = true;
                    is_used = true;
                }
            }
            if !is_used {
                let message =
                    format!("the waiver `{} {subject} {path}` matches nothing; correct or remove it", rule.name);
                unused.push(Notice::new("unused-waiver", message).at(&self.file, *line));
            }
        }
        unused
    }
}

impl Waiver {
    /// `None` for a line that is blank or a comment.
    fn parse(line: usize, text: &str) -> Result<Option<Self>, WaiverError> {
        let words: Vec<_> = text.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        if words.is_empty() {
            return Ok(None);
        }
        let [name, subject, path] = words[..] else { return Err(WaiverError::Syntax) };
        let Some(rule) = rules::ALL.iter().find(|rule| rule.name == name) else {
            let closest = closest(name, rules::ALL.iter().map(|rule| rule.name));
            return Err(WaiverError::UnknownRule { rule: name.to_owned(), closest });
        };
        Ok(Some(Self { line, rule, subject: subject.to_owned(), path: path.to_owned() }))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern == "*" || pattern == text || pattern == "." && text.is_empty()
}
