//! Where a store is.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::{Error, Result};

#[allow(dead_code, reason = "a build without a kind of store never reads its URL")]
pub(crate) enum Location {
    Memory,
    Directory(PathBuf),
    Postgres(String),
    Server(String),
}

impl Location {
    pub fn parse(location: &OsStr) -> Result<Self> {
        let text = location.to_string_lossy();
        match text.split_once("://") {
            None if text == "memory:" => Ok(Self::Memory),
            None if text.is_empty() => Err(Error::invalid("the store's location is empty")),
            None => Ok(Self::Directory(location.into())),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(text.into())),
            Some(("http" | "https", _)) => Ok(Self::Server(text.into())),
            Some((scheme, _)) => Err(Error::invalid(format!(
                "unknown kind of store {scheme:?}; use a directory, memory:, postgres:// or http(s)://"
            ))),
        }
    }

    /// For a kind of store that this build leaves out.
    pub fn unsupported(&self) -> Error {
        let feature = if matches!(self, Self::Postgres(_)) { "postgres" } else { "client" };
        Error::invalid(format!("this kind of store needs longlog's cargo feature {feature:?}"))
    }
}
