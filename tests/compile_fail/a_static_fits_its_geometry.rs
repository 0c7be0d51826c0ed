use mpb::smp::Smp;
use mpb::spsc::Queue;
use mpb::{Geometry, Mpbs};

const GEOMETRY: Geometry = Geometry::scc(2);
static SWAPPED: Mpbs<{ GEOMETRY.channels() }, { GEOMETRY.bytes() }> = Mpbs::new();
static NO_ROOM: Queue<u8, 0> = Queue::new();
static NO_CORES: Smp<mpb::hosted::ThreadKernel, 0> = Smp::new();

fn main() {}
