//! `MaskField`: replaces values with zero, false, an empty value or a given replacement. A null stays null.

use std::sync::Arc;

use reschema_schema_model::graph::{Body, Kind, Primitive, Type};

use super::Built;
use super::field_path::FieldPath;
use super::field_transform::{FieldTransform, NamedFields};
use crate::config::Options;
use crate::convert::{
    CastTo, Conversion, ConversionAction, ConversionError, Decoder, Digits, Meaning, Scalar, encode_decimal,
};
use crate::draft::Stop;
use crate::draft::editor::{Editor, OutputField};
use crate::draft::expr::Expr;
use crate::{Finding, Format, Part};

const BAD_REPLACEMENT: ConversionError = "cannot hold the replacement";

struct MaskField {
    replacement: Option<String>,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let mut paths = Vec::new();
    for name in options.required_list("fields")? {
        paths.push(FieldPath::with_items(name, "fields", options)?.redacting());
    }
    let config_items = paths.iter().map(|path| path.config_item().for_mask()).collect();
    MaskField { replacement: options.text("replacement") }.on_fields(part, paths, config_items, options)
}

impl FieldTransform for MaskField {
    fn rewrite(&self, fields: &NamedFields, editor: &mut Editor<'_>) -> Result<(), Stop> {
        let mut is_found = vec![false; fields.paths.len()];
        fields.visit(editor, &mut |editor, matches, output| {
            for path in matches.named_by() {
                is_found[path] = true;
            }
            let Some(first) = matches.named_by().next() else { return Ok(Some(output)) };
            self.mask(editor, output, &fields.paths[first].text).map(Some)
        })?;
        for ((path, item), is_found) in fields.paths.iter().zip(&fields.config_items).zip(is_found) {
            if is_found {
                editor.usage.note_match(item);
            } else if !editor.is_avro() {
                let message = format!("some records have no `{}` for `{}` to mask", path.text, fields.alias);
                let remedy = format!("check the field name in transforms.{}.fields", fields.alias);
                editor.warnings.push(Finding::warning("unknown-field", message, remedy));
            } else {
                editor.usage.note_miss_in_schema(item);
            }
        }
        Ok(())
    }
}

impl MaskField {
    fn mask(&self, editor: &mut Editor<'_>, mut output: OutputField, path: &str) -> Result<OutputField, Stop> {
        // A mask is not a valid enum symbol, UUID or JSON text, so a field of such a type becomes a plain string.
        let inner = output.field.ty.optional().unwrap_or(&output.field.ty);
        let is_plain = editor.datum.graph.attributes(inner).logical_name().is_none();
        if matches!(
            (Decoder::of(&editor.datum.graph, inner), is_plain),
            (Some(Decoder::Enum(_)), _) | (Some(Decoder::Text), false)
        ) {
            output =
                editor.convert(output, path, &CastTo::Text.ty(), &|_, _| Ok(ConversionAction::Cast(CastTo::Text)))?;
        }
        let mut masks = Vec::new();
        for ty in output.field.ty.branches() {
            let mask = if ty.is_null() { Ok(Expr::Null) } else { self.mask_for(editor, ty, path) };
            masks.push(mask.map_err(|why| editor.wrong_type(path, ty, why))?);
        }
        let format = editor.datum.format;
        let expr =
            output.expr.map_cases(editor.layout, &mut |case, layout| match case.branch(&output.field.ty, layout) {
                Some(branch) => in_place_of(case, &masks[branch], format),
                None => Expr::Null,
            });
        let output = OutputField { expr, ..output };
        if editor.is_json() { editor.rewrite_records(output, &mut |_, _, _| Ok(Vec::new())) } else { Ok(output) }
    }

