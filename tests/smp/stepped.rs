//! One thread plays all cores of a kernel that has only the three required functions.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use mpb::smp::{Error, Kernel, Kick, Kicks, Smp, Targets};
use mpb::{ErrorKind, Rank, RankSet};

std::thread_local! {
    static CORE: Cell<usize> = const { Cell::new(0) };
    /// What runs, once, before the next release store, and in the next wait.
    static NMI: Cell<Option<fn()>> = const { Cell::new(None) };
    static MEANWHILE: Cell<Option<fn()>> = const { Cell::new(None) };
    static IPIS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

enum Stepped {}

#[expect(unsafe_code)]
// SAFETY: nothing interrupts a test.
unsafe impl Kernel for Stepped {
    fn core() -> usize {
        CORE.get()
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        section(true)
    }

    fn send_ipi(core: Rank) {
        IPIS.with_borrow_mut(|ipis| ipis.push(core.0));
    }

    fn relax() {
        MEANWHILE.take().inspect(|code| code());
    }

    fn store(word: &AtomicU32, value: u32, order: Ordering) {
        (order == Ordering::Release).then(|| NMI.take().inspect(|handler| handler()));
        word.store(value, order);
    }

    fn halt() -> ! {
        panic::resume_unwind(Box::new("halted"))
    }
}

fn on<R>(core: usize, code: impl FnOnce() -> R) -> R {
    CORE.set(core);
    code()
}

fn halts(core: usize, code: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(|| on(core, code))).is_err()
}

/// One whose first `cores` are online.
fn boot(cores: usize) -> Smp<Stepped, 4> {
    let smp = Smp::new();
    (0..cores).for_each(|core| on(core, || smp.online()).unwrap());
    assert!(IPIS.take().into_iter().eq(0..cores as u8));
    smp
}

const FIRST: Kick = Kick::new(0);
const SECOND: Kick = Kick::new(5);

#[test]
fn kicks_coalesce_and_only_the_handler_takes_them() {
    let smp = boot(2);
    for kick in [FIRST, SECOND, FIRST] {
        on(0, || smp.kick(Rank(1), kick)).unwrap();
    }
    assert_eq!((IPIS.take(), on(0, || smp.interrupt())), (vec![1; 3], Kicks::NONE));
    let kicks = on(1, || (smp.poll(), smp.interrupt()).1);
    assert!(kicks.contains(FIRST) && kicks.contains(SECOND) && kicks.bits() == 0b10_0001);
    assert_eq!(smp.interrupt(), Kicks::NONE);
}

#[test]
fn a_core_that_is_offline_gets_no_ipi_and_its_kicks_wait() {
    let smp = boot(2);
    on(1, || smp.offline()).unwrap();
    on(0, || smp.kick(Rank(1), FIRST)).unwrap();
    let error = smp.call(RankSet::from([Rank(1), Rank(3)]), || panic!("it ran")).unwrap_err();
    assert_eq!(error.to_string(), "cores 1, 3 went or stayed offline");
    assert_eq!(error.kind(), ErrorKind::Peer(Rank(1)));
    smp.call(Targets::Others, || panic!("it ran")).unwrap();
    assert_eq!((smp.stop_the_world(|| 7), smp.stop_others(Duration::MAX)), (Ok(7), Ok(())));
    assert_eq!(IPIS.take(), []);

    let smp = boot(1);
    smp.kick(Rank(1), FIRST).unwrap();
    assert_eq!(on(1, || smp.interrupt()), Kicks::NONE);
    (0..2).for_each(|_| smp.online().unwrap());
    assert_eq!((IPIS.take(), smp.interrupt().contains(FIRST)), (vec![1], true));
}

#[test]
fn a_core_that_has_yet_to_come_online_is_a_target_of_its_own_call() {
    let (smp, results) = (boot(0), &mut [None; 4]);
    on(2, || smp.collect(Targets::All, results, Stepped::core)).unwrap();
    assert_eq!(*results, [None, None, Some(2), None]);
    assert_eq!(smp.call_on(Rank(2), || smp.online()), Ok(Err(Error::InClosure)));
}

#[test]
fn a_core_out_of_range_is_a_named_error() {
    let (smp, never) = (boot(1), || panic!("it ran"));
    let error = |core| Err(Error::NoSuchCore { core, cores: 4 });
    assert_eq!(smp.call(Rank(255), never), error(255));
    assert_eq!(smp.call(RankSet::from([Rank(0), Rank(4)]), never), error(4));
    assert_eq!(smp.kick(Rank(4), FIRST), error(4));
    // As a `u8`, this would be core 0.
    CORE.set(256);
    for result in
        [smp.online(), smp.offline(), smp.call(Targets::All, never), smp.stop_others(Duration::MAX)]
    {
        assert_eq!(result, error(256));
    }
    assert_eq!((smp.interrupt(), IPIS.take()), (Kicks::NONE, vec![]));
}

#[test]
fn a_deadline_with_no_clock_is_a_named_error() {
    assert_eq!(boot(2).within(Duration::MAX).call(Rank(0), || ()), Err(Error::NoClock));
}

#[test]
fn a_core_that_does_not_stop_is_named_and_stops_when_it_next_can() {
    let smp = boot(3);
    let error = on(1, || smp.stop_others(Duration::ZERO)).unwrap_err();
    assert_eq!(
        (error.to_string(), IPIS.take()),
        ("cores 0, 2 did not answer in time".into(), vec![0, 2])
    );
    assert!(!halts(1, || smp.nmi()));
    assert!(halts(0, || smp.poll()) && halts(2, || _ = smp.stop_others(Duration::MAX)));
    assert!(halts(3, || _ = smp.online()));
    assert_eq!(
        (on(1, || smp.stop_others(Duration::ZERO)), smp.online_cores()),
        (Ok(()), Rank(1).into())
    );
}

#[test]
fn the_static_is_small_enough() {
    assert!(size_of::<Smp<Stepped, 8>>() <= 16 << 10 && size_of::<Smp<Stepped, 64>>() <= 640 << 10);
}

#[test]
fn a_closure_that_an_nmi_has_run_does_not_run_again() {
    static SMP: Smp<Stepped, 2> = Smp::new();
    let runs = AtomicU32::new(0);
    (0..2).for_each(|core| on(core, || SMP.online()).unwrap());
    MEANWHILE.set(Some(|| {
        NMI.set(Some(|| SMP.poll()));
        on(1, || SMP.interrupt());
        CORE.set(0);
    }));
    on(0, || SMP.call_anywhere(Rank(1), || crate::count(&runs))).unwrap();
    assert_eq!((runs.into_inner(), NMI.get().is_none()), (1, true));
}

#[test]
fn a_closure_that_panics_leaves_an_ipi_for_the_calls_behind_it() {
    // Cores 0 and 2 are in one group.
    static SMP: Smp<Stepped, 17> = Smp::new();
    (0..3).for_each(|core| on(core, || SMP.online()).unwrap());
    MEANWHILE.set(Some(|| {
        MEANWHILE.set(Some(|| {
            IPIS.take();
            assert!(halts(1, || _ = SMP.interrupt()) && IPIS.take() == [1]);
            SMP.interrupt();
            MEANWHILE.set(Some(|| panic!("the second call has not been answered")));
            CORE.set(2);
        }));
        assert_eq!(on(2, || SMP.call(Rank(1), || ())), Ok(()));
        CORE.set(0);
    }));
    let failed = on(0, || SMP.call(Rank(1), || panic::resume_unwind(Box::new("planted"))));
    assert_eq!(failed, Err(Error::Panicked([Rank(1)].into_iter().collect())));
}
