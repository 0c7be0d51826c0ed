use mpb::{Endpoint, Platform, Rank, Tag};

fn change_the_data<P: Platform>(ep: &mut Endpoint<P>, mut data: [u8; 8]) {
    let mut requests = ep.requests::<1>();
    requests.post_send(Rank(1), Tag(0), &data).unwrap();
    data[0] = 1;
    //~ cannot assign to `data[_]` because it is borrowed
    requests.finish().unwrap();
}

fn main() {}
