//! Schemaless JSON. A document's *shape* is its keys and the kinds of its values; it stands in for
//! the schema, so that the same transforms apply. Values are copied as they are spelled.

pub(crate) mod scan;
pub(crate) mod shape;
