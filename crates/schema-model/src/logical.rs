//! What a number or some bytes stand for, by Avro's `logicalType` or else by Connect's `connect.name`.

use crate::json::{Attributes, Json};
use crate::types::{Kind, Primitive, Type};

/// The attributes that say what a value means.
pub(crate) const MEANINGFUL: [&str; 4] = ["logicalType", "precision", "scale", "connect.name"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporal {
    Date,
    TimeOfDay,
    Instant,
    LocalTimestamp,
    Duration,
}

const DAY: i64 = 86_400_000_000_000;
const MILLI: i64 = 1_000_000;
const MICRO: i64 = 1000;

/// Each row has a `logicalType` or `connect.name`, its kind of time, and the nanoseconds in its unit.
const TEMPORALS: [(&str, Temporal, i64); 21] = [
    ("date", Temporal::Date, DAY),
    ("time-millis", Temporal::TimeOfDay, MILLI),
    ("time-micros", Temporal::TimeOfDay, MICRO),
    ("timestamp-millis", Temporal::Instant, MILLI),
    ("timestamp-micros", Temporal::Instant, MICRO),
    ("timestamp-nanos", Temporal::Instant, 1),
    ("local-timestamp-millis", Temporal::LocalTimestamp, MILLI),
    ("local-timestamp-micros", Temporal::LocalTimestamp, MICRO),
    ("local-timestamp-nanos", Temporal::LocalTimestamp, 1),
    ("org.apache.kafka.connect.data.Date", Temporal::Date, DAY),
    ("org.apache.kafka.connect.data.Time", Temporal::TimeOfDay, MILLI),
    ("org.apache.kafka.connect.data.Timestamp", Temporal::Instant, MILLI),
    ("io.debezium.time.Date", Temporal::Date, DAY),
    ("io.debezium.time.Time", Temporal::TimeOfDay, MILLI),
    ("io.debezium.time.MicroTime", Temporal::TimeOfDay, MICRO),
    ("io.debezium.time.NanoTime", Temporal::TimeOfDay, 1),
    ("io.debezium.time.Timestamp", Temporal::LocalTimestamp, MILLI),
    ("io.debezium.time.MicroTimestamp", Temporal::LocalTimestamp, MICRO),
    ("io.debezium.time.NanoTimestamp", Temporal::LocalTimestamp, 1),
    ("io.debezium.time.MicroDuration", Temporal::Duration, MICRO),
    ("io.debezium.time.NanoDuration", Temporal::Duration, 1),
];

/// A `connect.name` in these packages tells a sink how to read the value.
const LOGICAL_PACKAGES: [&str; 3] = ["org.apache.kafka.connect.data.", "io.debezium.data.", "io.debezium.time."];

impl Type {
    /// The kind of time, and the nanoseconds in its unit. A logical type on the wrong base type is ignored, as the
    /// specification says.
    pub fn temporal(&self) -> Option<(Temporal, i64)> {
        let name = self.attributes.logical_name()?;
        let (_, kind, unit) = *TEMPORALS.iter().find(|(known, ..)| *known == name)?;
        let base = match (kind, unit) {
            (Temporal::Date, _) | (Temporal::TimeOfDay, MILLI) => Primitive::Int,
            _ => Primitive::Long,
        };
        (self.kind == Kind::Primitive(base)).then_some((kind, unit))
    }
}

impl Attributes {
    /// The `connect.name`, if it marks a logical type and is not a mere name.
    pub fn logical_connect_name(&self) -> Option<&str> {
        self.text("connect.name").filter(|name| LOGICAL_PACKAGES.iter().any(|package| name.starts_with(package)))
    }

    pub fn logical_name(&self) -> Option<&str> {
        self.text("logicalType").or_else(|| self.logical_connect_name())
    }

    /// The scale, if these attributes mark a decimal.
    pub fn decimal_scale(&self) -> Option<i64> {
        let in_parameters = || self.get("connect.parameters")?.get("scale")?.as_str()?.parse().ok();
        matches!(self.logical_name()?, "decimal" | "org.apache.kafka.connect.data.Decimal")
            .then(|| self.get("scale").and_then(Json::as_i64).or_else(in_parameters).unwrap_or(0))
    }

    /// Whether these attributes mark a decimal that the specification rules out.
    pub fn is_invalid_decimal(&self, fixed_size: Option<usize>) -> bool {
        let most = fixed_size.map_or(i32::MAX.into(), Self::decimal_digits);
        let precision = self.get("precision").and_then(Json::as_i64).filter(|precision| (1..=most).contains(precision));
        let scale = self.get("scale").map_or(Some(0), Json::as_i64);
        self.text("logicalType") == Some("decimal")
            && !precision.zip(scale).is_some_and(|(precision, scale)| (0..=precision).contains(&scale))
    }

    /// The highest precision that `size` bytes hold.
    pub fn decimal_digits(size: usize) -> i64 {
        ((8.0 * size as f64 - 1.0) * 2f64.log10()).floor() as i64
    }
}
