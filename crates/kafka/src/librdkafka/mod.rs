//! Implements the crate's interfaces with librdkafka, configured so that it loses no record.

mod admin;
mod client;
mod consumer;
mod failover;
mod fetcher;
mod group;
mod mock;
mod producer;
mod topic_admin;
mod topics;
mod transaction;

pub use admin::Admin;
pub use client::{check_property, is_property};
pub(crate) use fetcher::Fetcher;
pub(crate) use group::GroupConsumer;
pub use mock::MockCluster;
pub(crate) use producer::Producer;
