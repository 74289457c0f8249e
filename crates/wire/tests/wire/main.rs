//! The crate's tests, against the sandbox's registry.

mod access;
mod codec;
mod rewriter;
mod support;
