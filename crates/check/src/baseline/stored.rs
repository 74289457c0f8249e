//! The histories that files and git revisions hold.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use reschema_files::paths::{absolute, subject_name};
use reschema_files::schema_files::has_several_types;
use reschema_files::tree::{FileId, Role};

use super::generation::Generation;
use super::matching::{Anchor, BaselineMatcher, Matches};
use super::{GIT, History};
use crate::candidates::Candidates;
use crate::check::Check;
use crate::compare::EarlierVersion;
use crate::error::Error;
use crate::report::{Notice, ReportedViolation};
use crate::rules::SUBJECT_GONE;
use crate::subjects::Basis;

/// The indexes of a candidate, and of its earlier version among a generation's schemas.
struct Succession {
    candidate: usize,
    old: usize,
}

/// One generation, with its files and schemas matched to the new ones.
struct Pairing<'a> {
    check: &'a Check<'a>,
    new: &'a Candidates,
    old: &'a Generation,
    anchor: Anchor,
    /// The new file of each old one.
    files: HashMap<FileId, FileId>,
    schemas: Matches,
}

impl Check<'_> {
    /// One history for each candidate. It adds a warning for each subject that only the last generation has.
    pub(crate) fn stored_histories(&self, generations: &[String], new: &mut Candidates) -> Result<Vec<History>, Error> {
        let matcher = BaselineMatcher::new(new);
        let mut histories: Vec<_> = new.all.iter().map(|_| History::default()).collect();
        let mut gone = Vec::new();
        let single_files = self.read_old_files(new)?;
        for generation in generations {
            let path = Path::new(generation);
            let single_file = single_files.get(&absolute(path));
            let read;
            let (old, anchor) = if let Some(revision) = generation.strip_prefix(GIT) {
                read = self.read_revision(revision)?;
                (&read, Anchor::Path)
            } else if let Some(file) = single_file {
                (file, Anchor::Ending)
            } else {
                read = self.read_old_folder(path, new)?;
                (&read, if self.is_one_folder() { Anchor::Relative } else { Anchor::Ending })
            };
            // A single old file is the earlier version of a single new file, whatever their names are.
            let is_pair = single_file.is_some() && new.files.len() == 1;
            let files = if is_pair {
                HashMap::from([(old.files[0].id, new.files[0].id)])
            } else {
                matcher.match_files(old, anchor)
            };
            let schemas = matcher.match_schemas(old, &files, self.subjects.follow_files());
            let pairing = Pairing { check: self, new, old, anchor, files, schemas };

            let successions = pairing.successions();
            if single_file.is_some() && successions.is_empty() && pairing.files.is_empty() {
                return Err(Error::UnmatchedBaseline(path.to_owned()));
            }
            for succession in &successions {
                histories[succession.candidate].add(&new.all[succession.candidate].subject, old, succession.old);
            }
            // A schema counts as gone only if the new side is complete, which a few single files are not.
            let is_complete = match single_file {
                Some(_) => is_pair && has_several_types(path),
                None => anchor == Anchor::Path || self.new.iter().all(|path| path.is_dir()),
            };
            gone = if is_complete { pairing.gone(&successions) } else { Vec::new() };
        }
        new.notices.extend(gone);
        Ok(histories)
    }
}

impl History {
    fn add(&mut self, subject: &str, generation: &Generation, index: usize) {
        let old = &generation.schemas[index];
        let label = generation.labels[&old.file].clone();
        match &old.parsed {
            Ok(schema) => self.versions.push(EarlierVersion { label, schema: schema.clone() }),
            Err(error) => self.unreadable.push(ReportedViolation::unreadable_version(subject, &label, error)),
        }
    }
}

