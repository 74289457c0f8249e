//! One worker: polls, rewrites, sends, and between records keeps house.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use reschema_transform::internal::FindingKind;

use super::board::Board;
use super::ledger::{Batch, Flow, Ledger};
use super::member::{GroupConsumer, Member};
use super::monitor::Trouble;
use super::sink::{Setback, Sink};
use super::start::pass_over;
use super::{REFUSAL_PAUSE, Tally, dead_letter};
use crate::kafka::{Place, committed, headers_of, is_weather, list_of, record_of};
use crate::placement::Provenance;
use crate::preflight::Connected;
use crate::rewriter::Rewriter;
use crate::{Error, readable};

const TICK: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// After so long without a record, a partition that is short of its end is looked into.
const STALL: Duration = Duration::from_secs(2);
/// So many failed deliveries in a row, with no commit between them, are no passing fault.
const MAX_FRUITLESS_SESSIONS: u32 = 20;

/// Works until the job stops, in *sessions*: each has its own producer and place in the group, and starts
/// from the group's commits. A failed delivery or transaction ends one.
pub(super) fn work(connected: &Connected<'_>, board: &Board<'_>, index: usize) -> Result<(), Error> {
    let job = connected.job;
    // No two processes may share an id, and a session's first act settles the last one's transaction.
    let transactional_id = job.is_exactly_once.then_some(format!("{}-{:016x}", job.name()?, fastrand::u64(..)));
    let mut fruitless = 0;
    while !board.is_stopping() {
        board.monitor.turn(index);
        let sink = Sink::new(connected, board, transactional_id.as_deref())?;
        let outlet = sink.outlet.clone();
        outlet.begin();
        let mut drained = Ok(());
        let has_begun = !outlet.has_failed();
        if has_begun {
            let consumer =
                job.source.consumer(job.name()?).create_with_context(Member::new(board, job, outlet.clone()));
            let consumer: GroupConsumer<'_> = consumer.map_err(|it| job.source.error("set up a consumer", it))?;
            // Whatever ends the session, what was done before it is committed.
            Session::new(connected, board, index, sink)
                .work(&consumer)
                .or_else(|it| pass_over(job, board.monitor, it))
                .unwrap_or_else(|it| board.fail(it));
            drained = consumer.context().leave(&consumer);
            let member = consumer.context();
            fruitless = if member.ledger().has_progressed || member.is_stranded() { 0 } else { fruitless + 1 };
        }
        match outlet.failure() {
            Some((why, is_lasting))
                if is_lasting || fruitless > MAX_FRUITLESS_SESSIONS || has_begun && board.is_stopping() =>
            {
                return Err(job
                    .target
                    .error("write", format!("{why}. Nothing after the last acknowledged batch was committed")));
            }
            Some((why, _)) => {
                board.monitor.note(if has_begun { Trouble::Delivery } else { Trouble::Kafka });
                tracing::warn!("going back to the last commit: {why}");
                std::thread::sleep(5 * TICK);
            }
            None if board.is_stopping() => return drained,
            None => {}
        }
    }
    Ok(())
}

/// All of a session but its consumer, which lends it the record in hand.
struct Session<'a> {
    connected: &'a Connected<'a>,
    board: &'a Board<'a>,
    index: usize,
    rewriter: Rewriter,
    sink: Sink<'a>,
    subscribed: usize,
    read: u64,
    last_read: Instant,
    last_commit: Instant,
    last_warning: Option<Instant>,
}

impl<'a> Session<'a> {
    fn new(connected: &'a Connected<'a>, board: &'a Board<'a>, index: usize, sink: Sink<'a>) -> Self {
        let (rewriter, now) = (Rewriter::new(&connected.registrar), Instant::now());
        Self {
            connected,
            board,
            index,
            rewriter,
            sink,
            subscribed: 0,
            read: 0,
            last_read: now,
            last_commit: now,
            last_warning: None,
        }
    }

    fn work(&mut self, consumer: &GroupConsumer<'a>) -> Result<(), Error> {
        let mut next_tick = Instant::now();
        while !self.board.is_stopping() && !self.sink.outlet.has_failed() {
            let now = Instant::now();
            if now >= next_tick {
                if self.sink.is_outgrown() || consumer.context().is_stranded() {
                    break;
                }
                self.keep_house(consumer)?;
                next_tick = now + TICK;
            }
            match consumer.poll(TICK) {
                Some(Ok(input)) => self.handle(consumer, &input)?,
                Some(Err(error)) => self.weather(consumer, &error)?,
                None => {}
            }
        }
        Ok(())
    }

