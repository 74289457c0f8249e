//! `verify` beside `run` on the same job.

use reschema_sandbox::{Capture, CapturedRecord};

use crate::growth::synthetic;
use crate::measure::{Cost, Spread, cost, heading};
use crate::over_kafka::Arena;
use crate::workloads::{Workload, debezium};

const KEYED_PARTITIONS: i32 = 200;

pub fn report() {
    heading(&["Job", "`run`, ms", "`verify`, ms", "`verify`, CPU ns for each record", "`verify`, peak MB"]);
    compare("A million Debezium records", &Arena::new(debezium(), Capture::PARTITIONS), "");
    compare("300 topics of 1,000 records", &Arena::new(Workload { size: 300_000, ..synthetic(300, 1, 20) }, 1), "");
    let keyed = Arena::new(with_many_keys(), KEYED_PARTITIONS);
    compare("400,000 records in 200 partitions, `partitioning=key`", &keyed, "--set partitioning=key");
}

fn with_many_keys() -> Workload {
    let mut workload = Workload { size: 400_000, ..synthetic(1, 1, 20) };
    let model = workload.capture.records.remove(0);
    for number in 0..100_000 {
        let key = Some(format!("key-{number}").into_bytes());
        workload.capture.records.push(CapturedRecord { key, partition: number % KEYED_PARTITIONS, ..model.clone() });
    }
    workload
}

/// Each round writes to new topics, which `run` creates.
fn compare(name: &str, arena: &Arena, flags: &str) {
    let size = arena.workload.size;
    let mut runs = Vec::new();
    let mut verifications = Vec::new();
    for round in 0..3 {
        let flags = format!("{flags} --to round{round}.${{topic}}");
        runs.push(arena.ours(&flags, size));
        verifications.push(cost(&mut arena.command(&format!("verify {flags}"))));
    }
    let milliseconds = |costs: &[Cost]| Spread::of(costs.iter().map(|cost| cost.wall * 1e3));
    let cpu = Spread::of(verifications.iter().map(|cost| cost.cpu * 1e9 / size as f64));
    let memory = Spread::of(verifications.iter().map(|cost| cost.megabytes));
    println!("| {name} | {} | {} | {cpu} | {memory} |", milliseconds(&runs), milliseconds(&verifications));
}
