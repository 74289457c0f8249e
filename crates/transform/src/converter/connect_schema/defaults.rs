//! A default is JSON in both kinds of schema. They differ in how they spell bytes, decimals and maps.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reschema_schema_model::graph::{Field, Graph, Json, Kind, Type};

use super::map_entry;
use crate::Format;
use crate::convert::{DecimalType, Decoder, Meaning, Scalar, exact};
use crate::converter::DecimalFormat;
use crate::converter::spelling::Spelling;
use crate::format::avro::defaults::{to_latin1, value_of, write_single};

/// Converts a default from Connect's form to Avro's. `value` must fit the schema that `ty` was made from.
pub(super) fn to_avro(graph: &Graph, ty: &Type, value: &Json) -> Option<Json> {
    let ty = ty.optional().unwrap_or(ty);
    let member = |field: &Field, value: Option<&Json>| {
        let given = value.filter(|value| **value != Json::Null || field.ty.is_nullable());
        Some((field.name.clone(), given.map_or(field.default.clone(), |value| to_avro(graph, &field.ty, value))?))
    };
    Some(match (&ty.kind, value, Meaning::of(graph, ty)) {
        (_, Json::Null, _) => Json::Null,
        (Kind::Named(id), ..) => {
            let fields = graph.fields(*id).iter();
            Json::Object(fields.map(|field| member(field, value.get(&field.name))).collect::<Option<_>>()?)
        }
        (Kind::Array(item), Json::Array(items), _) => {
            let convert = |value: &Json| match (map_entry(graph, ty), value) {
                (Some(fields), Json::Array(pair)) => {
                    let members = fields.iter().zip(pair).map(|(field, value)| member(field, Some(value)));
                    members.collect::<Option<_>>().map(Json::Object)
                }
                _ => to_avro(graph, item, value),
            };
            Json::Array(items.iter().map(convert).collect::<Option<_>>()?)
        }
        (Kind::Map(item), Json::Object(members), _) => {
            let members = members.iter().map(|(key, value)| Some((key.clone(), to_avro(graph, item, value)?)));
            Json::Object(members.collect::<Option<_>>()?)
        }
        (_, Json::String(text), Some(Meaning::Bytes(_) | Meaning::Decimal(_))) => {
            to_latin1(&STANDARD.decode(text).ok()?)
        }
        (_, Json::Number(text), Some(Meaning::Decimal(decimal))) => {
            let mut avro = Vec::new();
            let unbounded = Meaning::Decimal(DecimalType { precision: None, ..decimal });
            exact::from_json(text.as_bytes(), &unbounded, &mut avro).ok()?;
            let Scalar::Bytes(bytes) = Decoder::Bytes { is_fixed: false }.read(Format::Avro, &avro).ok()? else {
                return None;
            };
            to_latin1(bytes)
        }
        _ => value.clone(),
    })
}

/// Converts a default from Avro's form to Connect's. `ty` must not contain itself. `None` if `value` is not of that
/// type.
pub(super) fn to_connect(graph: &Graph, ty: &Type, value: &Json, decimals: DecimalFormat) -> Option<Json> {
    let ty = &ty.branches()[graph.default_branch(ty, value)?];
    let inner = |ty: &Type, value: &Json| to_connect(graph, ty, value, decimals);
    let member = |field: &Field, record: &Json| inner(&field.ty, value_of(field, record)?);
    if let Some(meaning) = Spelling::ConnectJson(decimals).meaning(graph, ty).ok()? {
        let mut avro = Vec::new();
        let mut text = Vec::new();
        write_single(graph, ty, value, &mut avro)?;
        Spelling::ConnectJson(decimals).write(meaning.decoder().read(Format::Avro, &avro).ok()?, &mut text).ok()?;
        return Json::parse(str::from_utf8(&text).ok()?);
    }
    Some(match (&ty.kind, value) {
        (Kind::Named(id), _) => {
            let members = graph.fields(*id).iter().map(|field| Some((field.name.clone(), member(field, value)?)));
            Json::Object(members.collect::<Option<_>>()?)
        }
        (Kind::Array(item), Json::Array(items)) => {
            let convert = |value: &Json| match map_entry(graph, ty) {
                Some(fields) => fields.iter().map(|field| member(field, value)).collect::<Option<_>>().map(Json::Array),
                None => inner(item, value),
            };
            Json::Array(items.iter().map(convert).collect::<Option<_>>()?)
        }
        (Kind::Map(item), Json::Object(members)) => {
            let members = members.iter().map(|(key, value)| Some((key.clone(), inner(item, value)?)));
            Json::Object(members.collect::<Option<_>>()?)
        }
        _ => Json::Null,
    })
}
