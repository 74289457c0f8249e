//! Tests with faults that are hard to provoke in a real broker. librdkafka's mock cluster returns error codes, and a
//! scripted broker sends malformed replies.

mod script;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::mocking::MockCluster;
use rdkafka::types::RDKafkaApiKey as Request;
use rdkafka::types::RDKafkaRespErr::*;

use self::script::{ScriptedBroker, ScriptedReply};
use super::{Fetcher, Producer};
use crate::{
    ClientSettings, DEFAULT_MAX_BATCH_BYTES, DeliveryId, Error, ErrorKind, Fetch, Headers, Next, OffsetRange,
    OutputBatch, OutputRecord, TopicPartition, librdkafka,
};

fn orders() -> TopicPartition {
    TopicPartition::new("orders", 0)
}

/// Writes these numbers as one delivery, and waits for its acknowledgement.
fn write(producer: &Producer, numbers: Range<u8>) -> Result<(), Error> {
    let mut batch = OutputBatch::new(orders());
    for number in numbers.clone() {
        let value = [number; 100];
        batch
            .push(&OutputRecord { key: None, value: Some(&value), timestamp: None, copied_headers: Headers::NONE }, []);
    }
    let id = DeliveryId(numbers.start.into());
    producer.send(id, vec![batch]);
    let deadline = Instant::now() + Duration::from_secs(60);
    while producer.poll(Duration::from_millis(20))? != [id] {
        assert!(Instant::now() < deadline, "no acknowledgement came");
    }
    Ok(())
}

fn read(fetcher: &mut impl Fetch, offsets: Range<i64>) -> Result<Vec<u8>, Error> {
    let mut numbers = Vec::new();
    fetcher.fetch(&[(orders(), OffsetRange { start: offsets.start, end: offsets.end })], |batch| {
        numbers.extend(batch.records().map(|record| record.value.unwrap()[0]));
        Ok::<_, Error>(Next::Continue)
    })?;
    Ok(numbers)
}

#[test]
fn records_keep_their_order_through_errors_new_leaders_and_lost_brokers() {
    let cluster = MockCluster::new(3).unwrap();
    cluster.create_topic("orders", 1, 3).unwrap();
    let settings = ClientSettings::for_servers(&cluster.bootstrap_servers());
    // Four records fit a batch.
    let producer = Producer::new(&settings, 650).unwrap();
    let mut fetcher = Fetcher::new(&settings).unwrap();
    cluster.request_errors(Request::InitProducerId, &[RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS]);
    for (leader, start) in [(1, 0), (2, 10), (3, 20)] {
        cluster.partition_leader("orders", 0, Some(leader)).unwrap();
        if leader == 3 {
            cluster.broker_down(2).unwrap();
        }
        cluster
            .request_errors(Request::Produce, &[RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, RD_KAFKA_RESP_ERR__TRANSPORT]);
        write(&producer, start..start + 10).unwrap();
        cluster.request_errors(Request::Fetch, &[RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH, RD_KAFKA_RESP_ERR__TRANSPORT]);
        assert_eq!(read(&mut fetcher, 1..i64::from(start) + 9).unwrap(), Vec::from_iter(1..start + 9));
    }
    let mut other_client = librdkafka::Fetcher::new(&settings, "tests").unwrap();
    assert_eq!(read(&mut other_client, 0..30).unwrap(), Vec::from_iter(0..30));
}

#[test]
fn nothing_is_written_after_a_batch_that_has_failed() {
    for (code, kind) in [
        (RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorKind::Transient),
        (RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID, ErrorKind::Transient),
        (RD_KAFKA_RESP_ERR_INVALID_RECORD, ErrorKind::Permanent),
        (RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, ErrorKind::Denied),
    ] {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 1, 1).unwrap();
        let settings = ClientSettings::for_servers(&cluster.bootstrap_servers());
        cluster.request_errors(Request::Produce, &[code]);
        let producer = Producer::new(&settings, 650).unwrap();
        assert_eq!(write(&producer, 0..10).unwrap_err().kind, kind);
        assert!(write(&producer, 10..20).is_err());
        write(&Producer::new(&settings, 650).unwrap(), 99..100).unwrap();
        assert_eq!(read(&mut Fetcher::new(&settings).unwrap(), 0..1).unwrap(), [99]);
    }
}

