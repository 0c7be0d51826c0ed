//! Why a hosted job could not be made or joined.

use std::io;
use std::path::PathBuf;
use std::string::String;

use crate::{GeometryError, Rank};

/// Why a hosted job could not be made or joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No layout fits the geometry.
    #[error(transparent)]
    Geometry(#[from] GeometryError),
    /// The system will not give the job its memory.
    #[error("cannot get the {bytes} bytes of shared memory that the job needs: {cause}")]
    Memory {
        /// The size of the job's memory.
        bytes: usize,
        /// What the system said.
        cause: io::Error,
    },
    /// The file cannot be opened, locked, grown or mapped.
    #[error("cannot map {bytes} bytes of {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The size of the job's MPBs.
        bytes: usize,
        /// What the system said.
        cause: io::Error,
    },
    /// The launcher's description of the job makes no sense to this build.
    #[error("{variable}={value:?} was not set by a launcher of this version of mpb")]
    Environment {
        /// The environment variable.
        variable: &'static str,
        /// What it holds.
        value: String,
    },
    /// Something between the launcher and this process closed the descriptor of the job's memory.
    #[error("the job's memory did not reach this process on descriptor {descriptor}: {cause}")]
    NotInherited {
        /// Where the launcher left it.
        descriptor: i32,
        /// What the system said.
        cause: io::Error,
    },
    /// The rank has an endpoint already.
    #[error("process {process} is already attached as rank {rank}")]
    AlreadyAttached {
        /// The rank asked for.
        rank: Rank,
        /// The id of the process that has it, which may be this one.
        process: u32,
    },
    /// The job's key file cannot be read, or is too short or too long.
    #[error("cannot use the key file {}: {cause}", path.display())]
    KeyFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// The rank cannot open its socket.
    #[error("cannot listen on {address}: {cause}")]
    Socket {
        /// Where it was to listen.
        address: core::net::SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// A rank on another node is absent, and there is a likely cause.
    #[error("{error}: cannot talk to {address}: {cause}")]
    Unreachable {
        /// The [`Absent`](crate::Error::Absent) that names the rank.
        error: crate::Error,
        /// Where it should be.
        address: core::net::SocketAddr,
        /// Why the system will not send there, or what is wrong with what comes from there.
        cause: io::Error,
    },
    /// The job has several nodes, but the program cannot reach them.
    #[error("the job has several nodes, but the program was built without mpb's `link` feature")]
    NoLink,
    /// The memory is there, but the ranks did not come together.
    #[error(transparent)]
    Attach(#[from] crate::Error),
    /// A rank tried to [`join`](super::join) a job of several nodes.
    #[error("the job has several nodes, so its ranks must `attach`, and cannot `join`")]
    SeveralNodes,
}
