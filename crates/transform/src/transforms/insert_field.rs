//! `InsertField`: appends the record's topic, partition, offset or timestamp, or fixed text.

use reschema_schema_model::graph::{Field, Primitive, Type};

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::convert::TimeTarget;
use crate::draft::editor::{Nulls, OutputField, distinct};
use crate::draft::expr::Expr;
use crate::draft::{Draft, Stop};
use crate::record::Meta;

struct InsertField {
    part: Part,
    alias: String,
    insertions: Vec<Insertion>,
    nulls: Nulls,
}

struct Insertion {
    name: String,
    is_required: bool,
    value: InsertedValue,
}

enum InsertedValue {
    Topic,
    Meta(Meta),
    Static(String),
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let static_text = match (options.text("static.field").filter(|name| !name.is_empty()), options.text("static.value"))
    {
        (Some(_), None) => return Err(options.error("static.value", "this option is required with static.field")),
        (None, Some(_)) => return Err(options.error("static.field", "this option is required with static.value")),
        (_, value) => value.unwrap_or_default(),
    };
    let values = [
        ("topic.field", InsertedValue::Topic),
        ("partition.field", InsertedValue::Meta(Meta::Partition)),
        ("offset.field", InsertedValue::Meta(Meta::Offset)),
        ("timestamp.field", InsertedValue::Meta(Meta::Timestamp)),
        ("static.field", InsertedValue::Static(static_text)),
    ];
    let mut insertions = Vec::new();
    for (option, value) in values {
        if let Some(spec) = options.text(option).filter(|spec| !spec.is_empty()) {
            let name = spec.strip_suffix(['!', '?']).unwrap_or(&spec).to_owned();
            insertions.push(Insertion { name, is_required: spec.ends_with('!'), value });
        }
    }
    let nulls = super::nulls(options)?;
    if insertions.is_empty() {
        options.finish()?;
        let message =
            "set at least one of static.field, topic.field, partition.field, offset.field and timestamp.field";
        return Err(options.error("static.field", message));
    }
    Ok(Box::new(InsertField { part, alias: options.alias().to_owned(), insertions, nulls }))
}

impl Transform for InsertField {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(format) = draft.edit(self.part).map(|editor| editor.datum.format) else { return Ok(()) };
        let mut new = Vec::new();
        for Insertion { name, is_required, value } in &self.insertions {
            let expr = match value {
                InsertedValue::Topic => Expr::text(format, &draft.topic),
                InsertedValue::Static(text) => Expr::text(format, text),
                InsertedValue::Meta(meta) if draft.has(*meta)? => Expr::Meta(draft.current(*meta), format),
                InsertedValue::Meta(meta) if *is_required => {
                    let missing = match meta {
                        Meta::Partition => "partition",
                        Meta::Offset => "offset",
                        Meta::Timestamp | Meta::NewTimestamp => "timestamp",
                    };
                    let reason = format!("cannot be given the required field `{name}`: the record has no {missing}");
                    return Err(Stop::Reject(Part::Value, reason));
                }
                InsertedValue::Meta(_) => Expr::Null,
            };
            let required = OutputField { field: Field::new(name.clone(), value.ty()), expr };
            new.push(if *is_required { required } else { required.optional() });
        }
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        editor.root_record(&self.alias)?;
        editor.rewrite_root(&mut |editor, id, record| {
            distinct([editor.output_fields(id, record, self.nulls), new.clone()].concat(), &self.alias)
        })
    }
}

impl InsertedValue {
    fn ty(&self) -> Type {
        match self {
            Self::Topic | Self::Static(_) => Primitive::String.into(),
            Self::Meta(Meta::Partition) => Primitive::Int.into(),
            Self::Meta(Meta::Offset) => Primitive::Long.into(),
            Self::Meta(Meta::Timestamp | Meta::NewTimestamp) => TimeTarget::Timestamp.ty(),
        }
    }
}
