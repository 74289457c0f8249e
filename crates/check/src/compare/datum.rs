//! Which hazards one real datum meets. A missing symbol, for example, harms only the records that hold it.

use reschema_schema_model::graph::{Body, Graph, Json, Kind, Primitive, Resolver, Type};
use reschema_schema_model::limits::{Limit, Limits};
use reschema_schema_model::{Direction, Schema};
use reschema_transform::internal::{read_long, readable};

use super::hazard::{Affects, Hazard, Hazards, Probe, ReadResult};
use super::{Example, walk};

/// Values such as null take no bytes, so a tiny datum could hold billions. A datum may hold this many values, plus
/// `VALUES_PER_BYTE` for each of its bytes.
const FREE_VALUES: usize = 1_000_000;
const VALUES_PER_BYTE: usize = 64;

/// Reads datums of one writer's schema as one reader would.
pub(crate) struct DatumReader {
    writer: Schema,
    reader: Schema,
    hazards: Hazards,
    max_depth: Limit,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HarmKind {
    Misread,
    Unreadable,
}

/// The worst hazard that a datum meets, with the value that meets it.
pub(crate) struct Harm<'a> {
    pub outcome: HarmKind,
    reader: &'a DatumReader,
    hazard: usize,
    ty: &'a Type,
    value: &'a [u8],
    datum: &'a [u8],
}

impl DatumReader {
    pub fn new(writer: &Schema, reader: &Schema, limits: &Limits) -> Self {
        let hazards = walk::find(&Resolver::new(writer.graph(), reader.graph()), Direction::Backward);
        Self { writer: writer.clone(), reader: reader.clone(), hazards, max_depth: limits.datum_depth }
    }

    /// `None` if the reader gets every value right. An error says why the bytes do not fit the writer's schema.
    pub fn read<'a>(&'a self, datum: &'a [u8]) -> Result<Option<Harm<'a>>, String> {
        let values_left = FREE_VALUES + VALUES_PER_BYTE * datum.len();
        let mut cursor = DatumCursor { reader: self, datum, at: 0, values_left, harm: None };
        cursor.value(&self.writer.graph().root, Some(0), 0)?;
        Ok(cursor.harm)
    }

    /// What the reader gets for a value that meets the hazard. `None` if this value is not affected.
    fn effect(&self, hazard: &Hazard, ty: &Type, bytes: &[u8]) -> Option<Result<Json, String>> {
        let written = || readable::value(self.writer.graph(), ty, bytes);
        let number = || read_long(bytes, 0).map(|(number, _)| number);
        let is_affected = match &hazard.affects {
            Affects::Nothing => false,
            Affects::All => true,
            Affects::Symbols(lacking) => lacking[number()? as usize],
            Affects::LongerThan(most) => digits(&written()) > *most,
            Affects::OtherThan(default) => written() != *default,
            Affects::LostIn(primitive) => return loss(*primitive, bytes).map(Ok),
            Affects::Reinterpreted { spares_zero } => {
                let written = written();
                let is_zero = bytes == [0] || digits(&written) == 0;
                let read = self.as_read(hazard, bytes);
                return (!(*spares_zero && is_zero) && read != Ok(written)).then_some(read);
            }
        };
        is_affected.then(|| self.as_read(hazard, bytes))
    }

    fn as_read(&self, hazard: &Hazard, bytes: &[u8]) -> Result<Json, String> {
        match (&hazard.affects, hazard.probe.as_ref().map(|probe| &probe.read)) {
            (Affects::Symbols(_), Some(ReadResult::Fails(_))) => Err("the reader lacks this symbol".to_owned()),
            (_, Some(ReadResult::As(ty))) => Ok(readable::value(self.reader.graph(), ty, bytes)),
            (_, Some(ReadResult::Value(value))) => Ok(value.clone()),
            (_, Some(ReadResult::Fails(why))) => Err(why.clone()),
            (_, None) => Err(hazard.message.clone()),
        }
    }
}

impl Harm<'_> {
    /// The path of the harmed field in the reader's schema.
    pub fn path(&self) -> &str {
        &self.reader.hazards.found[self.hazard].reader_path
    }

    pub fn remedy(&self) -> &str {
        &self.reader.hazards.found[self.hazard].hazard.remedy
    }

    pub fn example(&self) -> Option<Example> {
        let read = self.reader.effect(&self.reader.hazards.found[self.hazard].hazard, self.ty, self.value)?;
        let written = readable::value(self.reader.writer.graph(), self.ty, self.value);
        Some(Example { datum: self.datum.to_vec(), written, read })
    }
}

struct DatumCursor<'a> {
    reader: &'a DatumReader,
    datum: &'a [u8],
    at: usize,
    values_left: usize,
    harm: Option<Harm<'a>>,
}

