//! The layout of values: `CRC32 of key and message (4, little-endian) | protobuf message`.
//!
//! The checksum covers the key, so a sound record under the wrong key is caught too.

use bytes::Bytes;
use prost::Message;

use super::key::Key;
use crate::types::error::{Error, Result};

const CRC_BYTES: usize = 4;

pub(crate) fn frame(key: &Key, message: &impl Message) -> Bytes {
    frame_merged(key, &[message])
}

/// One record with the fields of several messages, as protobuf reads them when they follow each other.
pub(crate) fn frame_merged(key: &Key, messages: &[&impl Message]) -> Bytes {
    let bytes: usize = messages.iter().map(|message| message.encoded_len()).sum();
    let mut value = Vec::with_capacity(CRC_BYTES + bytes);
    value.extend([0; CRC_BYTES]);
    for message in messages {
        message.encode(&mut value).expect("a Vec has room for any message");
    }
    seal(key, value)
}

pub(crate) fn unframe<M: Message + Default>(key: &Key, value: &Bytes) -> Result<M> {
    body(key, value)?;
    M::decode(value.slice(CRC_BYTES..))
        .map_err(|error| Error::corrupt(format!("record {key:?} does not decode: {error}")))
}

/// The same bytes under another key. Decoding them would drop the fields of a later release.
pub(crate) fn reframe(from: &Key, value: &Bytes, to: &Key) -> Result<Bytes> {
    Ok(framed(to, &[body(from, value)?]))
}

/// Some bytes under their checksum.
pub(crate) fn framed(key: &Key, parts: &[&[u8]]) -> Bytes {
    let mut value = Vec::with_capacity(CRC_BYTES + parts.iter().map(|it| it.len()).sum::<usize>());
    value.extend([0; CRC_BYTES]);
    parts.iter().for_each(|part| value.extend_from_slice(part));
    seal(key, value)
}

fn seal(key: &Key, mut value: Vec<u8>) -> Bytes {
    let crc = checksum(key, &value[CRC_BYTES..]);
    value[..CRC_BYTES].copy_from_slice(&crc);
    value.into()
}

/// What follows the checksum, if that holds.
pub(crate) fn body<'a>(key: &Key, value: &'a [u8]) -> Result<&'a [u8]> {
    match value.split_first_chunk() {
        Some((crc, message)) if *crc == checksum(key, message) => Ok(message),
        _ => Err(Error::corrupt(format!("record {key:?} fails its checksum"))),
    }
}

fn checksum(key: &Key, message: &[u8]) -> [u8; CRC_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(message);
    hasher.finalize().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::format::record::Assignment;

    proptest! {
        #[test]
        fn any_flipped_bit_or_other_key_is_caught(text: String, bit: prop::sample::Index) {
            let key = Key::from_bytes(*b"key");
            let message = Assignment { key: text, value: None };
            let value = frame(&key, &message);
            prop_assert_eq!(unframe::<Assignment>(&key, &value), Ok(message));
            prop_assert!(unframe::<Assignment>(&key.successor(), &value).is_err());

            let (mut damaged, bit) = (value.to_vec(), bit.index(value.len() * 8));
            damaged[bit / 8] ^= 1 << (bit % 8);
            prop_assert!(unframe::<Assignment>(&key, &damaged.into()).is_err());
        }
    }
}
