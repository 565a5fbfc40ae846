//! Who does a store's operations: an engine in this process, or a server.

use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "client")]
use crate::client::Client;
use crate::engine::Engine;
use crate::engine::maintenance::{load, verify};
use crate::engine::operations::Perform;
use crate::format::Row;
use crate::rules::session::target::Target;
use crate::service::feed::Feed;
use crate::service::operations as op;
use crate::service::report::{Progress, Verification};
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::opening::Opening;
#[cfg(feature = "client")]
use crate::wire::{Remote, Wire};

pub(crate) enum Service {
    Local(Arc<Engine>),
    #[cfg(feature = "client")]
    Remote(Client),
}

/// Who does them at present. In a shared directory that changes when this process takes over.
pub(crate) trait Provider: Send + Sync {
    fn service(&self) -> &Service;

    fn close(&self) -> Result<()>;
}

/// An operation with one answer, which every kind of store in this build can do.
#[cfg(feature = "client")]
pub(crate) trait Runs: Perform + Remote<Answer: Wire<Self::Response>> {}
#[cfg(feature = "client")]
impl<O: Perform + Remote<Answer: Wire<O::Response>>> Runs for O {}
#[cfg(not(feature = "client"))]
pub(crate) use crate::engine::operations::Perform as Runs;

impl Service {
    pub fn run<O: Runs>(
        &self,
        subject: &O::Subject,
        operation: O,
        guest: Option<Opening>,
        is_for_user: bool,
    ) -> Result<O::Answer> {
        match self {
            Self::Local(engine) if guest.is_none() && !is_for_user => {
                operation.perform(engine, subject)
            }
            Self::Local(engine) => {
                operation.perform(&engine.working_for(guest, is_for_user), subject)
            }
            #[cfg(feature = "client")]
            Self::Remote(client) => client.ask_for(is_for_user, subject, operation),
        }
    }

    pub fn engine(&self) -> Option<&Engine> {
        match self {
            Self::Local(engine) => Some(engine),
            #[cfg(feature = "client")]
            Self::Remote(_) => None,
        }
    }

    /// Fails once the store's directory has been deleted, moved or replaced.
    pub fn check_in_place(&self) -> Result<()> {
        match self {
            Self::Local(engine) => engine.backend().check_in_place(),
            #[cfg(feature = "client")]
            Self::Remote(client) => client.check_in_place(),
        }
    }

    /// The length of a lease, where a server decides that.
    pub fn lease(&self) -> Option<Duration> {
        match self {
            Self::Local(_) => None,
            #[cfg(feature = "client")]
            Self::Remote(client) => client.lease(),
        }
    }

    pub fn delete(&self, target: &Target) -> Result<bool> {
        match self {
            Self::Local(engine) => op::DeleteSession.perform(engine, target),
            #[cfg(feature = "client")]
            Self::Remote(client) => client.delete(target),
        }
    }

    pub fn subscribe(&self, target: &Target, from: Option<Seq>) -> Result<Box<dyn Feed>> {
        match self {
            Self::Local(engine) => op::Subscribe { from }.perform(engine, target),
            #[cfg(feature = "client")]
            Self::Remote(client) => client.subscribe(target, from),
        }
    }

    /// Hands every record of one snapshot to `sink`, in key order, a page at a time.
    pub fn dump(&self, sink: &mut dyn FnMut(Vec<Row>) -> Result<()>) -> Result<()> {
        match self {
            Self::Local(engine) => load::dump(engine.backend(), sink),
            #[cfg(feature = "client")]
            Self::Remote(client) => client.rows(&crate::service::WholeStore, op::Dump, sink),
        }
    }

    /// Hands the records of some of an app's sessions to `sink`, from one snapshot.
    pub fn export(
        &self,
        app: &crate::service::App,
        chosen: op::Export,
        sink: &mut dyn FnMut(Vec<Row>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Local(engine) => engine.export(&app.0, &chosen, sink),
            #[cfg(feature = "client")]
            Self::Remote(client) => client.rows(app, chosen, sink),
        }
    }

    /// An error from `progress` ends it.
    pub fn verify(&self, progress: &mut dyn FnMut(Progress) -> Result<()>) -> Result<Verification> {
        match self {
            Self::Local(engine) => verify::verify(engine.backend(), progress),
            #[cfg(feature = "client")]
            Self::Remote(client) => client.verify(progress),
        }
    }

    pub fn format(&self) -> Result<u32> {
        match self {
            Self::Local(engine) => engine.backend().format(),
            #[cfg(feature = "client")]
            Self::Remote(client) => {
                Ok(client.ask(&crate::service::Visible, op::GetServerInfo)?.format)
            }
        }
    }
}

impl Provider for Service {
    fn service(&self) -> &Service {
        self
    }

    fn close(&self) -> Result<()> {
        match self {
            Self::Local(engine) => engine.backend().close(),
            #[cfg(feature = "client")]
            Self::Remote(client) => {
                client.close();
                Ok(())
            }
        }
    }
}