impl<'a> DatumCursor<'a> {
    /// `node` is `None` for what the decoder skips.
    fn value(&mut self, ty: &'a Type, node: Option<usize>, depth: usize) -> Result<(), String> {
        self.values_left = self.values_left.checked_sub(1).ok_or("it has too many values that take no bytes")?;
        if depth > self.reader.max_depth.value {
            return Err(format!("its values nest deeper than {}", self.reader.max_depth));
        }
        let graph: &Graph = self.reader.writer.graph();
        let start = self.at;
        let node = node.map(|node| &self.reader.hazards.nodes[node]);
        let child = |index: usize| *node?.children.get(index)?;
        match &ty.kind {
            Kind::Primitive(Primitive::Null) => {}
            Kind::Primitive(Primitive::Boolean) => self.skip(1)?,
            Kind::Primitive(Primitive::Int | Primitive::Long) => self.long().map(drop)?,
            Kind::Primitive(Primitive::Float) => self.skip(4)?,
            Kind::Primitive(Primitive::Double) => self.skip(8)?,
            Kind::Primitive(Primitive::Bytes | Primitive::String) => self.skip_sized()?,
            Kind::Union(branches) => {
                let index = self.index(branches.len())?;
                self.value(&branches[index], child(index), depth)?;
            }
            Kind::Array(item) | Kind::Map(item) => {
                while let count @ 1.. = self.block()? {
                    for _ in 0..count {
                        if matches!(ty.kind, Kind::Map(_)) {
                            self.skip_sized()?;
                        }
                        self.value(item, child(0), depth + 1)?;
                    }
                }
            }
            Kind::Named(id) => match &graph[*id].body {
                Body::Enum { symbols } => self.index(symbols.len()).map(drop)?,
                Body::Fixed { size } => self.skip(*size)?,
                Body::Record { fields, .. } => {
                    for (index, field) in fields.iter().enumerate() {
                        self.value(&field.ty, child(index), depth + 1)?;
                    }
                }
            },
        }
        for hazard in node.iter().flat_map(|node| &node.hazards) {
            self.meet(*hazard, ty, &self.datum[start..self.at]);
        }
        Ok(())
    }

    fn meet(&mut self, index: usize, ty: &'a Type, value: &'a [u8]) {
        let hazard = &self.reader.hazards.found[index].hazard;
        let fails = matches!(hazard.probe, Some(Probe { read: ReadResult::Fails(_), .. }));
        let outcome = if fails { HarmKind::Unreadable } else { HarmKind::Misread };
        let is_worse = self.harm.as_ref().is_none_or(|harm| harm.outcome < outcome);
        if is_worse && self.reader.effect(hazard, ty, value).is_some() {
            self.harm = Some(Harm { outcome, reader: self.reader, hazard: index, ty, value, datum: self.datum });
        }
    }

    /// The number of items in the next block of an array or a map.
    fn block(&mut self) -> Result<u64, String> {
        let count = self.long()?;
        if count < 0 {
            self.long()?;
        }
        Ok(count.unsigned_abs())
    }

    fn index(&mut self, choices: usize) -> Result<usize, String> {
        let index = usize::try_from(self.long()?).ok().filter(|index| *index < choices);
        index.ok_or_else(|| "it has a union branch or an enum symbol that the schema lacks".to_owned())
    }

    fn skip_sized(&mut self) -> Result<(), String> {
        let length = usize::try_from(self.long()?).map_err(|_| "it has a negative length")?;
        self.skip(length)
    }

    fn long(&mut self) -> Result<i64, String> {
        let (number, end) = read_long(self.datum, self.at).ok_or("it ends early, or has a malformed number")?;
        self.at = end;
        Ok(number)
    }

    fn skip(&mut self, length: usize) -> Result<(), String> {
        self.at = self.at.checked_add(length).filter(|end| *end <= self.datum.len()).ok_or("it ends early")?;
        Ok(())
    }
}

/// The digits of a decimal as people read it, without leading zeros.
fn digits(decimal: &Json) -> usize {
    decimal.to_string().chars().filter(char::is_ascii_digit).skip_while(|digit| *digit == '0').count()
}

/// The value after its promotion to the type `reader`. `None` if the promotion loses nothing.
fn loss(reader: Primitive, bytes: &[u8]) -> Option<Json> {
    let (number, end) = read_long(bytes, 0)?;
    let rounded = match reader {
        Primitive::Float => number as f32 as i128,
        Primitive::Double => number as f64 as i128,
        _ => {
            let text = &bytes[end..];
            return str::from_utf8(text).is_err().then(|| Json::String(String::from_utf8_lossy(text).into_owned()));
        }
    };
    (rounded != number.into()).then(|| Json::Number(format!("{rounded}.0")))
}
