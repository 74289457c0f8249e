//! Deciding for commands that can wait for each need to be met.

use foldhash::HashMap;
use reschema_wire::Problem;

use super::{Decider, Decision, SourceRecord};
use crate::Error;
use crate::prepare::{Need, Preparer};

pub(crate) struct BlockingDecider<'a> {
    pub preparer: Preparer<'a>,
    pub decider: Decider<'a>,
    refusals: HashMap<Need, Vec<Problem>>,
}

impl<'a> BlockingDecider<'a> {
    pub fn new(preparer: Preparer<'a>) -> Self {
        Self { decider: Decider::new(preparer.connected, 0), preparer, refusals: HashMap::default() }
    }

    /// Hands `take` a decision other than [`Decision::Prepare`].
    pub fn decide<T>(&mut self, record: &SourceRecord<'_>, take: impl FnOnce(Decision<'_>) -> T) -> Result<T, Error> {
        loop {
            let need = match self.decider.decide(record) {
                Decision::Prepare(need) => need,
                decision => return Ok(take(decision)),
            };
            if let Some(problems) = self.meet(need)? {
                return Ok(take(Decision::Refuse(problems)));
            }
        }
    }

    /// Returns the refusal, if there is one.
    pub fn meet(&mut self, need: Need) -> Result<Option<Vec<Problem>>, Error> {
        if let Some(problems) = self.refusals.get(&need) {
            return Ok(Some(problems.clone()));
        }
        match self.preparer.prepare(&need)? {
            Ok(prepared) => self.decider.learn(prepared),
            Err(problems) => return Ok(Some(self.refusals.entry(need).or_insert(problems).clone())),
        }
        Ok(None)
    }
}
