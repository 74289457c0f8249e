//! Tests with batches that are hard to get from a real broker. `integration-tests/native` reads batches that Java has
//! written.

use bytes::Bytes;

use super::header::{BatchHeader, CONTROL, TRANSACTIONAL};
use super::*;
use crate::{Compression, HeaderReader, Headers, OwnedRecord, PollLimit, TopicPartition};

const MAX_RECORD_BYTES: usize = 1 << 20;
const HIGH_WATERMARK: i64 = 100;
const SEQUENCE: Sequence = Sequence { producer_id: 1, producer_epoch: 0, number: 0 };

/// A batch with a record at each of these offset deltas.
fn batch(header: BatchHeader, deltas: &[i64], key: &[u8]) -> Vec<u8> {
    let mut records = Vec::new();
    for delta in deltas {
        let mut record = vec![0];
        varint::write(-delta, &mut record);
        varint::write(*delta, &mut record);
        write_body(&RecordBody { key: Some(key), ..RecordBody::default() }, [("h", None)], &mut record);
        varint::write_bytes(Some(&record), &mut records);
    }
    with_header(BatchHeader { record_count: deltas.len() as i32, ..header }, &records)
}

fn with_header(header: BatchHeader, records: &[u8]) -> Vec<u8> {
    let mut batch = vec![0; HEADER_BYTES];
    header.compression().unwrap().compress(records, &mut batch).unwrap();
    header.write(&mut batch);
    batch
}

fn at(base_offset: i64, last_offset_delta: i32) -> BatchHeader {
    BatchHeader { base_offset, last_offset_delta, ..BatchHeader::default() }
}

fn transactional(offset: i64, producer_id: i64) -> Vec<u8> {
    batch(BatchHeader { attributes: TRANSACTIONAL, producer_id, ..at(offset, 0) }, &[0], b"k")
}

fn marker(offset: i64, producer_id: i64, commits: bool) -> Vec<u8> {
    let header = BatchHeader { attributes: TRANSACTIONAL | CONTROL, producer_id, ..at(offset, 0) };
    batch(header, &[0], &[0, 0, 0, commits.into()])
}

struct ReadOutcome {
    records: Vec<OwnedRecord>,
    position: i64,
    error: Option<String>,
}

impl ReadOutcome {
    fn of(bytes: &[u8], offset: i64, aborted: Vec<AbortedTransaction>) -> Self {
        let mut read = Self { records: Vec::new(), position: offset, error: None };
        read.error = read.fill(bytes, aborted).err().map(|error| error.to_string());
        read
    }

    fn fill(&mut self, bytes: &[u8], aborted: Vec<AbortedTransaction>) -> Result<(), BatchError> {
        let fetched = FetchedBatches::read(Bytes::copy_from_slice(bytes), self.position, HIGH_WATERMARK, aborted)?;
        let mut reader = RecordReader::new(fetched, MAX_RECORD_BYTES);
        while !reader.is_finished() {
            let batch = reader.read(&TopicPartition::new("t", 0), PollLimit { records: 3, bytes: 1000 })?;
            self.records.extend(batch.iter().flat_map(|batch| batch.records()).map(|record| OwnedRecord::of(&record)));
            self.position = reader.position();
        }
        Ok(())
    }

    fn offsets(&self) -> Vec<i64> {
        self.records.iter().map(|record| record.offset).collect()
    }
}

fn random_records(random: &mut fastrand::Rng, max_value_bytes: usize) -> Vec<OwnedRecord> {
    let bytes = |random: &mut fastrand::Rng, most| {
        let length = random.usize(0..most);
        (random.u8(0..5) > 0).then(|| std::iter::repeat_with(|| random.u8(0..4)).take(length).collect())
    };
    let record = |offset| {
        let header_count = random.choice([0, 1, 3, 63, 64]).unwrap();
        OwnedRecord {
            offset,
            timestamp: random.choice([None, Some(0), Some(i64::MAX), Some(i64::MIN), Some(1_700_000_000_000)]).unwrap(),
            key: bytes(random, 10),
            value: bytes(random, max_value_bytes),
            headers: (0..header_count).map(|number| (format!("h\0{}", number % 2), bytes(random, 3))).collect(),
        }
    };
    (0..10).map(record).collect()
}

fn write(records: &[OwnedRecord], compression: Compression) -> Bytes {
    let mut writer = BatchWriter::default();
    for record in records {
        let body = RecordBody { key: record.key.as_deref(), value: record.value.as_deref(), ..RecordBody::default() };
        let mut bytes = Vec::new();
        write_body(&body, record.headers.iter().map(crate::record::borrow_header), &mut bytes);
        writer.push(record.timestamp.unwrap_or(-1), &bytes);
    }
    writer.finish(compression, SEQUENCE).unwrap()
}

