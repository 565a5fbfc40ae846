//! What a `postgres://` URL asks for.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use tokio_postgres::Config;

use super::failure::describe;
use super::passfile;
use super::tls::Tls;
use super::url::{Host, Url, invalid};
use crate::types::error::Result;
use crate::types::limits;
use crate::types::options::Options;

const DEFAULT_POOL_SIZE: usize = 16;
/// PostgreSQL cuts a longer name short, so that two stores would become one.
const NAME_MAX_BYTES: usize = 63;
/// They stand first, so that the URL's own win. A server that vanishes is given up in about 30 s.
const DEFAULT_PARAMETERS: &str = "connect_timeout=10&tcp_user_timeout=30000\
    &keepalives_idle=10&keepalives_interval=5&keepalives_retries=4";
/// Those that the driver reads as libpq does.
const DRIVER_PARAMETERS: [&str; 11] = [
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "options",
    "sslnegotiation",
    "tcp_user_timeout",
    "user",
];

pub(super) struct Address {
    pub hosts: Vec<Host>,
    /// For every host, and so without one.
    config: Config,
    passfile: Option<PathBuf>,
    pub tls: Tls,
    pub target: Option<Target>,
    pub shuffles_hosts: bool,
    pub allows_fsync_off: bool,
    /// Where the tables are. Without one, the role's search path decides.
    pub schema: Option<String>,
    pub pool_size: usize,
}

/// The kind of server that `target_session_attrs` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Address {
    pub fn parse(url: &str, options: &Options) -> Result<Self> {
        let mut url = Url::parse(url, |name| std::env::var_os(name))?;
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        let switch = [("true", true), ("false", false)];
        let home_passfile = || Some(std::env::home_dir()?.join(".pgpass"));
        let address = Self {
            hosts: std::mem::take(&mut url.hosts),
            config: driver_config(&mut url)?,
            passfile: url.take("passfile").map(PathBuf::from).or_else(home_passfile),
            tls: Tls::take(&mut url, options)?,
            target: url.choose("target_session_attrs", &targets)?,
            shuffles_hosts: url
                .choose("load_balance_hosts", &[("disable", false), ("random", true)])?
                == Some(true),
            allows_fsync_off: url.choose("allow_fsync_off", &switch)? == Some(true),
            schema: url.take("schema").map(check_schema).transpose()?,
            pool_size: url.take("pool_size").map_or(Ok(DEFAULT_POOL_SIZE), parse_pool_size)?,
        };
        url.finish().map(|()| address)
    }

    /// The driver's settings for one host.
    pub fn config(&self, host: &Host) -> Config {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port).ssl_mode(self.tls.mode(host));
        // The file is read each time, since passwords are rotated.
        if let (None, Some(file)) = (config.get_password(), &self.passfile) {
            let login = std::env::var("USER").unwrap_or_default();
            let user = self.config.get_user().unwrap_or(&login);
            let (port, database) =
                (host.port.to_string(), self.config.get_dbname().unwrap_or(user));
            let names = std::iter::once(&*host.name).chain(host.is_local().then_some("localhost"));
            let mut passwords =
                names.filter_map(|name| passfile::password(file, [name, &port, database, user]));
            if let Some(password) = passwords.next() {
                config.password(password);
            }
        }
        config
    }

    /// How long each host has to accept a connection and answer on it.
    pub fn patience(&self) -> Duration {
        self.config.get_connect_timeout().copied().unwrap_or_default()
    }

    /// The store, for a message.
    pub fn location(&self) -> String {
        let hosts = Vec::from_iter(self.hosts.iter().map(|it| format!("{}:{}", it.name, it.port)));
        let database = self.config.get_dbname().unwrap_or_default();
        let schema = self.schema.as_ref().map(|schema| format!("?schema={schema}"));
        format!("postgres://{}/{database}{}", hosts.join(","), schema.unwrap_or_default())
    }
}

fn driver_config(url: &mut Url) -> Result<Config> {
    let mut text = format!("postgres://?{DEFAULT_PARAMETERS}");
    for name in DRIVER_PARAMETERS {
        if let Some(value) = url.take_bytes(name) {
            text += &format!("&{name}={}", percent_encode(&value, NON_ALPHANUMERIC));
        }
    }
    let mut config: Config = text.parse().map_err(|error| invalid(describe(&error)))?;
    if let Some(password) = url.take_bytes("password") {
        config.password(password);
    }
    let names = ["application_name", "fallback_application_name"].map(|name| url.take(name));
    config.application_name(names.iter().flatten().next().map_or("longlog", String::as_str));
    Ok(config)
}

fn check_schema(name: String) -> Result<String> {
    if name.is_empty() || name.contains('\0') {
        return Err(invalid("the schema's name is empty or holds a NUL"));
    }
    limits::check_bytes("the schema's name", name.len(), NAME_MAX_BYTES).map(|()| name)
}

fn parse_pool_size(text: String) -> Result<usize> {
    text.parse()
        .map(NonZeroUsize::get)
        .map_err(|_| invalid("pool_size must be a whole number above 0"))
}
