//! Finds out whether the job skipped a record that has no copy. It may have skipped a record that is good now, as when
//! a lost schema has been supplied since.

use foldhash::HashMap;
use reschema_kafka::{Fetch, Next, partitions_of};
use reschema_transform::Part;
use reschema_wire::{Frame, SchemaId};

use super::report::Counts;
use super::sources::{SourceId, Sources};
use crate::connect::ConnectedJob;
use crate::placement::Provenance;
use crate::process::SourceRecord;
use crate::settled::settled_ranges;
use crate::{Error, Job};

/// The evidence that records were skipped: the job's dead letters, at eight bytes each, and the notes in its commits.
pub(super) struct SkippedRecords<'a> {
    job: &'a Job,
    sources: &'a Sources,
    /// The source offsets of the dead letters, sorted.
    dead_letters: HashMap<SourceId, Vec<i64>>,
    /// Whether retention has deleted some dead letters.
    has_lost_dead_letters: bool,
}

/// Why a record should have no copy.
#[derive(Clone, Copy)]
pub(super) enum NoCopy {
    Filtered,
    DeadLettered,
    Skipped,
    /// Retention has deleted the record's dead letter.
    Expired,
}

impl NoCopy {
    pub fn count(self, counts: &mut Counts) {
        match self {
            Self::Filtered => counts.filtered += 1,
            Self::DeadLettered => counts.dead_lettered += 1,
            Self::Skipped => counts.skipped += 1,
            Self::Expired => counts.expired += 1,
        }
    }
}

impl<'a> SkippedRecords<'a> {
    pub fn read(connected: &ConnectedJob<'a>, sources: &'a Sources, fetcher: &mut impl Fetch) -> Result<Self, Error> {
        let mut this =
            Self { job: connected.job, sources, dead_letters: HashMap::default(), has_lost_dead_letters: false };
        let Some(letters) = &connected.job.errors.dead_letters else { return Ok(this) };
        let cluster = &connected.clusters.target;
        let partitions = partitions_of(&cluster.find_topics([&letters.topic])?);
        let ranges = settled_ranges(cluster, partitions)?;
        this.has_lost_dead_letters = ranges.iter().any(|(_, range)| range.start > 0);
        fetcher.fetch(&ranges, |batch| {
            for provenance in batch.records().filter_map(|record| Provenance::of_copy(&record)) {
                if let Some(source) = sources.id_of_copy(&provenance) {
                    this.dead_letters.entry(source).or_default().push(provenance.offset);
                }
            }
            Ok::<_, Error>(Next::Continue)
        })?;
        for offsets in this.dead_letters.values_mut() {
            offsets.sort_unstable();
        }
        Ok(this)
    }

    pub fn has_dead_letter(&self, source: SourceId, offset: i64) -> bool {
        self.dead_letters.get(&source).is_some_and(|offsets| offsets.binary_search(&offset).is_ok())
    }

    /// Whether a copy of this record may come after those of later records, because its dead letter was replayed.
    pub fn may_be_replayed(&self, source: SourceId, offset: i64) -> bool {
        self.has_dead_letter(source, offset) || self.may_have_expired(source, offset)
    }

    /// Says what became of a record that is good now, if the job skipped it because its schema was unknown then. A dead
    /// letter alone does not prove that, as another job may have written it.
    pub fn for_unknown_schema(&self, source: SourceId, record: &SourceRecord<'_>) -> Option<NoCopy> {
        let offset = record.raw.offset;
        let notes = &self.sources[source].notes;
        let has_dead_letter = self.has_dead_letter(source, offset);
        if !has_dead_letter && (self.job.errors.dead_letters.is_some() || !notes.has_skipped()) {
            return None;
        }
        let record = record.for_chain();
        let id = |part| Some(Frame::read(part, record.part(part)?, record.headers()).ok()?.id);
        let is_supplied = |id| self.job.options.local_schemas.iter().any(|file| SchemaId::Id(file.id) == id);
        // Commits in format 1 have no notes, so a dead letter whose schema is now in `missing.schemas` counts too.
        let was_unknown = |id| notes.was_skipped(id, offset) || has_dead_letter && is_supplied(id);
        let outcome = if has_dead_letter { NoCopy::DeadLettered } else { NoCopy::Skipped };
        Part::BOTH.into_iter().filter_map(id).any(was_unknown).then_some(outcome)
    }

    /// Whether retention may have deleted a dead letter of the record at this offset.
    pub fn may_have_expired(&self, source: SourceId, offset: i64) -> bool {
        self.has_lost_dead_letters
            && self.dead_letters.get(&source).and_then(|offsets| offsets.first()).is_none_or(|first| offset < *first)
    }
}
