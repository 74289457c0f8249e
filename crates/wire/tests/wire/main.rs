//! The crate's tests, against the sandbox's registry.

mod access;
mod catching_up;
mod codec;
mod interrupt;
mod rewriter;
mod support;
