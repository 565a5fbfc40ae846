//! The layout of one group of commits in the journal. Numbers are little-endian.
//!
//! ```text
//! frame   the segment's salt (8) | CRC32 of the rest (4) | commits before it (8) | its commits (8)
//!         | length of its writes (8) | writes | zeros to the end of the block
//! write   length of the key (4) | length of the value (4; all ones deletes) | key | value
//! ```

use bytes::{Buf, BufMut, Bytes};

use crate::format::key::Key;

/// A frame begins a block and shares none, so no write can tear what was synced before it.
pub(super) const BLOCK_BYTES: usize = 4096;
const CHECKED_FROM: usize = 12;
const HEADER_BYTES: usize = CHECKED_FROM + 24;
const DELETED: u32 = u32::MAX;

/// Commits that are synced together, and so stand or fall together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    /// How many commits the store had before these.
    pub before: u64,
    pub commits: u64,
    /// As [`push_writes`] lays them out.
    pub writes: Bytes,
}

pub(crate) fn push_writes(into: &mut Vec<u8>, writes: &[(Key, Option<Bytes>)]) {
    for (key, value) in writes {
        into.put_u32_le(key.as_bytes().len() as u32);
        into.put_u32_le(value.as_ref().map_or(DELETED, |value| value.len() as u32));
        into.put_slice(key.as_bytes());
        into.put_slice(value.as_deref().unwrap_or_default());
    }
}

impl Group {
    /// How many commits the store has with these.
    pub fn total(&self) -> u64 {
        self.before.saturating_add(self.commits)
    }

    /// Each key with its value, or with `None` if it is deleted.
    pub fn writes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = &self.writes[..];
        std::iter::from_fn(move || {
            let (key_bytes, value_bytes) =
                (rest.try_get_u32_le().ok()?, rest.try_get_u32_le().ok()?);
            let key = rest.split_off(..key_bytes as usize)?;
            match value_bytes {
                DELETED => Some((key, None)),
                _ => Some((key, Some(rest.split_off(..value_bytes as usize)?))),
            }
        })
    }

    pub(super) fn frame_bytes(&self) -> usize {
        (HEADER_BYTES + self.writes.len()).next_multiple_of(BLOCK_BYTES)
    }

    /// Fills `frame`, which has the length that [`Group::frame_bytes`] gives.
    pub(super) fn encode(&self, salt: u64, frame: &mut [u8]) {
        let mut rest = &mut frame[CHECKED_FROM..];
        for number in [self.before, self.commits, self.writes.len() as u64] {
            rest.put_u64_le(number);
        }
        rest.put_slice(&self.writes);
        rest.fill(0);
        let crc = crc32fast::hash(&frame[CHECKED_FROM..HEADER_BYTES + self.writes.len()]);
        let mut start = frame;
        start.put_u64_le(salt);
        start.put_u32_le(crc);
    }

    /// The group whose frame begins `bytes`, if a whole one does.
    pub(super) fn decode(salt: u64, bytes: &Bytes) -> Option<Self> {
        // No user knows the salt, so a payload that imitates a frame is never taken for one.
        let mut header = bytes.get(..HEADER_BYTES)?.strip_prefix(&salt.to_le_bytes())?;
        let crc = header.get_u32_le();
        let [before, commits, length] = [(); 3].map(|()| header.get_u64_le());
        let end = HEADER_BYTES.checked_add(length.try_into().ok()?)?;
        (crc32fast::hash(bytes.get(CHECKED_FROM..end)?) == crc).then(|| Self {
            before,
            commits,
            writes: bytes.slice(HEADER_BYTES..end),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn group(writes: &[(Vec<u8>, Option<Vec<u8>>)]) -> Group {
        let mut bytes = Vec::new();
        for (key, value) in writes.iter().cloned() {
            push_writes(&mut bytes, &[(Key::from_bytes(key), value.map(Bytes::from))]);
        }
        Group { before: 5, commits: 2, writes: bytes.into() }
    }

    fn framed(group: &Group) -> Vec<u8> {
        let mut frame = vec![0xaa; group.frame_bytes()];
        group.encode(7, &mut frame);
        frame
    }

    #[test]
    fn the_layout_is_fixed() {
        let frame = framed(&group(&[(b"k".into(), Some(b"vv".into())), (b"d".into(), None)]));
        let mut expected = [
            &b"\x07\0\0\0\0\0\0\0\x95\x37\x0a\xdf"[..],
            b"\x05\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x14\0\0\0\0\0\0\0",
            b"\x01\0\0\0\x02\0\0\0kvv\x01\0\0\0\xff\xff\xff\xffd",
        ]
        .concat();
        expected.resize(4096, 0);
        assert_eq!(frame, expected);
    }

    proptest! {
        #[test]
        fn a_frame_is_read_back_whole_or_not_at_all(
            writes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
            bit: prop::sample::Index,
        ) {
            let group = group(&writes);
            let read = group.writes().map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec)));
            prop_assert_eq!(read.collect::<Vec<_>>(), writes);

            let (frame, used) = (Bytes::from(framed(&group)), HEADER_BYTES + group.writes.len());
            prop_assert_eq!(Group::decode(7, &frame), Some(group));
            prop_assert_eq!(Group::decode(8, &frame), None);
            prop_assert_eq!(Group::decode(7, &frame.slice(..bit.index(used))), None);
            let (mut damaged, bit) = (frame.to_vec(), bit.index(used * 8));
            damaged[bit / 8] ^= 1 << (bit % 8);
            prop_assert_eq!(Group::decode(7, &damaged.into()), None);
        }
    }
}
