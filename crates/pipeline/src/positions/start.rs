//! `start.from`: where a job begins in a partition in which it has no position.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use reschema_kafka::{Commit, TopicPartition};
use reschema_transform::ConfigError;

use crate::Error;
use crate::connect::{ConnectedJob, connect_source};

pub(crate) const START_KEY: &str = "start.from";

/// A place in the source topics.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    /// The first record at or after this time, in milliseconds since 1970.
    Time(i64),
    /// The committed offsets of this consumer group.
    Group(String),
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("earliest") {
            Ok(Self::Earliest)
        } else if text.eq_ignore_ascii_case("latest") {
            Ok(Self::Latest)
        } else if let Some(group) = text.strip_prefix("group:").map(str::trim).filter(|group| !group.is_empty()) {
            Ok(Self::Group(group.to_owned()))
        } else if text.starts_with(|first: char| first.is_ascii_digit()) {
            parse_time(text).map(Self::Time)
        } else {
            Err("must be earliest, latest, a time such as 2026-01-31T08:00:00Z, or group:NAME".to_owned())
        }
    }
}

/// Parses a time with its offset from UTC, or a date, which means midnight in UTC. Returns milliseconds since 1970.
pub fn parse_time(text: &str) -> Result<i64, String> {
    let midnight = || Date::strptime("%Y-%m-%d", text).and_then(|date| date.to_zoned_datetime(TimeZone::UTC));
    let time = text.parse::<Timestamp>().or_else(|_| midnight().map(|zoned| zoned.timestamp())).map_err(|_| {
        format!(
            "`{text}` is neither a date such as 2026-01-31 nor a time with its zone, such as 2026-01-31T08:00:00Z or \
             2026-01-31T09:00:00+01:00"
        )
    })?;
    Ok(time.as_millisecond().max(0))
}

impl Start {
    /// The offset of this place in each partition. Errors name `key`, the job key or flag that chose the place.
    pub(crate) fn offsets(
        &self,
        connected: &ConnectedJob<'_>,
        partitions: &[TopicPartition],
        key: &str,
    ) -> Result<Vec<i64>, Error> {
        let source = &connected.clusters.source;
        let ranges = source.offset_ranges(partitions)?.into_iter();
        match self {
            Self::Earliest => Ok(ranges.map(|range| range.start).collect()),
            Self::Latest => Ok(ranges.map(|range| range.end).collect()),
            Self::Time(time) if *time > Timestamp::now().as_millisecond() => {
                Err(ConfigError::new(key, "is in the future. Check its date and its zone, or use `latest`").into())
            }
            Self::Time(time) => Ok(source.offsets_at(partitions, *time)?),
            Self::Group(group) => {
                let commits = connect_source(connected.job, group)?.committed(partitions)?;
                if commits.iter().all(Option::is_none) {
                    let why =
                        format!("group {group} has no committed offsets for the job's topics. Check the group's name");
                    return Err(ConfigError::new(key, why).into());
                }
                // In a partition without a commit the group may have read nothing, so it is safest to skip nothing.
                let starts = commits.into_iter().zip(ranges);
                Ok(starts.map(|(commit, range)| commit.map_or(range.start, |commit| commit.offset)).collect())
            }
        }
    }
}

/// The offsets at which `start.from` makes the job begin. Partitions that are left out begin at their first record.
///
/// The key applies only to topics in which the job has no position at all. A partition that is added to a topic later
/// holds only new records, and `latest` would skip them.
pub(crate) fn chosen_starts(
    connected: &ConnectedJob<'_>,
    partitions: &[TopicPartition],
    commits: &[Option<Commit>],
) -> Result<BTreeMap<TopicPartition, i64>, Error> {
    let begun = begun_topics(partitions, commits);
    let fresh: Vec<_> = partitions.iter().filter(|partition| !begun.contains(&*partition.topic)).cloned().collect();
    let start = &connected.job.start;
    if *start == Start::Earliest || fresh.is_empty() {
        return Ok(BTreeMap::new());
    }
    match start.offsets(connected, &fresh, START_KEY) {
        // The group's name was right when the job began. The group need not have read a topic that has appeared since.
        Err(Error::Config(_)) if !begun.is_empty() && matches!(start, Start::Group(_)) => Ok(BTreeMap::new()),
        offsets => {
            let offsets = offsets?;
            refuse_past_end(connected, &fresh, &offsets)?;
            Ok(fresh.into_iter().zip(offsets).collect())
        }
    }
}

/// The topics in which the job has a position for at least one partition.
pub(crate) fn begun_topics<'p>(partitions: &'p [TopicPartition], commits: &[Option<Commit>]) -> HashSet<&'p str> {
    let committed = partitions.iter().zip(commits).filter(|(_, commit)| commit.is_some());
    committed.map(|(partition, _)| &*partition.topic).collect()
}

/// Kafka lets a group commit any offset, even one past the end of the partition.
fn refuse_past_end(connected: &ConnectedJob<'_>, partitions: &[TopicPartition], offsets: &[i64]) -> Result<(), Error> {
    let Start::Group(group) = &connected.job.start else { return Ok(()) };
    let ends = connected.clusters.source.high_watermarks(partitions)?;
    for ((partition, offset), end) in partitions.iter().zip(offsets).zip(ends) {
        if *offset > end {
            let why = format!(
                "group {group} is at offset {offset} of {partition}, which ends at {end}. Choose another starting point"
            );
            return Err(ConfigError::new(START_KEY, why).into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone_and_a_date_is_in_utc() {
        for text in ["2026-01-31", "2026-01-31T00:00:00Z", "2026-01-31 01:00:00+01:00", "2026-01-31T00:00Z"] {
            assert_eq!(text.parse(), Ok(Start::Time(1_769_817_600_000)), "{text}");
        }
        for text in ["2026-01-31T08:00:00", "2026-02-30", "1769817600000", "42", "20260131", "group:", "now", ""] {
            assert!(text.parse::<Start>().is_err(), "{text}");
        }
        assert_eq!("group:a:b".parse(), Ok(Start::Group("a:b".to_owned())));
        assert_eq!("1960-01-01".parse(), Ok(Start::Time(0)));
    }
}
