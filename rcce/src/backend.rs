//! Who carries this rank's messages: its own endpoint, or the simulator in `rccerun`.

use std::env;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use mpb::hosted::{Hosted, Job};
use mpb::{Error, Rank, Source};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::de::DeserializeOwned;

use crate::operations::{Answer, Executor, Finished, Operation, Serial};
use crate::orders::{Order, SOCKET_VARIABLE, Socket, VERSION};
use crate::status::fail;
use crate::turns;

pub static IS_SIMULATED: LazyLock<bool> = LazyLock::new(|| env::var_os(SOCKET_VARIABLE).is_some());

enum Carrier {
    Own(Executor<'static, Hosted>),
    Simulator(Socket),
}

pub struct Backend {
    carrier: Carrier,
    /// The call of the program's that is under way.
    pub call: &'static str,
    pub chunk_size: usize,
}

impl Backend {
    /// Waits for all the other ranks.
    pub fn attach(job: &Job, me: Rank) -> Result<Backend> {
        let call = "RCCE_init";
        if *IS_SIMULATED {
            let mut socket = inherit_socket().context("cannot reach the simulator")?;
            let chunk_size = ask(&mut socket, call, Order::Attach)?;
            return Ok(Backend { carrier: Carrier::Simulator(socket), call, chunk_size });
        }
        let ep = Box::leak(Box::new(job.attach(me)?));
        Ok(Backend { chunk_size: ep.chunk_size(), carrier: Carrier::Own(Executor::new(ep)), call })
    }

    #[inline(always)]
    pub fn perform(
        &mut self,
        operation: Operation,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<Answer, Error> {
        if may_wait(&operation) {
            turns::before_wait()
        } else {
            turns::before_access()
        }
        match &mut self.carrier {
            Carrier::Own(executor) => executor.perform(operation, input, output),
            Carrier::Simulator(socket) => {
                perform_there(socket, self.call, operation, input, output)
            }
        }
    }

    /// For an operation that moves no bytes.
    #[inline(always)]
    pub fn ask(&mut self, operation: Operation) -> Result<Answer, Error> {
        self.perform(operation, &[], &mut [])
    }

    pub fn post_send(
        &mut self,
        serial: Serial,
        to: Rank,
        data: &'static [u8],
    ) -> Result<(), Error> {
        turns::before_access();
        match &mut self.carrier {
            Carrier::Own(executor) => executor.post_send(serial, to, data),
            Carrier::Simulator(socket) => {
                ask(socket, self.call, Order::PostSend(serial, to, data.into()))
            }
        }
    }

    pub fn post_recv(
        &mut self,
        serial: Serial,
        from: Source,
        buffer: &'static mut [u8],
    ) -> Result<(), Error> {
        turns::before_access();
        match &mut self.carrier {
            Carrier::Own(executor) => executor.post_recv(serial, from, buffer),
            Carrier::Simulator(socket) => ask(socket, self.call, Order::PostRecv(serial, from)),
        }
    }

    pub fn collect(&mut self, waits: bool) -> Result<Option<Finished>, Error> {
        if waits {
            turns::before_wait()
        } else {
            turns::before_access()
        }
        match &mut self.carrier {
            Carrier::Own(executor) => executor.collect(waits),
            Carrier::Simulator(socket) => ask(socket, self.call, Order::Collect { waits }),
        }
    }

    /// Comes before an access to `len` bytes at `rank` that mpb does not see. In a simulated job it
    /// takes their time, and lets the other ranks run.
    #[inline]
    pub fn reach(&mut self, rank: Rank, len: usize) {
        turns::before_access();
        if let Carrier::Simulator(socket) = &mut self.carrier {
            let lines = len.div_ceil(crate::heap::LINE).max(1) as u32;
            _ = ask::<()>(socket, self.call, Order::Reach { rank, lines });
        }
    }

    /// The modelled time, in a simulated job.
    pub fn nanos(&mut self) -> Option<u64> {
        let Carrier::Simulator(socket) = &mut self.carrier else { return None };
        ask(socket, self.call, Order::Now).ok()
    }
}

/// Whether a loop of `operation` would soon wait for another rank. One of probes would not, as a
/// probe leaves its message.
#[inline(always)]
fn may_wait(operation: &Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        Send(..) | Recv(_) | Barrier(_) | Broadcast(..) | Gather(..) | WaitFlag { .. }
    )
}

fn inherit_socket() -> Result<Socket> {
    let text = env::var(SOCKET_VARIABLE)?;
    let (version, descriptor) = text.split_once(':').unwrap_or_default();
    ensure!(
        version == VERSION,
        "rccerun speaks version {version}, but this program {VERSION}: link it again"
    );
    let descriptor: RawFd = descriptor.parse::<u16>()?.into();
    // SAFETY: the launcher left this descriptor open for us, and nothing else in this process uses it.
    let stream = unsafe { UnixStream::from_raw_fd(descriptor) };
    // The rank ends when it is closed, so no program that this one starts may keep it.
    fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
    Ok(Socket::new(stream))
}

#[cold]
fn perform_there(
    socket: &mut Socket,
    call: &str,
    operation: Operation,
    input: &[u8],
    output: &mut [u8],
) -> Result<Answer, Error> {
    let input = if matches!(operation, Operation::Broadcast(..)) {
        output.to_vec()
    } else {
        input.to_vec()
    };
    let (answer, bytes): (Answer, Vec<u8>) =
        ask(socket, call, Order::Perform { operation, input, output_len: output.len() })?;
    output[..bytes.len()].copy_from_slice(&bytes);
    Ok(answer)
}

#[cold]
fn ask<T: DeserializeOwned>(socket: &mut Socket, call: &str, order: Order) -> Result<T, Error> {
    let reply = socket.send(&(call, order)).and_then(|()| socket.receive());
    reply.unwrap_or_else(|error| fail(format!("{call} cannot reach the simulator: {error}")))
}
