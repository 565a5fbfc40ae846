//! Looking after a whole store: verifying it, backing it up, restoring, copying and repairing it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::Path;

use super::store::Store;
use crate::backend::{self, Backend, Repair, SALVAGE};
use crate::engine::Engine;
use crate::engine::maintenance::load::{Loading, Sink};
use crate::engine::maintenance::reporter::Reporter;
use crate::engine::maintenance::{archive, backup_file, load, salvage, translate};
use crate::format::encryption::{DataKey, place_of_key};
use crate::service::report::{Activity, Backup, Progress, Salvage, Verification};
use crate::types::encryption_key::EncryptionKey;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::options::Options;

/// Each of these calls `progress` often, on the caller's thread, and works in bounded memory.
impl Store {
    /// Checks one snapshot of the store, while writers go on: every record's checksum, and every
    /// session's log, receipts, summaries, state, invocations and index entries against each other.
    ///
    /// Damage is not an error here: it is in the report.
    pub fn verify(&self, mut progress: impl FnMut(Progress)) -> Result<Verification> {
        self.service()?.verify(&mut unfailing(&mut progress))
    }

    /// Writes one snapshot of the store to a new file, while writers go on. The file gets its name
    /// only once it is whole and on disk. It is compressed, and an encrypted store's is encrypted.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the name is taken;
    /// [`Error::Corrupt`] if a record fails its checksum.
    pub fn backup(&self, file: impl AsRef<Path>, progress: impl FnMut(Progress)) -> Result<Backup> {
        backup_file::create(file.as_ref(), |file| self.backup_to(file, progress))
    }

    /// As [`Store::backup`], to a stream. After a failure, no restore accepts what was written.
    pub fn backup_to(&self, out: impl Write, mut progress: impl FnMut(Progress)) -> Result<Backup> {
        let mut progress = unfailing(&mut progress);
        let mut reporter = Reporter::new(Activity::Copying, &mut progress);
        // The backup keeps the store's format, so that the build which wrote the store can restore it.
        let format = self.service()?.format()?;
        let mut archive = archive::Writer::new(out, format)?;
        self.dump(&mut |rows| {
            rows.iter().try_for_each(|row| archive.add(row))?;
            reporter.count(&rows)
        })?;
        if self.service()?.format()? != format {
            return Err(Error::unavailable(
                "the store was upgraded during the backup; run it again",
            ));
        }
        archive.finish()
    }

    /// Makes a store from a backup, which is only read, and verifies it. The destination is a
    /// directory or a `postgres://` URL that holds no record; `memory:` only tries the backup out.
    ///
    /// A store that a restore did not finish refuses to open.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the destination is not empty;
    /// [`Error::Corrupt`] if the file is damaged or cut short, in which case
    /// the destination is not touched, or if it is a true copy of a damaged store.
    pub fn restore(
        file: impl AsRef<Path>,
        destination: impl AsRef<OsStr>,
        options: &Options,
        mut progress: impl FnMut(Progress),
    ) -> Result<Verification> {
        let (file, mut progress) = (file.as_ref(), unfailing(&mut progress));
        let mut reporter = Reporter::new(Activity::CheckingBackup, &mut progress);
        let name = file.display().to_string();
        let source = |sink: Sink| archive::read(backup_file::open(file)?, &name, sink);
        source(&mut |rows| reporter.count(&rows))?;
        load::copy(source, destination.as_ref(), options, &mut progress)
    }

    /// As [`Store::restore`], from a stream. That is read once, so damage in it may show only when
    /// the destination has been begun.
    pub fn restore_from(
        backup: impl Read,
        destination: impl AsRef<OsStr>,
        options: &Options,
        mut progress: impl FnMut(Progress),
    ) -> Result<Verification> {
        let source = |sink: Sink| archive::read(backup, "the input", sink);
        load::copy(source, destination.as_ref(), options, &mut unfailing(&mut progress))
    }

