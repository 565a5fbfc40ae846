//! What a `postgres://` URL says. No part of it but the hosts and names reaches a message.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::describe;
use super::tls;
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::types::options::Options;

const DEFAULT_POOL_SIZE: usize = 16;
const DEFAULT_PORT: u16 = 5432;
/// PostgreSQL cuts a longer name short, so that two stores would become one.
const NAME_MAX_BYTES: usize = 63;
/// They stand first, so that the URL's own win. A server that vanishes is given up in about 30 s.
const DEFAULT_PARAMETERS: &str = "application_name=longlog&connect_timeout=10\
    &keepalives_idle=10&keepalives_interval=5&keepalives_retries=4";
const DEFAULT_UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Where the tables are. Without one, the role's search path decides.
    pub schema: Option<String>,
    pub pool_size: usize,
}

impl Address {
    pub fn parse(url: &str, options: &Options) -> Result<Self> {
        let (base, query) = split_query(url.trim_end())?;
        let (mut schema, mut pool_size) = (None, DEFAULT_POOL_SIZE);
        let (mut ssl_mode, mut authorities) = (None, None::<PathBuf>);
        let mut for_driver = format!("{base}?{DEFAULT_PARAMETERS}");
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or_default();
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "schema" => schema = Some(check_schema(value)?),
                "pool_size" => pool_size = parse_pool_size(&value)?,
                "sslmode" => ssl_mode = Some(value),
                "sslrootcert" if value == "system" => {
                    _ = ssl_mode.get_or_insert("verify-full".into())
                }
                "sslrootcert" => authorities = Some(value.into()),
                _ => for_driver.extend(["&", parameter]),
            }
        }

        let mut config: Config = for_driver.parse().map_err(|error| unparsed(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(DEFAULT_UNACKNOWLEDGED_TIMEOUT);
        }
        // Of several hosts, find the primary.
        if config.get_target_session_attrs() == TargetSessionAttrs::Any {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }

        let is_local = config.get_hostaddrs().is_empty()
            && !config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
        let (mode, verifies) = match (ssl_mode.as_deref(), authorities.is_some()) {
            (Some("disable"), _) => (SslMode::Disable, false),
            (Some("verify-ca" | "verify-full"), _) | (None, true) => (SslMode::Require, true),
            (Some("require"), has_authorities) => (SslMode::Require, has_authorities),
            (None | Some("allow" | "prefer"), has_authorities) => {
                (SslMode::Prefer, has_authorities)
            }
            (Some(_), _) => {
                return Err(invalid("sslmode must be disable, prefer, require or verify-full"));
            }
        };
        // PostgreSQL speaks no TLS on a Unix socket.
        config.ssl_mode(if is_local { SslMode::Disable } else { mode });
        // The option may be meant for a longlog server, so it has no say in the mode.
        let authorities = authorities.or_else(|| options.tls_ca.clone());
        let tls =
            if verifies { tls::verifying(authorities.as_deref())? } else { tls::encrypting() };
        Ok(Self { config, tls, schema, pool_size })
    }

    /// The store, for a message.
    pub fn location(&self) -> String {
        let config = &self.config;
        let names = config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(directory) => directory.display().to_string(),
        });
        let ports = config.get_ports().iter().cycle().chain(std::iter::repeat(&DEFAULT_PORT));
        let hosts = Vec::from_iter(names.zip(ports).map(|(name, port)| format!("{name}:{port}")));
        let database = config.get_dbname().unwrap_or_default();
        let schema = self.schema.as_ref().map(|schema| format!("?schema={schema}"));
        format!("postgres://{}/{database}{}", hosts.join(","), schema.unwrap_or_default())
    }
}

/// The driver ends the credentials at the first `@`, wherever it is. If that one is not meant so,
/// part of a password would be taken for a name, and shown.
fn split_query(url: &str) -> Result<(&str, &str)> {
    let (credentials, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
    if rest.contains('@') || credentials.contains("password=") {
        return Err(invalid("write an @ in a name or password as %40"));
    }
    let query = rest.find('?').map(|at| credentials.len() + at);
    Ok(query.map_or((url, ""), |at| (&url[..at], &url[at + 1..])))
}

fn check_schema(name: String) -> Result<String> {
    if name.is_empty() || name.contains('\0') {
        return Err(invalid("the schema's name is empty or holds a NUL"));
    }
    limits::check_bytes("the schema's name", name.len(), NAME_MAX_BYTES).map(|()| name)
}

fn parse_pool_size(text: &str) -> Result<usize> {
    text.parse()
        .map(NonZeroUsize::get)
        .map_err(|_| invalid("pool_size must be a whole number above 0"))
}

/// The driver names a parameter that it does not know, and that may be the rest of a password.
fn unparsed(error: &tokio_postgres::Error) -> Error {
    match describe(error) {
        reason if reason.contains("unknown option") => {
            invalid("it has an unknown parameter; write an & in a password as %26")
        }
        reason => invalid(reason),
    }
}

fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the PostgreSQL URL is not valid: {reason}"))
}
