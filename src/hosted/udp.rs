//! The link between hosted nodes.

use core::net::SocketAddr;
use core::ops::Range;
use core::time::Duration;
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::vec::Vec;
use std::{io, mem, process, vec};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::net::sockopt::set_socket_recv_buffer_size;

use super::Error;
use super::os::system::now;
use super::os::system::offload::{self, Batch, LONGEST_BATCH};
use crate::link::{Datagrams, Heartbeats};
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
    has_offload: bool,
    /// The latest batch, of which the datagrams in `unread` are left. All but the last have `each` bytes.
    batch: Vec<u8>,
    unread: Range<usize>,
    each: usize,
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
        let has_offload = offload::accept_batches(&socket);
        let nudge = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let troubles = Mutex::new(addresses.iter().map(|_| None).collect());
        let shared = Shared { socket, addresses, troubles, orders: Orders::Wait.into(), nudge };
        Ok(Udp {
            shared: shared.into(),
            thread: None,
            process: process::id(),
            source: None,
            has_offload,
            batch: vec![0; LONGEST_BATCH],
            unread: 0..0,
            each: 0,
        })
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

    fn send_batch(&mut self, to: Rank, datagrams: &[u8], each: usize) {
        let Shared { socket, addresses, .. } = &*self.shared;
        // Linux refuses a batch on a route that needs fragments, or goes through IPsec.
        if !self.has_offload
            || offload::send_batch(socket, addresses[to.index()], datagrams, each as u16).is_err()
        {
            datagrams.chunks(each).for_each(|datagram| self.send(to, datagram));
        }
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        if !self.unread.is_empty() {
            let whole = self.each.min(self.unread.len());
            let len = whole.min(buffer.len());
            buffer[..len].copy_from_slice(&self.batch[self.unread.start..][..len]);
            self.unread.start += whole;
            return Some(len);
        }
        // The first datagram goes straight to the caller, and so may some that follow it.
        let (start, rest) = self.batch.split_at_mut(buffer.len().min(LONGEST_BATCH));
        let Batch { len, each, source } = offload::recv_batch(&self.shared.socket, buffer, rest)?;
        let end = len.min(start.len());
        let first = each.min(end);
        start[first..end].copy_from_slice(&buffer[first..end]);
        (self.source, self.unread, self.each) = (source, each..len.min(LONGEST_BATCH), each);
        Some(first)
    }

    fn listen(&mut self, alarm: Instant) -> bool {
        // The thread sees only what is still in the socket.
        self.order(Orders::Listen(if self.unread.is_empty() { alarm } else { now() }));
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
                for heartbeat in &heartbeats.each {
                    self.send(heartbeat.to(), &heartbeat.datagram(&heartbeats.key, now()));
                }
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
    use std::format;
    use std::string::ToString;

    use super::*;

    /// A socket whose rank 0 is itself.
    fn looped() -> Udp {
        let mut udp =
            Udp::bind(([127, 0, 0, 1], 0).into(), vec![([127, 0, 0, 1], 0).into()]).unwrap();
        let shared = Arc::get_mut(&mut udp.shared).unwrap();
        shared.addresses[0] = shared.socket.local_addr().unwrap();
        udp
    }

    fn next(udp: &mut Udp, room: usize) -> Vec<u8> {
        let (mut buffer, deadline) = (vec![0; room], now() + Duration::from_secs(30));
        loop {
            if let Some(len) = udp.recv(&mut buffer) {
                return buffer[..len].into();
            }
            assert!(now() < deadline, "a datagram is missing");
        }
    }

    #[test]
    fn a_batch_comes_out_as_its_datagrams_in_any_buffer() {
        let (mut udp, bytes) = (looped(), (0..1000).map(|n| (n % 251) as u8).collect::<Vec<_>>());
        for room in [100, 300, 450, 2000, 70_000] {
            udp.send_batch(Rank(0), &bytes, 300);
            udp.send(Rank(0), &[]);
            for datagram in bytes.chunks(300).chain([&[][..]]) {
                assert_eq!(next(&mut udp, room), datagram[..datagram.len().min(room)]);
            }
            assert_eq!(udp.recv(&mut [0; 300]), None);
        }
    }

    #[test]
    fn a_batch_that_the_system_refuses_goes_one_by_one() {
        let (mut udp, too_long) = (looped(), vec![7; 80_000]);
        udp.send_batch(Rank(0), &too_long, 40_000);
        assert_eq!([next(&mut udp, 50_000), next(&mut udp, 50_000)].concat(), too_long);
    }

    #[test]
    fn a_rank_does_not_sleep_on_the_rest_of_a_batch() {
        let (mut udp, alarm) = (looped(), now() + Duration::from_secs(3600));
        udp.send_batch(Rank(0), &[7; 600], 300);
        next(&mut udp, 300);
        udp.listen(alarm);
        assert!(matches!(*udp.shared.orders(), Orders::Listen(alarm) if alarm <= now()));
    }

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
