//! The chain, through its public API.

mod config;
mod confluent;
mod conform;
mod conform_json;
mod connect;
mod conversions;
mod fields;
mod flatten;
mod items;
mod json;
mod json_output;
mod logical_types;
mod names;
mod predicates;
mod properties;
mod scanning;
mod schema_only;
mod unwrap;

use reschema_schema_model::Schema;
use reschema_testkit::{Codec, bytes, plain, record};
use reschema_transform::{Chain, Error, Finding, Input, Outcome, Part, Plan, Record};
use serde_json::{Value, json};

const INT: &str = r#""int""#;
const LONG: &str = r#""long""#;
const TEXT: &str = r#""string""#;
const FLAT: &str = "Flatten$Value delimiter=_";

fn chain(steps: &[&str]) -> Chain {
    Chain::from_config(reschema_testkit::chain(steps)).unwrap()
}

fn plan(steps: &[&str], schema: &str) -> Plan {
    chain(steps).plan("db-orders", Input::Bytes, Input::Avro(Schema::parse(schema).unwrap()))
}

fn outcome(steps: &[&str], schema: &str) -> Outcome {
    plan(steps, schema).outcomes(&[Part::Value]).unwrap().remove(0)
}

/// The schema that values of `schema` get.
fn rewritten(steps: &[&str], schema: &str) -> Value {
    parse(&outcome(steps, schema).schema(Part::Value).unwrap().to_string())
}

fn refusal(steps: &[&str], schema: &str) -> Finding {
    plan(steps, schema).outcomes(&[Part::Value]).unwrap_err().remove(0)
}

fn value(plan: &mut Plan, datum: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    let mut out = Vec::new();
    Ok(plan.apply(Record::new(None, Some(datum)))?.unwrap().write(Part::Value, &mut out)?.then_some(out))
}

#[track_caller]
fn assert_body(steps: &[&str], schema: &str, before: &str, after: &str) {
    assert_eq!(value(&mut plan(steps, schema), &bytes(before)).unwrap(), Some(bytes(after)));
}

/// What a record becomes, in the form of `vectors/connect.jsonl`; null if it is dropped.
fn shown(plan: &mut Plan, record: Record<'_>) -> Result<Value, Error> {
    let Some(rewritten) = plan.apply(record)? else { return Ok(Value::Null) };
    let mut shown = json!({ "topic": rewritten.outcome().topic() });
    for part in Part::BOTH {
        let mut out = Vec::new();
        let schema = rewritten.write(part, &mut out)?.then(|| rewritten.outcome().schema(part).unwrap().to_string());
        shown[part.to_string()] =
            schema.map_or(Value::Null, |schema| plain(&Codec::new(&schema).decode(&out).unwrap()));
    }
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let kept =
        record.headers().iter().filter(|(name, _)| !rewritten.dropped_headers().iter().any(|dropped| dropped == name));
    let mut headers: Vec<_> = kept.map(|(name, value)| json!([name, value.map(text)])).collect();
    for (index, name) in rewritten.added_headers().iter().enumerate() {
        let mut out = Vec::new();
        headers.push(json!([name, rewritten.write_header(index, &mut out)?.then(|| text(&out))]));
    }
    shown["headers"] = headers.into();
    Ok(shown)
}

/// What a value of `schema` becomes, as another decoder reads it; or why it is refused.
fn migrate(plan: &mut Plan, schema: &str, input: &Value) -> Result<Value, String> {
    decoded(plan, &Codec::new(schema).encode(input))
}

fn decoded(plan: &mut Plan, input: &[u8]) -> Result<Value, String> {
    let shown = shown(plan, Record::new(None, Some(input))).map_err(|error| error.to_string())?;
    Ok(shown["value"].clone())
}

/// A step that conforms values to `schema`.
fn conform(schema: &str, options: &str) -> String {
    format!("Conform$Value schema.text={} {options}", parse(schema)).trim().to_owned()
}

fn optional(ty: &str) -> String {
    format!(r#"["null",{ty}]"#)
}

fn array(items: &str) -> String {
    format!(r#"{{"type":"array","items":{items}}}"#)
}

fn map(values: &str) -> String {
    format!(r#"{{"type":"map","values":{values}}}"#)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
