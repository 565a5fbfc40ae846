//! Work on all the records of a store: verifying them, and moving them to a backup or a new store.

pub(crate) mod archive;
pub(crate) mod backup_file;
pub(crate) mod load;
pub(crate) mod reporter;
pub(crate) mod salvage;
pub(crate) mod translate;
pub(crate) mod verify;
