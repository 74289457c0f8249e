//! Whatever a broker sends, records come with rising offsets, and the position passes none that has not come.
#![no_main]

use reschema_kafka::{AbortedTransaction, FetchedBatches, OwnedRecord, PollLimit, RecordReader, TopicPartition};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[offset, first_aborted], log)) = input.split_first_chunk() else { return };
    let aborted = vec![AbortedTransaction { producer_id: 0, first_offset: first_aborted.into() }];
    let Ok(fetched) = FetchedBatches::read(with_right_crcs(log.to_vec()).into(), offset.into(), 1 << 40, aborted)
    else {
        return;
    };
    let mut reader = RecordReader::new(fetched, 1 << 20);
    let partition = TopicPartition::new("t", 0);
    while !reader.is_finished() {
        let mut next = reader.position();
        let Ok(batch) = reader.read(&partition, PollLimit { records: 3, bytes: 100 }) else { return };
        for record in batch.iter().flat_map(|batch| batch.records()) {
            assert!(record.offset >= next);
            next = record.offset + 1;
            let headers = OwnedRecord::of(&record).headers;
            assert!(
                headers.is_empty()
                    || headers.last().map(|(name, value)| (name.as_str(), value.as_deref())) == record.headers.last()
            );
        }
        assert!(reader.position() >= next);
    }
});

/// Otherwise hardly any input would get past its first header.
fn with_right_crcs(mut log: Vec<u8>) -> Vec<u8> {
    let mut rest = &mut log[..];
    while let Some(length) = rest.get(8..12).map(|bytes| u32::from_be_bytes(bytes.try_into().unwrap()))
        && length >= 9
        && let Some(batch) = rest.split_off_mut(..12 + length as usize)
    {
        let crc = crc_fast::crc32_iscsi(&batch[21..]);
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    log
}