#[test]
fn what_is_written_is_read_back_with_every_codec() {
    let random = &mut fastrand::Rng::with_seed(1);
    for compression in Compression::ALL {
        // The larger records straddle the decompressors' buffers.
        for max_value_bytes in [20, 200, 90_000] {
            let records = random_records(random, max_value_bytes);
            let read = ReadOutcome::of(&write(&records, compression), 0, Vec::new());
            assert!(read.records == records && read.position == 10, "{compression:?}: {:?}", read.error);
        }
    }
}

#[test]
fn a_header_reader_gives_each_record_its_own_headers() {
    // Each is a null key, a null value, and headers. The name 0xff is not UTF-8.
    let first: &[u8] = b"\x01\x01\x02\x02h\x02a";
    let other_value: &[u8] = b"\x01\x01\x02\x02h\x02b";
    let illegal: &[u8] = b"\x01\x01\x02\x02\xff\x02a";
    let encoded = |body| Headers::of_encoded(RecordBody::read(body).unwrap().headers);
    let with_value = |value: &'static [u8]| Some(vec![("h", Some(value))]);
    let mut reader = HeaderReader::default();
    for (headers, expected) in [
        (encoded(first), with_value(b"a")),
        (encoded(first), with_value(b"a")),
        (encoded(illegal), None),
        (encoded(illegal), None),
        (encoded(first), with_value(b"a")),
        (Headers::NONE, Some(Vec::new())),
        (encoded(first), with_value(b"a")),
        (encoded(other_value), with_value(b"b")),
        (encoded(b"\x01\x01\x00"), Some(Vec::new())),
    ] {
        assert_eq!(reader.read(headers).ok(), expected.as_deref());
    }
}

#[test]
fn the_position_passes_holes_and_empty_batches_but_not_a_batch_that_is_cut_short() {
    let whole = [batch(at(10, 9), &[0, 2, 5], b"k"), batch(at(30, 4), &[], b"")].concat();
    let last = batch(at(35, 0), &[0], b"k");
    for cut in 0..last.len() {
        let read = ReadOutcome::of(&[&whole, &last[..cut]].concat(), 11, Vec::new());
        assert_eq!((read.offsets(), read.position, read.error), (vec![12, 15], 35, None));
    }
}

#[test]
fn timestamps_are_the_base_and_a_signed_delta_unless_the_broker_has_set_them() {
    const DELETE_HORIZON: i16 = 1 << 6;
    const LOG_APPEND_TIME: i16 = 1 << 3;
    for (attributes, expected) in [(0, [100, 98]), (DELETE_HORIZON, [100, 98]), (LOG_APPEND_TIME, [7, 7])] {
        let header = BatchHeader { attributes, base_timestamp: 100, max_timestamp: 7, ..at(0, 2) };
        let read = ReadOutcome::of(&batch(header, &[0, 2], b"k"), 0, Vec::new());
        assert_eq!(Vec::from_iter(read.records.iter().map(|record| record.timestamp)), expected.map(Some));
    }
}

#[test]
fn aborted_records_and_markers_are_skipped_whatever_the_order_of_the_list() {
    let log = [
        transactional(0, 1),
        transactional(1, 2),
        transactional(2, 3),
        marker(3, 1, false),
        transactional(4, 1),
        // This batch is not part of its producer's transaction.
        batch(BatchHeader { producer_id: 3, ..at(5, 0) }, &[0], b"k"),
        marker(6, 1, true),
        transactional(7, 1),
        marker(8, 2, true),
        marker(9, 3, false),
        marker(10, 1, false),
        batch(BatchHeader { attributes: TRANSACTIONAL | CONTROL, ..at(11, 0) }, &[], b""),
    ];
    let mut aborted =
        [(1, 0), (3, 2), (1, 7)].map(|(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset });
    for _ in 0..3 {
        aborted.rotate_left(1);
        let read = ReadOutcome::of(&log.concat(), 0, aborted.to_vec());
        assert_eq!((read.offsets(), read.position), (vec![1, 4, 5], 12));
    }
    assert_eq!(ReadOutcome::of(&log.concat(), 0, Vec::new()).offsets(), [0, 1, 2, 4, 5, 7]);
}

