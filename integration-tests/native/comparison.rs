//! Both clients copy the same topics, which Java has written, and must give what an ordinary consumer sees there.

use reschema_sandbox::CapturedRecord;

use crate::support::{Kafka, Stage, java, succeed, wait_until};

const QUICK_CLEANER: &str = "log.cleaner.backoff.ms=100\nlog.cleaner.dedupe.buffer.size=4000000";
const TOPICS: [&str; 3] = ["mixed", "stamped", "compacted"];
/// How many records `OddBatches.java` commits to each topic, and how many it aborts.
const COMMITTED: usize = 5 * 342;
const ABORTED: usize = 5 * 60;

#[test]
fn both_clients_copy_the_same_records_on_kafka_4() {
    compare(&Kafka::start(1, QUICK_CLEANER));
}

#[test]
fn both_clients_copy_the_same_records_on_kafka_2_8() {
    compare(&Kafka::version_2_8(QUICK_CLEANER));
}

fn compare(kafka: &Kafka) {
    let stage = Stage::schemaless_on(&kafka.address);
    let sources = fill(&stage);
    let job = |name: &str, flags: &str| {
        format!(
            "--name {name} --topics {} --to {name}.${{topic}} --set value.format=bytes --set key.format=bytes {flags}",
            TOPICS.join(",")
        )
    };
    let copy = |name: &str, flags: &str| {
        // Targets that are not compacted show every record that was written.
        stage.create_all(TOPICS.iter().map(|topic| format!("{name}.{topic}")), 2);
        stage.run(&format!("run {} --until-end", job(name, flags))).expect(0, &[]);
        TOPICS.map(|topic| read(&stage, &format!("{name}.{topic}")))
    };

    let expected = copy("old", "--set kafka.client=librdkafka");
    for (source, copies) in sources.iter().zip(&expected) {
        let without_provenance = copies.iter().cloned().map(|mut copy| {
            assert_eq!(copy.headers.pop().unwrap().0, "reschema.source");
            copy
        });
        assert_same(&Vec::from_iter(without_provenance), source, "librdkafka");
    }
    let codecs =
        ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| (codec, format!("target.compression.type={codec}")));
    let others = [
        ("once", "delivery=exactly-once".to_owned()),
        // Nearly every reply then ends inside a batch.
        (
            "small",
            "source.fetch.max.bytes=3000 --set source.receive.message.max.bytes=2000000 --set target.batch.size=2000"
                .to_owned(),
        ),
    ];
    for (name, key) in codecs.iter().chain(&others) {
        let copies = copy(name, &format!("--set kafka.client=native --set {key}"));
        copies.iter().zip(&expected).for_each(|(copies, expected)| assert_same(copies, expected, name));
    }

    // Each client checks what the other has written.
    stage.run(&format!("verify {}", job("old", "--set kafka.client=native"))).expect(0, &[]);
    stage.run(&format!("verify {}", job("zstd", "--set kafka.client=librdkafka"))).expect(0, &[]);
    for (topic, level, count) in [
        ("compacted", "read_committed", sources[2].len()),
        ("stamped", "read_committed", COMMITTED),
        ("mixed", "read_uncommitted", COMMITTED + ABORTED),
    ] {
        let [native, old] = ["native", "librdkafka"].map(|client| {
            let flags = format!("--set kafka.client={client} --set source.isolation.level={level}");
            stage
                .run(&format!("cat {topic} --set value.format=bytes --set key.format=bytes {flags}"))
                .expect(0, &[])
                .out
        });
        assert!(native == old && native.lines().count() == count, "{topic}: {} lines", native.lines().count());
    }
}

/// Returns the topics' records.
fn fill(stage: &Stage) -> [Vec<CapturedRecord>; 3] {
    stage.create("mixed", 2, &[]);
    stage.create("stamped", 2, &[("message.timestamp.type", "LogAppendTime")]);
    stage.create(
        "compacted",
        2,
        &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1")],
    );
    succeed(java("OddBatches").arg(&stage.kafka).args(TOPICS));
    TOPICS.iter().for_each(|topic| stage.await_settled(topic));
    wait_until("compaction has left holes", || read(stage, "compacted").len() < COMMITTED / 2);
    // The cleaner must not take a record between two copies.
    stage.set("compacted", &[("cleanup.policy", "delete")]);
    let mut count = 0;
    wait_until("the cleaner has stopped", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        std::mem::replace(&mut count, read(stage, "compacted").len()) == count
    });

    let sources = TOPICS.map(|topic| read(stage, topic));
    assert_eq!([sources[0].len(), sources[1].len()], [COMMITTED; 2]);
    assert!(sources.iter().flatten().all(|record| record.value.as_deref() != Some(b"aborted")));
    assert!(sources[0].iter().zip(&sources[1]).all(|(own, stamped)| own.timestamp < stamped.timestamp));
    sources
}

fn read(stage: &Stage, topic: &str) -> Vec<CapturedRecord> {
    stage.read(topic).into_iter().map(|record| CapturedRecord { topic: String::new(), ..record }).collect()
}

#[track_caller]
fn assert_same(found: &[CapturedRecord], expected: &[CapturedRecord], name: &str) {
    found.iter().zip(expected).for_each(|(found, expected)| assert_eq!(found, expected, "{name}"));
    assert_eq!(found.len(), expected.len(), "{name}");
}
