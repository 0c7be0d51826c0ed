//! Several UDP datagrams in one system call, by `UDP_SEGMENT` and `UDP_GRO` of udp(7).
//!
//! They pass through the network stack as one, and are ordinary datagrams on the wire.
#![allow(unsafe_code)]

use core::mem;
use core::net::SocketAddr;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use libc::{SOL_UDP, UDP_GRO, UDP_SEGMENT, c_int, cmsghdr, msghdr};
use rustix::net::SocketAddrAny;
use rustix::net::addr::SocketAddrStorage;

/// No UDP datagram is longer, and no batch of them.
pub(crate) const LONGEST_BATCH: usize = 64 << 10;

/// Datagrams that came together from one sender.
pub(crate) struct Batch {
    pub len: usize,
    /// The length of each but the last, which may be shorter.
    pub each: usize,
    pub source: Option<SocketAddr>,
}

/// A control message. A header's size is a multiple of the alignment that its data needs.
#[repr(C)]
struct Control<T>(cmsghdr, T);

/// Lets [`recv_batch`] return more than one datagram. `false` before Linux 5.0, where
/// [`send_batch`] must not be called: one before 4.18 would send a batch as one datagram.
pub(crate) fn accept_batches(socket: &UdpSocket) -> bool {
    let (on, len): (c_int, _) = (1, size_of::<c_int>() as _);
    // SAFETY: the option takes an int, which outlives the call.
    let status = unsafe {
        libc::setsockopt(socket.as_raw_fd(), SOL_UDP, UDP_GRO, (&raw const on).cast(), len)
    };
    status == 0
}

/// Sends every `each` bytes of `datagrams` as a datagram: all of them, or none.
pub(crate) fn send_batch(
    socket: &UdpSocket,
    to: SocketAddr,
    datagrams: &[u8],
    each: u16,
) -> io::Result<()> {
    // SAFETY: these C structs are numbers and pointers, which may be zero.
    let (mut message, mut control): (msghdr, _) =
        unsafe { (mem::zeroed(), Control(mem::zeroed(), each)) };
    (control.0.cmsg_level, control.0.cmsg_type) = (SOL_UDP, UDP_SEGMENT);
    control.0.cmsg_len = (size_of::<cmsghdr>() + size_of_val(&each)) as _;
    let (mut to, mut data) = (SocketAddrAny::from(to), IoSlice::new(datagrams));
    (message.msg_name, message.msg_namelen) = (to.as_mut_ptr().cast(), to.addr_len());
    (message.msg_iov, message.msg_iovlen) = ((&raw mut data).cast(), 1);
    message.msg_controllen = size_of_val(&control) as _;
    message.msg_control = (&raw mut control).cast();
    // SAFETY: each pointer is to a local of the stated length, and an `IoSlice` is an `iovec`.
    let len = unsafe { libc::sendmsg(socket.as_raw_fd(), &message, 0) };
    if len < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Fills `first`, and then `rest`. `None` if nothing has arrived.
pub(crate) fn recv_batch(socket: &UdpSocket, first: &mut [u8], rest: &mut [u8]) -> Option<Batch> {
    // SAFETY: these C structs are numbers and pointers, which may be zero.
    let (mut message, mut control, mut source): (msghdr, Control<c_int>, SocketAddrStorage) =
        unsafe { mem::zeroed() };
    let mut data = [IoSliceMut::new(first), IoSliceMut::new(rest)];
    (message.msg_name, message.msg_namelen) = ((&raw mut source).cast(), size_of_val(&source) as _);
    (message.msg_iov, message.msg_iovlen) = (data.as_mut_ptr().cast(), data.len() as _);
    message.msg_controllen = size_of_val(&control) as _;
    message.msg_control = (&raw mut control).cast();
    // SAFETY: each pointer is to a local of the stated length, and an `IoSliceMut` is an `iovec`.
    let len = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, 0) }.try_into().ok()?;
    // SAFETY: the system has written an address of that length.
    let source = unsafe { SocketAddrAny::read(&source, message.msg_namelen) }.try_into().ok();
    let is_several = (control.0.cmsg_level, control.0.cmsg_type) == (SOL_UDP, UDP_GRO);
    Some(Batch { len, each: if is_several { control.1 as usize } else { len }, source })
}
