//! Finds the records that a broker would refuse for their size. The broker's limit applies after compression, so a
//! record that fits its source topic under one codec may not fit its target under another.

use reschema_kafka::{Compression, Header};
use reschema_transform::Finding;

use crate::prepare::TargetTopic;
use crate::process::{DeadLetter, SourceRecord, Write};

/// The compressed sizes found here may differ from the producer's by a few percent. So a record this close to a limit
/// gets a warning.
const MARGIN_PERCENT: i64 = 5;

#[derive(Clone)]
pub(super) struct SizeCheck<'a> {
    compression: Compression,
    dead_letter_topic: Option<&'a TargetTopic>,
    count: u64,
    largest: Option<Oversize>,
}

/// A record that is over its topic's limit, or close to it.
#[derive(Clone)]
struct Oversize {
    percent_of_limit: i64,
    description: String,
}

impl<'a> SizeCheck<'a> {
    /// `compression` is the codec of the job's producer.
    pub fn new(compression: Compression, dead_letter_topic: Option<&'a TargetTopic>) -> Self {
        Self { compression, dead_letter_topic, count: 0, largest: None }
    }

    pub fn check_write(&mut self, record: &SourceRecord<'_>, write: &Write<'_>) {
        let parts = [write.output.key(), write.output.value()];
        self.check(record, write.target, write.size, parts, write.output.headers());
    }

    pub fn check_dead_letter(&mut self, record: &SourceRecord<'_>, letter: &DeadLetter) {
        if let Some(topic) = self.dead_letter_topic {
            let headers = record.for_chain().headers().iter().copied().chain(letter.added_headers());
            self.check(record, topic, letter.size, [record.raw.key, record.raw.value], headers);
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        let Oversize { percent_of_limit, description } = self.largest.as_ref()?;
        let message = format!(
            "{} of the records read may be too large for the topic that they go to, and `run` would stop there: \
             {description}",
            self.count
        );
        let remedy = "give that topic a larger max.message.bytes, or compress harder with target.compression.type=zstd";
        let finding = if *percent_of_limit >= 100 { Finding::error } else { Finding::warning };
        Some(finding("record-too-large", message, remedy))
    }

    fn check<'r>(
        &mut self,
        record: &SourceRecord<'_>,
        target: &TargetTopic,
        size: usize,
        parts: [Option<&[u8]>; 2],
        headers: impl Iterator<Item = Header<'r>>,
    ) {
        let percent_of_limit = |bytes: usize| bytes as i64 * 100 / target.max_batch_bytes.max(1);
        if percent_of_limit(Compression::BATCH_OVERHEAD + size) < 100 - MARGIN_PERCENT {
            return;
        }
        let mut content = parts.map(Option::unwrap_or_default).concat();
        for (name, value) in headers {
            content.extend(name.as_bytes().iter().chain(value.unwrap_or_default()));
        }
        // If the topic has a codec of its own, the broker recompresses the batch and checks its size again.
        let codecs = [self.compression].into_iter().chain(target.compression);
        let compressed = codecs.map(|codec| codec.compressed_size(&content)).max().unwrap_or(content.len());
        let batch = Compression::BATCH_OVERHEAD + size.saturating_sub(content.len()) + compressed;
        if percent_of_limit(batch) < 100 - MARGIN_PERCENT {
            return;
        }
        self.count += 1;
        if self.largest.as_ref().is_none_or(|largest| largest.percent_of_limit < percent_of_limit(batch)) {
            let description = format!(
                "the record at partition {}, offset {} is about {batch} bytes after compression, and {} accepts at \
                 most {}",
                record.partition.partition, record.raw.offset, target.name, target.max_batch_bytes
            );
            self.largest = Some(Oversize { percent_of_limit: percent_of_limit(batch), description });
        }
    }
}
