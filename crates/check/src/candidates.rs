//! Turns the new files into *candidates*. A candidate is one schema under one of its subjects, after the job's
//! transforms.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_files::schema_files::SchemaFiles;
use reschema_files::storage::{SkipReason, SkippedPath, Storage};
use reschema_files::tree::{FileSchema, Role, Source, Tree, TreeFile};
use reschema_files::{ChainError, FileChain};
use reschema_schema_model::Schema;
use reschema_transform::{Finding, Part};
use reschema_wire::Registry;

use crate::baseline::{Baseline, find_definition};
use crate::check::Check;
use crate::compare::Violation;
use crate::error::Error;
use crate::report::{Notice, ReportedViolation, located};
use crate::rules::{AMBIGUOUS_TYPE, CHAIN_FAILS, NO_SUBJECT, SUBJECT_CLASH};
use crate::sharing::TypeUsage;
use crate::subjects::Basis;

/// The new side of a check.
pub(crate) struct Candidates {
    pub tree: Tree,
    pub files: Vec<TreeFile>,
    pub schemas: Vec<FileSchema>,
    pub all: Vec<Candidate>,
    pub passed_over: Vec<SkippedPath>,
    pub notices: Vec<Notice>,
}

pub(crate) struct Candidate {
    /// Its index in [`Candidates::schemas`].
    pub source: usize,
    pub file: PathBuf,
    pub line: u32,
    pub subject: String,
    pub basis: Basis,
    pub schema: Result<Schema, Vec<ReportedViolation>>,
}

