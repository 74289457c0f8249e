//! Rewrites a container's blocks on all cores, and keeps their order.
//!
//! Each thread reads, rewrites and writes a batch of blocks by itself, so that the bytes stay in one core's cache. The
//! output is handed from each batch to the next, and a batch that fails hands on nothing.

use std::io::{self, BufRead, Write};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

use reschema_schema_model::limits::Limits;
use reschema_transform::{Part, Plan};

use super::container::{Block, Header, Reader};
use super::output::OutputForm;
use super::write_error;
use crate::Error;
use crate::run::Tally;

const MAX_THREADS: usize = 16;
/// Enough work to be worth a turn at the input and the output.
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

/// The input, from which threads take batches.
struct Batches<R, W> {
    reader: Reader<R>,
    has_ended: bool,
    records_taken: u64,
    /// Where the last batch that was taken hands the output on.
    last_output: Receiver<Output<W>>,
}

struct Batch<W> {
    blocks: Vec<Block>,
    records_before: u64,
    /// Why the block after these cannot be read.
    read_error: Option<Error>,
    from_previous: Receiver<Output<W>>,
    to_next: Sender<Output<W>>,
}

struct Output<W> {
    file: W,
    tally: Tally,
}

impl Rewrite {
    pub fn run(
        &self,
        plan: impl Fn() -> Plan + Sync,
        reader: Reader<impl BufRead + Send>,
        file: impl Write + Send,
    ) -> Result<Tally, Error> {
        let (to_first, last_output) = channel();
        to_first.send(Output { file, tally: Tally::default() }).ok();
        let batches = Mutex::new(Batches { reader, has_ended: false, records_taken: 0, last_output });
        thread::scope(|scope| {
            let start = || {
                thread::Builder::new()
                    .stack_size(crate::STACK_BYTES)
                    .spawn_scoped(scope, || self.work(plan(), &batches))
            };
            let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            // Fewer threads will do, as under a cap on memory.
            let mut threads = vec![start().map_err(|source| Error::Io { action: "start a thread", source })?];
            threads.extend((1..count).map_while(|_| start().ok()));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        let last_output = batches.into_inner().unwrap_or_else(PoisonError::into_inner).last_output;
        let Output { mut file, tally } = last_output.recv().map_err(|error| write_error(io::Error::other(error)))?;
        file.flush().map_err(write_error)?;
        Ok(tally)
    }

    /// A batch reports its fault only once it has the output. So the file's first fault is the only one reported.
    fn work(&self, mut plan: Plan, batches: &Mutex<Batches<impl BufRead, impl Write>>) -> Result<(), Error> {
        let take_batch = || batches.lock().ok()?.take();
        let mut bytes = Vec::new();
        while let Some(batch) = take_batch() {
            bytes.clear();
            let rewritten = self.rewrite(&mut plan, batch.blocks, batch.records_before, &mut bytes);
            let Ok(mut output) = batch.from_previous.recv() else { break };
            output.tally += rewritten?;
            output.file.write_all(&bytes).map_err(write_error)?;
            if let Some(error) = batch.read_error {
                return Err(error);
            }
            batch.to_next.send(output).ok();
        }
        Ok(())
    }

    fn rewrite(&self, plan: &mut Plan, blocks: Vec<Block>, earlier: u64, out: &mut Vec<u8>) -> Result<Tally, Error> {
        let mut tally = Tally::default();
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
                    writer.flush(out)?;
                }
            }
            if !rest.is_empty() {
                let reason = format!("its block holds {} bytes more than its records need", rest.len());
                return Err(Error::BadFile { place: format!("after record {}", earlier + tally.read()), reason });
            }
        }
        writer.flush(out)?;
        Ok(tally)
    }
}

impl<R: BufRead, W> Batches<R, W> {
    fn take(&mut self) -> Option<Batch<W>> {
        if self.has_ended {
            return None;
        }
        let (to_next, last_output) = channel();
        let mut batch = Batch {
            blocks: Vec::new(),
            records_before: self.records_taken,
            read_error: None,
            from_previous: std::mem::replace(&mut self.last_output, last_output),
            to_next,
        };
        let mut size = 0;
        while size < BATCH_BYTES && !self.has_ended {
            match self.reader.next_block() {
                Ok(Some(block)) => {
                    size += size_of::<Block>() + block.bytes.len();
                    self.records_taken = self.records_taken.saturating_add(block.records);
                    batch.blocks.push(block);
                }
                ending => {
                    self.has_ended = true;
                    batch.read_error = ending.err();
                }
            }
        }
        Some(batch)
    }
}
