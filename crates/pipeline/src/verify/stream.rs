//! Walks a source partition, and beside it each target partition that its records go to. Within one of
//! those, the first copies of its records must come in the source's order.

use std::collections::BTreeMap;
use std::time::SystemTime;

use foldhash::HashMap;

use super::content::Content;
use super::expect::{Copy, Expected};
use super::{Stretch, Verifier};
use crate::Error;
use crate::kafka::{Cursor, Place, Span, headers_of};
use crate::placement::{Partitioning, Provenance};

/// Runs of missing records that are remembered, in case they come late. Further ones stay missing.
const MAX_GAPS: usize = 100_000;
const PROGRESS_STEP: u64 = 1024;

/// One source partition's copies in one target partition.
struct Lane<'a> {
    cursor: Cursor<'a>,
    /// The next copy, with its source offset.
    head: Option<(i64, Content)>,
    /// Whether retention may have taken copies before the first that is left.
    may_be_cut: bool,
    counts_foreign: bool,
    /// The first and last source offset of each run of missing records.
    gaps: BTreeMap<i64, i64>,
    is_in_gap: bool,
}

/// The source partition at hand.
struct Walk {
    place: Place,
    stretch: Stretch,
    is_compacted: bool,
}

impl<'a> Verifier<'a> {
    pub(super) fn compare_streams(&mut self, stretches: &[Stretch]) -> Result<(), Error> {
        let topic = self.report.topic.clone();
        let is_compacted = self.target.connected.clusters.is_source_compacted(&topic)?;
        for (partition, stretch) in (0..).zip(stretches) {
            self.walk(&Walk { place: (topic.clone(), partition), stretch: *stretch, is_compacted })?;
        }
        // Partitions that no record of the source should go to can hold only foreign ones.
        let none = Walk { place: (topic, -1), stretch: Stretch { span: Span::default(), commit: 0 }, is_compacted };
        for place in self.target.places(&self.report.targets)? {
            if !self.target.swept.contains(&place) {
                let lane = self.open(&place, &none)?;
                self.close(lane, &none)?;
            }
        }
        Ok(())
    }

    fn walk(&mut self, walk: &Walk) -> Result<(), Error> {
        let (partition, Stretch { span, commit }) = (walk.place.1, walk.stretch);
        let mut lanes = HashMap::<Place, Lane<'a>>::default();
        self.source.cursor.open(&walk.place, Span { low: span.low, end: commit.min(span.end) })?;
        let mut read = 0;
        while let Some((offset, expected)) = self.source.next(&mut self.target)? {
            read += 1;
            if read % PROGRESS_STEP == 0 {
                (self.advance)(PROGRESS_STEP);
            }
            let Some(copy) = self.account(partition, offset, expected)? else { continue };
            let lane = match lanes.get_mut(&copy.place) {
                Some(lane) => lane,
                None => {
                    self.report.targets.insert(copy.place.0.clone());
                    lanes.entry(copy.place.clone()).or_insert(self.open(&copy.place, walk)?)
                }
            };
            self.find(lane, walk, offset, &copy)?;
        }
        (self.advance)(read % PROGRESS_STEP);
        let is_keyed = self.job.partitioning()? == Partitioning::Key;
        for place in self.target.places(&self.report.targets)?.into_iter().filter(|it| is_keyed || it.1 == partition) {
            let lane = lanes.remove(&place).map_or_else(|| self.open(&place, walk), Ok)?;
            self.close(lane, walk)?;
        }
        lanes.into_values().try_for_each(|lane| self.close(lane, walk))
    }

    /// Counts a record that should have no copy, and gives back any other.
    pub(super) fn account(&mut self, partition: i32, offset: i64, expected: Expected) -> Result<Option<Copy>, Error> {
        match expected {
            Expected::Copy(copy) => return Ok(Some(copy)),
            Expected::Lost(why) => self.report.missing(partition, offset, why),
            Expected::Filtered => self.report.counts.filtered += 1,
            Expected::Bad(_) if self.job.errors.tolerates_bad_records => self.account_for_bad(partition, offset)?,
            Expected::Bad(why) | Expected::Refused(why) => {
                self.report.missing(partition, offset, format!("the job is past it, but cannot rewrite it: {why}"));
            }
        }
        Ok(None)
    }

