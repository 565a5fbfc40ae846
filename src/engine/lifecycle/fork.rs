//! Forking: a copy of a session as it stood before a point, which shares no record with it.

use super::delete::leave_to_sweep;
use crate::engine::Engine;
use crate::format::Row;
use crate::format::frame::{frame, reframe, unframe};
use crate::format::key::{Key, Space};
use crate::format::record::{self, Head, Invocation, Receipt, Text};
use crate::ledger::view::View;
use crate::ledger::{Keys, Ledger};
use crate::rules::context::past;
use crate::rules::log::{filing, rewind};
use crate::rules::recall::{index, vectors};
use crate::rules::session::records;
use crate::rules::session::target::Target;
use crate::rules::state;
use crate::service::lifecycle::Publication;
use crate::types::error::{Error, Result};
use crate::types::event::Point;
use crate::types::limits;
use crate::types::session::{NewSession, SessionInfo, SessionKey};

impl Engine {
    pub(crate) fn fork(
        &self,
        parent: &Target,
        before: Option<&Point>,
        child: &SessionKey,
        nonce: u64,
    ) -> Result<SessionInfo> {
        if let Some(info) = self.forked(child, nonce)? {
            return Ok(info);
        }
        // Each attempt has a draft of its own, since each copies a snapshot of its own.
        let draft = Target::draft(child, self.nonce());
        self.establish(&draft, &NewSession::default())?;
        if let Err(error) = self.copy(parent, before, &draft, nonce) {
            leave_to_sweep(self.delete(&draft));
            return Err(error);
        }
        match self.publish(&draft, &Publication::default()) {
            Err(taken @ Error::SessionExists { .. }) => self.forked(child, nonce)?.ok_or(taken),
            published => published,
        }
    }

    /// The child, if another attempt at this fork has made it.
    fn forked(&self, child: &SessionKey, nonce: u64) -> Result<Option<SessionInfo>> {
        match self.view(|view| {
            view.get::<Head>(&Target::published(child, None).head_key(self.naming()))
        })? {
            Some(head) if head.fork != nonce => Err(Error::SessionExists { key: child.clone() }),
            head => Ok(head.map(|head| head.info())),
        }
    }

    fn copy(
        &self,
        parent: &Target,
        before: Option<&Point>,
        draft: &Target,
        nonce: u64,
    ) -> Result<()> {
        // A fork uses two connections at once, so many together could starve a pool.
        let _only_fork = self.forking.lock();
        let reader = self.backend().lasting_reader()?;
        let mut view = View::new(&*reader);
        let mut parent = self.ledger(&mut view, parent)?;

        // The parent is rewound in this view alone, which is never committed.
        let mut last_seq = parent.head.last_seq;
        if let Some(before) = before {
            let target = rewind::live_target(&parent, before)?;
            let state_change = rewind::state_change(&parent, target)?;
            state::scope::apply(&mut parent, &state_change);
            rewind::undo(&mut parent, target)?;
            index::forget(&mut parent, target..=u64::MAX)?;
            last_seq = target - 1;
            vectors::keep_only(&mut parent, 0..=last_seq)?;
        }

        let draft_key = draft.head_key(self.naming());
        let keys = Keys {
            partition: draft_key.partition(),
            incarnation: draft_key.incarnation(),
            ..parent.keys
        };
        let mut copy =
            Child { keys, last_seq, last_rewind: 0, last_timestamp: None, payload_bytes: 0 };
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        for space in Space::ALL.into_iter().filter(|space| space.is_per_incarnation()) {
            for row in records::read(parent.view, parent.keys, space) {
                batch.extend(
                    copy.take(space, row?)?.inspect(|(_, value)| batch_bytes += value.len()),
                );
                if batch.len() >= limits::PAGE_MAX_ENTRIES || batch_bytes >= limits::PAGE_MAX_BYTES
                {
                    self.update(draft, |child| put_all(child, &batch))?;
                    (batch, batch_bytes) = (Vec::new(), 0);
                }
            }
        }
        self.update(draft, |child| {
            copy.finish(&parent.head, &mut child.head);
            child.head.fork = nonce;
            put_all(child, &batch)
        })
    }
}

