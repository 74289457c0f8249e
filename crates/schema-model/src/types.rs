//! A schema as a graph. Named types live in one table and are linked by index, so recursion is
//! natural and a rename is followed by every reference.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Name;
use crate::json::{Attributes, Json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
}

impl Primitive {
    pub fn named(name: &str) -> Option<Self> {
        use Primitive::*;
        [Null, Boolean, Int, Long, Float, Double, Bytes, String].into_iter().find(|primitive| primitive.name() == name)
    }

    /// Whether `writer` is this type, or is promoted to it.
    pub(crate) fn reads(self, writer: Self) -> bool {
        use Primitive::*;
        self == writer
            || matches!(
                (writer, self),
                (Int, Long | Float | Double)
                    | (Long, Float | Double)
                    | (Float, Double)
                    | (String, Bytes)
                    | (Bytes, String)
            )
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
        }
    }
}

/// The place of a named type in [`Graph::definitions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub usize);

/// One use of a type. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Primitive(Primitive),
    Array(Arc<Type>),
    Map(Arc<Type>),
    Union(Arc<[Type]>),
    Named(TypeId),
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self { kind, attributes: Attributes::default() }
    }
}

impl From<Primitive> for Type {
    fn from(primitive: Primitive) -> Self {
        Kind::Primitive(primitive).into()
    }
}

