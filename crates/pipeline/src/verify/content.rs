//! All of a record that is compared.

use std::hash::{DefaultHasher, Hash, Hasher};

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use reschema_transform::{Header, Part};

use crate::placement::PROVENANCE;

#[derive(PartialEq, Hash)]
pub(super) struct Content {
    /// The key and then the value, in one allocation.
    bytes: Vec<u8>,
    /// `None` for a part that is null.
    lengths: [Option<usize>; 2],
    /// Without the provenance, by which the record was found.
    headers: Vec<(String, Option<Vec<u8>>)>,
    /// `None` where the topic sets its own.
    pub timestamp: Option<i64>,
}

impl Content {
    pub fn new<'h>(
        parts: [Option<&[u8]>; 2],
        headers: impl Iterator<Item = Header<'h>>,
        timestamp: Option<i64>,
    ) -> Self {
        let headers = headers.filter(|(name, _)| *name != PROVENANCE);
        Self {
            bytes: parts.map(Option::unwrap_or_default).concat(),
            lengths: parts.map(|it| it.map(<[u8]>::len)),
            headers: headers.map(|(name, value)| (name.to_owned(), value.map(<[u8]>::to_vec))).collect(),
            timestamp,
        }
    }

    pub fn of_copy(record: &BorrowedMessage<'_>, headers: &[Header<'_>]) -> Self {
        let timestamp = match record.timestamp() {
            rdkafka::Timestamp::LogAppendTime(_) => None,
            other => Some(other.to_millis().unwrap_or(-1)),
        };
        Self::new([record.key(), record.payload()], headers.iter().copied(), timestamp)
    }

    pub fn part(&self, part: Part) -> Option<&[u8]> {
        let (key, value) = self.bytes.split_at(self.lengths[Part::Key].unwrap_or(0));
        self.lengths[part].map(|_| [key, value][part])
    }

    pub fn headers(&self) -> Vec<Header<'_>> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())).collect()
    }

    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}
