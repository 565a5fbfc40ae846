//! Erasing: deleting, and then rewriting every file that held what was deleted.

use crate::backend::{Key, KeyRange, Partition, Space};
use crate::clock::Micros;
use crate::engine::Engine;
use crate::record::{Erasure, Head};
use crate::service::Target;
use crate::{Result, backend};

/// A session or a user, known by digest alone, so that erasing it writes no name to disk.
#[derive(Clone, Copy)]
struct Subject {
    partition: Partition,
    whole_user: bool,
}

impl Subject {
    fn range(self, space: Space) -> KeyRange {
        if self.whole_user { self.partition.user_range(space) } else { self.partition.range(space) }
    }

    fn owns(self, head: &Head) -> bool {
        !self.whole_user || Partition::of_user(&head.app, &head.user) == self.partition
    }

    fn shared_state(self) -> Option<KeyRange> {
        self.whole_user.then(|| self.partition.range(Space::UserState))
    }
}

impl Engine {
    pub(crate) fn erase_subject(
        &self,
        app: &str,
        user: &str,
        session: Option<&str>,
    ) -> Result<u64> {
        let partition = session.map_or_else(
            || Partition::of_user(app, user),
            |id| Partition::of(&(app, user, id).into()),
        );
        let intent = Erasure { whole_user: session.is_none(), requested_at: self.present().now };
        let key = Key::new(Space::Erasure, partition).number(self.token());
        // Left in place, a failed attempt would have a sweep erase what is written after this.
        let attempts = self.records::<Erasure>(partition.range(Space::Erasure));
        let superseded = attempts.map(|found| Ok((found?.0, None))).collect::<Result<_>>()?;
        self.write(vec![(key.clone(), Some(backend::frame(&key, &intent)))])?;
        let erased = self.carry_out(key, intent.whole_user, Micros::MAX)?;
        self.write(superseded).map(|()| erased)
    }

    pub(super) fn finish_erasures(&self) -> Result<()> {
        for found in self.records::<Erasure>(Space::Erasure.range()) {
            let (key, intent) = found?;
            self.carry_out(key, intent.whole_user, intent.requested_at)?;
        }
        Ok(())
    }

    /// Erases the sessions made by `made_by`, and then the intent. Returns how many there were.
    fn carry_out(&self, intent: Key, whole_user: bool, made_by: Micros) -> Result<u64> {
        let subject = Subject { partition: intent.partition(), whole_user };
        let is_doomed = |head: &Head| subject.owns(head) && head.created_at <= made_by;
        let mut erased = 0;
        for found in self.records::<Head>(subject.range(Space::Head)) {
            let target = Target::published(&found?.1.key(), None);
            erased += u64::from(self.retire_if(&target, is_doomed)?.is_some());
        }
        for found in self.records::<Head>(subject.range(Space::Draft)) {
            self.discard(&found?.1, is_doomed)?;
        }
        self.clear(subject.shared_state())?;

        let spaces = Space::ALL.into_iter().filter(|space| space.is_per_session());
        let ranges: Vec<_> = subject
            .shared_state()
            .into_iter()
            .chain(spaces.map(|space| subject.range(space)))
            .collect();
        self.backend().scrub(&ranges)?;
        self.write(vec![(intent, None)])?;
        Ok(erased)
    }
}
