//! Peak memory when a small fetch decompresses to hundreds of times its size.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use reschema_sandbox::Capture;

use crate::measure::{cost, heading};
use crate::over_kafka::Arena;
use crate::workloads::{Workload, pages};

const RECORDS: usize = 10_000;

pub fn report() {
    heading(&["Peak MB for a gigabyte of padded records", "`run`", "`verify`", "`plan --scan`", "`run` on librdkafka"]);
    for codec in ["zstd", "gzip"] {
        let arena = Arena::new(Workload { size: 0, ..pages(|| b' ') }, Capture::PARTITIONS);
        fill(&arena, codec);
        let run = arena.ours("", RECORDS).megabytes;
        let [verify, plan] = ["verify", "plan --scan"].map(|command| cost(&mut arena.command(command)).megabytes);
        let old = arena.ours("--set kafka.client=librdkafka", RECORDS).megabytes;
        println!("| {codec}, in batches of 50 MB | {run:.0} | {verify:.0} | {plan:.0} | {old:.0} |");
    }
}

fn fill(arena: &Arena, codec: &str) {
    let mut config = arena.stage.client();
    config.set("compression.type", codec).set("linger.ms", "5000").set("queue.buffering.max.kbytes", "2000000");
    let producer: BaseProducer =
        config.set("batch.size", "50000000").set("message.max.bytes", "60000000").create().unwrap();
    for record in arena.workload.capture.records.iter().cycle().take(RECORDS) {
        let value = record.value.as_ref().unwrap();
        producer.send(BaseRecord::<(), _>::to(&record.topic).partition(record.partition).payload(value)).unwrap();
    }
    producer.flush(Duration::from_secs(120)).unwrap();
}