impl Pairing<'_> {
    /// Finds each candidate's earlier version. A subject may hold another type now, so a match by subject wins over a
    /// match by the type's name.
    fn successions(&self) -> Vec<Succession> {
        let Self { check, new, old, .. } = self;
        let mut by_subject = HashMap::new();
        let mut by_file_name = HashMap::new();
        let mut mains = HashMap::new();
        for (index, schema) in old.schemas.iter().enumerate() {
            for subject in self.mapped_subjects(index) {
                by_subject.entry(subject).or_insert_with(Vec::new).push(index);
            }
            if schema.role == Role::Main {
                mains.extend(self.files.get(&schema.file).map(|file| (*file, index)));
                by_file_name.entry(subject_name(old.tree.path(schema.file))).or_insert_with(Vec::new).push(index);
            }
        }
        let only =
            |indexes: Option<&Vec<usize>>| indexes.filter(|indexes| indexes.len() == 1).map(|indexes| indexes[0]);
        let mut successions = Vec::new();
        for (index, candidate) in new.all.iter().enumerate() {
            let main = mains.get(&new.schemas[candidate.source].file).copied();
            // A file that could not be read may have had any of the types that it has now.
            let unreadable = main.filter(|main| old.schemas[*main].is_whole_file_unreadable());
            let same_type = self.schemas.old_of_new.get(&candidate.source).copied().or(unreadable);
            // An old file may be named after a subject that the new file gets only from a transform, a flag or the map.
            let has_other_name = self.anchor != Anchor::Path && candidate.subject != subject_name(&candidate.file);
            let named_after_subject = if has_other_name { only(by_file_name.get(&candidate.subject)) } else { None };
            let stands_for_file = candidate.basis == Basis::FileName
                || candidate.basis == Basis::Given && check.subjects.single.is_some();
            let earlier = if stands_for_file {
                named_after_subject.or(main).or(same_type)
            } else if candidate.basis == Basis::Unassigned {
                same_type
            } else {
                let is_free = |old: &usize| !self.schemas.taken.contains(old);
                only(by_subject.get(&candidate.subject)).or(same_type).or(named_after_subject.filter(is_free))
            };
            successions.extend(earlier.map(|old| Succession { candidate: index, old }));
        }
        successions
    }

    /// The subjects that the generation's own map gave an old schema.
    fn mapped_subjects(&self, index: usize) -> &[String] {
        self.old.map.as_ref().map_or(&[], |map| map.subjects_of(&self.old.tree, &self.old.schemas[index]))
    }

    /// A warning for each subject that this generation has, and that no new schema continues.
    fn gone(&self, successions: &[Succession]) -> Vec<Notice> {
        let Self { check, new, old, .. } = self;
        let listed: HashSet<_> = old.files.iter().map(|file| file.id).collect();
        let subjects: HashSet<_> = new.all.iter().map(|candidate| &candidate.subject).collect();
        let unreadable = new.schemas.iter().filter(|schema| schema.is_whole_file_unreadable());
        let unreadable: HashSet<_> = unreadable.map(|schema| schema.file).collect();
        // `kept` has the old schemas whose type still exists. `with_subject` has those that still have a subject.
        let mut kept = self.schemas.taken.clone();
        let mut with_subject = HashSet::new();
        for succession in successions {
            kept.insert(succession.old);
            if new.all[succession.candidate].basis != Basis::Unassigned {
                with_subject.insert(succession.old);
            }
        }
        for (source, old) in &self.schemas.old_of_new {
            if new.schemas[*source].role == Role::Main {
                with_subject.insert(*old);
            }
        }

        let mut notices = Vec::new();
        for (index, schema) in old.schemas.iter().enumerate() {
            let may_be_there = self.files.get(&schema.file).is_some_and(|file| unreadable.contains(file));
            if may_be_there || !listed.contains(&schema.file) {
                continue;
            }
            let mut gone = self.mapped_subjects(index).to_vec();
            if gone.is_empty() {
                let (own, basis) = check.subjects.of(&old.tree, schema);
                let is_there = match basis {
                    Basis::FileName if !schema.is_whole_file_unreadable() => with_subject.contains(&index),
                    // A type that is nested in another is compared as a part of that other type.
                    Basis::Unassigned if schema.role == Role::Inner => true,
                    _ => kept.contains(&index),
                };
                gone = if is_there { Vec::new() } else { own };
            } else {
                gone.retain(|subject| !subjects.contains(subject));
            }
            for subject in gone {
                let message = format!(
                    "{subject} is gone: {} had its schema, and no new schema replaces it. Records that were \
                     written with it may still exist. If the removal is intended, waive `{} {subject} .`",
                    old.labels[&schema.file], SUBJECT_GONE.name
                );
                notices.push(Notice::about(SUBJECT_GONE, &subject, message));
            }
        }
        notices
    }
}
