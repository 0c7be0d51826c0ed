//! What the types allow and forbid.

use mpb::halves::{Receiver, Sender};
use mpb::hosted::Hosted;
use mpb::shared::Shared;
use mpb::{Bare, Endpoint, Instant, Mpbs, Port, Requests};

/// Compiles only if the type has each trait before the semicolon, and none of those after it.
macro_rules! traits {
    ($type:ty: $($has:path),*; $($lacks:path),*) => {
        $(const _: fn() = || {
            fn has<T: $has>() {}
            has::<$type>();
        };)*
        $(const _: fn() = || {
            trait Ambiguous<Marker> {
                fn call() {}
            }
            impl<T> Ambiguous<()> for T {}
            impl<T: $lacks> Ambiguous<u8> for T {}
            <$type as Ambiguous<_>>::call();
        };)*
    };
}

traits!(Endpoint<Hosted>: Send; Clone);
traits!(Endpoint<Requests<'static, 'static, Hosted, [mpb::Request; 1]>>: Send; Clone);
traits!(Shared<Hosted>: Send, Sync;);
traits!(Mpbs<64, 1>: Sync;);
traits!(mpb::active_messages::RequestToken<'static>: ; Send, Clone);

#[derive(Clone)]
struct Still;

impl Port for Still {
    fn now(&self) -> Instant {
        Instant::from_nanos(0)
    }
}

traits!(Sender<Hosted>: Send; Clone);
traits!(Receiver<Hosted>: Send; Clone);
traits!(Sender<Bare<'static, Still, 4>>: Send; Clone);
traits!(Receiver<Bare<'static, Still, 4>>: Send; Clone);
traits!(mpb::calls::Calls<'static, Hosted, 2>: Send, Sync; Clone);
traits!(mpb::delivery::Inbox<Hosted, 2>: Send, Sync; Clone);

/// A handler's closure must be `Sync`, so a simulated core is too, and checks its thread as it runs.
#[test]
fn a_simulated_core_refuses_another_thread() {
    mpb::sim::Sim::new(mpb::Geometry::scc(1)).run(|ep| {
        let outcome = std::thread::scope(|scope| scope.spawn(|| ep.now()).join());
        let message = *outcome.unwrap_err().downcast::<&str>().unwrap();
        assert_eq!(message, "a simulated core was used on another thread");
    });
}
