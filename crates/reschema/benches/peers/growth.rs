//! How the cost grows with ten times the records, the topics, the versions and the fields.

use reschema_sandbox::{Capture, CapturedSchema};
use reschema_testkit::record;
use serde_json::{Value, json};

use crate::in_process;
use crate::measure::heading;
use crate::over_kafka::{Arena, row, start_table};
use crate::support::avro;
use crate::workloads::{Workload, debezium};

pub fn report_backlog() {
    start_table("`run`");
    let arena = Arena::new(debezium(), Capture::PARTITIONS);

    measure(&arena, "1 million Debezium records", 1_000_000);
    arena.fill(9_000_000);
    measure(&arena, "10 million", 10_000_000);
}

pub fn report() {
    start_table("`run`");
    for (topics, versions) in [(100, 1), (1000, 1), (1, 100), (1, 1000)] {
        let name = if topics > 1 { format!("{topics} topics") } else { format!("{versions} versions") };
        let size = 1000 * topics * versions;
        measure(
            &Arena::new(Workload { size, ..synthetic(topics, versions, 20) }, 1),
            &format!("{name} of 1,000 records each"),
            size,
        );
    }
    println!();
    heading(&["In process", "ns for each value"]);
    for fields in [100, 1000] {
        println!("| {fields} fields | {} |", in_process::ours(&synthetic(1, 1, fields)));
    }
}

fn measure(arena: &Arena, name: &str, size: usize) {
    row(name, size, &[(); 3].map(|()| arena.ours("", size)));
}

/// One record for each version of each topic, with so many fields in an optional record.
pub fn synthetic(topics: usize, versions: usize, fields: usize) -> Workload {
    let inner: Vec<Value> = (0..fields).map(|index| json!({ "name": format!("f{index}"), "type": "long" })).collect();
    let inner = json!(["null", { "type": "record", "name": "Inner", "fields": inner }]).to_string();
    let mut capture = Capture::default();
    for (id, number) in (1_i32..).zip(0..topics * versions) {
        let topic = format!("t{}", number / versions);
        let schema = record("R", &[("a", &inner)]).replacen('{', &format!(r#"{{"doc":"{id}","#), 1);
        capture.records.push(avro(&topic, &[&[0][..], &id.to_be_bytes()].concat(), &vec![2; fields + 1]));
        capture.schemas.push(CapturedSchema { subject: format!("{topic}-value"), id, schema });
    }
    Workload { capture, ..debezium() }
}
