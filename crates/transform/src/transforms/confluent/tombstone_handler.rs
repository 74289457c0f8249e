//! `TombstoneHandler`: drops tombstones, or treats them as bad records.

use crate::Part;
use crate::config::Options;
use crate::draft::{Data, Draft, Stop};
use crate::transforms::{Built, Transform};

struct TombstoneHandler {
    key: String,
    fails: bool,
}

pub(in crate::transforms) fn build(options: &mut Options) -> Built {
    let fails = options.choice("behavior", &[("warn", false), ("ignore", false), ("fail", true)])?;
    Ok(Box::new(TombstoneHandler { key: options.key("behavior"), fails }))
}

impl Transform for TombstoneHandler {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        match draft.data[Part::Value] {
            Data::Null if self.fails => {
                Err(Stop::Reject(Part::Value, format!("is null (a tombstone), and {} is set to fail", self.key)))
            }
            Data::Null => Err(Stop::Drop),
            _ => Ok(()),
        }
    }
}
