//! Moves a job that is stopped to another place in its sources. No record is deleted.

use std::collections::{BTreeMap, HashSet};

use reschema_kafka::{Commit, OffsetRange, partitions_of};
use reschema_transform::ConfigError;
use reschema_wire::internal::{Access, FOREIGN_POSITIONS};

use crate::connect::ConnectedJob;
use crate::job::Selection;
use crate::positions::{Claim, LiveMembers, Notes, Positions, Start, find_gap};
use crate::{Error, Job};

const FLAG: &str = "--from";

/// What happens to one source partition.
pub struct Move {
    pub topic: String,
    pub partition: i32,
    /// The job's position before the move.
    pub current: Option<i64>,
    /// The job's position after the move.
    pub offset: i64,
    pub end: i64,
    /// How many offsets were already copied, and will be copied again.
    pub repeated: u64,
    /// How many offsets will never be copied.
    pub skipped: u64,
    /// How many offsets lie before the place where the job began. Their copies will follow those of newer records.
    pub before_start: u64,
}

/// Moves the job's positions in the topics of `job` to `place`. If the user chose only some of the job's topics,
/// `whole` is the job with all of them.
pub fn reset(job: &Job, whole: Option<&Job>, place: &Start, apply: bool) -> Result<Vec<Move>, Error> {
    let connected = &ConnectedJob::new(job, job.name()?, Access::Lookup)?;
    let partitions = partitions_of(&chosen_topics(connected, whole)?);
    let positions = Positions::open(connected)?;
    let claim = Claim::new(connected)?;
    let LiveMembers { on_source, on_target } = positions.members()?;
    if !on_source.is_empty() || !on_target.is_empty() {
        return Err(positions.still_running_error());
    }
    let commits = positions.read(&partitions)?;
    let mut problems = claim.problems(&partitions, &commits)?;
    // These topics start afresh, as their targets hold nothing that the job has copied.
    let starting_afresh: HashSet<_> = problems.iter().map(|problem| problem.topic.clone()).collect();
    problems.retain(|problem| problem.finding.code() == FOREIGN_POSITIONS && problem.finding.is_error());
    if !problems.is_empty() {
        return Err(Error::Positions(problems));
    }

    let offsets = place.offsets(connected, &partitions, FLAG)?;
    let ranges = connected.clusters.source.offset_ranges(&partitions)?;
    let mut moves = Vec::new();
    let mut new_positions = Vec::new();
    for (((partition, commit), offset), range) in partitions.into_iter().zip(commits).zip(offsets).zip(ranges) {
        if find_gap(&partition, offset, range).is_some() {
            let why = format!(
                "would move the job to offset {offset} of {partition}, but that partition starts at offset {} and ends \
                 at {}. Choose another starting point",
                range.start, range.end
            );
            return Err(ConfigError::new(FLAG, why).into());
        }
        let copied_so_far = if starting_afresh.contains(&*partition.topic) { None } else { commit.as_ref() };
        let copied = copied_offsets(copied_so_far, range);
        let mut notes = Notes::of(copied_so_far).after_move(copied, offset);
        notes.mark = Some(claim.mark(&partition.topic));
        moves.push(Move {
            topic: partition.topic.to_string(),
            partition: partition.partition,
            current: commit.map(|commit| commit.offset),
            offset,
            end: range.end,
            repeated: OffsetRange { start: copied.start.max(offset), end: copied.end }.len(),
            skipped: OffsetRange { start: copied.end, end: offset }.len(),
            before_start: OffsetRange { start: offset, end: copied.start }.len(),
        });
        new_positions.push((partition, notes.commit_at(offset)));
    }
    if apply {
        positions.write(&new_positions)?;
    }
    Ok(moves)
}

/// The topics to move. `--topics-regex` selects among the job's topics, and `--topics` must name only those.
fn chosen_topics(connected: &ConnectedJob<'_>, whole: Option<&Job>) -> Result<BTreeMap<String, i32>, Error> {
    let topics = connected.first_topics(false)?;
    let Some(Ok(own)) = whole.map(Job::selection) else { return Ok(topics) };
    let mut chosen = BTreeMap::new();
    for (topic, partitions) in topics {
        if own.includes(&topic)? {
            chosen.insert(topic, partitions);
        } else if matches!(connected.job.selection()?, Selection::List(_)) {
            return Err(ConfigError::new("--topics", format!("{topic} is not one of the job's topics")).into());
        }
    }
    if chosen.is_empty() {
        return Err(ConfigError::new("--topics-regex", "matches none of the job's topics").into());
    }
    Ok(chosen)
}

/// The offsets of `range` that the job has already processed.
fn copied_offsets(commit: Option<&Commit>, range: OffsetRange) -> OffsetRange {
    // A position past the end is from before the topic was recreated.
    let Some(commit) = commit.filter(|commit| commit.offset <= range.end) else {
        return OffsetRange { start: range.start, end: range.start };
    };
    let start = Notes::of(Some(commit)).start.unwrap_or(0).max(range.start);
    OffsetRange { start, end: commit.offset.max(start) }
}