    fn find(&mut self, lane: &mut Lane<'a>, walk: &Walk, offset: i64, copy: &Copy) -> Result<(), Error> {
        self.pass(lane, walk, offset)?;
        if let Some((_, found)) = lane.head.take_if(|(at, _)| *at == offset) {
            (lane.may_be_cut, lane.is_in_gap) = (false, false);
            match self.judge.compare(copy, &found)? {
                None => self.report.counts.matched += 1,
                Some(fault) => self.report.different(walk.place.1, offset, fault),
            }
            return self.step(lane, walk);
        }
        if lane.may_be_cut && self.is_past_retention(copy)? {
            self.report.counts.expired += 1;
            return Ok(());
        }
        self.report.missing(walk.place.1, offset, format!("it is not in {}, partition {}", copy.place.0, copy.place.1));
        let (has_room, goes_on) = (lane.gaps.len() < MAX_GAPS, lane.is_in_gap);
        match lane.gaps.last_entry() {
            Some(mut gap) if goes_on => *gap.get_mut() = offset,
            _ if has_room => lane.is_in_gap = lane.gaps.insert(offset, offset).is_none(),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn is_past_retention(&mut self, copy: &Copy) -> Result<bool, Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let retention = self.target.topic(&copy.place.0)?.map_or(i64::MAX, |it| it.retention_ms);
        Ok(retention < i64::MAX && copy.content.timestamp.is_none_or(|it| now.saturating_sub(it) > retention))
    }

    /// Judges the copies that come out of turn, up to the first of `offset` or a later record.
    fn pass(&mut self, lane: &mut Lane<'a>, walk: &Walk, offset: i64) -> Result<(), Error> {
        let (partition, span) = (walk.place.1, walk.stretch.span);
        while let Some((at, found)) = lane.head.take_if(|(at, _)| *at < offset) {
            let stray = |why: &str| {
                Some((None, format!("it is in {}, partition {}, {why}", lane.cursor.place.0, lane.cursor.place.1)))
            };
            let fault = match self.lookback.at(&walk.place, span, at, &mut self.target)? {
                None if at < span.low || walk.is_compacted => {
                    self.report.counts.expired += 1;
                    None
                }
                None => stray("but the source has no such record"),
                Some(Expected::Copy(copy)) if copy.place != lane.cursor.place => stray("where it does not belong"),
                Some(Expected::Copy(_)) if take(&mut lane.gaps, at) => {
                    lane.is_in_gap = false;
                    self.report.counts.missing -= 1;
                    self.report.differences.retain(|it| (it.partition, it.offset) != (partition, at));
                    stray("out of order")
                }
                Some(Expected::Copy(copy)) => self.judge.compare(&copy, &found)?.or_else(|| {
                    self.report.counts.repeated += 1;
                    None
                }),
                Some(_) => stray("although the chain does not pass it"),
            };
            fault.into_iter().for_each(|it| self.report.different(partition, at, it));
            self.step(lane, walk)?;
        }
        Ok(())
    }

    /// Reads on to the next copy of a committed record of the walk's partition.
    fn step(&mut self, lane: &mut Lane<'a>, walk: &Walk) -> Result<(), Error> {
        let here = lane.cursor.place.1;
        while let Some(record) = lane.cursor.next()? {
            let headers = headers_of(&record).unwrap_or_default();
            match Provenance::read(&headers) {
                Some(from) if (from.topic, from.partition) == (&walk.place.0, walk.place.1) => {
                    if from.offset < walk.stretch.commit {
                        lane.head = Some((from.offset, Content::of_copy(&record, &headers)));
                        break;
                    }
                }
                _ if !lane.counts_foreign => {}
                Some(from) if self.topics.contains_key(from.topic) => {
                    if from.topic == walk.place.0
                        && from.partition != here
                        && self.job.partitioning()? == Partitioning::Source
                    {
                        self.report.different(
                            from.partition,
                            from.offset,
                            (None, format!("a copy of it is in partition {here}")),
                        );
                    }
                }
                _ => self.report.counts.foreign += 1,
            }
        }
        Ok(())
    }

    fn open(&mut self, place: &Place, walk: &Walk) -> Result<Lane<'a>, Error> {
        let (cursor, counts_foreign) = (self.target.cursor(place)?, self.target.swept.insert(place.clone()));
        let may_be_cut = cursor.rest.low > 0;
        let mut lane = Lane { cursor, head: None, may_be_cut, counts_foreign, gaps: BTreeMap::new(), is_in_gap: false };
        self.step(&mut lane, walk).map(|()| lane)
    }

    fn close(&mut self, mut lane: Lane<'a>, walk: &Walk) -> Result<(), Error> {
        self.pass(&mut lane, walk, i64::MAX)?;
        self.target.spare_cursors.push(lane.cursor);
        Ok(())
    }
}

/// Takes `offset` out of the gap that holds it, if one does.
fn take(gaps: &mut BTreeMap<i64, i64>, offset: i64) -> bool {
    let Some((&first, &last)) = gaps.range(..=offset).next_back().filter(|(_, last)| offset <= **last) else {
        return false;
    };
    gaps.remove(&first);
    gaps.extend([(first, offset - 1), (offset + 1, last)].into_iter().filter(|(first, last)| first <= last));
    true
}
