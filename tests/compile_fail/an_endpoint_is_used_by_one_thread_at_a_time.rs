use mpb::{Rank, Tag};

// An error from inside `std` would differ with whether its source is installed.
fn on_two_threads(_: impl FnOnce() + Send, _: impl FnOnce() + Send) {}

fn main() {
    let mut ep = mpb::hosted::attach().unwrap();
    on_two_threads(|| _ = ep.send(Rank(1), Tag(0), &()), || _ = ep.barrier());
}