fn put_all(ledger: &mut Ledger, rows: &[Row]) -> Result<()> {
    ledger.touched = true;
    rows.iter().try_for_each(|row| records::put(ledger.view, ledger.keys, row.clone()))
}

/// Chooses the child's records, and adds up what its head must say of them.
struct Child {
    keys: Keys,
    last_seq: u64,
    last_rewind: u64,
    last_timestamp: Option<f64>,
    payload_bytes: u64,
}

impl Child {
    fn take(&mut self, space: Space, (key, value): Row) -> Result<Option<Row>> {
        let adopted = self.keys.adopt(space, &key);
        match space {
            Space::Baseline | Space::Event | Space::Rewind if key.position() > self.last_seq => {
                return Ok(None);
            }
            Space::Filed if filing::position(&key) > self.last_seq => return Ok(None),
            Space::Text
                if key.position() == 0 || unframe::<Text>(&key, &value)?.seq > self.last_seq =>
            {
                return Ok(None);
            }
            Space::Receipt if !self.inherits(&unframe(&key, &value)?) => return Ok(None),
            Space::Invocation => return Ok(self.invocation(adopted, unframe(&key, &value)?)),
            Space::Summary => {
                let mut summary: record::Summary = unframe(&key, &value)?;
                // The child has it from its start, though it came after the child's last event.
                if let Some(late) =
                    summary.committed.as_mut().filter(|it| it.compacted_at > self.last_seq)
                {
                    late.compacted_at = self.last_seq;
                    return Ok(Some((adopted.clone(), frame(&adopted, &summary))));
                }
            }
            Space::Rewind => self.last_rewind = key.position(),
            Space::Event => {
                let event: record::Event = unframe(&key, &value)?;
                self.payload_bytes += event.payload.len() as u64;
                self.last_timestamp = event.timestamp;
            }
            _ => {}
        }
        let value = reframe(&key, &value, &adopted)?;
        Ok(Some((adopted, value)))
    }

    /// Checkpoints' receipts stay behind, so that the child can redo those that the cut removed.
    fn inherits(&self, receipt: &Receipt) -> bool {
        receipt.seq <= self.last_seq && receipt.epoch == 0
    }

    /// Nobody is running the child's invocations.
    fn invocation(&self, key: Key, mut invocation: Invocation) -> Option<Row> {
        if invocation.first_seq > self.last_seq {
            (invocation.first_seq, invocation.undone) = (0, false);
        }
        let is_known = invocation.first_seq > 0 || invocation.is_begun();
        let value =
            frame(&key, &Invocation { lease_until: 0, claim: 0, keyed_by: 0, ..invocation });
        is_known.then_some((key, value))
    }

    fn finish(&self, parent: &Head, child: &mut Head) {
        let mut progress = parent.progress.unwrap_or_default();
        progress.compacted_at = progress.compacted_at.min(self.last_seq);
        let is_whole = self.last_seq == parent.last_seq;
        *child = Head {
            last_seq: self.last_seq,
            last_rewind: self.last_rewind,
            last_timestamp: if is_whole { parent.last_timestamp } else { self.last_timestamp },
            payload_bytes: self.payload_bytes,
            progress: Some(progress),
            checkpoint_count: parent.checkpoint_count,
            unfinished_count: parent.unfinished_count,
            keep_history: parent.keep_history,
            lean: parent.lean,
            policy: parent.policy,
            budgets: parent.budgets.clone(),
            text_count: parent.text_count,
            kept_from: parent.kept_from,
            verbatim: parent.verbatim,
            indexed: parent.indexed,
            embedded_by: parent.embedded_by,
            embedded: parent.embedded,
            may_quote_others: parent.may_quote_others,
            redactions: parent.redactions,
            forgotten: past::forgotten_up_to(parent, self.last_seq),
            standing: parent.standing.clone(),
            title: parent.title.clone(),
            labels: parent.labels.clone(),
            ttl_micros: parent.ttl_micros,
            ..child.clone()
        };
    }
}
