//! `Conform`: writes every record under one given schema.
//!
//! The mapper walks that schema, and makes an expression over the input for each field. The input is of one of three
//! kinds, which these modules call by name:
//!
//! - **An Avro schema.** What does not fit is known beforehand, and is an error for the whole schema.
//! - **The shape** of one JSON document. What does not fit makes that record bad.
//! - **Any JSON**, whose shape is not known. The expression itself must handle whatever a document holds.

mod any_json;
mod constants;
mod containers;
mod field_usage;
mod guesses;
mod input;
mod mapper;
mod mismatches;
mod records;
mod rules;
mod scalars;
mod source;

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Body, Graph, Kind, Type, TypeId};
use reschema_schema_model::limits::Limit;

use self::mapper::Mapper;
use self::rules::MappingRules;
pub use self::source::{RegistrySide, SchemaLocation, SchemaSource, SubjectLocation};
use super::{Built, Transform};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::draft::editor::{Editor, Nulls};
use crate::draft::{Conformed, Data, Draft, Stop};
use crate::finding::FindingKind;
use crate::{Finding, Format, Part};

#[derive(Clone)]
pub(crate) struct Conform {
    pub part: Part,
    rules: Arc<MappingRules>,
    /// The job key that names the schema.
    schema_key: String,
    schema: GivenSchema,
    nulls: Nulls,
    max_fields: Limit,
}

#[derive(Clone)]
enum GivenSchema {
    /// The caller has yet to load it from here.
    At(SchemaLocation),
    Known(Schema),
    /// The caller could not load it, or it does not fit the options.
    Unusable(Finding),
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let (schema_key, schema) = source::read(options)?;
    let conform = Conform {
        part,
        rules: Arc::new(MappingRules::new(options)?),
        schema_key,
        schema,
        nulls: super::nulls(options)?,
        max_fields: options.limits.flat_fields,
    };
    match &conform.schema {
        GivenSchema::Known(schema) => Ok(Box::new(conform.with_schema(schema)?)),
        _ => Ok(Box::new(conform)),
    }
}

impl Conform {
    pub fn alias(&self) -> &str {
        &self.rules.alias
    }

    /// Where the schema is to be loaded from, if it has not been loaded yet.
    pub fn source(&self) -> Option<SchemaSource> {
        let GivenSchema::At(location) = &self.schema else { return None };
        let alias = self.alias().to_owned();
        let key = self.schema_key.clone();
        Some(SchemaSource { alias, key, part: self.part, location: location.clone() })
    }

    pub fn with_schema(&self, schema: &Schema) -> Result<Self, ConfigError> {
        if let Some(flaw) = schema.flaws().into_iter().find(|flaw| flaw.is_fatal()) {
            return Err(ConfigError::new(&self.schema_key, format!("readers would refuse the schema: {flaw}")));
        }
        self.rules.check(schema.graph())?;
        Ok(Self { schema: GivenSchema::Known(schema.clone()), ..self.clone() })
    }

    pub fn without_schema(&self, why: &Finding) -> Self {
        Self { schema: GivenSchema::Unusable(why.clone()), ..self.clone() }
    }

    fn schema(&self) -> Result<&Schema, Finding> {
        match &self.schema {
            GivenSchema::Known(schema) => Ok(schema),
            GivenSchema::Unusable(why) => Err(why.clone()),
            GivenSchema::At(location) => {
                let remedy = match location {
                    SchemaLocation::File(_) => "the library reads no files; give the schema itself in schema.text",
                    SchemaLocation::Subject(_) => "set source.schema.registry.url, or give the schema in schema.file",
                };
                let message = format!("the schema that {} names has not been loaded", self.schema_key);
                Err(Finding::of_kind(FindingKind::UnusableSchema, message, remedy))
            }
        }
    }

    fn rewrite(&self, editor: &mut Editor<'_>, is_any_json: bool) -> Result<(), Stop> {
        let schema = self.schema()?;
        let graph = with_output(&editor.datum.graph, schema.graph());
        let (expr, mapping) = Mapper::new(self, editor, &graph, is_any_json).run()?;
        let datum = &mut *editor.datum;
        datum.format = Format::Avro;
        datum.read_as = Format::Avro;
        datum.graph = graph;
        datum.expr = expr;
        datum.is_optional = false;
        datum.is_made = false;
        // The notes of earlier transforms were about fields that are no longer in the output.
        datum.notes.clear();
        datum.conformed = Some(Conformed { alias: self.alias().to_owned(), schema: schema.clone(), mapping });
        Ok(())
    }
}

impl Transform for Conform {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn as_conform(&self) -> Option<&Self> {
        Some(self)
    }

    fn enters_items(&self) -> bool {
        true
    }

    fn is_lossless(&self) -> bool {
        self.rules.are_lossless() && self.nulls == Nulls::Keep
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.rules.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut datum) = draft.any_json(self.part) else {
            return draft.edit(self.part).map_or(Ok(()), |mut editor| self.rewrite(&mut editor, false));
        };
        if let Some(mut editor) = draft.edit_apart(&mut datum) {
            self.rewrite(&mut editor, true)?;
        }
        draft.data[self.part] = Data::Structured(datum.into());
        Ok(())
    }
}

/// Joins two graphs. The types of `input` keep their ids, those of `output` follow them, and the root is that of
/// `output`.
fn with_output(input: &Graph, output: &Graph) -> Graph {
    let offset = input.definitions.len();
    let mut definitions = input.definitions.clone();
    for mut definition in output.definitions.iter().cloned() {
        if let Body::Record { fields, .. } = &mut definition.body {
            for field in Arc::make_mut(fields) {
                field.ty = shifted(&field.ty, offset);
            }
        }
        definitions.push(definition);
    }
    Graph { root: shifted(&output.root, offset), definitions }
}

/// Adds `offset` to each type id in `ty`.
fn shifted(ty: &Type, offset: usize) -> Type {
    let kind = match &ty.kind {
        Kind::Primitive(primitive) => Kind::Primitive(*primitive),
        Kind::Array(item) => Kind::Array(shifted(item, offset).into()),
        Kind::Map(item) => Kind::Map(shifted(item, offset).into()),
        Kind::Union(branches) => Kind::Union(branches.iter().map(|branch| shifted(branch, offset)).collect()),
        Kind::Named(id) => Kind::Named(TypeId(id.0 + offset)),
    };
    Type { kind, attributes: ty.attributes.clone() }
}

/// Keeps only the first item for each key, in the same order.
fn unique_by<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = HashSet::new();
    let mut unique = Vec::new();
    for item in items {
        if seen.insert(key(&item)) {
            unique.push(item);
        }
    }
    unique
}
