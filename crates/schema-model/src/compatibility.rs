//! Whether one schema can read what another wrote, as Java's checker decides it. Confluent's
//! registry uses that checker, so its quirks are kept.

use std::collections::{HashMap, HashSet};
use std::fmt;

use crate::Schema;
use crate::types::{Body, Definition, Field, Graph, Kind, Type, TypeId};

/// One reason why a reader cannot read a writer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incompatibility {
    kind: IncompatibilityKind,
    path: String,
    message: String,
    /// The innermost field of the reader that it lies in.
    site: Option<FieldId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct FieldId {
    record: TypeId,
    index: usize,
}

/// The kinds of [`Incompatibility`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IncompatibilityKind {
    /// The simple names differ, and the reader has no alias for the writer's name.
    NameMismatch,
    /// Two fixed types differ in size.
    FixedSizeMismatch,
    /// The reader lacks symbols, and has no default for them.
    MissingEnumSymbols,
    /// The reader has a field that the writer lacks, without a default.
    ReaderFieldMissingDefaultValue,
    /// The types differ, and no promotion applies.
    TypeMismatch,
    /// No branch of the reader's union reads one of the writer's types.
    MissingUnionBranch,
    /// A field of the reader matches several of the writer's, through its aliases.
    AmbiguousAlias,
}

impl IncompatibilityKind {
    /// The name that Confluent's registry reports, such as `TYPE_MISMATCH`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NameMismatch => "NAME_MISMATCH",
            Self::FixedSizeMismatch => "FIXED_SIZE_MISMATCH",
            Self::MissingEnumSymbols => "MISSING_ENUM_SYMBOLS",
            Self::ReaderFieldMissingDefaultValue => "READER_FIELD_MISSING_DEFAULT_VALUE",
            Self::TypeMismatch => "TYPE_MISMATCH",
            Self::MissingUnionBranch => "MISSING_UNION_BRANCH",
            Self::AmbiguousAlias => "AMBIGUOUS_ALIAS",
        }
    }
}

impl Incompatibility {
    /// What is wrong.
    pub fn kind(&self) -> IncompatibilityKind {
        self.kind
    }

    /// The dotted path of the reader's fields that leads there; empty at the root.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong, without the path.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Incompatibility {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => out.write_str(&self.message),
            path => write!(out, "at `{path}`, {}", self.message),
        }
    }
}

impl Schema {
    /// Why this schema cannot read data of `writer`; empty if it can. A fault in a type that is used
    /// in many places is reported at the first.
    pub fn incompatibilities(&self, writer: &Self) -> Vec<Incompatibility> {
        let reader = self.graph();
        let writer = writer.graph();
        CompatibilityChecker { reader, writer, known: HashMap::new() }.types(&reader.root, &writer.root)
    }
}

type Incompatibilities = Vec<Incompatibility>;

struct CompatibilityChecker<'a> {
    reader: &'a Graph,
    writer: &'a Graph,
    /// The result for each pair of a reader's and a writer's named type that has been compared.
    known: HashMap<(TypeId, TypeId), Incompatibilities>,
}

