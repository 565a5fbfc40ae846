//! Reading a `postgres://` URL as libpq and SQLAlchemy do, with the `PG…` variables for what it
//! leaves out. No part of it but the hosts and names reaches a message.
//!
//! The scheme is `postgres`, `postgresql` or `postgresql+DRIVER`. Hosts stand before the path or in
//! `host=`, and a Unix socket is `postgres://longlog@/agents?host=/run/postgresql`.
//!
//! - `schema` is made if it is missing, so one database can hold many stores.
//! - `pool_size` bounds the connections, which are opened as they are needed. A call waits up to 30
//!   s for one. A fork, a backup or a verification takes one more.
//! - `sslmode` may be `disable`. `allow`, `prefer` and `require` encrypt without checking the
//!   certificate. `verify-full` and `verify-ca` both check the certificate and the host's name.
//! - `sslrootcert` is a PEM file of authorities, which are trusted beside the system's, or else
//!   `system`, which always means `verify-full`. With a file the certificate is always checked, and
//!   `sslmode` defaults to `verify-full`. Without one, `verify-full` also trusts those in
//!   `LONGLOG_TLS_CA`, which never changes the mode.
//! - `sslcert` and `sslkey` are a client certificate and its key, in PEM, without a password.
//! - `connect_timeout` is the seconds for each host to connect and to answer, 10 by default.
//! - `target_session_attrs` is as in libpq, but `read-write` by default.
//! - `passfile`, `application_name`, `options`, `channel_binding`, `sslnegotiation`, `sslsni`,
//!   `hostaddr`, `load_balance_hosts` and the TCP settings work as in libpq.
//!
//! Parameters that concern another driver, such as `pgbouncer=true`, are ignored. Service files,
//! GSSAPI, OAuth, revocation lists, `require_auth` and `requirepeer` are refused by name.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::IpAddr;
use std::os::unix::ffi::OsStringExt;

use percent_encoding::percent_decode_str;

use crate::types::error::{Error, Result};

const DEFAULT_PORT: u16 = 5432;

/// The parameters that a variable can stand for.
const VARIABLES: [(&str, &str); 20] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// They may be set for another program, so they are only warned of.
const UNREAD_VARIABLES: [&str; 7] = [
    "PGREQUIREAUTH",
    "PGREQUIREPEER",
    "PGSERVICE",
    "PGSSLCERTMODE",
    "PGSSLCRL",
    "PGSSLCRLDIR",
    "PGSSLMINPROTOCOLVERSION",
];

/// What they ask for is so anyway, or concerns only another driver.
const NEEDLESS: [&str; 14] = [
    "client_encoding",
    "connection_limit",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "min_protocol_version",
    "max_protocol_version",
    "pgbouncer",
    "pool_timeout",
    "prepare",
    "prepared_statement_cache_size",
    "sslcompression",
    "statement_cache_size",
    "supa",
];

