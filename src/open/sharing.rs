//! Several processes on one directory. One owns it and serves the others, who are its clients.
//!
//! A client that gets no answer tries to become the owner, and then repeats its call as after any
//! broken connection, through the socket even if that is now its own. So a change of owners needs no
//! rules of its own: the ids that make a repeat harmless are those of the network.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::local;
use crate::api::service::{Provider, Service};
use crate::api::store::Store;
use crate::backend::{Membership, Presence, check_key};
use crate::client::{Client, Neighbour};
use crate::server::host::Host;
use crate::system::lock::Mutex;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::opening::Opening;
use crate::types::options::Options;

/// How long an owner may take to recover the store, or to close it.
const PATIENCE: Duration = Duration::from_secs(30);
/// A process that is killed lets go of its locks one after another.
const DYING: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_millis(5);

struct Member {
    options: Options,
    opening: Opening,
    presence: Arc<Presence>,
    /// A member that owns the directory does so until it closes.
    as_owner: OnceLock<Arc<Service>>,
    as_client: OnceLock<Service>,
    /// `None` once closed.
    seat: Mutex<Option<Seat>>,
}

struct Seat {
    hosting: Option<Host>,
    membership: Membership,
}

pub(super) fn open(path: &Path, options: &Options) -> Result<Arc<dyn Provider>> {
    // An owner answers whoever reaches its socket, so each process shows for itself that it has the key.
    let check_key = || check_key(path, options.encryption_key.as_ref());
    check_key()?;
    let opening = Opening::new(options);
    // Where no socket can be had, a store still opens for one process.
    let alone = |why: io::Error| match local(&Location::Directory(path.into()), options, opening) {
        Ok(service) => {
            tracing::warn!("{} cannot be shared with other processes: {why}", path.display());
            Ok(Arc::new(service) as Arc<dyn Provider>)
        }
        Err(in_use @ Error::StoreInUse { .. }) => {
            tracing::warn!("{} cannot be shared with its owner: {why}", path.display());
            Err(in_use)
        }
        Err(error) => Err(error),
    };
    let membership = match Membership::join(path, options.create, opening.id)? {
        Ok(membership) => membership,
        Err(why) => return alone(why),
    };
    let (socket, started) = (membership.socket.clone(), Instant::now());
    let member = Arc::new(Member {
        options: options.clone(),
        opening,
        presence: Arc::clone(&membership.presence),
        as_owner: OnceLock::new(),
        as_client: OnceLock::new(),
        seat: Mutex::new(Some(Seat { hosting: None, membership })),
    });
    loop {
        let (failure, patience) = match member.take_over(path) {
            Ok(Ok(true)) => return Ok(member),
            Ok(Ok(false)) => match Client::beside(neighbour(&member, path, &socket), options) {
                Ok(client) => {
                    // The owner may have made the store meanwhile.
                    check_key()?;
                    member.as_client.get_or_init(|| Service::Remote(client));
                    return Ok(member);
                }
                Err(silence @ Error::Unavailable { .. }) => (silence, PATIENCE),
                Err(refusal) => return Err(refusal),
            },
            Ok(Err(why)) => {
                drop(member);
                return alone(why);
            }
            Err(in_use @ Error::StoreInUse { .. }) => (in_use, DYING),
            Err(error) => return Err(error),
        };
        if started.elapsed() > patience {
            return Err(failure);
        }
        std::thread::sleep(PAUSE);
    }
}

fn neighbour(member: &Arc<Member>, path: &Path, socket: &str) -> Neighbour {
    let (weak, given): (Weak<Member>, _) = (Arc::downgrade(member), path.to_owned());
    let stand_in = move || {
        let member = weak.upgrade().ok_or(Error::Closed)?;
        member.take_over(&given)?.map(drop).map_err(Error::unavailable)
    };
    Neighbour {
        name: format!("the process that owns {}", path.display()),
        socket: socket.to_owned(),
        opening: member.opening,
        presence: Arc::clone(&member.presence),
        patience: member.options.retry_for.max(PATIENCE),
        stand_in: Box::new(stand_in),
    }
}

impl Member {
    /// Becomes the owner unless another member is, and says whether it is. The inner error says why
    /// it cannot listen. `name` is the directory as its user gave it.
    fn take_over(&self, name: &Path) -> Result<io::Result<bool>> {
        let mut seat = self.seat.lock();
        let Seat { hosting, membership } = seat.as_mut().ok_or(Error::Closed)?;
        if hosting.is_some() {
            return Ok(Ok(true));
        }
        self.presence.check()?;
        let location = name.display().to_string();
        let (ownership, listener) = match membership.claim() {
            Ok(Some(claimed)) => claimed,
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                return Err(Error::StoreInUse { location });
            }
            other => return Ok(other.map(|_| false)),
        };
        // Only the first opening may make the store. Meanwhile the others wait in the socket's queue.
        let create = self.options.create && self.as_client.get().is_none();
        let options = Options { create, ..self.options.clone() };
        let directory = Location::Directory(membership.directory.clone());
        let service =
            Arc::new(local(&directory, &options, self.opening).map_err(|error| match error {
                Error::StoreInUse { .. } => Error::StoreInUse { location },
                Error::StoreNotFound { .. } => Error::StoreNotFound { location },
                error => error,
            })?);
        // Each client applies its own settings, so the owner's must not stand in their way.
        let neutral = Options { ids: options.ids, recall: false, ..Options::default() };
        let served =
            Store::over(Arc::clone(&service) as _, Box::new(|_| Err(Error::Forked)), neutral);
        *hosting = Some(Host::start(served, ownership, listener, membership.user)?);
        self.as_owner.get_or_init(|| service);
        Ok(Ok(true))
    }
}

impl Provider for Member {
    fn service(&self) -> &Service {
        let service = self.as_owner.get().map(Arc::as_ref).or(self.as_client.get());
        service.expect("a member is one or the other before anyone has it")
    }

    fn close(&self) -> Result<()> {
        self.as_client.get().map_or(Ok(()), Service::close)?;
        let mut seat = self.seat.lock();
        let hosting = seat.as_ref().and_then(|seat| seat.hosting.as_ref());
        // The calls of the others end before the store does, and that before the next may claim it.
        let closed = hosting.map_or(Ok(()), Host::close);
        *seat = None;
        closed
    }
}
