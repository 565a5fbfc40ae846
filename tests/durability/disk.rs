//! A directory that can lose power, fail its syncs, or fill up.
//!
//! The functions in `disk/hooks.rs` replace libc's for the whole process, so RocksDB's calls and
//! longlog's own land here. For files under a [`Disk`], a sync records what is durable.
//!
//! What a power cut leaves, chosen at random for each file and directory on its own:
//!
//! - Of a file that has grown since its last sync: none, part or all of the new bytes, perhaps
//!   with sectors of them zeroed or garbage.
//! - Of each sector that was overwritten since: the old contents, the new, or garbage.
//! - Of a file that was emptied and written again: the old contents or the new.
//! - Of a directory: its names at some moment since its own last sync. Syncing a file does not
//!   make its name durable.

#[path = "disk/hooks.rs"]
mod hooks;
#[path = "disk/tear.rs"]
mod tear;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsString, c_int};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use fastrand::Rng;

use self::tear::{SECTOR_BYTES, tear};
use super::image::Image;

static DISKS: Mutex<Vec<(PathBuf, Arc<Shared>)>> = Mutex::new(Vec::new());
/// Lets `write` pass straight through while no disk is short of room.
static LIMITED_DISKS: AtomicUsize = AtomicUsize::new(0);

pub struct Disk {
    root: tempfile::TempDir,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

/// How syncs behave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syncs {
    #[default]
    Work,
    /// They report success and make nothing durable.
    Lie,
    /// Only those of one kind lie.
    LieAbout(Synced),
    /// They fail with `EIO`.
    Fail,
    /// Only those of one thread fail, and none of a flush or a compaction behind it.
    FailOn(ThreadId),
    /// Those of the journal wait until the behaviour changes.
    Hang,
}

/// What the power cut interrupted, as the sync that it came before shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Synced {
    Journal,
    Table,
    Manifest,
    Guard,
    Directory,
    Other,
}

/// What a power cut left.
pub struct Cut {
    pub image: Image,
    /// `None` if no sync was due.
    pub before: Option<Synced>,
    /// Whether some file kept a part of its unsynced bytes.
    pub torn: bool,
}

#[derive(Default)]
struct State {
    syncs: Syncs,
    counts: BTreeMap<Synced, u64>,
    room_bytes: Option<usize>,
    refuses_direct_io: bool,
    /// By inode. Each is held open, so that its number is not reused and an unlink can be undone.
    nodes: HashMap<u64, Node>,
    /// How many syncs are still to complete before the power goes.
    fuse: Option<(usize, Rng)>,
    cut: Option<Cut>,
}

struct Node {
    file: File,
    durable: Durable,
    /// The sectors that were overwritten since the last sync, if only with the same bytes.
    overwritten: BTreeSet<usize>,
}

enum Durable {
    Bytes(Vec<u8>),
    /// The names at the last sync, and at later moments.
    Names(Vec<Names>),
}

type Names = BTreeMap<OsString, u64>;

impl Disk {
    pub fn new() -> Self {
        Self::holding(&Image::default())
    }

    /// A disk on which all of an image is durable.
    pub fn holding(image: &Image) -> Self {
        let memory = Path::new("/dev/shm");
        let place = if memory.is_dir() { memory.to_owned() } else { std::env::temp_dir() };
        let root = tempfile::tempdir_in(place.canonicalize().unwrap()).unwrap();
        image.write_to(root.path());
        let shared = Arc::<Shared>::default();
        for path in image.paths().map(|path| root.path().join(path)).chain([root.path().into()]) {
            shared.lock().record(&path).unwrap();
        }
        lock(&DISKS).push((root.path().to_owned(), Arc::clone(&shared)));
        Self { root, shared }
    }

    /// Where a store goes. It does not exist on a new disk.
    pub fn store(&self) -> PathBuf {
        self.root.path().join(Image::STORE)
    }

    /// The files as they are now, which is what killing the process would leave.
    pub fn image(&self) -> Image {
        self.shared.lock().image(self.root.path(), None).image
    }

    /// What cutting the power now would leave. The disk itself goes on working.
    pub fn power_cut(&self, seed: u64) -> Cut {
        self.shared.lock().image(self.root.path(), Some(&mut Rng::with_seed(seed)))
    }

