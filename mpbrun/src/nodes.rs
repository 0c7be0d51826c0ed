//! The flags that make a job one node of a larger one.

use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::IntoRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, iter};

use anyhow::{Context, Result, bail, ensure};
use mpb::Rank;
use mpb::hosted::{Error, Nodes};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::sched_getaffinity;
use sysinfo::{CpuRefreshKind, System};

/// More than any key file may hold, so that one that is too long is still found to be.
const LONGEST_COPY: u64 = 1 << 20;
/// Where `mpirun` and `srun` put the number of each process that they start. The innermost comes first.
const NODE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

#[derive(clap::Args)]
#[command(next_help_heading = "Several nodes")]
pub struct NodeFlags {
    /// Where each node's first rank listens, by UDP; its others take the next ports
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address, requires = "key_file")]
    nodes: Vec<Address>,
    /// Which of them this is, from 0 [default: what mpirun or srun says]
    #[arg(long, value_name = "K", requires = "nodes")]
    node: Option<usize>,
    /// A file with the job's secret, the same on every node
    #[arg(long, value_name = "FILE", requires = "nodes")]
    key_file: Option<PathBuf>,
    /// How long a rank on another node may take to start, or stay unreachable
    #[arg(long, value_name = "SECS", value_parser = patience, default_value = "30", requires = "nodes")]
    patience: Duration,
}

/// A node's address, and how the user wrote it.
#[derive(Clone)]
struct Address {
    text: String,
    resolved: SocketAddr,
}

fn address(text: &str) -> Result<Address> {
    let text = text.trim();
    // Every node must pick the same one of a name's addresses, and only one sees those on loopback.
    let address =
        text.to_socket_addrs()?.min_by_key(|it| (it.is_ipv6(), it.ip().is_loopback(), *it));
    let resolved = address.context("the name has no address")?;
    ensure!(!resolved.ip().is_unspecified() && resolved.port() != 0, "others cannot send to that");
    Ok(Address { text: text.into(), resolved })
}

/// The ranks get it as 64 bits of milliseconds.
fn patience(text: &str) -> Result<Duration> {
    let patience = crate::seconds(text)?;
    ensure!(u64::try_from(patience.as_millis()).is_ok(), "must be at most {}", u64::MAX / 1000);
    Ok(patience)
}

/// Refuses a loopback address in a job of several machines. Debian gives one to a machine's own name.
fn check_loopback(nodes: &[Address], is_here: impl Fn(IpAddr) -> bool) -> Result<()> {
    if let Some(near) = nodes.iter().find(|it| it.resolved.ip().is_loopback())
        && let Some(far) = nodes.iter().find(|it| !is_here(it.resolved.ip()))
    {
        bail!(
            "{} is the loopback address {} here, which {} cannot reach: give its address on the network",
            near.text,
            near.resolved.ip(),
            far.text
        );
    }
    Ok(())
}

fn is_on_this_machine(ip: IpAddr) -> bool {
    ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok()
}

/// Reads the key file once, as it may be a pipe, and returns where each rank finds a copy of it.
fn copy_for_ranks(key_file: &Path) -> io::Result<PathBuf> {
    let mut original = File::open(key_file)?.take(LONGEST_COPY);
    let mut copy = File::from(memfd_create("mpb key", MemfdFlags::empty())?);
    io::copy(&mut original, &mut copy)?;
    // It stays open, for the ranks to inherit.
    Ok(format!("/proc/self/fd/{}", copy.into_raw_fd()).into())
}

impl NodeFlags {
    /// The nodes, each of which has `ranks` ranks. `None` if there is only this job.
    pub fn check(self, ranks: u8) -> Result<Option<Nodes>> {
        let NodeFlags { nodes, node, key_file: Some(key_file), patience } = self else {
            return Ok(None);
        };
        check_loopback(&nodes, is_on_this_machine)?;
        let nodes: Vec<_> = nodes.iter().map(|node| node.resolved).collect();
        let (count, total) = (nodes.len(), nodes.len() * usize::from(ranks));
        ensure!(
            total <= Rank::LIMIT,
            "{count} nodes of {ranks} ranks are more than {}",
            Rank::LIMIT
        );
        for (index, node) in nodes.iter().enumerate() {
            ensure!(
                node.port().checked_add(u16::from(ranks) - 1).is_some(),
                "{ranks} ports from {node} on are past the last"
            );
            for other in &nodes[..index] {
                ensure!(other.is_ipv4() == node.is_ipv4(), "{other} and {node} mix IPv4 and IPv6");
                let is_apart =
                    other.ip() != node.ip() || other.port().abs_diff(node.port()) >= ranks.into();
                ensure!(is_apart, "the {ranks} ports from {other} on overlap those from {node} on");
            }
        }
        let inherited = NODE_VARIABLES.iter().map(|name| env::var(name).ok()?.parse().ok());
        let own = iter::once(node).chain(inherited).flatten().next();
        let own = own.context("--nodes needs --node K, unless mpirun or srun starts this")?;
        ensure!(own < count, "there is no node {own} among {count}");
        let key_error = |cause| Error::KeyFile { path: key_file.clone(), cause };
        match Nodes::new(nodes, own, copy_for_ranks(&key_file).map_err(key_error)?, patience) {
            Err(Error::KeyFile { cause, .. }) => Err(key_error(cause).into()),
            nodes => Ok(Some(nodes?)),
        }
    }
}

/// Whether another node is on this machine, and would pin its ranks to the same CPUs.
pub fn shares_machine(nodes: &Nodes) -> bool {
    let own = nodes.addresses[nodes.own].ip();
    nodes.addresses.iter().filter(|it| it.ip() == own || it.ip().is_loopback()).count() > 1
}

/// A warning if `mpirun` or `srun` has left `ranks` ranks too few CPUs, taking them for one process.
pub fn binding_warning(ranks: u8) -> Option<String> {
    NODE_VARIABLES.iter().find_map(env::var_os)?;
    let allowed = sched_getaffinity(None).ok()?.count() as usize;
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let all = system.cpus().len();
    (allowed < all.min(ranks.into())).then(|| {
        format!(
            "{ranks} ranks share {allowed} of this machine's {all} CPUs: \
             give mpirun `--bind-to none`, or srun `--cpus-per-task {ranks}`"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_on_loopback_is_refused_if_another_node_is_elsewhere() {
        let node =
            |text: &str, ip: [u8; 4]| Address { text: text.into(), resolved: (ip, 7000).into() };
        let nodes = [node("a:7000", [127, 0, 1, 1]), node("b:7000", [192, 0, 2, 2])];
        let refusal = check_loopback(&nodes, |ip| ip.is_loopback()).unwrap_err().to_string();
        assert!(refusal.starts_with("a:7000 is the loopback address 127.0.1.1 here, which b:7000"));
        assert!(check_loopback(&nodes, |_| true).is_ok(), "both are on this machine");
        assert!(check_loopback(&nodes[1..], |_| false).is_ok());
    }
}
