//! A *route* is where the records of one outcome go: the target topic, and the ids that frame them there.

use std::sync::Arc;

use reschema_transform::internal::is_plain_bytes;
use reschema_transform::{Outcome, Part};

use super::answers::AnswerCache;
use super::error::CodecError;
use super::need::{RouteQuestion, TargetSchema, WriterSchema};
use crate::RewriterOptions;

/// A plan keeps an outcome for each topic name that records were routed to, and records can hold any number of illegal
/// names. To bound its memory, a plan is rebuilt after this many illegal names, or once they total `MAX_ILLEGAL_BYTES`.
const MAX_ILLEGAL_NAMES: usize = 256;
const MAX_ILLEGAL_BYTES: usize = 1 << 20;

pub(super) struct OutputRoute {
    pub id: u64,
    pub topic: String,
    pub outcome: Arc<Outcome>,
    /// How the key and the value are framed; `None` for one that is written without a schema id.
    pub framings: [Option<Framing>; 2],
}

pub(super) struct Framing {
    pub target: TargetSchema,
    /// Whether the new id takes the form (prefix or header, number or GUID) of the input key's id or of the input
    /// value's.
    pub origin: Part,
    pub is_plain_bytes: bool,
}

/// The routes of one plan.
#[derive(Default)]
pub(super) struct OutputRoutes {
    /// The state of each outcome's route, by the index of the outcome.
    states: Vec<RouteState>,
    illegal_names: usize,
    illegal_bytes: usize,
}

enum RouteState {
    Unknown,
    IllegalName,
    Known(Arc<OutputRoute>),
}

/// Makes the routes of one codec, and numbers them.
pub(super) struct RouteBuilder {
    options: RewriterOptions,
    next_id: u64,
}

impl OutputRoutes {
    #[inline]
    pub fn has_too_many_illegal_names(&self) -> bool {
        self.illegal_names >= MAX_ILLEGAL_NAMES || self.illegal_bytes >= MAX_ILLEGAL_BYTES
    }

    #[inline]
    fn state(&mut self, outcome: &Outcome) -> &mut RouteState {
        if self.states.len() <= outcome.index() {
            self.states.resize_with(outcome.index() + 1, || RouteState::Unknown);
        }
        &mut self.states[outcome.index()]
    }
}

impl RouteBuilder {
    pub fn new(options: RewriterOptions) -> Self {
        Self { options, next_id: 0 }
    }

    /// Fails if the outcome's target is not a legal topic name. This check needs no registry, so it raises no need.
    #[inline]
    pub fn check_name(&self, routes: &mut OutputRoutes, topic: &str, outcome: &Outcome) -> Result<(), CodecError> {
        let state = routes.state(outcome);
        if matches!(state, RouteState::Known(_)) {
            return Ok(());
        }
        let Err(error) = self.target_topic(topic, outcome) else { return Ok(()) };
        if matches!(state, RouteState::Unknown) {
            *state = RouteState::IllegalName;
            routes.illegal_names += 1;
            routes.illegal_bytes += outcome.topic().len();
        }
        Err(error)
    }

    #[inline]
    pub fn route<'a>(
        &mut self,
        routes: &'a mut OutputRoutes,
        answers: &AnswerCache,
        topic: &str,
        schemas: &[Option<WriterSchema>; 2],
        outcome: &Outcome,
    ) -> Result<&'a Arc<OutputRoute>, CodecError> {
        let state = routes.state(outcome);
        if !matches!(state, RouteState::Known(_)) {
            *state = RouteState::Known(self.new_route(answers, topic, schemas, outcome)?);
        }
        let RouteState::Known(route) = state else { unreachable!("set above") };
        Ok(route)
    }

    #[cold]
    fn new_route(
        &mut self,
        answers: &AnswerCache,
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
                CodecError::bad_record(Part::Value, "is routed to a name that is not a legal topic name")
            } else {
                CodecError::refused(topic, finding)
            }
        })
    }
}
