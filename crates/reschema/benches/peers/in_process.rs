//! Rewrites values in memory, without Kafka: with our programs, with Connect's stack, and with `apache_avro::Value`.

use std::hint::black_box;

use apache_avro::Schema as TreeSchema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Tree;
use apache_avro::writer::datum::GenericDatumWriter;
use reschema_schema_model::Schema;
use reschema_testkit::{Codec, bytes, chain, plain};
use reschema_transform::{Chain, Input, Part, Plan, Record};
use serde_json::Value;

use crate::measure::{Spread, heading, nanos};
use crate::workloads::{FLATTEN, Workload, debezium, id_of, others};

/// A plan for each schema, and each value with the index of its plan.
struct Programs<'a> {
    plans: Vec<Plan>,
    values: Vec<(usize, &'a [u8])>,
}

impl<'a> Programs<'a> {
    fn new(workload: &'a Workload) -> Self {
        let chain = Chain::from_config(chain(&workload.steps)).unwrap();
        let schemas = &workload.capture.schemas;
        let inputs =
            schemas.iter().map(|schema| Input::Avro(Schema::parse(&schema.schema).unwrap())).chain([Input::Json]);
        let place = |value: &'a [u8]| {
            if workload.is_json() {
                (0, value)
            } else {
                (schemas.iter().position(|schema| schema.id == id_of(value)).unwrap(), &value[5..])
            }
        };
        Self {
            plans: inputs.map(|input| chain.plan("t", Input::Bytes, input)).collect(),
            values: workload.values().map(place).collect(),
        }
    }

    /// Each output's schema and bytes.
    fn outputs(&mut self) -> Vec<(Option<String>, Vec<u8>)> {
        let output = |(plan, value): &(usize, &[u8])| {
            let rewritten = self.plans[*plan].apply(Record::new(None, Some(value))).unwrap().unwrap();
            let mut out = Vec::new();
            rewritten.write(Part::Value, &mut out).unwrap();
            (rewritten.outcome().schema(Part::Value).map(Schema::to_string), out)
        };
        self.values.iter().map(output).collect()
    }
}

pub fn ours(workload: &Workload) -> Spread {
    let Programs { mut plans, values } = Programs::new(workload);
    let mut out = Vec::new();
    nanos(values.len(), || {
        for (plan, value) in &values {
            out.clear();
            plans[*plan]
                .apply(Record::new(None, Some(black_box(value))))
                .unwrap()
                .unwrap()
                .write(Part::Value, black_box(&mut out))
                .unwrap();
        }
    })
}

pub fn report() {
    heading(&["ns for each value", "reschema", "Connect", "Times less"]);
    for workload in [debezium()].into_iter().chain(others()) {
        let (theirs, outputs) = workload.java_in_process();
        assert_agreement(&workload, &outputs);
        let ours = ours(&workload);
        println!("| {} | {ours} | {theirs} | {:.0} |", workload.name, theirs.median() / ours.median());
    }
    println!("| Debezium: flatten alone | {} | | |", ours(&Workload { steps: vec![FLATTEN], ..debezium() }));
    println!("\nThrough `apache_avro::Value`, the first row takes {} ns.", trees(&debezium()));
}

/// Our outputs and Connect's may differ only where Connect puts a default in place of a null.
fn assert_agreement(workload: &Workload, theirs: &Value) {
    let ours = Programs::new(workload).outputs();
    assert_eq!(ours.len(), theirs.as_array().unwrap().len());
    for ((schema, ours), theirs) in ours.iter().zip(theirs.as_array().unwrap()) {
        let their_bytes = bytes(theirs["hex"].as_str().unwrap());
        let their_schema: Value = serde_json::from_str(theirs["schema"].as_str().unwrap()).unwrap();
        let [ours, mut theirs]: [Value; 2] = match schema {
            Some(schema) => [(&**schema, &ours[..]), (theirs["schema"].as_str().unwrap(), &their_bytes[5..])]
                .map(|(schema, datum)| plain(&Codec::new(schema).decode(datum).unwrap())),
            None => [ours, &their_bytes].map(|json| serde_json::from_slice(json).unwrap()),
        };
        let defaulted =
            their_schema["fields"].as_array().into_iter().flatten().filter(|field| !field["default"].is_null());
        for name in defaulted.filter_map(|field| field["name"].as_str()) {
            if ours[name].is_null() {
                theirs[name] = Value::Null;
            }
        }
        assert_eq!(ours, theirs, "{}", workload.name);
    }
}

/// Readers and writers are made once, and each leaf's union index is set directly, with no resolution.
fn trees(workload: &Workload) -> Spread {
    let mut programs = Programs::new(workload);
    let outputs = programs.outputs();
    let mut codecs = std::collections::BTreeMap::new();
    for ((plan, _), (schema, _)) in programs.values.iter().zip(&outputs) {
        codecs.entry(*plan).or_insert_with(|| {
            [&workload.capture.schemas[*plan].schema, schema.as_ref().unwrap()].map(|text| Codec::new(text))
        });
    }
    let tools = codecs.iter().map(|(plan, [input, output])| {
        let reader = GenericDatumReader::builder(&input.schema).build().unwrap();
        (*plan, (input, reader, output, GenericDatumWriter::builder(&output.schema).validate(false).build().unwrap()))
    });
    let tools: std::collections::BTreeMap<_, _> = tools.collect();
    let rewrite = |(plan, mut datum): (usize, &[u8]), out: &mut Vec<u8>| {
        let (input, reader, output, writer) = &tools[&plan];
        let mut flat = input.flatten(reader.read_value(&mut datum).unwrap(), "_");
        let (Tree::Record(leaves), TreeSchema::Record(record)) = (&mut flat, &output.schema) else {
            panic!("the output is a record")
        };
        for ((_, leaf), field) in leaves.iter_mut().zip(&record.fields) {
            if let TreeSchema::Union(union) = &field.schema {
                let index = union
                    .variants()
                    .iter()
                    .position(|branch| matches!(branch, TreeSchema::Null) == matches!(leaf, Tree::Null));
                *leaf = Tree::Union(index.unwrap() as u32, Box::new(std::mem::replace(leaf, Tree::Null)));
            }
        }
        out.clear();
        writer.write_value_ref(out, &flat).unwrap();
    };
    let mut out = Vec::new();
    for (value, (_, ours)) in programs.values.iter().zip(&outputs) {
        rewrite(*value, &mut out);
        assert_eq!(tools[&value.0].2.decode(&out).unwrap(), tools[&value.0].2.decode(ours).unwrap());
    }
    nanos(programs.values.len(), || {
        programs.values.iter().for_each(|value| rewrite(black_box(*value), black_box(&mut out)))
    })
}