/// Each with the values that ask for nothing.
const UNSUPPORTED: [(&str, &[&str]); 14] = [
    ("gssencmode", &["disable", "prefer"]),
    ("oauth_client_id", &[]),
    ("oauth_issuer", &[]),
    ("replication", &["0", "false", "no", "off"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("service", &[]),
    ("ssl_max_protocol_version", &["TLSv1.3"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", &["allow"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("sslkeylogfile", &[]),
    ("sslpassword", &[]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    /// Where to connect, if the name is not to be looked up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn is_local(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

/// A URL's parts, by libpq's names for them. Whoever understands one takes it out.
pub(super) struct Url {
    pub hosts: Vec<Host>,
    /// A password need not be UTF-8.
    parameters: BTreeMap<String, Vec<u8>>,
    /// With a password in the query, an unknown name may be the rest of it.
    hides_names: bool,
}

impl Url {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let rest = url.trim_end().split_once("://").map_or("", |(_, rest)| rest);
        // The credentials end at the first `@`, even past a `/`, unless that is in a parameter.
        let is_in_query = |before: &str| {
            let mut parts = before.split(['?', '&']).skip(1).filter_map(|it| it.split_once('='));
            parts.any(|(name, _)| VARIABLES.iter().any(|(known, _)| *known == name))
        };
        let (credentials, rest) =
            rest.split_once('@').filter(|(before, _)| !is_in_query(before)).unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        // If an `@` is not meant as it is read, part of a password would be taken for a name, and shown.
        if rest.contains('@') || (query.contains('@') && query.contains("password=")) {
            return Err(invalid("write an @ in a name or password as %40"));
        }
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));

        let hides_names = query.contains("password=") || query.contains('@');
        let mut url = Self { hosts: Vec::new(), parameters: BTreeMap::new(), hides_names };
        for (name, value) in [("user", user), ("password", password), ("dbname", database)] {
            if !value.is_empty() {
                url.set(name, decoded(value));
            }
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(|| url.unknown(parameter))?;
            url.set(&text(decoded(name)), decoded(value));
        }
        url.drop_needless()?;
        url.fill_in(authority, variable);
        url.hosts = url.take_hosts(authority)?;
        Ok(url)
    }

    pub fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.parameters.remove(name)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.take_bytes(name).map(text)
    }

    /// The meaning of a parameter that has one of a few values.
    pub fn choose<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| *word == value).map(|(_, meaning)| *meaning);
        let words = Vec::from_iter(choices.iter().map(|(word, _)| *word));
        chosen
            .map(Some)
            .ok_or_else(|| invalid(format!("{name} must be one of {}", words.join(", "))))
    }

    /// Fails if a parameter is left that nobody took.
    pub fn finish(self) -> Result<()> {
        self.parameters.keys().next().map_or(Ok(()), |name| Err(self.unknown(name)))
    }

    fn unknown(&self, name: &str) -> Error {
        match self.hides_names {
            true => invalid("it has an unknown parameter; write an & in a password as %26"),
            false => invalid(format!("it has the unknown parameter {name:?}")),
        }
    }

    fn set(&mut self, name: &str, value: Vec<u8>) {
        let verifies =
            self.parameters.get("sslmode").is_some_and(|mode| mode.starts_with(b"verify"));
        let (name, value) = match (name, value.as_slice()) {
            ("ssl" | "requiressl", _) if verifies => return,
            ("sslrootcert" | "sslcert" | "sslkey" | "passfile", b"") => return,
            ("ssl", b"true") | ("requiressl", b"1") => ("sslmode", b"require".to_vec()),
            ("ssl", b"false") => ("sslmode", b"disable".to_vec()),
            ("ssl", _) => ("sslmode", value),
            ("requiressl", _) => return,
            ("keepalives_count", _) => ("keepalives_retries", value),
            _ => (name, value),
        };
        match (name, self.parameters.get_mut(name)) {
            ("host" | "hostaddr" | "port", Some(list)) => {
                list.extend([b","[..].into(), value].concat())
            }
            _ => drop(self.parameters.insert(name.to_owned(), value)),
        }
    }

    fn drop_needless(&mut self) -> Result<()> {
        self.parameters.retain(|name, _| !NEEDLESS.contains(&name.as_str()));
        for (name, harmless) in UNSUPPORTED {
            if self.take(name).is_some_and(|it| !it.is_empty() && !harmless.contains(&it.as_str()))
            {
                return Err(invalid(format!("longlog does not support what {name} asks for")));
            }
        }
        Ok(())
    }

    fn fill_in(&mut self, authority: &str, variable: impl Fn(&str) -> Option<OsString>) {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let has = |name| self.parameters.contains_key(name);
        let has_host =
            entries(authority).any(|(name, _)| !name.is_empty()) || has("host") || has("hostaddr");
        let has_port = entries(authority).any(|(_, port)| port.is_some());
        // No variable weakens what the URL asks for.
        let has_mode = has("sslmode") || has("sslrootcert");
        let given = VARIABLES.map(|(name, _)| match name {
            "host" | "hostaddr" => has_host,
            "port" => has_port || has(name),
            "sslmode" | "requiressl" => has_mode,
            _ => has(name),
        });
        for ((name, source), is_given) in VARIABLES.into_iter().zip(given) {
            if let Some(value) = variable(source).filter(|_| !is_given) {
                self.set(name, value.into_vec());
            }
        }
        for name in UNREAD_VARIABLES.into_iter().filter(|name| variable(name).is_some()) {
            tracing::warn!("{name} is set, but longlog does not support it");
        }
    }

    /// Those before the path, and then those of the query.
    fn take_hosts(&mut self, authority: &str) -> Result<Vec<Host>> {
        let [listed, addresses, ports] =
            ["host", "hostaddr", "port"].map(|name| self.take(name).unwrap_or_default());
        let split = |list: &'_ str| Vec::from_iter(list.split_terminator(',').map(str::to_owned));
        let (addresses, ports) = (split(&addresses), split(&ports));
        let own = |(name, port): (&str, Option<&str>)| (name.to_owned(), port.map(str::to_owned));
        let decode = |(name, port)| own((&text(decoded(name)), port));

        let mut hosts = Vec::from_iter(entries(authority).map(decode));
        let shared_port = hosts.first().filter(|_| hosts.len() == 1).and_then(|it| it.1.clone());
        hosts.retain(|(name, _)| !name.is_empty());
        // A list of ports goes with the query's hosts, if it has any.
        let first = if listed.is_empty() { 0 } else { hosts.len() };
        hosts.extend(entries(&listed).map(own));
        if hosts.is_empty() {
            hosts.extend(addresses.iter().map(|address| (address.clone(), None)));
        }
        if hosts.is_empty() {
            return Err(invalid("it names no host; for a Unix socket, add ?host=/run/postgresql"));
        }
        if ![0, 1, hosts.len() - first].contains(&ports.len())
            || ![0, hosts.len()].contains(&addresses.len())
        {
            return Err(invalid("port and hostaddr must have one entry for each host"));
        }
        for ((_, port), given) in hosts[first..].iter_mut().zip(ports.iter().cycle()) {
            *port = Some(given.clone());
        }

        let host = |(place, (name, port)): (usize, (String, Option<String>))| {
            let port = port.or_else(|| shared_port.clone()).filter(|port| !port.is_empty());
            let port = port.map_or(Ok(DEFAULT_PORT), |port| port.parse());
            let address = addresses.get(place).map(|address| address.parse()).transpose();
            Ok(Host {
                name,
                address: address.map_err(|_| invalid("hostaddr must be an IP address"))?,
                port: port.map_err(|_| invalid("a port must be a number below 65536"))?,
            })
        };
        hosts.into_iter().enumerate().map(host).collect()
    }
}

