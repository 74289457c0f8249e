//! Keeps a registry as files. `pull` writes the files, `push` registers them, and `diff` compares two sides, each a
//! registry or a folder.
//!
//! `push` is a [migration](crate::migrate) whose source is a snapshot of the files.

mod diff;
mod folder;
mod folder_names;
mod pull;
mod push;

pub use self::diff::{Difference, DifferenceKind, RegistryComparison, diff};
pub use self::folder::{is_pulled_folder, read_folder};
pub use self::pull::{Pulled, pull};
pub use self::push::{PushedFolder, push_folder, push_tree};

/// Called with the number of subjects read so far, and their total.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);
