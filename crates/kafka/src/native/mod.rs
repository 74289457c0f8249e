//! The native client, which fetches and produces whole record batches. It has no groups and no transactions.
//!
//! A [`Reader`] and a [`Producer`] each have a [`Cluster`](cluster::Cluster): one thread for each broker, with one
//! request in flight, and one thread that finds the partitions' leaders. The caller's thread does no I/O.

mod cluster;
mod leaders;
mod net;
mod options;
mod read;
#[cfg(test)]
mod tests;
mod trouble;
mod write;

#[cfg(feature = "msk-iam")]
pub(crate) use net::{Address, Connection, ConnectionError, Dialer, Request, name, topic_name};
pub(crate) use options::Options;
pub(crate) use read::{Fetcher, Polled, Reader};
pub(crate) use write::Producer;
