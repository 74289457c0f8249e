//! Where an output value comes from. An expression always stands beside the type that it is
//! written as, and the compiler picks the union branch.

use std::sync::Arc;

use reschema_schema_model::graph::{Kind, Primitive, TypeId};

use crate::Format;
use crate::convert::{Conversion, ConversionError, Encoder};
use crate::format::layout::{Layout, Slot};
use crate::record::Meta;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    Null,
    /// A value of the input, byte for byte.
    Slot(Slot),
    /// A value that is already encoded.
    Constant(Kind, Vec<u8>),
    /// A number that the record is known to have.
    Meta(Meta, Format),
    /// Of one case that is not null.
    Convert(Arc<Conversion>, Box<Expr>),
    /// One expression for each field of the record.
    Record(TypeId, Vec<Expr>),
    /// One expression for each branch that a union of the input may take.
    Switch(Slot, Vec<Expr>),
}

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

    /// Spells out a slot that holds a union or null, so that its cases can be told apart.
    pub fn open(&self, layout: &mut Layout) -> Option<Self> {
        match *self {
            Self::Slot(slot) if layout[slot].ty.is_null() => Some(Self::Null),
            Self::Slot(slot) if layout[slot].ty.is_union() => {
                Some(Self::Switch(slot, layout.branches(slot).iter().copied().map(Self::Slot).collect()))
            }
            _ => None,
        }
    }

    /// Replaces each case of the value, null too. `change` never sees a union.
    pub fn map_cases(&self, layout: &mut Layout, change: &mut impl FnMut(&Self, &mut Layout) -> Self) -> Self {
        match (self.open(layout), self) {
            (Some(opened), _) => opened.map_cases(layout, change),
            (None, Self::Switch(slot, arms)) => {
                Self::Switch(*slot, arms.iter().map(|arm| arm.map_cases(layout, change)).collect())
            }
            (None, case) => change(case, layout),
        }
    }

    /// A field of a record; null wherever the record is not there.
    pub fn field(&self, index: usize, layout: &mut Layout) -> Self {
        self.map_cases(layout, &mut |case, layout| match case {
            Self::Slot(slot) => Self::Slot(layout.fields(*slot)[index]),
            Self::Record(_, fields) => fields[index].clone(),
            _ => Self::Null,
        })
    }

    /// The kind of a single case. It picks the branch of the output's union.
    pub fn kind(&self, layout: &Layout) -> Kind {
        match self {
            Self::Null => Kind::Primitive(Primitive::Null),
            Self::Slot(slot) | Self::Switch(slot, _) => layout[*slot].ty.kind.clone(),
            Self::Constant(kind, _) => kind.clone(),
            Self::Meta(Meta::Partition, _) => Kind::Primitive(Primitive::Int),
            Self::Meta(..) => Kind::Primitive(Primitive::Long),
            Self::Convert(conversion, _) => conversion.result.clone(),
            Self::Record(id, _) => Kind::Named(*id),
        }
    }
}
