//! Runs `mpbrun` and watches it, never for longer than [`PATIENCE`].

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use mpb::Endpoint;
use mpb::hosted::Hosted;
use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

pub const MPBRUN: &str = env!("CARGO_BIN_EXE_mpbrun");
pub const PATIENCE: Duration = Duration::from_secs(90);
pub const GEOMETRIES: [&str; 2] = ["--geometry default", "--geometry scc"];

/// `mpbrun` with these space-separated arguments.
pub fn mpbrun(arguments: &str) -> Command {
    let mut command = piped(MPBRUN);
    command.args(arguments.split_whitespace());
    command
}

/// Runs `mpbinspect` with these arguments.
pub fn mpbinspect(arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> Finished {
    let mut command = piped(env!("CARGO_BIN_EXE_mpbinspect"));
    command.args(arguments);
    run(command)
}

/// A job whose ranks run a shell script.
pub fn script(flags: &str, script: &str) -> Command {
    let mut command = mpbrun(flags);
    command.args(["sh", "-c", script]);
    command
}

/// A job whose ranks run `program`.
///
/// Each rank is this executable, told to run the calling test. There, this call runs `program` and
/// exits. So a test can have only one program, though it may run it many times.
pub fn job(flags: &str, program: impl FnOnce(&mut Endpoint<Hosted>)) -> Command {
    if env::var_os("MPB_RANK").is_some() {
        program(&mut mpb::hosted::attach().unwrap());
        process::exit(0);
    }
    let mut command = mpbrun(flags);
    command.arg(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture", "--quiet"]);
    command
}

/// `command`, run from a shell after `setup`, which may set limits or redirect output.
pub fn after(setup: &str, command: Command) -> Command {
    let mut shell = piped("bash");
    shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

/// Has a process group of its own, as a command typed at a terminal does.
fn piped(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    command
}

pub fn run(command: Command) -> Finished {
    Running::start(command).finish()
}

pub struct Running {
    pub child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        Running { stdout: lines(child.stdout.take()), stderr: lines(child.stderr.take()), child }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// The rest of the next line of standard output that begins with `start`.
    pub fn line(&self, start: &str) -> String {
        next_line(&self.stdout, start)
    }

    pub fn error_line(&self, start: &str) -> String {
        next_line(&self.stderr, start)
    }

    /// The id on the next line that reads `pid ID`.
    pub fn announced_pid(&self) -> Pid {
        parse_pid(&self.line("pid "))
    }

    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        eventually("mpbrun ends", || self.child.try_wait().unwrap().is_some());
        let stderr = String::from_utf8_lossy(&rest(&self.stderr)).into_owned();
        Finished { status: self.child.wait().unwrap(), stdout: rest(&self.stdout), stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn lines(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    if let Some(mut pipe) = pipe.map(BufReader::new) {
        thread::spawn(move || {
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).unwrap() > 0 {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
    }
    receiver
}

fn next_line(lines: &Receiver<Vec<u8>>, start: &str) -> String {
    loop {
        let line = lines
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|_| panic!("no line begins with {start:?}"));
        if let Some(rest) = String::from_utf8_lossy(&line).strip_prefix(start) {
            return rest.trim_end().into();
        }
    }
}

fn rest(lines: &Receiver<Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        match lines.recv_timeout(PATIENCE) {
            Ok(line) => bytes.extend(line),
            Err(RecvTimeoutError::Disconnected) => return bytes,
            Err(RecvTimeoutError::Timeout) => panic!("something still holds mpbrun's output open"),
        }
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}; stderr:\n{}", self.status, self.stderr);
        self
    }

    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn printed(self, line: &str) -> Self {
        assert!(self.sorted_lines().contains(&line), "no {line:?} in {:?}", self.sorted_lines());
        self
    }

    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<&str> = str::from_utf8(&self.stdout).unwrap().lines().collect();
        lines.sort_unstable();
        lines
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn parse_pid(text: &str) -> Pid {
    Pid::from_raw(text.parse().unwrap()).unwrap()
}

/// A field of the process's status in /proc, if it still exists.
pub fn status_field(pid: Pid, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}

pub fn is_in_state(pid: Pid, state: char) -> bool {
    status_field(pid, "State").is_some_and(|found| found.starts_with(state))
}

pub fn is_dead(pid: Pid) -> bool {
    status_field(pid, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// Stops a rank and returns once it has stopped.
pub fn stop(pid: Pid) {
    kill_process(pid, Signal::STOP).unwrap();
    eventually("the rank stops", || is_in_state(pid, 'T'));
}

pub fn kill_this_rank() {
    kill_process(getpid(), Signal::KILL).unwrap();
}