/// The names and ports in `db1:5433,[::1],/run/postgresql`.
fn entries(list: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    list.split_terminator(',').map(|entry| {
        // A path, or an IPv6 address without brackets, has colons of its own.
        let is_whole =
            entry.starts_with('/') || entry.ends_with(']') || entry.parse::<IpAddr>().is_ok();
        let split = entry.rsplit_once(':').filter(|_| !is_whole);
        let (name, port) = split.map_or((entry, None), |(name, port)| (name, Some(port)));
        (name.trim_start_matches('[').trim_end_matches(']'), port)
    })
}

fn decoded(text: &str) -> Vec<u8> {
    percent_decode_str(text).collect()
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(super) fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the PostgreSQL URL is not valid: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Url {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        Url::parse(url, variable).unwrap()
    }

    fn hosts(url: &Url) -> String {
        Vec::from_iter(url.hosts.iter().map(|it| format!("{} {}", it.name, it.port))).join(", ")
    }

    #[test]
    fn hosts_and_ports_may_stand_wherever_libpq_or_sqlalchemy_takes_them() {
        for (url, expected) in [
            ("a,b:2,[::1]:3,[::2]/db", "a 5432, b 2, ::1 3, ::2 5432"),
            ("%2Ftmp:7/db", "/tmp 7"),
            ("ada@/db?host=/cloudsql/a:b:c", "/cloudsql/a:b:c 5432"),
            ("ada@:7/db?host=/tmp", "/tmp 7"),
            ("a:1/db?port=2", "a 2"),
            ("?host=a,::1&port=1,2", "a 1, ::1 2"),
            ("/db?host=a:1&host=b:2", "a 1, b 2"),
            ("a:1/db?host=b&port=2", "a 1, b 2"),
            ("/db?hostaddr=10.0.0.1,10.0.0.2&port=9", "10.0.0.1 9, 10.0.0.2 9"),
        ] {
            assert_eq!(hosts(&parse(&format!("postgres://{url}"), &[])), expected, "{url}");
        }
    }

    #[test]
    fn parameters_are_read_as_people_write_them() {
        let mut url = parse(
            "postgres://a:1/db?application_name=me@b&sslmode=verify-full&ssl=true&sslcert=",
            &[],
        );
        let [name, mode, certificate] =
            ["application_name", "sslmode", "sslcert"].map(|it| url.take(it));
        assert_eq!(
            (hosts(&url), name.unwrap(), mode.unwrap(), certificate),
            ("a 1".into(), "me@b".into(), "verify-full".into(), None)
        );
    }

    #[test]
    fn variables_fill_in_only_what_is_left_out() {
        let variables =
            [("PGHOST", "x"), ("PGPORT", "9"), ("PGUSER", "eve"), ("PGSSLMODE", "disable")];
        let mut bare = parse("postgres://", &variables);
        assert_eq!((hosts(&bare), bare.take("user")), ("x 9".into(), Some("eve".into())));
        assert_eq!(bare.take("sslmode").unwrap(), "disable");
        assert_eq!(hosts(&parse("postgres://a/db", &variables)), "a 9");

        let mut full = parse("postgres://ada@a:1/db?sslrootcert=ca.pem", &variables);
        assert_eq!((hosts(&full), full.take("user")), ("a 1".into(), Some("ada".into())));
        assert_eq!(full.take("sslmode"), None);
    }
}
