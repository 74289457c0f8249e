//! A registry as files: `pull` writes them, `push` registers them, and `diff` compares either with either.
//!
//! `push` is a [migration](crate::migrate) whose source is a snapshot of the files.

mod diff;
mod folder;
mod folder_names;
mod pull;
mod push;

pub use self::diff::{Comparison, Difference, DifferenceKind, diff};
pub use self::folder::{is_pulled_folder, read_folder};
pub use self::pull::{Pulled, pull};
pub use self::push::{PushedFolder, push_folder, push_tree};

/// Is told how many of how many subjects have been read.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);
