//! A subscription that outlives its connection, by asking again from where it had got to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tonic::{Status, Streaming};

use super::link::{Link, Stub};
use super::retry::Backoff;
use crate::rules::session::target::Target;
use crate::service::feed::{Feed, Update};
use crate::service::operations::Subscribe;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::wire::Remote;
use crate::wire::{Wire, api};

type Stream = Streaming<api::SubscribeResponse>;

pub(super) struct RemoteFeed {
    link: Arc<Link>,
    target: Target,
    /// The position after the last event received.
    from: Option<Seq>,
    stream: Option<Stream>,
    received: VecDeque<Update>,
    is_live: bool,
    /// It runs from a failure until the server sends something again.
    outage: Backoff,
}

impl RemoteFeed {
    pub fn open(link: Arc<Link>, target: Target, from: Option<Seq>) -> Result<Self> {
        let received = VecDeque::new();
        let mut feed = Self {
            link,
            target,
            from,
            stream: None,
            received,
            is_live: false,
            outage: Backoff::default(),
        };
        let (stream, incarnation) = feed
            .link
            .persist(&Subscribe { from }, || feed.link.call(|stub| feed.subscribe(stub)))?;
        (feed.stream, feed.target.incarnation) = (Some(stream), Wire::from_wire(incarnation)?);
        Ok(feed)
    }

    /// The stream, past its first message, and the incarnation that it follows.
    fn subscribe(
        &self,
        stub: Stub,
    ) -> impl Future<Output = Result<(Stream, Option<u64>), Status>> + use<> {
        let request = Subscribe { from: self.from }.to_request(&self.target);
        async move {
            let mut stream = stub.open::<Subscribe>(request).await?;
            let first = receive(&mut stream).await?;
            Ok((stream, first.incarnation))
        }
    }

    /// Connects, or waits for one message.
    fn advance(&mut self, timeout: Duration) -> Result<Result<(), Status>> {
        let Some(mut stream) = self.stream.take() else {
            let opened = self.link.call(|stub| self.subscribe(stub))?;
            return Ok(opened.map(|(stream, _)| self.stream = Some(stream)));
        };
        let (stream, received) = self.link.wait(async move {
            let received = tokio::time::timeout(timeout, receive(&mut stream)).await;
            (stream, received)
        })?;
        match received {
            Ok(Ok(message)) => self.take(message)?,
            Ok(Err(status)) => return Ok(Err(status)),
            Err(_elapsed) => {}
        }
        self.stream = Some(stream);
        Ok(Ok(()))
    }

    fn take(&mut self, message: api::SubscribeResponse) -> Result<()> {
        self.outage = Backoff::default();
        for event in Vec::<LoggedEvent>::from_wire(message.events)? {
            self.from = Some(Seq(event.seq.0 + 1));
            self.received.push_back(Update::Event(event));
        }
        // Every new stream says that it has caught up, and the subscriber is told once.
        if let Some(seq) = message.caught_up.filter(|_| !self.is_live) {
            self.is_live = true;
            self.from.get_or_insert(Seq(seq + 1));
            self.received.push_back(Update::CaughtUp(Seq(seq)));
        }
        Ok(())
    }
}

impl Feed for RemoteFeed {
    fn next(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let started = Instant::now();
        let left = || timeout.saturating_sub(started.elapsed());
        while self.received.is_empty() {
            self.link.check_open()?;
            if let Err(status) = self.advance(left())? {
                self.link.check_open()?;
                let pause = self.outage.after(&self.link, &status, true);
                std::thread::sleep(
                    pause.inspect_err(|_| self.outage = Backoff::default())?.min(left()),
                );
            }
            if left().is_zero() {
                break;
            }
        }
        Ok(self.received.pop_front())
    }
}

/// A subscription has no end but an error.
async fn receive(stream: &mut Stream) -> Result<api::SubscribeResponse, Status> {
    stream.message().await?.ok_or_else(|| Status::unavailable("the subscription was cut off"))
}
