//! What the values of a type stand for, and between which types they can pass without loss.

use reschema_schema_model::graph::{Body, Graph, Json, Kind, Primitive, Temporal, Type};

use super::{ConversionAction, Decoder};
use crate::Format;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Meaning {
    Boolean,
    /// An integer with this number of bits.
    Whole(u32),
    Float,
    Double,
    Text,
    Uuid,
    Enum(Vec<String>),
    /// Bytes, with their size if the type is a `fixed`.
    Bytes(Option<usize>),
    Decimal(DecimalType),
    /// Debezium's record of a scale and an unscaled value.
    VariableDecimal,
    BigDecimal,
    FixedUuid,
    Time(TimeType),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DecimalType {
    pub scale: i64,
    /// `None` if the schema states none that is valid.
    pub precision: Option<i64>,
    pub size: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TimeType {
    pub kind: Temporal,
    /// In nanoseconds.
    pub unit: i64,
    pub bits: u32,
}

/// How values of one type become values of another.
pub(crate) struct Fit {
    pub decoder: Decoder,
    pub action: ConversionAction,
    /// What is assumed, where only one of the types says what a value means.
    pub assumption: Option<&'static str>,
}

impl Meaning {
    /// `None` for a type that holds no single value.
    pub fn of(graph: &Graph, ty: &Type) -> Option<Self> {
        let attributes = graph.attributes(ty);
        let size = graph.definition(ty).and_then(|definition| match definition.body {
            Body::Fixed { size } => Some(size),
            _ => None,
        });
        Some(match Decoder::of(graph, ty)? {
            Decoder::Boolean => Self::Boolean,
            Decoder::Whole | Decoder::Time(..) => match ty.temporal() {
                Some((kind, unit)) => Self::Time(TimeType { kind, unit, bits: Self::bits(ty) }),
                None => Self::Whole(Self::bits(ty)),
            },
            Decoder::Float => Self::Float,
            Decoder::Double => Self::Double,
            Decoder::Text if attributes.text("logicalType") == Some("uuid") => Self::Uuid,
            Decoder::Text => Self::Text,
            Decoder::Enum(symbols) => Self::Enum(symbols),
            Decoder::Bytes { .. } => Self::Bytes(size),
            Decoder::Decimal { scale, .. } => {
                let stated = attributes.get("precision").and_then(Json::as_i64);
                let precision = if attributes.is_invalid_decimal(size) { None } else { stated };
                Self::Decimal(DecimalType { scale, precision, size })
            }
            Decoder::VariableDecimal => Self::VariableDecimal,
            Decoder::BigDecimal => Self::BigDecimal,
            Decoder::FixedUuid => Self::FixedUuid,
        })
    }

    /// The number of bits in an int or a long. An int that is marked as Connect's int8 or int16 has fewer than 32.
    pub fn bits(ty: &Type) -> u32 {
        match ty.attributes.text("connect.type") {
            Some("int8") => 8,
            Some("int16") => 16,
            _ if ty.kind == Kind::Primitive(Primitive::Int) => 32,
            _ => 64,
        }
    }

    pub fn decoder(&self) -> Decoder {
        match self {
            Self::Boolean => Decoder::Boolean,
            Self::Whole(_) => Decoder::Whole,
            Self::Float => Decoder::Float,
            Self::Double => Decoder::Double,
            Self::Text | Self::Uuid => Decoder::Text,
            Self::Enum(symbols) => Decoder::Enum(symbols.clone()),
            Self::Bytes(size) => Decoder::Bytes { is_fixed: size.is_some() },
            Self::Decimal(ty) => Decoder::Decimal { is_fixed: ty.size.is_some(), scale: ty.scale },
            Self::VariableDecimal => Decoder::VariableDecimal,
            Self::BigDecimal => Decoder::BigDecimal,
            Self::FixedUuid => Decoder::FixedUuid,
            Self::Time(ty) => Decoder::Time(ty.kind, ty.unit),
        }
    }

    /// How a value in `format` becomes an Avro value of `target`. Enums are filled by [`Symbols`](super::Symbols).
    pub fn fit(&self, format: Format, target: &Self) -> Option<Fit> {
        use Meaning::{
            BigDecimal, Boolean, Bytes, Decimal, Double, Enum, FixedUuid, Float, Text, Time, Uuid, VariableDecimal,
            Whole,
        };
        const COUNT: &str = "the plain number is taken as a count in the unit of the time";
        const UNSCALED: &str = "the plain bytes are taken as the unscaled value of the decimal";
        let fit = |action, assumption| Some(Fit { decoder: self.decoder(), action, assumption });
        let exact = |assumption| fit(ConversionAction::Exact(target.clone()), assumption);
        let is_number = |meaning: &Self| matches!(meaning, Whole(_) | Float | Double | Decimal(_) | BigDecimal);
        match (self, target) {
            (_, Enum(_) | VariableDecimal) => None,
            (Text, Time(time)) | (Time(time), Text) if time.kind == Temporal::Duration => None,
            (Text, Uuid | FixedUuid | Decimal(_) | BigDecimal | Time(_)) => exact(None),
            (Uuid, FixedUuid) | (FixedUuid, Uuid | Text | Bytes(None)) | (BigDecimal, Text) => exact(None),
            _ if format == Format::Json => match (self, target) {
                (Boolean, Boolean) | (Text, Text | Bytes(_) | Float | Double) => exact(None),
                (Whole(_) | Double, Time(_) | Whole(_) | Float | Double | Decimal(_) | BigDecimal) => exact(None),
                _ => None,
            },
            _ if self.has_the_bytes_of(target) => fit(ConversionAction::Keep, None),
            (VariableDecimal, _) if is_number(target) => exact(None),
            _ if is_number(self) && is_number(target) => exact(None),
            (Enum(_) | Decimal(_) | VariableDecimal | Time(_) | Bytes(None), Text) | (Bytes(_), Bytes(_)) => {
                let are_sizes_apart = matches!((self, target), (Bytes(Some(_)), Bytes(Some(_))));
                if are_sizes_apart { None } else { exact(None) }
            }
            (Time(from), Time(to)) if from.kind == to.kind => exact(None),
            (Time(from), Time(to)) if from.is_in_calendar() && to.is_in_calendar() => {
                let has_instant = [from.kind, to.kind].contains(&Temporal::Instant);
                exact(has_instant.then_some("the time without a zone is taken to be in UTC"))
            }
            (Whole(_), Time(_)) => exact(Some(COUNT)),
            (Time(_), Whole(_) | Float | Double) => Some(Fit { decoder: Decoder::Whole, ..exact(Some(COUNT))? }),
            (Bytes(size), Decimal(ty)) | (Decimal(ty), Bytes(size)) if *size == ty.size => {
                fit(ConversionAction::Keep, Some(UNSCALED))
            }
            _ => None,
        }
    }

    /// Ranks the types that a value fits. In a union, the value goes to the branch with the lowest distance.
    pub fn distance(&self, target: &Self) -> u32 {
        use Meaning::{Decimal, Double, Enum, Float, Text, Time, Uuid, Whole};
        match (self, target) {
            _ if self == target => 0,
            (Whole(_), Whole(64)) | (Float, Double) | (Uuid, Text) => 1,
            _ if std::mem::discriminant(self) == std::mem::discriminant(target) => 2,
            (_, Enum(_) | Uuid | Text) => 3,
            (Text, Time(_)) => 4,
            (_, Decimal(_) | Self::BigDecimal) => 5,
            (Text, Float | Double) => 9,
            (_, Double) => 6,
            (_, Float) => 7,
            _ => 8,
        }
    }

    /// Whether every value is one of `target` too, with the same bytes in Avro.
    fn has_the_bytes_of(&self, target: &Self) -> bool {
        match (self, target) {
            (Self::Whole(bits), Self::Whole(target_bits)) => bits <= target_bits,
            (Self::Text | Self::Uuid, Self::Text | Self::Bytes(None)) => true,
            (Self::BigDecimal, Self::Bytes(None)) => true,
            (Self::FixedUuid, Self::Bytes(Some(16))) | (Self::Bytes(Some(16)), Self::FixedUuid) => true,
            (Self::Decimal(from), Self::Decimal(to)) => {
                let has_room = to.precision.is_none_or(|most| from.precision.is_some_and(|digits| digits <= most));
                has_room && (from.scale, from.size) == (to.scale, to.size)
            }
            _ => self == target,
        }
    }
}

impl TimeType {
    fn is_in_calendar(self) -> bool {
        matches!(self.kind, Temporal::Date | Temporal::Instant | Temporal::LocalTimestamp)
    }
}

/// A type in a few words, such as `optional decimal(9,2)`.
pub(crate) fn describe(graph: &Graph, ty: &Type) -> String {
    let attributes = graph.attributes(ty);
    match (&ty.kind, Meaning::of(graph, ty)) {
        (_, Some(Meaning::Decimal(decimal))) => match decimal.precision {
            Some(precision) => format!("decimal({precision},{})", decimal.scale),
            None => format!("decimal of scale {}", decimal.scale),
        },
        (_, Some(Meaning::Time(_) | Meaning::Uuid | Meaning::FixedUuid | Meaning::BigDecimal)) => {
            attributes.logical_name().unwrap_or_default().to_owned()
        }
        (_, Some(Meaning::Whole(bits @ (8 | 16)))) => format!("int{bits}"),
        (Kind::Primitive(primitive), _) => Primitive::name(*primitive).to_owned(),
        (Kind::Array(item), _) => format!("array of {}", describe(graph, item)),
        (Kind::Map(item), _) => format!("map of {}", describe(graph, item)),
        (Kind::Union(branches), _) => match ty.optional() {
            Some(inner) => format!("optional {}", describe(graph, inner)),
            None => branches.iter().map(|branch| describe_branch(graph, branch)).collect::<Vec<_>>().join(" or "),
        },
        (Kind::Named(id), _) => match graph[*id].body {
            Body::Record { .. } => "record".to_owned(),
            Body::Enum { .. } => "enum".to_owned(),
            Body::Fixed { size } => format!("fixed({size})"),
        },
    }
}

/// As [`describe`], but a record has its name, which tells it from the others of a union.
pub(crate) fn describe_branch(graph: &Graph, ty: &Type) -> String {
    match graph.record(ty) {
        Some((id, _)) => format!("record {}", graph[id].name.simple()),
        None => describe(graph, ty),
    }
}
