//! The layout of keys: `space (1) | partition (16) | rest`.
//!
//! Names are length-prefixed and then hashed, so keys are short and bounded, and no name reaches
//! a backend's own metadata; only a plain store has an event's key as it is, to sort. The records
//! hold the names. Numbers are big-endian, to sort.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

/// A kind of record. The comments give the rest of the key; `inc` is the incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub(crate) enum Space {
    /// `Assignment`: digest of the state key. The partition is the app's.
    AppState = b'A',
    /// `Mark`: `[app digest]`, inverted time, session. The partition is the listing's.
    /// A user's listing has no app digest. If the head says `filed_ahead`, the time has its low
    /// 20 bits set.
    Listing = b'L',
    /// `Assignment`: digest of the state key. The partition is the user's.
    UserState = b'U',
    /// `Erasure`: a token. The partition is the session's or the user's, or zeros for a redaction.
    Erasure = b'X',
    /// `Baseline`: inc, position.
    Baseline = b'b',
    /// `Checkpoint`: inc, the end of the log when it was written, its number.
    Checkpoint = b'c',
    /// `Head` of an unpublished or retired incarnation: inc.
    Draft = b'd',
    /// `Event`: inc, position. A verbatim session's summaries are events too, filed under
    /// `summary/COUNT/DIGEST` of the positions that they cover.
    Event = b'e',
    /// `Mark`: inc, an event's key, a zero, its position. If encrypted, `FilingPage`: inc, its number.
    Filed = b'f',
    /// `Head`: nothing more.
    Head = b'h',
    /// `Invocation`: inc, digest of its id.
    Invocation = b'i',
    /// `Receipt`: inc, digest of the event's or checkpoint's id. It outlives its event.
    Receipt = b'k',
    /// `Summary`: inc, its last position. One that format 1 wrote holds its large fields itself.
    Summary = b'm',
    /// `Summary` with one of its large fields: inc, its last position, which field. The fields are
    /// its overlap, state, carry and openers. An absorbed summary mostly gives up its state and
    /// carry, which a rewind works out again.
    Attachment = b'n',
    /// `Pins`: inc.
    Pins = b'p',
    /// `Rewind`: inc, the marker's position.
    Rewind = b'r',
    /// `Assignment`: inc, digest of the state key.
    State = b's',
    /// `RecentTexts`: inc, 0. `Text`: inc, its number.
    Text = b't',
    /// `Mark`: as the `Invocation` that has not ended.
    Unfinished = b'u',
    /// `VectorCatalog`: inc, 0. `Outline` and `Rows`: inc, its shelf's number, its piece's first position,
    /// its number. Number 0 is the `Outline`.
    Vectors = b'v',
    /// `Catalog`: inc, 0. `Bucket`: inc, its piece's first position, 16 bytes that number it:
    /// the piece's bytes (8), its buckets (4), and the bucket's number (4).
    Search = b'x',
}

impl Space {
    /// In key order.
    pub const ALL: [Self; 21] = [
        Self::AppState,
        Self::Listing,
        Self::UserState,
        Self::Erasure,
        Self::Baseline,
        Self::Checkpoint,
        Self::Draft,
        Self::Event,
        Self::Filed,
        Self::Head,
        Self::Invocation,
        Self::Receipt,
        Self::Summary,
        Self::Attachment,
        Self::Pins,
        Self::Rewind,
        Self::State,
        Self::Text,
        Self::Unfinished,
        Self::Vectors,
        Self::Search,
    ];

    /// The space of a key, or `None` if this format does not write it.
    pub fn of(key: &[u8]) -> Option<Self> {
        let found = Self::ALL.binary_search_by_key(key.first()?, |space| *space as u8);
        found.ok().map(|index| Self::ALL[index])
    }

    /// Whether its keys begin with a session's partition.
    pub fn is_per_session(self) -> bool {
        (self as u8).is_ascii_lowercase()
    }

    /// Whether its records belong to one incarnation's head.
    pub fn is_per_incarnation(self) -> bool {
        self.is_per_session() && !matches!(self, Self::Head | Self::Draft)
    }

    /// Whether its records only serve a search, and can be made again from the log.
    pub fn is_for_search(self) -> bool {
        matches!(self, Self::Search | Self::Vectors)
    }

    /// What its records are, for a person.
    pub fn kind(self) -> &'static str {
        match self {
            Self::AppState => "app state",
            Self::UserState => "user state",
            Self::State => "session state",
            Self::Baseline => "initial state",
            Self::Head => "sessions",
            Self::Draft => "unpublished sessions",
            Self::Listing => "session index",
            Self::Event => "events",
            Self::Filed => "event keys",
            Self::Receipt => "id receipts",
            Self::Rewind => "rewinds",
            Self::Summary => "summaries",
            Self::Attachment => "summary attachments",
            Self::Pins => "pins",
            Self::Text => "sent texts",
            Self::Invocation => "invocations",
            Self::Unfinished => "unfinished index",
            Self::Checkpoint => "checkpoints",
            Self::Vectors => "vectors",
            Self::Search => "search index",
            Self::Erasure => "erasures in progress",
        }
    }

    /// Every key of the space.
    pub fn range(self) -> KeyRange {
        Key::from_bytes([self as u8]).range()
    }
}

