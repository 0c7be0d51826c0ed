//! Jobs of two nodes on loopback, which Open MPI's `mpirun` starts.

use std::iter;
use std::net::UdpSocket;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{project, setup};

/// What two nodes need to find each other.
pub struct Nodes {
    mpbrun: PathBuf,
    key_file: PathBuf,
    addresses: String,
}

impl Nodes {
    pub fn on_loopback(sh: &Shell) -> Result<Nodes> {
        setup::require(sh, "mpirun.openmpi", &["openmpi-bin"])?;
        let key_file = project::target_dir().join("loopback.key");
        sh.write_file(
            &key_file,
            iter::repeat_with(fastrand::alphanumeric).take(32).collect::<String>(),
        )?;
        let free = |host| UdpSocket::bind((host, 0))?.local_addr();
        let addresses = format!("{},{}", free("127.78.0.1")?, free("127.78.0.2")?);
        Ok(Nodes { mpbrun: project::build_mpbrun(sh)?, key_file, addresses })
    }

    /// An `mpbrun` for each node, with `ranks` ranks that `mpirun` binds to CPUs by `binding`.
    pub fn start<'a>(&self, sh: &'a Shell, ranks: usize, binding: &str) -> Cmd<'a> {
        let (Nodes { mpbrun, key_file, addresses }, ranks) = (self, ranks.to_string());
        mpirun(sh, 2, binding)
            .arg(mpbrun)
            .args(["-n", &ranks, "--nodes", addresses, "--key-file"])
            .arg(key_file)
    }
}

/// Open MPI's launcher, kept to loopback.
pub fn mpirun<'a>(sh: &'a Shell, processes: usize, binding: &str) -> Cmd<'a> {
    let processes = processes.to_string();
    cmd!(
        sh,
        "mpirun.openmpi --allow-run-as-root --timeout 300 -n {processes} --oversubscribe
            --bind-to {binding} --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
    )
}

/// The stencil gives the same checksum on two nodes of two ranks as on four local ones.
pub fn check(sh: &Shell) -> Result<()> {
    let (nodes, stencil) =
        (Nodes::on_loopback(sh)?, project::build_example_with(sh, "stencil", &["link"])?);
    let mpbrun = &nodes.mpbrun;
    let local = cmd!(sh, "{mpbrun} -n 4 --timeout 60 {stencil}").read()?;
    let linked = nodes.start(sh, 2, "none").arg(stencil).read()?;
    ensure!(
        local.starts_with("checksum ") && linked == local,
        "{linked} on two nodes, {local} on one"
    );
    Ok(())
}
