//! Maps a JSON document whose shape is not known. The expression itself must then tell the kinds of a value apart, take
//! the first key that is present, and refuse keys that no output field uses.

use reschema_schema_model::graph::{Kind, Primitive, Type, TypeId};

use super::field_usage::InputContainer;
use super::input::InputValue;
use super::mapper::{Mapper, OutputValue, fail};
use super::mismatches::{name, not_an_object, unused_key};
use crate::Format;
use crate::config::path::Segment;
use crate::draft::expr::Expr;
use crate::format::json::JsonKind;
use crate::format::layout::Slot;

/// A check that an object has no unused keys. Which keys are used is known only when all fields have been filled.
pub(super) struct KeyCheck {
    probe: Slot,
    object: InputContainer,
}

impl<'a> Mapper<'a, '_> {
    /// Converts the first of `inputs` that the document has.
    pub fn first_present(&mut self, inputs: &[InputValue], target: OutputValue<'a, '_>, otherwise: Expr) -> Expr {
        let Some((input, later)) = inputs.split_first() else { return otherwise };
        let otherwise = self.first_present(later, target, otherwise);
        let mut expr = self.by_kind(input, &mut |mapper, kind, single| match kind {
            JsonKind::Absent => otherwise.clone(),
            JsonKind::Null => mapper.null(input, target),
            _ => mapper.case(&single, target, None).unwrap_or_else(|| mapper.misfit(&single, target)),
        });
        let is_named =
            |path| self.rules.at(target.path).is_some_and(|rule| rule.from.iter().any(|source| source.path == path));
        // The items come from only one array or map, so the data of a second one would be lost.
        let looped = self.looped_sources(target);
        let would_be_lost = |other: &&InputValue| {
            let goes_elsewhere = self.rules.draws_on(&other.path) && !is_named(other.path.clone());
            looped.contains(&other.path) || !(goes_elsewhere || self.rules.may_drop(&other.path))
        };
        for other in later.iter().filter(would_be_lost).collect::<Vec<_>>() {
            let both = Expr::if_any(vec![self.is_present(input)], self.is_present(other), Expr::Null);
            let [first, second, output] = [&input.path, &other.path, target.path].map(name);
            expr = Expr::if_any(
                vec![both],
                fail(format!("has both {first} and {second}, and only one of them can fill {output}")),
                expr,
            );
        }
        expr
    }

    /// A test that is null where the document lacks the key.
    pub fn is_present(&mut self, input: &InputValue) -> Expr {
        self.by_kind(input, &mut |_, kind, _| test(kind != JsonKind::Absent))
    }

    /// A test that holds where the document has a null.
    pub fn is_null(&mut self, input: &InputValue) -> Expr {
        self.by_kind(input, &mut |_, kind, _| test(kind == JsonKind::Null))
    }

    /// Makes a switch over the kinds of JSON value. `arm` makes each arm, and is given the value narrowed to that kind.
    fn by_kind(&mut self, input: &InputValue, arm: &mut dyn FnMut(&mut Self, JsonKind, InputValue) -> Expr) -> Expr {
        let Expr::Slot(slot) = input.expr else { return Expr::Null };
        // Inside a record's binding, the value is known to be an object.
        if !input.ty.is_union() {
            return arm(self, JsonKind::Object, input.clone());
        }
        let mut arms = Vec::new();
        for (kind, branch) in JsonKind::ALL.into_iter().zip(self.editor.layout.branches(slot).to_vec()) {
            arms.push(arm(self, kind, InputValue { ty: kind.ty(), expr: Expr::Slot(branch), ..input.clone() }));
        }
        Expr::Switch(slot, arms)
    }

    /// The slot that holds the value in documents where it is an object.
    pub fn object_slot(&mut self, input: &InputValue) -> Option<Slot> {
        let Expr::Slot(slot) = input.expr else { return None };
        Some(if input.ty.is_union() { self.editor.layout.branches(slot)[JsonKind::Object as usize] } else { slot })
    }

    /// Converts an object to the first of `records` that has a field for each of its keys, or otherwise to a map.
    pub fn choose_by_keys(
        &mut self,
        input: &InputValue,
        target: OutputValue<'a, '_>,
        records: &[TypeId],
    ) -> Option<Expr> {
        let Some((id, later)) = records.split_first() else { return self.object_as_map(input, target) };
        let chosen = InputValue { choices: [&input.choices[..], &[*id]].concat(), ..input.clone() };
        let probe = self.probe(&chosen, "choice")?;
        let keys = self.keys_for(*id, &input.path);
        self.editor.layout.expect(probe, keys);
        let record = self.record(*id, target.path, &chosen);
        let otherwise = self.choose_by_keys(input, target, later).unwrap_or_else(|| self.misfit(input, target));
        Some(Expr::if_any(vec![Expr::Slot(probe)], otherwise, record))
    }

    /// Wraps `expr` in checks that make the record bad if `object` is not an object, or has an unused key.
    pub fn refuse_other_keys(&mut self, object: &InputValue, expr: Expr) -> Expr {
        let Some(probe) = self.probe(object, "check") else { return expr };
        if self.rules.may_drop_all_inside(&object.path) {
            return expr;
        }
        self.key_checks.push(KeyCheck {
            probe,
            object: InputContainer { path: object.path.clone(), types: object.choices.clone() },
        });
        let failure = Expr::Fail(unused_key(self.rules, &object.path).into(), Some(probe));
        let expr = Expr::if_any(vec![Expr::Slot(probe)], failure, expr);
        if !object.ty.is_union() {
            return expr;
        }
        let has_no_keys = |kind| !matches!(kind, JsonKind::Absent | JsonKind::Null | JsonKind::Object);
        let is_no_object = self.by_kind(object, &mut |_, kind, _| test(has_no_keys(kind)));
        Expr::if_any(vec![is_no_object], fail(not_an_object(&object.path)), expr)
    }

    /// Tells each check which keys its object may have: those that are used, and those that `drop` lists.
    pub fn finish_key_checks(&mut self) {
        for KeyCheck { probe, object } in &self.key_checks {
            let mut keys = self.field_usage.keys(object);
            let named = self.rules.names_inside(&object.path).filter_map(Segment::name);
            keys.extend(named.filter(|key| self.rules.may_drop_all_inside(&object.path.field(key))).map(str::to_owned));
            self.editor.layout.expect(*probe, keys);
        }
    }

    fn probe(&mut self, object: &InputValue, purpose: &str) -> Option<Slot> {
        let label = format!("{purpose} {} {} {:?}", self.rules.alias, object.path, object.choices);
        let slot = self.object_slot(object)?;
        Some(self.editor.layout.probe(slot, &label))
    }
}

/// Names the kind of a JSON value, for messages.
pub(super) fn describe(ty: &Type) -> &'static str {
    match ty.kind {
        Kind::Primitive(Primitive::Boolean) => "a boolean",
        Kind::Primitive(Primitive::String) => "text",
        Kind::Primitive(_) => "a number",
        Kind::Array(_) => "an array",
        _ => "an object",
    }
}

/// A condition for [`Expr::if_any`], which takes null as false and any other value as true.
fn test(holds: bool) -> Expr {
    if holds { Expr::text(Format::Avro, "") } else { Expr::Null }
}
