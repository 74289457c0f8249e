//! The service. Workers move records, one thread watches for topics, and this one waits for the end.

mod board;
mod dead_letter;
mod ledger;
mod member;
mod monitor;
mod outlet;
mod sink;
mod start;
mod tally;
mod watch;
mod worker;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;
use reschema_wire::Problem;

use self::board::Board;
pub use self::board::Summary;
pub use self::monitor::{Health, Monitor};
use self::start::Backlog;
pub use self::tally::Tally;
use crate::job::Access;
use crate::preflight::{Connected, Preflight};
use crate::{Error, Job};

/// How long a topic whose schema was refused waits before it is tried again.
const REFUSAL_PAUSE: Duration = Duration::from_secs(15);

pub struct RunOptions<'a> {
    /// Stop at the end offsets seen at the start.
    pub until_end: bool,
    /// Set it to stop cleanly.
    pub stop: &'a AtomicBool,
    pub monitor: &'a Monitor,
    /// Called often with the records read so far, and under `until_end` about how many there are.
    pub progress: &'a dyn Fn(u64, Option<u64>),
}

/// Runs the job. An error here means that it never started; one that stopped it is in the summary.
pub fn run(job: &Job, options: &RunOptions<'_>) -> Result<Summary, Error> {
    let connected = Connected::new(job, job.name()?, Access::Write)?;
    let topics = connected.first_topics(!options.until_end)?;
    let backlog = options.until_end.then(|| Backlog::measure(&connected, &topics)).transpose()?;
    let mut preflight = connected.preflight(&topics.keys().cloned().collect::<Vec<_>>(), &|| {})?;
    let loops = loops(&preflight);
    if !loops.is_empty() {
        return Err(Error::Loop(loops));
    }
    if preflight.unmatched.iter().any(Finding::is_error) {
        return Err(Error::Schema(preflight.unmatched.into_iter().filter(Finding::is_error).collect()));
    }
    start::warn_of_fresh_starts(&connected, &topics, &preflight)?;
    let dead_letters = start::dead_letter_topic(&connected)?;
    connected.make_ready(&mut preflight)?;
    preflight.unmatched.iter().for_each(|it| tracing::warn!(code = it.code(), "{it}"));

    let total = backlog.as_ref().map(|it| it.records);
    let board = Board::new(backlog.map(|it| it.ends), dead_letters, options);
    board.admit(preflight);
    if topics.is_empty() {
        // A wrong address or password must show now, and not when the first topic comes.
        connected.registrar.survey(&[job.name()?.to_owned()], &|| {})?;
        tracing::warn!("no topic matches topics.regex yet; waiting for one");
    } else if !options.until_end {
        tracing::info!("reading as group {}; topics: {}", job.name()?, board.subscription().len());
    }
    let is_finished = total == Some(0);
    if !(is_finished || options.until_end && board.subscription().is_empty()) {
        supervise(&connected, &board, topics, &|| (options.progress)(board.records_read(), total));
    }
    connected.clusters.close();
    Ok(board.summary(is_finished))
}

fn supervise(connected: &Connected<'_>, board: &Board<'_>, topics: BTreeMap<String, i32>, progress: &dyn Fn()) {
    thread::scope(|scope| {
        let thread = || thread::Builder::new().stack_size(crate::STACK_BYTES);
        let work = |index| {
            thread()
                .spawn_scoped(scope, move || worker::work(connected, board, index).unwrap_or_else(|it| board.fail(it)))
        };
        let started = (0..connected.job.tasks)
            .map(work)
            .chain([thread().spawn_scoped(scope, || watch::watch(connected, board, topics))]);
        let threads: Vec<_> = started
            .flat_map(|it| it.map_err(|source| board.fail(Error::Io { action: "start a thread", source })))
            .collect();
        while !threads.iter().all(|it| it.is_finished()) {
            // A thread ends alone only when all is done, or in a panic.
            if threads.iter().any(|it| it.is_finished()) {
                board.stop();
            }
            board.monitor.set_progress(!board.is_stopping(), connected.registrar.registrations());
            progress();
            thread::sleep(Duration::from_millis(20));
        }
    });
}

/// One problem for each kind of loop: 500 topics that loop alike need one message.
fn loops(preflight: &Preflight) -> Vec<Problem> {
    let mut loops: Vec<Problem> = Vec::new();
    for problem in
        preflight.survey.topics.iter().flat_map(|it| &it.problems).filter(|it| it.finding.is(FindingKind::Loop))
    {
        if loops.iter().all(|it| it.finding.remedy() != problem.finding.remedy()) {
            loops.push(problem.clone());
        }
    }
    loops
}
