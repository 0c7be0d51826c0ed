//! Attaching a rank to a job of several nodes.

use core::net::SocketAddr;
use std::iter;
use std::time::SystemTime;
use std::vec::Vec;

use super::udp::Udp;
use super::{Error, Hosted, Job, Nodes};
use crate::link::{Config, HeapPools, Identity, Key, Node};
use crate::{Endpoint, Port, Rank};

/// The MTU and the window. Two of loopback's fill one system call; a network takes these unfragmented.
const ON_LOOPBACK: (usize, usize) = (32_752, 8);
const ON_A_NETWORK: (usize, usize) = (1400, 32);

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
    let udp = Udp::bind(address, addresses).map_err(socket_error)?;
    let (shared, means) = (udp.shared.clone(), (udp, HeapPools::new(config, job.geometry())));

    let mut endpoint = job.attach(local)?;
    endpoint.platform.open(config, identity, means)?;
    // A live clone also keeps a rank that waits for a datagram from being taken for stuck.
    let port = endpoint.port().clone();
    if let Some((udp, heartbeats)) = endpoint.platform.heartbeats() {
        udp.start(heartbeats, move || port.ring(local)).map_err(socket_error)?;
    }
    endpoint.meet_nodes(nodes.patience).map_err(|error| shared.explain(error))?;
    Ok(endpoint)
}
