use mpb::{Endpoint, Platform, Rank, Tag};

fn send_past_it<P: Platform>(ep: &mut Endpoint<P>) {
    let reserved = ep.reserve(Rank(1), 8).unwrap();
    ep.send(Rank(1), Tag(0), &()).unwrap();
    //~ cannot borrow `*ep` as mutable more than once
    reserved.deliver(Tag(0)).unwrap();
}

fn main() {}
