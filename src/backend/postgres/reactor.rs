//! Blocking on the asynchronous driver from any thread, one of another runtime included.
//!
//! The caller's thread does the driver's work. The reactor's only says when a socket is ready.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::runtime::{Builder, EnterGuard, Runtime};
use tokio::task::coop::unconstrained;

use crate::types::error::{Error, Result};

/// `None` only while it is dropped.
pub(super) struct Reactor(Option<Runtime>);

impl Reactor {
    pub fn start() -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("longlog-postgres").enable_all();
        Ok(Self(Some(builder.build().map_err(Error::unavailable)?)))
    }

    /// Sockets and timers that are made while the guard lives belong to this reactor.
    pub fn enter(&self) -> Option<EnterGuard<'_>> {
        self.0.as_ref().map(Runtime::enter)
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A plain drop panics on another runtime's thread.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Unlike Tokio's own, this does not panic on a runtime's thread.
pub(super) fn block_on<F: Future>(future: F) -> F::Output {
    // Once a Tokio task has spent its budget, its sockets wait for it to yield, and this never does.
    let mut future = pin!(unconstrained(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// Does what a future can do without waiting, and returns whether it has ended.
pub(super) fn poll_once(future: impl Future) -> bool {
    pin!(unconstrained(future)).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
