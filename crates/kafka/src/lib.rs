//! All that reschema asks of Kafka. It knows nothing of schemas.
//!
//! Records move in batches of one partition, through three interfaces: [`Fetch`] reads ranges of offsets, [`Group`]
//! reads as a member of a consumer group, and [`Produce`] writes. [`Admin`] lists and creates topics, and reads
//! offsets.
//!
//! There are two clients, and no type of either leaves this crate. The module `native` fetches and produces whole
//! record batches, which `batch` reads and writes. `librdkafka` does groups, admin calls and transactions, and can move
//! the records too. `clients` joins the two.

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
mod record;
mod settings;
mod topic;

pub use batch::{AbortedTransaction, BatchError, FetchedBatches, RecordReader};
pub use clients::{Fetcher, GroupConsumer, Producer};
pub use compression::Compression;
pub use error::{Error, ErrorKind};
pub use interfaces::{DeliveryId, Fetch, Group, GroupEvent, Next, PollLimit, Produce};
pub use librdkafka::{Admin, MockCluster, check_property, is_property};
pub use member::Member;
pub use output::{OutputBatch, OutputRecord, header_size, record_size};
pub use panics::is_caught_panic;
pub use partition::{Commit, OffsetRange, TopicPartition, partition_for_key, partitions_of};
pub use record::{Header, HeaderReader, Headers, IllegalHeaderName, OwnedRecord, Record, RecordBatch};
pub use settings::{Client, ClientSettings, DEFAULT_CLIENT_ID, Properties, PropertyError, canonical_name};
pub use topic::{DEFAULT_MAX_BATCH_BYTES, NewTopic, TopicConfig};
