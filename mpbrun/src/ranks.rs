//! The ranks' processes: starting, signalling and reaping them.

use std::collections::HashMap;
use std::io;
use std::process::{Child, Command, Stdio};

use mpb::Rank;
use mpb::hosted::Job;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus, getrlimit, kill_process, setrlimit,
    wait,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{Launch, guard};

pub struct Ranks<'a> {
    launch: &'a Launch,
    job: &'a Job,
    running: HashMap<Pid, Rank>,
    /// The CPUs that the launcher may use, if each rank is to get one of them.
    pin_within: Option<CpuSet>,
}

impl<'a> Ranks<'a> {
    pub fn new(launch: &'a Launch, job: &'a Job) -> io::Result<Self> {
        raise_stack_limit(launch.stack_bytes)?;
        let fits = |cpus: &CpuSet| launch.pin && launch.geometry.ranks() <= cpus.count() as usize;
        let pin_within = sched_getaffinity(None).ok().filter(fits);
        Ok(Ranks { launch, job, running: HashMap::new(), pin_within })
    }

    /// Starts `rank`, which has been started `restarts` times before, with this standard output and error.
    pub fn start(
        &mut self,
        rank: Rank,
        restarts: u32,
        [out, err]: [Stdio; 2],
    ) -> io::Result<Child> {
        let mut command = Command::new(&self.launch.program);
        command
            .args(&self.launch.arguments)
            .env("MPB_RESTARTS", restarts.to_string())
            .env_remove(guard::VARIABLE)
            .stdin(if rank == Rank(0) { Stdio::inherit() } else { Stdio::null() })
            .stdout(out)
            .stderr(err);
        self.job.enlist(rank, &mut command);
        self.launch.simulator.iter().for_each(|it| it.enlist(rank, &mut command));
        command.envs(self.launch.environment.iter().cloned());
        let child = self.on_cpu_of(rank, || command.spawn())?;
        self.running.insert(Pid::from_child(&child), rank);
        Ok(child)
    }

    /// A child inherits the CPUs of the thread that spawns it, so it is pinned from its first step.
    fn on_cpu_of<T>(&self, rank: Rank, spawn: impl FnOnce() -> T) -> T {
        let Some(allowed) = &self.pin_within else { return spawn() };
        let mut own = CpuSet::new();
        if let Some(cpu) = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(rank.index())
        {
            own.set(cpu);
        }
        // Pinning only makes a job faster, so a CPU that has gone away is no reason to fail.
        let _ = sched_setaffinity(None, &own);
        let child = spawn();
        let _ = sched_setaffinity(None, allowed);
        child
    }

    /// A rank that has ended since the last call. Adopted orphans are reaped on the way.
    pub fn reap(&mut self) -> Option<(Rank, WaitStatus)> {
        loop {
            let (pid, status) = wait(WaitOptions::NOHANG).ok()??;
            if let Some(rank) = self.running.remove(&pid) {
                return Some((rank, status));
            }
        }
    }

    pub fn signal_all(&self, signal: Signal) {
        for &pid in self.running.keys() {
            let _ = kill_process(pid, signal);
        }
    }

    pub fn running(&self) -> impl Iterator<Item = Rank> {
        self.running.values().copied()
    }

    pub fn all_ended(&self) -> bool {
        self.running.is_empty()
    }
}

/// The ranks inherit the limit.
fn raise_stack_limit(bytes: u64) -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Stack);
    if current.is_some_and(|current| current < bytes) {
        let current = Some(bytes.min(maximum.unwrap_or(u64::MAX)));
        setrlimit(Resource::Stack, Rlimit { current, maximum })?;
    }
    Ok(())
}
