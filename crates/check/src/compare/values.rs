//! Whether a value that the decoder reads without complaint is still the value that was written.

use reschema_schema_model::graph::{Attributes, Body, Graph, Json, Kind, Primitive, Temporal, Type};
use reschema_transform::internal::write_long;

use super::hazard::{Affects, Hazard, Probe, ReadResult};
use crate::rules;

const NEW_FIELD: &str = "keep the field as it was and add a new one, or write the new version to another topic";

/// The hazards of reading the writer's type `w` as the reader's type `r`. Neither is a union, and the decoder accepts
/// the pair.
pub(super) fn compare(writer: &Graph, w: &Type, reader: &Graph, r: &Type) -> Vec<Hazard> {
    let was = writer.attributes(w);
    let is = reader.attributes(r);
    let misread = |rule, message| {
        let keeps_bytes =
            !matches!(r.kind, Kind::Primitive(Primitive::Float | Primitive::Double)) && writer.record(w).is_none();
        let probe = keeps_bytes.then(|| Probe { written: sample_value(writer, w), read: ReadResult::As(r.clone()) });
        let spares_zero = rule != rules::MEANING_CHANGED;
        let affects = if keeps_bytes { Affects::Reinterpreted { spares_zero } } else { Affects::All };
        Hazard { rule, message, remedy: NEW_FIELD.to_owned(), probe, affects }
    };
    let mut faults = Vec::new();
    match (was.decimal_scale().zip(is.decimal_scale()), w.temporal().zip(r.temporal())) {
        (Some((written, read)), _) => {
            if written != read {
                faults.push(misread(
                    rules::SCALE_CHANGED,
                    format!("a decimal that is written with scale {written} is read with scale {read}"),
                ));
            }
            if let Some((written, read)) = precision(was).zip(precision(is)).filter(|(written, read)| read < written) {
                let message = format!(
                    "a decimal of precision {written} is read with precision {read}, so some readers round it or fail"
                );
                let affects = Affects::LongerThan(read as usize);
                faults.push(Hazard { probe: None, affects, ..misread(rules::PRECISION_NARROWED, message) });
            }
        }
        (_, Some((written, read))) if written == read => {}
        (_, Some((written, read))) if written.0 == read.0 => {
            faults.push(misread(rules::TIME_UNIT_CHANGED, describe_change(was, is)))
        }
        _ if was.logical_name() != is.logical_name() => {
            faults.push(misread(rules::MEANING_CHANGED, describe_change(was, is)))
        }
        _ => {}
    }
    if let (Kind::Primitive(w), Kind::Primitive(r)) = (&w.kind, &r.kind) {
        faults.extend(lossy_promotion(*w, *r, was.logical_name().or(is.logical_name()).is_none()));
    }
    faults
}

fn describe_change(was: &Attributes, is: &Attributes) -> String {
    let [was, is] = [was, is].map(|attributes| attributes.logical_name().unwrap_or("a plain value"));
    format!("what is written as {was} is read as {is}")
}

fn precision(attributes: &Attributes) -> Option<i64> {
    let in_parameters =
        || attributes.get("connect.parameters")?.get("connect.decimal.precision")?.as_str()?.parse().ok();
    attributes.get("precision").and_then(Json::as_i64).or_else(in_parameters).filter(|digits| *digits > 0)
}

fn lossy_promotion(writer: Primitive, reader: Primitive, is_plain: bool) -> Option<Hazard> {
    let (written, read, what) = match (writer, reader) {
        (Primitive::Int | Primitive::Long, Primitive::Float) => {
            (long((1 << 24) + 1), Json::Number(format!("{}.0", 1 << 24)), "large numbers are rounded")
        }
        (Primitive::Long, Primitive::Double) => {
            (long((1 << 53) + 1), Json::Number(format!("{}.0", 1_i64 << 53)), "large numbers are rounded")
        }
        (Primitive::Bytes, Primitive::String) => {
            (vec![2, 0xff], Json::String("\u{fffd}".into()), "bytes that are not UTF-8 are replaced")
        }
        _ => return None,
    };
    Some(Hazard {
        rule: rules::LOSSY_PROMOTION,
        message: format!("{} is read as {}, so {what}", writer.name(), reader.name()),
        remedy: "keep the type, unless no such value is ever written".to_owned(),
        probe: is_plain.then_some(Probe { written: Some(written), read: ReadResult::Value(read) }),
        affects: if is_plain { Affects::LostIn(reader) } else { Affects::Nothing },
    })
}

/// A value of a primitive or fixed type that shows its scale or unit, encoded.
pub(super) fn sample_value(graph: &Graph, ty: &Type) -> Option<Vec<u8>> {
    const SECOND: i64 = 1_000_000_000;
    let attributes = graph.attributes(ty);
    let decimal: &[u8] = if precision(attributes).is_some_and(|digits| digits < 5) { &[7] } else { &[0, 0xaa, 0x5c] };
    let sized = |bytes: &[u8]| [&long(bytes.len() as i64), bytes].concat();
    Some(match (&ty.kind, graph.definition(ty).map(|definition| &definition.body)) {
        (Kind::Primitive(Primitive::Int | Primitive::Long), _) => long(match ty.temporal() {
            // 2024-01-02 at 03:04:05.
            Some((Temporal::TimeOfDay | Temporal::Duration, unit)) => 11_045 * SECOND / unit,
            Some((_, unit)) if ty.kind == Kind::Primitive(Primitive::Long) || unit > SECOND => {
                1_704_164_645 * SECOND / unit
            }
            _ => 42,
        }),
        (Kind::Primitive(Primitive::Bytes), _) if attributes.decimal_scale().is_some() => sized(decimal),
        (Kind::Primitive(Primitive::Bytes | Primitive::String), _) => sized(b"text"),
        (Kind::Primitive(Primitive::Boolean), _) => vec![1],
        (Kind::Primitive(Primitive::Float), _) => 1.5_f32.to_le_bytes().into(),
        (Kind::Primitive(Primitive::Double), _) => 1.5_f64.to_le_bytes().into(),
        (_, Some(Body::Fixed { size: size @ 1..=64 })) => {
            let digits = if *size < decimal.len() { &[7] } else { decimal };
            [&vec![0; size - digits.len()], digits].concat()
        }
        _ => return None,
    })
}

pub(super) fn long(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_long(value, &mut bytes);
    bytes
}
