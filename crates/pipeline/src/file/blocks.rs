//! Rewrites a container's blocks on all cores, and keeps their order. Threads take batches in turn, so reading
//! their results in the same turn puts them back in order.

use std::io::{BufRead, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use reschema_schema_model::limits::Limits;
use reschema_transform::{Part, Plan};

use super::container::{Block, Header, Reader};
use super::output::OutputForm;
use super::write_error;
use crate::Error;
use crate::run::Tally;

const MAX_THREADS: usize = 16;
/// Enough work to be worth waking a thread for.
const BATCH_BYTES: usize = 256 << 10;

/// What all threads share.
pub(super) struct Rewrite {
    /// Of the input.
    pub header: Header,
    pub part: Part,
    pub form: OutputForm,
    pub limits: Limits,
    pub empty_records: AtomicU64,
}

/// Blocks, and the number of records before them.
type Batch = (Vec<Block>, u64);
type Done = Result<(Vec<u8>, Tally), Error>;

impl Rewrite {
    pub fn run(
        &self,
        plan: impl Fn() -> Plan + Sync,
        mut reader: Reader<impl BufRead>,
        mut output: impl Write,
    ) -> Result<Tally, Error> {
        thread::scope(|scope| {
            let start = |_| {
                let ((batches, inbox), (outbox, results), plan) = (channel(), channel(), &plan);
                let work = move || {
                    let mut plan = plan();
                    inbox.into_iter().try_for_each(|batch| outbox.send(self.rewrite(&mut plan, batch)).ok())
                };
                thread::Builder::new()
                    .stack_size(crate::STACK_BYTES)
                    .spawn_scoped(scope, work)
                    .map(|_| (batches, results))
            };
            let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            // Fewer threads will do, as under a cap on memory.
            let mut threads = vec![start(0).map_err(|source| Error::Io { action: "start a thread", source })?];
            threads.extend((1..count).map_while(|it| start(it).ok()));

            let (mut tally, mut sent, mut received, mut records) = (Tally::default(), 0, 0, 0);
            let mut collect = |results: &Receiver<Done>| {
                let (bytes, more) = results.recv().map_err(|it| write_error(std::io::Error::other(it)))??;
                tally += more;
                output.write_all(&bytes).map_err(write_error)
            };
            let ending = loop {
                let (blocks, more) = next_batch(&mut reader);
                let earlier = records;
                records = blocks.iter().fold(records, |sum: u64, it| sum.saturating_add(it.records));
                threads[sent % threads.len()].0.send((blocks, earlier)).ok();
                sent += 1;
                if !matches!(more, Ok(true)) {
                    break more;
                } else if sent - received == 2 * threads.len() {
                    collect(&threads[received % threads.len()].1)?;
                    received += 1;
                }
            };
            // A fault in an earlier block comes before one in reading a later.
            (received..sent).try_for_each(|turn| collect(&threads[turn % threads.len()].1))?;
            ending.and_then(|_| output.flush().map_err(write_error)).map(|()| tally)
        })
    }

    fn rewrite(&self, plan: &mut Plan, (blocks, earlier): Batch) -> Done {
        let (mut out, mut tally) = (Vec::with_capacity(2 * BATCH_BYTES), Tally::default());
        let mut writer = self.form.writer(self.part);
        for mut block in blocks {
            self.header.decompress(&mut block, self.limits.block_bytes)?;
            let empty = block.records.saturating_sub(block.bytes.len() as u64);
            if self.empty_records.fetch_add(empty, Relaxed).saturating_add(empty)
                > self.limits.empty_records.value as u64
            {
                let (records, size) = (block.records, block.bytes.len());
                return Err(block.bad(format!(
                    "it claims {records} records in {size} bytes; those of no width pass {}",
                    self.limits.empty_records
                )));
            }
            let mut rest = &block.bytes[..];
            for _ in 0..block.records {
                let bad = |reason| Error::BadFile { place: format!("record {}", earlier + tally.read() + 1), reason };
                match plan.apply_next(self.part, &mut rest).map_err(|error| bad(error.to_string()))? {
                    Some(rewritten) => {
                        writer.write(&rewritten).map_err(bad)?;
                        tally.written += 1;
                    }
                    None => tally.filtered += 1,
                }
                if writer.is_full() {
                    writer.flush(&mut out)?;
                }
            }
            if !rest.is_empty() {
                let reason = format!("its block holds {} bytes more than its records need", rest.len());
                return Err(Error::BadFile { place: format!("after record {}", earlier + tally.read()), reason });
            }
        }
        writer.flush(&mut out)?;
        Ok((out, tally))
    }
}

/// With whether more may follow.
fn next_batch(reader: &mut Reader<impl BufRead>) -> (Vec<Block>, Result<bool, Error>) {
    let (mut blocks, mut size) = (Vec::new(), 0);
    while size < BATCH_BYTES {
        match reader.next_block() {
            Ok(Some(block)) => {
                size += size_of::<Block>() + block.bytes.len();
                blocks.push(block);
            }
            other => return (blocks, other.map(|_| false)),
        }
    }
    (blocks, Ok(true))
}
