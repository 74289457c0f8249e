//! What the expression must do itself where a document may be of any shape: tell the kinds of a value apart, take
//! the first key that is there, and refuse keys that go nowhere.

use reschema_schema_model::graph::{Kind, Primitive, Type, TypeId};

use super::claims::Owner;
use super::input::Input;
use super::mapper::{Mapper, Target, fail};
use super::mismatches::{name, no_object, stray_key};
use crate::Format;
use crate::config::path::Segment;
use crate::draft::expr::Expr;
use crate::format::json::JsonKind;
use crate::format::layout::Slot;

/// A probe for keys that go nowhere. Which those are is known only when all fields have been filled.
pub(super) struct KeyCheck {
    probe: Slot,
    object: Owner,
}

impl<'a> Mapper<'a, '_> {
    /// Converts the first of `inputs` that the document has.
    pub fn first_present(&mut self, inputs: &[Input], target: Target<'a, '_>, otherwise: Expr) -> Expr {
        let Some((input, later)) = inputs.split_first() else { return otherwise };
        let otherwise = self.first_present(later, target, otherwise);
        let mut expr = self.by_kind(input, &mut |mapper, kind, single| match kind {
            JsonKind::Absent => otherwise.clone(),
            JsonKind::Null => mapper.null(input, target),
            _ => mapper.case(&single, target, None).unwrap_or_else(|| mapper.misfit(&single, target)),
        });
        let is_named = |path| self.rules.at(target.path).is_some_and(|rule| rule.from.iter().any(|it| it.path == path));
        // The items come from one array or map, so the rules that draw on another would find nothing.
        let looped = self.looped_sources(target);
        let would_be_lost = |other: &&Input| {
            let goes_elsewhere = self.rules.draws_on(&other.path) && !is_named(other.path.clone());
            looped.contains(&other.path) || !(goes_elsewhere || self.rules.may_drop(&other.path))
        };
        for other in later.iter().filter(would_be_lost).collect::<Vec<_>>() {
            let both = Expr::if_any(vec![self.is_present(input)], self.is_present(other), Expr::Null);
            let names = [&input.path, &other.path, target.path].map(name);
            expr = Expr::if_any(
                vec![both],
                fail(format!("has both {} and {} for {}", names[0], names[1], names[2])),
                expr,
            );
        }
        expr
    }

    /// A test that is null where the document lacks the key.
    pub fn is_present(&mut self, input: &Input) -> Expr {
        self.by_kind(input, &mut |_, kind, _| test(kind != JsonKind::Absent))
    }

    /// A test that holds where the document has a null.
    pub fn is_null(&mut self, input: &Input) -> Expr {
        self.by_kind(input, &mut |_, kind, _| test(kind == JsonKind::Null))
    }

    /// A switch with the arm that `arm` makes for each kind. It gets the value as one of that kind.
    fn by_kind(&mut self, input: &Input, arm: &mut dyn FnMut(&mut Self, JsonKind, Input) -> Expr) -> Expr {
        let Expr::Slot(slot) = input.expr else { return Expr::Null };
        // Inside a record's binding, the value is known to be an object.
        if !input.ty.is_union() {
            return arm(self, JsonKind::Object, input.clone());
        }
        let mut arms = Vec::new();
        for (kind, branch) in JsonKind::ALL.into_iter().zip(self.editor.layout.branches(slot).to_vec()) {
            arms.push(arm(self, kind, Input { ty: kind.ty(), expr: Expr::Slot(branch), ..input.clone() }));
        }
        Expr::Switch(slot, arms)
    }

    /// The value, where it is an object.
    pub fn object_slot(&mut self, input: &Input) -> Option<Slot> {
        let Expr::Slot(slot) = input.expr else { return None };
        Some(if input.ty.is_union() { self.editor.layout.branches(slot)[JsonKind::Object as usize] } else { slot })
    }

    /// The first of `records` that has a field for each key of the object, or else a map.
    pub fn choose_by_keys(&mut self, input: &Input, target: Target<'a, '_>, records: &[TypeId]) -> Option<Expr> {
        let Some((id, later)) = records.split_first() else { return self.object_as_map(input, target) };
        let chosen = Input { choices: [&input.choices[..], &[*id]].concat(), ..input.clone() };
        let probe = self.probe(&chosen, "choice")?;
        let keys = self.keys_for(*id, &input.path);
        self.editor.layout.expect(probe, keys);
        let record = self.record(*id, target.path, &chosen);
        let otherwise = self.choose_by_keys(input, target, later).unwrap_or_else(|| self.misfit(input, target));
        Some(Expr::if_any(vec![Expr::Slot(probe)], otherwise, record))
    }

    /// `expr`, unless the value is no object or has a key that goes nowhere.
    pub fn refuse_other_keys(&mut self, object: &Input, expr: Expr) -> Expr {
        let Some(probe) = self.probe(object, "check").filter(|_| !self.rules.may_drop_all_inside(&object.path)) else {
            return expr;
        };
        self.key_checks
            .push(KeyCheck { probe, object: Owner { path: object.path.clone(), types: object.choices.clone() } });
        let stray = Expr::Fail(stray_key(self.rules, &object.path).into(), Some(probe));
        let expr = Expr::if_any(vec![Expr::Slot(probe)], stray, expr);
        if !object.ty.is_union() {
            return expr;
        }
        let has_no_keys = |kind| !matches!(kind, JsonKind::Absent | JsonKind::Null | JsonKind::Object);
        let is_no_object = self.by_kind(object, &mut |_, kind, _| test(has_no_keys(kind)));
        Expr::if_any(vec![is_no_object], fail(no_object(&object.path)), expr)
    }

    pub fn finish_key_checks(&mut self) {
        for KeyCheck { probe, object } in &self.key_checks {
            let mut keys = self.claims.keys(object);
            let named = self.rules.names_inside(&object.path).filter_map(Segment::name);
            keys.extend(named.filter(|key| self.rules.may_drop_all_inside(&object.path.field(key))).map(str::to_owned));
            self.editor.layout.expect(*probe, keys);
        }
    }

    fn probe(&mut self, object: &Input, purpose: &str) -> Option<Slot> {
        let label = format!("{purpose} {} {} {:?}", self.rules.alias, object.path, object.choices);
        let slot = self.object_slot(object)?;
        Some(self.editor.layout.probe(slot, &label))
    }
}

/// The kind of a JSON value, for people.
pub(super) fn describe(ty: &Type) -> &'static str {
    match ty.kind {
        Kind::Primitive(Primitive::Boolean) => "a boolean",
        Kind::Primitive(Primitive::String) => "text",
        Kind::Primitive(_) => "a number",
        Kind::Array(_) => "an array",
        _ => "an object",
    }
}

fn test(holds: bool) -> Expr {
    if holds { Expr::text(Format::Avro, "") } else { Expr::Null }
}