impl Type {
    /// The branches of a union; any other type is its own only branch.
    pub fn branches(&self) -> &[Self] {
        match &self.kind {
            Kind::Union(branches) => branches,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn is_union(&self) -> bool {
        matches!(self.kind, Kind::Union(_))
    }

    pub fn is_null(&self) -> bool {
        self.kind == Kind::Primitive(Primitive::Null)
    }

    pub fn is_nullable(&self) -> bool {
        self.branches().iter().any(Self::is_null)
    }

    /// `T`, if this is `[null, T]` or `[T, null]`.
    pub fn optional(&self) -> Option<&Self> {
        match self.branches() {
            [null, other] | [other, null] if null.is_null() => Some(other),
            _ => None,
        }
    }

    /// The types written directly inside this one.
    pub fn children(&self) -> &[Self] {
        match &self.kind {
            Kind::Array(inner) | Kind::Map(inner) => std::slice::from_ref(inner),
            Kind::Union(branches) => branches,
            Kind::Primitive(_) | Kind::Named(_) => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: Name,
    pub aliases: Vec<Name>,
    pub attributes: Attributes,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Record { fields: Arc<[Field]>, is_error: bool },
    Enum { symbols: Vec<String> },
    Fixed { size: usize },
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    pub default: Option<Json>,
    pub aliases: Vec<String>,
    pub attributes: Attributes,
    /// The field's line in the parsed text. `None` if the field comes from a reference or from a transform.
    pub line: Option<u32>,
}

impl Field {
    pub fn new(name: String, ty: Type) -> Self {
        Self { name, ty, default: None, aliases: Vec::new(), attributes: Attributes::default(), line: None }
    }
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub root: Type,
    /// The named types, indexed by [`TypeId`]. There may be some that the root does not reach.
    pub definitions: Vec<Definition>,
}

impl std::ops::Index<TypeId> for Graph {
    type Output = Definition;

    fn index(&self, id: TypeId) -> &Definition {
        &self.definitions[id.0]
    }
}

impl std::ops::IndexMut<TypeId> for Graph {
    fn index_mut(&mut self, id: TypeId) -> &mut Definition {
        &mut self.definitions[id.0]
    }
}

impl Graph {
    pub fn define(&mut self, definition: Definition) -> TypeId {
        self.definitions.push(definition);
        TypeId(self.definitions.len() - 1)
    }

    pub fn definition(&self, ty: &Type) -> Option<&Definition> {
        match ty.kind {
            Kind::Named(id) => Some(&self[id]),
            _ => None,
        }
    }

    pub fn record(&self, ty: &Type) -> Option<(TypeId, &Arc<[Field]>)> {
        match (&ty.kind, &self.definition(ty)?.body) {
            (Kind::Named(id), Body::Record { fields, .. }) => Some((*id, fields)),
            _ => None,
        }
    }

    /// Empty unless the type is a record.
    pub fn fields(&self, id: TypeId) -> &[Field] {
        match &self[id].body {
            Body::Record { fields, .. } => fields,
            _ => &[],
        }
    }

    /// The attributes that count for readers: those on a mere reference do not.
    pub fn attributes<'a>(&'a self, ty: &'a Type) -> &'a Attributes {
        self.definition(ty).map_or(&ty.attributes, |definition| &definition.attributes)
    }

    /// The name that a type goes by inside a union.
    pub fn label(&self, ty: &Type) -> &str {
        match &ty.kind {
            Kind::Primitive(primitive) => primitive.name(),
            Kind::Array(_) => "array",
            Kind::Map(_) => "map",
            Kind::Union(_) => "union",
            Kind::Named(id) => self[*id].name.as_str(),
        }
    }

    /// The named types that the root reaches, in order of first use, each with the path of fields
    /// that leads there.
    pub fn reachable(&self) -> Vec<(TypeId, String)> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![(&self.root, String::new())];
        while let Some((ty, path)) = pending.pop() {
            pending.extend(ty.children().iter().rev().map(|child| (child, path.clone())));
            if let Kind::Named(id) = ty.kind
                && seen.insert(id)
            {
                let is_leaf = |field: &Field| matches!(field.ty.kind, Kind::Primitive(_));
                let fields = self.fields(id).iter().rev().filter(|field| !is_leaf(field));
                pending.extend(fields.map(|field| (&field.ty, Self::path(&path, &field.name))));
                found.push((id, path));
            }
        }
        found
    }

    /// Lists each use of a named type, as the record whose field uses it and the type that is used. A use by the root
    /// has no record.
    pub fn direct_uses(&self) -> Vec<(Option<TypeId>, TypeId)> {
        let mut pending = vec![(None, &self.root)];
        for user in (0..self.definitions.len()).map(TypeId) {
            pending.extend(self.fields(user).iter().map(|field| (Some(user), &field.ty)));
        }
        let mut uses = Vec::new();
        while let Some((user, ty)) = pending.pop() {
            pending.extend(ty.children().iter().map(|child| (user, child)));
            if let Kind::Named(used) = ty.kind {
                uses.push((user, used));
            }
        }
        uses
    }

    /// Follows a dotted path of fields, and returns the line of the innermost field whose line is known.
    pub fn line_of(&self, path: &str) -> Option<u32> {
        let mut types = vec![&self.root];
        let mut line = None;
        for name in path.split('.') {
            let mut matching = Vec::new();
            while let Some(ty) = types.pop() {
                types.extend(ty.children().iter().rev());
                matching.extend(self.record(ty).and_then(|(_, fields)| fields.iter().find(|field| field.name == name)));
            }
            line = matching.first().and_then(|field| field.line).or(line);
            types.extend(matching.first().map(|field| &field.ty));
        }
        line
    }

    /// The dotted path of a field inside `parent`.
    pub fn path(parent: &str, field: &str) -> String {
        if parent.is_empty() { field.to_owned() } else { format!("{parent}.{field}") }
    }

    /// Whether a definition here and one in `other` would print alike, given that one name means one type.
    pub fn same_definition(&self, a: TypeId, other: &Self, b: TypeId) -> bool {
        let same_field = |(a, b): (&Field, &Field)| {
            (&a.name, &a.default, &a.aliases, &a.attributes) == (&b.name, &b.default, &b.aliases, &b.attributes)
                && self.same_type(&a.ty, other, &b.ty)
        };
        let a = &self[a];
        let b = &other[b];
        (&a.name, &a.aliases, &a.attributes) == (&b.name, &b.aliases, &b.attributes)
            && match (&a.body, &b.body) {
                (Body::Record { fields: a, is_error: x }, Body::Record { fields: b, is_error: y }) => {
                    x == y && a.len() == b.len() && a.iter().zip(b.iter()).all(same_field)
                }
                (Body::Enum { symbols: a }, Body::Enum { symbols: b }) => a == b,
                (Body::Fixed { size: a }, Body::Fixed { size: b }) => a == b,
                _ => false,
            }
    }

    fn same_type(&self, a: &Type, other: &Self, b: &Type) -> bool {
        self.label(a) == other.label(b)
            && a.attributes == b.attributes
            && a.children().len() == b.children().len()
            && a.children().iter().zip(b.children()).all(|(a, b)| self.same_type(a, other, b))
    }
}
