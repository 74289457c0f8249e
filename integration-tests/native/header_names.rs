//! A header name that is not UTF-8, which Kafka takes and no ordinary client can write.

use std::time::Duration;

use reschema_kafka::{
    ClientSettings, DEFAULT_MAX_BATCH_BYTES, DeliveryId, Error, Fetch, FetchedBatches, Fetcher, Next, OffsetRange,
    OutputBatch, OutputRecord, PollLimit, Produce, Producer, RecordReader, TopicPartition,
};

use crate::support::{Stage, json_job, wait_until};

#[test]
fn it_reaches_the_dead_letter_topic_as_it_is_or_the_job_says_which_client_can_do_that() {
    let stage = Stage::schemaless();
    let settings = ClientSettings::for_servers(&stage.kafka);
    for (topic, keys, is_refused_at_first) in
        [("misnamed", "delivery=at-least-once", false), ("misnamed-once", "delivery=exactly-once", true)]
    {
        stage.create(topic, 1, &[]);
        write_illegal_name(&settings, topic);
        let letters = format!("{topic}-letters");
        let run = format!(
            "run {} --until-end --set {keys} --set errors.tolerance=all --set errors.deadletterqueue.topic.name={letters}",
            json_job(topic)
        );
        if is_refused_at_first {
            stage.run(&run).expect(2, &["not UTF-8", "set kafka.client=librdkafka"]);
            stage.run(&format!("{run} --set kafka.client=librdkafka")).expect(0, &[]);
        } else {
            stage.run(&run).expect(0, &[]);
        }

        stage.await_settled(&letters);
        let range = (TopicPartition::new(&letters, 0), OffsetRange { start: 0, end: stage.end(&letters) });
        let mut are_names_legal = Vec::new();
        let read = Fetcher::new(&settings, "tests").unwrap().fetch(&[range], |batch| {
            are_names_legal.extend(batch.records().map(|letter| letter.headers.read_into(&mut Vec::new()).is_ok()));
            Ok::<_, Error>(Next::Continue)
        });
        assert_eq!((read, are_names_legal), (Ok(()), vec![false]));
    }
}

/// Reads a batch that is put together by hand, and writes its record with the headers that it has.
fn write_illegal_name(settings: &ClientSettings, topic: &str) {
    // No key, the value `{}`, and one header with the name 0xff and no value. The numbers are zigzag varints.
    let record = [22, 0, 0, 0, 1, 4, b'{', b'}', 2, 2, 0xff, 1];
    let checked = [&[0; 36][..], &1_i32.to_be_bytes(), &record].concat();
    let length = checked.len() as u32 + 9;
    let crc = crc_fast::crc32_iscsi(&checked);
    let batch = [&[0; 8][..], &length.to_be_bytes(), &[0, 0, 0, 0, 2], &crc.to_be_bytes(), &checked].concat();

    let partition = TopicPartition::new(topic, 0);
    let fetched = FetchedBatches::read(batch.into(), 0, 1, Vec::new()).unwrap();
    let read = RecordReader::new(fetched, 100).read(&partition, PollLimit::DEFAULT).unwrap().unwrap();
    let mut output = OutputBatch::new(partition);
    for record in read.records() {
        output.push(
            &OutputRecord { key: None, value: record.value, timestamp: None, copied_headers: record.headers },
            [],
        );
    }
    let mut producer = Producer::new(settings, DEFAULT_MAX_BATCH_BYTES, None).unwrap();
    producer.send(DeliveryId(1), vec![output]);
    wait_until("the record is written", || !producer.poll(Duration::ZERO).unwrap().is_empty());
}