    fn handle(&mut self, consumer: &GroupConsumer<'a>, input: &BorrowedMessage<'_>) -> Result<(), Error> {
        // The client measures and checks the name of the topic each time that it is asked.
        let from @ Provenance { topic, partition, offset } = Provenance::of(input);
        let Ledger { topics, open, .. } = &mut *consumer.context().ledger();
        let Some(ledger) = topics.get_mut(topic) else { return Ok(()) };
        let Some(position) = ledger.partitions.get_mut(&partition).filter(|it| !matches!(it.flow, Flow::Held(_)))
        else {
            return Ok(());
        };
        // librdkafka pauses for a rebalance on its own thread, and may then resume at the record that was in hand.
        // Passing the record over would trust `next` with it; starting again from the commit can lose nothing.
        if offset < position.next && self.sink.outlet.is_transactional {
            self.sink
                .outlet
                .fail(format!("topic {topic}, partition {partition}: offset {offset} was read twice"), None);
            return Ok(());
        }
        // Offsets in between held markers or compacted records.
        position.next = position.next.max(offset.min(position.end));
        let hold = match (offset < position.end).then(|| self.deliver(from, input, open)) {
            None => None,
            Some(Ok(tally)) => {
                ledger.open += tally;
                self.read += 1;
                (position.next, position.flow) = (offset + 1, Flow::Reading);
                if std::mem::take(&mut position.was_refused) {
                    self.board.forgive(topic);
                }
                return Ok(());
            }
            Some(Err(Setback::Bad(reason))) => {
                return Err(Error::BadRecord { topic: topic.to_owned(), partition, offset, reason });
            }
            Some(Err(Setback::Fatal(error))) => return Err(error),
            Some(Err(Setback::Later(why))) => {
                why.into_iter().for_each(|(trouble, why)| self.warn(trouble, &format!("{topic} waits: {why}")));
                Some(RETRY_PAUSE)
            }
            Some(Err(Setback::Refused(problems))) => {
                self.board.refuse(topic, problems);
                position.was_refused = true;
                self.board.ends.is_none().then_some(REFUSAL_PAUSE)
            }
        };
        position.flow = Flow::Held(hold.map(|pause| Instant::now() + pause));
        let paused = list_of([(&(topic.to_owned(), partition), offset)]).and_then(|list| consumer.pause(&list));
        paused.map_err(|it| self.connected.job.source.error(format!("pause {topic}"), it))
    }

    /// Returns what became of the record, as a tally of one.
    fn deliver(
        &mut self,
        from: Provenance<'_>,
        input: &BorrowedMessage<'_>,
        batch: &Arc<Batch>,
    ) -> Result<Tally, Setback> {
        let tally = match self.rewrite_and_send(from, input, batch) {
            Err(Setback::Bad(reason)) => self.set_aside(input, reason, batch),
            other => other,
        };
        Ok(Tally { bytes_read: size([input.key(), input.payload()]), ..tally? })
    }

    fn set_aside(&mut self, input: &BorrowedMessage<'_>, reason: String, batch: &Arc<Batch>) -> Result<Tally, Setback> {
        let (job, topic, partition, offset) = (self.connected.job, input.topic(), input.partition(), input.offset());
        if !job.errors.tolerates_bad_records {
            return Err(Setback::Bad(reason));
        }
        if let Some(letters) = &job.errors.dead_letters {
            let headers = dead_letter::headers(letters, input, job.name().unwrap_or_default(), self.index, &reason);
            self.sink.bury(&letters.topic, input, headers, batch)?;
        }
        self.board.monitor.note(Trouble::Record);
        if job.errors.logs_records {
            let [key, value] =
                [input.key(), input.payload()].map(|it| it.filter(|_| job.errors.logs_contents).map(readable::opaque));
            let contents: String = [("key", key), ("value", value)]
                .iter()
                .filter_map(|(part, it)| Some(format!("; {part} {}", it.as_ref()?)))
                .collect();
            tracing::warn!(
                topic,
                partition,
                offset,
                "passed over topic {topic}, partition {partition}, offset {offset}: {reason}{contents}"
            );
        }
        let is_kept = job.errors.dead_letters.is_some();
        Ok(Tally { dead_lettered: is_kept.into(), skipped: (!is_kept).into(), ..Tally::default() })
    }

    fn rewrite_and_send(
        &mut self,
        from: Provenance<'_>,
        input: &BorrowedMessage<'_>,
        batch: &Arc<Batch>,
    ) -> Result<Tally, Setback> {
        let headers = headers_of(input).map_err(Setback::Bad)?;
        match self.rewriter.rewrite(from.topic, record_of(input, &headers)) {
            Ok(Some(output)) => {
                self.sink.send(from, input, &output, batch)?;
                Ok(Tally { written: 1, bytes_written: size([output.key(), output.value()]), ..Tally::default() })
            }
            Ok(None) => Ok(Tally { filtered: 1, ..Tally::default() }),
            Err(reschema_wire::Error::Schema(problems))
                if problems.iter().any(|it| it.finding.is(FindingKind::Loop)) =>
            {
                Err(Setback::Fatal(Error::Loop(problems)))
            }
            Err(reschema_wire::Error::Schema(problems)) => Err(Setback::Refused(problems)),
            Err(error @ reschema_wire::Error::Record { .. }) => Err(Setback::Bad(error.to_string())),
            // A service waits for its login to be mended. A run that is meant to end must end.
            Err(reschema_wire::Error::Registry(error)) if self.board.ends.is_some() && !error.is_transient() => {
                Err(Setback::Fatal(error.into()))
            }
            Err(error) => Err(Setback::Later(Some((Trouble::Registry, error.to_string())))),
        }
    }

