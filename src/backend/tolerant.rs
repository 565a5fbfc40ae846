//! Reading around damage: what cannot be read is noted, and taken for absent.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;

use bytes::Bytes;

use super::{Reader, Scan};
use crate::format::Row;
use crate::format::key::{Key, KeyRange, Space};
use crate::format::naming::Naming;
use crate::types::error::{Error, Result};

/// A stretch of one space's keys that cannot be read.
pub(crate) struct Gap {
    pub range: KeyRange,
    cause: String,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.range.start.space().map_or("unknown", Space::kind);
        write!(f, "some records ({kind}) cannot be read: {}", self.cause)
    }
}

pub(crate) struct Tolerant<'a> {
    pub reader: &'a dyn Reader,
    /// Those met so far, perhaps by an earlier reader. Finding where one ends takes many reads.
    pub gaps: &'a RefCell<Vec<Gap>>,
}

impl Reader for Tolerant<'_> {
    fn naming(&self) -> Naming {
        self.reader.naming()
    }

    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        match self.reader.get(key) {
            Err(Error::Corrupt { .. }) => Ok(None),
            value => value,
        }
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        match self.reader.scan(scan) {
            Err(Error::Corrupt { .. }) => {}
            rows => return rows,
        }
        let mut range = scan.range.clone();
        let rows = std::iter::from_fn(|| self.next_row(&mut range).transpose());
        if !scan.backward {
            return scan.fill(rows);
        }
        let mut last = VecDeque::new();
        for row in rows {
            last.push_front(row?);
            last.truncate(scan.max_rows);
        }
        scan.fill(last.into_iter().map(Ok))
    }
}

impl Tolerant<'_> {
    /// Takes the first row that can be read off a range.
    fn next_row(&self, range: &mut KeyRange) -> Result<Option<Row>> {
        while !range.is_empty() {
            match self.first(range.clone()) {
                Err(Error::Corrupt { detail }) => range.start = self.pass(&range.start, detail),
                row => {
                    return row.inspect(|row| {
                        row.iter().for_each(|(key, _)| range.start = key.successor())
                    });
                }
            }
        }
        Ok(None)
    }

    fn first(&self, range: KeyRange) -> Result<Option<Row>> {
        let scan = Scan { range, backward: false, max_rows: 1, max_bytes: usize::MAX };
        Ok(self.reader.scan(&scan)?.pop())
    }

    /// The end of the gap that a key lies in. It strides ever further, and then ever less far.
    fn pass(&self, key: &Key, cause: String) -> Key {
        if let Some(known) = self.gaps.borrow().iter().find(|gap| gap.range.contains(key)) {
            return known.range.end.clone();
        }
        let space_end = key.without_last(key.as_bytes().len() - 1).range().end;
        let mut inside = key.clone();
        let mut stride = |power| {
            let is_inside = |next: &Key| {
                *next < space_end
                    && matches!(
                        self.first(next.clone()..space_end.clone()),
                        Err(Error::Corrupt { .. })
                    )
            };
            Some(beyond(&inside, power)).filter(is_inside).map(|next| inside = next).is_some()
        };
        let longest = (0..STRIDE_BITS).take_while(|power| stride(*power)).count();
        (0..longest).rev().for_each(|power| _ = stride(power));
        let end = beyond(&inside, 0).min(space_end);
        self.gaps.borrow_mut().push(Gap { range: key.clone()..end.clone(), cause });
        end
    }
}

/// Enough of a key, after its space, to tell its session and its position.
const STRIDE_BITS: usize = 256;

/// Takes the start of a key for a number, and adds a power of two. It may end in the next space.
fn beyond(key: &Key, power: usize) -> Key {
    let mut bytes = key.as_bytes().to_vec();
    bytes.resize(1 + STRIDE_BITS / 8, 0);
    let mut carry = 1_u8 << (power % 8);
    for byte in bytes.iter_mut().rev().skip(power / 8) {
        let (sum, overflows) = byte.overflowing_add(carry);
        (*byte, carry) = (sum, overflows.into());
    }
    Key::from_bytes(bytes)
}
