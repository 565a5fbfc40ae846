//! How RocksDB is set up, with the reason for each departure from its defaults.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB,
    DBCompressionType, DBRecoveryMode, InfoLogger, LogLevel,
};

use super::anchor::named;
use super::directory::Directory;
use super::reserve::Reserve;
use super::{privacy, storage_error, tally, threads};
use crate::format::FIRST_FORMAT;
use crate::format::key::Space;
use crate::system::descriptors;
use crate::types::error::{Error, Result};
use crate::types::options::Options;

const FIRST_FORMAT_WITH_BLOBS: u32 = 3;
const LARGE_BYTES: usize = 256 << 10;

/// A column family. Which one holds a space is part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    /// Small records, rewritten often and fetched one by one.
    Index,
    /// Large records, written once and read in order.
    Log,
}

impl Family {
    pub const ALL: [Self; 2] = [Self::Index, Self::Log];

    pub fn holding(key: &[u8]) -> Self {
        match Space::of(key) {
            Some(Space::Event | Space::Checkpoint | Space::Summary | Space::Attachment) => {
                Self::Log
            }
            _ => Self::Index,
        }
    }

    pub fn of(self, db: &DB) -> &ColumnFamily {
        db.cf_handle(self.name()).expect("every family is opened")
    }

    fn name(self) -> &'static str {
        match self {
            Self::Index => rocksdb::DEFAULT_COLUMN_FAMILY_NAME,
            Self::Log => "log",
        }
    }
}

/// The files of RocksDB that hold records.
#[derive(Clone, Copy)]
pub(super) enum FileKind {
    Log,
    /// Also the file of one large value, which a table points to.
    Table,
}

impl FileKind {
    pub fn matches(self, file: &Path) -> bool {
        let extensions = match self {
            Self::Log => &["log"][..],
            Self::Table => &["sst", "blob"],
        };
        file.extension().is_some_and(|found| extensions.iter().any(|it| found == *it))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Changes no file.
    Read,
    Write,
    Create,
}

pub(super) struct Settings {
    /// The store's format when it was opened.
    pub format: u32,
    pub journal_max_bytes: usize,
    /// From this size on, a value has a file of its own.
    pub large_bytes: usize,
    damage_note: PathBuf,
    reserve: Arc<Reserve>,
    database: rocksdb::Options,
    families: [rocksdb::Options; 2],
}

impl Settings {
    /// A quarter of the memory budget is the block cache, and at most 9/32 are write buffers. The
    /// rest is for compaction, and for glibc, whose arenas hold on to blocks that the cache evicts.
    pub fn new(directory: &Directory, options: &Options, format: u32) -> Result<Self> {
        let cache = Cache::new_lru_cache(options.memory_budget_bytes / 4);
        let [index, log] =
            Family::ALL.map(|family| family_options(family, options, format, &cache));
        Ok(Self {
            format,
            // What it holds is in the write buffers too, and recovery reads it all into memory.
            journal_max_bytes: options.memory_budget_bytes / 4,
            large_bytes: large_bytes(options),
            damage_note: directory.damage_note(),
            reserve: Arc::clone(&directory.reserve),
            database: database_options(format, directory)?,
            families: [index?, log?],
        })
    }

    /// Whether a compaction has met a bad block. Each later one would, and would stop all writes.
    pub fn is_damaged(&self) -> bool {
        self.damage_note.exists()
    }

    /// The room of the reserve is for deleting, and a compaction would take it all.
    pub fn may_compact(&self) -> bool {
        !self.is_damaged() && !self.reserve.is_spent()
    }

