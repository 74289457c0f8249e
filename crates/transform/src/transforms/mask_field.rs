//! `MaskField`: replaces values with zero, nothing, or a replacement. A null stays null.

use std::sync::Arc;

use reschema_schema_model::graph::{Body, Kind, Primitive, Type};

use super::field_path::{FieldPath, rewrite_along};
use super::{Built, Transform};
use crate::config::Options;
use crate::config::usage::ConfigItem;
use crate::convert::{Action, CastTo, Conversion, ConversionError, Decoder, Scalar, unscaled_bytes};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::expr::Expr;
use crate::draft::{Draft, Stop};
use crate::format::avro::varint::write_long;
use crate::{Finding, Format, Part};

const BAD_REPLACEMENT: ConversionError = "the replacement is no value of";

struct MaskField {
    part: Part,
    alias: String,
    paths: Vec<FieldPath>,
    config_items: Vec<ConfigItem>,
    replacement: Option<String>,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let paths = options
        .required_list("fields")?
        .into_iter()
        .map(|it| FieldPath::new(it, "fields", options).map(FieldPath::redacting))
        .collect::<Result<Vec<_>, _>>()?;
    let (config_items, replacement) =
        (paths.iter().map(|path| path.config_item().for_mask()).collect(), options.text("replacement"));
    Ok(Box::new(MaskField {
        part,
        alias: options.alias().to_owned(),
        paths,
        config_items,
        replacement,
        nulls: super::nulls(options)?,
    }))
}

impl Transform for MaskField {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let mut missed: Vec<_> = self.paths.iter().zip(&self.config_items).collect();
        rewrite_along(&mut editor, &self.alias, &self.paths, self.nulls, &mut |editor, path, output| {
            let Some(wanted) = self.paths.iter().find(|it| it.is_at(path)) else { return Ok(Some(output)) };
            for (_, item) in missed.extract_if(.., |(wanted, _)| wanted.is_at(path)) {
                editor.usage.note_match(item);
            }
            self.mask(editor, output, &wanted.text).map(Some)
        })?;
        for (path, item) in missed {
            if editor.is_json() {
                let message = format!("some records have no `{}` for `{}` to mask", path.text, self.alias);
                editor.warnings.push(Finding::warning(
                    "unknown-field",
                    message,
                    format!("check transforms.{}.fields", self.alias),
                ));
            } else {
                editor.usage.note_miss_in_schema(item);
            }
        }
        Ok(())
    }
}

impl MaskField {
    fn mask(&self, editor: &mut Editor<'_>, mut output: OutputField, path: &str) -> Result<OutputField, Stop> {
        // A mask is no symbol, no UUID and no JSON, so such a field becomes plain text.
        let inner = output.field.ty.optional().unwrap_or(&output.field.ty);
        let is_plain = editor.datum.graph.attributes(inner).logical_name().is_none();
        if matches!(
            (Decoder::of(&editor.datum.graph, inner), is_plain),
            (Some(Decoder::Enum(_)), _) | (Some(Decoder::Text), false)
        ) {
            output = editor.convert(output, path, &CastTo::Text.ty(), &|_, _| Ok(Action::Cast(CastTo::Text)))?;
        }
        let mut masks = Vec::new();
        for ty in output.field.ty.branches().iter().filter(|it| !it.is_null()) {
            masks.push((
                ty.kind.clone(),
                self.mask_for(editor, ty, path).map_err(|why| editor.wrong_type(path, ty, why))?,
            ));
        }
        let expr = output.expr.map_cases(editor.layout, &mut |case, layout| match masks
            .iter()
            .find(|(kind, _)| *kind == case.kind(layout))
        {
            Some((_, Expr::Convert(conversion, _))) => Expr::Convert(conversion.clone(), Box::new(case.clone())),
            Some((_, mask)) => mask.clone(),
            None => Expr::Null,
        });
        let is_object = editor.is_json() && editor.record(&output.field.ty).is_some();
        if is_object {
            editor.rewrite_records(output, &mut |_, _, _| Ok(Vec::new()))
        } else {
            Ok(OutputField { expr, ..output })
        }
    }

