//! The editor's operations that go into arrays and maps, and into types that contain themselves.

use reschema_schema_model::graph::{Field, Kind, Type};

use super::editor::{Editor, OutputField};
use super::expr::{Expr, FunctionId, Item};
use super::question::Stop;
use crate::format::layout::Slot;

/// Rewrites one item of an array or a map.
pub(crate) type ItemRewrite<'a> = dyn FnMut(&mut Editor<'_>, OutputField) -> Result<OutputField, Stop> + 'a;

/// What a new function is called on: a record of the input, or the result of an `earlier` function on that record.
#[derive(Clone, Copy)]
pub(crate) struct Argument {
    pub slot: Slot,
    pub earlier: Option<FunctionId>,
}

impl Argument {
    /// `None` for a record that lists an expression for each field. Such a record is finite, so it needs no function.
    pub fn of(case: &Expr) -> Option<Self> {
        match *case {
            Expr::Slot(slot) => Some(Self { slot, earlier: None }),
            Expr::Call(_, function, slot) => Some(Self { slot, earlier: Some(function) }),
            _ => None,
        }
    }
}

impl Editor<'_> {
    /// Gives the arrays and maps that a field holds the items that `change` returns. Other branches stay.
    pub fn rewrite_items(&mut self, output: OutputField, change: &mut ItemRewrite<'_>) -> Result<OutputField, Stop> {
        self.rewrite_branches(output, &mut |editor, branch, case| {
            let (Kind::Array(item_type) | Kind::Map(item_type)) = &branch.kind else { return Ok(None) };
            let field = Field::new(String::new(), Type::clone(item_type));
            let mut items = editor.items(case);
            let mut new_type = None;
            for item in &mut items {
                let changed = change(editor, OutputField { field: field.clone(), expr: item.value.clone() })?;
                new_type = Some(changed.field.ty);
                item.value = changed.expr;
            }
            // The item type must change even if there are no items.
            let new_type = match new_type {
                Some(ty) => ty,
                None => change(editor, OutputField { field, expr: Expr::Null })?.field.ty,
            };
            let is_map = matches!(branch.kind, Kind::Map(_));
            let kind = if is_map { Kind::Map(new_type.into()) } else { Kind::Array(new_type.into()) };
            Ok(Some((kind.clone(), with_items(case, kind, items))))
        })
    }

    /// The items of one case of an array or a map. A loop has one, which stands for all.
    pub fn items(&mut self, case: &Expr) -> Vec<Item> {
        match case {
            Expr::Slot(slot) => vec![Item::of(*slot, self.layout)],
            Expr::Each(_, _, item) => vec![Item::clone(item)],
            Expr::Collection(_, items) => items.clone(),
            _ => Vec::new(),
        }
    }

    /// The expression that the body of a new function starts from: the argument, in terms of the parameter's slots.
    pub fn parameter(&mut self, argument: Argument) -> Expr {
        match argument.earlier {
            Some(function) => self.datum.functions[function.0].clone(),
            None => Expr::Slot(self.layout.call(argument.slot).parameter),
        }
    }
}

/// The array or map `case`, with the new `kind` and with `items` in place of its [own](Editor::items).
pub(crate) fn with_items(case: &Expr, kind: Kind, mut items: Vec<Item>) -> Expr {
    match case {
        Expr::Slot(slot) | Expr::Each(_, slot, _) if items.len() == 1 => {
            Expr::Each(kind, *slot, items.remove(0).into())
        }
        _ => Expr::Collection(kind, items),
    }
}
