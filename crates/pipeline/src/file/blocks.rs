//! Rewrites a container's blocks on all cores, and keeps their order.
//!
//! Each thread reads, rewrites and writes a batch of blocks by itself, so that the bytes stay in one core's cache. To
//! keep the order, each batch hands the output file to the next one. A batch that fails does not hand it on, which
//! stops the later batches.

use std::io::{self, BufRead, Write};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

use reschema_schema_model::limits::Limits;
use reschema_transform::{Part, Plan};

use super::container::{Block, ContainerHeader, ContainerReader};
use super::output::OutputForm;
use super::{DAMAGED, OVER_LIMIT, write_error};
use crate::Error;
use crate::run::Tally;

const MAX_THREADS: usize = 16;
/// The size of a batch. It is large enough that threads seldom wait for their turn at the input or the output.
const BATCH_BYTES: usize = 256 << 10;

/// Rewrites the blocks of one container. All threads share it.
pub(super) struct BlockRewriter {
    /// The header of the input file.
    pub header: ContainerHeader,
    pub part: Part,
    pub form: OutputForm,
    pub limits: Limits,
    /// The number of records so far that take no bytes, which `limits.empty.records` bounds.
    pub empty_records: AtomicU64,
}

/// The input, from which threads take batches.
struct BatchReader<R, W> {
    reader: ContainerReader<R>,
    has_ended: bool,
    records_taken: u64,
    /// Receives the output file from the batch that was taken last.
    last_output: Receiver<OutputFile<W>>,
}

struct BlockBatch<W> {
    blocks: Vec<Block>,
    records_before: u64,
    /// The error that ended the input after these blocks, if any.
    read_error: Option<Error>,
    from_previous: Receiver<OutputFile<W>>,
    to_next: Sender<OutputFile<W>>,
}

struct OutputFile<W> {
    file: W,
    tally: Tally,
}

impl BlockRewriter {
    pub fn run(
        &self,
        plan: impl Fn() -> Plan + Sync,
        reader: ContainerReader<impl BufRead + Send>,
        file: impl Write + Send,
    ) -> Result<Tally, Error> {
        let (to_first, last_output) = channel();
        to_first.send(OutputFile { file, tally: Tally::default() }).ok();
        let batches = Mutex::new(BatchReader { reader, has_ended: false, records_taken: 0, last_output });
        thread::scope(|scope| {
            let start = || {
                thread::Builder::new()
                    .stack_size(crate::STACK_BYTES)
                    .spawn_scoped(scope, || self.work(plan(), &batches))
            };
            let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            // Only the first thread is required. Others may fail to start, as under a limit on memory.
            let mut threads = vec![start().map_err(|source| Error::Io { action: "start a thread", source })?];
            threads.extend((1..count).map_while(|_| start().ok()));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        let last_output = batches.into_inner().unwrap_or_else(PoisonError::into_inner).last_output;
        let OutputFile { mut file, tally } =
            last_output.recv().map_err(|error| write_error(io::Error::other(error)))?;
        file.flush().map_err(write_error)?;
        Ok(tally)
    }

    /// Rewrites batches until the input ends. A batch reports its error only once it has the output file, so only the
    /// first error in the file is reported.
    fn work(&self, mut plan: Plan, batches: &Mutex<BatchReader<impl BufRead, impl Write>>) -> Result<(), Error> {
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
                let records = block.records;
                let size = block.bytes.len();
                return Err(block.bad(format!(
                    "the block claims {records} records in {size} bytes, so the file has more empty records than {}. \
                     {OVER_LIMIT}",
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
                let reason = format!("the block has {} bytes left over after its last record. {DAMAGED}", rest.len());
                return Err(Error::BadFile { place: format!("after record {}", earlier + tally.read()), reason });
            }
        }
        writer.flush(out)?;
        Ok(tally)
    }
}

impl<R: BufRead, W> BatchReader<R, W> {
    fn take(&mut self) -> Option<BlockBatch<W>> {
        if self.has_ended {
            return None;
        }
        let (to_next, last_output) = channel();
        let mut batch = BlockBatch {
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