/// The first 16 bytes of the BLAKE3 hash of length-prefixed names.
pub(crate) fn digest(names: &[&str]) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    for name in names {
        hasher.update(&(name.len() as u64).to_be_bytes());
        hasher.update(name.as_bytes());
    }
    *hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// What all the records of one session have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Partition(pub [u8; 16]);

impl Partition {
    /// A user's sessions share their first bytes, so that erasing the user can find even those
    /// that were deleted before.
    const USER_PREFIX_BYTES: usize = 6;

    /// A session's, among those of a user.
    pub fn beside(mut self, Self(user): Self) -> Self {
        self.0[..Self::USER_PREFIX_BYTES].copy_from_slice(&user[..Self::USER_PREFIX_BYTES]);
        self
    }

    /// With zeros for all that differs among one user's sessions.
    pub fn user_part(mut self) -> Self {
        self.0[Self::USER_PREFIX_BYTES..].fill(0);
        self
    }

    /// The partition's keys in a space.
    pub fn range(self, space: Space) -> KeyRange {
        Key::new(space, self).range()
    }

    /// The keys of all this user's sessions in a space. Rarely, another user's fall in it too.
    pub fn user_range(self, space: Space) -> KeyRange {
        Key::from_bytes([space as u8]).bytes(&self.0[..Self::USER_PREFIX_BYTES]).range()
    }
}

/// A record's key, or a bound of a range of them. Keys order as their bytes do, and only
/// one with an event's key in it can be long enough to need an allocation.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(SmallVec<[u8; 64]>);

/// Half-open, and within one space: the end is at most the next space's bare first byte.
pub(crate) type KeyRange = Range<Key>;

impl Key {
    pub fn new(space: Space, partition: Partition) -> Self {
        Self::from_bytes([space as u8]).bytes(&partition.0)
    }

    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(SmallVec::from_slice(bytes.as_ref()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn number(self, number: u64) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    /// `None` for a key that this format does not write.
    pub fn space(&self) -> Option<Space> {
        Space::of(&self.0)
    }

    /// Whether many sessions write it, without a guard on it.
    pub fn is_shared(&self) -> bool {
        matches!(self.space(), Some(Space::AppState | Space::UserState))
    }

    /// The same key in another space.
    pub fn in_space(&self, space: Space) -> Self {
        Self::from_bytes([space as u8]).bytes(self.0.get(1..).unwrap_or_default())
    }

    pub fn partition(&self) -> Partition {
        Partition(self.array(1))
    }

    /// What follows the partition.
    pub fn rest(&self) -> &[u8] {
        self.0.get(17..).unwrap_or_default()
    }

    pub fn incarnation(&self) -> u64 {
        u64::from_be_bytes(self.array(17))
    }

    /// The number that follows the incarnation.
    pub fn position(&self) -> u64 {
        u64::from_be_bytes(self.array(25))
    }

    /// The last `N` bytes.
    pub fn suffix<const N: usize>(&self) -> [u8; N] {
        self.array(self.0.len().saturating_sub(N))
    }

    pub fn without_last(&self, bytes: usize) -> Self {
        Self::from_bytes(&self.0[..self.0.len().saturating_sub(bytes)])
    }

    /// Zeros for a key too short, which its record's checksum then rejects.
    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        self.0.get(at..).and_then(|rest| rest.first_chunk().copied()).unwrap_or([0; N])
    }

    /// The least key after this one.
    pub fn successor(&self) -> Self {
        self.clone().bytes(&[0])
    }

    /// Every key that begins with this one.
    pub fn range(self) -> KeyRange {
        let mut end = self.clone().0;
        while end.last() == Some(&u8::MAX) {
            end.pop();
        }
        *end.last_mut().expect("no space is 0xff") += 1;
        self..Self(end)
    }
}

/// The derived one would copy byte by byte.
impl Clone for Key {
    fn clone(&self) -> Self {
        Self::from_bytes(&self.0)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.space() {
            Some(space) => write!(f, "{space:?} ")?,
            None => f.write_str("unknown ")?,
        }
        self.0.iter().skip(1).try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_are_listed_in_key_order() {
        assert!(Space::ALL.is_sorted());
    }

    #[test]
    fn names_cannot_run_into_each_other() {
        assert_ne!(digest(&["ab", "c"]), digest(&["a", "bc"]));
        assert_ne!(digest(&["a", ""]), digest(&["a"]));
    }

    #[test]
    fn a_prefix_of_high_bytes_has_a_range() {
        let prefix = Key::new(Space::Event, Partition([0xff; 16]));
        assert!(prefix.clone().range().contains(&prefix.number(u64::MAX)));
    }
}
