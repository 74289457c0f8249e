//! How Java's decoder pairs a writer's types with a reader's. It differs from the checker that registries
//! use, which is how a schema can be accepted and still be unreadable.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::name::Name;
use crate::types::{Body, Field, Graph, Kind, Type, TypeId};

/// The result of a check for each pair of a writer's and a reader's named type. It also ends the recursion.
type PairResults = HashMap<(TypeId, TypeId), bool>;

/// Schema resolution for one writer's schema and one reader's.
pub struct Resolver<'a> {
    pub writer: &'a Graph,
    pub reader: &'a Graph,
    /// The new name for each of the reader's aliases. The decoder first renames the writer's types with these.
    renames: HashMap<&'a Name, &'a Name>,
    /// The same for fields, by the full name of the reader's record. They apply after the types have been renamed.
    field_renames: HashMap<&'a Name, HashMap<&'a str, &'a str>>,
    /// The results of [`Self::fits`].
    fitting: RefCell<PairResults>,
}

impl<'a> Resolver<'a> {
    pub fn new(writer: &'a Graph, reader: &'a Graph) -> Self {
        let mut renames = HashMap::new();
        let mut field_renames = HashMap::new();
        for (id, _) in reader.reachable() {
            renames.extend(reader[id].aliases.iter().map(|alias| (alias, &reader[id].name)));
            let aliases = reader
                .fields(id)
                .iter()
                .flat_map(|field| field.aliases.iter().map(|alias| (alias.as_str(), field.name.as_str())));
            field_renames.insert(&reader[id].name, aliases.collect());
        }
        Self { writer, reader, renames, field_renames, fitting: RefCell::default() }
    }

