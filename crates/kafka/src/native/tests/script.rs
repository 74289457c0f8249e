//! A broker with the partition `orders` 0, which answers Fetch and Produce from a script. It speaks the oldest version
//! of each request, written out by hand.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Buf;
use kafka_protocol::messages::ApiKey;

use crate::ClientSettings;

const VERSIONS: [(ApiKey, i16); 4] =
    [(ApiKey::Metadata, 4), (ApiKey::Fetch, 4), (ApiKey::Produce, 3), (ApiKey::InitProducerId, 0)];
/// The encoding of a topic list that has only `orders`, up to and including the index of its only partition.
const ORDERS: &[u8] = b"\0\0\0\x01\0\x06orders\0\0\0\x01\0\0\0\0";
const ONE: [u8; 4] = 1_i32.to_be_bytes();

pub struct ScriptedBroker {
    port: u16,
    state: Arc<Mutex<ScriptState>>,
}

struct ScriptState {
    script: VecDeque<ScriptedReply>,
    requests: Vec<ReceivedRequest>,
}

pub enum ScriptedReply {
    Body(Vec<u8>),
    /// Bytes that are sent as they are, without a length or a header before them.
    Raw(Vec<u8>),
    Close,
}

#[derive(Clone)]
pub struct ReceivedRequest {
    pub body: Vec<u8>,
    pub received_at: Instant,
}

impl ScriptedBroker {
    pub fn start(script: Vec<ScriptedReply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(ScriptState { script: script.into(), requests: Vec::new() }));
        let shared = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || serve(socket, port, &state));
            }
        });
        Self { port, state }
    }

    pub fn settings(&self) -> ClientSettings {
        ClientSettings::for_servers(&format!("127.0.0.1:{}", self.port))
    }

    /// The Fetch and Produce requests that the broker has received.
    pub fn requests(&self) -> Vec<ReceivedRequest> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut socket: TcpStream, port: u16, state: &Mutex<ScriptState>) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut request)?;
        let mut rest = &request[..];
        let key = rest.get_i16();
        let _version = rest.get_i16();
        let correlation_id = rest.get_i32();
        let client_id_bytes = rest.get_u16().into();
        let reply = match ApiKey::try_from(key).unwrap() {
            ApiKey::ApiVersions => {
                let ranges = VERSIONS.iter().flat_map(|(key, version)| [*key as i16, *version, *version]);
                ScriptedReply::Body(
                    [0, 0, VERSIONS.len() as i16].into_iter().chain(ranges).flat_map(i16::to_be_bytes).collect(),
                )
            }
            ApiKey::Metadata => ScriptedReply::Body(metadata(port)),
            ApiKey::InitProducerId => ScriptedReply::Body(vec![0; 16]),
            _ => {
                let mut state = state.lock().unwrap();
                state
                    .requests
                    .push(ReceivedRequest { body: rest[client_id_bytes..].to_vec(), received_at: Instant::now() });
                state.script.pop_front().unwrap_or(ScriptedReply::Close)
            }
        };
        match reply {
            ScriptedReply::Body(body) => {
                socket.write_all(&sized(&[&correlation_id.to_be_bytes()[..], &body].concat()))?
            }
            ScriptedReply::Raw(bytes) => socket.write_all(&bytes)?,
            ScriptedReply::Close => return Ok(()),
        }
    }
}

fn metadata(port: u16) -> Vec<u8> {
    let throttle = [0; 4];
    let null = [0xff; 2];
    let no_error = [0; 2];
    let is_internal = [0];
    let brokers = [&ONE[..], &ONE, b"\0\x09127.0.0.1", &u32::from(port).to_be_bytes(), &null].concat();
    let index = [0; 4];
    let leader = ONE;
    let no_replicas = [0; 8];
    let partitions = [&ONE[..], &no_error, &index, &leader, &no_replicas].concat();
    let topics = [&ONE[..], &no_error, b"\0\x06orders", &is_internal, &partitions].concat();
    [&throttle[..], &brokers, &null, &leader, &topics].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

impl ScriptedReply {
    pub fn produced(error_code: i16, throttle_ms: i32) -> Self {
        let offset_and_time = [0; 16];
        Self::Body([ORDERS, &error_code.to_be_bytes(), &offset_and_time, &throttle_ms.to_be_bytes()].concat())
    }

    pub fn fetched(records: &[u8], throttle_ms: i32) -> Self {
        let no_error = [0; 2];
        let watermarks = [0; 16];
        let none_aborted = [0; 4];
        Self::Body(
            [&throttle_ms.to_be_bytes(), ORDERS, &no_error, &watermarks, &none_aborted, &sized(records)].concat(),
        )
    }
}

/// Reads the fields of a Produce request.
impl ReceivedRequest {
    pub fn acks(&self) -> i16 {
        (&self.body[2..]).get_i16()
    }

    pub fn batch(&self) -> &[u8] {
        &self.body[8 + ORDERS.len() + 4..]
    }

    pub fn sequence(&self) -> i32 {
        (&self.batch()[53..]).get_i32()
    }
}