    /// Lets so many syncs complete, and cuts the power during the next.
    pub fn cut_power_after(&self, syncs: usize, seed: u64) {
        self.shared.lock().fuse = Some((syncs, Rng::with_seed(seed)));
    }

    /// The outcome of [`Disk::cut_power_after`], once it has happened.
    pub fn take_cut(&self) -> Option<Cut> {
        self.shared.lock().cut.take()
    }

    /// As [`Disk::take_cut`], and calls off a cut that has not happened.
    pub fn disarm(&self) -> Option<Cut> {
        let mut state = self.shared.lock();
        state.fuse = None;
        state.cut.take()
    }

    pub fn set_syncs(&self, syncs: Syncs) {
        self.shared.lock().syncs = syncs;
        self.shared.changed.notify_all();
    }

    /// Makes writes fail with `ENOSPC` after so many more bytes.
    pub fn set_room(&self, bytes: Option<usize>) {
        let before = std::mem::replace(&mut self.shared.lock().room_bytes, bytes);
        LIMITED_DISKS.fetch_add(usize::from(bytes.is_some()), Ordering::SeqCst);
        LIMITED_DISKS.fetch_sub(usize::from(before.is_some()), Ordering::SeqCst);
    }

    /// Makes writes with `O_DIRECT` fail with `EINVAL`, as some file systems do.
    pub fn refuse_direct_io(&self) {
        self.shared.lock().refuses_direct_io = true;
    }

    /// How many syncs of a kind have begun.
    pub fn count(&self, kind: Synced) -> u64 {
        self.shared.lock().count(kind)
    }

    pub fn wait_for_count(&self, kind: Synced, count: u64) {
        let state = self.shared.lock();
        drop(self.shared.changed.wait_while(state, |state| state.count(kind) < count));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.set_room(None);
        lock(&DISKS).retain(|(root, _)| root != self.root.path());
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn sync(&self, root: &Path, path: &Path) -> io::Result<()> {
        let kind = Synced::of(path);
        let mut state = self.lock();
        *state.counts.entry(kind).or_default() += 1;
        self.changed.notify_all();
        let hangs = |state: &mut State| state.syncs == Syncs::Hang && kind == Synced::Journal;
        let mut state = self.changed.wait_while(state, hangs).unwrap();

        // The guard's thread syncs by the clock, so counting it would keep inputs from replaying.
        let is_counted = kind != Synced::Guard || thread_name() != "longlog-guard";
        match state.fuse.take() {
            Some((0, mut dice)) if is_counted => {
                state.cut = Some(Cut { before: Some(kind), ..state.image(root, Some(&mut dice)) });
            }
            fuse => state.fuse = fuse.map(|(left, dice)| (left - usize::from(is_counted), dice)),
        }
        match state.syncs {
            Syncs::Fail => Err(io::Error::from_raw_os_error(libc::EIO)),
            Syncs::FailOn(thread) if thread == thread::current().id() => {
                Err(io::Error::from_raw_os_error(libc::EIO))
            }
            Syncs::Lie => Ok(()),
            Syncs::LieAbout(lied) if lied == kind => Ok(()),
            // A file that is already unlinked cannot matter.
            _ => state.record(path).or(Ok(())),
        }
    }
}

impl State {
    fn count(&self, kind: Synced) -> u64 {
        self.counts.get(&kind).copied().unwrap_or(0)
    }

    fn record(&mut self, path: &Path) -> io::Result<()> {
        let inode = self.track(path)?;
        let durable = match &self.nodes[&inode].durable {
            Durable::Names(_) => Durable::Names(vec![self.names(path)]),
            Durable::Bytes(synced) => {
                // The first sync of a file is a moment at which its directory may be caught.
                if synced.is_empty() {
                    self.note_names(path.parent().unwrap())?;
                }
                Durable::Bytes(contents(&self.nodes[&inode].file))
            }
        };
        let node = self.nodes.get_mut(&inode).unwrap();
        (node.durable, node.overwritten) = (durable, BTreeSet::new());
        Ok(())
    }

