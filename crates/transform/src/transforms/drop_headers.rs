//! `DropHeaders`: removes every header that has one of the listed names.

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::{Draft, Stop};

struct DropHeaders(Vec<String>);

pub(super) fn build(options: &mut Options) -> Built {
    Ok(Box::new(DropHeaders(options.required_list("headers")?)))
}

impl Transform for DropHeaders {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        for name in &self.0 {
            draft.headers.drop(name);
        }
        Ok(())
    }
}
