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
    content: Content,
}

enum Content {
    Topic,
    Meta(Meta),
    Static(String),
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let value = match (options.text("static.field").filter(|it| !it.is_empty()), options.text("static.value")) {
        (Some(_), None) => return Err(options.error("static.value", "is required with static.field")),
        (None, Some(_)) => return Err(options.error("static.field", "is required with static.value")),
        (_, value) => value.unwrap_or_default(),
    };
    let contents = [
        ("topic.field", Content::Topic),
        ("partition.field", Content::Meta(Meta::Partition)),
        ("offset.field", Content::Meta(Meta::Offset)),
        ("timestamp.field", Content::Meta(Meta::Timestamp)),
        ("static.field", Content::Static(value)),
    ];
    let insertion = |(option, content)| {
        let spec = options.text(option).filter(|it| !it.is_empty())?;
        Some(Insertion {
            name: spec.strip_suffix(['!', '?']).unwrap_or(&spec).to_owned(),
            is_required: spec.ends_with('!'),
            content,
        })
    };
    let insertions = contents.into_iter().filter_map(insertion).collect::<Vec<_>>();
    let nulls = super::nulls(options)?;
    if insertions.is_empty() {
        options.finish()?;
        return Err(
            options.error("static.field", "set this, or topic.field, partition.field, offset.field or timestamp.field")
        );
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
        let Some(format) = draft.edit(self.part).map(|it| it.datum.format) else { return Ok(()) };
        let mut new = Vec::new();
        for Insertion { name, is_required, content } in &self.insertions {
            let expr = match content {
                Content::Topic => Expr::text(format, &draft.topic),
                Content::Static(text) => Expr::text(format, text),
                Content::Meta(meta) if draft.has(*meta)? => Expr::Meta(draft.current(*meta), format),
                Content::Meta(_) if *is_required => {
                    return Err(Stop::Reject(
                        Part::Value,
                        format!("comes with nothing to put in the required field `{name}`"),
                    ));
                }
                Content::Meta(_) => Expr::Null,
            };
            let required = OutputField { field: Field::new(name.clone(), content.ty()), expr };
            new.push(if *is_required { required } else { required.optional() });
        }
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        editor.root_record(&self.alias)?;
        editor.rewrite_root(&mut |editor, id, record| {
            distinct([editor.output_fields(id, record, self.nulls), new.clone()].concat(), &self.alias)
        })
    }
}

impl Content {
    fn ty(&self) -> Type {
        match self {
            Self::Topic | Self::Static(_) => Primitive::String.into(),
            Self::Meta(Meta::Partition) => Primitive::Int.into(),
            Self::Meta(Meta::Offset) => Primitive::Long.into(),
            Self::Meta(Meta::Timestamp | Meta::NewTimestamp) => TimeTarget::Timestamp.ty(),
        }
    }
}
