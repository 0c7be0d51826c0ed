//! One of two PCs that share no memory, and run the ring over COM2. Its option is `rank=N`.
#![no_std]
#![no_main]

use core::time::Duration;

use mpb::link::{Config, Datagrams, Identity, Key, Node, Pools};
use mpb::{Error, Geometry, Mpbs, Rank};
use qemu_tests::{Core, examples, option};
use uart_16550::Uart16550;
use uart_16550::backend::PioBackend;

const MTU: usize = 256;
const LONGEST_FRAME: usize = cobs::max_encoding_length(MTU) + 1;
const GEOMETRY: Geometry = Geometry::scc(1);
const LINK: Config = Config::new(&[Node(0), Node(1)]).with_mtu(MTU);

static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();

qemu_tests::entry!(main);

fn main(core: Core) {
    run(core).unwrap_or_else(|error| panic!("{error}"));
}

fn run(Core { port, memory, .. }: Core) -> Result<(), Error> {
    let rank = Rank(option("rank").and_then(|rank| rank.parse().ok()).expect("rank=N is given"));
    let identity = Identity { rank, key: Key::new(b"two guests on a wire"), epoch: 1 };
    let mut pools = Pools::<1, { LINK.bytes(GEOMETRY) }>::new();
    let node = MPBS.attach(GEOMETRY, Rank(0), port, Duration::MAX)?;
    let mut ep = node.link(LINK, identity, Serial::open(), &mut pools, Duration::MAX)?;
    examples::ring(&mut ep, memory)?;
    ep.barrier()
}

/// Datagrams on a serial line: COBS frames, each ended by a zero.
struct Serial {
    uart: Uart16550<PioBackend>,
    frame: heapless::Vec<u8, LONGEST_FRAME>,
}

impl Serial {
    fn open() -> Serial {
        // SAFETY: COM2 is at this port, and nothing else uses it.
        let mut uart = unsafe { Uart16550::new_port(0x2f8) }.expect("the port exists");
        uart.init(uart_16550::Config::default()).expect("there is a COM2");
        Serial { uart, frame: heapless::Vec::new() }
    }
}

impl Datagrams for Serial {
    fn send(&mut self, _: Rank, datagram: &[u8]) {
        let mut frame = [0; LONGEST_FRAME];
        let len = cobs::encode(datagram, &mut frame);
        self.uart.send_bytes_exact(&frame[..=len]);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        loop {
            match self.uart.try_receive_byte().ok()? {
                0 => {
                    let decoded = cobs::decode(&core::mem::take(&mut self.frame), buffer);
                    return Some(decoded.map_or(0, |report| report.frame_size()));
                }
                // A frame that is too long is cut, and then fails its checksum.
                byte => _ = self.frame.push(byte),
            }
        }
    }
}
