//! A *route* is where the records of one outcome go: the target topic, and the ids that frame them there.

use std::sync::Arc;

use reschema_transform::internal::is_plain_bytes;
use reschema_transform::{Outcome, Part};

use super::answers::Answers;
use super::error::CodecError;
use super::need::{RouteQuestion, TargetSchema, WriterSchema};
use crate::RewriterOptions;

/// A plan keeps an outcome for each name that data has routed to, and data can hold countless illegal ones. So a plan
/// is made anew after this many, or when they have this many bytes.
const MAX_ILLEGAL_NAMES: usize = 256;
const MAX_ILLEGAL_BYTES: usize = 1 << 20;

pub(super) struct OutputRoute {
    pub id: u64,
    pub topic: String,
    pub outcome: Arc<Outcome>,
    /// `None` for a part that is not framed.
    pub framings: [Option<Framing>; 2],
}

pub(super) struct Framing {
    pub target: TargetSchema,
    /// The input whose form of id it takes.
    pub origin: Part,
    pub is_plain_bytes: bool,
}

/// The routes of one plan.
#[derive(Default)]
pub(super) struct OutputRoutes {
    /// By the index of the outcome.
    slots: Vec<Slot>,
    illegal_names: usize,
    illegal_bytes: usize,
}

enum Slot {
    Unknown,
    IllegalName,
    Known(Arc<OutputRoute>),
}

/// Makes the routes of one codec, and numbers them.
pub(super) struct Router {
    options: RewriterOptions,
    next_id: u64,
}

impl OutputRoutes {
    #[inline]
    pub fn has_too_many_illegal_names(&self) -> bool {
        self.illegal_names >= MAX_ILLEGAL_NAMES || self.illegal_bytes >= MAX_ILLEGAL_BYTES
    }

    #[inline]
    fn slot(&mut self, outcome: &Outcome) -> &mut Slot {
        if self.slots.len() <= outcome.index() {
            self.slots.resize_with(outcome.index() + 1, || Slot::Unknown);
        }
        &mut self.slots[outcome.index()]
    }
}

impl Router {
    pub fn new(options: RewriterOptions) -> Self {
        Self { options, next_id: 0 }
    }

    /// Fails if no topic may have the outcome's name. That takes no registry, so it raises no need.
    #[inline]
    pub fn check_name(&self, routes: &mut OutputRoutes, topic: &str, outcome: &Outcome) -> Result<(), CodecError> {
        let slot = routes.slot(outcome);
        if matches!(slot, Slot::Known(_)) {
            return Ok(());
        }
        let Err(error) = self.target_topic(topic, outcome) else { return Ok(()) };
        if matches!(slot, Slot::Unknown) {
            *slot = Slot::IllegalName;
            routes.illegal_names += 1;
            routes.illegal_bytes += outcome.topic().len();
        }
        Err(error)
    }

    #[inline]
    pub fn route<'a>(
        &mut self,
        routes: &'a mut OutputRoutes,
        answers: &Answers,
        topic: &str,
        schemas: &[Option<WriterSchema>; 2],
        outcome: &Outcome,
    ) -> Result<&'a Arc<OutputRoute>, CodecError> {
        let slot = routes.slot(outcome);
        if !matches!(slot, Slot::Known(_)) {
            *slot = Slot::Known(self.new_route(answers, topic, schemas, outcome)?);
        }
        let Slot::Known(route) = slot else { unreachable!("set above") };
        Ok(route)
    }

    #[cold]
    fn new_route(
        &mut self,
        answers: &Answers,
        topic: &str,
        schemas: &[Option<WriterSchema>; 2],
        outcome: &Outcome,
    ) -> Result<Arc<OutputRoute>, CodecError> {
        let question = Arc::new(RouteQuestion::new(schemas, outcome, self.target_topic(topic, outcome)?));
        let targets = answers.route(topic, &question)?;
        let framings = Part::BOTH.map(|part| {
            Some(Framing {
                target: targets[part].clone()?,
                origin: outcome.origin(part)?,
                is_plain_bytes: outcome.schema(part).is_some_and(is_plain_bytes),
            })
        });
        let id = self.next_id;
        self.next_id += 1;
        Ok(Arc::new(OutputRoute {
            id,
            topic: question.target_topic.clone(),
            outcome: question.outcome.clone(),
            framings,
        }))
    }

    #[cold]
    fn target_topic(&self, topic: &str, outcome: &Outcome) -> Result<String, CodecError> {
        self.options.target_of(outcome.topic()).map_err(|finding| {
            if outcome.is_routed_by_data() {
                CodecError::bad_record(Part::Value, "is routed to a name that no topic may have")
            } else {
                CodecError::refused(topic, finding)
            }
        })
    }
}
