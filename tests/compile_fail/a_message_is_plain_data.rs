use mpb::{Endpoint, Platform, Rank, Tag};

fn talk<P: Platform>(ep: &mut Endpoint<P>) {
    _ = ep.send(Rank(1), Tag(0), &(1u32, 2u32));
    //~ `(u32, u32)` cannot be sent as bytes
    //~ in place of a tuple, send an array
    _ = ep.recv_value::<bool>(Rank(1));
    //~ `bool` cannot be received as bytes
    //~ receive a number and convert it
    _ = ep.recv(Rank(1), &mut (0u32, 0u32));
    //~ `(u32, u32)` cannot be received as bytes
    //~ in place of a tuple, receive an array
}

fn main() {}
