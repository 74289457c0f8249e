//! A codec and a registrar in one, for callers that can wait for a registry in the middle of a record.

use std::sync::Arc;

use reschema_transform::{Chain, Record};

use crate::codec::{Codec, Output, OutputBuffer};
use crate::sync::{Access, Registrar, Registries};
use crate::{Error, Registry, RewriterOptions};

/// Rewrites framed records. Before a topic's first record it registers the rewritten history of the
/// topic's subjects, in order. For more threads, [`fork`](Self::fork) it.
pub struct Rewriter {
    registrar: Arc<Registrar>,
    codec: Codec,
    buffer: OutputBuffer,
}

impl Rewriter {
    /// Creates a rewriter without calling a registry. `source` and `target` may be the same registry.
    pub fn new(chain: Chain, source: Registry, target: Registry, options: RewriterOptions) -> Self {
        Self::sharing(Arc::new(Registrar::new(chain, Some(Registries { source, target }), options, Access::Write)))
    }

    /// Another rewriter, which shares what this one has read and registered.
    pub fn fork(&self) -> Self {
        Self::sharing(self.registrar.clone())
    }

    /// Rewrites one record of `topic`; `None` if the chain drops it. An id keeps its form: prefix or
    /// header, and number or GUID where the target has GUIDs.
    pub fn rewrite<'a>(&'a mut self, topic: &str, record: Record<'a>) -> Result<Option<Output<'a>>, Error> {
        // The registrar decides when an unknown id is worth another call.
        self.codec.forget_unknown_ids();
        loop {
            let Err(error) = self.codec.fill(topic, record, &mut self.buffer) else {
                return Ok(self.buffer.output(record.headers()));
            };
            match error.into_error() {
                Ok(error) => return Err(error),
                Err(need) => self.codec.learn(self.registrar.resolve(&need)?),
            }
        }
    }

    fn sharing(registrar: Arc<Registrar>) -> Self {
        Self { codec: registrar.codec(), registrar, buffer: OutputBuffer::default() }
    }
}