#[test]
fn a_batch_whose_fate_is_unknown_is_sent_again_byte_for_byte() {
    const DUPLICATE_SEQUENCE_NUMBER: i16 = 46;
    const NOT_ENOUGH_REPLICAS_AFTER_APPEND: i16 = 20;
    let broker = ScriptedBroker::start(vec![
        ScriptedReply::Close,
        ScriptedReply::produced(NOT_ENOUGH_REPLICAS_AFTER_APPEND, 0),
        ScriptedReply::produced(DUPLICATE_SEQUENCE_NUMBER, 0),
        ScriptedReply::produced(0, 0),
    ]);
    let producer = Producer::new(&broker.settings(), DEFAULT_MAX_BATCH_BYTES).unwrap();
    write(&producer, 0..3).unwrap();
    write(&producer, 3..4).unwrap();
    let requests = broker.requests();
    assert!(requests[0].body == requests[1].body && requests[0].body == requests[2].body);
    assert_eq!(
        Vec::from_iter(requests.iter().map(|request| (request.acks(), request.sequence()))),
        [(-1, 0), (-1, 0), (-1, 0), (-1, 3)]
    );
}

#[test]
fn a_broker_that_throttles_is_left_alone_for_as_long_as_it_asks() {
    let broker = ScriptedBroker::start(vec![ScriptedReply::produced(0, 300), ScriptedReply::produced(0, 0)]);
    let producer = Producer::new(&broker.settings(), DEFAULT_MAX_BATCH_BYTES).unwrap();
    write(&producer, 0..1).unwrap();
    write(&producer, 1..2).unwrap();
    let writes = broker.requests();
    assert!(writes[1].received_at - writes[0].received_at >= Duration::from_millis(300));

    let broker =
        ScriptedBroker::start(vec![ScriptedReply::fetched(&[], 300), ScriptedReply::fetched(writes[0].batch(), 0)]);
    assert_eq!(read(&mut Fetcher::new(&broker.settings()).unwrap(), 0..1).unwrap(), [0]);
    let reads = broker.requests();
    assert!(reads[1].received_at - reads[0].received_at >= Duration::from_millis(300));
}

#[test]
fn a_corrupt_or_oversize_reply_is_an_error() {
    let broker = ScriptedBroker::start(vec![ScriptedReply::produced(0, 0), ScriptedReply::Body(vec![0; 8])]);
    let producer = Producer::new(&broker.settings(), DEFAULT_MAX_BATCH_BYTES).unwrap();
    write(&producer, 0..3).unwrap();
    assert!(write(&producer, 3..4).unwrap_err().reason.contains("it leaves out orders, partition 0"));

    let batch = broker.requests()[0].batch().to_vec();
    let flipped = [&batch[..batch.len() - 1], &[0xaa]].concat();
    for (reply, why) in [
        (ScriptedReply::fetched(&flipped, 0), "its CRC does not match"),
        (ScriptedReply::fetched(&batch[..batch.len() - 1], 0), "is cut short"),
        (ScriptedReply::Body(vec![0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff]), "the reply is damaged"),
        (ScriptedReply::Body(vec![0; 2]), "the reply is damaged"),
        (ScriptedReply::Raw(vec![0, 0, 0, 4, 9, 9, 9, 9]), "it answers another request"),
        (ScriptedReply::Raw(b"HTTP/1.1 400".to_vec()), "receive.message.max.bytes"),
    ] {
        let broker = ScriptedBroker::start(vec![reply]);
        let error = read(&mut Fetcher::new(&broker.settings()).unwrap(), 0..3).unwrap_err();
        assert!(error.kind == ErrorKind::Permanent && error.reason.contains(why), "{error}");
    }
    let broker = ScriptedBroker::start(vec![ScriptedReply::fetched(&batch, 0)]);
    let error = read(&mut Fetcher::new(&broker.settings()).unwrap(), 7..9).unwrap_err();
    assert!(error.reason.contains("at offset 7 is cut short or missing"), "{error}");
}

#[test]
fn a_bootstrap_server_that_is_no_broker_is_skipped() {
    let web_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let wrong = web_server.local_addr().unwrap();
    std::thread::spawn(move || {
        // The sockets stay open, so that the answer is read.
        let answer = |mut socket: TcpStream| socket.write_all(b"HTTP/1.1 400").map(|()| socket);
        web_server.incoming().flatten().map(answer).collect::<Vec<_>>()
    });
    // A client begins with any of its servers.
    for _ in 0..8 {
        let broker = ScriptedBroker::start(vec![ScriptedReply::produced(0, 0)]);
        let settings = ClientSettings::for_servers(&format!("{wrong},{}", broker.settings().servers().unwrap()));
        write(&Producer::new(&settings, DEFAULT_MAX_BATCH_BYTES).unwrap(), 0..1).unwrap();
    }
}
