//! An *expression* says where an output value comes from. It is always paired with the type that it is written as, and
//! the compiler picks the union branch.
//!
//! A *case* is an expression that is not a `Switch` or an `IfAny` at its top level, so its value always belongs to the
//! same branch of that type.

use std::sync::Arc;

use reschema_schema_model::graph::{Kind, Primitive, Type, TypeId};

use crate::Format;
use crate::convert::{Conversion, ConversionError, Encoder};
use crate::format::layout::{Layout, Slot};
use crate::record::Meta;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    Null,
    /// A value of the input, byte for byte.
    Slot(Slot),
    /// A single value that is already encoded.
    Constant(Kind, Vec<u8>),
    /// The record's partition, offset or timestamp. An earlier question has shown that the record has it.
    Meta(Meta, Format),
    /// The value of the input's last header of this name, as Avro text. It is empty if the header is null.
    Header(Arc<str>),
    /// A conversion of the inner expression, which is one case and not null.
    Convert(Arc<Conversion>, Box<Expr>),
    /// One expression for each field of the record.
    Record(TypeId, Vec<Expr>),
    /// An array or a map with just these items.
    Collection(Kind, Vec<Item>),
    /// A loop: an array or a map with one item for each item in the slot. The item's expressions refer to the slots of
    /// the input's item.
    Each(Kind, Slot, Box<Item>),
    /// The record that a function of the datum makes of the slot. This is how a recursive type is rewritten.
    Call(TypeId, FunctionId, Slot),
    /// One expression for each branch that a union of the input may take.
    Switch(Slot, Vec<Expr>),
    /// The first of the two arms if any of the tests is not null, and otherwise the second.
    IfAny(Vec<Expr>, Box<[Expr; 2]>),
    /// Rejects the record for this reason. The slot, if any, holds a JSON key to print after the reason.
    Fail(Arc<str>, Option<Slot>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    /// In a map, the key, which is text.
    pub key: Option<Expr>,
    pub value: Expr,
}

/// An index into [`Datum::functions`](super::Datum::functions).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FunctionId(pub usize);

