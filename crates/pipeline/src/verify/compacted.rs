//! Compaction may have taken any record but a key's last, so only that is compared. This keeps a few
//! words for each key.

use std::collections::BTreeMap;

use rdkafka::Message;
use reschema_transform::{Input, Part};

use super::content::Content;
use super::expect::Expected;
use super::{DIFFERENCES_KEPT, Stretch, Verifier};
use crate::Error;
use crate::kafka::{Place, Span, headers_of};
use crate::placement::Provenance;

/// A key's last record on one side.
#[derive(Clone, Copy)]
struct Last {
    /// In the source.
    partition: i32,
    offset: i64,
    digest: u64,
    is_tombstone: bool,
}

#[derive(Default)]
struct Key {
    expected: Option<Last>,
    /// With its offset in the target.
    found: Option<(Last, i64)>,
    /// Whether consumers would misread even the expected copy.
    is_faulty: bool,
    /// Whether it has records past the job's commit, so that the target may hold any of them.
    is_moving: bool,
    may_have_expired: bool,
}

type Keys = BTreeMap<Vec<u8>, Key>;

impl Last {
    fn new(partition: i32, offset: i64, content: &Content) -> Self {
        Self { partition, offset, digest: content.digest(), is_tombstone: content.part(Part::Value).is_none() }
    }
}

impl Verifier<'_> {
    pub(super) fn compare_last_values(&mut self, stretches: &[Stretch]) -> Result<(), Error> {
        let mut expected = self.last_of_source(stretches)?;
        self.report.targets.extend(expected.keys().map(|it| it.0.clone()));
        let mut places = self.target.places(&self.report.targets)?;
        places.extend(expected.keys().filter(|it| !self.target.spans.contains_key(*it)).cloned());
        // Where the chain drops tombstones, a key rightly outlives its deletion.
        let tombstones = self.job.chain.plan(&self.report.topic, Input::Unknown, Input::Unknown).outcomes(&[Part::Key]);
        let follows_deletions = tombstones.is_ok_and(|it| !it.is_empty());
        for place in places {
            let mut keys = expected.remove(&place).unwrap_or_default();
            self.last_of_target(&place, stretches, &mut keys)?;
            for key in keys.into_values().filter(|it| !it.is_moving) {
                self.settle(&place, &key, stretches, follows_deletions)?;
            }
        }
        Ok(())
    }

    fn last_of_source(&mut self, stretches: &[Stretch]) -> Result<BTreeMap<Place, Keys>, Error> {
        let mut all = BTreeMap::<Place, Keys>::new();
        for (partition, stretch) in (0..).zip(stretches) {
            self.source.cursor.open(&(self.report.topic.clone(), partition), stretch.span)?;
            while let Some((offset, expected)) = self.source.next(&mut self.target)? {
                let is_moving = offset >= stretch.commit;
                if is_moving && !matches!(expected, Expected::Copy(_)) {
                    continue;
                }
                let Some(copy) = self.account(partition, offset, expected)? else { continue };
                let may_have_expired = self.is_past_retention(&copy)?;
                let expected = Some(Last::new(partition, offset, &copy.content));
                let key = copy.content.part(Part::Key).unwrap_or_default().to_vec();
                let last = Key { expected, found: None, is_faulty: copy.fault.is_some(), is_moving, may_have_expired };
                all.entry(copy.place).or_default().insert(key, last);
            }
            (self.advance)((stretch.commit - stretch.span.low).max(0) as u64);
        }
        Ok(all)
    }

    fn last_of_target(&mut self, place: &Place, stretches: &[Stretch], keys: &mut Keys) -> Result<(), Error> {
        let (mut cursor, counts_foreign) = (self.target.cursor(place)?, self.target.swept.insert(place.clone()));
        while let Some(record) = cursor.next()? {
            let headers = headers_of(&record).unwrap_or_default();
            let from = Provenance::read(&headers).filter(|it| self.topics.contains_key(it.topic));
            self.report.counts.foreign += u64::from(counts_foreign && from.is_none());
            let from = from.filter(|it| it.topic == self.report.topic);
            let Some((from, stretch)) = from.and_then(|it| Some((it, stretches.get(it.partition as usize)?))) else {
                continue;
            };
            let (content, key) = (
                Content::of_copy(&record, &headers),
                keys.entry(record.key().unwrap_or_default().to_vec()).or_default(),
            );
            let last = Last::new(from.partition, from.offset, &content);
            key.is_moving |= from.offset >= stretch.commit;
            key.found = Some((last, record.offset()));
        }
        self.target.spare_cursors.push(cursor);
        Ok(())
    }

    fn settle(
        &mut self,
        place: &Place,
        key: &Key,
        stretches: &[Stretch],
        follows_deletions: bool,
    ) -> Result<(), Error> {
        let is_gone =
            |it: Last| it.is_tombstone || it.offset < stretches[it.partition as usize].span.low || !follows_deletions;
        match (key.expected, key.found) {
            (Some(expected), Some((found, _))) if expected.digest == found.digest && !key.is_faulty => {
                self.report.counts.matched += 1
            }
            (Some(expected), Some((found, at))) => {
                let fault = match (found.partition, found.offset) == (expected.partition, expected.offset) {
                    true => self.explain(place, at, expected, stretches)?,
                    false => (
                        None,
                        format!(
                            "its key's last value in {} comes from partition {}, offset {}",
                            place.0, found.partition, found.offset
                        ),
                    ),
                };
                self.report.different(expected.partition, expected.offset, fault);
            }
            (Some(it), None) if !it.is_tombstone && !key.may_have_expired => {
                self.report.missing(
                    it.partition,
                    it.offset,
                    format!("its key is not in {}, partition {}", place.0, place.1),
                );
            }
            (None, Some((it, _))) if !is_gone(it) => {
                let message = format!("{} holds its value, but the source has no such key any more", place.0);
                self.report.different(it.partition, it.offset, (None, message));
            }
            _ => self.report.counts.expired += 1,
        }
        Ok(())
    }

    /// Reads both records again, if the difference is one of those that are shown.
    fn explain(
        &mut self,
        place: &Place,
        at: i64,
        last: Last,
        stretches: &[Stretch],
    ) -> Result<super::judge::Fault, Error> {
        let mut fault = None;
        if self.report.differences.len() < DIFFERENCES_KEPT {
            let (source, span) = ((self.report.topic.clone(), last.partition), stretches[last.partition as usize].span);
            let expected = self.lookback.at(&source, span, last.offset, &mut self.target)?;
            let mut cursor = self.target.cursor(place)?;
            cursor.open(place, Span { low: at, end: at + 1 })?;
            if let (Some(Expected::Copy(copy)), Some(record)) = (expected, cursor.next()?) {
                fault =
                    self.judge.compare(&copy, &Content::of_copy(&record, &headers_of(&record).unwrap_or_default()))?;
            }
            self.target.spare_cursors.push(cursor);
        }
        Ok(fault.unwrap_or((None, "its copy differs".into())))
    }
}
