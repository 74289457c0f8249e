//! Where a broker listens.

use std::fmt;

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;

const DEFAULT_PORT: u16 = 9092;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BrokerAddress {
    pub host: String,
    pub port: u16,
}

impl BrokerAddress {
    /// Parses `bootstrap.servers` as librdkafka does, where the protocol and the port are optional. `SocketAddr` cannot
    /// do this, because it takes no host names.
    pub fn parse_list(servers: &str) -> Option<Vec<Self>> {
        servers.split([',', ' ']).filter(|server| !server.is_empty()).map(Self::parse).collect()
    }

    pub fn of_broker(broker: &MetadataResponseBroker) -> Option<Self> {
        Some(Self { host: broker.host.to_string(), port: broker.port.try_into().ok()? })
    }

    fn parse(server: &str) -> Option<Self> {
        let server = server.split_once("://").map_or(server, |(_protocol, rest)| rest);
        let (host, port) = match server.rsplit_once(':') {
            // An IPv6 address has colons of its own, and stands in brackets if a port follows.
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()?),
            _ => (server, DEFAULT_PORT),
        };
        let host = host.trim_matches(['[', ']']);
        (!host.is_empty()).then(|| Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for BrokerAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_are_read_as_librdkafka_reads_them() {
        let addresses = BrokerAddress::parse_list("a:1, SSL://b:2,c [::1]:3,::1").unwrap();
        let addresses: Vec<_> = addresses.iter().map(|address| (address.host.as_str(), address.port)).collect();
        assert_eq!(addresses, [("a", 1), ("b", 2), ("c", 9092), ("::1", 3), ("::1", 9092)]);
        assert_eq!(BrokerAddress::parse_list("a:1,b:kafka"), None);
    }
}
