use mpb::hosted::Hosted;
use mpb::{Endpoint, Rank, Tag};

fn from_two_threads(ep: &mut Endpoint<Hosted>) {
    std::thread::scope(|scope| {
        scope.spawn(|| ep.send(Rank(1), Tag(0), &()));
        scope.spawn(|| ep.barrier());
    });
}

fn main() {}