    pub fn open(&self, path: &Path, access: Access) -> Result<DB> {
        // The crate would make the directory, even to read it.
        if access != Access::Create && !path.is_dir() {
            return Err(Error::corrupt(format!("{} is missing", named(path.display()))));
        }
        if path.to_str().is_none() {
            return Err(Error::invalid(format!("the path {} is not UTF-8", path.display())));
        }
        let mut options = self.database.clone();
        options.create_if_missing(access == Access::Create);
        options.create_missing_column_families(access == Access::Create);
        let families = Family::ALL.map(|family| {
            let mut options = self.families[family as usize].clone();
            options.set_disable_auto_compactions(!self.may_compact());
            ColumnFamilyDescriptor::new(family.name(), options)
        });
        let opened = match access {
            Access::Read => DB::open_cf_descriptors_read_only(&options, path, families, false),
            Access::Write | Access::Create => DB::open_cf_descriptors(&options, path, families),
        };
        threads::watch_forks();
        opened.map_err(|error| match error.kind() {
            // What RocksDB says of a manifest that has lost a family.
            rocksdb::ErrorKind::InvalidArgument if access != Access::Create => {
                Error::corrupt(named(error))
            }
            _ => storage_error(error),
        })
    }
}

fn large_bytes(store: &Options) -> usize {
    (store.memory_budget_bytes / 256).min(LARGE_BYTES)
}

/// For the options that have no setter.
fn parse(options: &str) -> Result<rocksdb::Options> {
    rocksdb::Options::default().get_options_from_string(options).map_err(storage_error)
}

fn database_options(format: u32, directory: &Directory) -> Result<rocksdb::Options> {
    // Format 1 keeps commits in RocksDB's own logs. Each names the one before it, so that recovery
    // stops where one is short or missing.
    let tracks_logs = format == FIRST_FORMAT;
    // A close flushes by itself, where it can report a failure.
    let mut options =
        parse(&format!("track_and_verify_wals={tracks_logs};avoid_flush_during_shutdown=true"))?;
    // The stricter modes refuse such a log when a power cut has torn it.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    // The tables alone are then a prefix of the commits, after which the journal goes on.
    options.set_atomic_flush(true);

    // One thread writes at a time, so there is nobody to spin for or to share the inserts with.
    options.set_enable_write_thread_adaptive_yield(false);
    options.set_allow_concurrent_memtable_write(false);
    // Tables reach the disk as they grow, so that no sync of the journal waits behind a whole one.
    options.set_bytes_per_sync(1 << 20);
    // One flush and two compactions: an erasure must leave room for the ordinary ones.
    options.set_max_background_jobs(3);

    // All but 16 tables open on first use, so opening the store does not depend on their number.
    let tables = descriptors::for_store(descriptors::limit());
    options.set_max_open_files(tables as i32);
    // Each shard rounds its part up, so the default of 64 would overrun a small share.
    options.set_table_cache_num_shard_bits((tables / 16).ilog2() as i32);
    options.set_skip_stats_update_on_db_open(true);
    options.set_max_file_opening_threads(1);
    // Opening reads the whole manifest.
    options.set_max_manifest_file_size(1 << 20);
    options.set_manifest_preallocation_size(64 << 10);

    let (damage_note, presence) = (directory.damage_note(), Arc::clone(&directory.presence));
    // No LOG file to grow, or to search after an erasure. What matters goes to `tracing`.
    options.set_info_logger(InfoLogger::new_callback_logger(
        LogLevel::Warn,
        move |level, message| {
            let message = named(message);
            // This is the only place where RocksDB says why a compaction failed.
            if message.contains("ompaction error: Corruption") && presence.check().is_ok() {
                let note = privacy::file().create(true).truncate(true).open(&damage_note);
                let _ = note.and_then(|mut note| note.write_all(message.as_bytes()));
            }
            match level {
                LogLevel::Error | LogLevel::Fatal => tracing::warn!(target: "rocksdb", "{message}"),
                LogLevel::Warn => tracing::debug!(target: "rocksdb", "{message}"),
                _ => {}
            }
        },
    ));
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    Ok(options)
}

fn family_options(
    family: Family,
    store: &Options,
    format: u32,
    cache: &Cache,
) -> Result<rocksdb::Options> {
    let (buffer_bytes, block_bytes) = match family {
        Family::Index => (store.memory_budget_bytes / 32, 4 << 10),
        // Events repeat each other far more than themselves, so they compress in large blocks.
        Family::Log => (store.memory_budget_bytes / 16, 32 << 10),
    };
    // A session's next record goes beside its last, so each space and partition keeps its place.
    let hints = "memtable_insert_with_hint_prefix_extractor=rocksdb.CappedPrefix.17";
    let mut options = parse(&format!("merge_operator={};{hints}", tally::MERGE_OPERATOR))?;
    options.set_write_buffer_size(buffer_bytes);
    // Writers go on while one buffer is flushed and another waits.
    options.set_max_write_buffer_number(3);
    // The first level is as large as the flushes that are merged into it. Small tables keep an
    // erasure, which rewrites whole ones, short.
    let table_bytes = (2 * buffer_bytes).max(1 << 20) as u64;
    options.set_target_file_size_base(table_bytes);
    // Events are many and large, so twice as many of their flushes are merged at a time.
    let flushes = if family == Family::Log { 8 } else { 4 };
    options.set_level_zero_file_num_compaction_trigger(flushes);
    // Writers are slowed down while compaction is behind, but a full stop waits for memory alone.
    options.set_level_zero_stop_writes_trigger(i32::MAX);
    options.set_hard_pending_compaction_bytes_limit(0);
    options.set_max_bytes_for_level_base(flushes as u64 * table_bytes / 2);

    // The last level holds nine tenths of the data, and is rewritten least.
    // An encrypted store's values were compressed before they were encrypted.
    let (upper, last) = match store.compression && store.encryption_key.is_none() {
        true => (DBCompressionType::Lz4, DBCompressionType::Zstd),
        false => (DBCompressionType::None, DBCompressionType::None),
    };
    options.set_compression_type(upper);
    options.set_bottommost_compression_type(last);

    // In a table, a large value would share its block with small ones, and crowd the cache out.
    // A build that opens an earlier format would not wait for a blob file to go when it erases.
    options.set_enable_blob_files(format >= FIRST_FORMAT_WITH_BLOBS);
    options.set_min_blob_size(large_bytes(store) as u64);
    // Each value has a file to itself, which goes when it does. A shared file would stay until all
    // its values had been rewritten, and an erasure would take as long as the store is large.
    options.set_blob_file_size(1);
    options.set_blob_compression_type(last);

    let mut table = BlockBasedOptions::default();
    table.set_block_size(block_bytes);
    // Indexes and filters grow with the store, so they live in the cache, and load piece by piece.
    table.set_block_cache(cache);
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_bloom_filter(10.0, false);
    options.set_block_based_table_factory(&table);
    match family {
        // Every append looks for a receipt that is not there.
        Family::Index => {
            options.set_memtable_prefix_bloom_ratio(0.02);
            options.set_memtable_whole_key_filtering(true);
        }
        // Nobody asks for an event that is not there, so the last level needs no filter.
        Family::Log => options.set_optimize_filters_for_hits(true),
    }
    Ok(options)
}
