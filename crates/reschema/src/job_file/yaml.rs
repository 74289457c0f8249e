//! Reads YAML from the parser's events, so that scalars stay the text that they are written as. The library's own
//! loader would turn `007` into 7.

use std::collections::HashMap;

use yaml_rust2::Event;
use yaml_rust2::parser::Parser;
use yaml_rust2::scanner::TScalarStyle;

use super::formats::ConfigValue;

const MAX_DEPTH: usize = 64;
/// The most bytes that aliases may expand to. Each alias is a copy, so aliases of aliases could fill the memory.
const MAX_COPIED: usize = 16 << 20;

/// The documents that are not empty.
pub(super) fn documents(text: &str) -> Result<Vec<ConfigValue>, String> {
    let mut reader = YamlReader { parser: Parser::new_from_str(text), anchored: HashMap::new(), size: 0, copied: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart | Event::DocumentEnd | Event::Nothing => {}
            first => match reader.node(first, 0)? {
                ConfigValue::Null => {}
                document => documents.push(document),
            },
        }
    }
}

struct YamlReader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// The node of each anchor, and its size in bytes.
    anchored: HashMap<usize, (ConfigValue, usize)>,
    /// The bytes of all nodes so far, with aliases expanded.
    size: usize,
    /// The bytes that were copied for anchors and aliases.
    copied: usize,
}

impl YamlReader<'_> {
    fn next(&mut self) -> Result<Event, String> {
        self.parser.next_token().map(|(event, _)| event).map_err(|error| format!("not valid YAML: {error}"))
    }

    fn node(&mut self, first: Event, depth: usize) -> Result<ConfigValue, String> {
        if depth > MAX_DEPTH {
            return Err(format!("the YAML nests deeper than the limit of {MAX_DEPTH}"));
        }
        let start = self.size;
        self.size += size_of::<ConfigValue>();
        let (node, anchor) = match first {
            Event::Scalar(text, style, anchor, _) => {
                self.size += text.len();
                let is_null = style == TScalarStyle::Plain && matches!(text.as_str(), "" | "~" | "null");
                (if is_null { ConfigValue::Null } else { ConfigValue::Text(text) }, anchor)
            }
            Event::SequenceStart(anchor, _) => (ConfigValue::List(self.items(depth)?), anchor),
            Event::MappingStart(anchor, _) => {
                let mut items = self.items(depth)?.into_iter();
                let mut members = Vec::new();
                while let (Some(key), Some(value)) = (items.next(), items.next()) {
                    members.push((key.into_text().unwrap_or_default(), value));
                }
                (ConfigValue::Map(members), anchor)
            }
            Event::Alias(anchor) => {
                let size = self.anchored.get(&anchor).map_or(0, |(_, size)| *size);
                self.size += size;
                self.note_copy(size)?;
                (self.anchored.get(&anchor).map_or(ConfigValue::Null, |(node, _)| node.clone()), 0)
            }
            _ => return Err("not valid YAML: it ends too soon".into()),
        };
        if anchor != 0 {
            self.note_copy(self.size - start)?;
            self.anchored.insert(anchor, (node.clone(), self.size - start));
        }
        Ok(node)
    }

    /// The nodes up to the end of the sequence or mapping at hand.
    fn items(&mut self, depth: usize) -> Result<Vec<ConfigValue>, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd | Event::MappingEnd => return Ok(items),
                first => items.push(self.node(first, depth + 1)?),
            }
        }
    }

    fn note_copy(&mut self, size: usize) -> Result<(), String> {
        self.copied += size;
        if self.copied > MAX_COPIED {
            return Err(format!("the YAML's aliases expand to more than the limit of {MAX_COPIED} bytes"));
        }
        Ok(())
    }
}
