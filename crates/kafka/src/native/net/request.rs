//! The requests that the native client makes, and the versions of each that it speaks.

use std::ops::RangeInclusive;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

/// `kafka-protocol` has such a trait only if it also builds the broker's side of every message.
pub(crate) trait Request: Encodable + HeaderVersion {
    type Response: Decodable + HeaderVersion;
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;
}

macro_rules! request {
    ($key:ident, $request:ty, $response:ty, $versions:expr) => {
        impl Request for $request {
            type Response = $response;
            const KEY: ApiKey = ApiKey::$key;
            const VERSIONS: RangeInclusive<i16> = $versions;
        }
    };
}

// Every broker takes version 0.
request!(ApiVersions, ApiVersionsRequest, ApiVersionsResponse, 0..=0);
request!(SaslHandshake, SaslHandshakeRequest, SaslHandshakeResponse, 1..=1);
request!(SaslAuthenticate, SaslAuthenticateRequest, SaslAuthenticateResponse, 0..=2);
// Before version 4, asking for a topic may create it.
request!(Metadata, MetadataRequest, MetadataResponse, 4..=12);
request!(Fetch, FetchRequest, FetchResponse, 4..=13);
request!(OffsetForLeaderEpoch, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, 2..=4);
request!(InitProducerId, InitProducerIdRequest, InitProducerIdResponse, 0..=4);
request!(Produce, ProduceRequest, ProduceResponse, 3..=9);

request!(DescribeConfigs, DescribeConfigsRequest, DescribeConfigsResponse, 1..=4);
// Later versions of these two are refused when a quota is used up, where these wait.
request!(CreateTopics, CreateTopicsRequest, CreateTopicsResponse, 4..=5);
request!(CreatePartitions, CreatePartitionsRequest, CreatePartitionsResponse, 0..=2);
