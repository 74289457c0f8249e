//! Everything that reschema needs from Kafka. This crate knows nothing of schemas.
//!
//! Records move in batches of one partition, through three interfaces: [`Fetch`] reads ranges of offsets, [`Group`]
//! reads as a member of a consumer group, and [`Produce`] writes. [`Admin`] lists and creates topics, and reads
//! offsets.
//!
//! There are two clients, and this crate exposes no type of either. The module `native` fetches and produces whole
//! record batches, which `batch` reads and writes. `librdkafka` handles groups, admin calls and transactions, and can
//! also move the records. `clients` chooses between the two.

mod batch;
mod clients;
mod compression;
mod error;
mod interfaces;
mod librdkafka;
mod member;
pub mod msk;
mod native;
mod output;
mod panics;
mod partition;
mod property_names;
mod record;
mod settings;
mod topic;

pub use batch::{AbortedTransaction, BatchError, FetchedBatches, RecordReader};
pub use clients::{Fetcher, GroupConsumer, Producer};
pub use compression::Compression;
pub use error::{Error, ErrorKind};
pub use interfaces::{DeliveryId, Fetch, Group, GroupEvent, Next, PollLimit, Produce};
pub use librdkafka::{Admin, MockCluster, check_property, is_property};
pub use member::GroupMember;
pub use output::{OutputBatch, OutputRecord, header_size, record_size};
pub use panics::is_caught_panic;
pub use partition::{Commit, OffsetRange, TopicPartition, partition_for_key, partitions_of};
pub use property_names::canonical_name;
pub use record::{Header, HeaderReader, Headers, IllegalHeaderName, OwnedRecord, Record, RecordBatch};
pub use settings::{Client, ClientSettings, DEFAULT_CLIENT_ID, Properties, PropertyError};
pub use topic::{DEFAULT_MAX_BATCH_BYTES, NewTopic, TopicConfig};