    /// The name of a writer's type after the reader's aliases have been applied.
    pub fn name(&self, id: TypeId) -> &'a Name {
        let own = &self.writer[id].name;
        self.renames.get(own).copied().unwrap_or(own)
    }

    /// The reader's field for each of the writer's, and the reader's fields that are left over.
    pub fn fields(&self, writer: TypeId, reader: TypeId) -> (Vec<Option<&'a Field>>, Vec<&'a Field>) {
        let all = self.reader.fields(reader);
        let mut unpaired: HashMap<_, _> = all.iter().map(|field| (field.name.as_str(), field)).collect();
        let written = self.writer.fields(writer);
        let mut pairs = Vec::with_capacity(written.len());
        for field in written {
            pairs.push(unpaired.remove(self.field_name(writer, field)));
        }
        (pairs, all.iter().filter(|field| unpaired.contains_key(field.name.as_str())).collect())
    }

    /// The type that each branch of `writer` is read as; `None` where a union has no branch for it.
    pub fn branches(&self, writer: &Type, reader: &'a Type) -> Vec<Option<&'a Type>> {
        if writer.is_union() && self.is_equivalent(writer, reader, &mut PairResults::new()) {
            return reader.branches().iter().map(Some).collect();
        }
        writer
            .branches()
            .iter()
            .map(|branch| if reader.is_union() { self.choose(branch, reader.branches()) } else { Some(reader) })
            .collect()
    }

    /// Why the decoder cannot supply a field that the writer lacks, as a clause that follows the field's name.
    ///
    /// The decoder gives a union's default to the first branch that seems to accept it. A record or an enum seems to
    /// accept any value, and fails only later.
    pub fn unfillable(&self, field: &Field) -> Option<&'static str> {
        let Some(default) = &field.default else { return Some("which has no default") };
        let branch = self.reader.default_branch(&field.ty, default)?;
        let takes_any = |ty: &Type| {
            self.reader.definition(ty).is_some_and(|definition| !matches!(definition.body, Body::Fixed { .. }))
        };
        let is_misread = field.ty.branches()[..branch].iter().any(takes_any);
        is_misread.then_some("whose default Java assigns to an earlier branch of its union")
    }

    /// Why the decoder refuses this pair without looking at the types inside. The names of records are ignored.
    pub fn mismatch(&self, writer: &Type, reader: &Type) -> Option<String> {
        let fits = match (&writer.kind, &reader.kind) {
            (Kind::Primitive(writer), Kind::Primitive(reader)) => reader.reads(*writer),
            (Kind::Array(_), Kind::Array(_)) | (Kind::Map(_), Kind::Map(_)) => true,
            (Kind::Named(w), Kind::Named(r)) => match (&self.writer[*w].body, &self.reader[*r].body) {
                (Body::Record { .. }, Body::Record { .. }) => true,
                (Body::Enum { .. }, Body::Enum { .. }) => self.have_one_simple_name(*w, *r),
                (Body::Fixed { size: a }, Body::Fixed { size: b }) => a == b && self.have_one_simple_name(*w, *r),
                _ => false,
            },
            _ => false,
        };
        (!fits).then(|| format!("{} cannot be read as {}", self.writer.label(writer), self.reader.label(reader)))
    }

    fn field_name(&self, record: TypeId, field: &'a Field) -> &'a str {
        self.field_renames
            .get(self.name(record))
            .and_then(|renames| renames.get(field.name.as_str()).copied())
            .unwrap_or(&field.name)
    }

    fn have_one_simple_name(&self, writer: TypeId, reader: TypeId) -> bool {
        self.name(writer).simple() == self.reader[reader].name.simple()
    }

    /// Chooses the branch of a reader's union. It prefers the same type or full name, then a record that fits, and then
    /// the first primitive that the writer's type can be promoted to.
    fn choose(&self, writer: &Type, branches: &'a [Type]) -> Option<&'a Type> {
        let exact = branches.iter().find(|branch| match (&writer.kind, &branch.kind) {
            (Kind::Named(w), Kind::Named(r)) => {
                self.name(*w) == &self.reader[*r].name
                    && std::mem::discriminant(&self.writer[*w].body) == std::mem::discriminant(&self.reader[*r].body)
            }
            (Kind::Named(_), _) | (_, Kind::Named(_)) => false,
            _ => self.writer.label(writer) == self.reader.label(branch),
        });
        exact.or_else(|| match self.writer.record(writer) {
            Some((w, _)) => {
                let fitting: Vec<_> = branches
                    .iter()
                    .filter_map(|branch| Some((self.reader.record(branch)?.0, branch)))
                    .filter(|(r, _)| self.fits(w, *r))
                    .collect();
                fitting
                    .iter()
                    .rfind(|(r, _)| self.have_one_simple_name(w, *r))
                    .or(fitting.first())
                    .map(|(_, branch)| *branch)
            }
            None => branches
                .iter()
                .find(|branch| matches!(branch.kind, Kind::Primitive(_)) && self.mismatch(writer, branch).is_none()),
        })
    }

    /// Whether the decoder would choose this record from a union. It looks only one level deep to decide that.
    fn fits(&self, writer: TypeId, reader: TypeId) -> bool {
        if let Some(known) = self.fitting.borrow().get(&(writer, reader)) {
            return *known;
        }
        self.fitting.borrow_mut().insert((writer, reader), true);
        let has_defaults = |w, r| self.fields(w, r).1.iter().all(|field| field.default.is_some());
        let field_fits = |w: &Type, r: &'a Type| match (self.writer.record(w), self.reader.record(r)) {
            _ if w.is_union() => true,
            _ if r.is_union() => self.choose(w, r.branches()).is_some(),
            (Some((w, _)), Some((r, _))) => has_defaults(w, r),
            _ => self.mismatch(w, r).is_none(),
        };
        let mut pairs = self.writer.fields(writer).iter().zip(self.fields(writer, reader).0);
        let fits = has_defaults(writer, reader) && pairs.all(|(w, r)| r.is_none_or(|r| field_fits(&w.ty, &r.ty)));
        self.fitting.borrow_mut().insert((writer, reader), fits);
        fits
    }

    /// Whether the types are the same but for their namespaces. The decoder pairs such unions branch by branch.
    fn is_equivalent(&self, writer: &Type, reader: &Type, known: &mut PairResults) -> bool {
        let (Kind::Named(w), Kind::Named(r)) = (&writer.kind, &reader.kind) else {
            let written = writer.children();
            let read = reader.children();
            return self.writer.label(writer) == self.reader.label(reader)
                && written.len() == read.len()
                && written.iter().zip(read).all(|(written, read)| self.is_equivalent(written, read, known));
        };
        if let Some(known) = known.get(&(*w, *r)) {
            return *known;
        }
        known.insert((*w, *r), true);
        let is_equivalent = self.have_one_simple_name(*w, *r)
            && match (&self.writer[*w].body, &self.reader[*r].body) {
                (Body::Enum { symbols: a }, Body::Enum { symbols: b }) => a == b,
                (Body::Fixed { size: a }, Body::Fixed { size: b }) => a == b,
                (Body::Record { fields: a, .. }, Body::Record { fields: b, .. }) => {
                    a.len() == b.len()
                        && a.iter()
                            .zip(b.iter())
                            .all(|(a, b)| self.field_name(*w, a) == b.name && self.is_equivalent(&a.ty, &b.ty, known))
                }
                _ => false,
            };
        known.insert((*w, *r), is_equivalent);
        is_equivalent
    }
}
