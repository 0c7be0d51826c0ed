//! How a launcher tells its ranks of the other nodes.

use core::net::SocketAddr;
use core::time::Duration;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::Command;
use std::string::ToString;
use std::vec::Vec;
use std::{env, fs};

use super::Error;
use super::ticket::read;

const ADDRESSES: &str = "MPB_NODES";
const OWN: &str = "MPB_NODE";
const KEY_FILE: &str = "MPB_KEY_FILE";
const PATIENCE: &str = "MPB_PATIENCE_MS";

const SHORTEST_SECRET: usize = 16;
const LONGEST_KEY_FILE: u64 = 64 << 10;

/// The nodes of a hosted job, which all have the same number of ranks and talk over UDP.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Nodes {
    /// Where each node's first rank listens. Its others take the ports after that one.
    pub addresses: Vec<SocketAddr>,
    /// The place of this node among them.
    pub own: usize,
    /// Holds the job's secret: 16 bytes or more, apart from white space at its ends. Each rank
    /// reads it, so it cannot be a pipe.
    pub key_file: PathBuf,
    /// How long a rank on another node may take to start, or stay unreachable.
    pub patience: Duration,
}

impl Nodes {
    /// Checks that the key file can be used.
    pub fn new(
        addresses: Vec<SocketAddr>,
        own: usize,
        key_file: PathBuf,
        patience: Duration,
    ) -> Result<Nodes, Error> {
        let nodes = Nodes { addresses, own, key_file, patience };
        nodes.secret().map(|_| nodes)
    }

    /// The variables with which [`attach`](super::attach) finds these nodes.
    pub fn environment(&self) -> [(OsString, OsString); 4] {
        let addresses: Vec<_> = self.addresses.iter().map(ToString::to_string).collect();
        let patience = u64::try_from(self.patience.as_millis()).unwrap_or(u64::MAX);
        [
            (ADDRESSES.into(), addresses.join(",").into()),
            (OWN.into(), self.own.to_string().into()),
            (KEY_FILE.into(), self.key_file.clone().into()),
            (PATIENCE.into(), patience.to_string().into()),
        ]
    }

    /// Keeps a job that a rank starts from taking that rank's nodes for its own.
    pub(super) fn forget(command: &mut Command) {
        command.env_remove(ADDRESSES);
    }

    pub(super) fn inherited() -> Result<Option<Nodes>, Error> {
        if env::var_os(ADDRESSES).is_none() {
            return Ok(None);
        }
        let addresses: Vec<_> =
            read(ADDRESSES, |list| list.split(',').map(|one| one.parse().ok()).collect())?;
        let own = read(OWN, |own| own.parse().ok().filter(|&own| own < addresses.len()))?;
        let patience = read(PATIENCE, |millis| millis.parse().ok().map(Duration::from_millis))?;
        Ok(Some(Nodes {
            addresses,
            own,
            key_file: env::var_os(KEY_FILE).unwrap_or_default().into(),
            patience,
        }))
    }

    pub(super) fn secret(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let read = fs::File::open(&self.key_file)
            .and_then(|file| file.take(LONGEST_KEY_FILE + 1).read_to_end(&mut bytes));
        let secret = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let cause = match read {
            Err(cause) => cause,
            Ok(len) if len as u64 > LONGEST_KEY_FILE => io::Error::other("it has more than 64 KiB"),
            Ok(_) if secret.len() < SHORTEST_SECRET => {
                io::Error::other("it has fewer than 16 bytes")
            }
            Ok(_) => return Ok(secret.into()),
        };
        Err(Error::KeyFile { path: self.key_file.clone(), cause })
    }
}
