static SMP: mpb::smp::Smp<(), 0> = mpb::smp::Smp::new();
//~ there are 1 to 255 cores

fn main() {}
