//! The header of a batch.

use bytes::{Buf, BufMut, Bytes};

use super::BatchError;
use crate::Compression;

pub(crate) const HEADER_BYTES: usize = 61;
/// The length field ends here, and counts the bytes that follow.
const LENGTH_END: usize = 12;
/// Every message format has its version number, the magic byte, at this index.
const MAGIC_AT: usize = 16;
/// The CRC ends here, and covers all that follows.
const CRC_END: usize = 21;
const MAGIC: u8 = 2;

const CODEC_BITS: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
pub(super) const TRANSACTIONAL: i16 = 1 << 4;
pub(super) const CONTROL: i16 = 1 << 5;

#[derive(Clone, Copy, Default)]
pub(super) struct BatchHeader {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub attributes: i16,
    /// The last record's offset, relative to the base offset. It stays the same even if compaction removes that record.
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

/// A whole batch whose CRC is right.
#[derive(Clone)]
pub(super) struct RawBatch {
    pub header: BatchHeader,
    /// The records, still compressed.
    pub records: Bytes,
}

impl RawBatch {
    /// Removes the first batch from `bytes`. Returns `None` if they end inside the batch, as a fetch response may.
    pub fn split_from(bytes: &mut Bytes) -> Result<Option<Self>, BatchError> {
        let Some(&magic) = bytes.get(MAGIC_AT) else { return Ok(None) };
        let mut fields = &bytes[..];
        let base_offset = fields.get_i64();
        let length = fields.get_i32();
        let damaged = |why| BatchError::damaged(base_offset, why);
        match magic {
            MAGIC => {}
            0 | 1 => return Err(BatchError::OldFormat { offset: base_offset }),
            _ => return Err(damaged("its message format is unknown")),
        }
        let size = usize::try_from(length).unwrap_or(0) + LENGTH_END;
        if size < HEADER_BYTES {
            return Err(damaged("it is shorter than its header"));
        }
        if size > bytes.len() {
            return Ok(None);
        }

        let leader_epoch = fields.get_i32();
        let _magic = fields.get_u8();
        let crc = fields.get_u32();
        if crc != crc32c(&bytes[CRC_END..size]) {
            return Err(damaged("its CRC does not match"));
        }
        let header = BatchHeader {
            base_offset,
            leader_epoch,
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: fields.get_i64(),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        };
        let has_room = base_offset.checked_add(i64::from(header.last_offset_delta) + 1).is_some();
        if base_offset < 0 || header.last_offset_delta < 0 || header.record_count < 0 || !has_room {
            return Err(damaged("its offsets or its record count are out of range"));
        }
        Ok(Some(Self { header, records: bytes.split_to(size).split_off(HEADER_BYTES) }))
    }
}

impl BatchHeader {
    /// The offset after the batch.
    pub fn end_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    pub fn compression(&self) -> Option<Compression> {
        Compression::from_id(self.attributes & CODEC_BITS)
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether it holds a transaction's marker, or another record that is not meant for applications.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// Fills in the first [`HEADER_BYTES`] of `batch`, whose records are in place.
    pub fn write(&self, batch: &mut [u8]) {
        let length = (batch.len() - LENGTH_END) as i32;
        let (mut unchecked, checked) = batch.split_at_mut(CRC_END);
        let mut fields = &mut *checked;
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.record_count);

        unchecked.put_i64(self.base_offset);
        unchecked.put_i32(length);
        unchecked.put_i32(self.leader_epoch);
        unchecked.put_u8(MAGIC);
        unchecked.put_u32(crc32c(checked));
    }
}

fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}
