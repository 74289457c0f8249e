//! Reading Avro and JSON. A scanner checks a datum and notes where its values lie, in the terms of a [`layout`].

pub(crate) mod avro;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod marks;

pub(crate) mod scratch;
