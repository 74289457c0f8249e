//! The subset of JSONPath that Confluent's transforms are given in practice: a path of names, and a filter that
//! compares fields with constants or patterns. Any other syntax is refused with an error that names it. The crates for
//! JSONPath cannot be used, as they evaluate a tree of values, and here each comparison must become a question about a
//! field.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::sync::Arc;

use reschema_schema_model::limits::Limits;

use super::comparison::{Comparison, Constant, Operator, ValueKind};
use super::pattern::Pattern;
use crate::convert::Digits;

const MAX_COMPARISONS: usize = 100;
const MAX_DEPTH: usize = 32;

const SUPPORTED: &str = "A supported condition looks like $[?(@.amount > 42 && @.state == 'paid')]: it compares fields \
                         with constants (==, !=, <, <=, >, >=, in, nin) or with patterns (=~), and joins the \
                         comparisons with && and ||";

pub(crate) enum FilterCondition {
    /// An index into [`ParsedFilter::comparisons`].
    Comparison(usize),
    All(Vec<FilterCondition>),
    Any(Vec<FilterCondition>),
}

pub(crate) struct ParsedFilter {
    pub condition: FilterCondition,
    pub comparisons: Vec<Arc<Comparison>>,
}

/// Parses a path of field names: `$.a.b`, `$['a']["b"]` or `a.b`.
pub(crate) fn names(text: &str) -> Result<Vec<String>, String> {
    let rooted = if text.starts_with(['$', '[']) { text.to_owned() } else { format!(".{text}") };
    let mut cursor = PathText(&rooted);
    cursor.take("$");
    let names = cursor.names();
    if !cursor.0.is_empty() {
        return Err(format!(
            "{} is not supported; a path may hold only field names, as in $.a.b",
            cursor.describe_next()
        ));
    }
    Ok(names)
}

/// Parses a filter: `$[?(…)]`, or `$.a.b[?(…)]` for a condition on a nested record.
pub(crate) fn filter(text: &str, limits: &Limits) -> Result<ParsedFilter, String> {
    let mut parser = FilterParser { cursor: PathText(text), prefix: Vec::new(), comparisons: Vec::new(), limits };
    match parser.whole() {
        Ok(condition) => Ok(ParsedFilter { condition, comparisons: parser.comparisons }),
        Err(why) => Err(format!("{why}. {SUPPORTED}")),
    }
}

struct FilterParser<'a> {
    cursor: PathText<'a>,
    /// The path to the record that `@` stands for.
    prefix: Vec<String>,
    comparisons: Vec<Arc<Comparison>>,
    limits: &'a Limits,
}

impl FilterParser<'_> {
    fn whole(&mut self) -> Result<FilterCondition, String> {
        self.cursor.take("$");
        self.prefix = self.cursor.names();
        // `$.[?(…)]` is the same as `$[?(…)]`.
        if self.cursor.0.starts_with(".[") {
            self.cursor.take(".");
        }
        self.cursor.expect(&["[", "?", "("])?;
        let condition = self.any(0)?;
        self.cursor.expect(&[")", "]"])?;
        if self.cursor.0.trim().is_empty() { Ok(condition) } else { Err(self.cursor.unsupported()) }
    }

    fn any(&mut self, depth: usize) -> Result<FilterCondition, String> {
        let mut terms = vec![self.all(depth)?];
        while self.cursor.take("||") {
            terms.push(self.all(depth)?);
        }
        Ok(FilterCondition::Any(terms))
    }

    fn all(&mut self, depth: usize) -> Result<FilterCondition, String> {
        let mut terms = vec![self.term(depth)?];
        while self.cursor.take("&&") {
            terms.push(self.term(depth)?);
        }
        Ok(FilterCondition::All(terms))
    }

    fn term(&mut self, depth: usize) -> Result<FilterCondition, String> {
        if depth == MAX_DEPTH || self.comparisons.len() == MAX_COMPARISONS {
            return Err(format!(
                "the condition has more than {MAX_COMPARISONS} comparisons, or {MAX_DEPTH} levels of parentheses"
            ));
        }
        if self.cursor.take("(") {
            let inner = self.any(depth + 1)?;
            return self.cursor.expect(&[")"]).map(|()| inner);
        }
        self.cursor.expect(&["@"])?;
        let path = [self.prefix.clone(), self.cursor.names()].concat();
        let operator = self.operator()?;
        self.comparisons.push(Arc::new(Comparison { path, operator }));
        Ok(FilterCondition::Comparison(self.comparisons.len() - 1))
    }

    fn operator(&mut self) -> Result<Operator, String> {
        let cursor = &mut self.cursor;
        if cursor.0.starts_with('(') {
            return Err("a function such as `length()` is not supported".into());
        }
        let operator = cursor.operator();
        let orders: &[_] = match operator.to_ascii_lowercase().as_str() {
            "==" => return Ok(Operator::In(vec![cursor.constant()?])),
            "!=" => return Ok(Operator::NotIn(vec![cursor.constant()?])),
            "in" => return Ok(Operator::In(cursor.constants()?)),
            "nin" => return Ok(Operator::NotIn(cursor.constants()?)),
            "=~" => return Ok(Operator::Pattern(Pattern::new(&cursor.pattern()?, self.limits)?.into())),
            "<" => &[Less],
            "<=" => &[Less, Equal],
            ">" => &[Greater],
            ">=" => &[Greater, Equal],
            "" if cursor.0.starts_with([')', '&', '|']) => {
                let why = "testing whether a field exists is not supported; missing.or.null.behavior decides what \
                           happens to a record that lacks the field";
                return Err(why.into());
            }
            "" => return Err(cursor.unsupported()),
            _ => return Err(format!("the operator `{operator}` is not supported")),
        };
        Ok(Operator::Ordered(cursor.constant()?, orders))
    }
}

