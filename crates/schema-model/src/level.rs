//! A registry's compatibility levels: which versions are compared, and in which direction.

use std::fmt;
use std::str::FromStr;

use crate::{Incompatibility, Schema};

/// A subject's compatibility level.
///
/// ```
/// use reschema_schema_model::{Level, Schema};
///
/// let int = Schema::parse(r#""int""#)?;
/// let long = Schema::parse(r#""long""#)?;
/// assert!(Level::Backward.conflicts(&long, &[int.clone()]).is_empty());
/// assert_eq!(Level::Forward.conflicts(&long, &[int]).len(), 1);
/// # Ok::<(), reschema_schema_model::ParseError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Nothing is checked.
    None,
    /// The new schema reads the latest.
    #[default]
    Backward,
    /// The new schema reads every version.
    BackwardTransitive,
    /// The latest reads the new schema.
    Forward,
    /// Every version reads the new schema.
    ForwardTransitive,
    /// Backward and forward.
    Full,
    /// Backward and forward, with every version.
    FullTransitive,
}

/// Which of two versions is the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The new version reads the old.
    Backward,
    /// The old version reads the new.
    Forward,
}

/// One reason why a registry would refuse a new version.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conflict {
    /// The place of the old version in the history that was given.
    pub index: usize,
    /// Which of the two versions is the reader.
    pub direction: Direction,
    /// Why the reader cannot read the writer's data.
    pub incompatibility: Incompatibility,
}

/// The text names no [`Level`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` is not a compatibility level: use NONE, or BACKWARD, FORWARD or FULL with or without _TRANSITIVE")]
pub struct UnknownLevel(String);

const NAMES: [(Level, &str); 7] = [
    (Level::None, "NONE"),
    (Level::Backward, "BACKWARD"),
    (Level::BackwardTransitive, "BACKWARD_TRANSITIVE"),
    (Level::Forward, "FORWARD"),
    (Level::ForwardTransitive, "FORWARD_TRANSITIVE"),
    (Level::Full, "FULL"),
    (Level::FullTransitive, "FULL_TRANSITIVE"),
];

impl Level {
    /// Every reason to refuse `new` after `history`, which is oldest first.
    pub fn conflicts(self, new: &Schema, history: &[Schema]) -> Vec<Conflict> {
        self.comparisons(history.len())
            .flat_map(|(index, direction)| {
                let (reader, writer) = direction.reader_and_writer(new, &history[index]);
                let found = reader.incompatibilities(writer).into_iter();
                found.map(move |incompatibility| Conflict { index, direction, incompatibility })
            })
            .collect()
    }

    /// The comparisons that a new schema must pass if the subject has `versions` versions, newest first. Each is the
    /// index of an old version and a direction.
    pub fn comparisons(self, versions: usize) -> impl Iterator<Item = (usize, Direction)> {
        let directions: &[Direction] = match self {
            Self::None => &[],
            Self::Backward | Self::BackwardTransitive => &[Direction::Backward],
            Self::Forward | Self::ForwardTransitive => &[Direction::Forward],
            Self::Full | Self::FullTransitive => &[Direction::Backward, Direction::Forward],
        };
        let transitive = matches!(self, Self::BackwardTransitive | Self::ForwardTransitive | Self::FullTransitive);
        let indexes = (0..versions).rev().take(if transitive { versions } else { 1 });
        indexes.flat_map(move |index| directions.iter().map(move |direction| (index, *direction)))
    }
}

impl Direction {
    /// Puts two versions in the order reader, writer.
    pub fn reader_and_writer<T>(self, new: T, old: T) -> (T, T) {
        match self {
            Self::Backward => (new, old),
            Self::Forward => (old, new),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(NAMES[*self as usize].1)
    }
}

impl FromStr for Level {
    type Err = UnknownLevel;

    fn from_str(text: &str) -> Result<Self, UnknownLevel> {
        let found = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        found.map(|(level, _)| *level).ok_or_else(|| UnknownLevel(text.to_owned()))
    }
}
