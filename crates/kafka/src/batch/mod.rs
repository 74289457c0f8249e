//! Kafka's record batches, in message format 2. There is no I/O here. The codec in `kafka-protocol` is not used,
//! because it decompresses a whole batch at once, and keeps a record's headers in a map, which loses repeated names.
//!
//! A batch is a *header* of 61 bytes, followed by its records, which may be compressed. A record is a *prefix*, with
//! its length and its timestamp and offset relative to the batch, and a *body* with its key, value and headers. A body
//! can move to another batch unchanged.

mod body;
mod fetched;
mod header;
mod reader;
#[cfg(test)]
mod tests;
mod varint;
mod writer;

pub(crate) use body::{EncodedHeaders, RecordBody, write_body};
pub use fetched::{AbortedTransaction, FetchedBatches};
pub(crate) use header::HEADER_BYTES;
pub use reader::RecordReader;
pub(crate) use reader::Records;
pub(crate) use varint::size as varint_size;
pub(crate) use writer::{BatchWriter, MAX_PREFIX_BYTES, Sequence};

/// Why a batch cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BatchError {
    #[error(
        "the batch at offset {offset} is damaged: {why}. Check the broker's disk, or make another replica the leader"
    )]
    Damaged { offset: i64, why: String },
    #[error(
        "the records at offset {offset} have the message format of Kafka 0.10 or earlier. To read them, set \
         kafka.client=librdkafka"
    )]
    OldFormat { offset: i64 },
    #[error(
        "a record in the batch at offset {offset} takes {bytes} bytes when it is decompressed. To read it, raise the \
         client property receive.message.max.bytes, which is {limit}"
    )]
    RecordTooLarge { offset: i64, bytes: usize, limit: usize },
}

impl BatchError {
    fn damaged(offset: i64, why: impl ToString) -> Self {
        Self::Damaged { offset, why: why.to_string() }
    }
}
