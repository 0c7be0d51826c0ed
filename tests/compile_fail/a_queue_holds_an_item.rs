static QUEUE: mpb::spsc::Queue<u8, 0> = mpb::spsc::Queue::new();
//~ a queue holds from 1 to

fn main() {}