impl Check<'_> {
    pub(crate) fn candidates(&self) -> Result<Candidates, Error> {
        let old_paths = self.baseline.paths();
        let listing = Storage::Disk.list(self.new, &old_paths)?;
        if listing.files.is_empty() {
            return Err(Error::EmptyFolder);
        }
        if listing.files.len() > 1 && self.subjects.single.is_some() {
            return Err(Error::SubjectOfSeveralFiles);
        }
        let paths: Vec<_> = listing.files.iter().map(|file| &*file.path).collect();
        let mut read = SchemaFiles::read(&paths, self.references, &old_paths, self.limits)?;
        if let Baseline::Registry(registry) = &self.baseline {
            self.add_registered_types(registry, &mut read)?;
        }
        let SchemaFiles { tree, ids, linked } = read;
        let guesses = linked.guesses.iter();
        let mut candidates = Candidates {
            files: TreeFile::list(ids.into_iter().map(Some), listing.files),
            schemas: self.subjects.select(&tree, linked.schemas),
            all: Vec::new(),
            passed_over: listing.passed_over,
            notices: guesses
                .map(|guess| Notice::about(AMBIGUOUS_TYPE, guess.name.as_str(), guess.to_string()))
                .collect(),
            tree,
        };
        if self.subjects.single.is_some() && candidates.schemas.iter().all(|schema| schema.role != Role::Main) {
            return Err(Error::NoMainSchema(self.new[0].clone()));
        }
        candidates.note_empty_files();
        // Single files are expected to lack most of the map's names, so only folders get this warning.
        if self.new.iter().all(|path| path.is_dir()) {
            candidates.notices.extend(self.subjects.unused(&candidates.tree, &candidates.schemas));
        }
        for source in 0..candidates.schemas.len() {
            self.add_candidates(&mut candidates, source)?;
        }
        if matches!(self.baseline, Baseline::Registry(_)) {
            self.keep_registered_subjects(&mut candidates)?;
        }
        candidates.note_clashes(matches!(self.baseline, Baseline::Registry(_)));
        Ok(candidates)
    }

    /// Types that no file defines are looked for in the registry.
    fn add_registered_types(&self, registry: &Registry, read: &mut SchemaFiles) -> Result<(), Error> {
        let mut sought = HashSet::new();
        loop {
            // For each missing type, the subjects that use it.
            let mut users = BTreeMap::<_, Vec<_>>::new();
            for schema in &read.linked.schemas {
                if let Some(name) = schema.missing_type().filter(|name| !sought.contains(*name)) {
                    users.entry(name.clone()).or_default().extend(self.subjects_of(&read.tree, schema, true).0);
                }
            }
            if users.is_empty() {
                return Ok(());
            }
            for (name, users) in users {
                if let Some(schema) = find_definition(registry, &name, &users)? {
                    read.tree.add_registered(&schema, &name);
                }
                sought.insert(name);
            }
            read.linked = read.tree.link(&read.ids);
        }
    }

    fn subjects_of(&self, tree: &Tree, schema: &FileSchema, is_given_file: bool) -> (Vec<String>, Basis) {
        match &self.subjects.single {
            Some(subject) if is_given_file && schema.role == Role::Main => (vec![subject.clone()], Basis::Given),
            _ => self.subjects.of(tree, schema),
        }
    }

    fn add_candidates(&self, candidates: &mut Candidates, source: usize) -> Result<(), Error> {
        let FileSchema { file: id, line, parsed, .. } = &candidates.schemas[source];
        let file = candidates.tree.path(*id);
        let location = file.display().to_string();
        let (subjects, basis) =
            self.subjects_of(&candidates.tree, &candidates.schemas[source], *id == candidates.files[0].id);
        for mut subject in subjects {
            let schema = match parsed.as_ref().map(|schema| self.rewrite(&subject, basis, schema)) {
                Err(error) => Err(vec![ReportedViolation::unreadable(&location, error)]),
                Ok(Ok((target_subject, schema))) => {
                    subject = target_subject;
                    Ok(schema)
                }
                Ok(Err(ChainError::Schema(findings))) => {
                    let errors = findings.iter().filter(|finding| finding.is_error());
                    let violations =
                        errors.map(|error| Violation::new(CHAIN_FAILS, error.message(), &error.remedy_in_one_line()));
                    Err(located(violations, &location))
                }
                Ok(Err(ChainError::Config(error))) => return Err(error.into()),
            };
            candidates.all.push(Candidate { source, file: file.to_owned(), line: *line, subject, basis, schema });
        }
        Ok(())
    }

    /// Applies the transforms to a version of `subject`. Returns the subject and the schema that `run` would register.
    fn rewrite(&self, subject: &str, basis: Basis, schema: &Schema) -> Result<(String, Schema), ChainError> {
        if basis == Basis::Unassigned {
            return Ok((subject.to_owned(), schema.clone()));
        }
        let topic_and_part = self.naming.place_of(subject);
        let (mut topic, part) = topic_and_part.clone().unwrap_or((subject.to_owned(), Part::Value));
        let mut schema = schema.clone();
        if !self.chain.is_empty() {
            let outcome = FileChain::new(self.chain, &topic, part)?.rewrite_schema(&schema)?.outcome;
            let Some((outcome, rewritten)) =
                outcome.as_ref().and_then(|outcome| Some((outcome, outcome.schema(part)?)))
            else {
                let message = format!(
                    "there is no schema to check, as the transforms drop every record or produce no Avro {part}. They \
                     saw the topic name `{topic}`, which comes from the subject {subject}"
                );
                let remedy = "leave the file out of the check, or give it its topic's subject with --subjects";
                return Err(ChainError::Schema(vec![Finding::error("all-dropped", message, remedy)]));
            };
            topic = outcome.topic().to_owned();
            schema = rewritten.clone();
        }
        let by_topic = || self.naming.strategies[part].subject(&self.naming.target_of(&topic).ok()?, part, &schema);
        let target_subject = match basis {
            Basis::RecordName => schema.name().map(ToString::to_string),
            Basis::FileName if topic_and_part.is_some() => by_topic(),
            _ => None,
        };
        Ok((target_subject.unwrap_or(subject.to_owned()), schema))
    }

    /// Drops the candidates that a registry would not hold. A type without a subject is registered only if it is
    /// shared. A type that no schema uses is never checked at all, so it gets a warning.
    fn keep_registered_subjects(&self, candidates: &mut Candidates) -> Result<(), Error> {
        let assigned = candidates.all.iter().filter(|candidate| candidate.basis != Basis::Unassigned);
        let assigned: Vec<_> = assigned.map(|candidate| candidate.source).collect();
        let usage = TypeUsage::of(assigned.iter().map(|source| &candidates.schemas[*source]));
        let is_whole = assigned.iter().all(|source| candidates.schemas[*source].parsed.is_ok());
        let Candidates { all, schemas, notices, .. } = candidates;
        let unassigned = |candidate: &Candidate| candidate.basis == Basis::Unassigned && candidate.schema.is_ok();
        let usage_of_all =
            TypeUsage::of(all.iter().filter(|other| unassigned(other)).map(|other| &schemas[other.source]));
        all.retain(|candidate @ Candidate { source, file, line, subject, .. }| {
            let origin = schemas[*source].origin();
            let is_used = origin.is_some_and(|origin| usage.is_used(origin) || usage_of_all.is_used(origin));
            if unassigned(candidate) && !is_used && is_whole {
                let message = format!(
                    "`{subject}` has no subject and no schema uses it, so it is left out. Give it a subject with \
                     --subjects, or pass --subject-strategy record-name"
                );
                notices.push(Notice::about(NO_SUBJECT, subject, message).at(file, *line as usize));
            }
            !unassigned(candidate) || !self.inlines && origin.is_some_and(|origin| usage.is_shared(origin))
        });
        if self.includes_referred_types && !self.inlines {
            self.add_referred_types(candidates, &usage)?;
        }
        Ok(())
    }

    /// Adds the shared types of files that were not given, such as those of `--ref`.
    fn add_referred_types(&self, candidates: &mut Candidates, usage: &TypeUsage) -> Result<(), Error> {
        let Candidates { tree, files, schemas, .. } = &*candidates;
        let mut others: BTreeSet<_> =
            schemas.iter().flat_map(|schema| &schema.origins).map(|origin| origin.file).collect();
        for given in files {
            others.remove(&given.id);
        }
        others.retain(|file| tree.source(*file) == Source::Disk);
        for schema in self.subjects.select(tree, tree.link(&Vec::from_iter(others)).schemas) {
            if schema.origin().is_some_and(|origin| usage.is_shared(origin)) {
                candidates.schemas.push(schema);
                self.add_candidates(candidates, candidates.schemas.len() - 1)?;
            }
        }
        Ok(())
    }
}

