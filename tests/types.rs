//! What the types allow and forbid.

use mpb::hosted::Hosted;
use mpb::shared::Shared;
use mpb::{Endpoint, Mpbs, Requests};

#[test]
fn broken_rules_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}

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
traits!(Requests<'static, 'static, Hosted, 1>: Send; Clone);
traits!(Shared<Hosted>: Send, Sync;);
traits!(Mpbs<64, 1>: Sync;);
traits!(mpb::active_messages::RequestToken<'static>: ; Send, Clone);
traits!(Endpoint<mpb::sim::Simulated>: ; Send, Sync);