    fn mask_for(&self, editor: &Editor<'_>, ty: &Type, path: &str) -> Result<Expr, ConversionError> {
        let (graph, format, replacement) = (&editor.datum.graph, editor.datum.format, self.replacement.as_deref());
        let size =
            graph.definition(ty).and_then(|it| if let Body::Fixed { size } = it.body { Some(size) } else { None });
        let raw = |bytes: &[u8]| Ok(Expr::Constant(ty.kind.clone(), bytes.to_vec()));
        let cast = |target: CastTo, zero| {
            Expr::constant(ty.kind.clone(), format, |encoder| {
                target.write(Scalar::Text(replacement.unwrap_or(zero).into()), encoder)
            })
            .map_err(|_| BAD_REPLACEMENT)
        };
        match (Decoder::of(graph, ty), replacement) {
            (Some(Decoder::Text), _) => cast(CastTo::Text, ""),
            (Some(Decoder::Whole), _) => cast(CastTo::Whole(bits(ty)), "0"),
            (Some(Decoder::Float), _) => cast(CastTo::Float, "0"),
            (Some(Decoder::Double), _) if format == Format::Json => {
                let text = replacement.unwrap_or("0");
                let action = Action::ReplaceNumber(text.parse().ok(), text.parse().map_err(|_| BAD_REPLACEMENT)?);
                let conversion = Conversion {
                    field: path.to_owned(),
                    decoder: Decoder::Double,
                    action,
                    result: ty.kind.clone(),
                    formats: [format; 2],
                };
                Ok(Expr::Convert(Arc::new(conversion), Box::new(Expr::Null)))
            }
            (Some(Decoder::Double), _) => cast(CastTo::Double, "0"),
            (Some(Decoder::Decimal { scale, .. }), _) => {
                raw(&decimal(replacement.map_or(Some(vec![0]), |it| unscaled_bytes(it, scale)), size)
                    .ok_or(BAD_REPLACEMENT)?)
            }
            (_, Some(_)) => Err("takes no replacement"),
            (Some(Decoder::Boolean), _) => cast(CastTo::Boolean, "false"),
            (Some(Decoder::Time(..)), _) => cast(CastTo::Whole(64), "0"),
            (Some(Decoder::Bytes { .. }), _) if size.is_some_and(|it| it > 1 << 20) => Err("is too large to mask"),
            (Some(Decoder::Bytes { .. }), _) => raw(&vec![0; size.unwrap_or(1)]),
            (Some(Decoder::VariableDecimal), _) => {
                let fields = [(Primitive::Int, vec![0]), (Primitive::Bytes, vec![2, 0])]
                    .map(|(kind, bytes)| Expr::Constant(Kind::Primitive(kind), bytes));
                editor.record(ty).map(|(id, _)| Expr::Record(id, fields.into())).ok_or(BAD_REPLACEMENT)
            }
            _ if format == Format::Json => raw(b"[]"),
            _ if matches!(ty.kind, Kind::Array(_) | Kind::Map(_)) => raw(&[0]),
            _ => Err("has no empty value; mask the fields inside it with field.syntax.version=V2, or drop it"),
        }
    }
}

fn bits(ty: &Type) -> u32 {
    let stated = ty
        .attributes
        .text("connect.type")
        .and_then(|it| it.strip_prefix("int")?.parse().ok())
        .filter(|it| matches!(it, 8 | 16));
    stated.unwrap_or(if ty.kind == Kind::Primitive(Primitive::Int) { 32 } else { 64 })
}

/// With its length before it, or widened to a fixed size.
fn decimal(unscaled: Option<Vec<u8>>, size: Option<usize>) -> Option<Vec<u8>> {
    let (unscaled, mut start) = (unscaled?, Vec::new());
    match size {
        Some(size) => {
            start.resize(size.checked_sub(unscaled.len()).filter(|it| *it <= 1 << 20)?, (unscaled[0] as i8 >> 7) as u8)
        }
        None => write_long(unscaled.len() as i64, &mut start),
    }
    Some([start, unscaled].concat())
}
