//! A key-value store, sharded over all ranks. Each has a task that serves, and several that call.

use core::array;
use core::fmt::Write;
use core::pin::pin;
use core::time::Duration;

use embassy_futures::join::{join, join_array};
use embassy_futures::select::{Either, select};
use heapless::{LinearMap, String};
use mpb::delivery::Deliverable;
use mpb::tasks::{Cause, Client, Postcard, Router, Server, Service, Table, TaskError};
use mpb::{Endpoint, Rank};
use postcard_schema::Schema;
use serde::{Deserialize, Serialize};

type Key = u32;
type Value = String<32>;

#[derive(Serialize, Deserialize, Schema)]
pub enum Request {
    Put(Key, Value),
    Get(Key),
    Remove(Key),
    /// Is answered when the key is next put.
    Watch(Key),
}

/// Each reply is the value that the key had, or for a watch the one that it gets.
pub const STORE: Service<Request, Option<Value>, Postcard<48>> = Service::new("store");
pub const TABLE: &Table = &[STORE.entry()];

const CLIENTS: usize = 3;
const KEYS_EACH: u32 = 8;
/// The clients, the server and a watcher.
pub const TASKS: usize = CLIENTS + 2;
pub const CALLS: u32 = CLIENTS as u32 * KEYS_EACH * 4;

/// Makes [`CALLS`] calls and checks each reply, while it serves those of the other ranks.
pub async fn run<P: Deliverable, const RANKS: usize>(
    ep: &mut Endpoint<P>,
    router: &Router<'_, P, RANKS>,
) -> Result<(), TaskError> {
    let (me, ranks) = (ep.rank(), ep.ranks());
    let client = router.client(&STORE)?.within(Duration::from_secs(60));
    let call_all = async {
        let first_key = |task: usize| (me.index() * CLIENTS + task) as Key * KEYS_EACH;
        let clients: [_; CLIENTS] = array::from_fn(|task| check(client, first_key(task), ranks));
        let (results, ()) = join(join_array(clients), watch_in_vain(client, me.next(ranks))).await;
        // The others may still need this rank's server.
        ep.barrier_async().await?;
        results.into_iter().collect()
    };
    let serve = pin!(serve(router.server(&STORE)?));
    let (Either::First(result) | Either::Second(result)) =
        router.run(select(call_all, serve)).await;
    result
}

async fn serve(server: Server<'_, Request, Option<Value>, Postcard<48>>) -> Result<(), TaskError> {
    // Room for a key of each client of 255 ranks.
    let (mut store, mut watcher) = (LinearMap::<Key, Value, { 255 * CLIENTS }>::new(), None);
    loop {
        let (request, responder) = server.next().await?;
        match request {
            Request::Get(key) => responder.reply(store.get(&key).cloned())?,
            Request::Remove(key) => responder.reply(store.remove(&key))?,
            Request::Watch(key) => watcher = Some((key, responder)),
            Request::Put(key, value) => {
                responder.reply(store.insert(key, value.clone()).expect("there is room"))?;
                if let Some((_, waiting)) = watcher.take_if(|(watched, _)| *watched == key) {
                    waiting.reply(Some(value))?;
                }
            }
        }
    }
}

type StoreClient<'r> = Client<'r, Request, Option<Value>, Postcard<48>>;

async fn check(client: StoreClient<'_>, first_key: Key, ranks: usize) -> Result<(), TaskError> {
    for key in first_key..first_key + KEYS_EACH {
        let (home, mut value) = (Rank((key as usize % ranks) as u8), Value::new());
        write!(value, "the value of key {key}").expect("it fits");
        assert_eq!(client.call(home, Request::Put(key, value.clone())).await?, None);
        assert_eq!(client.call(home, Request::Get(key)).await?.as_ref(), Some(&value));
        assert_eq!(client.call(home, Request::Remove(key)).await?, Some(value));
        assert_eq!(client.call(home, Request::Get(key)).await?, None);
    }
    Ok(())
}

/// Nobody puts this key, so the call ends at its deadline.
async fn watch_in_vain(client: StoreClient<'_>, home: Rank) {
    let watch = client.within(Duration::from_millis(20)).call(home, Request::Watch(Key::MAX));
    assert_eq!(watch.await.map_err(|error| error.cause), Err(Cause::TimedOut));
}
