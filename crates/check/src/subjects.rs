//! Which subject a schema of a file belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use java_properties::{LineContent, PropertiesIter};
use reschema_files::paths::subject_name;
use reschema_files::tree::{FileSchema, Role, Tree};
use reschema_files::{Revision, text_file};
use reschema_schema_model::limits::Limits;
use reschema_transform::internal::{closest, split_list};

use crate::error::Error;
use crate::report::Notice;
use crate::rules::UNUSED_SUBJECT;

/// How many warnings get a "Did you mean" hint. Each hint is costly, as it is compared with every name.
const MAX_HINTS: usize = 20;

/// How schemas get their subjects. By default each subject is named after its file.
#[derive(Default)]
pub struct Subjects {
    /// The subject of a single file's main schema, or the only subject to audit.
    pub single: Option<String>,
    pub map: Option<SubjectMap>,
    /// Names the subjects of the schemas that the map lacks. Without a map the default is [`Strategy::FileName`].
    pub strategy: Option<Strategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    FileName,
    RecordName,
}

/// A properties file that lists the subjects of each full name.
pub struct SubjectMap {
    file: PathBuf,
    entries: BTreeMap<String, MappedName>,
}

struct MappedName {
    line: usize,
    subjects: Vec<String>,
}

/// Why a schema has its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// `--subject` or `--subjects` says so.
    Given,
    FileName,
    RecordName,
    /// Nothing gives it a subject. It goes by its full name, which is where a shared type is registered.
    Unassigned,
}

impl SubjectMap {
    pub fn read(file: &Path, limits: &Limits) -> Result<Self, Error> {
        Self::parse(file, &text_file::read(file, limits)?)
    }

    /// The map as its file was in `revision`. `None` if the file did not exist then, or was not a valid map.
    pub(crate) fn in_revision(&self, revision: &Revision, limits: &Limits) -> Result<Option<Self>, Error> {
        let text = revision.read(&self.file, limits)?.and_then(|bytes| text_file::decode(&bytes, limits).ok());
        Ok(text.and_then(|text| Self::parse(&self.file, &text).ok()))
    }

    pub(crate) fn subjects_of(&self, tree: &Tree, schema: &FileSchema) -> &[String] {
        self.entries.get(&key(tree, schema)).map_or(&[], |entry| &entry.subjects)
    }

    fn parse(file: &Path, text: &str) -> Result<Self, Error> {
        let error = |line, why: String| Error::SubjectsFile { file: file.to_owned(), line, why };
        let mut entries = BTreeMap::<String, MappedName>::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line =
                line.map_err(|why| error(why.line_number().unwrap_or(1), format!("not a properties file: {why}")))?;
            let LineContent::KVPair(name, list) = line.content() else { continue };
            let subjects = split_list(list);
            // Properties have no quotes, and no comments at the end of a line.
            let is_misspelled = |subject: &String| subject.starts_with(['"', '\'']) || subject.contains(" #");
            if subjects.is_empty() || subjects.iter().any(is_misspelled) {
                let why = format!("write {name}=SUBJECT, with commas between several, and without quotes or a comment");
                return Err(error(line.line_number(), why));
            }
            let entry =
                entries.entry(name.clone()).or_insert(MappedName { line: line.line_number(), subjects: Vec::new() });
            for subject in subjects {
                if !entry.subjects.contains(&subject) {
                    entry.subjects.push(subject);
                }
            }
        }
        Ok(Self { file: file.to_owned(), entries })
    }
}

impl Subjects {
    /// Whether a file stands for its subject, whatever type it holds.
    pub(crate) fn follow_files(&self) -> bool {
        self.map.is_none() && self.strategy != Some(Strategy::RecordName)
    }

    /// Keeps the schemas that count. If subjects are named after files, an `.avsc` file with a union is one schema.
    /// If they are named after types, a union that only defines types is a list of schemas, and not a schema itself.
    pub(crate) fn select(&self, tree: &Tree, mut schemas: Vec<FileSchema>) -> Vec<FileSchema> {
        if self.follow_files() {
            schemas.retain(|schema| schema.role != Role::Branch);
        } else if self.strategy != Some(Strategy::FileName) {
            let mut defined = HashMap::<_, usize>::new();
            for branch in schemas.iter().filter(|schema| schema.role == Role::Branch) {
                *defined.entry(branch.file).or_default() += 1;
            }
            let is_list = |schema: &FileSchema| {
                let branches = schema.parsed.as_ref().map(|parsed| parsed.graph().root.branches().len());
                schema.role == Role::Main && branches.is_ok_and(|branches| Some(&branches) == defined.get(&schema.file))
            };
            schemas.retain(|schema| !is_list(schema) || !self.mapped(tree, schema).is_empty());
        }
        schemas
    }

    /// The schema's subjects, of which there is at least one, and why it has them.
    pub(crate) fn of(&self, tree: &Tree, schema: &FileSchema) -> (Vec<String>, Basis) {
        let is_main = schema.role == Role::Main;
        if let mapped @ [_, ..] = self.mapped(tree, schema) {
            return (mapped.to_vec(), Basis::Given);
        }
        let strategy = self.strategy.or(self.map.is_none().then_some(Strategy::FileName));
        match (strategy, &schema.name) {
            (Some(Strategy::RecordName), Some(name)) => (vec![name.to_string()], Basis::RecordName),
            (Some(_), _) if is_main => (vec![subject_name(tree.path(schema.file))], Basis::FileName),
            _ => (vec![key(tree, schema)], Basis::Unassigned),
        }
    }

    /// Warns of each name in the map that no file declares, as a misspelled name would leave its subject unchecked.
    pub(crate) fn unused(&self, tree: &Tree, schemas: &[FileSchema]) -> Vec<Notice> {
        let Some(SubjectMap { file, entries }) = &self.map else { return Vec::new() };
        let keys: BTreeSet<_> = schemas.iter().map(|schema| key(tree, schema)).collect();
        let unmapped = || keys.iter().filter(|key| !entries.contains_key(*key)).map(String::as_str);
        let mut notices = Vec::new();
        for (name, MappedName { line, subjects }) in entries.iter().filter(|(name, _)| !keys.contains(*name)) {
            let near = if notices.len() < MAX_HINTS { closest(name, unmapped()) } else { None };
            let hint = near.map_or("Correct or remove the line".to_owned(), |near| format!("Did you mean `{near}`?"));
            let message = format!(
                "no file declares `{name}`, so nothing is checked or registered under {}. {hint}",
                subjects.join(", ")
            );
            notices.push(Notice::about(UNUSED_SUBJECT, &subjects[0], message).at(file, *line));
        }
        notices
    }

    fn mapped(&self, tree: &Tree, schema: &FileSchema) -> &[String] {
        self.map.as_ref().map_or(&[], |map| map.subjects_of(tree, schema))
    }
}

/// The schema's key in the map: its full name or, if it has none, as a union does not, the name of its file.
fn key(tree: &Tree, schema: &FileSchema) -> String {
    schema.name.as_ref().map_or_else(|| subject_name(tree.path(schema.file)), ToString::to_string)
}
