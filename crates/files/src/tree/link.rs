//! Makes a whole schema of a type in one file, by copying in the definitions that it reaches in others.

use std::collections::{HashMap, HashSet};

use reschema_schema_model::graph::{Body, Field, Fragment, Graph, Kind, Type, TypeId};
use reschema_schema_model::{Name, Schema};

use super::find::DefinitionFinder;
use super::roles::{Role, TopLevelType, top_level_types};
use super::{FileId, FileSchema, Origin, ResolvedImport, Source, Tree};
use crate::SchemaError;

pub(super) fn schemas_of<'t>(tree: &'t Tree, file: FileId, finder: &mut DefinitionFinder<'t>) -> Vec<FileSchema> {
    let unreadable = |error: SchemaError| {
        vec![FileSchema { file, role: Role::Main, name: None, line: 1, parsed: Err(error), origins: Vec::new() }]
    };
    let fragment = match &tree.files[file.0].content {
        Ok(fragment) => fragment,
        Err(error) => return unreadable(error.clone()),
    };
    // A file that an old revision imports may never have been committed. That matters only if a type is missing.
    if tree.source(file) == Source::Disk
        && let Some(error) = broken_import(tree, file)
    {
        return unreadable(error);
    }
    let mut schemas = Vec::new();
    for TopLevelType { ty, role, line } in top_level_types(fragment) {
        let mut linker =
            Linker { tree, finder, home: file, ids: HashMap::new(), uses: Vec::new(), seen: HashSet::new() };
        let parsed = linker.schema(fragment, &ty);
        let origins = if parsed.is_ok() { linker.uses.iter().map(|used| used.origin).collect() } else { Vec::new() };
        let name = match &parsed {
            Ok(schema) => schema.name().cloned(),
            Err(_) => fragment.graph.definition(&ty).map(|definition| definition.name.clone()),
        };
        schemas.push(FileSchema { file, role, name, line, parsed, origins });
    }
    schemas
}

fn broken_import(tree: &Tree, file: FileId) -> Option<SchemaError> {
    tree.files[file.0].imports.iter().find_map(|ResolvedImport { import, file: found }| {
        let why = match found {
            Some(found) => format!("cannot be read: {}", tree.syntax_error(*found)?),
            None => {
                "was not found in this file's folder, in a folder above it, or in a folder given with --ref".to_owned()
            }
        };
        Some(SchemaError::at(import.line, &format!("the import \"{}\" {why}", import.path)))
    })
}

/// A definition that the schema needs.
#[derive(Clone, Copy)]
struct NeededDefinition<'t> {
    origin: Origin,
    fragment: &'t Fragment,
    /// The line of the schema's own file that leads to it.
    line: u32,
}

struct Linker<'t, 'f> {
    tree: &'t Tree,
    finder: &'f mut DefinitionFinder<'t>,
    /// The schema's own file.
    home: FileId,
    ids: HashMap<&'t Name, TypeId>,
    /// The definitions to copy, indexed by their ids in the new graph.
    uses: Vec<NeededDefinition<'t>>,
    /// Second definitions of a name that have already been compared with the first.
    seen: HashSet<Origin>,
}

/// The file that is being copied from.
#[derive(Clone, Copy)]
struct CopySource<'t> {
    file: FileId,
    fragment: &'t Fragment,
    line: u32,
}

impl<'t> Linker<'t, '_> {
    fn schema(&mut self, fragment: &'t Fragment, root: &Type) -> Result<Schema, SchemaError> {
        let root = self.copy(CopySource { file: self.home, fragment, line: 1 }, root)?;
        let mut graph = Graph { root, definitions: Vec::new() };
        while let Some(&NeededDefinition { origin, fragment, line }) = self.uses.get(graph.definitions.len()) {
            let mut definition = fragment.graph[origin.id].clone();
            if let Body::Record { fields, .. } = &mut definition.body {
                let mut copied = Vec::with_capacity(fields.len());
                for field in fields.iter() {
                    let own_line = if origin.file == self.home { field.line } else { None };
                    let from = CopySource { file: origin.file, fragment, line: own_line.unwrap_or(line) };
                    copied.push(Field { ty: self.copy(from, &field.ty)?, line: own_line, ..field.clone() });
                }
                *fields = copied.into();
            }
            graph.definitions.push(definition);
        }
        Ok(Schema::from_linked(graph, &self.tree.limits)?)
    }

    fn copy(&mut self, from: CopySource<'t>, ty: &Type) -> Result<Type, SchemaError> {
        let kind = match &ty.kind {
            Kind::Primitive(_) => ty.kind.clone(),
            Kind::Array(item) => Kind::Array(self.copy(from, item)?.into()),
            Kind::Map(item) => Kind::Map(self.copy(from, item)?.into()),
            Kind::Union(branches) => {
                Kind::Union(branches.iter().map(|branch| self.copy(from, branch)).collect::<Result<_, _>>()?)
            }
            Kind::Named(id) => Kind::Named(self.named(from, *id)?),
        };
        Ok(Type { kind, attributes: ty.attributes.clone() })
    }

    fn named(&mut self, from: CopySource<'t>, id: TypeId) -> Result<TypeId, SchemaError> {
        let origin = if from.fragment.undefined.contains_key(&id) {
            self.finder.find(from.file, &from.fragment.graph[id].name).ok_or_else(|| self.missing(from, id))?
        } else {
            Origin { file: from.file, id }
        };
        let fragment = self.tree.files[origin.file.0].content.as_ref().map_err(Clone::clone)?;
        let name = &fragment.graph[origin.id].name;
        let new_id = *self.ids.entry(name).or_insert_with(|| {
            self.uses.push(NeededDefinition { origin, fragment, line: from.line });
            TypeId(self.uses.len() - 1)
        });
        let first = self.uses[new_id.0].origin;
        if first == origin || !self.seen.insert(origin) {
            return Ok(new_id);
        }
        // If two other files define the type differently, the first wins, as it does in a registry. A definition in
        // the schema's own file must agree with every other one.
        if first.file != self.home && origin.file != self.home {
            self.finder.prefer(first, origin);
        } else if let Some(guess) = self.tree.difference(first, origin) {
            let [first, second] = [&guess.taken, &guess.other].map(|path| path.display());
            let message = format!("the type `{name}` has two different definitions, in {first} and in {second}");
            return Err(SchemaError::at(from.line, &message));
        }
        Ok(new_id)
    }

    fn missing(&self, from: CopySource<'t>, id: TypeId) -> SchemaError {
        let name = &from.fragment.graph[id].name;
        let mut error = if from.file == self.home {
            SchemaError::at(from.fragment.undefined[&id], &format!("the type `{name}` is used but not defined"))
        } else {
            let user = self.tree.path(from.file).display();
            let line = from.fragment.undefined[&id];
            SchemaError::at(from.line, &format!("the type `{name}` is not defined, and {user} uses it on line {line}"))
        };
        let mut importers = Vec::from_iter(self.tree.imports_of(self.home).into_iter().chain([self.home]));
        importers.sort();
        if let Some((file, cause)) = importers.iter().find_map(|file| Some((file, broken_import(self.tree, *file)?))) {
            error.message += &format!(". In {}, {cause}", self.tree.path(*file).display());
        }
        error.undefined = Some(name.clone());
        error
    }
}