    /// Makes a store from one snapshot of this one, and verifies it. What is written here after
    /// the copy has begun is not in it. The destination is as for [`Store::restore`], and is opened
    /// with this store's options.
    ///
    /// # Errors
    /// As [`Store::restore`].
    pub fn copy_to(
        &self,
        destination: impl AsRef<OsStr>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Verification> {
        self.service()?;
        let source = |sink: Sink| {
            self.dump(&mut |rows| match rows.first() {
                Some((key, _)) if *key == place_of_key() && self.options().encryption_key.is_none() => {
                    Err(Error::invalid("the server's store is encrypted; to copy it, restore a backup of it with its key"))
                }
                _ => sink(rows),
            })
        };
        load::copy(source, destination.as_ref(), self.options(), &mut unfailing(&mut progress))
    }

    /// As [`Store::copy_to`], to a store that is encrypted anew under `key`, or else is plain.
    ///
    /// # Errors
    /// As [`Store::restore`]; [`Error::Invalid`] through a server.
    pub fn copy_with_key(
        &self,
        destination: impl AsRef<OsStr>,
        key: Option<EncryptionKey>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Verification> {
        let (source, progress) =
            (self.backend("a change of encryption")?, &mut unfailing(&mut progress));
        translate::check(source)?;
        let wrapped =
            key.as_ref().map(|key| DataKey::random().map(|it| it.wrap(key))).transpose()?;
        let options = Options { encryption_key: key, ..self.options().clone() };
        let new = Loading::begin(destination.as_ref(), &options, wrapped)?;
        translate::translate(source, &*new.backend, progress)?;
        new.finish(progress)
    }

    /// As [`Store::copy_to`], from a damaged store. The new store is sound: it has each session that
    /// verifies once its listings, search index and receipts are made anew. It takes about 40 bytes
    /// of memory for each session.
    ///
    /// # Errors
    /// As [`Store::restore`]; [`Error::Invalid`] through a server.
    pub fn salvage_to(
        &self,
        destination: impl AsRef<OsStr>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Salvage> {
        let (source, progress) = (self.backend("a salvage")?, &mut unfailing(&mut progress));
        let new = Loading::begin(destination.as_ref(), self.options(), source.wrapped_key()?)?;
        let losses = salvage::salvage(source, &*new.backend, progress)?;
        Ok(Salvage { rescued: new.finish(progress)?, losses })
    }

    fn backend(&self, work: &str) -> Result<&dyn Backend> {
        self.service()?.engine().map(Engine::backend).ok_or_else(|| Error::invalid(format!(
            "{work} reads the store itself; name its directory or database, and stop the processes that have a directory open")))
    }

    fn dump(&self, sink: Sink) -> Result<()> {
        self.service()?.dump(sink).map_err(|error| match error {
            Error::Corrupt { detail } => Error::corrupt(format!("{detail}; {SALVAGE}")),
            other => other,
        })
    }
}

impl Store {
    /// Makes an embedded store open again after it has lost acknowledged writes, by going back to
    /// the last commit before the damage. The store must be closed. It reads every table.
    ///
    /// # Errors
    /// [`Error::Corrupt`] if the damage leaves no whole prefix of the commits, as that to a
    /// table does: nothing is changed, and a backup is the remedy.
    /// [`Error::StoreInUse`]; [`Error::StoreNotFound`]; [`Error::NewerFormat`].
    pub fn repair(path: impl AsRef<Path>) -> Result<Repair> {
        backend::repair(path.as_ref())
    }

    /// Makes `new` the key of a store in place of the options'. No record is rewritten, and a power
    /// cut leaves one key or the other. The store may be open; earlier backups keep their keys.
    ///
    /// # Errors
    /// [`Error::Denied`] without its present key; [`Error::Invalid`] for a plain store or a server.
    pub fn change_key(
        location: impl AsRef<OsStr>,
        options: &Options,
        new: &EncryptionKey,
    ) -> Result<()> {
        backend::change_key(&Location::parse(location.as_ref())?, options, new)
    }
}

fn unfailing(progress: &mut impl FnMut(Progress)) -> impl FnMut(Progress) -> Result<()> {
    move |so_far| {
        progress(so_far);
        Ok(())
    }
}
