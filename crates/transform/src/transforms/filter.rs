//! `Filter`: drops the record. A predicate selects the records to drop.

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::{Draft, Stop};

struct Filter;

pub(super) fn build(_: &mut Options) -> Built {
    Ok(Box::new(Filter))
}

impl Transform for Filter {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn apply(&self, _: &mut Draft<'_>) -> Result<(), Stop> {
        Err(Stop::Drop)
    }
}
