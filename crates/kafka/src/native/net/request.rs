//! The requests that the native client makes, and the versions of each that it speaks.

use std::ops::RangeInclusive;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

/// Ties a request to its response and its API key. `kafka-protocol` has such a trait only if it also builds the
/// broker's side of every message.
pub(crate) trait Request: Encodable + HeaderVersion {
    type Response: Decodable + HeaderVersion;
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;

    /// How long the broker asks the client to wait before its next request.
    fn throttle_time_ms(_response: &Self::Response) -> i32 {
        0
    }
}

/// The optional last argument is the response's field with the throttle time. Requests that are sent only once on a
/// connection, to set it up or for an admin call, leave it out.
macro_rules! request {
    ($key:ident, $request:ty, $response:ty, $versions:expr $(, $throttle_time:ident)?) => {
        impl Request for $request {
            type Response = $response;
            const KEY: ApiKey = ApiKey::$key;
            const VERSIONS: RangeInclusive<i16> = $versions;
            $(fn throttle_time_ms(response: &$response) -> i32 {
                response.$throttle_time
            })?
        }
    };
}

// Every broker takes version 0.
request!(ApiVersions, ApiVersionsRequest, ApiVersionsResponse, 0..=0);
request!(SaslHandshake, SaslHandshakeRequest, SaslHandshakeResponse, 1..=1);
request!(SaslAuthenticate, SaslAuthenticateRequest, SaslAuthenticateResponse, 0..=2);
// Before version 4, asking for a topic may create it.
request!(Metadata, MetadataRequest, MetadataResponse, 4..=12, throttle_time_ms);
request!(Fetch, FetchRequest, FetchResponse, 4..=13, throttle_time_ms);
request!(OffsetForLeaderEpoch, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, 2..=4, throttle_time_ms);
request!(InitProducerId, InitProducerIdRequest, InitProducerIdResponse, 0..=4, throttle_time_ms);
request!(Produce, ProduceRequest, ProduceResponse, 3..=9, throttle_time_ms);

request!(DescribeConfigs, DescribeConfigsRequest, DescribeConfigsResponse, 1..=4);
// When a quota is used up, a broker refuses later versions of these two requests, but only delays these versions.
request!(CreateTopics, CreateTopicsRequest, CreateTopicsResponse, 4..=5);
request!(CreatePartitions, CreatePartitionsRequest, CreatePartitionsResponse, 0..=2);
