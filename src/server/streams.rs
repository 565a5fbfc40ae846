//! The answers that are produced as the client takes them: subscriptions, verifications and dumps.
//!
//! A paused subscriber holds a few pages here and 1 MiB in its client, and holds no writer up. If
//! retention overtakes it, it gets `Pruned`.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio::sync::mpsc::error::SendTimeoutError;
use tonic::Status;

use super::call::Call;
use super::codec::Codec;
use super::outflow::Share;
use crate::api::subscription::Subscription;
use crate::format::Row;
use crate::rules::session::target::Target;
use crate::service::feed::Update;
use crate::service::report::Activity;
use crate::service::{App, WholeStore, operations as op};
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits::{PAGE_MAX_BYTES, PAGE_MAX_ENTRIES};
use crate::wire::{Wire, api};

/// How soon an idle subscription notices that its client has gone, or that the server is stopping.
const PATIENCE: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Where a stream's messages go. It holds one, so a slow client slows only its own thread.
pub(super) struct Outlet<M> {
    sender: Sender<Result<Bytes, Status>>,
    codec: Codec,
    message: PhantomData<M>,
}

impl<M: Message> Outlet<M> {
    pub fn new(sender: Sender<Result<Bytes, Status>>, codec: Codec) -> Self {
        Self { sender, codec, message: PhantomData }
    }

    fn send(&self, message: M, share: Share) -> Result<()> {
        let encoded = share.tie_to(self.codec.encode(&message)?);
        drop(message);
        self.sender.blocking_send(Ok(encoded)).map_err(|_| Error::Closed)
    }

    /// For a sender that holds a snapshot, which erasing and PostgreSQL's vacuum wait for.
    fn send_within(&self, time: Duration, message: M) -> Result<()> {
        let sending = self.sender.send_timeout(Ok(self.codec.encode(&message)?), time);
        Handle::current().block_on(sending).map_err(|error| match error {
            SendTimeoutError::Closed(_) => Error::Closed,
            SendTimeoutError::Timeout(_) => Error::unavailable(format!(
                "the server gave up its snapshot, since the client took nothing for {time:?}"
            )),
        })
    }
}

impl Call {
    pub fn subscribe(
        &self,
        target: Target,
        request: op::Subscribe,
        outlet: &Outlet<api::SubscribeResponse>,
    ) -> Result<()> {
        let info = self.session(target).info()?;
        let session = self.store().attach(info.key, info.incarnation);
        let mut updates = session.subscribe(request.from)?;
        let incarnation = Some(info.incarnation.0);
        outlet.send(api::SubscribeResponse { incarnation, ..Default::default() }, Share::NONE)?;

        let (outflow, mut awaited, mut is_live) = (&self.shared.updates, None, false);
        while !outlet.sender.is_closed() && !self.is_stopping() {
            let mut message = api::SubscribeResponse::default();
            let filled = fill(&mut message, &mut updates);
            self.check_token_stands()?;
            message.caught_up.take_if(|_| is_live);
            let (bytes, first) =
                (message.encoded_len(), message.events.first().map(|it| Seq(it.seq)));
            let Some(share) = awaited.take().or_else(|| outflow.try_take(bytes)) else {
                // It waits without its events, and then reads them again.
                drop((message, updates));
                awaited = Some(outflow.take(bytes, &self.shared.stop)?);
                updates = session.subscribe(first)?;
                continue;
            };
            is_live |= message.caught_up.is_some();
            if bytes > 0 {
                outlet.send(message, share)?;
            }
            filled?;
        }
        Err(Error::Closed)
    }

    pub fn verify(
        &self,
        _: WholeStore,
        _: op::Verify,
        outlet: &Outlet<api::VerifyResponse>,
    ) -> Result<()> {
        let service = self.store().service()?;
        let send = |message| outlet.send_within(self.config().stall_timeout, message);
        let mut told = None::<(Activity, Instant)>;
        let verification = service.verify(&mut |progress| {
            let is_told = |(activity, at): (_, Instant)| {
                activity == progress.activity && at.elapsed() < PROGRESS_INTERVAL
            };
            if told.is_some_and(is_told) {
                return Ok(());
            }
            told = Some((progress.activity, Instant::now()));
            send(api::VerifyResponse { progress: progress.to_wire(), verification: None })
        })?;
        send(api::VerifyResponse { progress: None, verification: verification.to_wire() })
    }

    pub fn dump(
        &self,
        _: WholeStore,
        _: op::Dump,
        outlet: &Outlet<api::DumpResponse>,
    ) -> Result<()> {
        self.send_rows(outlet, |sink| self.store().service()?.dump(sink))
    }

    pub fn export(
        &self,
        app: App,
        chosen: op::Export,
        outlet: &Outlet<api::DumpResponse>,
    ) -> Result<()> {
        self.send_rows(outlet, |sink| self.store().service()?.export(&app, chosen, sink))
    }

    fn send_rows(
        &self,
        outlet: &Outlet<api::DumpResponse>,
        read: impl FnOnce(&mut dyn FnMut(Vec<Row>) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let send = |message| outlet.send_within(self.config().stall_timeout, message);
        read(&mut |rows| send(api::DumpResponse { rows: rows.to_wire(), complete: false }))?;
        send(api::DumpResponse { rows: Vec::new(), complete: true })
    }
}

/// Waits for one update, and adds those that are ready too, up to a page.
fn fill(message: &mut api::SubscribeResponse, updates: &mut Subscription) -> Result<()> {
    let (mut patience, mut bytes) = (PATIENCE, 0);
    while bytes < PAGE_MAX_BYTES
        && message.events.len() < PAGE_MAX_ENTRIES
        && message.caught_up.is_none()
    {
        match updates.next_within(std::mem::take(&mut patience))? {
            Some(Update::Event(event)) => {
                let event: api::LoggedEvent = event.to_wire();
                bytes += event.encoded_len();
                message.events.push(event);
            }
            Some(Update::CaughtUp(seq)) => message.caught_up = Some(seq.0),
            None => break,
        }
    }
    Ok(())
}
