//! From schema files and a baseline to each subject's findings.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_files::schema_files::{self, References, SchemaFile, subject_name};
use reschema_files::{ChainError, FileChain};
use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Level, Schema};
use reschema_transform::{Chain, Finding, Part};
use reschema_wire::{Registry, RewriterOptions};

use crate::baseline::{self, Baseline, History, HistoryQuery};
use crate::compare::{self, EarlierVersion, Violation};
use crate::error::Error;
use crate::report::{LevelSource, Notice, Report, ReportedViolation, Severity, Status, SubjectReport};
use crate::rules::CHAIN_FAILS;
use crate::waivers::Waivers;

/// What to check, and against what.
pub struct Check<'a> {
    /// Schema files, or folders of them. Without any, the histories in the baseline's registry are audited.
    pub new: &'a [PathBuf],
    pub baseline: Baseline,
    /// Files or folders with types that the schemas refer to.
    pub references: &'a [PathBuf],
    /// The subject of a single file, or the one to audit.
    pub subject: Option<&'a str>,
    /// Takes the place of the registry's compatibility level.
    pub level: Option<Level>,
    /// Whether to say what readers get, beside what the registry accepts.
    pub checks_readers: bool,
    pub waivers: Waivers,
    /// Is applied to each new schema first.
    pub chain: &'a Chain,
    /// Names the subject that a rewritten schema is registered under.
    pub naming: &'a RewriterOptions,
    pub limits: &'a Limits,
}

/// A new schema, after the chain.
struct Candidate {
    file: PathBuf,
    subject: String,
    schema: Result<Schema, Vec<ReportedViolation>>,
}

