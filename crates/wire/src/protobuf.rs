//! Just enough of Protobuf to copy its records.
//!
//! A record names its message by *indexes*: the message's position in the schema's text, at each level of nesting. A
//! registry that reformats the text may leave out the messages that spell out a map's entry. The indexes of the
//! messages after them then change, and a consumer would take one message for another.
//!
//! Only the order, names and field numbers of messages matter here, so the text is scanned without a Protobuf compiler,
//! which would also need every imported file.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use reschema_transform::internal::{read_long, write_long};

/// The deepest nesting of messages that is read. `protoc` accepts less.
const MAX_DEPTH: usize = 64;

const SCALARS: [&str; 15] = [
    "double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32",
    "sfixed64", "bool", "string", "bytes",
];

/// The messages of a schema, in the order of its text.
#[derive(Debug, Default)]
pub struct Messages {
    messages: Vec<MessageType>,
    /// The values of each enum, by the enum's full name.
    enums: BTreeMap<String, NumberedNames>,
}

/// The number and name of each field of a message, or of each value of an enum.
type NumberedNames = BTreeSet<(i64, String)>;

#[derive(Debug, Default)]
struct MessageType {
    indexes: Vec<i64>,
    /// The full name, with the package and the enclosing messages.
    name: String,
    /// The number and name of each field, with its type if that is a scalar.
    fields: NumberedNames,
    is_map_entry: bool,
}

/// A block in braces whose end has not been reached yet.
#[derive(Default)]
struct OpenBlock {
    /// The message that fields declared here belong to. A `oneof` has that of the block around it.
    message: Option<usize>,
    /// The name of the enum, if the block declares one.
    enum_name: Option<String>,
    /// How many messages the block has declared so far.
    nested: i64,
}

/// Maps the indexes of each message in one schema text to its indexes in another.
pub(crate) struct IndexMap(HashMap<Vec<i64>, Vec<i64>>);

impl Messages {
    /// Returns `None` unless `text` is that of a `.proto` file. Some clients register a Base64 descriptor instead.
    pub fn parse(text: &str) -> Option<Self> {
        if !text.contains([';', '{']) {
            return None;
        }
        let mut messages = Vec::<MessageType>::new();
        let mut package = String::new();
        let mut blocks = vec![OpenBlock::default()];
        let mut enums = BTreeMap::<_, NumberedNames>::new();
        let mut statement = Vec::new();
        for token in tokens(text) {
            let depth = blocks.len();
            if depth > MAX_DEPTH {
                return None;
            }
            let block = blocks.last_mut()?;
            match (token, &statement[..]) {
                ("{", ["message", name] | ["export" | "local", "message", name])
                    if depth == 1 || block.message.is_some() =>
                {
                    let outer = block.message.map(|at| &messages[at]);
                    let mut indexes = outer.map_or(Vec::new(), |outer| outer.indexes.clone());
                    indexes.push(block.nested);
                    block.nested += 1;
                    let name = outer.map_or((*name).to_owned(), |outer| format!("{}.{name}", outer.name));
                    blocks.push(OpenBlock { message: Some(messages.len()), ..OpenBlock::default() });
                    messages.push(MessageType { indexes, name, ..MessageType::default() });
                }
                ("{", [.., "enum", name]) => {
                    let outer = block.message.map_or("", |at| &messages[at].name);
                    blocks.push(OpenBlock { enum_name: Some(format!("{outer}.{name}")), ..OpenBlock::default() });
                }
                ("{", words) => {
                    let message = if matches!(words, ["oneof", _]) { block.message } else { None };
                    blocks.push(OpenBlock { message, ..OpenBlock::default() });
                }
                ("}", _) => drop(blocks.pop()),
                (";", ["package", name]) if depth == 1 => package = format!("{name}."),
                (";", words) => match (&block.enum_name, block.message, words) {
                    (Some(name), _, [value, "=", number]) => {
                        enums
                            .entry(name.clone())
                            .or_default()
                            .extend(integer(number).map(|number| (number, (*value).to_owned())));
                    }
                    (None, Some(at), _) => messages[at].declare(words),
                    _ => {}
                },
                _ => {
                    statement.push(token);
                    continue;
                }
            }
            statement.clear();
        }
        for message in &mut messages {
            message.name.insert_str(0, &package);
        }
        Some(Self { messages, enums })
    }

    /// The full name of the message that these indexes stand for.
    pub fn name_at(&self, indexes: &[i64]) -> Option<&str> {
        // The order of the text is also that of the indexes.
        let at = self.messages.binary_search_by(|message| message.indexes[..].cmp(indexes)).ok()?;
        Some(&self.messages[at].name)
    }

    /// Whether both have the same messages and enums with the same members, in any order and however maps are spelled.
    pub(crate) fn decodes_like(&self, other: &Self) -> bool {
        self.fields_by_name() == other.fields_by_name() && self.enums == other.enums
    }

    fn fields_by_name(&self) -> BTreeMap<&str, &NumberedNames> {
        self.messages
            .iter()
            .filter(|message| !message.is_map_entry)
            .map(|message| (message.name.as_str(), &message.fields))
            .collect()
    }
}

impl MessageType {
    fn declare(&mut self, statement: &[&str]) {
        match statement {
            ["option", "map_entry", "=", "true"] => self.is_map_entry = true,
            ["option", ..] => {}
            [.., ty, name, "=", number] => {
                let scalar = if SCALARS.contains(ty) { ty } else { "" };
                self.fields.extend(integer(number).map(|number| (number, format!("{scalar} {name}"))));
            }
            _ => {}
        }
    }
}

