//! The native client, which moves whole record batches.

mod choice;
mod comparison;
mod header_names;
mod truncation;