impl CompatibilityChecker<'_> {
    fn types(&mut self, reader: &Type, writer: &Type) -> Incompatibilities {
        match (&reader.kind, &writer.kind) {
            (_, Kind::Union(branches)) => branches.iter().flat_map(|branch| self.types(reader, branch)).collect(),
            (Kind::Union(branches), _) => self.union(branches, writer),
            (Kind::Array(reader), Kind::Array(writer)) | (Kind::Map(reader), Kind::Map(writer)) => {
                self.types(reader, writer)
            }
            (Kind::Primitive(reader), Kind::Primitive(writer)) if reader.reads(*writer) => Vec::new(),
            (Kind::Named(r), Kind::Named(w)) if have_same_kind(&self.reader[*r], &self.writer[*w]) => {
                self.named(*r, *w)
            }
            _ => {
                let message = format!("{} cannot be read as {}", self.writer.label(writer), self.reader.label(reader));
                vec![incompatibility(IncompatibilityKind::TypeMismatch, message)]
            }
        }
    }

    fn union(&mut self, branches: &[Type], writer: &Type) -> Incompatibilities {
        let mut meant = None;
        for branch in branches {
            let faults = self.types(branch, writer);
            if faults.is_empty() {
                return faults;
            }
            let simple = |label: &'_ str| label.rsplit('.').next().map(str::to_owned);
            if simple(self.reader.label(branch)) == simple(self.writer.label(writer)) {
                meant = Some(faults);
            }
        }
        // Java says only that no branch fits. The faults of the branch that was meant tell the user why.
        let kind = IncompatibilityKind::MissingUnionBranch;
        match meant {
            Some(faults) => faults.into_iter().map(|fault| Incompatibility { kind, ..fault }).collect(),
            None => {
                vec![incompatibility(
                    kind,
                    format!("the reader's union has no branch that reads {}", self.writer.label(writer)),
                )]
            }
        }
    }

    fn named(&mut self, reader_id: TypeId, writer_id: TypeId) -> Incompatibilities {
        if let Some(known) = self.known.get(&(reader_id, writer_id)) {
            return known.clone();
        }
        // A pair that is already being compared counts as compatible.
        self.known.insert((reader_id, writer_id), Vec::new());
        let reader = &self.reader[reader_id];
        let writer = &self.writer[writer_id];
        let mut faults = Vec::new();
        if !names_match(reader, writer) {
            let message =
                format!("`{}` cannot be read as `{}`, which has no alias that matches", writer.name, reader.name);
            faults.push(incompatibility(IncompatibilityKind::NameMismatch, message));
        }
        match (&reader.body, &writer.body) {
            (Body::Fixed { size }, Body::Fixed { size: written }) if size != written => {
                faults.push(incompatibility(
                    IncompatibilityKind::FixedSizeMismatch,
                    format!("a fixed of {written} bytes cannot be read as a fixed of {size} bytes"),
                ));
            }
            (Body::Enum { symbols }, Body::Enum { symbols: written }) => {
                let symbols: HashSet<_> = symbols.iter().map(String::as_str).collect();
                let missing: Vec<_> =
                    written.iter().map(String::as_str).filter(|symbol| !symbols.contains(symbol)).collect();
                if !missing.is_empty()
                    && !reader.attributes.text("default").is_some_and(|default| symbols.contains(default))
                {
                    let message = format!("the reader lacks the symbols {}", missing.join(", "));
                    faults.push(incompatibility(IncompatibilityKind::MissingEnumSymbols, message));
                }
            }
            _ => faults.extend(self.fields(reader_id, writer_id)),
        }
        self.known.insert((reader_id, writer_id), faults.clone());
        faults
    }

    fn fields(&mut self, reader: TypeId, writer: TypeId) -> Incompatibilities {
        let written = by_name(self.writer.fields(writer));
        let mut faults = Vec::new();
        let mut seen = HashSet::new();
        for (index, field) in self.reader.fields(reader).iter().enumerate() {
            let enum_default = self.reader.definition(&field.ty).is_some_and(|definition| {
                matches!(definition.body, Body::Enum { .. }) && definition.attributes.text("default").is_some()
            });
            let here = match writer_fields(field, &written)[..] {
                [only] => self.types(&field.ty, &only.ty),
                [] if field.default.is_some() => continue,
                // Java compares such an enum with the writer's whole record.
                [] if enum_default => vec![incompatibility(
                    IncompatibilityKind::TypeMismatch,
                    "the writer lacks the field, and it has no default; the enum's own default does not count".into(),
                )],
                [] => vec![incompatibility(
                    IncompatibilityKind::ReaderFieldMissingDefaultValue,
                    "the writer lacks the field, and it has no default".into(),
                )],
                _ => vec![incompatibility(
                    IncompatibilityKind::AmbiguousAlias,
                    "the field's name and aliases match several of the writer's fields".into(),
                )],
            };
            for mut fault in here {
                fault.site.get_or_insert(FieldId { record: reader, index });
                if seen.insert((fault.site, fault.message.clone())) {
                    fault.path =
                        if fault.path.is_empty() { field.name.clone() } else { Graph::path(&field.name, &fault.path) };
                    faults.push(fault);
                }
            }
        }
        faults
    }
}

fn incompatibility(kind: IncompatibilityKind, message: String) -> Incompatibility {
    Incompatibility { kind, path: String::new(), message, site: None }
}

fn by_name(fields: &[Field]) -> HashMap<&str, &Field> {
    fields.iter().map(|field| (field.name.as_str(), field)).collect()
}

/// The writer's fields that a reader's field matches, by name or alias.
fn writer_fields<'a>(field: &Field, written: &HashMap<&str, &'a Field>) -> Vec<&'a Field> {
    let mut seen = HashSet::new();
    let mut matching = Vec::from_iter(written.get(field.name.as_str()).copied());
    for alias in &field.aliases {
        if seen.insert(alias) {
            matching.extend(written.get(alias.as_str()));
        }
    }
    matching
}

fn have_same_kind(a: &Definition, b: &Definition) -> bool {
    std::mem::discriminant(&a.body) == std::mem::discriminant(&b.body)
}

fn names_match(reader: &Definition, writer: &Definition) -> bool {
    // If the reader has a namespace, Java's checker ignores an alias that has none, although its decoder honours it.
    let is_seen = !writer.name.namespace().is_empty() || reader.name.namespace().is_empty();
    reader.name.simple() == writer.name.simple() || is_seen && reader.aliases.contains(&writer.name)
}
