//! The records and chains that are measured.

use std::collections::{BTreeSet, HashMap};

use reschema_sandbox::{Capture, CapturedRecord, CapturedSchema};
use reschema_testkit::{Codec, chain, plain, record, testdata};
use reschema_transform::internal::write_long;
use serde_json::{Value, json};

use crate::measure::{Cost, Spread, cost};
use crate::support::{Folder, avro, java};

/// Connect cannot set a namespace alone, so both sides set the full name.
const RENAME: &str = "SetSchemaMetadata$Value schema.name=com.shop.Row";
pub const FLATTEN: &str = "Flatten$Value delimiter=_";

#[derive(Clone)]
pub struct Workload {
    pub name: &'static str,
    pub steps: Vec<&'static str>,
    /// The records and their schemas. A workload of JSON has no schemas.
    pub capture: Capture,
    /// How many records go through Kafka.
    pub size: usize,
    /// Each record that goes through Kafka gets a header with this many random bytes.
    pub random_bytes: usize,
}

fn capture(name: &str) -> Capture {
    let [schemas, records] = ["schemas", "records"].map(|file| testdata(&format!("captures/{name}/{file}.jsonl")));
    Capture::parse(&schemas, &records).unwrap()
}

pub fn debezium() -> Workload {
    Workload {
        name: "Debezium: flatten, rename",
        steps: vec![FLATTEN, RENAME],
        capture: capture("shop-debezium"),
        size: 1_000_000,
        random_bytes: 0,
    }
}

/// The recorded events repeat, and so compress far better than real ones.
pub fn debezium_with_random_content() -> Workload {
    Workload { name: "Debezium with 96 random bytes: flatten, rename", random_bytes: 96, ..debezium() }
}

pub fn others() -> [Workload; 4] {
    let five = vec![
        "io.debezium.transforms.ExtractNewRecordState delete.tombstone.handling.mode=rewrite-with-tombstone",
        "ReplaceField$Value exclude=avatar,note,attrs,referrer,GiftWrap",
        "ReplaceField$Value renames=id:key,OrderId:order,stock:units,dwell:millis",
        "Cast$Value spec=key:string,order:string,units:int64,millis:float64",
        "InsertField$Value static.field=env static.value=prod",
    ];
    let Capture { schemas, mut records } = capture("shop-debezium");
    let codecs: HashMap<_, _> = schemas.iter().map(|schema| (schema.id, Codec::new(&schema.schema))).collect();
    for value in records.iter_mut().filter_map(|record| record.value.as_mut()) {
        *value = plain(&codecs[&id_of(value)].decode(&value[5..]).unwrap()).to_string().into_bytes();
    }
    [
        Workload { name: "JDBC: rename", steps: vec![RENAME], capture: capture("shop-jdbc"), ..debezium() },
        Workload { name: "Debezium: unwrap, drop, rename, cast, insert", steps: five, ..debezium() },
        pages(|| fastrand::alphanumeric() as u8),
        Workload {
            name: "Schemaless JSON: flatten",
            steps: vec![FLATTEN],
            capture: Capture { schemas: Vec::new(), records },
            size: 500_000,
            random_bytes: 0,
        },
    ]
}

/// Records of 100 KB, whose bytes come from `text`.
pub fn pages(text: fn() -> u8) -> Workload {
    let schema = record("Page", &[("id", r#""long""#), ("body", &record("Body", &[("text", r#""string""#)]))]);
    let large = |n: i32| {
        let mut body = vec![2];
        write_long(100_000, &mut body);
        body.extend(std::iter::repeat_with(text).take(100_000));
        CapturedRecord { partition: n % Capture::PARTITIONS, ..avro("pages", &[0, 0, 0, 0, 1], &body) }
    };
    let capture = Capture {
        schemas: vec![CapturedSchema { subject: "pages-value".into(), id: 1, schema }],
        records: (0..30).map(large).collect(),
    };
    Workload { name: "100 KB records: flatten, rename", capture, size: 6000, ..debezium() }
}

pub fn id_of(framed: &[u8]) -> i32 {
    i32::from_be_bytes(framed[1..5].try_into().unwrap())
}

impl Workload {
    pub fn is_json(&self) -> bool {
        self.capture.schemas.is_empty()
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.capture.records.iter().filter_map(|record| record.value.as_deref())
    }

    pub fn topics(&self) -> BTreeSet<&str> {
        self.capture.records.iter().map(|record| record.topic.as_str()).collect()
    }

    pub fn config(&self) -> Value {
        chain(&self.steps).into_iter().collect()
    }

    /// Runs `Bench.java` with these members in its task. Returns its cost and the JSON that it prints.
    pub fn java(&self, mut task: Value) -> (Cost, Value) {
        let schemas = self.capture.schemas.iter().map(|schema| json!({ "id": schema.id, "schema": schema.schema }));
        task["config"] = self.config();
        task["schemas"] = schemas.collect();
        let cost = cost(java("Bench").arg(Folder::new().write("task", task.to_string()).path("task")));
        let answer = serde_json::from_str(cost.out.lines().last().unwrap()).unwrap();
        (cost, answer)
    }

    /// Runs Connect's stack without Kafka. Returns the nanoseconds for each value, and the outputs.
    pub fn java_in_process(&self) -> (Spread, Value) {
        let (_, mut answer) = self.java(json!({ "values": self.values().map(hex::encode).collect::<Vec<_>>() }));
        (Spread::of(answer["nanos"].as_f64()), answer["outputs"].take())
    }
}
