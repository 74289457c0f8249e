//! Paths in Connect's `field.syntax.version=V2`, where dots separate the names and backticks quote them. `[]` after a
//! name stands for each item of an array, or each value of a map.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Segment {
    Field(String),
    Items,
}

/// The way from the root to a value. The empty path is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Path(pub Vec<Segment>);

/// Whether `[]` stands for the items of an array or a map, or is ordinary text in a name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Brackets {
    Items,
    Literal,
}

impl Path {
    /// The error says what is wrong with `text`.
    pub fn parse(text: &str, brackets: Brackets) -> Result<Self, String> {
        let mut segments = Vec::new();
        let mut rest = Some(text);
        while let Some(piece) = rest {
            let (name, after) = match piece.strip_prefix('`') {
                Some(quoted) => quoted_name(quoted, brackets)
                    .ok_or_else(|| format!("`{text}` has a backtick that is not closed"))?,
                None => {
                    let whole = piece.split('.').next().unwrap_or(piece);
                    let name = if brackets == Brackets::Items { whole.trim_end_matches("[]") } else { whole };
                    (name.to_owned(), &piece[name.len()..])
                }
            };
            let after_items = after.trim_start_matches("[]");
            let item_count = (after.len() - after_items.len()) / 2;
            // `[].x` starts with the items of the root.
            if !(piece.starts_with("[]") && name.is_empty() && segments.is_empty()) {
                segments.push(Segment::Field(name));
            }
            segments.extend(std::iter::repeat_n(Segment::Items, item_count));
            rest = after_items.strip_prefix('.');
        }
        Ok(Self(segments))
    }

    pub fn join(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn field(&self, name: &str) -> Self {
        self.join(Segment::Field(name.to_owned()))
    }

    /// What follows `outer` in this path, if this is `outer` or lies inside it.
    pub fn after(&self, outer: &Self) -> Option<&[Segment]> {
        self.0.strip_prefix(outer.0.as_slice())
    }

    pub fn is_inside(&self, outer: &Self) -> bool {
        self.after(outer).is_some_and(|rest| !rest.is_empty())
    }

    pub fn has_items(&self) -> bool {
        self.0.contains(&Segment::Items)
    }

    /// The name of the innermost field.
    pub fn last_name(&self) -> Option<&str> {
        self.0.iter().rev().find_map(Segment::name)
    }
}

/// How many arrays and maps the segments enter.
pub(crate) fn count_items(segments: &[Segment]) -> usize {
    segments.iter().filter(|segment| **segment == Segment::Items).count()
}

impl Segment {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Field(name) => Some(name),
            Self::Items => None,
        }
    }
}

/// Returns the name up to the closing backtick, and the text after that backtick.
fn quoted_name(quoted: &str, brackets: Brackets) -> Option<(String, &str)> {
    let closes = |at: &usize| {
        let after = &quoted[at + 1..];
        let after = if brackets == Brackets::Items { after.trim_start_matches("[]") } else { after };
        !quoted[..*at].ends_with('\\') && (after.is_empty() || after.starts_with('.'))
    };
    let end = quoted.match_indices('`').map(|(at, _)| at).find(closes)?;
    Some((quoted[..end].replace("\\`.", "`.").replace(".\\`", ".`"), &quoted[end + 1..]))
}

/// Prints the path in the syntax that [`Path::parse`] reads.
impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.0.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            match segment {
                Segment::Items => out.write_str("[]")?,
                Segment::Field(name) if name.contains('.') || name.ends_with("[]") => write!(out, "{dot}`{name}`")?,
                Segment::Field(name) => write!(out, "{dot}{name}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_they_are_printed() {
        for (text, segments) in [
            ("a.b", vec![Some("a"), Some("b")]),
            ("a[][].b[]", vec![Some("a"), None, None, Some("b"), None]),
            ("[].x", vec![None, Some("x")]),
            ("`a.b`[].`c[]`", vec![Some("a.b"), None, Some("c[]")]),
        ] {
            let path = Path::parse(text, Brackets::Items).unwrap();
            assert_eq!(path.0.iter().map(Segment::name).collect::<Vec<_>>(), segments);
            assert_eq!(path.to_string(), text);
        }
        assert_eq!(Path::parse("a[].b", Brackets::Literal).unwrap().0[0].name(), Some("a[]"));
        assert!(Path::parse("a.`b", Brackets::Items).is_err());
    }
}
