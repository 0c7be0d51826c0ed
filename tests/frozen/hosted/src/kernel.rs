//! Each way for a kernel to attach, with threads for cores.

use std::sync::atomic::AtomicU32;

use mpb::memory::{Adjacent, Coherent, Direct, Memory, Uncached};
use mpb::ports::{Doorbell, Frequency, Halting, Polling};
use mpb::*;

use crate::seams::{Core, Device, Fencing, Forwarding, Full, Spinning, Swapped, Yielding};
use crate::{PATIENCE, calls, pair};

pub const GEOMETRY: Geometry = Geometry::new(2)
    .with_mpb_size(64 << 10)
    .with_line_size(64)
    .with_user_lanes(2)
    .with_max_box_depth(8)
    .with_window_size(1024)
    .with_services(&[Service::Collectives, Service::ActiveMessages]);
pub const BYTES: usize = GEOMETRY.bytes();
pub const CHANNELS: usize = GEOMETRY.channels();
const _: () = assert!(GEOMETRY.check().is_ok() && Geometry::scc(48).check().is_ok());

pub struct Small;

impl FixedGeometry for Small {
    const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(1024).with_services(&[]);
}

#[repr(align(4096))]
struct Region([AtomicU32; BYTES / 4]);

impl Region {
    fn new() -> Box<Region> {
        Box::new(Region([const { AtomicU32::new(0) }; _]))
    }
}

pub fn all() {
    statics();
    let [a, b, c, d, e, f] = [(); 6].map(|()| Region::new());
    let size = GEOMETRY.mpb_size();
    over(|| Direct::<Adjacent<'_>, Coherent>::new(Adjacent::new(&a.0, size)));
    over(|| Direct::new([&b.0[..size / 4], &b.0[size / 4..]]).with_cache(Uncached));
    over(|| Direct::new(Swapped(&c.0)).with_cache(Fencing));
    over(|| Direct::new(Full(Swapped(&d.0))).with_cache(Device));
    over(|| Forwarding(Direct::new(Swapped(&e.0)).with_widest_copies()));
    over(|| Full(Direct::new(Swapped(&f.0))));
    assert_eq!(Frequency::from_hz(1_000).instant(2), Instant::from_nanos(2_000_000));
}

fn attach<'m, P: Port, S: Shape, const B: usize, const C: usize>(
    mpbs: &'m Mpbs<B, C>,
    shape: S,
    rank: Rank,
    port: P,
) -> Endpoint<Bare<'m, P, C, S>> {
    mpbs.attach(shape, rank, port, PATIENCE).unwrap()
}

fn statics() {
    static MPBS: [Mpbs<BYTES, CHANNELS>; 2] = [const { Mpbs::new() }; _];
    static DOORBELLS: [Doorbell; 2] = [const { Doorbell::new() }; _];
    pair(|rank| {
        // SAFETY: only this thread uses its doorbell.
        let port = unsafe { Halting::new(&DOORBELLS[rank.index()], Core, Core) }.with_spins(1);
        let mut place: Option<Endpoint<Bare<'static, Halting<Core, Core>, CHANNELS>>> = None;
        let ep = MPBS[0].attach_in(&mut place, GEOMETRY, rank, port, PATIENCE).unwrap();
        let _: &Halting<Core, Core> = ep.port();
        calls::all(ep).unwrap();
        calls::shared(ep).unwrap();
    });
    pair(|rank| {
        let mut ep = attach(&MPBS[1], GEOMETRY, rank, Polling::new(Yielding));
        if rank == Rank(0) {
            ep.recv(Rank(1), &mut ()).unwrap();
            MPBS[1].mark(GEOMETRY, Rank(1), &Yielding, Exit::Failed);
            assert_eq!(ep.recv(Rank(1), &mut ()), Err(Error::Gone(Rank(1))));
        } else {
            ep.send(Rank(0), Tag(0), &()).unwrap();
            std::mem::forget(ep);
        }
    });

    static SMALL: Mpbs<{ Small::GEOMETRY.bytes() }, { Small::GEOMETRY.channels() }> = Mpbs::new();
    pair(|rank| {
        let mut ep = attach(&SMALL, Small, rank, Spinning);
        ep.send(rank.next(2), Tag(0), &1u32).unwrap();
        assert_eq!(ep.recv_value::<u32>(rank.next(2)).unwrap().0, 1);
    });
}

/// One rank owns its table, and the other borrows it.
fn over<M: Memory>(memory: impl Fn() -> M + Sync) {
    pair(|rank| {
        if rank == Rank(0) {
            let mut ep: Endpoint<Local<M, Yielding, Channels<CHANNELS>>> =
                Endpoint::attach(memory(), Channels::new(), GEOMETRY, rank, Yielding, PATIENCE)
                    .unwrap();
            calls::messages(&mut ep).unwrap();
        } else {
            let mut table = Channels::default();
            let mut place: Option<Endpoint<Local<M, Yielding, &mut Channels<CHANNELS, Geometry>>>> =
                None;
            let ep = Endpoint::attach_in(
                &mut place,
                memory(),
                &mut table,
                GEOMETRY,
                rank,
                Yielding,
                PATIENCE,
            );
            calls::messages(ep.unwrap()).unwrap();
        }
    });
    mark(&memory(), GEOMETRY, Rank(0), &Yielding, Exit::Left);
}
