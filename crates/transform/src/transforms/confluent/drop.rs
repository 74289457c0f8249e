//! `Drop`: the key or value becomes null.

use crate::Part;
use crate::config::Options;
use crate::draft::{Draft, Stop};
use crate::transforms::{Built, Transform};

struct DropPart(Part);

pub(in crate::transforms) fn build(part: Part, options: &mut Options) -> Built {
    // In Kafka a null has no schema, so every choice has the same effect.
    options.choice("schema.behavior", &["nullify", "retain", "validate", "force_optional"].map(|name| (name, ())))?;
    Ok(Box::new(DropPart(part)))
}

impl Transform for DropPart {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        draft.remove(self.0);
        Ok(())
    }
}
