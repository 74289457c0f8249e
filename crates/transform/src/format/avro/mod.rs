//! Avro's binary encoding.

pub(crate) mod defaults;
mod leaf;
pub(crate) mod scan;
mod shortcut;
pub(crate) mod varint;
