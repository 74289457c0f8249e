//! Avro's binary encoding.

pub(crate) mod defaults;
pub(crate) mod scan;
pub(crate) mod varint;
