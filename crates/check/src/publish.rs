//! The new schemas in the form in which they are registered: each shared type has its own subject, and the schemas
//! that use it refer to that subject.

use std::collections::{HashMap, HashSet};

use reschema_files::tree::{FileSchema, Origin};
use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Kind, Type, TypeId};
use reschema_wire::internal::split_context;
use reschema_wire::{Reference, SchemaText};

use crate::check::Compared;
use crate::error::Error;
use crate::rules::{AMBIGUOUS_TYPE, SUBJECT_CLASH};

/// The schema to register under a subject. Each of its references names version 1 of another publication.
pub struct Publication {
    pub subject: String,
    pub text: SchemaText,
}

impl Compared<'_> {
    /// One publication for each subject. A schema that the transforms have changed has its types inlined.
    pub fn publications(&self) -> Result<Vec<Publication>, Error> {
        let candidates = &self.candidates;
        let is_doubtful = |rule| rule == AMBIGUOUS_TYPE.name || rule == SUBJECT_CLASH.name;
        if let Some(notice) = candidates.notices.iter().find(|notice| is_doubtful(notice.rule)) {
            return Err(Error::Unpublishable(notice.message.clone()));
        }
        let readable = candidates.all.iter().filter_map(|candidate| {
            let source = &candidates.schemas[candidate.source];
            let schema = candidate.schema.as_ref().ok()?;
            Some((candidate, source, schema, source.parsed.as_ref().is_ok_and(|original| original == schema)))
        });
        let mut subjects = HashMap::new();
        for (candidate, source, _, is_original) in readable.clone() {
            if is_original
                && !self.check.inlines
                && let Some(origin) = source.origin()
            {
                subjects.entry(origin).or_insert(candidate.subject.as_str());
            }
        }
        let mut published = HashMap::new();
        let mut publications = Vec::new();
        for (candidate, source, schema, is_original) in readable {
            let subject = candidate.subject.clone();
            if !split_context(&subject).0.is_empty() {
                let why = format!(
                    "the subject {subject} names a context; end the registry's URL with /contexts/NAME instead"
                );
                return Err(Error::Unpublishable(why));
            }
            match published.insert(subject.clone(), schema) {
                Some(other) if other == schema => continue,
                Some(_) => {
                    let why =
                        format!("the transforms give two different schemas the subject {subject}; push one at a time");
                    return Err(Error::Unpublishable(why));
                }
                None => {}
            }
            let text =
                if is_original { referring(source, schema, &subjects) } else { SchemaText::new(schema.to_string()) };
            publications.push(Publication { subject, text });
        }
        Ok(publications)
    }
}

/// The schema's text, with references in place of the types that have `subjects`.
///
/// References cannot form a cycle, so a type that leads back to the schema is inlined. For the same reason a type may
/// already be inlined in an earlier reference, and then needs no reference of its own.
fn referring(source: &FileSchema, schema: &Schema, subjects: &HashMap<Origin, &str>) -> SchemaText {
    let graph = schema.graph();
    let root = source.origin().map(|_| TypeId(0));
    let mut referred = Vec::<(TypeId, HashSet<TypeId>)>::new();
    let mut references = Vec::new();
    visit(graph, &graph.root, |id| {
        let Some(subject) = subjects.get(&source.origins[id.0]) else { return true };
        let reached = reach(graph, id);
        if root.is_some_and(|root| reached.contains(&root)) {
            return true;
        }
        if !referred.iter().any(|(earlier, theirs)| theirs.contains(&id) && reached.contains(earlier)) {
            references.push(Reference { name: graph[id].name.to_string(), subject: (*subject).to_owned(), version: 1 });
            referred.push((id, reached));
        }
        false
    });
    let provided = referred.iter().flat_map(|(_, reached)| reached).map(|id| &graph[*id].name);
    let mut text = SchemaText::new(graph.print_referring_to(provided.collect()));
    text.references = references;
    text
}

/// The type itself, and every named type inside it.
fn reach(graph: &Graph, id: TypeId) -> HashSet<TypeId> {
    visit(graph, &Kind::Named(id).into(), |_| true)
}

/// Visits each named type once, in the order of the text, and looks inside it if `enter` says so. Returns them all.
fn visit(graph: &Graph, start: &Type, mut enter: impl FnMut(TypeId) -> bool) -> HashSet<TypeId> {
    let mut seen = HashSet::new();
    let mut pending = vec![start];
    while let Some(ty) = pending.pop() {
        pending.extend(ty.children().iter().rev());
        if let Kind::Named(id) = ty.kind
            && seen.insert(id)
            && enter(id)
        {
            pending.extend(graph.fields(id).iter().rev().map(|field| &field.ty));
        }
    }
    seen
}