    /// Notes a write at an offset, and returns by how much it makes the file grow.
    fn note_overwrite(&mut self, path: &Path, at: usize, bytes: usize) -> usize {
        // A file that is already unlinked cannot matter.
        let Ok(inode) = self.track(path) else { return 0 };
        let node = self.nodes.get_mut(&inode).unwrap();
        node.overwritten.extend(at / SECTOR_BYTES..(at + bytes).div_ceil(SECTOR_BYTES));
        (at + bytes).saturating_sub(node.file.metadata().unwrap().len() as usize)
    }

    fn note_names(&mut self, directory: &Path) -> io::Result<()> {
        let (inode, names) = (self.track(directory)?, self.names(directory));
        if let Durable::Names(moments) = &mut self.nodes.get_mut(&inode).unwrap().durable
            && moments.last() != Some(&names)
        {
            moments.push(names);
        }
        Ok(())
    }

    fn track(&mut self, path: &Path) -> io::Result<u64> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let nothing = match metadata.is_dir() {
            true => Durable::Names(vec![Names::new()]),
            false => Durable::Bytes(Vec::new()),
        };
        self.nodes.entry(metadata.ino()).or_insert(Node {
            file,
            durable: nothing,
            overwritten: BTreeSet::new(),
        });
        Ok(metadata.ino())
    }

    /// Starts again if another thread renames or unlinks a file meanwhile.
    fn names(&mut self, directory: &Path) -> Names {
        use std::os::unix::fs::DirEntryExt;
        loop {
            let Ok(entries) = fs::read_dir(directory) else { return Names::new() };
            let names: Names =
                entries.flatten().map(|file| (file.file_name(), file.ino())).collect();
            if names.iter().all(|(name, inode)| {
                self.nodes.contains_key(inode)
                    || self.track(&directory.join(name)).ok() == Some(*inode)
            }) {
                return names;
            }
        }
    }

    /// Without dice, nothing is lost.
    fn image(&mut self, root: &Path, mut dice: Option<&mut Rng>) -> Cut {
        let mut cut = Cut { image: Image::default(), before: None, torn: false };
        let mut pending = vec![(PathBuf::new(), self.track(root).unwrap())];
        while let Some((path, inode)) = pending.pop() {
            let is_directory = matches!(self.nodes[&inode].durable, Durable::Names(_));
            let now = if is_directory { self.names(&root.join(&path)) } else { Names::new() };
            let Node { file, durable, overwritten } = &self.nodes[&inode];
            match durable {
                Durable::Names(moments) => {
                    let earlier =
                        dice.as_mut().and_then(|d| moments.get(d.usize(..=moments.len())));
                    let names = earlier.unwrap_or(&now);
                    pending.extend(names.iter().map(|(name, inode)| (path.join(name), *inode)));
                    cut.image.add_directory(path);
                }
                // Each opening writes this file anew, and none reads what it finds there.
                Durable::Bytes(_) if path == Path::new(Image::STORE).join("LOCK") => {}
                Durable::Bytes(synced) => {
                    let written = contents(file);
                    let left = dice.as_mut().map(|dice| tear(synced, &written, overwritten, dice));
                    cut.torn |=
                        left.as_ref().is_some_and(|left| left != synced && *left != written);
                    cut.image.add_file(path, left.unwrap_or(written));
                }
            }
        }
        cut
    }
}

impl Synced {
    fn of(path: &Path) -> Self {
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            _ if path.parent().is_some_and(|folder| folder.ends_with("journal")) => Self::Journal,
            name if name.ends_with(".sst") || name.ends_with(".blob") => Self::Table,
            name if name.starts_with("MANIFEST") => Self::Manifest,
            "GUARD" => Self::Guard,
            _ if path.is_dir() => Self::Directory,
            _ => Self::Other,
        }
    }
}

fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    let read = file.read_at(&mut bytes, 0).unwrap();
    bytes.truncate(read);
    bytes
}

fn thread_name() -> String {
    fs::read_to_string("/proc/thread-self/comm").unwrap_or_default().trim_end().to_owned()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The path of a descriptor, with the root of the disk that it is on.
fn locate(descriptor: c_int) -> Option<(PathBuf, PathBuf, Arc<Shared>)> {
    let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
    let (root, shared) = lock(&DISKS).iter().find(|(root, _)| path.starts_with(root))?.clone();
    Some((path, root, shared))
}
