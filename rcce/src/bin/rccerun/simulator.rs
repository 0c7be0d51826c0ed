//! A job on the modelled SCC.
//!
//! Each rank is a process, and has a simulated core here that makes its calls for it. The simulator
//! waits for a rank's next order, so only one process runs at a time, and the seed decides which.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use mpb::sim::{Access, CostModel, Recording, SccMesh, Sim};
use mpb::trace::Ring;
use mpb::{Geometry, Rank};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::orders::{SOCKET_VARIABLE, Socket, VERSION};
use crate::server::Server;

/// The mesh, with each rank on its core from the host file.
#[derive(Clone)]
struct Placed(Vec<Rank>);

impl CostModel for Placed {
    fn cost(&self, rank: Rank, access: Access) -> std::time::Duration {
        let core = |rank: Rank| self.0[rank.index()];
        let access = match access {
            Access::Fetch(home) => Access::Fetch(core(home)),
            Access::WriteBack(home) => Access::WriteBack(core(home)),
            Access::Doorbell(home) => Access::Doorbell(core(home)),
            other => other,
        };
        SccMesh.cost(core(rank), access)
    }
}

#[derive(Debug)]
pub struct Simulator {
    /// The ends of the ranks that have not started.
    sockets: Mutex<HashMap<Rank, UnixStream>>,
    /// What was recorded, and what went wrong.
    outcome: Arc<OnceLock<(Recording, Option<String>)>>,
}

impl Simulator {
    /// Each rank keeps so many `events`, if any.
    pub fn start(
        geometry: Geometry,
        cores: &[usize],
        seed: u64,
        events: Option<usize>,
    ) -> io::Result<Self> {
        let pairs: Vec<_> = cores.iter().map(|_| UnixStream::pair()).collect::<Result<_, _>>()?;
        let (ours, theirs): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let model = Placed(cores.iter().map(|&core| Rank(core as u8)).collect());
        let sim = Sim::new(geometry)
            .with_launcher()
            .with_model(model.clone())
            .with_seed(seed)
            .with_step_limit(u64::MAX);
        let sim = events.into_iter().fold(sim, Sim::with_trace);
        let outcome = Arc::new(OnceLock::new());
        let ended = outcome.clone();
        thread::Builder::new().spawn(move || {
            let server = Server::new(geometry, &model, ours.into_iter().map(Socket::new));
            _ = ended.set(match sim.boot(|core| server.serve(core)) {
                Ok(run) => (run.trace, None),
                Err(failure) => (failure.trace.clone(), Some(failure.to_string())),
            });
            // Ranks that still wait are ended by the launcher, and must not complain before it has.
            std::mem::forget(server);
        })?;
        Ok(Simulator { sockets: Mutex::new(Rank::all(cores.len()).zip(theirs).collect()), outcome })
    }
}

impl mpbrun::Simulator for Simulator {
    fn enlist(&self, rank: Rank, command: &mut Command) {
        let Some(socket) = self.sockets.lock().ok().and_then(|mut it| it.remove(&rank)) else {
            return;
        };
        command.env(SOCKET_VARIABLE, format!("{VERSION}:{}", socket.as_raw_fd()));
        // SAFETY: it makes one system call, which is safe after a fork.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&socket, FdFlags::empty())?)) };
    }

    fn failure(&self) -> Option<String> {
        self.outcome.get()?.1.clone()
    }

    fn finish(&self, report: &mut dyn FnMut(&[Ring<'_>])) {
        _ = self.sockets.lock().map(|mut sockets| sockets.clear());
        report(&self.outcome.wait().0.rings());
    }
}