/// The text of a path or a filter that has not been parsed yet.
struct PathText<'a>(&'a str);

impl<'a> PathText<'a> {
    fn take(&mut self, sign: &str) -> bool {
        let rest = self.0.trim_start().strip_prefix(sign);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        taken
    }

    fn expect(&mut self, signs: &[&str]) -> Result<(), String> {
        if signs.iter().all(|sign| self.take(sign)) { Ok(()) } else { Err(self.unsupported()) }
    }

    fn unsupported(&self) -> String {
        if self.0.trim().is_empty() {
            "the condition is incomplete".into()
        } else {
            format!("{} is not supported", self.describe_next())
        }
    }

    /// Describes the syntax that comes next, as the subject of "… is not supported".
    fn describe_next(&self) -> String {
        let rest = self.0.trim_start();
        let known = [
            ("..", "the deep scan `..`"),
            (".*", "the wildcard `*`"),
            ("[*", "the wildcard `*`"),
            ("*", "the wildcard `*`"),
            ("!", "the negation `!`"),
            ("@", "a comparison of two fields"),
            ("$", "a path from the root inside a condition"),
            ("null", "a comparison with null (use missing.or.null.behavior instead)"),
        ];
        let name = known.iter().find(|(sign, _)| rest.starts_with(sign));
        name.map_or_else(|| format!("the syntax at `{rest:.30}`"), |(_, name)| (*name).to_owned())
    }

    fn names(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        loop {
            let mut ahead = PathText(self.0);
            let name = if ahead.take(".") {
                Some(ahead.take_while(|c| !c.is_whitespace() && !".[]()<>=!~*&|'\",".contains(c)).to_owned())
            } else if ahead.take("[") {
                let name = ahead.quoted();
                if ahead.take("]") { name } else { None }
            } else {
                None
            };
            let Some(name) = name.filter(|name| !name.is_empty()) else { return names };
            names.push(name);
            *self = ahead;
        }
    }

    fn operator(&mut self) -> &'a str {
        self.0 = self.0.trim_start();
        match self.take_while(|c| "<>=!~".contains(c)) {
            "" => self.take_while(|c| c.is_ascii_alphabetic()),
            signs => signs,
        }
    }

    fn constant(&mut self) -> Result<Constant, String> {
        let mut ahead = PathText(self.0.trim_start());
        let (kind, text) = match ahead.quoted() {
            Some(text) => (ValueKind::Text, text),
            None => match ahead.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)) {
                word @ ("true" | "false") => (ValueKind::Boolean, word.to_owned()),
                word if Digits::parse(word).is_ok() => (ValueKind::Number, word.to_owned()),
                _ => return Err(self.unsupported()),
            },
        };
        *self = ahead;
        Ok(Constant { kind, text })
    }

    fn constants(&mut self) -> Result<Vec<Constant>, String> {
        self.expect(&["["])?;
        let mut constants = vec![self.constant()?];
        while self.take(",") {
            constants.push(self.constant()?);
        }
        self.expect(&["]"]).map(|()| constants)
    }

    /// Takes text in single or double quotes, which may hold JSON's escapes.
    fn quoted(&mut self) -> Option<String> {
        let quote = self.0.trim_start().chars().next().filter(|c| matches!(c, '\'' | '"'))?;
        let (content, rest) = delimited(self.0.trim_start(), quote)?;
        let mut json = String::from('"');
        let mut chars = content.chars();
        while let Some(c) = chars.next() {
            match (c, if c == '\\' { chars.next() } else { None }) {
                (_, Some('\'')) => json.push('\''),
                (_, Some(escaped)) => json.extend(['\\', escaped]),
                ('"', None) => json.push_str("\\\""),
                (plain, None) => json.push(plain),
            }
        }
        let text = serde_json::from_str(&(json + "\"")).ok()?;
        self.0 = rest;
        Some(text)
    }

    /// Takes `/pattern/flags`, and returns it as `(?flags)pattern`.
    fn pattern(&mut self) -> Result<String, String> {
        let (pattern, rest) = delimited(self.0.trim_start(), '/').ok_or("a pattern must be written between slashes")?;
        self.0 = rest;
        let flags = self.take_while(|c| c.is_ascii_alphabetic());
        Ok(if flags.is_empty() { pattern.to_owned() } else { format!("(?{flags}){pattern}") })
    }
}

/// Returns the text between the `mark` that starts `text` and the next unescaped `mark`, and the text after that.
fn delimited(text: &str, mark: char) -> Option<(&str, &str)> {
    let inside = text.strip_prefix(mark)?;
    let mut chars = inside.char_indices();
    while let Some((at, c)) = chars.next() {
        if c == mark {
            return Some((&inside[..at], &inside[at + 1..]));
        } else if c == '\\' {
            chars.next();
        }
    }
    None
}
