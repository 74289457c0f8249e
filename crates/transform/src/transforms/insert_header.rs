//! `InsertHeader`: appends a header with fixed text.

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::headers::Text;
use crate::draft::{Draft, Stop};

struct InsertHeader {
    name: String,
    value: String,
}

pub(super) fn build(options: &mut Options) -> Built {
    Ok(Box::new(InsertHeader { name: options.required("header")?, value: options.required("value.literal")? }))
}

impl Transform for InsertHeader {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        draft.headers.added.push((self.name.clone(), Text::constant(&self.value)));
        Ok(())
    }
}
