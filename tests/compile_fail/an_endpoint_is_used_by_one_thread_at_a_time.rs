use mpb::{Endpoint, Platform, Rank, Tag};

fn on_two_threads<P: Platform + Send>(mut ep: Endpoint<P>) {
    std::thread::scope(|scope| {
        scope.spawn(|| _ = ep.send(Rank(1), Tag(0), &()));
        scope.spawn(|| _ = ep.barrier());
        //~ cannot borrow `ep` as mutable more than once
    });
}

fn main() {}
