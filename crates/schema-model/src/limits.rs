//! The limits on input. A job holds one set, and hands it to whatever reads for it.

use std::fmt;

const MIB: usize = 1 << 20;
const UNBOUNDED: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub schema_bytes: Limit,
    /// How deeply types may nest, counted through references. It bounds every recursive walk of a graph.
    pub schema_depth: Limit,
    /// The fields that one flattening may visit, and the aliases that it may make. A small schema can need very many:
    /// a type that is reused at 40 levels has 2^39 leaves.
    pub flat_fields: Limit,
    /// The dotted paths of all fields together. One long name above many fields is repeated in each of their paths.
    pub path_bytes: Limit,
    pub chain_steps: Limit,
    /// How deeply Avro values may nest. Only the data of a recursive schema can reach this limit.
    pub datum_depth: Limit,
    pub json_depth: Limit,
    pub json_bytes: Limit,
    /// The keys of one JSON document, if its types are inferred from its shape.
    pub json_keys: Limit,
    /// The different shapes of the items in one JSON array, if a transform looks into the array.
    pub json_shapes: Limit,
    /// The memory for the positions of one record's array items, if a transform looks into the arrays.
    pub item_bytes: Limit,
    /// The size of a container file's header, and of each block before and after decompression.
    pub block_bytes: Limit,
    /// The records of zero bytes in a container file. They cost time, and the file's size does not bound their number.
    pub empty_records: Limit,
    pub reply_bytes: Limit,
    pub regex_steps: Limit,
    /// The body of one request to the proxy.
    pub proxy_body_bytes: Limit,
    /// The request line and the headers of one request to the proxy.
    pub proxy_header_bytes: Limit,
    pub proxy_connections: Limit,
    /// How long the proxy waits for a caller.
    pub proxy_idle_ms: Limit,
    /// How long the proxy may take for one call, including all its requests to the registry.
    pub proxy_call_ms: Limit,
}

/// One limit. It prints as the end of an error message, such as "the limit of 256 (limits.schema.depth)".
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub key: &'static str,
    pub value: usize,
    /// The most that it may be raised to. For depths, that is what the threads' stacks hold.
    pub ceiling: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |key, value, ceiling| Limit { key, value, ceiling };
        Self {
            schema_bytes: limit("limits.schema.bytes", 16 * MIB, UNBOUNDED),
            schema_depth: limit("limits.schema.depth", 256, 1000),
            flat_fields: limit("limits.flatten.fields", 100_000, UNBOUNDED),
            path_bytes: limit("limits.path.bytes", 64 * MIB, UNBOUNDED),
            chain_steps: limit("limits.chain.steps", 1000, UNBOUNDED),
            json_keys: limit("limits.json.keys", 500_000, UNBOUNDED),
            datum_depth: limit("limits.datum.depth", 2000, 10_000),
            json_depth: limit("limits.json.depth", 256, 1000),
            json_bytes: limit("limits.json.bytes", 64 * MIB, UNBOUNDED),
            json_shapes: limit("limits.json.shapes", 1000, UNBOUNDED),
            item_bytes: limit("limits.item.bytes", 256 * MIB, UNBOUNDED),
            block_bytes: limit("limits.block.bytes", 64 * MIB, UNBOUNDED),
            empty_records: limit("limits.empty.records", 10_000_000, UNBOUNDED),
            reply_bytes: limit("limits.registry.reply.bytes", 64 * MIB, UNBOUNDED),
            regex_steps: limit("limits.regex.steps", 1_000_000, UNBOUNDED),
            proxy_body_bytes: limit("limits.proxy.body.bytes", 16 * MIB, UNBOUNDED),
            proxy_header_bytes: limit("limits.proxy.header.bytes", 32 << 10, 256 << 10),
            proxy_connections: limit("limits.proxy.connections", 4096, 1_000_000),
            proxy_idle_ms: limit("limits.proxy.idle.ms", 75_000, UNBOUNDED),
            proxy_call_ms: limit("limits.proxy.call.ms", 20_000, UNBOUNDED),
        }
    }
}

impl Limits {
    /// Every limit, for setting them by their keys.
    pub fn all_mut(&mut self) -> [&mut Limit; 20] {
        [
            &mut self.schema_bytes,
            &mut self.schema_depth,
            &mut self.flat_fields,
            &mut self.path_bytes,
            &mut self.chain_steps,
            &mut self.json_keys,
            &mut self.datum_depth,
            &mut self.json_depth,
            &mut self.json_bytes,
            &mut self.json_shapes,
            &mut self.item_bytes,
            &mut self.block_bytes,
            &mut self.empty_records,
            &mut self.reply_bytes,
            &mut self.regex_steps,
            &mut self.proxy_body_bytes,
            &mut self.proxy_header_bytes,
            &mut self.proxy_connections,
            &mut self.proxy_idle_ms,
            &mut self.proxy_call_ms,
        ]
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the limit of {} ({})", self.value, self.key)
    }
}
