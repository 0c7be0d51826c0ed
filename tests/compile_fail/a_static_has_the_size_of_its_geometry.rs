static MPBS: mpb::Mpbs<8, 16384> = mpb::Mpbs::new();
//~ declare it as `Mpbs<{ GEOMETRY.bytes() }

fn main() {}
