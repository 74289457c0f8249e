//! The `run` command, which copies records until it is stopped or reaches the end.
//!
//! Each *worker* moves records: `state` decides what it does, and `worker` does the I/O. The *preparer* registers
//! schemas and creates topics for all workers. One more thread watches the group's commits, and the caller's thread
//! waits for the end.

mod monitor;
mod pause_log;
mod preparer;
mod processor;
mod shared;
#[cfg(test)]
mod simulation;
mod start;
mod state;
mod tally;
mod target_group;
mod task;
mod watch;
mod worker;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use reschema_kafka::partitions_of;
use reschema_wire::internal::Access;

pub use self::monitor::{Health, Monitor};
use self::preparer::PreparerThread;
use self::processor::Processor;
use self::shared::SharedRun;
pub use self::shared::Summary;
use self::start::Backlog;
use self::state::WorkerConfig;
pub use self::tally::Tally;
use self::task::Task;
use self::worker::Worker;
use crate::connect::ConnectedJob;
use crate::prepare::Preparer;
use crate::{Error, Job};

pub struct RunOptions<'a> {
    /// Stop at the end offsets seen at the start.
    pub until_end: bool,
    /// Set it to stop cleanly.
    pub stop: &'a AtomicBool,
    pub monitor: &'a Monitor,
    /// Called often with the number of records read so far and, under `until_end`, an estimate of the total.
    pub progress: &'a dyn Fn(u64, Option<u64>),
}

/// Runs the job. An error here means that it never started; one that stopped it is in the summary.
pub fn run(job: &Job, options: &RunOptions<'_>) -> Result<Summary, Error> {
    let connected = ConnectedJob::new(job, job.name()?, Access::Write)?;
    let shared = SharedRun::new(options.monitor, options.stop);
    let until_end = options.until_end;
    let mut is_interrupted = false;
    let started = thread::scope(|scope| {
        let preparer = spawn(scope, || start_and_serve(&connected, &shared, until_end))?;
        while !preparer.is_finished() {
            if shared.is_stopping() && !is_interrupted {
                is_interrupted = true;
                connected.interrupt();
                shared.monitor.set_running(false);
            }
            shared.monitor.set_registrations(connected.registrar.registrations());
            (options.progress)(shared.records_read(), shared.backlog());
            thread::sleep(Duration::from_millis(10));
        }
        preparer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    shared.monitor.set_running(false);
    match started {
        // A stop before the first record makes the calls that are under way fail, which is not an error of the job.
        Err(Error::Kafka(_) | Error::Registry(_)) if is_interrupted => Ok(shared.into_summary()),
        other => other.map(|()| shared.into_summary()),
    }
}

/// The preparer's thread. It makes the first topics ready, starts the other threads, and then serves the workers.
fn start_and_serve(connected: &ConnectedJob<'_>, shared: &SharedRun<'_>, until_end: bool) -> Result<(), Error> {
    let job = connected.job;
    let topics = connected.first_topics(!until_end)?;

    let preparer = Preparer::new(connected);
    let preflight = preparer.preflight(&topics.keys().cloned().collect::<Vec<_>>(), &|| {})?;
    start::check_job(&preflight)?;
    let partitions = partitions_of(&topics);
    let (setup, commits) = &start::set_up(connected, &partitions, until_end)?;
    let backlog = until_end.then(|| Backlog::measure(setup, &partitions, commits)).transpose()?;
    start::warn_of_fresh_starts(connected, &partitions, commits, &preflight)?;
    let dead_letter_topic = preparer.dead_letter_topic()?;
    if let Some(topic) = &dead_letter_topic {
        shared.limit_batches(topic.max_batch_bytes);
    }
    if topics.is_empty() {
        // A wrong address or password must show now, and not when the first topic comes.
        connected.registrar.survey(&[job.name()?.to_owned()], &|| {})?;
        tracing::warn!("no topic matches topics.regex yet; waiting for one");
    }
    for finding in &preflight.unmatched {
        tracing::warn!(code = finding.code(), "{finding}");
    }
    let has_topics = !topics.is_empty();
    let mut preparer = PreparerThread::new(preparer, shared, topics, until_end);
    let admitted = preparer.admit(preflight)?;

    let mut config = WorkerConfig {
        is_transactional: job.is_exactly_once,
        writes_positions: connected.keeps_positions_in_target(),
        commit_interval: connected.commit_interval(),
        skips_gaps: job.errors.skips_gaps,
        ends: None,
        source: job.source.clone(),
        target: job.target.clone(),
    };
    if let Some(Backlog { ends, ends_ahead, records }) = backlog {
        config.ends = Some(Arc::new(ends));
        shared.await_ends(ends_ahead, records);
    } else if has_topics {
        tracing::info!("reading as group {}; topics: {}", job.name()?, admitted.len());
    }
    if shared.is_stopping() {
        return Ok(());
    }

    let (request_sender, requests) = mpsc::channel();
    thread::scope(|scope| {
        let _stopper = StopOnDrop(shared);
        for index in 0..job.tasks {
            let processor =
                Processor::new(connected, shared, dead_letter_topic.as_ref(), request_sender.clone(), index);
            let config = config.clone();
            let task = Task::new(setup, shared, processor, index)?;
            spawn(scope, move || {
                let _stopper = StopOnDrop(shared);
                let mut worker = Worker::new(config, task);
                while !worker.is_finished() {
                    worker.step();
                }
            })?;
        }
        spawn(scope, || watch::watch(setup, shared))?;
        shared.monitor.set_running(true);
        preparer.serve(&requests);
        Ok(())
    })
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, Error> {
    let spawned = thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, work);
    spawned.map_err(|source| Error::Io { action: "start a thread", source })
}

/// Stops the other threads when one ends, even in a panic.
struct StopOnDrop<'a>(&'a SharedRun<'a>);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}
