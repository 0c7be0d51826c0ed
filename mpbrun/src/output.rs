//! Passing on the ranks' output. It has a thread of its own, so that a reader who is slow holds up
//! the ranks that write, but never the supervisor.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use mpb::Rank;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::fstat;
use rustix::io::{Errno, ioctl_fionread, retry_on_intr};

use crate::Launch;
use crate::lines::{Merged, Pending};

/// On a terminal, rank 0's unfinished line is taken for a prompt after this long a silence.
const PROMPT_DELAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
/// What a pipe holds unless it has been enlarged.
const PIPE_BYTES: usize = 64 << 10;

enum Order {
    Follow(Rank, Child),
    Note(String),
    Finish,
}

/// The supervisor's handle on the thread.
pub struct Output {
    orders: Sender<Order>,
    bell: Arc<File>,
    name: String,
    notes: Vec<String>,
    /// How many of the notes the thread has written.
    said: Arc<AtomicUsize>,
    /// For output in the order written: a pipe for each sink, which all ranks share.
    shared: Vec<PipeWriter>,
}

impl Output {
    /// `on_end` is called after [`finish`](Self::finish), or when no more can be written.
    pub fn start(
        name: &str,
        launch: &Launch,
        on_end: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<Self> {
        let (orders, inbox) = mpsc::channel();
        let bell = Arc::new(File::from(eventfd(0, EventfdFlags::CLOEXEC)?));
        let mut relay = Relay::new(name, launch.prefix, bell.clone())?;
        let shared = if launch.in_order { relay.share_pipes()? } else { Vec::new() };
        let said = relay.said.clone();
        thread::Builder::new().spawn(move || {
            let end = relay.run(&inbox);
            if let Some(error) =
                end.as_ref().err().filter(|error| error.kind() != ErrorKind::BrokenPipe)
            {
                let _ = relay.say(&format!("cannot write the ranks' output: {error}"));
            }
            on_end(end);
            // Closing the pipes now would have the ranks fail of that, and hide the cause.
            inbox.iter().for_each(drop);
        })?;
        Ok(Output { orders, bell, name: name.into(), notes: Vec::new(), said, shared })
    }

    /// The standard output and error for a rank.
    pub fn streams(&self) -> io::Result<[Stdio; 2]> {
        let stream = |pipe: Option<&PipeWriter>| {
            pipe.map_or(Ok(Stdio::piped()), |it| it.try_clone().map(Stdio::from))
        };
        Ok([stream(self.shared.first())?, stream(self.shared.last())?])
    }

    /// Passes on what `child` writes to its two pipes.
    pub fn follow(&self, rank: Rank, child: Child) {
        self.order(Order::Follow(rank, child));
    }

    /// Writes a message of the launcher's own, after all that the ranks have written so far.
    pub fn note(&mut self, text: String) {
        self.notes.push(text.clone());
        self.order(Order::Note(text));
    }

    /// Writes what is left in the pipes, and ends.
    pub fn finish(&self) {
        self.order(Order::Finish);
    }

    /// Gives up on a reader who does not read. The notes that were stuck behind the ranks' output
    /// still go to standard error, if that has room.
    pub fn abandon(self) {
        let errors = io::stderr();
        let has_room = || {
            poll(&mut [PollFd::new(&errors, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
        };
        let unsaid = &self.notes[self.said.load(Ordering::Relaxed)..];
        for text in unsaid.iter().take_while(|_| has_room()) {
            let _ = rustix::io::write(&errors, format!("{}: {text}\n", self.name).as_bytes());
        }
    }

    fn order(&self, order: Order) {
        let _ = self.orders.send(order);
        let _ = (&*self.bell).write_all(&1u64.to_ne_bytes());
    }
}

/// One pipe from one rank, or from all.
struct Stream {
    /// Is `None` after its end.
    pipe: Option<File>,
    sink: usize,
    pending: Pending,
    may_prompt: bool,
    keeps_lines_whole: bool,
}

struct Relay {
    name: String,
    prefix: bool,
    bell: Arc<File>,
    said: Arc<AtomicUsize>,
    /// Standard output and then standard error, or just one if they are the same file.
    sinks: Vec<Merged<Sink>>,
    streams: Vec<Stream>,
    buffer: Vec<u8>,
}

impl Relay {
    fn new(name: &str, prefix: bool, bell: Arc<File>) -> io::Result<Self> {
        let (out, err) = (fstat(io::stdout())?, fstat(io::stderr())?);
        let mut sinks = vec![Merged::new(Sink::new(io::stdout())?)];
        if (out.st_dev, out.st_ino) != (err.st_dev, err.st_ino) {
            sinks.push(Merged::new(Sink::new(io::stderr())?));
        }
        Ok(Relay {
            name: name.into(),
            prefix,
            bell,
            said: Arc::default(),
            sinks,
            streams: Vec::new(),
            buffer: vec![0; PIPE_BYTES],
        })
    }

    fn run(&mut self, inbox: &Receiver<Order>) -> io::Result<()> {
        loop {
            self.relay_ready()?;
            for order in inbox.try_iter() {
                match order {
                    Order::Follow(rank, child) => self.follow(rank, child),
                    Order::Note(text) => {
                        self.drain().and_then(|()| self.say(&text))?;
                        self.said.fetch_add(1, Ordering::Relaxed);
                    }
                    Order::Finish => return self.drain().and_then(|()| self.flush(|_| true)),
                }
            }
        }
    }

    fn follow(&mut self, rank: Rank, child: Child) {
        let out = (child.stdout.map(OwnedFd::from), 0, io::stdout().is_terminal());
        let err =
            (child.stderr.map(OwnedFd::from), self.sinks.len() - 1, io::stderr().is_terminal());
        for (pipe, sink, terminal) in [out, err] {
            let prefix = if self.prefix { format!("[{rank}] ") } else { String::new() };
            let (pipe, pending) = (pipe.map(File::from), self.sinks[sink].stream(prefix));
            self.streams.push(Stream {
                pipe,
                sink,
                pending,
                may_prompt: terminal && rank == Rank(0),
                keeps_lines_whole: true,
            });
        }
    }

    fn share_pipes(&mut self) -> io::Result<Vec<PipeWriter>> {
        let pipes = self.sinks.iter_mut().enumerate().map(|(sink, merged)| {
            let ((reader, writer), pending) = (io::pipe()?, merged.stream(String::new()));
            let pipe = Some(OwnedFd::from(reader).into());
            self.streams.push(Stream {
                pipe,
                sink,
                pending,
                may_prompt: false,
                keeps_lines_whole: false,
            });
            Ok(writer)
        });
        pipes.collect()
    }

    /// Sleeps until there is output or an order, and reads once from each pipe that is ready.
    fn relay_ready(&mut self) -> io::Result<()> {
        self.streams.retain(|stream| stream.pipe.is_some());
        let prompting =
            self.streams.iter().any(|stream| stream.may_prompt && !stream.pending.is_empty());
        let files = self.streams.iter().flat_map(|stream| &stream.pipe).chain([&*self.bell]);
        let mut polled: Vec<PollFd> = files.map(|file| PollFd::new(file, PollFlags::IN)).collect();
        if retry_on_intr(|| poll(&mut polled, prompting.then_some(&PROMPT_DELAY)))? == 0 {
            return self.flush(|stream| stream.may_prompt);
        }
        let mut ready: Vec<bool> = polled.iter().map(|file| !file.revents().is_empty()).collect();
        if ready.pop() == Some(true) {
            (&*self.bell).read_exact(&mut [0; 8])?;
        }
        (0..ready.len())
            .filter(|&index| ready[index])
            .try_for_each(|index| self.read(index).map(drop))
    }

    /// Reads what the pipes hold now, however fast more is coming.
    fn drain(&mut self) -> io::Result<()> {
        for index in 0..self.streams.len() {
            let mut left =
                self.streams[index].pipe.as_ref().map_or(Ok(0), ioctl_fionread)? as usize;
            while left > 0 {
                left = left.saturating_sub(self.read(index)?.max(1));
            }
        }
        Ok(())
    }

    fn read(&mut self, index: usize) -> io::Result<usize> {
        let Stream { pipe, sink, pending, keeps_lines_whole, .. } = &mut self.streams[index];
        let Some(file) = pipe else { return Ok(0) };
        let len = retry_on_intr(|| rustix::io::read(&*file, &mut self.buffer[..]))?;
        if len == 0 {
            *pipe = None;
            self.sinks[*sink].flush(pending)?;
        }
        self.sinks[*sink].feed(pending, &self.buffer[..len])?;
        if *keeps_lines_whole { Ok(len) } else { self.sinks[*sink].flush(pending).map(|()| len) }
    }

    fn flush(&mut self, which: impl Fn(&Stream) -> bool) -> io::Result<()> {
        let mut streams = self.streams.iter_mut().filter(|stream| which(stream));
        streams.try_for_each(|stream| self.sinks[stream.sink].flush(&mut stream.pending))
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        let Some(errors) = self.sinks.last_mut() else { return Ok(()) };
        let mut pending = errors.stream(String::new());
        errors.feed(&mut pending, format!("{}: {text}\n", self.name).as_bytes())
    }
}

/// An unbuffered writer that waits even if whoever shares its file has made that non-blocking.
struct Sink(OwnedFd);

impl Sink {
    fn new(file: impl AsFd) -> io::Result<Self> {
        file.as_fd().try_clone_to_owned().map(Sink)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(&self.0, bytes) {
                Err(Errno::AGAIN) => poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?,
                written => return Ok(written?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