    /// The value that hides one of type `ty`. An error continues the sentence "… is of type …, which".
    fn mask_for(&self, editor: &Editor<'_>, ty: &Type, path: &str) -> Result<Expr, ConversionError> {
        let graph = &editor.datum.graph;
        let format = editor.datum.format;
        let replacement = self.replacement.as_deref();
        let size = match graph.definition(ty).map(|definition| &definition.body) {
            Some(Body::Fixed { size }) => Some(*size),
            _ => None,
        };
        let raw = |bytes: &[u8]| Ok(Expr::Constant(ty.kind.clone(), bytes.to_vec()));
        let cast = |target: CastTo, zero| {
            Expr::constant(ty.kind.clone(), format, |encoder| {
                target.write(Scalar::Text(replacement.unwrap_or(zero).into()), encoder)
            })
            .map_err(|_| BAD_REPLACEMENT)
        };
        match (Decoder::of(graph, ty), replacement) {
            (Some(Decoder::Text), _) => cast(CastTo::Text, ""),
            (Some(Decoder::Whole), _) => cast(CastTo::Whole(Meaning::bits(ty)), "0"),
            (Some(Decoder::Float), _) => cast(CastTo::Float, "0"),
            (Some(Decoder::Double), _) if format == Format::Json => {
                let text = replacement.unwrap_or("0");
                let action =
                    ConversionAction::ReplaceNumber(text.parse().ok(), text.parse().map_err(|_| BAD_REPLACEMENT)?);
                let conversion = Conversion {
                    subject: Conversion::subject(path),
                    decoder: Decoder::Double,
                    action,
                    result: ty.kind.clone(),
                    formats: [format; 2],
                };
                Ok(Expr::Convert(Arc::new(conversion), Box::new(Expr::Null)))
            }
            (Some(Decoder::Double), _) => cast(CastTo::Double, "0"),
            (Some(Decoder::Decimal { scale, .. }), _) => {
                raw(&encode_decimal(replacement, scale, size).ok_or(BAD_REPLACEMENT)?)
            }
            (Some(Decoder::BigDecimal), _) => {
                let mut bytes = Vec::new();
                let number = Digits::parse(replacement.unwrap_or("0"));
                number.and_then(|number| number.write_big_decimal(&mut bytes)).map_err(|_| BAD_REPLACEMENT)?;
                raw(&bytes)
            }
            (_, Some(_)) => Err("can be masked only without a `replacement`"),
            (Some(Decoder::Boolean), _) => cast(CastTo::Boolean, "false"),
            (Some(Decoder::Time(..)), _) => cast(CastTo::Whole(64), "0"),
            (Some(Decoder::Bytes { .. }), _) if size.is_some_and(|size| size > 1 << 20) => Err("is too large to mask"),
            (Some(Decoder::Bytes { .. } | Decoder::FixedUuid), _) => raw(&vec![0; size.unwrap_or(1)]),
            (Some(Decoder::VariableDecimal), _) => {
                let fields = [(Primitive::Int, vec![0]), (Primitive::Bytes, vec![2, 0])]
                    .map(|(kind, bytes)| Expr::Constant(Kind::Primitive(kind), bytes));
                editor.record(ty).map(|(id, _)| Expr::Record(id, fields.into())).ok_or(BAD_REPLACEMENT)
            }
            _ if matches!(ty.kind, Kind::Array(_) | Kind::Map(_)) => Ok(Expr::Collection(ty.kind.clone(), Vec::new())),
            // An object is emptied afterwards, as that changes its type.
            _ if format == Format::Json => Ok(Expr::Constant(ty.kind.clone(), b"{}".to_vec())),
            _ => Err("has no empty value; mask the fields inside it with field.syntax.version=V2, or drop it"),
        }
    }
}

/// Expresses the mask as a conversion of `case`, so that a plan can tell which value it hides.
fn in_place_of(case: &Expr, mask: &Expr, format: Format) -> Expr {
    let (kind, bytes) = match mask {
        Expr::Convert(conversion, _) => return Expr::Convert(conversion.clone(), Box::new(case.clone())),
        Expr::Record(id, fields) => {
            return Expr::Record(*id, fields.iter().map(|field| in_place_of(case, field, format)).collect());
        }
        Expr::Constant(kind, bytes) if format == Format::Avro => (kind, bytes.clone()),
        Expr::Collection(kind, _) if format == Format::Avro => (kind, vec![0]),
        _ => return mask.clone(),
    };
    let conversion = Conversion {
        subject: String::new(),
        decoder: Decoder::Text,
        action: ConversionAction::Mask(bytes),
        result: kind.clone(),
        formats: [format; 2],
    };
    Expr::Convert(Arc::new(conversion), Box::new(case.clone()))
}
