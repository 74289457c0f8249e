//! A producer that blocks until its records are acknowledged, for commands other than `run`.

use std::time::{Duration, Instant};

use reschema_kafka::{ClientSettings, DeliveryId, Error, OutputBatch, Produce, Producer};

/// After so long without an acknowledgement, the write fails.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct BlockingWriter<'a> {
    settings: &'a ClientSettings,
    producer: Producer,
    sent: u64,
    acknowledged: u64,
}

impl<'a> BlockingWriter<'a> {
    pub fn new(settings: &'a ClientSettings, max_batch_bytes: i64) -> Result<Self, Error> {
        Ok(Self { settings, producer: Producer::new(settings, max_batch_bytes, None)?, sent: 0, acknowledged: 0 })
    }

    pub fn send(&mut self, batches: Vec<OutputBatch>) -> Result<(), Error> {
        self.sent += 1;
        self.producer.send(DeliveryId(self.sent), batches);
        self.acknowledged += self.producer.poll(Duration::ZERO)?.len() as u64;
        self.wait_while(|writer| writer.producer.is_full())
    }

    /// Waits until every record is acknowledged.
    pub fn finish(mut self) -> Result<(), Error> {
        self.wait_while(|writer| writer.acknowledged < writer.sent)
    }

    fn wait_while(&mut self, must_wait: impl Fn(&Self) -> bool) -> Result<(), Error> {
        let mut last_answer = Instant::now();
        while must_wait(self) {
            let acknowledged = self.producer.poll(Duration::from_millis(20))?;
            self.acknowledged += acknowledged.len() as u64;
            if !acknowledged.is_empty() {
                last_answer = Instant::now();
            } else if last_answer.elapsed() > PATIENCE {
                let reason = "the brokers have acknowledged no record for a minute. Run the command again";
                return Err(self.settings.error("write", reason));
            }
        }
        Ok(())
    }
}
