//! A rank whose link comes back to it as if from another node, with changes made on the way.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use mpb::link::{Config, Datagrams, Identity, Key, Node, Pools};
use mpb::{Error, Geometry, Instant, Mpbs, Port, Rank, Source, Tag};
use siphasher::{sip, sip128};

const GEOMETRY: Geometry = Geometry::scc(1).with_window_size(512);
const CONFIG: Config = Config::new(&[Node(0), Node(1)]).with_mtu(256);
const SECRET: &[u8] = b"the job's secret";
const OTHER: Rank = Rank(1);
const TIMEOUT: Duration = Duration::from_millis(20);
/// Dropping an endpoint waits for as long as a live peer withholds its receipt, so this one falls
/// silent in the end.
const MOST_DATAGRAMS: usize = 2000;

/// Runs a job in which `change` sees each datagram, by its number. They are signed afterwards, so
/// that a change gets past the checksum. Returns the first error.
///
/// # Panics
/// If mpb does, or a call outlives its deadline.
pub fn run(change: impl FnMut(usize, &mut Vec<u8>)) -> Result<(), Error> {
    let mpbs = Mpbs::<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }>::new();
    let node = mpbs.attach(GEOMETRY, Rank(0), Ticking::default(), TIMEOUT)?;
    let identity = Identity { rank: Rank(0), key: Key::new(SECRET), epoch: u32::MAX.into() };
    let mirror = Mirror { change, sent: 0, queue: VecDeque::new() };
    let pools = Pools::<1, { CONFIG.bytes(GEOMETRY) }>::new();
    let config = CONFIG.with_patience(TIMEOUT * 4);
    let mut ep = node.link(config, identity, mirror, pools, TIMEOUT)?;
    let block = ep.allocator::<1>().allocate(400)?;
    let (data, buffer) = ([7u8; 900], &mut [0u8; 900]);
    let mut first_error = Ok(());
    for call in 0..12 {
        let (start, ep) = (ep.now(), &mut ep.within(TIMEOUT));
        first_error = first_error.and(match call % 4 {
            0 => ep.sendrecv(OTHER, Tag(0), &data[..9], Source::Any, buffer).map(drop),
            1 => ep.sendrecv(OTHER, Tag(0), &data, OTHER, buffer).map(drop),
            2 => ep.put(OTHER, block, 0, &data[..400]),
            _ => ep.get(OTHER, block, 0, &mut buffer[..400]),
        });
        assert!(ep.now().since(start) < TIMEOUT * 2, "a call outlived its deadline");
    }
    first_error
}

struct Mirror<F> {
    change: F,
    sent: usize,
    queue: VecDeque<Vec<u8>>,
}

impl<F: FnMut(usize, &mut Vec<u8>)> Datagrams for Mirror<F> {
    fn send(&mut self, _: Rank, datagram: &[u8]) {
        if self.sent == MOST_DATAGRAMS {
            return;
        }
        let mut datagram = datagram.to_vec();
        // The sender and the receiver.
        datagram.swap(12, 13);
        (self.change)(self.sent, &mut datagram);
        sign(&mut datagram);
        self.sent += 1;
        self.queue.push_back(datagram);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.queue.pop_front()?;
        let len = datagram.len().min(buffer.len());
        buffer[..len].copy_from_slice(&datagram[..len]);
        Some(len)
    }
}

/// As `docs/link.md` says it is done.
fn sign(datagram: &mut [u8]) {
    let Some(&[low, high]) = datagram.get(8..10) else { return };
    let Some(signed) = datagram.get(8..u16::from_le_bytes([low, high]).into()) else { return };
    let key = sip128::SipHasher24::new().hash(SECRET).as_bytes();
    let checksum = sip::SipHasher13::new_with_key(&key).hash(signed);
    datagram[..8].copy_from_slice(&checksum.to_le_bytes());
}

/// A clock that moves on each time that it is read.
#[derive(Default)]
struct Ticking(Cell<u64>);

impl Port for Ticking {
    fn now(&self) -> Instant {
        self.0.update(|nanos| nanos + 20_000);
        Instant::from_nanos(self.0.get())
    }
}
