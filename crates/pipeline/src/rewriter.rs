//! A codec whose needs are resolved on the spot.

use std::sync::Arc;

use reschema_transform::Record;
use reschema_wire::internal::{Codec, CodecError, Datum, OutputBuffer, Registrar};
use reschema_wire::{Error, Output};

pub(crate) struct Rewriter {
    registrar: Arc<Registrar>,
    codec: Codec,
    buffer: OutputBuffer,
}

impl Rewriter {
    pub fn new(registrar: &Arc<Registrar>) -> Self {
        Self { registrar: registrar.clone(), codec: registrar.codec(), buffer: OutputBuffer::default() }
    }

    pub fn rewrite<'a>(&'a mut self, topic: &str, record: Record<'a>) -> Result<Option<Output<'a>>, Error> {
        self.codec.forget_unknown_ids();
        while let Err(CodecError::Needs(need)) = self.codec.rewrite(topic, record, &mut self.buffer) {
            self.codec.learn(self.registrar.resolve(&need)?);
        }
        self.codec.rewrite(topic, record, &mut self.buffer).map_err(settled)
    }

    /// For a record that has been rewritten.
    pub fn datums(&mut self, topic: &str, record: Record<'_>) -> Result<[Option<Datum>; 2], Error> {
        self.codec.datums(topic, record).map_err(settled)
    }
}

fn settled(error: CodecError) -> Error {
    error.into_error().unwrap_or_else(|need| unreachable!("{need:?} has been resolved"))
}