impl IndexMap {
    /// Returns `None` if every message has the same indexes in both texts.
    pub fn new(from: &Messages, to: &Messages) -> Option<Self> {
        let by_name: HashMap<_, _> = to.messages.iter().map(|message| (&message.name, &message.indexes)).collect();
        let pairs = from
            .messages
            .iter()
            .filter_map(|message| Some((message.indexes.clone(), (*by_name.get(&message.name)?).clone())));
        let map: HashMap<_, _> = pairs.collect();
        map.iter().any(|(old, new)| old != new).then_some(Self(map))
    }

    /// Replaces the indexes that begin at `start`. Returns false if they stand for no message.
    pub fn apply(&self, bytes: &mut Vec<u8>, start: usize) -> bool {
        let Some((old, rest)) = read_indexes(&bytes[start..]) else { return false };
        let Some(new) = self.0.get(&old) else { return false };
        let mut written = Vec::new();
        if new[..] == [0] {
            written.push(0);
        } else {
            write_long(new.len() as i64, &mut written);
            for index in new {
                write_long(*index, &mut written);
            }
        }
        bytes.splice(start..bytes.len() - rest.len(), written);
        true
    }
}

/// The indexes that `bytes` begin with, and what follows them. A count of 0 is short for the first message.
pub fn read_indexes(bytes: &[u8]) -> Option<(Vec<i64>, &[u8])> {
    let (count, mut at) = read_long(bytes, 0)?;
    let mut indexes = if count == 0 { vec![0] } else { Vec::new() };
    for _ in 0..usize::try_from(count).ok().filter(|count| *count <= MAX_DEPTH)? {
        let (index, next) = read_long(bytes, at)?;
        indexes.push(index);
        at = next;
    }
    Some((indexes, &bytes[at..]))
}

/// Parses a decimal, octal or hexadecimal integer.
fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (digits, radix) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    u32::from_str_radix(digits, radix).ok().map(|number| sign * i64::from(number))
}

/// The words and punctuation of a schema, without comments, strings, and the options in square brackets.
fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut brackets = 0_usize;
    for token in all_tokens(text) {
        match token {
            "[" => brackets += 1,
            "]" => brackets = brackets.saturating_sub(1),
            _ if brackets > 0 || token.starts_with(['"', '\'']) => {}
            _ => tokens.push(token),
        }
    }
    tokens
}

/// Every token of a schema: all but white space and comments.
pub(crate) fn all_tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '-');
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let (length, is_token) = match first {
            '/' if rest.starts_with("//") => (rest.find('\n'), false),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").map(|end| end + 4), false),
            '"' | '\'' => (string_length(rest, first), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)), true),
            _ => (Some(first.len_utf8()), true),
        };
        let (token, after) = rest.split_at(length.unwrap_or(rest.len()));
        if is_token {
            tokens.push(token);
        }
        rest = after.trim_start();
    }
    tokens
}

/// The length of the string that `text` begins with, its quotes included.
fn string_length(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == quote && !is_escaped {
            return Some(at + 1);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRICKY: &str = r#"
        syntax = "proto3"; // message Commented {
        option (note) = { message: "message Quoted { \" }" inner { message: 1 } };
        /* message Hidden { } */
        message Outer {
          enum Kind { message = 0; }
          string message = 1 [(rule) = { a: [1, 2] }, json_name = "]"];
          oneof choice { Inner inner = 2; }
          message Inner { message Deep {} }
          message Second { map<string, int32> counts = 1; }
        }
        package shop.v1;
        message Last {}"#;

    #[test]
    fn only_messages_count_towards_an_index() {
        let messages = Messages::parse(TRICKY).unwrap();
        let names =
            [&[0][..], &[0, 0], &[0, 0, 0], &[0, 1], &[1], &[2], &[0, 2]].map(|indexes| messages.name_at(indexes));
        let expected =
            ["Outer", "Outer.Inner", "Outer.Inner.Deep", "Outer.Second", "Last"].map(|name| format!("shop.v1.{name}"));
        assert_eq!(names.iter().flatten().collect::<Vec<_>>(), expected.iter().collect::<Vec<_>>());
        assert_eq!(messages.messages[0].fields, [(1, "string message".into()), (2, " inner".into())].into());
    }

    #[test]
    fn a_changed_field_is_another_schema() {
        let parse = |text: &str| Messages::parse(text).unwrap();
        for (old, new) in [
            ("string message", "bytes message"),
            ("inner = 2", "inner = 3"),
            ("Last", "Final"),
            ("message = 0", "message = -1"),
        ] {
            assert!(!parse(TRICKY).decodes_like(&parse(&TRICKY.replace(old, new))), "{new}");
        }
        for (old, new) in
            [("Inner inner", ".shop.v1.Outer.Inner inner"), ("inner = 2", "inner = 0x2"), ("inner = 2", "inner = 02")]
        {
            assert!(parse(TRICKY).decodes_like(&parse(&TRICKY.replace(old, new))), "{new}");
        }
    }

    #[test]
    fn damaged_text_and_indexes_cause_no_panic() {
        for end in 0..TRICKY.len() {
            Messages::parse(&TRICKY[..end]);
            Messages::parse(&TRICKY[end..]);
        }
        assert!(Messages::parse(&"message A {".repeat(1000)).is_none());
        assert!(Messages::parse("CgdhLnByb3RvIgMKAUE=").is_none());
        assert!([&[][..], &[1], &[4, 0], &[0xfe, 0xff, 0xff, 0x7f]].iter().all(|bytes| read_indexes(bytes).is_none()));
    }
}
