//! A disk's files, held in memory, and the ways in which they rot.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use arbitrary::Arbitrary;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Image {
    directories: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Vec<u8>>,
}

/// Damage to one file. Offsets wrap around its length.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Rot {
    FlipBit { at: u32, bit: u8 },
    Zero { at: u32, bytes: u16 },
    Truncate { at: u32 },
    Remove,
}

impl Image {
    /// The store's directory, relative to the root.
    pub const STORE: &str = "store";

    pub fn add_directory(&mut self, path: PathBuf) {
        self.directories.insert(path);
    }

    pub fn add_file(&mut self, path: PathBuf, bytes: Vec<u8>) {
        self.files.insert(path, bytes);
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().chain(&self.directories)
    }

    pub fn files(&self) -> &BTreeMap<PathBuf, Vec<u8>> {
        &self.files
    }

    /// The last file whose path contains `part`.
    pub fn find(&self, part: &str) -> PathBuf {
        let mut paths = self.files.keys().filter(|path| path.to_string_lossy().contains(part));
        paths.next_back().unwrap_or_else(|| panic!("no {part} in {self:?}")).clone()
    }

    /// The files that contain some text.
    pub fn holding(&self, text: &str) -> Vec<&Path> {
        let files = self.files.iter();
        let found = files.filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text));
        found.map(|(path, _)| path.as_path()).collect()
    }

    pub fn rot(&mut self, path: &Path, rot: Rot) {
        let Some(bytes) = self.files.get_mut(path) else { return };
        let length = bytes.len();
        match rot {
            Rot::Remove => drop(self.files.remove(path)),
            _ if length == 0 => {}
            Rot::FlipBit { at, bit } => bytes[at as usize % length] ^= 1 << (bit % 8),
            Rot::Zero { at, bytes: count } => {
                bytes.iter_mut().skip(at as usize % length).take(count.into()).for_each(|b| *b = 0);
            }
            Rot::Truncate { at } => bytes.truncate(at as usize % length),
        }
    }

    pub fn write_to(&self, root: &Path) {
        self.directories.iter().for_each(|path| fs::create_dir_all(root.join(path)).unwrap());
        self.files.iter().for_each(|(path, bytes)| fs::write(root.join(path), bytes).unwrap());
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.files.iter().map(|(path, bytes)| (path, bytes.len()))).finish()
    }
}
