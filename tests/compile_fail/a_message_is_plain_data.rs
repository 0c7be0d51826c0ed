use mpb::{Endpoint, Platform, Rank, Tag};

fn talk<P: Platform>(ep: &mut Endpoint<P>) {
    _ = ep.send(Rank(1), Tag(0), &(1u32, 2u32));
    _ = ep.recv_value::<bool>(Rank(1));
    _ = ep.recv(Rank(1), &mut (0u32, 0u32));
}

fn main() {}
