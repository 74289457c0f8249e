//! What `run` should have made of each record of the source.

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use reschema_transform::Part;

use super::Target;
use super::audit::Audit;
use super::content::Content;
use super::judge::Fault;
use crate::Error;
use crate::kafka::{Cursor, Place, Span, headers_of, record_of};
use crate::placement::{Partitioning, timestamp};
use crate::preflight::Connected;
use crate::rewriter::Rewriter;

/// A jump ahead of more records than this is quicker by a new fetch than by reading on.
const LONGEST_WALK: i64 = 10_000;

pub(super) enum Expected {
    Copy(Copy),
    Filtered,
    Bad(String),
    /// The chain refuses its schema, so `run` cannot have passed it.
    Refused(String),
    /// `run` filters it or takes it for bad, and is wrong.
    Lost(String),
}

pub(super) struct Copy {
    pub place: Place,
    pub content: Content,
    pub is_framed: [bool; 2],
    /// What consumers would get wrong even if the target holds exactly this.
    pub fault: Option<Box<Fault>>,
}

pub(super) struct Source<'a> {
    pub cursor: Cursor<'a>,
    rewriter: Rewriter,
    audit: Option<Audit<'a>>,
    partitioning: Partitioning,
    /// For `at`: the last offset asked for, and the record that was read in its place.
    overshoot: Option<(i64, (i64, Expected))>,
}

impl<'a> Source<'a> {
    pub fn new(connected: &'a Connected<'a>) -> Result<Self, Error> {
        let (cursor, rewriter) = (Cursor::new(&connected.clusters.source)?, Rewriter::new(&connected.registrar));
        Ok(Self {
            cursor,
            rewriter,
            audit: Audit::new(connected),
            partitioning: connected.job.partitioning()?,
            overshoot: None,
        })
    }

    /// The next record's offset, and its fate.
    pub fn next(&mut self, target: &mut Target<'_>) -> Result<Option<(i64, Expected)>, Error> {
        let Some(input) = self.cursor.next()? else { return Ok(None) };
        Ok(Some((input.offset(), expect(&mut self.rewriter, self.audit.as_mut(), self.partitioning, &input, target)?)))
    }

    /// The fate of one record, if the source still has it. It is quick for ascending offsets.
    pub fn at(
        &mut self,
        place: &Place,
        span: Span,
        offset: i64,
        target: &mut Target<'_>,
    ) -> Result<Option<Expected>, Error> {
        if !(span.low..span.end).contains(&offset) {
            return Ok(None);
        }
        let is_here = self.cursor.place == *place;
        let mut found = self
            .overshoot
            .take()
            .filter(|(asked, (found, _))| is_here && (*asked..=*found).contains(&offset))
            .map(|it| it.1);
        if found.is_none() && !(is_here && (0..LONGEST_WALK).contains(&(offset - self.cursor.rest.low))) {
            self.cursor.open(place, Span { low: offset, end: span.end })?;
        }
        while found.as_ref().is_none_or(|(at, _)| *at < offset) {
            let Some(next) = self.next(target)? else { return Ok(None) };
            found = Some(next);
        }
        self.overshoot = found.take_if(|(at, _)| *at > offset).map(|it| (offset, it));
        Ok(found.map(|it| it.1))
    }
}

fn expect(
    rewriter: &mut Rewriter,
    audit: Option<&mut Audit<'_>>,
    partitioning: Partitioning,
    input: &BorrowedMessage<'_>,
    target: &mut Target<'_>,
) -> Result<Expected, Error> {
    let headers = match headers_of(input) {
        Ok(headers) => headers,
        Err(reason) => return Ok(Expected::Bad(reason)),
    };
    let (source_topic, record) = (input.topic(), record_of(input, &headers));
    let output = match rewriter.rewrite(source_topic, record) {
        Ok(Some(output)) => Ok(output),
        Ok(None) => Err(Expected::Filtered),
        Err(reschema_wire::Error::Registry(error)) => return Err(error.into()),
        Err(error @ reschema_wire::Error::Record { .. }) => Err(Expected::Bad(error.to_string())),
        Err(error) => return Ok(Expected::Refused(error.to_string())),
    };
    let fault = audit.map_or(Ok(None), |audit| audit.check(source_topic, &record, output.as_ref().ok()))?;
    let output = match output {
        Ok(output) => output,
        Err(fate) => {
            return Ok(fault.map_or(fate, |(_, why)| Expected::Lost(format!("the job has left it out, but {why}"))));
        }
    };
    let topic = target.topic(output.topic())?;
    if let Some(reason) = topic.and_then(|it| it.refusal(output.topic(), output.key())) {
        return Ok(Expected::Bad(reason));
    }
    let partition = topic.map_or(0, |it| partitioning.partition(output.key(), input.partition(), it.partitions));
    let timestamp =
        Some(timestamp(input.timestamp().to_millis())).filter(|_| topic.is_none_or(|it| !it.sets_timestamps));
    Ok(Expected::Copy(Copy {
        place: (output.topic().to_owned(), partition),
        content: Content::new([output.key(), output.value()], output.headers(), timestamp),
        is_framed: Part::BOTH.map(|part| output.is_framed(part)),
        fault: fault.map(Box::new),
    }))
}
