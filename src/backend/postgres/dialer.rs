//! Finding a host that answers, and is of the kind that is asked for.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::timeout;

use super::address::{Address, Target};
use super::connection::Connection;
use super::failure::{Failure, describe, refusal};
use super::reactor::{Reactor, block_on};
use super::url::Host;
use super::{sql, tls};
use crate::types::clock::fresh_rng;
use crate::types::error::{Error, Result};

pub(super) struct Dialer {
    pub address: Address,
    /// The host that served last. It is tried first, so that a silent one costs its time-out once.
    favourite: AtomicUsize,
    reactor: Reactor,
}

impl Dialer {
    pub fn new(address: Address) -> Result<Self> {
        Ok(Self { address, favourite: AtomicUsize::new(0), reactor: Reactor::start()? })
    }

    /// The connection must not outlive this.
    pub fn connect(&self) -> Result<Connection> {
        let _reactor = self.reactor.enter();
        match self.address.target.unwrap_or(Target::ReadWrite) {
            Target::PreferStandby => self.find(Target::Standby).or_else(|_| self.find(Target::Any)),
            target => self.find(target),
        }
    }

    fn find(&self, target: Target) -> Result<Connection> {
        let mut hosts = Vec::from_iter(self.address.hosts.iter().enumerate());
        hosts.rotate_left(self.favourite.load(Ordering::Relaxed));
        self.balance(&mut hosts);
        let mut errors = Vec::new();
        for (place, host) in hosts {
            let addresses = block_on(self.in_time(host, self.look_up(host)));
            for address in addresses.map_err(|error| errors.push(error)).unwrap_or_default() {
                match block_on(self.in_time(host, self.open(host, address, target))) {
                    Ok(connection) => {
                        self.favourite.store(place, Ordering::Relaxed);
                        return Ok(connection);
                    }
                    Err(error) => errors.push(error),
                }
            }
        }
        // A refusal says what to mend. Otherwise every host has its say.
        let mut causes = Vec::new();
        for error in errors {
            let Error::Unavailable { cause } = error else { return Err(error) };
            causes.push(cause);
        }
        causes.dedup();
        Err(Error::unavailable(causes.join("; ")))
    }

    /// One name may stand for a primary and its standbys. A socket's folder has no address.
    async fn look_up(&self, host: &Host) -> Result<Vec<Option<IpAddr>>> {
        if host.is_local() || host.address.is_some() {
            return Ok(vec![host.address]);
        }
        let found = tokio::net::lookup_host((&*host.name, host.port)).await;
        let found = found.map_err(|error| unreachable(host, &error.to_string()))?;
        let mut addresses = Vec::from_iter(found.map(|address| Some(address.ip())));
        self.balance(&mut addresses);
        Ok(addresses)
    }

    async fn open(
        &self,
        host: &Host,
        address: Option<IpAddr>,
        target: Target,
    ) -> Result<Connection> {
        let failed = |failure: Failure| match (failure.code(), describe(&failure)) {
            (Some(_), _) => refusal(failure),
            (None, cause) => unreachable(host, &format!("{cause}{}", tls::advice(&cause))),
        };
        let mut config = self.address.config(host);
        if let Some(address) = address {
            config.hostaddr(address);
        }
        let (client, socket) =
            config.connect(self.address.tls.connector.clone()).await.map_err(failed)?;
        let mut connection = Connection::new(client, socket);
        let traits = connection.drive(async |client| {
            let row = client.query_typed_one(sql::SERVER_TRAITS, &[]).await?;
            Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))
        });
        let (is_read_only, is_standby, syncs) = traits.await.map_err(failed)?;
        match (target, is_read_only, is_standby) {
            (Target::ReadWrite, true, _) => Err(unreachable(host, "it does not allow writes")),
            (Target::ReadOnly, false, _) => Err(unreachable(host, "it is not read-only")),
            (Target::Primary, _, true) => Err(unreachable(host, "it is a standby")),
            (Target::Standby, _, false) => Err(unreachable(host, "it is not a standby")),
            _ if syncs || self.address.allows_fsync_off => Ok(connection),
            _ => Err(Error::invalid(self.unsynced())),
        }
    }

    pub fn unsynced(&self) -> String {
        format!(
            "{} runs with fsync off, so a power cut could destroy the store; turn it on, or if \
             the host is durable by other means, as Neon is, add allow_fsync_off=true to the URL",
            self.address.location()
        )
    }

    /// The driver's own time-out does not cover a server that accepts and then says nothing.
    async fn in_time<T>(&self, host: &Host, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| unreachable(host, "the server did not answer in time");
        timeout(self.address.patience(), work).await.map_err(late)?
    }

    fn balance<T>(&self, candidates: &mut [T]) {
        if self.address.shuffles_hosts {
            fresh_rng().shuffle(candidates);
        }
    }
}

fn unreachable(host: &Host, cause: &str) -> Error {
    Error::unavailable(format!("PostgreSQL at {}:{}: {cause}", host.name, host.port))
}
