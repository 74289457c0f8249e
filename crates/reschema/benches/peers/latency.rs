//! How long a record takes through a running job, and how long the first takes from the start.

use std::collections::HashMap;
use std::process::{Child, Stdio};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::measure::{RUNS, Spread, heading};
use crate::over_kafka::Arena;
use crate::workloads::{Workload, debezium};

const TOPIC: &str = "shop.public.orders";
const RECORDS: usize = 4000;

pub fn report() {
    let mut workload = debezium();
    workload.capture.records.retain(|record| record.topic == TOPIC && record.partition == 0);
    let arena = Arena::new(Workload { size: 1, ..workload }, 1);
    let start = || {
        let reader = tail(&arena, &format!("out.{TOPIC}"));
        arena.next_name();
        let began = Instant::now();
        let job = arena.command("run").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        (arrivals(&reader, 1)[0].duration_since(began).as_secs_f64() * 1e3, job)
    };
    let stop = |mut job: Child| job.kill().and_then(|()| job.wait()).unwrap();
    let mut starts = Vec::new();
    // The first round only warms up.
    for round in 0..=RUNS {
        let (millis, job) = start();
        stop(job);
        if round > 0 {
            starts.push(millis);
        }
    }
    let (_, job) = start();
    let added: Vec<_> = (0..=RUNS).map(|_| added_latency(&arena)).skip(1).collect();
    stop(job);
    heading(&["Measure", "ms"]);
    println!("| Start to first record written | {} |", Spread::of(starts));
    for (name, share) in [("median", 0.5), ("99th percentile", 0.99)] {
        println!(
            "| Added latency at 1,000 records a second, {name} | {} |",
            Spread::of(added.iter().map(|run| run.at(share)))
        );
    }
}

/// Measures the time from when a reader of the source sees a record until a reader of the target sees its copy.
fn added_latency(arena: &Arena) -> Spread {
    let readers = [TOPIC.to_owned(), format!("out.{TOPIC}")].map(|topic| tail(arena, &topic));
    let producer: ThreadedProducer<DefaultProducerContext> =
        arena.stage.client().set("linger.ms", "0").create().unwrap();
    let [source, target] = scope(|scope| {
        let watchers = readers.each_ref().map(|reader| scope.spawn(|| arrivals(reader, RECORDS)));
        let record = &arena.workload.capture.records[0];
        let began = Instant::now();
        for number in 0..RECORDS {
            sleep((began + Duration::from_millis(number as u64)).saturating_duration_since(Instant::now()));
            producer
                .send(BaseRecord::to(TOPIC).key(record.key.as_ref().unwrap()).payload(record.value.as_ref().unwrap()))
                .unwrap();
        }
        watchers.map(|watcher| watcher.join().unwrap())
    });
    Spread::of(
        source.iter().zip(target).map(|(source, target)| target.saturating_duration_since(*source).as_secs_f64() * 1e3),
    )
}

/// A reader at the end of a topic.
fn tail(arena: &Arena, topic: &str) -> BaseConsumer {
    let reader = arena.stage.consumer("bench");
    let end = Offset::Offset(arena.stage.end(topic));
    reader
        .assign(&TopicPartitionList::from_topic_map(&HashMap::from([((topic.to_owned(), 0), end)])).unwrap())
        .unwrap();
    assert!(reader.poll(Duration::from_secs(30)).unwrap().is_err(), "it is at the end");
    reader
}

fn arrivals(reader: &BaseConsumer, count: usize) -> Vec<Instant> {
    let records = std::iter::repeat_with(|| reader.poll(Duration::from_secs(30)).unwrap()).flatten();
    records.inspect(|record| assert!(record.payload().is_some())).map(|_| Instant::now()).take(count).collect()
}
