//! What every command is run with: the store's location, the settings, and the output.

use std::ffi::OsString;
use std::fmt::Display;

use longlog::{Location, Options, Session, SessionKey, Store};
use serde::Serialize;

use crate::cli::Result;
use crate::cli::terminal::Output;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// A directory, memory:, postgres://… or a server's http(s)://…
    #[arg(long, global = true, env = "LONGLOG_STORE", hide_env_values = true)]
    store: Option<OsString>,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    json: bool,
}

pub struct Shell {
    pub location: OsString,
    pub options: Options,
    pub json: bool,
    pub out: Output,
    store: Option<Store>,
}

impl Shell {
    pub fn new(Globals { store, json }: Globals) -> Result<Self> {
        let location = store.filter(|location| !location.is_empty());
        let location = location.ok_or("name a store with --store or LONGLOG_STORE")?;
        let mut options = Options::from_env()?;
        options.share = true;
        Ok(Self { location, options, json, out: Output::new(), store: None })
    }

    /// Opens a store that exists. A mistyped location is an error, and makes nothing.
    pub fn open(&mut self) -> Result<Store> {
        self.open_with(false)
    }

    pub fn open_or_create(&mut self) -> Result<Store> {
        self.open_with(true)
    }

    pub fn session(&mut self, key: impl Into<SessionKey>) -> Result<Session> {
        Ok(self.open()?.session(key)?)
    }

    pub fn is_directory(&self) -> bool {
        matches!(Location::parse(&self.location), Ok(Location::Directory(_)))
    }

    /// Prints one result, in the form that was asked for. The sentence must have been escaped.
    pub fn say(&mut self, json: &impl Serialize, sentence: impl Display) -> Result {
        Ok(if self.json { self.out.json(json) } else { self.out.line(sentence) }?)
    }

    /// Reports what dropping the output and the store would pass over.
    pub fn finish(mut self) -> Result {
        self.out.flush()?;
        Ok(self.store.as_ref().map_or(Ok(()), Store::close)?)
    }

    fn open_with(&mut self, create: bool) -> Result<Store> {
        let mut options = self.options.clone();
        options.create = create;
        Ok(self.store.insert(Store::open_with(&self.location, options)?).clone())
    }
}
