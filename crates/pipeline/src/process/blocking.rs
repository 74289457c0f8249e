//! A decider that prepares schemas and targets on its own thread, for commands that can afford to wait.

use foldhash::HashMap;
use reschema_wire::Problem;

use super::{Decider, Decision, SourceRecord};
use crate::Error;
use crate::prepare::{Preparer, Prerequisite};

pub(crate) struct BlockingDecider<'a> {
    pub preparer: Preparer<'a>,
    pub decider: Decider<'a>,
    refusals: HashMap<Prerequisite, Vec<Problem>>,
}

impl<'a> BlockingDecider<'a> {
    pub fn new(preparer: Preparer<'a>) -> Self {
        Self { decider: Decider::new(preparer.connected, 0), preparer, refusals: HashMap::default() }
    }

    /// Calls `take` with the decision about the record, which is never [`Decision::Prepare`].
    pub fn decide<T>(&mut self, record: &SourceRecord<'_>, take: impl FnOnce(Decision<'_>) -> T) -> Result<T, Error> {
        loop {
            let prerequisite = match self.decider.decide(record) {
                Decision::Prepare(prerequisite) => prerequisite,
                decision => return Ok(take(decision)),
            };
            if let Some(problems) = self.meet(prerequisite)? {
                return Ok(take(Decision::Refuse(problems)));
            }
        }
    }

    /// Prepares what a decision is waiting for. If that is refused, returns the problems, and remembers them.
    pub fn meet(&mut self, prerequisite: Prerequisite) -> Result<Option<Vec<Problem>>, Error> {
        if let Some(problems) = self.refusals.get(&prerequisite) {
            return Ok(Some(problems.clone()));
        }
        match self.preparer.prepare(&prerequisite)? {
            Ok(prepared) => self.decider.learn(prepared),
            Err(problems) => return Ok(Some(self.refusals.entry(prerequisite).or_insert(problems).clone())),
        }
        Ok(None)
    }
}
