//! Java's regular expressions and replacements. Syntax that `fancy_regex` would read differently from Java is
//! translated or refused, and never approximated.

use std::iter::Peekable;
use std::str::Chars;

use fancy_regex::{Regex, RegexBuilder};
use reschema_schema_model::limits::{Limit, Limits};

use crate::Finding;

/// A regular expression in Java's dialect.
#[derive(Clone, Debug)]
pub struct Pattern {
    source: String,
    whole: Regex,
    anywhere: Regex,
    max_steps: Limit,
}

impl Pattern {
    /// The error says why the pattern cannot be honoured.
    pub fn new(source: &str, limits: &Limits) -> Result<Self, String> {
        let max_steps = limits.regex_steps;
        let invalid = |why: String| format!("`{source}` is not a usable regular expression: {why}");
        let translated = translate(source).map_err(invalid)?;
        let compile = |text: &str| {
            RegexBuilder::new(text).backtrack_limit(max_steps.value).build().map_err(|error| invalid(error.to_string()))
        };
        Ok(Self {
            source: source.to_owned(),
            max_steps,
            anywhere: compile(&translated)?,
            whole: compile(&format!(r"\A(?:{translated})\z"))?,
        })
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> Result<bool, Finding> {
        self.whole.is_match(text).map_err(|_| self.too_costly(text))
    }

    pub(crate) fn max_steps(&self) -> Limit {
        self.max_steps
    }

    /// Replaces as Connect's `RegexRouter` does. If the whole text matches, that calls Java's `replaceFirst`, which
    /// searches again and so may replace only a part of the text.
    pub(crate) fn route(&self, text: &str, replacement: &Replacement) -> Result<Option<String>, Finding> {
        self.matches(text)?.then(|| self.replace(&self.anywhere, text, replacement)).transpose()
    }

    /// Replaces the whole of `text`. Returns `None` if the whole does not match.
    pub(crate) fn replace_whole(&self, text: &str, replacement: &Replacement) -> Result<Option<String>, Finding> {
        self.matches(text)?.then(|| self.replace(&self.whole, text, replacement)).transpose()
    }

    fn replace(&self, regex: &Regex, text: &str, replacement: &Replacement) -> Result<String, Finding> {
        let found = regex.captures(text).map_err(|_| self.too_costly(text))?;
        let Some((all, groups)) = found.and_then(|groups| Some((groups.get(0)?, groups))) else {
            return Ok(text.to_owned());
        };
        let mut result = text[..all.start()].to_owned();
        for piece in &replacement.0 {
            match piece {
                ReplacementPiece::Literal(c) => result.push(*c),
                ReplacementPiece::Group(index) => result.extend(groups.get(*index).map(|group| group.as_str())),
            }
        }
        Ok(result + &text[all.end()..])
    }

    fn too_costly(&self, text: &str) -> Finding {
        let message = format!("matching `{}` against `{text}` backtracks past {}", self.source, self.max_steps);
        Finding::error("limit-exceeded", message, "write the regular expression without nested repetition")
    }
}

/// A replacement in Java's syntax: `$1`, `${name}`, and a backslash to quote.
pub(crate) struct Replacement(Vec<ReplacementPiece>);

enum ReplacementPiece {
    Literal(char),
    Group(usize),
}

impl Replacement {
    pub fn new(text: &str, pattern: &Pattern) -> Result<Self, String> {
        let groups = pattern.anywhere.captures_len();
        let digit = |c: &char| c.to_digit(10).map(|digit| digit as usize);
        let mut pieces = Vec::new();
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            pieces.push(match c {
                '\\' => ReplacementPiece::Literal(chars.next().ok_or("the replacement ends in a lone backslash")?),
                '$' if chars.next_if_eq(&'{').is_some() => {
                    let name = until(&mut chars, '}')?;
                    let index = pattern.anywhere.capture_names().position(|group| group == Some(&name));
                    ReplacementPiece::Group(
                        index.ok_or_else(|| format!("the regular expression has no group named `{name}`"))?,
                    )
                }
                '$' => {
                    let mut index = chars
                        .next()
                        .as_ref()
                        .and_then(digit)
                        .ok_or("`$` must be followed by a group number or by {name}")?;
                    // Java takes further digits for as long as they name a group.
                    while let Some(longer) =
                        chars.peek().and_then(digit).map(|digit| index * 10 + digit).filter(|longer| *longer < groups)
                    {
                        index = longer;
                        chars.next();
                    }
                    if index >= groups {
                        return Err(format!("the regular expression has no group {index}"));
                    }
                    ReplacementPiece::Group(index)
                }
                literal => ReplacementPiece::Literal(literal),
            });
        }
        Ok(Self(pieces))
    }
}

type PatternChars<'a> = Peekable<Chars<'a>>;