impl Check<'_> {
    pub fn run(&self) -> Result<Report, Error> {
        let mut subjects = match &self.baseline {
            _ if !self.new.is_empty() => self.check_files()?,
            Baseline::Registry(registry) => self.audit(registry)?,
            Baseline::Stored(_) => return Err(Error::NoNewSchemas),
        };
        let mut notices = self.waivers.apply(&mut subjects);
        if subjects.iter().all(|subject| subject.status == Status::New) {
            let message = "nothing was compared, as no earlier version was found. \
                           A file is named <subject>.avsc, unless --subject names it";
            notices.push(Notice { rule: "nothing-compared", file: None, message: message.to_owned() });
        }
        Ok(Report { subjects, notices, checks_readers: self.checks_readers })
    }

    fn check_files(&self) -> Result<Vec<SubjectReport>, Error> {
        let mut files = Vec::new();
        for path in self.new {
            files.extend(schema_files::expand(path)?);
        }
        if files.is_empty() {
            return Err(Error::EmptyFolder);
        }
        if files.len() > 1 && self.subject.is_some() {
            return Err(Error::SubjectOfSeveralFiles);
        }
        let references = References::read(self.references, self.limits)?;
        let schemas = self.read_new(&files, references.clone())?;
        let mut candidates = Vec::new();
        for (file, schema) in files.into_iter().zip(schemas) {
            candidates.push(self.candidate(file, schema)?);
        }
        let queries: Vec<_> = candidates
            .iter()
            .map(|candidate| HistoryQuery { file: &candidate.file, subject: &candidate.subject })
            .collect();
        let histories = self.baseline.histories(&queries, &references)?;
        let pairs = candidates.into_iter().zip(histories);
        Ok(pairs.map(|(candidate, history)| self.check_candidate(candidate, history)).collect())
    }

    /// Types that no file defines are looked for in the registry.
    fn read_new(&self, files: &[PathBuf], mut references: References) -> Result<Vec<SchemaFile>, Error> {
        let registry = match &self.baseline {
            Baseline::Registry(registry) => registry,
            Baseline::Stored(generations) => {
                let old_files: Vec<_> = generations.iter().map(PathBuf::from).collect();
                return Ok(references.read_files(files, &old_files)?);
            }
        };
        let mut sought = HashSet::new();
        loop {
            let schemas = references.read_files(files, &[])?;
            // For each missing type, the subjects that use it.
            let mut users = BTreeMap::<_, Vec<_>>::new();
            for (file, schema) in files.iter().zip(&schemas) {
                if let Err(error) = &schema.parsed
                    && let Some(name) = &error.undefined
                    && !sought.contains(name)
                {
                    users.entry(name.clone()).or_default().push(self.subject_of(file));
                }
            }
            if users.is_empty() {
                return Ok(schemas);
            }
            for (name, users) in users {
                if let Some(schema) = baseline::find_definition(registry, &name, &users)? {
                    references.add_types(&schema, |defined| *defined == name);
                }
                sought.insert(name);
            }
        }
    }

    fn subject_of(&self, file: &Path) -> String {
        self.subject.map_or_else(|| subject_name(file), str::to_owned)
    }

    fn candidate(&self, file: PathBuf, SchemaFile { label, parsed }: SchemaFile) -> Result<Candidate, Error> {
        let subject = self.subject_of(&file);
        let schema = match parsed {
            Ok(schema) => schema,
            Err(error) => {
                return Ok(Candidate { file, subject, schema: Err(vec![baseline::unreadable(&label, &error)]) });
            }
        };
        match self.rewrite(&subject, &schema) {
            Ok((target_subject, schema)) => {
                let subject = if self.subject.is_some() { subject } else { target_subject };
                Ok(Candidate { file, subject, schema: Ok(schema) })
            }
            Err(ChainError::Schema(findings)) => {
                let errors = findings.iter().filter(|finding| finding.is_error());
                let violations =
                    errors.map(|error| Violation::new(CHAIN_FAILS, error.message(), &error.remedy_in_one_line()));
                Ok(Candidate { file, subject, schema: Err(located(violations, &label)) })
            }
            Err(ChainError::Config(error)) => Err(error.into()),
        }
    }

    /// The subject that `run` would register a version of `subject` under, and the schema.
    fn rewrite(&self, subject: &str, schema: &Schema) -> Result<(String, Schema), ChainError> {
        let topic_and_part = self.naming.place_of(subject);
        let (mut topic, part) = topic_and_part.clone().unwrap_or((subject.to_owned(), Part::Value));
        let mut schema = schema.clone();
        if !self.chain.is_empty() {
            let outcome = FileChain::new(self.chain, &topic, part)?.rewrite_schema(&schema)?.outcome;
            let Some((outcome, rewritten)) =
                outcome.as_ref().and_then(|outcome| Some((outcome, outcome.schema(part)?)))
            else {
                let message = format!("no {part} of topic {topic} passes the chain");
                return Err(ChainError::Schema(vec![Finding::error("all-dropped", message, "leave the file out")]));
            };
            topic = outcome.topic().to_owned();
            schema = rewritten.clone();
        }
        if topic_and_part.is_some()
            && let Ok(target_topic) = self.naming.target_of(&topic)
            && let Some(target_subject) = self.naming.strategies[part].subject(&target_topic, part, &schema)
        {
            return Ok((target_subject, schema));
        }
        Ok((subject.to_owned(), schema))
    }

    fn check_candidate(&self, Candidate { file, subject, schema }: Candidate, history: History) -> SubjectReport {
        let (level, level_source) = self.level_of(&history);
        let History { versions, unreadable: mut findings, .. } = history;
        let status = match schema {
            Ok(schema) => {
                let registered = versions.iter().rposition(|version| version.schema == schema);
                // A registry takes a version that it has without looking at it again.
                let (status, violations) = match registered {
                    Some(index) if index + 1 == versions.len() => (Status::Unchanged, Vec::new()),
                    Some(_) => (Status::Changed, self.compare(&schema, &versions, Level::None)),
                    None => {
                        let mut violations = self.compare(&schema, &versions, level);
                        violations.extend(compare::flaws(&schema));
                        let is_new = versions.is_empty() && findings.is_empty();
                        (if is_new { Status::New } else { Status::Changed }, violations)
                    }
                };
                findings.extend(located(violations, &file.display().to_string()));
                findings.sort_by_key(|finding| (finding.severity() == Severity::Warning, finding.violation.line));
                status
            }
            Err(reasons) => {
                findings.extend(reasons);
                Status::Unreadable
            }
        };
        SubjectReport { subject, file: Some(file), level, level_source, status, levels_met: Vec::new(), findings }
    }

    fn audit(&self, registry: &Registry) -> Result<Vec<SubjectReport>, Error> {
        let subjects = match self.subject {
            Some(subject) => vec![subject.to_owned()],
            None => all_subjects(registry)?,
        };
        let histories = baseline::registered(registry, &subjects.iter().map(String::as_str).collect::<Vec<_>>())?;
        let mut reports = Vec::new();
        for (subject, history) in subjects.into_iter().zip(histories) {
            if history.is_not_avro {
                tracing::info!("{subject} is not Avro, and is passed over");
                continue;
            }
            let (level, level_source) = self.level_of(&history);
            let History { versions, unreadable: mut findings, .. } = history;
            let status = if versions.is_empty() && findings.is_empty() { Status::New } else { Status::Audited };
            for (index, EarlierVersion { label, schema }) in versions.iter().enumerate() {
                findings.extend(located(self.compare(schema, &versions[..index], level), label));
            }
            let levels_met = compare::levels_met(&versions);
            reports.push(SubjectReport { subject, file: None, level, level_source, status, levels_met, findings });
        }
        Ok(reports)
    }

    fn compare(&self, new: &Schema, history: &[EarlierVersion], level: Level) -> Vec<Violation> {
        if self.checks_readers {
            compare::violations(new, history, level)
        } else {
            compare::refusals(new, history, level)
        }
    }

    fn level_of(&self, history: &History) -> (Level, LevelSource) {
        match self.level {
            Some(level) => (level, LevelSource::Flag),
            None => history.level.unwrap_or((Level::Backward, LevelSource::Default)),
        }
    }
}

fn all_subjects(registry: &Registry) -> Result<Vec<String>, Error> {
    let listed = registry.list_subjects(false)?;
    if let Some(finding) = listed.cut_warning() {
        tracing::warn!("{finding}");
    }
    let others = listed.elsewhere.len();
    if others > 0 {
        let noun = if others == 1 { "subject" } else { "subjects" };
        tracing::warn!(
            "the audit leaves out {others} {noun} in other contexts; end the URL with /contexts/NAME for those"
        );
    }
    Ok(listed.own)
}

fn located(violations: impl IntoIterator<Item = Violation>, location: &str) -> Vec<ReportedViolation> {
    violations.into_iter().map(|violation| ReportedViolation::new(violation, location)).collect()
}
