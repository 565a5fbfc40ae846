//! A state as a summary's attachment holds it, which can be changed without decoding all of it.
//!
//! The attachment is a `Summary` with only its `state`: the assignments in the order of their keys,
//! each behind a tag of one byte and its length.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::format::record::{Assignment, Summary};
use crate::types::error::{Error, Result};

#[derive(Clone, Default)]
pub(crate) struct Encoded(pub Bytes);

impl Encoded {
    pub fn of(state: Vec<Assignment>) -> Self {
        Self(Summary { state, ..Summary::default() }.encode_to_vec().into())
    }

    /// With each key set to its new value, or removed. It decodes only a few assignments for each.
    pub fn changed(&self, changes: BTreeMap<String, Option<String>>) -> Result<Self> {
        if changes.is_empty() {
            return Ok(self.clone());
        }
        let (starts, mut next) = (self.starts()?, 0);
        let (count, mut bytes) = (starts.len() - 1, Vec::with_capacity(self.0.len() + 4096));
        let key_at = |at: usize| -> Result<String> {
            let one =
                Summary::decode(&self.0[starts[at]..starts[at + 1]]).map_err(Error::corrupt)?;
            Ok(one.state.into_iter().next().unwrap_or_default().key)
        };
        for (key, value) in changes {
            let (mut low, mut high) = (next, count);
            while low < high {
                let middle = low.midpoint(high);
                if key_at(middle)? < key { low = middle + 1 } else { high = middle }
            }
            bytes.extend_from_slice(&self.0[starts[next]..starts[low]]);
            next = low + usize::from(low < count && key_at(low)? == key);
            if value.is_some() {
                bytes.extend_from_slice(&Self::of(vec![Assignment { key, value }]).0);
            }
        }
        bytes.extend_from_slice(&self.0[starts[next]..]);
        Ok(Self(bytes.into()))
    }

    /// Where each assignment begins, and then where the last ends.
    fn starts(&self) -> Result<Vec<usize>> {
        let (mut starts, mut rest) = (vec![0], &self.0[..]);
        while let [_tag, after @ ..] = rest {
            rest = after;
            let length = prost::decode_length_delimiter(&mut rest).map_err(Error::corrupt)?;
            rest = rest
                .get(length..)
                .ok_or_else(|| Error::corrupt("a summary's state is cut short"))?;
            starts.push(self.0.len() - rest.len());
        }
        Ok(starts)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    fn encoded(state: &BTreeMap<String, Option<String>>) -> Encoded {
        let set = state.clone().into_iter().filter(|(_, value)| value.is_some());
        Encoded::of(set.map(|(key, value)| Assignment { key, value }).collect())
    }

    proptest! {
        #[test]
        fn changing_the_bytes_equals_changing_the_state(
            mut state in btree_map("[a-cé]{0,2}", prop::option::of("x{0,200}"), 0..20),
            changes in btree_map("[a-cé]{0,2}", prop::option::of("y{0,200}"), 0..8),
        ) {
            let changed = encoded(&state).changed(changes.clone())?;
            state.extend(changes);
            prop_assert_eq!(changed.0, encoded(&state).0);
        }
    }
}
