//! The flags that make a job one node of a larger one.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{self, PathBuf};
use std::time::Duration;
use std::{env, iter};

use anyhow::{Context, Result, ensure};
use mpb::Rank;
use mpb::hosted::Nodes;

/// Where `mpirun` and `srun` put the number of each process that they start. The innermost comes first.
const NODE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

#[derive(clap::Args)]
#[command(next_help_heading = "Several nodes")]
pub struct NodeFlags {
    /// Where each node's first rank listens, by UDP; its others take the next ports
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address, requires = "key_file")]
    nodes: Vec<SocketAddr>,
    /// Which of them this is, from 0 [default: what mpirun or srun says]
    #[arg(long, value_name = "K", requires = "nodes")]
    node: Option<usize>,
    /// A file with the job's secret, the same on every node
    #[arg(long, value_name = "FILE", requires = "nodes")]
    key_file: Option<PathBuf>,
    /// How long a rank on another node may take to start, or stay unreachable
    #[arg(long, value_name = "SECS", value_parser = crate::seconds, default_value = "30", requires = "nodes")]
    patience: Duration,
}

fn address(text: &str) -> Result<SocketAddr> {
    // Every node must pick the same one of a name's addresses.
    let address = text.trim().to_socket_addrs()?.min().context("the name has no address")?;
    ensure!(!address.ip().is_unspecified() && address.port() != 0, "others cannot send to that");
    Ok(address)
}

impl NodeFlags {
    /// The nodes, each of which has `ranks` ranks. `None` if there is only this job.
    pub fn check(self, ranks: u8) -> Result<Option<Nodes>> {
        let NodeFlags { nodes, node, key_file: Some(key_file), patience } = self else {
            return Ok(None);
        };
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
        Ok(Some(Nodes::new(nodes, own, path::absolute(key_file)?, patience)?))
    }
}

/// Whether another node is on this machine, and would pin its ranks to the same CPUs.
pub fn shares_machine(nodes: &Nodes) -> bool {
    let own = nodes.addresses[nodes.own].ip();
    nodes.addresses.iter().filter(|it| it.ip() == own || it.ip().is_loopback()).count() > 1
}
