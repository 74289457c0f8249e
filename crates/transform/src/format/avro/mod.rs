//! Avro's binary encoding.

pub(crate) mod scan;
pub(crate) mod varint;
