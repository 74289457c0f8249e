//! JSON with its schema in every message: our converter and transforms, and Connect's.

use std::hint::black_box;

use reschema_schema_model::Schema;
use reschema_testkit::{bytes, chain};
use reschema_transform::{Chain, Converter, DecimalFormat, Envelope, Format, Input, Part, Plan, Record};
use serde_json::{Value, json};

use crate::measure::{Spread, heading, nanos};
use crate::workloads::{Workload, debezium, id_of, others};

const CONVERTER: Converter = Converter::Json(Envelope::Always, DecimalFormat::Base64);

pub fn report() {
    heading(&["ns for each value", "Bytes", "reschema", "Connect", "Times less"]);
    let [jdbc, five_steps, ..] = others();
    for workload in [debezium(), jdbc, five_steps] {
        let values = envelopes(&workload);
        let task = json!({ "envelopes": true, "values": values.iter().map(hex::encode).collect::<Vec<_>>() });
        let (_, answer) = workload.java(task);
        let theirs = Spread::of(answer["nanos"].as_f64());

        let steps = Chain::from_config(chain(&workload.steps)).unwrap();
        let mut plan = steps.plan("t", Input::Bytes, Input::Converter(CONVERTER));
        let mut out = Vec::new();
        for (value, output) in values.iter().zip(answer["outputs"].as_array().unwrap()) {
            rewrite(&mut plan, value, &mut out);
            assert_agreement(&out, &bytes(output["hex"].as_str().unwrap()));
        }
        let ours = nanos(values.len(), || {
            values.iter().for_each(|value| rewrite(&mut plan, black_box(value), black_box(&mut out)));
        });
        let size = values.iter().map(Vec::len).sum::<usize>() / values.len();
        println!("| {} | {size} | {ours} | {theirs} | {:.0} |", workload.name, theirs.median() / ours.median());
    }
}

fn envelopes(workload: &Workload) -> Vec<Vec<u8>> {
    let to_envelope = Chain::default().with_output_format(Part::Value, Format::Converter(CONVERTER));
    let envelope = |framed: &[u8]| {
        let schema = workload.capture.schemas.iter().find(|schema| schema.id == id_of(framed)).unwrap();
        let input = Input::Avro(Schema::parse(&schema.schema).unwrap());
        let mut out = Vec::new();
        rewrite(&mut to_envelope.plan("t", Input::Bytes, input), &framed[5..], &mut out);
        out
    };
    workload.values().map(envelope).collect()
}

fn rewrite(plan: &mut Plan, value: &[u8], out: &mut Vec<u8>) {
    out.clear();
    plan.apply(Record::new(None, Some(value))).unwrap().unwrap().write(Part::Value, out).unwrap();
}

/// The payloads may differ only where Connect puts a default in place of a null.
fn assert_agreement(ours: &[u8], theirs: &[u8]) {
    let [ours, mut theirs]: [Value; 2] = [ours, theirs].map(|text| serde_json::from_slice(text).unwrap());
    for field in theirs["schema"]["fields"].as_array().unwrap().clone() {
        let name = field["field"].as_str().unwrap();
        if !field["default"].is_null() && ours["payload"][name].is_null() {
            theirs["payload"][name] = Value::Null;
        }
    }
    assert_eq!(ours["payload"], theirs["payload"]);
}
