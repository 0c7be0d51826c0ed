//! The link between hosted nodes.

use core::net::SocketAddr;
use core::time::Duration;
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::SystemTime;
use std::vec::Vec;
use std::{io, iter};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::net::sockopt::set_socket_recv_buffer_size;

use super::{Error, Hosted, Job, Nodes};
use crate::link::{Config, Datagrams, HeapPools, Heartbeats, Identity, Key, Node};
use crate::platform::linux::now;
use crate::{Endpoint, Exit, Instant, Rank};

/// The MTU and the window. Loopback takes large datagrams; a network takes these unfragmented.
const ON_LOOPBACK: (usize, usize) = (32 << 10, 8);
const ON_A_NETWORK: (usize, usize) = (1400, 32);
/// The system grants as much of this as it allows.
const RECEIVE_BUFFER: usize = 8 << 20;

/// Becomes `local` of this node, and then its rank of the whole job.
pub(super) fn attach(job: &Job, local: Rank, nodes: &Nodes) -> Result<Endpoint<Hosted>, Error> {
    let each = job.geometry().ranks();
    let ports = |first: SocketAddr| {
        (0..each as u16).map(move |n| SocketAddr::new(first.ip(), first.port().wrapping_add(n)))
    };
    let addresses: Vec<_> = nodes.addresses.iter().copied().flat_map(ports).collect();
    let placement: Vec<_> = (0..=u8::MAX)
        .flat_map(|node| iter::repeat_n(Node(node), each))
        .take(addresses.len())
        .collect();
    let (mtu, window) =
        if addresses.iter().all(|it| it.ip().is_loopback()) { ON_LOOPBACK } else { ON_A_NETWORK };
    let config =
        Config::new(&placement).with_mtu(mtu).with_window(window).with_patience(nodes.patience);

    let index = nodes.own * each + local.index();
    let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let identity = Identity { rank: Rank(index as u8), key: Key::new(&nodes.secret()?), epoch };
    let address = addresses[index];
    let socket_error = |cause| Error::Socket { address, cause };
    let means = (
        Udp::bind(address, addresses).map_err(socket_error)?,
        HeapPools::new(config, job.geometry()),
    );

    let mut endpoint = job.attach(local)?;
    endpoint.platform.open(config, identity, means)?;
    if let Some((udp, heartbeats)) = endpoint.platform.heartbeats() {
        udp.start(heartbeats, job.ringer(local)).map_err(socket_error)?;
    }
    endpoint.join(nodes.patience)?;
    Ok(endpoint)
}

/// A rank's socket, and a thread that wakes the rank and keeps it alive while it computes.
#[derive(Debug)]
pub struct Udp {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug)]
struct Shared {
    socket: UdpSocket,
    /// By rank.
    addresses: Vec<SocketAddr>,
    orders: Mutex<Orders>,
    /// Tells the thread that its orders have changed.
    nudge: OwnedFd,
}

#[derive(Clone, Copy, Debug)]
enum Orders {
    Wait,
    Listen(Instant),
    Stop,
}

impl Udp {
    fn bind(address: SocketAddr, addresses: Vec<SocketAddr>) -> io::Result<Udp> {
        let socket = UdpSocket::bind(address)?;
        socket.set_nonblocking(true)?;
        set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER)?;
        let nudge = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Udp {
            shared: Arc::new(Shared { socket, addresses, orders: Orders::Wait.into(), nudge }),
            thread: None,
        })
    }

    fn start(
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
        self.shared.socket.recv(buffer).ok()
    }

    fn listen(&mut self, alarm: Instant) -> bool {
        self.order(Orders::Listen(alarm));
        true
    }

    fn exit(&self) -> Exit {
        if thread::panicking() { Exit::Failed } else { Exit::Left }
    }
}

impl Drop for Udp {
    fn drop(&mut self) {
        self.order(Orders::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    /// A datagram that the system refuses is one more that is lost.
    fn send(&self, to: Rank, datagram: &[u8]) {
        _ = self.socket.send_to(datagram, self.addresses[to.index()]);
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
                heartbeats.datagrams.iter().for_each(|(to, datagram)| self.send(*to, datagram));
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
