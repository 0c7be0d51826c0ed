/// A port that only tells the time. The board's timer ticks every 100 ns.
pub struct Hart;

impl mpb::Port for Hart {
    fn now(&self) -> mpb::Instant {
        mpb::Instant::from_nanos(riscv::register::time::read64() * 100)
    }
}