    fn weather(&self, consumer: &GroupConsumer<'a>, error: &KafkaError) -> Result<(), Error> {
        match error {
            KafkaError::MessageConsumption(Code::AutoOffsetReset | Code::OffsetOutOfRange) => {
                Err(consumer.context().find_gap(consumer))
            }
            _ if is_weather(error) => Ok(()),
            _ => Err(self.connected.job.source.error("read", error)),
        }
    }

    fn keep_house(&mut self, consumer: &GroupConsumer<'a>) -> Result<(), Error> {
        let member = consumer.context();
        self.board.monitor.turn(self.index);
        let is_idle = self.read == 0;
        if !is_idle {
            self.board.add_records_read(std::mem::take(&mut self.read));
            self.last_read = Instant::now();
        }
        if self.subscribed != self.board.subscription_size() {
            let topics = self.board.subscription();
            let names: Vec<_> = topics.iter().map(String::as_str).collect();
            consumer.subscribe(&names).map_err(|it| self.connected.job.source.error("subscribe", it))?;
            self.subscribed = names.len();
        }
        self.release(consumer);
        let is_due = self.last_commit.elapsed() > self.connected.job.commit_interval;
        // The client looks each topic up in a list, so with many topics this is too slow for every tick.
        if is_due || is_idle && self.board.ends.is_some() {
            pass_markers(consumer);
        }
        member.advance();
        let result = if self.board.ends.is_some() && self.is_through(consumer) {
            member.drain(consumer).map(|()| self.stop_if_all_are_through(consumer))
        } else if is_due {
            self.last_commit = Instant::now();
            member.checkpoint(consumer)
        } else {
            Ok(())
        };
        match result {
            // The offsets stay in the ledger, and go with the next commit.
            Err(Error::Kafka { .. }) if self.sink.outlet.has_failed() => {}
            Err(error @ Error::Kafka { .. }) => self.warn(Trouble::Kafka, &error.to_string()),
            other => other?,
        }
        Ok(())
    }

    /// Resumes the partitions whose pause is over. A resumed partition does not deliver the held record
    /// again, so it is sought.
    fn release(&mut self, consumer: &GroupConsumer<'a>) {
        let now = Instant::now();
        for (topic, partition, position) in consumer.context().ledger().positions() {
            if matches!(position.flow, Flow::Held(Some(until)) if until <= now) {
                let resumed =
                    list_of([(&(topic.to_owned(), partition), position.next)]).and_then(|list| consumer.resume(&list));
                if resumed
                    .and_then(|()| consumer.seek(topic, partition, Offset::Offset(position.next), RETRY_PAUSE))
                    .is_ok()
                {
                    position.flow = Flow::Rewinding;
                }
            }
        }
    }

    /// Whether this worker's partitions are all at their ends, or paused for good.
    fn is_through(&mut self, consumer: &GroupConsumer<'a>) -> bool {
        let refused = self.board.refused();
        let mut ledger = consumer.context().ledger();
        let mut behind =
            ledger.positions().filter(|(topic, _, it)| it.next < it.end && !refused.contains(*topic)).peekable();
        if behind.peek().is_none() {
            return true;
        }
        if self.last_read.elapsed() > STALL {
            for (topic, partition, position) in behind.filter(|(_, _, it)| !matches!(it.flow, Flow::Held(_))) {
                if !self.connected.clusters.source.is_void(&(topic.to_owned(), partition), position.next, position.end)
                {
                    break;
                }
                position.next = position.end;
            }
            self.last_read = Instant::now();
        }
        false
    }

    /// Other members own the other partitions, and only the group's commits tell how far they are.
    fn stop_if_all_are_through(&self, consumer: &GroupConsumer<'a>) {
        let refused = self.board.refused();
        let ends = self.board.ends.iter().flatten().filter(|((topic, _), _)| !refused.contains(topic));
        let (places, ends): (Vec<Place>, Vec<i64>) = ends.map(|(place, end)| (place.clone(), *end)).unzip();
        if committed(consumer, &places)
            .is_ok_and(|commits| commits.into_iter().zip(ends).all(|(at, end)| at >= Some(end)))
        {
            self.board.reach_end();
            self.board.stop();
        }
    }

    fn warn(&mut self, trouble: Trouble, message: &str) {
        self.board.monitor.note(trouble);
        if self.last_warning.is_none_or(|at| at.elapsed() > 10 * RETRY_PAUSE) {
            self.last_warning = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

fn size(parts: [Option<&[u8]>; 2]) -> u64 {
    parts.iter().flatten().map(|it| it.len() as u64).sum()
}

/// Transaction markers and aborted records take offsets that no record shows. The client's position
/// passes them, and every record before it has been handled.
fn pass_markers(consumer: &GroupConsumer<'_>) {
    let Ok(positions) = consumer.position() else { return };
    let mut ledger = consumer.context().ledger();
    for seen in positions.elements() {
        if let (Offset::Offset(offset), Some(position)) =
            (seen.offset(), ledger.position(seen.topic(), seen.partition()))
            && position.flow == Flow::Reading
        {
            position.next = position.next.max(offset.min(position.end));
        }
    }
}
