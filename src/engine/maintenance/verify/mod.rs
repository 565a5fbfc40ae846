//! Verification, in two passes over one snapshot: each record by itself, then each session whole.

mod compaction;
mod invocations;
mod log;
mod records;
mod search;

use std::cell::RefCell;
use std::fmt::Display;

pub(crate) use self::records::check_record;
use super::reporter::{Listener, Reporter};
use crate::backend::{Backend, Reader};
use crate::format::frame::unframe;
use crate::format::key::{Key, Partition, Space};
use crate::format::record::Head;
use crate::ledger::Ledger;
use crate::ledger::view::View;
use crate::rules::session::places;
use crate::service::report::{Activity, Problem, Verification};
use crate::types::clock::Present;
use crate::types::error::{Error, Result};
use crate::types::opening::Opening;

const LISTED_PROBLEMS_MAX: usize = 1000;

/// No check depends on the time.
pub(super) const WHENEVER: Present =
    Present { now: 0, opening: Opening { id: 0, lease: 0, hosts_owners: false }, others: &() };

pub(crate) fn verify(backend: &dyn Backend, listener: Listener) -> Result<Verification> {
    let (reader, findings) = (backend.lasting_reader()?, Findings::default());
    records::check(&*reader, &findings, Reporter::new(Activity::CheckingRecords, listener))?;

    let sessions = findings.0.borrow().sessions;
    let reporter = RefCell::new(Reporter::new(Activity::CheckingSessions, listener).of(sessions));
    for row in View::new(&*reader).rows(Space::Head.range()) {
        // The first pass has reported the heads that cannot be read.
        let head =
            row.and_then(|(key, value)| Ok((key.partition(), unframe::<Head>(&key, &value)?)));
        if let Some((partition, head)) = findings.absorb(None, head)? {
            audit(&*reader, partition, head, &findings, &|| reporter.borrow_mut().advance(0))?;
        }
        reporter.borrow_mut().advance(1)?;
    }
    Ok(findings.0.into_inner())
}

/// The first thing that is wrong with one session.
pub(crate) fn problem(
    reader: &dyn Reader,
    partition: Partition,
    head: Head,
) -> Result<Option<Problem>> {
    let findings = Findings::default();
    audit(reader, partition, head, &findings, &|| Ok(()))?;
    Ok(findings.0.into_inner().problems.into_iter().next())
}

fn audit(
    reader: &dyn Reader,
    partition: Partition,
    head: Head,
    findings: &Findings,
    pulse: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let mut view = View::new(reader);
    Audit { ledger: &Ledger::new(&mut view, partition, head, WHENEVER), reader, findings, pulse }
        .run()
}

#[derive(Default)]
struct Findings(RefCell<Verification>);

impl Findings {
    /// Several checks may trip over one record, which is reported once.
    fn add(&self, session: Option<&Head>, detail: impl Display) {
        let problem = Problem { session: session.map(Head::key), detail: detail.to_string() };
        let mut report = self.0.borrow_mut();
        if report.problems.len() == LISTED_PROBLEMS_MAX {
            report.unlisted_problems += 1;
        } else if !report.problems.contains(&problem) {
            report.problems.push(problem);
        }
    }

    /// Turns damage into a finding. Any other error ends the verification.
    fn absorb<T>(&self, session: Option<&Head>, checked: Result<T>) -> Result<Option<T>> {
        match checked {
            Err(Error::Corrupt { detail }) => {
                self.add(session, detail);
                Ok(None)
            }
            checked => checked.map(Some),
        }
    }
}

/// The checks of one published session. A draft's head lags behind its records, so it has none.
struct Audit<'a, 'r> {
    ledger: &'a Ledger<'a, 'r>,
    reader: &'a dyn Reader,
    findings: &'a Findings,
    /// Shows that the work goes on within a long session.
    pulse: &'a dyn Fn() -> Result<()>,
}

impl Audit<'_, '_> {
    /// Damage ends the check that meets it, and no other.
    fn run(&self) -> Result<()> {
        let checks = [
            Self::listings,
            Self::events,
            Self::receipts,
            Self::rewinds,
            Self::summaries,
            Self::state,
            Self::invocations,
            Self::checkpoints,
            Self::search_index,
            Self::vectors,
        ];
        checks.iter().try_for_each(|check| {
            self.findings.absorb(Some(&self.ledger.head), check(self)).map(drop)
        })
    }

    fn report(&self, detail: impl Display) {
        self.findings.add(Some(&self.ledger.head), detail);
    }

    /// Compares a figure of the head's with what the records add up to.
    fn counter(&self, what: &str, recorded: u64, found: u64) {
        if recorded != found {
            self.report(format_args!(
                "its head gives {recorded} for {what}, and its records give {found}"
            ));
        }
    }

    fn listings(&self) -> Result<()> {
        let entries: Vec<Key> =
            places::entries(&self.ledger.head, self.ledger.keys.partition, self.ledger.keys.naming)
                .collect();
        if self.reader.get_many(&entries)?.contains(&None) {
            self.report("it is missing from a listing");
        }
        Ok(())
    }
}
