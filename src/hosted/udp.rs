//! The link between hosted nodes.

use core::net::SocketAddr;
use core::time::Duration;
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::vec::Vec;
use std::{io, mem, process};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::net::sockopt::set_socket_recv_buffer_size;

use super::Error;
use crate::link::{Datagrams, Heartbeats};
use crate::platform::linux::now;
use crate::{Exit, Instant, Rank};

/// The system grants as much of this as it allows.
const RECEIVE_BUFFER: usize = 8 << 20;

/// A rank's socket, and a thread that wakes the rank and keeps it alive while it computes.
#[derive(Debug)]
pub struct Udp {
    pub(super) shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// The only one in which the thread exists.
    process: u32,
    /// Where the latest datagram came from.
    source: Option<SocketAddr>,
}

#[derive(Debug)]
pub(super) struct Shared {
    socket: UdpSocket,
    /// By rank.
    addresses: Vec<SocketAddr>,
    /// By rank, the last thing that went wrong.
    troubles: Mutex<Vec<Option<Trouble>>>,
    orders: Mutex<Orders>,
    /// Tells the thread that its orders have changed.
    nudge: OwnedFd,
}

#[derive(Debug)]
enum Trouble {
    CannotSend(io::Error),
    SendsForeign,
}

#[derive(Clone, Copy, Debug)]
enum Orders {
    Wait,
    Listen(Instant),
    Stop,
}

impl Udp {
    pub(super) fn bind(address: SocketAddr, addresses: Vec<SocketAddr>) -> io::Result<Udp> {
        let socket = UdpSocket::bind(address)?;
        socket.set_nonblocking(true)?;
        set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER)?;
        let nudge = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let troubles = Mutex::new(addresses.iter().map(|_| None).collect());
        let shared = Shared { socket, addresses, troubles, orders: Orders::Wait.into(), nudge };
        Ok(Udp { shared: shared.into(), thread: None, process: process::id(), source: None })
    }

    pub(super) fn start(
        &mut self,
        heartbeats: Heartbeats,
        ring: impl Fn() + Send + 'static,
    ) -> io::Result<()> {
        let (shared, builder) =
            (self.shared.clone(), thread::Builder::new().name("mpb link".into()));
        self.thread = Some(builder.spawn(move || shared.watch(&heartbeats, ring))?);
        Ok(())
    }

    fn order(&self, orders: Orders) {
        *self.shared.orders() = orders;
        // It fails only if so many nudges are waiting that one more makes no difference.
        _ = rustix::io::write(&self.shared.nudge, &1u64.to_ne_bytes());
    }
}

impl Datagrams for Udp {
    fn send(&mut self, to: Rank, datagram: &[u8]) {
        self.shared.send(to, datagram);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let (len, source) = self.shared.socket.recv_from(buffer).ok()?;
        self.source = Some(source);
        Some(len)
    }

    fn listen(&mut self, alarm: Instant) -> bool {
        self.order(Orders::Listen(alarm));
        true
    }

    fn exit(&self) -> Exit {
        if thread::panicking() { Exit::Failed } else { Exit::Left }
    }

    fn is_forked(&self) -> bool {
        process::id() != self.process
    }

    fn was_foreign(&mut self) {
        if let Some(rank) = self.shared.addresses.iter().position(|&it| Some(it) == self.source) {
            self.shared.troubles()[rank] = Some(Trouble::SendsForeign);
        }
    }
}

impl Drop for Udp {
    fn drop(&mut self) {
        if self.is_forked() {
            // There is no thread to join, and it may have held a lock at the fork.
            return mem::forget(self.thread.take());
        }
        self.order(Orders::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    /// A datagram that the system refuses is one more that is lost.
    fn send(&self, to: Rank, datagram: &[u8]) {
        if let Err(cause) = self.socket.send_to(datagram, self.addresses[to.index()]) {
            self.troubles()[to.index()] = Some(Trouble::CannotSend(cause));
        }
    }

    /// Adds the likely cause to the error of a join, if one has shown.
    pub(super) fn explain(&self, error: crate::Error) -> Error {
        let crate::Error::Absent(rank) = error else { return error.into() };
        let cause = match self.troubles()[rank.index()].take() {
            Some(Trouble::CannotSend(cause)) => cause,
            Some(Trouble::SendsForeign) => io::Error::new(
                io::ErrorKind::InvalidData,
                "it speaks for another job; all nodes need the same key, -n and --nodes",
            ),
            None => return error.into(),
        };
        Error::Unreachable { error, address: self.addresses[rank.index()], cause }
    }

    fn troubles(&self) -> MutexGuard<'_, Vec<Option<Trouble>>> {
        self.troubles.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&self, heartbeats: &Heartbeats, ring: impl Fn()) {
        let mut next_beat = now() + heartbeats.interval;
        loop {
            let alarm = match *self.orders() {
                Orders::Wait => None,
                Orders::Listen(alarm) => Some(alarm),
                Orders::Stop => return,
            };
            let has_arrived = self.await_event(
                alarm.is_some(),
                alarm.map_or(next_beat, |it| it.min(next_beat)).since(now()),
            );
            let mut orders = self.orders();
            if matches!(*orders, Orders::Listen(alarm) if has_arrived || now() >= alarm) {
                *orders = Orders::Wait;
                ring();
            }
            drop(orders);
            if now() >= next_beat {
                heartbeats.each.iter().for_each(|it| self.send(it.to(), &it.datagram(now())));
                next_beat = now() + heartbeats.interval;
            }
        }
    }

    /// Waits for a nudge or, if it `is_listening`, a datagram. Says if there is a datagram.
    fn await_event(&self, is_listening: bool, timeout: Duration) -> bool {
        let mut events =
            [PollFd::new(&self.nudge, PollFlags::IN), PollFd::new(&self.socket, PollFlags::IN)];
        // A signal or an empty counter only makes the caller look again.
        _ = poll(&mut events[..1 + usize::from(is_listening)], timeout.try_into().ok().as_ref());
        _ = rustix::io::read(&self.nudge, &mut [0; 8]);
        !events[1].revents().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::string::ToString;
    use std::{format, vec};

    use super::*;

    #[test]
    fn a_send_that_the_system_refuses_is_named_as_the_cause() {
        let peer = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = peer.local_addr().unwrap();
        let mut udp = Udp::bind(SocketAddr::new(address.ip(), 0), vec![address]).unwrap();
        udp.send(Rank(0), &vec![0; 1 << 16]);
        let cause = io::Error::from(rustix::io::Errno::MSGSIZE);
        assert_eq!(
            udp.shared.explain(crate::Error::Absent(Rank(0))).to_string(),
            format!("rank 0 did not attach in time: cannot talk to {address}: {cause}")
        );
    }
}