impl Candidates {
    /// Where several files have the same name, prefixes each one's subject with its folder.
    pub fn tell_namesakes_apart(&mut self, is_one_folder: bool) {
        let mut counts = HashMap::<_, usize>::new();
        for file in &self.files {
            *counts.entry(file.path.file_stem()).or_default() += 1;
        }
        let listed: HashMap<_, _> = self.files.iter().map(|file| (file.id, file)).collect();
        for candidate in self.all.iter_mut().filter(|candidate| candidate.basis == Basis::FileName) {
            let TreeFile { path, relative, .. } = listed[&self.schemas[candidate.source].file];
            if counts[&path.file_stem()] > 1 {
                let folder = if is_one_folder { relative } else { path }.parent().unwrap_or(Path::new(""));
                candidate.subject = folder.join(&candidate.subject).display().to_string();
            }
        }
    }

    fn note_empty_files(&mut self) {
        let with_schemas: HashSet<_> = self.schemas.iter().map(|schema| schema.file).collect();
        for file in self.files.iter().filter(|file| !with_schemas.contains(&file.id)) {
            self.passed_over.push(SkippedPath { path: file.path.clone(), reason: SkipReason::NoTypes });
        }
    }

    /// Warns where different schemas have the same subject. Transforms may merge topics on purpose, which is no clash.
    /// Without a registry, a subject that the user has not chosen is only a label, and cannot clash either.
    fn note_clashes(&mut self, is_for_registry: bool) {
        let mut owners = HashMap::new();
        for candidate @ Candidate { subject, file, line, basis, .. } in &self.all {
            if !is_for_registry && matches!(basis, Basis::FileName | Basis::Unassigned) {
                continue;
            }
            let first = *owners.entry(subject).or_insert(candidate);
            let is_merged = *basis == Basis::FileName && first.file.file_stem() != file.file_stem();
            if let (Ok(ours), Ok(theirs)) = (&candidate.schema, &first.schema)
                && ours != theirs
                && !is_merged
            {
                let message = format!(
                    "another schema, in {}, has the subject {subject} too. Give each its own subject with --subjects",
                    first.file.display()
                );
                self.notices.push(Notice::about(SUBJECT_CLASH, subject, message).at(file, *line as usize));
            }
        }
    }
}