impl Expr {
    pub fn constant(
        kind: Kind,
        format: Format,
        write: impl FnOnce(Encoder<'_>) -> Result<(), ConversionError>,
    ) -> Result<Self, ConversionError> {
        let mut bytes = Vec::new();
        write(Encoder::new(format, &mut bytes)).map(|()| Self::Constant(kind, bytes))
    }

    pub fn text(format: Format, text: &str) -> Self {
        Self::constant(Kind::Primitive(Primitive::String), format, |encoder| encoder.text(text)).unwrap_or(Self::Null)
    }

    pub fn if_any(tests: Vec<Self>, then: Self, otherwise: Self) -> Self {
        if tests.is_empty() { otherwise } else { Self::IfAny(tests, Box::new([then, otherwise])) }
    }

    /// Turns a slot that holds a union into a switch over its branches, and a slot of type null into `Null`, so that
    /// the cases can be told apart. `None` for any other expression.
    pub fn open(&self, layout: &mut Layout) -> Option<Self> {
        match *self {
            Self::Slot(slot) if layout[slot].ty.is_null() => Some(Self::Null),
            Self::Slot(slot) if layout[slot].ty.is_union() => {
                Some(Self::Switch(slot, layout.branches(slot).iter().copied().map(Self::Slot).collect()))
            }
            _ => None,
        }
    }

    /// Replaces each case of the value, null included. `change` is never given a `Switch`, an `IfAny` or a `Fail`.
    pub fn map_cases(&self, layout: &mut Layout, change: &mut impl FnMut(&Self, &mut Layout) -> Self) -> Self {
        match (self.open(layout), self) {
            (Some(opened), _) => opened.map_cases(layout, change),
            (None, Self::Switch(slot, arms)) => {
                Self::Switch(*slot, arms.iter().map(|arm| arm.map_cases(layout, change)).collect())
            }
            (None, Self::IfAny(tests, arms)) => {
                Self::IfAny(tests.clone(), Box::new(arms.each_ref().map(|arm| arm.map_cases(layout, change))))
            }
            (None, Self::Fail(..)) => self.clone(),
            (None, case) => change(case, layout),
        }
    }

    /// The different cases of the value.
    pub fn cases(&self, layout: &mut Layout) -> Vec<Self> {
        let mut cases = Vec::new();
        self.map_cases(layout, &mut |case, _| {
            if !cases.contains(case) {
                cases.push(case.clone());
            }
            Self::Null
        });
        cases
    }

    /// Replaces cases according to a list of (old, new) pairs.
    pub fn replace_cases(&self, layout: &mut Layout, replacements: &[(Self, Self)]) -> Self {
        self.map_cases(layout, &mut |case, _| {
            replacements.iter().find(|(old, _)| old == case).map_or(case, |(_, new)| new).clone()
        })
    }

    /// The field at `index` of a record. It is null wherever the record is null.
    pub(super) fn field(&self, index: usize, functions: &[Self], layout: &mut Layout) -> Self {
        self.map_cases(layout, &mut |case, layout| match case {
            Self::Slot(slot) => Self::Slot(layout.fields(*slot)[index]),
            Self::Record(_, fields) => fields[index].clone(),
            Self::Call(_, function, slot) => {
                functions[function.0].field(index, functions, layout).rebase(*slot, layout)
            }
            _ => Self::Null,
        })
    }

    /// The kind of a single case.
    pub fn kind(&self, layout: &Layout) -> Kind {
        match self {
            Self::Null | Self::IfAny(..) | Self::Fail(..) => Kind::Primitive(Primitive::Null),
            Self::Slot(slot) | Self::Switch(slot, _) => layout[*slot].ty.kind.clone(),
            Self::Constant(kind, _) | Self::Collection(kind, _) | Self::Each(kind, ..) => kind.clone(),
            Self::Header(_) => Kind::Primitive(Primitive::String),
            Self::Meta(Meta::Partition, _) => Kind::Primitive(Primitive::Int),
            Self::Meta(..) => Kind::Primitive(Primitive::Long),
            Self::Convert(conversion, _) => conversion.result.clone(),
            Self::Record(id, _) | Self::Call(id, ..) => Kind::Named(*id),
        }
    }

    /// The branch of `ty` that a case is of.
    pub fn branch(&self, ty: &Type, layout: &Layout) -> Option<usize> {
        let kind = self.kind(layout);
        let exact = ty.branches().iter().position(|branch| branch.kind == kind);
        exact.or_else(|| ty.branches().iter().position(|branch| is_same_branch(&branch.kind, &kind)))
    }

    /// This part of a function's body, with the slots of `argument` in place of those of the function's parameter.
    fn rebase(&self, argument: Slot, layout: &mut Layout) -> Self {
        let mut all = |exprs: &[Self]| exprs.iter().map(|expr| expr.rebase(argument, layout)).collect::<Vec<_>>();
        match self {
            Self::Null | Self::Constant(..) | Self::Meta(..) | Self::Header(_) => self.clone(),
            Self::Record(id, fields) => Self::Record(*id, all(fields)),
            Self::IfAny(tests, arms) => {
                Self::IfAny(all(tests), Box::new(arms.each_ref().map(|arm| arm.rebase(argument, layout))))
            }
            Self::Switch(slot, arms) => {
                let arms = all(arms);
                let slot = layout.rebase(*slot, argument);
                layout.branches(slot);
                Self::Switch(slot, arms)
            }
            Self::Slot(slot) => Self::Slot(layout.rebase(*slot, argument)),
            Self::Convert(conversion, inner) => {
                Self::Convert(conversion.clone(), inner.rebase(argument, layout).into())
            }
            Self::Collection(kind, items) => {
                Self::Collection(kind.clone(), items.iter().map(|item| item.rebase(argument, layout)).collect())
            }
            Self::Each(kind, slot, item) => {
                Self::Each(kind.clone(), layout.rebase(*slot, argument), item.rebase(argument, layout).into())
            }
            Self::Call(id, function, slot) => Self::Call(*id, *function, layout.rebase(*slot, argument)),
            Self::Fail(reason, key) => Self::Fail(reason.clone(), key.map(|key| layout.rebase(key, argument))),
        }
    }
}

impl Item {
    /// The item that stands for every item of the array or map in `slot`.
    pub fn of(slot: Slot, layout: &mut Layout) -> Self {
        let items = layout.items(slot);
        Self { key: items.key.map(Expr::Slot), value: Expr::Slot(items.item) }
    }

    fn rebase(&self, argument: Slot, layout: &mut Layout) -> Self {
        let key = self.key.as_ref().map(|key| key.rebase(argument, layout));
        Self { key, value: self.value.rebase(argument, layout) }
    }
}

/// An Avro union holds at most one array and one map, so their item types need not be compared. This is safe because a
/// step that changes the items turns the slot into a loop, so the slot is not copied.
pub(crate) fn is_same_branch(a: &Kind, b: &Kind) -> bool {
    matches!((a, b), (Kind::Array(_), Kind::Array(_)) | (Kind::Map(_), Kind::Map(_))) || a == b
}
