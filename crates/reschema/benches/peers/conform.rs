//! `Conform` in process: beside Java's resolving reader and writer for Avro, and beside Connect's converters for JSON.
//! Every value of the Debezium capture goes to the latest version of its subject, or from JSON to its own version.

use std::hint::black_box;

use reschema_schema_model::Schema;
use reschema_testkit::{Codec, bytes, plain};
use reschema_transform::{Chain, Input, Part, Plan, Record};
use serde_json::{Value, json};

use crate::measure::{Spread, cost, heading, nanos};
use crate::support::{Folder, java};
use crate::workloads::{debezium, id_of};

pub fn report() {
    heading(&["ns for each value", "reschema", "Peer", "Times less"]);
    for (name, is_json) in [
        ("Avro to Avro, beside Java's resolving reader and writer", false),
        ("JSON to Avro, beside Connect's converters", true),
    ] {
        let [ours, theirs] = measure(is_json);
        println!("| {name} | {ours} | {theirs} | {:.1} |", theirs.median() / ours.median());
    }
}

fn measure(is_json: bool) -> [Spread; 2] {
    let workload = debezium();
    let schemas = &workload.capture.schemas;
    let latest = |subject: &str| &schemas.iter().rfind(|version| version.subject == subject).unwrap().schema;
    let pairs: Vec<_> = schemas
        .iter()
        .map(|version| [&version.schema, if is_json { &version.schema } else { latest(&version.subject) }])
        .collect();
    let indexes: Vec<_> =
        workload.values().map(|value| schemas.iter().position(|version| version.id == id_of(value)).unwrap()).collect();
    let values: Vec<_> =
        indexes.iter().zip(workload.values()).map(|(pair, value)| json!([pair, hex::encode(&value[5..])])).collect();
    let task = json!({ "pairs": pairs, "values": values, "json": is_json });
    let peer = cost(java("ConformBench").arg(Folder::new().write("task", task.to_string()).path("task")));
    let answer: Value = serde_json::from_str(peer.out.lines().last().unwrap()).unwrap();
    let [inputs, outputs]: [Vec<_>; 2] = ["inputs", "outputs"]
        .map(|key| answer[key].as_array().unwrap().iter().map(|hex| bytes(hex.as_str().unwrap())).collect());

    let mut plans: Vec<_> = pairs.iter().map(|[input, output]| plan(input, output, is_json)).collect();
    let mut out = Vec::new();
    let mut rewrite = |pair: usize, input: &[u8], out: &mut Vec<u8>| {
        out.clear();
        plans[pair].apply(Record::new(None, Some(input))).unwrap().unwrap().write(Part::Value, out).unwrap();
    };
    for ((pair, input), theirs) in indexes.iter().zip(&inputs).zip(&outputs) {
        rewrite(*pair, input, &mut out);
        assert_agreement(pairs[*pair], &out, theirs);
    }
    let ours = nanos(inputs.len(), || {
        indexes.iter().zip(&inputs).for_each(|(pair, input)| rewrite(*pair, black_box(input), black_box(&mut out)));
    });
    [ours, Spread::of(answer["nanos"].as_f64())]
}

fn plan(input: &str, output: &str, is_json: bool) -> Plan {
    let mut keys =
        vec![("transforms", "c"), ("transforms.c.type", "Conform$Value"), ("transforms.c.schema.text", output)];
    // Java drops what the reader lacks.
    if !is_json {
        keys.push(("transforms.c.drop", "*"));
    }
    let input = if is_json { Input::Json } else { Input::Avro(Schema::parse(input).unwrap()) };
    Chain::from_config(keys).unwrap().plan("t", Input::Bytes, input)
}

/// The outputs may differ only in a product's price, whose scale changes. Java keeps its digits, and so misreads it.
fn assert_agreement([input, output]: [&String; 2], ours: &[u8], theirs: &[u8]) {
    if ours == theirs {
        return;
    }
    let codec = Codec::new(output);
    let [ours, theirs] = [ours, theirs].map(|datum| {
        let mut event = plain(&codec.decode(datum).unwrap());
        if input != output {
            for row in ["before", "after"] {
                if let Some(row) = event[row].as_object_mut() {
                    row.remove("price");
                }
            }
        }
        event
    });
    assert_eq!(ours, theirs);
}
