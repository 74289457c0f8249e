//! The histories that files and git revisions hold.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use reschema_files::paths::{absolute, subject_name};
use reschema_files::schema_files::has_several_types;
use reschema_files::tree::Role;

use super::generation::Generation;
use super::matching::{Anchor, Matcher, Matches};
use super::{GIT, History};
use crate::candidates::Candidates;
use crate::check::Check;
use crate::compare::EarlierVersion;
use crate::error::Error;
use crate::report::{Notice, ReportedViolation};
use crate::rules::SUBJECT_GONE;
use crate::subjects::Basis;

impl Check<'_> {
    /// One history for each candidate, and a warning for each subject that only the last generation has.
    pub(crate) fn stored_histories(
        &self,
        generations: &[String],
        new: &Candidates,
    ) -> Result<(Vec<History>, Vec<Notice>), Error> {
        let matcher = Matcher::new(new);
        let mut histories: Vec<_> = new.all.iter().map(|_| History::default()).collect();
        let mut gone = Vec::new();
        let single_files = self.read_old_files(new)?;
        for generation in generations {
            let path = Path::new(generation);
            let read;
            let (old, anchor) = match (generation.strip_prefix(GIT), single_files.get(&absolute(path))) {
                (Some(revision), _) => {
                    read = self.read_revision(revision)?;
                    (&read, Anchor::Path)
                }
                (None, Some(file)) => (file, Anchor::Ending),
                (None, None) => {
                    read = self.read_old_folder(path)?;
                    (&read, if self.is_one_folder() { Anchor::Relative } else { Anchor::Ending })
                }
            };
            let is_single_file = anchor == Anchor::Ending && !path.is_dir();
            let files = match (&old.files[..], &new.files[..]) {
                // One file against one file needs no names.
                ([(_, old)], [(_, new)]) if is_single_file => HashMap::from([(*old, *new)]),
                _ => matcher.match_files(old, anchor),
            };
            let matches = matcher.match_schemas(old, files, self.subjects.follow_files());
            let earlier = earlier_versions(new, old, &matcher, &matches);
            if is_single_file && earlier.is_empty() && matches.files.is_empty() && !old.schemas.is_empty() {
                return Err(Error::UnmatchedBaseline(path.to_owned()));
            }
            for (candidate, index) in &earlier {
                let (history, schema) = (&mut histories[*candidate], &old.schemas[*index]);
                let label = old.labels[&schema.file].clone();
                match &schema.parsed {
                    Ok(schema) => history.versions.push(EarlierVersion { label, schema: schema.clone() }),
                    Err(error) => history.unreadable.push(ReportedViolation::unreadable(&label, error)),
                }
            }
            // That a few files lack the other schemas of an old folder says nothing.
            let is_whole = anchor != Anchor::Ending || !is_single_file && self.new.iter().all(|path| path.is_dir());
            let is_whole = is_whole || is_single_file && new.files.len() == 1 && has_several_types(path);
            gone = if is_whole { self.gone(new, old, &matches, &earlier) } else { Vec::new() };
        }
        Ok((histories, gone))
    }

    fn gone(&self, new: &Candidates, old: &Generation, matches: &Matches, earlier: &[(usize, usize)]) -> Vec<Notice> {
        let listed: HashSet<_> = old.files.iter().map(|(_, id)| id).collect();
        let compared: HashSet<_> = earlier.iter().map(|(_, index)| *index).collect();
        let unreadable = new.schemas.iter().filter(|schema| schema.name.is_none() && schema.parsed.is_err());
        let unreadable: HashSet<_> = unreadable.map(|schema| schema.file).collect();
        let mut notices = Vec::new();
        for (index, schema) in old.schemas.iter().enumerate() {
            let may_be_there = matches.files.get(&schema.file).is_some_and(|file| unreadable.contains(file));
            if matches.is_taken(index) || compared.contains(&index) || may_be_there || !listed.contains(&schema.file) {
                continue;
            }
            let (subjects, basis) = self.subjects.of(&old.tree, schema);
            // A part of another type is compared with that type.
            if schema.role == Role::Inner && basis == Basis::Unassigned {
                continue;
            }
            for subject in subjects {
                let message = format!(
                    "{subject} is gone: {} had its schema, and no new file has one of that path or full name. Records \
                     that were written with it may still exist. If that is meant, waive `{} {subject} .`",
                    old.labels[&schema.file], SUBJECT_GONE.name
                );
                notices.push(Notice::about(SUBJECT_GONE, &subject, message));
            }
        }
        notices
    }
}

/// The index of each candidate that the generation has a schema for, with the index of that schema.
fn earlier_versions(
    new: &Candidates,
    old: &Generation,
    matcher: &Matcher<'_>,
    matches: &Matches,
) -> Vec<(usize, usize)> {
    let mut old_of_new = matches.old_of_new.clone();
    let mut by_file_name = HashMap::<_, Vec<_>>::new();
    for (index, schema) in old.schemas.iter().enumerate().filter(|(_, schema)| schema.role == Role::Main) {
        by_file_name.entry(subject_name(old.tree.path(schema.file))).or_default().push(index);
        // A file that could not be read may have had any of the types that it has now.
        if let (None, Err(_), Some(file)) = (&schema.name, &schema.parsed, matches.files.get(&schema.file)) {
            for source in matcher.in_file(*file) {
                old_of_new.entry(*source).or_insert(index);
            }
        }
    }
    let mut earlier = Vec::new();
    for (index, candidate) in new.all.iter().enumerate() {
        // A file that is named after the subject comes first, as after a chain or with `--subject`.
        let named = match by_file_name.get(&candidate.subject).map(Vec::as_slice) {
            Some([only]) if candidate.subject != subject_name(&candidate.file) => Some(only),
            _ => None,
        };
        earlier.extend(named.or(old_of_new.get(&candidate.source)).map(|old| (index, *old)));
    }
    earlier
}
