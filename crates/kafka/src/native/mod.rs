//! The native client, which fetches and produces whole record batches. It has no groups and no transactions.
//!
//! A [`PartitionReader`] and a [`Producer`] each have a [`Cluster`](cluster::Cluster): one thread for each broker, with
//! one request in flight, and a metadata thread that finds the partitions' leaders. The caller's thread does no I/O.

mod cluster;
mod leaders;
mod net;
mod options;
mod outage;
mod read;
#[cfg(test)]
mod tests;
mod write;

#[cfg(feature = "msk-iam")]
pub(crate) use net::{BrokerAddress, Connection, ConnectionError, Dialer, Request, str_bytes, topic_name};
pub(crate) use options::NativeOptions;
pub(crate) use read::{Fetcher, PartitionReader, ReaderEvent};
pub(crate) use write::Producer;