/// Translates a pattern from Java's dialect to that of `fancy_regex`.
fn translate(source: &str) -> Result<String, String> {
    let mut out = String::new();
    let mut chars = source.chars().peekable();
    let mut open_classes = 0_usize;
    while let Some(c) = chars.next() {
        match c {
            '\\' => escape(&mut chars, &mut out)?,
            '[' => {
                open_classes += 1;
                out.push('[');
                out.extend(chars.next_if_eq(&'^'));
                if open_classes > 1 && chars.peek() == Some(&':') {
                    return Err("Java has no [:name:] classes; write \\p{Alpha} and the like".into());
                }
                out.extend(chars.next_if_eq(&']').map(literal));
            }
            ']' if open_classes > 0 => {
                open_classes -= 1;
                out.push(']');
            }
            '-' | '~' if open_classes > 0 && chars.peek() == Some(&c) => {
                return Err(format!("write `{c}{c}` in a character class as `\\{c}`"));
            }
            '{' if open_classes == 0 && !chars.peek().is_some_and(char::is_ascii_digit) => {
                return Err("`{` must start a repetition such as {2,5}".into());
            }
            '(' if open_classes == 0 && chars.next_if_eq(&'?').is_some() => {
                out.push_str("(?");
                while let Some(flag) = chars.next_if(|c| matches!(c, 'i' | 's' | 'm' | '-')) {
                    out.push(flag);
                }
                if !matches!(chars.peek(), Some(':' | ')' | '=' | '!' | '<' | '>')) {
                    return Err("only the inline flags i, s and m are supported".into());
                }
            }
            other => out.push(other),
        }
    }
    Ok(out)
}

fn escape(chars: &mut PatternChars<'_>, out: &mut String) -> Result<(), String> {
    let c = chars.next().ok_or("it ends in a lone backslash")?;
    let negation = if c.is_ascii_uppercase() { "^" } else { "" };
    let mut class = |name: &str| out.push_str(&format!("[{negation}[:{name}:]]"));
    match c {
        // In Java these cover ASCII only.
        'd' | 'D' => class("digit"),
        'w' | 'W' => class("word"),
        's' | 'S' => class("space"),
        'p' | 'P' if chars.next_if_eq(&'{').is_some() => match until(chars, '}')?.as_str() {
            name @ ("Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph" | "Print"
            | "Blank" | "Cntrl" | "XDigit" | "Space") => class(&name.to_lowercase()),
            category if category.len() <= 2 => out.push_str(&format!("\\{c}{{{category}}}")),
            other => return Err(format!("the class \\p{{{other}}} is not supported")),
        },
        'Q' => {
            while let Some(quoted) = chars.next() {
                if quoted == '\\' && chars.next_if_eq(&'E').is_some() {
                    break;
                }
                out.push_str(&literal(quoted));
            }
        }
        'Z' => out.push_str(r"(?=\n?\z)"),
        'A' | 'z' | 'b' | 'B' | 'k' | 'x' | 'u' | 't' | 'n' | 'r' | 'f' | '1'..='9' => out.extend(['\\', c]),
        _ if c.is_ascii_alphanumeric() => return Err(format!("the escape \\{c} is not supported")),
        _ => out.push_str(&literal(c)),
    }
    Ok(())
}

fn literal(c: char) -> String {
    format!("\\x{{{:X}}}", u32::from(c))
}

/// Takes the text before the next `end`, and `end` itself.
fn until(chars: &mut PatternChars<'_>, end: char) -> Result<String, String> {
    let mut text = String::new();
    for c in chars {
        if c == end {
            return Ok(text);
        }
        text.push(c);
    }
    Err(format!("a closing `{end}` is missing"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_java_does() {
        let cases = [
            (r"db-\d+", "db-12", true),
            (r"db", "db-12", false),
            (r"a|ab", "ab", true),
            (r"\w+", "é", false),
            (r"[\w.]+", "a.b", true),
            (r"[^\d]", "1", false),
            (r"\Qa.b\E.*", "axb", false),
            (r"\p{Lower}+", "abc", true),
            (r"(?i)SHOP-(?:a|b)", "shop-a", true),
            (r"(?!tmp).*", "tmp1", false),
            (r"\<a", "<a", true),
            (r"a*+a", "aa", false),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(
                Pattern::new(pattern, &Limits::default()).unwrap().matches(text),
                Ok(expected),
                "{pattern} on {text}"
            );
        }
    }

    #[test]
    fn refuses_what_it_cannot_honour() {
        for pattern in [r"\h", "[[:alpha:]]", "(?U)a", "(?P<a>b)", r"\p{javaLowerCase}", "a{,2}", "(", "a)(b", "\\"] {
            assert!(Pattern::new(pattern, &Limits::default()).is_err(), "{pattern}");
        }
    }

    #[test]
    fn replaces_as_java_does() {
        for (pattern, replacement, expected) in [("(a)b", "$10", "a0"), ("(a)b", r"\$1", "$1"), ("a|ab", "x", "xb")] {
            let pattern = Pattern::new(pattern, &Limits::default()).unwrap();
            let replacement = Replacement::new(replacement, &pattern).unwrap();
            assert_eq!(pattern.route("ab", &replacement).unwrap().unwrap(), expected);
        }
        assert!(Replacement::new("$2", &Pattern::new("(a)", &Limits::default()).unwrap()).is_err());
    }
}
