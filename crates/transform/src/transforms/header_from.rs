//! `HeaderFrom`: copies or moves fields into headers, as text.

use super::field_path::FieldPath;
use super::field_walk::rewrite_along;
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::editor::Nulls;
use crate::draft::{Draft, Stop};

struct HeaderFrom {
    part: Part,
    alias: String,
    paths: Vec<FieldPath>,
    headers: Vec<String>,
    moves: bool,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let fields = options.required_list("fields")?;
    let headers = options.required_list("headers")?;
    if fields.len() != headers.len() {
        let message = format!("this option must list one header for each of the {} fields", fields.len());
        return Err(options.error("headers", message));
    }
    let paths = fields.into_iter().map(|name| FieldPath::new(name, "fields", options)).collect::<Result<_, _>>()?;
    let moves = options.required_choice("operation", &[("move", true), ("copy", false)])?;
    Ok(Box::new(HeaderFrom {
        part,
        alias: options.alias().to_owned(),
        paths,
        headers,
        moves,
        nulls: super::nulls(options)?,
    }))
}

impl Transform for HeaderFrom {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        !self.moves
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let mut added = Vec::new();
        for (path, header) in self.paths.iter().zip(&self.headers) {
            let output = path.find(&mut editor, self.nulls)?;
            added.push((header.clone(), editor.text(&output, &path.text)?));
        }
        if self.moves {
            rewrite_along(&mut editor, &self.alias, &self.paths, self.nulls, &mut |_, matches, output| {
                Ok(matches.named_by().next().is_none().then_some(output))
            })?;
        }
        draft.headers.added.extend(added);
        Ok(())
    }
}
