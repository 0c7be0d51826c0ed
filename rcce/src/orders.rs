//! What a rank of a simulated job says to `rccerun`, over a socket. Each order has one reply.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use mpb::{Rank, Source};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::operations::{Operation, Serial};

/// Holds `VERSION:DESCRIPTOR`.
pub const SOCKET_VARIABLE: &str = "RCCE_SIMULATOR";
/// Changes with the orders, or with anything in them.
pub const VERSION: &str = "v1";

/// Each comes with the name of the program's call. The reply is a `Result` of what its comment names.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The size of a chunk.
    Attach,
    /// An `Answer` and the output. `input` stands in for the output of a broadcast's root.
    Perform { operation: Operation, input: Vec<u8>, output_len: usize },
    /// Nothing.
    PostSend(Serial, Rank, Vec<u8>),
    /// Nothing. The message comes with the `Finished`.
    PostRecv(Serial, Source),
    /// An optional `Finished`.
    Collect { waits: bool },
    /// Nothing, once the time has passed that reaching so many lines of that rank would take.
    Reach { rank: Rank, lines: u32 },
    /// Nanoseconds.
    Now,
}

pub struct Socket(BufReader<UnixStream>);

impl Socket {
    pub fn new(stream: UnixStream) -> Self {
        Socket(BufReader::new(stream))
    }

    pub fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut frame = postcard::to_extend(value, vec![0; 8]).map_err(io::Error::other)?;
        let len = frame.len() as u64 - 8;
        frame[..8].copy_from_slice(&len.to_le_bytes());
        self.0.get_mut().write_all(&frame)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let (mut len, mut frame) = ([0; 8], Vec::new());
        self.0.read_exact(&mut len)?;
        self.0.by_ref().take(u64::from_le_bytes(len)).read_to_end(&mut frame)?;
        postcard::from_bytes(&frame).map_err(io::Error::other)
    }
}
