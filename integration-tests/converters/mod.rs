//! Connect's converters: their bytes beside the real ones, and whole jobs with them.

mod bytes;
mod jobs;
