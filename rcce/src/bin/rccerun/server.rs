//! A simulated core that makes the calls of one rank's process.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use mpb::sim::{Access, Core, CostModel, Simulated};
use mpb::{Error, Geometry, Port, Rank};

use crate::operations::{Answer, Executor, Operation, Serial};
use crate::orders::{Order, Socket};

pub struct Server<'m> {
    geometry: Geometry,
    model: &'m dyn CostModel,
    sockets: Vec<RefCell<Socket>>,
    names: RefCell<HashSet<&'static str>>,
    /// The flags that a rank is writing. The chip lets two do that at once, and the simulator does not.
    busy_flags: RefCell<HashSet<(Rank, usize)>>,
}

impl<'m> Server<'m> {
    pub fn new(
        geometry: Geometry,
        model: &'m dyn CostModel,
        sockets: impl Iterator<Item = Socket>,
    ) -> Self {
        let sockets = sockets.map(RefCell::new).collect();
        Server {
            geometry,
            model,
            sockets,
            names: RefCell::default(),
            busy_flags: RefCell::default(),
        }
    }

    /// Returns when the process has ended.
    pub fn serve(&self, core: &Core) {
        _ = self.follow_orders(core, &mut self.sockets[core.rank().index()].borrow_mut());
    }

    fn follow_orders(&self, core: &Core, socket: &mut Socket) -> io::Result<()> {
        let Order::Attach = self.next_order(core, socket)? else { return Ok(()) };
        let mut ep = match core.attach(self.geometry, Duration::MAX) {
            Ok(ep) => ep,
            Err(error) => return socket.send(&Err::<usize, _>(error)),
        };
        socket.send(&Ok::<_, Error>(ep.chunk_size()))?;
        // It is dropped after the requests that borrow from it.
        let mut outgoing = HashMap::<Serial, Vec<u8>>::new();
        let mut executor = Executor::new(&mut ep);
        loop {
            match self.next_order(core, socket)? {
                Order::Attach => return Ok(()),
                Order::Perform { operation, input, output_len } => {
                    let cancelled =
                        if let Operation::Cancel(serial) = operation { Some(serial) } else { None };
                    let result = self.perform(&mut executor, operation, input, output_len);
                    if let (Some(serial), Ok((Answer { value: 1, .. }, _))) = (cancelled, &result) {
                        outgoing.remove(&serial);
                    }
                    socket.send(&result)
                }
                Order::PostSend(serial, to, data) => {
                    // SAFETY: the bytes stay where they are until the request is collected or cancelled.
                    let data = unsafe {
                        &*std::ptr::from_ref(&outgoing.entry(serial).or_insert(data)[..])
                    };
                    socket.send(&executor.post_send(serial, to, data))
                }
                Order::PostRecv(serial, from) => {
                    socket.send(&executor.post_recv(serial, from, &mut []))
                }
                Order::Collect { waits } => {
                    let finished = executor.collect(waits);
                    finished.iter().flatten().for_each(|it| _ = outgoing.remove(&it.serial));
                    socket.send(&finished)
                }
                Order::Reach { rank, lines } => {
                    let cost = |access| self.model.cost(core.rank(), access);
                    core.pause((cost(Access::Touch) + cost(Access::Fetch(rank))) * lines);
                    socket.send(&Ok::<_, Error>(()))
                }
                Order::Now => socket.send(&Ok::<_, Error>(core.now().as_nanos())),
            }?;
        }
    }

    fn next_order(&self, core: &Core, socket: &mut Socket) -> io::Result<Order> {
        let ((call, order), mut names): ((String, Order), _) =
            (socket.receive()?, self.names.borrow_mut());
        let call = names.get(&*call).copied().unwrap_or_else(|| call.leak());
        names.insert(call);
        core.name_calls(Some(call));
        Ok(order)
    }

    fn perform(
        &self,
        executor: &mut Executor<'_, Simulated>,
        operation: Operation,
        mut input: Vec<u8>,
        output_len: usize,
    ) -> Result<(Answer, Vec<u8>), Error> {
        let is_in_place = matches!(operation, Operation::Broadcast(..));
        let mut output = if is_in_place { std::mem::take(&mut input) } else { vec![0; output_len] };
        let flag = if let Operation::WriteFlag { rank, line, .. } = operation {
            Some((rank, line))
        } else {
            None
        };
        while flag.is_some_and(|flag| !self.busy_flags.borrow_mut().insert(flag)) {
            executor.ep.now();
        }
        let answer = executor.perform(operation, &input, &mut output);
        flag.inspect(|flag| _ = self.busy_flags.borrow_mut().remove(flag));
        output.truncate(answer?.len);
        Ok((answer?, output))
    }
}
