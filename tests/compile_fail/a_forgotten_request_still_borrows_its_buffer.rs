use mpb::{Endpoint, Platform, Rank};

fn free_the_buffer_then_poll<P: Platform>(ep: &mut Endpoint<P>) {
    let mut buffer = vec![0u8; 1 << 20];
    let mut requests = ep.requests::<1>();
    core::mem::forget(requests.post_recv(Rank(1), &mut buffer[..]));
    drop(buffer);
    //~ cannot move out of `buffer` because it is borrowed
    requests.progress();
}

fn main() {}