#[test]
fn a_damaged_batch_is_an_error_after_the_records_before_it() {
    let good = batch(at(0, 0), &[0], b"k");
    let second = batch(at(1, 1), &[0, 1], b"k");
    let changed = |index: usize, byte: u8| [&second[..index], &[byte], &second[index + 1..]].concat();
    let counted = |record_count| with_header(BatchHeader { record_count, ..at(1, 9) }, &second[HEADER_BYTES..]);
    let mut unknown_codec = second.clone();
    BatchHeader { attributes: 7, record_count: 2, ..at(1, 1) }.write(&mut unknown_codec);
    for (damaged, why) in [
        (changed(second.len() - 2, b'x'), "CRC"),
        (changed(16, 1), "kafka.client=librdkafka"),
        (changed(16, 3), "message format is unknown"),
        (changed(8, 0xff), "shorter than its header"),
        (counted(1), "more records"),
        (counted(3), "fewer records"),
        (counted(i32::MAX), "fewer records"),
        (counted(-1), "out of range"),
        (batch(at(1, 1), &[1, 0], b"k"), "malformed"),
        (batch(at(1, 1), &[0, 2], b"k"), "malformed"),
        (unknown_codec, "codec is unknown"),
    ] {
        let first = ReadOutcome::of(&[&good[..], &damaged].concat(), 0, Vec::new());
        assert!(first.offsets().starts_with(&[0]) && first.position <= 3, "{why}");
        let error = first.error.or(ReadOutcome::of(&damaged, first.position, Vec::new()).error).unwrap_or_default();
        assert!(error.contains(why) && error.contains("offset 1"), "{why}: {error}");
    }
    assert!(ReadOutcome::of(&[&second[..], &good].concat(), 0, Vec::new()).error.unwrap().contains("overlaps"));
    assert!(ReadOutcome::of(&changed(7, 101), 1, Vec::new()).error.unwrap().contains("past the partition's end"));
    assert_eq!(ReadOutcome::of(&changed(7, 101), 101, Vec::new()).offsets(), [101, 102]);
}

#[test]
fn no_more_is_decompressed_than_a_poll_takes() {
    for compression in [Compression::Gzip, Compression::Lz4, Compression::Zstd] {
        let padded = |bytes| OwnedRecord { value: Some(vec![0; bytes]), ..OwnedRecord::default() };
        let mut batch = write(&vec![padded(300_000); 4], compression).to_vec();
        // A reader that took the batch in one piece would meet its damaged end at once.
        batch.truncate(batch.len() * 3 / 4);
        BatchHeader { attributes: compression.id(), record_count: 4, ..at(0, 3) }.write(&mut batch);
        let read = ReadOutcome::of(&batch, 0, Vec::new());
        assert!(!read.records.is_empty() && read.position < 4 && read.error.is_some(), "{compression:?}");

        let error = ReadOutcome::of(&write(&[padded(MAX_RECORD_BYTES)], compression), 0, Vec::new()).error.unwrap();
        assert!(error.contains("receive.message.max.bytes"), "{error}");
    }
}

#[test]
fn a_second_lz4_frame_is_not_read() {
    let empty_legacy_frame = [0x02, 0x21, 0x4c, 0x18, 0, 0, 0, 0];
    let mut batch = [&[0; HEADER_BYTES][..], &empty_legacy_frame].concat();
    Compression::Lz4.compress(b"record", &mut batch).unwrap();
    BatchHeader { attributes: Compression::Lz4.id(), record_count: 1, ..at(0, 0) }.write(&mut batch);
    assert!(ReadOutcome::of(&batch, 0, Vec::new()).error.unwrap().contains("fewer records"));
}

#[test]
fn a_snappy_block_cannot_claim_more_than_it_holds() {
    let mut batch = [&[0; HEADER_BYTES][..], &[0xff, 0xff, 0xff, 0xff, 0x07, 0]].concat();
    BatchHeader { attributes: Compression::Snappy.id(), record_count: 1, ..at(0, 0) }.write(&mut batch);
    assert!(ReadOutcome::of(&batch, 0, Vec::new()).error.unwrap().contains("claims more"));
}

#[test]
fn damage_under_a_right_crc_never_lets_a_record_go_missing() {
    let random = &mut fastrand::Rng::with_seed(2);
    for compression in Compression::ALL {
        let whole = write(&random_records(random, 30), compression);
        let header = header::RawBatch::split_from(&mut whole.clone()).unwrap().unwrap().header;
        for _ in 0..1000 {
            let mut batch = whole.to_vec();
            let index = random.usize(HEADER_BYTES..batch.len());
            if random.u8(0..4) == 0 {
                batch.truncate(index)
            } else {
                batch[index] = random.u8(..)
            }
            header.write(&mut batch);
            let read = ReadOutcome::of(&batch, 0, Vec::new());
            assert!(read.error.is_some() || read.offsets() == Vec::from_iter(0..10));
        }
    }
}
